"""An engine in a process of its own, and the jobs and results that pass to and from it.

OpenVINO holds the interpreter lock for a whole step, so in a thread it would starve the event
loop. A process also ends at once on Ctrl-C, gives back all its memory, cannot print into our
stdout, and leaves us alive to explain if it crashes.
"""

import asyncio
import importlib
import logging
import os
import re
import signal
import subprocess
import sys
import sysconfig
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, BinaryIO, Protocol, Self, TextIO

import msgspec
from msgspec import Struct

from kurabe.core.errors import KurabeError
from kurabe.core.usercode import describe
from kurabe.models.base import SourceError
from kurabe.models.plain import first_stop

ENGINE = -1
"""The id of a result that is about the engine itself: it has loaded, or it has failed."""
_OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


class Job(Struct, frozen=True, omit_defaults=True, tag=True):
    """A prompt to continue or, when there are candidates, to score them after."""

    id: int
    prompt: list[int]
    shared: int = 0
    """How many leading tokens other prompts have too."""
    max_tokens: int = 0
    temperature: float = 0.0
    seed: int = 0
    stop: tuple[str, ...] = ()
    until: str | None = None
    schema: str | None = None
    pattern: str | None = None
    candidates: list[list[int]] = []
    continues: bool = False
    """The reply goes on from the user's own text, so a space that begins it must be kept."""
    thinking: str | None = None
    """None unless the model may think first. Else the opening tag, if the prompt has written it."""

    def end_of(self, reply: str) -> int | None:
        """Where the first stop string begins. Those in a thinking model's thoughts do not count."""
        if self.thinking is None:
            return min((reply.find(stop) for stop in self.stop if stop in reply), default=None)
        end = first_stop(self.thinking + reply, self.stop)
        return None if end is None else end - len(self.thinking)


class Cancel(Struct, frozen=True, tag=True):
    """Stop working on a job."""

    id: int


class Result(Struct, frozen=True, omit_defaults=True):
    """A finished job."""

    id: int
    tokens: list[int] = []
    """The reply, with the end token if it got that far."""
    logprobs: tuple[float, ...] = ()
    cached: int = 0
    """Prompt tokens that were not computed again."""
    seconds: float = 0.0
    error: str = ""
    abandoned: bool = False
    """The error is the engine's and not the job's, so another try may work."""


class Load(Struct, frozen=True):
    """The first message to an engine's process: what to load."""

    engine: str
    """The module whose `load` makes the engine."""
    folder: str
    config: dict[str, Any]
    tokenizer: str
    """The text of tokenizer.json."""
    end_tokens: list[int]
    window: int
    options: dict[str, Any]


def reached_stop(tokens: Sequence[int], job: Job, decode: Callable[[list[int]], str]) -> bool:
    """Whether the newest token has completed a stop string, or a match of `until`."""
    if job.until and re.search(job.until, decode(list(tokens))):
        return True
    if not (stop := job.stop):
        return False
    # A token has at least one byte. One more is decoded since a leading space may be dropped.
    reach = max(len(text.encode()) for text in stop) + 1
    tail = decode(list(tokens[-reach:]))
    if not any(text in tail for text in stop):
        return False
    return job.thinking is None or job.end_of(decode(list(tokens))) is not None


class Engine(Protocol):
    """Batches the jobs that it is given. Each `step` is about one forward pass."""

    @property
    def busy(self) -> bool: ...

    def add(self, job: Job) -> None: ...

    def cancel(self, job_id: int) -> None: ...

    def step(self) -> list[Result]: ...


