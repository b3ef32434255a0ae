"""Which arm leads, whether that is real, which to use, and the warnings that limit all three."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from msgspec.structs import replace

from kurabe.analysis.inference import Inference, few_groups, reverse, too_few
from kurabe.analysis.summary import ArmSummary, Comparison, FrontierPoint, Recommendation, Summary
from kurabe.analysis.tally import ArmTally
from kurabe.analysis.wording import listing, mentions, percent
from kurabe.core.run import RunInfo
from kurabe.core.scale import FRACTION, Scale
from kurabe.core.text import counted
from kurabe.scoring.base import SUBJECT_MEAN
from kurabe.scoring.measures import PASSES
from kurabe.stats.anytime import group_means
from kurabe.stats.exact import ALPHA, mcnemar, round_up
from kurabe.stats.scores import Scores

# The least difference in cost that matters: this share, and for time these seconds more.
_COST_SHARE, _COST_SECONDS = 0.05, 0.002
_CEILING = 0.9
_MANY_UNANSWERED = 0.2
_UNEVEN = {each.name for each in (SUBJECT_MEAN, *PASSES)}
"""Metrics in which an error can weigh more than its share of the attempts."""


class Ranking:
    """The order of the arms without noise, by score and by cost, and the sentences that say so."""

    def __init__(
        self,
        summary: Summary,
        scores: Mapping[int, Scores],
        tallies: Sequence[ArmTally],
        inference: Inference,
    ) -> None:
        self._summary, self._by_case, self._tallies = summary, scores, tallies
        self._inference, self._scale = inference, summary.scale()
        self._names = mentions(summary.arms)
        self._scores = {
            index: self._scale.merit(estimate.value)
            for index in scores
            if (estimate := summary.arms[index].metrics.get(summary.metric))
        }
        """From 0 for the worst possible to 1 for the best."""
        spends = {index: summary.arms[index].spend_per_case for index in self._scores}
        self._calls = {index: spend.calls for index, spend in spends.items() if spend}
        self.priced = all(spend and spend.dollars is not None for spend in spends.values())
        """Whether every arm's cost is known in dollars."""
        self._unscored = [index for index in scores if index not in self._scores]
        self._pairs: dict[tuple[int, int], Comparison] = {}
        """Their differences are gains: positive where b did better."""
        for pair in map(self._as_gain, summary.comparisons):
            self._pairs[pair.a, pair.b], self._pairs[pair.b, pair.a] = pair, reverse(pair)
        self._alive = [index for index in self._scores if not summary.arms[index].eliminated]
        self._ended = summary.race.ended if summary.race else None
        self.leader = max(self._alive, key=self._standing, default=None)

    @property
    def winner(self) -> int | None:
        """The leader, if every other arm is shown to be behind it or was dropped by a race."""
        if self.leader is None or len(self._scores) < 2 or self._unscored:
            return None
        in_doubt = self._rivals(self.leader, beaten=False) or self._could_overtake(self.leader)
        return None if in_doubt else self.leader

    def verdict(self) -> list[str]:
        """Who is really ahead, who cannot be told apart, and how many cases would decide."""
        if self.leader is None:
            return ["No case was scored, so there is no verdict."]
        name = self._names[self.leader]
        if len(self._scores) == 1:
            return [self._alone(self.leader)]
        if not self._rivals(self.leader, beaten=False) and (
            rivals := self._could_overtake(self.leader)
        ):
            cases = counted(self._pairs[rivals[0], self.leader].cases, "case")
            return [
                f"{name} is ahead of {self._names[rivals[0]]} on the {cases} that both have a "
                "score for, but there is no winner yet.",
                "Enough results are missing to reverse that lead.",
            ]
        if self._ended == "within margin" and len(self._alive) > 1:
            close = listing([self._names[index] for index in self._alive])
            margin = self._gap(self._summary.margin)
            return [f"The race showed {close} to be within {margin} of each other."]
        if len(self._alive) == 1 and self._ended != "winner":
            return [f"{name} is the only arm left in the race that has a score."]
        if len(self._alive) == 1:
            cases = counted(self._summary.arms[self.leader].cases, "case")
            return [
                f"{name} won the race after {cases}.",
                "The chance that a race drops the best arm is under 5%.",
            ]
        if not self._rivals(self.leader, beaten=False):
            return self._ahead(self.leader)
        return self._undecided(self.leader)

    def frontier(self) -> list[FrontierPoint]:
        """Each arm's cost and score, cheapest first; empty unless every arm's cost is known."""
        placed = {index: (level, -self._scores[index]) for index, level in self._levels.items()}
        return [
            FrontierPoint(
                index,
                self._cost(index),
                self._summary.arms[index].metrics[self._summary.metric].value,
                not any(
                    c <= cost and s <= loss and (c, s) != (cost, loss) for c, s in placed.values()
                ),
            )
            for index, (cost, loss) in placed.items()
        ]

    def recommend(self) -> Recommendation | None:
        """The cheapest arm shown to be within the margin of the best, or else the leader."""
        if self.leader is None or len(self._scores) < 2:
            return None
        by_cost = [arm for arm in self._levels if arm in self._alive]
        margin, scale = self._gap(self._summary.margin), self._scale
        if not any(self._scores.values()):
            worst = "0%" if scale.percent and scale.higher_is_better else "the worst possible"
            return Recommendation(self.leader, False, f"Undecided: every arm scored {worst}.")
        near = filter(self._is_near_best, by_cost or [self.leader])
        if (arm := next(near, None)) is not None:
            close = f"shown to be within {margin} of the best"
            if arm == self.leader and not self._rivals(arm, beaten=False):
                why = "it won the race" if self._ended == "winner" else "it is shown to be the best"
            elif cheapest := self._cheapest(arm, list(near)):
                why = f"it is the {cheapest} of the arms {close}"
            else:
                why = f"it leads, and is {close}" if arm == self.leader else f"it is {close}"
            among = ", of the arms that have a score" if self._unscored else ""
            return Recommendation(arm, True, f"Use {self._summary.arms[arm].name}: {why}{among}.")
        arm, *tied = [
            arm
            for arm in by_cost or self._alive
            if arm == self.leader or self._pairs[arm, self.leader].difference == 0
        ]
        which = "shares the lead" if tied else "leads"
        if arm != self.leader:  # The verdict speaks of the leader, so say how the two relate.
            which += f" with {self._names[self.leader]}"
        if cheapest := self._cheapest(arm, tied):
            which = f"is the {cheapest} of the arms that share the lead"
        sentence = (
            f"Undecided: no arm is shown to be within {margin} of the best. "
            f"If you must choose now, {self._names[arm]} {which}."
        )
        return Recommendation(arm, False, sentence)

    def _is_near_best(self, arm: int) -> bool:
        """A non-inferiority test against each rival, which missing results could not overturn."""
        margin, scores = self._inference.margin, self._by_case
        if self._could_overtake(arm, by=margin / self._scale.width):
            return False
        if self._ended == "within margin":
            return True
        # Bonferroni's correction, one-sided: any arm but the best could pass by luck.
        alpha = 2 * ALPHA / max(len(self._alive) - 1, 1)

        def widened(rival: int) -> Comparison:
            pair = self._inference.compare(rival, arm, scores[rival], scores[arm], alpha)
            return self._as_gain(pair)

        return all(
            self._pairs[rival, arm].low > -margin
            and (alpha >= ALPHA or widened(rival).low > -margin)
            for rival in self._rivals(arm, beaten=False)
        )

    def _as_gain(self, pair: Comparison) -> Comparison:
        if self._scale.higher_is_better:
            return pair
        gain = pair.difference and -pair.difference
        return replace(pair, difference=gain, low=-pair.high, high=-pair.low)

    def _gap(self, gap: float) -> str:
        """The size of a gap. One that is not in points says what it is in."""
        return self._scale.size(gap) + f" in {self._summary.metric}" * (not self._scale.percent)

    def _could_overtake(self, arm: int, by: float = 0.0) -> list[int]:
        """The rivals that would lead by `by` if every missing result went their way.

        This is Manski's worst-case bound. Errors, and cases not yet run, are not missing at random:
        an application may crash on just the cases that it would get wrong.
        """
        worst = merit_bounds(self._summary, arm)[0]
        return [
            rival
            for rival in self._scores
            if rival != arm
            and (self._missing(arm) or self._missing(rival))
            and merit_bounds(self._summary, rival)[1] >= worst + by
        ]

    def _missing(self, index: int) -> float:
        return missing_share(self._summary, index)

    def _cheapest(self, arm: int, others: Sequence[int]) -> str | None:
        """The word for an arm that is shown to cost less than each of some others."""
        if not others or not self._levels or not all(self._costs_more(o, arm) for o in others):
            return None
        return "cheapest" if self.priced else "fastest"

    @cached_property
    def _levels(self) -> dict[int, int]:
        """Each arm's rank by cost, in order. It rises only where an arm is shown to cost more."""
        calls, models = self._calls, [arm.model for arm in self._summary.arms]
        if len(calls) < max(len(self._scores), 2):
            return {}
        if not self.priced and any(self._tallies[arm].spend.untimed for arm in calls):
            return {}
        by_cost = sorted(calls, key=self._cost)
        levels, first = {by_cost[0]: 0}, by_cost[0]
        for arm in by_cost[1:]:
            rises = self._costs_more(arm, first)
            levels[arm] = levels[first] + rises
            first = arm if rises else first
        order = sorted(levels, key=lambda i: (levels[i], -self._scores[i], calls[i], models[i], i))
        return {arm: levels[arm] for arm in order}

    def _cost(self, arm: int) -> float:
        spend = self._summary.arms[arm].spend_per_case
        assert spend is not None
        return (spend.dollars if self.priced else spend.seconds) or 0.0

    def _costs_more(self, arm: int, other: int) -> bool:
        """Whether an arm costs enough more to matter, on average and by a paired sign test."""

        def exceeds(a: Any, b: Any) -> Any:
            return a > b * (1 + _COST_SHARE) + (0.0 if self.priced else _COST_SECONDS)

        if not exceeds(self._cost(arm), self._cost(other)):
            return False
        pair = self._tallies[arm], self._tallies[other]
        met, *shared = np.intersect1d(pair[0].positions, pair[1].positions, return_indices=True)
        own, theirs = (
            np.asarray(tally.dollars if self.priced else tally.seconds)[cases]
            for tally, cases in zip(pair, shared, strict=True)
        )
        if (groups := self._inference.groups) is not None:
            known = np.isfinite(own + theirs)
            own, theirs = (group_means(x[known], groups[met[known]], 1)[0] for x in (own, theirs))
        more, less = int(exceeds(own, theirs).sum()), int(exceeds(theirs, own).sum())
        if not self.priced and self._calls[arm] <= self._calls[other]:
            # Warming up slows an arm's first few cases, so it must be slower on most of them.
            less = int(np.isfinite(own + theirs).sum()) - more
        return more > less and mcnemar(more, less) < ALPHA

    def _standing(self, arm: int) -> tuple[int, int, float]:
        # Arms may have different cases, so paired results come before the raw score.
        pairs = [self._pairs[rival, arm] for rival in self._alive if rival != arm]
        return (
            -sum(pair.verdict == "worse" for pair in pairs),
            -sum((pair.difference or 0) < -1e-12 for pair in pairs),
            self._scores[arm],
        )

    def _rivals(self, arm: int, *, beaten: bool) -> list[int]:
        """The other arms still in that it did, or did not, beat; the nearest first."""
        rivals = [
            rival
            for rival in self._alive
            if rival != arm and (self._pairs[rival, arm].verdict == "better") == beaten
        ]
        return sorted(rivals, key=lambda rival: self._pairs[rival, arm].difference or 0)

    def _alone(self, arm: int) -> str:
        score = self._summary.arms[arm].metrics[self._summary.metric]
        amount, metric = self._scale.amount, self._summary.metric
        sentence = f"{self._names[arm]} scored {amount(score.value)}"
        if self._scale != FRACTION:
            sentence = f"{self._names[arm]} has {metric} {amount(score.value)}"
        sentence += f" on {counted(score.cases, 'case')}"
        if self._summary.groups:
            sentence += (
                f" in {counted(self._inference.units(self._by_case[arm]).max() + 1, 'group')}"
            )
        if score.low is not None and score.high is not None:
            sentence += f" (95% interval {amount(score.low)} to {amount(score.high)})"
        return sentence + ("; no other arm has a score to compare." if self._unscored else ".")

    def _ahead(self, leader: int) -> list[str]:
        beaten = self._rivals(leader, beaten=True)
        pair = self._pairs[beaten[0], leader]
        name, nearest = self._names[leader], self._names[beaten[0]]
        low, high = map(self._scale.signed, (pair.low, pair.high))
        lead = f"by {self._gap(pair.difference or 0)} (95% interval {low} to {high})"
        if len(beaten) == 1:
            return [f"{name} is really ahead of {nearest}, {lead}."]
        others = "every other arm with a score" if self._unscored else "every other arm"
        if len(self._alive) < len(self._scores):
            others = "every other arm still in the race"
        return [f"{name} is really ahead of {others}.", f"It leads the nearest, {nearest}, {lead}."]

    def _undecided(self, leader: int) -> list[str]:
        close, beaten = self._rivals(leader, beaten=False), self._rivals(leader, beaten=True)
        beaten = [rival for rival in beaten if rival not in self._could_overtake(leader)]
        first = f"{self._names[leader]} "
        if beaten:
            first += f"is really ahead of {listing([self._names[i] for i in beaten])}, but "
        first += f"cannot be told apart from {listing([self._names[i] for i in close], word='or')}."
        pair = self._pairs[close[0], leader]
        if pair.groups and too_few(pair.groups):
            return [first, f"They were compared on only {counted(pair.groups, 'group')}."]
        if pair.cases_needed is None or pair.gap is None:
            return [first, f"It shares no scored case with {self._names[close[0]]}."]
        rival = self._names[close[0]]
        seen = pair.gap == abs(pair.difference or 0)
        goal = (
            f"decide its lead of {self._gap(pair.gap)} over {rival}"
            if seen
            else f"find a gap of {self._gap(pair.gap)} between it and {rival}"
        )
        needed = f"about {pair.cases_needed:,} cases in all"
        if pair.groups:
            groups = round_up(pair.cases_needed * pair.groups / pair.cases)
            needed += f", in {groups:,} groups like these,"
        return [first, f"Undecided is not equal: it would take {needed} to {goal}."]


