"""A built-in prompt that `kurabe prompt` wrote out sends what the built-in one does."""

import json
import shutil
from pathlib import Path

import pytest
from support.cli import kurabe
from support.server import ScriptedServer, last_prompt

INPUTS = Path(__file__).parents[1] / "released" / "inputs"


def reply(body):
    if "prompt" in body:
        return {"choices": [{"text": "1"}]}
    asked = last_prompt(body)
    if asked.startswith("Observation: 6") or "Responder" in asked:
        return '{"action": "finish", "input": "6", "finished": true, "answer": "6"}'
    if "Planner" in asked or "Observer" in asked:
        return json.dumps({"steps": ["Multiply."] * ("Planner" in asked), "keep": True})
    if "seed" in body:
        return f"Answer: {body['seed']}"
    return '{"action": "calculator", "input": "2*3"}'


@pytest.mark.parametrize(
    ("data", "strategy", "flags"),
    [
        ("classify.en", "few(2)", "--labels negative,positive"),
        ("classify.en", "few(1)", "--labels negative,positive --raw"),
        ("classify.ja", "cot", "--labels 不満,満足"),
        ("choice.en", "cot(shots=1)", ""),
        ("number.ja", "few(1)", ""),
        ("qa.en", "vote(cot, n=2, merge=model)", ""),
        ("tag.ja", "few(1)", ""),
        ("qa.ja", "react(native=false)", "--tool calculator"),
        ("number.en", "plan", "--tool calculator"),
        ("play.en", "act(steps=2)", "--env world.py:Guess"),
    ],
)
def test_the_file_sends_the_same(tmp_path, monkeypatch, data, strategy, flags):
    monkeypatch.chdir(shutil.copytree(INPUTS, tmp_path / "inputs"))
    task = data.partition(".")[0]
    suffix = "conllu" if task == "tag" else "jsonl"
    given = [f"{data}.{suffix}", "--task", task, "-s", strategy, *flags.split()]
    given += [] if task == "play" else ["--train", f"{data}.train.{suffix}"]
    wrote = kurabe("prompt", *given, "-o", "p.prompt.yaml")
    assert wrote.code == 0, wrote.err
    # A role's JSON Schema, and a limit that depends on the case, are not in the file.
    apart = {"response_format", *["max_tokens"] * (task == "tag" or "merge" in strategy)}
    sent = []
    for prompt in ([], ["--prompt", "p.prompt.yaml"]):
        with ScriptedServer(reply) as server:
            ran = kurabe("run", *given, *prompt, "-m", f"openai:m@{server.url}")
        assert ran.code == 0, ran.err
        bodies = ({k: v for k, v in b.items() if k not in apart} for b in server.requests)
        sent.append(sorted(json.dumps(body, sort_keys=True) for body in bodies))
    assert sent[0] == sent[1] != []
