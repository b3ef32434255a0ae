"""Everything that is said of one arm on its own."""

from collections.abc import Sequence

import numpy as np

from kurabe.analysis import confidence
from kurabe.analysis.inference import Inference
from kurabe.analysis.labels import confusion, label_scores
from kurabe.analysis.summary import ArmSummary, Cost, Estimate
from kurabe.analysis.tags import TagTally
from kurabe.analysis.tally import ArmTally
from kurabe.core.record import Spend
from kurabe.core.run import RunInfo
from kurabe.scoring.metrics import Macro, Mean, Metric, Rate
from kurabe.stats.scores import Labelled

SCORE = Mean("mean_score")
_CAUSES_KEPT = 2


def summarise_arm(
    index: int,
    name: str,
    tally: ArmTally,
    metrics: Sequence[Metric],
    tags: TagTally,
    info: RunInfo,
    inference: Inference,
) -> ArmSummary:
    """An arm's scores, costs and breakdowns."""
    given, attempts = info.arms[index], sum(tally.statuses.values())
    spend = Spend()
    spend.add(tally.spend)
    spend.add(tally.failed_spend)
    first = metrics[0] if isinstance(metrics[0], Rate | Mean) else SCORE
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
        tags=tags.scores(tally.scores(metrics[0]), passed, inference),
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
        arm.labels = label_scores(cells, tally.labels.names, inference)
        arm.confusion = confusion(cells, tally.labels.names)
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
    if not tally.missing or not isinstance(metric, Rate | Mean):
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
