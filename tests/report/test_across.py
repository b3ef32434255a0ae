"""`kurabe table`: several runs side by side."""

import csv
import io
import shlex
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace
from rich.console import Console
from support.cli import kurabe as command
from support.cli import label_of, start, write_jsonl

import kurabe
from kurabe.api.table import print_table

pytestmark = pytest.mark.usefixtures("here")
PLUGIN = """
import kurabe

class Squared(kurabe.Metric):
    name = "squared"

    def counts(self, record):
        return {"right": record.score, "cases": 1}

    def value(self, totals):
        return (totals["right"] / totals["cases"]) ** 2
"""


def model(name, wrong=(), fails=()):
    """A model that gets the cases with some numbers wrong, and crashes on others."""

    def answer(text):
        if (number := int(text.split("#")[1])) in fails:
            raise ValueError("no")
        return label_of(number + (number in wrong))

    answer.__name__ = answer.__qualname__ = name
    return answer


GOOD, NEAR, BAD = model("good", range(2)), model("near", range(5)), model("bad", range(20))


def run(data, *models, count=40, **options):
    rows = ({"text": f"{data} #{n}", "label": label_of(n), "page": n // 2} for n in range(count))
    write_jsonl(f"{data}.jsonl", rows)
    options = {"strategies": ["zero"], "input": "text", "expected": "label"} | options
    return kurabe.run(f"{data}.jsonl", models=list(models), **options)


def named(result, name="", arms=()):
    """A result as if a suite, or `arms`, had named it."""
    own = [replace(arm, name=each) for arm, each in zip(result.info.arms, arms, strict=False)]
    result.info = replace(result.info, name=name, arms=own or result.info.arms)
    return result


def cells(runs, **options):
    """The Markdown table's cells, by heading and arm."""
    lines = [line for line in kurabe.table(runs, **options).splitlines() if line.startswith("|")]
    headings, _, *rows = (line[2:-2].replace("\\", "").split(" | ") for line in lines)
    return {h: {row[0]: row[i] for row in rows} for i, h in enumerate(headings) if i}


def bold(column):
    return [arm.removesuffix(" zero") for arm, cell in column.items() if cell.startswith("**")]


def test_arms_go_down_and_data_sets_across_with_an_equally_weighted_average():
    runs = [run("a", GOOD, NEAR, BAD), run("b", BAD, GOOD, NEAR, count=200)]
    found = cells(runs)
    assert list(found) == ["a (accuracy)", "b (accuracy)", "average (accuracy)"]
    assert found["a (accuracy)"]["bad zero"] == "50.0 (35.2–64.8)"
    assert found["b (accuracy)"]["bad zero"].startswith("90.0 (")
    assert found["average (accuracy)"]["bad zero"].startswith("70.0 (")
    assert bold(found["a (accuracy)"]) == ["good", "near"]
    assert "undecided is not equal" in kurabe.table(runs)


def test_the_average_decides_what_no_one_data_set_can():
    found = cells([run(data, GOOD, NEAR) for data in "abcd"])
    assert [bold(column) for column in found.values()] == [["good", "near"]] * 4 + [["good"]]


@pytest.mark.parametrize("wrong", range(7, 12))
@pytest.mark.parametrize("fails", [(), range(30, 40)])
def test_an_arm_is_bold_alone_exactly_when_the_verdict_names_it_the_winner(wrong, fails):
    result = run("a", BAD, model("other", range(wrong)), model("good", range(2), fails))
    assert (bold(cells([result])["a (accuracy)"]) == ["good"]) == (result.summary.winner == 2)


def test_runs_on_the_same_cases_share_a_column_and_are_paired():
    # Their intervals overlap, so only a paired test can tell them apart.
    runs = [run("a", model("x", range(10))), run("a", model("y", range(17)))]
    shutil.copy("a.jsonl", "copy.jsonl")
    options = {"strategies": ["zero"], "input": "text", "expected": "label", "store": "other"}
    runs.append(kurabe.run("copy.jsonl", models=[model("z", range(30))], **options))
    [column] = cells(runs).values()
    assert (len(column), bold(column)) == (3, ["x"])


def test_a_run_or_an_arm_that_is_given_twice_counts_once():
    first, second = run("a", GOOD, BAD), run("a", GOOD, NEAR)
    assert kurabe.table([first, first.id]) == kurabe.table([first])
    assert list(cells([first, second])["a (accuracy)"]) == ["good zero", "bad zero", "near zero"]


def test_different_arms_never_share_a_row_in_silence():
    warm = run("a", GOOD, temperature=0.7)
    assert list(cells([run("a", GOOD), warm])["a (accuracy)"]) == [
        "good zero",
        "good zero (temperature=0.7)",
    ]
    assert "differ in temperature for good zero" in kurabe.table([warm, run("b", GOOD)])
    old, edited = run("a", GOOD), run("a", model("good", range(9)))
    rows = list(cells([old, edited])["a (accuracy)"])
    assert old.id in rows[0] and edited.id in rows[1]


def test_one_name_may_mean_another_arm_on_each_data_set_but_not_on_one():
    a, b = named(run("a", GOOD), "First", ["ours"]), named(run("b", NEAR), "Second", ["ours"])
    found = cells([a, b])
    assert list(found)[:2] == ["First (accuracy)", "Second (accuracy)"]
    assert list(found["average (accuracy)"]) == ["ours"]
    again = named(run("a", BAD), "First", ["ours"])
    assert list(cells([a, again])["First (accuracy)"]) == ["ours (model=good)", "ours (model=bad)"]


def test_only_an_arm_with_a_score_on_every_data_set_has_an_average():
    runs = [run("a", GOOD, NEAR, BAD), run("b", GOOD, model("near", fails=range(1)))]
    found = cells(runs)
    assert found["b (accuracy)"]["bad zero"] == found["average (accuracy)"]["bad zero"] == "-"
    assert "†" in found["b (accuracy)"]["near zero"]
    assert "†" in found["average (accuracy)"]["near zero"]
    assert "no arm has a score in every column" in kurabe.table([run("a", GOOD), run("b", BAD)])


def test_an_arm_that_crashes_on_hard_cases_is_not_the_best_alone():
    crashing = model("crashing", fails=range(20, 40))
    found = cells([run(data, crashing, model("x", range(10))) for data in "ab"])
    assert [bold(column) for column in found.values()] == [["crashing", "x"]] * 3


def test_an_arm_whose_every_attempt_failed_has_no_score():
    found = cells([run("a", GOOD, model("down", fails=range(4)), count=4), run("b", GOOD)])
    assert found["a (accuracy)"]["down zero"] == "no score"
    assert bold(found["a (accuracy)"]) == []


def test_the_same_data_twice_has_no_average():
    runs = [run("a", GOOD, BAD), run("a", GOOD, BAD, count=60)]
    assert list(cells(runs)) == [f"a, run {each.id} (accuracy)" for each in runs]
    assert "have cases in common" in kurabe.table(runs)


def averaged(first, second):
    """Whether two runs have an average, given each one's row by number and its options."""
    runs = []
    for name, (row, options) in zip("ab", (first, second), strict=True):
        rows = ({"label": label_of(n), "id": n} | row(n) for n in range(60))
        write_jsonl(path := options.get("file", name) + ".jsonl", rows)
        options = {"expected": "label"} | {k: v for k, v in options.items() if k != "file"}
        runs.append(kurabe.run(path, models=[constant], strategies=["zero"], **options))
    text = kurabe.table(runs)
    assert ("have cases in common" in text) != ("average (accuracy)" in text)
    return "average (accuracy)" in text


def constant(prompt):
    return "positive"


@pytest.mark.parametrize(
    "options",
    [
        {"input": ["word", "doc"]},
        {"input": "other", "noise": ["emoji"]},
        {"input": "other", "group": "doc"},
        {"input": "other", "label_map": {"negative": "no"}},
        {"input": "other", "expected": "mood"},
    ],
)
def test_one_file_under_other_columns_has_no_average(options):
    def row(n):
        return {"word": f"w{n}", "other": f"v{n}", "doc": f"d{n // 2}", "mood": label_of(n // 3)}

    assert not averaged((row, {"file": "a", "input": "word"}), (row, {"file": "a", **options}))


@pytest.mark.parametrize(
    ("shared", "expected"),
    [
        (lambda n: f"the review {n}", False),
        (lambda n: f"これは{n}番目の感想です", False),
        (lambda n: f"Passage {n // 10} runs on" + " and on" * 20, False),
        (lambda n: f"the review {n}" if n < 2 else "", True),
        (lambda n: n, True),
        (lambda n: f"validation-question-{n:06}", True),
        (lambda n: f"Question {n}", True),
        (lambda n: f"the topic {n % 6}", True),
        (lambda n: "Read this" + " and this" * 20, True),
        (lambda n: f"Instruction {n % 2} runs on" + " and on" * 20, True),
    ],
)
def test_a_shared_field_stops_the_average_only_if_it_is_distinctive(shared, expected):
    first = lambda n: {"text": f"a {n}", "x": shared(n)}, {"input": ["text", "x"]}
    second = lambda n: {"text": f"b {n}", "y": shared(n)}, {"input": ["y", "text"]}
    assert averaged(first, second) == expected


@pytest.mark.parametrize(("fails", "kept"), [((), False), (range(15, 55), True)])
def test_a_failing_leader_does_not_save_an_arm_that_another_beat(fails, kept):
    good, failing = model("good", range(50, 60)), model("failing", fails=range(15, 60))
    loser = model("loser", range(4, 45), fails)
    found = cells([run(data, good, loser, failing, count=60) for data in "ab"])
    expected = ["good", *["loser"] * kept, "failing"]
    assert [bold(column) for column in found.values()] == [expected] * 3


def test_a_named_row_says_what_it_mixes_but_for_prompts():
    def notes(by, **options):
        runs = run("a", GOOD), run("b", by, **options)
        return kurabe.table([named(each, arms=["ours"]) for each in runs])

    assert "differ in model and temperature for ours." in notes(BAD, temperature=0.9)
    assert "differ in strategy for ours." in notes(GOOD, strategies=["cot"])
    Path("p.txt").write_text("Say: {text}")
    assert "differ in" not in notes(GOOD, prompts=["p.txt"])


def test_a_race_keeps_its_own_column_and_marks_the_arms_that_it_dropped():
    raced = run("a", GOOD, model("bad", range(300)), count=300, race=True)
    runs = [raced, run("a", GOOD, count=300)]
    column, _ = cells(runs).values()
    assert bold(column) == ["good"] and "‡" in column["bad zero"]
    assert "There is no average, because a race" in kurabe.table(runs)
    with pytest.raises(kurabe.KurabeError, match="A race compares only the mean"):
        kurabe.table(runs, metric="f1_macro")


def test_repeats_add_no_certainty():
    once, thrice = ([run(data, GOOD, BAD, repeats=n) for data in "ab"] for n in (1, 3))
    assert cells(once) == cells(thrice)


def test_arms_with_noise_are_shown_and_not_ranked():
    def sturdy(text):
        return "positive"

    found = cells([run(data, sturdy, strategies=["zero", "cot"], noise=["emoji"]) for data in "ab"])
    for column in found.values():
        assert len(column) == 4 and not any("+" in arm for arm in bold(column))


def test_another_metric_can_be_chosen_and_a_mixed_average_says_so():
    a, b = run("a", GOOD, BAD), run("b", GOOD, model("bad", range(0, 40, 2)), metric="f1_macro")
    assert "mixes accuracy and f1\\_macro" in kurabe.table([a, b])
    found = cells([a, b], metric="f1_macro")
    assert found["b (f1_macro)"]["bad zero"].startswith("33.3 (")
    assert found["average (f1_macro)"]["bad zero"].startswith("41.7 (")


def test_the_scores_of_checks_are_averaged_without_their_code():
    checks = [{"name": "upbeat", "function": lambda output: "positive" in output}]
    ids = [run(data, GOOD, BAD, checks=checks).id for data in "ab"]
    for metric, score in (("mean_score", "25.0"), ("accuracy", "50.0"), ("upbeat", "50.0")):
        assert cells(ids, metric=metric)[f"average ({metric})"]["bad zero"][:7].count(score) == 1


def test_runs_share_a_column_only_if_the_same_checks_scored_them():
    def checked(by, word):
        Path("mine.py").write_text(f"def says(output): return {word!r} in output")
        return run("a", by, checks=["mine.py:says"])

    runs = [checked(GOOD, "pos"), checked(NEAR, "pos"), checked(BAD, "tive")]
    assert len(cells(runs[:2])) == 1 and len(cells(runs)) == 2
    strict, lax = (lambda output: "pos" in output), (lambda output: True)
    runs = [run("a", by, checks=[f]) for by, f in ((GOOD, strict), (NEAR, strict), (BAD, lax))]
    assert len(cells(runs[:2])) == 1 and len(cells(runs)) == 2


def test_a_plugins_metric_is_loaded_or_else_shown_as_it_was_stored():
    Path("mine.py").write_text(PLUGIN)
    ids = [run(data, GOOD, BAD, plugins=["mine.py"], metric="squared").id for data in "ab"]
    assert "average (squared)" in start("table", *ids).communicate()[0]
    for change in (PLUGIN.replace("** 2", "** 3 + 0"), "raise ImportError"):
        Path("mine.py").write_text(change)
        out = start("table", *ids).communicate()[0]
        assert "| bad zero | 25.0 (" in out and "| good zero | **90.3 (" in out
        assert "There is no average, because the code of squared" in out


def test_groups_are_the_unit_of_the_average():
    def width(**options):
        runs = [run(data, BAD, count=80, **options) for data in "ab"]
        [row] = csv.DictReader(io.StringIO(kurabe.table(runs, "csv")))
        return float(row["average (accuracy)_high"]) - float(row["average (accuracy)_low"])

    assert width(group="page") > 1.3 * width()
    assert "a has 40 cases in 20 groups" in kurabe.table([run("a", GOOD, group="page")])
    assert "groups ran)" in kurabe.table([run("a", NEAR, group="page", max_calls=24)])
    assert len(cells([run("a", GOOD), run("a", BAD, group="page")])) == 2
    few = [run(data, GOOD, BAD, count=8, group="page") for data in "ab"]
    assert "too few groups" in kurabe.table(few)


def test_runs_of_the_first_release():
    shutil.copytree(Path(__file__).parents[1] / "fixtures" / "v1", "old")
    found = cells(["last", "previous"], store="old")
    assert found["cases (accuracy)"]["openai:x vote(few(2), n=3)"] == "**75.0 (30.1–95.4)**"
    assert found["sums (accuracy)"]["openai:x react"].startswith("100.0")


def test_names_stay_text():
    result = named(run("a", GOOD, BAD), "=1+1 50%", ["@a|**b**\n<i>", r"\input{x} --y_&"])
    assert r"| @a\|\*\*b\*\* \<i\> | **95.0" in kurabe.table([result])
    tex = kurabe.table([result], "tex")
    assert r"\textbackslash{}input\{x\} -{}-y\_\& & 50.0" in tex
    assert r"50\%" in tex and r"\textbf{95.0 (83.5--98.6)}" in tex
    headings, first, _ = csv.reader(io.StringIO(kurabe.table([result], "csv")))
    assert (headings[1], first[0][:3]) == ("'=1+1 50% (accuracy)", "'@a")
    assert dict(zip(headings, first, strict=True))["'=1+1 50% (accuracy)_best"] == "True"


def test_the_command_prints_or_writes_each_format():
    runs = [run("a", GOOD, BAD), run("b", GOOD, BAD)]
    assert command("table", "previous", "last").out == kurabe.table(runs)
    assert command("table", "previous", "last", "--format", "tex").out == kurabe.table(runs, "tex")
    assert command("table", "previous", "last", "-o", "out/t.csv").code == 0
    assert Path("out/t.csv").read_bytes().decode() == "\ufeff" + kurabe.table(runs, "csv")


def test_a_suite_ends_with_its_table_and_the_command_for_it():
    run("a", GOOD), run("b", GOOD)
    Path("app.py").write_text("def yes(text): return 'positive'\ndef no(text): return 'negative'")
    Path("suite.yaml").write_text(
        "input: text\nexpected: label\nstrategies: [zero]\n"
        "arms: [{name: up, model: 'python:app.py:yes'}, {name: down, model: 'python:app.py:no'}]\n"
        "suite: [{name: First, data: a.jsonl}, {name: Second, data: b.jsonl}]"
    )
    out = command("run", "suite.yaml", "--store", "my store").out
    assert "average (accuracy)" in out
    again = shlex.split(out.rpartition("For a paper: kurabe")[2])
    assert command(*again).code == 0
    assert r"up & \textbf{50.0" in Path("table.tex").read_text()


def test_a_mean_over_subjects_is_averaged_as_such():
    def by_subject(data):
        rows = (
            {"text": f"{data} #{n}", "label": label_of(n), "of": f"s{n < 5}"} for n in range(50)
        )
        options = {"input": "text", "subject": "of", "metric": "subject_mean"}
        return kurabe.run(list(rows), models=[NEAR], strategies=["zero"], **options)

    found = cells([by_subject("a"), by_subject("b")])
    assert found["average (subject_mean)"]["near zero"].startswith("50.0 (")


def test_a_terminal_gets_stars():
    console = Console(file=io.StringIO(), width=80)
    print_table([run("a", GOOD, BAD)], console)
    assert "good zero  * 95.0 (83.5-98.6)\nbad zero     50.0" in console.file.getvalue()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nope"], "There is no run 'nope'"),
        (["last", "--metric", "acuracy"], "has no metric 'acuracy'"),
        (["last", "--format", "xls"], "Choose from: md, csv, tex"),
        (["last", "-o", "t.pdf"], "Choose from: md, csv, tex"),
        (["last", "--format", "csv", "-o", "a.jsonl"], "one of the run's inputs"),
    ],
)
def test_bad_input(arguments, message):
    run("a", GOOD)
    ran = command("table", *arguments)
    assert (ran.code, ran.out) == (2, "") and message in ran.err
