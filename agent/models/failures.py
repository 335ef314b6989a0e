"""Turning whatever a model call raised into a `Problem` that is safe to store."""

import os
import re

from ..problems import Problem
from .providers import KEY_VARIABLES, ModelChoice

_HIDDEN = "[key]"
_LONGEST_DETAIL = 400
# Providers quote a rejected key with its middle masked: sk-ab*****wxyz.
_MASKED = re.compile(r"(?<![\w-])([\w-]*)(?:\*{3,}|\.{3}|…|•{3,})([\w-]*)")
_KEY_SHAPED = re.compile(r"\b(?:sk-[\w*-]{12,}|AIza[\w*-]{12,})")
_URL_PASSWORD = re.compile(r"(?<=://)[^/\s@]+(?=@)")


def explain(error: BaseException, choice: ModelChoice) -> Problem:
    secrets = _secrets(choice)
    if not isinstance(error, Problem):
        # Slow to import, and not needed until something has failed.
        from .diagnosis import detail_of, diagnose

        # Scrub before cutting, or the cut could leave half a key that no longer matches.
        error = diagnose(error, choice, _scrub(detail_of(error), secrets)[:_LONGEST_DETAIL])
    return _scrubbed(error, secrets)


def _secrets(choice: ModelChoice) -> list[str]:
    keys = [choice.api_key, *(os.environ.get(name, "") for name in KEY_VARIABLES)]
    return sorted(filter(None, map(str.strip, keys)), key=len, reverse=True)


def _scrubbed(problem: Problem, secrets: list[str]) -> Problem:
    values = dict(problem.values)
    for name, value in problem.values.items():
        if isinstance(value, Problem):
            values[name] = _scrubbed(value, secrets)
        elif (clean := _scrub(str(value), secrets)) != str(value):
            values[name] = clean
    if values == problem.values:
        return problem
    return type(problem)(problem.template, **values)


def _scrub(text: str, secrets: list[str]) -> str:
    def unless_innocent(masked: re.Match[str]) -> str:
        head, tail = masked.groups()
        shown = len(head + tail) >= 3
        is_key = shown and any(key.startswith(head) and key.endswith(tail) for key in secrets)
        return _HIDDEN if is_key else masked[0]

    text = _MASKED.sub(unless_innocent, text)
    for key in secrets:
        # A placeholder key such as "x" must not eat the letters of every word.
        pattern = re.escape(key) if len(key) >= 8 else rf"(?<![\w\[]){re.escape(key)}(?!\w)"
        text = re.sub(pattern, _HIDDEN, text)
    return _URL_PASSWORD.sub(_HIDDEN, _KEY_SHAPED.sub(_HIDDEN, text))
