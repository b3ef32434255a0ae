"""Comparing formulas in a worker process, which can be ended from any thread."""

import atexit
import json
import os
import subprocess
import sys
import threading
from collections.abc import Hashable
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from kurabe.core.errors import missing_extra
from kurabe.reading.formulas import without_unit

SECONDS = 5.0
"""The processor time that one comparison may take."""
_CLOCK_SECONDS = 30.0
"""The limit where the system does not count processor time, as on Windows."""
_START_SECONDS = 120.0
_MOST_CHARS = 1000
_MOST_DEPTH = 30


class TooHard(Exception):
    """A formula is past a limit. That is the answer's doing, so it counts as wrong."""


class _Worker:
    """Starts the process when it is needed, and again after it was ended."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None

    def ask(self, *texts: str) -> Any:
        """The process's answer, or None if it ran out of time or memory."""
        with self._lock:
            try:
                if self._process is None or self._process.poll() is not None:
                    self._start()
                line = self._exchange(json.dumps(texts) + "\n", _CLOCK_SECONDS)
            except BaseException:  # Else the next request would get this one's reply.
                self.close()
                raise
            if not line:
                self.close()
            return json.loads(line or "null")

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            with suppress(OSError, ValueError):
                process.communicate()

    def _start(self) -> None:
        self.close()
        script = Path(__file__).with_name("worker.py")
        self._process = subprocess.Popen(
            [sys.executable, "-P", str(script), str(SECONDS)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            env={**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        )
        if not self._exchange("", _START_SECONDS):
            raise missing_extra("Math-Verify did not start. The math task", "math")

    def _exchange(self, request: str, seconds: float) -> str:
        process = self._process
        assert process and process.stdin and process.stdout
        timer = threading.Timer(seconds, process.kill)
        timer.daemon = True
        timer.start()
        try:
            process.stdin.write(request)
            process.stdin.flush()
            return str(process.stdout.readline())
        except OSError:
            return ""
        finally:
            timer.cancel()


@lru_cache(maxsize=1)
def _worker(process_id: int) -> _Worker:
    """This process's own worker: a fork must not share its parent's pipes."""
    require_library()
    worker = _Worker()
    atexit.register(worker.close)
    return worker


def require_library() -> None:
    if find_spec("math_verify") is None:
        raise missing_extra("The math task", "math")


def past_limits(latex: str) -> str:
    """Why a formula is refused unread, or ""."""
    if len(latex) > _MOST_CHARS:
        return f"has over {_MOST_CHARS:,} characters"
    depth = 0
    for character in latex:
        depth += (character in "{([") - (character in "})]")
        if depth > _MOST_DEPTH:
            return f"nests over {_MOST_DEPTH} deep"
    return ""


def equivalent(expected: str, given: str) -> bool:
    """Whether an answer equals the expected one. Raises `TooHard` past a limit."""
    if fault := past_limits(given):
        raise TooHard(fault)
    if (same := _ask(without_unit(expected), without_unit(given))) is None:
        raise TooHard(f"could not be compared within {SECONDS:g} s")
    return bool(same)


def fingerprint(latex: str) -> Hashable:
    """Equal for equivalent formulas. One that is past a limit equals only itself."""
    return (None if past_limits(latex) else _ask(without_unit(latex))) or latex


@lru_cache(maxsize=20_000)
def _ask(*texts: str) -> Any:
    return _worker(os.getpid()).ask(*texts)
