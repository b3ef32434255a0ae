import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score
from support.cli import read_jsonl

from kurabe.stats.exact import wilson
from kurabe.stats.prediction_powered import Corrected, kappa


def corrected(judge, human, labelled, units=None):
    labels = np.full(len(human), np.nan)
    labels[labelled] = human[labelled]
    return Corrected.of(
        judge, labels, np.arange(len(human)) if units is None else units, len(human)
    )


def drawn(judge, human, labels, draws):
    """The share of intervals that hold the human mean, and their width over the labels' alone."""
    rng, held, widths = np.random.default_rng(0), 0, np.zeros(2)
    for _ in range(draws):
        some = rng.choice(len(human), labels, replace=False)
        low, high = corrected(judge, human, some).interval()
        held += low <= human.mean() <= high
        alone = 2 * 1.96 * human[some].std(ddof=1) / labels**0.5
        if set(human[some]) <= {0, 1}:
            alone = np.ptp(wilson(human[some].sum(), labels))
        widths += high - low, alone
    return held / draws, widths[0] / widths[1]


def test_the_estimate_is_the_regression_estimate():
    rng = np.random.default_rng(0)
    judge = rng.random(500)
    human = (0.2 + 0.6 * judge + rng.normal(0, 0.05, 500)).clip(0, 1)
    line = np.polyfit(judge[:60], human[:60], 1)
    assert corrected(judge, human, range(60)).value == pytest.approx(np.polyval(line, judge.mean()))


@pytest.mark.parametrize("right", [0, 12, 100, 200])
def test_a_judge_that_tells_nothing_leaves_wilsons_interval(right):
    human = (np.arange(1000) < right) * 1.0
    found = corrected(np.ones(1000), human, range(200)).interval()
    assert found == pytest.approx(wilson(right, 200), abs=0.004)


def test_a_judge_that_has_always_agreed_may_still_be_wrong_now_and_then():
    scores = np.arange(10_000) % 2 * 1.0
    low, high = corrected(scores, scores, range(30)).interval()
    assert 0.37 < low < 0.41 and 0.59 < high < 0.63


def test_kappa_is_scikit_learns():
    rng = np.random.default_rng(0)
    judge = rng.integers(0, 5, 200)
    human = (judge + rng.integers(-1, 3, 200)).clip(0, 4)
    weighted = cohen_kappa_score(judge, human, weights="quadratic")
    assert kappa(judge / 4, human / 4) == pytest.approx(weighted)
    assert kappa((judge > 1) * 1.0, (human > 1) * 1.0) == pytest.approx(
        cohen_kappa_score(judge > 1, human > 1)
    )
    assert kappa(np.ones(5), np.ones(5)) is None


@pytest.mark.parametrize("draws", [80, pytest.param(1000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("labelled", ["together", "apart", "in groups"])
def test_a_judge_that_favours_one_of_two_equal_arms_makes_no_false_verdict(labelled, draws):
    rng, false = np.random.default_rng(0), 0
    units = np.arange(600) // 5 if labelled == "in groups" else np.arange(600)
    for _ in range(draws):
        ease = rng.beta(2, 1, 600)[units]
        a, b = ((rng.random(600)[units] < ease) * 1.0 for _ in range(2))
        fair, fond = np.abs(a - (rng.random(600) < 0.05)), np.maximum(b, rng.random(600) < 0.5)
        some, others = (rng.choice(600, 30, replace=False) for _ in range(2))
        if labelled == "in groups":
            some = np.flatnonzero(np.isin(units, rng.choice(120, 20, replace=False)))
        of_b = corrected(fond, b, others if labelled == "apart" else some, units)
        gap = of_b.minus(corrected(fair, a, some, units))
        low, high = gap.interval()
        assert (gap.p_value() < 0.05) == (low > 0 or high < 0)
        false += not low <= 0 <= high
    assert false / draws <= 0.05 + 2 * (0.05 / draws) ** 0.5


@pytest.mark.parametrize("draws", [100, pytest.param(2000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", ["llmbar", "hanna_coherence"])
def test_intervals_hold_the_human_figure_and_are_narrower(shared_data, name, draws):
    rows = read_jsonl(shared_data / f"scored/{name}.jsonl")
    if name == "llmbar":  # How often the first output is the better, by GPT-4 in both orders.
        votes = [[{"1": 1, "2": 0}.get(vote, 0.5) for vote in row["GPT-4"]] for row in rows]
        judge, human = np.mean(votes, axis=1), np.array([row["label"] == 1 for row in rows]) * 1.0
    else:
        judge, human = (np.array([[r["chatgpt"], r["human"]] for r in rows]).T.clip(1, 5) - 1) / 4
    (few, _), (many, width) = (drawn(judge, human, labels, draws) for labels in (30, 100))
    print(f"{name}: held {few:.3f} of 30 and {many:.3f} of 100; width {width:.2f}")
    assert min(few, many) >= 0.93
    assert width < 0.95
