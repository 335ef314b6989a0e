"""A call's record says when OpenAI, and not the request, holds the history."""

import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver

from tests.checkpoints.graphs import read_file, say
from tests.workspace.turns.chat import KEY
from threadglass.agent import CallRecorder


@pytest.mark.parametrize(
    ("options", "continued"),
    [
        ({}, [None, None, None]),
        ({"use_previous_response_id": True}, [None, "resp_1", "resp_2"]),
        ({"use_previous_response_id": True, "streaming": True}, [None, "resp_1", "resp_2"]),
        ({"model_kwargs": {"previous_response_id": "resp_0"}}, ["resp_0"] * 3),
        ({"model_kwargs": {"conversation": "conv_1"}}, ["conv_1"] * 3),
        ({"extra_body": {"conversation": "conv_1"}}, ["conv_1"] * 3),
        ({"model_kwargs": {"conversation": {"id": "conv_1"}}}, ["conv_1"] * 3),
    ],
)
def test_the_record_has_the_id_that_the_client_sent(providers, tmp_path, options, continued):
    path, url = tmp_path / "a.db", f"http://127.0.0.1:{providers.server_port}/v1"
    model = ChatOpenAI(api_key=KEY, base_url=url, use_responses_api=True, **options)
    with SqliteSaver.from_conn_string(str(path)) as saver:
        graph = create_agent(model, checkpointer=saver).with_config(callbacks=[CallRecorder(path)])
        say(graph, "one", "two", "three")
    assert [call.continues for step in read_file(path) for call in step.calls or ()] == continued
    sent = [body.get("previous_response_id", body.get("conversation")) for body in providers.bodies]
    assert [each["id"] if isinstance(each, dict) else each for each in sent] == continued
    assert KEY.encode() not in path.read_bytes()
