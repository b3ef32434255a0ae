"""No call is lost or miscounted, whatever fails."""

import json
import random
import resource
import signal
import sqlite3
import threading
import time
from collections import Counter
from pathlib import Path

import pytest
from support.cli import erratic, kurabe, number_of, results_in, reviews, start, truthful
from support.server import (
    Hang,
    Malformed,
    Reset,
    ScriptedServer,
    Slow,
    Status,
    chat,
    closed_port,
    error,
    likely,
)

from kurabe.store.store import Store

ARMS = ("-s", "zero", "-s", "vote(cot, n=3)")


@pytest.fixture
def server(here):
    reviews("cases.jsonl", 50)
    with ScriptedServer(erratic) as server:
        yield server


def command(server, *flags):
    return ("run", "cases.jsonl", "-m", "openai:x", "--base-url", server.url, *flags)


def clean_rows(server, *flags):
    kurabe(*command(server, *flags, "--store", "clean", "--out", "clean.jsonl"))
    sent = len(server.requests)
    server.received.clear()
    return results_in("clean.jsonl"), sent


def after(server, count, reply):
    """An event that is set once the server has had `count` more requests."""
    reached, goal = threading.Event(), len(server.received) + count

    def script(body):
        if len(server.received) >= goal:
            reached.set()
        return reply(body)

    server.script = script
    return reached


def test_random_faults_change_nothing(server):
    expected, _ = clean_rows(server, *ARMS)
    rng = random.Random(0)
    faults = [Status(429), Status(500), Reset(), Malformed(), Hang()]
    server.script = lambda body: rng.choice(faults) if rng.random() < 0.2 else erratic(body)
    ran = kurabe(*command(server, *ARMS, "--timeout", 0.3, "--retries", 12, "--out", "r.jsonl"))
    assert ran.code == 0
    assert results_in("r.jsonl") == expected
    assert len(server.requests) > 220
    assert kurabe("show", "last", "--json").json["spent"]["calls"] >= len(server.requests)


def test_cases_that_always_fail_are_errors_and_only_they_are_sent_again(server):
    expected, _ = clean_rows(server, *ARMS)
    server.script = lambda body: Status(500) if number_of(body) % 10 == 0 else erratic(body)
    ran = kurabe(*command(server, *ARMS, "--retries", 2, "--json"))
    assert ran.code == 3
    assert [arm["counts"]["error"] for arm in ran.json["arms"]] == [5, 5]
    assert Counter(map(number_of, server.requests))[10] == 4 * 3
    server.script = erratic
    server.received.clear()
    assert kurabe(*command(server, *ARMS, "--out", "r.jsonl")).code == 0
    assert Counter(map(number_of, server.requests)) == dict.fromkeys(range(0, 50, 10), 4)
    assert results_in("r.jsonl") == expected


def test_one_failed_sample_is_an_error_and_its_siblings_are_kept(server):
    failing = []

    def script(body):
        failing.append(body["seed"])
        return Status(500) if body["seed"] == failing[0] else Slow(0.05, erratic(body))

    server.script = script
    flags = command(server, "-s", "vote(cot, n=5)", "-n", 1, "--retries", 0, "--json")
    assert kurabe(*flags).json["arms"][0]["counts"]["error"] == 1
    server.script = erratic
    assert kurabe(*flags).json["spent"]["calls"] == 1
    assert len(server.requests) == 6


@pytest.mark.slow
def test_twenty_kills_repeat_only_the_calls_in_flight(server):
    reviews("cases.jsonl", 130)
    expected, needed = clean_rows(server, *ARMS)
    flags = command(server, *ARMS, "--concurrency", 4, "--out", "r.jsonl")
    rng, stored = random.Random(0), 0
    for _ in range(20):
        sent_before, stored_before = len(server.received), stored
        reached = after(server, rng.randint(1, 20), lambda body: Slow(0.01, erratic(body)))
        process = start(*flags)
        assert reached.wait(60)
        time.sleep(rng.random() * 0.012)
        process.kill()
        process.communicate()
        with Store() as store:
            (stored,) = store.database.one("SELECT count(completion) FROM calls")
        assert (len(server.received) - sent_before) - (stored - stored_before) <= 4
    sent_before = len(server.received)
    assert kurabe(*flags).code == 0
    assert results_in("r.jsonl") == expected
    assert len(server.requests) - sent_before == needed - stored
    assert len(kurabe("runs", "--json").json) == 1


