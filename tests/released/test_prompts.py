"""Requests and call keys are as released. If either changed, every user would pay again.

Never edit a file in golden/ to make a test pass.
"""

import json
import shlex
from textwrap import indent

import pytest
from support.cli import kurabe
from support.released import golden, query, stored_calls

PLAIN = ["zero", "cot", "cot(visible=false)", "vote(zero, n=2)"]
SHOTS = ["few(2)", "cot(shots=1)"]
CONSTRAINED = ["zero(constrained=true)", "cot(constrained=true)"]
EARLY = ["zero(early=true)", "cot(early=true)"]
LIKELIHOOD = ["logprob", "logprob(shots=2)", "logprob(calibrate=batch)"]
AGENTS = ["act", "react", "plan"]
MERGED = ["vote(cot, n=2, merge=model)"]
STRATEGIES = {
    "classify": PLAIN + SHOTS + CONSTRAINED + EARLY + LIKELIHOOD + AGENTS,
    "choice": PLAIN + SHOTS + CONSTRAINED + EARLY + LIKELIHOOD + AGENTS,
    "number": PLAIN + SHOTS + CONSTRAINED + EARLY + MERGED + AGENTS,
    "qa": PLAIN + SHOTS + CONSTRAINED + EARLY + MERGED + AGENTS,
    "tag": PLAIN + SHOTS + CONSTRAINED[:1] + AGENTS,
    "checks": PLAIN + MERGED + AGENTS,
    "play": ["act", "react", "react(thoughts=monologue)"],
}
LABELS = {"en": "negative,positive", "ja": "不満,満足"}
CLASSIFY = "classify.en.jsonl --labels negative,positive -m pinned:a"
POOL = f"{CLASSIFY} --train classify.en.train.jsonl"
VARIATIONS = {
    "settings": [
        f"{CLASSIFY} --repeats 2",
        f"{CLASSIFY} --repeats 2 --temperature 0.7 --seed 3 --max-tokens 40",
        f"{CLASSIFY} -s 'vote(vote(zero, n=2), n=2, temperature=0.9)'",
        f"{CLASSIFY} -s 'fallback(zero, using(\"pinned:b\", cot))'",
        f"{CLASSIFY} --describe 'negative=A complaint' --describe 'positive=Praise'",
        f"{CLASSIFY} --language ja",
    ],
    "noise": [
        f"classify.{language}.jsonl --labels {LABELS[language]} -m pinned:a"
        " --noise header --noise emoji --noise url --noise quotes --noise typos"
        for language in LABELS
    ],
    "examples": [
        f"{POOL} -s 'few(2, pick=[random, rotate, nearest])'",
        f"{POOL} -s 'few(2, draw=[1, 2])' --seed 5",
        f"{POOL} -s 'few(2)' --example-chars 10",
        "pairs.jsonl --task classify --input premise --input hypothesis --train pairs.jsonl"
        " -m pinned:a -s 'few(1)' -s 'cot(shots=1)'",
        "number.en.jsonl --task number --train solved.jsonl -m pinned:a -s 'cot(shots=2)'",
        "passages.jsonl --task qa -m pinned:a",
    ],
    "templates": [
        f"{POOL} --prompt {template} -s zero -s 'few(1)' -s cot -s logprob"
        for template in ("jinja.txt", "braces.txt", "system.txt")
    ],
    "tools": [
        *(
            f"qa.{language}.jsonl --task qa -m plain:a --corpus pages.jsonl --tool calculator"
            " -s 'react(steps=2)' -s 'react(steps=1, thoughts=monologue)' -s 'plan(rounds=1)'"
            for language in LABELS
        ),
        "qa.en.jsonl --task qa -m pinned:a --tool tools.py:price -s 'react(steps=1, worked=none)'",
        "checks.en.jsonl -m plain:a --judge plain:judge",
    ],
}


def transcript(commands):
    """Each command's calls. A message or setting that has been shown is named by its number."""
    lines, numbers, conversations = [], {}, {}

    def show(name, text):
        if len(text) > 60 and text in numbers:
            lines.append(f"  {name}: as #{numbers[text]}")
        elif len(text) > 60:
            numbers[text] = len(numbers) + 1
            lines.append(f"  {name}: #{numbers[text]}\n{indent(text, '    | ', bool)}")
        else:
            lines.append(f"  {name}: {json.dumps(text, ensure_ascii=False)}")

    for index, command in enumerate(commands):
        store = f"store{index}"
        ran = kurabe("run", *shlex.split(command), "--plugin", "pinned.py", "--store", store)
        assert ran.code == 0, (command, ran.err)
        lines.append(f"$ {command}")
        for key, request in stored_calls(store):
            messages = request.pop("messages")
            long = {name: request.pop(name) for name in ("tools", "schema") if name in request}
            lines.append(f"call {key} {json.dumps(request, ensure_ascii=False)}")
            for name, value in long.items():
                show(name, json.dumps(value, ensure_ascii=False))
            begun = [old for old, said in conversations.items() if said == messages[: len(said)]]
            lines += [f"  the messages of call {old[:8]}" for old in begun[-1:]]
            for message in messages[len(conversations[begun[-1]]) if begun else 0 :]:
                show(message["role"], message["content"])
            conversations[key] = messages
        if "tools.py" not in command:  # Results of the user's own tools belong to one run.
            lines += sorted(
                f"tool {key}" for (key,) in query(store, "SELECT key FROM tool_results")
            )
        lines.append("")
    return "\n".join(lines)


@pytest.mark.parametrize("language", LABELS)
@pytest.mark.parametrize("task", STRATEGIES)
def test_each_task_asks_as_released_under_each_strategy(inputs, task, language):
    suffix = "conllu" if task == "tag" else "jsonl"
    start = f"{task}.{language}.{suffix} --task {task} -m pinned:a"
    start += {
        "classify": f" --labels {LABELS[language]}",
        "checks": " --judge pinned:judge",
        "play": " --env world.py:Guess",
    }.get(task, "")
    commands = []
    for strategy in STRATEGIES[task]:
        command = f"{start} -s '{strategy}'"
        if strategy in (*SHOTS, "logprob(shots=2)"):
            command += f" --train {task}.{language}.train.{suffix}"
        if strategy in AGENTS and task != "play":
            command += " --tool calculator"
        commands.append(command)
    now = transcript(commands)
    assert now == golden(f"{task}.{language}.txt", now)


@pytest.mark.parametrize("name", VARIATIONS)
def test_options_change_requests_as_released(inputs, name):
    now = transcript(VARIATIONS[name])
    assert now == golden(f"{name}.txt", now)
