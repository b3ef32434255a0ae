"""Helpers for the tests of tasks whose answers have a structure."""

import os
from pathlib import Path

import pytest
from support.cli import kurabe, read_jsonl, write_jsonl
from support.server import ScriptedServer

from kurabe.core.text import is_japanese
from kurabe.tasks.base import Reply, Style

STRATEGIES = ("zero", "few(2)", "cot(shots=1)", "vote(cot, n=3)")


def read(task, text, *, fields=None, cut=False, thinking="none", constrained=False):
    reading = task.read(Reply(text, fields or {}, Style(thinking, constrained=constrained), cut))
    return reading and reading.answer


def figures(ran, arm=0):
    assert ran.code == 0, ran.err
    return {name: each["value"] for name, each in ran.json["arms"][arm]["metrics"].items()}


def scored_set(name, *columns, flags=()):
    """Each system's figures on one of the public sets that have reference scores."""
    path = Path(os.environ.get("KURABE_TEST_DATA", "")) / "scored" / f"{name}.jsonl"
    if not path.exists():
        pytest.skip("KURABE_TEST_DATA does not hold the scored sets")
    ran = kurabe("score", path, *(f"--pred={path}:{each}" for each in columns), "--json", *flags)
    return [figures(ran, arm) for arm in range(len(columns))]


def solved(rows, reply, language):
    """Run the usual strategies on one reply, save the vote, and return its first prediction."""
    write_jsonl("cases.jsonl", rows)
    with ScriptedServer(reply) as server:
        flags = ["-m", "openai:m", "--base-url", server.url, "--language", language, "--json"]
        flags += [f"--strategy={each}" for each in STRATEGIES]
        ran = kurabe("run", "cases.jsonl", "--train", "cases.jsonl", *flags)
        assert ran.code == 0, ran.err
        assert [arm["counts"]["answered"] for arm in ran.json["arms"]] == [len(rows)] * 4
        assert ran.json["baseline"]
        opening = server.requests[0]["messages"][0]["content"]
        assert is_japanese(opening[:20]) == (language == "ja")
        assert kurabe("save", "last", "--arm", 3, "-o", "arm.json").code == 0
        ran = kurabe("predict", "cases.jsonl", "--using", "arm.json", "-o", "out.jsonl")
        assert ran.code == 0, ran.err
    return read_jsonl("out.jsonl")[0]["answer"]
