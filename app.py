"""Threadglass. `streamlit run app.py` is public mode; `threadglass` is local mode."""

from threadglass.ui import shell

shell.run()
