"""The demo agent that the columns run, and its tools."""
