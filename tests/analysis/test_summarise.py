import json
import random

import msgspec
import numpy as np
import pytest
from sklearn import metrics as sk
from support.runs import LABELLED, labelled, record, scored, summary_of, task_with

from kurabe.analysis.summary import Summary
from kurabe.core.record import Spend
from kurabe.core.run import ArmInfo
from kurabe.scoring.base import Macro, Mean, Rate, Ratio
from kurabe.stats.exact import mcnemar, wilson

F1 = Ratio("f1", {"right": 2}, {"gold": 1, "system": 1})


def test_the_published_imdb_matrices_name_no_winner():
    gold = ["neg"] * 60 + ["pos"] * 40
    records = []
    for arm, wrong in enumerate((5, 4, 7)):
        records += labelled(arm, gold, ["pos"] * wrong + ["neg"] * (61 - wrong) + ["pos"] * 39)
    summary = summary_of(records, task=task_with(*LABELLED.metrics(), labels=("neg", "pos")))
    assert [round(arm.metrics["f1_macro"].value, 4) for arm in summary.arms] == [
        0.9384,
        0.9485,
        0.9184,
    ]
    assert summary.arms[0].confusion.counts == [[55, 5, 0], [1, 39, 0]]
    assert {pair.verdict for pair in summary.comparisons} == {"undecided"}
    assert (summary.leader, summary.winner, summary.recommendation.decided) == (1, None, False)
    assert summary.verdict[0] == "B cannot be told apart from A or C."
    assert "Undecided is not equal" in summary.verdict[1]
    assert "ceiling" in summary.warnings[0]


@pytest.mark.parametrize("seed", range(5))
def test_macro_and_label_scores_match_scikit_learn(seed):
    rng = random.Random(seed)
    gold = rng.choices("abcd", k=40)
    answers = [rng.choice([each, each, "a", "e", None]) if each != "d" else "b" for each in gold]
    arm = summary_of(labelled(0, gold, answers), task=LABELLED).arms[0]
    names, given = [each.label for each in arm.labels], [each or "none" for each in answers]
    assert sorted(names) == sorted({*gold, *answers} - {None})
    each = sk.precision_recall_fscore_support(gold, given, labels=names, zero_division=0)
    for of, expected in zip(("precision", "recall", "f1"), each, strict=False):
        assert arm.metrics[f"{of}_macro"].value == pytest.approx(expected.mean())
        found = [getattr(label, of) for label in arm.labels]
        assert [score.value if score else 0 for score in found] == pytest.approx(expected)
    matrix = sk.confusion_matrix(gold, given, labels=[*names, "none"])
    assert arm.confusion.counts == matrix[:-1].tolist()


def test_the_json_has_the_documented_keys():
    summary = summary_of(scored([0] * 10 + [1] * 20, [1] * 30, formatted=True))
    data = json.loads(msgspec.json.encode(summary))
    assert (data["version"], data["run"], data["task"]) == (1, "r1", "made-up")
    arm, pair = data["arms"][1], data["comparisons"][0]
    assert (arm["model"], arm["strategy"], arm["cases"]) == ("openai:m", "B", 30)
    assert arm["eliminated"] is False
    assert list(arm["counts"]) == ["answered", "unreadable", "truncated", "unfinished", "error"]
    assert arm["metrics"]["format_rate"].keys() >= {"value", "low", "high"}
    assert (pair["a"], pair["b"], pair["verdict"]) == (0, 1, "better")
    assert pair["low"] < pair["difference"] == pytest.approx(1 / 3)
    assert pair["p"] == pair["p_adjusted"] == pytest.approx(2 / 2**10)


def test_errors_have_no_score_and_pairs_use_shared_cases():
    summary = summary_of(scored([None] * 10 + [1] * 15 + [0] * 15, [0] * 10 + [1] * 30))
    arm, pair = summary.arms[0], summary.comparisons[0]
    assert (arm.cases, arm.counts["error"], arm.metrics["accuracy"].cases) == (40, 10, 30)
    assert arm.metrics["accuracy"].value == 0.5
    assert arm.error_range == (15 / 40, 25 / 40)
    assert (pair.cases, pair.difference, pair.p) == (30, 0.5, mcnemar(0, 15))
    assert "37.5% to 62.5%" in summary.warnings[0]


