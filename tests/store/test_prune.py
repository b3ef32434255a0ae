"""Deleting runs."""

import io

import pytest
from support.cli import kurabe, reviews, truthful
from support.server import ScriptedServer

from kurabe.store.store import Store


@pytest.fixture
def server(here):
    reviews("cases.jsonl", 5)
    with ScriptedServer(truthful) as server:
        run(server, "-szero")
        run(server, "-szero", "-scot")
        yield server


def run(server, *flags):
    before = len(server.requests)
    assert kurabe("run", "cases.jsonl", "-m", f"openai:x@{server.url}", *flags).code == 0
    return len(server.requests) - before


def runs():
    return [each["run"] for each in kurabe("runs", "--json").json]


@pytest.mark.parametrize(("typed", "flags"), [("", ()), ("n\n", ()), ("y\n", ("--dry-run",))])
def test_it_says_what_goes_and_deletes_nothing_unless_told(server, monkeypatch, typed, flags):
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    last, previous = runs()
    ran = kurabe("prune", "last", *flags)
    assert f"{last}  " in ran.out
    assert "10 records" in ran.out
    assert "Nothing was deleted" in ran.out + ran.err
    assert runs() == [last, previous]


def test_stored_calls_stay(server, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    kurabe("prune", "--keep", 0)
    assert runs() == []
    with Store() as store:
        assert store.database.one("SELECT count(*) FROM cases") == (0,)
    assert run(server, "-szero", "-scot") == 0


def test_calls_go_when_asked_for_but_not_those_of_another_run(server):
    assert "5 stored calls" in kurabe("prune", "last", "--calls", "--yes").out
    assert "review #1" in kurabe("show", "last", "c1").out
    assert run(server, "-szero", "-scot") == 5


def test_runs_are_chosen_by_age_and_count(server):
    last, _ = runs()
    assert kurabe("prune", "--yes").code == 2
    assert "No run is chosen" in kurabe("prune", "--older-than", 1, "--yes").out
    kurabe("prune", "--keep", 1, "--yes")
    assert runs() == [last]


def test_a_running_run_is_not_deleted(server):
    with Store() as store:
        (fingerprint,) = store.database.one("SELECT fingerprint FROM runs")
        with store.lock(fingerprint):
            assert "is running" in kurabe("prune", "--keep", 0, "--yes").err
    assert len(runs()) == 2
