"""A student's node on State, and their hooks on Compare."""

from playwright.sync_api import expect

from tests.browser.actions import column, download, enter, go_to, press, set_policy, settled, upload
from tests.browser.editor import code_box, marked_line, run_code, save_code, type_code
from tests.compare.shop import SHOP_FILE
from threadglass.agent.policies.code import STARTER


def test_a_student_adds_a_field_and_its_node(visit, public):
    page = visit(public, "/state")
    sources = page.locator(".st-key-code").get_by_role("tabpanel").last
    press(page, "Step")
    press(page, "Step")
    expect(sources).to_contain_text("def drafter(state")
    exercise = page.locator(".st-key-own-node")
    enter(page.get_by_label("Your field"), "verdict")
    expect(exercise.get_by_role("alert")).to_contain_text("verdict is taken")
    enter(page.get_by_label("Your field"), "popytka")
    expect(exercise.locator("pre").first).to_contain_text('"popytka"')

    run_code(exercise, "def count(state):\n    return }")
    expect(marked_line(exercise)).to_have_text("2")
    expect(page.locator(".chip")).to_have_count(6)
    run_code(exercise, "def count(state):\n    print('<b>hi</b>')\n    return state['nope']")
    expect(exercise.get_by_role("alert")).to_contain_text("KeyError")
    expect(marked_line(exercise)).to_have_text("3")
    expect(exercise.locator(".printed pre")).to_have_text("<b>hi</b>")

    code = "def count(state):\n    print('at')\n    return {'popytka': [state['attempts']]}"
    run_code(exercise, code)
    expect(page.locator(".vertex[aria-current]")).to_have_text("count")
    expect(page.locator(".cards").first.locator(".printed pre")).to_have_text("at")
    expect(sources).to_contain_text("def count")
    last = exercise.locator("[data-field=popytka]").last.locator("> div")
    expect(last).to_have_text(["• 2"])
    exercise.get_by_text("Reducer", exact=True).click()
    expect(last).to_have_text(["• 1", "• 2"])

    type_code(exercise, code + " # h")
    go_to(page, "Threads")
    go_to(page, "State")
    expect(code_box(exercise)).to_have_value(code + " # h")
    type_code(exercise, code + " # half")
    page.reload()
    expect(last).to_have_text(["• 1", "• 2"])
    expect(code_box(exercise)).to_have_value(code + " # half")
    expect(exercise.get_by_text("result of your earlier code")).to_be_visible()
    press(exercise, "Take it out of the graph")
    expect(page.locator(".vertex.own")).to_have_count(0)


def test_a_columns_hooks_are_scored_and_never_by_an_earlier_text(visit, public):
    page = visit(public)
    set_policy(page, "anna-1", "code")
    keeps_one = STARTER.replace("-5", "-1")
    save_code(column(page, "anna-1"), keeps_one)
    go_to(page, "Compare")
    policies = page.locator(".st-key-policies input")
    policies.fill("trim+code")
    policies.press("Tab")
    hooks = page.locator(".st-key-hooks")
    expect(code_box(hooks)).to_have_value(STARTER)
    page.keyboard.press("Escape")
    press(hooks, "Take from Threads")
    expect(code_box(hooks)).to_have_value(keeps_one)

    row = page.locator("tr", has=page.locator('[data-policy$="+code"]'))
    tokens = row.locator('[data-head="History tokens"]')
    run_code(hooks)
    few_tokens = tokens.inner_text()
    row.locator("button").click()
    expect(page.locator(".chip[aria-pressed=true]")).to_be_visible()
    settled(page)
    assert keeps_one in download(page, "Policy as Python").read_text(encoding="utf-8")

    save_code(hooks, STARTER)
    expect(page.get_by_text("These results are for the earlier choice")).to_be_visible()
    page.reload()
    expect(code_box(hooks)).to_have_value(STARTER)
    press(page, "Compare policies")
    expect(tokens).not_to_have_text(few_tokens, use_inner_text=True)

    upload(page, SHOP_FILE)  # Unlike the sample, it has later conversations to skip.
    run_code(hooks, STARTER.replace("len(old)", "old[0]"))
    expect(hooks.get_by_role("alert")).to_contain_text("IndexError")
    expect(marked_line(hooks)).to_have_text("8")
    expect(page.get_by_text("Not replayed after its first failure")).to_be_visible()
    run_code(hooks, "def (")
    expect(marked_line(hooks)).to_have_text("1")
