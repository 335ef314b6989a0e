"""Long lists, drawn a page at a time."""

from typing import NamedTuple

from .. import visitor
from ..language import _, number
from ..markup import link, tag, text
from ..visitor import Selection


class Pages(NamedTuple):
    """A list of `total` items. `target` is where the clicks that turn its pages go."""

    target: str
    total: int
    size: int

    def shown(self, default: int = 0) -> range:
        """Return the positions on the chosen page, or else on the page that has `default`."""
        chosen = visitor.selection(self.target).step
        position = default if chosen is None else chosen
        return self.around(max(min(position, self.total - 1), 0))

    def around(self, position: int) -> range:
        start = position - position % self.size
        return range(start, min(start + self.size, self.total))

    def buttons(self, shown: range) -> str:
        if self.total <= self.size:
            return ""

        def button(sign: str, label: str, position: int) -> str:
            is_there = 0 <= position < self.total and position not in shown
            to = Selection(step=position) if is_there else None
            return link(self.target, to, "", sign, aria_label=label)

        return tag(
            "div",
            "pages",
            button("«", _("First page"), 0),
            button("‹", _("Previous page"), shown.start - 1),
            text("dim", self.label(shown)),
            button("›", _("Next page"), shown.stop),
            button("»", _("Last page"), self.total - 1),
        )

    def label(self, page: range) -> str:
        first, last, total = map(number, (page.start + 1, page.stop, self.total))
        return _("{first}–{last} of {total}", first=first, last=last, total=total)
