"""Deriving an unanswerable twin of a case, by removing the sentences that hold its answer."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from kurabe.core.case import Case
from kurabe.core.errors import KurabeError, suggest
from kurabe.core.text import as_text, fold
from kurabe.data.columns import QUESTIONS, column_key
from kurabe.evalsets.casefile import editing
from kurabe.evalsets.reading import TASK, read_cases
from kurabe.evalsets.splice import Row
from kurabe.evalsets.upkeep import Added, add_rows, new_row
from kurabe.reading.matching import comparable, contains, search
from kurabe.scoring.text import expectation

_NOT_ABBREVIATION = "".join(
    rf"(?<!\b{word}\.)" for word in ("Mr", "Ms", "Mrs", "Dr", "St", "No", r"\.\w")
)
_SENTENCE_END = re.compile(
    rf"""[.!?]{_NOT_ABBREVIATION}["')”’]*\s+(?=[^a-z\s])|[。！？][」』）]*\s*|\n\s*"""
)


def add_twins(cases_file: Path, ids: Sequence[str] = ()) -> Added:
    """Add a draft twin of each of these cases, or of every case that allows one."""
    with editing(cases_file, create=False) as file:
        cases = {case.id: case for case in read_cases(cases_file)[0]}
        rows = []
        for id_ in ids or cases:
            if id_ not in cases:
                raise KurabeError(
                    f"{cases_file} has no case {id_!r}. {suggest(id_, cases, most=5)}"
                )
            if row := twin_of(TASK.prepare(cases[id_])):
                rows.append(row)
            elif ids:
                raise KurabeError(
                    f"{cases[id_].place}: {id_!r} has no twin. That takes a case that expects an "
                    "answer, and a document with that answer in some sentences but not all."
                )
        return add_rows(file, rows)


def twin_of(case: Case) -> Row | None:
    """A draft of a prepared case with its answer removed, which expects an abstention."""
    phrases = [*case.checks.get("must_include", ()), *case.checks.get("must_include_all", ())]
    patterns = case.checks.get("must_match", ())
    if expectation(case) not in ("answer", None) or len(case.fields) < 2:
        return None

    def holds_answer(sentence: str) -> bool:
        text = comparable(sentence)
        return any(contains(text, phrase) for phrase in phrases) or any(
            search(sentence, pattern) for pattern in patterns
        )

    questions = [name for name in case.fields if column_key(name) in QUESTIONS]
    longest = max(case.fields, key=lambda name: len(as_text(case.fields[name])))
    documents = [name for name in case.fields if name not in questions] if questions else [longest]
    try:
        cut = {name: _without(case.fields[name], holds_answer) for name in documents}
    except TimeoutError:
        return None
    if not any(left and left != case.fields[name] for name, left in cut.items()):
        return None
    fields = case.fields | cut
    # An abstention may well repeat words of the question.
    remaining = comparable(" ".join(map(as_text, fields.values())))
    checks: dict[str, Any] = {"expect": "abstain"}
    if forbidden := [phrase for phrase in phrases if not contains(remaining, phrase)]:
        checks["must_not_include"] = forbidden
    if "max_chars" in case.checks:
        checks["max_chars"] = case.checks["max_chars"]
    tags = {axis: "abstain" if fold(tag) == "answer" else tag for axis, tag in case.tags.items()}
    note = f"{case.id} without its answer; check that nothing left gives the answer away"
    return new_row(fields, checks, id=f"{case.id}-unanswerable", note=note, tags=tags, draft=True)


def _without(value: Any, unwanted: Callable[[str], bool]) -> Any:
    if isinstance(value, dict):
        return {key: _without(item, unwanted) for key, item in value.items()}
    if isinstance(value, list):
        return [left for item in value if (left := _without(item, unwanted)) != ""]
    if not isinstance(value, str):
        return value
    ends = [0, *(found.end() for found in _SENTENCE_END.finditer(value)), len(value)]
    sentences = [value[start:end] for start, end in pairwise(ends)]
    kept = [sentence for sentence in sentences if not unwanted(sentence)]
    return value if kept == sentences else "".join(kept).strip()
