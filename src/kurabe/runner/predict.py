"""Applying a saved arm to rows that have no expected answer."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, aclosing
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import IO, Any

import msgspec
from msgspec.structs import replace

from kurabe.calls.limits import BudgetReached, Deferred
from kurabe.calls.session import CallSettings
from kurabe.core.case import Case
from kurabe.core.outcome import STATUSES, Outcome
from kurabe.core.text import digest
from kurabe.data.cases import CaseSet
from kurabe.models.base import SourceError
from kurabe.runner import resume
from kurabe.runner.arms import Arm, Setup
from kurabe.runner.concurrency import in_order
from kurabe.runner.evaluator import Evaluator, answer_of
from kurabe.runner.plan import Dataset, new_id
from kurabe.runner.progress import Progress
from kurabe.runner.saved import Review, SavedArm, needs_review
from kurabe.store.store import Store

ADDED_COLUMNS = ("answer", "confidence", "status", "review")


@dataclass
class Predictions:
    """The user's rows with the arm's answers added. They wait on disk, not in memory."""

    columns: list[str]
    counts: Counter[str]
    """Rows by status, and under "review" those marked for it."""
    stopped: str
    """Why some rows have no answer yet, if a budget or the service stopped the work."""
    _lines: IO[bytes]

    @property
    def complete(self) -> bool:
        return not (self.stopped or self.counts["error"])

    def sentence(self) -> str:
        counts = ", ".join(f"{self.counts[s]:,} {s}" for s in STATUSES if self.counts[s])
        again = "" if self.complete else "The same command sends only what is missing."
        said = (f"{counts}; {self.counts['review']:,} marked for review.", self.stopped, again)
        return " ".join(filter(None, said))

    def keep(self, row: dict[str, Any]) -> None:
        self._lines.write(msgspec.json.encode(row) + b"\n")

    def rows(self) -> Iterator[dict[str, Any]]:
        """Stream the rows, once."""
        with self._lines:
            self._lines.seek(0)
            yield from map(msgspec.json.decode, self._lines)


async def predict_one(evaluator: Evaluator, arm: Arm, case: Case, review: Review | None) -> Outcome:
    """An arm's outcome for one input, marked if a person should review it."""
    if all(value in ("", None) for value in case.fields.values()):
        return Outcome("unreadable", cause="the input is empty", review=True)
    outcome = (await evaluator.answer(arm, case)).outcome
    return replace(outcome, review=needs_review(outcome, review))


@dataclass(frozen=True)
class PredictionJob:
    """A saved arm, made ready for some rows."""

    saved: SavedArm
    setup: Setup
    arm: Arm
    calls: CallSettings
    cases: CaseSet

    async def run(
        self, store: Store, progress: Progress, emit: Callable[[Any], None] | None = None
    ) -> Predictions:
        """Answer every row. Each call is stored, so the same command resumes.

        With `emit`, each row goes to it as soon as its turn comes, instead of being kept.
        """
        cases, code = self.cases, resume.UserCode({})
        asked = self.saved, Dataset(cases).hash, self.arm.model.identity
        fingerprint = digest(*asked, "fresh") if self.calls.fresh else digest(*asked)
        added = [f"kurabe_{name}" if name in cases.columns else name for name in ADDED_COLUMNS]
        result = Predictions([*cases.columns, *added], Counter(), "", TemporaryFile())  # noqa: SIM115

        async def answer(pair: tuple[Case, dict[str, Any]]) -> dict[str, Any]:
            try:
                outcome = await self._outcome(evaluator, pair[0], result)
            except Deferred:
                outcome = Outcome("error", cause=waits, review=True)
            if code.grew:
                store.save_prediction(fingerprint, scope, code.hashes())
            result.counts[outcome.status] += 1
            if outcome.review:
                result.counts["review"] += 1
            progress.advance(outcome.status)
            values = (answer_of(outcome), outcome.confidence, outcome.status, outcome.review)
            return pair[1] | dict(zip(added, values, strict=True))

        with ExitStack() as held:
            await resume.take_turn(store, fingerprint, held, progress)
            scope = self._scope(store.unfinished_prediction(fingerprint), code, progress)
            store.save_prediction(fingerprint, scope, code.hashes())
            evaluator = Evaluator(self.setup, store, self.calls, scope)
            window = 4 * evaluator.width(self.arm.model)
            answers = in_order(cases.with_rows(), answer, window, evaluator.session.budget)
            progress.start(len(cases), 0)
            held.callback(progress.stop)
            async with evaluator, aclosing(answers):
                waits = await self._fetch(evaluator, window, progress) if self.calls.batched else ""
                async for row in answers:
                    (emit or result.keep)(row)
            result.stopped = result.stopped or waits
            if result.complete or (self.calls.fresh and not result.stopped):
                store.end_prediction(fingerprint)
        for note in evaluator.session.notes:
            progress.say(note)
        return result

    async def _fetch(self, evaluator: Evaluator, width: int, progress: Progress) -> str:
        """Get every row's calls into the store by batches. Say why, if that stopped early."""
        evaluator.session.waiting = lambda text: progress.say(text) if text else None
        try:
            await evaluator.for_each(
                lambda: (case for case, _ in self.cases.with_rows()),
                lambda case: predict_one(evaluator, self.arm, case, None),
                width,
            )
        except BudgetReached as error:
            return str(error)
        return ""

    def _scope(
        self, earlier: tuple[str, Any] | None, code: resume.UserCode, progress: Progress
    ) -> str:
        if earlier is None:
            return new_id()
        if resume.replies_can_change(self.setup):
            if changed := code.changed_since(earlier[1] or {}):
                progress.say(f"{changed} has changed, so every row is answered again.")
                return new_id()
            progress.warn("Resuming, and keeping what your code gave before; --fresh would not.")
        return earlier[0]

    async def _outcome(self, evaluator: Evaluator, case: Case, result: Predictions) -> Outcome:
        if not result.stopped:
            try:
                return await predict_one(evaluator, self.arm, case, self.saved.review)
            except (BudgetReached, SourceError) as error:
                if isinstance(error, SourceError) and not evaluator.session.answered.calls:
                    raise
                result.stopped = str(error)
        return Outcome("error", cause=result.stopped, review=True)
