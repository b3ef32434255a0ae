"""`--group` and `subject_mean`, from the files to the verdict."""

import json

import pytest
from msgspec.structs import replace
from support.cli import kurabe as cli
from support.runs import LABELLED, PLAIN, labelled, record, summary_of

import kurabe
from kurabe.core.record import Spend
from kurabe.scoring.base import SUBJECT_MEAN

PASSAGE = "Passage {} tells at some length of a river, a town, and the people who live there. " * 2


def cases(groups=20, size=10):
    return [
        {
            "id": f"{g}-{n}",
            "passage": PASSAGE.format(g, g),
            "question": f"{g} {n}",
            "label": "yes" if n % 2 else "no",
            "doc_id": g,
        }
        for g in range(groups)
        for n in range(size)
    ]


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def replies(path, rows, wrong_groups):
    other = {"yes": "no", "no": "yes"}
    answers = (other[r["label"]] if r["doc_id"] in wrong_groups else r["label"] for r in rows)
    return write(path, [{"id": r["id"], "output": a} for r, a in zip(rows, answers, strict=True)])


def scored(tmp_path, wrong, *flags, groups=20):
    rows = cases(groups)
    files = [replies(tmp_path / f"p{n}.jsonl", rows, each) for n, each in enumerate(wrong)]
    preds = [part for file in files for part in ("--pred", file)]
    return cli("score", write(tmp_path / "cases.jsonl", rows), *preds, *flags)


@pytest.mark.parametrize("column", ["passage", "doc_id"])
def test_three_lucky_passages_make_no_winner(tmp_path, column):
    wrong = [range(5), range(2)]
    plain = scored(tmp_path, wrong, "--json").json
    grouped = scored(tmp_path, wrong, "--json", "--group", column).json
    assert (plain["winner"], plain["groups"]) == (1, None)
    assert "add `--group passage`" in " ".join(plain["notes"])
    assert (grouped["winner"], grouped["groups"]) == (None, 20)
    assert "--group" not in " ".join(grouped["notes"])
    (pair,) = grouped["comparisons"]
    assert pair["p"] == pytest.approx(0.25, abs=0.03)  # The sign test of three groups.
    assert (pair["method"], pair["groups"]) == ("cluster bootstrap", 20)
    assert pair["cases_needed"] > 500
    assert "groups like these" in grouped["verdict"][1]
    for name, before in plain["arms"][0]["metrics"].items():
        after = grouped["arms"][0]["metrics"][name]
        assert after["value"] == pytest.approx(before["value"])
        assert after["high"] - after["low"] > 2 * (before["high"] - before["low"])
    before, after = (each["arms"][0]["labels"][0] for each in (plain, grouped))
    for measure in ("precision", "recall", "f1"):
        assert after[measure]["value"] == pytest.approx(before[measure]["value"])
        assert after[measure]["low"] < before[measure]["low"] - 0.08
    assert plain["arms"][0]["against_baseline"]["p"] < 1e-4
    assert grouped["arms"][0]["against_baseline"]["p"] > 0.01


def test_a_lead_on_many_groups_is_found(tmp_path):
    ran = scored(tmp_path, [range(12), range(2)], "--group", "passage")
    assert "really ahead" in ran.out
    assert "20 groups" in ran.out


def test_too_few_groups_decide_nothing(tmp_path):
    summary = scored(tmp_path, [range(9), ()], "--group", "doc_id", "--json", groups=9).json
    assert summary["winner"] is None
    assert not summary["recommendation"]["decided"]
    assert summary["comparisons"][0]["cases_needed"] is None
    assert "only 9 groups" in summary["warnings"][0]


def test_a_stored_run_is_grouped_anew(tmp_path):
    run = scored(tmp_path, [range(5), range(2)], "--json").json["run"]
    again = cli("score", run, "--group", "doc_id", "--json").json
    assert (again["groups"], again["winner"]) == (20, None)
    assert cli("score", again["run"], "--json").json["groups"] == 20
    assert "no column 'doc'" in cli("score", run, "--group", "doc").err


def test_bad_columns_are_named(tmp_path):
    assert "cases.jsonl has no column 'pasage'" in scored(tmp_path, [()], "--group", "pasage").err
    rows = cases()
    rows[6]["doc_id"] = None
    ran = cli(
        "score",
        write(tmp_path / "c.jsonl", rows),
        "--pred",
        tmp_path / "p0.jsonl",
        "--group",
        "doc_id",
    )
    assert "c.jsonl, line 7: the group ('doc_id') is empty" in ran.err
    assert "needs --subject" in scored(tmp_path, [()], "--metric", "subject_mean").err


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_a_diff_and_a_gate_count_groups(tmp_path, suffix):
    def saved(name, wrong, *flags, groups=20):
        path = tmp_path / f"{name}.{suffix}"
        return path, scored(tmp_path, [wrong], "--out", path, "--json", *flags, groups=groups).json

    def gate(old, new):
        return cli("diff", old, new, "--gate", "significant")

    group = ("--group", "passage")
    (plain, _), (old, was) = saved("plain", ()), saved("old", (), *group)
    new, now = saved("new", range(3), *group)
    assert gate(plain, saved("fell", range(3))[0]).code == 1
    for sides in ((old, new), (plain, new), (was["run"], now["run"])):
        ran = gate(*sides)
        assert ran.code == 0
        assert "20 groups" in ran.out
    assert gate(old, saved("far", range(10), *group)[0]).code == 1
    few = gate(old, saved("few", range(7), *group, groups=8)[0])
    assert few.code == 3
    assert "8 groups" in few.out


seen = []


def always(prompt):
    seen.append(prompt)
    return "yes"