class EngineProcess:
    """The parent's side, which speaks JSON lines with `main`. Any event loop may use it."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._failure = ""
        self._waiting: dict[int, Future[Result]] = {}
        self._outbox: SimpleQueue[Load | Job | Cancel | None] = SimpleQueue()
        # Our import path may begin with a user's folder, which must not hide the standard library.
        path = os.pathsep.join(filter(None, [sysconfig.get_path("stdlib"), *sys.path]))
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import main; main()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _OFFLINE | {"PYTHONPATH": path},
            start_new_session=True,  # Ctrl-C is for us to act on.
        )
        # Threads, because not every event loop can watch a subprocess (a notebook's on Windows).
        for work in (self._write, self._read):
            threading.Thread(target=work, daemon=True).start()

    @classmethod
    async def start(cls, name: str, load: Load) -> Self:
        """Start a process, and wait for it to load the model."""
        process = cls(name)
        try:
            await process.run(load)
        except BaseException:
            process.stop()
            raise
        return process

    async def run(self, message: Load | Job) -> Result:
        """Send a message and wait for its result. Raises `SourceError` if the engine has failed."""
        number = message.id if isinstance(message, Job) else ENGINE
        future = self._waiting[number] = Future()
        try:
            if self._failure:  # Read after joining `_waiting`, so that no failure is missed.
                raise SourceError(self._failure)
            self._outbox.put(message)
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            self._outbox.put(Cancel(number))
            raise
        finally:
            del self._waiting[number]

    def stop(self) -> None:
        self._fail(f"{self._name} was closed.")
        self._outbox.put(None)
        self._process.kill()
        self._process.wait()

    def _write(self) -> None:
        assert self._process.stdin is not None
        with suppress(OSError), self._process.stdin as pipe:  # `_read` reports a dead process.
            while (message := self._outbox.get()) is not None:
                pipe.write(msgspec.json.encode(message) + b"\n")
                pipe.flush()

    def _read(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as pipe:
            for line in pipe:
                if not line.startswith(b"{"):
                    # A line of the child's log. We print it, as we may be drawing on the terminal.
                    print(line.decode().rstrip(), file=sys.stderr)
                elif line.endswith(b"\n"):
                    self._receive(msgspec.json.decode(line, type=Result))
        code = self._process.wait()
        cause = "was killed, perhaps for want of memory" if code == -9 else f"died ({code})"
        self._fail(f"The engine of {self._name} {cause}.")

    def _receive(self, message: Result) -> None:
        if message.id == ENGINE and message.error:
            self._fail(f"{self._name}: {message.error}")
        elif future := self._waiting.get(message.id):
            with suppress(InvalidStateError):  # It may just have been cancelled.
                future.set_result(message)

    def _fail(self, message: str) -> None:
        self._failure = self._failure or message
        for future in list(self._waiting.values()):
            with suppress(InvalidStateError):
                future.set_exception(SourceError(self._failure))


def main() -> None:
    """The child's program: load an engine, then step it while it has jobs."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Windows, Ctrl-C reaches children too.
    out = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)  # Native libraries print to stdout.
    log = logging.getLogger("kurabe")
    log.addHandler(logging.StreamHandler(out))
    log.setLevel(logging.INFO)
    jobs = os.fdopen(0, "rb", buffering=1 << 20)
    inbox: SimpleQueue[Job | Cancel] = SimpleQueue()
    try:
        load = msgspec.json.decode(jobs.readline(), type=Load)
        threading.Thread(target=_listen, args=(jobs, inbox), daemon=True).start()
        engine: Engine = importlib.import_module(load.engine).load(load)
        _send(out, [Result(ENGINE)])
        while True:
            while not (engine.busy and inbox.empty()):
                if isinstance(message := inbox.get(), Job):
                    engine.add(message)
                else:
                    engine.cancel(message.id)
            _send(out, engine.step())
    except KurabeError as error:
        _send(out, [Result(ENGINE, error=str(error))])
    except Exception as error:
        cause = " ".join(describe(error).split())
        _send(out, [Result(ENGINE, error=f"the engine failed: {cause}")])
    finally:
        sys.stderr.flush()
        os._exit(1)


def _listen(jobs: BinaryIO, inbox: SimpleQueue[Job | Cancel]) -> None:
    decode = msgspec.json.Decoder(Job | Cancel).decode
    try:
        for line in jobs:
            inbox.put(decode(line))
    finally:
        os._exit(0)  # The parent has gone, even if by kill -9.


def _send(out: TextIO, results: list[Result]) -> None:
    out.buffer.write(msgspec.json.Encoder().encode_lines(results))
    out.flush()
