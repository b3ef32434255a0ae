"""Options' log-likelihoods, and the time they take, beside lm-evaluation-harness's."""

import json
import os
import random
from argparse import Namespace
from pathlib import Path
from statistics import median

from benchmarks import engine, peers
from benchmarks.measure import judge, measure, read_rows, say, scratch, write_rows
from kurabe.models.local.checkpoint import Checkpoint

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "Question: {{ question }}\nAnswer:"
ARMS = {"acc": "logprob(score=text)", "acc_norm": "logprob(score=text, normalise=length)"}
LETTERS = "ABCD"
BATCH_SIZE = 8


def make_cases(data: Path, count: int) -> list[dict]:
    """HotpotQA's questions, each with its own answer among those of three other questions."""
    rows = json.loads((data / "hotpotqa" / "hotpot_dev_simplified_1000.json").read_text("utf-8"))
    rows = [row for row in rows if " " in row["answer"].strip()]
    answers, rng, cases = sorted({row["answer"].strip() for row in rows}), random.Random(0), []
    for number, row in enumerate(rows[:count]):
        right = row["answer"].strip()
        choices = rng.sample([answer for answer in answers if answer != right], 3)
        choices.insert(place := rng.randrange(4), right)
        question, answer = row["question"].strip(), LETTERS[place]
        cases.append({"id": number, "question": question, "choices": choices, "answer": answer})
    return cases


def through_kurabe(model: str, folder: Path) -> tuple[engine.Timing, dict, dict]:
    """Its times, each prompt's log-likelihoods, and its pick by arm and case."""
    timing, calls = engine.timed_run(
        *(folder / "cases.jsonl", "--prompt", folder / "cloze.prompt.yaml"),
        *("-m", f"hf:{model}", "--engine", "openvino"),
        *("-s", ARMS["acc"], "-s", ARMS["acc_norm"], "--out", folder / "rows.jsonl"),
    )
    logprobs = {request.messages[0].content: reply.logprobs for request, reply in calls}
    rows = read_rows(folder / "rows.jsonl")
    return timing, logprobs, {(row["strategy"], int(row["id"])): row["answer"] for row in rows}


def picks_of(cases: list[dict], logprobs: list[list[float]]) -> dict[tuple[str, int], str]:
    """The harness's picks, which it does not report itself."""
    picks = {}
    for case, plain in zip(cases, logprobs, strict=True):
        by_length = [value / len(text) for value, text in zip(plain, case["choices"], strict=True)]
        for arm, scores in zip(ARMS.values(), (plain, by_length), strict=True):
            picks[arm, case["id"]] = LETTERS[scores.index(max(scores))]
    return picks


def run(options: Namespace) -> None:
    model, python = options.model or MODEL, peers.lm_eval()
    cases = make_cases(options.data, options.cases or 200)
    with scratch() as folder:
        file = write_rows(folder / "cases.jsonl", cases)
        (folder / "cloze.prompt.yaml").write_text(f"text: {json.dumps(PROMPT)}\n")
        own, by_prompt, picks = through_kurabe(model, folder)
        say(f"kurabe: {own.work:.1f} s for {len(by_prompt)} calls, after {own.start_up:.1f} s")
        command = (python, peers.CLIENTS / "lm_eval_options.py", Checkpoint(model).folder, file)
        printed = measure(*command, "float32", BATCH_SIZE, variables=peers.OFFLINE).output
    peer = json.loads(printed.splitlines()[-1])
    theirs = engine.Timing(**peer["times"])
    say(
        f"lm-evaluation-harness {peers.LM_EVAL}, float32, batches of {BATCH_SIZE}:"
        f" {theirs.work:.1f} s after {theirs.start_up:.1f} s (load {os.getloadavg()[0]:.1f})"
    )
    found = [by_prompt[PROMPT.replace("{{ question }}", case["question"])] for case in cases]
    pairs = zip(found, peer["logprobs"], strict=True)
    gaps = [abs(a - b) for pair in pairs for a, b in zip(*pair, strict=True)]
    say(f"Log-likelihoods differ by {median(gaps):.2g} nats (median), and at most {max(gaps):.2g}")
    wanted = picks_of(cases, peer["logprobs"])
    for (metric, arm), score in zip(ARMS.items(), peer["scores"], strict=True):
        same = sum(picks[arm, case["id"]] == wanted[arm, case["id"]] for case in cases)
        right = sum(picks[arm, case["id"]] == case["answer"] for case in cases) / len(cases)
        figure = f"{metric} {right:.1%} against {score:.1%}, the same pick in {same}"
        judge(figure, "98%", same >= 0.98 * len(cases))
