"""Giving each column of a table its role in a case, and asking where a name leaves doubt."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from itertools import filterfalse, islice
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from kurabe.core.errors import KurabeError, suggest
from kurabe.core.text import as_text, normalise
from kurabe.data import columns as names
from kurabe.data.cells import is_empty, structured
from kurabe.data.columns import column_key, find, input_flags, require
from kurabe.data.formats.base import Table
from kurabe.data.source import Columns, Source

Path = tuple[str, ...]
_FLAGS = ("retired", "draft")
_SAMPLE_ROWS = 200
_CHECK_VALUES = {
    "function": re.compile(r"\.py:"),
    "expect": re.compile(r"(?i)\A\s*(?:answer|abstain|clarify)\s*\Z"),
    "equals": re.compile(r"(?i)\A\s*true\s*\Z"),
}
"""Beside expected answers, a column with one of these names is a check only if its values fit."""
_MAY_BE_INPUT = (
    frozenset(names.INPUTS)
    .difference(("comment", "コメント"))
    .union(
        *names.INPUT_PAIRS,
        names.STORIES,
        ("context", "contexts", "ctx", "background", "situation", "dialogue", "table", "code"),
        ("response", "endings", "candidates"),
    )
)
_FOR_A_GRADER = ("outputs", "actual_output", "chosen", "criteria", "grading_notes")
_OFTEN_METADATA = ("category", "rating", "カテゴリ", "カテゴリー", "評価")
_MAY_BE_EXPECTED = ("solution", "canonical_solution", "output", "completion")
_SERIES = re.compile(r"(.+?)_?[0-9a-j]")


class Layout(Struct, kw_only=True):
    """The role of each of a table's columns."""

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
    flags: tuple[str, ...] = ()
    """The columns `retired` and `draft`."""
    open_ended: bool = False
    """A case's input is whichever of the input fields its row has."""
    doubtful: tuple[str, ...] = ()
    """Such input fields whose names suggest that they hold the answer."""
    extra: tuple[str, ...] = ()
    withheld: tuple[str, ...] = ()
    notes: list[str] = []


def find_layout(
    table: Table, source: Source, task: Columns | None, *, labelled: bool, needs_input: bool
) -> Layout:
    """Give each column its role: as the user said, else by its name."""
    layout = _as_named(table, source)
    used = [path[0] for path in layout.inputs.values() if len(path) == 1]
    free = [c for c in table.columns if c not in (*used, *(layout.expected or ())[:1])]
    _take_bookkeeping(layout, table, free, source.id)
    checks = _check_columns(table, free, bool(source.expected))
    layout.open_ended = task.checks if task else bool(checks)
    if layout.open_ended or table.format == "yaml":
        layout.flags = tuple(_take_all(free, _FLAGS))
    if layout.open_ended:
        _take_checks(layout, table, free)
    else:
        _refuse_checks(layout, table, checks, labelled)
        _take_problem(layout, table, free, labelled)
        if layout.inputs and (task is None or task.options or not source.input):
            _take_choices(layout, free, lettered=task.options if task else not source.input)
    if needs_input and not layout.inputs:
        raise _no_column(table, layout, "input")
    if labelled and not (layout.expected or layout.open_ended or (task and not task.expected)):
        raise _no_column(table, layout, "expected answers")
    if labelled and needs_input and layout.expected and not (source.input or layout.open_ended):
        _refuse_left_out_input(layout, table, free, layout.expected[0])
    if table.format != "conllu":  # A treebank's other tags would give the answer away.
        layout.withheld = tuple(filter(names.gives_answer, free))
        layout.extra = tuple(column for column in free if column not in layout.withheld)
    if layout.open_ended and layout.withheld:
        layout.notes.append(
            f"{table.name}: only a check function that names it can read "
            f"{names.listing(layout.withheld)}."
        )
    return layout


