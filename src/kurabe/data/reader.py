"""Turning one source's rows into cases."""

import shlex
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from kurabe.core.case import Case, Fields
from kurabe.core.errors import KurabeError, suggest
from kurabe.core.text import as_text, counted, digest, normalise
from kurabe.data import cells
from kurabe.data.cells import is_empty, plain_text
from kurabe.data.check_cells import CheckReader
from kurabe.data.columns import MISSING, column_key, input_flags, is_expected, pick, require
from kurabe.data.encoding import text_file
from kurabe.data.formats.base import Row
from kurabe.data.hidden import open_labelled
from kurabe.data.layout import find_layout
from kurabe.data.local import is_file, local_file
from kurabe.data.parallel import open_source
from kurabe.data.source import Columns, Source

_LONGEST_GROUP = 40
_LISTS = ("choices", "turns")


class SourceReader:
    """Streams the cases of one source."""

    def __init__(
        self, source: Source, task: Columns | None, *, labelled: bool, needs_input: bool
    ) -> None:
        self.table, source = open_labelled(source) if labelled else open_source(source)
        if not self.table.columns:
            raise KurabeError(f"{self.table.name}: it holds no cases.")
        self.layout = layout = find_layout(
            self.table, source, task, labelled=labelled, needs_input=needs_input
        )
        self.expected = ".".join(layout.expected) if layout.expected else None
        self.label_names = self.table.label_names.get(self.expected or "", ())
        self.name: str | None = None
        """Set when there are several sources: it starts each id, and is the tag `source`."""
        self.grouped = bool(source.group)
        """Whether any of the run's sources has groups. In one that has none, each case is one."""
        self._marks = mark_columns(source, self.table.columns, self.table.name)
        self.left_out: Counter[str] = Counter()
        self.left_out_ids: set[str] = set()
        self._totals: list[str] = []
        self.needs_input = labelled and needs_input
        self._needs_expected = labelled and not layout.open_ended and (not task or task.expected)
        self._has_formulas = labelled and self.table.is_spreadsheet
        self._has_lists = bool(task and task.lists)
        # Until the task is known, an empty list may be an answer.
        self._keeps_empty = self._has_lists or (self._needs_expected and not task)
        self.source = source
        self._keeps_padding = layout.open_ended and not source.expected
        self._id_holds_expected = self._keeps_padding and not source.input
        self._label_map = {normalise(key): label for key, label in source.label_map.items()}
        self._unused_map_keys = {normalise(key): key for key in source.label_map}
        self._lists = self.table.is_spreadsheet and column_key(self.expected or "") == "answers"
        yaml_text = ""
        if layout.checks and self.table.format == "yaml" and is_file(source.path):
            yaml_text = text_file(local_file(source.path), source.encoding).head(-1)
        self._check_reader = CheckReader(spreadsheet=self.table.is_spreadsheet, yaml_text=yaml_text)
        if self._label_map:
            self.use_label_names()

    def use_label_names(self) -> None:
        """Give integer labels the file's names for them here, instead of leaving it to the task."""
        for number, name in enumerate(self.label_names):
            self._label_map.setdefault(str(number), self._mapped(name))
        self.label_names = ()

    def rename_input(self, name: str) -> None:
        """Call a single input field by another name."""
        if len(self.layout.inputs) == 1:
            self.layout.inputs = dict.fromkeys([name], *self.layout.inputs.values())

    def cases(self, position: int) -> Iterator[tuple[Case, bool]]:
        """Each case, numbered from `position`, and whether its id is the user's own."""
        layout = self.layout
        left_out: Counter[str] = Counter()
        prefix = f"{self.name}:" if self.name else ""
        for row in self._without_totals() if self.table.is_spreadsheet else self.table:
            values = row.values
            given = self._text(values, layout.id) if layout.id else ""
            flags = layout.flags and [c for c in layout.flags if cells.is_set(values.get(c))]
            if flags:
                left_out[column_key(flags[0])] += 1
                self.left_out_ids.add(prefix + given)
                continue
            fields = self._open_fields(row) if layout.open_ended else self._fields(row)
            case = Case(
                prefix + (given or self._made_id(fields, values)),
                fields,
                self._expected(row) if layout.expected else None,
                _part(values, layout.extra) if layout.extra else {},
                self._checks(row) if layout.checks else {},
                self._text(values, layout.solution) if layout.solution else "",
                self._text(values, layout.note) if layout.note else "",
                self._tags(row) if layout.tags or layout.axes or prefix else {},
                position,
                row.place,
                _part(values, layout.withheld) if layout.withheld else {},
            )
            if self.grouped or self._marks:
                alone = replace(case, group=case.id) if self.grouped else case
                case = marked(alone, row, self._marks, prefix)
            yield case, bool(given)
            position += 1
        self.left_out = left_out

    def _without_totals(self) -> Iterator[Row]:
        """A sheet's rows, less any such as "Total" at its foot."""
        foot: list[Row] = []
        for row in self.table:
            if cells.is_total(row.values.values()):
                foot.append(row)
                continue
            if foot:
                yield from foot
                foot = []
            yield row
        self._totals = [row.place for row in foot]

    def notes(self, values: Iterable[str]) -> Iterator[str]:
        """Warnings on how the source was read, given the expected values that were found."""
        yield from filter(None, [*self.table.notes, *self.layout.notes, self._check_reader.warning])
        for place in self._totals:
            yield f"{place} was left out, as a row of totals."
        if self.left_out:
            kinds = (counted(n, f"{flag} case") for flag, n in sorted(self.left_out.items()))
            yield f"{self.table.name}: left out {' and '.join(kinds)}."
        unmapped = [value for value in values if value not in self.source.label_map.values()]
        for key in self._unused_map_keys.values():
            if (hint := suggest(key, unmapped)).endswith("?"):
                yield f"{self.table.name}: the label map's {key!r} matches no value. {hint}"

    def refuse_answers_in_input(self, case: Case) -> None:
        """Ask about a field of an eval set's case, or a key in one, that may hold the answer."""
        parts: dict[str, bool] = {}
        for name, value in () if self.source.input else case.fields.items():
            if isinstance(value, dict) and any(map(is_expected, value)):
                parts |= {f"{name}.{key}": is_expected(key) for key in value}
            else:
                parts[name] = name in self.layout.doubtful and not is_empty(value)
        if column := next(filter(parts.get, parts), None):
            rest = [name for name, doubtful in parts.items() if not doubtful] or ["COLUMN"]
            raise KurabeError(
                f"{case.place}: {column!r} may give the answer away. To keep it from the model, "
                f"give `{input_flags(rest)}`, and add `{input_flags([column])}` only if it is "
                f"input. If it is the reply expected, give `--expected {shlex.quote(column)}`."
            )

    def _made_id(self, fields: Fields, values: dict[str, Any]) -> str:
        """A hash of the input, the same in every format. Stored runs depend on it."""
        if self._id_holds_expected and (value := pick(values, ("expected",))) is not MISSING:
            fields = fields | {"expected": "" if value is None else value}
        if len(fields) != 1:
            return digest(fields)[:12]
        return digest(unicodedata.normalize("NFC", as_text(*fields.values()).strip()))[:12]

    @staticmethod
    def _text(values: dict[str, Any], column: str) -> str:
        value = values[column] if column in values else pick(values, (column,))
        if type(value) is str:
            return value.strip()
        return "" if is_empty(value) else plain_text(value)

    def _fields(self, row: Row) -> Fields:
        layout = self.layout
        fields: Fields = {}
        filled = False
        for name, path in layout.inputs.items():
            value = pick(row.values, path)
            if not is_empty(value):
                fields[name] = cells.structured(value, row.place) if name in _LISTS else value
                filled = filled or name not in layout.optional
            elif name not in layout.optional:
                if value is MISSING and self.needs_input:
                    raise _lacks(row, "input", path)
                fields[name] = ""
        if not filled and self.needs_input:
            required = (path for name, path in layout.inputs.items() if name not in layout.optional)
            raise _lacks(row, "input", next(required))
        return fields

    def _open_fields(self, row: Row) -> Fields:
        found = ((name, pick(row.values, path)) for name, path in self.layout.inputs.items())
        fields = {
            name: "" if value is None else value for name, value in found if value is not MISSING
        }
        if "turns" in fields:
            fields["turns"] = cells.structured(fields["turns"], row.place)
        if not fields and self.needs_input:  # An empty input is a fair test of an application.
            raise KurabeError(f"{row.place}: this case has no input, such as a `question`.")
        return fields

    def _expected(self, row: Row) -> Any:
        path = self.layout.expected or ()
        value = pick(row.values, path)
        if is_empty(value):
            if self._keeps_empty and isinstance(value, list | dict):
                return value
            if self._has_lists and (isinstance(value, str) or self.table.is_spreadsheet):
                return ""
            if self._needs_expected:
                raise _lacks(row, "expected answer", path)
            return None
        failed = self._has_formulas and type(value) is str and value in cells.ERRORS
        if failed and normalise(value) not in self._label_map:
            raise KurabeError(
                f"{row.place}: the expected answer is the spreadsheet error {value}. Mend its "
                f"formula, or remove the row. If it is meant, give --label-map '{value}={value}'."
            )
        if type(value) is str and not self._keeps_padding:
            value = cells.structured(value, row.place) if self._lists else value.strip()
        if self._label_map and self._has_lists:
            return cells.map_items(value, self._mapped, row.place)
        return self._mapped(value) if self._label_map else value

    def _mapped(self, value: Any) -> Any:
        """The label that a value stands for under the label map, or else the value."""
        key = normalise(plain_text(value))
        key = key if key in self._label_map else key.removesuffix(".0")
        self._unused_map_keys.pop(key, None)
        return self._label_map.get(key, value)

    def _checks(self, row: Row) -> dict[str, Any]:
        blank = (None, "") if self.table.is_spreadsheet else (None,)
        return {
            name: self._check_reader.read(name, row.values[column], row.place)
            for column, name in self.layout.checks.items()
            if row.values.get(column) not in blank
        }

    def _tags(self, row: Row) -> dict[str, str]:
        tags: dict[str, str] = {}
        if self.layout.tags and not is_empty(value := pick(row.values, (self.layout.tags,))):
            tags = cells.read_tags(value, row.place)
        for axis, path in self.layout.axes.items():
            if not is_empty(value := pick(row.values, path)):
                tags[axis] = cells.tag_value(value)
        if self.name:
            tags["source"] = self.name
        return tags


