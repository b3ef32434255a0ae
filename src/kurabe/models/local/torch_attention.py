"""Attention for sequences that are packed end to end, over a KV cache of single-token slots.

transformers calls `attend` in each layer, with the `Layout` that was passed to the model.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

Slots = NDArray[np.int64]
NAME = "kurabe_packed"
PADDING = 0
"""The slot that always holds zeros."""


class KVCache:
    """Each layer's keys and values, by head and slot. A layer's are made when it first writes."""

    def __init__(self, slots: int) -> None:
        self.slots = slots
        self.layers: dict[int, tuple[torch.Tensor, ...]] = {}

    def write(self, layer: int, at: torch.Tensor, *new: torch.Tensor) -> tuple[torch.Tensor, ...]:
        if layer not in self.layers:
            made = tuple(each.new_empty(len(each), self.slots, each.shape[2]) for each in new)
            for each in made:
                each[:, PADDING] = 0
            self.layers[layer] = made
        for kept, each in zip(self.layers[layer], new, strict=True):
            kept.index_copy_(1, at, each)
        return self.layers[layer]


class Prefill:
    """Consecutive tokens of one sequence, which are the last `size` of its `slots`."""

    def __init__(self, slots: Slots, size: int, device: torch.device) -> None:
        self.size = size
        self._slots = torch.from_numpy(slots).to(device)
        self._masks: dict[int | None, torch.Tensor] = {}

    def attend(
        self, query: torch.Tensor, cache: Sequence[torch.Tensor], scale: float, window: int | None
    ) -> torch.Tensor:
        keys, values = (each.index_select(1, self._slots)[None] for each in cache)
        group = query.shape[1]
        if window not in self._masks:
            places = torch.arange(len(self._slots), device=query.device)
            hidden = _hidden(places[-self.size :], places, window)
            mask = query.new_zeros(hidden.shape).masked_fill(hidden, -torch.inf)
            self._masks[window] = mask.repeat(group, 1)
        # A group's queries go as one long sequence, so that its keys need no repeating.
        mixed = torch.nn.functional.scaled_dot_product_attention(
            query.flatten(1, 2)[None], keys, values, self._masks[window], scale=scale
        )
        return mixed[0].unflatten(1, (group, self.size))


class Decode:
    """One token each of some sequences with a common prefix, which is read once for them all."""

    def __init__(self, prefix: Slots, rests: Sequence[Slots], device: torch.device) -> None:
        self.size = len(rests)
        table = np.full((self.size, max(map(len, rests))), PADDING)
        for line, slots in zip(table, rests, strict=True):
            line[: len(slots)] = slots
        self._prefix = torch.from_numpy(prefix).to(device)
        self._rests = torch.from_numpy(table).to(device).flatten()
        self._own = torch.tensor([len(prefix) + len(each) - 1 for each in rests], device=device)
        self._places = torch.arange(len(prefix) + table.shape[1], device=device)
        self._masks: dict[int | None, torch.Tensor] = {}

    def attend(
        self, query: torch.Tensor, cache: Sequence[torch.Tensor], scale: float, window: int | None
    ) -> torch.Tensor:
        shared_keys, shared_values = (each.index_select(1, self._prefix) for each in cache)
        keys, values = (
            each.index_select(1, self._rests).unflatten(1, (self.size, -1)) for each in cache
        )
        if window not in self._masks:
            self._masks[window] = _hidden(self._own, self._places, window)[:, None]
        # Scores take 32 bits: Qwen2's keys are so large that 16 lose the differences between them.
        query = (query.float() * scale).transpose(1, 2).contiguous()  # Heads, rows, group, size.
        rows, shared = query.shape[1:3], len(self._prefix)
        on_prefix = (query.flatten(1, 2) @ shared_keys.float().mT).unflatten(1, rows)
        scores = torch.cat([on_prefix, query @ keys.float().mT], dim=-1)
        scores.masked_fill_(self._masks[window], -torch.inf)
        weights = scores.softmax(dim=-1).to(values.dtype)
        of_prefix = (weights[..., :shared].flatten(1, 2) @ shared_values).unflatten(1, rows)
        return (of_prefix + weights[..., shared:] @ values).transpose(1, 2)


class Layout:
    """Whose the tokens of one pass are, in order, and the slot that each is written to."""

    def __init__(
        self, cache: KVCache, parts: Sequence[Prefill | Decode], slots: torch.Tensor
    ) -> None:
        self.cache, self.parts, self.slots = cache, parts, slots


def attend(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    _mask: object,
    *,
    layout: Layout,
    scaling: float,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    """Every key is written before any is read, so one part of a pass may follow on another."""
    cache = layout.cache.write(module.layer_idx, layout.slots, key[0], value[0])
    grouped = query[0].unflatten(0, (key.shape[1], -1))
    queries = grouped.split([part.size for part in layout.parts], dim=2)
    mixed = [
        part.attend(own, cache, scaling, sliding_window).permute(2, 0, 1, 3)
        for part, own in zip(layout.parts, queries, strict=True)
    ]
    return torch.cat(mixed).flatten(1, 2)[None], None


def _hidden(queries: torch.Tensor, keys: torch.Tensor, window: int | None) -> torch.Tensor:
    """For the positions of some queries and keys, which keys each query may not see."""
    back = queries[:, None] - keys
    return (back < 0) | (back >= window) if window else back < 0
