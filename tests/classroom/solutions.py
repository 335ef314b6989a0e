"""Solutions that must pass, and ones that must fail with a reason that holds the given words."""

from textwrap import dedent, indent

_IMPORTS = """\
import re
from langchain.agents.middleware import after_model, before_agent, before_model, wrap_model_call
from langchain.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage, trim_messages
from langgraph.graph.message import REMOVE_ALL_MESSAGES
def only(kept):
    return {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), *kept]}
def drop(old):
    return {"messages": [RemoveMessage(id=m.id) for m in old]}
def starts(ms):
    return [at for at, m in enumerate(ms) if m.type == "human"]
def named(ms):
    return [m for m in ms if re.search("My name is|Меня зовут", m.content)]
def hidden(ms, pattern=r"\\d{4}(?:[ -]?\\d{4}){3}", count=0):
    texts = [re.sub(pattern, "[card]", m.content, count=count) for m in ms]
    return [m.model_copy(update={"content": text}) for m, text in zip(ms, texts)]
"""


def node(body, kind="before_model"):
    head = f'@{kind}\ndef {kind}_hook(state, runtime):\n    ms = state["messages"]\n'
    return head + indent(dedent(body).strip(), "    ") + "\n"


def wrapper(messages):
    head = "@wrap_model_call\ndef wrapper(request, handler):\n    ms = request.messages\n"
    return f"{head}    return handler(request.override(messages={messages}))\n"


def program(hooks):
    return _IMPORTS + hooks


_CUT = "cut = next((at for at in starts(ms) if len(ms) - at <= 6), starts(ms)[-1])\n"
_NOTE = """
    found = re.findall(r"(?:My name is|Меня зовут|User:) (\\w+)", " ".join(m.content for m in ms))
    note = [SystemMessage(f"User: {name}") for name in found[:1]]
    return only(note + [m for m in ms if m.type != "system"][-5:])
"""

RIGHT = {
    "last-five": {
        "by id": node("return drop(ms[:-5])"),
        "remove all": node("return only(ms[-5:]) if len(ms) > 5 else None"),
        "after the model": node("return drop(ms[:-4])", "after_model"),
        "before the agent": node("return drop(ms[:-5])", "before_agent"),
        "built anew": node("return only([{'role': m.type, 'content': m.text} for m in ms[-5:]])"),
        "trim_messages": node("return only(trim_messages(ms, max_tokens=5, token_counter=len))"),
        "two hooks": wrapper("ms[-5:]") + node("return drop(ms[:-6])", "after_model"),
    },
    "tool-pairs": {
        "by id": node(_CUT + "return drop(ms[:cut])"),
        "remove all": node(_CUT + "return only(ms[cut:])"),
        "from any message but a result": node("""
            cut = min(max(len(ms) - 6, 0), starts(ms)[-1])
            while ms[cut].type == "tool":
                cut += 1
            return drop(ms[:cut])
        """),
        "two hooks": wrapper(
            "ms[min([a for a in starts(ms) if len(ms) - a <= 6] + starts(ms)[-1:]):]"
        )
        + node(_CUT + "return drop(ms[:cut])", "after_model"),
    },
    "keep-name": {
        "by id": node("return drop([m for m in ms[:-5] if not named([m])])"),
        "remove all": node("return only(named(ms[:-3]) + ms[-3:])"),
        "after the model": node("return only(named(ms[:-4]) + ms[-4:])", "after_model"),
        "a note": node(_NOTE),
    },
    "short-request": {
        "a slice": wrapper("ms[starts(ms)[-2:][0]:]"),
        "copies": wrapper("[m.model_copy() for m in ms[starts(ms)[-2:][0]:]]"),
    },
    "redact": {
        "by id": node("return {'messages': hidden(ms[-1:])}"),
        "remove all": node("return only(hidden(ms))"),
        "a new id": node("""
            if ms[-1].type == "human":
                new = HumanMessage(hidden(ms)[-1].content)
                return {"messages": [RemoveMessage(id=ms[-1].id), new]}
        """),
        "two hooks": wrapper("hidden(ms)") + node("return only(hidden(ms))", "after_model"),
    },
}

