"""Running candidates on search cases, within the part of the budget that the check leaves over.

A search resumes by running again on stored replies. So calls count whether they were stored or
sent, and whatever else could send it another way, such as a failed call, goes into a journal.
"""

import asyncio
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import inf
from statistics import fmean
from typing import Any, NamedTuple, Self

from kurabe.calls.context import together
from kurabe.calls.limits import Budget, BudgetReached
from kurabe.calls.session import Session
from kurabe.core.case import Case
from kurabe.core.record import Record, Step
from kurabe.core.text import digest
from kurabe.models.base import SourceError
from kurabe.runner.arms import Arm, Setup
from kurabe.runner.evaluator import Evaluator
from kurabe.search.candidates import Candidate
from kurabe.strategies.base import Strategy

_SPARE_FOR_RETRIES = 0.04
_SPARE_DOLLARS = 0.3
_MOST_FAILED_IN_A_ROW = 40


class OutOfBudget(Exception):
    """The search has spent its share, and the rest is for the check."""


class Workload(NamedTuple):
    """Some cases, and what each takes on average, as far as is known before any call."""

    cases: int
    turns: float
    judge_calls: float

    @classmethod
    def of(cls, cases: Sequence[Case], arm: Arm, setup: Setup) -> Self:
        rubrics = fmean(len(case.checks.get("rubric", ())) for case in cases)
        # With no rubric, it is a scorer of the user's that calls the judge.
        judge_calls = rubrics + len(setup.scorer.rubrics) or float(setup.judge is not None)
        return cls(len(cases), 1, judge_calls)

    def calls_a_case(self, strategy: Strategy) -> float:
        return self.turns * strategy.calls()[1] + self.judge_calls

    def check_calls(self, strategy: Strategy) -> int:
        """The most that running two such arms on these cases takes."""
        return round(2 * self.cases * self.calls_a_case(strategy))


class SearchBudget(Budget):
    """A budget whose limits can be drawn in for a while, and that counts some calls apart."""

    _counts = True

    @contextmanager
    def at_most(self, calls: int | None, dollars: float) -> Iterator[None]:
        """Allow only so much more within the block. With `calls` None, calls are not counted."""
        limits = self.max_calls, self.max_cost
        self._counts, self.max_calls = calls is not None, self._calls + (calls or 0)
        if self.max_cost is not None:
            self.max_cost = min(self.max_cost, self._spent + dollars)
        try:
            yield
        finally:
            self._counts, (self.max_calls, self.max_cost) = True, limits

    def count_call(self) -> None:
        if self._counts:
            super().count_call()


class Journal:
    """Notes that the same run finds again when it resumes."""

    def __init__(self, session: Session) -> None:
        self._store, self._run = session.store, session.run_id

    def read(self, *key: Any) -> dict[str, Any]:
        return self._store.tool_result(digest("search", self._run, key)) or {}

    def write(self, note: dict[str, Any], *key: Any) -> asyncio.Future[None]:
        return self._store.save_tool_result(digest("search", self._run, key), note)


