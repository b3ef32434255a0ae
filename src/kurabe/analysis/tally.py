"""The one pass over a run's records, which keeps a few numbers for each case."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from itertools import accumulate, chain, groupby
from math import isfinite, isnan, nan
from operator import attrgetter
from typing import Any

import numpy as np

from kurabe.analysis.inference import Inference
from kurabe.analysis.misreading import Misreading
from kurabe.analysis.summary import CurvePoint, FlakyCase, PartUse, TagScore, VoteCurve
from kurabe.core.errors import KurabeError, suggest
from kurabe.core.outcome import STATUSES, ConfidenceSource
from kurabe.core.record import Part, Record, Spend
from kurabe.core.run import ArmInfo
from kurabe.core.text import as_text, normalise, shorten
from kurabe.core.usercode import describe
from kurabe.scoring.base import FORMAT_RATE, Macro, Mean, Metric, Ratio, SubjectMean
from kurabe.scoring.measures import PASSES, Correlation, Loss, Passes, scale_of
from kurabe.stats.scores import (
    Correlated,
    Counted,
    Floats,
    Ints,
    Labelled,
    Scores,
    Stratified,
    Sums,
)
from kurabe.tasks.base import Format, Task

_MOST_VALUES = 200
_MOST_FLAKY = 100
_MOST_CAUSES = 200
_positions = partial(array, "q")


class CountTally:
    """The counts that a user's metric takes from every arm's records."""

    def __init__(self, metric: Metric) -> None:
        self._metric, self._scale = metric, scale_of(metric)
        self._columns: dict[str, int] = {}
        self._positions: dict[int, array[int]] = defaultdict(_positions)
        self._entries: dict[int, array[float]] = defaultdict(lambda: array("d"))
        """By arm, triples of a case's index, a count's column and its amount."""

    def add(self, arm: int, scored: Sequence[Record]) -> None:
        """Add the mean counts of an arm's repeats of one case."""
        with self._blamed("counts"):
            found = [each for each in map(self._metric.counts, scored) if each is not None]
            if not found:
                return
            positions, entries = self._positions[arm], self._entries[arm]
            for name, amount in chain.from_iterable(each.items() for each in found):
                column = self._columns.setdefault(name, len(self._columns))
                if not isfinite(amount):
                    raise ValueError(f"{name!r} is {amount} for case {scored[0].case_id!r}")
                if amount:
                    entries.extend((len(positions), column, amount / len(found)))
            positions.append(scored[0].position)

    def scores(self, arm: int) -> Counted:
        case, column, amount = np.asarray(self._entries[arm]).reshape(-1, 3).T
        positions, width = np.asarray(self._positions[arm]), len(self._columns)
        scores = Counted(positions, case.astype(int), column.astype(int), amount, width, self._of)
        if width and len(positions):
            _require_fractions(self._metric, np.array([scores.unclipped()]))
        return scores

    def _of(self, totals: Floats) -> Floats:
        with self._blamed("value"), np.errstate(all="ignore"):
            found = self._metric.value(dict(zip(self._columns, totals.T.copy(), strict=True)))
            return np.asarray(self._scale.fraction(np.asarray(found, float).reshape(len(totals))))

    @contextmanager
    def _blamed(self, method: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            hint = "Each total is a NumPy array, and the result must be one of the same length."
            if isinstance(error, KeyError):
                hint = f"No record has that count. {suggest(str(error.args[0]), self._columns)}"
            raise KurabeError(
                f"The `{method}` of the metric {self._metric.name} failed: {describe(error)}."
                + (f" {hint}" if method == "value" else "")
            ) from None


class Confidences:
    """The answers that came with one kind of confidence."""

    def __init__(self) -> None:
        self.values = array("d")
        self.scores = array("d")
        self.positions = array("q")
        """-1 for a case's later repeats, which are no new evidence."""


class Partition:
    """Which group, or which subject, each case is in."""

    def __init__(self) -> None:
        self.names: dict[str, int] = {}
        self._numbers: dict[int, int] = {}

    def add(self, position: int, name: str) -> None:
        self._numbers[position] = self.names.setdefault(name, len(self.names))

    def by_position(self) -> Ints | None:
        """Each case's number among `names`, or None if no case is in any."""
        if not self.names:
            return None
        numbers = np.zeros(max(self._numbers) + 1, int)
        numbers[list(self._numbers)] = list(self._numbers.values())
        return numbers


class Shared:
    """What the tallies of a run's arms have in common, so that their scores can be paired."""

    def __init__(self, task: Task, metrics: Sequence[Metric]) -> None:
        self.task, self.metrics, self.tags = task, metrics, TagTally()
        self.correlated = any(isinstance(each, Correlation) for each in metrics)
        self.groups, self.subjects = Partition(), Partition()
        self.counts = {
            each.name: CountTally(each)
            for each in metrics
            if not isinstance(each, Mean | Ratio | Macro | SubjectMean | Correlation)
        }
        self.macro = next((each for each in metrics if isinstance(each, Macro)), None)
        self.labels: list[str] = []
        self._by_key: dict[Hashable, int] = {}
        self._by_text: dict[str, int] = {}
        with suppress(LookupError):  # Labels keep the task's order, if all cases share them.
            for label in task.candidates({}) if self.macro else ():
                self.code(label)

    def code(self, label: Any) -> int:
        """A label's index in `labels`."""
        text = as_text(label)
        if (code := self._by_text.get(text)) is None:
            code = self._by_key.setdefault(self.task.key(label), len(self.labels))
            self._by_text[text] = code
            if code == len(self.labels):
                self.labels.append(text)
        return code


class ArmTally:
    """One arm's records, case by case. A value that a case lacks is NaN."""

    def __init__(self, arm: int, given: ArmInfo, shared: Shared, repeats: int = 1) -> None:
        self.arm, self.shared, self._repeats = arm, shared, repeats
        self.statuses = dict.fromkeys(STATUSES, 0)
        self.causes: Counter[str] = Counter()
        self.spend, self.failed_spend, self.judge_spend = Spend(), Spend(), Spend()
        self.reasons = self.reason_length = self.flaky_count = 0
        self._format_known = False
        self.flaky: list[FlakyCase] = []
        self.confidences: dict[ConfidenceSource, Confidences] = defaultdict(Confidences)
        self.parts = PartTally(given, shared.task)
        self.misreading = Misreading(shared.task)
        self.positions = array("q")
        self.missing: dict[int, float] = {}
        """By index, the share of a case's repeats that were errors."""
        self.seconds, self.dollars = array("f"), array("f")
        """What each case's first scored attempt cost."""
        self.latencies = array("d")
        """The seconds of every scored attempt."""
        self._columns = {
            count: array("d") for metric in shared.metrics for count in _counts_read(metric)
        }
        self._scores, self._formatted, self._cells = array("d"), array("d"), array("i")
        self._passes = array("d")
        """The share of each case's repeats that had full marks, if all of them were scored."""
        self._points = array("d")
        """For a correlation, triples of a case's index, what it expected and what was answered."""
        self._unscored: list[tuple[int, Any]] = []
        """For a correlation, each error's case by index, and what it expected."""

    def add(self, attempts: list[Record]) -> None:
        """Count every repeat of one case."""
        scored = [record for record in attempts if record.score is not None]
        if len(scored) < len(attempts):
            self.missing[len(self.positions)] = 1 - len(scored) / len(attempts)
        for record in attempts:
            self._count(record, scored)
            if self.shared.correlated:
                self._add_point(record)
        if len(scored) == 1:  # The usual case, kept quick.
            first = scored[0]
            self._scores.append(first.score or 0.0)
            self._formatted.append(nan if first.formatted is None else first.formatted)
            for (name, is_sum), column in self._columns.items():
                column.append(first.counts.get(name, 0.0 if is_sum else nan))
        else:
            self._add_repeats(scored)
        whole = len(scored) == self._repeats
        self._passes.append(sum(r.score == 1 for r in scored) / len(scored) if whole else nan)
        for counts in self.shared.counts.values():
            counts.add(self.arm, scored)
        spend = scored[0].spend if scored else None
        self.seconds.append(spend.seconds if spend else nan)
        self.dollars.append(spend.dollars if spend else nan)
        first = attempts[0]
        self.positions.append(first.position)
        if first.group:
            self.shared.groups.add(first.position, first.group)
        if first.subject:
            self.shared.subjects.add(first.position, normalise(first.subject))

    def scores(self, metric: Metric) -> Scores:
        """The cases that bear on a metric."""
        positions = np.asarray(self.positions)
        if isinstance(metric, Macro):
            case, expected, answered = np.asarray(self._cells).reshape(-1, 3).T
            kept, case = np.unique(case, return_inverse=True)
            labels = len(self.shared.labels)
            return Labelled(positions[kept], case, expected, answered, labels, metric.of)
        if isinstance(metric, Correlation):
            return self._correlated(metric, np.asarray(self._points).reshape(-1, 3))
        if isinstance(metric, SubjectMean):
            return self.by_subject(np.asarray(self._scores))
        if isinstance(metric, Ratio):
            scores = Sums(positions, self._sum(metric.numerator), self._sum(metric.denominator))
        elif isinstance(metric, Mean):
            scores = Sums(positions, _require_fractions(metric, self.column(metric)))
        else:
            return self.shared.counts[metric.name].scores(self.arm)
        present = ~np.isnan(scores.top)
        return scores if present.all() else scores.take(np.flatnonzero(present))

    def column(self, metric: Mean) -> Floats:
        """The metric for every case that the arm ran on, as a fraction of its range."""
        if isinstance(metric, Passes):
            return np.asarray((np.floor if metric.every else np.ceil)(self._passes))
        if metric is not FORMAT_RATE:
            count = metric.count
            own = np.asarray(self._scores if count is None else self._columns[count, False])
            if isinstance(metric, Loss):
                return np.asarray(1 - own)
            return own if count is None else np.asarray(scale_of(metric).fraction(own))
        if self.statuses["answered"] and not self._format_known:
            # The task does not say whether an answer kept its format, so only failures would count.
            return np.full(len(self.positions), nan)
        return np.asarray(self._formatted)

    def by_subject(self, values: Floats) -> Sums:
        """The mean over subjects of a value for each case."""
        if (subjects := self.shared.subjects.by_position()) is None:
            return Sums(np.zeros(0, int), np.zeros(0))
        known = ~np.isnan(values)
        positions = np.asarray(self.positions)[known]
        return Stratified.of(positions, values[known], subjects[positions])

    def with_errors(self, metric: Correlation, *, right: bool) -> Correlated:
        """A correlation if each error had been the right answer, or had been no answer."""
        added = [(case, x, x if right else metric.worst(x)) for case, x in self._unscored]
        return self._correlated(metric, np.append(self._points, added).reshape(-1, 3))

    def _correlated(self, metric: Correlation, points: Floats) -> Correlated:
        kept, case = np.unique(points[:, 0].astype(int), return_inverse=True)
        positions = np.asarray(self.positions)[kept]
        return Correlated(positions, case, points[:, 1], points[:, 2], metric.ranked)

    def _sum(self, weights: dict[str, float]) -> Floats:
        columns = (
            weight * np.asarray(self._columns[name, True]) for name, weight in weights.items()
        )
        return sum(columns, np.zeros(len(self.positions)))

    def _count(self, record: Record, scored: list[Record]) -> None:
        self.statuses[record.status] += 1
        answered = record.status == "answered"
        if record.spend:
            (self.failed_spend if record.score is None else self.spend).add(record.spend)
        if record.judge_spend:
            self.judge_spend.add(record.judge_spend)
        if not answered and record.cause:
            cause = f"{record.status}: {shorten(' '.join(record.cause[:400].split()), 200)}"
            if cause in self.causes or len(self.causes) < _MOST_CAUSES:
                self.causes[cause] += 1
        if record.score is None:
            return
        self.misreading.add(record)
        seconds = record.seconds
        self.latencies.append(nan if seconds is None else seconds)
        if self.shared.macro:
            answer = self.shared.code(record.answer) if answered else -1
            self._cells.extend((len(self.positions), self.shared.code(record.expected), answer))
        if record.parts:
            self.parts.add(record.parts, 1 / len(scored))
        if not answered:
            return
        if record.formatted is not None:
            self._format_known = True
        if record.reason:
            self.reasons += 1
            self.reason_length += len(record.reason)
        if record.confidence_source and record.confidence is not None and record.confidence >= 0:
            kept = self.confidences[record.confidence_source]
            kept.values.append(min(record.confidence, 1.0))
            kept.scores.append(record.score)
            kept.positions.append(record.position if record is scored[0] else -1)

    def _add_point(self, record: Record) -> None:
        case, counts = len(self.positions), record.counts
        if {"expected", "answered"} <= counts.keys():
            self._points.extend((case, counts["expected"], counts["answered"]))
        elif record.score is None:
            self._unscored.append((case, record.expected))

    def _add_repeats(self, scored: list[Record]) -> None:
        scores = [record.score or 0.0 for record in scored]
        self._scores.append(_mean(scores))
        self._formatted.append(_mean(record.formatted for record in scored))
        for (name, is_sum), column in self._columns.items():
            column.append(
                _mean(record.counts.get(name, 0.0 if is_sum else nan) for record in scored)
            )
        if len(set(scores)) > 1:
            self.flaky_count += 1
            if len(self.flaky) < _MOST_FLAKY:
                self.flaky.append(FlakyCase(scored[0].case_id, scores))


class TagTally:
    """Which cases have which tags."""

    def __init__(self) -> None:
        self._axes: dict[str, dict[str, array[int]]] = defaultdict(lambda: defaultdict(_positions))
        """By axis and value, the positions of the cases."""
        self._skipped: set[str] = set()
        self._position: int | None = None

    def add(self, record: Record) -> None:
        """Note a record's tags, once for each case."""
        if record.position == self._position:
            return
        self._position = record.position
        for axis, value in record.tags.items():
            if axis not in self._skipped:
                self._axes[axis][value].append(record.position)
                if len(self._axes[axis]) > _MOST_VALUES:
                    self._skipped.add(axis)
                    del self._axes[axis]

    def warnings(self) -> Iterator[str]:
        """A sentence for each axis that was left out."""
        for name in sorted(self._skipped):
            yield f"The tag {name!r} has over {_MOST_VALUES} values, so scores by it are left out."

    def scores(self, scores: Scores, passed: Ints, inference: Inference) -> Iterator[TagScore]:
        """An arm's score for every value of every axis, given the positions that it passed."""
        passes = np.isin(scores.positions, passed)
        for axis, values in self._axes.items():
            for value, positions in sorted(values.items()):
                start = np.searchsorted(scores.positions, positions)
                cases = start[start < np.searchsorted(scores.positions, positions, "right")]
                if estimate := inference.estimate(scores.take(cases)):
                    yield TagScore(axis, value, estimate, int(passes[cases].sum()))


def by_case(records: Iterable[Record]) -> Iterator[list[Record]]:
    """The repeats of each arm's attempt at each case."""
    return (list(group) for _, group in groupby(records, attrgetter("position", "arm")))


def _require_fractions(metric: Metric, values: Floats) -> Floats:
    if len(outside := values[(values < -1e-9) | (values > 1 + 1e-9)]):
        scale = scale_of(metric)
        raise KurabeError(
            f"The metric {metric.name} came to {scale.value(outside[0]):g}, and must be from "
            f"{scale.low:g} to {scale.high:g}. Rescale it, or give it its `bounds`."
        )
    return values


def _counts_read(metric: Metric) -> list[tuple[str, bool]]:
    """The counts that a built-in metric reads, and whether a record without one adds 0 to a sum."""
    if isinstance(metric, Ratio):
        return [(name, True) for name in (*metric.numerator, *metric.denominator)]
    if (
        isinstance(metric, Mean)
        and metric.count is not None
        and metric not in (FORMAT_RATE, *PASSES)
    ):
        return [(metric.count, False)]
    return []


def _mean(values: Iterable[float | None]) -> float:
    known = [value for value in values if value is not None and not isnan(value)]
    return sum(known) / len(known) if known else nan


class _Vote:
    def __init__(self) -> None:
        self.stops_early = False
        self.weight = self.samples = 0.0
        self.gains: list[float] = []
        """How much each further sample changed the total score."""


class _Stage:
    def __init__(self, strategy: str) -> None:
        self.strategy = strategy
        self.weight = self.answered = self.score = self.replaced = 0.0


class PartTally:
    """One arm's votes and fallbacks, however deep. Weights add up to at most 1 for a case."""

    def __init__(self, arm: ArmInfo, task: Format) -> None:
        self._arm = arm
        self._task = task
        self._text_key = lru_cache(1024)(task.key)
        self._votes: dict[str, _Vote] = defaultdict(_Vote)
        self._fallbacks: dict[str, list[_Stage]] = defaultdict(list)

    def add(self, parts: Sequence[Part], weight: float) -> None:
        """Count the parts of one attempt."""
        self._add(parts, weight, self._arm.tree, self._arm.strategy)

    def vote_curves(self, arm: int, inference: Inference) -> list[VoteCurve]:
        """The score against the number of samples, for each vote."""
        if not self._task.merges_whole:
            return []  # Its winner is built from pieces, so a majority's score would mislead.
        return [
            VoteCurve(
                strategy,
                vote.samples / vote.weight,
                vote.stops_early,
                [
                    CurvePoint(size, inference.rate(total, vote.weight), arm)
                    for size, total in enumerate(accumulate(vote.gains), 1)
                ],
            )
            for strategy, vote in self._votes.items()
        ]

    def fallback_use(self, inference: Inference) -> list[PartUse]:
        """How often each part of each fallback ran, and how it scored."""
        return [
            PartUse(
                fallback,
                index,
                stage.strategy,
                stage.weight / stages[0].weight,
                stage.answered / stage.weight,
                inference.rate(stage.score, stage.weight),
                stage.replaced / stage.weight if index else None,
            )
            for fallback, stages in self._fallbacks.items()
            for index, stage in enumerate(stages)
        ]

    def _add(self, parts: Sequence[Part], weight: float, tree: dict[str, Any], label: str) -> None:
        if not tree or any(part.score is None and part.status == "answered" for part in parts):
            return  # Missing data, like an error.
        arguments = tree["arguments"]
        if tree["name"] == "vote":
            self._votes[label].stops_early = arguments.get("stop", "never") != "never"
            self._add_vote(self._votes[label], parts, weight)
            weight /= len(parts)
        elif tree["name"] == "fallback":
            self._add_fallback(self._fallbacks[label], parts, weight)
        # The parts are runs of a strategy's one inner strategy, or of each of several in order.
        inner = [value for value in arguments.values() if isinstance(value, dict)]
        for part, own in zip(parts, inner * len(parts) if len(inner) == 1 else inner, strict=False):
            if part.parts:
                self._add(part.parts, weight, own, part.strategy)

    def _add_vote(self, vote: _Vote, samples: Sequence[Part], weight: float) -> None:
        vote.weight += weight
        vote.samples += weight * len(samples)
        vote.gains.extend([0.0] * (len(samples) - len(vote.gains)))
        counts: dict[Hashable, int] = {}
        most, tied, tied_total, before = 0, 0, 0.0, 0.0
        for index, sample in enumerate(samples):
            if sample.status != "answered":
                continue
            answer = sample.answer
            key = self._text_key(answer) if isinstance(answer, str) else self._task.key(answer)
            count = counts[key] = counts.get(key, 0) + 1
            if count > most:
                most, tied, tied_total = count, 0, 0.0
            if count == most:
                tied, tied_total = tied + 1, tied_total + (sample.score or 0.0)
                vote.gains[index] += weight * (tied_total / tied - before)
                before = tied_total / tied

    def _add_fallback(self, stages: list[_Stage], parts: Sequence[Part], weight: float) -> None:
        stages.extend(_Stage(part.strategy) for part in parts[len(stages) :])
        before = 0.0
        for stage, part in zip(stages, parts, strict=False):
            stage.weight += weight
            stage.answered += weight * (part.status == "answered")
            stage.replaced += weight * before
            before = part.score or 0.0
            stage.score += weight * before
