"""The workbench: its toolbar and columns. Lessons shows them too."""
