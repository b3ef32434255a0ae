"""Finding the JSON in a model's text, however it is wrapped or damaged."""

import re
from typing import Any

import msgspec
from msgspec import Struct

from kurabe.core.text import encodable

MAX_DEPTH = 64
# json-repair is slow and has no time bound, so one text gets only so much of it.
_REPAIRS = 16
_REPAIR_CHARS = 4000

_OPENER = re.compile(
    r"""[{｛]\s*+(?:["'“＂}｝]|//|\w{1,40}+\s?[:：])"""
    r"""|[\[［]\s*+(?:["'“＂{｛\[\]]|(?:-?\d[\d.eE+-]*+|true|false|null)\s*+(?:[,\]]|\Z))"""
)
# Models leave quotes unescaped, so a quote ends its string only where JSON could go on.
_GOES_ON = (
    r"""[ \t]*+(?:[:：}｝\]］\r\n]|//|\Z|"\w{1,40}+":"""
    r"""|[,，、]\s*+(?:["'“＂{｛}｝\[\]\d/.…-]|true|false|null|\w{1,40}+\s?[:：]|\Z))"""
)
_STRINGS = {
    opening: re.compile(rf"((?:[^{ends}\\]|\\.|[{ends}](?!{_GOES_ON}))*+)([{ends}])?", re.DOTALL)
    for opening, ends in (('"', '"'), ("'", "'"), ("“", '”"'), ("＂", "＂"))
}
_TOKEN = re.compile(r"""```|(?<!\S)//[^\n]*+|[{}\[\]:,｛｝［］：，、"'“＂]""")
_PLAIN = dict(zip("｛｝［］：，、", "{}[]:,,", strict=True))
_CLOSER = {"{": "}", "[": "]"}
_UNSAFE = re.compile(r"""\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt'])?|["\x00-\x1f]""")
_LATEX = re.compile(r"(?<!\\)\\(?=boxed|frac|text|times)")
_PYTHON = {"True": "true", "False": "false", "None": "null"}


class JsonSpan(Struct, frozen=True):
    """An object or array, and where in the text it stands."""

    value: Any
    start: int
    end: int
    strict: bool = True
    """It is valid JSON just as it was written."""
    half_written: bool = False
    """The text ends inside its last value, which may therefore be only a beginning."""


def json_values(text: str) -> list[Any]:
    """The objects and arrays in a text, in order. Nested ones stay inside their parents."""
    return [span.value for span in json_spans(text)]


def json_spans(text: str) -> list[JsonSpan]:
    """Like `json_values`, with places. It takes linear time and skips nesting past `MAX_DEPTH`."""
    if (whole := strict_json(text)) is not None:
        return [JsonSpan(whole, 0, len(text))]
    spans = []
    repairs = at = 0
    while opener := _OPENER.search(text, at):
        start = opener.start()
        tidy, at, half_written = _scan(text, start)
        if tidy is None:
            continue
        if (value := _decode(text[start:at])) is not None:
            spans.append(JsonSpan(value, start, at))
            continue
        value = _decode(tidy)
        # Without a string or a key, brackets are prose or mathematics: "[0, 1)".
        if value is None and '"' in tidy and repairs < _REPAIRS and len(tidy) <= _REPAIR_CHARS:
            repairs += 1
            value = _repair(tidy)
        if value:
            spans.append(JsonSpan(value, start, at, False, half_written))
    return spans


def strict_json(text: str) -> Any:
    """The object or array that the whole text is, or None."""
    if not text.startswith(("{", "[")) or text.count("{") + text.count("[") > MAX_DEPTH:
        return None
    return _decode(text)


def _decode(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, ValueError):
        return None


def _repair(text: str) -> Any:
    import json_repair

    try:
        value = json_repair.loads(text, skip_json_loads=True)
        return _decode(msgspec.json.encode(value).decode()) if type(value) in (dict, list) else None
    except (ValueError, RecursionError):
        return None


def _scan(text: str, at: int) -> tuple[str | None, int, bool]:
    """Rewrite the value at `at` with plain punctuation and its brackets closed.

    Also gives where it ends, and whether it ends half-written. None if it nests too deep.
    """
    copy = _Rewriter()
    half_written = False
    while token := _TOKEN.search(text, at):
        mark = _PLAIN.get(token[0], token[0])
        copy.add_bare(text[at : token.start()].strip())
        if mark == "```" or (mark in _CLOSER and not copy.can_nest()):
            return copy.closed(), token.start(), False
        at = token.end()
        if mark in _STRINGS and copy.previous != "bare":
            string = _STRINGS[mark].match(text, at)
            assert string is not None
            copy.add(_quote(string[1]), "string")
            at, half_written = string.end(), string[2] is None
        elif mark in _STRINGS:
            copy.add_bare(mark)
        elif not mark.startswith("//"):
            copy.punctuate(mark)
            if not copy.closers or len(copy.closers) > MAX_DEPTH:
                return None if copy.closers else copy.closed(), at, False
    line, newline, rest = text[at:].lstrip().partition("\n")
    if line and copy.previous in (":", ",", "["):
        copy.add_bare(line.strip())
        at, half_written = len(text) - len(rest), not newline
    return copy.closed(), at, half_written and copy.key_at is None


class _Rewriter:
    """Writes a JSON value again, token by token, with standard punctuation."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self.closers: list[str] = []
        self.previous = ""
        self.key_at: int | None = None
        """Where the latest member of an object begins, while it still has no value."""

    def add(self, written: str, kind: str) -> None:
        if self.previous == ":":
            self.key_at = None
        self.parts.append(written)
        self.previous = kind

    def add_bare(self, word: str) -> None:
        if not word:
            return
        if self.previous in ("{", ",") and self.closers[-1] == "}" and word.isidentifier():
            self.add(f'"{word}"', "string")
        else:
            self.add(_PYTHON.get(word, word), "bare")

    def punctuate(self, mark: str) -> None:
        if mark in _CLOSER:
            self.closers.append(_CLOSER[mark])
        elif mark in "}]":
            mark, self.key_at = self.closers.pop(), None
            if self.previous == ",":
                self.parts.pop()
        self.add(f"{mark} " if mark in ",:" else mark, mark)
        if mark in "{," and self.closers[-1] == "}":
            self.key_at = len(self.parts)

    def can_nest(self) -> bool:
        """Whether a bracket here opens a nested value, not a new one after an unclosed one."""
        in_array = self.previous == "," and self.closers[-1] == "]"
        return in_array or self.previous in ("", ":", "[")

    def closed(self) -> str:
        return "".join(self.parts[: self.key_at]).rstrip(", ") + "".join(reversed(self.closers))


def _quote(inside: str) -> str:
    return '"' + _UNSAFE.sub(_escape, _LATEX.sub(r"\\\\", encodable(inside))) + '"'


def _escape(found: re.Match[str]) -> str:
    if len(found[0]) == 1:
        return f"\\u{ord(found[0]):04x}"
    return "'" if found[0] == "\\'" else found[0]
