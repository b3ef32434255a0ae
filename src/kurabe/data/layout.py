"""Which of a table's columns play which part in a case."""

import re
import shlex
from collections.abc import Sequence
from itertools import islice

from msgspec import Struct

from kurabe.core.errors import KurabeError, suggest
from kurabe.core.text import as_text
from kurabe.data import columns as names
from kurabe.data.cells import is_empty
from kurabe.data.columns import column_key, find, require
from kurabe.data.formats.base import Table
from kurabe.data.source import Columns, Source

Path = tuple[str, ...]
_ORDINARY_WORDS = ("function", "rubric", "expect")
_FLAGS = ("retired", "draft")
_OPTION = re.compile(r"(?:choice|option|ending|選択肢)_?([a-j0-9])|([a-j])")


class Layout(Struct, kw_only=True):
    """The parts of a table's columns."""

    inputs: dict[str, Path] = {}
    """By field name, in the order shown."""
    optional: frozenset[str] = frozenset()
    """Fields that a case may lack."""
    expected: Path | None = None
    id: str | None = None
    solution: str | None = None
    note: str | None = None
    tags: str | None = None
    axes: dict[str, Path] = {}
    checks: dict[str, str] = {}
    """Each column that holds a check, with the check's name."""
    flags: dict[str, str] = {}
    """Likewise for `retired` and `draft`."""
    open_ended: bool = False
    """A case's input is whichever of the input fields its row has."""
    extra: tuple[str, ...] = ()
    notes: list[str] = []


def find_layout(
    table: Table, source: Source, task: Columns | None, *, labelled: bool, needs_input: bool
) -> Layout:
    """Give each column its part: as the user said, else by its name."""
    layout = Layout()
    for wanted in source.input:
        path = require(table.columns, wanted, table.name)
        name = path[-1] if wanted.isdigit() or len(path) > 1 else wanted.strip()
        alone = table.headerless and len(source.input) == 1
        layout.inputs["text" if alone else wanted if name in layout.inputs else name] = path
    if source.expected:
        layout.expected = require(table.columns, source.expected, table.name)
    if layout.expected in layout.inputs.values():
        raise KurabeError(f"{table.name}: {source.expected!r} is both input and expected answer.")
    for wanted in source.tags:
        layout.axes[wanted.strip()] = require(table.columns, wanted, table.name)
    free = _unused(table, layout)
    _take_bookkeeping(layout, free)
    layout.open_ended = task.checks if task else _has_checks(free, source)
    if layout.open_ended or table.format == "yaml":
        layout.flags = _take_all(free, _FLAGS)
    if layout.open_ended:
        _take_checks(layout, free)
    else:
        _take_problem(layout, table, free, labelled)
        if layout.inputs and (task is None or task.options):
            _take_choices(layout, free, lettered=task is not None or not source.input)
        elif layout.inputs and not source.input:
            _take_choices(layout, free, lettered=False)
    if needs_input and not layout.inputs:
        raise _no_column(table, "input", "--input", names.INPUTS)
    if labelled and not (layout.expected or layout.open_ended or (task and not task.expected)):
        raise _no_column(table, "expected answers", "--expected", names.EXPECTED)
    # A treebank's other tags would give the answer away.
    layout.extra = () if table.format == "conllu" else tuple(free)
    return layout


def _unused(table: Table, layout: Layout) -> list[str]:
    used = {path[0] for path in layout.inputs.values() if len(path) == 1}
    used.update((layout.expected or ())[:1])
    return [column for column in table.columns if column not in used]


def _take(free: list[str], usual: Sequence[str]) -> str | None:
    """Remove the best column of a role, with any other spellings of its name, and return it."""
    found = find(free, usual)
    return next(iter(_take_all(free, [column_key(found[0])]))) if found else None


def _take_all(free: list[str], usual: Sequence[str]) -> dict[str, str]:
    taken = {column: column_key(column) for column in free if column_key(column) in usual}
    free[:] = [column for column in free if column not in taken]
    return taken


def _take_bookkeeping(layout: Layout, free: list[str]) -> None:
    layout.id = _take(free, names.IDS)
    layout.note = _take(free, names.NOTES)
    layout.tags = _take(free, names.TAGS)
    for column in [column for column in free if column.lower().startswith("tags.")]:
        layout.axes[column[5:]] = (column,)
        free.remove(column)


def _has_checks(free: list[str], source: Source) -> bool:
    found = {column_key(column) for column in find(free, names.CHECK_KEYS)}
    answers = bool(source.expected or find(free, names.ANSWERS))
    return bool(found.difference(_ORDINARY_WORDS) if answers else found)


def _take_checks(layout: Layout, free: list[str]) -> None:
    layout.checks = _take_all(free, names.CHECK_KEYS)
    if not layout.inputs:
        axes = {path[0] for path in layout.axes.values()}
        for column in [column for column in free if column not in axes]:
            if column in free:
                key = column_key(column)
                layout.inputs[key if key in names.USUAL else column.strip()] = (column,)
                _take_all(free, [key])


