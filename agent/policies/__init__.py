"""Memory policies. Each built-in policy is one file with a subclass of `Rule`.

`spec.py` parses a spec into rules, `build.py` makes their middleware, and `source.py` writes the
same middleware as Python.
"""
