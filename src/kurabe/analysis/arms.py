"""One arm's summary: its metrics, costs, and scores by label."""

from collections.abc import Sequence

import numpy as np

from kurabe.analysis import confidence
from kurabe.analysis.inference import Inference
from kurabe.analysis.summary import ArmSummary, Confusion, Cost, Estimate, LabelScore
from kurabe.analysis.tally import ArmTally, Shared
from kurabe.core.record import Spend
from kurabe.core.run import RunInfo
from kurabe.scoring.metrics import MEAN_SCORE, Macro, Mean, Metric
from kurabe.stats.scores import Labelled

_LARGEST_MATRIX = 200
_CAUSES_KEPT = 2


def summarise_arm(
    index: int,
    name: str,
    tally: ArmTally,
    shared: Shared,
    info: RunInfo,
    inference: Inference,
) -> ArmSummary:
    """An arm's scores, costs and breakdowns."""
    given, attempts = info.arms[index], sum(tally.statuses.values())
    metrics, spend = shared.metrics, Spend()
    spend.add(tally.spend)
    spend.add(tally.failed_spend)
    first = metrics[0] if isinstance(metrics[0], Mean) else MEAN_SCORE
    passed = np.asarray(tally.positions)[tally.column(first) >= 1]
    votes = tally.parts.vote_curves(index, inference)
    arm = ArmSummary(
        model=given.model,
        strategy=given.strategy,
        cases=len(tally.positions),
        eliminated=info.race is not None and any(drop.arm == index for drop in info.race.drops),
        counts={str(status): count for status, count in tally.statuses.items()},
        metrics=estimates(tally, metrics, inference),
        name=name,
        prompt=given.prompt,
        noise=given.noise,
        error_range=_error_range(tally, metrics[0]),
        causes=_commonest_causes(tally),
        spend=cost(spend) if spend.calls else None,
        judge_spend=cost(tally.judge_spend) if tally.judge_spend.calls else None,
        tags=shared.tags.scores(tally.scores(metrics[0]), passed, inference),
        flaky_count=tally.flaky_count,
        flaky=tally.flaky,
        mean_reason_length=tally.reason_length / tally.reasons if tally.reasons else None,
        confidence=[
            confidence.quality(source, answers, coarse=any(vote.stops_early for vote in votes))
            for source, answers in sorted(tally.confidences.items())
        ],
        votes=votes,
        parts=tally.parts.fallback_use(inference),
    )
    if tally.spend.calls:
        arm.spend_per_case = cost(tally.spend, attempts - tally.statuses["error"])
    if info.target_error is not None and tally.confidences:
        arm.threshold = confidence.threshold(tally.confidences, info.target_error, info, arm.cases)
    macro = next((metric for metric in metrics if isinstance(metric, Macro)), None)
    if macro and macro.name in arm.metrics and isinstance(cells := tally.scores(macro), Labelled):
        arm.labels = _label_scores(cells, tally.labels.names, inference)
        arm.confusion = _confusion(cells, tally.labels.names)
    return arm


def estimates(
    tally: ArmTally, metrics: Sequence[Metric], inference: Inference
) -> dict[str, Estimate]:
    """Each metric that some scored case bears on."""
    return {
        metric.name: estimate
        for metric in metrics
        if (estimate := inference.estimate(tally.scores(metric)))
    }


def cost(spend: Spend, attempts: int | None = None) -> Cost:
    """Some spending, or its mean over attempts, with what is unknown left unknown."""

    def each(total: float) -> float:
        return total / attempts if attempts else total

    return Cost(
        each(spend.calls),
        None if spend.uncounted else each(spend.input_tokens),
        None if spend.uncounted else each(spend.output_tokens),
        each(spend.seconds),
        None if spend.cost is None else each(spend.cost),
    )


def _error_range(tally: ArmTally, metric: Metric) -> tuple[float, float] | None:
    if not tally.missing or not isinstance(metric, Mean):
        return None
    values = tally.column(metric)
    missing = np.zeros(len(values))
    missing[list(tally.missing)] = list(tally.missing.values())
    cases = (~np.isnan(values) | (missing > 0)).sum()
    earned = np.nansum(values * (1 - missing))
    return float(earned / cases), float((earned + missing.sum()) / cases)


def _commonest_causes(tally: ArmTally) -> dict[str, int]:
    kept: dict[str, int] = {}
    for status in tally.statuses:
        causes = [item for item in tally.causes.most_common() if item[0].startswith(status)]
        kept.update(causes[:_CAUSES_KEPT])
    return kept


def _label_scores(scores: Labelled, names: Sequence[str], inference: Inference) -> list[LabelScore]:
    """Precision, recall and F1 of each label that was expected or answered."""
    totals = scores.totals(np.zeros(len(scores.positions), int), 1).reshape(3, -1).T.tolist()
    return [
        LabelScore(
            name,
            round(expected),
            inference.rate(hits, answered) if answered else None,
            inference.rate(hits, expected) if expected else None,
            _f1(inference.rate(hits, expected + answered - hits)),
        )
        for name, (hits, expected, answered) in zip(names, totals, strict=True)
        if expected or answered
    ]


def _confusion(scores: Labelled, names: Sequence[str]) -> Confusion | None:
    """The matrix of attempts, unless there are none or too many labels to read."""
    seen = np.union1d(scores.expected, scores.answered[scores.answered >= 0])
    size = len(seen)
    if not 0 < size <= _LARGEST_MATRIX:
        return None
    columns = np.where(scores.answered < 0, size, np.searchsorted(seen, scores.answered))
    cells = np.searchsorted(seen, scores.expected) * (size + 1) + columns
    counts = np.bincount(cells, minlength=size * (size + 1)).reshape(size, size + 1)
    return Confusion([names[code] for code in seen], counts.tolist())


def _f1(overlap: Estimate) -> Estimate:
    """F1 and its bounds, as a monotone function of the Jaccard index, which is a plain rate."""
    value, low, high = (
        2 * rate / (1 + rate) for rate in (overlap.value, overlap.low or 0, overlap.high or 1)
    )
    return Estimate(value, low, high, overlap.cases)
