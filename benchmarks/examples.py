"""`optimize` with no proposer on a local model, beside DSPy's few-shot random search."""

import asyncio
import json
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from random import Random

from aiohttp import web

import kurabe
from benchmarks import peers
from benchmarks.measure import judge, measure, read_rows, say, scratch, write_rows
from kurabe.models.base import ModelSettings
from kurabe.models.registry import build_model
from kurabe.stats.exact import mcnemar

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CALLS, CASES, FURTHER, MOST_CHARS = 400, 300, 150, 400
_PEER_REPLY_TOKENS = 32
_SENTIMENTS = ("negative", "neutral", "positive")


def phones(data: Path) -> Iterator[tuple[str, str]]:
    for line in _lines(data / "product_reviews" / "amazon_cells_labelled.txt"):
        text, _, label = line.rpartition("\t")
        yield text, _SENTIMENTS[2 * int(label)]


def games(data: Path) -> Iterator[tuple[str, str]]:
    for row in read_rows(data / "product_reviews" / "steam_football_manager_2015.jsonl"):
        yield row["review"], _SENTIMENTS[2 * (row["rating"] == "Recommended")]


def tweets(data: Path) -> Iterator[tuple[str, str]]:
    files = (data / "tweeteval_sentiment" / f"test_{part}.txt" for part in ("text", "labels"))
    for text, label in zip(*map(_lines, files), strict=True):
        yield text, _SENTIMENTS[int(label)]


SETS = {"phones": phones, "games": games, "tweets": tweets}


def run(options: Namespace) -> None:
    model, names, gains = f"hf:{options.model or MODEL}", options.only or SETS, 0
    settings = {"threads": options.threads} if options.threads else {}
    for name in names:
        pairs = dict(SETS[name](options.data))
        rows = [{"text": t, "label": y} for t, y in pairs.items() if 0 < len(t) <= MOST_CHARS]
        Random(0).shuffle(rows)
        further, cases = rows[:FURTHER], rows[FURTHER:][: options.cases or CASES]
        say(f"{name}: {len(cases)} cases and {CALLS} calls, then {len(further)} further cases")
        with scratch() as folder:
            gains += with_kurabe(model, settings, cases, further, folder)
            files = [write_rows(folder / n, r) for n, r in (("cases", cases), ("further", further))]
            asyncio.run(with_dspy(model, settings, files))
    judge(
        f"A gain is confirmed on {gains} of {len(names)}",
        "two of three",
        3 * gains >= 2 * len(names),
    )


def with_kurabe(
    model: str, settings: dict, cases: list[dict], further: list[dict], folder: Path
) -> bool:
    """Whether the search recommended its best, and that gained on the further cases too."""
    began = time.perf_counter()
    result = kurabe.optimize(
        cases, model=model, model_option=settings, max_calls=CALLS, store=folder
    )
    seconds, summary = time.perf_counter() - began, result.summary
    right = []
    for arm in summary.arms:
        result.save(folder / "arm.json", arm=arm.name)
        texts = [{"text": row["text"]} for row in further]
        answers = kurabe.predict(texts, using=folder / "arm.json", store=folder)
        right.append([a["answer"] == row["label"] for a, row in zip(answers, further, strict=True)])
        say(
            f"  {arm.name}, {arm.strategy}: {arm.metrics['accuracy'].value:.1%} on {arm.cases}"
            f" held out, {sum(right[-1]) / len(further):.1%} further"
        )
    losses, wins = (sum(a > b for a, b in zip(*pair, strict=True)) for pair in (right, right[::-1]))
    p, log = mcnemar(losses, wins), summary.search
    say(f"  kept: {log.kept}; p on the further cases {p:.2g}; {log.calls} calls in {seconds:.0f} s")
    return bool(log.kept and wins > losses and p < 0.05)


async def with_dspy(name: str, settings: dict, files: list[Path]) -> None:
    """Serve the same engine to DSPy, in its own process."""
    model = build_model(name, ModelSettings(options=settings))

    async def reply(request: web.Request) -> web.Response:
        messages = tuple(kurabe.Message(*turn) for turn in json.loads(await request.read()))
        asked = kurabe.Request(messages, len(messages) - 1, _PEER_REPLY_TOKENS, temperature=0)
        return web.Response(text=(await model.complete(asked)).text)

    app = web.Application()
    app.router.add_post("/", reply)
    runner = web.AppRunner(app)
    await model.open()
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        url = f"http://127.0.0.1:{runner.addresses[0][1]}/"
        command = (peers.optimisers(), peers.CLIENTS / "dspy_search.py", url, CALLS, *files)
        taken = await asyncio.to_thread(measure, *command, variables=peers.OFFLINE)
    finally:
        await runner.cleanup()
        await model.close()
    found = json.loads(taken.output)
    say(
        f"  DSPy, the best of {found['candidates']}: {found['reported']:.1%} reported,"
        f" {found['further']:.1%} further; {found['calls']} calls, {taken.seconds:.0f} s in all"
    )


def _lines(path: Path) -> list[str]:
    return path.read_text("utf-8").removesuffix("\n").split("\n")
