"""Setting a project's environment variables, and leaving Threadglass's own settings alone."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

Variables = Mapping[str, str | None]
"""Values by name. `None` stands for a variable that is not set."""

_shell_values: dict[str, str | None] = {}
"""What each variable was before the project's value replaced it."""


def is_our_setting(name: str) -> bool:
    return name.upper().startswith("THREADGLASS_")


def set_variables(variables: Variables) -> None:
    """Return to the shell's environment, and set these variables on top of it."""
    _write(_shell_values)
    _shell_values.clear()
    _shell_values.update({name: os.environ.get(name) for name in variables})
    _write(variables)


@contextmanager
def keeping_our_settings() -> Iterator[None]:
    """Undo what the block does to our settings, as a project's own `load_dotenv()` may."""
    before = _our_settings()
    try:
        yield
    finally:
        _write(dict.fromkeys(_our_settings()) | before)


def _our_settings() -> dict[str, str | None]:
    return {name: value for name, value in os.environ.items() if is_our_setting(name)}


def _write(variables: Variables) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
