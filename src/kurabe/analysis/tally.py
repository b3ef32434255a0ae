"""The one pass over a run's records, which keeps a few numbers for each case."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import groupby
from math import nan
from operator import attrgetter
from typing import Any

import numpy as np

from kurabe.analysis.parts import PartTally
from kurabe.analysis.summary import FlakyCase
from kurabe.core.outcome import STATUSES, ConfidenceSource
from kurabe.core.record import Record, Spend
from kurabe.core.text import as_text, shorten
from kurabe.scoring.metrics import Macro, Mean, Metric, Rate, Ratio
from kurabe.stats.arrays import Floats
from kurabe.stats.scores import Labelled, Scores, Sums
from kurabe.tasks.base import Task

FORMAT_RATE = Rate("format_rate")
_MOST_FLAKY = 100
_MOST_CAUSES = 200

Reader = Callable[[Record], float | None]


class Labels:
    """Numbers the labels, alike for every arm."""

    def __init__(self, task: Task) -> None:
        self.names: list[str] = []
        self._task = task
        self._by_key: dict[Hashable, int] = {}
        self._by_text: dict[str, int] = {}

    def code(self, label: Any) -> int:
        text = as_text(label)
        if (code := self._by_text.get(text)) is None:
            code = self._by_key.setdefault(self._task.key(label), len(self.names))
            self._by_text[text] = code
            if code == len(self.names):
                self.names.append(text)
        return code


class Confidences:
    """The answers that came with one kind of confidence."""

    def __init__(self) -> None:
        self.values = array("d")
        self.scores = array("d")
        self.positions = array("q")
        """-1 for a case's later repeats, which are no new evidence."""


class ArmTally:
    """One arm's records, case by case. A value that a case lacks is NaN."""

    def __init__(
        self, strategy: str, task: Task, metrics: Sequence[Metric], labels: Labels
    ) -> None:
        self.statuses = dict.fromkeys(STATUSES, 0)
        self.causes: Counter[str] = Counter()
        self.spend, self.failed_spend, self.judge_spend = Spend(), Spend(), Spend()
        self.reasons = self.reason_length = self.flaky_count = 0
        self.flaky: list[FlakyCase] = []
        self.confidences: dict[ConfidenceSource, Confidences] = defaultdict(Confidences)
        self.parts = PartTally(strategy, task)
        self.labels = labels
        self.positions = array("q")
        self.missing: dict[int, float] = {}
        """By index, the share of a case's repeats that were errors."""
        self._columns = {name: (read, array("d")) for name, read in _readers(metrics).items()}
        self._cells = array("i") if any(isinstance(each, Macro) for each in metrics) else None

    def add(self, attempts: list[Record]) -> None:
        """Count every repeat of one case."""
        scored = [record for record in attempts if record.score is not None]
        if len(scored) < len(attempts):
            self.missing[len(self.positions)] = 1 - len(scored) / len(attempts)
        for record in attempts:
            self._count(record)
        for record in scored:
            self._keep(record, 1 / len(scored), first=record is scored[0])
        if len(scored) == 1:
            for read, column in self._columns.values():
                found = read(scored[0])
                column.append(nan if found is None else found)
        else:
            self._add_repeats(scored)
        self.positions.append(attempts[0].position)

    def scores(self, metric: Metric) -> Scores:
        """The cases that bear on a metric."""
        positions = np.asarray(self.positions)
        if isinstance(metric, Macro):
            case, expected, answered = np.asarray(self._cells).reshape(-1, 3).T
            kept, case = np.unique(case, return_inverse=True)
            labels = len(self.labels.names)
            return Labelled(positions[kept], case, expected, answered, labels, metric.of)
        if isinstance(metric, Ratio):
            scores = Sums(positions, self._sum(metric.numerator), self._sum(metric.denominator))
        else:
            scores = Sums(positions, self.column(metric))
        present = ~np.isnan(scores.top)
        return scores if present.all() else scores.take(np.flatnonzero(present))

    def column(self, metric: Rate | Mean) -> Floats:
        """The metric for every case that the arm ran on."""
        return np.asarray(self._columns[_column_name(metric)][1])

    def _sum(self, weights: dict[str, float]) -> Floats:
        total = np.zeros(len(self.positions))
        for count, weight in weights.items():
            total += weight * np.asarray(self._columns[f"sum {count}"][1])
        return total

    def _count(self, record: Record) -> None:
        self.statuses[record.status] += 1
        if record.spend:
            (self.failed_spend if record.score is None else self.spend).add(record.spend)
        if record.judge_spend:
            self.judge_spend.add(record.judge_spend)
        if record.status != "answered" and record.cause:
            cause = f"{record.status}: {shorten(' '.join(record.cause[:400].split()), 200)}"
            if cause in self.causes or len(self.causes) < _MOST_CAUSES:
                self.causes[cause] += 1

    def _keep(self, record: Record, weight: float, *, first: bool) -> None:
        answered = record.status == "answered"
        if self._cells is not None:
            answer = self.labels.code(record.answer) if answered else -1
            self._cells.extend((len(self.positions), self.labels.code(record.expected), answer))
        if record.parts:
            self.parts.add(record.parts, weight)
        if answered and record.reason:
            self.reasons += 1
            self.reason_length += len(record.reason)
        confidence = record.confidence
        if answered and record.confidence_source and confidence is not None and confidence >= 0:
            kept = self.confidences[record.confidence_source]
            kept.values.append(min(confidence, 1.0))
            kept.scores.append(record.score or 0.0)
            kept.positions.append(record.position if first else -1)

    def _add_repeats(self, scored: list[Record]) -> None:
        for read, column in self._columns.values():
            found = [value for record in scored if (value := read(record)) is not None]
            column.append(sum(found) / len(found) if found else nan)
        scores = [record.score or 0.0 for record in scored]
        if len(set(scores)) > 1:
            self.flaky_count += 1
            if len(self.flaky) < _MOST_FLAKY:
                self.flaky.append(FlakyCase(scored[0].case_id, scores))


def by_case(records: Iterable[Record]) -> Iterator[list[Record]]:
    """The repeats of each arm's attempt at each case."""
    return (list(group) for _, group in groupby(records, attrgetter("position", "arm")))


def _column_name(metric: Rate | Mean) -> str:
    if metric is FORMAT_RATE:
        return "formatted"
    return "score" if metric.count is None else f"mean {metric.count}"


def _readers(metrics: Sequence[Metric]) -> dict[str, Reader]:
    def count(name: str, absent: float | None) -> Reader:
        return lambda record: record.counts.get(name, absent)

    readers: dict[str, Reader] = {name: attrgetter(name) for name in ("score", "formatted")}
    for metric in metrics:
        if isinstance(metric, Ratio):
            for name in (*metric.numerator, *metric.denominator):
                readers[f"sum {name}"] = count(name, 0.0)
        elif not isinstance(metric, Macro) and metric.count is not None:
            readers[_column_name(metric)] = count(metric.count, None)
    return readers