def _take_problem(layout: Layout, table: Table, free: list[str], labelled: bool) -> None:
    if table.headerless:
        _take_by_position(layout, table, free, labelled)
    if not layout.expected:
        rivals = find(free, names.ANSWERS)
        if column := _take(free, ("upos",) if table.format == "conllu" else names.EXPECTED):
            layout.expected = (column,)
            if labelled and (others := [rival for rival in rivals if rival in free]):
                layout.notes.append(
                    f"{table.name}: the expected answers were taken from {column!r}, "
                    f"not {others[0]!r}. --expected chooses."
                )
    if not layout.inputs:
        _take_inputs(layout, table, free)
    layout.solution = _take(free, names.SOLUTIONS)


def _take_by_position(layout: Layout, table: Table, free: list[str], labelled: bool) -> None:
    """With no header, text comes before label; anything wider is for the user to name."""
    if not (layout.inputs or layout.expected) and len(free) == 2 and _label_is_first(table, *free):
        free.reverse()
        layout.notes.append(f"{table.name} has no header, and was read as label, then text.")
    if not layout.inputs and len(free) in (1, 2 - bool(layout.expected)):
        layout.inputs["text"] = (free.pop(0),)
    if layout.inputs and not layout.expected and len(free) == 1 and labelled:
        layout.expected = (free.pop(),)


def _label_is_first(table: Table, *columns: str) -> bool:
    """Whether the first column has a few short values, and the second many long ones."""
    rows = [row.values for row in islice(table, 200)]
    first, second = ([as_text(row.get(column)) for row in rows] for column in columns)
    return len(set(first)) < len(set(second)) and 2 * len("".join(first)) < len("".join(second))


def _take_inputs(layout: Layout, table: Table, free: list[str]) -> None:
    pair = next((pair for pair in names.INPUT_PAIRS if all(find(free, [n]) for n in pair)), None)
    for usual in [[name] for name in pair] if pair else [names.INPUTS]:
        if column := _take(free, usual):
            layout.inputs[column_key(column)] = (column,)
    if not layout.inputs and len(table.columns) == len(free) == 1:
        layout.inputs[table.columns[0].strip()] = (free.pop(),)
    contexts = find(free, names.CONTEXTS) if layout.inputs else []
    contexts = [column for column in contexts if _holds_text(table, column)]
    shown = {column_key(column): (column,) for column in contexts}
    _take_all(free, list(shown))
    layout.inputs = shown | layout.inputs
    layout.optional |= set(shown)


def _holds_text(table: Table, column: str) -> bool:
    """HotpotQA's `context` is a list of pages: a corpus for agents, not part of the question."""
    values = (row.values.get(column) for row in table)
    return isinstance(next((value for value in values if not is_empty(value)), None), str)


def _take_choices(layout: Layout, free: list[str], *, lettered: bool) -> None:
    """Options are a list in one column or, if `lettered`, may have a column each."""
    if given := find(layout.inputs, names.CHOICES):
        layout.inputs["choices"] = layout.inputs.pop(given[0])
        return
    found = {"choices": column} if (column := _take(free, names.CHOICES)) else {}
    if lettered and not found:
        marked = {c: mark[1] or mark[2] for c in free if (mark := _OPTION.fullmatch(column_key(c)))}
        if sorted(marked.values())[:2] in (["a", "b"], ["0", "1"], ["1", "2"]):
            found = {column.strip(): column for column in marked}
            _take_all(free, [column_key(column) for column in marked])
    layout.inputs |= {name: (column,) for name, column in found.items()}
    layout.optional |= set(found)


def _no_column(table: Table, what: str, flag: str, usual: Sequence[str]) -> KurabeError:
    if table.format == "text":
        return KurabeError(
            f"{table.name} is plain text with no {what}. Name a file of labels, one for each "
            f"line, with {flag} FILE."
        )
    if table.headerless:
        return KurabeError(
            f"{table.name} has no header, and {len(table.columns)} column(s). Say by number which "
            f"holds the {what}, as in `--input 1 --expected 2`."
        )
    unknown = [column for column in table.columns if column_key(column) not in names.USUAL]
    near = [column for column in unknown if suggest(column, usual).endswith("?")]
    example = shlex.quote(_wordiest(table) if flag == "--input" else next(iter(near), "COLUMN"))
    listed = names.listing(table.columns)
    doubtful = table.is_spreadsheet and len(unknown) == len(table.columns)
    numbers = " If that row is a case, not a header, give numbers: `--input 1 --expected 2`."
    return KurabeError(
        f"{table.name}: cannot tell which column holds the {what}. It has {listed}. "
        f"Name it with `{flag} {example}`.{numbers if doubtful else ''}"
    )


def _wordiest(table: Table) -> str:
    rows = [row.values for row in islice(table, 20)]
    return max(table.columns, key=lambda name: sum(len(as_text(r.get(name, ""))) for r in rows))
