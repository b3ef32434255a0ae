"""vLLM's `LLMEngine`, driven one step at a time."""

import importlib
import os
import time
import warnings
from collections import defaultdict
from typing import Any

from kurabe.models.local.model import Options
from kurabe.models.local.worker import Job, Load, Result

_MOST_SCORED_TOKENS = 256
"""vLLM's limit on `logprob_token_ids`."""


def load(load: Load) -> "VllmEngine":
    os.environ.update(
        VLLM_NO_USAGE_STATS="1",
        DO_NOT_TRACK="1",
        VLLM_ENABLE_V1_MULTIPROCESSING="0",  # A core in yet another process could outlive us.
        VLLM_WORKER_MULTIPROC_METHOD="spawn",
    )
    os.environ.setdefault("VLLM_HOST_IP", "127.0.0.1")
    os.environ.setdefault("VLLM_LOGGING_LEVEL", "ERROR")
    warnings.simplefilter("ignore")
    vllm = importlib.import_module("vllm")
    options = {
        name: value
        for name, value in load.options.items()
        if value is not None and name not in Options.__struct_fields__
    }
    if options["tensor_parallel_size"] > 1:
        options["distributed_executor_backend"] = "mp"  # Never Ray.
    if importlib.import_module("vllm.platforms").current_platform.is_cpu():
        # There, a seeded request whose prompt is split across steps kills the engine.
        options["enable_chunked_prefill"] = False
    arguments = vllm.EngineArgs(
        model=load.folder,
        language_model_only=True,
        generation_config="vllm",  # Not the model's own top-k or repetition penalty.
        trust_remote_code=False,
        disable_log_stats=True,
        use_tqdm_on_load=False,
        **options,
    )
    return VllmEngine(vllm.LLMEngine.from_engine_args(arguments), load.end_tokens)


class _Running:
    """A job in progress."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.requests: dict[str, tuple[int, ...]] = {}
        """Each request in flight, with the candidate tokens that follow its prompt."""
        self.logprobs: dict[tuple[int, ...], float] = {}
        """The log-probability of the last of some tokens, after the prompt and the others."""
        self.cached: int | None = None
        self.seconds = 0.0


class VllmEngine:
    """Scores candidates with one request for each distinct prefix of a candidate.

    Asking for a prompt's own log-probabilities would bypass the prefix cache.
    """

    def __init__(self, engine: Any, end_tokens: list[int]) -> None:
        self._engine = engine
        self._end_tokens = end_tokens
        self._params = importlib.import_module("vllm.sampling_params")
        self._tokens_input = importlib.import_module("vllm.inputs").tokens_input
        self._refusals = (ValueError, importlib.import_module("vllm.exceptions").VLLMClientError)
        self._work: dict[int, _Running] = {}
        self._results: list[Result] = []

    @property
    def busy(self) -> bool:
        return bool(self._work or self._results)

    def add(self, job: Job) -> None:
        work = self._work[job.id] = _Running(job)
        try:
            for before, settings in _scoring(job) or [((), self._sampling(job))]:
                name = f"{job.id}:{len(work.requests)}"
                params = self._params.SamplingParams(
                    output_kind=self._params.RequestOutputKind.FINAL_ONLY, **settings
                )
                self._engine.add_request(name, self._tokens_input([*job.prompt, *before]), params)
                work.requests[name] = before
        except self._refusals as error:
            self._fail(job, f"vLLM refused the request: {error}")

    def cancel(self, job_id: int) -> None:
        if (work := self._work.pop(job_id, None)) and work.requests:
            self._engine.abort_request(list(work.requests))

    def step(self) -> list[Result]:
        if self._work:
            began = time.perf_counter()
            outputs = self._engine.step()
            share = (time.perf_counter() - began) / len(self._work)
            for work in self._work.values():
                work.seconds += share
            for output in outputs:
                job_id = int(output.request_id.partition(":")[0])
                if output.finished and job_id in self._work:
                    self._collect(self._work[job_id], output)
        results, self._results = self._results, []
        return results

    def _sampling(self, job: Job) -> dict[str, Any]:
        settings: dict[str, Any] = {
            "max_tokens": job.max_tokens,
            "temperature": job.temperature,
            "seed": job.seed if job.temperature else None,
            "stop": list(job.stop) if job.thinking is None else [],  # It would stop in a thought.
            "stop_token_ids": self._end_tokens,
        }
        if job.schema is not None:
            settings["structured_outputs"] = self._params.StructuredOutputsParams(json=job.schema)
        elif job.pattern is not None:
            settings["structured_outputs"] = self._params.StructuredOutputsParams(regex=job.pattern)
        return settings

    def _fail(self, job: Job, cause: str, *, abandoned: bool = False) -> None:
        self.cancel(job.id)
        self._results.append(Result(job.id, error=cause, abandoned=abandoned))

    def _collect(self, work: _Running, output: Any) -> None:
        job, reply = work.job, output.outputs[0]
        before = work.requests.pop(output.request_id)
        if reply.finish_reason not in ("stop", "length"):
            self._fail(job, f"vLLM ended the reply with {reply.finish_reason!r}", abandoned=True)
            return
        cut = reply.finish_reason == "length" and not job.candidates
        if cut and len(reply.token_ids) < job.max_tokens:
            # Memory made the window smaller than the model's, so the model is not at fault.
            size = len(job.prompt) + len(reply.token_ids)
            self._fail(job, f"vLLM had memory for a window of only {size:,} tokens")
            return
        if work.cached is None:
            work.cached = min(output.num_cached_tokens or 0, len(job.prompt))
        if job.candidates:
            work.logprobs |= {(*before, t): v.logprob for t, v in reply.logprobs[0].items()}
        if work.requests:
            return
        del self._work[job.id]
        self._results.append(
            Result(
                job.id,
                [] if job.candidates else list(reply.token_ids),
                logprobs=tuple(
                    sum(work.logprobs[tuple(tokens[: end + 1])] for end in range(len(tokens)))
                    for tokens in job.candidates
                ),
                cached=work.cached,
                seconds=work.seconds,
            )
        )


def _scoring(job: Job) -> list[tuple[tuple[int, ...], dict[str, Any]]]:
    """Each prefix of a candidate, with the settings that score the tokens that can follow it."""
    following: dict[tuple[int, ...], set[int]] = defaultdict(set)
    for tokens in job.candidates:
        for index, token in enumerate(tokens):
            following[tuple(tokens[:index])].add(token)
    requests = []
    for before, wanted in following.items():
        for start in range(0, len(wanted), _MOST_SCORED_TOKENS):
            some = sorted(wanted)[start : start + _MOST_SCORED_TOKENS]
            settings = {"max_tokens": 1, "temperature": 0.0, "logprob_token_ids": some}
            requests.append((before, settings))
    return requests
