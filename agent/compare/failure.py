"""A replay's error, in a form that can be kept with its results."""

from ..models.failures import explain
from ..models.providers import ModelChoice
from ..problems import Problem
from ..sandbox.faults import CodeProblem


def failure_of(error: BaseException, choice: ModelChoice) -> Problem:
    """A copy, since a raised exception holds its frames and they hold the conversations."""
    data = explain(error, choice).to_data()
    if not isinstance(error, CodeProblem):
        return Problem.from_data(data)
    copy = CodeProblem.from_data(data)
    copy.printed = error.printed
    return copy
