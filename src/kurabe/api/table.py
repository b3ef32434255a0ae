"""Setting stored runs side by side."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from math import isclose
from operator import attrgetter
from os import PathLike

from msgspec.structs import replace
from rich.console import Console

from kurabe.analysis.summarise import summarise
from kurabe.analysis.table import Column, Entry, Table, data_name, tabulate
from kurabe.api.result import Result, load_result
from kurabe.core.errors import KurabeError, suggest
from kurabe.core.record import Record
from kurabe.core.run import RunInfo
from kurabe.core.text import digest
from kurabe.report.across import across_table, across_text
from kurabe.report.terminal import layout
from kurabe.runner.plugins import load_plugins
from kurabe.runner.summary import stored_task
from kurabe.scoring.base import FORMAT_RATE, MEAN_SCORE, METRICS, Metric, Scorer
from kurabe.store.store import Store
from kurabe.tasks.base import Task
from kurabe.tasks.scorer import build_scorer

_SCORING_OPTIONS = ("checks", "judge", "group", "subject")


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
    groups: list[tuple[str, set[str], list[Result]]] = []
    for result in {result.id: result for result in results}.values():
        info, known = result.info, result.summary.metric_names
        if metric and known and metric not in known:
            raise KurabeError(f"Run {info.id} has no metric {metric!r}. {suggest(metric, known)}")
        with Store(result.store, create=False) as store:
            cases = {case.position: case.content_hash() for case in store.cases(info.data_hash)}
        key = digest(
            list(cases.items()),
            (info.task, info.task_settings, metric or result.summary.metric),
            [info.experiment.get(option) for option in _SCORING_OPTIONS],
            info.race and info.id,  # A race's tests allow for its own stopping, and no other.
        )
        for other, _, group in groups:
            if other == key and not any(_kept_apart(info, each.info) for each in group):
                group.append(result)
                break
        else:
            groups.append((key, set(cases.values()), [result]))
    return tabulate([each for _, cases, runs in groups for each in _columns(runs, cases, metric)])


def _kept_apart(a: RunInfo, b: RunInfo) -> bool:
    """Whether two runs have an arm in common, and the user has named them differently."""
    ours, theirs = ({Entry(run, i).name for i in range(len(run.arms))} for run in (a, b))
    return bool(a.name and b.name and a.name != b.name and ours & theirs)


def _columns(runs: Sequence[Result], cases: set[str], chosen: str | None) -> Iterator[Column]:
    """One column for runs on the same cases; or one each, if their metric cannot be worked out."""
    first = runs[0]
    metric = chosen or first.summary.metric
    names = [run.info.name for run in runs if run.info.name] or [data_name(first.info)]
    entries = [Entry(run.info, arm) for run in runs for arm in range(len(run.info.arms))]
    stored = [arm.metrics.get(metric) for run in runs for arm in run.summary.arms]
    try:
        info = replace(first.info, arms=[entry.info for entry in entries], target_error=None)
        task, measure = _scoring(info, metric)
        summary = summarise(info, task, _records(runs), metrics=[measure])
        if summary.metric != metric:
            raise KurabeError(f"A race compares {summary.metric} alone.")
        for old, arm in zip(stored, summary.arms, strict=True):
            new = arm.metrics.get(metric)
            if old and not (new and isclose(old.value, new.value, abs_tol=1e-9)):
                raise KurabeError("Its code is not at hand, or has changed since the run.")
    except KurabeError as error:
        for run in runs:
            if run.summary.metric != metric:
                raise KurabeError(f"Run {run.id} cannot be compared on {metric}. {error}") from None
            own = [entry for entry in entries if entry.run is run.info]
            yield Column(data_name(run.info), own, run.summary, {}, cases)
        return
    if len(runs) == 1 and metric == first.summary.metric:
        summary = first.summary  # The very verdict that the run gave.
    yield Column(", ".join(dict.fromkeys(names)), entries, summary, {}, cases)


def _scoring(info: RunInfo, metric: str) -> tuple[Task, Metric]:
    """A run's task and one of its metrics, without loading its checks."""
    task = stored_task(info)
    own = {each.name for each in (MEAN_SCORE, FORMAT_RATE, *build_scorer(task).metrics())}
    if metric not in own and metric not in METRICS:
        with suppress(KurabeError):
            load_plugins(p for p in info.experiment.get("plugins", ()) if p.endswith((".py", ":")))
    check = Scorer()  # Stands in for the checks, whose scores are in the records.
    check.name = "check" if metric in own or metric in METRICS else metric
    checks = [check] if info.experiment.get("checks") else []
    if not checks and check.name == metric:
        raise KurabeError("Its code is not at hand.")
    return task, build_scorer(task, checks, metric).metrics()[0]


def _records(runs: Sequence[Result]) -> Iterator[Record]:
    """The records of several runs as those of one, whose arms are numbered straight through."""

    def renumbered(records: Iterable[Record], first: int) -> Iterator[Record]:
        return (replace(record, arm=first + record.arm) for record in records)

    with ExitStack() as stack:
        streams, first = [], 0
        for run in runs:
            store = stack.enter_context(Store(run.store, create=False))
            streams.append(renumbered(store.records(run.id), first))
            first += len(run.info.arms)
        yield from heapq.merge(*streams, key=attrgetter("position"))
