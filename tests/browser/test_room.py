import re

import segno
from playwright.sync_api import expect

from harness.server import Server
from tests.browser.actions import choose, column, enter, go_to, press, say
from tests.browser.editor import run_code, type_code
from threadglass.agent.classroom.exercises.catalog import exercises

PHONE = {"width": 390, "height": 780}
NAME = "<img src=//x.test> ![a](//x.test) $5 $6"
SOLUTION = """\
from langchain.agents.middleware import before_model
from langchain.messages import RemoveMessage

@before_model
def mine(state, runtime):  # </code><img src=//x.test>
    return {"messages": [RemoveMessage(id=m.id) for m in state["messages"][:-5]]}
"""


def open_room(visit, server):
    instructor = visit(server, "/room")
    press(instructor, "Open a room")
    return instructor, instructor.get_by_test_id("stCode").inner_text().strip()


def join(page, name):
    enter(page.get_by_label("Your name, or a nickname"), name)
    expect(page.locator(".in-room")).to_be_visible()


def counts(page, place):
    return expect(page.locator(f"{place} .count"))


def test_a_class_from_the_link_to_hand_ins_side_by_side(visit, public):
    instructor, link = open_room(visit, public)
    assert re.fullmatch(re.escape(public.origin) + r"/\?room=\w{7}", link)
    picture = segno.make_qr(link).png_data_uri(scale=1, border=4)
    expect(instructor.locator("img.qr")).to_have_attribute("src", picture)

    student = visit(public, f"/lessons?lesson=trim&room={link[-7:].lower()}", viewport=PHONE)
    expect(student.locator(".shared")).to_contain_text("The instructor sees")
    press(student, "Join")
    expect(student.get_by_role("alert")).to_contain_text("Enter a name")
    expect(instructor.get_by_text("Students: 0")).to_be_visible()
    join(student, NAME)
    student.get_by_role("radio", name="Never").click()
    counts(instructor, ".whereabouts").to_have_text([re.compile("Lesson .*Trimming.*×1")])
    counts(instructor, ".tally").to_have_text(["3×0", "4×0", "Never×1"])

    go_to(instructor, "Threads")
    say(instructor, "anna-1", "The instructor's own line.")
    instructor.goto(public.origin + "/lessons?lesson=isolation&step=1")
    enter(column(student, "anna-1").get_by_test_id("stChatInputTextArea"), "I like tea.")
    expect(student.locator(".question")).to_contain_text("I like tea.")
    editor = student.get_by_label("Python code")
    editor.press("Control+End")
    editor.press_sequentially("# half a")
    top = editor.bounding_box()["y"]
    press(instructor, "Invite everyone here")
    expect(student.get_by_text("The instructor invites you")).to_be_visible()
    student.keyboard.type(" thought")
    expect(editor).to_have_value(re.compile("# half a thought$"))
    assert editor.bounding_box()["y"] == top
    assert student.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    press(student, "Go there")
    expect(column(student, "boris-1")).to_be_visible()
    expect(student.locator(".st-key-transport .progress")).to_contain_text("1/")
    expect(instructor.get_by_text("Here: 1 of 1")).to_be_visible()
    press(student, "Bring back")
    expect(student.locator(".question").last).to_contain_text("I like tea.")
    expect(editor).to_have_value(re.compile("# half a thought$"))

    instructor.goto(public.origin + "/lessons?lesson=trim&projector=1")
    counts(instructor, ".tally").to_have_text(["3×0", "4×0", "Never×1"])
    expect(instructor.locator(".tally")).to_be_in_viewport(ratio=1)
    press(instructor, "Invite everyone here")
    press(student, "Not now")
    expect(student.get_by_text("The instructor invites you")).to_have_count(0)
    expect(column(student, "boris-1")).to_be_visible()

    student.goto(public.origin + "/exercises?exercise=last-five")
    editor.fill(SOLUTION)
    press(student, "Hand in")
    expect(student.get_by_text("Handed in.")).to_be_visible()
    expect(student.get_by_text("The instructor invites you")).to_have_count(0)
    expect(student.locator(".st-key-invite")).to_have_count(0)
    instructor.goto(public.origin + "/room")
    row = instructor.locator(".results tr").last
    expect(row).to_have_text(f"1. {NAME}✉")
    editor.press("Control+Enter")
    expect(row).to_have_text(f"1. {NAME}✓✉")

    for _ in range(2):  # The second time, the first's unchanged column is not set aside.
        instructor.get_by_role("combobox", name="Up to four students").click()
        instructor.get_by_role("option", name=NAME).click()
        instructor.keyboard.press("Escape")
        press(instructor, "Open side by side")
        handed = column(instructor, "hand-in-1")
        expect(handed).to_contain_text("Turn 4 of 4")
        expect(handed.locator(".name")).to_have_text(f"1. {NAME}"[:40])
        expect(handed.get_by_label("Python code")).to_have_value(SOLUTION)
        expect(handed.locator(".fact.lost")).to_contain_text("mine")
        expect(instructor.locator(".st-key-set-aside .note")).to_contain_text(": Anna (anna-1).")
        go_to(instructor, "Room")

    student.goto(public.origin + "/room")
    press(student, "Leave the room")
    expect(student.get_by_text("You have left")).to_be_visible()
    expect(instructor.get_by_text("Students: 0")).to_be_visible()
    expect(instructor.get_by_text("Nothing has been handed in yet.")).to_be_visible()
    expect(instructor.get_by_text("Nobody has guessed yet.")).to_be_visible()
    assert not public.has_loaded_pandas


