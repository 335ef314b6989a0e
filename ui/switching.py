"""Sending the visitor to another page."""

from pathlib import Path

import streamlit as st


def page_file(name: str) -> Path:
    return Path(__file__).parents[1] / "pages" / f"{name}.py"


def switch_page(name: str, **query: str) -> None:
    st.switch_page(page_file(name), query_params=query)
