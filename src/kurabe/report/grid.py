"""The grid of cases by arms: its rows, its filters, and packing its cases into a file.

A filter is a list of marks (short strings) that a case must all have. Marks are computed only
here, so that the file and the viewer always agree.
"""

import base64
import gzip
from collections.abc import Sequence
from functools import lru_cache
from statistics import fmean

import msgspec
from msgspec import Struct

from kurabe.analysis.summary import Summary
from kurabe.analysis.wording import percent
from kurabe.core.case import Case
from kurabe.core.record import Record
from kurabe.core.run import RunInfo
from kurabe.core.text import as_text, digest, normalise
from kurabe.report.case import State, case_sheet, state_of, view_case
from kurabe.report.formatting import brief, shown
from kurabe.report.rendering import json_text
from kurabe.report.tables import matrices_of
from kurabe.scoring.base import MEAN_SCORE
from kurabe.store import browse
from kurabe.store.store import Store
from kurabe.tasks.registry import display_of

MOST_BYTES = 12_000_000
_BUNDLE_BYTES = 500_000
_INPUT_CHARS, _ANSWER_CHARS = 220, 90


class GridRow(Struct, frozen=True):
    """One case, in brief."""

    position: int
    id: str
    input: str
    expected: str
    cells: list[tuple[State, str] | None]
    """By arm; None where it did not run."""


@lru_cache(maxsize=2**16)
def tag_mark(axis: str, value: str) -> str:
    return "t" + digest(axis, value)[:10]


@lru_cache(maxsize=2**16)
def cell_mark(arm: int, expected: str, answer: str | None) -> str:
    """The mark of a confusion matrix's cell. None stands for its last column."""
    return "c" + digest(arm, normalise(expected), answer and normalise(answer))[:10]


class Grid:
    """Makes the rows and marks of one run's cases."""

    def __init__(self, summary: Summary) -> None:
        self._arms = len(summary.arms)
        self._display = display_of(summary.task)
        # With checks added, a case's score is no longer the task's own.
        self._grade = "score" if MEAN_SCORE.name in summary.metric_names else self._display.grade
        self._labels = {matrix.name.arm: set(matrix.labels) for matrix in matrices_of(summary)}

    def row(self, case: Case, records: Sequence[Record]) -> GridRow:
        by_arm, display = _by_arm(records), self._display
        # The shortest field first: a question tells cases apart better than its document.
        fields = " · ".join(sorted(map(as_text, case.fields.values()), key=len))
        hidden = display.grade or case.expected is None
        return GridRow(
            case.position,
            shown(case.id),
            brief(fields, _INPUT_CHARS),
            "" if hidden else brief(display.answer_text(case.expected), _ANSWER_CHARS),
            [self._cell(by_arm[arm]) if arm in by_arm else None for arm in range(self._arms)],
        )

    def marks(self, records: Sequence[Record]) -> frozenset[str]:
        """One case's marks. A kind of result has two, such as "wrong" and "wrong-ARM"."""
        marks = {tag_mark(*tag) for tag in records[0].tags.items()}
        results = set()
        for arm, attempts in _by_arm(records).items():
            scores = [record.score for record in attempts if record.score is not None]
            kinds: set[str] = {r.status for r in attempts if r.status != "answered"}
            if scores:
                if min(scores) < 1:
                    kinds.add("wrong")
                if min(scores) != max(scores):
                    kinds.add("flaky")
                answers = (as_text(r.answer) for r in attempts if r.score is not None)
                results.add((fmean(scores), frozenset(answers if self._display.exact else ())))
            marks |= kinds | {f"{kind}-{arm}" for kind in kinds}
        for record in records:
            if record.status != "error" and (labels := self._labels.get(record.arm)):
                cells = self._display.confusions(record, labels)
                marks.update(cell_mark(record.arm, *cell) for cell in cells)
        return frozenset(marks | {"disagree"} if len(results) > 1 else marks)

    def _cell(self, attempts: list[Record]) -> tuple[State, str]:
        worst = min(attempts, key=lambda record: -1 if record.score is None else record.score)
        state = state_of(worst.status, worst.score)
        if worst.status != "answered":
            text: str = worst.status
        elif self._display.grade and worst.score is not None:
            text = f"{self._grade} {percent(worst.score)}"
        else:
            text = brief(self._display.answer_text(worst.answer), _ANSWER_CHARS)
        if len(attempts) == 1:
            return state, text
        passes = sum(record.score == 1 for record in attempts)
        mixed = passes and state in ("wrong", "blank")
        return "partial" if mixed else state, f"{passes}/{len(attempts)} · {text}"


def _by_arm(records: Sequence[Record]) -> dict[int, list[Record]]:
    by_arm: dict[int, list[Record]] = {}
    for record in records:
        by_arm.setdefault(record.arm, []).append(record)
    return by_arm


class PackedRow(Struct, frozen=True):
    """A row of the grid, with its marks and the number of the bundle that has its sheet."""

    row: GridRow
    marks: str
    bundle: int


class PackedCases(Struct, frozen=True):
    """The cases that a report file holds."""

    entries: list[PackedRow]
    bundles: list[str]
    """Each is a JSON list of sheets, gzipped and in base 64."""
    total: int
    """The run's cases, with those that did not fit."""
    failing: int


def pack_cases(store: Store, info: RunInfo, summary: Summary) -> PackedCases:
    """As many cases as fit in `MOST_BYTES`, those that some arm failed first.

    Sheets are compressed a few at a time. That shrinks the prompts, which repeat the input and the
    examples, to almost nothing, and the page unpacks only those that it opens.
    """
    failing = browse.failing_positions(store, info.id)
    order = sorted(browse.positions(store, info.id), key=lambda position: position not in failing)
    grid, arms = Grid(summary), range(len(info.arms))
    packed = PackedCases([], [], len(order), len(failing))
    entries, sheets, waiting, size = [], [], 0, 0
    for position in order:
        view = view_case(store, info, store.case_at(info.data_hash, position), arms)
        records = [attempt.record for attempt in view.attempts]
        marks = " ".join(sorted(grid.marks(records)))
        entries.append(PackedRow(grid.row(view.case, records), marks, len(packed.bundles)))
        sheets.append(msgspec.json.encode(case_sheet(view, info.task)))
        waiting += len(sheets[-1])
        if waiting >= _BUNDLE_BYTES or position == order[-1]:
            bundle = base64.b64encode(gzip.compress(b"[" + b",".join(sheets) + b"]", 6, mtime=0))
            size += len(bundle) + len(json_text(entries).encode())
            if size > MOST_BYTES:
                break
            packed.entries.extend(entries)
            packed.bundles.append(bundle.decode())
            entries, sheets, waiting = [], [], 0
    packed.entries.sort(key=lambda entry: entry.row.position)
    return packed
