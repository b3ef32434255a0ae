"""What all the attempts of one run share: its models, store, budget and notes."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Self

from msgspec import Struct
from msgspec.structs import replace

from kurabe.calls.limits import Budget, ModelLoader, RateLimit, Slots
from kurabe.calls.prices import ANY_MODEL, Price, Pricing
from kurabe.calls.sender import Retrier, Sender
from kurabe.calls.thinking import room_for
from kurabe.core.errors import KurabeError
from kurabe.core.record import Spend, Step
from kurabe.core.request import Completion, Request, Usage
from kurabe.core.secrets import scrub
from kurabe.core.text import digest
from kurabe.models.base import CallError, Model, PromptTooLong, SourceError
from kurabe.store.batches import BatchFiles
from kurabe.store.store import Store

if TYPE_CHECKING:
    from kurabe.calls.batches import Batches

Watcher = Callable[[Step, str], None]
"""Told of each model and tool step as it ends, with the text that came back."""

_MOST_NOTES = 50


class CallSettings(Struct, frozen=True, kw_only=True):
    """The user's settings for every call of a run."""

    seed: int = 0
    temperature: float | None = None
    max_tokens: int | None = None
    stop: tuple[str, ...] = ()
    concurrency: int | None = None
    rpm: float | None = None
    retries: int = 6
    max_calls: int | None = None
    max_cost: float | None = None
    prices: dict[str, Price] = {}
    """By model name, or for all under `ANY_MODEL`."""
    fresh: bool = False
    least_concurrency: int = 1
    """Raises each model's own default, unless that is one call at a time."""
    batch: bool = False
    cancel_batch: bool = False

    @property
    def batched(self) -> bool:
        return self.batch or self.cancel_batch

    def pricing(self, model: Model) -> Pricing:
        own = (
            self.prices[name] for name in (*_price_names(model), ANY_MODEL) if name in self.prices
        )
        return Pricing(next(own, None), model.priced_as)


def _price_names(model: Model) -> tuple[str, str]:
    return model.name, model.name.partition("@")[0]


class SharedLimits:
    """What the runs of one command have in common: budget, concurrency, rate and open models."""

    def __init__(self, settings: CallSettings) -> None:
        self.budget = Budget(settings.max_calls, settings.max_cost)
        self.loader = ModelLoader()
        self.in_flight: dict[str, asyncio.Event] = {}
        self.failed: dict[str, CallError | PromptTooLong] = {}
        self._settings = settings
        self._slots: dict[int, Slots] = {}
        self._rates: dict[int, RateLimit] = {}

    # Limits that the user sets hold for all models together; defaults are each model's own.

    def slots(self, model: Model) -> Slots:
        given = self._settings.concurrency
        own = (
            1
            if model.concurrency == 1
            else max(model.concurrency, self._settings.least_concurrency)
        )
        return self._slots.setdefault(0 if given else id(model), Slots(given or own))

    def rate(self, model: Model) -> RateLimit:
        given = self._settings.rpm
        return self._rates.setdefault(0 if given else id(model), RateLimit(given))


