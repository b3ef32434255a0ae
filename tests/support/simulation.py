"""Seeded simulations of the statistics. Run this file to get the figures in docs/statistics.md."""

import json
import os
import re
from pathlib import Path

import numpy as np

from kurabe.analysis.confidence import learn_then_test
from kurabe.analysis.inference import Inference
from kurabe.stats.race import Race
from kurabe.stats.scores import Counted, Labelled, Sums

FIXED = Inference()


def means(values):
    return Sums(np.arange(len(values)), np.asarray(values, dtype=float))


def covers(found, truth):
    return found.low <= truth <= found.high


def right_or_wrong(rng, cases, rates):
    """Arms that share a case's luck half the time, as real ones roughly do."""
    shared = rng.random((cases, 1))
    luck = np.where(rng.random((cases, 1)) < 0.5, shared, rng.random((cases, len(rates))))
    return (luck < rates).astype(float)


def graded(rng, cases, rates):
    """Scores that are mostly 0 or 1 with some in between, as token F1 is."""
    rates = np.asarray(rates)
    partial = rng.beta(2 * rates, 2 * (1 - rates), (cases, len(rates))).round(2)
    return np.where(rng.random((cases, 1)) < 0.4, partial, right_or_wrong(rng, cases, rates))


def corpus(rng, cases, rates):
    """Each arm's right words over all words, in sentences of uneven length."""
    words = rng.geometric(1 / 20, cases)
    right = rng.binomial(words[:, None], graded(rng, cases, rates))
    return [Sums(np.arange(cases), each.astype(float), words.astype(float)) for each in right.T]


def counted(function, *columns):
    """A user's metric, of counts given as one column each."""
    table = np.column_stack(columns).astype(float)
    case, column = table.nonzero()

    def of(totals):
        with np.errstate(all="ignore"):
            return function(*totals.T)

    return Counted(np.arange(len(table)), case, column, table[case, column], len(columns), of)


def own_ratio(rng, cases, rates):
    """The corpus score, as a user's metric."""
    return [counted(np.divide, arm.top, arm.bottom) for arm in corpus(rng, cases, rates)]


def own_balanced(rng, cases, rates):
    """A user's geometric mean of two labels' recalls, where one label is a fifth of the cases."""
    rare = rng.random(cases) < 0.2
    rare[:2] = True, False
    return [
        counted(
            lambda a, b, c, d: np.sqrt(a / (a + b) * c / (c + d)),
            *(group * outcome for group in (rare, ~rare) for outcome in (right, 1 - right)),
        )
        for right in right_or_wrong(rng, cases, rates).T
    ]


def arms_of(kind, rng, cases, rates):
    if kind in (corpus, own_ratio, own_balanced):
        return kind(rng, cases, rates)
    return [means(column) for column in kind(rng, cases, rates).T]


def score_coverage(kind, cases, trials):
    rng = np.random.default_rng(1)
    rates = rng.uniform(0.5, 0.98, trials)
    return np.mean([covers(FIXED.estimate(*arms_of(kind, rng, cases, [r])), r) for r in rates])


def difference_coverage(kind, cases, trials):
    rng = np.random.default_rng(2)
    return np.mean(
        [
            covers(FIXED.compare(0, 1, *arms_of(kind, rng, cases, rates)), rates[1] - rates[0])
            for rates in rng.uniform(0.5, 0.98, (trials, 2))
        ]
    )


def macro_coverage(labels, cases, trials, of="f1"):
    rng = np.random.default_rng(3)
    covered = []
    for _ in range(trials):
        mistakes = rng.dirichlet(np.ones(labels + 1), labels)
        skill = rng.beta(*(10 * np.array([mean := rng.uniform(0.4, 0.95), 1 - mean])), (labels, 1))
        cells = (1 - skill) * mistakes + skill * np.eye(labels, labels + 1, 1)
        cells *= rng.dirichlet(np.full(labels, 4))[:, None]
        hits, expected, answered = cells.diagonal(1), cells.sum(axis=1), cells.sum(axis=0)[1:]
        bottom = {"precision": answered, "recall": expected, "f1": (expected + answered) / 2}[of]
        gold, answer = np.divmod(rng.choice(cells.size, cases, p=cells.ravel()), labels + 1)
        scores = Labelled(np.arange(cases), np.arange(cases), gold, answer - 1, labels, of)
        covered.append(covers(FIXED.estimate(scores), (hits / bottom).mean()))
    return np.mean(covered)


