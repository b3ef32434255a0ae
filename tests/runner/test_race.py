"""Races through the real runner."""

import threading

import pytest
from support.cli import kurabe, label_of, number_of, results_in, reviews, says, start
from support.server import Hang, ScriptedServer, Slow

WRONG_EVERY = {"good": 20, "fair": 3, "poor": 2}


def script(body):
    number = number_of(body)
    wrong = (number * 7 // 3) % WRONG_EVERY[body["model"].rstrip("2")] == 0
    return says(label_of(number + wrong))


@pytest.fixture
def server(here):
    reviews("cases.jsonl", 600)
    with ScriptedServer(script) as server:
        yield server


def race(server, *flags, models=("poor", "good", "fair"), launch=kurabe):
    named = [part for model in models for part in ("-m", f"openai:{model}")]
    common = ("-s", "zero", "--base-url", server.url, "--race", "--json")
    return launch("run", "cases.jsonl", *named, *common, *flags)


def test_losers_are_dropped_after_a_fraction_of_the_calls(server):
    ran = race(server)
    arms = ran.json["arms"]
    assert ran.code == 0
    assert [arm["eliminated"] for arm in arms] == [True, False, True]
    assert [c["verdict"] for c in ran.json["comparisons"] if 1 in (c["a"], c["b"])] == [
        "better",
        "worse",
    ]
    assert arms[1]["cases"] == max(arms[0]["cases"], arms[2]["cases"]) < 100
    assert len(server.requests) == ran.json["spent"]["calls"] < 300


def test_decisions_depend_on_neither_timing_nor_stops(server):
    race(server, "--store", "calm", "--concurrency", 1, "--out", "calm.jsonl")
    server.script = lambda body: Slow(number_of(body) % 5 / 500, script(body))
    assert race(server, "--max-calls", 25, "--concurrency", 16).code == 3
    assert race(server, "--concurrency", 16, "--out", "rough.jsonl").code == 0
    assert results_in("rough.jsonl") == results_in("calm.jsonl")


def test_equal_arms_stop_within_the_margin(server):
    summary = race(server, "--margin", 0.05, models=("good", "good2")).json
    assert summary["race"]["ended"] == "within margin"
    assert not any(arm["eliminated"] for arm in summary["arms"])
    assert summary["arms"][0]["cases"] < 200


def test_a_killed_race_is_still_analysed_as_one_and_resumes(server):
    race(server, "--store", "calm", "--out", "calm.jsonl")
    server.received.clear()
    reached, goal = threading.Event(), 60
    server.script = lambda body: (
        reached.set() or Hang() if len(server.received) > goal else script(body)
    )
    process = race(server, launch=start)
    assert reached.wait(60)
    process.kill()
    process.communicate()
    assert kurabe("show", "last", "--json").json["anytime_valid"]
    server.script = script
    early = server.requests[:20]
    server.received.clear()
    assert race(server, "--out", "resumed.jsonl").code == 0
    assert not any(body in early for body in server.requests)
    assert results_in("resumed.jsonl") == results_in("calm.jsonl")


def test_a_finished_race_replays_for_nothing(server):
    first = race(server, "--concurrency", 4).json
    server.received.clear()
    second = race(server, "--concurrency", 64).json
    assert second["arms"] == first["arms"]
    assert (second["spent"]["calls"], server.requests) == (0, [])
