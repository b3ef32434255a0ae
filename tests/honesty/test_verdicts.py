"""A verdict or a recommendation claims no more than the records show."""

import numpy as np
import pytest
from support.runs import record, scored, summary_of

from kurabe.core.record import Spend


def recommendation(*spends):
    """For arms that agree on every case, given what each case cost each of them."""
    records = [
        record(position, arm, position % 2, spend=spend)
        for arm, column in enumerate(spends)
        for position, spend in enumerate(column)
    ]
    return summary_of(records, margin=0.2).recommendation


def timed(seconds):
    return [Spend(1, seconds=each, unpriced=1) for each in seconds]


@pytest.mark.parametrize(
    "slower",
    [[0.0002] * 40, [0.0016] * 40, [2.0] + [0.0001] * 39, [0.5] * 8 + [0.0001] * 32],
    ids=["twice as long", "too little to matter", "one stall", "warming up"],
)
def test_an_arm_is_not_called_fastest_on_a_timers_noise(slower):
    quick = timed([0.0001] * 40)
    for arms in ((timed(slower), quick), (quick, timed(slower))):
        choice = recommendation(*arms)
        assert choice.decided and "fastest" not in choice.sentence


def test_arms_of_equal_speed_are_seldom_told_apart():
    rng = np.random.default_rng(0)
    runs = [recommendation(*map(timed, rng.lognormal(0, 0.5, (2, 30)))) for _ in range(100)]
    assert sum("fastest" in each.sentence for each in runs) <= 5


def test_an_arm_that_is_really_faster_is_called_so():
    choice = recommendation(timed([0.02] * 30), timed([0.001] * 30))
    assert choice.arm == 1 and "fastest" in choice.sentence


@pytest.mark.parametrize(
    ("dollars", "claimed"), [((0, 0), False), ((1.001, 1), False), ((2, 1), True)]
)
def test_an_arm_is_called_cheapest_only_if_it_is(dollars, claimed):
    for cases in (10, 40):
        choice = recommendation(*([Spend(1, dollars=each)] * cases for each in dollars))
        assert ("cheapest" in choice.sentence) == claimed


def test_an_arm_does_not_win_by_crashing_on_most_cases():
    summary = summary_of(scored([1] * 20 + [None] * 80, [0] * 10 + [1] * 90))
    assert summary.winner is None and not summary.recommendation.decided
    assert "really ahead" not in summary.verdict[0] and "missing" in summary.verdict[1]


def test_a_few_errors_do_not_hide_a_clear_winner():
    summary = summary_of(scored([1] * 97 + [None] * 3, [0] * 30 + [1] * 70))
    assert summary.winner == 0 and summary.recommendation.decided


def test_a_run_that_stopped_after_a_tenth_of_its_cases_has_no_winner():
    summary = summary_of(scored([1] * 20, [0] * 10 + [1] * 10), cases=200, state="interrupted")
    assert summary.winner is None and not summary.recommendation.decided


def test_no_arm_is_recommended_when_all_score_nothing():
    assert not summary_of(scored([0] * 300, [0] * 300)).recommendation.decided


@pytest.mark.parametrize("scores", [([1], [0]), ([0.9], [0.1])])
def test_one_case_decides_nothing(scores):
    summary = summary_of(scored(*scores))
    assert summary.winner is None and not summary.recommendation.decided


def test_a_format_rate_is_not_counted_over_failures_alone():
    records = [record(0, 0, 1), record(1, 0, 0, status="unreadable", formatted=False)]
    assert "format_rate" not in summary_of(records).arms[0].metrics
