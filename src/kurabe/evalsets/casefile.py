"""Editing an eval set's file in place, keeping its comments, layout and encoding.

New text is inserted at offsets that PyYAML finds. Loading and dumping the whole file, even with a
round-trip library, would change the user's indentation and spelling (`True`, `null`).
"""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from io import StringIO
from pathlib import Path
from textwrap import indent
from typing import Any

import yaml

from kurabe.core.case import Fields, input_text
from kurabe.core.errors import KurabeError
from kurabe.core.files import cache_dir, check_writable, replacing
from kurabe.core.text import digest
from kurabe.data.columns import CHECK_KEYS, IDS, NOTES, TAGS, column_key
from kurabe.data.encoding import TextFile, text_file
from kurabe.data.formats.jsonl import cleaned, jsonl_rows
from kurabe.data.local import local_file
from kurabe.data.yamlfile import compose, load_document

Row = dict[str, Any]
RESERVED = frozenset({*IDS, *NOTES, *TAGS, *CHECK_KEYS, "retired", "draft"})
"""The keys of a case that are not input."""
_LINES = (".jsonl", ".ndjson")
_LISTS = (".yaml", ".yml", ".json")
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


class CaseFile:
    """The rows of a YAML, JSON or JSONL file, drafts and retired ones included."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._by_line = path.suffix.lower() in _LINES
        self._text, self._encoding, self._newline = "", "utf-8", "\n"
        self.rows: list[Row] = []
        self._lines: list[int] = []
        self.changed = False
        if path.exists():
            text = text_file(local_file(path))
            self.rows, self._lines = self._read(text)
            self._text = text.read()
            self._newline = "\r\n" if "\r\n" in text.read(newline="") else "\n"
            self._encoding = (
                "utf-8-sig" if text.has_utf8_mark else text.encoding.removesuffix("-sig")
            )

    def append(self, rows: Sequence[Row]) -> None:
        """Add rows at the end."""
        if not rows:
            return
        added = cleaned(list(rows))
        if self._by_line:
            self._text = _with_newline(self._text) + "".join(f"{_json(row)}\n" for row in added)
        else:
            self._text = _with_items(self._text, added, self.path.suffix.lower() == ".json")
        self.rows += added
        self.changed = True

    def mark(self, index: int, key: str, value: Any) -> None:
        """Set a key of the row at `index`."""
        value = cleaned(value)
        if self._by_line:
            lines, at = self._text.split("\n"), self._lines[index] - 1
            start, _, end = lines[at].rpartition("}")
            lines[at] = f"{start.rstrip()}, {_json({key: value})[1:]}{end}"
            self._text = "\n".join(lines)
        else:
            self._text = _with_key(self._text, index, key, value)
        self.rows[index] = self.rows[index] | {key: value}
        self.changed = True

    def save(self) -> None:
        """Replace the file, but only if the new text reads back as the rows that were meant."""
        try:
            data = self._text.replace("\n", self._newline).encode(self._encoding)
        except UnicodeEncodeError as error:
            raise KurabeError(
                f"{self.path}: its encoding, {self._encoding}, cannot hold "
                f"{error.object[error.start]!r}. Save it as UTF-8 first."
            ) from None
        check_writable(self.path)
        with replacing(self.path) as scratch:
            scratch.write_bytes(data)
            with suppress(KurabeError):
                if self._read(text_file(local_file(scratch), self._encoding))[0] == self.rows:
                    return
            raise _unsafe(self.path)

    def _read(self, text: TextFile) -> tuple[list[Row], list[int]]:
        if self._by_line:
            found = list(jsonl_rows(text))
            return [row.values for row in found], [int(row.place.split()[-1]) for row in found]
        data = load_document(text, cases=True)[0] or []
        if not (isinstance(data, list) and all(isinstance(row, dict | None) for row in data)):
            raise not_a_list(self.path)
        return [row for row in data if row is not None], []


@contextmanager
def editing(path: Path, *, create: bool = True) -> Iterator[CaseFile]:
    """Open a file of cases, and save it afterwards if it was changed. It is locked meanwhile."""
    from filelock import FileLock

    if path.suffix.lower() not in (*_LINES, *_LISTS):
        raise KurabeError(f"{path}: only YAML, JSON and JSONL files of cases can be edited.")
    if not create:
        local_file(path)
    # The lock is kept in the cache, as one beside the file would be left there.
    lock = cache_dir() / "locks" / f"{digest(os.fsencode(path.resolve()))}.lock"
    with ExitStack() as stack:
        with suppress(OSError):  # A read-only cache folder must not stop the edit.
            stack.enter_context(FileLock(lock))
        try:
            yield (file := CaseFile(path))
        except yaml.YAMLError:
            raise _unsafe(path) from None
        if file.changed:
            file.save()


def fields_of(row: Row) -> Fields:
    """A row's input."""
    return {name: value for name, value in row.items() if is_input(name)}


