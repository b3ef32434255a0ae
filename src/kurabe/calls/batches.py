"""Sending calls in batches, by replay.

A call that is not stored is noted, and its attempt is put aside. The noted calls are submitted,
their replies are stored, and the attempts run again. So each step of an agent takes one round.
"""

import asyncio
import secrets
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from tempfile import TemporaryFile
from typing import IO, Any, TypeVar

from kurabe.calls.limits import Budget, BudgetReached, Deferred
from kurabe.calls.prices import BATCHED
from kurabe.calls.sender import Sender, finite
from kurabe.core.errors import KurabeError
from kurabe.core.record import Spend
from kurabe.core.request import Completion, Request
from kurabe.core.secrets import scrub
from kurabe.core.text import counted
from kurabe.models.base import Adapted, CallError, PromptTooLong, SourceError, TransientError
from kurabe.models.remote.batch import BatchService, NotFound, Result, Status, batch_service, keyed
from kurabe.store.batches import Batch, BatchFiles
from kurabe.store.store import Store

FIRST_POLL, LONGEST_POLL = 0.2, 60.0
_SAVED_AT_ONCE = 500
_SECONDS_BETWEEN_REPORTS = 60
_API = "batch API like OpenAI's or Anthropic's."
T = TypeVar("T")


@dataclass(eq=False)
class _Lane:
    """What is known of one model that takes batches."""

    sender: Sender
    service: BatchService
    tried: set[tuple[bool, ...]] = field(default_factory=set)
    """The shapes of request that the service has answered directly."""
    trial: asyncio.Event | None = None
    """Set when the direct call that is under way has ended."""


