"""Reading replies that were produced elsewhere, and matching them to cases."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from kurabe.core.errors import KurabeError
from kurabe.core.text import as_text, normalise
from kurabe.data import columns as names
from kurabe.data.batches import KEY, batch_replies, is_batch_output
from kurabe.data.cases import CaseSet
from kurabe.data.cells import is_empty, plain_text, unguard
from kurabe.data.columns import (
    MISSING,
    REPLIES,
    column_key,
    find,
    is_key,
    listing,
    locate,
    pick,
    require,
)
from kurabe.data.encoding import text_file
from kurabe.data.formats.base import Row, Table
from kurabe.data.local import is_file, local_file
from kurabe.data.tables import open_table, plain_lines
from kurabe.reading.tagged import write_tagged

_WHOLE = re.compile(r"0*([0-9]+?)(?:[.,]0{1,2})?")

Prediction = str | list[str | None] | None
"""A reply, several sampled replies, or None where the file has null."""


def read_predictions(
    reference: str | Table, cases: CaseSet, id_column: str | None = None
) -> dict[int, Prediction]:
    """The reply to each case, by the case's position, from `FILE`, `FILE:COLUMN` or a table.

    `id_column` names the replies' column of case ids. Notes on how the file was read are added to
    the cases' warnings.
    """
    table, column = reference, None
    if not isinstance(table, Table):
        name, column = split_reference(table)
        table = _open(name, column or id_column, cases)
    cases.warnings += [note for note in table.notes if note not in cases.warnings]
    if not table.columns:
        return dict.fromkeys(_by_position(table, cases))
    if not column and is_batch_output(table):  # Its lines are in no set order.
        table, id_column = batch_replies(table), id_column or KEY
    tagging = cases.profile.format == "conllu"
    if table.format == "conllu" and not column:
        column = cases.profile.expected if tagging else "upos"
    path = require(table.columns, column or _reply_column(table, id_column), table.name)
    replies = [_reply(row, path, table, tagging) for row in table]
    rows = _join(table, [c for c in table.columns if c != path[0]], cases, id_column)
    return {position: replies[row] for position, row in enumerate(rows)}


def split_reference(reference: str) -> tuple[str, str | None]:
    """`FILE[:COLUMN]` as its two parts. Either may hold a colon."""
    if not is_file(reference):
        colons = [index for index, character in enumerate(reference) if character == ":"]
        existing = [index for index in colons if is_file(reference[:index])]
        for index in reversed(existing or colons[reference.startswith("hf:") * 2 :]):
            return reference[:index], reference[index + 1 :] or None
    return reference, None


def _open(path: str, column: str | None, cases: CaseSet) -> Table:
    """A table, or else a file with a reply on each line, which may itself be JSON or hold tabs."""
    encoding = cases.readers[0].source.encoding
    if column or not path.lower().endswith(".txt"):
        table = open_table(path, names=[column] if column else [], encoding=encoding)
        if column or table.format != "text":
            return table
    else:
        with suppress(KurabeError):
            if find((table := open_table(path, encoding=encoding)).columns, REPLIES):
                return table
    text = text_file(local_file(path), encoding)
    lines = list(plain_lines(text))
    # A blank line is an empty reply, unless the count comes out right only without them.
    while len(lines) > len(cases) and not lines[-1]:
        lines.pop()
    rows = [Row({"output": line}, path) for line in lines if line or len(lines) <= len(cases)]
    return Table(path, "text", ("output",), rows.__iter__, notes=text.notes)


def _reply_column(table: Table, id_column: str | None) -> str:
    others = [column for column in table.columns if not is_key(column) and column != id_column]
    found = find(others, REPLIES) or others
    if len(set(map(column_key, found))) == 1:
        return found[0]
    if find(others, REPLIES) and all(_agree(row, found) for row in table):
        return found[0]
    fault = "several columns of replies" if find(others, REPLIES) else "no column `output`"
    raise KurabeError(
        f"{table.name} has {fault}. Name the one that holds the replies, as in "
        f"{table.name}:COLUMN. It has {listing(table.columns)}."
    )


def _agree(row: Row, columns: list[str]) -> bool:
    return all(row.values.get(column) == row.values.get(columns[0]) for column in columns)


def _reply(row: Row, path: tuple[str, ...], table: Table, tagging: bool) -> Prediction:
    if (value := pick(row.values, path)) is MISSING:
        raise KurabeError(
            f"{row.place}: it has no {'.'.join(path)!r}. Write null for a missing reply."
        )
    if table.format in ("csv", "tsv"):
        return unguard(value)
    if not isinstance(value, list):
        return None if value is None else as_text(value)
    if tagging and all(isinstance(pair, list) and len(pair) == 2 for pair in value):
        return write_tagged(value)  # One sentence's words and tags, not several samples.
    return [None if sample is None else as_text(sample) for sample in value]


def _join(table: Table, columns: list[str], cases: CaseSet, id_column: str | None) -> Sequence[int]:
    """Each case's row of replies: by id, else by the columns that both have, else by position."""
    if key := id_column or _named(columns, cases.readers[0].layout.id, *names.IDS):
        given, ids = _keys(table, key), [case.id for case in cases]
        # Rows that kurabe wrote carry the ids that it made.
        if any(given) and (cases.ids_given or not set(given).isdisjoint(ids)):
            return _by_id(table, given, ids, cases)
    if id_column and not locate(cases.columns, id_column):
        raise KurabeError(f"The cases have no id to match {id_column!r}. Name it with --id.")
    columns = [id_column] if id_column else columns
    if not (rows := _by_shared_columns(table, columns, cases)):
        _refuse_shuffled_keys(table, columns, cases)
        rows = _by_position(table, cases)
    _refuse_misplaced_inputs(table, columns, cases, rows)
    return rows


