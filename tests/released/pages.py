"""Opening a page without a browser, and reading what it shows."""

from html.parser import HTMLParser
from pathlib import Path
from unittest.mock import patch
from xml.etree.ElementTree import TreeBuilder

from streamlit.testing.v1 import AppTest

from threadglass import ui

VISITOR = "a" * 32


def visit(page="threads", *, visitor=VISITOR, **query):
    app = AppTest.from_file(str(Path(ui.__file__).parents[1] / "app.py"), default_timeout=60)
    app.switch_page(f"pages/{page}.py").query_params.update(query)
    with patch("threadglass.ui.bridge.stored_id", return_value=visitor):
        app.run()
    assert not app.exception
    return app


def press(app, label):
    next(button for button in app.button if button.label == label).click().run()
    assert not app.exception


def saved_scenario(app):
    """The Share menu's file. `AppTest` can neither open a menu nor download."""
    app.session_state["share"] = True
    with patch("streamlit.download_button") as button:
        app.run()
    files = [call.args for call in button.call_args_list]
    return next(content for _label, content, name, _type in files if name.endswith("scenario.toml"))


def load_scenario(app, content):
    app.session_state["share"] = True
    app.run().file_uploader[0].set_value(("class.toml", content, "application/toml"))
    app.session_state["share"] = True
    app.run()


def choose_offline_model(app):
    app.session_state["model"] = True
    next(menu for menu in app.run().selectbox if menu.label == "Model").select("offline")
    app.session_state["model"] = True
    app.run()


def play(app):
    while not app.button(key="step").disabled:
        app.button(key="step").click().run()


def column(app, thread):
    return _column_blocks(app)[thread]


def shown(app):
    """What is stored behind each column, without the token counts and the wording around it."""
    columns = {thread: _read(block) for thread, block in _column_blocks(app).items()}
    return {"played": texts(app, "progress"), "columns": columns}


def texts(block, name):
    return [_text(element) for element in _find(_tree(block), name)]


def _column_blocks(app):
    keyed = ((getattr(node, "key", None) or "", node) for node in app.main)
    return {key.removeprefix("thread-"): node for key, node in keyed if key.startswith("thread-")}


def _read(block):
    tree = _tree(block)

    def said(name):
        return [_text(text) for line in _find(tree, name) for text in _find(line, "text")]

    def chosen(name):
        buttons = enumerate(_find(tree, name))
        return next((at for at, button in buttons if button.get("aria-pressed") == "true"), None)

    return {
        "name": texts(block, "name")[0],
        "facts": {_text(chip.find("b")): chip.get("data-status") for chip in _find(tree, "fact")},
        "turn": [_text(pager.find("b")) for pager in _find(tree, "pager")],
        "step": chosen("chip"),
        "tab": chosen("tab"),
        "rows": [
            [row.get("data-change"), *map(_text, _find(row, "text"))]
            for row in tree.iterfind(".//*[@data-change]")
        ],
        "questions": said("question"),
        "reply": said("reply"),
        "errors": texts(block, "error"),
    }


def _tree(block):
    builder, parser = TreeBuilder(), HTMLParser()
    parser.handle_starttag = lambda tag, attributes: builder.start(tag, dict(attributes))
    parser.handle_endtag, parser.handle_data = builder.end, builder.data
    parser.feed(f"<p>{''.join(element.proto.body for element in block.get('html'))}</p>")
    return builder.close()


def _find(tree, name):
    return [element for element in tree.iter() if name in (element.get("class") or "").split()]


def _text(element):
    return "".join(element.itertext())
