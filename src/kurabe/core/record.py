"""What is kept of one arm's attempt at one case."""

from typing import Any, Literal

from msgspec import Struct

from kurabe.core.outcome import ConfidenceSource, Excerpt, Status


class Spend(Struct, omit_defaults=True):
    """What some model calls took."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0.0
    dollars: float = 0.0
    """The cost of the priced calls alone; use `cost`."""
    unpriced: int = 0
    """Calls whose price is unknown."""
    uncounted: int = 0
    """Calls whose tokens are unknown."""
    untimed: int = 0
    """Calls whose time is unknown, since they went in a batch."""

    @property
    def cost(self) -> float | None:
        """Dollars, or None when any call's price is unknown."""
        return None if self.unpriced else self.dollars

    def add(self, other: "Spend") -> None:
        self.calls += other.calls
        self.input_tokens += other.input_tokens
        self.output_tokens += other.output_tokens
        self.seconds += other.seconds
        self.dollars += other.dollars
        self.unpriced += other.unpriced
        self.uncounted += other.uncounted
        self.untimed += other.untimed


class Step(Struct, omit_defaults=True):
    """A node of a record's trace."""

    kind: Literal["strategy", "role", "model", "tool", "judge"]
    name: str
    """A strategy's expression, a role such as "planner", a model's name or a tool's."""
    start: float = 0.0
    """Unix time."""
    seconds: float = 0.0
    call: str = ""
    """For a model step, the key of its request and completion in the store."""
    cached: bool = False
    input: str = ""
    """For a tool step, what it was given."""
    output: str = ""
    """For a tool step its result; for a strategy step its answer."""
    status: str = ""
    """A strategy step's outcome, or "error" on a step that failed."""
    note: str = ""
    children: list["Step"] = []
    args: dict[str, Any] | None = None
    """For a tool step, its named arguments; None if the tool is unknown or refused them."""


class Part(Struct, frozen=True, omit_defaults=True):
    """A scored child outcome: one sample of a vote, or one part of a fallback."""

    strategy: str
    status: Status
    answer: Any = None
    score: float | None = None
    confidence: float | None = None
    parts: tuple["Part", ...] = ()


class Record(Struct, frozen=True, omit_defaults=True):
    """One arm, case and repeat. Its trace is stored beside it."""

    case_id: str
    case_hash: str
    position: int
    arm: int
    status: Status
    repeat: int = 0
    tags: dict[str, str] = {}
    answer: Any = None
    expected: Any = None
    score: float | None = None
    """From 0 to 1; None exactly when the status is `error`."""
    counts: dict[str, float] = {}
    """What the task's metrics add up."""
    detail: dict[str, Any] = {}
    """The task's account of the score. `failures`, if present, lists reasons in words."""
    confidence: float | None = None
    confidence_source: ConfidenceSource | None = None
    output: str = ""
    reason: str = ""
    cause: str = ""
    formatted: bool | float | None = None
    """For a vote, the share of its samples that kept the format."""
    parts: tuple[Part, ...] = ()
    spend: Spend | None = None
    """As if the arm ran alone, cached or not; None for replies made elsewhere."""
    judge_spend: Spend | None = None
    group: str = ""
    subject: str = ""
    context: tuple[Any, ...] | None = None
    """This and the next two are as in `Outcome`."""
    tool_calls: tuple[dict[str, Any], ...] | None = None
    conversation: tuple[dict[str, str], ...] = ()
    read_from: Excerpt | None = None
    tool_seconds: float = 0.0

    @property
    def seconds(self) -> float | None:
        """What its model calls and tools took when they were made; None if that is not known."""
        spend = self.spend
        return spend.seconds + self.tool_seconds if spend and not spend.untimed else None
