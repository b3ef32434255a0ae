"""The messages between a local model and its engine. Prompts and replies are token ids."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct

ENGINE = -1
"""The id of a result that is about the engine itself: it has loaded, or it has failed."""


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
    return any(text in tail for text in stop)
