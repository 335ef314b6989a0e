"""The baseline: a plain Streamlit chat page on the workbench's agent."""

import os
import sqlite3
import uuid

import streamlit as st

st.title("Chat")


@st.cache_resource(show_spinner=False)
def load_agent():
    from langchain.agents import create_agent
    from langgraph.checkpoint.sqlite import SqliteSaver

    from threadglass.agent import DEMO_TOOLS, OfflineChatModel, TrimMiddleware
    from threadglass.agent.demo.agent import SYSTEM_PROMPT

    path = os.environ["THREADGLASS_DATA_DIR"] + "/bare.db"
    return create_agent(
        OfflineChatModel(),
        DEMO_TOOLS,
        system_prompt=SYSTEM_PROMPT,
        middleware=[TrimMiddleware(messages=6)],
        checkpointer=SqliteSaver(sqlite3.connect(path, check_same_thread=False)),
    )


agent = load_agent()
visitor = st.session_state.setdefault("visitor", uuid.uuid4().hex)
for number, column in enumerate(st.columns(int(st.query_params.get("users", 1))), 1):
    config = {"configurable": {"thread_id": f"{visitor}-{number}"}}
    with column, st.container(key=f"thread-user-{number}"):
        history = st.container()
        if text := st.chat_input(key=f"say-{number}"):
            agent.invoke({"messages": [{"role": "user", "content": text}]}, config)
        for message in agent.get_state(config).values.get("messages", []):
            history.chat_message(message.type).write(message.text)
