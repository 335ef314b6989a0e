"""The page in which Community Cloud frames an app, and a way to drive the app inside it."""

from base64 import b64encode
from urllib.parse import urlsplit

from harness.server import CLOUD_PATH

BLANK_PATH = "/blank"
_HEAD = '<!doctype html><link rel="icon" href="data:,">'
# Like Cloud's own page, this passes its address to the frame, follows the frame's address, and
# keeps the focus.
_OUTER_PAGE = """
<meta name="viewport" content="width=device-width, initial-scale=1">
<iframe name="app" style="position: fixed; inset: 0; width: 100%; height: 100%; border: 0"
  allow="clipboard-write; fullscreen"
  sandbox="allow-forms allow-modals allow-popups allow-same-origin allow-scripts allow-downloads">
</iframe>
<script>
  frames.app.location.replace("CLOUD_PATH" + location.pathname + location.search);
  addEventListener("message", ({ data }) => {
    const show = (address) => history.replaceState(null, "", address);
    if (data.type === "SET_QUERY_PARAM") show(location.pathname + data.queryParams);
    if (data.type === "SET_CURRENT_PAGE_NAME") show("/" + data.currentPageName + location.search);
  });
</script>""".replace("CLOUD_PATH", CLOUD_PATH)


def serve_frame(tab):
    """Answer every address outside `CLOUD_PATH`. Playwright's routing would turn the cache off."""
    session = tab.context.new_cdp_session(tab)

    def answer(event):
        url, request = urlsplit(event["request"]["url"]), {"requestId": event["requestId"]}
        if url.path.startswith(CLOUD_PATH):
            session.send("Fetch.continueRequest", request)
        else:
            page = "" if url.path == BLANK_PATH else _OUTER_PAGE
            request |= {
                "responseCode": 200,
                "responseHeaders": [{"name": "Content-Type", "value": "text/html"}],
                "body": b64encode((_HEAD + page).encode()).decode(),
            }
            session.send("Fetch.fulfillRequest", request)

    session.on("Fetch.requestPaused", answer)
    session.send("Fetch.enable", {"patterns": [{"resourceType": "Document"}]})


class App:
    """A Playwright page whose locators and scripts reach the app, framed or not.

    The keyboard, the mouse, reloads and downloads go to `tab`, the page itself.
    """

    def __init__(self, tab):
        self.tab = tab

    def new_tab(self):
        tab = self.tab.context.new_page()
        serve_frame(tab)
        return App(tab)

    def __getattr__(self, name):
        frame = self.tab.frame("app")
        if frame and (name == "locator" or name.startswith("get_by_")):
            # Unlike the frame's own locators, these outlive a reload.
            return getattr(self.tab.frame_locator("iframe[name=app]"), name)
        if frame and name in ("evaluate", "wait_for_function", "content"):
            return getattr(frame, name)
        return getattr(self.tab, name)
