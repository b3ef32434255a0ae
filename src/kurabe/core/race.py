"""What a race decided, as it is stored with its run."""

from typing import Literal

from msgspec import Struct

Ending = Literal["winner", "within margin"]


class Drop(Struct, frozen=True):
    """An arm leaving a race."""

    arm: int
    beaten_by: int
    after_cases: int


class Standing(Struct, frozen=True):
    """Where an arm is in a race."""

    arm: int
    cases: int
    """How many it has a score for."""
    score: float | None
    alive: bool
    danger: float
    """How near it is to being dropped, from 0 to 1."""


class Checkpoint(Struct, frozen=True):
    """Each arm's mean score after some cases; None once it is out, or before it has one."""

    cases: int
    scores: tuple[float | None, ...]


class RaceLog(Struct, frozen=True):
    """The state of a race after some number of cases."""

    margin: float
    cases: int
    drops: tuple[Drop, ...] = ()
    ended: Ending | None = None
    """None while it could go on, given more cases or budget."""
    course: tuple[Checkpoint, ...] = ()
    """Thinned for a chart. Every drop and the latest case have a checkpoint."""
    largest_group: int = 1
    """The cases in the largest group. A group's bet is scaled by its size against this."""
