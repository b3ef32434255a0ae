from itertools import product

import numpy as np
import pytest
from scipy import optimize, stats

from kurabe.stats import exact
from kurabe.stats.exact import is_confident, is_decided


@pytest.mark.parametrize(("right", "cases"), [(0, 30), (1, 1), (30, 30), (95, 100), (7, 10**6)])
def test_wilson_matches_scipy(right, cases):
    expected = stats.binomtest(right, cases).proportion_ci(method="wilson")
    assert exact.wilson(right, cases) == pytest.approx(tuple(expected))


@pytest.mark.parametrize("wins", [(0, 5), (6, 0), (3, 4), (9, 9), (12, 30), (49_000, 50_000)])
def test_mcnemar_matches_scipy(wins):
    assert exact.mcnemar(*wins) == pytest.approx(stats.binomtest(wins[0], sum(wins)).pvalue)


def test_binomial_tail_matches_scipy():
    for most, trials, rate in product((-1, 0, 3, 40, 99), (0, 7, 100, 5000), (0.01, 0.3, 0.9)):
        expected = stats.binom.cdf(most, trials, rate)
        assert exact.binomial_tail(most, trials, rate) == pytest.approx(expected)


@pytest.mark.parametrize("table", [(0, 0, 30), (1, 0, 44), (3, 12, 100), (0, 9, 30)])
def test_tango_bounds_are_where_the_score_test_rejects(table):
    losses, wins, cases = table
    for gap in exact.tango(*table):

        def misfit(loss, gap=gap):
            shares = [loss, loss + gap, 1 - 2 * loss - gap]
            return -np.dot([losses, wins, cases - losses - wins], np.log(shares))

        bounds = (max(0, -gap), (1 - gap) / 2)
        loss = optimize.minimize_scalar(misfit, bounds=bounds, options={"xatol": 1e-10}).x
        z = (wins - losses - cases * gap) / np.sqrt(cases * (2 * loss + gap * (1 - gap)))
        assert abs(z) == pytest.approx(1.96, abs=1e-3)


def test_tango_has_width_at_the_extremes():
    for table in [(0, 0, 1), (0, 30, 30), (30, 0, 30), (0, 0, 10**6)]:
        low, high = exact.tango(*table)
        assert -1 <= low < high <= 1


def test_holm_steps_down_and_keeps_order():
    assert exact.holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


@pytest.mark.parametrize(("gap", "disagree"), [(0.05, 0.15), (0.02, 0.04), (0.2, 0.3)])
def test_the_cases_said_to_decide_do_so_about_four_times_in_five(gap, disagree):
    cases = exact.cases_to_decide(gap, disagree - gap**2, 1)
    shares = [(disagree - gap) / 2, (disagree + gap) / 2, 1 - disagree]
    tables = np.random.default_rng(0).multinomial(cases, shares, 1000).tolist()
    assert 0.75 < np.mean([exact.mcnemar(a, b) < 0.05 for a, b, _ in tables]) < 0.9


def test_a_vote_is_decided_exactly_when_nothing_can_change_it():
    for counts, remaining in product(product(range(5), repeat=2), range(1, 4)):
        winners = set()
        for rest in product(range(3), repeat=remaining):
            final = [count + rest.count(i) for i, count in enumerate((*counts, 0))]
            winners |= {i for i, count in enumerate(final) if count == max(final)}
        assert is_decided(counts, remaining) == (len(winners) == 1)
    assert not is_decided([], 1)


def test_a_confident_vote_follows_the_beta_posterior():
    for first, second in product(range(20), repeat=2):
        chance = stats.beta.sf(0.5, max(first, second) + 1, min(first, second) + 1)
        assert is_confident([second, 0, first]) == (chance >= 0.95)
    assert is_confident([4]) and not is_confident([3]) and not is_confident([])
