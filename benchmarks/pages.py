"""What the browser benchmarks share: the two servers, and a timed turn."""

import tempfile
from contextlib import contextmanager

from harness.server import ROOT, Server, chromium_options
from threadglass.agent.middleware import tokens
from threadglass.agent.workspace.columns.links import encode_link
from threadglass.agent.workspace.columns.workbench import Column, Workbench

POLICY = "trim:messages=6"

# The page times itself, from the key to the first frame after the answer is in the document.
_TURN = """async ([column, said]) => {
  const root = document.querySelector(column);
  const answered = () => {
    const [question, reply] = [...root.querySelectorAll(
      '.exchange > :is(.question, .reply):not(.live), [data-testid="stChatMessageContent"]'
    )].slice(-2);
    return reply?.textContent && question.textContent.includes(said);
  };
  const start = performance.now();
  root.querySelector("textarea").dispatchEvent(
    new KeyboardEvent("keydown", { key: "Enter", code: "Enter", keyCode: 13, bubbles: true })
  );
  await new Promise((done, fail) => {
    const watcher = new MutationObserver(() => answered() && done(watcher.disconnect()));
    watcher.observe(root, { childList: true, subtree: true, characterData: true });
    setTimeout(() => fail(new Error(`no answer to: ${said}`)), 180000);
  });
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now() - start;
}"""


@contextmanager
def app_server(**environment):
    with tempfile.TemporaryDirectory() as data, Server(data, **environment) as server:
        yield server


def bare_server():
    """Start the baseline page from the checkout, so that it has the app's `config.toml`."""
    return app_server(script=ROOT / "benchmarks" / "bare_page.py", PYTHONPATH=str(ROOT))


def address(server, users, *, bare):
    """Return the URL of a page with that many users, on threads `user-1`, `user-2` and so on."""
    if bare:
        return f"{server.url}/?users={users}"
    columns = [
        Column(name=f"User {n}", thread=f"user-{n}", policy=POLICY) for n in range(1, users + 1)
    ]
    return f"{server.url}/?share={encode_link(Workbench(columns=columns), {})}"


async def launch_chromium(playwright):
    return await playwright.chromium.launch(**chromium_options())


def require_vocabulary():
    tokens.wait_for_vocabulary()
    assert not tokens.is_estimated(), "the memory targets count the tokenizer's vocabulary"


def column(user):
    return f".st-key-thread-user-{user}"


async def take_turn(page, user, said, settle_ms=0):
    """Send a message, and return the milliseconds from Enter to the painted answer."""
    await page.fill(f"{column(user)} textarea", said)
    await page.wait_for_timeout(settle_ms)
    return await page.evaluate(_TURN, [column(user), said])


def report(name, value, target, detail, unit=""):
    verdict = "met" if value <= target else "MISSED"
    print(f"{name}: {value:.2f}{unit} (at most {target}{unit}: {verdict}); {detail}", flush=True)
