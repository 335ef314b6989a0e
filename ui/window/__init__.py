"""The picture of the context window, and the panel of one call, for every page."""
