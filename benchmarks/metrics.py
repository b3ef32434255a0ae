"""Comparing four arms by chrF and by Spearman, beyond the reference library's own scoring."""

import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from random import Random

from benchmarks.measure import KURABE, judge, measure, say, scratch, write_rows

ARMS = {"a": 0.60, "b": 0.62, "c": 0.64, "d": 0.66}
MOST_SECONDS = 15


def run(options: Namespace) -> None:
    from sacrebleu import corpus_bleu, corpus_chrf
    from scipy.stats import spearmanr

    cases = options.cases or 10_000
    rows = sentences(cases)
    references = [[row["expected"] for row in rows]]
    chrf, bleu = (
        cpu_seconds(rows, lambda given, score=score: score(given, references))
        for score in (corpus_chrf, corpus_bleu)
    )
    taken = through_kurabe(rows, "generate", "chrf")
    say(f"kurabe takes {taken:.1f} s; sacrebleu {chrf:.1f} s for chrF, {bleu:.1f} s for BLEU")
    beyond("chrF", taken - chrf)
    rows = ratings(cases)
    expected = [row["expected"] for row in rows]
    scipy = cpu_seconds(rows, lambda given: spearmanr(expected, given))
    beyond("Spearman", through_kurabe(rows, "rating", "spearman") - scipy)


def beyond(name: str, seconds: float) -> None:
    figure = f"By {name}, {seconds:.1f} s of CPU beyond the library's"
    judge(figure, f"under {MOST_SECONDS} s", seconds < MOST_SECONDS)


def sentences(cases: int) -> list[dict]:
    """Made-up sentences of 10 to 30 words. Each arm keeps its share of the reference's."""
    rng = Random(0)
    words = ["".join(rng.choices("etaoinshrdlucmfwyp", k=rng.randint(2, 8))) for _ in range(5000)]
    rows = []
    for number in range(cases):
        reference = rng.choices(words, k=rng.randint(10, 30))
        texts = {
            arm: [word if rng.random() < share else rng.choice(words) for word in reference]
            for arm, share in {"text": 0, "expected": 1, **ARMS}.items()
        }
        rows.append({"id": number} | {arm: " ".join(text) for arm, text in texts.items()})
    return rows


def ratings(cases: int) -> list[dict]:
    """Ratings that all differ, which is the slowest kind to rank."""
    rng = Random(0)
    return [
        {"id": number, "text": f"case {number}", "expected": (rating := rng.uniform(0, 5))}
        | {arm: share * rating + (1 - share) * rng.uniform(0, 5) for arm, share in ARMS.items()}
        for number in range(cases)
    ]


def cpu_seconds(rows: list[dict], score: Callable[[list], object]) -> float:
    began = time.process_time()
    for arm in ARMS:
        score([row[arm] for row in rows])
    return time.process_time() - began


def through_kurabe(rows: list[dict], task: str, metric: str) -> float:
    """The whole command's CPU: start-up, reading, every metric, the baseline and the store."""
    with scratch() as folder:
        file: Path = write_rows(folder / "cases.jsonl", rows)
        return measure(
            *(*KURABE, "score", file, "--input", "text", "--task", task, "--metric", metric),
            *(f"--pred={file}:{arm}" for arm in ARMS),
            *("--store", folder / "store", "--json"),
            variables={"OPENBLAS_NUM_THREADS": "1"},  # Idle threads would spin, and count as CPU.
        ).cpu_seconds
