"""The whole practice, through the command line."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.evalsets import kurabe as run_command
from support.server import ScriptedServer, Status, last_prompt

ROOT = Path(__file__).parents[2]
FACTS = [
    {"id": f"price-{n}", "question": f"price {n}", "must_include": [f"{n}00 yen"]}
    for n in range(1, 7)
]
TRAPS = [{"id": f"cord-{n}", "question": f"cord {n}", "expect": "abstain"} for n in range(1, 4)]
TIMID = "def answer(question):\n    return 'The document does not say.'\n"
BOLD = "def answer(question):\n    return f'It is {question[-1]}00 yen.'\n"
RIGHT = BOLD.replace("return", "return 'Not stated.' if 'cord' in question else")
APP = ("run", "cases.jsonl", "-m", "python:app.py:answer")


@pytest.fixture
def kurabe(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: run_command(capsys, *arguments)


@pytest.fixture
def app(kurabe):
    cases = [case | {"tags": {"topic": case["id"][:-2]}} for case in FACTS + TRAPS]
    Path("cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))

    def run(source, *arguments):
        Path("app.py").write_text(source)
        return kurabe(*APP, *arguments)

    return run


@pytest.mark.parametrize("baseline", ["last", "base.jsonl", "base.csv", "base.parquet"])
def test_a_category_falls_while_the_total_rises(app, kurabe, baseline):
    assert app(TIMID, *(("--out", baseline) if baseline != "last" else ()))[0] == 0
    code, out, _ = app(BOLD, "--baseline", baseline, "--junit", "j.xml", "--markdown", "m.md")
    assert code == 1
    assert out.splitlines()[:2] == [
        "Gate failed: 3 cases that passed now fail.",
        "topic=cord fell from 3/3 to 0/3: cord-1, cord-2 and cord-3",
    ]
    assert out.splitlines()[2].startswith("Total: 3/9 to 6/9")
    assert "old, passed: The document does not say." in out
    assert ElementTree.parse("j.xml").getroot().get("failures") == "3"
    assert "topic=cord fell" in Path("m.md").read_text()

    code, out, _ = kurabe("diff", "previous" if baseline == "last" else baseline, "last", "--json")
    found = json.loads(out)
    assert (code, found["broken"], len(found["fixed"])) == (1, ["cord-1", "cord-2", "cord-3"], 6)
    assert found["added"] == found["removed"] == found["edited"] == []
    assert kurabe("diff", "previous", "last", "--gate", "significant")[0] == 0
    assert kurabe("diff", "previous", "last", "--gate", "none", "--min-score", "0.9")[0] == 1


def test_made_up_answers_are_reported_apart_from_refusals(app):
    for source, rates in ((TIMID, [0, 1]), (BOLD, [1, 0])):
        metrics = json.loads(app(source, "--json")[1])["arms"][0]["metrics"]
        found = [metrics["made_up_rate"], metrics["needless_refusal_rate"]]
        assert [(m["value"], m["cases"]) for m in found] == list(zip(rates, [3, 6], strict=True))


def test_rows_files_need_no_store(app, kurabe):
    app(RIGHT, "--out", "a.jsonl", "--store", "elsewhere")
    assert kurabe("diff", "a.jsonl", "a.jsonl")[0] == 0
    assert not Path(".kurabe").exists()


def test_a_crash_is_incomplete_not_broken(app):
    app(RIGHT)
    code, out, _ = app("def answer(question):\n    return 1 / 0\n", "--baseline", "last", "--json")
    assert (code, json.loads(out)["gate"]["diff"]["broken"]) == (3, [])


@pytest.mark.parametrize("calls", [0, 4])
def test_cases_that_a_budget_cut_off_were_not_removed(app, calls):
    app(RIGHT)
    code, out, _ = app(BOLD, "--baseline", "last", "--max-calls", calls)
    assert code == 3
    assert out.startswith("Incomplete")
    assert "emoved" not in out


def test_a_bad_baseline_costs_no_call(app):
    code, _, errors = app(
        "def answer(question):\n    open('called', 'w')\n", "--baseline", "no.jsonl"
    )
    assert (code, Path("called").exists()) == (2, False)
    assert "no.jsonl" in errors


def test_failures_are_added_from_a_run(app, kurabe):
    app(BOLD)
    assert (
        kurabe("cases", "add", "set.yaml", "--case", "cord-2", "--must-not-include", "yen")[0] == 0
    )
    out = kurabe("cases", "add", "set.yaml", "--from", "last")[1]
    assert "Added 2 cases to set.yaml: cord-1 and cord-3." in out
    assert (
        Path("set.yaml")
        .read_text()
        .startswith(
            "- id: cord-2\n  note: 'once replied: It is 200 yen.'\n  question: cord 2\n"
            "  expect: abstain\n  must_not_include: [yen]\n  tags: {topic: cord}\n\n- id: cord-1\n"
        )
    )


def test_a_set_that_always_passes_is_too_easy(app, kurabe):
    assert ["too easy" in app(RIGHT)[1] for _ in range(3)] == [False, False, True]
    assert "too easy" in kurabe("cases", "lint", "cases.jsonl")[1]
    app(BOLD)
    assert "too easy" not in kurabe("cases", "lint", "cases.jsonl")[1]


def test_init_never_overwrites(kurabe):
    Path("prompt.txt").write_text("mine")
    assert kurabe("init")[0] == 2
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("prompt.txt", "mine")]


def test_strategies_judges_and_functions(kurabe):
    Path("set").mkdir()
    Path("set/own.py").write_text("def short(reply):\n    return len(reply) < 9\n")
    Path("set/cases.yaml").write_text(
        "- {id: a, q: Fee?, must_not_include: free, rubric: Exact, function: 'own.py:short'}\n"
    )
    Path("pool.yaml").write_text("- {q: Size?, expected: Small.}\n")

    def script(body):
        if body["model"] != "m":
            return '{"pass": true}' if body["model"] == "judge" else Status(400)
        return "Is it free? No.\nReply: 5 yen" if "Reply:" in str(body) else "5 yen"

    with ScriptedServer(script) as server:
        run = ("run", "set/cases.yaml", "-m", "openai:m", "--base-url", server.url, "--json")
        slate = ("-s", "zero", "-s", "few(1)", "-s", "cot", "-s", "vote(cot, n=3)")
        code, out, _ = kurabe(*run, *slate, "--train", "pool.yaml", "--judge", "openai:judge")
        assert code == 0
        for arm in json.loads(out)["arms"]:
            assert (arm["metrics"]["accuracy"]["value"], arm["judge_spend"]["calls"]) == (1, 1)
        assert "Fee?" in map(last_prompt, server.requests)
        code, out, _ = kurabe(*run, "-s", "zero", "--judge", "openai:broken")
        assert (code, json.loads(out)["arms"][0]["counts"]["error"]) == (3, 1)


def test_each_case_is_a_pytest_test(app):
    app(TIMID, "--out", "base.jsonl")
    Path("app.py").write_text("def answer(question):\n    return 'It is 100 yen.'\n")
    Path("test_set.py").write_text(
        "from kurabe.pytest_cases import case_tests\n"
        "APP = 'python:app.py:answer'\n"
        "test_plain = case_tests('cases.jsonl', model=APP)\n"
        "test_gated = case_tests('cases.jsonl', model=APP, baseline='base.jsonl')"
    )
    out = subprocess.run([sys.executable, "-m", "pytest"], capture_output=True, text=True).stdout
    assert "11 failed, 2 passed, 5 xfailed" in out
    assert 'price-2 failed: does not include "200 yen"' in out


def test_the_commands_of_the_docs_page(kurabe):
    def model(body):
        return "It does not say." if "does not say" in last_prompt(body) else "1.2, Monday, 45."

    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/eval-sets.md").read_text(), re.DOTALL)
    codes = []
    with ScriptedServer(model) as server:
        for words in map(shlex.split, "".join(blocks).replace("\\\n", "").splitlines()):
            if words[0] == "echo":
                Path(words[-1]).write_text(Path(words[-1]).read_text() + words[1])
                continue
            scripted = ("-m", f"openai:m@{server.url}") if words[1] == "run" else ()
            codes.append(kurabe(*words[1:], *scripted)[0])
    assert codes == [0, 0, 0, 1, 0, 0, 0, 0, 0]


@pytest.mark.slow
def test_the_starter_runs_on_its_real_model(kurabe):
    kurabe("init")
    code, out, _ = kurabe("run", "experiment.yaml", "--json")
    assert code == 0
    assert 0 < json.loads(out)["arms"][0]["metrics"]["accuracy"]["value"] < 1
