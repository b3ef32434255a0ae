"""Scores of rows' results: the mean of the cases' own, or the metric that their run compared."""

from collections.abc import Sequence

import numpy as np

from kurabe.analysis.results import CaseResult
from kurabe.analysis.tally import ArmTally, Shared
from kurabe.core.record import Record
from kurabe.core.run import ArmInfo
from kurabe.scoring.base import Metric
from kurabe.stats.scores import Scores, Sums
from kurabe.tasks.base import Task


def scores_of(metric: Metric | None, *sides: Sequence[CaseResult]) -> list[Scores]:
    """Each side's scores, with its cases, which must all have one, numbered from 0."""
    if metric is None:
        return [
            Sums(np.arange(len(side)), np.array([case.score for case in side], dtype=float))
            for side in sides
        ]
    shared, tallies = Shared(Task(), [metric]), []
    for arm, side in enumerate(sides):
        repeats = max((case.repeats for case in side), default=1)
        tallies.append(tally := ArmTally(arm, ArmInfo("", ""), shared, repeats))
        for position, case in enumerate(side):
            tally.add(
                [
                    Record("", "", position, arm, "answered", score=score, counts=counts)
                    for score, counts in case.attempts or ()
                ]
            )
    return [tally.scores(metric) for tally in tallies]
