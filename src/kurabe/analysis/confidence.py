"""The discrimination and calibration of an arm's confidence, and its guaranteed threshold."""

from math import exp, log, sqrt
from statistics import NormalDist

import numpy as np
from msgspec import Struct

from kurabe.analysis.inference import Inference, too_few
from kurabe.analysis.summary import Bin, ConfidenceQuality, CoveragePoint, Threshold
from kurabe.analysis.tally import Confidences
from kurabe.analysis.wording import level, percent
from kurabe.core.outcome import ConfidenceSource
from kurabe.core.run import RunInfo
from kurabe.core.text import counted
from kurabe.stats.anytime import group_means, log_wealth
from kurabe.stats.exact import ALPHA, binomial_tail, round_up
from kurabe.stats.scores import Flags, Floats, Ints

_BINS = 10
_HELD_OUT = 0.7
_MOST_CUTS = 50


def quality(source: ConfidenceSource, answers: Confidences, *, coarse: bool) -> ConfidenceQuality:
    """Every measure of one kind of confidence. `coarse` marks a vote that stops early."""
    confidence, scores = np.asarray(answers.values), np.asarray(answers.scores)
    bins = _bins(confidence, scores)
    constant, same_scores = (bool(np.ptp(each) < 1e-12) for each in (confidence, scores))
    note = ""
    if constant:
        note = f"It is always {level(confidence[0])}, so it is uninformative."
    elif coarse and source == "vote":
        note = "The vote stops early, so its share is coarser than a full vote's."
    return ConfidenceQuality(
        source,
        len(scores),
        float(confidence.mean()),
        float(scores.mean()),
        constant,
        None if constant or same_scores else float(np.corrcoef(confidence, scores)[0, 1]),
        None if constant else _auroc(confidence, scores >= 1),
        float(((confidence - scores) ** 2).mean()),
        sum(each.answers * abs(each.accuracy - each.confidence) for each in bins) / len(scores),
        bins,
        [
            CoveragePoint(cut.threshold, cut.kept / len(scores), cut.total / cut.kept)
            for cut in _cuts(confidence, scores)
        ],
        note,
    )


def threshold(
    sources: dict[ConfidenceSource, Confidences],
    target: float,
    info: RunInfo,
    ran: int,
    inference: Inference,
) -> Threshold:
    """A guaranteed threshold on the arm's commonest kind of confidence, from `ran` cases."""
    source = max(sources, key=lambda name: len(sources[name].values))
    answers = sources[source]
    first = np.asarray(answers.positions) >= 0
    confidence, wrong = np.asarray(answers.values)[first], np.asarray(answers.scores)[first] < 1
    positions = np.asarray(answers.positions)[first]
    groups = None if inference.groups is None else inference.groups[positions]
    held_out = _held_out(positions if groups is None else groups, info.seed)
    # Bonferroni's correction, so that the guarantee holds for whichever arm is picked afterwards.
    risk, raced = ALPHA / len(info.arms), info.race is not None
    largest = (
        int(np.bincount(groups).max(initial=inference.largest_group)) if groups is not None else 1
    )
    cut = learn_then_test(
        confidence, wrong, held_out, target, risk, anytime=raced, groups=groups, largest=largest
    )
    tested, goal = int(held_out.sum()), f"{target * 100:g}%"
    if cut:
        coverage, error = cut.kept / tested, cut.total / cut.kept
        sentence = (
            f"Accepting {source} confidence of {level(cut.threshold)} or more keeps errors within "
            f"{goal}, with 95% certainty. It accepted {percent(coverage)} of {tested:,} held-out "
            f"answers, and {percent(error)} of those were wrong."
        )
        if len(sources) > 1:
            sentence += " Answers with another kind of confidence are not covered."
        return Threshold(source, target, cut.threshold, tested, coverage, error, None, sentence)
    growth = _growth_needed(confidence, wrong, target, risk, raced=raced or groups is not None)
    if growth is None:
        sentence = (
            f"No threshold on {source} confidence brought errors under {goal} "
            "while keeping a tenth of the answers."
        )
        return Threshold(source, target, None, tested, sentence=sentence)
    more = round_up(ran * (max(growth * largest, 1.25) - 1))
    about = "about" if groups is None else "up to"
    sentence = (
        f"No threshold on {source} confidence can yet guarantee errors within {goal}; "
        f"that takes {about} {counted(more, 'more case')}, if the rates seen hold."
    )
    return Threshold(source, target, None, tested, more_cases=more, sentence=sentence)


