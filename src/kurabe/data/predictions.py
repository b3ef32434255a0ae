"""Reading replies that were produced elsewhere, and matching them to cases."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from kurabe.core.errors import KurabeError
from kurabe.core.text import as_text, normalise
from kurabe.data import columns as names
from kurabe.data.cases import CaseSet
from kurabe.data.cells import is_empty, plain_text, unguard
from kurabe.data.columns import IDS, MISSING, REPLIES, find, is_key, listing, locate, pick, require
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
    place: str


def read_predictions(
    reference: str | Table, cases: CaseSet, id_column: str | None = None
) -> dict[int, Prediction]:
    """The reply to each case, by the case's position, from `FILE`, `FILE:COLUMN` or a table.

    `id_column` names the replies' column of case ids. Notes on how the file was read are added to
    the cases' warnings.
    """
    if isinstance(reference, Table):
        name, column, table = reference.name, None, reference
    else:
        name, column = split_reference(reference)
        if (found := _table(name, column or id_column, cases.encoding)) is None:
            replies = _line_replies(name, cases)
            return {case: replies[case] for case in _by_position(len(replies), cases, name)}
        table = found
    cases.warnings += [note for note in table.notes if note not in cases.warnings]
    if not table.columns:
        return dict.fromkeys(_by_position(0, cases, name))
    tagging = cases.profile.format == "conllu"
    if table.format == "conllu" and not column:
        column = cases.profile.expected if tagging else "upos"
    path = require(table.columns, column, name) if column else _reply_column(table, id_column)
    replies = _replies(table, path, tagging)
    rows = _join(table, path[0], cases, id_column)
    return {position: replies[row] for position, row in enumerate(rows)}


def _table(path: str, column: str | None, encoding: str | None) -> Table | None:
    """None for a file of lines, which may themselves be JSON or hold tabs."""
    if column or not path.lower().endswith(".txt"):
        table = open_table(path, names=[column] if column else [], encoding=encoding)
        return table if column or table.format != "text" else None
    with suppress(KurabeError):
        if find((table := open_table(path, encoding=encoding)).columns, REPLIES):
            return table
    return None


def split_reference(reference: str) -> tuple[str, str | None]:
    """`FILE[:COLUMN]` as its two parts. Either may hold a colon."""
    if not is_file(reference):
        colons = [index for index, character in enumerate(reference) if character == ":"]
        existing = [index for index in colons if is_file(reference[:index])]
        for index in reversed(existing or colons[reference.startswith("hf:") * 2 :]):
            return reference[:index], reference[index + 1 :] or None
    return reference, None


def _line_replies(path: str, cases: CaseSet) -> list[Prediction]:
    """A blank line is an empty reply, unless the count comes out right only without them."""
    text, count = text_file(local_file(path), cases.encoding), len(cases)
    cases.warnings += text.notes
    lines: list[Prediction] = list(plain_lines(text))
    while len(lines) > count and not lines[-1]:
        lines.pop()
    return [line for line in lines if line] if len(lines) > count else lines


def _replies(table: Table, path: tuple[str, ...], tagging: bool) -> list[Prediction]:
    replies = []
    for row in table:
        if (value := pick(row.values, path)) is MISSING:
            raise KurabeError(
                f"{row.place}: it has no {'.'.join(path)!r}. Write null for a missing reply."
            )
        if table.format in ("csv", "tsv"):
            value = unguard(value)
        replies.append(_reply(write_tagged(value) if tagging and _is_tagged(value) else value))
    return replies


def _reply_column(table: Table, id_column: str | None) -> tuple[str, ...]:
    others = [column for column in table.columns if not is_key(column) and column != id_column]
    found = find(others, REPLIES) or others
    if len(set(map(names.column_key, found))) == 1:
        return (found[0],)
    fault = "several columns of replies" if find(others, REPLIES) else "no column `output`"
    raise KurabeError(
        f"{table.name} has {fault}. Name the one that holds the replies, as in "
        f"{table.name}:COLUMN. It has {listing(table.columns)}."
    )


def _is_tagged(value: Any) -> bool:
    """Whether a list is one sentence's words and tags, rather than several samples."""
    return isinstance(value, list) and all(isinstance(p, list) and len(p) == 2 for p in value)


def _reply(value: Any) -> Prediction:
    if isinstance(value, list):
        return [None if sample is None else as_text(sample) for sample in value]
    return None if value is None else as_text(value)


def _join(table: Table, reply_column: str, cases: CaseSet, id_column: str | None) -> Sequence[int]:
    """Each case's row of replies: by id, else by the columns that both have, else by position."""
    columns = [column for column in table.columns if column != reply_column]
    if id_column:
        path: tuple[str, ...] | None = require(table.columns, id_column, table.name)
    else:
        path = _named(columns, cases.id_column) or _named(columns, *IDS)
    entries = _ids(table, path) if path else []
    if any(entry.id for entry in entries):
        ids = [case.id for case in cases]
        # Rows that kurabe wrote carry the ids that it made.
        if cases.ids_given or not {entry.id for entry in entries}.isdisjoint(ids):
            return _by_id(entries, ids, cases, table.name)
    if id_column:
        if not locate(cases.columns, id_column):
            raise KurabeError(f"The cases have no id to match {id_column!r}. Name it with --id.")
        columns = [id_column]
    if rows := _by_shared_columns(table, columns, cases):
        return rows
    _refuse_reordered(table, columns, cases)
    return _by_position(sum(1 for _ in table), cases, table.name)


def _named(columns: Sequence[str], *wanted: str | None) -> tuple[str, ...] | None:
    return tuple(find(columns, [names.column_key(name) for name in wanted if name])[:1]) or None