def _named(columns: Sequence[str], *wanted: str | None) -> str | None:
    return next(iter(find(columns, [column_key(name) for name in wanted if name])), None)


def _cell(value: Any) -> str:
    """A key as text, whichever format it was saved in."""
    return "" if is_empty(value) else unguard(plain_text(value))


def _number(key: str) -> str:
    """A whole number without what spreadsheets and pandas add or drop: 7 for 7.0 and 007."""
    return whole[1] if (whole := _WHOLE.fullmatch(key)) else key


def _keys(table: Table, column: str) -> list[str]:
    path = require(table.columns, column, table.name)
    return [_cell(pick(row.values, path)) for row in table]


def _case_keys(cases: CaseSet, column: str) -> list[str]:
    return [_cell(pick(row, (column,))) for _, row in cases.with_rows()]


def _hashes(rows: Iterable[dict[str, Any]], columns: Sequence[str]) -> list[tuple[int, ...]]:
    """Each column's values, hashed so that long inputs take no room."""
    hashed = (
        [hash(normalise(_number(_cell(pick(row, (name,)))))) for name in columns] for row in rows
    )
    return list(zip(*hashed, strict=True))


def _by_shared_columns(table: Table, columns: list[str], cases: CaseSet) -> Sequence[int] | None:
    """Join on every column that has the same values in both files; None if there is none."""
    inputs = [path[0] for path in cases.readers[0].layout.inputs.values()]
    pairs = {}
    for column in columns:
        own = _named(cases.columns, column)
        if own and (own in inputs or not _may_be_predicted(column, cases)):
            pairs[column] = own
        elif not own and len(inputs) == 1 and find([column], names.INPUTS):
            pairs[column] = inputs[0]  # The cases' `question` may be the replies' `prompt`.
    if not pairs:
        return None
    ours = _hashes((row for _, row in cases.with_rows()), list(pairs.values()))
    theirs = _hashes((row.values for row in table), list(pairs))
    shared = {}
    for column, wanted, given in zip(pairs, ours, theirs, strict=True):
        if Counter(wanted) == Counter(given):
            shared[column] = wanted, given
        elif is_key(column) and len(set(wanted)) == len(wanted) and len(set(given)) > 1:
            return _by_id(table, _keys(table, column), _case_keys(cases, pairs[column]), cases)
    keys = list(zip(*(wanted for wanted, _ in shared.values()), strict=True))
    row_keys = list(zip(*(given for _, given in shared.values()), strict=True))
    if keys == row_keys:
        return range(len(keys)) if len(set(keys)) == len(keys) else None
    rows = {key: row for row, key in enumerate(row_keys)}
    if len(rows) < len(keys) or rows.keys() != set(keys):
        used = listing(list(shared))
        raise _unclear(table, f"its rows are in another order, and {used} cannot tell them apart")
    return [rows[key] for key in keys]


