"""The program that an engine's process runs: jobs in on stdin, results out on stdout."""

import importlib
import logging
import os
import signal
import sys
import threading
from collections.abc import Sequence
from queue import SimpleQueue
from typing import BinaryIO, Protocol

import msgspec

from kurabe.core.errors import KurabeError
from kurabe.core.usercode import describe
from kurabe.models.local.jobs import ENGINE, Cancel, Job, Load, Notice, Result


class Engine(Protocol):
    """Batches the jobs that it is given. Each `step` is about one forward pass."""

    @property
    def busy(self) -> bool: ...

    def add(self, job: Job) -> None: ...

    def cancel(self, job_id: int) -> None: ...

    def step(self) -> list[Result]: ...


class _Relay(logging.Handler):
    def __init__(self, out: BinaryIO) -> None:
        super().__init__()
        self._out = out

    def emit(self, record: logging.LogRecord) -> None:
        _send(self._out, [Notice(record.getMessage())])


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Windows, Ctrl-C reaches children too.
    out = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Native libraries print to stdout.
    log = logging.getLogger("kurabe")
    log.addHandler(_Relay(out))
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


def _send(out: BinaryIO, messages: Sequence[Result | Notice]) -> None:
    out.write(msgspec.json.Encoder().encode_lines(messages))
    out.flush()


if __name__ == "__main__":
    main()
