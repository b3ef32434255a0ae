"""Racing a candidate against the best so far, paired, so that a bad one costs a few calls.

The boundaries are loose on purpose: a mistake here costs a little of the gain, and the claim of
a gain rests on the held-out check alone.
"""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from math import sqrt
from random import Random
from statistics import fmean
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from kurabe.analysis.summarise import compared_scores
from kurabe.core.case import Case, input_text
from kurabe.core.record import Record, Spend
from kurabe.core.run import RunInfo
from kurabe.scoring.base import Metric, is_mean_score
from kurabe.search.candidates import Candidate
from kurabe.search.split import relation_keys
from kurabe.search.trials import OutOfBudget, Trials
from kurabe.stats.scores import Floats, Scores, paired
from kurabe.strategies.asking import Cot, WithExamples
from kurabe.strategies.similarity import SimilarityIndex

BATCH = 8
_FIT_SAMPLE = 24
_MOST_REUSES = 3
# Boundaries on `Lead.z`.
_BEHIND, _WELL_AHEAD, _AHEAD, _WORTH_MORE_COST = -1.0, 2.0, 0.5, 1.25
_COST_THAT_MATTERS = 1.15


class Lead(NamedTuple):
    """How a candidate stands against its parent, on the cases where both have a score."""

    cases: int = 0
    wins: int = 0
    losses: int = 0
    z: float = 0.0
    """The gaps' sum over its standard deviation under no difference, as in McNemar's test."""


class Decision(NamedTuple):
    accepted: bool
    why: str
    lead: Lead = Lead()


