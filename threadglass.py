"""Make this folder the package `threadglass` where nothing is installed, as on Community Cloud.

Python treats a module that has a `__path__` as a package. So `agent/` is imported as
`threadglass.agent` everywhere, and the name `agent` stays free for a user's own project.
"""

from pathlib import Path

__path__ = [str(Path(__file__).resolve().parent)]
