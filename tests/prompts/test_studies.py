"""The studies in examples/studies send the bytes that their prompt files say."""

import re
import shutil
from pathlib import Path

import pytest
from support.cli import kurabe, read_jsonl
from support.server import ScriptedServer, last_prompt


@pytest.fixture(autouse=True)
def examples(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parents[2] / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path / "examples" / "studies")


def study(name, script):
    """The rows of a study's first case, and the requests for it."""
    file = Path(f"{name}.yaml")
    with ScriptedServer(script) as server:
        file.write_text(re.sub(r"hf:[^\]]+", f'"openai:m@{server.url}"', file.read_text()))
        ran = kurabe("run", file, "--limit", 1, "--concurrency", 1, "-o", "rows.jsonl")
    assert ran.code == 0, ran.err
    return read_jsonl("rows.jsonl"), server.requests


def case_of(file, rows):
    return next(case for case in read_jsonl(file) if case["id"] == rows[0]["id"])


def test_sentiment():
    def script(body):
        reasoned = "Praise: positive staff. Faults: many.\nAnswer: negative"
        return {"choices": [{"text": " negative"}]} if "prompt" in body else reasoned

    rows, sent = study("sentiment", script)
    text = case_of("../sentiment/reviews.jsonl", rows)["text"]
    zero, few = sorted((body["prompt"] for body in sent if "prompt" in body), key=len)
    (reasoned,) = (last_prompt(body) for body in sent if "messages" in body)
    opening = "Label each review as one of: negative, neutral, positive."
    assert zero == f"{opening}\n\nReview: {text}\nSentiment:"
    assert reasoned == (
        f"Review: {text}\n\nList what it praises and what it faults. Then end with"
        ' "Answer:" and one of: negative, neutral, positive.'
    )
    pool = read_jsonl("../sentiment/train.jsonl")
    first, *shots, last = few.split("\n\n")
    assert (len(shots), f"{first}\n\n{last}") == (3, zero)
    assert set(shots) <= {"Review: {text}\nSentiment: {label}".format(**row) for row in pool}
    assert {row["answer"] for row in rows} == {"negative"}


def test_evalset():
    rows, (body,) = study("evalset", "Answer: yes.\nIt is.")
    system, user = (message["content"] for message in body["messages"])
    assert system == "Answer in one sentence, from the document alone. Say so if it does not tell."
    assert re.fullmatch(r"<document>.+</document>\n[^\n]+", user, re.DOTALL)
    assert (body["max_tokens"], rows[0]["answer"]) == (160, "Answer: yes.\nIt is.")


def test_tagging():
    _, (body,) = study("tagging", {"choices": [{"text": " 兄_NOUN"}]})
    opening = "Split each sentence into words, and give each word its part of speech.\n\n"
    shot = r"Sentence: \S+\nWords: (\S+_[A-Z]+)\n\n"
    assert re.fullmatch(rf"{opening}({shot}){{12}}Sentence: \S+\nWords:", body["prompt"])
    assert (body["stop"], body["max_tokens"]) == (["\n"], 256)


def test_plan():
    answers = iter(["It is 41.", "It is 42."])

    def script(body):
        role = body["messages"][0]["content"].split()[1]
        replies = {"plan.": "1. Multiply.", "review": "OK", "do": "Action: calculator[6*7]"}
        return next(answers) if role == "give" else replies.get(role, "42")

    rows, sent = study("plan", script)
    goal = "Goal: " + case_of("../plan/problems.en.jsonl", rows)["question"]
    *roles, merge = (last_prompt(body).removeprefix(goal) for body in sent)
    assert set(roles) == {
        "",
        "\nPlan:\n1. Multiply.\nResults:\n",
        "\nResults:\n\nStep: Multiply.",
        "\nResults:\n42",
    }
    assert merge in ("\n[1] 41\n[2] 42", "\n[1] 42\n[2] 41")
    assert {len(body["messages"]) for body in sent} == {2}
    assert rows[0]["answer"] == "42"


def test_react():
    step = ' I will look.\nAction: search\nAction Input: "Kelby"'
    replies = iter([step + "\nObservation: made up", "I know it.\nFinal Answer: Sarn"])
    rows, (first, second) = study("react", lambda body: next(replies))
    question = case_of("../react/questions.jsonl", rows)["question"]
    tools = re.search(r"search: .+\nlookup: .+", last_prompt(first))[0]
    values = {"tools": tools, "tool_names": "search, lookup", "input": question}
    page = read_jsonl("../react/pages.jsonl")[1]["text"]
    template = Path("react.txt").read_text().removesuffix("\n")
    for body, steps in ((first, ""), (second, f"{step}\nObservation: {page}\nThought: ")):
        expected = template.format(**values, agent_scratchpad=steps)
        assert body["messages"] == [{"role": "user", "content": expected}]
    assert "tools" not in first
    assert rows[0]["answer"] == "Sarn"
