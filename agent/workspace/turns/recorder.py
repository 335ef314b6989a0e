"""The recorder in our own runs. Here a record that cannot be saved fails the turn."""

from collections.abc import Callable

from ...middleware.recorder.callback import CallCallback
from ...middleware.recorder.table import Call
from ...replies import reply_fault


class TurnRecorder(CallCallback):
    raise_error = ignore_chain = True

    def __init__(self, save: Callable[[Call], None]) -> None:
        super().__init__()
        self._save = save

    def save(self, call: Call) -> None:
        # A cut or refused reply ends its call well, and fails in the model's own check after this.
        if call.reply and reply_fault(call.reply, call.provider):
            call = call._replace(reply=None)
        self._save(call)
