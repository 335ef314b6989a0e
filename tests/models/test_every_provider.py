"""Each real client in real turns, against a server that keeps its provider's rules."""

import pytest
from langchain.agents import create_agent

from tests.models.provider_apis import APIS, WRITTEN
from tests.workspace.turns.chat import (
    ASK_NAME,
    ASK_ORDER,
    NAME,
    new_visitor,
    reply,
    roles,
    say,
    stored,
    view,
)
from threadglass.agent.demo.tools import DEMO_TOOLS
from threadglass.agent.hosting.budget import Budget
from threadglass.agent.models.failures import explain
from threadglass.agent.models.providers import build_model
from threadglass.agent.policies.build import PolicyCode
from threadglass.agent.policies.spec import parse_policy
from threadglass.agent.problems import Problem

every_api = pytest.mark.parametrize("api", APIS)
SUMMARIZE = "summarize:messages=3,keep=1"
CUT, FILTERED, STOPPED = "cut off at the model's limit", "refused or filtered", "stopped before"
ENDINGS = {
    "chat": {"length": CUT, "content_filter": FILTERED, "refusal": "refused", "error": STOPPED},
    "responses": {
        "max_output_tokens": CUT,
        "content_filter": FILTERED,
        "max_messages": STOPPED,
        "refusal": "The model refused: I can't.",
        "failed": "It failed.",
    },
    "anthropic": {
        "max_tokens": CUT,
        "model_context_window_exceeded": CUT,
        "refusal": FILTERED,
        "pause_turn": STOPPED,
        "schema_enforcement_failed": STOPPED,
    },
    "gemini": {"MAX_TOKENS": CUT, "JAILBREAK": "blocked the request"}
    | dict.fromkeys(
        ["SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII"], FILTERED
    )
    | dict.fromkeys(["IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"], FILTERED)
    | dict.fromkeys(["MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "OTHER"], STOPPED)
    | dict.fromkeys(["UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS", "NO_IMAGE"], STOPPED)
    | dict.fromkeys(["MISSING_THOUGHT_SIGNATURE", "IMAGE_OTHER"], STOPPED),
    "ollama": {"length": CUT, "unload": STOPPED},
}


@pytest.fixture
def home(providers):
    return new_visitor().home


def failure(turn):
    assert turn.status == "failed"
    return str(Problem.from_data(turn.problem))


def error_of(choice, text="Hello", *, streamed):
    model = build_model(choice, local=True, max_retries=0)
    with pytest.raises(Exception) as raised:
        list(model.stream(text)) if streamed else model.invoke(text)
    return str(explain(raised.value, choice))


@every_api
def test_a_tool_call_and_a_summary(providers, home, api):
    choice = providers.choice(api)
    assert say(home, NAME, ASK_ORDER, model=choice).problem is None
    assert roles(home) == ["user", "assistant", "user", "assistant", "tool", "assistant"]
    assert "1042" in stored(home)[4].text
    assert say(home, ASK_NAME, model=choice, policy=SUMMARIZE).problem is None
    assert [message.summary for message in stored(home)] == ["summarization", None, None]
    assert reply(home) == "You are Anna."


@every_api
@pytest.mark.parametrize("streamed", [True, False], ids=["streamed", "whole"])
@pytest.mark.filterwarnings("ignore:Received unexpected tool content block")
def test_each_bad_ending_is_a_failure_with_its_reason(providers, api, streamed):
    choice = providers.choice(api)
    for finish, expected in ENDINGS[api].items():
        providers.coming.append({"text": "The name is An", "finish": finish})
        said = error_of(choice, streamed=streamed)
        assert expected in said
        assert f"({finish})" in said or finish in ("refusal", "failed")


@every_api
def test_a_failed_reply_is_recorded_stays_out_of_the_history_and_is_retried(providers, home, api):
    choice = providers.choice(api)
    for change, expected in [
        ({"finish": next(iter(ENDINGS[api]))}, CUT),
        ({"finish": next(iter(ENDINGS[api])), "calls": True}, CUT),
        ({"finish": "unfinished"}, "was cut off"),
        ({"text": ""}, "was empty"),
        ({"text": " \n"}, "was empty"),
    ]:
        providers.coming.append(change)
        turn = say(home, None if stored(home) else NAME, model=choice)
        assert expected in failure(turn)
        assert roles(home) == ["user"]
    calls = home.memory().steps("anna-1", turn)[-1].unfinished_calls
    assert [(call.sent[-1].text, call.reply) for call in calls] == [(NAME, None)] * 5
    assert say(home, None, model=choice).status == "answered"
    assert reply(home) == "You are Anna."


def test_a_tool_call_with_broken_arguments_is_a_failure(providers):
    providers.coming.append({"calls": True, "finish": "bad-arguments"})
    assert "cannot be read" in error_of(providers.choice("chat"), streamed=False)


@pytest.mark.parametrize("finish", ["eos", "end_turn", "STOP", "stop_sequence"])
def test_a_compatible_servers_own_word_for_a_good_ending_passes(providers, finish):
    providers.coming.append({"finish": finish})
    assert build_model(providers.choice("chat"), local=True).invoke(NAME).text == "You are Anna."


@every_api
def test_a_cut_summary_leaves_the_history_and_is_not_paid_for_again(providers, home, api):
    choice = providers.choice(api)
    say(home, NAME, model=choice)
    providers.coming.append({"text": "The name is An", "finish": next(iter(ENDINGS[api]))})
    said = failure(say(home, ASK_NAME, model=choice, policy=SUMMARIZE))
    assert said.startswith(f"The summary was not used. The reply was {CUT}")
    assert [message.text for message in stored(home)] == [NAME, "You are Anna.", ASK_NAME]
    assert len(providers.bodies) == 2


def test_exported_code_refuses_a_cut_summary_from_a_model_that_checks_nothing(providers):
    model = build_model(providers.choice("chat"), local=True)
    model.callbacks = None
    source, scope = PolicyCode(parse_policy(SUMMARIZE)), {"model": model}
    exec("\n".join(source.imports), scope)
    agent = create_agent(model, DEMO_TOOLS, middleware=[eval(source.expressions[0], scope)])
    providers.coming.append({"text": "The name is An", "finish": "length"})
    with pytest.raises(Exception, match="The summary was not used"):
        agent.invoke({"messages": [("user", NAME), ("ai", "Noted."), ("user", ASK_NAME)]})


def test_a_cut_reply_is_charged(providers):
    spent = []

    class Register:
        def spend(self, visitor, tokens):
            spent.append(tokens)
            return 0, 0

    model = build_model(providers.choice("chat"), local=True)
    Budget(Register(), "anna").meter(model)
    providers.coming.append({"finish": "length"})
    with pytest.raises(Problem, match=CUT):
        model.invoke("Hello")
    assert spent[1:] == [WRITTEN]


def test_any_provider_goes_on_with_a_thread_that_the_others_began(providers, home):
    for api in [*APIS, *APIS]:
        assert say(home, ASK_ORDER, model=providers.choice(api)).problem is None


@every_api
@pytest.mark.parametrize("streamed", [True, False], ids=["streamed", "whole"])
def test_a_wrong_base_url_gets_its_likely_cause(providers, api, streamed):
    def cause(root):
        return error_of(providers.choice(api, root), streamed=streamed)

    right = APIS[api].root
    assert "without the last /v1." in cause(f"{right}/v1/")
    assert "not a web page's" in cause(f"/site{right}")
    if right:
        assert "with /v1 at the end" in cause("")
        assert "with /v1 at the end" in cause("/site")
        assert "without the last /chat/completions" in cause("/v1/chat/completions")


@every_api
def test_a_providers_error_is_its_own_sentence(providers, api):
    choice = providers.choice(api)
    for status, sentence, expected in [
        (400, "Too hot.", "The provider rejected the request: Too hot."),
        (401, "No.", f"The provider rejected the API key for {choice.name}."),
        (400, "API key not valid.", f"The provider rejected the API key for {choice.name}."),
        (404, "model x not found", f"The provider has no model {choice.name}: model x not found"),
        (429, "Wait.", f"The rate limit or quota for {choice.name} was reached: Wait."),
        (503, "Busy.", "The provider failed: Busy."),
    ]:
        providers.coming.append((status, sentence))
        assert error_of(choice, streamed=True) == expected


def test_ollama_is_given_a_context_size_and_never_drops_what_passes_it(providers, monkeypatch):
    def chat(words):
        return [("user", NAME), ("ai", "word " * words), ("user", ASK_NAME)]

    choice = providers.choice("ollama")
    assert build_model(choice, local=True).invoke(chat(6_000)).text == "You are Anna."
    assert "no longer fits" in error_of(choice, chat(9_000), streamed=True)
    monkeypatch.setenv("OLLAMA_CONTEXT_LENGTH", "500")
    assert "OLLAMA_CONTEXT_LENGTH=500" in error_of(choice, chat(600), streamed=True)
    assert len(providers.bodies) == 2


def test_tool_definitions_count_against_ollamas_context(providers, home, monkeypatch):
    monkeypatch.setenv("OLLAMA_CONTEXT_LENGTH", "100")
    choice = providers.choice("ollama")
    assert "no longer fits" in failure(say(home, NAME, model=choice))
    assert providers.bodies == []
    monkeypatch.setenv("OLLAMA_CONTEXT_LENGTH", "200")
    assert say(home, None, model=choice).status == "answered"
    assert [bar.limit for bar in view(home).bars][-1] == 200
