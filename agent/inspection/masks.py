"""Telling a redaction from other edits, and finding the text that it took out.

No database says that an edit was a redaction, so it is told by what stands in the old text's place.
A cut, a summary and a cleared result are not redactions: a report is there to show what they lost.
"""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import cache
from typing import NamedTuple

from ..checkpoints.diff import changes
from ..middleware.values import Message

SHAPES = {
    "email": re.compile(r"(?<![\w.%+-])[\w.%+-]+@[\w-]+(?:\.[\w-]+)+"),
    "credit_card": re.compile(r"\b\d{4}(?:[\s-]?\d{4}){3}\b"),
    "ip": re.compile(r"\b\d{1,3}(?:\.\d{1,3}){3}\b|(?<![\w:])(?:[\da-fA-F]{0,4}:){2,7}[\da-fA-F]+"),
    "mac_address": re.compile(r"\b(?:[\da-fA-F]{2}[:-]){5}[\da-fA-F]{2}\b"),
    "url": re.compile(r"(?:https?://|\bwww\.|(?<![\w.-])[\w-]+(?:\.[\w-]+)+/)[^\s<>\"]*"),
}
"""What `PIIMiddleware` finds under each of its own types. Its detectors would import LangChain."""

_PHONE = r"\+?\d(?:[ ()-]{0,2}\d){8,18}"
_PERSONAL = re.compile(f"{SHAPES['email'].pattern}|{_PHONE}")
_LABEL = r"\[[^\[\]\n\",]{1,60}\]|<[^<>\n]{1,60}>|\{\{?\w{1,60}\}\}?|__[A-Z\d_]{1,60}__"
_WORD = r"[\w@+%*•#█-]+"
_TOKEN = re.compile(rf"{_LABEL}|(?:[*•#xX]{{2,6}}[ -]){{1,6}}\d+|{_WORD}(?:[.:/]{_WORD})*|\S")
_PLAIN_MASK = re.compile(r"(?i)redact|masked|censor|_hash:|[*•█]{3}|\*[.:-]\*|xxx")
_STARRED_NOTE = re.compile(r"\*{3} ?([^*]+?) ?\*{3}")
_MASK = re.compile(
    rf"{_PLAIN_MASK.pattern}|{_LABEL}|###|hidden|removed|скрыт|удал[её]н|(?-i:\b[A-Z]{{3,}}_\w)"
)
_SHORTENING = re.compile(
    r"(?i)\.\.\.|…|(?<![^\W_])(?:clear|trunc|trim|cut\b|short|snip|summar|offload|more\b|chars"
    r"|characters|tokens|lines|очищ|обрез|сокращ|сводк)"
)
_REMOVAL = re.compile(r"(?i)remov|omit|delet|drop|удал|опущ")
_LONGEST_VALUE = 200
_LEAD_CHARS = 20
_MOST_WORDS_REMOVED = 4
_MOST_TOKENS_COMPARED_EXACTLY = 2_000


class _Edit(NamedTuple):
    old: str
    new: str


class MaskFinder:
    """Compares versions of a message list. It compares each pair of texts only once."""

    def __init__(self) -> None:
        self.values: set[str] = set()
        """All that has been masked."""
        self._masked = cache(_masked)
        self._has_mask = cache(_MASK.search)
        self._personal = cache(_personal_values)

    def compare(self, old: Sequence[Message], new: Sequence[Message]) -> None:
        """Note what `new` has masked of `old`."""
        removed, added = [], []
        for change in changes(old, new):
            before, after = change.before, change.after
            if before and after and before.id:
                if not after.is_context_edited:
                    self.values |= self._masked(before.full_text, after.full_text, True)
                continue
            if before:
                removed.append(before)
            if after and not after.summary:
                added.append(after)
        if removed and any(self._has_mask(message.full_text) for message in added):
            self._compare_copies(removed, added)

    def compare_guarded(self, old: Sequence[Message], new: Sequence[Message]) -> None:
        """Note the addresses and long numbers of a user's newest message, if it was turned away.

        A trimmer takes old messages, so only a guard removes or replaces the newest.
        """
        if not old or old[-1].role != "user" or old[-1] in reversed(new):
            return
        said = old[-1].full_text
        written = [change.after for change in changes(old, new) if change.after]
        for message in written:
            is_cut = message.full_text and said.startswith(message.full_text)
            if is_cut or message.summary or _SHORTENING.search(message.full_text):
                return
        for value in _PERSONAL.findall(said):
            if not any(value in message.full_text for message in written):
                self.values.add(value)

    def _compare_copies(self, removed: list[Message], added: list[Message]) -> None:
        """Pair messages that share no id, as when a hook builds new ones. The newest come first."""
        end = len(removed)
        for copy in reversed(added):
            new = copy.full_text
            if end and removed[end - 1].full_text == new:
                end -= 1
                continue
            has_mask = self._has_mask(new)
            words = _unmasked_words(new) if has_mask else []
            for at in reversed(range(end)):
                if removed[at].role != copy.role:
                    continue
                old = removed[at].full_text
                may_be_masked = has_mask and all(word in old for word in words)
                values = self._masked(old, new, False) if may_be_masked else frozenset()
                if values or old == new:
                    self.values |= values
                    end = at
                    break
            else:
                if has_mask:
                    self._compare_quotations(removed, new)

    def _compare_quotations(self, originals: list[Message], prompt: str) -> None:
        """Note each address or long number whose sentence a prompt quotes, with a mask for it."""
        for original in originals:
            for lead, value in self._personal(original.full_text):
                if value in self.values or value in prompt:
                    continue
                for quoted in re.finditer(re.escape(lead), prompt):
                    following = _TOKEN.match(prompt, quoted.end())
                    if following and _MASK.search(following[0]):
                        self.values.add(value)


