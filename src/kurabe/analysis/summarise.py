"""From a run's records to its summary."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from msgspec import structs

from kurabe.analysis import confidence
from kurabe.analysis.inference import Inference, reverse
from kurabe.analysis.latency import latency_of
from kurabe.analysis.summary import (
    ArmSummary,
    BaselineSummary,
    Comparison,
    Confusion,
    Cost,
    Estimate,
    LabelScore,
    NoiseEffect,
    Summary,
)
from kurabe.analysis.sweeps import draw_spreads, learning_curves
from kurabe.analysis.tally import ArmTally, Shared, by_case
from kurabe.analysis.verdict import Ranking, race_notes, warnings
from kurabe.analysis.wording import arm_names, mentions
from kurabe.core.record import Record, Spend
from kurabe.core.run import ArmInfo, RunInfo
from kurabe.core.scale import FRACTION
from kurabe.core.text import counted
from kurabe.scoring.base import (
    FORMAT_RATE,
    MEAN_SCORE,
    SUBJECT_MEAN,
    Mean,
    Metric,
    SubjectMean,
    is_mean_score,
)
from kurabe.scoring.measures import PASSES, Correlation, Passes, scale_of
from kurabe.stats.scores import Labelled, Scores, Sums, value
from kurabe.tasks.base import Task
from kurabe.tasks.scorer import build_scorer

_LARGEST_MATRIX = 200
_CAUSES_KEPT = 2


def summarise(
    info: RunInfo,
    task: Task,
    records: Iterable[Record],
    baseline: tuple[str, Iterable[Record]] | None = None,
    metrics: Sequence[Metric] | None = None,
) -> Summary:
    """Analyse a run in one pass over its records, which come ordered by position, arm and repeat.

    Args:
        info: The run's plan and state.
        task: Says which answers are the same, for votes and labels.
        records: Every arm's.
        baseline: The name and the records, in the same order, of an answerer with no model.
        metrics: Those of the run's scorer, with the one to compare first. By default the task's.
    """
    (*tallies, no_model), (groups, subjects), inference = _tallied(
        info, task, records, baseline[1] if baseline else (), metrics
    )
    common, metrics = no_model.shared, no_model.shared.metrics
    names, shared = arm_names(info.arms)
    arms = [_arm(name, tally, info, inference) for name, tally in zip(names, tallies, strict=True)]
    entrants = [index for index, arm in enumerate(arms) if not arm.noise] or list(range(len(arms)))
    scores = {index: tallies[index].scores(metrics[0]) for index in entrants}
    pairs = [inference.compare(a, b, scores[a], scores[b]) for a, b in combinations(entrants, 2)]
    noise = _noise_effects(info.arms, tallies, metrics[0], inference)
    twins = [each.score if each.clean < each.arm else reverse(each.score) for each in noise]
    summary = Summary(
        run=info.id,
        task=info.task,
        arms=arms,
        comparisons=sorted([*inference.judge(pairs), *twins], key=lambda pair: (pair.a, pair.b)),
        metric=metrics[0].name,
        metric_names=[m.name for m in metrics if any(m.name in arm.metrics for arm in arms)],
        cases=info.cases,
        groups=groups or None,
        repeats=info.repeats,
        margin=info.margin,
        shared=shared,
        anytime_valid=inference.raced,
        race=info.race,
        noise=noise,
        notes=list(info.notes),
    )
    # What an invocation sent is stored only when it ends.
    if info.state != "running" and (info.spent.calls or any(arm.spend for arm in arms)):
        summary.spent = _cost(info.spent)
    scales = {each.name: scale_of(each) for each in metrics if each.name in summary.metric_names}
    scales[summary.metric] = inference.scale
    summary.scales = {name: scale for name, scale in scales.items() if scale != FRACTION}
    if groups:
        unit = "so every interval and test counts a group as one unit"
        summary.notes.append(f"The cases are in {counted(groups, 'group')}, {unit}.")
    if subjects:
        ran = counted(subjects, "subject")
        summary.notes.append(f"{SUBJECT_MEAN.name} is over the {ran} of the cases that ran.")
    if baseline and len((floor := no_model.scores(metrics[0])).positions):
        summary.baseline = BaselineSummary(baseline[0], _estimates(no_model, inference))
        against = [inference.compare(-1, index, floor, own) for index, own in scores.items()]
        for pair in inference.judge(against):
            if pair.cases:
                arms[pair.b].against_baseline = structs.replace(pair, kind="baseline")
    _conclude(summary, info, Ranking(summary, scores, tallies, inference))
    summary.warnings = [*warnings(summary, info), *common.tags.warnings()]
    for name, tally in zip(mentions(arms), tallies, strict=True):
        summary.warnings += tally.misreading.warnings(name)
    reviews = task.column_kinds.checks or type(task).review is not Task.review
    if reviews and any(arm.votes or arm.parts for arm in arms):
        summary.warnings.append("The parts of votes and fallbacks are scored on text checks alone.")
    return summary


def compared_scores(
    info: RunInfo, task: Task, records: Iterable[Record], metrics: Sequence[Metric] | None = None
) -> tuple[list[Scores], Inference]:
    """Each arm's scores on the metric that is compared, and the methods that fit them."""
    (*tallies, _), _, inference = _tallied(info, task, records, (), metrics)
    return [tally.scores(tally.shared.metrics[0]) for tally in tallies], inference


