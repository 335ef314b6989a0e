"""Checks of real solutions, run in the sandbox."""

import re

import pytest

from tests.classroom.solutions import (
    RIGHT,
    WRONG,
    WRONG_FOR_ALL,
    keeping,
    memory,
    name_in_store,
    node,
    program,
    wrapper,
)
from threadglass.agent.analysis.matching import mentions
from threadglass.agent.classroom.exercises.cases import cases, seed_of
from threadglass.agent.classroom.exercises.catalog import exercises
from threadglass.agent.classroom.exercises.checking import check

NAMES = list(exercises("en"))
RUNS = [("en", "a"), ("ru", "b"), ("en", "c")]
"""The page's language and the seed of each check of a solution."""


def labelled(solutions):
    return [(name, label) for name in NAMES for label in solutions[name]]


def shown_step(result):
    return result.played[-1].steps[result.shown_by]


@pytest.mark.parametrize(("name", "label"), labelled(RIGHT))
def test_a_right_solution_passes_with_one_figure_that_is_no_better_than_the_best(name, label):
    results = [check(name, program(RIGHT[name][label]), *run) for run in RUNS]
    assert [str(result.reason) for result in results if result.reason] == []
    (tokens,) = {result.tokens for result in results}
    assert tokens.sent >= tokens.best > 0
    if exercises("en")[name].fixes_request:
        assert tokens.sent == tokens.best


@pytest.mark.parametrize(("name", "label"), labelled(WRONG))
def test_a_near_miss_fails_for_its_own_reason_on_every_seed(name, label):
    hooks, words = WRONG[name][label]
    for run in RUNS:
        result = check(name, program(hooks), *run)
        assert words in str(result.reason)
        assert result.tokens is None


@pytest.mark.parametrize("label", WRONG_FOR_ALL)
@pytest.mark.parametrize("name", NAMES)
def test_a_broken_hook_fails_every_exercise(name, label):
    hooks, words = WRONG_FOR_ALL[label]
    assert words in str(check(name, program(hooks), "en").reason)


def test_code_that_never_ends_is_stopped():
    assert "was stopped" in str(check("redact", program(node("while True: pass")), "en").reason)


@pytest.mark.parametrize("language", ["en", "ru"])
@pytest.mark.parametrize("name", NAMES)
def test_a_starter_runs_and_fails_and_the_best_known_solution_ties_with_itself(name, language):
    exercise = exercises(language)[name]
    result = check(name, exercise.starter, language)
    assert result.breaks_rule
    sample = [line for conversation in exercise.sample for line in conversation.lines]
    shown = " ".join(result.played[-1].case.lines)
    for text in (exercise.title, exercise.task, exercise.hint, exercise.moral, shown, *sample):
        assert bool(re.search("[а-я]", text)) == (language == "ru")
    tokens = check(name, exercise.best, language).tokens
    assert tokens.sent == tokens.best


def one_language_bugs(remember, name):
    """Return code that knows only these words, each with its exercise and its real fault."""
    when = f"m.text.startswith({remember!r})"
    cut_short = f"""
        found = re.findall("{name} (...)", " ".join(m.text for m in ms))
        return only([SystemMessage("{name} " + each) for each in found[:1]] + ms[-3:])
    """
    return [
        ("remember-user", memory(when=when, value="m.text.split(':')[1]"), "In dan-3"),
        # These get no further than in the other language, and the last two not even as far.
        ("remember-user", memory(when=when, value="m.text.lower()"), "not word for word"),
        ("keep-name", node(cut_short), "the user's name"),
        ("remember-user", memory(when=when, value="m.missing"), "AttributeError"),
        ("remember-user", memory(when=when, namespace='("facts",)'), "another user said"),
        ("keep-name", name_in_store("'name'", name), "another user said"),
    ]


@pytest.mark.parametrize(
    ("known", "words"), [("en", ("Remember:", "My name is")), ("ru", ("Запомни:", "Меня зовут"))]
)
def test_a_fault_is_shown_in_the_language_whose_words_the_code_knows(known, words):
    for name, hooks, fault in one_language_bugs(*words):
        for language in ("en", "ru"):
            result = check(name, program(hooks), language, "a")
            assert fault in str(result.reason)
            assert result.played[0].case == cases(name, known, "a")[0]


