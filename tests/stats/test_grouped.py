"""Grouped and stratified statistics, against SciPy, closed forms and seeded simulation."""

import numpy as np
import pytest
from scipy import stats
from support import grouped_simulation as sim

from kurabe.analysis.inference import Inference
from kurabe.stats.scores import Stratified

SETTINGS = [(10, "equal"), (40, "equal"), (10, "unequal"), (40, "unequal")]


@pytest.mark.parametrize("count", [800, 3000])
def test_many_groups_agree_with_scipys_bootstrap_of_their_totals(count):
    rng = np.random.default_rng(0)
    groups, table = sim.grouped(rng, count, "unequal", [0.6, 0.7])
    a, b = (sim.as_rate(rng, column) for column in table.T)
    inference = Inference(groups=groups)
    for found, values in (
        (inference.estimate(a), a.top),
        (inference.compare(0, 1, a, b), b.top - a.top),
    ):
        theirs = stats.bootstrap(
            (np.bincount(groups, values), np.bincount(groups)),
            lambda top, bottom, axis: top.sum(axis) / bottom.sum(axis),
            paired=True,
            n_resamples=2000,
            method="percentile",
            rng=rng,
        ).confidence_interval
        near = 0.12 * (theirs.high - theirs.low)
        assert (found.low, found.high) == pytest.approx(tuple(theirs), abs=near)


def test_groups_whose_cases_all_agree_get_the_exact_interval_of_one_case_each():
    right = np.repeat([1.0] * 24 + [0.0] * 6, 7)
    found = Inference(groups=np.arange(210) // 7).estimate(sim.as_rate(None, right))
    exactly = stats.binomtest(24, 30).proportion_ci()
    assert (found.low, found.high) == pytest.approx(tuple(exactly), abs=0.02)


def test_a_mean_over_subjects_has_the_stratified_standard_error():
    rng = np.random.default_rng(0)
    parts = [rng.random(size) < rate for size, rate in ((200, 0.1), (900, 0.9), (400, 0.5)) * 2]
    subjects = np.repeat(np.arange(6), list(map(len, parts)))
    found = Inference().estimate(Stratified.of(np.arange(3000), np.hstack(parts) * 1.0, subjects))
    error = np.linalg.norm([stats.sem(part * 1.0) for part in parts]) / 6
    assert found.value == pytest.approx(np.mean([part.mean() for part in parts]))
    assert found.high - found.low == pytest.approx(2 * 1.96 * error, rel=0.12)


@pytest.mark.parametrize("setting", SETTINGS)
def test_grouped_intervals_hold_and_equal_arms_stay_undecided(setting):
    assert sim.score_coverage(*setting, 150) >= 0.94
    assert sim.score_coverage(*setting, 150, ignore=True) < 0.7
    assert sim.comparisons(*setting, [0.7, 0.7], 100)[1] < 0.05
    assert sim.comparisons(*setting, [0.7, 0.7], 100, ignore=True)[1] > 0.25


@pytest.mark.parametrize("kind", [sim.as_corpus, sim.as_macro, sim.as_own])
def test_every_kind_of_score_holds(kind):
    assert sim.score_coverage(20, "unequal", 100, kind) >= 0.94


@pytest.mark.parametrize("sizes", sim.SIZES)
def test_a_race_of_equal_arms_has_no_winner(sizes):
    assert sim.races(60, sizes, [0.7, 0.7], 0, 150)[0] < 0.05
    assert sim.races(20, sizes, [0.7, 0.7], 0, 40, ignore=True)[0] > 0.1


@pytest.mark.parametrize("sizes", sim.SIZES)
def test_a_race_finds_a_gap_and_shows_closeness(sizes):
    assert sim.races(800, sizes, [0.6, 0.85], 0.1, 10) == (1, 0)
    assert sim.races(3000, sizes, [0.9, 0.9], 0.15, 60)[1] > 0.9


def test_a_threshold_keeps_its_guarantee():
    assert sim.thresholds(300, 60)[1] < 0.05 < sim.thresholds(300, 60, ignore=True)[1]


@pytest.mark.parametrize("sizes", [[1, 2, 3, 8] * 5, [2, 200]])
def test_a_mean_over_small_subjects_holds(sizes):
    covered, different = sim.subject_means(sizes, 80)
    assert covered >= 0.93
    assert different < 0.05