class Racer:
    """Chooses the cases of each race, and decides it."""

    def __init__(self, trials: Trials, cases: Sequence[Case], info: RunInfo, calls: int) -> None:
        self._trials, self._cases, self._info = trials, cases, info
        self._random = Random(info.seed)
        self._length = BATCH * max(3, round(0.75 * sqrt(calls) / BATCH))

    def similar(self, case: Case) -> Iterator[Case]:
        """The other search cases, the most similar first."""
        order = self._index.nearest(input_text(case.fields))
        return (self._cases[index] for index in order if self._cases[index] is not case)

    async def race_rewrite(self, child: Candidate, shown: Sequence[Case]) -> Decision:
        """Race an instruction that was written for some failures: on those, like ones, then any."""
        best = self._trials.best
        await self._prepare(child, order := self._order(child))
        await self._trials.run(child, shown)
        fixed = [c for c in shown if _score(child, c) > _score(best, c)]
        if 2 * len(fixed) < len(shown):
            return Decision(False, "It did not fix the failures that it was written for.")
        # The failures were picked for being failures, so they are no evidence of a gain.
        barred = self._barred(child) | {case.position for case in shown}
        near = list(islice((c for c in self.similar(fixed[0]) if c.position not in barred), BATCH))
        await self._run_both(child, near)
        if (lead := self._lead(child, near)).z < 0:
            return Decision(False, "It did worse on cases like those that it fixed.", lead)
        barred |= {case.position for case in near}
        others = [case for case in order if case.position not in barred]
        lead, decision = await self._race(child, near, others[: self._length])
        if decision:
            return decision
        if lead.z > 0 or (lead.z == 0 and not lead.losses):
            return Decision(True, "It fixed its failures, and was not behind at the end.", lead)
        return Decision(False, "It was not ahead at the end.", lead)

    async def race_change(self, child: Candidate) -> Decision:
        """Race other examples or another strategy. Among equals the cheaper wins."""
        order = self._order(child)
        await self._prepare(child, order)
        lead, decision = await self._race(child, [], order[: self._length + 2 * BATCH])
        if decision:
            return decision
        ratio = _cost_ratio(child, self._trials.best)
        if ratio * _COST_THAT_MATTERS < 1 and lead.z >= 0 and lead.cases:
            return Decision(True, "It did as well, and costs less.", lead)
        if ratio > _COST_THAT_MATTERS and 0 <= lead.z < _WORTH_MORE_COST:
            return Decision(False, "It costs more, and was not clearly ahead.", lead)
        if lead.z >= _AHEAD:
            return Decision(True, "It was ahead at the end.", lead)
        return Decision(False, "It was not ahead at the end.", lead)

    async def _race(
        self, child: Candidate, done: Sequence[Case], cases: Sequence[Case]
    ) -> tuple[Lead, Decision | None]:
        """The lead after some more cases, and the decision if it came before their end."""
        met, lead = list(done), self._lead(child, done)
        for start in range(0, len(cases), BATCH):
            met += (batch := cases[start : start + BATCH])
            try:
                await self._run_both(child, batch)
            except OutOfBudget:
                if lead.cases < 2 * BATCH:
                    raise
                break
            self._trials.best.races.update(case.position for case in batch)
            lead = self._lead(child, met)
            if 2 * sum(_score(child, case) < 0 for case in met) > len(met):
                return lead, Decision(False, "Most of its attempts ended in an error.", lead)
            if lead.z <= _BEHIND:
                return lead, Decision(False, "It fell behind.", lead)
            if lead.z >= _WELL_AHEAD:
                return lead, Decision(True, "It was well ahead.", lead)
        return lead, None

    async def _prepare(self, child: Candidate, order: Sequence[Case]) -> None:
        size = min(_FIT_SAMPLE, self._trials.cases_left(child))
        await self._trials.fit(child, order[: max(size, 1)])

    async def _run_both(self, child: Candidate, cases: Sequence[Case]) -> None:
        pair = self._trials.best, child
        if sum(c.position not in each.records for each in pair for c in cases) > max(
            self._trials.cases_left(child), 0
        ):
            raise OutOfBudget
        for each in pair:
            await self._trials.run(each, cases)

    def _order(self, child: Candidate) -> list[Case]:
        """First the cases that the best has run, which are half the price; last its lucky ones.

        A record serves only a few races, or a lucky few would beat every candidate.
        """
        best, barred = self._trials.best, self._barred(child)

        def rank(case: Case) -> tuple[bool, bool, bool]:
            at = case.position
            return at in best.chosen_on, best.races[at] >= _MOST_REUSES, at not in best.records

        cases = [case for case in self._cases if case.position not in barred]
        self._random.shuffle(cases)
        return sorted(cases, key=rank)

    def _barred(self, child: Candidate) -> set[int]:
        """The cases that either shows as an example, or that are related to one."""
        examples = (*child.examples, *self._trials.best.examples)
        keys = (key for example in examples for key in relation_keys(example))
        return {position for key in keys for position in self._related.get(key, ())}

    def _lead(self, child: Candidate, cases: Sequence[Case]) -> Lead:
        best = self._trials.best
        both = sorted(c.position for c in cases if min(_score(best, c), _score(child, c)) >= 0)
        old, new = ([each.records[p] for p in both] for each in (best, child))
        own = np.array([(b.score or 0) - (a.score or 0) for a, b in zip(old, new, strict=True)])
        metric = best.setup.scorer.metrics()[0]
        gaps = own if is_mean_score(metric) or not both else self._gaps(metric, old, new)
        gaps = gaps[np.abs(gaps) > 1e-9]
        # One more gap of the usual size, so that one or two cases decide nothing.
        z = gaps.sum() / sqrt((gaps**2).mean() * (len(gaps) + 1)) if len(gaps) else 0
        return Lead(len(both), int((own > 0).sum()), int((own < 0).sum()), round(float(z), 9))

    def _gaps(self, metric: Metric, old: Sequence[Record], new: Sequence[Record]) -> Floats:
        """What each case adds to the new records' lead, on a metric other than their mean score."""
        task = self._trials.best.setup.task
        records = (
            replace(record, arm=arm, parts=())
            for pair in zip(old, new, strict=True)
            for arm, record in enumerate(pair)
        )
        before, after = paired(*compared_scores(self._info, task, records, [metric])[0])
        gaps = np.nan_to_num(_pseudo_values(after) - _pseudo_values(before))
        return gaps if metric.higher_is_better else -gaps

    @cached_property
    def _index(self) -> SimilarityIndex:
        return SimilarityIndex([input_text(case.fields) for case in self._cases])

    @cached_property
    def _related(self) -> dict[Hashable, list[int]]:
        positions: dict[Hashable, list[int]] = {}
        for case in self._cases:
            for key in relation_keys(case):
                positions.setdefault(key, []).append(case.position)
        return positions


def _pseudo_values(scores: Scores) -> Floats:
    """Tukey's jackknife values: for a mean each case's own, and for a corpus score its share."""
    if not (size := len(scores.positions)):
        return np.zeros(0)
    rows = scores.totals(np.arange(size), size)
    total = rows.sum(axis=0, keepdims=True)
    return size * scores.score(total) - (size - 1) * scores.score(total - rows)


def _score(candidate: Candidate, case: Case) -> float:
    """-1 for an error."""
    score = candidate.records[case.position].score
    return -1.0 if score is None else score


def _cost_ratio(new: Candidate, old: Candidate) -> float:
    """In dollars, else in tokens, else in calls, on the cases that both have."""

    def costs(candidate: Candidate) -> tuple[float, ...]:
        records = (candidate.records[p] for p in sorted(new.records.keys() & old.records.keys()))
        spends = [record.spend for record in records if record.spend] or [Spend()]
        parts = [part for part in candidate.strategy.walk() if isinstance(part, WithExamples)]
        # With no tokens to go by, an example or some reasoning weighs as much as the case.
        extras = sum(part.count() + isinstance(part, Cot) for part in parts)
        return (
            fmean(spend.cost or 0 for spend in spends),
            fmean(spend.input_tokens + spend.output_tokens for spend in spends),
            fmean(spend.calls * (1 + extras) for spend in spends),
        )

    return next((a / b for a, b in zip(costs(new), costs(old), strict=True) if a and b), 1.0)