def _tallied(
    info: RunInfo,
    task: Task,
    records: Iterable[Record],
    baseline: Iterable[Record],
    metrics: Sequence[Metric] | None,
) -> tuple[list[ArmTally], tuple[int, int], Inference]:
    """A tally for each arm and the baseline, how many groups and subjects ran, and the methods."""
    race = info.race
    common = Shared(task, _in_order(metrics or build_scorer(task).metrics(), info))
    tallies = [ArmTally(index, arm, common, info.repeats) for index, arm in enumerate(info.arms)]
    for attempts in by_case(records):
        tallies[attempts[0].arm].add(attempts)
        if attempts[0].tags:
            common.tags.add(attempts[0])
    ran = len(common.groups.names), len(common.subjects.names)
    no_model = ArmTally(-1, ArmInfo("", ""), common)
    for attempts in by_case(baseline):
        no_model.add(attempts)
    largest = race.largest_group if race else 1
    scale = scale_of(common.metrics[0])
    inference = Inference(info.margin, bool(race), common.groups.by_position(), largest, scale)
    return [*tallies, no_model], ran, inference


def _in_order(metrics: Sequence[Metric], info: RunInfo) -> list[Metric]:
    # A race decides by each case's score, so its verdict must be about that.
    first = next(filter(is_mean_score, metrics), MEAN_SCORE) if info.race else metrics[0]
    names = {each.name for each in metrics}
    added = [m for m in (*PASSES * (info.repeats > 1), SUBJECT_MEAN) if m.name not in names]
    return [first, *(each for each in (*metrics, *added, FORMAT_RATE) if each != first)]


def _noise_effects(
    arms: Sequence[ArmInfo], tallies: Sequence[ArmTally], metric: Metric, inference: Inference
) -> list[NoiseEffect]:
    clean = {
        (arm.model, arm.prompt, arm.strategy): i for i, arm in enumerate(arms) if not arm.noise
    }
    twins = [
        (twin, index, arm.noise)
        for index, arm in enumerate(arms)
        if arm.noise and (twin := clean.get((arm.model, arm.prompt, arm.strategy))) is not None
    ]

    def compared(on: Metric) -> list[Comparison]:
        scores = [tally.scores(on) for tally in tallies] if twins else []
        own = inference.on(scale_of(on))
        pairs = [own.compare(a, b, scores[a], scores[b]) for a, b, _ in twins]
        return [structs.replace(pair, kind="noise") for pair in own.judge(pairs)]

    scores, formats = compared(metric), compared(FORMAT_RATE)
    return [
        NoiseEffect(arm, twin, noise, score, kept if kept.cases else None)
        for (twin, arm, noise), score, kept in zip(twins, scores, formats, strict=True)
    ]


def _conclude(summary: Summary, info: RunInfo, ranking: Ranking) -> None:
    summary.leader, summary.winner = ranking.leader, ranking.winner
    summary.verdict = ranking.verdict()
    summary.frontier = ranking.frontier()
    if summary.frontier:
        summary.cost_unit = "dollars" if ranking.priced else "seconds"
    summary.recommendation = ranking.recommend()
    summary.race_notes = list(race_notes(summary, running=info.state == "running"))
    summary.learning_curves = learning_curves(info.arms, summary.arms, summary.metric)
    summary.draws = draw_spreads(info.arms, summary)


