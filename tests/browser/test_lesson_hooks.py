"""The lessons' hooks in their editors, and what is in view on a laptop."""

import pytest
from playwright.sync_api import expect

from tests.browser.actions import column, press
from tests.browser.editor import code_box, marked_line, run_code, save_code


@pytest.mark.parametrize("lesson", ["trim", "store"])
def test_step_marks_a_syntax_error_until_it_is_mended(visit, public, lesson):
    page = visit(public, f"/lessons?lesson={lesson}")
    hook = code_box(page).input_value()
    save_code(page, "\n\nx = = 1\n" + hook)
    press(page, "Step")
    expect(marked_line(page)).to_have_text("3")
    save_code(page, hook)
    expect(marked_line(page)).to_have_count(0)


@pytest.mark.parametrize("lesson", ["trim", "store"])
@pytest.mark.parametrize("fault", ["stat e[", "stat["])
def test_the_error_of_a_run_is_in_view(visit, public, lesson, fault):
    page = visit(public, f"/lessons?lesson={lesson}&step=4")
    run_code(page, code_box(page).input_value().replace("state[", fault))
    expect(marked_line(page)).to_be_in_viewport()
    expect(page.locator(".note.error", has_text="Line").last).to_be_in_viewport(ratio=1)


def test_one_editor_runs_every_column_of_the_store_lesson(visit, public):
    page = visit(public, "/lessons?lesson=store&step=4")
    expect(page.locator(".verdict")).to_have_text("Only Anna")
    write = column(page, "anna-1").locator(".store-write")
    expect(write).to_contain_text("My order is 1042.")
    expect(write).to_be_in_viewport(ratio=1)

    hook = code_box(page).input_value()
    run_code(page, hook.replace("runtime.context.user_id", '"all"'))
    expect(page.locator(".verdict")).to_have_text("Anna and Boris")
    expect(page.locator(".verdict")).to_be_in_viewport()
    run_code(page, hook)
    expect(page.locator(".verdict")).to_have_text("Only Anna")
    expect(page.locator(".moral")).to_be_visible()


@pytest.mark.parametrize("lesson", ["recall", "long-tool-turn", "summarizer-input"])
def test_answers_and_bars_are_above_the_fold(visit, public, lesson):
    page = visit(public, f"/lessons?lesson={lesson}&step=99&lang=ru")
    expect(page.locator(".moral")).to_be_in_viewport(ratio=1)
    charts = page.locator(".call-chart").all()
    assert charts
    for chart in charts:
        expect(chart).to_be_in_viewport(ratio=0.99)
