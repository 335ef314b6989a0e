"""Showing a fault as a message, wherever it is raised."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from typing import Any, ParamSpec

import streamlit as st

from threadglass.agent.problems import Problem
from threadglass.agent.workspace.database.faults import is_damage, storage_problem

from . import visitor
from .drawing import draw
from .markup import note

P = ParamSpec("P")


def guarded(action: Callable[P, object], place: str = "page") -> Callable[P, Any]:
    """Return a callback that runs `action`. It shows a fault at `place`, and then returns False."""

    @wraps(action)
    def run(*args: P.args, **kwargs: P.kwargs) -> bool:
        visitor.dismiss_notices("page", place)
        try:
            action(*args, **kwargs)
        except Exception as error:
            if not _set_aside_damaged_file(error):
                visitor.tell("error", _cause(error), place)
            return False
        return True

    return run


@contextmanager
def showing_faults() -> Iterator[None]:
    """Draw a fault in place of the rest of the block."""
    try:
        yield
    except Exception as error:
        if _set_aside_damaged_file(error):
            st.rerun()
        draw(note("error", _cause(error)))


def _set_aside_damaged_file(error: Exception) -> bool:
    """Return True if the visitor's file was damaged and has been set aside. The shell says so."""
    visitor_id = visitor.session().visitor
    if not (is_damage(error) and visitor_id):
        return False
    from threadglass.agent.hosting import host  # The shell must start without LangChain.

    with suppress(Exception):  # The page then shows the first error.
        return host.visitor(visitor_id).home.database.set_aside_if_damaged()
    return False


def _cause(error: Exception) -> Problem:
    """Return the fault in words. Any other error is a bug, and is raised again."""
    if isinstance(error, Problem):
        return error
    if problem := storage_problem(error):
        return problem
    raise error
