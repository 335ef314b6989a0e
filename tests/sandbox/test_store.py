import pytest
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langgraph.store.memory import InMemoryStore

from threadglass.agent.problems import Problem
from threadglass.agent.sandbox.faults import CodeProblem
from threadglass.agent.sandbox.hooks import sandboxed_hooks

HEAD = """\
import uuid
from langchain.agents.middleware import before_model, dynamic_prompt
from langgraph.config import get_config, get_store
@before_model
def mine(state, runtime):
    store = runtime.store
"""
BODY = 7
EVERY_CALL = """\
    home = ("notes", runtime.context["user_id"])
    for n in range(4):
        store.put(home, f"k{n}", {"n": n, "odd": n % 2 == 1, "text": "Аня"})
    get_store().put(("ids", get_config()["configurable"]["thread_id"]), str(uuid.uuid4()), {})
    store.delete(home, "k0")
    item = store.get(home, "k1")
    print(item.value, item.key, item.namespace, item.updated_at.tzinfo, list(item.dict()))
    print(store.get(home, "k0"), store.list_namespaces(), store.list_namespaces(prefix=("ids",)))
    print([(i.key, i.score) for i in store.search(("notes",), filter={"odd": True}, query="a")])
    print([i.key for i in store.search(home, limit=1, offset=1)], len(store.search(("ids",))[0].key))
@dynamic_prompt
def prompt(request):
    context = request.runtime.context
    print(context, context.get("no", 1), "user_id" in context, len(request.runtime.store.search(())))
    return "Hi"
"""


def run(middleware, store):
    model = GenericFakeChatModel(messages=iter(["Hello"]))
    agent = create_agent(model, middleware=middleware, store=store)
    config = {"configurable": {"thread_id": "t", "secret": "s"}}
    agent.invoke({"messages": ["Hi"]}, config, context={"user_id": "anna"})


def test_a_hook_reads_and_writes_what_it_would_in_real_python(capsys, monkeypatch):
    scope, printed = {}, []
    exec(HEAD + EVERY_CALL, scope)
    run([scope["mine"], scope["prompt"]], InMemoryStore())
    monkeypatch.setattr(
        "threadglass.agent.sandbox.hooks.dispatch_custom_event", lambda _, d: printed.append(d[1])
    )
    run(sandboxed_hooks(HEAD + EVERY_CALL), InMemoryStore())
    assert "".join(printed) == capsys.readouterr().out != ""


def test_the_context_has_attributes_and_the_config_has_only_ids():
    store = InMemoryStore()
    run(
        sandboxed_hooks(HEAD + "    store.put(('a',), runtime.context.user_id, get_config())"),
        store,
    )
    assert store.get(("a",), "anna").value == {"configurable": {"thread_id": "t"}}


class FullStore(InMemoryStore):
    def put(self, namespace, *args):
        if namespace == ("full",):
            raise Problem("The Store is full.")
        super().put(namespace, *args)


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("store.put(('full',), 'k', {})", "code: The Store is full."),
        ("store.put(('a.b',), 'k', {})", "periods"),
        ("store.put('a', 'k', {})", "namespace"),
        ("store.put(('a',), 'k', 'text')", "value"),
        ("store.put(('a',), 'k', {'a': {1}})", "TypeError"),
        ("store.put(('a',), 'k', {'a': 'a' * 30_000})", "20000 bytes"),
        ("store.search(('a',), limit=-1)", "limit"),
        ("while True: store.get(('a',), 'k')", "50 times"),
        ("runtime.context['name']", "has no name: a column gives user_id"),
        ("runtime.context.name", "has no name: a column gives user_id"),
        ("{}['name']", "KeyError"),
    ],
)
def test_a_failed_call_names_its_line(body, said):
    with pytest.raises(CodeProblem, match=said) as raised:
        run(sandboxed_hooks(f"{HEAD}    {body}"), FullStore())
    assert raised.value.line == BODY