class Batches:
    """One session's calls that wait for a batch, and the batches that hold them."""

    def __init__(
        self,
        store: Store,
        budget: Budget,
        received: Callable[[Sender, Completion, float], Spend],
        note: Callable[[str], None],
        tell: Callable[[str], None],
        *,
        retries: int,
        cancel: bool,
    ) -> None:
        self._tell = tell
        self._store, self._budget, self._files = store, budget, BatchFiles(store.folder)
        self._retries, self._cancel, self._received, self._note = retries, cancel, received, note
        self._lanes: dict[Sender, _Lane] = {}
        self._submitted = {key for batch in self._files.all() for key in batch.keys}
        self._wanted: dict[str, _Lane] = {}
        self._last_round: dict[str, _Lane] = {}
        self._advanced = True
        self._failed: dict[str, CallError | PromptTooLong] = {}
        self._failures: Counter[str] = Counter()
        self._stop: Exception | None = None

    async def open(self, senders: Iterable[Sender]) -> None:
        """Find which models take batches. One that would cost the full price is refused."""
        for sender in senders:
            model, cause = sender.model, ""
            if service := batch_service(model):
                await model.open()
                self._lanes[sender] = lane = _Lane(sender, service)
                try:
                    await self._retried(lane, service.latest)
                    sender.share = BATCHED
                    continue
                except NotFound as error:
                    cause = f" {error}"
                    await self._lanes.pop(sender).sender.model.close()
            if model.priced_as:
                raise KurabeError(f"{model.name} has no {_API}{cause} Leave out --batch.")
            self._note(f"{model.name} takes no batches, so it is called directly.")
        if not self._lanes:
            raise KurabeError(f"No model of this run has a {_API} Leave out --batch.")

    async def close(self) -> None:
        for sender in self._lanes:
            await sender.model.close()

    async def ready(self, sender: Sender) -> None:
        """Wait for a direct call that is under way, since its reply may change later requests."""
        while (lane := self._lanes.get(sender)) and lane.trial:
            await lane.trial.wait()

    def replayed(self, key: str) -> None:
        """A call was answered from the store."""
        self._advanced = self._advanced or key in self._last_round

    async def send(self, sender: Sender, key: str, request: Request) -> Completion:
        """Raise `Deferred`, unless this call goes directly or has failed in a batch.

        A refused parameter would show only in a batch's results, so one call of each shape is
        sent directly first.
        """
        if (lane := self._lanes.get(sender)) is None:
            return await sender.send(request)
        if failure := self._failed.get(key):
            self.replayed(key)
            raise type(failure)(*failure.args)
        r = request
        shape = tuple(map(bool, (r.tools, r.schema, r.candidates, r.temperature, r.stop, r.plain)))
        known = key in self._submitted or key in self._wanted
        if not (known or shape in lane.tried or self._cancel or self._stop):
            lane.trial = trial = asyncio.Event()
            try:
                completion = await sender.send(request)
                lane.tried.add(shape)
                return completion
            finally:
                lane.trial = None
                trial.set()
        if key not in self._wanted:
            self.replayed(key)
            self._wanted[key] = lane
            await self._store.save_call(key, request, None)
        raise Deferred

    async def in_rounds(self, work: Callable[[], Awaitable[Any]]) -> None:
        """Do some work again and again, with a batch between, until none of its calls waits."""
        self._advanced = True
        while True:
            with suppress(Deferred):
                await work()
            wanted, self._wanted = self._wanted, {}
            if not wanted:
                return
            if self._stop:
                raise self._stop
            if not self._advanced:
                raise SourceError(
                    "When the attempts were run again they made other calls, so no batch can ever"
                    " complete them: a strategy, a tool or a world is not repeatable. Leave out"
                    " --batch."
                )
            self._last_round, self._advanced = wanted, False
            await self._settle(dict(wanted))
            self._tell("")

    async def _settle(self, wanted: dict[str, _Lane]) -> None:
        """Get the wanted calls into batches, unless they are in one, and collect those."""
        async with self._alone():
            waiting = await self._earlier(wanted)
            if self._cancel:
                self._stop = BudgetReached(
                    "Cancelled. The replies that were ready are stored; --batch sends the rest."
                    if waiting
                    else "This command has no batch to cancel, and nothing was sent."
                )
            else:
                missing = (key for key in wanted if not self._store.completion(key))
                affordable = self._reserve({key: wanted[key] for key in missing}, bool(waiting))
                for lane in dict.fromkeys(wanted.values()):
                    own = [key for key in affordable if wanted[key] is lane]
                    for route, keys, lines in self._files_of(lane, own):
                        batch = await self._submit(lane, route, keys, lines)
                        waiting.append((lane, batch, sum(map(affordable.__getitem__, keys))))
        for lane, batch, held in waiting:
            try:
                await self._collect(lane, batch)
            finally:
                self._budget.release(held)

    async def _earlier(self, wanted: dict[str, _Lane]) -> list[tuple[_Lane, Batch, float]]:
        """The batches of earlier commands that hold some wanted calls, which are taken off."""
        waiting = []
        for batch in self._files.all():
            lane = next((wanted[key] for key in batch.keys if key in wanted), None)
            if lane is None:
                continue
            if not batch.ids:
                await self._retried(lane, partial(self._find, lane, batch))
            if not batch.ids:
                self._files.delete(batch)  # The command was killed before it was submitted.
                continue
            held = sum(self._at_most(lane, key) for key in batch.keys)
            self._budget.hold(len(batch.keys), held)
            waiting.append((lane, batch, held))
            for key in batch.keys:
                wanted.pop(key, None)
            if self._cancel and batch.certain:
                with suppress(SourceError):  # It has ended already.
                    await self._retried(lane, partial(lane.service.cancel, batch.ids[0]))
            verb = "Cancelling" if self._cancel else "Collecting"
            self._tell(f"{verb} {_described(lane, batch)}, which was submitted earlier.")
        return waiting

    def _reserve(self, wanted: dict[str, _Lane], others_wait: bool) -> dict[str, float]:
        """As many of the calls as the budget has room for, with the sum set aside for each."""
        affordable = {}
        try:
            for key, lane in wanted.items():
                name, at_most = lane.sender.model.name, self._at_most(lane, key)
                affordable[key] = self._budget.reserve_now(name, at_most, BATCHED)
        except BudgetReached:
            if not (affordable or others_wait):
                raise
        return affordable

    def _at_most(self, lane: _Lane, key: str) -> float:
        if self._budget.max_cost is None:
            return 0.0
        return (lane.sender.pricing.at_most(self._store.call(key)[0]) or 0.0) * BATCHED

    def _files_of(
        self, lane: _Lane, keys: Sequence[str]
    ) -> Iterator[tuple[str, list[str], IO[bytes]]]:
        """The calls as files of lines on disk, each of one route and within the size limits."""
        service, filling = lane.service, dict[str, tuple[list[str], IO[bytes]]]()
        with ExitStack() as opened:
            for key in keys:
                route, line = service.line(key, self._store.call(key)[0])
                if route not in filling:
                    filling[route] = [], opened.enter_context(TemporaryFile())
                held, file = filling[route]
                too_large = held and file.tell() + len(line) >= service.most_bytes
                if too_large or len(held) == service.most_calls:
                    yield route, held.copy(), file
                    held.clear()
                    file.seek(0)
                    file.truncate()
                held.append(key)
                file.write(line + b"\n")
            yield from ((route, *each) for route, each in filling.items())

    async def _submit(self, lane: _Lane, route: str, keys: list[str], lines: IO[bytes]) -> Batch:
        service, name, asked = lane.service, secrets.token_hex(16), False
        create = await self._retried(lane, partial(service.prepare, route, name, lines))
        after = await self._retried(lane, service.latest)
        batch = Batch(name, service.model.identity, keys, service.model.adaptations.notes, after)
        self._files.save(batch)
        self._submitted.update(keys)

        async def attempt() -> None:
            nonlocal asked
            # A request that failed on its way back has made a batch all the same.
            if not (asked and await self._find(lane, batch)):
                asked = True
                batch.ids = [await create()]
                self._files.save(batch)

        await self._retried(lane, attempt)
        self._tell(
            f"Submitted {_described(lane, batch)}. It may take up to 24 hours. You can stop this"
            " command: the same one collects the batch later, or with --cancel-batch cancels it."
        )
        return batch

    async def _find(self, lane: _Lane, batch: Batch) -> bool:
        batch.ids = await lane.service.find(batch.name, len(batch.keys), batch.after)
        if batch.ids:
            batch.certain = lane.service.names_batches
            self._files.save(batch)
        return bool(batch.ids)

    async def _collect(self, lane: _Lane, batch: Batch) -> None:
        try:
            ends = [await self._wait(lane, batch, each) for each in batch.ids]
            async with self._alone():
                if self._files.has(batch):  # Else another command has collected it.
                    await self._store_results(lane, batch, ends)
                    self._files.delete(batch)
        except NotFound as error:
            if not self._cancel:
                raise SourceError(
                    f"The service no longer has {_described(lane, batch)}: {error} Check that the"
                    " key is the one that submitted it. Else --cancel-batch forgets it."
                ) from None
            self._files.delete(batch)

    async def _wait(self, lane: _Lane, batch: Batch, one: str) -> Status:
        pause, failures, told, told_at = FIRST_POLL, 0, "", time.monotonic()
        while True:
            try:
                status, failures = await lane.service.status(one), 0
                if status.ended:
                    return status
                if (
                    status.progress != told
                    and time.monotonic() > told_at + _SECONDS_BETWEEN_REPORTS
                ):
                    told, told_at = status.progress, time.monotonic()
                    self._tell(f"Waiting for {_described(lane, batch)}: {told}.")
            except TransientError as error:
                if (failures := failures + 1) > self._retries:
                    raise SourceError(
                        f"Cannot ask after {_described(lane, batch)}: {scrub(str(error))} It goes"
                        " on, and the same command collects it."
                    ) from None
            await self._budget.sleep(pause)
            pause = min(pause * 1.5, LONGEST_POLL)

    async def _store_results(self, lane: _Lane, batch: Batch, ends: Sequence[Status]) -> None:
        lane.service.model.adaptations.notes.update(batch.adaptations)
        left, saving = set(batch.keys), list[Awaitable[None]]()
        with TemporaryFile() as lines:
            for file in (file for end in ends for file in end.files):
                await self._retried(lane, partial(lane.service.download, file, lines))
                for key, line in map(keyed, lines):
                    if key in left and (result := lane.service.result(line)):
                        left.remove(key)
                        saving += await self._take(lane, key, result)
                    if len(saving) >= _SAVED_AT_ONCE:
                        await asyncio.gather(*saving)
                        saving.clear()
        await asyncio.gather(*saving)
        for key in left:
            self._try_again(lane, key, "the batch ended with no result for it")
        for end in ends if batch.certain else ():
            if end.failure:
                self._stop = SourceError(
                    f"The service refused {_described(lane, batch)}: {end.failure.rstrip('.')}."
                    " If it is too large for the account, send less at a time with --max-calls."
                )
            elif end.cancelled and not self._stop:
                self._stop = BudgetReached(
                    f"The {_described(lane, batch)} was cancelled. The replies that were ready are"
                    " stored, and the same command sends the rest."
                )

    async def _take(self, lane: _Lane, key: str, result: Result) -> list[Awaitable[None]]:
        """Start to store a reply, or note what is to become of a call that has none."""
        if isinstance(result, str):
            if result == "expired":
                self._try_again(lane, key, "the batch expired before its turn")
            return []
        request = self._store.call(key)[0]
        try:
            completion = finite(await lane.service.model.read(request, result))
        except Adapted as adapted:
            self._note(f"{lane.sender.model.name}: {adapted}")
            self._try_again(lane, key, str(adapted))
        except TransientError as error:
            self._try_again(lane, key, str(error))
        except (CallError, PromptTooLong) as error:
            lane.sender.other_requests += 1
            self._failed[key] = type(error)(scrub(str(error)))
        except SourceError as error:  # The other replies are paid for, so they are stored first.
            self._stop = error
        else:
            cost = self._received(lane.sender, completion, BATCHED).cost
            self._budget.charge(self._at_most(lane, key) if cost is None else cost)
            return [self._store.save_call(key, request, completion)]
        return []

    def _try_again(self, lane: _Lane, key: str, cause: str) -> None:
        lane.sender.other_requests += 1
        self._failures[key] += 1
        if self._failures[key] > self._retries:
            self._failed[key] = CallError(scrub(cause))

    async def _retried(self, lane: _Lane, attempt: Callable[[], Awaitable[T]]) -> T:
        try:
            return await lane.sender.retrier(attempt)
        except CallError as error:
            raise SourceError(
                f"The batch API of {lane.sender.model.name} failed: {str(error).rstrip('.')}."
                " The same command goes on from here."
            ) from None

    @asynccontextmanager
    async def _alone(self) -> AsyncIterator[None]:
        """Keep other commands on this store from submitting or collecting the same calls."""
        while True:
            with self._store.lock("batches") as held:
                if held:
                    yield
                    return
            await asyncio.sleep(FIRST_POLL)


def _described(lane: _Lane, batch: Batch) -> str:
    calls = counted(len(batch.keys), "call")
    return f"batch {' or '.join(batch.ids)} ({calls} to {lane.sender.model.name})"