def _bins(confidence: Floats, scores: Floats) -> list[Bin]:
    place = np.minimum((confidence * _BINS + 1e-9).astype(int), _BINS - 1)
    columns = [np.bincount(place, each, _BINS).tolist() for each in (None, confidence, scores)]
    return [
        Bin(index / _BINS, (index + 1) / _BINS, count, stated / count, earned / count)
        for index, (count, stated, earned) in enumerate(zip(*columns, strict=True))
        if count
    ]


def _held_out(positions: Ints, seed: int) -> Flags:
    """A split that depends on the case and the seed alone: SplitMix64's hash."""
    mixed = (positions.astype(np.uint64) + np.uint64(seed % 2**32 << 32)) * np.uint64(
        0x9E3779B97F4A7C15
    )
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(mixed < _HELD_OUT * 2.0**64)


def _growth_needed(
    confidence: Floats, wrong: Flags, target: float, risk: float, *, raced: bool
) -> float | None:
    """How many times as many cases give the most promising threshold's test 80% power."""
    z = sqrt(2 * log(5 / risk)) if raced else NormalDist().inv_cdf(1 - risk)
    growths = []
    for cut in _cuts(confidence, wrong.astype(float)):
        # A low error rate among under a tenth of the answers is too noisy to plan on.
        if cut.kept >= len(wrong) / 10 and (rate := cut.total / cut.kept) < target:
            spread = z * sqrt(target * (1 - target)) + 0.84 * sqrt(rate * (1 - rate))
            needed = (spread / (target - rate)) ** 2 + 1 / (target - rate)
            growths.append(needed / (cut.kept * _HELD_OUT))
    return min(growths, default=None)


class Cut(Struct, frozen=True):
    """The answers at or above some confidence."""

    threshold: float
    kept: int
    total: float
    """The sum of their scores."""


def _auroc(confidence: Floats, right: Flags) -> float | None:
    """The area under the ROC curve, by the Mann-Whitney statistic. A tie counts half."""
    if right.all() or not right.any():
        return None
    wrong, ranked = np.sort(confidence[~right]), np.sort(confidence[right])
    below = np.searchsorted(wrong, ranked, "left") + np.searchsorted(wrong, ranked, "right")
    return float(below.mean() / 2 / len(wrong))


def _cuts(confidence: Floats, scores: Floats, thresholds: Floats | None = None) -> list[Cut]:
    """What each threshold keeps. By default, up to 50 of the confidences seen, highest first."""
    order = np.argsort(-confidence, kind="stable")
    falling = confidence[order]
    if thresholds is None:
        thresholds = np.unique(falling)[::-1]
        if len(thresholds) > _MOST_CUTS:
            spaced = np.linspace(0, len(falling) - 1, _MOST_CUTS).astype(int)
            thresholds = np.unique(falling[spaced])[::-1]
    kept = np.searchsorted(-falling, -thresholds, "right")
    totals = np.concatenate([[0], np.cumsum(scores[order])])[kept]
    return list(map(Cut, thresholds.tolist(), kept.tolist(), totals.tolist()))


def _error_p_value(errors: int, answers: int, target: float, *, anytime: bool = False) -> float:
    """The p-value of an error rate above the target: an exact binomial test, or an e-process."""
    if not anytime:
        return binomial_tail(errors, answers, target)
    counts = np.array([errors, answers - errors], dtype=float)
    return exp(-max(log_wealth(np.array([0.0, 1.0]), counts, 1 - target, 0.0), 0))


def learn_then_test(
    confidence: Floats,
    wrong: Flags,
    held_out: Flags,
    target: float,
    risk: float,
    *,
    anytime: bool = False,
    groups: Ints | None = None,
    largest: int = 1,
) -> Cut | None:
    """The lowest threshold shown to keep errors within `target`, with its held-out errors.

    This is Learn-then-Test with fixed-sequence testing. The other cases choose where to start; the
    held-out ones test ever lower thresholds until one fails. It errs with chance at most `risk`.
    With `groups`, of at most `largest` answers, the test is an e-process over whole groups.
    """
    errors = wrong.astype(float)
    learnt = _cuts(confidence[~held_out], errors[~held_out])
    p_values = [_error_p_value(round(cut.total), cut.kept, target) for cut in learnt]
    start = p_values.index(min(p_values)) if learnt else 0
    thresholds = np.array([cut.threshold for cut in learnt[start:]])
    passed = None
    for cut in _cuts(confidence[held_out], errors[held_out], thresholds):
        if groups is None:
            p = _error_p_value(round(cut.total), cut.kept, target, anytime=anytime)
        else:
            kept = held_out & (confidence >= cut.threshold)
            right, counts, sizes = group_means(1 - errors[kept], groups[kept], largest)
            evidence = 0 if too_few(len(right)) else log_wealth(right, counts, 1 - target, 0, sizes)
            p = exp(-max(evidence, 0))
        if p > risk:
            break
        passed = cut
    return passed
