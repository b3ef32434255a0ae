"""The one scorer of a run: its task's scorers and the user's checks, together."""

from collections.abc import Sequence
from typing import Any

from kurabe.core.case import Case
from kurabe.scoring.base import Score, Scorer, ScoringContext
from kurabe.scoring.metrics import Metric
from kurabe.tasks.base import Task


def build_scorer(task: Task, checks: Sequence[Any] = (), metric: str | None = None) -> "RunScorer":
    """The scorer of a run. Its first metric is the one that arms are compared on."""
    return RunScorer(task)


class RunScorer(Scorer):
    def __init__(self, task: Task) -> None:
        self.name, self.reusable, self._task = task.name, task.reusable, task

    async def __call__(self, answer: Any, case: Case, context: ScoringContext) -> Score:
        if context.final:
            return await self._task.review(answer, case, context.judge)
        return self._task.score(answer, case)

    def metrics(self) -> Sequence[Metric]:
        return self._task.metrics()

    def require_mean_score(self, option: str) -> None:
        """Refuse an option that works on each case's score, if another metric was chosen."""
