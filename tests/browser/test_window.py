"""The picture of the context window, in columns and in Inspect."""

import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ProviderStrategy
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.sqlite import SqliteSaver
from playwright.sync_api import expect
from pydantic import BaseModel

from tests.browser.actions import close_menu, column, enter, press, say, use_provider
from tests.browser.test_calls import inspect
from tests.browser.test_layout import PHONE, assert_in_view, choose_policy
from tests.browser.test_projector import project
from tests.checkpoints import graphs
from tests.cli.commands import rows
from tests.models.fake_provider import USAGE_OVERHEAD, FakeProvider
from threadglass.agent import CallRecorder, count_tokens
from threadglass.agent.middleware.tokens import tool_tokens

MARKUP = '"><img src=x class=injected>'
LINES = ["Hello.", "word " * 50, "tools 1", "Bye."]
IDLE = StructuredTool.from_function(graphs.look, name="idle", description="Never used. " * 20)

_HEIGHT = "(bar) => bar.getBoundingClientRect().bottom - bar.lastChild.getBoundingClientRect().top"
_LIMIT_LINE = """(bar) => {
  const { content, opacity, bottom } = getComputedStyle(bar, "::after");
  return content === "none" || opacity === "0" ? null : parseFloat(bottom);
}"""


class Model(graphs.Model):
    """Tells the recorder of its tools and its output schema, as a provider's client does."""

    def bind_tools(self, tools, response_format=None, **kwargs):
        definitions = [{"name": tool.name, "description": tool.description} for tool in tools]
        return self.bind(tools=definitions, response_format=response_format)


class CachingModel(Model):
    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        usage = {"input_tokens": 900, "output_tokens": 5, "total_tokens": 905}
        usage["input_token_details"] = {"cache_read": 400}
        reply = AIMessage('{"city": "Kazan"}', usage_metadata=usage)
        return ChatResult(generations=[ChatGeneration(message=reply)])


class Address(BaseModel):
    city: str


@pytest.fixture
def record(tmp_path):
    """Say lines to an agent whose calls are recorded, and return its database's path."""
    path = str(tmp_path / "agent.db")

    def record(lines, model=None, tools=(graphs.look, IDLE), **options):
        with SqliteSaver.from_conn_string(path) as saver:
            agent = create_agent(model or Model(), tools, checkpointer=saver, **options)
            graphs.say(agent.with_config(callbacks=[CallRecorder(path)]), *lines)
            saver.conn.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return path

    return record


def numbers(locator):
    expect(locator.first).to_be_visible()
    return [int("".join(filter(str.isdigit, text))) for text in locator.all_inner_texts()]


def tokens_of(bar):
    return int("".join(filter(str.isdigit, bar.get_attribute("title").split("·")[-1])))


def pixels_for_a_token(bar):
    return bar.evaluate(_HEIGHT) / tokens_of(bar)


def test_columns_share_one_scale_even_when_one_is_redrawn_alone(visit, public):
    page = visit(public)
    anna, boris = (column(page, thread).locator(".stack") for thread in ("anna-1", "boris-1"))
    summary = boris.nth(3)
    assert tokens_of(summary) > 2 * tokens_of(anna.last)
    scale = pixels_for_a_token(summary)
    assert pixels_for_a_token(anna.last) == pytest.approx(scale, rel=0.05)

    say(page, "anna-1", "word " * 1000)
    expect(anna).to_have_count(5)
    assert pixels_for_a_token(summary) < 0.6 * scale
    assert pixels_for_a_token(anna.last) == pytest.approx(pixels_for_a_token(summary), rel=0.05)


def test_a_break_names_its_middleware_and_opens_the_first_difference(visit, public):
    page = visit(public)
    anna = column(page, "anna-1")
    expect(page.locator(".breaker")).to_have_text(["Trim", "Summarization"])
    anna.locator(".break").click()
    expect(anna.locator(".open-call .note")).to_contain_text("Trim changed the request")
    expect(anna.locator('[data-change="removed"] .text')).to_have_text("My name is Anna.")
    expect(anna.locator('[data-change="added"] .text')).to_have_text("My order is 1042.")


