"""The transformers engine: waiting jobs are taken in batches that share a prefix."""

import copy
import inspect
import sys
import time
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Self

import torch
import transformers
from tokenizers import Tokenizer
from transformers.modeling_outputs import BaseModelOutput

from kurabe.core.errors import KurabeError
from kurabe.models.local.worker import Job, Load, Result, reached_stop

_GATHER_SECONDS = 0.02
"""How long an idle engine waits for more jobs to batch with its first."""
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
        self.logits = torch.empty(1, 0)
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
        self.logits = output.logits[:, -1].float().cpu()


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


class _Row:
    """A reply being written, or a candidate being scored."""

    def __init__(self, job: Job, forced: list[int]) -> None:
        self.job = job
        self.forced = forced
        self.tokens: list[int] = []
        self.logprob = 0.0
        self.seconds = 0.0
        self.done = False
        self.random = torch.Generator().manual_seed(job.seed)

    def choose(self, logprobs: torch.Tensor) -> None:
        if self.forced:
            token = self.forced[len(self.tokens)]
        elif self.job.temperature:
            weights = torch.softmax(logprobs.double() / self.job.temperature, dim=0)
            token = int(torch.multinomial(weights, 1, generator=self.random))
        else:
            token = int(logprobs.argmax())
        self.tokens.append(token)
        self.logprob += float(logprobs[token])


class TorchEngine:
    """Runs one batch at a time. A row leaves it, and its job is answered, as soon as it ends."""

    def __init__(self, network: Network, load: Load) -> None:
        self._network = network
        self._end_tokens = load.end_tokens
        self._batch_size: int = load.options["batch_size"]
        self._decode = Tokenizer.from_str(load.tokenizer).decode
        self._waiting: dict[int, Job] = {}
        self._rows: dict[int, list[_Row]] = {}
        self._cached = 0
        self._steps: Iterator[list[_Row]] = iter(())
        self._gathered = False

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._rows)

    def add(self, job: Job) -> None:
        self._waiting[job.id] = job

    def cancel(self, job_id: int) -> None:
        self._waiting.pop(job_id, None)
        for row in self._rows.pop(job_id, ()):
            row.done = True

    def step(self) -> list[Result]:
        if not self._rows:
            self._gathered = not self._gathered and bool(self._waiting)
            if self._gathered or not self._waiting:
                time.sleep(_GATHER_SECONDS)
                return []
            self._steps = self._run(self._take())
        began = time.perf_counter()
        try:
            worked = next(self._steps)
        except torch.OutOfMemoryError as error:
            raise KurabeError("out of memory. Lower the option batch_size.") from error
        share = (time.perf_counter() - began) / len(worked)
        for row in worked:
            row.seconds += share
        finished = [job for job, rows in self._rows.items() if all(row.done for row in rows)]
        return [self._result(self._rows.pop(job)) for job in finished]

    def _take(self) -> list[Job]:
        """The oldest job, and those with its prefix that are nearest to it in length."""
        first = next(iter(self._waiting.values()))
        prefix = first.prompt[: first.shared]
        alike = [job for job in self._waiting.values() if job.prompt[: job.shared] == prefix]
        alike.sort(key=lambda job: abs(len(job.prompt) - len(first.prompt)))
        jobs: list[Job] = []
        for job in alike[: self._batch_size]:
            longest = max(len(job.prompt), len(first.prompt))
            if jobs and (len(jobs) + 1) * longest > self._batch_size * _TOKENS_A_ROW:
                break
            jobs.append(self._waiting.pop(job.id))
            self._rows[job.id] = [_Row(job, forced) for forced in job.candidates or [[]]]
        return jobs

    def _run(self, jobs: list[Job]) -> Iterator[list[_Row]]:
        """After each pass through the model, yields the rows that it served."""
        rows = [row for job in jobs for row in self._rows[job.id]]
        prompts = list(dict.fromkeys(tuple(job.prompt) for job in jobs))
        start, self._cached = self._network.start(
            [list(prompt) for prompt in prompts],
            min(jobs[0].shared, min(map(len, prompts)) - 1),
            max(job.max_tokens for job in jobs),
        )
        places = [prompts.index(tuple(row.job.prompt)) for row in rows]
        self._extend(rows, places, start)
        yield rows
        going = [(row, place) for row, place in zip(rows, places, strict=True) if not row.done]
        for first in range(0, len(going), self._batch_size):
            rows, places = map(list, zip(*going[first : first + self._batch_size], strict=True))
            batch = start.select(places, keep=first + self._batch_size < len(going))
            while alive := [place for place, row in enumerate(rows) if not row.done]:
                if len(alive) < len(rows):
                    rows, batch = [rows[place] for place in alive], batch.select(alive)
                batch.advance([row.tokens[-1] for row in rows])
                self._extend(rows, list(range(len(rows))), batch)
                yield rows

    def _extend(self, rows: list[_Row], places: list[int], batch: Batch) -> None:
        if batch.logits.isnan().any():
            raise KurabeError("the model's output is not a number. Try the option dtype=float32.")
        logprobs = torch.log_softmax(batch.logits, dim=1)
        for row, place in zip(rows, places, strict=True):
            row.choose(logprobs[place])
            row.done = len(row.tokens) >= (len(row.forced) or row.job.max_tokens) or (
                not row.forced
                and (
                    row.tokens[-1] in self._end_tokens
                    or reached_stop(row.tokens, row.job, self._decode)
                )
            )

    def _result(self, rows: list[_Row]) -> Result:
        job = rows[0].job
        seconds = sum(row.seconds for row in rows)
        logprobs = tuple(row.logprob for row in rows if row.forced)
        return Result(job.id, [] if logprobs else rows[0].tokens, logprobs, self._cached, seconds)


def load(load: Load) -> TorchEngine:
    """Load the weights onto the chosen device."""
    library: Any = transformers
    library.logging.set_verbosity_error()
    if not sys.stderr.isatty():
        library.logging.disable_progress_bar()
    if load.options["threads"]:
        torch.set_num_threads(load.options["threads"])
    torch.set_grad_enabled(False)
    config = load.config
    if config.get("model_type") not in library.CONFIG_MAPPING:
        raise KurabeError(
            f"transformers {library.__version__} has no architecture"
            f" {config.get('model_type')!r}, and kurabe never runs a model's own code."
        )
    seq2seq = config.get("is_encoder_decoder")
    loader = library.AutoModelForSeq2SeqLM if seq2seq else library.AutoModelForCausalLM
    model, report = loader.from_pretrained(
        load.folder, dtype=load.options["dtype"], trust_remote_code=False, output_loading_info=True
    )
    if missing := sorted(report["missing_keys"]):
        raise KurabeError(f"its weights lack {missing[0]!r}, so it cannot write text.")
    network = Network(model.to(load.options["device"]).eval())
    if network.cache_name is None:
        raise KurabeError(f"the {config['model_type']!r} architecture has no KV cache to run with.")
    return TorchEngine(network, load)
