"""Share links, which name a built-in scenario and the columns' settings, and hold no lines.

A link's token is `_Link` as JSON, compressed with zlib, in URL-safe Base64. People keep links in
their slides, so the fields of format 1 must keep their names.
"""

import base64
import zlib
from typing import Annotated, Literal, get_args

from pydantic import Field

from ...classroom.translated import Language
from ...demo.agent import Mistake
from ...policies.code import Code
from ...policies.spec import Policy, parse_policy
from ...problems import Problem
from ..scenarios.files import MAX_USERS, Scenario, Strict, User, UserId, built_in
from ..turns.request import MemoryKind
from .workbench import Column, Workbench

_MAX_BYTES = 200_000
_MAX_LINK_CHARS = 7_000  # Proxies commonly refuse an address of over 8,000 characters.
_Position = Annotated[int, Field(ge=0, le=1_000_000)]

Tab = Literal["stored", "sent", "returned"]
TABS: tuple[Tab, ...] = get_args(Tab)
SharedSelection = (
    tuple[_Position | None, _Position | None] | tuple[_Position, _Position | None, Tab]
)
"""The turn, the step and perhaps the tab that a column shows. `None` is the newest."""


class _SharedColumn(Strict):
    name: str
    thread: str
    user_id: UserId | None = None
    store: str = ""
    policy: str
    memory: MemoryKind = "sqlite"
    mistake: Mistake | None = None
    system: str | None = None
    code: str | None = None
    """`None` stands for the built-in scenario's own code."""
    origin: int | None = Field(default=None, ge=0)
    """The position of the built-in scenario's user whose lines this column says."""
    spot: SharedSelection = (None, None)


class _Link(Strict):
    format: Literal[1]
    source: str | None
    language: Language
    position: _Position
    context_window: int
    columns: list[_SharedColumn] = Field(min_length=1, max_length=MAX_USERS)


def own_texts(workbench: Workbench, column: Column) -> dict[str, str]:
    """Return the column's `code` and `system`, each if the visitor wrote it and it is in use."""
    built_in_code = ""
    if workbench.source and column.origin is not None:
        built_in_code = built_in(workbench.source, workbench.language).users[column.origin].code
    texts = {}
    if column.has_code and column.code != built_in_code:
        texts["code"] = column.code
    if column.system is not None:
        texts["system"] = column.system
    return texts


def encode_link(
    workbench: Workbench, selections: dict[str, SharedSelection], *, with_texts: bool = False
) -> str:
    """Return a link's token. `selections` are by column key. `with_texts` adds `own_texts`."""
    link = _Link(
        format=1,
        **workbench.model_dump(include={"source", "language", "position", "context_window"}),
        columns=[_shared_column(workbench, column, with_texts) for column in workbench.columns],
    )
    for shared, column in zip(link.columns, workbench.columns, strict=True):
        shared.spot = selections.get(column.key, (None, None))
    content = link.model_dump_json(exclude_defaults=True).encode()
    token = base64.urlsafe_b64encode(zlib.compress(content, 9)).decode().rstrip("=")
    if len(token) > _MAX_LINK_CHARS or len(content) >= _MAX_BYTES:
        raise Problem("This is too much text for a link. Send the scenario file instead.")
    return token


def _shared_column(workbench: Workbench, column: Column, with_texts: bool) -> _SharedColumn:
    policy = parse_policy(column.policy, allow_files=True)
    if policy.has_file:
        raise Problem("A link cannot name a Python file. Choose a built-in policy to share.")
    shared = {"name", "thread", "user_id", "store", "policy", "memory", "mistake", "origin"}
    fields = column.model_dump(include=shared)
    texts = own_texts(workbench, column)
    if with_texts:
        fields |= texts
    elif "code" in texts:
        other_rules = tuple(rule for rule in policy.rules if not isinstance(rule, Code))
        fields["policy"] = str(Policy(other_rules))
    return _SharedColumn(**fields)


def decode_link(
    token: str, language: Language | None = None
) -> tuple[Workbench, dict[str, SharedSelection]]:
    """Return a link's workbench, and each column's selection by its key.

    Nothing has been played yet: the workbench's `position` says how far to play. `language`
    overrides the link's own.
    """
    try:
        inflater = zlib.decompressobj()
        content = inflater.decompress(base64.urlsafe_b64decode(token + "=="), _MAX_BYTES)
        if not inflater.eof:
            raise ValueError("cut short")
        link = _Link.model_validate_json(content)
        workbench = _workbench(link, language or link.language)
    except (ValueError, zlib.error, IndexError, Problem):
        raise Problem("This link is damaged or incomplete. Ask for it again.") from None
    pairs = zip(workbench.columns, link.columns, strict=True)
    return workbench, {column.key: shared.spot for column, shared in pairs}


def _workbench(link: _Link, language: Language) -> Workbench:
    columns = [_column(link, shared, language) for shared in link.columns]
    # A link's users must pass the checks of a scenario file's.
    Scenario(users=[User(**column.as_user) for column in columns])
    workbench = Workbench(
        source=link.source, language=language, context_window=link.context_window, columns=columns
    )
    if link.source:
        scenario = built_in(link.source, language)
        workbench.title = scenario.title
        workbench.restart_after = scenario.restart_after
        workbench.position = link.position
    return workbench


def _column(link: _Link, shared: _SharedColumn, language: Language) -> Column:
    column = Column(**shared.model_dump(exclude={"spot"}, exclude_none=True))
    column.policy = str(parse_policy(column.policy))  # This refuses a Python file.
    if link.source and shared.origin is not None:
        user = built_in(link.source, language).users[shared.origin]
        column.lines = user.lines
        column.watch = user.watch
        if shared.code is None:
            column.code = user.code
        # A name that the sender did not change is translated.
        if column.name == built_in(link.source, link.language).users[shared.origin].name:
            column.name = user.name
    return column