def test_grouping_changes_no_prompt_and_no_hash():
    found = []
    for options in ({}, {"group": "passage"}):
        seen.clear()
        rows = list(
            kurabe.run(cases(), models=[always], strategies=["zero"], limit=30, **options).rows()
        )
        found.append((sorted(seen), [(r["id"], r["case_hash"]) for r in rows]))
        assert all(("group" in row) == bool(options) for row in rows)
    assert found[0] == found[1]
    assert len(seen) == 30


def test_each_source_has_its_own_groups(tmp_path):
    files = [write(tmp_path / f"{name}.jsonl", cases(6, 2)) for name in "ab"]
    options = {"models": [always], "strategies": ["zero"]}
    assert kurabe.run(files, group="doc_id", **options).summary.groups == 12
    data = [{"path": str(files[0]), "group": "doc_id"}, str(files[1])]
    (tmp_path / "e.yaml").write_text(json.dumps({"data": data}))
    assert kurabe.run(tmp_path / "e.yaml", **options).summary.groups == 6 + 12


def right(question, passage):
    return "yes" if int(question.split()[1]) % 2 else "no"


def wrong_on_some(question, passage):
    return "maybe" if int(question.split()[0]) % 4 else right(question, passage)


def test_a_race_takes_whole_groups():
    rows = [row for row in cases(80, 4) if row["doc_id"] % 3 or row["id"][-1] < "2"]
    rows.sort(key=lambda row: row["id"][-1])
    options = {"models": [right, wrong_on_some], "strategies": ["zero"], "race": True}
    result = kurabe.run(rows, group="doc_id", repeats=2, **options)
    summary, ran = result.summary, {row["id"] for row in result.rows()}
    met = {int(row["group"]) for row in result.rows()}
    assert ran == {row["id"] for row in rows if row["doc_id"] in met}
    assert 10 <= summary.groups == len(met) < 80
    assert (summary.winner, summary.comparisons[0].verdict) == (0, "worse")
    assert summary.race.cases > 2 * kurabe.run(rows, **options).summary.race.cases
    assert kurabe.run(cases(9, 4), group="doc_id", **options).summary.race.ended is None


def in_groups(records, size=10):
    return [replace(each, group=f"g{each.position // size}") for each in records]


def test_tags_and_errors_keep_to_groups():
    scores = [None if p % 7 == 0 else p // 10 % 2 for p in range(200)]
    records = [record(p, 0, score, tags={"half": str(p < 100)}) for p, score in enumerate(scores)]
    plain, grouped = (summary_of(each).arms[0] for each in (records, in_groups(records)))
    assert grouped.tags[0].score.value == pytest.approx(plain.tags[0].score.value)
    assert grouped.tags[0].score.low < 0.25 < 0.35 < plain.tags[0].score.low


def test_a_label_that_is_never_answered_has_no_precision():
    records = in_groups(labelled(0, ["a", "b"] * 60, ["a", None] * 60))
    label = summary_of(records, task=LABELLED).arms[0].labels[1]
    assert (label.precision, label.recall.value, label.f1.value) == (None, 0, 0)


def test_a_threshold_needs_enough_groups():
    def threshold(count, size=None):
        records = [record(p, 0, 1, confidence=0.9, confidence_source="vote") for p in range(count)]
        records = in_groups(records, size) if size else records
        return summary_of(records, target_error=0.05).arms[0].threshold

    assert threshold(300).value == threshold(3000, 10).value == 0.9
    assert threshold(300, 10).value is None
    assert threshold(300, 10).more_cases > 1000


def test_cost_is_compared_by_group():
    records = [
        record(p, arm, 1, spend=Spend(1, dollars=9.0 if arm and p < 20 else 1.0))
        for arm in (0, 1)
        for p in range(200)
    ]
    plain, grouped = (summary_of(each).frontier for each in (records, in_groups(records)))
    assert [point.efficient for point in plain] == [True, False]
    assert [point.efficient for point in grouped] == [True, True]


def by_subject(*arms):
    """Each arm's scores on 100 cases of one subject, and then 30 of another."""
    records = [
        record(p, arm, score, subject="large" if p < 100 else "small")
        for arm, scores in enumerate(arms)
        for p, score in enumerate(scores)
    ]
    return summary_of(records, metrics=[SUBJECT_MEAN, *PLAIN.metrics()])


def test_the_mean_over_subjects_can_reverse_the_verdict():
    summary = by_subject([1] * 100 + [0] * 30, [1] * 60 + [0] * 40 + [1] * 30)
    assert [arm.metrics["subject_mean"].value for arm in summary.arms] == pytest.approx([0.5, 0.8])
    assert summary.arms[0].metrics["accuracy"].value > summary.arms[1].metrics["accuracy"].value
    assert (summary.winner, summary.comparisons[0].method) == (1, "stratified bootstrap")
    score = summary.arms[0].metrics["subject_mean"]
    assert 0.44 < score.low < score.high < 0.56  # The gap between subjects is not noise.


def test_errors_in_a_small_subject_hold_back_the_winner():
    summary = by_subject([1] * 40 + [0] * 60 + [1] * 30, [1] * 110 + [None] * 20)
    assert summary.arms[1].error_range == pytest.approx((0.5 + 10 / 60, 1))
    assert summary.comparisons[0].verdict == "better"
    assert summary.winner is None


def test_the_mean_over_subjects_is_reported_only_with_subjects(tmp_path):
    assert "subject_mean" not in scored(tmp_path, [()], "--json").json["metric_names"]
    flags = ("--subject", "doc_id", "--metric", "subject_mean", "--json")
    summary = scored(tmp_path, [range(5), range(2)], *flags).json
    assert (summary["metric"], summary["winner"]) == ("subject_mean", 1)
    assert (
        scored(tmp_path, [range(5), range(2)], *flags, "--group", "doc_id").json["winner"] is None
    )
