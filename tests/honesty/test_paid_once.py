"""No reply is thrown away or paid for twice, and a faulty store or path gets one message."""

import asyncio
import ctypes
import json
import os
import sqlite3
from pathlib import Path

import pytest
from support.cli import kurabe, reviews, start, truthful, write_jsonl
from support.server import ScriptedServer, Slow, error

import kurabe as library


@pytest.fixture
def server(here):
    reviews("cases.jsonl", 100)
    with ScriptedServer(truthful) as server:
        yield server


def command(server, *flags):
    return ("run", "cases.jsonl", "-m", f"openai:x@{server.url}", "-s", "zero", *flags)


@pytest.mark.parametrize("flags", [("--json",), ("--json", "--fresh")])
def test_the_same_command_twice_at_once_pays_once(server, flags):
    going = asyncio.Event()

    async def held(body):
        await going.wait()
        return truthful(body)

    server.script = held
    first = start(*command(server, *flags))
    while not server.received and first.poll() is None:
        os.sched_yield()
    second = start(*command(server, *flags))
    for line in second.stderr:
        if "Waiting" in line or "Resuming" in line:
            break
    server._loop.call_soon_threadsafe(going.set)
    summaries = [json.loads(each.communicate(timeout=60)[0]) for each in (first, second)]
    assert len(server.requests) == 100
    assert [each["arms"][0]["cases"] for each in summaries] == [100, 100]
    assert [run["state"] for run in kurabe("runs", "--json").json] == ["complete"]
    assert [path.name for path in Path(".kurabe").iterdir()] == ["store.sqlite"]


@pytest.mark.parametrize("more", [(), ("--race", "-m", "openai:y")], ids=["grid", "race"])
def test_replies_in_flight_are_kept_when_credit_runs_out(server, more):
    spent, paid = error(429, "You exceeded your quota", type="insufficient_quota"), []

    def script(body):
        if len(paid) == 40:
            return spent
        paid.append(json.dumps(body))
        return Slow(0.2, truthful(body))

    server.script = script
    flags = command(server, "--base-url", server.url, "--concurrency", 32, *more)
    assert kurabe(*flags).code == 3
    server.script = lambda body: paid.append(json.dumps(body)) or truthful(body)
    assert kurabe(*flags).code == 0
    assert len(paid) == len(set(paid))


@pytest.mark.parametrize(
    ("table", "column"),
    [
        *[("records", "body"), ("records", "trace"), ("runs", "info"), ("runs", "summary")],
        *[("cases", "body"), ("calls", "completion"), ("calls", "request")],
    ],
)
@pytest.mark.parametrize("damage", ['{"cut', '{"status": 7, "kind": 7, "id": 7}'])
def test_a_damaged_store_gets_one_message_and_a_way_out(server, table, column, damage):
    run = kurabe(*command(server, "-n", 2, "--json")).json["run"]
    case = next(library.load().rows())["id"]
    with sqlite3.connect(".kurabe/store.sqlite") as database:
        database.execute(f"UPDATE {table} SET {column} = ?", (damage,))
    database.close()
    commands = [("runs",), ("show", run), ("show", run, case), ("export", run), ("score", run)]
    said = [kurabe(*each) for each in [*commands, ("report", run, "-o", "r.html")]]
    assert not any("Traceback" in ran.err for ran in said)
    assert any(ran.code == 2 and "is damaged" in ran.err for ran in said)
    assert kurabe("prune", run, "--yes").code == 0
    assert kurabe(*command(server, "-n", 2, *["--fresh"] * (table == "calls"))).code == 0
    assert len(server.requests) == (4 if table == "calls" else 2)


def without_privileges():
    """Even root must then keep to a file's permissions."""
    drop_from_bounding_set, dac_override = 24, 1
    if os.geteuid() == 0 and ctypes.CDLL(None).prctl(drop_from_bounding_set, dac_override, 0, 0, 0):
        raise OSError("cannot drop CAP_DAC_OVERRIDE")


def test_a_read_only_store_can_be_read_but_not_run_in(server):
    kurabe(*command(server, "-n", 4))
    Path(".kurabe/store.sqlite").chmod(0o444)
    Path(".kurabe").chmod(0o555)

    def ordinary(*arguments):
        process = start(*arguments, preexec_fn=without_privileges)
        return *process.communicate(timeout=60), process.returncode

    try:
        assert json.loads(ordinary("show", "last", "--json")[0])["cases"] == 4
        assert len(ordinary("export", "last")[0].splitlines()) == 4
        _, err, code = ordinary(*command(server))
        assert (code, len(server.requests)) == (2, 4)
        assert "read-only" in err
    finally:
        Path(".kurabe").chmod(0o755)


@pytest.mark.parametrize("flag", ["--junit", "--markdown", "--out"])
@pytest.mark.parametrize("path", ["cases.jsonl/out.csv", "/proc/out.csv", "x" * 300 + ".csv"])
def test_an_output_that_cannot_be_written_is_refused_before_any_call(server, flag, path):
    ran = kurabe(*command(server, flag, path))
    assert (ran.code, server.requests) == (2, [])
    assert "cannot write" in ran.err


def test_two_outputs_cannot_share_a_file(server):
    assert kurabe(*command(server, "--junit", "a", "--markdown", "a")).code == 2
    assert server.requests == []


def test_load_gives_the_warnings_and_the_verdict_that_the_run_gave(here):
    Path("app.py").write_text("def f(question): return 'yes'\ndef g(question): return 'no'\n")
    write_jsonl("cases.jsonl", [{"question": f"q{n}", "must_include": "yes"} for n in range(30)])
    results = [library.run("cases.jsonl", model="python:app.py:f") for _ in range(4)]
    assert results[-1].summary.warnings
    assert library.load().summary.warnings == results[-1].summary.warnings
    failed = library.run("cases.jsonl", model="python:app.py:g", baseline=results[0])
    assert not library.load().passed
    assert library.load().to_dict() == failed.to_dict()


def test_a_judge_that_graded_nothing_is_said_to_have(server):
    ran = kurabe(*command(server, "-n", 4, "--judge", f"openai:judge@{server.url}", "--json"))
    assert any("--judge was never called" in text for text in ran.json["warnings"])


def test_score_applies_function_checks(here):
    Path("check.py").write_text("def never(reply): return False\n")
    write_jsonl("cases.jsonl", [{"question": "q", "function": "check.py:never"}])
    write_jsonl("replies.jsonl", [{"output": "anything"}])
    assert kurabe("score", "cases.jsonl", "--pred", "replies.jsonl", "--min-score", 1).code == 1