def _as_named(table: Table, source: Source) -> Layout:
    layout = Layout()
    for wanted in source.input:
        path = require(table.columns, wanted, table.name)
        name = path[-1] if wanted.isdigit() or len(path) > 1 else wanted.strip()
        alone = table.headerless and len(source.input) == 1
        layout.inputs["text" if alone else wanted if name in layout.inputs else name] = path
    if source.expected:
        layout.expected = expected = require(table.columns, source.expected, table.name)
        if any(path == expected[: len(path)] for path in layout.inputs.values()):
            raise KurabeError(
                f"{table.name}: {source.expected!r} is both input and expected answer."
            )
    for wanted in source.tags:
        layout.axes[wanted.strip()] = require(table.columns, wanted, table.name)
    return layout


def _values(table: Table, column: str) -> list[Any]:
    """A column's values in the first rows."""
    return [row.values.get(column) for row in islice(table, _SAMPLE_ROWS)]


def _texts(table: Table, column: str) -> list[str]:
    return ["" if is_empty(value) else as_text(value) for value in _values(table, column)]


def _take(free: list[str], usual: Sequence[str]) -> str | None:
    """Remove the best column of a role, with any other spellings of its name, and return it."""
    found = find(free, usual)
    return next(iter(_take_all(free, [column_key(found[0])]))) if found else None


def _take_all(free: list[str], usual: Sequence[str]) -> dict[str, str]:
    taken = {column: column_key(column) for column in free if column_key(column) in usual}
    free[:] = [column for column in free if column not in taken]
    return taken


def _take_bookkeeping(layout: Layout, table: Table, free: list[str], id: str | None) -> None:
    layout.id = _take(free, names.IDS)
    if id:
        layout.id, *nested = require(table.columns, id, table.name)
        if nested:
            raise KurabeError(f"{table.name}: --id takes a whole column, not a part of one.")
        _take_all(free, [column_key(layout.id)])
    layout.note = _take(free, names.NOTES)
    layout.tags = _take(free, names.TAGS)
    for column in [column for column in free if column.lower().startswith("tags.")]:
        layout.axes[column[5:]] = (column,)
        free.remove(column)


def _check_columns(table: Table, free: list[str], has_expected: bool) -> list[str]:
    """The columns that hold checks, including misspelt ones that start with `must_`."""
    keys = {column: column_key(column) for column in free}
    found = [c for c, key in keys.items() if key in names.CHECK_KEYS or key.startswith("must_")]
    for column in find(found, tuple(_CHECK_VALUES)):
        fits = (_CHECK_VALUES[keys[column]].search(as_text(r.values.get(column))) for r in table)
        if (has_expected or find(free, names.ANSWERS)) and not any(fits):
            found.remove(column)
    return found


def _refuse_checks(layout: Layout, table: Table, checks: list[str], labelled: bool) -> None:
    """Only the `checks` task applies checks. A `rubric` or `must_have` may be ordinary data."""
    if checks:
        fault = (
            f"{table.name}: this task does not apply {names.listing(checks)}. --task checks does."
        )
        if labelled and len(find(checks, names.CHECK_KEYS)) > len(find(checks, ["rubric"])):
            raise KurabeError(f"{fault} For a column that is input, give --input.")
        layout.notes.append(fault)


def _take_checks(layout: Layout, table: Table, free: list[str]) -> None:
    layout.checks = _take_all(free, names.CHECK_KEYS)
    for column in find(free, ["scale"]) if "rubric" in layout.checks.values() else ():
        # With no number in it, it is an input, such as a musical scale.
        if any(re.match(r"\[?\d", as_text(row.values.get(column))) for row in table):
            layout.checks |= _take_all(free, ["scale"])
    found = find(free, ["expected"]) or list(filter(names.is_expected, free))
    if not layout.expected and len(set(map(column_key, found))) == 1:
        layout.expected = (found[0],)
        if _take(free, [column_key(found[0])]) not in find(found, ["expected"]):
            layout.notes.append(f"{table.name}: {found[0]!r} was read as `expected`.")
    if not layout.inputs:
        axes = {path[0] for path in layout.axes.values()}
        if "messages" in free and _is_chat(table, "messages"):  # Not the column it was read from.
            axes |= {c for c in find(free, names.CHATS[1:]) if _holds_lists(table, c)}
        for column in [column for column in free if column not in axes]:
            if column in free:
                key = column_key(column)
                layout.inputs[key if key in names.USUAL else column.strip()] = (column,)
                _take_all(free, [key])
        replies = find(layout.inputs, (*names.REPLIES, *_FOR_A_GRADER))
        layout.doubtful = (*filter(names.gives_answer, layout.inputs), *replies)
        _note_answers_in_input(layout, table)