def declared_different(kind, cases, rates, trials):
    """How often any pair of arms gets a verdict."""
    rng = np.random.default_rng(4)
    found = []
    for _ in range(trials):
        arms = arms_of(kind, rng, cases, rates)
        pairs = [FIXED.compare(a, b, arms[a], arms[b]) for b in range(len(arms)) for a in range(b)]
        found.append(any(pair.verdict != "undecided" for pair in FIXED.judge(pairs)))
    return np.mean(found)


def run_race(scores, margin):
    """Race the columns of a table over its rows. Returns the race and the calls that it made."""
    race, calls = Race(scores.shape[1], margin=margin), 0
    for row in scores.tolist():
        calls += len(race.alive)
        race.update({arm: row[arm] for arm in race.alive})
        if race.finished:
            break
    return race, calls


def races(kind, cases, rates, margin, trials):
    rng = np.random.default_rng(5)
    return [run_race(kind(rng, cases, rates), margin)[0].log() for _ in range(trials)]


def first_arm_dropped(logs):
    return np.mean([any(drop.arm == 0 for drop in log.drops) for log in logs])


def ended_close(logs):
    return np.mean([log.ended == "within margin" for log in logs])


def gsm8k_races(data):
    """The seven recorded runs' names, and 20 seeded races over them."""
    files = sorted(set((data / "recorded/paired").glob("*.jsonl")))
    files = [file for file in files if "example" not in file.name]

    def last_number(text):
        numbers = re.findall(r"-?\d+(?:\.\d+)?", str(text).replace(",", ""))
        return float(numbers[-1]) if numbers else None

    table = np.array(
        [
            [
                last_number(row["answer"]) == last_number(row["gold"])
                for row in map(json.loads, file.read_bytes().splitlines())
            ]
            for file in files
        ],
        dtype=float,
    ).T
    results = [run_race(np.random.default_rng(seed).permutation(table), 0.02) for seed in range(20)]
    saving = table.size / np.mean([calls for _, calls in results])
    return [[files[arm].stem for arm in race.alive] for race, _ in results], saving


def thresholds(cases, target, trials, *, anytime=False):
    """How often a threshold is found, and how often it is wrong, for a calibrated confidence."""
    rng = np.random.default_rng(6)
    found = []
    for _ in range(trials):
        confidence = rng.uniform(0.5, 1, cases)
        wrong, held_out = rng.random(cases) > confidence, rng.random(cases) < 0.7
        found.append(learn_then_test(confidence, wrong, held_out, target, 0.05, anytime=anytime))
    broken = [cut is not None and (1 - cut.threshold) / 2 > target for cut in found]
    return np.mean([cut is not None for cut in found]), np.mean(broken)


def main():
    def show(what, *shares):
        print(f"{what:58}", *(f"{share:6.1%}" for share in shares), flush=True)

    sizes = (30, 100)
    for kind in (right_or_wrong, graded, corpus, own_ratio, own_balanced):
        name = kind.__name__
        show(f"{name}: score covered", *(score_coverage(kind, n, 1000) for n in sizes))
        show(f"{name}: difference covered", *(difference_coverage(kind, n, 1000) for n in sizes))
        for rates in ([0.7, 0.7], [0.6, 0.8]):
            found = (declared_different(kind, n, rates, 1000) for n in sizes)
            show(f"{name}: {rates} declared different", *found)
    found = (declared_different(right_or_wrong, n, [0.7] * 4, 1000) for n in sizes)
    show("right_or_wrong: any of four equal arms", *found)
    for labels in (2, 3, 10, 50):
        show(
            f"macro F1 covered, {labels} labels", *(macro_coverage(labels, n, 1000) for n in sizes)
        )
    for kind, arms in ((right_or_wrong, 2), (right_or_wrong, 4), (graded, 2)):
        logs = races(kind, 500, [0.7] * arms, 0.0, 1000)
        show(f"{kind.__name__}: a given one of {arms} equal arms dropped", first_arm_dropped(logs))
    logs = races(right_or_wrong, 1000, [0.9, 0.87], 0.03, 1000)
    show("arms exactly the margin apart called close", ended_close(logs))
    for cases in (300, 2000):
        show(f"threshold found, and wrong, n={cases}", *thresholds(cases, 0.15, 1000))
    if data := os.environ.get("KURABE_TEST_DATA"):
        print(f"GSM8K race: {gsm8k_races(Path(data))[1]:.1f} times fewer calls")


if __name__ == "__main__":
    main()
