"""What a judge or a person said of one reply."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

JUDGED = "judged:"
"""With a check's name, the key in a record's `detail` of the list of its rubrics' judgements."""
UNGRADED = "ungraded"
"""The count that holds a reply's score on the checks beside a graded rubric."""
PREFERENCE = "preference"
"""The key in a record's `detail` of its `Preference`."""


class Judgement(Struct, frozen=True, omit_defaults=True):
    """One verdict on one rubric."""

    rubric: str
    """As it was filled in for the case."""
    score: float
    """From 0 to 1."""
    reason: str = ""
    scale: tuple[int, int] | None = None
    """The lowest and the highest grade, which score 0 and 1. None for pass or fail."""

    def grade(self, score: float) -> float:
        """A score as a grade on its scale."""
        low, high = self.scale or (0, 1)
        return round(low + score * (high - low), 9)


class Preference(Struct, frozen=True):
    """A reply against the first arm's: 1 for a win, 0 for a loss and 0.5 for a tie."""

    shown_first: Judgement
    shown_second: Judgement
    asked: bool = True
    """False where no judge was needed: the replies were the same, or one was missing."""

    @property
    def consistent(self) -> bool:
        return self.shown_first.score == self.shown_second.score

    @property
    def judgement(self) -> Judgement:
        """The verdict of both orders, or a tie if they differ."""
        if self.consistent:
            return self.shown_first
        return Judgement(self.shown_first.rubric, 0.5, "Its verdict changed with the order.")


class HumanLabel(Struct, frozen=True, array_like=True):
    """A person's score, from 0 to 1, for one of a run's records."""

    position: int
    arm: int
    repeat: int
    score: float


class GivenLabels(Struct, frozen=True):
    """What a run took from `--human-labels`."""

    scores: list[HumanLabel]
    warnings: list[str] = []
    """On the rows that were not used."""


class Judging(Struct, frozen=True):
    """How a run was judged. Scores are comparable only between runs that agree in this."""

    judge: str
    """Its name, with its options or the hash of its code."""
    rubrics: str = ""
    """A hash of the rubrics that hold for every case, and of the pairwise criterion."""
    only_pairwise: bool = False


def preference(detail: Mapping[str, Any]) -> Preference | None:
    """A record's result against the first arm, if it has been compared."""
    return msgspec.convert(detail[PREFERENCE], Preference) if PREFERENCE in detail else None


def judgements(detail: Mapping[str, Any]) -> dict[str, list[Judgement]]:
    """A record's judgements, by the name of their check."""
    return {
        key.removeprefix(JUDGED): msgspec.convert(found, list[Judgement])
        for key, found in detail.items()
        if key.startswith(JUDGED)
    }
