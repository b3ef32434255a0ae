"""JSON Lines and JSON, streamed a row at a time.

msgspec reads JSON Lines. The standard library's decoder reads arrays, and any line that msgspec
refuses, because it takes what Python programs write: NaN, lone surrogates and raw tabs.
ijson would stream an array too, but refuses NaN and integers of 64 bits or more.
"""

import json
import math
import re
from collections.abc import Iterator
from typing import Any, TextIO

import msgspec

from kurabe.core.errors import KurabeError
from kurabe.core.text import encodable
from kurabe.data import limits
from kurabe.data.encoding import TextFile
from kurabe.data.formats.base import Row, Table
from kurabe.data.formats.documents import as_row, items_of, table_of

_decode = msgspec.json.Decoder().decode
_raw_decode = json.JSONDecoder(strict=False).raw_decode
_CHUNK = 1 << 18
_SPACE = re.compile(r"(?:[\s\ufeff\x1a]|(?://|#).*\n)*+")
_NEEDS_CLEANING = re.compile(r"\\u[dD]|NaN|Infinity|[eE]\+?[0-9]{3}")
_LAST_COMMA = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|,(?=\s*+[}\]])')
_PADDING = " \t\r\n\0\x1a\xa0\u3000\ufeff"


def open_json(text: TextFile) -> Table:
    """Either suffix is often given to the other format, so the content decides."""
    if _is_json_lines(text):
        return table_of(text.name, "jsonl", lambda: jsonl_rows(text), text.notes)
    return table_of(text.name, "json", lambda: _document_rows(text), text.notes)


def _is_json_lines(text: TextFile) -> bool:
    head = text.head()
    first, _, rest = head[_skip_space(head, 0) :].partition("\n")
    named_so = text.file.suffix != ".json" and not first.startswith("[")
    if not rest.strip():
        return named_so
    try:
        json.loads(first.strip().removesuffix(","), strict=False)
    except (ValueError, RecursionError):
        return named_so and rest.startswith("{")
    return True


def _skip_space(source: str, at: int) -> int:
    """The offset after any white space and comment lines."""
    return space.end() if (space := _SPACE.match(source, at)) else at


def jsonl_rows(text: TextFile) -> Iterator[Row]:
    """A row for each line that is not blank or a comment."""
    prefix = f"{text.name}, line "
    for number, line in enumerate(text.lines(), 1):
        place = f"{prefix}{number}"
        try:
            item = _decode(line)
        except (ValueError, RecursionError):
            line = line.strip(_PADDING).removesuffix(",")
            if not line or line.startswith(("#", "//")):
                continue
            item = _decode_leniently(line, place)
        if type(item) is not dict or "[" in line or line.find("{", 1) > 0:
            _check_nesting(item, line, place)
            yield as_row(item, place)
        else:
            yield Row(item, place)


def _check_nesting(item: Any, source: str, place: str) -> None:
    """Refuse deep nesting, without walking a value whose source has too few brackets for it."""
    if source.count("[") + source.count("{") > limits.DEPTH:
        limits.check_depth(item, place)


def cleaned(value: Any) -> Any:
    """A copy that the store can hold: NaN and infinities become None, lone surrogates U+FFFD."""
    if isinstance(value, str):
        return encodable(value)
    if isinstance(value, dict):
        return {encodable(key): cleaned(item) for key, item in value.items()}
    if isinstance(value, list):
        return [cleaned(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _not_json(place: str, error: ValueError) -> KurabeError:
    cause = (
        re.sub("( starting)? at$", "", error.msg)
        if isinstance(error, json.JSONDecodeError)
        else error
    )
    return KurabeError(f"{place}: this is not valid JSON: {cause}.")


def _decode_leniently(line: str, place: str) -> Any:
    try:
        return cleaned(json.loads(_LAST_COMMA.sub(r"\1", line), strict=False))
    except RecursionError:
        raise limits.too_deep(place) from None
    except ValueError as error:
        column = f", column {error.colno}" if isinstance(error, json.JSONDecodeError) else ""
        raise _not_json(place + column, error) from error


def _document_rows(text: TextFile) -> Iterator[Row]:
    with text.open() as stream:
        scanner = _Scanner(text, stream)
        if scanner.peek() == "[":
            yield from _array_rows(scanner)
        elif scanner.peek():
            first, place = scanner.value(limits.DOCUMENT_BYTES)
            if not scanner.peek():
                for number, item in enumerate(items_of(first, text.name), 1):
                    yield as_row(item, f"{text.name}, row {number}")
                return
            yield as_row(first, place)
            while scanner.peek():  # Indented objects one after another, as `jq` prints them.
                scanner.take(",")
                yield as_row(*scanner.value(limits.ROW_CHARS))


def _array_rows(scanner: "_Scanner") -> Iterator[Row]:
    scanner.take("[")
    number = 0
    while not scanner.take("]"):
        number += 1
        item, place = scanner.value(limits.ROW_CHARS)
        yield as_row(item, f"{place}, row {number}")
        if not scanner.take(",") and scanner.peek() != "]":
            raise KurabeError(
                f"{scanner.place}: this is not valid JSON: ',' or ']' must follow row {number}."
            )
    if scanner.peek():
        raise KurabeError(f"{scanner.place}: this is not valid JSON: text follows the last ']'.")


class _Scanner:
    """Feeds a stream to `json`, which decodes only strings, one value at a time."""

    def __init__(self, text: TextFile, stream: TextIO) -> None:
        self._text = text
        self._stream = stream
        self._buffer = ""
        self._at = 0
        self._line = 1

    @property
    def place(self) -> str:
        return self._text.place(self._line)

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end."""
        while True:
            self._advance(_skip_space(self._buffer, self._at))
            in_comment = self._buffer.startswith(("/", "#"), self._at)
            cut = in_comment and self._buffer.find("\n", self._at) < 0
            if (self._at < len(self._buffer) and not cut) or not self._fill():
                return self._buffer[self._at : self._at + 1]

    def take(self, character: str) -> bool:
        found = self.peek() == character
        self._at += found
        return found

    def value(self, limit: int) -> tuple[Any, str]:
        """The next value and its place."""
        self.peek()
        place = self.place
        value, end = self._decode(limit)
        source = self._buffer[self._at : end]
        if len(source) > limit:
            raise self._too_long(limit)
        self._advance(end)
        _check_nesting(value, source, place)
        return cleaned(value) if _NEEDS_CLEANING.search(source) else value, place

    def _decode(self, limit: int) -> tuple[Any, int]:
        while True:
            try:
                return _raw_decode(self._buffer, self._at)
            except RecursionError:
                raise limits.too_deep(self.place) from None
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or error.pos > len(self._buffer) - 16
                if cut and len(self._buffer) - self._at > limit:
                    raise self._too_long(limit) from None
                if not (cut and self._fill()):
                    self._advance(error.pos)
                    raise _not_json(self.place, error) from error
            except ValueError as error:
                raise _not_json(self.place, error) from error

    def _too_long(self, limit: int) -> KurabeError:
        if limit == limits.ROW_CHARS:
            return limits.too_long(self.place)
        return limits.too_large(self._text.name, limit, "JSON that is not an array")

    def _advance(self, to: int) -> None:
        self._line += self._buffer.count("\n", self._at, to)
        self._at = to

    def _fill(self) -> bool:
        if more := self._stream.read(max(_CHUNK, len(self._buffer) - self._at)):
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)