class Session:
    """Answers each request from the store if it can, and sends it at most once if not."""

    def __init__(
        self,
        store: Store,
        models: Mapping[str, Model],
        settings: CallSettings,
        *,
        run_id: str,
        watcher: Watcher | None = None,
        shared: SharedLimits | None = None,
    ) -> None:
        self.store = store
        self.settings = settings
        self.run_id = run_id
        self.watcher = watcher
        self.answered = Spend()
        """The calls that were sent and got a reply."""
        self.notes: list[str] = []
        self.served: dict[str, dict[str, float]] = {}
        """As in `RunInfo`."""
        self.replayed: set[str] = set()
        """The models that stored replies stood in for."""
        self.batches: Batches | None = None
        """Made by the first `in_rounds`, with --batch."""
        self.waiting: Callable[[str], None] = lambda text: None
        """Told which batch is being waited for, and "" once none is."""
        self._in_batches = {key for batch in BatchFiles(store.folder).all() for key in batch.keys}
        self._owns_limits = shared is None
        self._limits = limits = shared or SharedLimits(settings)
        self._in_flight, self._failed, self.budget = limits.in_flight, limits.failed, limits.budget
        self._identities = {id(model): model.identity for model in models.values()}
        self._retriers: dict[str, Retrier] = {}
        self.senders = {
            name: Sender(
                model,
                pricing=settings.pricing(model),
                slots=limits.slots(model),
                rate=limits.rate(model),
                budget=limits.budget,
                loader=limits.loader,
                retrier=self.retrier(model.name),
            )
            for name, model in models.items()
        }
        self._check_prices()
        for sender in self.senders.values():
            if sender.may_think and store.thinks(sender.model.identity):
                self._give_room(sender)

    def _check_prices(self) -> None:
        names = [name for sender in self.senders.values() for name in _price_names(sender.model)]
        for name in self.settings.prices.keys() - {ANY_MODEL, *names}:
            self.note(f"The price of {name} was not used: the run has no such model.")
        for sender in self.senders.values() if self.settings.max_cost is not None else ():
            if sender.pricing.cost(Usage(input=1, output=1)) is None:
                raise KurabeError(
                    f"--max-cost needs the price of {sender.model.name}, which is not known."
                    " Give it as --price INPUT,OUTPUT in dollars per million tokens,"
                    " or use --max-calls."
                )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self.batches:
            await self.batches.close()
        if self._owns_limits:
            await self._limits.loader.close()

    async def in_rounds(self, work: Callable[[], Awaitable[object]]) -> None:
        """Do some work. With --batch, do it again after each batch, until no call is `Deferred`."""
        if not self.settings.batched:
            await work()
            return
        if self.batches is None:
            from kurabe.calls.batches import Batches

            self.batches = Batches(
                *(self.store, self.budget, self.received, self.note, self.waiting),
                retries=self.settings.retries,
                cancel=self.settings.cancel_batch,
            )
            await self.batches.open(self.senders.values())
        await self.batches.in_rounds(work)

    @property
    def spent(self) -> Spend:
        """All that was sent, with each request as a call."""
        failed = sum(sender.other_requests for sender in self.senders.values())
        return replace(self.answered, calls=self.answered.calls + failed)

    def note(self, text: str) -> None:
        """Tell the user something about the run, once."""
        if (text := scrub(text)) not in self.notes and len(self.notes) < _MOST_NOTES:
            self.notes.append(text)

    def found_thinking(self, sender: Sender) -> None:
        """Give a model room to reason. Later runs must do so too, to find its calls stored."""
        if not sender.thinks:
            self.store.save_thinks(sender.model.identity)
            self._give_room(sender)

    def _give_room(self, sender: Sender) -> None:
        sender.thinks = True
        self.note(
            f"{sender.model.name} thinks before it answers, so its default limit is raised by"
            f" {room_for(sender.model):,} tokens, and stop strings wait for its answer. Replies"
            " that were cut off before this was known were asked for again."
        )

    def retrier(self, name: str) -> Retrier:
        """The retry loop for a model or a tool."""
        if name not in self._retriers:
            self._retriers[name] = Retrier(name, self.settings.retries, self.budget, self.note)
        return self._retriers[name]

    def scope(self, reusable: bool) -> str | None:
        """What ties a stored result to this run, if no other run may use it."""
        return None if reusable and not self.settings.fresh else self.run_id

    def key(self, model: Model, request: Request, path: tuple[int, ...], case_id: str) -> str:
        # An application may keep state, so it is called for each case even if two are the same.
        asked_by = None if model.reusable else case_id
        identity = self._identities[id(model)]
        return digest(identity, request, path, self.scope(model.reusable), asked_by)

    async def complete(self, sender: Sender, key: str, request: Request) -> tuple[Completion, bool]:
        """The reply to a request, and whether it came from the store."""
        while twin := self._in_flight.get(key):
            await twin.wait()
            if failure := self._failed.get(key):
                raise type(failure)(*failure.args)
        if stored := self.store.completion(key):
            self._note_reply(sender.model, stored, 0.0)
            self.replayed.add(sender.model.name)
            if self.batches:
                self.batches.replayed(key)
            return stored, True
        if key in self._in_batches and not self.batches:
            raise SourceError(
                f"Some of these calls to {sender.model.name} are waiting in a batch, and would be"
                " paid for twice. Add --batch to collect it, or --cancel-batch to cancel it."
            )
        self._in_flight[key] = done = asyncio.Event()
        try:
            batches = self.batches
            completion = await (
                batches.send(sender, key, request) if batches else sender.send(request)
            )
            self.received(sender, completion)
            await self.store.save_call(key, request, completion)
        except (CallError, PromptTooLong) as error:
            await self.store.save_call(key, request, None)
            # Kept just long enough for the twins that wait on this call to see it.
            self._failed[key] = error
            asyncio.get_running_loop().call_later(1, self._failed.pop, key, None)
            raise
        finally:
            del self._in_flight[key]
            done.set()
        return completion, False

    def received(self, sender: Sender, completion: Completion, share: float = 1.0) -> Spend:
        """Count a new reply, for which this share of the price was charged."""
        self.answered.add(spend := sender.pricing.spend(completion, share))
        self._note_reply(sender.model, completion, time.time())
        return spend

    def _note_reply(self, model: Model, completion: Completion, received: float) -> None:
        if completion.model:
            names = self.served.setdefault(self._identities[id(model)], {})
            names[completion.model] = received or names.get(completion.model, 0.0)