def test_a_wrong_code_says_so_and_leaves_the_page_open_to_go_on(visit, public):
    page = visit(public, "/state?room=%00<b>&lang=ru")
    expect(page.get_by_role("alert")).to_contain_text("Комнаты с таким кодом нет")
    press(page, "Продолжить без комнаты")
    expect(page.locator(".cards")).to_be_visible()


def test_a_room_spans_replicas_and_outlives_a_restart(visit, tmp_path, postgres_url):
    one, other = (Server(tmp_path / name, THREADGLASS_DATABASE_URL=postgres_url) for name in "ab")
    with one, other:
        instructor, link = open_room(visit, one)
        student = visit(other, "/room")
        enter(student.get_by_label("Room code"), link[-7:])
        join(student, "Vera")
        expect(instructor.get_by_text("1. Vera")).to_be_visible()
        instructor.goto("about:blank")
        one.kill()
        one.start()
        instructor.goto(one.origin + "/room")
        expect(instructor.get_by_text("1. Vera")).to_be_visible()
        press(instructor, "Close the room")
        press(instructor, "Close it")
        expect(student.get_by_text("You are no longer in the room")).to_be_visible()
        expect(student.locator(".in-room")).to_be_hidden()
        expect(instructor.get_by_text("Open a room")).to_be_visible()


def test_an_earlier_pass_counts_and_a_broken_hand_in_stops_no_other(visit, public):
    instructor, link = open_room(visit, public)
    vera = visit(public, "/exercises?lang=ru")
    run_code(vera, SOLUTION)
    expect(vera.locator(".st-key-open-last-five")).to_contain_text("check_circle")
    vera.goto(f"{public.origin}/room?lang=en&room={link[-7:]}")
    join(vera, "Vera")
    expect(instructor.locator(".results tr").last).to_have_text("1. Vera✓")
    vera.goto(public.origin + "/exercises?lang=ru")
    press(vera, "Сдать")
    gleb = visit(public, f"/exercises?room={link[-7:]}")
    join(gleb, "Gleb")
    type_code(gleb, "return [")
    press(gleb, "Hand in")
    expect(instructor.locator(".results tr").last).to_have_text("2. Gleb✉")
    instructor.get_by_role("combobox", name="Up to four students").click()
    for name in ("Vera", "Gleb"):
        instructor.get_by_role("option", name=name).click()
    instructor.keyboard.press("Escape")
    press(instructor, "Open side by side")
    expect(column(instructor, "hand-in-1").locator(".question")).to_contain_text("Как меня зовут?")
    broken = column(instructor, "hand-in-2")
    expect(broken).to_contain_text("Line 1 of your code: Syntax")
    run_code(broken, SOLUTION)
    expect(broken).to_contain_text("Turn 4 of 4")
    expect(broken.locator(".question")).to_contain_text("What is my name?")
    instructor.goto(public.origin + "/?projector=1")
    expect(column(instructor, "hand-in-1").locator(".step")).to_be_in_viewport(ratio=1)
    expect(column(instructor, "hand-in-1").get_by_test_id("stCode")).to_be_hidden()


def test_two_hand_ins_show_their_before_and_after_without_scrolling(visit, public):
    instructor, link = open_room(visit, public)
    for name in ("Ann", "Bob"):
        student = visit(public, f"/exercises?exercise=last-five&room={link[-7:]}")
        join(student, name)
        student.get_by_label("Python code").fill(SOLUTION + "\n" * 5)
        press(student, "Hand in")
        expect(student.get_by_text("Handed in.")).to_be_visible()
    expect(instructor.locator(".results tr").last).to_contain_text("Bob✉")
    instructor.get_by_role("combobox", name="Up to four students").click()
    for name in ("Ann", "Bob"):
        instructor.get_by_role("option", name=name).click()
    instructor.keyboard.press("Escape")
    press(instructor, "Open side by side")
    for thread in ("hand-in-1", "hand-in-2"):
        expect(column(instructor, thread)).to_contain_text("Turn 4 of 4")
        expect(column(instructor, thread).locator(".list")).to_be_in_viewport(ratio=0.6)


