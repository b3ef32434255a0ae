import asyncio
import time

import pytest

from kurabe.calls.limits import ModelLoader, Slots
from kurabe.calls.prices import Price, Pricing
from kurabe.core.request import Completion, Usage
from kurabe.models.base import Model, ModelSettings


def test_slots_halve_once_for_one_overload_and_recover():
    slots, sent = Slots(16), time.monotonic()
    for _ in range(16):
        slots.throttled(sent)
    assert slots.limit == 8
    for _ in range(200):
        slots.succeeded()
    assert slots.limit == 16


async def test_a_cancelled_waiter_takes_no_slot():
    slots = Slots(1)
    await slots.take()
    waiter = asyncio.create_task(slots.take())
    await asyncio.sleep(0)
    slots.give_back()
    waiter.cancel()
    await asyncio.wait_for(slots.take(), 5)
    assert waiter.cancelled()


async def test_only_one_models_weights_are_in_memory():
    loaded, events = set(), []

    class Heavy(Model):
        holds_weights = True

        async def open(self):
            assert not loaded
            loaded.add(self.name)
            events.append(self.name)

        async def close(self):
            loaded.remove(self.name)

        async def complete(self, request):
            await asyncio.sleep(0.001)
            assert loaded == {self.name}

    loader = ModelLoader()
    models = [Heavy(name, ModelSettings()) for name in "ab"]

    async def call(model):
        await loader.enter(model)
        await model.complete(None)
        loader.leave(model)

    await asyncio.gather(*(call(models[n % 2]) for n in range(20)))
    await loader.close()
    assert (events, loaded) == (["a", "b"], set())


def test_an_unknown_price_is_not_zero():
    reply = Completion("", usage=Usage(1000, 100, cache_read=400))
    assert Pricing(None, None).spend(reply).cost is None
    assert Pricing(None, ("openai", "no-such-model")).spend(reply).cost is None
    assert Pricing(Price(1, 1), None).spend(Completion("")).cost is None
    assert Pricing(Price(2, 10, 0.5), None).spend(reply).cost == pytest.approx(0.0024)
    assert Pricing(None, None).spend(Completion("", cost=0.5)).cost == 0.5
    listed = Pricing(None, ("openai", "gpt-4o-mini")).spend(reply).cost
    assert listed == pytest.approx((600 * 0.15 + 400 * 0.075 + 100 * 0.6) / 1e6)
