"""The embedded engine: OpenVINO GenAI's continuous batching, driven one step at a time."""

import json
import logging
import math
import re
import time
from collections import defaultdict
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace
from tokenizers import Tokenizer

from kurabe.core.errors import KurabeError
from kurabe.models.local.architecture import Shape
from kurabe.models.local.memory import free_memory
from kurabe.models.local.runtime import genai, ov
from kurabe.models.local.scheduler import BLOCK, Scheduler, Sequence
from kurabe.models.local.worker import Job, Load, Result, reached_stop

_STEP_TOKENS = 512
_QUANTISED_TOGETHER = 32
"""Activations that share a scale. Larger groups are no faster, and change more answers."""
_LONG_SECONDS, _MANY_WAITING = 30.0, 64
"""A run is long if so many calls still wait after so much work."""
_FEWEST_CACHE_TOKENS = 4096
_ENOUGH_CACHE_TOKENS = 64 * 1024
_MOST_PATTERNS = 1000
"""OpenVINO keeps every pattern and grammar it compiles, at about 1 MB each, until a reload."""
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(0x100 + rank): byte for rank, byte in enumerate(sorted({*range(256)} - {*_PRINTABLE}))
}
"""Byte-level tokenizers spell each unprintable byte as a letter from U+0100 on."""
_FALLBACK_BYTE = re.compile("<0x([0-9A-F]{2})>")
_log = logging.getLogger(__name__)