def test_an_arm_of_errors_has_no_score_and_does_not_lose():
    summary = summary_of(scored([None] * 30, [1] * 30), task=LABELLED)
    assert summary.arms[0].metrics == {}
    assert (summary.comparisons[0].difference, summary.comparisons[0].verdict) == (
        None,
        "undecided",
    )
    assert summary.winner is None and summary.recommendation is None
    assert "no other arm has a score" in summary.verdict[0]


def test_a_run_with_no_records_has_no_verdict():
    summary = summary_of([], ["zero", "cot"], task=LABELLED, cases=10)
    assert summary.verdict == ["No case was scored, so there is no verdict."]
    assert "0 of 10 cases" in summary.warnings[0]


def test_a_case_counts_once_however_many_repeats():
    once = scored([1] * 20 + [0] * 10, [1] * 24 + [0] * 6, expected="a", answer="a")
    many = [msgspec.structs.replace(each, repeat=n) for each in once for n in range(5)]
    single, repeated = (summary_of(records, task=LABELLED) for records in (once, many))
    assert repeated.comparisons == single.comparisons
    assert repeated.arms[0].metrics["accuracy"] == single.arms[0].metrics["accuracy"]
    assert repeated.arms[0].labels[0].recall.low == pytest.approx(wilson(30, 30)[0])
    assert (repeated.arms[0].counts["answered"], repeated.arms[0].flaky) == (150, [])


def test_flaky_cases_are_named_and_an_error_is_not_flakiness():
    repeats = [[1, 1, 1], [1, 0, 1], [1, None, 1], [0, 0, 0]]
    records = [
        record(case, 0, score, repeat=n)
        for case, scores in enumerate(repeats)
        for n, score in enumerate(scores)
    ]
    arm = summary_of(records).arms[0]
    assert [(case.id, case.scores) for case in arm.flaky] == [("case-1", [1, 0, 1])]
    assert arm.metrics["accuracy"].value == pytest.approx((1 + 2 / 3 + 1) / 4)
    assert arm.error_range == pytest.approx((7 / 12, 8 / 12))


def test_the_verdict_follows_the_adjusted_p():
    weak = [0] * 6 + [1] * 44
    assert summary_of(scored(weak, [1] * 50)).winner == 1
    pair = summary_of(scored(weak, [1] * 50, weak)).comparisons[0]
    assert pair.p < 0.05 < pair.p_adjusted
    assert pair.verdict == "undecided" and pair.cases_needed > 50


def test_counts_that_a_record_lacks_leave_it_out_of_a_rate_and_add_nothing_to_a_ratio():
    task = task_with(F1, Ratio("precision", {"right": 1}, {"system": 1}), Rate("made_up", "lie"))
    records = [
        record(0, 0, 0.8, counts={"right": 8, "gold": 10, "system": 10, "lie": 1}, formatted=True),
        record(1, 0, 0, counts={"gold": 30}),
        record(0, 1, 0, counts={"gold": 10}),
    ]
    first, second = (arm.metrics for arm in summary_of(records, task=task).arms)
    assert {name: (each.value, each.cases) for name, each in first.items()} == {
        "f1": (16 / 50, 2),
        "precision": (0.8, 2),
        "made_up": (1, 1),
        "format_rate": (1, 1),
    }
    assert list(second) == ["f1"]


def test_arms_can_be_compared_on_a_macro_score():
    gold = list("abc" * 30)
    records = labelled(0, gold, gold[:45] + ["a"] * 45) + labelled(1, gold, gold)[:-6]
    pair = summary_of(records, task=task_with(Macro("f1_macro", "f1"))).comparisons[0]
    expected = 1 - sk.f1_score(gold[:84], gold[:45] + ["a"] * 39, average="macro")
    assert (pair.difference, pair.verdict) == (pytest.approx(expected), "better")


