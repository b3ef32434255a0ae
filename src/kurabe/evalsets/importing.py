"""Importing cases from an application's log of bad answers, or from promptfoo's tests."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from kurabe.core.case import Fields
from kurabe.core.errors import KurabeError
from kurabe.core.text import as_text, excerpt
from kurabe.data import limits
from kurabe.data.cells import is_empty, is_set, read_tags
from kurabe.data.columns import CHECK_KEYS, INPUTS, NOTES, REPLIES, find
from kurabe.data.encoding import text_file
from kurabe.data.formats.jsonl import cleaned
from kurabe.data.local import local_file
from kurabe.data.tables import open_table
from kurabe.evalsets import promptfoo
from kurabe.evalsets.casefile import Row, editing, fields_of, is_input
from kurabe.evalsets.upkeep import Added, add_rows, flaw_in, id_of, new_row

_KINDS = ("kind", "event", "signal", "feedback", "type")
_REPLIES = (*REPLIES, "answer", "回答")
_CORRECTIONS = ("correction", "corrected", "corrected_answer", "corrected_reply", "expected")
_COMMENTS = (*NOTES, "comment", "reason")
_CONTEXTS = ("context", "docs", "documents", "history", "messages", "文脈", "文書")
_NOTE_CHARS = 500


def import_cases(cases_file: Path, source: Path, inputs: Sequence[str] = ()) -> Added:
    """Add what a log or a promptfoo file holds. `inputs` names a log's input fields."""
    if source.resolve() == cases_file.resolve():
        raise KurabeError(f"{source} is the file of cases itself. Name the file to import second.")
    notes: list[str] = []
    entries = _entries(source, notes)
    from_promptfoo = any(promptfoo.is_promptfoo(entry) for entry, _ in entries)
    with editing(cases_file) as file:
        if from_promptfoo:
            rows = promptfoo.rows_of([entry for entry, _ in entries], source, notes)
        else:
            usual = list(dict.fromkeys(name for row in file.rows for name in fields_of(row)))
            rows = [_from_log(entry, place, inputs, usual, notes) for entry, place in entries]
        return add_rows(file, rows, notes, by_checks=from_promptfoo)


def _entries(source: Path, notes: list[str]) -> list[tuple[Row, str]]:
    suffix = source.suffix.lower()
    if suffix in (".yaml", ".yml", ".json") and (config := promptfoo.read_config(source)):
        return [(config, str(source))]
    try:
        table = open_table(str(source), names=["__expected", "__expected1"])
        return [(row.values, row.place) for row in table]
    except KurabeError:
        if suffix not in (".jsonl", ".ndjson", ".log"):
            raise
        return list(_log_lines(source, notes))


def _log_lines(source: Path, notes: list[str]) -> Iterator[tuple[Row, str]]:
    """A log's JSON lines. Bad lines are skipped with a note, as a writer can die in mid-line."""
    text, read = text_file(local_file(source)), 0
    for number, line in enumerate(text.lines(), 1):
        if not (line := line.strip().strip("\ufeff\x1a").removesuffix(",")):
            continue
        try:
            entry = json.loads(line, strict=False)
        except (ValueError, RecursionError):
            entry = None
        if isinstance(entry, dict):
            limits.check_depth(entry, text.place(number))
            read += 1
            yield cleaned(entry), text.place(number)
        else:
            notes.append(f"{text.place(number)}: skipped, as it is not a JSON object.")
    if notes and not read:
        raise KurabeError(f"{source}: no line of it is a JSON object.")


def _from_log(
    entry: Row, place: str, inputs: Sequence[str], usual: Sequence[str], notes: list[str]
) -> Row:
    fields = _input_of(entry, place, inputs, usual)
    rest = {name: value for name, value in entry.items() if name not in fields}

    def first(role: Sequence[str]) -> list[str]:
        return [as_text(rest[name]) for name in find(rest, role) if not is_empty(rest[name])][:1]

    said = [
        f"{label}{excerpt(text, _NOTE_CHARS)}"
        for label, role in (
            ("", _KINDS),
            ("", _COMMENTS),
            ("the reply was: ", _REPLIES),
            ("corrected to: ", _CORRECTIONS),
        )
        for text in first(role)
    ]
    checks = {name: rest[name] for name in CHECK_KEYS if not is_empty(rest.get(name))}
    if checks.pop("function", None):
        notes.append(f"{place}: its function was left out, as a log may not name code to run.")
    if flaw := flaw_in(checks, fields, first(_REPLIES), first(_CORRECTIONS), place):
        notes.append(f"{place}: it is a draft, as its checks {flaw}.")
    tags = read_tags(rest["tags"], place) if rest.get("tags") else {}
    draft = bool(flaw) or is_set(rest.get("draft")) or is_set(rest.get("retired"))
    try:
        return new_row(
            fields, checks, id=id_of(entry), note="; ".join(said), tags=tags, draft=draft
        )
    except KurabeError as error:
        raise KurabeError(f"{place}: {error}") from None


def _input_of(entry: Row, place: str, inputs: Sequence[str], usual: Sequence[str]) -> Fields:
    """An entry's input: the fields named, a nested input, or fields with known names."""
    nested: Any = next((entry[k] for k in ("input", "inputs", "fields") if k in entry), None)
    source = nested if isinstance(nested, dict) else entry
    if inputs:
        fields = {name: source[name] for name in inputs if name in source}
    elif source is nested:
        fields = source
    elif isinstance(nested, str) and len(usual) == 1:
        fields = {usual[0]: nested}
    else:
        known = {*usual, *find(entry, (*INPUTS, *_CONTEXTS))} - {*find(entry, _COMMENTS)}
        fields = {name: value for name, value in entry.items() if name in known and is_input(name)}
    if not fields:
        raise KurabeError(
            f"{place}: cannot tell which of {', '.join(map(repr, source))} is the input. "
            "Name it with --input."
        )
    return fields
