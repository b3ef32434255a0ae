"""What is kept of a search for a better prompt."""

from typing import Literal

from msgspec import Struct

Change = Literal["instruction", "examples", "strategy"]


class Trial(Struct, frozen=True):
    """One candidate, and how it did against its parent. The start is number 0."""

    number: int
    parent: int
    changed: Change
    edit: list[str]
    """The lines that it lost, after "- ", and those that it gained, after "+ "."""
    accepted: bool
    """It became the best so far."""
    why: str
    cases: int = 0
    """The search cases on which it raced its parent."""
    wins: int = 0
    losses: int = 0


class SearchLog(Struct, kw_only=True):
    """A search, whose run has two arms: the start, and the best found."""

    instruction: str = ""
    """The recommended arm's. Until the check has run, that of the best so far."""
    kept: bool | None = None
    """Whether the best found is recommended over the start; None until the check has run."""
    calls: int = 0
    """To the model, stored or sent, with retries and the check."""
    proposals: int = 0
    """How often the proposer was asked."""
    judge_calls: int = 0
    proposer: str | None = None
    search_cases: int = 0
    best: int = 0
    """The number of the best candidate found."""
    instructions: tuple[str, str] = ("", "")
    """The start's and the best's."""
    diff: list[str] = []
    """From the start to the best: each line after "- ", "+ " or, if it stayed, two spaces."""
    ended: str = ""
    """Why no more candidates were tried; empty until then."""
    candidates: list[Trial] = []
    warnings: list[str] = []