def _note_answers_in_input(layout: Layout, table: Table) -> None:
    """Warn of an input field, whatever its name, that mostly equals what the reply must say."""
    wanted = [c for c, key in layout.checks.items() if key in ("must_include", "must_include_all")]
    wanted += (layout.expected or ())[:1]
    if len(layout.inputs) < 2 or not wanted:
        return
    rows = [row.values for row in islice(table, _SAMPLE_ROWS)]

    def items(value: Any) -> set[str]:
        listed = structured(value, table.name)
        parts = listed if isinstance(listed, list) else [listed]
        return {normalise(as_text(part)) for part in parts if not is_empty(part)}

    demanded = [set().union(*(items(row.get(column)) for column in wanted)) for row in rows]
    for name, (column, *_) in layout.inputs.items():
        same = sum(bool(items(r.get(column)) & d) for r, d in zip(rows, demanded, strict=True))
        if 2 * same > len(rows) and name not in layout.doubtful:
            rest = [path[0] for other, path in layout.inputs.items() if other != name]
            layout.notes.append(
                f"{table.name}: the model is shown {column!r}, which holds the very words that its "
                f"reply must have. If that gives the answer away, give `{input_flags(rest)}`."
            )


def _take_problem(layout: Layout, table: Table, free: list[str], labelled: bool) -> None:
    if table.headerless:
        _take_by_position(layout, table, free, labelled)
    if not layout.expected:
        found = find(free, ("upos",) if table.format == "conllu" else names.EXPECTED)
        if found := found + [c for c in free if names.is_expected(c) and c not in found]:
            layout.expected = (found[0],)
            _take_all(free, [column_key(found[0])])
            for rival in (*found[1:], *find(free, _MAY_BE_EXPECTED)) if labelled else ():
                if rival in free:
                    _compare_rival(layout, table, found[0], rival)
    if not layout.inputs:
        _take_inputs(layout, table, free)
    layout.solution = _take(free, names.SOLUTIONS)


def _compare_rival(layout: Layout, table: Table, chosen: str, rival: str) -> None:
    """Ask which holds the expected answers, unless the names or equal values settle it."""
    if _rank(rival) > max(_rank(chosen), 1):
        return
    ours, theirs = (list(map(normalise, _texts(table, column))) for column in (chosen, rival))
    if ours == theirs:
        return
    pairs = len(set(zip(ours, theirs, strict=True)))
    renamed = pairs == len(set(ours)) == len(set(theirs)) <= len(ours) / 2  # 0 and 1; no and yes.
    cited = (column_key(chosen), column_key(rival)) == ("label", "reference")  # A ticket, a source.
    if _rank(rival) <= _rank(chosen) and any(theirs) and not (renamed or cited):
        raise KurabeError(
            f"{table.name}: either {chosen!r} or {rival!r} may hold the expected answers. "
            f"Say which, as in `--expected {shlex.quote(chosen)}`."
        )
    layout.notes.append(
        f"{table.name}: the expected answers were taken from {chosen!r}, not {rival!r}. "
        "--expected chooses."
    )


def _rank(column: str) -> int:
    """How plainly a name says that its column holds the expected answers; 0 is plainest."""
    if names.is_expected(column):
        return 0
    if find([column], (*names.ANSWERS, "reference", "回答")):
        return 1
    return 3 if find([column], (*_OFTEN_METADATA, *_MAY_BE_EXPECTED)) else 2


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
    first, second = (_texts(table, column) for column in columns)
    return len(set(first)) < len(set(second)) and 2 * len("".join(first)) < len("".join(second))


