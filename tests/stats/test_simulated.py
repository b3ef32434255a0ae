"""The promises about intervals and verdicts, on fewer trials than the documented figures."""

import numpy as np
import pytest
from scipy import stats
from support import simulation as sim
from support.simulation import corpus, graded, means, right_or_wrong

from kurabe.stats import anytime, exact, resample
from kurabe.stats.scores import Sums

KINDS = [(right_or_wrong, 1000), (graded, 60), (corpus, 40)]


@pytest.mark.parametrize("cases", [30, 100])
@pytest.mark.parametrize(("kind", "trials"), KINDS)
def test_intervals_cover(kind, trials, cases):
    assert sim.score_coverage(kind, cases, trials) >= 0.93
    assert sim.difference_coverage(kind, cases, trials) >= 0.93


@pytest.mark.parametrize("cases", [30, 100])
@pytest.mark.parametrize("labels", [2, 3])
def test_macro_f1_intervals_cover(labels, cases):
    assert sim.macro_coverage(labels, cases, 120) >= 0.93


@pytest.mark.parametrize("cases", [30, 100])
@pytest.mark.parametrize(("kind", "trials"), KINDS)
def test_equal_arms_are_seldom_declared_different(kind, trials, cases):
    assert sim.declared_different(kind, cases, [0.7, 0.7], trials) <= 0.05


@pytest.mark.parametrize("kind", [sim.own_ratio, sim.own_balanced])
def test_a_users_metric_holds_at_30_cases(kind):
    assert sim.score_coverage(kind, 30, 60) >= 0.93
    assert sim.difference_coverage(kind, 30, 30) >= 0.93
    assert sim.declared_different(kind, 30, [0.7, 0.7], 30) <= 0.05
    assert sim.declared_different(kind, 30, [0.3, 0.95], 10) >= 0.7


def test_a_users_metric_has_scipys_intervals_on_many_cases():
    def f1(hits, misses):
        return 2 * hits / (2 * hits + misses)

    def gap(*columns, axis):
        totals = [column.sum(axis) for column in columns]
        return f1(*totals[2:]) - f1(*totals[:2])

    columns = np.random.default_rng(0).poisson([[2], [1], [2.2], [1]], (4, 600))
    a, b = sim.counted(f1, *columns[:2]), sim.counted(f1, *columns[2:])
    alone = stats.bootstrap(
        columns[:2], lambda h, m, axis: f1(h.sum(axis), m.sum(axis)), paired=True, rng=0
    )
    paired = stats.bootstrap(columns, gap, paired=True, rng=0)
    assert resample.interval(a) == pytest.approx(tuple(alone.confidence_interval), abs=0.003)
    assert resample.difference(a, b)[:2] == pytest.approx(
        tuple(paired.confidence_interval), abs=0.005
    )


def test_a_users_metric_has_width_when_every_case_is_right():
    low, high = resample.interval(sim.counted(lambda a, b: a / (a + b), [1] * 30, [0] * 30))
    assert 0.8 < low <= exact.wilson(30, 30)[0] + 0.01 and high == 1


def test_more_arms_do_not_bring_more_false_alarms():
    assert sim.declared_different(right_or_wrong, 100, [0.7] * 5, 300) <= 0.05


@pytest.mark.parametrize(("kind", "trials"), KINDS[:2])
def test_a_20_point_gap_is_usually_found(kind, trials):
    assert sim.declared_different(kind, 100, [0.6, 0.8], trials // 2) >= 0.7


def test_resampling_right_or_wrong_scores_gives_the_exact_methods():
    exactly = stats.binomtest(24, 30).proportion_ci()
    assert resample.interval(means([1] * 24 + [0] * 6)) == pytest.approx(tuple(exactly), abs=0.02)
    a, b = means([1] * 3 + [0] * 27), means([0] * 3 + [1] * 9 + [0] * 18)
    assert resample.difference(a, b)[2] == pytest.approx(exact.mcnemar(3, 9), abs=0.02)


def test_constant_scores_still_have_width():
    low, high = resample.interval(means([0.5] * 30))
    assert low < 0.48 < 0.52 < high
    low, high, p = resample.difference(means([0.5] * 30), means([0.5] * 30))
    assert low < -0.05 < 0.05 < high and p == 1


def test_a_clear_graded_gap_has_a_p_small_enough_for_many_arms():
    scores = np.random.default_rng(0).uniform(0, 0.5, (2, 200))
    assert resample.difference(means(scores[0]), means(scores[1] + 0.4))[2] < 1e-9


def test_many_distinct_cases_give_the_usual_width():
    rng = np.random.default_rng(0)
    words = rng.uniform(1, 40, 20_000)
    right = words * rng.random(20_000)
    error = np.std(right - words / 2) / words.mean() / np.sqrt(20_000)
    low, high = resample.interval(Sums(np.arange(20_000), right, words))
    assert high - low == pytest.approx(2 * 1.96 * error, rel=0.06)


def test_a_confidence_sequence_holds_at_every_look_at_once():
    rng, missed = np.random.default_rng(0), 0
    for _ in range(40):
        right = np.cumsum(rng.random(400) < 0.8)
        bounds = [
            anytime.confidence_sequence(np.arange(2.0), np.array([n - right[n - 1], right[n - 1]]))
            for n in (5, 10, 20, 50, 100, 200, 400)
        ]
        missed += any(not low <= 0.8 <= high for low, high in bounds)
        assert bounds[-1][1] - bounds[-1][0] < 0.16
    assert missed <= 2


@pytest.mark.parametrize("anytime", [False, True])
def test_a_threshold_keeps_its_guarantee(anytime):
    found, broken = sim.thresholds(1000, 0.15, 200, anytime=anytime)
    assert found > 0.6 and broken <= 0.05
