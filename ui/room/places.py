"""The names of the places where a student can be."""

from threadglass.agent.classroom.exercises.catalog import exercises
from threadglass.agent.hosting.room_records import Place

from .. import visitor
from ..language import _
from ..lessons.lesson import lessons, title


def place_names() -> dict[Place, str]:
    language, names = visitor.session().language, {}
    for n, name in enumerate(lessons(), 1):
        names[Place("lessons", name)] = _("Lesson {n}: {title}", n=n, title=title(name, language))
    for n, (name, exercise) in enumerate(exercises(language).items(), 1):
        names[Place("exercises", name)] = _("Exercise {n}: {title}", n=n, title=exercise.title)
    return names