def _take_inputs(layout: Layout, table: Table, free: list[str]) -> None:
    if (chat := find(free, ("messages", "turns"))) and _is_chat(table, chat[0]):
        # The column that a chat was read from stays among the extra ones, for templates.
        layout.inputs[column_key(chat[0])] = (chat[0],)
        free.remove(chat[0])
        return
    pair = next((pair for pair in names.INPUT_PAIRS if all(find(free, [n]) for n in pair)), None)
    for usual in [[name] for name in pair] if pair else [names.INPUTS]:
        if column := _take(free, usual):
            layout.inputs[column_key(column)] = (column,)
    if not layout.inputs and find(free, ["endings"]) and (start := _take(free, names.STARTS)):
        layout.inputs[column_key(start)] = (start,)
    if not layout.inputs and (words := find(free, ["tokens"])) and _holds_lists(table, words[0]):
        layout.inputs["tokens"] = (words[0],)
        free.remove(words[0])
    if not layout.inputs and len(table.columns) == len(free) == 1:
        layout.inputs[table.columns[0].strip()] = (free.pop(),)
    shown = _passages(table, find(free, names.CONTEXTS)) if layout.inputs else {}
    _take_all(free, list(shown))
    if not shown and find(layout.inputs, names.QUESTIONS):
        # These stay among the extra columns too, where a template may name them as they are spelt.
        shown = _passages(table, find(free, names.STORIES))
    layout.inputs = shown | layout.inputs
    layout.optional |= set(shown)


def _is_chat(table: Table, column: str) -> bool:
    """Whether a column holds lists, and no other holds the question in plain words."""
    plain = [c for c in find(table.columns, names.INPUTS) if not _holds_lists(table, c)]
    return not plain and _holds_lists(table, column)


def _holds_lists(table: Table, column: str) -> bool:
    first = next(filterfalse(is_empty, _values(table, column)), None)
    return isinstance(structured(first, table.name), list)


def _passages(table: Table, columns: list[str]) -> dict[str, Path]:
    """Those that hold text. HotpotQA's `context` is a list of pages, for agents to search."""
    found: dict[str, Path] = {}
    for column in columns:
        values = (row.values.get(column) for row in table)
        if isinstance(next(filterfalse(is_empty, values), None), str):
            found[column_key(column)] = (column,)
    return found


def _take_choices(layout: Layout, free: list[str], *, lettered: bool) -> None:
    """Options are a list in one column or, if `lettered`, may have a column each."""
    if given := find(layout.inputs, names.CHOICES):
        layout.inputs["choices"] = layout.inputs.pop(given[0])
        return
    found = {"choices": column} if (column := _take(free, names.CHOICES)) else {}
    if not found and (endings := find([*layout.inputs, *free], ["endings"])):
        # It stays among the extra columns too, where a template may name it.
        if path := layout.inputs.pop(endings[0], None):
            free.append(path[0])
        found = {"choices": path[0] if path else endings[0]}
    if lettered and not found:
        found = {column.strip(): column for column in names.option_columns(free)}
        _take_all(free, [column_key(column) for column in found])
    layout.inputs |= {name: (column,) for name, column in found.items()}
    layout.optional |= set(found)


def _refuse_left_out_input(layout: Layout, table: Table, free: list[str], expected: str) -> None:
    """Ask about unused columns that a model may need: a second text, or unrecognised options."""
    used = [path[0] for path in layout.inputs.values()]
    unused = [column for column in free if column not in used]
    head = list(islice(table, _SAMPLE_ROWS)) if unused else []
    table = replace(table, rows=lambda: iter(head))  # Read once, however many columns there are.
    missed = [c for c in find(unused, tuple(_MAY_BE_INPUT)) if _adds_text(table, c, used)]
    series: dict[str, list[str]] = {}
    for column in unused:
        if stem := _SERIES.fullmatch(column_key(column)):
            series.setdefault(stem[1], []).append(column)
    for columns in series.values():
        # Answers such as 1 or B then point to one of `sol1` and `sol2`.
        pointed_to = len(columns) > 1 and max(map(len, _texts(table, expected))) == 1
        if pointed_to and all(_adds_text(table, column, []) for column in columns):
            missed += [column for column in columns if column not in missed]
    if missed:
        both = [column for column in table.columns if column in (*used, *missed)]
        raise KurabeError(
            f"{table.name}: is {names.listing(missed)} part of the input? If so, give "
            f"`{input_flags(both)}`; if not, `{input_flags(used)}`."
        )


