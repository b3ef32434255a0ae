"""From a run's records to its summary."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations

from msgspec import structs

from kurabe.analysis.arms import cost, estimates, summarise_arm
from kurabe.analysis.inference import Inference, reverse
from kurabe.analysis.names import arm_names
from kurabe.analysis.summary import BaselineSummary, NoiseEffect, Summary
from kurabe.analysis.sweeps import draw_spreads, learning_curves
from kurabe.analysis.tally import ArmTally, Shared, by_case
from kurabe.analysis.verdict import Ranking, race_notes, warnings
from kurabe.core.record import Record
from kurabe.core.run import ArmInfo, RunInfo
from kurabe.scoring.metrics import FORMAT_RATE, MEAN_SCORE, Metric, is_mean_score
from kurabe.stats.scores import Scores
from kurabe.tasks.base import Task
from kurabe.tasks.scorer import build_scorer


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
    inference = Inference(info.margin, raced=info.race is not None)
    metrics = _in_order(metrics or build_scorer(task).metrics(), raced=inference.raced)
    common = Shared(task, metrics)
    tallies = [ArmTally(index, arm, task, common) for index, arm in enumerate(info.arms)]
    for attempts in by_case(records):
        tallies[attempts[0].arm].add(attempts)
        if attempts[0].tags:
            common.tags.add(attempts[0])
    no_model = ArmTally(-1, ArmInfo("", ""), task, common)
    for attempts in by_case(baseline[1] if baseline else ()):
        no_model.add(attempts)

    names, shared = arm_names(info.arms)
    arms = [
        summarise_arm(index, names[index], tally, common, info, inference)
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
    if baseline and len(no_model.scores(metrics[0]).positions):
        summary.baseline = BaselineSummary(baseline[0], estimates(no_model, metrics, inference))
        _compare_with_baseline(summary, no_model.scores(metrics[0]), scores, inference)
    _conclude(summary, info, Ranking(summary, scores, tallies, inference))
    summary.warnings = [*warnings(summary, info), *common.tags.warnings()]
    reviews = task.column_kinds.checks or type(task).review is not Task.review
    if reviews and any(arm.votes or arm.parts for arm in arms):
        summary.warnings.append("The parts of votes and fallbacks are scored on text checks alone.")
    return summary


def _in_order(metrics: Sequence[Metric], *, raced: bool) -> list[Metric]:
    # A race decides by each case's score, so its verdict must be about that.
    first = next(filter(is_mean_score, metrics), MEAN_SCORE) if raced else metrics[0]
    return [first, *(each for each in (*metrics, FORMAT_RATE) if each != first)]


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
    summary: Summary, no_model: Scores, scores: Mapping[int, Scores], inference: Inference
) -> None:
    pairs = [inference.compare(-1, index, no_model, own) for index, own in scores.items()]
    for pair in inference.judge(pairs):
        if pair.cases:
            summary.arms[pair.b].against_baseline = structs.replace(pair, kind="baseline")


def _conclude(summary: Summary, info: RunInfo, ranking: Ranking) -> None:
    summary.leader, summary.winner = ranking.leader, ranking.winner
    summary.verdict = ranking.verdict()
    summary.frontier = ranking.frontier()
    if summary.frontier:
        summary.cost_unit = "dollars" if ranking.priced else "seconds"
    summary.recommendation = ranking.recommend()
    summary.race_notes = list(race_notes(summary))
    summary.learning_curves = learning_curves(info.arms, summary.arms, summary.metric)
    summary.draws = draw_spreads(info.arms, summary.arms, summary.metric, summary.leader)
