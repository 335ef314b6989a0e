"""A visitor who speaks Streamlit's protocol and paints nothing.

A hundred real browsers need more cores than the server, and would reach it one after another.
"""

import asyncio
import html
import json
import re

import websockets
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from streamlit.proto.WidgetStates_pb2 import WidgetState

PATIENCE_SECONDS = 600


class Tab:
    def __init__(self):
        self.visitor = None
        self._elements, self._timers, self._values = {}, {}, {}
        self._page, self._run, self._is_running = "", 0, True
        self._finished = asyncio.Event()

    async def open(self, link):
        self._url, _, self._query = link.partition("?")
        self._socket = await websockets.connect(
            f"ws{self._url.removeprefix('http').rstrip('/')}/_stcore/stream",
            max_size=None,
            proxy=None,
            ping_interval=None,
        )
        self._listening = asyncio.create_task(self._listen())
        await self.send()

    async def close(self):
        self._stop_timers()
        await self._socket.close()

    @property
    def text(self):
        bodies = (element.html.body for element, *_ in self._elements.values())
        shown = "\n".join(body for body in bodies if not body.startswith("<style>"))
        return html.unescape(re.sub("<[^>]*>", "", shown))

    async def until(self, find):
        """Call `find` after each run until it finds something, and return that."""
        async with asyncio.timeout(PATIENCE_SECONDS):
            while self._is_running or not (found := find()):
                self._finished.clear()
                await self._finished.wait()
                if self._listening.done():
                    raise ConnectionError from self._listening.exception()
        return found

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.text for text in texts))

    async def widget(self, kind, name):
        """Return a widget and its fragment. `name` is a label, a component or part of a key."""

        def find():
            for element, fragment, _ in self._elements.values():
                widget = getattr(element, kind)
                label = getattr(
                    widget, "component_name" if kind == "bidi_component" else "label", ""
                )
                if name in widget.id or name == label:
                    return widget, fragment
            return None

        return await self.until(find)

    async def fill(self, kind, name, **value):
        """Set a widget's value, which then goes with every later request."""
        widget, _ = await self.widget(kind, name)
        self._values[widget.id] = WidgetState(id=widget.id, **value)

    async def use(self, kind, name, **value):
        widget, fragment = await self.widget(kind, name)
        await self.send(WidgetState(id=widget.id, **value), fragment_id=fragment)

    async def press(self, label):
        await self.use("button", label, trigger_value=True)

    async def run_code(self, code):
        editor, fragment = await self.widget("bidi_component", "code_editor")
        seen = [json.loads(editor.json)["code"]]
        sent = {"id": str(self._run), "text": code, "seen": seen, "run": True}
        trigger = WidgetState(
            id=f"$$STREAMLIT_INTERNAL_KEY_{editor.id}__events",
            json_trigger_value=json.dumps([{"event": "sent", "value": sent}]),
        )
        await self.send(trigger, fragment_id=fragment)

    async def send(self, *triggers, **fields):
        if not fields.get("is_auto_rerun"):
            self._is_running = True
        state = {
            "query_string": self._query,
            "page_script_hash": self._page,
            "widget_states": {"widgets": [*self._values.values(), *triggers]},
            "context_info": {"url": self._url},
        }
        await self._socket.send(BackMsg(rerun_script=state | fields).SerializeToString())

    async def _repeat(self, timer):
        while True:
            await asyncio.sleep(timer.interval)
            await self.send(fragment_id=timer.fragment_id, is_auto_rerun=True)

    def _stop_timers(self):
        while self._timers:
            self._timers.popitem()[1].cancel()

    async def _listen(self):
        try:
            async for data in self._socket:
                await self._take(ForwardMsg.FromString(data))
        finally:
            self._finished.set()

    async def _take(self, message):
        match message.WhichOneof("type"):
            case "new_session":
                self._run, self._is_running = self._run + 1, True
            case "navigation":  # Only a whole page's run has one.
                self._page = message.navigation.page_script_hash
                self._stop_timers()
            case "page_info_changed":
                self._query = message.page_info_changed.query_string
            case "auto_rerun" if message.auto_rerun.fragment_id not in self._timers:
                repeating = asyncio.create_task(self._repeat(message.auto_rerun))
                self._timers[message.auto_rerun.fragment_id] = repeating
            case "delta":
                element, path = message.delta.new_element, tuple(message.metadata.delta_path)
                assert not element.HasField("exception"), element.exception.message
                self._elements[path] = element, message.delta.fragment_id, self._run
                await self._answer(element.bidi_component)
            case "script_finished" if message.script_finished != message.FINISHED_EARLY_FOR_RERUN:
                self._drop_stale(message.script_finished == message.FINISHED_SUCCESSFULLY)
                self._is_running = False
                self._finished.set()

    def _drop_stale(self, is_whole_page):
        drawn = {fragment for _, fragment, run in self._elements.values() if run == self._run}
        self._elements = {
            path: (element, fragment, run)
            for path, (element, fragment, run) in self._elements.items()
            if run == self._run or not (is_whole_page or fragment in drawn)
        }

    async def _answer(self, component):
        """Answer the bridge as `bridge.js` does in a browser that has stored no id."""
        if component.component_name == "bridge":
            self.visitor = json.loads(component.json)["visitor"]
            if not self._values:
                stored = json.dumps({"visitor": ""})
                self._values[component.id] = WidgetState(id=component.id, json_value=stored)
                await self.send()
