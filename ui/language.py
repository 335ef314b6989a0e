"""Translation. English is the source text, and `locales/ru.po` holds the Russian."""

import gettext
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

from threadglass.agent.problems import Plural, Problem, Sentence

if TYPE_CHECKING:
    from .visitor import Session

LANGUAGES = ("en", "ru")
_chosen: ContextVar[str] = ContextVar("language")


@contextmanager
def in_language(language: str) -> Iterator[None]:
    """Word the block's texts in that language. A command, a download and a worker have no page."""
    previous = _chosen.set(language)
    try:
        yield
    finally:
        _chosen.reset(previous)


def current_language() -> str:
    if chosen := _chosen.get(None):
        return chosen
    return _page_session()().language


@cache
def _page_session() -> "Callable[[], Session]":
    """Import the session's getter at its first use, since it brings Streamlit with it."""
    from .visitor import session

    return session


def _(text: str, /, **values: object) -> str:
    """Translate a literal text into the page's language, and fill in its values."""
    translated = _catalog(current_language()).gettext(text)
    return translated.format(**values) if values else translated


def ngettext(one: str, many: str, count: int, /, **values: object) -> str:
    """Translate the form that suits `count`, and put the count in place of `{n}`."""
    translated = _catalog(current_language()).ngettext(one, many, count)
    return translated.format(n=number(count), **values)


def worded(sentence: Sentence) -> str:
    """Translate a `Sentence` or a `Problem`, and any sentences among its values."""
    values = dict(sentence.values)
    for name, value in values.items():
        if isinstance(value, Sentence):
            values[name] = worded(value)
        elif isinstance(value, int) and not isinstance(sentence, Problem):
            # A problem's integer may be a line, a port or a status, whose digits are not grouped.
            values[name] = number(value)
    return _(sentence.template, **values)


def counted(plural: Plural, count: int) -> str:
    return ngettext(plural.one, plural.many, count)


def number(value: float, digits: int = 0) -> str:
    """Write a number with the separators of the page's language."""
    text = f"{value:,.{digits}f}"
    if current_language() == "ru":
        return text.replace(",", "\u202f").replace(".", ",")
    return text


@cache
def _catalog(language: str) -> gettext.NullTranslations:
    if language == "en":
        return gettext.NullTranslations()
    from babel.messages import mofile, pofile

    compiled = BytesIO()
    with (Path(__file__).with_name("locales") / f"{language}.po").open("rb") as source:
        mofile.write_mo(compiled, pofile.read_po(source))
    compiled.seek(0)
    return gettext.GNUTranslations(compiled)