def missing_share(summary: Summary, index: int) -> float:
    """The share of an arm's planned attempts that have no score. A race plans only what ran."""
    arm = summary.arms[index]
    ran = 1.0 if summary.race else arm.cases / max(summary.cases, arm.cases)
    errors = arm.counts["error"] / sum(arm.counts.values())
    if summary.metric in _UNEVEN and arm.error_range:
        errors = arm.error_range[1] - arm.error_range[0]
    return 1 - ran * (1 - errors)


def merit_bounds(summary: Summary, index: int) -> tuple[float, float]:
    """An arm's `Scale.merit` if all of its missing results were wrong, and if all were right."""
    arm, scale = summary.arms[index], summary.scale()
    missing = missing_share(summary, index)
    worst = scale.merit(arm.metrics[summary.metric].value) * (1 - missing)
    # One case can move a correlation by much more than its share.
    ends = [worst, worst + missing, *map(scale.merit, arm.error_range or ())]
    return (ends[0], ends[1]) if scale.percent else (min(ends), max(ends))


def warnings(summary: Summary, info: RunInfo) -> Iterator[str]:
    """A sentence for each thing that limits the verdict, the gravest first."""
    yield from _unfinished(summary, info)
    if summary.groups and too_few(summary.groups):
        yield few_groups(summary.groups)
    named = list(zip(mentions(summary.arms), summary.arms, strict=True))
    for name, arm in named:
        if arm.counts["error"]:
            yield _errors(name, arm, summary.metric, summary.scale())
    if summary.groups and any(arm.votes or arm.parts for arm in summary.arms):
        yield "The parts of votes and fallbacks are not counted by group, so have no intervals."
    ranked = [(name, arm) for name, arm in named if summary.metric in arm.metrics and not arm.noise]
    for name, arm in ranked:
        yield from _unanswered(name, arm)
    lowest = min((arm.metrics[summary.metric].value for _, arm in ranked), default=0)
    if len(ranked) > 1 and lowest >= _CEILING and summary.scale() == FRACTION:
        yield (
            f"Every arm is near the ceiling, at {percent(lowest)} or more, so few of these cases "
            "can tell arms apart. Harder cases would show more."
        )
    weak = [
        name
        for name, arm in ranked
        if arm.against_baseline and arm.against_baseline.verdict != "better" and not arm.eliminated
    ]
    if summary.baseline and weak:
        who = f"{listing(weak)} {'is' if len(weak) == 1 else 'are'} not"
        if len(weak) == len(ranked) > 1:
            who = "No arm is"
        yield f"{who} shown to beat the baseline ({summary.baseline.name})."