class Pipeline:
    """A converted model in OpenVINO's `ContinuousBatchingPipeline`, which is `native`."""

    def __init__(
        self,
        folder: Path,
        shape: Shape,
        options: dict[str, Any],
        vocabulary: list[bytes],
        end_tokens: list[int],
    ) -> None:
        self._folder = folder
        self._vocabulary = vocabulary
        self._end_tokens = end_tokens
        self._properties = _properties(options)
        self._request_ids = count()
        width = 4 if self._properties["KV_CACHE_PRECISION"] == "f32" else 2
        token_size = 2 * shape.layers * shape.kv_heads * shape.head_size * width
        if options.get("cache_gb"):
            tokens = int(options["cache_gb"] * 2**30 / token_size)
        else:
            spare = free_memory() - 2 * width * shape.parameters
            tokens = max(_FEWEST_CACHE_TOKENS, min(_ENOUGH_CACHE_TOKENS, spare // 3 // token_size))
        self.cache_blocks = max(2, tokens // BLOCK)
        self.reload()

    @property
    def needs_reload(self) -> bool:
        """Whether compiled patterns take so much memory that it should drain and reload."""
        return len(self._patterns) >= _MOST_PATTERNS

    def reload(self) -> None:
        """Start afresh, with an empty cache."""
        self._patterns: set[str] = set()
        config = genai.SchedulerConfig()
        config.enable_prefix_caching = True
        config.max_num_batched_tokens = _STEP_TOKENS
        config.num_kv_blocks = self.cache_blocks
        self.native: Any = None  # Two copies may not fit in memory.
        self.native = genai.ContinuousBatchingPipeline(
            self._folder, config, "CPU", self._properties
        )

    def generate(self, job: Job) -> Any:
        """Ask for the job's reply. Returns a handle from which its tokens are read."""
        config = genai.GenerationConfig(
            max_new_tokens=job.max_tokens, stop_token_ids=set(self._end_tokens)
        )
        if job.temperature > 0:
            config.do_sample = True
            config.temperature = job.temperature
            config.rng_seed = job.seed
        if job.schema is not None:
            config.structured_output_config = genai.StructuredOutputConfig(json_schema=job.schema)
        elif job.pattern is not None:
            self._patterns.add(job.pattern)
            config.structured_output_config = genai.StructuredOutputConfig(regex=job.pattern)
        return self._request(job.prompt, config)

    def force(self, prompt: list[int], tokens: list[int]) -> Any:
        """Make the model write `tokens`, to learn their log-probabilities.

        It is held to their text, and the tokens that could spell it otherwise are banned: a stop
        token cannot come before `min_new_tokens`. A lone token is certain to be written. Of
        several, one may still turn up in another's place.
        """
        config = genai.GenerationConfig(max_new_tokens=len(tokens), logprobs=1)
        config.min_new_tokens = len(tokens) - (tokens[-1] == self._end_tokens[0])
        pieces = [self._vocabulary[token] for token in tokens[: config.min_new_tokens]]
        text = b"".join(pieces).decode(errors="ignore")
        if all(pieces) and "\0" not in text and text.encode() == b"".join(pieces):
            grammar = f"root ::= {json.dumps(text, ensure_ascii=False)}"
            self._patterns.add(grammar)  # Each case may have options of its own.
            config.structured_output_config = genai.StructuredOutputConfig(grammar=grammar)
            config.stop_token_ids = self._other_spellings(pieces) - set(tokens)
        else:  # A special token, NUL, or part of a character, which no grammar can name.
            config.max_new_tokens = config.min_new_tokens = 1
            config.stop_token_ids = set(range(len(self._vocabulary))) - {tokens[0]}
        return self._request(prompt, config)

    def _request(self, prompt: list[int], config: Any) -> Any:
        tokens = ov.Tensor(np.array([prompt], np.int64))
        return self.native.add_request(next(self._request_ids), tokens, config)

    def _other_spellings(self, pieces: list[bytes]) -> set[int]:
        """The tokens with which the same text could go on at the start of any piece."""
        rests = [b"".join(pieces[index:]) for index in range(len(pieces))]
        starts = {rest[:length] for rest in rests for length in range(1, len(rest) + 1)}
        return {token for start in starts for token in self._tokens_of.get(start, ())}

    @cached_property
    def _tokens_of(self) -> dict[bytes, list[int]]:
        tokens = defaultdict(list)
        for token, piece in enumerate(self._vocabulary):
            tokens[piece].append(token)
        return tokens


def _properties(options: dict[str, Any]) -> dict[str, Any]:
    """The cache's precision is always set, since the default is a lossy 8 bits."""
    properties: dict[str, Any]
    if options.get("dtype") == "float32":
        properties = {"INFERENCE_PRECISION_HINT": "f32", "KV_CACHE_PRECISION": "f32"}
    else:
        properties = {"KV_CACHE_PRECISION": "bf16" if _has_bf16() else "f16"}
    if options.get("dtype") == "int8":
        properties["DYNAMIC_QUANTIZATION_GROUP_SIZE"] = _QUANTISED_TOGETHER
    if options.get("threads"):
        properties["INFERENCE_NUM_THREADS"] = options["threads"]
    return properties


def _has_bf16() -> bool:
    return "BF16" in ov.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def _gains_much_by_int8() -> bool:
    """Whether the CPU has fast 8-bit products and no bfloat16. Only Linux says the first."""
    flags = Path("/proc/cpuinfo")
    return not _has_bf16() and flags.exists() and "vnni" in flags.read_text()


class EmbeddedEngine:
    """Generates replies, and scores candidates by forcing the model to write each one.

    OpenVINO's log-probabilities of prompt tokens are wrong when the prefix cache is on. Those of
    generated tokens are right, and are taken before any constraint is applied.
    """

    def __init__(self, pipeline: Pipeline, tokenizer: Tokenizer, *, suggests_int8: bool) -> None:
        self._seconds_to_suggestion = _LONG_SECONDS if suggests_int8 else math.inf
        self.pipeline = pipeline
        self._decode = tokenizer.decode
        self._scheduler = Scheduler(pipeline.cache_blocks, _STEP_TOKENS)
        self._calls: dict[int, list[Sequence]] = {}
        self._handles: dict[Sequence, Any] = {}
        self._results: list[Result] = []
        self._faults: dict[tuple[str | None, str | None], str] = {}
        """Why a schema or pattern does not compile."""

    @property
    def busy(self) -> bool:
        return bool(self._calls or self._handles or self._results)

    def add(self, job: Job) -> None:
        calls = [Sequence(job, index) for index in range(len(job.candidates) or 1)]
        room = self.pipeline.cache_blocks
        if fault := self._faults.get((job.schema, job.pattern)):
            self._fail(job, fault)
        elif max(len(call.blocks) + call.private_blocks for call in calls) >= room:
            self._fail(
                job,
                f"{len(job.prompt):,} tokens and a reply do not fit the KV cache of"
                f" {room * BLOCK:,}; raise the option cache_gb",
            )
        else:
            self._calls[job.id] = calls
            for call in calls:
                self._scheduler.add(call)

    def cancel(self, job_id: int) -> None:
        for call in self._calls.pop(job_id, ()):
            # Stopped during prefill, it would leave a block in the cache that is not all computed.
            if call.tokens or call not in self._handles:
                self._release(call)

    def step(self) -> list[Result]:
        began = time.perf_counter()
        if self.pipeline.needs_reload and not self._handles:
            self._reload()
        for call in () if self.pipeline.needs_reload else self._scheduler.schedule():
            if call.forced:
                self._handles[call] = self.pipeline.force(call.prompt, call.forced)
            else:
                self._handles[call] = self.pipeline.generate(call.job)
        if self.pipeline.native.has_non_finished_requests():
            try:
                self.pipeline.native.step()
                self._scheduler.charge(time.perf_counter() - began)
            except RuntimeError:
                if not self._drop_bad_constraints():
                    raise
        for call, handle in list(self._handles.items()):
            if call in self._handles:
                self._collect(call, handle)
        self._seconds_to_suggestion -= time.perf_counter() - began
        if self._seconds_to_suggestion < 0 and len(self._calls) >= _MANY_WAITING:
            self._seconds_to_suggestion = math.inf
            _log.info(
                "On this CPU, --model-option dtype=int8 would be about 1.8 times as fast. It can"
                " change a few answers, so its calls are stored apart."
            )
        results, self._results = self._results, []
        return results

    def _reload(self) -> None:
        self.pipeline.reload()
        self._scheduler.reset_cache()

    def _release(self, call: Sequence) -> None:
        self._scheduler.remove(call)
        handle = self._handles.pop(call, None)
        if handle is not None and handle.get_status() == genai.GenerationStatus.RUNNING:
            handle.stop()

    def _fail(self, job: Job, cause: str) -> None:
        self.cancel(job.id)
        self._results.append(Result(job.id, error=cause))

    def _collect(self, call: Sequence, handle: Any) -> None:
        stopped = False
        while not stopped and handle.can_read():
            self._scheduler.finish_prefill(call)
            for output in handle.read().values():
                call.tokens += output.generated_ids
                call.logprobs += output.generated_log_probs
            if call.forced:
                stopped = call.tokens != call.forced[: len(call.tokens)]
            else:
                stopped = reached_stop(call.tokens, call.job, self._decode)
        status = handle.get_status()
        if status == genai.GenerationStatus.IGNORED:  # Half-computed blocks may now be cached.
            raise KurabeError("its KV cache ran out. Raise the option cache_gb.")
        if call.job.id not in self._calls:
            if call.tokens:
                self._release(call)
        elif stopped or status != genai.GenerationStatus.RUNNING:
            self._release(call)
            if call.forced:
                self._force_the_rest(call)
            if not any(other in self._scheduler for other in self._calls[call.job.id]):
                self._finish(call.job)

    def _force_the_rest(self, call: Sequence) -> None:
        """Where the model tokenised a candidate differently, force its other tokens one by one."""
        pairs = enumerate(zip(call.tokens, call.forced, strict=False))
        kept = next((index for index, (got, want) in pairs if got != want), len(call.tokens))
        if kept == 0 and len(call.forced) == 1:
            raise RuntimeError("OpenVINO did not write the token that it was held to")
        del call.logprobs[kept:]
        for index in range(call.start + kept, call.start + len(call.forced)):
            single = Sequence(call.job, call.candidate, index, index + 1)
            self._calls[call.job.id].append(single)
            self._scheduler.add(single)

    def _finish(self, job: Job) -> None:
        calls = self._calls.pop(job.id)
        logprobs = [0.0] * len(job.candidates)
        for call in calls if job.candidates else ():
            logprobs[call.candidate] += sum(call.logprobs)
        tokens = [] if job.candidates else calls[0].tokens
        seconds = sum(call.seconds for call in calls)
        self._results.append(Result(job.id, tokens, tuple(logprobs), calls[0].cached, seconds))

    def _drop_bad_constraints(self) -> bool:
        """A constraint that does not compile breaks the pipeline. Find it, and redo the rest."""
        running = list(self._handles)
        suspects = {
            (call.job.schema, call.job.pattern): call.job for call in running if not call.tokens
        }
        suspects.pop((None, None), None)
        for call in running:
            self._release(call)
            call.tokens, call.logprobs = [], []
            if call.job.id in self._calls:
                self._scheduler.add(call)
        if suspects:
            self._reload()
        for constraint, job in suspects.items():
            handle = self.pipeline.generate(replace(job, prompt=job.prompt[:1], max_tokens=1))
            try:
                self.pipeline.native.step()
            except RuntimeError as error:
                cause = re.sub(r".*\.cc:\d+: ", "", " ".join(str(error).split()))
                self._faults[constraint] = f"the engine cannot apply this constraint: {cause}"
                handle.stop()
                self._reload()
        for job in [calls[0].job for calls in self._calls.values()]:
            if fault := self._faults.get((job.schema, job.pattern)):
                self._fail(job, fault)
        return not self._faults.keys().isdisjoint(suspects)


def token_bytes(tokenizer: Tokenizer, size: int) -> list[bytes]:
    """Each token's bytes, by id. Special tokens and unused ids have none."""
    decoder = msgspec.json.decode(tokenizer.to_str(), type=dict[str, msgspec.Raw])["decoder"]
    byte_level = b'"ByteLevel"' in bytes(decoder)
    added = tokenizer.get_added_tokens_decoder()
    table = [b""] * size
    for piece, token in tokenizer.get_vocab().items():
        if token >= size:
            continue
        if token in added:
            table[token] = b"" if added[token].special else piece.encode()
        elif byte_level:
            table[token] = bytes(_BYTE_OF[letter] for letter in piece if letter in _BYTE_OF)
        elif found := _FALLBACK_BYTE.fullmatch(piece):
            table[token] = bytes.fromhex(found[1])
        else:
            table[token] = piece.replace("▁", " ").encode()
    return table


def load(load: Load) -> EmbeddedEngine:
    """Convert the model if that has not been done, and load it."""
    source, converted = Path(load.folder), Path(load.options["converted"])
    shape = Shape.of(load.config)
    tokenizer = Tokenizer.from_str(load.tokenizer)
    vocabulary = token_bytes(tokenizer, shape.vocabulary)
    if not converted.exists():
        from kurabe.models.local.convert import convert

        int8 = load.options["dtype"] == "int8"
        convert(source, load.config, converted, vocabulary, load.end_tokens[0], int8=int8)
    pipeline = Pipeline(converted, shape, load.options, vocabulary, load.end_tokens)
    suggests = load.options["dtype"] == "auto" and _gains_much_by_int8()
    return EmbeddedEngine(pipeline, tokenizer, suggests_int8=suggests)
