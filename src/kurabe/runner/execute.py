"""Running a plan: making the records that its run lacks, and storing how it ended."""

import dataclasses
import heapq
from collections.abc import Iterator
from contextlib import ExitStack, aclosing, suppress
from functools import partial

from msgspec.structs import replace

from kurabe.calls.limits import BudgetReached
from kurabe.calls.session import SharedLimits
from kurabe.core.case import Case
from kurabe.core.record import Record, Step
from kurabe.models.base import SourceError
from kurabe.runner import resume
from kurabe.runner.concurrency import in_order
from kurabe.runner.evaluator import Answer, Evaluator
from kurabe.runner.pairwise import Comparer, withdraw_uncompared
from kurabe.runner.plan import Plan, rank, shuffled
from kurabe.runner.progress import Progress
from kurabe.store.database import StoreError
from kurabe.store.store import Store
from kurabe.strategies.base import PROVISIONAL

FIT_SAMPLE = 100
_SCORED_AT_ONCE = 16
_PAGE = 500


class Execution:
    """One invocation of a plan, whose cases are in the store already."""

    def __init__(self, plan: Plan, store: Store, progress: Progress) -> None:
        self.info = plan.info
        self.fingerprint = resume.fingerprint_of(plan) if plan.arms else ""
        self._plan, self._store, self._progress = plan, store, progress
        self._said = set(plan.info.notes)
        self._code = resume.UserCode(plan.objects) if resume.runs_user_code(plan) else None

    async def claim(self, held: ExitStack) -> None:
        """Start or resume the run. The same command elsewhere waits until `held` is closed."""
        if self.fingerprint:
            store, progress = self._store, self._progress
            waited = await resume.take_turn(store, self.fingerprint, held, progress)
            earlier = store.run_like(self.fingerprint)
            if how := resume.begin(self._plan, earlier, store, self._code, waited):
                progress.say(how)

    async def run(self, shared: SharedLimits | None = None) -> None:
        """Make every record that is missing, and store how the run ended."""
        plan, store, info = self._plan, self._store, self.info
        known = {a.engine for run in store.runs() for a in run.arms} if plan.unverified else set()
        evaluator = Evaluator(plan.setup, store, plan.calls, info.id, shared=shared)
        session = evaluator.session
        session.served, session.waiting = info.served, self._waiting
        self._save_running()
        for sender in session.senders.values():  # Earlier errors come first, and may fail again.
            sender.retrier.gives_up = not store.count_records(info.id)[1]
        info.state = "interrupted"  # Until it is known to have ended in another way.
        try:
            async with evaluator:
                await (self._ask(evaluator) if plan.arms else self._score_replies(evaluator))
                if plan.setup.scorer.pairwise:
                    await Comparer(evaluator, info).run(self._cases, self._progress)
            self._withdraw_uncompared()
            info.state = (
                "incomplete" if info.stopped or store.count_records(info.id)[1] else "complete"
            )
        except (BudgetReached, SourceError) as error:
            info.state, info.stopped = "incomplete", str(error)
            self._withdraw_uncompared()
            if isinstance(error, SourceError) and not any(store.count_records(info.id)):
                raise  # Nothing worked, so there is only the message to show.
        finally:
            self._progress.stop()
            info.spent = session.spent
            for model in plan.unverified:
                if model.identity in known and model.name in session.replayed:
                    session.note(
                        f"Stored replies of {model.name} were reused. If its code has changed,"
                        " add --fresh; an `identity` in its class would tell kurabe."
                    )
            info.notes = list(dict.fromkeys([*info.notes, *session.notes]))
            for note in info.notes:
                if note not in self._said:
                    self._progress.say(note)
            info.user_code = self._code.hashes(ending=True) if self._code else None
            with suppress(StoreError):  # A full disk must not hide the error that it caused.
                store.save_run(info, self.fingerprint)

    def _waiting(self, text: str) -> None:
        self.info.waiting = text
        self._save_running()
        if text:
            self._progress.say(text)

    def _withdraw_uncompared(self) -> None:
        if self._plan.setup.scorer.only_pairwise:
            withdraw_uncompared(self._store, self.info)

    def _save_running(self) -> None:
        self.info.user_code = self._code.hashes() if self._code else None
        self._store.save_run(replace(self.info, state="running"), self.fingerprint)

    async def _ask(self, evaluator: Evaluator) -> None:
        plan, store, info = self._plan, self._store, self.info
        total, done = info.cases * len(plan.arms) * info.repeats, store.count_records(info.id)[0]
        if info.race or (done == total and not (plan.race or self._unfitted())):
            return
        self._progress.start(total, done, info)
        if self._unfitted():
            await evaluator.session.in_rounds(partial(self._fit, evaluator))
        arms = [dataclasses.replace(arm, fitted=info.fitted[arm.index]) for arm in plan.arms]
        if plan.race:
            from kurabe.runner.race import run_race

            await run_race(evaluator, arms, info, self._progress, self._save_running)
        else:
            stored = (lambda case: store.scores(info.id, case.position)) if done else None
            await evaluator.evaluate(
                arms, self._cases, self._keep, repeats=info.repeats, done=stored
            )
        if self._unfitted():
            info.stopped = resume.UNCALIBRATED

    def _cases(self) -> Iterator[Case]:
        # Under a budget the run may stop anywhere, and what was done must be a fair sample.
        if self._plan.calls.max_calls is None and self._plan.calls.max_cost is None:
            return self._store.cases(self.info.data_hash)
        return shuffled(self._store, self.info)

    async def _keep(self, record: Record, trace: Step | None) -> None:
        if self._code and self._code.grew:
            self._save_running()
        await self._store.save_record(self.info.id, record, trace)
        self._progress.advance(record.status)

    def _unfitted(self) -> list[int]:
        fitted = self.info.fitted
        return [
            a.index for a in self._plan.arms if PROVISIONAL in fitted.get(a.index, [PROVISIONAL])
        ]

    async def _fit(self, evaluator: Evaluator) -> None:
        info, cases = self.info, self._store.cases(self.info.data_hash)
        sample = heapq.nsmallest(FIT_SAMPLE, cases, key=partial(rank, info.seed))
        for index in self._unfitted():
            fitted = await evaluator.fit(self._plan.arms[index], sample)
            if index in info.fitted:  # Its records rest on the earlier fit; their calls are stored.
                self._store.clear_records(info.id, index)
            info.fitted[index] = fitted
        self._save_running()

    async def _score_replies(self, evaluator: Evaluator) -> None:
        plan, store, info = self._plan, self._store, self.info

        def answers(case: Case) -> Iterator[tuple[Answer, Case, int, int]]:
            first = 0
            for source in plan.replies:
                for arm, repeat, answer in source.answers(case):
                    yield answer, case, first + arm, repeat
                first += len(source.arms)

        async def score(case: Case) -> list[Record]:
            return [await evaluator.score(*each) for each in answers(case)]

        if plan.calls.batched:  # The judge's replies are fetched first.
            await evaluator.for_each(
                lambda: (each for case in self._cases() for each in answers(case)),
                lambda each: evaluator.score(*each),
                _SCORED_AT_ONCE,
            )
        page: list[Record] = []
        window = 1 if plan.setup.scorer.reusable else _SCORED_AT_ONCE
        scored = in_order(self._cases(), score, window, evaluator.session.budget)
        try:
            async with aclosing(scored):
                async for records in scored:
                    page += records
                    if len(page) >= _PAGE:
                        store.save_records(info.id, page)
                        page = []
        finally:
            store.save_records(info.id, page)
        wanted = sum(info.cases * len(source.arms) * source.repeats for source in plan.replies)
        if sum(store.count_records(info.id)) < wanted:
            info.stopped = "The stored run had not finished."
