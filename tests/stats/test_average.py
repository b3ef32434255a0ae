"""The average across data sets, against SciPy and by seeded simulation."""

import numpy as np
import pytest
from scipy import stats

from kurabe.stats import resample
from kurabe.stats.average import average
from kurabe.stats.scores import Sums, value


def mean_of(columns):
    cases = [np.arange(len(column)) for column in columns]
    return average([(Sums(i, x.astype(float)), i) for i, x in zip(cases, columns, strict=True)])


def test_each_data_set_weighs_the_same_whatever_its_size_and_metric():
    corpus = Sums(np.arange(2), np.array([1.0, 8.0]), np.array([2.0, 8.0]))
    rate = Sums(np.arange(100), (np.arange(100) < 20).astype(float))
    assert value(average([(corpus, np.arange(2)), (rate, np.arange(100))])) == pytest.approx(0.55)


def test_the_interval_is_scipys_stratified_bootstrap():
    rng = np.random.default_rng(0)
    columns = [rng.random(200) < 0.8, rng.random(900) < 0.4, rng.beta(2, 2, 400)]
    theirs = stats.bootstrap(
        columns,
        lambda *each, axis: np.mean([x.mean(axis) for x in each], 0),
        method="percentile",
        n_resamples=4000,
        random_state=rng,
    )
    ours = resample.interval(mean_of(columns))
    assert ours == pytest.approx(tuple(theirs.confidence_interval), abs=0.003)


def test_the_paired_test_is_scipys_permutation_test():
    rng = np.random.default_rng(1)
    a = [rng.random(500) < 0.6, rng.random(1500) < 0.6]
    b = [np.where(rng.random(len(x)) < 0.5, rng.random(len(x)) < 0.64, x) for x in a]
    gaps = np.concatenate([(y * 1.0 - x) / len(x) for x, y in zip(a, b, strict=True)])
    theirs = stats.permutation_test(
        [gaps], np.sum, permutation_type="samples", n_resamples=3000, random_state=rng
    ).pvalue
    assert 0.01 < theirs < 0.3
    # The pseudo-cases that keep small samples safe make ours a little larger.
    ours = resample.difference(mean_of(a), mean_of(b))[2]
    assert 0 < stats.norm.isf(theirs / 2) - stats.norm.isf(ours / 2) < 0.3


@pytest.mark.parametrize("rates", [(0.5, 0.7, 0.9), (0.97, 0.97, 0.97), (0.95,) * 8])
def test_the_interval_covers_at_30_cases_a_data_set(rates):
    rng = np.random.default_rng(2)
    found = [resample.interval(mean_of([rng.random(30) < p for p in rates])) for _ in range(400)]
    assert np.mean([low <= np.mean(rates) <= high for low, high in found]) >= 0.95


def test_arms_that_are_equal_on_average_seldom_get_a_winner():
    rng = np.random.default_rng(3)

    def arm(*rates):
        return mean_of([rng.random(30) < p for p in rates])

    found = [resample.difference(arm(0.8, 0.5, 0.6), arm(0.5, 0.8, 0.6))[2] for _ in range(300)]
    assert np.mean(np.array(found) < 0.05) < 0.05


def test_the_interval_covers_with_ten_uneven_groups_a_data_set():
    rng = np.random.default_rng(4)

    def part():
        units = np.arange(10).repeat(rng.choice([1, 2, 5, 20], 10))
        right = rng.random(len(units)) < rng.beta(0.8, 0.2, 10)[units]
        return Sums(np.arange(len(units)), right.astype(float)), units

    found = [resample.interval(average([part() for _ in range(8)])) for _ in range(300)]
    assert np.mean([low <= 0.8 <= high for low, high in found]) >= 0.95


def test_copies_of_a_case_in_one_group_add_no_certainty():
    scores = (np.arange(30) % 3 > 0).astype(float)
    copies = Sums(np.arange(150), scores.repeat(5)), np.arange(30).repeat(5)
    alone = resample.interval(mean_of([scores, scores]))
    assert resample.interval(average([copies, copies])) == pytest.approx(alone, abs=0.01)
