"""What a run's judge said: mean grades, pairwise results, and the score that labels are about."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from kurabe.analysis.inference import Inference
from kurabe.analysis.lead import Lead, find_lead
from kurabe.analysis.summary import (
    Estimate,
    MeanGrade,
    PairwiseResult,
    Summary,
)
from kurabe.analysis.wording import listing, mentions, percent
from kurabe.core.judgement import Judgement, Preference, judgements, preference
from kurabe.core.record import Record
from kurabe.core.run import RunInfo
from kurabe.core.text import counted
from kurabe.scoring.pairwise import WIN_RATE
from kurabe.stats.scores import Floats, Ints, Sums

OPINION = "What a judge scored is the judge's opinion, which no person has checked."


class Judged(NamedTuple):
    """One scored record, with what was said of it."""

    position: int
    arm: int
    repeat: int
    case_id: str
    compared: float
    """Its score on the check that the verdict compares, or else its whole score."""
    rubrics: dict[str, list[Judgement]]
    preference: Preference | None


class JudgedRun:
    """A run's scored records, gathered in one pass."""

    def __init__(self, info: RunInfo, metric: str, records: Iterable[Record]) -> None:
        self._metric = metric
        self.records: list[Judged] = []
        groups: dict[int, str] = {}
        for r in records:
            if r.score is not None:
                compared = r.counts.get(f"score:{metric}", r.score)
                said = judgements(r.detail), preference(r.detail)
                self.records.append(Judged(r.position, r.arm, r.repeat, r.case_id, compared, *said))
                groups[r.position] = r.group
        self.size = max(groups, default=0) + 1
        self.only_pairwise = bool(info.judging and info.judging.only_pairwise)
        race = info.race
        self.inference = Inference(info.margin, bool(race), None, race.largest_group if race else 1)
        self.inference = self.inference.grouped_by([groups.get(p, "") for p in range(self.size)])
        self._checks = list(dict.fromkeys(name for each in self.records for name in each.rubrics))
        self.is_pairwise = not self._checks and any(each.preference for each in self.records)
        """People are asked which of two replies is better, as the judge was."""

    def labelled_on(self, record: Judged) -> list[Judgement]:
        """What a person's label of a record is about. Its judge's score is the lowest of these.

        That is the check that the verdict compares, if it is a rubric; else every rubric; else the
        pairwise criterion. With none of these, a check of the user's may be the judge.
        """
        if self._metric in self._checks:
            return record.rubrics.get(self._metric, [])
        if self._checks:
            return [each for found in record.rubrics.values() for each in found]
        if self.is_pairwise:
            return [record.preference.judgement] if record.preference else []
        return [Judgement("", record.compared)]

    def units(self, positions: Ints) -> Ints:
        """The independent unit of each of some cases, as a number under `size`."""
        groups = self.inference.groups
        return positions if groups is None else groups[positions]


def add_judged(summary: Summary, run: JudgedRun) -> None:
    """Add the mean grades and the pairwise results, and say whose opinion they are."""
    summary.grades = list(_grades(run))
    summary.pairwise = _pairwise(run)
    if summary.pairwise:
        rates = {0: 0.5} | {each.arm: each.win_rate.value for each in summary.pairwise}
        lead = find_lead(summary, rates, [each.comparison for each in summary.pairwise])
        if run.only_pairwise and summary.metric == WIN_RATE:
            _conclude_pairwise(summary, lead)
        else:
            summary.verdict.append(f"On the pairwise criterion alone, {lead.sentence}")
    if any(arm.judge_spend for arm in summary.arms):
        check = f"`kurabe label {summary.run}` collects your scores of a sample, and corrects it."
        summary.warnings.append(f"{OPINION} {check}")


def by_case(positions: Sequence[int] | Ints, values: Sequence[float] | Floats) -> Sums:
    """Each case's mean over its repeats."""
    cases, case = np.unique(np.asarray(positions, dtype=int), return_inverse=True)
    return Sums(cases, np.bincount(case, values) / np.bincount(case))


def _grades(run: JudgedRun) -> Iterable[MeanGrade]:
    graded: dict[tuple[str, tuple[int, int], int], list[tuple[int, float]]] = defaultdict(list)
    for record in run.records:
        for check, found in record.rubrics.items():
            if scale := found[0].scale:
                lowest = min(each.score for each in found)
                graded[check, scale, record.arm].append((record.position, lowest))
    for (check, scale, arm), scores in sorted(graded.items()):
        positions, values = zip(*scores, strict=True)
        if mean := run.inference.estimate(by_case(positions, values)):
            grade = Judgement("", 0, scale=scale).grade
            low, high = (None if end is None else grade(end) for end in (mean.low, mean.high))
            yield MeanGrade(check, arm, scale, Estimate(grade(mean.value), low, high, mean.cases))


def _pairwise(run: JudgedRun) -> list[PairwiseResult]:
    compared: dict[int, list[tuple[int, Preference]]] = defaultdict(list)
    for record in run.records:
        if record.preference:
            compared[record.arm].append((record.position, record.preference))
    results = []
    for arm, found in sorted(compared.items()):
        positions = [position for position, _ in found]
        scores = np.array([each.judgement.score for _, each in found])
        asked = [each for _, each in found if each.asked]
        # McNemar's test of losses against wins is the sign test. A tie counts for neither.
        lost, won = (by_case(positions, (scores == end).astype(float)) for end in (0, 1))
        net = run.inference.compare(0, arm, lost, won)
        pair = replace(
            net,
            difference=(net.difference or 0.0) / 2,
            low=net.low / 2,
            high=net.high / 2,
            method=net.method.replace("McNemar", "sign test"),
        )
        wins, ties, losses = (int((scores == end).sum()) for end in (1, 0.5, 0))
        changed = sum(not each.consistent for each in asked)
        rate = Estimate(0.5 + (pair.difference or 0.0), 0.5 + pair.low, 0.5 + pair.high, pair.cases)
        share = changed / len(asked) if asked else None
        results.append(PairwiseResult(arm, wins, ties, losses, rate, share, pair))
    judged = run.inference.judge([each.comparison for each in results])
    return [replace(each, comparison=pair) for each, pair in zip(results, judged, strict=True)]


def _conclude_pairwise(summary: Summary, lead: Lead) -> None:
    """Make the pairwise results the run's own: each arm met the first, and no other."""
    first = summary.arms[0].metrics[WIN_RATE]
    summary.arms[0].metrics[WIN_RATE] = Estimate(0.5, None, None, first.cases)
    for each in summary.pairwise:
        summary.arms[each.arm].metrics[WIN_RATE] = each.win_rate
    summary.comparisons = [each.comparison for each in summary.pairwise]
    summary.verdict = [lead.sentence]
    lead.adopt(summary)
    if len(summary.pairwise) == 1:
        (only,), names = summary.pairwise, mentions(summary.arms)
        losses = f"{only.losses:,} loss{'es' * (only.losses != 1)}"
        tally = listing([counted(only.wins, "win"), counted(only.ties, "tie"), losses])
        rate = percent(only.win_rate.value)
        summary.verdict.append(
            f"Against {names[0]}, {names[only.arm]} had {tally}: a win rate of {rate}."
        )
