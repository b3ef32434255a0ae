"""Continuous batching on transformers: each pass packs decoding and prefill with no padding.

A prompt is two runs of tokens in the KV cache, its shared prefix and its own rest. Each is computed
once for all the rows that have it, and kept until its slots are needed.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers

from kurabe.core.errors import KurabeError
from kurabe.models.local import torch_attention as attention
from kurabe.models.local.memory import free_memory
from kurabe.models.local.torch_attention import Decode, KVCache, Layout, Prefill, Slots
from kurabe.models.local.torch_rows import Pass, Row

FAMILIES = (
    *("gemma", "gemma3_text", "granite", "llama", "mistral", "mixtral", "olmo2"),
    *("phi3", "qwen2", "qwen3", "qwen3_moe", "smollm3"),
)
"""Those that a test compares with transformers' own attention."""
_OTHER_ATTENTION = ("use_bidirectional_attention", "attn_logit_softcapping")
_LONGEST_PREFILL = 1024
_FEWEST_STEP_TOKENS = 16
_CACHE_SHARE = 0.7
_CPU_CACHE_TOKENS = 64 * 1024
_SMALL_TABLE = 1 / 16
"""A table of rows this far below the most is not worth closing to save padding."""


_Key = tuple[tuple[int, ...], tuple[int, ...]]
"""The tokens before a run, and its own."""


class Sizes(NamedTuple):
    """How much one pass takes on."""

    rows: int
    step_tokens: int
    table_tokens: int
    """Cached tokens that are gathered at once for decoding."""


_ON_CUDA, _ELSEWHERE = Sizes(512, 8192, 128 * 1024), Sizes(64, 1024, 8 * 1024)


def takes(model: Any) -> bool:
    """Whether a model can run so. Some rope scalings would change with a pass's longest row."""
    config = model.config
    rope = str(getattr(config, "rope_parameters", ""))
    plain = not any(getattr(config, field, None) for field in _OTHER_ATTENTION)
    return config.model_type in FAMILIES and plain and not ("dynamic" in rope or "long" in rope)


class _Run:
    """Consecutive tokens of a prompt, of which the first `computed` are in the cache."""

    def __init__(self, tokens: tuple[int, ...], slots: Slots) -> None:
        self.tokens, self.slots = tokens, slots
        self.computed = self.users = 0


class _Sequence:
    """A row that has its slots. It feeds its prompt's last token itself, to get its logits."""

    def __init__(self, row: Row, prefix: _Run, rest: _Run, own: Slots) -> None:
        self.row, self.prefix, self.rest, self.own = row, prefix, rest, own
        self._slots = np.concatenate([rest.slots, own])

    @property
    def slots(self) -> Slots:
        """After the prefix, up to the token that it feeds next."""
        return self._slots[: len(self.rest.slots) + len(self.row.tokens) + 1]