def is_input(name: str) -> bool:
    """Whether a key of a case is shown to the model."""
    return column_key(name) not in RESERVED and name != "expected" and not name.startswith("tags.")


def input_key(fields: Fields) -> str:
    """A hash of an input that ignores case, width, spacing and the order of fields."""
    return digest(input_text(dict(sorted(fields.items()))))


def not_a_list(path: Path) -> KurabeError:
    """The error for a file that holds something other than cases."""
    return KurabeError(
        f"{path}: this is not a list of cases. For an experiment, name its `data` file."
    )


def _unsafe(path: Path) -> KurabeError:
    return KurabeError(
        f"{path}: its layout cannot be edited safely, so it was left as it was. Edit it by hand."
    )


def _with_items(text: str, rows: Sequence[Row], as_json: bool) -> str:
    """The text of a YAML or JSON list with more items, laid out like those that it has."""
    root, *_ = compose(text) or [None]
    flow = ",\n  ".join(map(_json, rows))
    block = [f"- {indent(_yaml(row), '  ')[2:]}" for row in rows]
    if not (isinstance(root, yaml.SequenceNode) and root.value):
        comments = re.sub(r"(?m)^ *\[\s*\]", "", text)
        kept = _with_newline(comments) if comments.strip() else ""
        return f"[\n  {flow}\n]\n" if as_json else kept + "\n".join(block)
    if root.flow_style:
        at = root.value[-1].end_mark.index
        return f"{text[:at]},\n  {flow}{text[at:]}"
    start, end = root.start_mark, root.end_mark
    spaced = len(root.value) == 1 or re.search(r"\n\n(?: *#.*\n)* *- ", text[start.index :])
    gap = "\n" if spaced else ""
    before = _with_newline(text[: end.index].rstrip(" "))
    added = indent(gap.join(block), " " * start.column)
    return before + ("" if before.endswith("\n\n") else gap) + added + text[end.index :]


def _with_key(text: str, index: int, key: str, value: Any) -> str:
    """The text of a YAML or JSON list with one more key in one item, after its first if it can."""
    item = [node for node in compose(text)[0].value if isinstance(node, yaml.MappingNode)][index]
    for name, old in item.value:
        if name.value == key:
            at = name.end_mark.index
            return f"{text[:at]}: {_json(value)}{text[max(old.end_mark.index, at + 1) :]}"
    if item.flow_style:
        at = text.index("{", item.start_mark.index) + 1
        return f"{text[:at]}{_json({key: value})[1:-1]}, {text[at:]}"
    name = item.value[min(1, len(item.value) - 1)][0].start_mark
    added = indent(_yaml({key: value}), " " * name.column).lstrip(" ")
    return f"{text[: name.index]}{added}{' ' * name.column}{text[name.index :]}"


class _Dumper(yaml.SafeDumper):
    """Writes several lines as a block, and quotes whatever would not read back as it is."""

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        if tag.endswith(":str"):
            unsafe = _UNPRINTABLE.search(value) or value.endswith("\n\n") or not value.strip()
            number = re.fullmatch(r"[-+.\de]+e[-+]\d+", value)
            style = '"' if unsafe or number else "|" if "\n" in value else None
        return super().represent_scalar(tag, value, style)


def _yaml(row: Row) -> str:
    """A row with a line for each key, and each list or mapping of plain values on one line."""
    node = _Dumper(StringIO(), default_flow_style=None, sort_keys=False).represent_data(row)
    node.flow_style = False  # type: ignore[attr-defined]
    return str(yaml.serialize(node, Dumper=_Dumper, allow_unicode=True, width=1 << 30))


def _json(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _with_newline(text: str) -> str:
    return text if not text or text.endswith("\n") else f"{text}\n"
