"""Seeded simulations of the metrics of ratings, texts, sets and repeats, through the real tally.

Each world is a finite population of scored cases, so a metric's true value is known exactly. Two
arms are made equal by giving the population every case twice, once with the arms swapped.
Run this file to get the figures in docs/statistics.md.
"""

import sys
from functools import cache

import numpy as np

from kurabe.analysis.inference import Inference
from kurabe.analysis.measuring import scores_of
from kurabe.analysis.results import CaseResult
from kurabe.core.case import Case
from kurabe.scoring.base import Score
from kurabe.scoring.measures import PASSES, scale_of
from kurabe.stats.scores import value
from kurabe.tasks.extract import Extract
from kurabe.tasks.generate import Generate
from kurabe.tasks.multilabel import Multilabel
from kurabe.tasks.rating import Rating

SIZE = 1500
LABELS = tuple("abcdefgh")


def result(*scores):
    attempts = [(score.value, score.counts) for score in scores]
    return CaseResult("answered", 0.0, repeats=len(scores), attempts=attempts)


def ratings(rng, skill, *, whole=True, lost=0.02):
    """Stars that lean to 5, or similarities. Errors are shared, heavy-tailed, and some are lost."""
    task = Rating(low=1, high=5)
    for _ in range(SIZE):
        truth = rng.choice(5, p=[0.1, 0.06, 0.09, 0.2, 0.55]) + 1 if whole else rng.uniform(1, 5)
        given = truth + (rng.normal() + rng.standard_t(3, 2)) * 1.2 * (1 - skill)
        given = given.clip(1, 5).round(0 if whole else 3).tolist()
        case = Case("", {}, float(truth))
        yield [result(task.score(None if rng.random() < lost else x, case)) for x in given]


def similarities(rng, skill):
    return ratings(rng, skill, whole=False, lost=0)


def texts(rng, skill):
    """Sentences of uneven length and difficulty, with words changed or dropped; some are empty."""
    task = Generate()
    words = ["".join(rng.choice(list("etaoinshrdlucm"), rng.integers(2, 8))) for _ in range(300)]
    for _ in range(SIZE):
        reference = rng.choice(words, 3 + rng.geometric(1 / 12))
        kept = rng.beta(6 * skill, 6 * (1 - skill)) + rng.normal(0, 0.08, 2)
        case, made = Case("", {}, " ".join(reference)), []
        for share in kept:
            size = len(reference)
            text = np.where(rng.random(size) < share, reference, rng.choice(words, size))
            text = " ".join(text[rng.random(size) < 0.95])
            made.append(result(task.score(None if rng.random() < 0.02 else text, case)))
        yield made


def label_sets(rng, skill):
    """Up to eight labels, some rare. A hard case loses more of its own, and gains more others."""
    shares = 0.5 / np.arange(1, len(LABELS) + 1)
    for _ in range(SIZE):
        truth, kept = rng.random(len(LABELS)) < shares, rng.beta(4 * skill, 4 * (1 - skill))
        case = Case("", {}, np.array(LABELS)[truth].tolist())
        chances = np.where(truth, kept, (1 - kept) * shares)
        given = (np.array(LABELS)[rng.random(len(LABELS)) < chances].tolist() for _ in range(2))
        yield [result(Multilabel(labels=LABELS).score(each, case)) for each in given]


def records(rng, skill):
    """A field and a list of uneven length. Entities are counted in the same way as its items."""
    task = Extract(schema={})
    for _ in range(SIZE):
        items, kept = np.arange(rng.geometric(1 / 3) - 1), rng.beta(3 * skill, 3 * (1 - skill))
        case, made = Case("", {}, {"name": 0, "items": items.tolist()}), []
        for _ in range(2):
            given = np.where(rng.random(len(items)) < kept, items, -1 - items)
            answer = {"name": int(rng.random() > kept), "items": given[given % 3 > 0].tolist()}
            answer["items"] += given[given % 3 == 0][: 1 + int(3 * kept)].tolist()
            made.append(result(task.score(None if rng.random() < 0.02 else answer, case)))
        yield made


def repeats(rng, skill):
    """Three attempts at each case, which has a difficulty of its own."""
    for chance in rng.beta(2 * skill, 2 * (1 - skill), SIZE):
        yield [result(*(Score(float(x)) for x in rng.random(3) < chance)) for _ in range(2)]


WORLDS = {
    ratings: Rating(low=1, high=5).metrics(),
    similarities: Rating(low=1, high=5).metrics(),
    texts: Generate().metrics(),
    label_sets: Multilabel(labels=LABELS).metrics(),
    records: Extract(schema={}).metrics(),
    repeats: PASSES,
}
SKILLS = (0.3, 0.6, 0.9)


@cache
def _cases(world, skills):
    made = [list(world(np.random.default_rng(7), skill)) for skill in skills]
    return [pair[0] for pair in made[0]], [pair[1] for pair in made[-1]]


def _draws(world, metric, skills, cases, trials, *, swap=False, group=1):
    """Samples of two arms' scores, with the truth. Cases in a group are copies of each other."""
    a, b = _cases(world, skills)
    a, b = (a + b, b + a) if swap else (a, b)
    inference = Inference(scale=scale_of(metric))
    if group > 1:
        inference = inference.grouped_by([f"g{n // group}" for n in range(cases * group)])
    truth = [inference.scale.value(value(each)) for each in scores_of(metric, a, b)]
    rng = np.random.default_rng(cases)
    for _ in range(trials):
        drawn = rng.integers(len(a), size=cases).repeat(group)
        yield inference, scores_of(metric, [a[i] for i in drawn], [b[i] for i in drawn]), truth


def coverage(world, metric, skill, cases, trials, **options):
    """How often the interval holds the true score."""
    held = []
    for inference, arms, truth in _draws(world, metric, (skill,), cases, trials, **options):
        if found := inference.estimate(arms[0]):
            held.append(found.low <= truth[0] <= found.high)
    return np.mean(held)


def winners(world, metric, skills, cases, trials, **options):
    """How often a winner is named: falsely, if there is only one skill."""
    draws = _draws(world, metric, skills, cases, trials, swap=len(skills) == 1, **options)
    pairs = [inference.judge([inference.compare(0, 1, *arms)])[0] for inference, arms, _ in draws]
    return np.mean([pair.verdict != "undecided" for pair in pairs])


def main(trials, names):
    print("At 30 / 300 cases: the lowest coverage, the most false winners, and a real gap found")
    for world, metrics in WORLDS.items():
        for metric in (m for m in metrics if not names or {m.name, world.__name__} & names):
            figures = [
                *(min(coverage(world, metric, s, n, trials) for s in SKILLS) for n in (30, 300)),
                *(max(winners(world, metric, (s,), n, trials) for s in SKILLS) for n in (30, 300)),
                *(winners(world, metric, (0.5, 0.7), n, trials // 4) for n in (30, 300)),
            ]
            shown = (f"{figure:6.1%}" for figure in figures)
            print(f"{world.__name__:13}{metric.name:17}", *shown, flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000, set(sys.argv[2:]))
