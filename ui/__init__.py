"""The widgets of every page. They draw the values that `agent/` returns, in the page's language."""