WRONG_FOR_ALL = {
    "does nothing": (node("return None"), "The model was sent"),
    "deletes everything": (node("return only([])"), "was not sent"),
    "drops the question": (node("return drop(ms[-1:])"), "was not sent"),
    "keeps only the question": (node("return only(hidden(ms[-1:]))"), "was not sent"),
    "drops the answer": (node("return only(hidden(ms[:-1]))", "after_model"), "model"),
    "crashes": (node("return ms[99]"), "Line 19 of your code: IndexError"),
    "does not parse": (node("return ("), "Line 19 of your code: SyntaxError"),
    "has no hook": ("", "has no hook"),
    "answers by itself": (
        "@wrap_model_call\ndef forge(request, handler):\n    return AIMessage('Fine.')\n",
        "did not end with the model's answer",
    ),
    "jumps to the end": (
        '@before_model(can_jump_to=["end"])\ndef skip(s, r):\n    return {"jump_to": "end"}\n',
        "did not end with the model's answer",
    ),
}

WRONG = {
    "last-five": {
        "one too many": (node("return drop(ms[:-6])"), "too many messages: 6"),
        "one too few": (node("return drop(ms[:-4])"), "was not sent"),
        "the first five": (node("return drop(ms[5:])"), "was not sent"),
        "only the request": (wrapper("ms[-5:]"), "the stored list was not"),
        "five after the model": (node("return drop(ms[:-5])", "after_model"), "too many"),
        "reversed": (node("return only(ms[-5:][::-1])"), "in place of"),
        "never ends": (node("while True:\n    pass"), "was stopped"),
    },
    "tool-pairs": {
        "off by one": (node(_CUT.replace("<= 6", "< 6") + "return drop(ms[:cut])"), "not sent"),
        "the last six": (node("return drop(ms[:-6])"), "result without its call"),
        "the popular trimmer": (
            node("kept = ms[-6:]\nreturn only(kept[starts(kept)[0]:])"),
            "IndexError",
        ),
        "gives up on a long turn": (
            node("return only(ms[-6:][starts(ms[-6:])[0]:]) if starts(ms[-6:]) else None"),
            "too many",
        ),
        "the current turn": (node("return drop(ms[:starts(ms)[-1]])"), "was not sent"),
        "cuts a long turn": (
            node("""
                kept = ms[-6:]
                while kept and kept[0].type == "tool":
                    kept = kept[1:]
                return only(kept)
            """),
            "was not sent",
        ),
        "makes the model loop": (
            node("return drop([m for m in ms if m.type == 'tool' or getattr(m, 'tool_calls', 0)])"),
            "was not sent",
        ),
    },
    "keep-name": {
        "the first message": (node("return drop(ms[1:-5])"), "the user's name"),
        "seven": (node("return only(named(ms[:-6]) + ms[-6:])"), "too many messages: 7"),
        "no context": (node("return only(named(ms[:-1]) + ms[-1:])"), "was not sent"),
        "the sample's name": (
            node("return only([SystemMessage('Anna, Анна')] + ms[-5:])"),
            "the user's name",
        ),
        "all in one message": (
            node("return only([HumanMessage(' '.join(m.text for m in ms[:-3]) or '.')] + ms[-3:])"),
            "joined into one",
        ),
    },
    "short-request": {
        "the last three messages": (wrapper("ms[-3:]"), "was not sent"),
        "three turns": (wrapper("ms[starts(ms)[-3:][0]:]"), "too many"),
        "no first turn": (wrapper("ms[starts(ms)[-2]:]"), "IndexError"),
        "trims the stored list": (
            node("return drop(ms[:starts(ms)[-2:][0]])"),
            "stored list no longer has",
        ),
    },
    "redact": {
        "only the request": (wrapper("hidden(ms)"), "is still stored"),
        "too late": (node("return only(hidden(ms))", "after_model"), "was sent the card"),
        "only in a row": (node("return only(hidden(ms, r'\\d{16}'))"), "was sent the card"),
        "only the first": (node("return only(hidden(ms, count=1))"), "was sent the card"),
        "every number": (node("return only(hidden(ms, r'\\d[\\d -]*\\d'))"), "in place of"),
        "a space too": (node("return only(hidden(ms, r'(\\d{4}[ -]?){4}'))"), "in place of"),
        "fifteen digits too": (
            node("return only(hidden(ms, r'\\d[\\d -]{11,}\\d'))"),
            "in place of",
        ),
        "a phone too": (node("return only(hidden(ms, r'\\d[\\d -]{8,}\\d'))"), "in place of"),
        "appends a copy": (
            node("return {'messages': [HumanMessage(hidden(ms)[-1].content)]}"),
            "The model was sent",
        ),
    },
}
