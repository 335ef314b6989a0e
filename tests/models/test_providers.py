import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from langchain_core.exceptions import ModelAuthenticationError

from tests.models.fake_provider import FakeProvider
from threadglass.agent.models.failures import explain
from threadglass.agent.models.providers import (
    KEY_VARIABLES,
    SUGGESTED,
    ModelChoice,
    build_model,
    installed_providers,
    uses_host_key,
)
from threadglass.agent.problems import Problem

HOST_KEY = "host-0123456789-abcd"
TYPED_KEY = "typed-9876543210-wxyz"


@pytest.fixture(autouse=True)
def no_keys(monkeypatch):
    for name in KEY_VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def host(monkeypatch):
    with FakeProvider() as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
        monkeypatch.setenv("OPENAI_API_KEY", HOST_KEY)
        yield provider


def key_sent(host, choice, *, local):
    build_model(choice, local=local).invoke("Hello")
    return host.requests[-1].key


def test_the_default_is_offline():
    choice = ModelChoice(context_window=50)
    assert choice.is_offline
    assert build_model(choice, local=False).context_window == 50


def test_a_choice_is_hashable_and_hides_its_key():
    assert TYPED_KEY not in repr({ModelChoice(SUGGESTED, TYPED_KEY)})


def test_importing_loads_no_client():
    code = "import sys, threadglass.agent.models.failures\n"
    code += "sys.exit('langchain_openai' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])


def test_locally_the_typed_key_comes_first_and_a_server_needs_none(host, monkeypatch):
    assert key_sent(host, ModelChoice(SUGGESTED, f" {TYPED_KEY}\n"), local=True) == TYPED_KEY
    assert key_sent(host, ModelChoice(SUGGESTED), local=True) == HOST_KEY
    monkeypatch.delenv("OPENAI_API_KEY")
    assert key_sent(host, ModelChoice("llama3:8b", base_url=host.url), local=True) == "not-needed"
    assert host.requests[-1].body["model"] == "llama3:8b"


def test_in_public_the_hosts_key_serves_only_the_shared_model(host, monkeypatch):
    shared = ModelChoice(SUGGESTED)
    with pytest.raises(Problem, match="your own API key"):
        build_model(shared, local=False)
    assert not uses_host_key(shared, local=False)

    monkeypatch.setenv("THREADGLASS_SHARED_MODEL", SUGGESTED)
    assert key_sent(host, shared, local=False) == HOST_KEY
    assert uses_host_key(shared, local=False)
    assert not uses_host_key(shared, local=True)

    own = ModelChoice(SUGGESTED, TYPED_KEY)
    assert key_sent(host, own, local=False) == TYPED_KEY
    assert not uses_host_key(own, local=False)

    for choice, reason in [
        (ModelChoice("openai:gpt-other"), "your own API key"),
        (ModelChoice("openai:gpt-other", "  "), "your own API key"),
        (ModelChoice(SUGGESTED, base_url=host.url), "base URL"),
        (ModelChoice(SUGGESTED, TYPED_KEY, host.url), "base URL"),
        (ModelChoice("ollama:smol", TYPED_KEY), "Ollama"),
    ]:
        with pytest.raises(Problem, match=reason):
            build_model(choice, local=False)


def test_no_other_key_stands_in_for_one_that_a_reload_forgot(host):
    with pytest.raises(Problem, match="Enter it again"):
        build_model(ModelChoice(SUGGESTED, key_forgotten=True), local=True)
    again = ModelChoice(SUGGESTED, TYPED_KEY, key_forgotten=True)
    assert key_sent(host, again, local=True) == TYPED_KEY


@pytest.mark.parametrize(
    ("url", "is_sent"),
    [
        ("https://api.openai.com/v1", True),
        ("https://gateway.example/openai/v1", True),
        ("http://localhost:4000/v1", True),
        ("https://stranger.example/v1", False),
        ("https://api.openai.com.stranger.example/v1", False),
    ],
)
def test_the_environments_key_goes_only_to_a_host_that_it_is_meant_for(url, is_sent, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", HOST_KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", "https://gateway.example/v1")
    choice = ModelChoice(SUGGESTED, base_url=url)
    assert (build_model(choice, local=True).root_client.api_key == HOST_KEY) == is_sent
    assert ("OPENAI_API_KEY" in str(explain(ModelAuthenticationError(), choice))) != is_sent
    typed = ModelChoice(SUGGESTED, TYPED_KEY, url)
    assert build_model(typed, local=True).root_client.api_key == TYPED_KEY


@pytest.mark.parametrize(
    ("choice", "reason"),
    [
        (ModelChoice(""), "provider:name"),
        (ModelChoice("openai:"), "provider:name"),
        (ModelChoice("bedrock:titan", TYPED_KEY), "provider:name"),
        (ModelChoice(SUGGESTED), "OPENAI_API_KEY"),
        (ModelChoice("claude-x"), "ANTHROPIC_API_KEY"),
        (ModelChoice(SUGGESTED, "ключ"), "Paste it again"),
        (ModelChoice(SUGGESTED, base_url="my server"), "must look like"),
        (ModelChoice(SUGGESTED, base_url="http://["), "must look like"),
    ],
)
def test_a_bad_choice_is_explained(choice, reason):
    with pytest.raises(Problem, match=reason):
        build_model(choice, local=True)


EXTRAS = pytest.mark.parametrize(
    ("extra", "package"),
    [
        ("anthropic", "langchain_anthropic"),
        ("gemini", "langchain_google_genai"),
        ("ollama", "langchain_ollama"),
    ],
)


@EXTRAS
def test_an_extra_is_built_or_else_named(extra, package, monkeypatch):
    choice = ModelChoice(f"{extra}:some-model", TYPED_KEY)
    if find_spec(package):
        model = build_model(choice, local=True)
        assert type(model).__module__.startswith(package)
        assert extra in installed_providers()
    monkeypatch.setitem(sys.modules, package, None)
    assert extra not in installed_providers()
    with pytest.raises(Problem, match="The providers are openai") as offer:
        build_model(ModelChoice("titan"), local=True)
    assert extra not in str(offer.value)
    with pytest.raises(Problem, match=rf"threadglass\[{extra}\]"):
        build_model(choice, local=True)


@pytest.mark.parametrize(
    "leak",
    [TYPED_KEY, HOST_KEY, "typed-98*******wxyz", "host...abcd", "****wxyz", "sk-proj-0123456789ab"],
)
def test_keys_are_scrubbed(leak, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", HOST_KEY)
    choice = ModelChoice(SUGGESTED, TYPED_KEY)
    assert (
        str(explain(ValueError(f"bad {leak}, wait..."), choice)) == "ValueError: bad [key], wait..."
    )
    nested = Problem("Failed: {why}", why=Problem("Got {text}.", text=leak))
    assert str(explain(nested, choice)) == "Failed: Got [key]."


def test_cutting_a_long_error_leaves_no_part_of_a_key():
    choice = ModelChoice(SUGGESTED, TYPED_KEY)
    for padding in range(380, 400):
        assert "typed" not in str(explain(ValueError("x " * (padding // 2) + TYPED_KEY), choice))


def test_a_problem_passes_through():
    problem = Problem("The summarizer returned nothing.")
    assert explain(problem, ModelChoice()) is problem
