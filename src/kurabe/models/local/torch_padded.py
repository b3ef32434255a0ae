"""Padded batches on transformers' own attention, for the models that cannot be packed."""

import copy
import inspect
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Self

import torch
from transformers.modeling_outputs import BaseModelOutput

from kurabe.core.errors import KurabeError
from kurabe.models.local.torch_rows import Pass, Row

_BATCH_SIZE, _CUDA_BATCH_SIZE = 16, 64
_TOKENS_A_ROW = 1024
"""Longer prompts make a batch smaller, to bound its memory."""
_PREFIXES_KEPT = 8
_CACHE_NAMES = ("cache", "past_key_values")
"""transformers renamed the argument in the course of version 5."""
_WINDOW_FIELDS = ("sliding_window", "window_size", "attention_chunk_size")


class Batch:
    """A decoder's rows that advance together, padded on the left, with their KV cache."""

    def __init__(self, network: "Network") -> None:
        self._network = network
        self._cache: Any = None
        self._mask = network.tensor([[]])
        self.logits = torch.empty(1, 0, device=network.model.device)
        """Each row's scores for its next token."""

    def prefill(self, rows: list[list[int]]) -> None:
        width = max(map(len, rows))
        tokens = self._network.tensor([[0] * (width - len(row)) + row for row in rows])
        mask = self._network.tensor([[0] * (width - len(row)) + [1] * len(row) for row in rows])
        self._mask = torch.cat([self._mask, mask], dim=1)
        positions = (self._mask.cumsum(dim=1) - 1).clamp(min=0)
        self._run(input_ids=tokens, position_ids=positions[:, -width:])

    def advance(self, tokens: list[int]) -> None:
        """Decode one step, given each row's latest token."""
        self.prefill([[token] for token in tokens])

    def select(self, rows: list[int], *, keep: bool = False) -> Self:
        """These rows, which may repeat. Unless `keep`, this batch cannot be used again."""
        chosen = copy.copy(self)
        indices = self._network.tensor(rows)
        if self._cache is not None:
            chosen._cache = copy.deepcopy(self._cache) if keep else self._cache
            chosen._cache.reorder_cache(indices)
        chosen._mask = self._mask[indices]
        chosen.logits = self.logits[rows]
        return chosen

    def _run(self, **inputs: Any) -> None:
        inputs[str(self._network.cache_name)] = self._cache
        output = self._network.forward(attention_mask=self._mask, **inputs)
        self._cache = next(output[name] for name in _CACHE_NAMES if name in output)
        self.logits = output.logits[:, -1]


class _Seq2SeqBatch(Batch):
    """An encoder-decoder's rows. Its encoder is bidirectional, so no prefix can be shared."""

    def __init__(self, network: "Network", prompts: list[list[int]]) -> None:
        super().__init__(network)
        width = max(map(len, prompts))
        tokens = network.tensor([row + [0] * (width - len(row)) for row in prompts])
        self._mask = network.tensor([[1] * len(row) + [0] * (width - len(row)) for row in prompts])
        self._encoded = network.model.get_encoder()(input_ids=tokens, attention_mask=self._mask)[0]
        self.advance([network.model.generation_config.decoder_start_token_id] * len(prompts))

    def select(self, rows: list[int], *, keep: bool = False) -> Self:
        chosen = super().select(rows, keep=keep)
        chosen._encoded = self._encoded[rows]
        return chosen

    def advance(self, tokens: list[int]) -> None:
        self._run(
            decoder_input_ids=self._network.tensor(tokens)[:, None],
            encoder_outputs=BaseModelOutput(last_hidden_state=self._encoded),
        )


