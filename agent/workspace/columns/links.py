"""Share links. One names a built-in scenario and the columns' settings, and holds no lines."""

import base64
import zlib
from typing import Annotated, Literal, get_args

from pydantic import Field, ValidationError

from ...classroom.translated import Language
from ...demo.agent import Mistake
from ...policies.code import Code
from ...policies.spec import Policy, parse_policy
from ...problems import Problem
from ..scenarios.files import MAX_USERS, Scenario, Strict, User, built_in
from ..turns.request import MemoryKind
from .workbench import Column, Workbench

_MAX_BYTES = 200_000
_MAX_LINK_CHARS = 7_000
"""Proxies commonly refuse an address of over 8,000."""
_Position = Annotated[int, Field(ge=0, le=1_000_000)]

Tab = Literal["stored", "sent", "returned"]
TABS: tuple[Tab, ...] = get_args(Tab)
Selection = tuple[_Position | None, _Position | None] | tuple[_Position, _Position | None, Tab]
"""The turn, the step and perhaps the tab that a column shows. `None` follows the newest."""


class _SharedColumn(Strict):
    name: str
    thread: str
    policy: str
    memory: MemoryKind = "sqlite"
    mistake: Mistake | None = None
    system: str | None = None
    code: str | None = None
    """`None` leaves the built-in scenario's."""
    origin: int | None = Field(default=None, ge=0)
    spot: Selection = (None, None)


class _Link(Strict):
    format: Literal[1]
    source: str | None
    language: Language
    position: _Position
    context_window: int
    columns: list[_SharedColumn] = Field(min_length=1, max_length=MAX_USERS)


def own_texts(workbench: Workbench, column: Column) -> dict[str, str]:
    """The code and the system prompt that the visitor wrote, and that the column runs under."""
    is_given = workbench.source and column.origin is not None
    users = built_in(workbench.source or "", workbench.language).users if is_given else []
    given = users[column.origin or 0].code if users else ""
    texts = {"code": column.code} if column.has_code and column.code != given else {}
    return texts | ({} if column.system is None else {"system": column.system})


def encode_link(
    workbench: Workbench, selections: dict[str, Selection], *, with_texts: bool = False
) -> str:
    columns = []
    for column in workbench.columns:
        policy, texts = parse_policy(column.policy, allow_files=True), own_texts(workbench, column)
        if policy.has_file:
            raise Problem("A link cannot name a Python file. Choose a built-in policy to share.")
        fields = column.model_dump(include=set(_SharedColumn.model_fields) - {"code", "system"})
        if with_texts:
            fields |= texts
        elif "code" in texts:
            fields["policy"] = str(
                Policy(tuple(r for r in policy.rules if not isinstance(r, Code)))
            )
        columns.append(_SharedColumn(**fields, spot=selections.get(column.key, (None, None))))
    link = _Link(
        format=1,
        columns=columns,
        **workbench.model_dump(include=set(_Link.model_fields) - {"columns"}),
    )
    content = link.model_dump_json(exclude_defaults=True).encode()
    token = base64.urlsafe_b64encode(zlib.compress(content, 9)).decode().rstrip("=")
    if len(token) > _MAX_LINK_CHARS or len(content) >= _MAX_BYTES:
        raise Problem("This is too much text for a link. Send the scenario file instead.")
    return token


def decode_link(
    token: str, language: Language | None = None
) -> tuple[Workbench, dict[str, Selection]]:
    """The workbench, with the position to play it to, and each column's selection."""
    try:
        inflater = zlib.decompressobj()
        content = inflater.decompress(base64.urlsafe_b64decode(token + "=="), _MAX_BYTES)
        if not inflater.eof:
            raise ValueError("cut short")
        link = _Link.model_validate_json(content)
        workbench = _workbench(link, language or link.language)
    except (ValueError, zlib.error, ValidationError, IndexError, Problem):
        raise Problem("This link is damaged or incomplete. Ask for it again.") from None
    return workbench, {s.key: c.spot for s, c in zip(workbench.columns, link.columns, strict=True)}


def _workbench(link: _Link, language: Language) -> Workbench:
    source = built_in(link.source, language) if link.source else None
    as_shared = built_in(link.source, link.language) if link.source else None
    columns = []
    for shared in link.columns:
        column = Column(**shared.model_dump(exclude={"spot"}, exclude_none=True))
        column.policy = str(parse_policy(column.policy))
        if source and as_shared and shared.origin is not None:
            user = source.users[shared.origin]
            column.lines, column.watch = user.lines, user.watch
            column.code = user.code if shared.code is None else shared.code
            if column.name == as_shared.users[shared.origin].name:
                column.name = user.name
        columns.append(column)
    Scenario(users=[User(**column.as_user) for column in columns])
    return Workbench(
        source=link.source,
        language=language,
        title=source.title if source else "",
        context_window=link.context_window,
        restart_after=source.restart_after if source else None,
        columns=columns,
        position=link.position if source else 0,
    )
