"""The embedded engine: OpenVINO GenAI's continuous batching, driven one step at a time."""

import json
import re
import time
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from tokenizers import Tokenizer

from kurabe.core.errors import KurabeError
from kurabe.models.local.architecture import Shape
from kurabe.models.local.jobs import Job, Load, Result, reached_stop
from kurabe.models.local.pipeline import STEP_TOKENS, Pipeline
from kurabe.models.local.runtime import genai
from kurabe.models.local.schedule import BLOCK, Schedule, Sequence
from kurabe.models.local.vocabulary import token_bytes

_MOST_RUNNING = 64


def load(load: Load) -> "EmbeddedEngine":
    """Convert the model if that has not been done, and load it."""
    source, converted = Path(load.folder), Path(load.options["converted"])
    shape = Shape.of(json.loads((source / "config.json").read_bytes()))
    tokenizer = Tokenizer.from_str(load.tokenizer)
    vocabulary = token_bytes(tokenizer, shape.vocabulary)
    if not converted.exists():
        from kurabe.models.local.convert import convert

        convert(source, converted, vocabulary, load.end_tokens[0])
    pipeline = Pipeline(converted, shape, load.options, vocabulary, load.end_tokens)
    return EmbeddedEngine(pipeline, tokenizer)


class _Call(Sequence):
    """One request to the pipeline: a job's reply, or some tokens of one of its candidates."""

    def __init__(self, job: Job, candidate: int = 0, start: int = 0, end: int = 0) -> None:
        tokens = job.candidates[candidate] if job.candidates else []
        self.forced = tokens[start:end]
        super().__init__(job.prompt + tokens[:start], len(self.forced) or job.max_tokens)
        self.job = job
        self.candidate = candidate
        self.start = start
        self.tokens: list[int] = []
        self.logprobs: list[float] = []


class EmbeddedEngine:
    """Generates replies, and scores candidates by forcing the model to write each one.

    OpenVINO's log-probabilities of prompt tokens are wrong when the prefix cache is on. Those of
    generated tokens are right, and are taken before any constraint is applied.
    """

    def __init__(self, pipeline: Pipeline, tokenizer: Tokenizer) -> None:
        self.pipeline = pipeline
        self._decode = tokenizer.decode
        self._schedule: Schedule[_Call] = Schedule(
            cache_blocks=pipeline.cache_blocks, step_tokens=STEP_TOKENS, most_running=_MOST_RUNNING
        )
        self._calls: dict[int, list[_Call]] = {}
        self._unfinished: dict[int, int] = {}
        self._handles: dict[_Call, Any] = {}
        self._results: list[Result] = []
        self._faults: dict[tuple[str | None, str | None], str] = {}
        """Why a schema or pattern does not compile."""

    @property
    def busy(self) -> bool:
        return bool(self._calls or self._handles or self._results)

    def add(self, job: Job) -> None:
        calls = [_Call(job, index, 0, len(tokens)) for index, tokens in enumerate(job.candidates)]
        calls = calls or [_Call(job)]
        room = self.pipeline.cache_blocks
        if fault := self._faults.get((job.schema, job.pattern)):
            self._fail(job, fault)
        elif max(len(call.blocks) + call.own_blocks for call in calls) >= room:
            self._fail(
                job,
                f"{len(job.prompt):,} tokens and a reply do not fit the KV cache of"
                f" {room * BLOCK:,}; raise the option cache_gb",
            )
        else:
            self._calls[job.id], self._unfinished[job.id] = [], 0
            for call in calls:
                self._queue(call)

    def cancel(self, job_id: int) -> None:
        self._unfinished.pop(job_id, None)
        for call in self._calls.pop(job_id, ()):
            # Stopped in mid-prompt, it would leave a block in the cache that is not all computed.
            if call.tokens or call not in self._handles:
                self._release(call)

    def step(self) -> list[Result]:
        began = time.perf_counter()
        if self.pipeline.cluttered and not self._handles:
            self._reload()
        for call in () if self.pipeline.cluttered else self._schedule.admit():
            if call.forced:
                self._handles[call] = self.pipeline.force(call.prompt, call.forced)
            else:
                self._handles[call] = self.pipeline.generate(call.job)
        if self.pipeline.native.has_non_finished_requests():
            try:
                self.pipeline.native.step()
                self._schedule.charge(time.perf_counter() - began)
            except RuntimeError:
                if not self._drop_bad_constraints():
                    raise
        for call, handle in list(self._handles.items()):
            if call in self._handles:
                self._collect(call, handle)
        results, self._results = self._results, []
        return results

    def _reload(self) -> None:
        self.pipeline.reload()
        self._schedule.forget_cache()

    def _queue(self, call: _Call) -> None:
        self._calls[call.job.id].append(call)
        self._unfinished[call.job.id] += 1
        self._schedule.add(call)

    def _release(self, call: _Call) -> None:
        self._schedule.remove(call)
        handle = self._handles.pop(call, None)
        if handle is not None and handle.get_status() == genai.GenerationStatus.RUNNING:
            handle.stop()

    def _fail(self, job: Job, cause: str, *, abandoned: bool = False) -> None:
        self.cancel(job.id)
        self._results.append(Result(job.id, error=cause, abandoned=abandoned))

    def _collect(self, call: _Call, handle: Any) -> None:
        stopped = False
        while not stopped and handle.can_read():
            self._schedule.prompt_done(call)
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
        elif stopped or status == genai.GenerationStatus.FINISHED:
            self._release(call)
            if call.forced:
                self._force_the_rest(call)
            self._finish(call.job)
        elif status != genai.GenerationStatus.RUNNING:
            self._release(call)
            self._fail(call.job, f"OpenVINO ended the reply with {status.name}", abandoned=True)

    def _force_the_rest(self, call: _Call) -> None:
        """Where the model spelt a candidate with other tokens, score each of ours on its own."""
        pairs = enumerate(zip(call.tokens, call.forced, strict=False))
        kept = next((index for index, (got, want) in pairs if got != want), len(call.tokens))
        if kept == 0 and len(call.forced) == 1:
            raise RuntimeError("OpenVINO did not write the token that it was held to")
        del call.logprobs[kept:]
        for index in range(call.start + kept, call.start + len(call.forced)):
            self._queue(_Call(call.job, call.candidate, index, index + 1))

    def _finish(self, job: Job) -> None:
        self._unfinished[job.id] -= 1
        if self._unfinished[job.id]:
            return
        del self._unfinished[job.id]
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
                self._schedule.add(call)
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
