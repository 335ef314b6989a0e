"""Whether a visitor's text can go into an exported file as it was written."""

import ast
import builtins
import sys
from functools import lru_cache
from importlib import import_module

from .names import LANGCHAIN_MODULES, TYPING_MODULES
from .needs import bound_names, free_names
from .source import parse


@lru_cache(maxsize=128)
def stands_alone(text: str) -> bool:
    """Return whether the text is sync, and imports all that it uses from modules that are there."""
    tree = parse(text, any_size=True)
    if free_names(tree) - bound_names(tree) - set(dir(builtins)):
        return False
    for node in ast.walk(tree):
        match node:
            case ast.AsyncFunctionDef():
                return False
            case ast.Import(names=aliases):
                if not all(alias.name in sys.stdlib_module_names for alias in aliases):
                    return False
            case ast.ImportFrom(module=module):
                module = module or ""
                if module not in (*sys.stdlib_module_names, *TYPING_MODULES):
                    loaded = import_module(module) if module in LANGCHAIN_MODULES else None
                    if not all(hasattr(loaded, alias.name) for alias in node.names):
                        return False
    return True
