"""The lessons, in the order in which they are taught."""

from functools import cache

from agent.workbench.scenario_files import Language, built_in

from .forgetting import forgetting_lessons
from .lesson import Lesson
from .memory import memory_lessons, own_history_lesson
from .mistakes import mistake_lessons, pitfall_lessons


def lessons() -> dict[str, Lesson]:
    path = [*memory_lessons(), *forgetting_lessons(), own_history_lesson()]
    return {lesson.scenario: lesson for lesson in (*path, *mistake_lessons(), *pitfall_lessons())}


@cache
def title(scenario: str, language: Language) -> str:
    return built_in(scenario, language).title
