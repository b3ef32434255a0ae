"""Timing the same prompts through kurabe, transformers' `pipeline` and a bare engine loop.

The prompts are those that `kurabe run` stored. Needs the `torch` extra.
"""

import random
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from tokenizers import Tokenizer

from kurabe.core.request import Completion, Request, Usage
from kurabe.models.base import ModelSettings
from kurabe.models.local.architecture import Shape
from kurabe.models.local.checkpoint import Checkpoint
from kurabe.models.local.embedded import Pipeline, token_bytes
from kurabe.models.local.model import EmbeddedModel
from kurabe.models.local.prompts import Prompter
from kurabe.models.local.runtime import ov
from kurabe.models.local.worker import Job
from kurabe.store.store import Store

Calls = list[tuple[Request, Usage]]
KURABE_TELLING_WHEN_LOADED = """
import sys, time
from kurabe.cli import main
from kurabe.models.local.model import LocalModel

async def open_and_tell(model, load=LocalModel.open):
    await load(model)
    print("LOADED", time.time(), file=sys.stderr)

LocalModel.open = open_and_tell
main()
"""


@dataclass
class Timing:
    start_up: float
    work: float


def tokens_of(calls: Calls) -> tuple[int, int]:
    return sum(usage.input for _, usage in calls), sum(usage.output for _, usage in calls)


def through_kurabe(model: str, data: Path, strategy: str, cases: int) -> tuple[Timing, Calls]:
    timing, calls = timed_run(
        *(data / "test.jsonl", "--train", data / "train.jsonl", "--labels", "negative,positive"),
        *("-m", f"hf:{model}", "--engine", "openvino", "-s", strategy, "-n", cases),
    )
    return timing, [(request, reply.usage) for request, reply in calls if reply.usage]


def timed_run(*arguments: object) -> tuple[Timing, list[tuple[Request, Completion]]]:
    """Start-up lasts until the model is loaded, and the work from then until the command exits."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", KURABE_TELLING_WHEN_LOADED, "run", *arguments]
        began = time.time()
        done = subprocess.run(
            [*map(str, command), "--store", folder], capture_output=True, text=True
        )
        ended = time.time()
        if done.returncode or not (told := re.search(r"LOADED ([\d.]+)", done.stderr)):
            sys.exit(done.stderr)
        with Store(folder) as store:
            keys = [key for (key,) in store.database.rows("SELECT key FROM calls ORDER BY key")]
            stored = map(store.call, keys)
            calls = [(request, reply) for request, reply in stored if reply]
    loaded = float(told[1])
    return Timing(loaded - began, ended - loaded), calls


def through_bare_loop(name: str, calls: Calls) -> Timing:
    """Send the shared prefix, then each prompt that repeats, then everything at once."""
    began = time.perf_counter()
    model = EmbeddedModel(name, ModelSettings(), Checkpoint(name))
    prompter, shape = Prompter(model.checkpoint, model.settings), Shape.of(model.checkpoint.config)
    vocabulary = token_bytes(Tokenizer.from_str(prompter.tokenizer.source), shape.vocabulary)
    ends = prompter.end_tokens
    pipeline = Pipeline(model.converted(ends[0]), shape, {}, vocabulary, ends)

    def run(jobs: list[Job]) -> None:
        handles = [pipeline.generate(job) for job in jobs]
        while pipeline.native.has_non_finished_requests():
            pipeline.native.step()
        del handles  # A request is dropped with its handle, so they are kept until now.

    # The loop has no stop strings, so each reply is held to the length that it had in kurabe.
    jobs = [replace(prompter.job(0, call)[0], max_tokens=usage.output) for call, usage in calls]
    prompts = [tuple(job.prompt) for job in jobs]
    prefixes = {tuple(job.prompt[: job.shared // 32 * 32]) for job in jobs} - {()}
    repeated = {prompt for prompt in prompts if prompts.count(prompt) > 1}
    loaded = time.perf_counter()
    for stage in (prefixes, repeated):
        run([Job(0, list(prompt), max_tokens=1) for prompt in stage])
    run(jobs)
    return Timing(loaded - began, time.perf_counter() - loaded)


class Clock:
    """A streamer, which transformers gives the prompt and then each new token."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, _tokens: Any) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        pass


def through_pipeline(name: str, calls: Calls, sample: int) -> Timing:
    """Time a sample one call at a time, and scale reading and writing up by their tokens.

    Sampled replies vary so much in length that scaling by calls would be mostly noise.
    """
    began = time.perf_counter()
    import transformers

    log: Any = transformers.logging
    log.set_verbosity_error()
    log.disable_progress_bar()
    # Emulated bfloat16 is several times slower than float32, which would flatter kurabe.
    native = "BF16" in ov.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    folder, dtype = str(Checkpoint(name).folder), "auto" if native else "float32"
    generate = transformers.pipeline("text-generation", folder, device="cpu", dtype=dtype)
    generate("Good.", max_new_tokens=2)
    loaded = time.perf_counter()
    reading = writing = 0.0
    chosen = random.Random(0).sample(calls, min(sample, len(calls)))
    later_tokens = 0
    for request, _ in chosen:
        sampling: dict[str, Any] = {"do_sample": False}
        if request.temperature:
            sampling = {"do_sample": True, "temperature": request.temperature, "top_k": 0}
        transformers.set_seed(request.seed or 0)
        turns = [{"role": message.role, "content": message.content} for message in request.messages]
        clock, asked = Clock(), time.perf_counter()
        generate(turns, max_new_tokens=request.max_tokens, streamer=clock, **sampling)
        reading += clock.times[1] - asked
        writing += clock.times[-1] - clock.times[1]
        later_tokens += len(clock.times) - 2
    read, written = tokens_of(calls)
    work = reading * read / tokens_of(chosen)[0]
    work += writing * (written - len(calls)) / max(1, later_tokens)
    return Timing(loaded - began, work)
