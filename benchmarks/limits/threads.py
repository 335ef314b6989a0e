"""The home page: the longest messages, the longest turn and the fullest scenario."""

import random
import string

import tomli_w

from threadglass.agent.settings import Limits
from threadglass.agent.workspace.scenarios.files import MAX_USERS

from .case import Case

_LONGEST_CHAIN = "+".join(["naive-trim:messages=9999"] * 8)


def _text(seed, chars):
    pick = random.Random(seed)
    words = ("".join(pick.choices(string.ascii_lowercase, k=7)) for _ in range(chars // 8))
    return " ".join(words)[: chars - 1] + "."


def _scenario(users):
    def make(folder):
        numbered = [{"name": f"U{n}", "thread": f"u-{n}"} | user for n, user in enumerate(users())]
        file = folder / "scenario.toml"
        file.write_text(tomli_w.dumps({"users": numbered}))
        return file

    return make


def _long_messages():
    return [{"lines": [_text(n, Limits().message_chars) for n in range(28)]}]


def _tiny_sentences():
    lines = ["".join(f"x{n}. " for n in range(start, start + 5_000)) for start in range(6)]
    return [{"lines": [line + str(user) for line in lines]} for user in range(MAX_USERS)]


def _long_turn():
    orders = ", ".join(str(1_000 + n) for n in range(60))
    lines = [_text(n, Limits().message_chars) for n in range(5)]
    return [{"policy": _LONGEST_CHAIN, "lines": [*lines, f"Check orders {orders} one by one."]}]


def _six_columns():
    return [
        {
            "policy": "pin:tokens=100+summarize",
            "lines": [_text((u * 99 + n), 8_000) for n in range(40)],
        }
        for u in range(MAX_USERS)
    ]


async def _play_and_inspect(page, file):
    await page.click(".st-key-share button")
    await page.set_input_files("input[type=file]", file)
    await page.wait_for_selector(".st-key-thread-u-0")
    await page.keyboard.press("Escape")
    await page.click(".st-key-play button")
    for label in ("Pause", "Play"):
        await page.locator(".st-key-play").get_by_text(label, exact=True).wait_for()
    await page.get_by_test_id("stTopNavLink").filter(has_text="Inspect").first.click()
    await page.locator(".entry", has_text="u-0").click()
    await page.wait_for_selector(".timeline")


CASES = {
    "long-messages": Case(_scenario(_long_messages), _play_and_inspect),
    "tiny-sentences": Case(_scenario(_tiny_sentences), _play_and_inspect),
    "long-turn": Case(_scenario(_long_turn), _play_and_inspect),
    "six-columns": Case(_scenario(_six_columns), _play_and_inspect),
}
