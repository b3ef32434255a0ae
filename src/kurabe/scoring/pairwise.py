"""Comparing two replies on a criterion, in both orders."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from kurabe.core.case import Case
from kurabe.core.errors import KurabeError
from kurabe.core.judgement import Judgement, Preference
from kurabe.scoring.base import Mean, Metric, Score, Scorer, ScoringContext
from kurabe.scoring.checks import place_of
from kurabe.scoring.rubrics import Rubric

WIN_RATE = "win_rate"


class WinRate(Scorer):
    """The scorer of a run that has nothing to check but `--pairwise`.

    Every reply starts level with the first arm's, and has its real score once they are compared.
    """

    name = WIN_RATE
    identity = None

    def validate(self, case: Case) -> None:
        if case.checks:
            raise KurabeError(
                f"{place_of(case)}: it has checks, which most cases lack. Give every case a check,"
                " or none."
            )

    async def __call__(self, answer: Any, case: Case, context: ScoringContext) -> Score:
        return Score(0.5)

    def metrics(self) -> Sequence[Metric]:
        return (Mean(WIN_RATE),)


async def compare(
    criterion: Rubric, reply: str, first: str, case: Case, context: ScoringContext
) -> Preference:
    """A reply against the first arm's. An empty one is no reply, and loses to any other."""
    if reply == first or not (reply and first):
        same = "The replies are the same." if reply else "Neither gave a reply."
        why = same if reply == first else "Only one gave a reply."
        settled = Judgement(criterion.source, 0.5 if reply == first else float(bool(reply)), why)
        return Preference(settled, settled, asked=False)
    shown_first = await criterion.choose(reply, first, case, context)
    shown_second = await criterion.choose(first, reply, case, context)
    return Preference(shown_first, replace(shown_second, score=1 - shown_second.score))
