"""A strategy's handle on the run: every model and tool call goes through it."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from random import Random
from typing import Any, Literal, Self, TypeVar

from msgspec.structs import replace

from kurabe.calls import thinking
from kurabe.calls.sender import Sender
from kurabe.calls.session import Session
from kurabe.core.case import Fields
from kurabe.core.conversation import MESSAGES, written
from kurabe.core.errors import KurabeError
from kurabe.core.record import Spend, Step
from kurabe.core.request import Completion, OwnMessages, Request
from kurabe.core.secrets import scrub
from kurabe.core.text import digest, seed_from
from kurabe.models.base import CallError, Capabilities, PromptTooLong
from kurabe.models.plain import first_stop

T = TypeVar("T")
MOST_CALLS = 10_000
"""Model calls in one attempt, stored ones included."""
_ROOM = 1024
"""Tokens for a reply to the user's own prompt, which may ask for reasoning."""
_OF_AN_EXACT_PROMPT = ("messages", "shared", "shared_chars", "exact", "plain")


@dataclass(slots=True)
class Attempt:
    """One arm's work on one case: its input, and what it has spent."""

    session: Session
    case_id: str
    fields: Fields
    extra: Fields
    fitted: dict[str, Any]
    arm: int = 0
    asked: int = 0
    spend: Spend = field(default_factory=Spend)
    replies: dict[str, Completion] = field(default_factory=dict)
    """The calls in `spend`, by key. Two parts of one arm may share a call, which is sent once."""
    prompted_conversation: bool = False
    """An application gets the arm's prompt within the case's `messages`."""
    tool_seconds: float = 0.0


