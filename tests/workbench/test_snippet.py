import pytest

from agent.models.providers import ModelChoice
from agent.workbench.scenario_files import User
from agent.workbench.snippet import agent_source


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (ModelChoice("openai:gpt-6-luna"), "openai:gpt-6-luna"),
        (ModelChoice("gemini:gemini-flash"), "google_genai:gemini-flash"),
        (ModelChoice("qwen:8b", base_url="http://127.0.0.1/v1"), "openai:qwen:8b"),
        (ModelChoice("mistyped"), "mistyped"),
    ],
)
def test_the_code_names_a_model_as_langchain_does(model, name):
    source = agent_source(User(name="Anna", thread="anna-1"), model, "memory")
    assert f'init_chat_model("{name}")' in source