def test_the_parts_open_at_their_top_though_a_watched_fact_is_further_down(visit, public):
    page = visit(public)
    say(page, "boris-1", "Hm.")
    boris = column(page, "boris-1")
    boris.locator(".stack").nth(2).click()
    expect(boris.locator(".open-call")).to_contain_text("Call 3 of 6")
    assert_in_view(boris.locator(".open-call .usage"))


def test_a_phone_shows_the_top_of_a_call_whose_bar_was_tapped(visit, public):
    page = visit(public, **PHONE)
    anna = column(page, "anna-1")
    anna.locator(".stack").last.evaluate("bar => bar.scrollIntoView({ block: 'center' })")
    anna.locator(".stack").last.tap()
    assert_in_view(anna.locator(".open-call .tabs"), anna.locator(".shares"))


def test_a_bar_opens_its_parts_largest_first_and_the_tools_never_called(visit, local, record):
    page = inspect(visit, local, record(LINES))
    page.locator(".stack").last.click()
    call = page.locator(".open-call")
    shares = numbers(call.locator(".shares b"))
    assert shares == sorted(shares, reverse=True)
    assert sum(shares) == tokens_of(page.locator(".stack").last)
    expect(call.locator(".cell").first).to_contain_text("word word")
    sizes = numbers(call.locator(".cell .size"))
    assert sizes == sorted(sizes, reverse=True)
    expect(call.locator(".heads:has-text('never called') + * code")).to_have_text(["idle"])
    expect(call.locator(".heads:has-text('were called') + * code")).to_have_text(["look"])
    expect(page.get_by_text("Turn 4 · model")).to_have_count(1)


def test_a_total_has_the_tool_definitions_and_the_providers_count_beside_it(visit, local):
    with FakeProvider() as provider:
        page = visit(local)
        press(page, "Reset")
        use_provider(page, provider.url)
        say(page, "anna-1", "Hello.")
    (request,) = provider.requests
    messages, tools = count_tokens(request.messages), tool_tokens(request.body["tools"])
    assert tools > messages
    anna = column(page, "anna-1")
    assert numbers(anna.locator(".total")) == [messages + tools]
    expect(anna.locator(".reported")).to_have_text(
        f"Ours is an estimate; the provider reported {messages + USAGE_OVERHEAD} in"
    )


def test_cache_reads_and_an_output_schema(visit, local, record):
    path = record(LINES[:2], CachingModel(), response_format=ProviderStrategy(Address))
    page = inspect(visit, local, path)
    expect(page.locator(".reported")).to_contain_text("1,800 in, 800 of them from its cache")
    page.locator(".stack").first.click()
    call = page.locator(".open-call")
    ours = tokens_of(page.locator(".stack").first)
    expect(call.locator(".usage")).to_contain_text(
        f"our estimate: {ours} tokens · the provider reported 900 in, 400 of them from its cache"
    )
    expect(call).to_contain_text("The reply's schema")
    expect(call).not_to_contain_text("the provider runs")


def test_a_limit_is_a_line_once_the_calls_come_near_it(visit, public):
    page = visit(public)
    anna = column(page, "anna-1")
    bar = anna.locator(".stack").last
    expect(anna.locator(".caption")).to_contain_text("↑ limit 128,000")
    assert bar.evaluate(_LIMIT_LINE) is None

    page.locator(".st-key-model button").click()
    enter(page.get_by_label("Context window, tokens"), "300")
    close_menu(page)
    say(page, "anna-1", "Hm.")
    expect(anna.locator(".key.limit")).to_have_text("limit 300, tools aside")
    bar.click()
    (tools,) = numbers(anna.locator(".shares span:text-is('tools') + b"))
    expected = (300 + tools) * pixels_for_a_token(bar)
    assert bar.evaluate(_LIMIT_LINE) == pytest.approx(expected, rel=0.05)


