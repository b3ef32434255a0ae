"""Running and scoring small files through the command line, to see what is sent and said."""

import json

from support.cli import kurabe, write_jsonl
from support.server import ScriptedServer


def said(ran):
    """All that a command printed, on one line."""
    return " ".join(f"{ran.err} {ran.out}".split())


def run(rows, *flags, reply="Answer: A"):
    """Run some rows, or a file, and return the result with the text of every request."""
    data = rows if isinstance(rows, str) else write_jsonl("cases.jsonl", rows)
    with ScriptedServer(reply) as server:
        model = ("-m", "openai:m", "--base-url", server.url)
        ran = kurabe("run", data, *model, "-s", "zero", "--json", *flags)
    return ran, json.dumps([body["messages"] for body in server.requests], ensure_ascii=False)


def score(rows, replies, *flags):
    """Score replies, given as texts or as rows, against some rows or a file."""
    data = rows if isinstance(rows, str) else write_jsonl("cases.jsonl", rows)
    write_jsonl("replies.jsonl", [r if isinstance(r, dict) else {"output": r} for r in replies])
    return kurabe("score", data, "--pred", "replies.jsonl", "--json", *flags)


def accuracy(ran):
    assert ran.code == 0, ran.err
    return ran.json["arms"][0]["metrics"]["accuracy"]["value"]


def refusal(ran):
    assert ran.code == 2 and "Traceback" not in ran.err, said(ran)
    return said(ran)
