"""Races, noise, sweeps and the recommendation."""

import numpy as np
import pytest
from support.runs import LABELLED, record, scored, summary_of, task_with
from support.simulation import right_or_wrong

from kurabe.core.record import Spend
from kurabe.core.run import ArmInfo
from kurabe.scoring.base import Ratio
from kurabe.stats.exact import wilson
from kurabe.stats.race import Race


def costing(columns, spends):
    return [
        record(position, arm, score, spend=spends[arm])
        for arm, scores in enumerate(columns)
        for position, score in enumerate(scores)
    ]


def priced(*dollars):
    return [Spend(1, seconds=1 / each, dollars=each) for each in dollars]


def raced(rates, margin=0.02, cases=1000, task=LABELLED):
    race, records, spends = Race(len(rates), margin=margin), [], priced(3, 2, 1)
    for position, row in enumerate(right_or_wrong(np.random.default_rng(0), cases, rates)):
        for arm in race.alive:
            counts = {"right": row[arm], "all": 1}
            fields = {"expected": "a", "answer": "ba"[int(row[arm])], "counts": counts}
            records.append(record(position, arm, row[arm], spend=spends[arm], **fields))
        race.update({arm: row[arm] for arm in race.alive})
        if race.finished:
            break
    return summary_of(records, task=task, race=race.log(), margin=margin, cases=cases)


def test_a_race_shows_only_what_stays_true_after_stopping():
    summary = raced([0.4, 0.9, 0.7])
    assert [arm.eliminated for arm in summary.arms] == [True, False, True]
    assert summary.arms[0].cases == summary.race.drops[0].after_cases < summary.arms[1].cases
    assert summary.anytime_valid and summary.winner == summary.recommendation.arm == 1
    score = summary.arms[1].metrics["accuracy"]
    assert score.low < wilson(score.value * score.cases, score.cases)[0] - 0.02
    assert summary.arms[1].metrics["f1_macro"].low is None
    assert {pair.method for pair in summary.comparisons} == {"anytime-valid"}
    assert summary.verdict[0].startswith("B won the race") and not summary.warnings


def test_a_race_on_a_corpus_score_is_judged_by_what_it_raced_on():
    summary = raced([0.4, 0.9], task=task_with(Ratio("f1", {"right": 1}, {"all": 1})))
    assert (summary.metric, summary.metric_names) == ("mean_score", ["mean_score", "f1"])


def test_a_race_that_ends_close_recommends_the_cheapest_left():
    summary = raced([0.9, 0.9, 0.3], margin=0.1)
    assert summary.verdict == ["The race showed A and B to be within 10 points of each other."]
    assert (summary.winner, summary.recommendation.arm) == (None, 1)


def test_a_race_that_runs_out_of_cases_is_undecided():
    summary = raced([0.7, 0.7], cases=50)
    assert summary.winner is None and not summary.recommendation.decided
    assert any("before reaching a decision" in note for note in summary.race_notes)


def test_the_cheapest_arm_within_the_margin_is_recommended():
    best = [1] * 900 + [0] * 100
    columns = [best, [0] * 2 + best[2:], [0] * 200 + best[200:], [0] * 90 + best[90:]]
    summary = summary_of(costing(columns, priced(9, 3, 1, 5)))
    assert (summary.leader, summary.recommendation.arm) == (0, 1)
    assert "cheapest" in summary.recommendation.sentence and summary.cost_unit == "dollars"
    assert [(point.arm, point.efficient) for point in summary.frontier] == [
        (2, True),
        (1, True),
        (3, False),
        (0, True),
    ]


def test_equal_scores_on_few_cases_do_not_show_an_arm_to_be_within_the_margin():
    summary = summary_of(costing([[1, 0] * 15] * 2, priced(9, 1)))
    assert (summary.recommendation.arm, summary.recommendation.decided) == (1, False)


