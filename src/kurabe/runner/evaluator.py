"""The evaluator: any arms on any cases, from the problem to the scored record."""

import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Self, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from kurabe.calls.context import Attempt, Context
from kurabe.calls.limits import Deferred
from kurabe.calls.sender import Sender
from kurabe.calls.session import CallSettings, Session, SharedLimits, Watcher
from kurabe.core.case import Case
from kurabe.core.outcome import Outcome
from kurabe.core.record import Part, Record, Spend, Step
from kurabe.core.secrets import scrub
from kurabe.data.columns import find
from kurabe.models.base import CallError, Model, PromptTooLong
from kurabe.runner.activity import steps_of, with_activity
from kurabe.runner.arms import Arm, Setup
from kurabe.runner.concurrency import all_of
from kurabe.runner.conversation import play
from kurabe.runner.judge import Judge
from kurabe.scoring.base import ScoringContext, ScoringError
from kurabe.store.store import Store
from kurabe.strategies.base import Problem

T = TypeVar("T")


class Answer(Struct, frozen=True):
    """One attempt's outcome, with its steps and its cost. A reply made elsewhere has neither."""

    outcome: Outcome
    trace: Step | None = None
    spend: Spend | None = None
    steps: tuple[dict[str, Any], ...] | None = None
    """As in `ScoringContext`. Made only where the user's code may read them."""
    tool_seconds: float = 0.0


