"""From a run's records to everything that is said about it."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import combinations

from msgspec import structs

from kurabe.analysis import caveats
from kurabe.analysis.arms import SCORE, cost, estimates, summarise_arm
from kurabe.analysis.inference import Inference, reverse
from kurabe.analysis.names import arm_names
from kurabe.analysis.ranking import Ranking
from kurabe.analysis.summary import BaselineSummary, NoiseEffect, Summary
from kurabe.analysis.sweeps import draw_spreads, learning_curves
from kurabe.analysis.tags import TagTally
from kurabe.analysis.tally import FORMAT_RATE, ArmTally, Labels, by_case
from kurabe.core.record import Record
from kurabe.core.run import ArmInfo, RunInfo
from kurabe.scoring.metrics import Macro, Mean, Metric, Rate
from kurabe.stats.scores import Scores
from kurabe.tasks.base import Task


def summarise(
    info: RunInfo,
    task: Task,
    records: Iterable[Record],
    baseline: tuple[str, Iterable[Record]] | None = None,
    metrics: Sequence[Metric] | None = None,
) -> Summary:
    """Analyse a run in one pass over its records, which come ordered by position, arm and repeat.

    `baseline` is the name and the records, in the same order, of an answerer with no model.
    """
    inference = Inference(info.margin, raced=info.race is not None)
    metrics = _metrics(metrics or task.metrics(), raced=inference.raced)
    labels, tags = _labels(task, metrics), TagTally()
    tallies = [ArmTally(arm.strategy, task, metrics, labels) for arm in info.arms]
    for attempts in by_case(records):
        tallies[attempts[0].arm].add(attempts)
        if attempts[0].tags:
            tags.add(attempts[0])
    floor = ArmTally("", task, metrics, labels)
    for attempts in by_case(baseline[1] if baseline else ()):
        floor.add(attempts)

    names, shared = arm_names(info.arms)
    arms = [
        summarise_arm(index, names[index], tally, metrics, tags, info, inference)
        for index, tally in enumerate(tallies)
    ]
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
        repeats=info.repeats,
        margin=info.margin,
        shared=shared,
        anytime_valid=inference.raced,
        race=info.race,
        noise=noise,
        spent=cost(info.spent) if info.spent.calls or any(arm.spend for arm in arms) else None,
        notes=list(info.notes),
    )
    if baseline and floor.positions:
        summary.baseline = BaselineSummary(baseline[0], estimates(floor, metrics, inference))
        _compare_with_baseline(summary, floor.scores(metrics[0]), scores, inference)
    _conclude(summary, scores, inference)
    summary.warnings = [*caveats.warnings(summary, info), *tags.warnings()]
    if type(task).review is not Task.review and any(arm.votes or arm.parts for arm in arms):
        summary.warnings.append("The parts of votes and fallbacks are scored on text checks alone.")
    return summary


def _metrics(metrics: Sequence[Metric], *, raced: bool) -> list[Metric]:
    if raced:
        # A race decides by each case's score, so its verdict must be about that.
        own = (each for each in metrics if isinstance(each, Rate | Mean) and each.count is None)
        score = next(own, SCORE)
        metrics = [score, *(each for each in metrics if each != score)]
    return [*metrics, FORMAT_RATE]


def _labels(task: Task, metrics: Sequence[Metric]) -> Labels:
    """Labels numbered in the task's own order, if it has one set for all cases."""
    labels = Labels(task)
    if any(isinstance(metric, Macro) for metric in metrics):
        with suppress(LookupError):
            for label in task.candidates({}):
                labels.code(label)
    return labels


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
    scores, formats = (
        inference.judge(
            [
                structs.replace(
                    inference.compare(a, b, tallies[a].scores(each), tallies[b].scores(each)),
                    kind="noise",
                )
                for a, b, _ in twins
            ]
        )
        for each in (metric, FORMAT_RATE)
    )
    return [
        NoiseEffect(arm, twin, noise, score, kept if kept.cases else None)
        for (twin, arm, noise), score, kept in zip(twins, scores, formats, strict=True)
    ]


def _compare_with_baseline(
    summary: Summary, floor: Scores, scores: Mapping[int, Scores], inference: Inference
) -> None:
    pairs = [inference.compare(-1, index, floor, own) for index, own in scores.items()]
    for pair in inference.judge(pairs):
        if pair.cases:
            summary.arms[pair.b].against_baseline = structs.replace(pair, kind="baseline")


def _conclude(summary: Summary, scores: Mapping[int, Scores], inference: Inference) -> None:
    ranking = Ranking(summary, list(scores))
    summary.leader, summary.winner = ranking.leader, ranking.winner
    summary.verdict = ranking.verdict()
    summary.frontier = ranking.frontier()
    if summary.frontier:
        summary.cost_unit = "dollars" if ranking.priced else "seconds"
    summary.recommendation = ranking.recommend(scores, inference)
    summary.race_notes = list(caveats.race_notes(summary))
    summary.learning_curves = learning_curves(summary.arms, summary.metric)
    summary.draws = draw_spreads(summary.arms, summary.metric, summary.leader)