def test_every_axis_of_tags_is_scored():
    records = [
        record(n, 0, n < 5, tags={"id": str(n), **({"half": "ab"[n % 2]} if n < 20 else {})})
        for n in range(300)
    ]
    summary = summary_of(records)
    tags = summary.arms[0].tags
    assert [(tag.value, tag.passed, tag.score.cases) for tag in tags] == [
        ("a", 3, 10),
        ("b", 2, 10),
    ]
    assert (tags[0].score.low, tags[0].score.high) == wilson(3, 10)
    assert "'id'" in summary.warnings[-1]


def test_an_arm_not_shown_to_beat_the_baseline_is_named():
    floor = [1, 0] * 20
    summary = summary_of(scored(floor, [1] * 40), baseline=("always yes", iter(scored(floor))))
    assert summary.baseline.metrics["accuracy"].value == 0.5
    assert summary.warnings == ["A is not shown to beat the baseline (always yes)."]


def test_unknown_spending_stays_unknown():
    spends = [Spend(2, 10, 5, 1.0, 0.5), Spend(1, seconds=1, unpriced=1, uncounted=1), None]
    records = [record(n, arm, 1, spend=each) for n in range(4) for arm, each in enumerate(spends)]
    known, unknown, elsewhere = summary_of(records).arms
    assert (known.spend.dollars, known.spend_per_case.calls) == (2, 2)
    assert (unknown.spend.dollars, unknown.spend.input_tokens, elsewhere.spend) == (None,) * 3


@pytest.mark.parametrize(
    ("arms", "names", "shared"),
    [
        ([("m", "zero")], ["zero"], "m"),
        ([("hf:O/a", "zero"), ("hf:O/b", "zero")], ["a", "b"], "zero"),
        ([("m", "cot", "a.txt"), ("m", "cot")], ["a.txt", "built-in prompt"], "m, cot"),
        ([("m", "zero"), ("m", "zero", None, "typos")], ["zero", "zero +typos"], "m"),
        ([("p.jsonl", ""), ("p.jsonl", "")], ["p.jsonl #0", "p.jsonl #1"], ""),
    ],
)
def test_names_hold_only_what_differs(arms, names, shared):
    summary = summary_of([], [ArmInfo(*arm) for arm in arms])
    assert ([arm.name for arm in summary.arms], summary.shared) == (names, shared)


@pytest.mark.parametrize("seed", range(40))
def test_any_small_run_gives_finite_figures_that_survive_storage(seed):
    rng = random.Random(seed)
    task = rng.choice([LABELLED, task_with(Mean("reward")), task_with(F1)])
    choices = rng.choice([[0], [1], [0.5], [None], [0, 1, None], [0, 0.3, 1, None]])
    records = [
        record(
            case,
            arm,
            score := rng.choice(choices),
            repeat=repeat,
            expected="a",
            answer=rng.choice("ab"),
            counts={"right": score, "gold": 1, "system": 1} if score else {},
            confidence=rng.choice([0.5, 1.0, None]),
            confidence_source="vote",
            tags={"kind": rng.choice("xy")},
        )
        for case in range(rng.choice([1, 2, 6]))
        for arm in range(3)
        for repeat in range(rng.choice([0, 1, 1, 2]))
    ]
    with np.errstate(invalid="raise", divide="raise"):
        summary = summary_of(records, "ABC", task, target_error=0.1)
    json.dumps(msgspec.to_builtins(summary), allow_nan=False)
    assert msgspec.json.decode(msgspec.json.encode(summary), type=Summary) == summary
    for score in (each for arm in summary.arms for each in arm.metrics.values()):
        assert 0 <= score.low <= score.value <= score.high <= 1 and score.low < score.high
    for pair in summary.comparisons:
        assert -1 <= pair.low <= (pair.difference or 0) <= pair.high <= 1 and pair.low < pair.high
