"""The built-in policies: every `Rule` that a module of this package defines."""

import pkgutil
from functools import cache
from importlib import import_module
from pathlib import Path

from .rule import Rule


@cache
def kinds() -> dict[str, type[Rule]]:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)], f"{__package__}."):
        import_module(module.name)
    ordered = sorted(Rule.__subclasses__(), key=lambda rule: (rule.position, rule.kind))
    return {rule.kind: rule for rule in ordered}