class Network:
    """Starts batches on a model, and keeps the KV caches of recent shared prefixes."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self._accepted = set(inspect.signature(model.forward).parameters)
        self.cache_name = next((name for name in _CACHE_NAMES if name in self._accepted), None)
        self._prefilled = lru_cache(_PREFIXES_KEPT)(self._prefill)
        config = model.config.get_text_config()
        windows = [size for field in _WINDOW_FIELDS if (size := getattr(config, field, None))]
        self._local_window = min(windows, default=float("inf"))
        kinds = set(getattr(config, "layer_types", None) or ())
        self._skips_padding = "position_ids" in self._accepted and not (
            kinds - {"full_attention", "sliding_attention"} or getattr(model, "_is_stateful", False)
        )

    def start(self, prompts: list[list[int]], shared: int, longest_reply: int) -> tuple[Batch, int]:
        """Prefill the prompts. Also returns how many tokens of each were taken from the cache."""
        if self.model.config.is_encoder_decoder:
            return _Seq2SeqBatch(self, prompts), 0
        # After a shared prefix, padding stands in mid-sequence. A sliding window would count it.
        lengths = set(map(len, prompts))
        if len(lengths) > 1 and (
            not self._skips_padding or max(lengths) + longest_reply > self._local_window
        ):
            shared = 0
        hits = self._prefilled.cache_info().hits
        batch = self._prefilled(tuple(prompts[0][:shared])).select([0] * len(prompts), keep=True)
        batch.prefill([prompt[shared:] for prompt in prompts])
        return batch, shared if self._prefilled.cache_info().hits > hits else 0

    def forward(self, **inputs: Any) -> Any:
        wanted = {"logits_to_keep": 1, "use_cache": True, **inputs}
        return self.model(**{name: wanted[name] for name in wanted.keys() & self._accepted})

    def tensor(self, values: Any) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.long, device=self.model.device)

    def _prefill(self, prefix: tuple[int, ...]) -> Batch:
        batch = Batch(self)
        if prefix:
            batch.prefill([list(prefix)])
        return batch


class PaddedDecoder:
    """Runs one batch at a time. A row leaves it as soon as it ends."""

    def __init__(self, model: Any, batch_size: int | None) -> None:
        self._network = Network(model)
        if self._network.cache_name is None:
            raise KurabeError(
                f"the {model.config.model_type!r} architecture has no KV cache to run with."
            )
        usual = _CUDA_BATCH_SIZE if model.device.type == "cuda" else _BATCH_SIZE
        self._batch_size = batch_size or usual
        self._waiting: list[list[Row]] = []
        self._taken: list[list[Row]] = []
        self._passes: Iterator[Pass] = iter(())

    def add(self, rows: list[Row]) -> None:
        self._waiting.append(rows)

    def step(self) -> Pass | None:
        try:
            if found := next(self._passes, None):
                return found
            self._waiting = [rows for rows in self._waiting if not all(row.done for row in rows)]
            if self._waiting:
                self._passes = self._run(self._take())
                return next(self._passes)
        except torch.OutOfMemoryError:
            self._back_off()
        return None

    def _back_off(self) -> None:
        """Start the batch's unfinished rows again, fewer at a time."""
        if self._batch_size == 1:
            raise KurabeError("out of memory, even for one prompt. Use a smaller model.")
        self._batch_size //= 2
        for row in (row for rows in self._taken for row in rows if not row.done):
            row.tokens, row.logprob, row.random = [], 0.0, None
            if row.matcher:
                row.matcher.reset()
        self._waiting[:0] = self._taken

    def _take(self) -> list[Row]:
        """The rows of the oldest job, and of those with its prefix that are nearest in length."""
        first = self._waiting[0][0].job
        prefix = first.prompt[: first.shared]
        alike = [r for r in self._waiting if r[0].job.prompt[: r[0].job.shared] == prefix]
        alike.sort(key=lambda rows: abs(len(rows[0].job.prompt) - len(first.prompt)))
        self._taken = []
        for rows in alike[: self._batch_size]:
            longest = max(len(rows[0].job.prompt), len(first.prompt))
            if self._taken and (len(self._taken) + 1) * longest > self._batch_size * _TOKENS_A_ROW:
                break
            self._taken.append(rows)
            self._waiting.remove(rows)
        return [row for rows in self._taken for row in rows if not row.done]

    def _run(self, rows: list[Row]) -> Iterator[Pass]:
        prompts = list(dict.fromkeys(tuple(row.job.prompt) for row in rows))
        start, cached = self._network.start(
            [list(prompt) for prompt in prompts],
            min(rows[0].job.shared, min(map(len, prompts)) - 1),
            max(row.limit for row in rows),
        )
        places = [prompts.index(tuple(row.job.prompt)) for row in rows]
        for row in rows:
            row.cached = cached
        yield Pass(rows, start.logits[places], dict.fromkeys(rows, 1))
        going = [(row, place) for row, place in zip(rows, places, strict=True) if not row.done]
        for first in range(0, len(going), self._batch_size):
            rows, places = map(list, zip(*going[first : first + self._batch_size], strict=True))
            batch = start.select(places, keep=first + self._batch_size < len(going))
            while alive := [place for place, row in enumerate(rows) if not row.done]:
                if len(alive) < len(rows):
                    rows, batch = [rows[place] for place in alive], batch.select(alive)
                batch.advance([row.tokens[-1] for row in rows])
                yield Pass(rows, batch.logits, dict.fromkeys(rows, 1))
