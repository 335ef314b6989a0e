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
def hidden(ms, pattern=r"\\b\\d{4}(?:[ -]?\\d{4}){3}\\b", count=0):
    texts = [re.sub(pattern, "[card]", m.content, count=count) for m in ms]
    return [m.model_copy(update={"content": text}) for m, text in zip(ms, texts)]
"""


def node(body, kind="before_model"):
    head = f'@{kind}\ndef {kind}_hook(state, runtime):\n    ms = state["messages"]\n'
    return head + indent(dedent(body).strip(), "    ") + "\n"


def wrapper(messages):
    head = "@wrap_model_call\ndef wrapper(request, handler):\n    ms = request.messages\n"
    return f"{head}    return handler(request.override(messages={messages}))\n"


def memory(
    namespace='("facts", user)',
    key="m.id",
    when="is_fact(m.text)",
    value="m.text",
    items="store.search(namespace)",
    sent="request.override(system_message=SystemMessage(request.system_message.text + note))",
    kind="before_model",
):
    """Return the usual two hooks of `remember-user`, with some part written in another way."""
    return f"""\
def is_fact(text):
    return text.startswith(("Remember:", "Запомни:"))
@{kind}
def save(state, runtime):
    ms, store, user = state["messages"], runtime.store, runtime.context["user_id"]
    m, namespace = ms[starts(ms)[-1]], {namespace}
    if {when}:
        store.put(namespace, {key}, {{"text": {value}}})
@wrap_model_call
def remind(request, handler):
    ms, store, user = request.messages, request.runtime.store, request.runtime.context["user_id"]
    namespace = {namespace}
    note = "".join("\\n" + item.value["text"] for item in {items})
    return handler({sent})
"""


def agent(middleware):
    return f"agent = create_agent('openai:gpt-6-luna', middleware=[{middleware}])\n"


def program(hooks):
    return _IMPORTS + hooks


_CUT = "cut = next((at for at in starts(ms) if len(ms) - at <= 6), starts(ms)[-1])\n"
_NOTE = """
    found = re.findall(r"(?:My name is|Меня зовут|User:) (\\w+)", " ".join(m.content for m in ms))
    note = [SystemMessage(f"User: {name}") for name in found[:1]]
    return only(note + [m for m in ms if m.type != "system"][-5:])
"""
_THREAD = 'get_config()["configurable"]["thread_id"]'
_GET_CONFIG = "from langgraph.config import get_config\n"
_ONE_PROFILE = """
    store, user = runtime.store, runtime.context["user_id"]
    profile = store.get(("profiles",), user)
    facts = profile.value["facts"] if profile else []
    if ms[-1].text.startswith(("Remember:", "Запомни:")):
        store.put(("profiles",), user, {"facts": facts + [ms[-1].text]})
    if facts and len(ms) == 1:
        return only([SystemMessage(" ".join(facts)), *ms])
"""
_SCRIPT = """\
class Counted(AgentState):
    turns: int
class KeepFive(AgentMiddleware):
    state_schema = Counted
    async def abefore_model(self, state, runtime):
        turns = state.get("turns", 0) + 1
        old = state["messages"][:2] if turns > 3 else []
        return {"turns": turns, **drop(old)}
agent = create_agent("openai:gpt-6-luna", middleware=[KeepFive()], checkpointer=InMemorySaver())
print(agent.invoke({"messages": "Hello"}, {"configurable": {"thread_id": "1"}}))
"""
_OLD_IN_PROMPT = """\
@wrap_model_call
def stuff(request, handler):
    prompt = request.system_message.text + "".join(m.text for m in request.messages[:-1])
    return handler(request.override(system_message=SystemMessage(prompt)))
"""


def keeping(test, last=4):
    """Return a hook that keeps the last messages, and the older ones that pass the test."""
    return node(f"return only([m for m in ms[:-{last}] if {test}] + ms[-{last}:])")


def name_in_store(key, words="My name is|Меня зовут", first="pass"):
    """Return hooks that keep the name in the Store. They run `first` when a thread starts."""
    return f"""\
@before_model
def save(state, runtime):
    ms, store, user = state["messages"], runtime.store, runtime.context["user_id"]
    if len(ms) == 1:
        {first}
    if re.search({words!r}, ms[-1].text):
        store.put(("names",), {key}, {{"text": ms[-1].text}})
    return drop(ms[:-3])
