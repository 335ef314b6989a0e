"""Keeping a timed fragment from damaging the page around it."""

from functools import cache

from streamlit.proto.ClientState_pb2 import ClientState
from streamlit.runtime.app_session import AppSession


@cache
def skip_untimely_ticks() -> None:
    """A skipped tick costs nothing, since the browser's timer fires again."""
    request_rerun = AppSession.request_rerun

    def request_unless_untimely(session: AppSession, state: ClientState | None) -> None:
        if not (state and state.is_auto_rerun and _is_untimely(session, state)):
            request_rerun(session, state)

    AppSession.request_rerun = request_unless_untimely  # type: ignore[assignment]


def _is_untimely(session: AppSession, tick: ClientState) -> bool:
    # Streamlit would drop what a run that has just ended has yet to send, leaving half a page.
    is_busy = session._scriptrunner is not None
    # Just after `st.switch_page` a tick still names the old page, and would clear the new one.
    return is_busy or tick.page_script_hash != session.page_script_hash
