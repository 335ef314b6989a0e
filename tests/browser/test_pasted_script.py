"""A course's whole block, pasted into a column."""

from playwright.sync_api import expect

from tests.browser.actions import column, set_policy
from tests.browser.editor import marked_line, run_code

SCRIPT = """\
@before_model
def forget(state: AgentState, runtime: Runtime):
    print("Forgetting")
    return {"messages": [RemoveMessage(id=m.id) for m in state["messages"][:-1]]}

agent = create_agent(model, checkpointer=InMemorySaver(), middleware=[
    forget,
])
agent.invoke({"messages": "Hi"})
"""


def test_the_page_says_what_runs_and_marks_what_cannot(visit, public):
    page = visit(public)
    set_policy(page, "anna-1", "code")
    anna = column(page, "anna-1")
    run_code(anna, SCRIPT)
    expect(anna.get_by_text("agent on line 6 is the chain")).to_be_visible()
    expect(anna.locator(".printed pre").first).to_have_text("Forgetting")
    run_code(anna, SCRIPT.replace("    forget,", "    ShellToolMiddleware(),"))
    expect(marked_line(anna)).to_have_text("7")
    expect(page.get_by_text("Remove it from the list")).to_be_visible()
