"""Stand-ins for LangChain's names and for parts of Python. They run only inside the sandbox.

`workers.py` joins the files that a text needs, and leaves out their imports of each other. They
keep to Monty's Python: no `super`, no decorated methods, and nothing else of ours.

A stand-in reports what it lacks as `NotImplementedError("what → what to write instead")`.
"""