def test_ctrl_c_stops_cleanly_and_the_run_resumes(server):
    reached = after(server, 20, lambda body: erratic(body) if number_of(body) < 16 else Hang())
    process = start(*command(server, "-s", "zero", "--concurrency", 4))
    assert reached.wait(60)
    process.send_signal(signal.SIGINT)
    _, err = process.communicate(timeout=30)
    assert process.returncode == 130
    assert "Traceback" not in err
    assert kurabe("runs", "--json").json[0]["state"] == "interrupted"
    assert kurabe("show", "last").code == 0
    server.script = erratic
    server.received.clear()
    assert kurabe(*command(server, "-s", "zero")).code == 0
    assert len(server.requests) == 34


def test_two_runs_share_a_store(server):
    processes = [start(*command(server, "-s", s, "--json")) for s in ("zero", "vote(cot, n=3)")]
    summaries = [json.loads(process.communicate(timeout=60)[0]) for process in processes]
    assert [summary["arms"][0]["counts"]["answered"] for summary in summaries] == [50, 50]


def test_a_full_disk_is_a_clear_error_and_damages_nothing(server):
    server.script = lambda body: erratic(body) + " " * 5000
    expected, _ = clean_rows(server, *ARMS)

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))

    process = start(*command(server, *ARMS), preexec_fn=small_disk)
    _, err = process.communicate(timeout=60)
    assert process.returncode == 2
    assert "disk may be full" in err
    assert "Traceback" not in err
    with sqlite3.connect(".kurabe/store.sqlite") as database:
        assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)
    server.received.clear()
    assert kurabe(*command(server, *ARMS, "--out", "r.jsonl")).code == 0
    assert 0 < len(server.requests) < 200
    assert results_in("r.jsonl") == expected


@pytest.mark.parametrize(
    "fault",
    [
        error(401, "Incorrect API key", code="invalid_api_key"),
        error(404, "The model `x` does not exist", code="model_not_found"),
        error(429, "You exceeded your quota", type="insufficient_quota"),
    ],
)
def test_a_fault_that_no_retry_mends_stops_the_run_with_one_message(server, fault):
    server.script = fault
    ran = kurabe(*command(server, "-s", "zero"))
    assert (ran.code, ran.out) == (2, "")
    assert ran.err.count("kurabe:") == 1
    assert len(server.requests) <= 32


def test_credit_that_runs_out_midway_leaves_an_incomplete_run(server):
    spent = error(429, "You exceeded your quota", type="insufficient_quota")
    server.script = lambda body: spent if len(server.received) > 20 else truthful(body)
    ran = kurabe(*command(server, "-s", "zero", "--concurrency", 1, "--json"))
    assert ran.code == 3
    assert 18 <= ran.json["arms"][0]["cases"] <= 20


def test_a_dead_server_stops_the_run(server):
    url = f"http://127.0.0.1:{closed_port()}/v1"
    ran = kurabe("run", "cases.jsonl", "-m", f"openai:x@{url}", "-s", "zero")
    assert ran.code == 2
    assert "127.0.0.1" in ran.err


def test_max_calls_is_never_passed_and_the_run_goes_on_later(server):
    expected, needed = clean_rows(server, *ARMS)
    server.script = lambda body: Slow(0.005, erratic(body))
    ran = kurabe(*command(server, *ARMS, "--max-calls", 37, "--concurrency", 16))
    assert (ran.code, len(server.requests)) == (3, 37)
    assert kurabe(*command(server, *ARMS, "--max-calls", needed - 37, "--out", "r.jsonl")).code == 0
    assert results_in("r.jsonl") == expected


def test_max_cost_is_never_passed_even_by_a_service_that_counts_more_than_foreseen(server):
    server.script = lambda body: Slow(0.005, chat(truthful(body), usage=(10_000, 0)))
    flags = ("-s", "zero", "--price", "1,1", "--max-cost", 0.105, "--concurrency", 32, "--json")
    ran = kurabe(*command(server, *flags))
    assert (ran.code, len(server.requests)) == (3, 10)
    assert ran.json["spent"]["dollars"] == pytest.approx(0.1)


def test_concurrency_is_bounded_across_models_and_votes(server):
    server.script = lambda body: Slow(0.01, erratic(body))
    kurabe(*command(server, "-m", "openai:y", *ARMS, "-n", 10, "--concurrency", 3))
    assert server.peak == 3


def test_retry_after_and_rpm_hold_calls_back(server):
    times = []

    def script(body):
        times.append(time.monotonic())
        return Status(429, headers={"Retry-After": "1"}) if len(times) == 1 else truthful(body)

    server.script = script
    assert kurabe(*command(server, "-s", "zero", "-n", 3, "--concurrency", 1)).code == 0
    assert times[1] - times[0] >= 1
    before = time.monotonic()  # Load can only make the last call later, so this cannot flake.
    kurabe(*command(server, "-s", "cot", "-n", 6, "--rpm", 300))
    assert times[-1] - before >= 1


