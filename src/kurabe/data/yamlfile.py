"""Reading YAML as plain data, with values spelled as the user wrote them."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from kurabe.core.errors import KurabeError
from kurabe.data import limits
from kurabe.data.encoding import TextFile, text_file
from kurabe.data.formats.base import Table
from kurabe.data.formats.jsonl import as_row, items_of, table_of
from kurabe.data.local import local_file

_ALIASED_SIZE = 100_000_000
_VALUE_SIZE = 100  # So aliases may add a million values, or a hundred million characters.
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_DECIMAL = re.compile(r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?")
_WORDS = {"true": "bool", "false": "bool", "null": "null", "~": "null", "": "null"}
_TAG = "tag:yaml.org,2002:"
_UNQUOTED = f"{_TAG}unquoted"
_ALLOWED_TAG = re.compile(f"{_TAG}(unquoted|str|int|float|bool|null|timestamp|seq|map)")
_KEEPS_SPELLING = {"labels": True, "label_map": True, "cases": True, "json_schema": False}
# The parser would take these for line breaks, so Unicode non-characters stand in for them.
_BREAKS, _STAND_INS = "\x85\u2028\u2029", "\ufdd0\ufdd1\ufdd2"


def load_yaml(path: Path) -> Any:
    """A YAML file as dicts with string keys, lists, strings, numbers, booleans and None.

    `no`, `007` and dates are always text. In a list of cases, and under `labels` and `label_map`,
    so is anything else that would not be written back as it was, such as `1.10`.
    """
    text = text_file(local_file(path))
    text.log_guess()
    return load_document(text)[0]


def open_yaml(text: TextFile) -> Table:
    """A YAML list of cases as a table."""
    data, root = load_document(text, cases=True)
    items = items_of(data, text.name)
    if isinstance(data, dict):
        root = next((node for key, node in root.value[::-1] if data[key.value] is items), None)
    if isinstance(root, yaml.SequenceNode):
        places = [text.place(_line(node)) for node in root.value]
    else:
        places = [f"{text.name}, row {index + 1}" for index in range(len(items))]
    rows = [as_row(item, at) for item, at in zip(items, places, strict=True) if item is not None]
    return table_of(text.name, "yaml", lambda: iter(rows), text.notes)


def load_document(text: TextFile, *, cases: bool = False) -> tuple[Any, Any]:
    """A YAML file's data and root node. With `cases`, it is read as cases whatever its shape."""
    if text.file.size > limits.YAML_BYTES:
        raise limits.too_large(text.name, limits.YAML_BYTES, "YAML")
    return parse_document(text.read(), text.place, cases=cases)


def parse_document(
    source: str, place: Callable[[int], str], *, cases: bool = False
) -> tuple[Any, Any]:
    """Some YAML's data and root node. `place` gives a line as messages name it."""
    try:
        root, *others = compose(source) or [yaml.ScalarNode(_UNQUOTED, "")]
        if others:
            second = place(_line(others[0]))
            raise KurabeError(f"{second}: a second document starts here. Remove the `---`.")
        _Checker(place).visit(root, 0, cases or isinstance(root, yaml.SequenceNode))
        return _Loader("").construct_document(root), root
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if "nesting depth" in str(error.problem):  # The parser has a limit of its own.
            raise limits.too_deep(place(line)) from error
        context = ""
        if error.context and error.context_mark:
            context = f" ({error.context} from line {error.context_mark.line + 1})"
        raise KurabeError(
            f"{place(line)}: this is not valid YAML: {error.problem}{context}. "
            "Indent with spaces, and quote text that holds ': ' or starts with punctuation."
        ) from error
    except yaml.YAMLError as error:
        found = yaml.reader.Reader.NON_PRINTABLE.search(source)
        line = source.count("\n", 0, found.start() if found else 0) + 1
        raise KurabeError(f"{place(line)}: YAML cannot hold control characters.") from error


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Leaves the types of unquoted scalars to `_Checker`, as they depend on where they stand."""

    def resolve(self, kind: type, value: str, implicit: Any) -> Any:
        unquoted = kind is yaml.ScalarNode and implicit[0]
        return _UNQUOTED if unquoted else super().resolve(kind, value, implicit)


def compose(source: str) -> list[Any]:
    """The root node of each document that is not empty."""
    documents = yaml.compose_all(_replaced(source, _BREAKS, _STAND_INS), _Loader)
    return [node for node in documents if node.value != ""]


def _replaced(text: str, old: str, new: str) -> str:
    """As `str.translate`, which is slow on text outside ASCII."""
    return text.replace(old[0], new[0]).replace(old[1], new[1]).replace(old[2], new[2])


class _Checker:
    """Before data is built from nodes, applies the limits and gives each scalar its type."""

    def __init__(self, place: Callable[[int], str]) -> None:
        self._place = place
        self._seen: set[yaml.Node] = set()
        self._aliased = 0

    def visit(self, node: yaml.Node, depth: int, spelling: bool) -> None:
        scalar = isinstance(node, yaml.ScalarNode)
        if node in self._seen:
            keys = [key for key, _ in node.value] if isinstance(node, yaml.MappingNode) else []
            self._aliased += _VALUE_SIZE + sum(len(part.value) for part in (node, *keys))
            if self._aliased > _ALIASED_SIZE:
                limit = "a million values or 100 MB of text"
                raise self._error(node, f"aliases expand past the limit of {limit}.")
        elif not _ALLOWED_TAG.fullmatch(node.tag):
            raise self._error(node, f"the tag {node.tag!r} is not allowed. If text, quote it.")
        elif scalar:
            node.value = _replaced(node.value, _STAND_INS, _BREAKS)
            node.tag = _TAG + ("str" if node.tag == f"{_TAG}str" else _type(node.value, spelling))
        elif isinstance(node, yaml.MappingNode):
            self._check_keys([key for key, _ in node.value])
        self._seen.add(node)
        if depth >= limits.DEPTH and not scalar:
            raise limits.too_deep(self._place(_line(node)))
        if isinstance(node, yaml.SequenceNode):
            for item in node.value:
                self.visit(item, depth + 1, spelling)
        elif isinstance(node, yaml.MappingNode):
            for key, item in node.value:
                self.visit(item, depth + 1, _KEEPS_SPELLING.get(key.value, spelling))

    def _check_keys(self, keys: list[yaml.Node]) -> None:
        lines: dict[str, int] = {}
        for key in keys:
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key, "a key must be plain text. Quote text that starts with {.")
            name = key.value = _replaced(key.value, _STAND_INS, _BREAKS)
            if name in lines:
                raise self._error(key, f"the key {name!r} was already given on line {lines[name]}.")
            lines[name] = _line(key)
            key.tag = _TAG + ("merge" if name == "<<" and not key.style else "str")

    def _error(self, node: yaml.Node, cause: str) -> KurabeError:
        return KurabeError(f"{self._place(_line(node))}: {cause}")


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1


def _type(text: str, spelling: bool) -> str:
    """An unquoted scalar's type. With `spelling`, text unless it would be written back alike."""
    if _INTEGER.fullmatch(text):
        return "int"
    if _DECIMAL.fullmatch(text) and math.isfinite(number := float(text)):
        return "str" if spelling and repr(number) != text else "float"
    return _WORDS.get(text if spelling else text.lower(), "str")