class PackedDecoder:
    """Admits rows while the cache has room for their whole replies, so that none is put back."""

    def __init__(self, model: Any, batch_size: int | None, cache_gb: float | None) -> None:
        library: Any = transformers
        library.AttentionInterface.register(attention.NAME, attention.attend)
        model.set_attn_implementation(attention.NAME)
        self._model = model
        sizes = _ON_CUDA if model.device.type == "cuda" else _ELSEWHERE
        self._sizes = sizes._replace(rows=batch_size or sizes.rows)
        self._cache = KVCache(_cache_tokens(model, cache_gb) + 1)
        # From the end, and the freed first, so that a CPU touches no more memory than it needs.
        self._free = list(range(self._cache.slots - 1, attention.PADDING, -1))
        self._runs: dict[_Key, _Run] = {}
        """The least recently used first."""
        self._waiting: deque[Row] = deque()
        self._running: list[_Sequence] = []

    def add(self, rows: list[Row]) -> None:
        for row in rows:
            if len(row.job.prompt) + row.limit > self._cache.slots:
                row.fail(
                    f"{len(row.job.prompt):,} tokens and a reply do not fit the KV cache of"
                    f" {self._cache.slots - 1:,}; raise the option cache_gb"
                )
        self._waiting += rows

    def step(self) -> Pass | None:
        for each in self._running:
            if each.row.done:
                self._free += each.own.tolist()
                each.prefix.users -= 1
                each.rest.users -= 1
        self._running = [each for each in self._running if not each.row.done]
        while self._waiting and len(self._running) < self._sizes.rows:
            if not (self._waiting[0].done or self._admit(self._waiting[0])):
                break
            self._waiting.popleft()
        while self._running:
            try:
                return self._pass()
            except torch.OutOfMemoryError:
                self._back_off()
        return None

    def _back_off(self) -> None:
        """A pass changes nothing until it ends, so it can be tried again smaller."""
        rows, step, table = self._sizes
        if step <= _FEWEST_STEP_TOKENS:
            raise KurabeError("out of memory. Lower the option cache_gb, or use a smaller model.")
        self._sizes = Sizes(max(rows // 2, 1), step // 2, table // 2)

    def _admit(self, row: Row) -> bool:
        prompt = tuple(row.job.prompt[:-1])
        shared = min(row.job.shared, len(prompt))
        # One copy of a prefix serves every key that has it.
        known = self._runs.get(((), prompt[:shared]))
        prefix = known.tokens if known else prompt[:shared]
        keys = [((), prefix), (prefix, prompt[shared:])]
        missing = sum(len(key[1]) for key in keys if key not in self._runs)
        if not self._make_room(missing + row.limit, keys):
            return False
        runs = []
        for key in keys:
            if run := self._runs.pop(key, None):
                row.cached += len(run.tokens)
            run = run or _Run(key[1], self._take(len(key[1])))
            run.users += 1
            runs.append(self._runs.setdefault(key, run))
        self._running.append(_Sequence(row, runs[0], runs[1], self._take(row.limit)))
        return True

    def _make_room(self, wanted: int, kept: list[_Key]) -> bool:
        if len(self._free) < wanted:
            for key, run in list(self._runs.items()):
                if len(self._free) < wanted and not run.users and key not in kept:
                    self._free += self._runs.pop(key).slots.tolist()
        return len(self._free) >= wanted

    def _take(self, count: int) -> Slots:
        return np.array([self._free.pop() for _ in range(count)], np.int64)

    def _pass(self) -> Pass:
        device, work = self._model.device, Counter[Row]()
        parts: list[Prefill | Decode] = []
        tokens: list[int] = []
        positions: list[int] = []
        slots: list[int] = []
        reached: dict[_Run, int] = {}
        ready = []
        for each in self._running[: self._sizes.rows]:
            before = np.zeros(0, np.int64)
            for run in (each.prefix, each.rest):
                while (start := reached.get(run, run.computed)) < len(run.tokens):
                    room = min(self._sizes.step_tokens - len(tokens), _LONGEST_PREFILL)
                    if (end := min(start + room, len(run.tokens))) == start:
                        break
                    parts.append(Prefill(np.append(before, run.slots[:end]), end - start, device))
                    tokens += run.tokens[start:end]
                    positions += range(len(before) + start, len(before) + end)
                    slots += run.slots[start:end].tolist()
                    reached[run] = end
                    work[each.row] += end - start
                before = run.slots
            if all(reached.get(r, r.computed) == len(r.tokens) for r in (each.prefix, each.rest)):
                ready.append(each)
        rows = []
        for table in self._tables(ready):
            parts.append(Decode(table[0].prefix.slots, [each.slots for each in table], device))
            rows += [each.row for each in table]
            slots += [each.own[len(each.row.tokens)] for each in table]
        tokens += [(row.tokens or row.job.prompt)[-1] for row in rows]
        positions += [len(row.job.prompt) - 1 + len(row.tokens) for row in rows]
        logits = _forward(self._model, self._cache, parts, [tokens, positions, slots], len(rows))
        for run, end in reached.items():
            run.computed = end
        work.update(rows)
        return Pass(rows, logits, work)

    def _tables(self, ready: list[_Sequence]) -> Iterator[list[_Sequence]]:
        """Sequences with one prefix and of like length, the longest first."""
        by_prefix: dict[_Run, list[_Sequence]] = defaultdict(list)
        for each in sorted(ready, key=lambda each: -len(each.slots)):
            by_prefix[each.prefix].append(each)
        most = self._sizes.table_tokens
        for alike in by_prefix.values():
            table, width = alike[:1], len(alike[0].slots)
            for each in alike[1:]:
                size = (len(table) + 1) * width
                if size > most or (size > _SMALL_TABLE * most and len(each.slots) < 0.6 * width):
                    yield table
                    table, width = [], len(each.slots)
                table.append(each)
            yield table


def _forward(
    model: Any, cache: KVCache, parts: list[Prefill | Decode], columns: list[list[int]], last: int
) -> torch.Tensor:
    """The logits of the last few tokens, given all the tokens, their positions and their slots."""
    tokens, positions, slots = torch.from_numpy(np.array(columns, np.int64)).to(model.device)
    logits: torch.Tensor = model(
        input_ids=tokens[None],
        position_ids=positions[None],
        use_cache=False,
        logits_to_keep=max(last, 1),
        layout=Layout(cache, parts, slots),
    ).logits
    return logits[0, :last]


def _cache_tokens(model: Any, cache_gb: float | None) -> int:
    """How many tokens the cache holds: as asked, or as many as free memory allows."""
    probe, part = KVCache(1), Prefill(np.zeros(1, np.int64), 1, model.device)
    _forward(model, probe, [part], [[0], [0], [0]], 0)
    size = sum(each.nbytes for layer in probe.layers.values() for each in layer)
    if cache_gb:
        return int(cache_gb * 2**30 / size)
    if model.device.type == "cuda":
        return min(int(_CACHE_SHARE * torch.cuda.mem_get_info(model.device)[0] / size), 2**21)
    return min(free_memory() // 3 // size, _CPU_CACHE_TOKENS)
