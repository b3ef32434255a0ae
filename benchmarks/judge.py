"""A local model as a pairwise judge, against the human labels of LLMBar's Natural pairs."""

import json
from argparse import Namespace

import kurabe
from benchmarks.measure import say, scratch

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
CRITERION = "Follows the instruction precisely, and is correct"


def run(options: Namespace) -> None:
    lines = (options.data / "scored/llmbar.jsonl").read_text("utf-8").split("\n")
    pairs = [pair for pair in map(json.loads, filter(None, lines)) if pair["subset"] == "Natural"]
    with scratch() as store:
        summary = kurabe.score(
            [{"id": pair["id"], "instruction": pair["input"]} for pair in pairs],
            pred=[[{"id": p["id"], "output": p[f"output_{n}"]} for p in pairs] for n in (1, 2)],
            judge=f"hf:{options.model or MODEL}",
            pairwise=CRITERION,
            human_labels=[{"id": pair["id"], "score": pair["label"] - 1} for pair in pairs],
            limit=options.cases or 30,
            store=store,
        ).summary
    say(f"{summary.arms[1].counts['error']} pairs had no readable verdict")
    if summary.pairwise and (judge := summary.judge):
        (found,) = summary.pairwise
        kappa = "undefined" if judge.kappa is None else f"{judge.kappa:.2f}"
        say(f"It agrees with {judge.agreement:.1%} of {judge.labels} labels; kappa {kappa}")
        say(f"{found.wins} wins, {found.ties} ties and {found.losses} losses for the second output")
        say(f"Order changed {found.order_changed:.1%} of its verdicts")
