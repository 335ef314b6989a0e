from concurrent.futures import ThreadPoolExecutor

from threadglass.ui.compare.choices import _sample_results


def test_visitors_who_come_together_share_one_replay_of_the_sample():
    _sample_results.cache_clear()
    with ThreadPoolExecutor(3) as visitors:
        first, *others = visitors.map(_sample_results, ["en"] * 3, [True] * 3)
    assert first.scores
    assert all(other is first for other in others)