def shaped_values(text: str) -> set[str]:
    """Return all that has the shape of personal data."""
    return {value for shape in (*SHAPES.values(), _PERSONAL) for value in shape.findall(text)}


def _unmasked_words(text: str) -> list[str]:
    return [token for token in _TOKEN.findall(text) if token.isalpha() and not _MASK.search(token)]


def _personal_values(text: str) -> list[tuple[str, str]]:
    """Return each address or long number that has words before it, after those words."""
    found = _PERSONAL.finditer(text)
    leads = ((text[max(at.start() - _LEAD_CHARS, 0) : at.start()], at[0]) for at in found)
    return [(lead, value) for lead, value in leads if lead.strip()]


def _masked(old: str, new: str, is_same_message: bool) -> frozenset[str]:
    """Return the parts of `old` that `new` masks.

    Two texts that may be different messages count only if masks are all that tells them apart.
    """
    gone = {value for value in _PERSONAL.findall(old) if value not in new}
    if old == new or not (gone or _MASK.search(new)):
        return frozenset()
    values = set()
    for edit in _edits(old, new):
        is_whole = edit.old == old.strip()
        value, mask = _without_shared_ends(edit)
        if _is_redaction(value, mask, is_whole=is_whole):
            is_only_masks = all(map(_MASK.search, re.findall(rf"{_LABEL}|\S*\w\S*", mask)))
            is_one_value = " " not in value or _PERSONAL.fullmatch(value)
            is_evident = (is_only_masks or not re.search(r"[^\W\d]", mask)) and (
                is_one_value or not is_whole
            )
            if not (is_same_message or is_evident):
                return frozenset()
            values.add(value)
        elif not is_same_message and edit.old:
            return frozenset()
    # The comparison may have split a value whose parts repeat, such as a card's number.
    return frozenset(values | gone if values else ())


def _edits(old: str, new: str) -> Iterator[_Edit]:
    """Yield each stretch of words in which the two texts differ."""
    old_tokens, new_tokens = list(_TOKEN.finditer(old)), list(_TOKEN.finditer(new))
    old_words, new_words = [t[0] for t in old_tokens], [t[0] for t in new_tokens]
    is_long = len(old_words) + len(new_words) > _MOST_TOKENS_COMPARED_EXACTLY
    matcher = SequenceMatcher(None, old_words, new_words, autojunk=is_long)
    for kind, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if kind != "equal":
            taken, put = old_tokens[old_start:old_end], new_tokens[new_start:new_end]
            yield _Edit(
                old[taken[0].start() : taken[-1].end()] if taken else "",
                new[put[0].start() : put[-1].end()] if put else "",
            )


def _without_shared_ends(edit: _Edit) -> _Edit:
    """Narrow an edit to its masks, if they replaced only a part of a word."""
    masks = [token for token in _TOKEN.finditer(edit.new) if _MASK.search(token[0])]
    if not masks:
        return edit
    start, end = masks[0].start(), masks[-1].end()
    head, tail = edit.new[:start], edit.new[end:]
    if edit.old.startswith(head) and edit.old.endswith(tail):
        return _Edit(edit.old.removeprefix(head).removesuffix(tail), edit.new[start:end])
    return edit


def _is_redaction(value: str, mask: str, *, is_whole: bool) -> bool:
    if value in mask or not re.search(r"\w", value):
        return False
    if (note := _STARRED_NOTE.search(mask)) and _SHORTENING.search(note[1]):
        return False
    if _PLAIN_MASK.search(mask):
        return True
    if _SHORTENING.search(mask):
        return False
    if _PERSONAL.fullmatch(value):
        return True  # It was deleted, or a made-up value took its place.
    if not _MASK.search(mask):
        return False
    if _REMOVAL.search(mask):
        return not is_whole and len(value.split()) <= _MOST_WORDS_REMOVED
    return len(value) <= _LONGEST_VALUE and (mask.isupper() or not is_whole)