def _may_be_predicted(column: str, cases: CaseSet) -> bool:
    """Whether a column may hold the model's own answers, as `label` may and `gold` may not."""
    answers = find([column], (*names.EXPECTED, *REPLIES)) or column == cases.profile.expected
    return bool(answers) and not names.is_expected(column)


def _refuse_shuffled_keys(table: Table, columns: list[str], cases: CaseSet) -> None:
    """Ask if a key of the replies is the cases' key, or numbers the rows, in another order."""
    for column in filter(is_key, columns):
        given = _keys(table, column)
        known = [_case_keys(cases, own) for own in filter(is_key, cases.columns)]
        if given in known:
            return
        numbers = [re.sub(r"\A\D*0*(?=\d)", "", key) for key in given]  # As in request-07.
        orders = [(given, keys) for keys in known]
        orders += [(numbers, [str(first + n) for n in range(len(given))]) for first in (0, 1)]
        if any(found != keys and sorted(found) == sorted(keys) for found, keys in orders):
            raise _unclear(table, f"{column!r} suggests that its rows are in another order")


def _refuse_misplaced_inputs(
    table: Table, columns: list[str], cases: CaseSet, rows: Sequence[int]
) -> None:
    """Ask if the rows quote the inputs, as whole prompts do, but not each its own case's."""
    inputs = {}
    for case in cases.profile.sample if columns else ():
        text = max(map(as_text, case.fields.values()), key=len, default="").strip()
        if len(text) > 3 and not text.isdigit():  # Anything less is found by chance.
            inputs[rows[case.position]] = text
    texts = [_all_text([*map(row.values.get, columns)]) for row in table] if inputs else []
    whole = "\n".join(texts)
    absent = [text for row, text in inputs.items() if text not in texts[row]]
    misplaced = sum(text in whole for text in absent)
    if misplaced > 1 and len(absent) - misplaced < len(inputs) / 2:
        raise _unclear(table, "its rows quote the cases' inputs in another order")


def _all_text(value: Any) -> str:
    """The strings in a value, such as a list of messages."""
    if isinstance(value, dict | list):
        return " ".join(map(_all_text, value.values() if isinstance(value, dict) else value))
    return value if isinstance(value, str) else ""


def _unclear(table: Table, cause: str) -> KurabeError:
    return KurabeError(
        f"{table.name}: cannot tell which reply is to which case, since {cause}. Name the column "
        "that identifies a case with --id, and the replies' with --pred-id; or sort the rows."
    )


def _by_position(table: Table, cases: CaseSet) -> range:
    if (count := sum(1 for _ in table)) != len(cases):
        raise KurabeError(
            f"{table.name} has {count:,} replies, but there are {len(cases):,} cases. Replies are "
            "matched by position unless both files have an id (see --id and --pred-id), so the "
            "counts must be equal."
        )
    return range(count)


def _by_id(table: Table, given: list[str], ids: list[str], cases: CaseSet) -> list[int]:
    places = [row.place for row in table]
    left_out = [id for reader in cases.readers for id in reader.left_out_ids]
    if not set(ids) <= set(given) and len(set(map(_number, ids))) == len(ids):
        given, ids, left_out = (list(map(_number, keys)) for keys in (given, ids, left_out))
    rows: dict[str, int] = {}
    for row, id in enumerate(given):
        if not id:
            raise KurabeError(f"{places[row]}: this reply has no id, though others have.")
        if (first := rows.setdefault(id, row)) != row:
            raise KurabeError(
                f"{places[row]}: duplicate id {id!r}, first used at {places[first]}. "
                "Give each case one row, with several samples as a list."
            )
    known = {*ids, *left_out}
    faults = []
    if missing := [id for id in ids if id not in rows]:
        faults.append(f"no reply for {len(missing):,} of the cases' ids ({listing(missing, 3)})")
    if extra := [id for id in rows if id not in known]:
        place = places[rows[extra[0]]]
        faults.append(f"{len(extra):,} id(s) that no case has ({listing(extra, 3)}; see {place})")
    if faults:
        hint = " --id and --pred-id choose the columns of ids." * (len(missing) == len(ids))
        raise KurabeError(f"{table.name} has {', and '.join(faults)}.{hint}")
    return [rows[id] for id in ids]