class Trials:
    """Gives candidates their records, and keeps count of what that takes."""

    def __init__(
        self,
        evaluator: Evaluator,
        budget: SearchBudget,
        start: Candidate,
        held_out: Workload,
        dearest_call: float,
        advance: Callable[[], None],
    ) -> None:
        """`dearest_call` is the most dollars that the budget may set aside for one call."""
        self.budget, self.journal = budget, Journal(evaluator.session)
        self.best = start
        self.dollars = 0.0
        self._evaluator, self._start, self._held_out = evaluator, start, held_out
        self._dearest_call, self._advance = dearest_call, advance
        self._max_calls, self._max_cost = budget.max_calls or 0, budget.max_cost
        self._keys: set[str] = set()
        self._failed_calls = self._failed_in_a_row = self.judge_calls = 0
        judge = evaluator.setup.judge
        self._judge = judge.name if judge and judge.name != start.arm.model.name else None
        evaluator.session.watcher = self._count

    @property
    def calls(self) -> int:
        """All that count against the budget: the model's and the judge's."""
        return len(self._keys) + self._failed_calls

    def calls_left(self, candidate: Candidate) -> int:
        """What the search may still spend, if this candidate or the best is to be checked."""
        dearer = max(self._calls_a_case(self.best), self._calls_a_case(candidate))
        check = self._held_out.cases * (self._calls_a_case(self._start) + dearer)
        retries = _SPARE_FOR_RETRIES + 2 * self._failed_calls / max(len(self._keys), 1)
        return self._max_calls - self.calls - round(check * (1 + min(retries, 1)))

    def dollars_left(self, candidate: Candidate) -> float:
        if self._max_cost is None:
            return inf
        dearer = max(_dollars_a_case(self.best), _dollars_a_case(candidate))
        check = (
            self._held_out.cases * (_dollars_a_case(self._start) + dearer) * (1 + _SPARE_DOLLARS)
        )
        return self._max_cost - self.dollars - check - self._dearest_call

    def can_check(self, candidate: Candidate) -> bool:
        """Whether what is left pays for checking a candidate, if it is dearer than the best."""
        calls, dollars = self.calls_left(candidate), self.dollars_left(candidate)
        best = self.best
        return calls >= min(self.calls_left(best), 0) and dollars >= min(self.dollars_left(best), 0)

    def cases_left(self, candidate: Candidate) -> int:
        """On how many more cases the budget would surely let a candidate run."""
        if self.dollars_left(candidate) <= 0:
            return 0
        dearer = max(map(self._calls_a_case, (candidate, self.best)))
        return int(self.calls_left(candidate) / dearer)

    async def fit(self, candidate: Candidate, cases: Sequence[Case]) -> None:
        """Let a candidate's strategy learn from some inputs."""
        self._evaluator.setup = candidate.setup
        try:
            with self.budget.at_most(self.calls_left(candidate), self.dollars_left(candidate)):
                fitted = await self._evaluator.fit(candidate.arm, cases)
        except BudgetReached:
            raise OutOfBudget from None
        candidate.arm = dataclasses.replace(candidate.arm, fitted=fitted)
        if fitted:  # As a rule these are the very same calls, so the records come free.
            await self.run(candidate, cases)

    async def run(self, candidate: Candidate, cases: Sequence[Case]) -> None:
        """Make the records that a candidate lacks of some cases. A failed one stays missing."""
        cases = [case for case in cases if case.position not in candidate.records]
        if not cases:
            return
        place = candidate.key, [case.position for case in cases]
        note, failed_before = self.journal.read(*place), self._failed_requests()
        records = await self._records(candidate, cases, note.get("missing", ()))
        candidate.records |= {record.position: record for record in records}
        self.dollars += sum(map(_dollars, records))
        scored = {record.position for record in records if record.score is not None}
        self._failed_in_a_row = 0 if scored else self._failed_in_a_row + len(records)
        if not note:
            note = {
                "missing": [case.position for case in cases if case.position not in scored],
                "failed": self._failed_requests() - failed_before,
                "stopped": len(records) < len(cases),
            }
            self._refuse_if_nothing_works(candidate, records)
            if any(note.values()):
                await self.journal.write(note, *place)
        self._failed_calls += note["failed"]
        if note["stopped"]:
            raise OutOfBudget

    async def _records(
        self, candidate: Candidate, cases: Sequence[Case], missing: Sequence[int]
    ) -> list[Record]:
        async def record(case: Case) -> Record | None:
            if case.position in missing:
                return Record(case.id, "", case.position, candidate.arm.index, "error")
            try:
                return (await self._evaluator.record(candidate.arm, case))[0]
            except BudgetReached:
                return None

        self._evaluator.setup = candidate.setup
        with self.budget.at_most(self.calls_left(candidate), self.dollars_left(candidate)):
            return list(filter(None, await together(map(record, cases))))

    def _refuse_if_nothing_works(self, candidate: Candidate, records: Sequence[Record]) -> None:
        first = candidate is self._start and self._failed_in_a_row == len(candidate.records)
        if records and (first or self._failed_in_a_row >= _MOST_FAILED_IN_A_ROW):
            raise SourceError(
                f"The last {self._failed_in_a_row} attempts all failed, so the search has stopped:"
                f" {records[-1].cause.rstrip('.')}. The same command resumes."
            )

    def _calls_a_case(self, candidate: Candidate) -> float:
        """What is foreseen of a held-out case, unless the records so far show more."""
        records = candidate.records.values()
        seen = sum(spend.calls for r in records for spend in (r.spend, r.judge_spend) if spend)
        return max(self._held_out.calls_a_case(candidate.strategy), seen / max(len(records), 1))

    def _failed_requests(self) -> int:
        session = self._evaluator.session
        return session.spent.calls - session.answered.calls

    def _count(self, step: Step, _: str) -> None:
        if step.call and step.call not in self._keys:
            self._keys.add(step.call)
            self.judge_calls += step.name == self._judge
            self._advance()

    @contextmanager
    def checking(self) -> Iterator[None]:
        """Count the failed calls of the check too."""
        before = self._failed_requests()
        try:
            yield
        finally:
            self._failed_calls += self._failed_requests() - before


def _dollars(record: Record) -> float:
    return sum(spend.dollars for spend in (record.spend, record.judge_spend) if spend)


def _dollars_a_case(candidate: Candidate) -> float:
    return fmean(map(_dollars, candidate.records.values())) if candidate.records else 0.0
