"""Editing an eval set's file in place, keeping its comments, layout and encoding."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from kurabe.core.case import Fields, input_text
from kurabe.core.errors import KurabeError
from kurabe.core.files import cache_dir, replacing
from kurabe.core.text import digest
from kurabe.data.cases import CHECK_KEYS
from kurabe.data.columns import IDS, NOTES, TAGS, column_key
from kurabe.data.encoding import text_file
from kurabe.data.formats.jsonl import cleaned, jsonl_rows
from kurabe.data.local import local_file
from kurabe.data.yamlfile import load_document
from kurabe.evalsets import splice
from kurabe.evalsets.splice import Row

RESERVED = frozenset({*IDS, *NOTES, *TAGS, *CHECK_KEYS, "retired", "draft"})
"""The keys of a case that are not input."""
_LINES = (".jsonl", ".ndjson")
_LISTS = (".yaml", ".yml", ".json")


class CaseFile:
    """The rows of a YAML, JSON or JSONL file, drafts and retired ones included."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._by_line = path.suffix.lower() in _LINES
        self._text, self._encoding, self._mark, self._newline = "", "utf-8", b"", "\n"
        self.rows: list[Row] = []
        self._lines: list[int] = []
        self.changed = False
        if path.exists():
            self.rows, self._lines = self._read(path)
            self._read_text()

    def append(self, rows: Sequence[Row]) -> None:
        """Add rows at the end."""
        if not rows:
            return
        added = cleaned(list(rows))
        if self._by_line:
            self._text = splice.append_jsonl(self._text, added)
        else:
            as_json = self.path.suffix.lower() == ".json"
            self._text = splice.append_yaml(self._text, added, as_json=as_json)
        self.rows += added
        self.changed = True

    def mark(self, index: int, key: str, value: Any) -> None:
        """Set a key of the row at `index`."""
        value = cleaned(value)
        if self._by_line:
            self._text = splice.mark_jsonl(self._text, self._lines[index], key, value)
        else:
            self._text = splice.mark_yaml(self._text, index, key, value)
        self.rows[index] = self.rows[index] | {key: value}
        self.changed = True

    def save(self) -> None:
        """Replace the file, but only if the new text reads back as the rows that were meant."""
        try:
            data = self._mark + self._text.replace("\n", self._newline).encode(self._encoding)
        except UnicodeEncodeError as error:
            raise KurabeError(
                f"{self.path}: its encoding, {self._encoding}, cannot hold "
                f"{error.object[error.start]!r}. Save it as UTF-8 first."
            ) from None
        if self.path.exists() and not os.access(self.path, os.W_OK):
            raise KurabeError(f"{self.path}: cannot write it: it is read-only.")
        with replacing(self.path) as scratch:
            scratch.write_bytes(data)
            with suppress(KurabeError):
                if self._read(scratch)[0] == self.rows:
                    return
            raise _unsafe(self.path)

    def _read(self, path: Path) -> tuple[list[Row], list[int]]:
        text = text_file(local_file(path))
        if self._by_line:
            found = list(jsonl_rows(text))
            return [row.values for row in found], [int(row.place.split()[-1]) for row in found]
        data = load_document(text, cases=True).data or []
        if not (isinstance(data, list) and all(isinstance(row, dict | None) for row in data)):
            raise not_a_list(path)
        return [row for row in data if row is not None], []

    def _read_text(self) -> None:
        text = text_file(local_file(self.path))
        with text.open(newline="") as stream:
            source = stream.read()
        self._newline = "\r\n" if "\r\n" in source else "\n"
        self._text = re.sub("\r\n?", "\n", source)
        self._encoding, self._mark = text.encoding, text.mark


@contextmanager
def editing(path: Path, *, create: bool = True) -> Iterator[CaseFile]:
    """Open a file of cases, and save it afterwards if it was changed. It is locked meanwhile."""
    if path.suffix.lower() not in (*_LINES, *_LISTS):
        raise KurabeError(f"{path}: only YAML, JSON and JSONL files of cases can be edited.")
    if not create:
        local_file(path)
    with ExitStack() as stack:
        with suppress(OSError):  # A read-only cache folder must not stop the edit.
            stack.enter_context(_lock(path))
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


def _lock(path: Path) -> AbstractContextManager[Any]:
    """A lock on a file. It is kept in the cache, as one beside the file would be left there."""
    from filelock import FileLock

    return FileLock(cache_dir() / "locks" / f"{digest(os.fsencode(path.resolve()))}.lock")