def _adds_text(table: Table, column: str, inputs: list[str]) -> bool:
    """Whether a column mostly holds words that vary, and that the inputs do not also hold."""
    shown = [list(map(_words, _texts(table, name))) for name in inputs]
    new = set()
    for row, value in enumerate(values := _values(table, column)):
        parts = value if isinstance(value, list) else [value]
        text = " ".join(parts).strip() if all(isinstance(part, str) for part in parts) else ""
        words = _words(text)
        copied = any(each[row] and (each[row] in words or words in each[row]) for each in shown)
        if not copied and (" " in text or not text.isascii() or (text and not inputs)):
            new.add(text)
    return len(new) * (10 if inputs else 2) > len(values)


def _words(text: str) -> str:
    """A text without case or punctuation, in which it equals its cleaned copy."""
    return re.sub(r"\W+", "", text.casefold())


def _no_column(table: Table, layout: Layout, what: str) -> KurabeError:
    flag = "--input" if what == "input" else "--expected"
    if table.format == "text":
        return KurabeError(
            f"{table.name} is plain text with no {what}. Name a file of labels, one for each "
            f"line, with {flag} FILE."
        )
    if table.headerless:
        return KurabeError(
            f"{table.name} has no header, and {len(table.columns)} column(s). Say by number which "
            f"holds the {what}, as in `{_by_number(table)}`."
        )
    unknown = [column for column in table.columns if column_key(column) not in names.USUAL]
    example = _likely_input(table, layout) if what == "input" else _likely_expected(layout, unknown)
    doubtful = table.is_spreadsheet and len(unknown) == len(table.columns)
    numbers = " If that row is a case, not a header, give numbers: `{}`."
    return KurabeError(
        f"{table.name}: cannot tell which column holds the {what}. It has "
        f"{names.listing(table.columns)}. Name it with `{flag} {shlex.quote(example)}`."
        + (numbers.format(_by_number(table)) if doubtful else "")
    )


def _by_number(table: Table) -> str:
    """Flags for numbered columns. They name one only where its values leave little doubt."""
    columns = [_texts(table, column) for column in table.columns[:100]]
    sizes = [len("".join(texts)) for texts in columns]
    short = [n for n, texts in enumerate(columns) if 0 < len(set(texts)) <= len(texts) / 3]
    if len(columns) <= 2:
        return "--input 1 --expected 2"
    if len(short) != 1 or sizes[short[0]] == max(sizes):
        return "--input N --expected N"
    return f"--input {sizes.index(max(sizes)) + 1} --expected {short[0] + 1}"


def _likely_input(table: Table, layout: Layout) -> str:
    """The longest column that is no answer and no option; "COLUMN" if it might be either."""
    options = _in_series(table.columns)
    sizes = {
        column: len("".join(_texts(table, column)))
        for column in table.columns[:100]
        if not (names.gives_answer(column) or names.is_key(column) or column in options)
        and (column,) != (layout.expected or ())[:1]
        and not find([column], (*names.EXPECTED, *names.REPLIES, *names.CHOICES, *names.SOLUTIONS))
    }
    longest = max(sizes, key=sizes.__getitem__, default="COLUMN")
    # With the answers' column unknown too, a long one after the first may well be it.
    return longest if layout.expected or longest == next(iter(sizes), "") else "COLUMN"


def _likely_expected(layout: Layout, unknown: list[str]) -> str:
    """A column named nearly as the expected answers are, unless it is an input or an option."""
    taken = {path[0] for path in layout.inputs.values()} | _in_series(unknown)
    near = (c for c in unknown if c not in taken and suggest(c, names.EXPECTED).endswith("?"))
    return next(near, "COLUMN")


def _in_series(columns: Sequence[str]) -> set[str]:
    """The columns such as `answerA` and `answerB`, whose names differ only in a last mark."""
    stems = {column: _SERIES.fullmatch(column_key(column)) for column in columns}
    uses = Counter(stem[1] for stem in stems.values() if stem)
    found = {column for column, stem in stems.items() if stem and uses[stem[1]] > 1}
    return found.union(names.option_columns(columns))