def _cell(value: Any) -> str:
    """A key as text, whichever format it was saved in."""
    return "" if is_empty(value) else unguard(plain_text(value))


def _ids(table: Table, path: tuple[str, ...]) -> list[_Entry]:
    return [_Entry(_cell(pick(row.values, path)), row.place) for row in table]


def _hashes(rows: Iterable[dict[str, Any]], columns: Sequence[str]) -> list[tuple[int, ...]]:
    """Each column's values, hashed so that long inputs take no room."""
    hashed = ([hash(normalise(_cell(pick(row, (name,))))) for name in columns] for row in rows)
    return list(zip(*hashed, strict=True))


def _by_shared_columns(table: Table, columns: list[str], cases: CaseSet) -> Sequence[int] | None:
    """Join on every column that has the same values in both files; None if there is none."""
    inputs = cases.input_columns
    pairs = [
        (found[0], column)
        for column in columns
        if (found := _named(cases.columns, column))
        and (found[0] in inputs or not _may_be_predicted(column, cases))
    ]
    if len(inputs) == 1:  # The cases' `question` may be the replies' `prompt`.
        renamed = [c for c in find(columns, names.INPUTS) if not _named(cases.columns, c)]
        pairs += [(inputs[0], column) for column in renamed]
    if not pairs:
        return None
    ours = _hashes((row for _, row in cases.with_rows()), [own for own, _ in pairs])
    theirs = _hashes((row.values for row in table), [column for _, column in pairs])
    shared = []
    for (own, column), wanted, given in zip(pairs, ours, theirs, strict=True):
        if Counter(wanted) == Counter(given):
            shared.append((column, wanted, given))
        elif is_key(column) and len(set(wanted)) == len(wanted) and len(set(given)) > 1:
            ids = [_cell(pick(row, (own,))) for _, row in cases.with_rows()]
            return _by_id(_ids(table, (column,)), ids, cases, table.name)
        elif own in inputs and len(wanted) == len(given):
            both = set(wanted) & set(given)
            if any(a != b and b in both for a, b in zip(wanted, given, strict=True)):
                raise _unclear(table, f"{column!r} has other values, in another order")
    if not shared:
        return None
    keys = list(zip(*(wanted for _, wanted, _ in shared), strict=True))
    row_keys = list(zip(*(given for _, _, given in shared), strict=True))
    if keys == row_keys:
        return range(len(keys)) if len(set(keys)) == len(keys) else None
    rows = {key: row for row, key in enumerate(row_keys)}
    if len(rows) < len(keys) or rows.keys() != set(keys):
        used = listing([column for column, _, _ in shared])
        raise _unclear(table, f"its rows are in another order, and {used} cannot tell them apart")
    return [rows[key] for key in keys]


def _may_be_predicted(column: str, cases: CaseSet) -> bool:
    """Whether a column may hold the model's own answers, as `label` may and `gold` may not."""
    answers = find([column], (*names.EXPECTED, *REPLIES)) or column == cases.profile.expected
    return bool(answers) and not names.is_expected(column)


def _refuse_reordered(table: Table, columns: list[str], cases: CaseSet) -> None:
    """Ask before joining by position if a key of the replies suggests another order."""
    own = list(filter(is_key, cases.columns))
    for column in filter(is_key, columns):
        given = [entry.id for entry in _ids(table, (column,))]
        known = [[_cell(row.get(name)) for _, row in cases.with_rows()] for name in own]
        if given in known:
            return
        numbers = [[str(first + n) for n in range(len(given))] for first in (0, 1)]
        if any(given != ids and sorted(given) == sorted(ids) for ids in known + numbers):
            raise _unclear(table, f"{column!r} suggests that its rows are in another order")


def _unclear(table: Table, cause: str) -> KurabeError:
    return KurabeError(
        f"{table.name}: cannot tell which reply is to which case, since {cause}. Name the column "
        "that identifies a case with --id, and the replies' with --pred-id; or sort the rows."
    )


def _by_position(count: int, cases: CaseSet, name: str) -> range:
    if count != len(cases):
        raise KurabeError(
            f"{name} has {count:,} replies, but there are {len(cases):,} cases. Replies are "
            "matched by position unless both files have an id (see --id and --pred-id), so the "
            "counts must be equal."
        )
    return range(count)


def _by_id(entries: list[_Entry], ids: list[str], cases: CaseSet, name: str) -> list[int]:
    rows: dict[str, int] = {}
    for row, entry in enumerate(entries):
        if not entry.id:
            raise KurabeError(f"{entry.place}: this reply has no id, though others have.")
        if (first := rows.setdefault(entry.id, row)) != row:
            raise KurabeError(
                f"{entry.place}: duplicate id {entry.id!r}, first used at {entries[first].place}. "
                "Give each case one row, with several samples as a list."
            )
    known = cases.left_out_ids.union(ids)
    faults = []
    if missing := [id for id in ids if id not in rows]:
        faults.append(f"no reply for {len(missing):,} of the cases' ids ({_some(missing)})")
    if extra := [id for id in rows if id not in known]:
        place = entries[rows[extra[0]]].place
        faults.append(f"{len(extra):,} id(s) that no case has ({_some(extra)}; see {place})")
    if faults:
        hint = " --id and --pred-id choose the columns of ids." * (len(missing) == len(ids))
        raise KurabeError(f"{name} has {', and '.join(faults)}.{hint}")
    return [rows[id] for id in ids]


def _some(ids: list[str]) -> str:
    return ", ".join(map(repr, ids[:3])) + ", ..." * (len(ids) > 3)
