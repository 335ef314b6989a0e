"""Reading any LangGraph database as steps, without the agent's code."""
