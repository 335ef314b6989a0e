import shutil
import sqlite3
from contextlib import closing

from playwright.sync_api import expect

from harness.server import Server
from tests.browser.actions import column, enter, say


def workspace_file(page, server):
    expect(column(page, "anna-1")).to_be_visible()
    visitor = page.evaluate("localStorage['threadglass.visitor']")
    return server.data / "workspaces" / visitor / "workspace.db"


def test_after_a_wipe_the_visitor_is_told_and_starts_afresh(visit, public):
    page = visit(public)
    say(page, "anna-1", "I like tea.")
    shutil.rmtree(public.data)
    page.reload()
    expect(page.get_by_text("no longer on this server")).to_be_visible()
    expect(column(page, "anna-1")).to_contain_text("Turn 4 of 4")
    assert "Boris" in say(page, "boris-1", "Tell me my name.")


def test_a_wipe_in_mid_visit_is_told_too(visit, public):
    page = visit(public)
    shutil.rmtree(workspace_file(page, public).parent)
    enter(column(page, "anna-1").locator("textarea"), "I like tea.")
    expect(page.get_by_text("no longer on this server")).to_be_visible()
    expect(page.get_by_text("this was not sent: I like tea.")).to_be_visible()
    assert "Boris" in say(page, "boris-1", "Tell me my name.")


def test_a_locked_file_refuses_a_message_and_puts_it_back_into_its_box(visit, public):
    page = visit(public)
    anna = column(page, "anna-1")
    with closing(sqlite3.connect(workspace_file(page, public))) as other:
        other.execute("BEGIN IMMEDIATE")
        enter(anna.locator("textarea"), "I like tea.")
        expect(anna.get_by_role("alert")).to_contain_text("locked")
        expect(anna.locator("textarea")).to_have_value("I like tea.")
        page.reload()
        expect(anna.locator("textarea")).to_have_value("I like tea.")
    anna.locator("textarea").press("Enter")
    expect(anna).to_contain_text("Turn 5 of 5")
    expect(anna.locator(".question")).to_have_text("AnnaI like tea.")


def test_a_damaged_file_is_set_aside_and_the_page_says_so(visit, tmp_path):
    with Server(tmp_path) as server:
        page = visit(server)
        say(page, "anna-1", "My code word is periwinkle.")
        file = workspace_file(page, server)
        server.kill()
        file.write_bytes(b"rubbish " * 1_000)
        file.with_name("workspace.db-wal").unlink()
        server.start()
        page.reload()
        expect(page.get_by_text("has been set aside")).to_be_visible()
        assert file.with_suffix(".damaged").read_bytes().startswith(b"rubbish")
        assert "Boris" in say(page, "boris-1", "Tell me my name.")


def test_limits_refuse_clearly(visit, tmp_path):
    limits = {"THREADGLASS_MAX_WORKSPACES": "1", "THREADGLASS_MAX_MESSAGE_CHARS": "50"}
    with Server(tmp_path, **limits) as server:
        page = visit(server)
        enter(column(page, "anna-1").locator("textarea"), "x" * 51)
        expect(page.get_by_role("alert")).to_contain_text("51 characters, and the limit is 50")
        expect(column(page, "anna-1").locator("textarea")).to_have_value("x" * 51)
        expect(visit(server).get_by_role("alert")).to_contain_text("limit of 1 workspaces")


def test_two_replicas_on_postgres_share_a_visitors_threads(visit, tmp_path, postgres, postgres_url):
    with (
        Server(tmp_path / "a", THREADGLASS_DATABASE_URL=postgres_url) as first,
        Server(tmp_path / "b", THREADGLASS_DATABASE_URL=postgres_url) as second,
    ):
        here = visit(first, also=[second.origin])
        say(here, "anna-1", "My code word is periwinkle.")
        # Behind a load balancer both would have one address, and so one localStorage.
        visitor = here.evaluate("localStorage['threadglass.visitor']")
        there = here.context.new_page()
        there.add_init_script(f"localStorage['threadglass.visitor'] = '{visitor}'")
        there.goto(second.url)
        assert "periwinkle" in say(there, "anna-1", "What is my code word?")

        fields = [column(page, "anna-1").locator("textarea") for page in (here, there)]
        for field, text in zip(fields, ("From here.", "From there."), strict=True):
            field.fill(text)
        for field in fields:
            field.press("Enter")
        for page in (here, there):
            expect(column(page, "anna-1").locator(".question").first).to_contain_text("From")
            expect(column(page, "anna-1").locator(".reply:not(.live)")).to_be_visible()

        postgres.stop()
        postgres.start()
        say(here, "anna-1", "Thank you.")
        expect(column(here, "anna-1")).to_contain_text("Turn 9 of 9")
        for text in ("From here.", "From there."):
            expect(column(here, "anna-1").locator(".list")).to_contain_text(text)
        assert not list(tmp_path.rglob("*.db"))