def _arm(name: str, tally: ArmTally, info: RunInfo, inference: Inference) -> ArmSummary:
    """An arm's scores, costs and breakdowns."""
    index, shared = tally.arm, tally.shared
    given, attempts = info.arms[index], sum(tally.statuses.values())
    metrics, spend = shared.metrics, Spend()
    spend.add(tally.spend)
    spend.add(tally.failed_spend)
    first = metrics[0] if isinstance(metrics[0], Mean) else MEAN_SCORE
    column, rates = tally.column(first), inference.on(FRACTION)
    best = column >= 1 if first.higher_is_better else column <= 0
    passed, votes = np.asarray(tally.positions)[best], tally.parts.vote_curves(index, rates)
    arm = ArmSummary(
        model=given.model,
        strategy=given.strategy,
        cases=len(tally.positions),
        eliminated=info.race is not None and any(drop.arm == index for drop in info.race.drops),
        counts={str(status): count for status, count in tally.statuses.items()},
        metrics=_estimates(tally, inference),
        name=name,
        prompt=given.prompt,
        noise=given.noise,
        error_range=_error_range(tally, metrics[0]),
        causes=_commonest_causes(tally),
        spend=_cost(spend) if spend.calls else None,
        judge_spend=_cost(tally.judge_spend) if tally.judge_spend.calls else None,
        tags=list(shared.tags.scores(tally.scores(metrics[0]), passed, inference)),
        flaky_count=tally.flaky_count,
        flaky=tally.flaky,
        mean_reason_length=tally.reason_length / tally.reasons if tally.reasons else None,
        confidence=[
            confidence.quality(source, answers, coarse=any(vote.stops_early for vote in votes))
            for source, answers in sorted(tally.confidences.items())
        ],
        votes=votes,
        parts=tally.parts.fallback_use(rates),
        latency=latency_of(tally.latencies),
    )
    if tally.spend.calls:
        arm.spend_per_case = _cost(tally.spend, attempts - tally.statuses["error"])
    if info.target_error is not None and tally.confidences:
        target = info.target_error
        arm.threshold = confidence.threshold(tally.confidences, target, info, arm.cases, rates)
    macro = shared.macro
    if macro and macro.name in arm.metrics and isinstance(cells := tally.scores(macro), Labelled):
        arm.labels = _label_scores(cells, shared.labels, rates)
        arm.confusion = _confusion(cells, shared.labels)
    return arm


def _estimates(tally: ArmTally, inference: Inference) -> dict[str, Estimate]:
    """Each metric that some scored case bears on."""
    return {
        metric.name: estimate
        for metric in tally.shared.metrics
        if (estimate := inference.on(scale_of(metric)).estimate(tally.scores(metric)))
    }


def _cost(spend: Spend, attempts: int | None = None) -> Cost:
    """Some spending, or its mean over attempts, with what is unknown left unknown."""

    def each(total: float) -> float:
        return total / attempts if attempts else total

    return Cost(
        each(spend.calls),
        None if spend.uncounted else each(spend.input_tokens),
        None if spend.uncounted else each(spend.output_tokens),
        None if spend.untimed else each(spend.seconds),
        None if spend.cost is None else each(spend.cost),
    )


def _error_range(tally: ArmTally, metric: Metric) -> tuple[float, float] | None:
    if not (tally.missing and (ends := _error_fractions(tally, metric))):
        return None
    low, high = sorted(map(scale_of(metric).value, ends))
    return low, high


def _error_fractions(tally: ArmTally, metric: Metric) -> Sequence[float] | None:
    if isinstance(metric, Correlation):
        ends = [tally.with_errors(metric, right=right) for right in (False, True)]
        return [value(each) for each in ends] if len(ends[0].positions) else None
    if not isinstance(metric, Mean | SubjectMean):
        return None
    values = tally.column(metric if isinstance(metric, Mean) else MEAN_SCORE)
    missing = np.zeros(len(values))
    missing[list(tally.missing)] = list(tally.missing.values())
    if isinstance(metric, Passes):  # One error leaves the whole case without a result.
        missing = np.ceil(missing)
    if isinstance(metric, SubjectMean):
        least = np.nan_to_num(values) * (1 - missing)
        return value(tally.by_subject(least)), value(tally.by_subject(least + missing))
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

    def measures(label: int, hits: float, expected: float, answered: float) -> list[Any]:
        if inference.groups is not None:
            return _grouped_label(scores, label, inference)
        return [
            inference.rate(hits, answered) if answered else None,
            inference.rate(hits, expected) if expected else None,
            _f1(inference.rate(hits, expected + answered - hits)),
        ]

    return [
        LabelScore(name, round(counts[1]), *measures(label, *counts))
        for label, (name, counts) in enumerate(zip(names, totals, strict=True))
        if any(counts)
    ]


def _grouped_label(scores: Labelled, label: int, inference: Inference) -> list[Estimate | None]:
    """A label's precision, recall and F1, as ratios over the cases that bear on each."""
    wanted, given = scores.expected == label, scores.answered == label
    hits, expected, answered = (
        np.bincount(scores.case, each) / np.bincount(scores.case)
        for each in (wanted & given, wanted, given)
    )
    return [
        inference.estimate(Sums(scores.positions, hits, bottom).take(np.flatnonzero(bottom)))
        for bottom in (answered, expected, (expected + answered) / 2)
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
    f1, low, high = (
        2 * rate / (1 + rate) for rate in (overlap.value, overlap.low or 0, overlap.high or 1)
    )
    return Estimate(f1, low, high, overlap.cases)
