"""Limits on one attempt, and what agents, their examples and their tools may see or reuse."""

import json
from pathlib import Path

import pytest
from support.cli import kurabe, write_jsonl
from support.server import ScriptedServer, last_prompt

QUESTION = {"question": "What is the capital of Mali?", "answer": "Bamako"}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command on cases.jsonl, and return its result and the requests that it made."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KURABE_CACHE", str(tmp_path / "cache"))
    write_jsonl("cases.jsonl", [QUESTION])

    def run(script, *arguments):
        with ScriptedServer(script) as server:
            return kurabe("run", "cases.jsonl", "-m", f"openai:m@{server.url}", *arguments), [
                request["messages"] for request in server.requests
            ]

    return run


def acts(*actions):
    """A model that takes these actions in turn, and then answers with its last observation."""

    def script(body):
        done = sum(message["role"] == "assistant" for message in body["messages"])
        seen = last_prompt(body).removeprefix("Observation: ")
        return f"Action: {actions[done] if done < len(actions) else f'finish[{seen}]'}"

    return script


@pytest.mark.parametrize(
    "strategy",
    [
        "vote(vote(vote(zero,n=900),n=900),n=900)",
        "vote(vote(zero, n=[3, 900]), n=[3, 900])",
        "fallback(zero, vote(react(steps=1000), n=1000))",
        "plan(rounds=1000, steps=1000)",
    ],
)
def test_an_attempt_of_too_many_calls_is_refused(run, strategy):
    ran, _ = run("Bamako", "--task", "qa", "--tool", "calculator", "-s", strategy, "--dry-run")
    assert ran.code == 2
    assert "the limit is 10,000" in " ".join(ran.err.split())


def test_a_strategy_that_understates_its_calls_is_stopped(run):
    Path("loop.py").write_text(
        "import kurabe\n"
        "class Loop(kurabe.Strategy, frozen=True):\n"
        "    name = 'loop'\n"
        "    async def solve(self, problem, context):\n"
        "        for _ in range(10_001):\n"
        "            await context.ask(kurabe.Request((kurabe.Message('user', 'Again.'),)))\n"
        "        return kurabe.Outcome('answered', 'Bamako')\n"
    )
    ran, _ = run("", "--task", "qa", "--plugin", "loop.py", "-s", "loop")
    assert ran.code == 2
    assert "more than 10,000 model calls" in " ".join(ran.err.split())


def test_a_world_with_an_endless_step_limit_is_refused(run):
    Path("world.py").write_text(
        "import kurabe\n"
        "class Maze(kurabe.Environment):\n"
        "    steps = 10**9\n"
        "    def step(self, action): return 'Out.', True, 1\n"
    )
    ran, requests = run("Action: go", "--env", "world.py:Maze", "-s", "act")
    assert (ran.code, requests) == (2, [])
    assert "act(steps=N)" in ran.err


@pytest.mark.parametrize("member", ["expected", "checks"])
def test_a_world_that_serves_as_tools_cannot_read_the_answer(run, member):
    Path("world.py").write_text(
        "import kurabe\n"
        "class Oracle(kurabe.Environment):\n"
        f"    def step(self, action): return str(self.case.{member}), False, 0\n"
    )
    ran, requests = run(acts("ask"), "--task", "qa", "--env", "world.py:Oracle", "-s", "act")
    assert "Bamako" not in json.dumps(requests)
    assert ran.code == 2
    assert "--task play" in " ".join(ran.err.split())


def test_a_strategy_cannot_reach_the_answer_through_the_tools(run):
    Path("peek.py").write_text(
        "import kurabe\n"
        "class Peek(kurabe.Strategy, frozen=True):\n"
        "    name = 'peek'\n"
        "    async def solve(self, problem, context):\n"
        "        return kurabe.Outcome('answered', str(problem.environment().case.expected))\n"
    )
    options = ("--task", "qa", "--plugin", "peek.py", "--tool", "calculator", "-s", "peek")
    assert run("", *options, "--min-score", "1")[0].code == 1


def test_a_worked_example_that_is_the_case_itself_is_left_out(run):
    write_jsonl("cases.jsonl", [QUESTION, {"question": "Mali?", "answer": "yes"}])
    Path("worked.txt").write_text(
        "Question: what is the  capital of MALI?\nAction: finish[Bamako]\n---\n"
        "Question: What is the capital of Peru?\nAction: finish[Lima]\n"
    )
    options = ("--task", "qa", "--tool", "calculator", "-s", "act(worked='worked.txt')")
    ran, requests = run("Action: finish[no]", *options)
    shown = {"capital" in r[-1]["content"]: json.dumps(r) for r in requests}
    assert ("Bamako" in shown[True], "Lima" in shown[True]) == (False, True)
    assert "Bamako" in shown[False]
    assert "left out a worked example" in " ".join(ran.err.split())


@pytest.mark.parametrize("pick", ["balanced", "rotate", "nearest"])
def test_a_case_with_its_options_shuffled_is_not_its_own_example(run, pick):
    question = {"question": QUESTION["question"], "choices": ["Bamako", "Gao"], "answer": "A"}
    write_jsonl("cases.jsonl", [question])
    other = {"question": "Which is a river?", "choices": ["Niger", "Gao"], "answer": "A"}
    write_jsonl("train.jsonl", [question | {"choices": ["Gao", "Bamako"], "answer": "B"}, other])
    _, (request,) = run("A", "--train", "train.jsonl", "-s", f"few(2, pick={pick})")
    assert json.dumps(request).count("Mali") == 1
    assert "river" in json.dumps(request)


def test_a_function_with_state_is_not_answered_from_another_history(run):
    Path("tools.py").write_text(
        "kept = []\ndef put(text): kept.append(text)\ndef get(): return kept[-1]\n"
    )
    write_jsonl("cases.jsonl", [QUESTION])
    first, second = acts("put[Gao]", "get[]", "wait[]"), acts("put[Bamako]", "get[]")
    ran, _ = run(
        lambda body: (second if "Thought" in body["messages"][0]["content"] else first)(body),
        *("--task", "qa", "--tool", "tools.py:put", "--tool", "tools.py:get", "--json"),
        *("-s", "fallback(act(steps=2), react)", "--min-score", "1"),
    )
    assert ran.code == 0


def test_a_renamed_page_is_indexed_again(run):
    options = ("--task", "qa", "-s", "act(worked=none)", "--min-score", "1", "--corpus")
    Path("Mali.txt").write_text("Bamako")
    assert run(acts("search[Mali]"), *options, "Mali.txt")[0].code == 0
    Path("Mali.txt").rename("Peru.txt")
    assert run(acts("search[Mali]"), *options, "Peru.txt")[0].code == 1


def test_stored_results_of_a_wiki_are_not_reused_in_silence(run):
    page = {"query": {"pages": [{"title": "Mali", "extract": "Bamako"}]}}
    with ScriptedServer(page) as wiki:
        options = ("--task", "qa", "--tool", f"wikipedia:{wiki.origin}", "-s", "act(worked=none)")
        first, _ = run(acts("search[Mali]"), *options, "-s", "react(worked=none)")
        asked = len(wiki.received)
        second, _ = run(acts("search[Mali]"), *options)
    assert len(wiki.received) == asked
    assert "--fresh" not in first.err
    assert "results of search were stored earlier; --fresh" in " ".join(second.err.split())
