"""`optimize` beside gepa, in scripted worlds where every prompt's true accuracy is known."""

import json
import time
from argparse import Namespace
from statistics import fmean, stdev

import kurabe
from benchmarks import peers
from benchmarks.clients.scripted_world import START, WORLDS, World
from benchmarks.measure import judge, measure, say, scratch

CALLS, PEER_CALLS, SEEDS = 2000, 4000, 30


def run(options: Namespace) -> None:
    seeds, python = options.seeds or SEEDS, peers.optimisers()
    for name in options.only or WORLDS:
        client = peers.CLIENTS / "gepa_world.py"
        printed = measure(python, client, name, PEER_CALLS, seeds, variables=peers.OFFLINE).output
        theirs = [json.loads(line) for line in printed.splitlines()]
        ours = [search(name, seed) for seed in range(seeds)]
        say(f"{name}: the start's true accuracy is {mean(ours, 'start'):.1%}, over {seeds} seeds")
        for who, runs in (("kurabe", ours), ("gepa", theirs)):
            say(
                f"  {who}: true {mean(runs, 'true'):.1%}, overstated by {overstated(runs):+.1f},"
                f" worse than the start in {worse(runs)}; {mean(runs, 'calls'):,.0f} calls and"
                f" {mean(runs, 'proposals'):.0f} proposals"
            )
        if WORLDS[name].edits[0]:
            gaps = [100 * (a["true"] - b["true"]) for a, b in zip(ours, theirs, strict=True)]
            error = stdev(gaps) / seeds**0.5 if seeds > 1 else 0
            lead = f"kurabe leads by {fmean(gaps):+.1f} points (standard error {error:.1f})"
            judge(lead, "at least 0", fmean(gaps) >= 0)
        else:
            judge(f"Worse in {worse(ours)} of {seeds}", "at most 5%", worse(ours) <= 0.05 * seeds)
        judge(f"Overstated by {overstated(ours):+.1f}", "within 1.5", abs(overstated(ours)) <= 1.5)
        cpu = 1000 * mean(ours, "cpu") / mean(ours, "calls")
        judge(f"{cpu:.2f} ms of CPU a call, with the store and the world", "under 2", cpu < 2)


def search(name: str, seed: int) -> dict[str, float]:
    """One search with its defaults, so that it tries examples and strategies too."""
    world = World(name, seed)

    async def model(prompt: str, text: str) -> str:
        return world.answer(prompt, text)

    async def proposer(instruction: str, cases: list[dict]) -> str:
        return world.edit(instruction, [case["input"] for case in cases])

    with scratch() as store:
        began = time.process_time()
        summary = kurabe.optimize(
            world.rows,
            model=model,
            proposer=proposer,
            instruction=START,
            max_calls=CALLS,
            seed=seed,
            store=store,
        ).summary
        cpu = time.process_time() - began
    return {
        "start": world.accuracy(START),
        "true": world.accuracy(summary.search.instruction),
        "reported": summary.arms[summary.recommendation.arm].metrics["accuracy"].value,
        "calls": world.calls,
        "proposals": world.proposals,
        "cpu": cpu,
    }


def mean(runs: list[dict], key: str) -> float:
    return fmean(run[key] for run in runs)


def overstated(runs: list[dict]) -> float:
    return 100 * (mean(runs, "reported") - mean(runs, "true"))


def worse(runs: list[dict]) -> int:
    return sum(run["true"] < run["start"] - 1e-9 for run in runs)
