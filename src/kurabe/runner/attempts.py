"""One arm's attempt at one case, from the problem to the record."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kurabe.calls.context import Attempt, Context
from kurabe.calls.session import Session
from kurabe.core.case import Case
from kurabe.core.outcome import Outcome
from kurabe.core.record import Record, Spend, Step
from kurabe.core.request import Completion, Request
from kurabe.core.secrets import scrub
from kurabe.models.base import CallError, PromptTooLong
from kurabe.runner.arms import Arm, Bench
from kurabe.runner.records import answer_of, make_record
from kurabe.scoring.base import ScoringError
from kurabe.strategies.base import Problem


@dataclass
class Attempts:
    """Makes the attempts of one run."""

    bench: Bench
    arms: Sequence[Arm]
    session: Session
    fitted: Mapping[int, dict[str, Any]]

    def begin(self, arm: int, case: Case, repeat: int = 0) -> tuple[Problem, Context]:
        """The problem and the context that an attempt starts with."""
        problem = self.bench.problem(self.arms[arm], case)
        session = self.session
        attempt = Attempt(session, case.id, problem.fields, case.extra, self.fitted.get(arm, {}))
        sender = session.senders[self.arms[arm].model]
        holder = Step("strategy", "", time.time())
        return problem, Context(attempt, sender, holder, (repeat,), session.settings.temperature)

    async def solve(self, arm: int, case: Case, repeat: int = 0) -> tuple[Outcome, Step, Spend]:
        """Run an arm's strategy. A call that fails for good makes the whole outcome an error."""
        problem, context = self.begin(arm, case, repeat)
        try:
            outcome = await self.arms[arm].strategy(problem, context)
        except CallError as error:
            outcome = Outcome("error", cause=scrub(str(error)))
        return outcome, context.step.children[0], context.attempt.spend

    async def record(self, arm: int, case: Case, repeat: int) -> tuple[Record, Step]:
        """Solve and score a case."""
        task, score = self.bench.task, None
        outcome, trace, spend = await self.solve(arm, case, repeat)
        judge = _Judge(self, case, repeat, trace) if self.bench.judge else None
        if outcome.status != "error":
            try:
                score = await task.review(answer_of(outcome), case, judge)
            except (ScoringError, CallError, PromptTooLong) as error:
                cause = f"it could not be scored: {scrub(str(error))}"
                outcome = Outcome("error", output=outcome.output, cause=cause)
        judged = judge.attempt.spend if judge and judge.attempt.spend.calls else None
        return make_record(task, case, arm, repeat, outcome, score, spend, judged), trace


class _Judge:
    """Calls the judging model, with its spending kept apart from the arm's."""

    def __init__(self, attempts: Attempts, case: Case, repeat: int, trace: Step) -> None:
        session = attempts.session
        self.attempt = Attempt(session, case.id, case.fields, case.extra, {})
        sender = session.senders[attempts.bench.judge or ""]
        self._context = Context(self.attempt, sender, trace, (repeat,))

    async def __call__(self, request: Request) -> Completion:
        with self._context.within("judge", "judge") as context:
            return await context.ask(request)
