"""The second pass of a `--pairwise` run: each arm's stored reply against the first arm's."""

from collections.abc import Callable, Iterable, Iterator

import msgspec
from msgspec.structs import replace

from kurabe.core.case import Case
from kurabe.core.judgement import PREFERENCE, Preference
from kurabe.core.record import Record, Spend, Step
from kurabe.core.run import RunInfo
from kurabe.core.secrets import scrub
from kurabe.core.text import as_text, shorten
from kurabe.models.base import CallError, PromptTooLong
from kurabe.runner.evaluator import Evaluator
from kurabe.runner.judge import Judge
from kurabe.runner.progress import Progress
from kurabe.scoring.base import ScoringContext, ScoringError
from kurabe.scoring.checks import judged_reply
from kurabe.scoring.pairwise import WIN_RATE, compare
from kurabe.store.store import Store


class Comparer:
    """Adds a `Preference` to each record that lacks one. It is the score, if nothing else is."""

    def __init__(self, evaluator: Evaluator, info: RunInfo) -> None:
        setup = evaluator.setup
        assert setup.judge
        assert setup.scorer.pairwise
        self._evaluator, self._info, self._store = evaluator, info, evaluator.session.store
        self._model, self._criterion = setup.judge, setup.scorer.pairwise
        self._scores, self._raw = setup.scorer.only_pairwise, not setup.task.column_kinds.checks

    async def run(self, cases: Callable[[], Iterable[Case]], progress: Progress) -> None:
        """Compare all that can be. A judge's fault makes that record an error."""

        async def work(job: tuple[Case, Record, Record]) -> None:
            trace = self._store.trace(self._info.id, job[2])
            record = await self._compared(*job, trace)
            await self._store.save_record(self._info.id, record, trace)
            progress.advance(record.status)

        if total := sum(1 for _ in self._waiting(cases())):
            progress.stop()
            progress.start(total, 0, self._info)
            width = self._evaluator.width(self._model)
            await self._evaluator.for_each(lambda: self._waiting(cases()), work, width)

    def _waiting(self, cases: Iterable[Case]) -> Iterator[tuple[Case, Record, Record]]:
        for case in cases:
            records = list(self._store.records(self._info.id, case.position))
            firsts = {r.repeat: r for r in records if r.arm == 0 and r.score is not None}
            for record in filter(_is_waiting, records):
                if first := firsts.get(record.repeat):
                    yield case, first, record

    async def _compared(
        self, case: Case, first: Record, record: Record, trace: Step | None
    ) -> Record:
        evaluator = self._evaluator
        judge = Judge(evaluator.session, evaluator.sender(self._model), case, record.repeat, trace)
        reported = [each.context for each in (first, record) if each.context is not None]
        # In an order of their own, so that the context does not say whose reply is whose.
        passages = {as_text(passage): passage for each in reported for passage in each}
        context = tuple(passages[text] for text in sorted(passages)) if reported else None
        replies = (compared_reply(each, raw=self._raw) for each in (record, first))
        try:
            found = await compare(
                self._criterion,
                next(replies),
                next(replies),
                case,
                ScoringContext(judge, context=context),
            )
            record = self._with(record, found)
        except (ScoringError, CallError, PromptTooLong) as error:
            record = _error(record, scrub(str(error)))
        judge.spend.add(record.judge_spend or Spend())
        return replace(record, judge_spend=judge.spend if judge.spend.calls else None)

    def _with(self, record: Record, found: Preference) -> Record:
        detail, verdict = record.detail | {PREFERENCE: msgspec.to_builtins(found)}, found.judgement
        if not self._scores:
            return replace(record, detail=detail, counts=record.counts | {WIN_RATE: verdict.score})
        if verdict.score < 1:
            said = f"{'ties with' if verdict.score else 'loses to'} the first arm"
            detail["failures"] = [": ".join(filter(None, (said, shorten(verdict.reason, 300))))]
        return replace(record, score=verdict.score, detail=detail)


def withdraw_uncompared(store: Store, info: RunInfo) -> None:
    """Where the comparison is the score, make an error of each record that has had none."""
    waiting = list(filter(_is_waiting, store.records(info.id)))
    why = "the first arm had no result, or the run stopped first"
    store.save_records(info.id, (_error(record, why) for record in waiting))


def compared_reply(record: Record, *, raw: bool) -> str:
    """What the judge compares: the reply, or with `turns` the whole conversation."""
    reply = judged_reply(record.answer, record.output, raw=raw)
    turns = [*record.conversation, {"role": "assistant", "content": reply}]
    return as_text(turns) if reply and record.conversation else reply


def _is_waiting(record: Record) -> bool:
    return record.arm > 0 and record.score is not None and PREFERENCE not in record.detail


def _error(record: Record, why: str) -> Record:
    cause = f"it could not be compared with the first arm: {why}"
    return replace(
        record, status="error", score=None, answer=None, counts={}, detail={}, cause=cause, parts=()
    )
