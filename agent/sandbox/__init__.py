"""Running a visitor's Python in Monty, an interpreter with no files, network or environment.

`paste.py` finds the Python in a text, `script.py` cuts that down to what its chain needs, and
`rewrite.py` adapts it to Monty and to the stand-ins in `inside/`. `workers.py` runs it,
`exchange.py` carries messages in and out as JSON, and `hooks.py` wraps the chain as real
middleware. Nothing that comes out is trusted.
"""
