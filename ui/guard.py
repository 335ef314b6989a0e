"""Turning a fault into a message, wherever it is raised."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, ParamSpec

import streamlit as st

from threadglass.agent.problems import Problem
from threadglass.agent.workspace.database.faults import Repaired, storage_problem

from . import visitor
from .markup import draw, note

P = ParamSpec("P")


def guarded(action: Callable[P, object], place: str = "page") -> Callable[P, Any]:
    """A callback whose fault is shown at `place`. It returns whether it went well."""

    @wraps(action)
    def run(*args: P.args, **kwargs: P.kwargs) -> bool:
        visitor.dismiss_notices("page", place)
        try:
            action(*args, **kwargs)
        except Exception as error:
            if not isinstance(error, Repaired):  # The shell tells of a repair.
                visitor.tell("error", _cause(error), place)
            return False
        return True

    return run


@contextmanager
def showing_faults() -> Iterator[None]:
    try:
        yield
    except Repaired:
        st.rerun()
    except Exception as error:
        draw(note("error", _cause(error)))


def _cause(error: Exception) -> Problem:
    problem = error if isinstance(error, Problem) else storage_problem(error)
    if problem is None:
        raise error
    return problem
