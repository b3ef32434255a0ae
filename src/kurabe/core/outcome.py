"""What a strategy returns."""

from typing import Any, Literal, get_args

from msgspec import Struct

Status = Literal["answered", "unreadable", "truncated", "unfinished", "error"]
STATUSES: tuple[Status, ...] = get_args(Status)
ConfidenceSource = Literal["self-reported", "vote", "logprob"]


class Excerpt(Struct, frozen=True):
    """The words of a reply, at `start:end`, that its answer was read from, and by which rule."""

    rule: str
    start: int
    end: int


class Outcome(Struct, frozen=True, omit_defaults=True):
    """One attempt's result. A failure has no answer; a failed call raises instead."""

    status: Status
    answer: Any = None
    output: str = ""
    """The raw reply that the answer was read from."""
    confidence: float | None = None
    confidence_source: ConfidenceSource | None = None
    reason: str = ""
    """The model's own explanation."""
    cause: str = ""
    """Why there is no answer."""
    formatted: bool | float | None = None
    """Whether the reply kept the format asked for, if one was; for a vote, the share that did."""
    children: tuple["Outcome", ...] = ()
    """A vote's samples or a fallback's parts, in order."""
    strategy: str = ""
    """The expression of the strategy that made it; filled in on the way out."""
    review: bool = False
    """Set by a `Predictor` when there is no answer, or its confidence is under the threshold."""
    context: tuple[Any, ...] | None = None
    """The passages that an application reported."""
    tool_calls: tuple[dict[str, Any], ...] | None = None
    """Each call's `name`, `args` and any `result`, in order. None if they are not known."""
    conversation: tuple[dict[str, str], ...] = ()
    """For a case with `turns`, each `role` and `content` before the last reply."""
    read_from: Excerpt | None = None
    """The part of `output` that gave the answer, where the task's reader says."""