def test_markup_in_a_tool_a_node_and_a_message_stays_text(visit, local, record):
    tool = StructuredTool.from_function(graphs.look, name=MARKUP)
    trimmer = type(MARKUP, (type(graphs.keep_three),), {})()
    lines = [f"{MARKUP} {n}" for n in range(3)]
    page = inspect(visit, local, record(lines, tools=[tool], middleware=[trimmer]))
    expect(page.locator(".breaker")).to_have_text(MARKUP)
    page.locator(".break").click()
    call = page.locator(".open-call")
    expect(call.locator(".note.warning")).to_contain_text(MARKUP)
    expect(call.locator(".cell").first).to_contain_text(MARKUP)
    expect(page.locator(".injected")).to_have_count(0)
    press(call, "Parts")
    expect(call.locator(".tool-names code")).to_have_text(MARKUP)
    expect(page.locator(".injected")).to_have_count(0)


def test_a_subagents_bars_are_marked(visit, local, record):
    def look(n: int) -> str:
        """Ask a subagent."""
        return create_agent(Model()).invoke({"messages": ["Hello."]})["messages"][-1].text

    page = inspect(visit, local, record(["tools 1"], tools=[look]))
    expect(page.locator(".stack")).to_have_count(3)
    labels = [bar.get_attribute("data-label") for bar in page.locator(".stack").all()]
    assert [label.startswith("↳") for label in labels] == [False, True, False]


def test_a_database_with_no_recorded_calls_says_what_is_unknown(visit, local, tmp_path):
    path = graphs.write_file(tmp_path / "agent.db", *LINES, middleware=[graphs.keep_three])
    page = inspect(visit, local, str(path))
    expect(page.locator(".totals")).to_contain_text("What was sent is not on record.")
    expect(page.locator(".break, .key.repeated")).to_have_count(0)
    page.locator(".stack").last.click()
    expect(page.locator(".open-call .note")).to_contain_text("This call is not on record.")
    expect(page.locator(".open-call .tab")).to_have_text(["Parts"])


def test_an_upload_a_path_and_the_command_have_the_same_totals(visit, public, local, record):
    path = record(LINES, middleware=[graphs.keep_three])
    calls = [call for step in rows("steps", path, "--thread", "t") for call in step["calls"] or ()]
    totals = [sum(call["tokens"].values()) for call in calls]
    uploaded = visit(public, "/inspect")
    uploaded.get_by_text("Upload", exact=True).click()
    uploaded.locator("input[type=file]").set_input_files(path)
    for page in (uploaded, inspect(visit, local, path)):
        expect(page.locator(".total")).to_have_text(f"{sum(totals)} tokens")
        assert [tokens_of(bar) for bar in page.locator(".stack").all()] == totals


def test_the_diff_and_the_chart_are_both_in_view_beside_an_editor(visit, public):
    page = visit(public)
    choose_policy(page, "anna-1", "code", "en")
    say(page, "anna-1", "Where is order 1042?")
    anna = column(page, "anna-1")
    assert_in_view(anna.locator('[data-change="removed"]').first, anna.locator(".call-chart"))


@pytest.mark.parametrize("lesson", ["recall", "long-tool-turn"])
def test_the_projector_has_the_chart_beside_a_request_and_a_long_turn(visit, public, lesson):
    page = project(visit, public, f"/lessons?lesson={lesson}&lang=ru")
    page.keyboard.press("End")
    expect(page.locator(".verdict")).to_be_visible()
    for user in page.locator('[class*="st-key-thread-"]').all():
        for part in (".call-chart", ".step .list"):
            expect(user.locator(part)).to_be_in_viewport(ratio=0.98)
