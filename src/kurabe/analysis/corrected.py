"""Setting human labels against the judge: how far they agree, and the corrected scores."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from math import isclose, nan, sqrt
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from kurabe.analysis.judged import OPINION, Judged, JudgedRun, by_case
from kurabe.analysis.lead import facing, find_lead
from kurabe.analysis.summary import (
    Comparison,
    CorrectedScore,
    Dispute,
    Estimate,
    JudgeSummary,
    Recommendation,
    Summary,
)
from kurabe.analysis.wording import listing, mentions, percent
from kurabe.core.judgement import Judgement
from kurabe.core.text import counted, shorten
from kurabe.stats import exact
from kurabe.stats.prediction_powered import Corrected, kappa
from kurabe.stats.scores import Floats

CORRECTED = "corrected"
FEWEST_LABELS = 10
"""With fewer labelled cases or groups for an arm, labels decide nothing."""
_MOST_DISPUTES = 100
_USUAL_STEPS = 4
_NOT_RANDOM_Z = 3.3
_WEAK_KAPPA = 0.4
Key = tuple[int, int, int]
"""A record's position, arm and repeat."""


class Labels(Struct, frozen=True):
    """People's scores of some of a run's records."""

    scores: Mapping[Key, float]
    copies: frozenset[Key] = frozenset()
    """Those that share the label of an identical reply, and so are no second opinion."""
    skipped: int = 0

    @property
    def count(self) -> int:
        """How many a person gave."""
        return len(self.scores.keys() - self.copies)


class _Item(NamedTuple):
    record: Judged
    said: Judgement
    human: float
    """NaN if it has no label."""

    @property
    def agrees(self) -> bool:
        """Whether the two are within half a grade."""
        steps = self.said.scale[1] - self.said.scale[0] if self.said.scale else _USUAL_STEPS
        return abs(self.said.score - self.human) * steps <= 0.5 + 1e-9


def add_corrected(summary: Summary, run: JudgedRun, labels: Labels) -> None:
    """Add what labels show to a summary, and let them have the last word in its verdict."""
    by_arm: dict[int, list[_Item]] = {}
    given = []
    for record in run.records:
        if found := run.labelled_on(record):
            key = record.position, record.arm, record.repeat
            item = _Item(record, min(found, key=lambda j: j.score), labels.scores.get(key, nan))
            by_arm.setdefault(record.arm, []).append(item)
            given += [item] if key in labels.scores and key not in labels.copies else []
    if not given:
        return
    estimates: dict[int, Corrected] = {}
    scores, uneven = [], []
    for arm, items in sorted(by_arm.items()):
        positions = np.array([item.record.position for item in items])
        judge, human = np.array([(item.said.score, item.human) for item in items]).T
        if (known := ~np.isnan(human)).sum() < 2:
            continue
        estimate = estimates[arm] = Corrected.of(judge, human, run.units(positions), run.size)
        corrected = Estimate(estimate.estimate, *estimate.interval(), len(set(positions)))
        alone = Corrected.of(judge[known], human[known], run.units(positions[known]), run.size)
        by_labels = Estimate(alone.estimate, *alone.interval(), len(set(positions[known])))
        by_judge = run.inference.estimate(by_case(positions, judge))
        scores.append(CorrectedScore(arm, int(known.sum()), corrected, by_judge, by_labels))
        summary.arms[arm].metrics[CORRECTED] = corrected
        uneven += [arm] if _is_uneven(judge, known, estimate.units) else []
    if scores and CORRECTED not in summary.metric_names:
        summary.metric_names.insert(1, CORRECTED)
    disputes = sorted(
        (i for i in given if not i.agrees), key=lambda i: -abs(i.said.score - i.human)
    )
    summary.judge = JudgeSummary(
        labels=len(given),
        agreement=1 - len(disputes) / len(given),
        kappa=kappa(*np.array([(item.said.score, item.human) for item in given]).T),
        disputed=list(map(_dispute, disputes[:_MOST_DISPUTES])),
        scores=scores,
        differences=_differences(summary, run, estimates),
        skipped=labels.skipped,
        pairwise=run.is_pairwise,
    )
    summary.warnings = [text for text in summary.warnings if not text.startswith(OPINION)]
    entrants = [i for i in by_arm if not (summary.arms[i].noise or summary.arms[i].eliminated)]
    few = [i for i in entrants if i not in estimates or estimates[i].units < FEWEST_LABELS]
    summary.warnings += _warnings(summary, summary.judge, few, uneven)
    if entrants and not (few or uneven):
        values = {arm: estimates[arm].estimate for arm in entrants}
        values |= {0: 0.5} if run.is_pairwise else {}
        _restate(summary, summary.judge, values, is_compared=_is_compared(summary, run, by_arm))


def _dispute(item: _Item) -> Dispute:
    record, said = item.record, item.said
    return Dispute(
        record.case_id,
        record.arm,
        record.repeat,
        said.score,
        item.human,
        shorten(said.reason, 300),
        said.scale,
    )


