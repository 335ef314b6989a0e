"""The recommendation in words, for the page and the command alike."""

from collections.abc import Iterator

from ..problems import Sentence
from .budget import Search
from .choice import Recommendation, fits, shortfalls
from .scores import Score


def headline(recommendation: Recommendation) -> Sentence:
    best = recommendation.best
    if not best:
        return Sentence("No recommendation")
    if recommendation.winner:
        return Sentence("Best choice: {policy}", policy=name_of(recommendation.winner))
    return Sentence("No policy keeps enough. The closest is {policy}", policy=name_of(best))


def why_none_wins(best: Score) -> Sentence:
    return Sentence(
        "Of the compared policies, {policy} is the cheapest that keeps enough, but it bills more"
        " than keeping everything.",
        policy=str(best.policy),
    )


def name_of(score: Score) -> Sentence | str:
    return str(score.policy) if score.policy.rules else Sentence("keep everything")


def why_no_recommendation(recommendation: Recommendation) -> Sentence:
    return {
        "no_calls": Sentence(
            "No conversation has an assistant message, so no model call was replayed."
        ),
        "all_unsound": Sentence("Each policy that did anything failed or broke a history."),
        "nothing_to_keep": Sentence(
            "There is no evidence: no needed value, watched fact or probe depends on an earlier"
            " turn, so forgetting could not show. Add facts to watch, or probes."
        ),
        "nothing_fired": Sentence("No policy changed what the model was sent."),
        "nothing_tested": Sentence(
            "There is no evidence: no policy changed a call that depends on an earlier turn."
        ),
        "none_fits": Sentence("No policy fits the context budget."),
        "nothing_kept": Sentence(
            "Each policy in question lost all that was needed, watched or probed."
        ),
        "only_idle_keeps": Sentence("The policies that kept the most did so by changing nothing."),
    }[recommendation.reason]


def on_search(search: Search, baseline: Score) -> Iterator[Sentence]:
    """Yield what the search for settings showed, apart from the settings that it found."""
    if fits(baseline, search.budget):
        yield Sentence("These conversations fit the budget uncut.")
    elif search.system_prompt >= search.budget:
        yield Sentence(
            "The system prompt and any tool definitions alone take {n} tokens.",
            n=search.system_prompt,
        )
    elif search.unfit:
        listed = "; ".join(map(str, search.unfit))
        yield Sentence("No setting was found that fits for: {policies}.", policies=listed)
        if search.largest_turn > search.budget:
            yield Sentence(
                "The largest turn alone takes {n} tokens, with any system prompt and tools.",
                n=search.largest_turn,
            )


def why_tests_fail(score: Score, budget: int | None) -> list[Sentence]:
    """Return why the tests of the exported policy will fail. It is empty if they will pass."""
    causes = []
    if score.failed:
        causes.append(Sentence("The policy fails a conversation."))
    if score.broken:
        causes.append(Sentence("The policy makes a valid call invalid."))
    if not score.has_checks:
        causes.append(Sentence("Nothing that they check depends on an earlier turn."))
    causes += shortfalls(score)
    if not fits(score, budget):
        causes.append(
            Sentence(
                "Its largest call has {n} tokens, and the budget is {budget}.",
                n=score.largest_prompt,
                budget=budget,
            )
        )
    return [Sentence("The exported tests will fail."), *causes] if causes else []
