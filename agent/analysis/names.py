"""Russian names that share their root with a common word, as «Вера» does with «верю».

The matcher finds any other word by its root. One of these is found only in its own case forms.
If those are words too, as «в марте» is, it must also have a capital, or be given as a name.
"""

import re
from functools import cache

from ..middleware.text import word_list

_LIKE_WORDS = word_list("names", "like_words")
_ALSO_WORDS = word_list("names", "also_words")
_MONTHS = word_list("grammar", "months")
_INTRODUCTIONS = word_list("names", "introductions")
_ENDINGS = {
    "а": ("а", "ы", "и", "е", "у", "ой", "ей"),
    "я": ("я", "и", "е", "ю", "ей"),
    "ь": ("ь", "и", "ью"),
}
_MASCULINE_ENDINGS = ("", "а", "у", "е", "ом")


def forms_of(name: str) -> list[str]:
    """Return a folded name in each case. The first is the name itself."""
    if name[-1] in _ENDINGS:
        return [name[:-1] + ending for ending in _ENDINGS[name[-1]]]
    return [name + ending for ending in _MASCULINE_ENDINGS]


NAMES = {form: name for name in (*_LIKE_WORDS, *_ALSO_WORDS) for form in forms_of(name)}
"""The name that each folded form belongs to."""


def clue_of(name: str) -> str:
    """Return a quick pattern that every text with the name matches."""
    return f"[{name[0].upper()}{name[0]}](?i:{name[1:-1].replace('е', '[её]')})"


@cache
def pattern_of(name: str) -> re.Pattern[str]:
    """Return the pattern of a name in text that is not folded. Its last group is the name."""
    rests = "|".join(form[1:] for form in forms_of(name)).replace("е", "[её]")
    if name in _LIKE_WORDS:
        return re.compile(rf"(?<![^\W_])((?i:{name[0]}(?:{rests})))(?![^\W_])")
    # «8 Марта» is a date.
    not_a_month = r"(?<!\d )" if name in _MONTHS else ""
    with_capital = rf"{not_a_month}({name[0].upper()}(?i:{rests}))"
    introduction = rf"(?i:{'|'.join(_INTRODUCTIONS)})\W{{1,4}}"
    in_lower_case = rf"(?:\A|{introduction})({name.replace('е', '[её]')})"
    return re.compile(rf"(?<![^\W_])(?:{with_capital}|{in_lower_case})(?![^\W_])")