def mark_columns(source: Source, columns: Sequence[str], file: str) -> dict[str, tuple[str, ...]]:
    """The paths of the `group` and the `subject`, if named. Their columns keep any other role."""
    named = {"group": source.group, "subject": source.subject}
    return {role: require(columns, name, file) for role, name in named.items() if name}


def marked(case: Case, row: Row, paths: dict[str, tuple[str, ...]], prefix: str) -> Case:
    """A case with its row's group and subject. `prefix` keeps the sources' groups apart."""
    marks = {}
    for role, path in paths.items():
        if is_empty(value := pick(row.values, path)):
            raise _lacks(row, role, path)
        marks[role] = unicodedata.normalize("NFC", " ".join(cells.tag_value(value).split()))
    if group := marks.get("group"):
        marks["group"] = prefix + (digest(group)[:16] if len(group) > _LONGEST_GROUP else group)
    return replace(case, **marks)


def _part(values: Fields, columns: Iterable[str]) -> Fields:
    return {column: values[column] for column in columns if column in values}


def _lacks(row: Row, what: str, path: tuple[str, ...]) -> KurabeError:
    empty = "empty or unlabelled" if what == "expected answer" else "empty"
    state = "missing" if pick(row.values, path) is MISSING else empty
    return KurabeError(
        f"{row.place}: the {what} ({'.'.join(path)!r}) is {state}. Fill it in, or remove the row."
    )