def test_concurrency_backs_off_to_what_the_service_allows(server):
    server.script = lambda body: Status(429) if server.in_flight > 2 else Slow(0.005, erratic(body))
    assert kurabe(*command(server, *ARMS, "--concurrency", 32)).code == 0
    assert len(server.requests) < 2 * 200


def test_a_failed_calibration_is_made_again(server):
    def biased(body):
        return likely({"positive": -0.1, "negative": -2.5 - number_of(body) % 2})

    server.script = biased
    arm = ("-s", "logprob(calibrate=batch)", "--retries", 0, "--out", "r.jsonl")
    expected, _ = clean_rows(server, *arm)
    server.script = lambda body: Status(500) if len(server.received) <= 30 else biased(body)
    assert kurabe(*command(server, *arm)).code == 3
    assert "Finish it first" in kurabe("save", "last", "-o", "arm.json").err
    server.received.clear()
    assert (kurabe(*command(server, *arm)).code, server.requests) == (0, [])
    assert results_in("r.jsonl") == expected


def test_a_service_that_only_fails_stops_the_run_but_not_its_rerun(server, monkeypatch):
    monkeypatch.setattr("kurabe.calls.sender.FAILURES_IN_A_ROW", 10)
    server.script = lambda body: Status(500) if number_of(body) < 30 else truthful(body)
    flags = command(server, "-s", "zero", "--retries", 0, "--concurrency", 1, "--json")
    first, second = kurabe(*flags), kurabe(*flags)
    assert (first.code, second.code) == (3, 3)
    assert first.json["arms"][0]["cases"] < 12
    assert second.json["arms"][0]["counts"]["answered"] == 20


def test_max_cost_holds_for_a_dear_model_beside_a_cheap_one(server):
    server.script = lambda body: Slow(0.005, chat(truthful(body), usage=(10_000, 0)))
    prices = ("--price", "openai:x=0.01,0", "--price", "openai:y=1,0", "--max-cost", 0.05)
    ran = kurabe(*command(server, "-m", "openai:y", "-s", "zero", *prices, "--json"))
    billed = sum({"x": 0.0001, "y": 0.01}[body["model"]] for body in server.requests)
    assert 0.03 < billed <= 0.05
    assert ran.json["spent"]["dollars"] == pytest.approx(billed)


def test_every_request_of_a_call_counts_against_max_calls(server):
    def first_word(body):
        said = likely({"very": -0.5, "not": -1.0}, {" good": -0.5, " bad": -1.0})
        return said | {"prompt_logprobs": None}

    server.script = first_word
    labels = ("--labels", "very good,very bad,not good,not bad")
    mapping = ("--label-map", "positive=very good,negative=not good")
    ran = kurabe(*command(server, "-s", "logprob", *labels, *mapping, "-n", 4, "--json"))
    assert ran.json["spent"]["calls"] == len(server.requests) > 4
    server.received.clear()
    kurabe(*command(server, "-s", "logprob", *labels, *mapping, "--max-calls", 8))
    assert len(server.requests) == 8


def test_a_child_process_cannot_print_into_the_json(server):
    Path("app.py").write_text("import os\ndef f(text):\n    os.system('echo hi')\n    return ''\n")
    out, err = start("run", "cases.jsonl", "-m", "python:app.py:f", "-n", 2, "--json").communicate()
    assert json.loads(out)["cases"] == 2
    assert "hi" in err


def test_a_key_appears_nowhere(server, monkeypatch):
    key, password = "sk-test-0123456789abcdef", "hunter2hunter2"
    monkeypatch.setenv("OPENAI_API_KEY", key)
    echo = {0: error(500, f"bad {key}"), 1: f"positive {key} {password}"}
    server.script = lambda body: echo.get(number_of(body)) or erratic(body)
    with ScriptedServer({}) as collector:
        traces = collector.origin.replace("://", "://me:open-sesame@")
        flags = ("-s", "zero", "--retries", 0, "--out", "r.csv", "--otlp", traces)
        model = f"openai:y@{server.url}?api-key={password}"
        said = [kurabe(*command(server, "-m", model, *flags))]
    said += [kurabe("show", "last", case) for case in ("c0", "c1")]
    said += [kurabe("runs", "--json"), kurabe("save", "last", "--arm", 1, "-o", "arm.json")]
    assert server.received[0].headers["Authorization"] == f"Bearer {key}"
    assert collector.received
    assert [ran.code for ran in said] == [3, 0, 0, 0, 0]
    files = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    everything = repr((said, files, collector.requests))
    assert key not in everything
    assert password not in everything
    assert "[key]" not in Path("arm.json").read_text()
    assert "open-sesame" not in everything
