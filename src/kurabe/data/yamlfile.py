"""Reading YAML as plain data, with values spelled as the user wrote them.

libyaml parses, and the data is built from its events. That is faster than composing nodes first,
and the limits on aliases and nesting apply before anything large is built.
"""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from kurabe.core.errors import KurabeError
from kurabe.data import limits
from kurabe.data.encoding import TextFile, text_file
from kurabe.data.formats.base import Table
from kurabe.data.formats.documents import as_row, items_of, table_of
from kurabe.data.local import local_file

_ALIASED_SIZE = 100_000_000
_VALUE_SIZE = 100  # So aliases may add a million values, or a hundred million characters.
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_DECIMAL = re.compile(r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_STANDARD_TAG = re.compile(r"!|tag:yaml\.org,2002:(str|int|float|bool|null|seq|map|timestamp)")
_KEEPS_SPELLING = {"labels": True, "label_map": True, "cases": True, "json_schema": False}
# The parser would take these for line breaks, so Unicode non-characters stand in for them.
_BREAKS, _STAND_INS = "\x85\u2028\u2029", "\ufdd0\ufdd1\ufdd2"


class Document(NamedTuple):
    """A YAML file's data, and the line on which each of its lists' items starts."""

    data: Any
    lines: dict[int, list[int]]
    """By the `id` of the list; only for the top two levels."""


class _Node(NamedTuple):
    """A value, with its size and nesting depth once its aliases are expanded."""

    value: Any
    size: int
    height: int


def load_yaml(path: Path) -> Any:
    """A YAML file as dicts with string keys, lists, strings, numbers, booleans and None.

    `no`, `007` and dates are always text. In a list of cases, and under `labels` and `label_map`,
    so is anything else that would not be written back as it was, such as `1.10`.
    """
    text = text_file(local_file(path))
    text.log_guess()
    return load_document(text).data


def open_yaml(text: TextFile) -> Table:
    """A YAML list of cases as a table."""
    document = load_document(text, cases=True)
    items = items_of(document.data, text.name)
    lines = document.lines.get(id(items))
    rows = [
        as_row(item, text.place(lines[index]) if lines else f"{text.name}, row {index + 1}")
        for index, item in enumerate(items)
        if item is not None
    ]
    return table_of(text.name, "yaml", lambda: iter(rows), text.notes)


def load_document(text: TextFile, *, cases: bool = False) -> Document:
    """Parse a YAML file; with `cases`, as a file of cases whatever its shape."""
    if text.file.size > limits.YAML_BYTES:
        raise limits.too_large(text.name, limits.YAML_BYTES, "YAML")
    with text.open() as stream:
        source = stream.read()
    try:
        return _Constructor(text, source).document(cases)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if "nesting depth" in str(error.problem):  # The parser reads ahead, and has its own limit.
            raise limits.too_deep(text.place(line)) from error
        context = ""
        if error.context and error.context_mark:
            context = f" ({error.context} from line {error.context_mark.line + 1})"
        raise KurabeError(
            f"{text.place(line)}: this is not valid YAML: {error.problem}{context}. "
            "Indent with spaces, and quote text that holds ': ' or starts with punctuation."
        ) from error
    except yaml.YAMLError as error:
        found = yaml.reader.Reader.NON_PRINTABLE.search(source)
        line = source.count("\n", 0, found.start() if found else 0) + 1
        raise KurabeError(f"{text.place(line)}: YAML cannot hold control characters.") from error


class _Constructor:
    """Builds dicts, lists and scalars from the parser's events."""

    def __init__(self, text: TextFile, source: str) -> None:
        self._text = text
        self._masked = any(character in source for character in _BREAKS)
        if self._masked:
            source = source.translate(str.maketrans(_BREAKS, _STAND_INS))
        loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
        self._events: Iterator[Any] = yaml.parse(source, Loader=loader)
        self._anchors: dict[str, _Node] = {}
        self._aliased = 0
        self._lines: dict[int, list[int]] = {}

    def document(self, cases: bool) -> Document:
        data = None
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                spelling = cases or isinstance(event, yaml.SequenceStartEvent)
                value = self._node(event, 0, spelling).value
                if data is not None and value is not None:
                    raise self._error(event, "a second document starts here. Remove the `---`.")
                data = data if value is None else value
        return Document(data, self._lines)

    def _place(self, event: Any) -> str:
        return self._text.place(_line(event))

    def _error(self, event: Any, cause: str) -> KurabeError:
        return KurabeError(f"{self._place(event)}: {cause}")

    def _node(self, event: Any, depth: int, spelling: bool) -> _Node:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if event.tag and not _STANDARD_TAG.fullmatch(event.tag):
            raise self._error(event, f"the tag {event.tag!r} is not allowed. If text, quote it.")
        if isinstance(event, yaml.ScalarEvent):
            text = self._unmasked(event.value)
            plain = not event.style if event.tag is None else not event.tag.endswith(("!", "str"))
            node = _Node(_scalar(text, spelling) if plain else text, _VALUE_SIZE + len(text), 0)
        elif depth >= limits.DEPTH:
            raise limits.too_deep(self._place(event))
        elif isinstance(event, yaml.SequenceStartEvent):
            node = self._sequence(depth, spelling)
        else:
            node = self._mapping(depth, spelling)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _unmasked(self, text: str) -> str:
        return text.translate(str.maketrans(_STAND_INS, _BREAKS)) if self._masked else text

    def _alias(self, event: Any, depth: int) -> _Node:
        if (node := self._anchors.get(event.anchor)) is None:
            raise self._error(event, f"the alias *{event.anchor} names no complete, earlier value.")
        self._aliased += node.size
        if self._aliased > _ALIASED_SIZE:
            raise self._error(
                event, "aliases expand past the limit of a million values or 100 MB of text."
            )
        if depth + node.height > limits.DEPTH:
            raise limits.too_deep(self._place(event))
        return node

    def _sequence(self, depth: int, spelling: bool) -> _Node:
        items, lines, size, height = [], [], _VALUE_SIZE, 0
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            node = self._node(event, depth + 1, spelling)
            items.append(node.value)
            lines.append(_line(event))
            size, height = size + node.size, max(height, node.height)
        if depth < 2:
            self._lines[id(items)] = lines
        return _Node(items, size, height + 1)

    def _mapping(self, depth: int, spelling: bool) -> _Node:
        items: dict[str, Any] = {}
        lines: dict[str, int] = {}
        size, height = _VALUE_SIZE, 0
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self._error(event, "a key must be plain text. Quote text that starts with {.")
            key = self._unmasked(event.value)
            if key in lines:
                raise self._error(event, f"the key {key!r} was already given on line {lines[key]}.")
            lines[key] = _line(event)
            node = self._node(next(self._events), depth + 1, _KEEPS_SPELLING.get(key, spelling))
            if key == "<<" and not event.style:
                items = self._merged(event, node.value) | items
            else:
                items[key] = node.value
            size, height = size + len(key) + node.size, max(height, node.height)
        return _Node(items, size, height + 1)

    def _merged(self, event: Any, value: Any) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for part in reversed(value if isinstance(value, list) else [value]):
            if not isinstance(part, dict):
                raise self._error(event, "`<<` can merge only mappings.")
            merged |= part
        return merged


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _scalar(text: str, spelling: bool) -> Any:
    """An unquoted scalar's value. With `spelling`, text unless it would be written back alike."""
    word = text if spelling else text.lower()
    if word in _WORDS:
        return _WORDS[word]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _DECIMAL.fullmatch(text) and math.isfinite(number := float(text)):
        return text if spelling and repr(number) != text else number
    return text