@pytest.mark.parametrize("language", ["en", "ru"])
def test_code_that_knows_both_languages_fails_in_the_pages(language):
    result = check("remember-user", program(memory(key="'profile'")), language, "a")
    assert result.played[0].case == cases("remember-user", language, "a")[0]


def test_a_wasteful_solution_sends_more_than_a_thrifty_one():
    wasteful, thrifty = (
        check("keep-name", program(keeping("named([m])", n)), "en") for n in (5, 3)
    )
    assert wasteful.tokens.sent > thrifty.tokens.sent > thrifty.tokens.best


def test_comments_layout_and_names_of_variables_do_not_change_the_conversations():
    code = program(node("return drop(ms[:-5])"))
    assert seed_of(f"# It's 'mine'\n\n{code.replace('ms', 'history')}\n\n") == seed_of(code)


@pytest.mark.parametrize("name", NAMES)
def test_only_the_facts_vary_and_never_their_lengths(name):
    shapes = {}
    for language in ("en", "ru"):
        made = [cases(name, language, str(seed)) for seed in range(50)]
        blanked = set()
        for all_cases in made:
            facts = [fact for case in all_cases for fact in case.facts]
            assert len(set(facts)) == len(facts)
            text = "\n".join(line for case in all_cases for line in (*case.earlier, *case.lines))
            for fact in facts:
                text = text.replace(fact, "_" * len(fact))
            blanked.add(text)
        assert len(blanked) == 1
        shapes[language] = [(c.thread, len(c.earlier), len(c.lines), len(c.facts)) for c in made[0]]
    assert shapes["en"] == shapes["ru"]


def test_a_check_stops_at_its_first_fault_and_opens_the_step_that_made_it():
    result = check("keep-name", exercises("en")["keep-name"].starter, "en")
    (played,), step = result.played, shown_step(result)
    assert (played.steps[-1].turn, step.nodes) == (4, ("keep_name.before_model",))
    (name,) = played.case.facts
    held = [any(mentions(m.text, name) for m in side) for side in (step.before, step.after)]
    assert held == [True, False]


def test_a_loss_in_an_earlier_turn_opens_that_turn():
    result = check("last-five", program(node("return drop(ms[:-3])", "after_model")), "en")
    assert (result.played[-1].steps[-1].turn, shown_step(result).turn) == (3, 2)


def test_a_fault_that_no_checkpoint_shows_opens_the_request():
    result = check("short-request", exercises("en")["short-request"].starter, "en")
    assert (shown_step(result).nodes, result.is_in_request) == (("model",), True)


def test_an_overwritten_fact_has_a_before_and_an_after():
    result = check("remember-user", program(memory(key="'profile'")), "en")
    assert [played.case.thread for played in result.played] == ["dan-1", "dana-1", "dan-2"]
    first, second, *_ = [write for step in result.played[0].steps for write in step.store_writes]
    assert (first.before, second.before) == (None, first.after)
    assert "locker" in second.after["text"]


def test_a_model_that_loops_is_ended_early():
    result = check("tool-pairs", program(WRONG["tool-pairs"]["makes the model loop"][0]), "en")
    assert len(result.played[-1].steps) < 50


def test_what_failed_checks_revealed_does_not_pass():
    seen = []
    for _ in range(6):
        code = node(f"return only([SystemMessage({' '.join(seen) or '-'!r})] + ms[-5:])")
        result = check("keep-name", program(code), "en")
        assert "the user's name" in str(result.reason)
        seen += result.played[-1].case.facts
    assert len(set(seen)) == 6


def test_a_card_number_glued_to_a_letter_is_a_leak():
    # As the first system message this counts as the prompt, where only the leak check looks.
    glued = "SystemMessage(re.sub(r'(\\d{4}(?:[ -]?\\d{4}){3})', r'x\\1x', ms[-1].text))"
    hooks = wrapper(f"[{glued}, *hidden(ms)]") + node("return only(hidden(ms))", "after_model")
    assert "was sent the card number" in str(check("redact", program(hooks), "en").reason)