def _is_uneven(judge: Floats, known: Any, units: int) -> bool:
    """Whether the judge's scores of the labelled replies are too unlike the rest for chance."""
    spread = float(judge.std()) * sqrt((1 - known.mean()) / units)
    # A whole label of slack, since a count of rare failures is far from normal.
    return bool(abs(judge[known].mean() - judge.mean()) > _NOT_RANDOM_Z * spread + 1 / units)


def _differences(
    summary: Summary, run: JudgedRun, estimates: dict[int, Corrected]
) -> list[Comparison]:
    clean = [arm for arm in estimates if not summary.arms[arm].noise]
    if run.is_pairwise:
        gaps = {(0, arm): estimates[arm].minus(Corrected.known(0.5, run.size)) for arm in clean}
    else:
        gaps = {(a, b): estimates[b].minus(estimates[a]) for a, b in combinations(clean, 2)}
    p_values = [gap.p_value() for gap in gaps.values()]
    pairs = []
    for ((a, b), gap), p, adjusted in zip(
        gaps.items(), p_values, exact.holm(p_values), strict=True
    ):
        pair = Comparison(a, b, gap.estimate, *gap.interval(), p, adjusted, "undecided", gap.units)
        enough = all(estimates[arm].units >= FEWEST_LABELS for arm in (a, b) if arm in estimates)
        if adjusted < exact.ALPHA and enough:
            pair = replace(pair, verdict="better" if gap.estimate > 0 else "worse")
        pairs.append(replace(pair, method="PPI++"))
    return pairs


def _warnings(
    summary: Summary, judge: JudgeSummary, few: Sequence[int], uneven: Sequence[int]
) -> Iterator[str]:
    names = mentions(summary.arms)
    if uneven:
        yield (
            f"The labels of {listing([names[arm] for arm in uneven])} do not look like a random"
            " sample: the judge scored those replies unlike the rest. So the corrected figures may"
            " be wrong, and the verdict is still the judge's. `kurabe label` draws a fair one."
        )
    elif few:
        unit = "groups" if summary.groups else "cases"
        yield (
            f"The verdict is still the judge's opinion: it takes labels on {FEWEST_LABELS} {unit}"
            f" of each arm to correct it. `kurabe label {summary.run}` collects more."
        )
    if judge.kappa is not None and judge.kappa < _WEAK_KAPPA and not few:
        yield (
            f"The judge agrees little with the labels (kappa {judge.kappa:.2f}), so go by the"
            " corrected figures, not its own. A gate still goes by its own."
        )
    if judge.skipped:
        yield (
            f"The labeller skipped {counted(judge.skipped, 'case')} of the sample. The corrected"
            " figures assume that what was skipped is like the rest."
        )


def _is_compared(summary: Summary, run: JudgedRun, by_arm: dict[int, list[_Item]]) -> bool:
    """Whether what the judge scored is what the verdict compares, as against a part of it."""
    if run.is_pairwise:
        return run.only_pairwise
    items = [item for each in by_arm.values() for item in each]
    if len(items) < len(run.records) or any(i.said.score != i.record.compared for i in items):
        return False
    return all(
        (own := summary.arms[each.arm].metrics.get(summary.metric))
        and each.by_judge
        and isclose(own.value, each.by_judge.value, abs_tol=1e-9)
        for each in (summary.judge.scores if summary.judge else ())
    )


def _restate(
    summary: Summary, judge: JudgeSummary, scores: dict[int, float], *, is_compared: bool
) -> None:
    start = f"Corrected by {counted(judge.labels, 'human label')},"
    start += "" if is_compared else " on what the judge scored alone,"
    pairs = [pair for pair in judge.differences if {pair.a, pair.b} <= scores.keys()]
    if lead := pairs and find_lead(summary, scores, pairs):
        sentence = f"{start} {lead.sentence}"
    else:
        found = summary.arms[arm := min(scores)].metrics[CORRECTED]
        span = f"95% interval {percent(found.low or 0)} to {percent(found.high or 0)}"
        sentence = f"{start} {mentions(summary.arms)[arm]} scored {percent(found.value)} ({span})."
    if is_compared:
        summary.verdict = [sentence, f"By the judge alone: {summary.verdict[0]}"]
        if lead:
            lead.adopt(summary)
        return
    summary.verdict.append(sentence)
    chosen = summary.recommendation
    if (
        chosen
        and chosen.decided
        and not judge.pairwise
        and _is_flattered(chosen.arm, summary, judge)
    ):
        name = mentions(summary.arms)[chosen.arm]
        doubt = f"Undecided: the labels do not confirm that {name} is the best."
        summary.winner, summary.recommendation = None, Recommendation(chosen.arm, False, doubt)


def _is_flattered(arm: int, summary: Summary, judge: JudgeSummary) -> bool:
    """Whether the judge's bias may account for an arm's lead, where other checks count too."""
    judged = {each.arm: each.by_judge.value for each in judge.scores if each.by_judge}
    overall = facing(arm, summary.comparisons)
    return any(
        judged[arm] - judged[rival] - (pair.difference or 0)
        > max(overall[rival].low, summary.margin)
        or pair.verdict == "worse"
        for rival, pair in facing(arm, judge.differences).items()
        if rival in overall
    )
