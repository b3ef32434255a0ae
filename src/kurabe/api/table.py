"""Setting stored runs side by side."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from math import isclose, nan
from operator import attrgetter
from os import PathLike
from typing import Any

from msgspec.structs import replace
from rich.console import Console

from kurabe.analysis.overlap import Fingerprints, fingerprints
from kurabe.analysis.summarise import compared_scores, summarise
from kurabe.analysis.table import Column, Entry, Table, data_name, tabulate
from kurabe.api.result import Result, load_result
from kurabe.core.errors import KurabeError, suggest
from kurabe.core.record import Record
from kurabe.core.run import RunInfo
from kurabe.core.text import as_text, digest
from kurabe.report.across import across_table, across_text
from kurabe.report.terminal import layout
from kurabe.runner.plugins import load_plugins
from kurabe.runner.summary import stored_task
from kurabe.scoring.base import FORMAT_RATE, MEAN_SCORE, METRICS, SUBJECT_MEAN, Metric, Scorer
from kurabe.scoring.measures import PASSES
from kurabe.stats.scores import value
from kurabe.store.store import Store
from kurabe.tasks.base import Task
from kurabe.tasks.scorer import build_scorer

_NOT_AT_HAND = "Its code is not at hand, or has changed since the run."


def table(
    runs: Iterable[Result | str],
    /,
    format: str = "md",
    *,
    metric: str | None = None,
    store: str | PathLike[str] | None = None,
) -> str:
    """Runs side by side, as `kurabe table` sets them: arms down, and data sets across.

    Args:
        runs: Each a `Result` or a run's id.
        format: `md`, `csv` or `tex`.
        metric: What every column shows; else the one that its own verdict compares.
        store: The folder in which ids are looked up.

    Example:
        print(kurabe.table(["previous", "last"], "tex"))
    """
    given = [runs] if isinstance(runs, Result | str) else runs
    results = [run if isinstance(run, Result) else load_result(run, store) for run in given]
    return across_text(_tabulated(results, metric), format)


def print_table(results: Sequence[Result], console: Console, metric: str | None = None) -> None:
    """Print runs side by side in a terminal."""
    layout.print_table(console, across_table(_tabulated(results, metric), terminal=True))


def _tabulated(results: Sequence[Result], metric: str | None) -> Table:
    if not results:
        raise KurabeError("A table needs at least one run.")
    groups: list[tuple[str, Fingerprints, list[Result]]] = []
    for result in {result.id: result for result in results}.values():
        info, known = result.info, result.summary.metric_names
        if metric and known and metric not in known:
            raise KurabeError(f"Run {info.id} has no metric {metric!r}. {suggest(metric, known)}")
        with Store(result.store, create=False) as store:
            cases = [
                (case.position, case.content_hash(), case.group, case.subject)
                for case in store.cases(info.data_hash)
            ]
            inputs = fingerprints(store.cases(info.data_hash), info.experiment.get("env"))
        key = digest(
            cases,
            _scored_by(info),
            metric or result.summary.metric,
            (metric or result.summary.metric) in {each.name for each in PASSES} and info.repeats,
            info.race and info.id,  # A race's tests allow for its own stopping, and no other.
        )
        for other, _, group in groups:
            if other == key and not any(_kept_apart(result, each) for each in group):
                group.append(result)
                break
        else:
            groups.append((key, inputs, [result]))
    return tabulate([each for _, seen, runs in groups for each in _columns(runs, seen, metric)])


def _scored_by(info: RunInfo) -> list[Any]:
    """What scored a run's cases, with the hashes of the user's code that its options name."""
    options = as_text([info.experiment.get(option) for option in ("checks", "judge", "env")])
    code = (info.user_code or {}).items()
    hashes = sorted(found[0] for name, found in code if name.split(" (object")[0] in options)
    return [info.task, info.task_settings, options, hashes]


def _kept_apart(a: Result, b: Result) -> bool:
    """Whether the user named two runs differently, and they have an arm in common."""
    ours, theirs = ({entry.name for entry in _entries(run)} for run in (a, b))
    return bool(a.info.name and b.info.name and a.info.name != b.info.name and ours & theirs)


def _columns(runs: Sequence[Result], inputs: Fingerprints, metric: str | None) -> list[Column]:
    """One column for runs on the same cases; or one each, if their metric cannot be worked out."""
    metric = metric or runs[0].summary.metric
    try:
        return [_joined(runs, inputs, metric)]
    except KurabeError as error:
        if other := next((run for run in runs if run.summary.metric != metric), None):
            raise KurabeError(f"Run {other.id} cannot be compared on {metric}. {error}") from None
    return [Column(data_name(run.info), _entries(run), run.summary, inputs) for run in runs]


def _joined(runs: Sequence[Result], inputs: Fingerprints, metric: str) -> Column:
    """Analyse the arms of some runs as those of one. An arm that was only replayed counts once."""
    first, kept = runs[0], dict[str, tuple[Result, Entry]]()
    for run in runs:
        replies = _reply_hashes(run) if len(runs) > 1 else range(len(run.info.arms))
        for entry in _entries(run):
            kept.setdefault(digest(entry.name, entry.settings, replies[entry.arm]), (run, entry))
    entries = [entry for _, entry in kept.values()]
    info = replace(first.info, arms=[entry.info for entry in entries], target_error=None)
    task, measure = _scoring(info, metric)
    summary = first.summary  # A lone run's column is the very verdict that it gave.
    if len(runs) > 1 or metric != summary.metric:
        summary = summarise(info, task, _records(runs, entries), metrics=[measure])
    if summary.metric != metric:
        raise KurabeError("A race compares only the mean of its cases' scores.")
    scores, inference = compared_scores(info, task, _records(runs, entries), [measure])
    for (run, entry), own in zip(kept.values(), scores, strict=True):
        stored = run.summary.arms[entry.arm].metrics.get(metric)
        found = inference.scale.value(value(own)) if len(own.positions) else nan
        if stored and not isclose(stored.value, found, abs_tol=1e-9):
            raise KurabeError(_NOT_AT_HAND)
    names = dict.fromkeys(run.info.name for run in runs if run.info.name)
    name = ", ".join(names) or data_name(first.info)
    return Column(name, entries, summary, inputs, scores, inference)


def _entries(run: Result) -> list[Entry]:
    return [Entry(run.info, arm) for arm in range(len(run.info.arms))]


def _reply_hashes(run: Result) -> list[str]:
    hashes = [""] * len(run.info.arms)
    with Store(run.store, create=False) as store:
        for r in store.records(run.id):
            hashes[r.arm] = digest(hashes[r.arm], r.position, r.output, r.score)
    return hashes


def _scoring(info: RunInfo, metric: str) -> tuple[Task, Metric]:
    """A run's task and one of its metrics, without loading its checks."""
    task = stored_task(info)
    known = (MEAN_SCORE, SUBJECT_MEAN, FORMAT_RATE, *PASSES, *build_scorer(task).metrics())
    own = {each.name for each in known}
    if metric not in own and metric not in METRICS:
        with suppress(KurabeError):
            load_plugins(p for p in info.experiment.get("plugins", ()) if p.endswith((".py", ":")))
    check = Scorer()  # Stands in for the checks, whose scores are in the records.
    check.name = "check" if metric in own or metric in METRICS else metric
    checks = [check] if info.experiment.get("checks") else []
    if not checks and check.name == metric:
        raise KurabeError(_NOT_AT_HAND)
    return task, build_scorer(task, checks, metric).metrics()[0]


def _records(runs: Sequence[Result], entries: Sequence[Entry]) -> Iterator[Record]:
    """The records of some runs as those of one, whose arms are the entries."""
    numbers = {(entry.run.id, entry.arm): number for number, entry in enumerate(entries)}

    def own(run: Result) -> Iterator[Record]:
        with Store(run.store, create=False) as store:
            for record in store.records(run.id):
                if (number := numbers.get((run.id, record.arm))) is not None:
                    yield replace(record, arm=number)

    return heapq.merge(*map(own, runs), key=attrgetter("position"))
