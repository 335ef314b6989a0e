"""The Threads page: its toolbar and its columns. The Lessons page draws the same columns."""
