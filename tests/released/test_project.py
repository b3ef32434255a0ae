"""A folder that a release wrote opens whole, and none of its calls is paid for again."""

import json
import shlex
import shutil
from pathlib import Path

import pytest
from support.cli import kurabe, read_jsonl
from support.released import fixed_address, missing, service

import kurabe as library

PROJECT = Path(__file__).parents[1] / "fixtures" / "v1" / "project"
RUNS = json.loads((PROJECT / "runs.json").read_text())
CALLS_LEFT = {"incomplete": 4, "limited": 2, "interrupted": 3}
FINISHED = [name for name in RUNS if name not in CALLS_LEFT]
ARMS = sorted(path.name for path in PROJECT.glob("*.arm*.json"))


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(PROJECT, tmp_path / "project"))
    monkeypatch.setenv("KURABE_STORE", "store")


def passing(*arguments):
    ran = kurabe(*arguments)
    assert ran.code == 0, ran.err
    return ran


def read(name):
    return json.loads(Path(name).read_text("utf-8"))


def outcomes(rows):
    fields = ("arm", "id", "repeat", "status", "answer", "score", "confidence")
    return sorted([row[field] for field in fields] for row in rows)


def test_the_runs_are_listed_with_their_states():
    states = {run["run"]: run["state"] for run in passing("runs", "--json").json}
    ended = {"incomplete": "incomplete", "limited": "incomplete", "interrupted": "interrupted"}
    assert states == {run["run"]: ended.get(name, "complete") for name, run in RUNS.items()}


@pytest.mark.parametrize("name", RUNS)
def test_a_run_keeps_its_summary_rows_and_traces(name):
    run, rows = RUNS[name]["run"], read_jsonl(f"{name}.rows.jsonl")
    assert missing(read(f"{name}.summary.json"), passing("show", run, "--json").json) == []
    passing("export", run, "-o", "now.jsonl")
    assert missing(rows, read_jsonl("now.jsonl")) == []
    assert missing(rows, list(library.load(run).rows())) == []
    assert run in passing("show", run).out
    row = next(row for row in rows if row["status"] == "answered")
    assert row["id"] in passing("show", run, row["id"]).out
    passing("report", run, "-o", "report.html")
    assert run in Path("report.html").read_text("utf-8")


@pytest.mark.parametrize("name", [name for name in FINISHED if name not in ("judged", "raced")])
def test_a_run_is_scored_again_alike(name):
    again = passing("score", RUNS[name]["run"], "--json").json
    old = read(f"{name}.summary.json")
    assert [arm["counts"] for arm in again["arms"]] == [arm["counts"] for arm in old["arms"]]
    for then, now in zip(old["arms"], again["arms"], strict=True):
        assert missing(then["metrics"][old["metric"]], now["metrics"][old["metric"]]) == []


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "tsv", "parquet"])
def test_rows_in_each_format_are_a_baseline(suffix):
    rows, run = f"fitted.rows.{suffix}", RUNS["fitted"]["run"]
    same = passing("diff", rows, run, "--arm", 0, "--json").json
    assert (same["comparison"]["cases"], same["broken"], same["fixed"]) == (6, [], [])


@pytest.mark.parametrize("file", ARMS)
def test_an_arm_is_saved_as_it_was(file):
    name, arm, _ = file.split(".")
    passing("save", RUNS[name]["run"], "--arm", arm.removeprefix("arm"), "-o", "now.json")
    old, now = read(file), read("now.json")
    assert missing(old, now) == []
    assert now["options"]["models"] == old["options"]["models"]


@pytest.mark.parametrize("file", [file for file in ARMS if file.startswith(("several", "fitted"))])
def test_a_saved_arm_answers_as_it_was_measured_from_the_stored_calls(file):
    name, arm, _ = file.split(".")
    rows = [row for row in read_jsonl(f"{name}.rows.jsonl") if f"arm{row['arm']}" == arm]
    measured = {row["id"]: row["answer"] for row in rows}
    cases = [case for case in read_jsonl("reviews.jsonl") if case["id"] in measured]
    with fixed_address(service) as server:
        answers = {row["id"]: row["answer"] for row in library.predict(cases, using=file)}
    assert (answers, server.requests) == (measured, [])


@pytest.mark.parametrize("name", FINISHED)
def test_the_same_command_sends_no_call_again(name):
    with fixed_address(service) as server:
        summary = passing(*shlex.split(RUNS[name]["command"]), "--json", "-o", "now.jsonl").json
    assert server.requests == []
    assert outcomes(read_jsonl("now.jsonl")) == outcomes(read_jsonl(f"{name}.rows.jsonl"))
    old = read(f"{name}.summary.json")
    assert [fault for fault in missing(old, summary) if fault.endswith(" is gone")] == []
    assert [arm["name"] for arm in summary["arms"]] == [arm["name"] for arm in old["arms"]]


@pytest.mark.parametrize("name", CALLS_LEFT)
def test_finishing_a_run_sends_only_the_missing_calls(name):
    with fixed_address(service) as server:
        summary = passing(*shlex.split(RUNS[name]["command"]), "--json").json
    assert (summary["state"], len(server.requests)) == ("complete", CALLS_LEFT[name])
