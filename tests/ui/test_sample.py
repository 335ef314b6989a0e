from concurrent.futures import ThreadPoolExecutor

from threadglass.ui.compare.choices import _sample_comparison


def test_visitors_who_come_together_share_one_replay_of_the_sample():
    _sample_comparison.cache_clear()
    with ThreadPoolExecutor(3) as visitors:
        first, *others = visitors.map(_sample_comparison, ["en"] * 3, [True] * 3)
    assert first.scores
    assert all(other is first for other in others)
