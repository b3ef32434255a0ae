"""The transformers engine: loading a model, and turning jobs into rows and rows into results."""

import sys
import time
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer

from kurabe.core.errors import KurabeError
from kurabe.models.local import torch_packed
from kurabe.models.local.torch_padded import PaddedDecoder
from kurabe.models.local.torch_rows import Constraints, Decoder, Row, choose
from kurabe.models.local.worker import Job, Load, Result, reached_stop

_GATHER_SECONDS = 0.02
"""How long an idle engine waits for more jobs to batch with its first."""
_CHOSEN_AT_ONCE = 64
"""Choosing takes several copies of the rows' logits."""


class TorchEngine:
    """A job is answered as soon as its own rows end."""

    def __init__(self, model: Any, load: Load) -> None:
        self.model = model
        size, cache_gb = load.options["batch_size"], load.options["cache_gb"]
        self.decoder: Decoder
        if torch_packed.takes(model):
            self.decoder = torch_packed.PackedDecoder(model, size, cache_gb)
        else:
            self.decoder = PaddedDecoder(model, size)
        self._end_tokens = load.end_tokens
        tokenizer = Tokenizer.from_str(load.tokenizer)
        self._decode = tokenizer.decode
        sizes = model.config.get_text_config().vocab_size, tokenizer.get_vocab_size()
        self._constraints = Constraints(load, max(sizes))
        self._rows: dict[int, list[Row]] = {}
        self._idle = True

    @property
    def busy(self) -> bool:
        return bool(self._rows)

    def add(self, job: Job) -> None:
        rows = self._rows[job.id] = [Row(job, forced) for forced in job.candidates or [[]]]
        try:
            rows[0].matcher = None if job.candidates else self._constraints.matcher(job)
        except ValueError as error:
            rows[0].fail(str(error))
        self.decoder.add(rows)

    def cancel(self, job_id: int) -> None:
        for row in self._rows.pop(job_id, ()):
            row.done = True

    def step(self) -> list[Result]:
        if self._idle:
            self._idle = False
            time.sleep(_GATHER_SECONDS)
            return []
        began = time.perf_counter()
        if made := self.decoder.step():
            for start in range(0, len(made.rows), _CHOSEN_AT_ONCE):
                some = slice(start, start + _CHOSEN_AT_ONCE)
                choose(made.rows[some], made.logits[some])
            share = (time.perf_counter() - began) / sum(made.work.values())
            for row, tokens in made.work.items():
                row.seconds += share * tokens
            for row in made.rows:
                row.done = row.done or self._has_ended(row)
        finished = [job for job, rows in self._rows.items() if all(row.done for row in rows)]
        results = [_result(self._rows.pop(job)) for job in finished]
        self._idle = not self._rows
        return results

    def _has_ended(self, row: Row) -> bool:
        if len(row.tokens) >= row.limit or row.forced:
            return len(row.tokens) >= row.limit
        return row.tokens[-1] in self._end_tokens or reached_stop(row.tokens, row.job, self._decode)


def _result(rows: list[Row]) -> Result:
    first, seconds = rows[0], sum(row.seconds for row in rows)
    if error := next((row.error for row in rows if row.error), ""):
        return Result(first.job.id, error=error)
    logprobs = tuple(row.logprob for row in rows if row.forced)
    return Result(first.job.id, [] if logprobs else first.tokens, logprobs, first.cached, seconds)


def load(load: Load) -> TorchEngine:
    """Load the weights onto the chosen device."""
    library: Any = transformers
    library.logging.set_verbosity_error()
    if not sys.stderr.isatty():
        library.logging.disable_progress_bar()
    if load.options["threads"]:
        torch.set_num_threads(load.options["threads"])
    torch.set_grad_enabled(False)
    # cuDNN's attention plans anew for each length, and lengths change at every step.
    torch.backends.cuda.enable_cudnn_sdp(False)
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
    try:
        return TorchEngine(model.to(load.options["device"]).eval(), load)
    except torch.OutOfMemoryError:
        raise KurabeError(
            f"its {model.get_memory_footprint() / 2**30:.1f} GiB of weights do not fit on"
            f" {load.options['device']}. Use a smaller model or dtype, the option device=cpu, or"
            " vllm: with tensor_parallel_size."
        ) from None
