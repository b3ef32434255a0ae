"""What a task adds to summaries, reports and exports."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from kurabe.core.case import Case
from kurabe.core.errors import KurabeError
from kurabe.core.record import Record
from kurabe.core.run import RunInfo
from kurabe.core.table import ConfusionMatrix, ReportTable
from kurabe.core.text import as_text

Sections = dict[str, Any]
Writer = Callable[[Path, Iterable[tuple[Case, Record]]], None]
Alignment = list[tuple[str, list[list[str]], list[list[str]]]]
"""Runs of words: each has its result, such as "right", then the expected and given [word, tag]s."""


class FieldRow(NamedTuple):
    """One part of an answer beside the expected one. A side that lacks it is ""."""

    name: str
    expected: str
    given: str
    result: Literal["right", "wrong", "missed", "extra"]


class Display(Struct, frozen=True):
    """How a task's results are shown. Subclass it to add analyses, tables or a file format."""

    exact: bool = False
    """Answers are short and canonical, so arms that give different ones disagree."""
    grade: str | None = None
    """For answers too long for the grid of cases: the name of the score shown instead."""

    def sections(self, info: RunInfo, records: Iterable[Record]) -> Sections:
        """The task's own analyses as JSON data, by name. They are kept in `Summary.sections`."""
        return {}

    def tables(self, sections: Sections, arms: Sequence[str]) -> dict[str, ReportTable]:
        """Tables of `sections`, by the name that `--table` takes. `arms` are the arms' names."""
        return {}

    def matrices(self, sections: Sections, arms: Sequence[str]) -> list[ConfusionMatrix]:
        """Confusion matrices of `sections`."""
        return []

    def confusions(
        self, record: Record, labels: Container[str]
    ) -> Iterator[tuple[str, str | None]]:
        """The cells of its arm's matrix that a record counts in. None is the last column."""
        answered = record.status == "answered"
        yield as_text(record.expected), as_text(record.answer) if answered else None

    def answer_text(self, answer: Any) -> str:
        """An answer, or an expected one, as a person reads it."""
        return as_text(answer)

    def alignment(self, record: Record) -> Alignment:
        """An answered record's words beside the expected ones, for the page of a case."""
        return []

    def fields(self, record: Record) -> list[FieldRow]:
        """An answered record's parts beside the expected ones, for the page of a case."""
        return []

    def reference(self, record: Record) -> str | None:
        """The text against which the page of a case marks an answered record's words."""
        return None

    def writer(self, path: Path) -> Writer | None:
        """What exports one arm's answers to `path`, if its suffix names a format of the task's."""
        if path.suffix.lower() == ".conllu":
            raise KurabeError(f"{path}: only a run of the tag task can be written as CoNLL-U.")
        return None
