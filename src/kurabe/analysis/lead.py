"""Which arm leads by comparisons other than a run's usual ones: pairwise or corrected."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kurabe.analysis.inference import reverse
from kurabe.analysis.summary import Comparison, Recommendation, Summary
from kurabe.analysis.verdict import missing_share
from kurabe.analysis.wording import listing, mentions, points, signed


class Lead(NamedTuple):
    """The arm that measured best."""

    arm: int
    won: bool
    """It is shown to be ahead of every other."""
    sentence: str

    def adopt(self, summary: Summary) -> None:
        """Make it the run's leader and recommendation."""
        summary.leader, summary.winner = self.arm, self.arm if self.won else None
        advice = f"Use {summary.arms[self.arm].name}: it is shown to be the best."
        if not self.won:
            leads = f"{mentions(summary.arms)[self.arm]} leads"
            advice = f"Undecided: no arm is shown to be the best. If you must choose now, {leads}."
        summary.recommendation = Recommendation(self.arm, self.won, advice)


def find_lead(summary: Summary, scores: Mapping[int, float], pairs: Sequence[Comparison]) -> Lead:
    """The leader among the arms that have `scores`, of which not every two need have met."""
    names, met = mentions(summary.arms), {arm: facing(arm, pairs) for arm in scores}

    def standing(arm: int) -> tuple[int, float]:
        return -sum(pair.verdict == "worse" for pair in met[arm].values()), scores[arm]

    def beats(rival: int) -> bool:
        # Results are not missing at random, so the lead must outlast their worst case.
        missing = missing_share(summary, rival) + missing_share(summary, leader)
        return against[rival].verdict == "better" and (against[rival].difference or 0) > missing

    against = met[leader := max(scores, key=standing)]
    rivals = [
        i for i, a in enumerate(summary.arms) if i != leader and not (a.noise or a.eliminated)
    ]
    beaten = [rival for rival in against if beats(rival)]
    groups = (
        ("is really ahead of", beaten, "and"),
        ("cannot be told apart from", [rival for rival in against if rival not in beaten], "or"),
        ("was not compared with", [rival for rival in rivals if rival not in against], "or"),
    )
    first, *others = (
        f"{verb} {listing([names[arm] for arm in arms], word=word)}"
        for verb, arms, word in groups
        if arms
    )
    sentence = f"{names[leader]} {first}" + f", but {' and '.join(others)}" * bool(others)
    if len(against) == 1 and not others:
        (pair,) = against.values()
        gap = pair.difference or 0
        sentence += f", by {points(gap)} (" if beaten else f" (difference {signed(gap)}, "
        sentence += f"95% interval {signed(pair.low)} to {signed(pair.high)})"
    return Lead(leader, set(beaten) >= set(rivals), f"{sentence}.")


def facing(arm: int, pairs: Sequence[Comparison]) -> dict[int, Comparison]:
    """An arm's comparisons, each said of it, by the other arm."""
    own = (pair if pair.b == arm else reverse(pair) for pair in pairs if arm in (pair.a, pair.b))
    return {pair.a: pair for pair in own}
