"""The page in which Community Cloud frames an app, and a way to drive the app inside it."""

import re

from tests.browser.harness import CLOUD_PATH

# Like Cloud's, it passes its address on to the frame, follows the frame's, and keeps the focus.
_OUTER_PAGE = """<!doctype html>
<link rel="icon" href="data:,">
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


def serve_frame(context, origin):
    context.route(
        re.compile(f"^{re.escape(origin)}(?!{re.escape(CLOUD_PATH)})/"),
        lambda route: route.fulfill(content_type="text/html", body=_OUTER_PAGE),
    )


class App:
    """A Playwright page whose locators and scripts reach the app, framed or not.

    The keyboard, the mouse, reloads and downloads go to `tab`, the page itself.
    """

    def __init__(self, tab):
        self.tab = tab

    def __getattr__(self, name):
        frame = self.tab.frame("app")
        if frame and (name == "locator" or name.startswith("get_by_")):
            # Unlike the frame's own locators, these outlive a reload.
            return getattr(self.tab.frame_locator("iframe[name=app]"), name)
        if frame and name in ("evaluate", "wait_for_function", "content"):
            return getattr(frame, name)
        return getattr(self.tab, name)