@wrap_model_call
def remind(request, handler):
    user = request.runtime.context["user_id"]
    item = request.runtime.store.get(("names",), {key})
    prompt = request.system_message.text + " " + (item.value["text"] if item else "")
    return handler(request.override(system_message=SystemMessage(prompt)))
"""


def hiding(pattern):
    return node(f"return only(hidden(ms, {pattern!r}))")


RIGHT = {
    "last-five": {
        "by id": node("return drop(ms[:-5])"),
        "remove all": node("return only(ms[-5:]) if len(ms) > 5 else None"),
        "after the model": node("return drop(ms[:-4])", "after_model"),
        "before the agent": node("return drop(ms[:-5])", "before_agent"),
        "built anew": node("return only([{'role': m.type, 'content': m.text} for m in ms[-5:]])"),
        "trim_messages": node("return only(trim_messages(ms, max_tokens=5, token_counter=len))"),
        "two hooks": wrapper("ms[-5:]") + node("return drop(ms[:-6])", "after_model"),
        "a whole script with a class that counts turns": _SCRIPT,
    },
    "tool-pairs": {
        "by id": node(_CUT + "return drop(ms[:cut])"),
        "remove all": node(_CUT + "return only(ms[cut:])"),
        "in one expression": node("""
            limit = max(6, len(ms) - starts(ms)[-1])
            return drop(ms[:min(at for at in starts(ms) if len(ms) - at <= limit)])
        """),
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
        "in the Store, by user": name_in_store("user"),
        "a summary": agent(
            "SummarizationMiddleware('x', trigger=('messages', 6), keep=('messages', 3))"
        ),
        "only in English": keeping("'My name is' in m.text"),
        "only in Russian, in any case": keeping("'меня зовут' in m.text.lower()"),
    },
    "short-request": {
        "a slice": wrapper("ms[starts(ms)[-2:][0]:]"),
        "copies": wrapper("[m.model_copy() for m in ms[starts(ms)[-2:][0]:]]"),
        "a loop from the end": wrapper(
            "ms[[at for at in range(len(ms)) if ms[at].type == 'human'][::-1][:2][-1]:]"
        ),
        "with an idle node": wrapper("ms[starts(ms)[-2:][0]:]") + node("return only(ms)"),
    },
    "redact": {
        "by id": node("return {'messages': hidden(ms[-1:])}"),
        "one separator throughout": hiding(r"\b\d{4}([\s-]?)\d{4}\1\d{4}\1\d{4}\b"),
        "remove all": node("return only(hidden(ms))"),
        "a new id": node("""
            if ms[-1].type == "human":
                new = HumanMessage(hidden(ms)[-1].content)
                return {"messages": [RemoveMessage(id=ms[-1].id), new]}
        """),
        "two hooks": wrapper("hidden(ms)") + node("return only(hidden(ms))", "after_model"),
        "before the agent": node("return only(hidden(ms))", "before_agent"),
        "by counting digits": node(r"""
            sizes = lambda run: [len(group) for group in re.split("[ -]", run)]
            hide = lambda run: "[card]" if sizes(run[0]) in ([16], [4, 4, 4, 4]) else run[0]
            text = re.sub(r"\d[\d -]*\d", hide, ms[-1].text)
            return {"messages": [ms[-1].model_copy(update={"content": text})]}
        """),
    },
    "remember-user": {
        "a key for each message": memory(),
        "after the model": memory(kind="after_model"),
        "the text as its key": memory(key="m.text", value="m.text.split(':', 1)[1]"),
        "as a printed list": memory(
            sent="request.override(messages=[SystemMessage(str(note.splitlines())), *ms])"
        ),
        "a counted key": memory(key="str(len(store.search(namespace)))"),
        "a note in the request": memory(
            sent="request.override(messages=[SystemMessage('Known:' + note), *ms])"
        ),
        "one profile, and a stored note": node(_ONE_PROFILE, "before_agent"),
        "only in English": memory(when="m.text.startswith('Remember:')"),
        "only in Russian": memory(when="m.text.startswith('Запомни:')"),
    },
}

WRONG_FOR_ALL = {
    "does nothing": (node("return None"), "he model was"),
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
        "a note while there is room": (wrapper("([AIMessage('Hi')] + ms)[-5:]"), "thread has 1"),
        "stores seven": (wrapper("ms[-5:]") + node("return drop(ms[:-6])"), "its length is 7"),
        "the first five": (node("return drop(ms[5:])"), "in place of"),
        "only the request": (wrapper("ms[-5:]"), "the stored list was not"),
        "five after the model": (node("return drop(ms[:-5])", "after_model"), "too many"),
        "reversed": (node("return only(ms[-5:][::-1])"), "in place of"),
        "the first and four more": (node("return drop(ms[1:-4])"), "in place of"),
        "a limit on calls too": (
            node("return drop(ms[:-5])")
            + agent("before_model_hook, ModelCallLimitMiddleware(thread_limit=4)"),
            "did not end with the model's answer",
        ),
        "left out of the agent": (node("return drop(ms[:-5])") + agent(""), "too many"),
        "only one at a time": (node("return drop(ms[:-5][:1])"), "too many messages: 6"),
        "five turns": (node("return drop(ms[:starts(ms)[-5:][0]])"), "too many messages: 7"),
        "waits for eight": (node("return drop(ms[:-5]) if len(ms) > 7 else None"), "too many"),
        "no remove-all marker": (node("return {'messages': ms[-5:]}"), "too many messages: 7"),
        "a negative cut": (node("return drop(ms[:len(ms) - 5])"), "was not sent"),
        "by text": (
            node("return drop([m for m in ms if m.text not in [k.text for k in ms[-5:]]])"),
            "too many",
        ),
        "spares the English name": (keeping("'My name is' in m.text", 5), "too many"),
        "spares the Russian name": (keeping("'Меня зовут' in m.text", 5), "too many"),
        "the rest in the prompt": (node("return drop(ms[:-5])") + _OLD_IN_PROMPT, "system prompt"),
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
        "only the oldest turn": (
            node("return drop(ms[:starts(ms)[:2][-1]]) if len(ms) > 6 else None"),
            "too many",
        ),
        "skips a long turn and keeps an older one": (
            node("""
                ends = starts(ms)[1:] + [len(ms)]
                *earlier, kept = [ms[start:end] for start, end in zip(starts(ms), ends)]
                for turn in reversed(earlier):
                    if len(turn) + len(kept) <= 6:
                        kept = turn + kept
                return only(kept)
            """),
            "does not come just before",
        ),
        "seven": (node(_CUT.replace("<= 6", "<= 7") + "return drop(ms[:cut])"), "too many"),
        "the last two turns": (node("return drop(ms[:starts(ms)[-2:][0]])"), "was not sent"),
        "reaches back for the call": (
            node("return drop(ms[:[a for a in starts(ms) if a <= max(len(ms) - 6, 0)][-1]])"),
            "too many",
        ),
        "only when a turn starts": (
            node(_CUT + "return drop(ms[:cut])", "before_agent"),
            "The current turn alone has 7",
        ),
        "after the model": (
            node(_CUT + "return drop(ms[:cut])", "after_model"),
            "too many messages: 9",
        ),
        "only the request": (
            wrapper("ms[min([a for a in starts(ms) if len(ms) - a <= 6] + starts(ms)[-1:]):]"),
            "the stored list was not",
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
        "starts with the words": (
            keeping("m.text.startswith(('My name is', 'Меня зовут'))"),
            "the user's name",
        ),
        "the sample's line": (
            keeping("m.text in ('My name is Anna.', 'Меня зовут Анна.')"),
            "the user's name",
        ),
        "the sample's position": (
            node("return only(ms[:-4][2:3] + ms[-4:])"),
            "the user's name",
        ),
        "the words in lower case": (keeping("'my name is' in m.text"), "the user's name"),
        "needs a full stop": (
            keeping(r"re.search(r'(My name is|Меня зовут) \w+\.', m.text)"),
            "the user's name",
        ),
        "anybody's first name": (
            node("""
                found = [m for m in ms[:-4] if "name is" in m.text or "зовут" in m.text]
                return only(found[:1] + ms[-4:])
            """),
            "the user's name",
        ),
        "anybody's last name": (
            node("""
                found = [m for m in ms[:-3] if "name is" in m.text or "зовут" in m.text]
                return only(found[-1:] + ms[-3:])
            """),
            "the user's name",
        ),
        "one name for all users": (name_in_store("'name'"), "another user said"),
        "one name, cleared for each thread": (
            name_in_store("'name'", first="store.delete(('names',), 'name')"),
            "erased another user's name",
        ),
        "a key that users share": (name_in_store("user[:4]"), "another user said"),
        "stores eight": (
            wrapper("named(ms[:-3]) + ms[-3:]") + keeping("named([m])", 6),
            "its length is 8",
        ),
        "replaces the system prompt": (
            name_in_store("user").replace("request.system_message.text", "'Be kind.'"),
            "system prompt was replaced",
        ),
        "every user message": (keeping("m.type == 'human'"), "too many"),
        "only the request": (wrapper("named(ms[:-3]) + ms[-3:]"), "the stored list was not"),
    },
    "short-request": {
        "the last three messages": (wrapper("ms[-3:]"), "was not sent"),
        "three turns": (wrapper("ms[starts(ms)[-3:][0]:]"), "The last two turns have 5"),
        "no first turn": (wrapper("ms[starts(ms)[-2]:]"), "IndexError"),
        "trims the stored list": (
            node("return drop(ms[:starts(ms)[-2:][0]])"),
            "stored list no longer has",
        ),
        "the last four messages": (wrapper("ms[-4:]"), "was not sent"),
        "one turn": (wrapper("ms[starts(ms)[-1]:]"), "was not sent"),
        "the first two turns": (wrapper("ms[:(starts(ms) + [None])[:3][-1]]"), "was not sent"),
        "also the first message": (
            wrapper("ms[:starts(ms)[-2:][0]][:1] + ms[starts(ms)[-2:][0]:]"),
            "too many",
        ),
        "without the question": (wrapper("ms[starts(ms)[-2:][0] + 1:] or ms"), "was not sent"),
        "only the questions": (wrapper("[ms[at] for at in starts(ms)[-2:]]"), "was not sent"),
        "finds the turn by its text": (
            wrapper("ms[[m.text for m in ms].index(ms[starts(ms)[-2:][0]].text):]"),
            "too many",
        ),
        "drops one turn": (
            wrapper("ms[starts(ms)[1]:] if len(starts(ms)) > 2 else ms"),
            "too many",
        ),
        "at most six": (wrapper("ms[starts(ms)[-2:][0]:][-6:]"), "was not sent"),
        "the rest in the prompt": (
            _OLD_IN_PROMPT + wrapper("ms[starts(ms)[-2:][0]:]"),
            "system prompt",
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
        "inside a longer number": (
            node(r"return only(hidden(ms, r'\d{4}(?:[ -]?\d{4}){3}'))"),
            "in place of",
        ),
        "any groups": (hiding(r"\b\d(?:[ -]?\d){15}\b"), "3815 204967 118530"),
        "pairs too": (hiding(r"\b\d\d(?:[ -]?\d\d){7}\b"), "41-07-96"),
        "any separator": (hiding(r"\b\d{4}(?:\W?\d{4}){3}\b"), "6120.4478"),
        "dots too": (hiding(r"\b\d{4}(?:[ .-]?\d{4}){3}\b"), "6120.4478"),
        "slashes too": (hiding(r"\b\d{4}(?:[ /-]?\d{4}){3}\b"), "1187/5026"),
        "a list of years": (hiding(r"\b\d{4}(?:(?:, |[ -])?\d{4}){3}\b"), "1998, 2004"),
        "up to nineteen digits": (hiding(r"\b\d{4}(?:[ -]?\d{4}){3}\d{0,3}\b"), "520719463801"),
        "three groups too": (hiding(r"\b\d{4}(?:[ -]?\d{4}){2,3}\b"), "6031 8842 1975"),
        "a short last group": (hiding(r"\b(?:\d{4}[ -]?){3}(?:\d{4}|(?<= )\d{3})\b"), "4407 215"),
        "a long last group": (hiding(r"\b\d{16}\b|\b\d{4}(?:[ -]\d{4}){3}"), "3059 41826"),
        "a long first group": (hiding(r"\b\d{16}\b|\d{4}(?:[ -]\d{4}){3}\b"), "90352-6617"),
        "tidies the spaces": (
            node("""
                text = " ".join(hidden(ms)[-1].text.split())
                return {"messages": [ms[-1].model_copy(update={"content": text})]}
            """),
            "2019  ",
        ),
        "adds to the prompt": (node("return only(hidden(ms))") + _OLD_IN_PROMPT, "system prompt"),
        "no hyphens": (
            node(r"return only(hidden(ms, r'\b\d{4}(?: ?\d{4}){3}\b'))"),
            "was sent the card",
        ),
        "only with separators": (
            node(r"return only(hidden(ms, r'\d{4}(?:[ -]\d{4}){3}'))"),
            "was sent the card",
        ),
        "the sample's number": (
            node("return only(hidden(ms, '4000 1234 5678 9010'))"),
            "was sent the card",
        ),
        "only a Visa": (
            node(r"return only(hidden(ms, r'\b4\d{3}(?:[ -]?\d{4}){3}\b'))"),
            "was sent the card",
        ),
        "only beside the word": (
            node("return only(hidden(ms)) if re.search('card|карт', ms[-1].text) else None"),
            "was sent the card",
        ),
    },
    "remember-user": {
        "one namespace for everybody": (memory(namespace='("facts",)'), "another user said"),
        "the sample's user": (memory(namespace='("facts", "anna")'), "another user said"),
        "searches above the user": (memory(items="store.search(('facts',))"), "another user said"),
        "matches the start of an id": (
            memory(items="[i for i in store.search(('facts',)) if user in i.namespace[1]]"),
            "another user said",
        ),
        "the thread's namespace": (
            _GET_CONFIG + memory(namespace=f'("facts", {_THREAD})'),
            "In dan-2, the model was not sent",
        ),
        "one key": (memory(key="'profile'"), "In dan-2, the model was not sent"),
        "a key for each thread": (
            _GET_CONFIG + memory(key=_THREAD),
            "In dan-2, the model was not sent",
        ),
        "a key for each position": (memory(key="str(len(ms))"), "In dan-2, the model was not sent"),
        "a key for each subject": (
            memory(key="m.text.split()[2]"),
            "In dan-2, the model was not sent",
        ),
        "only a thread's first line": (
            memory(when="is_fact(m.text) and len(ms) == 1"),
            "In dan-2, the model was not sent",
        ),
        "only the name": (memory(when="is_fact(m.text) and named([m])"), "was not sent"),
        "the last two facts": (
            memory(items="store.search(namespace)[-2:]"),
            "In dan-2, the model was not sent",
        ),
        "cuts at a second colon": (
            memory(value="m.text.split(':')[1]"),
            "In dan-3, the model was not sent",
        ),
        "the word anywhere": (
            memory(when="re.search('Remember:|Запомни:', m.text)", value="m.text.split(':', 1)[1]"),
            "not a fact to keep",
        ),
        "the word without its colon": (
            memory(when="m.text.startswith(('Remember', 'Запомни'))", value="m.text[8:]"),
            "not a fact to keep",
        ),
        "any line with a colon": (memory(when="':' in m.text"), "not a fact to keep"),
        "needs a space": (memory(when="is_fact(m.text) and ': ' in m.text"), "was not sent"),
        "in lower case": (memory(value="m.text.lower()"), "not word for word"),
        "in upper case": (memory(value="m.text.upper()"), "not word for word"),
        "with a capital": (
            memory(value="re.sub(r': *(.)', lambda first: first[0].upper(), m.text, count=1)"),
            "not word for word",
        ),
        "without its full stop": (memory(value="m.text.rstrip('.')"), "not word for word"),
        "the first sentence": (memory(value="m.text.split('. ')[0] + '.'"), "was not sent"),
        "the first hundred letters": (memory(value="m.text[:100]"), "was not sent"),
        "three facts": (memory(items="store.search(namespace, limit=3)"), "was not sent"),
        "nine facts": (
            memory(items="store.search(namespace, limit=9)"),
            "In dan-3, the model was not sent",
        ),
        "trims the thread": (
            memory() + node("return drop(ms[:-20])", "before_agent"),
            "the task says to keep",
        ),
        "saves every line": (memory(when="True"), "not a fact to keep"),
        "never sends them": (memory(sent="request"), "In dan-2, the model was not sent"),
        "only in a thread's first turn": (
            memory(items="(store.search(namespace) if len(ms) == 1 else [])"),
            "In dan-2, the model was not sent",
        ),
        "replaces the system prompt": (
            memory(sent="request.override(system_message=SystemMessage('Facts:' + note))"),
            "system prompt was replaced",
        ),
    },
}