class Evaluator:
    """Holds the open models and the budget, for as many answers and evaluations as needed.

    `scope` ties to one run the stored results that no other run may use.
    """

    def __init__(
        self,
        setup: Setup,
        store: Store,
        settings: CallSettings,
        scope: str,
        watcher: Watcher | None = None,
        shared: SharedLimits | None = None,
    ) -> None:
        self.setup = setup
        self.session = Session(
            store, setup.models, settings, run_id=scope, watcher=watcher, shared=shared
        )
        self._senders = {id(sender.model): sender for sender in self.session.senders.values()}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self.session.__aexit__()
        finally:
            if self.setup.environments:
                await self.setup.environments.close()

    def sender(self, model: Model) -> Sender:
        return self._senders[id(model)]

    def width(self, model: Model) -> int:
        """How many attempts to have under way on a model."""
        # Spare ones keep a service busy while others wait to retry or to be stored.
        spare = model.reusable and not model.holds_weights
        return self.sender(model).slots.most * (2 if spare else 1)

    def begin(self, arm: Arm, case: Case, repeat: int = 0) -> tuple[Problem, Context]:
        """The problem and the context that an attempt starts with."""
        problem, session = self.setup.problem(arm, case), self.session
        attempt = Attempt(session, case.id, problem.fields, case.extra, arm.fitted, arm.index)
        attempt.prompted_conversation = arm.renderer.converses and arm.prompted
        root, temperature = Step("strategy", "", time.time()), session.settings.temperature
        return problem, Context(attempt, self.sender(arm.model), root, (repeat,), temperature)

    async def fit(self, arm: Arm, cases: Iterable[Case]) -> dict[str, Any]:
        """What an arm's strategy learns from some inputs."""
        return await arm.strategy.fit([self.begin(arm, case) for case in cases])

    async def answer(self, arm: Arm, case: Case, repeat: int = 0) -> Answer:
        """Run an arm's strategy. A call that fails for good makes the whole outcome an error."""
        problem, context = self.begin(arm, case, repeat)
        try:
            if turns := arm.turns(case.fields):
                outcome = await play(arm.strategy, problem, context, case.fields, turns)
            else:
                outcome = await arm.strategy(problem, context)
        except CallError as error:
            outcome = Outcome("error", cause=scrub(str(error)))
        trace, replies = context.step.children[0], context.attempt.replies.get
        if self.setup.environments or arm.model.capabilities.fields:
            outcome = with_activity(outcome, trace, replies, acts=self.setup.sees_calls(arm))
        steps = None if self.setup.scorer.reusable else steps_of(trace, replies)
        return Answer(outcome, trace, context.attempt.spend, steps, context.attempt.tool_seconds)

    async def score(self, answer: Answer, case: Case, arm: int, repeat: int = 0) -> Record:
        """The record of an answer. One that cannot be scored is an error."""
        outcome, score = answer.outcome, None
        if outcome.tool_calls and self.setup.task.whole_reply and _is_silent(outcome):
            outcome = replace(outcome, status="answered", answer="", cause="", formatted=None)
        model = self.setup.judge
        judge = (
            Judge(self.session, self.sender(model), case, repeat, answer.trace) if model else None
        )
        if outcome.status != "error":
            try:
                context = _scoring_context(answer, case, judge)
                score = await self.setup.scorer(answer_of(outcome), case, context)
            except (ScoringError, CallError, PromptTooLong) as error:
                cause = f"it could not be scored: {scrub(str(error))}"
                outcome = Outcome("error", output=outcome.output, cause=cause)
        return Record(
            case_id=case.id,
            case_hash=case.content_hash(),
            position=case.position,
            arm=arm,
            repeat=repeat,
            tags=case.tags,
            group=case.group,
            subject=case.subject,
            status=outcome.status,
            answer=answer_of(outcome),
            expected=case.expected,
            score=score.value if score else None,
            counts=score.counts if score else {},
            detail=score.detail if score else {},
            confidence=outcome.confidence,
            confidence_source=outcome.confidence_source,
            output=outcome.output,
            reason=outcome.reason,
            cause=outcome.cause,
            read_from=outcome.read_from,
            formatted=outcome.formatted,
            parts=await self._parts(outcome, case) if outcome.children else (),
            spend=answer.spend,
            context=answer.outcome.context,
            tool_calls=answer.outcome.tool_calls,
            conversation=answer.outcome.conversation,
            judge_spend=judge.spend if judge and judge.spend.calls else None,
            tool_seconds=answer.tool_seconds,
        )

    async def record(self, arm: Arm, case: Case, repeat: int = 0) -> tuple[Record, Step | None]:
        """Answer and score a case."""
        answer = await self.answer(arm, case, repeat)
        return await self.score(answer, case, arm.index, repeat), answer.trace

    async def evaluate(
        self,
        arms: Sequence[Arm],
        cases: Callable[[], Iterable[Case]],
        keep: Callable[[Record, Step | None], Awaitable[None]],
        *,
        repeats: int = 1,
        done: Callable[[Case], Collection[tuple[int, int]]] | None = None,
    ) -> None:
        """Give `keep` a record of each arm on each case, but for the (arm, repeat) pairs `done`."""
        deferred: set[tuple[int, int, int]] = set()
        due: set[tuple[int, int, int]] | None = None

        def jobs(model: Model) -> Iterator[tuple[Arm, Case, int]]:
            own = [arm for arm in arms if arm.model is model]
            for case in cases():
                skipped = done(case) if done else ()
                for repeat in range(repeats):
                    for arm in own:
                        is_due = due is None or (arm.index, case.position, repeat) in due
                        if is_due and (arm.index, repeat) not in skipped:
                            yield arm, case, repeat

        async def work(queue: Iterator[tuple[Arm, Case, int]]) -> None:
            for arm, case, repeat in queue:
                try:
                    await keep(*await self.record(arm, case, repeat))
                except Deferred:
                    deferred.add((arm.index, case.position, repeat))

        async def in_turn(models: Sequence[Model]) -> None:
            for model in models:
                queue = jobs(model)
                await all_of((work(queue) for _ in range(self.width(model))), budget)

        async def one_round() -> None:
            nonlocal due, deferred
            # Each model goes at its own speed, but those with weights in memory take turns.
            local = [model for model in models if model.holds_weights]
            remote = [in_turn([model]) for model in models if not model.holds_weights]
            await all_of([in_turn(local), *remote], budget)
            due, deferred = deferred, set()

        budget, models = self.session.budget, {id(a.model): a.model for a in arms}.values()
        await self.session.in_rounds(one_round)

    async def for_each(
        self, items: Callable[[], Iterable[T]], work: Callable[[T], Awaitable[object]], width: int
    ) -> None:
        """Do some work for each item, `width` at a time; with --batch, again after each batch."""

        async def worker(queue: Iterator[T]) -> None:
            for item in queue:
                with suppress(Deferred):
                    await work(item)

        async def one_round() -> None:
            queue = iter(items())
            await all_of((worker(queue) for _ in range(width)), self.session.budget)

        await self.session.in_rounds(one_round)

    async def _parts(self, outcome: Outcome, case: Case) -> tuple[Part, ...]:
        parts = []
        for child in outcome.children:
            answer, context = answer_of(child), ScoringContext(final=False, output=child.output)
            try:
                score = (await self.setup.scorer(answer, case, context)).value
            except ScoringError:
                score = None
            own = await self._parts(child, case)
            parts.append(Part(child.strategy, child.status, answer, score, child.confidence, own))
        return tuple(parts)


def answer_of(outcome: Outcome) -> Any:
    return outcome.answer if outcome.status == "answered" else None


def _is_silent(outcome: Outcome) -> bool:
    """Whether a reply has no words, as an application's may not when it only calls a tool."""
    return outcome.status == "unreadable" and not outcome.output.strip()


def _scoring_context(answer: Answer, case: Case, judge: Judge | None) -> ScoringContext:
    outcome = answer.outcome
    context, calls = outcome.context, outcome.tool_calls
    columns = (*case.fields, *case.extra, *case.withheld) if calls is not None else ()
    if context is None and calls is not None and not find(columns, ["context"]):
        context = tuple(c["result"] for c in calls if "result" in c and "rejected" not in c)
    return ScoringContext(
        judge, True, outcome.output, context, calls, answer.steps, outcome.conversation
    )