def test_cheap_arms_a_whole_margin_behind_are_seldom_recommended():
    rng, wrong = np.random.default_rng(0), 0
    for _ in range(150):
        columns = right_or_wrong(rng, 150, [0.9, 0.8, 0.8, 0.8, 0.8]).T.tolist()
        choice = summary_of(costing(columns, priced(9, 1, 1, 1, 1)), margin=0.1).recommendation
        wrong += choice.decided and choice.arm != 0
    assert wrong <= 0.07 * 150


def test_one_unpriced_arm_makes_time_the_cost():
    spends = [*priced(9, 1), Spend(1, seconds=5, unpriced=1)]
    summary = summary_of(costing([[1, 0] * 500] * 3, spends))
    assert (summary.cost_unit, summary.recommendation.arm) == ("seconds", 0)


def test_an_arm_that_missed_the_hard_cases_does_not_lead_for_it():
    summary = summary_of(scored([1] * 18 + [0] * 2 + [None] * 20, [1] * 20 + [0] * 20))
    assert summary.leader == 1


def test_a_noisy_arm_meets_only_its_twin_and_cannot_win():
    arms = [ArmInfo("m", "zero", noise="emoji"), ArmInfo("m", "zero"), ArmInfo("m", "cot")]
    records = [
        record(n, arm, n < right, formatted=arm > 0)
        for arm, right in enumerate((40, 20, 19))
        for n in range(40)
    ]
    summary = summary_of(records, arms)
    assert [(pair.a, pair.b, pair.kind, pair.verdict) for pair in summary.comparisons] == [
        (0, 1, "noise", "worse"),
        (1, 2, "arms", "undecided"),
    ]
    (effect,) = summary.noise
    assert (effect.score.difference, effect.format_rate.difference) == (0.5, -1)
    assert summary.leader == 1


def test_a_sweep_over_examples_is_a_learning_curve():
    arms = ["few(12, pick=nearest)", "zero", "few(2, pick=nearest)", "few(5)", "cot"]
    arms += ["cot(shots=1)", "cot(shots=4)"]
    curves = summary_of(scored(*[[1, 0]] * 7), arms).learning_curves
    assert {curve.name: [(p.size, p.arm) for p in curve.points] for curve in curves} == {
        "few(k, pick=nearest)": [(0, 1), (2, 2), (12, 0)],
        "cot(shots=k)": [(0, 4), (1, 5), (4, 6)],
    }


@pytest.mark.parametrize(("rival", "said"), [(7, "depends on the draw"), (5, "Every draw")])
def test_draws_of_examples_show_a_lucky_win(rival, said):
    columns = [[n < right for n in range(10)] for right in (9, 6, rival)]
    (spread,) = summary_of(scored(*columns), ["few(5)", "few(5, draw=2)", "zero"]).draws
    assert (spread.name, spread.lowest, spread.highest) == ("few(5)", 0.6, 0.9)
    assert said in spread.sentence


def test_an_arms_structure_comes_from_its_tree_and_not_its_name():
    def arm(name, k):
        return ArmInfo("m", name, tree={"name": "few", "arguments": {"k": k}})

    (curve,) = summary_of(scored([1], [1]), [arm("short", 1), arm("long", 8)]).learning_curves
    assert [point.size for point in curve.points] == [1, 8]
    own = [ArmInfo("m", f"few({n})", tree={"name": "own", "arguments": {"n": n}}) for n in (1, 2)]
    assert not summary_of(scored([1], [1]), own).learning_curves


def test_an_arm_chosen_among_tied_leaders_is_related_to_the_one_in_the_verdict():
    arms = [ArmInfo("python:z", "zero"), ArmInfo("python:a", "zero")]
    summary = summary_of(costing([[1, 0, 1]] * 2, priced(1, 1)), arms)
    assert summary.verdict[0].startswith("python:z cannot be told apart")
    assert summary.recommendation.sentence.endswith("python:a shares the lead with python:z.")
