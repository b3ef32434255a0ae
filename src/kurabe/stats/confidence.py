"""Whether a confidence tells right answers from wrong ones, and where to cut it."""

from math import exp

import numpy as np
from msgspec import Struct

from kurabe.stats.anytime import log_wealth
from kurabe.stats.exact import binomial_tail
from kurabe.stats.scores import Flags, Floats

_MOST_CUTS = 50


class Cut(Struct, frozen=True):
    """The answers at or above some confidence."""

    threshold: float
    kept: int
    total: float
    """The sum of their scores."""


def correlation(confidence: Floats, scores: Floats) -> float | None:
    """Pearson's correlation, or None when either side is constant."""
    if is_constant(confidence) or is_constant(scores):
        return None
    return float(np.corrcoef(confidence, scores)[0, 1])


def is_constant(values: Floats) -> bool:
    """Whether all values are the same, rounding aside."""
    return bool(np.ptp(values) < 1e-12)


def auroc(confidence: Floats, right: Flags) -> float | None:
    """The area under the ROC curve, by the Mann-Whitney statistic. A tie counts half."""
    if right.all() or not right.any():
        return None
    wrong, ranked = np.sort(confidence[~right]), np.sort(confidence[right])
    below = np.searchsorted(wrong, ranked, "left") + np.searchsorted(wrong, ranked, "right")
    return float(below.mean() / 2 / len(wrong))


def cuts(confidence: Floats, scores: Floats, thresholds: Floats | None = None) -> list[Cut]:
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
) -> Cut | None:
    """The lowest threshold shown to keep errors within `target`, with its held-out errors.

    This is Learn-then-Test with fixed-sequence testing. The other cases choose where to start; the
    held-out ones test ever lower thresholds until one fails. It errs with chance at most `risk`.
    """
    errors = wrong.astype(float)
    learnt = cuts(confidence[~held_out], errors[~held_out])
    p_values = [_error_p_value(round(cut.total), cut.kept, target) for cut in learnt]
    start = p_values.index(min(p_values)) if learnt else 0
    thresholds = np.array([cut.threshold for cut in learnt[start:]])
    passed = None
    for cut in cuts(confidence[held_out], errors[held_out], thresholds):
        if _error_p_value(round(cut.total), cut.kept, target, anytime=anytime) > risk:
            break
        passed = cut
    return passed
