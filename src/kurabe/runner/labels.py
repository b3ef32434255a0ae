"""Matching people's labels to a run's records, and adding what they show to its summary."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from statistics import fmean
from typing import Any

from kurabe.analysis.corrected import Key, Labels, add_corrected
from kurabe.analysis.judged import JudgedRun
from kurabe.analysis.summary import Summary
from kurabe.analysis.wording import arm_names
from kurabe.core.errors import KurabeError
from kurabe.core.judgement import GivenLabels, HumanLabel
from kurabe.core.run import RunInfo
from kurabe.core.text import counted, normalise
from kurabe.data.columns import listing
from kurabe.data.human_labels import LabelRow, fractions
from kurabe.runner.labelling import Sample, scale_of
from kurabe.store.labels import stored_labels
from kurabe.store.store import Store

LABEL_COLUMNS = ("id", "arm", "repeat", "score", "output")
Placed = list[tuple[Key, LabelRow]]


def add_labels(store: Store, info: RunInfo, summary: Summary) -> None:
    """Correct a summary by the run's labels, if it has any."""
    run = JudgedRun(info, summary.metric, store.records(info.id))
    add_corrected(summary, run, _labels(store, info, run))
    summary.warnings += info.labels.warnings if info.labels else ()


def label_rows(store: Store, info: RunInfo, metric: str) -> Iterator[dict[str, Any]]:
    """A run's labels, as `--human-labels` reads them."""
    run = JudgedRun(info, metric, store.records(info.id))
    labels = _labels(store, info, run).scores
    for record in store.records(info.id):
        if (score := labels.get((record.position, record.arm, record.repeat))) is not None:
            # A bare 1 could be read as the lowest grade.
            values = record.case_id, record.arm, record.repeat, "pass" if score == 1 else score
            yield dict(zip(LABEL_COLUMNS, (*values, record.output), strict=True))


def place_labels(store: Store, info: RunInfo, rows: Sequence[LabelRow]) -> tuple[Placed, list[str]]:
    """The record of each label, and any warning. It needs only the run's cases and arms."""
    positions = {case.id: case.position for case in store.cases(info.data_hash)}
    unknown = [row for row in rows if row.id not in positions]
    ids = list(dict.fromkeys(row.id for row in unknown))
    named = f"{counted(len(ids), 'labelled id')}: {listing(ids, 10)}"
    fault = f"{unknown[0].place}: the run has no case for {named}." if unknown else ""
    if fault and (not info.experiment.get("limit") or len(unknown) == len(rows)):
        raise KurabeError(fault)
    names, placed = arm_names(info.arms)[0], []
    for row in (row for row in rows if row.id in positions):
        if row.repeat >= info.repeats:
            raise KurabeError(
                f"{row.place}: the run has no repeat {row.repeat}; they count from 0."
            )
        placed.append(((positions[row.id], _arm(row, info, names), row.repeat), row))
    return placed, [f"{fault} They are taken for cases that -n did not draw."] if fault else []


def take_labels(
    store: Store, info: RunInfo, metric: str, placed: Placed, warnings: list[str]
) -> None:
    """Store some rows as the labels of a run that has its records."""
    run = JudgedRun(info, metric, store.records(info.id))
    said = {(r.position, r.arm, r.repeat): run.labelled_on(r) for r in run.records}
    stale = _of_other_replies(store, info, placed)
    # Keeping an arm's other labels would leave a sample of only the replies that did not change.
    arms = {arm for (_, arm, _), _ in stale}
    kept = [(key, row) for key, row in placed if key[1] not in arms and said.get(key)]
    scores: dict[Key, list[float]] = defaultdict(list)
    values = fractions([row for _, row in kept], [scale_of(said[key]) for key, _ in kept])
    for (key, _), value in zip(kept, values, strict=True):
        scores[key].append(value)
    warnings = list(warnings)
    if stale:
        warnings.append(
            f"{stale[0][1].place}: the `output` of {_some(stale)} is not this run's reply. So none"
            " of that arm's labels were used; `kurabe label` collects new ones."
        )
    if unjudged := [(k, row) for k, row in placed if k[1] not in arms and not said.get(k)]:
        warnings.append(f"The judge gave no score for {_some(unjudged)}, so those were not used.")
    labels = [HumanLabel(*key, fmean(each)) for key, each in scores.items()]
    info.labels = GivenLabels(labels, warnings)
    store.save_labels(info.id, info.labels)


def _labels(store: Store, info: RunInfo, run: JudgedRun) -> Labels:
    given = {
        (each.position, each.arm, each.repeat): each.score
        for each in (info.labels.scores if info.labels else ())
    }
    stored = stored_labels(store.folder)
    drawn = Sample(store, info, run).labels(stored) if stored else Labels({})
    return Labels({**drawn.scores, **given}, drawn.copies.difference(given), drawn.skipped)


def _arm(row: LabelRow, info: RunInfo, names: Sequence[str]) -> int:
    arms = list(enumerate(info.arms))
    listed = "; ".join(f"{index}: {name}" for index, name in enumerate(names[:12]))
    if not row.arm:
        if len(arms) == 1 or (len(arms) == 2 and info.judging and info.judging.only_pairwise):
            return len(arms) - 1
        raise KurabeError(
            f"{row.place}: the run has several arms, so a label needs an `arm`: {listed}."
        )
    known: Collection[str]
    for known in (
        names,
        [str(i) for i, _ in arms],
        [a.model for _, a in arms],
        [a.strategy for _, a in arms],
    ):
        if len(found := [index for index, name in enumerate(known) if name == row.arm]) == 1:
            return found[0]
    raise KurabeError(f"{row.place}: the run has no one arm {row.arm!r}. It has {listed}.")


def _of_other_replies(store: Store, info: RunInfo, placed: Placed) -> Placed:
    """The labels that quote a reply which the run did not give."""
    if not (quoting := {key for key, row in placed if row.output is not None}):
        return []
    replies = {
        key: normalise(r.output)
        for r in store.records(info.id)
        if (key := (r.position, r.arm, r.repeat)) in quoting and r.score is not None
    }
    return [
        (key, row)
        for key, row in placed
        if row.output is not None and key in replies and replies[key] != normalise(row.output)
    ]


def _some(placed: Placed) -> str:
    return f"{counted(len(placed), 'label')} ({listing([row.id for _, row in placed], 5)})"
