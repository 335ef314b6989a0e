"""Checks of real solutions, run in the sandbox."""

import re

import pytest

from tests.classroom.solutions import RIGHT, WRONG, WRONG_FOR_ALL, node, program, wrapper
from threadglass.agent.analysis.matching import mentions
from threadglass.agent.classroom.exercises.catalog import exercises, generate_chats
from threadglass.agent.classroom.exercises.checking import check

NAMES = list(exercises("en"))


def cases(solutions):
    """In alternating languages."""
    listed = [(name, label) for name in NAMES for label in solutions(name)]
    return [(*case, ("en", "ru")[at % 2]) for at, case in enumerate(listed)]


@pytest.mark.parametrize(("name", "label", "language"), cases(RIGHT.get))
def test_a_right_solution_passes(name, label, language):
    result = check(name, program(RIGHT[name][label]), language)
    assert result.reason is None, str(result.reason)


@pytest.mark.parametrize(("name", "label", "language"), cases(lambda n: WRONG[n] | WRONG_FOR_ALL))
def test_a_wrong_solution_fails_for_its_own_reason(name, label, language):
    hooks, words = (WRONG[name] | WRONG_FOR_ALL)[label]
    assert words in str(check(name, program(hooks), language).reason)


@pytest.mark.parametrize("language", ["en", "ru"])
@pytest.mark.parametrize("name", NAMES)
def test_a_starter_runs_and_fails(name, language):
    exercise = exercises(language)[name]
    result = check(name, exercise.starter, language)
    assert result.reason
    assert {turn.status for turn in result.turns} == {"answered"}
    for text in (exercise.title, exercise.task, exercise.hint, exercise.moral, *exercise.lines):
        assert bool(re.search("[а-я]", text)) == (language == "ru")


def test_a_check_stops_at_its_first_fault_and_opens_the_step_that_made_it():
    result = check("keep-name", exercises("en")["keep-name"].starter, "en")
    step, (name,) = result.steps[result.shown_by], result.facts
    assert (len(result.turns), step.nodes) == (4, ("keep_name.before_model",))
    held = [any(mentions(m.text, name) for m in side) for side in (step.before, step.after)]
    assert held == [True, False]


def test_a_loss_in_an_earlier_turn_opens_that_turn():
    result = check("last-five", program(node("return drop(ms[:-3])", "after_model")), "en")
    assert (len(result.turns), result.steps[result.shown_by].turn) == (3, 2)


def test_a_fault_that_no_checkpoint_shows_opens_the_request():
    result = check("short-request", exercises("en")["short-request"].starter, "en")
    assert (result.steps[result.shown_by].nodes, result.is_in_request) == (("model",), True)


def test_a_model_that_loops_is_ended_early():
    result = check("tool-pairs", program(WRONG["tool-pairs"]["makes the model loop"][0]), "en")
    assert "steps" in result.turns[-1].problem["template"]
    assert len(result.steps) < 50


def test_what_failed_checks_revealed_does_not_pass():
    seen = []
    for _ in range(6):
        code = node(f"return only([SystemMessage({' '.join(seen) or '-'!r})] + ms[-5:])")
        result = check("keep-name", program(code), "en")
        assert "the user's name" in str(result.reason)
        seen += result.facts
    assert len(set(seen)) == 6


def test_conversations_differ_in_length_and_hold_no_line_of_the_sample():
    for exercise in exercises("en").values():
        made = [list(generate_chats(exercise, "en", str(seed))) for seed in range(20)]
        assert len({len(first.lines) for first, _ in made}) > 1
        lines = {line for pair in made for conversation in pair for line in conversation.lines}
        assert lines & set(exercise.lines) <= {"What is my name?"}


def test_a_card_number_glued_to_a_letter_is_a_leak():
    # As the first system message this counts as the prompt, where only the leak check looks.
    glued = "SystemMessage(re.sub(r'(\\d{4}(?:[ -]?\\d{4}){3})', r'x\\1x', ms[-1].text))"
    hooks = wrapper(f"[{glued}, *hidden(ms)]") + node("return only(hidden(ms))", "after_model")
    assert "was sent the card number" in str(check("redact", program(hooks), "en").reason)