@dataclass(slots=True)
class Context:
    """Where in an attempt a strategy is. Deriving one never changes its parent."""

    attempt: Attempt
    sender: Sender
    step: Step
    """The node of the trace that calls are added to."""
    path: tuple[int, ...] = (0,)
    """The repeat, then the index of each enclosing sample."""
    temperature: float | None = None
    """Set by the user or an enclosing vote."""

    @property
    def capabilities(self) -> Capabilities:
        return self.sender.model.capabilities

    def within(self, name: str, kind: Literal["strategy", "role", "judge"] = "role") -> Self:
        """A context for a named step of the trace; use it in a `with` block."""
        self.step.children.append(step := Step(kind, name, time.time()))
        return type(self)(self.attempt, self.sender, step, self.path, self.temperature)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.step.seconds = round(time.time() - self.step.start, 6)
        if isinstance(error, CallError):
            self.step.status = "error"

    def sample(self, index: int, temperature: float | None) -> Self:
        """A context whose calls are distinct from those of every other sample."""
        return type(self)(self.attempt, self.sender, self.step, (*self.path, index), temperature)

    def using(self, model: str) -> Self:
        """A context that calls another of the run's models."""
        sender = self.attempt.session.senders[model]
        return type(self)(self.attempt, sender, self.step, self.path, self.temperature)

    def seed(self, purpose: str = "") -> int:
        """The same number whenever this input is met at this place with this run's seed."""
        attempt = self.attempt
        return seed_from(attempt.session.settings.seed, attempt.fields, self.path, purpose)

    def random(self, purpose: str) -> Random:
        return Random(self.seed(purpose))

    def note(self, text: str) -> None:
        """Tell the user something about the run, once however often it is said."""
        self.attempt.session.note(text)

    async def ask(self, request: Request, *, tokens: int = 256) -> Completion:
        """Call the model. `tokens` is the reply's limit unless the request or the user sets one.

        Raises `PromptTooLong`, which makes the outcome `truncated`, or `CallError`, which makes
        the whole record an `error`. A strategy need catch neither.
        """
        session, model = self.attempt.session, self.sender.model
        self.attempt.asked += 1
        if self.attempt.asked > MOST_CALLS:
            raise KurabeError(
                f"{self.step.name} made more than {MOST_CALLS:,} model calls for case"
                f" {self.attempt.case_id}, the limit for one attempt."
            )
        own = isinstance(request.messages, OwnMessages)
        self.step.children.append(step := Step("model", model.name, time.time()))
        try:
            request, completion = await self._complete(request, tokens, step)
        except (CallError, PromptTooLong) as error:
            step.status = "error" if isinstance(error, CallError) else "truncated"
            step.note = scrub(str(error))
            raise
        step.seconds = completion.seconds or 0.0
        step.note = completion.note
        if step.call not in self.attempt.replies:
            self.attempt.replies[step.call] = completion
            self.attempt.spend.add(self.sender.pricing.spend(completion, self.sender.share))
        if completion.note:
            session.note(f"{model.name}: {completion.note}")
        if session.watcher:
            session.watcher(step, completion.text)
        return whole_reply(request, completion) if own or session.settings.stop else completion

    async def _complete(
        self, request: Request, tokens: int, step: Step
    ) -> tuple[Request, Completion]:
        """What was sent and the reply. A model found to think is asked again, with room to."""
        session, sender = self.attempt.session, self.sender
        while True:
            if session.batches:
                await session.batches.ready(sender)
            sent = self._paid_for(request, tokens) or self.fill(request, tokens)
            step.call = self._key(sent)
            completion, step.cached = await session.complete(sender, step.call, sent)
            if not (
                sender.may_think
                and not sent.thinks
                and thinking.shows_thinking(sent, completion)
                and self._filled(request, tokens, thinks=True).thinks
            ):
                return sent, completion
            session.found_thinking(sender)
            if not thinking.lost_answer(sent, completion):
                return sent, completion

    def _key(self, request: Request) -> str:
        attempt = self.attempt
        return attempt.session.key(self.sender.model, request, self.path, attempt.case_id)

    def _paid_for(self, request: Request, tokens: int) -> Request | None:
        """The request with less room to reason, if its whole reply is stored.

        It was sent so by the first release, or before the model was found to think, and more room
        would not have changed that reply.
        """
        forms = [request] if self.sender.thinks else []
        if isinstance(request.messages, OwnMessages) and not request.messages.request.exact:
            forms.insert(0, replace(request, messages=tuple(request.messages)))
        for form in forms:
            earlier = self._filled(form, tokens, thinks=False)
            stored = self.attempt.session.store.completion(self._key(earlier))
            if stored and stored.finish != "length":
                thought = thinking.shows_thinking(earlier, stored)
                if not (thought and thinking.lost_answer(earlier, stored)):
                    return earlier
        return None

    def fill(self, request: Request, tokens: int) -> Request:
        """The request as it is sent, with the run's settings where it has none of its own."""
        return self._filled(request, tokens, thinks=self.sender.thinks)

    def _filled(self, request: Request, tokens: int, *, thinks: bool) -> Request:
        attempt, model = self.attempt, self.sender.model
        settings, own = attempt.session.settings, None
        if isinstance(request.messages, OwnMessages):
            own, tokens = request.messages.request, max(_ROOM, tokens + _ROOM // 2)
            kept = _OF_AN_EXACT_PROMPT if own.exact else ("messages",)
            request = replace(request, **{name: getattr(own, name) for name in kept})
        if model.capabilities.fields:
            fields = attempt.fields
            if attempt.prompted_conversation and MESSAGES in fields:
                fields = fields | {MESSAGES: [*map(written, request.messages)]}
            request = replace(request, fields=fields, extra=attempt.extra)
        if request.candidates:
            closes = model.thinking_tokens and model.capabilities.continuations
            return replace(request, thinks=True) if closes and not request.plain else request
        temperature = self.temperature if request.temperature is None else request.temperature
        limit = request.max_tokens or settings.max_tokens or (own and own.max_tokens)
        stop = (own and own.stop) or request.stop
        if settings.stop and self.step.kind != "judge":
            stop = tuple(dict.fromkeys((*settings.stop, *stop)))
        thinks = thinks and not request.plain and bool(stop or not limit)
        room = thinking.room_for(model) if thinks else model.thinking_tokens
        return replace(
            request,
            temperature=temperature or 0.0,
            seed=self.seed() if temperature else None,
            max_tokens=limit or tokens + room,
            stop=stop,
            thinks=thinks,
        )

    def mark_last_call(self, status: str, why: str) -> None:
        """Say in the trace what was wrong with the reply that was just given."""
        step = self.step.children[-1]
        step.status, step.note = status, "; ".join(filter(None, [step.note, why]))

    async def use_tool(
        self,
        name: str,
        given: str,
        run: Callable[[], Awaitable[str]],
        *,
        key: Any = None,
        reusable: bool = True,
        args: dict[str, Any] | None = None,
        rejected: bool = False,
    ) -> str:
        """Run a tool, and add it to the trace with its `args`, unless the call was `rejected`.

        With a `key`, JSON data holding all that decides the result, the result is stored and
        looked up first; if not `reusable`, only this attempt's place in this run finds it again.
        `run` makes one attempt. It raises `TransientError` to be retried, or `CallError`.
        """
        session = self.attempt.session
        self.step.children.append(step := Step("tool", name, time.time(), input=given))
        step.args = None if rejected else {"input": given} if args is None else args
        if key is not None:
            place = None if reusable else (self.attempt.case_id, self.path)
            arm = [self.attempt.arm] if place and self.attempt.arm else []
            key = digest("tool", name, key, session.scope(reusable), place, *arm)
        if key is not None and (stored := session.store.tool_result(key)):
            step.output, step.seconds, step.cached = stored["text"], stored["seconds"], True
        else:
            try:
                step.output = scrub(await session.retrier(name)(run))
            except CallError as error:
                step.status, step.note = "error", scrub(str(error))
                raise
            step.seconds = round(time.time() - step.start, 6)
            if key is not None:
                result = {"text": step.output, "seconds": step.seconds}
                await session.store.save_tool_result(key, result)
        self.attempt.tool_seconds += step.seconds
        if session.watcher:
            session.watcher(step, step.output)
        return step.output


def whole_reply(request: Request, completion: Completion) -> Completion:
    """A reply as it is read: after any prefill, and up to a stop that its source did not honour."""
    text, end = completion.text, first_stop(completion.text, request.stop)
    finish = completion.finish if end is None or completion.finish == "refusal" else "stop"
    return replace(completion, text=request.prefill + text[:end], finish=finish)


async def together(work: Iterable[Awaitable[T]]) -> list[T]:
    """Await all at once. If one fails the others still finish, so that their calls are kept."""
    results = await asyncio.gather(*work, return_exceptions=True)
    failures = [result for result in results if isinstance(result, BaseException)]
    if failures:
        raise next((f for f in failures if not isinstance(f, CallError)), failures[0])
    return [result for result in results if not isinstance(result, BaseException)]
