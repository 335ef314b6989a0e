"""The button that downloads a report."""

from collections.abc import Callable, Sequence

import streamlit as st

from threadglass.agent import settings
from threadglass.agent.inspection.private import SHORTEST_KEY, parts_of_location
from threadglass.agent.problems import Problem

from .. import visitor
from ..language import _
from .document import failed_report


def report_button(
    build: Callable[..., bytes], locations: Sequence[str] = (), *, disabled: bool = False
) -> None:
    """Draw the button. A click calls `build(language=..., secrets=...)`, with no session.

    `locations` are the paths or URLs of the databases that the report is read from.
    """
    session = visitor.session()
    language = session.language
    private = (session.visitor, session.model.api_key.strip(), session.model.base_url)
    secrets = [secret for secret in private if secret and len(secret) >= SHORTEST_KEY]
    for location in (*locations, settings.database_url() or ""):
        secrets += parts_of_location(location)

    def content() -> bytes:
        try:
            return build(language=language, secrets=secrets)
        except Problem as problem:
            return failed_report(problem, language)

    # The file's name says nothing, since a thread's id may be an address or hold a workspace's.
    st.download_button(
        _("A report, as one HTML file"),
        content,
        "threadglass-report.html",
        "text/html",
        icon=":material/description:",
        on_click="ignore",
        disabled=disabled,
    )
    st.caption(_("The report holds the conversation. Read it before you pass it on."))
