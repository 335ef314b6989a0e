"""What rewriting one node has to know about the rest of the code."""

import ast

from .faults import real_owners
from .needs import Function, bound_names, free_names

_COMPUTING = ("property", "staticmethod", "classmethod")


class Survey:
    def __init__(self, tree: ast.Module) -> None:
        self.variables: set[str] = set()
        self.attributes: set[str] = set()
        self.assigned_at: dict[str, int] = {}
        self.asked: dict[str, list[str]] = {}
        """For each name given to `hasattr` or `getattr`, the real classes that have it."""
        self.computed = {"text", "content_blocks", "system_prompt"}
        """The attributes that may be properties, which Monty lacks."""
        self.dict_classes = {"TypedDict", "AgentState", "MessagesState"}
        self.message_counters: set[str] = set()
        """The functions that take one `BaseMessage`."""
        self.outer = free_names(tree) - bound_names(tree)
        self.has_sets = bool(self.outer & {"set", "frozenset"})
        for node in sorted(ast.walk(tree), key=lambda node: getattr(node, "lineno", 0)):
            self._note(node)

    def is_built_in(self, name: str) -> bool:
        return name in self.outer and name not in self.variables

    def _note(self, node: ast.AST) -> None:
        match node:
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
                self.variables.add(name)
                self.assigned_at[name] = node.lineno
            case ast.Attribute(attr=name, ctx=ast.Store()):
                self.attributes.add(name)
                self.assigned_at[name] = node.lineno
            case ast.Call(
                func=ast.Name(id="getattr" | "hasattr"), args=[_, ast.Constant(str(name)), *_]
            ):
                self.asked[name] = real_owners(name)
            case ast.FunctionDef(
                args=ast.arguments(args=[ast.arg(annotation=ast.Name(id="BaseMessage"))])
            ):
                self.message_counters.add(node.name)
            case ast.Set() | ast.SetComp():
                self.has_sets = True
            case ast.ClassDef():
                self.variables.add(node.name)
                self.computed.add("name")
                if any(ast.unparse(base) in self.dict_classes for base in node.bases):
                    self.dict_classes.add(node.name)
                for member in node.body:
                    if not isinstance(member, Function):
                        self.attributes |= bound_names(member)
                    elif any(ast.unparse(each) in _COMPUTING for each in member.decorator_list):
                        self.computed.add(member.name)
