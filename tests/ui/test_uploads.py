"""Streamlit has no public way to drop an upload, so this guards the private one."""

from streamlit.testing.v1 import AppTest


def page():
    import streamlit as st
    from streamlit.runtime.scriptrunner import get_script_run_ctx

    from threadglass.ui.uploads import release

    if upload := st.file_uploader("File"):
        context = get_script_run_ctx()
        for _ in range(2):
            st.text(len(context.uploaded_file_mgr.get_files(context.session_id, [upload.file_id])))
            release(upload)


def test_a_released_upload_leaves_streamlits_memory():
    app = AppTest.from_function(page).run()
    app.file_uploader[0].set_value(("chat.txt", b"User: Hi", "text/plain")).run()
    assert [shown.value for shown in app.text] == ["1", "0"]
