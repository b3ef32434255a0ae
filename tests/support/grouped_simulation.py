"""Seeded simulations of groups and subjects. Run this file for the figures in the manual."""

import numpy as np

from kurabe.analysis.confidence import learn_then_test
from kurabe.analysis.inference import Inference
from kurabe.stats.race import Race
from kurabe.stats.scores import Counted, Labelled, Stratified, Sums

SIZES = {
    "equal": ([8], [1.0]),
    "unequal": ([1, 3, 10, 40], [0.4, 0.3, 0.22, 0.08]),
}
"""Group sizes, and their chances. Of the unequal, a twelfth of the groups hold half the cases."""


def grouped(rng, count, sizes, rates, correlation=0.7):
    """Each case's group, and a column of scores for each arm, whose means over cases are `rates`.

    Large groups are harder for the first arm and easier for the others, so that the mean over
    groups is another number than the mean over cases, and equal arms are not symmetric.
    """
    options, chances = map(np.array, SIZES[sizes])
    tilt = options / options.max() - np.average(options / options.max(), weights=options * chances)
    kinds = rng.choice(len(options), count, p=chances)
    rates = np.asarray(rates)
    slopes = np.minimum(rates, 1 - rates) * np.where(np.arange(len(rates)), 0.5, -0.5)
    means = rates + tilt[kinds, None] * slopes
    spread = 1 / correlation - 1
    own = rng.beta(means * spread, (1 - means) * spread)
    groups = np.repeat(np.arange(count), options[kinds])
    return groups, (rng.random((len(groups), len(rates))) < own[groups]).astype(float)


def as_rate(rng, right):
    return Sums(np.arange(len(right)), right)


def as_corpus(rng, right):
    words = rng.geometric(1 / 20, len(right)).astype(float)
    return Sums(np.arange(len(right)), right * words, words)


def as_own(rng, right):
    cases = np.arange(len(right))
    return Counted(cases, cases, right.astype(int), np.ones(len(right)), 2, _share)


def _share(totals):
    return totals[:, 1] / totals.sum(axis=1)


def as_macro(rng, right, labels=4):
    """Every label's recall is the arm's rate."""
    cases, gold = np.arange(len(right)), rng.integers(labels, size=len(right))
    return Labelled(
        cases, cases, gold, np.where(right, gold, (gold + 1) % labels), labels, "recall"
    )


def score_coverage(count, sizes, trials, kind=as_rate, *, ignore=False, **more):
    rng, covered = np.random.default_rng(1), []
    for rate in rng.uniform(0.5, 0.95, trials):
        groups, table = grouped(rng, count, sizes, [rate], **more)
        found = Inference(groups=None if ignore else groups).estimate(kind(rng, table[:, 0]))
        covered.append(found.low <= rate <= found.high)
    return np.mean(covered)


def comparisons(count, sizes, rates, trials, *, ignore=False, **more):
    """How often the interval holds the true difference, and how often there is a verdict."""
    rng, found = np.random.default_rng(2), []
    for _ in range(trials):
        groups, table = grouped(rng, count, sizes, rates, **more)
        inference = Inference(groups=None if ignore else groups)
        (pair,) = inference.judge([inference.compare(0, 1, *(as_rate(rng, a) for a in table.T))])
        found.append((pair.low <= rates[1] - rates[0] <= pair.high, pair.verdict != "undecided"))
    return np.mean(found, axis=0)


def races(count, sizes, rates, margin, trials, *, ignore=False, **more):
    """How often a race ends with a winner, and how often within the margin."""
    rng, endings = np.random.default_rng(3), []
    for _ in range(trials):
        groups, table = grouped(rng, count, sizes, rates, **more)
        largest = None if ignore else int(np.bincount(groups).max())
        race = Race(len(rates), margin=margin, largest_group=largest)
        starts = np.flatnonzero(np.diff(groups)) + 1
        for unit in rng.permutation(table)[:, None] if ignore else np.split(table, starts):
            race.update(*(dict(enumerate(row)) for row in unit.tolist()))
            if race.finished:
                break
        endings.append(race.log().ended)
    return endings.count("winner") / trials, endings.count("within margin") / trials


def thresholds(count, trials, *, ignore=False):
    """How often a threshold for 15% errors is found, and how often it lets more through."""
    rng, found = np.random.default_rng(4), []
    for _ in range(trials):
        groups = np.repeat(np.arange(count), 8)
        confidence = rng.uniform(0.5, 1, count)[groups]
        wrong = rng.random(count)[groups] > confidence
        held_out = rng.random(len(groups)) < 0.7 if ignore else (rng.random(count) < 0.7)[groups]
        unit = {} if ignore else {"groups": groups, "largest": 8}
        found.append(learn_then_test(confidence, wrong, held_out, 0.15, 0.05, **unit))
    broken = [cut is not None and (1 - cut.threshold) / 2 > 0.15 for cut in found]
    return np.mean([cut is not None for cut in found]), np.mean(broken)


def subject_means(sizes, trials):
    """How often the interval holds the mean over subjects, and how often equal arms differ."""
    rng, subjects = np.random.default_rng(5), np.repeat(np.arange(len(sizes)), sizes)
    cases, inference, found = np.arange(len(subjects)), Inference(), []
    for _ in range(trials):
        rates = rng.uniform(0.3, 0.99, len(sizes))
        a, b = (
            Stratified.of(cases, (rng.random(len(cases)) < each[subjects]).astype(float), subjects)
            for each in (rates, rng.permutation(rates))
        )
        score = inference.estimate(a)
        found.append(
            (score.low <= rates.mean() <= score.high, inference.compare(0, 1, a, b).p < 0.05)
        )
    return np.mean(found, axis=0)


def main(trials=1000):
    def show(what, *shares):
        print(f"{what:60}", *(f"{share:6.1%}" for share in shares), flush=True)

    settings = [(count, sizes) for sizes in SIZES for count in (10, 30, 100)]
    print(settings)
    for ignore in (False, True):
        print("Groups ignored" if ignore else "Grouped")
        show("score covered", *(score_coverage(*s, trials, ignore=ignore) for s in settings))
        equal = np.array([comparisons(*s, [0.7, 0.7], trials, ignore=ignore) for s in settings])
        apart = np.array([comparisons(*s, [0.6, 0.8], trials, ignore=ignore) for s in settings])
        show("difference covered", *apart[:, 0])
        show("equal arms declared different", *equal[:, 1])
        show("60% against 80% found", *apart[:, 1])
        won = (races(*s, [0.7, 0.7], 0, trials, ignore=ignore)[0] for s in settings)
        show("a race of equal arms has a winner", *won)
        show("threshold found, and wrong, 300 groups", *thresholds(300, trials, ignore=ignore))
    for kind in (as_corpus, as_macro, as_own):
        show(
            f"{kind.__name__}: score covered", *(score_coverage(*s, trials, kind) for s in settings)
        )
    close = (races(400, s, [0.9, 0.8], 0.1, trials)[1] for s in SIZES)
    show("arms exactly the margin apart called close, 400 groups", *close)
    for sizes in ([1, 2, 3, 8] * 14, [3, 10, 100], [30] * 10):
        show(f"{len(sizes)} subjects: covered, equal arms differ", *subject_means(sizes, trials))


if __name__ == "__main__":
    main()