def test_word_from_the_room_still_comes_after_a_click_inside_a_column(visit, public):
    instructor, link = open_room(visit, public)
    lesson = "/lessons?lesson=trim&step=2"
    student = visit(public, f"{lesson}&room={link[-7:]}")
    join(student, "Vera")
    instructor.goto(public.origin + lesson)
    instructor.get_by_label("Earlier turn").click()
    expect(instructor.get_by_text("Turn 1 of 2")).to_be_visible()
    student.get_by_role("radio", name="Never").click()
    counts(instructor, ".tally").to_have_text(["3×0", "4×0", "Never×1"])
    student.get_by_label("Earlier turn").click()
    expect(student.get_by_text("Turn 1 of 2")).to_be_visible()
    press(instructor, "Invite everyone here")
    expect(student.get_by_text("The instructor invites you")).to_be_visible()


def test_code_too_long_to_save_is_not_handed_in_as_its_earlier_text(visit, public):
    _instructor, link = open_room(visit, public)
    student = visit(public, f"/exercises?room={link[-7:]}")
    join(student, "Vera")
    run_code(student, SOLUTION)
    type_code(student, SOLUTION + "#" * 10_000)
    student.get_by_label("Python code").blur()
    expect(student.get_by_role("alert")).to_contain_text("the limit is")
    press(student, "Hand in")
    expect(student.get_by_text("Hand in code of up to")).to_be_visible()
    expect(student.get_by_text("Handed in.")).to_have_count(0)
    type_code(student, SOLUTION)
    press(student, "Hand in")
    expect(student.get_by_text("Handed in.")).to_be_visible()


def test_one_of_two_namesakes_is_removed_and_told_so(visit, public):
    instructor, link = open_room(visit, public)
    first = visit(public, f"/room?room={link[-7:]}")
    join(first, "Anna")
    second = visit(public, f"/room?room={link[-7:]}", viewport=PHONE)
    join(second, "Anna")
    expect(second.locator(".known-as")).to_contain_text("2. Anna")
    expect(instructor.get_by_text("Students: 2")).to_be_visible()

    choose(instructor, "Remove a student", "2. Anna")
    press(instructor, "Remove")
    expect(instructor.locator(".results tr").last).to_have_text("1. Anna")
    news = second.get_by_text("The instructor has removed you")
    expect(news).to_be_in_viewport(ratio=1)
    second.reload()
    expect(news).to_be_visible()
    press(second, "Got it")
    expect(news).to_have_count(0)
    expect(first.locator(".in-room")).to_be_visible()

    # The one who comes back has the same number and name, and is not still chosen.
    second.goto(link)
    join(second, "Anna")
    expect(instructor.get_by_text("Students: 2")).to_be_visible()
    expect(instructor.get_by_role("button", name="Remove", exact=True)).to_have_count(0)


def test_a_hand_in_on_the_store_plays_its_three_threads(visit, public):
    instructor, link = open_room(visit, public)
    student = visit(public, f"/exercises?exercise=remember-user&room={link[-7:]}")
    join(student, "Vera")
    type_code(student, exercises("en")["remember-user"].best)
    press(student, "Hand in")
    instructor.get_by_role("combobox", name="Up to four students").click()
    instructor.get_by_role("option", name="Vera").click()
    instructor.keyboard.press("Escape")
    press(instructor, "Open side by side")
    expect(column(instructor, "hand-in-1-anna-2").locator(".reply")).to_contain_text("is 1042")
    expect(column(instructor, "hand-in-1-boris-1").locator(".reply")).to_contain_text("don't know")


def test_the_projectors_invite_button_is_in_view_below_a_long_answer(visit, public):
    instructor, _link = open_room(visit, public)
    instructor.goto(public.origin + "/lessons?lesson=recall&step=99&projector=1&lang=ru")
    expect(instructor.locator(".verdict")).to_be_visible()
    button = instructor.locator(".st-key-invite button")
    expect(button).to_be_in_viewport(ratio=1)
    box = button.bounding_box()
    assert box["y"] + box["height"] <= instructor.locator(".keys").bounding_box()["y"]
