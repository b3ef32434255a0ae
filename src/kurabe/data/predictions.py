"""Reading replies that were produced elsewhere, and matching them to cases."""

from contextlib import suppress
from typing import Any, NamedTuple

from kurabe.core.errors import KurabeError
from kurabe.core.text import as_text
from kurabe.data.cases import CaseSet
from kurabe.data.cells import is_empty, plain_text, unguard
from kurabe.data.columns import IDS, MISSING, REPLIES, find, listing, pick, require
from kurabe.data.encoding import text_file
from kurabe.data.formats.base import Table
from kurabe.data.formats.plain import plain_lines
from kurabe.data.local import is_file, local_file
from kurabe.data.tables import open_table
from kurabe.reading.tagged import write_tagged

Prediction = str | list[str | None] | None
"""A reply, several sampled replies, or None where the file has null."""


class _Entry(NamedTuple):
    id: str
    reply: Prediction
    place: str


def read_predictions(reference: str | Table, cases: CaseSet) -> dict[int, Prediction]:
    """The reply to each case, by the case's position, from `FILE`, `FILE:COLUMN` or a table."""
    tagging = cases.profile.format == "conllu"
    if isinstance(reference, Table):
        return _matched(_entries(reference, None, tagging), cases, reference.name)
    path, column = split_reference(reference)
    table = _table(path, column)
    if table is None:
        return _by_position(_line_replies(path, len(cases)), len(cases), path)
    if table.format == "conllu" and not column:
        column = cases.profile.expected if tagging else "upos"
    return _matched(_entries(table, column, tagging), cases, path)


def _table(path: str, column: str | None) -> Table | None:
    """None for a file of lines, which may themselves be JSON or hold tabs."""
    if column or not path.lower().endswith(".txt"):
        table = open_table(path, names=[column] if column else [])
        return table if column or table.format != "text" else None
    with suppress(KurabeError):
        if find((table := open_table(path)).columns, REPLIES):
            return table
    return None


def _matched(entries: list[_Entry], cases: CaseSet, path: str) -> dict[int, Prediction]:
    if any(entry.id for entry in entries):
        positions = {case.id: case.position for case in cases}
        # Rows that kurabe wrote carry the ids that it made, and may be in any order.
        if cases.ids_given or any(entry.id in positions for entry in entries):
            return _by_id(entries, positions, cases, path)
    return _by_position([entry.reply for entry in entries], len(cases), path)


def split_reference(reference: str) -> tuple[str, str | None]:
    """`FILE[:COLUMN]` as its two parts. Either may hold a colon."""
    if not is_file(reference):
        colons = [index for index, character in enumerate(reference) if character == ":"]
        existing = [index for index in colons if is_file(reference[:index])]
        for index in reversed(existing or colons[reference.startswith("hf:") * 2 :]):
            return reference[:index], reference[index + 1 :] or None
    return reference, None


def _line_replies(path: str, count: int) -> list[Prediction]:
    """A blank line is an empty reply, unless the count comes out right only without them."""
    lines: list[Prediction] = list(plain_lines(text_file(local_file(path))))
    while len(lines) > count and not lines[-1]:
        lines.pop()
    return [line for line in lines if line] if len(lines) > count else lines


def _entries(table: Table, column: str | None, tagging: bool) -> list[_Entry]:
    if not table.columns:
        return []
    id_column = tuple(find(table.columns, IDS)[:1])
    path = require(table.columns, column, table.name) if column else _reply_column(table)
    guarded = table.format in ("csv", "tsv")
    entries = []
    for row in table:
        if (value := pick(row.values, path)) is MISSING:
            raise KurabeError(
                f"{row.place}: it has no {'.'.join(path)!r}. Write null for a missing reply."
            )
        id = pick(row.values, id_column) if id_column else None
        if guarded:
            id, value = id and unguard(id), unguard(value)
        if tagging and _is_tagged(value):
            value = write_tagged(value)
        entries.append(_Entry("" if is_empty(id) else plain_text(id), _reply(value), row.place))
    return entries


def _reply_column(table: Table) -> tuple[str, ...]:
    others = [column for column in table.columns if not find([column], IDS)]
    if found := find(others, REPLIES) or (others if len(others) == 1 else []):
        return (found[0],)
    raise KurabeError(
        f"{table.name} has no column `output` or `completion`. Name the one that holds the "
        f"replies, as in {table.name}:COLUMN. It has {listing(table.columns)}."
    )


def _is_tagged(value: Any) -> bool:
    """Whether a list is one sentence's words and tags, rather than several samples."""
    return isinstance(value, list) and all(isinstance(p, list) and len(p) == 2 for p in value)


def _reply(value: Any) -> Prediction:
    if isinstance(value, list):
        return [None if sample is None else as_text(sample) for sample in value]
    return None if value is None else as_text(value)


def _by_position(replies: list[Prediction], count: int, name: str) -> dict[int, Prediction]:
    if len(replies) != count:
        raise KurabeError(
            f"{name} has {len(replies):,} replies, but there are {count:,} cases. Replies are "
            "matched by position unless both files have an `id`, so the counts must be equal."
        )
    return dict(enumerate(replies))


def _by_id(
    entries: list[_Entry], positions: dict[str, int], cases: CaseSet, name: str
) -> dict[int, Prediction]:
    seen: dict[str, _Entry] = {}
    for entry in entries:
        if not entry.id:
            raise KurabeError(f"{entry.place}: this reply has no id, though others have.")
        if (first := seen.setdefault(entry.id, entry)) is not entry:
            raise KurabeError(
                f"{entry.place}: duplicate id {entry.id!r}, first used at {first.place}. "
                "Give each case one row, with several samples as a list."
            )
    left_out = cases.left_out_ids
    faults = []
    if missing := [id for id in positions if id not in seen]:
        faults.append(f"no reply for {len(missing):,} of the cases' ids ({_some(missing)})")
    if extra := [id for id in seen if id not in positions and id not in left_out]:
        faults.append(
            f"{len(extra):,} id(s) that no case has ({_some(extra)}; see {seen[extra[0]].place})"
        )
    if faults:
        raise KurabeError(f"{name} has {', and '.join(faults)}.")
    return {position: seen[id].reply for id, position in positions.items()}


def _some(ids: list[str]) -> str:
    return ", ".join(map(repr, ids[:3])) + ", ..." * (len(ids) > 3)