def race_notes(summary: Summary, *, running: bool) -> Iterator[str]:
    """What a race dropped and saved, and how to read its figures."""
    if (race := summary.race) is None:
        return
    names = mentions(summary.arms)
    for drop in race.drops:
        loser, winner = names[drop.arm], names[drop.beaten_by]
        yield f"{loser} was dropped after {counted(drop.after_cases, 'case')}, beaten by {winner}."
    ran, grid = sum(arm.cases for arm in summary.arms), summary.cases * len(summary.arms)
    if ran < grid and (race.ended or not running):
        yield f"The race ran {ran:,} of the full grid's {grid:,} arm-and-case pairs."
    if race.ended is None and running:
        yield "The race has reached no decision so far."
    elif race.ended is None:
        yield f"It stopped after {counted(race.cases, 'case')}, before reaching a decision."
    yield "Intervals and p-values are anytime-valid: wider, but true after stopping early."


def _unfinished(summary: Summary, info: RunInfo) -> Iterator[str]:
    if info.stopped and info.state != "complete":
        yield info.stopped
    if info.waiting and info.state != "complete":
        yield info.waiting
    fewest = min((arm.cases for arm in summary.arms), default=info.cases)
    if info.race is None and fewest < info.cases:
        most = max(arm.cases for arm in summary.arms)
        ran = f"{fewest:,}" if fewest == most else f"{fewest:,} to {most:,}"
        yield f"The run is not complete: these scores rest on {ran} of {info.cases:,} cases."


def _errors(name: str, arm: ArmSummary, metric: str, scale: Scale) -> str:
    errors, attempts = arm.counts["error"], sum(arm.counts.values())
    sentence = f"{name} had {counted(errors, 'error')} in {counted(attempts, 'attempt')}"
    if errors == attempts:
        sentence += ", so it has no score."
    elif arm.error_range:
        low, high = map(scale.amount, arm.error_range)
        sentence += f". Errors are not scored; they could put its {metric} at {low} to {high}."
    else:
        sentence += ". Errors are not scored."
    return sentence + _cause(arm, "error")


def _unanswered(name: str, arm: ArmSummary) -> Iterator[str]:
    failures = {each: arm.counts[each] for each in ("unreadable", "truncated", "unfinished")}
    share = sum(failures.values()) / (sum(failures.values()) + arm.counts["answered"])
    if share >= _MANY_UNANSWERED:
        cause = _cause(arm, max(failures, key=failures.__getitem__))
        yield f"{name} gave no answer in {percent(share)} of its attempts.{cause}"


def _cause(arm: ArmSummary, status: str) -> str:
    for cause in arm.causes:
        if cause.startswith(f"{status}: "):
            return f" For example: {cause.removeprefix(f'{status}: ').rstrip('.')}."
    return ""
