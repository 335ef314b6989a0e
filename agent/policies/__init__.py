"""Memory policies. Each built-in policy is one file with a subclass of `Rule`.

`spec.py` parses a spec into rules, and `build.py` makes their middleware or writes it as Python.
"""
