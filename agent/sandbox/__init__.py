"""Running a visitor's Python in Monty, an interpreter with no files, network or environment.

`source.py` rewrites the code's imports to the stand-ins for LangChain's classes. `workers.py` runs
the code, `exchange.py` carries messages in and out as JSON, and `hooks.py` wraps each hook as real
middleware. Nothing that comes out is trusted.
"""
