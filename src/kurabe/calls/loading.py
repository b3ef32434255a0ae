"""Opening models when they are first needed, with one set of weights in memory at a time."""

import asyncio

from kurabe.models.base import Model

_IDLE_SECONDS = 0.05


class ModelLoader:
    """Keeps track of which models are open, and which one's weights are in use."""

    def __init__(self) -> None:
        self._open: list[Model] = []
        self._calls_on_weights = 0
        self._changing = asyncio.Lock()

    async def enter(self, model: Model) -> None:
        """Make a model ready for one call."""
        while model not in self._open:
            async with self._changing:
                if model not in self._open:
                    if model.holds_weights:
                        await self._evict()
                    await model.open()
                    self._open.append(model)
        self._calls_on_weights += model.holds_weights

    def leave(self, model: Model) -> None:
        self._calls_on_weights -= model.holds_weights

    async def close(self) -> None:
        while self._open:
            await self._open.pop().close()

    async def _evict(self) -> None:
        for resident in [model for model in self._open if model.holds_weights]:
            # Loading is slow, so wait until the resident stays idle, not just between two calls.
            idle = 0
            while idle < 2:
                await asyncio.sleep(_IDLE_SECONDS)
                idle = 0 if self._calls_on_weights else idle + 1
            self._open.remove(resident)
            await resident.close()
