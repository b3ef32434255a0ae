"""Inserting rows and keys into the text of a file of cases, changing no other character.

PyYAML finds the offsets and writes the new text. Loading and dumping the whole file, even with a
round-trip library, would change the user's indentation and spelling (`True`, `null`).
"""

import json
import re
from collections.abc import Sequence
from textwrap import indent
from typing import Any

import yaml

Row = dict[str, Any]
_BREAKS = "\x85\u2028\u2029"
_NO_BREAKS = str.maketrans(_BREAKS, "___")
_UNPRINTABLE = re.compile(f"[\x7f-\x9f{_BREAKS}\ufeff\ufffe\uffff]")
_BLOCK_WIDTH = 72


def append_jsonl(text: str, rows: Sequence[Row]) -> str:
    """The text with a line for each row."""
    return _with_newline(text) + "".join(f"{_json(row)}\n" for row in rows)


def mark_jsonl(text: str, line: int, key: str, value: Any) -> str:
    """The text with one more key in the object on a line, counted from 1."""
    lines = text.split("\n")
    start, _, end = lines[line - 1].rpartition("}")
    lines[line - 1] = f"{start.rstrip()}, {_json({key: value})[1:]}{end}"
    return "\n".join(lines)


def append_yaml(text: str, rows: Sequence[Row], *, as_json: bool = False) -> str:
    """The text of a YAML or JSON list with more items, laid out like those that it has."""
    root = _compose(text)
    if not isinstance(root, yaml.SequenceNode):
        return (
            f"[\n  {_json_items(rows)}\n]\n"
            if as_json
            else _with_newline(text) + _block_items(rows, "\n")
        )
    start, end = root.start_mark.index, root.end_mark.index
    if root.flow_style and root.value:
        at = root.value[-1].end_mark.index
        return f"{text[:at]},\n  {_json_items(rows)}{text[at:]}"
    if root.flow_style and as_json:
        return f"{text[: end - 1]}\n  {_json_items(rows)}\n{text[end - 1 :]}"
    if root.flow_style:
        rest = text[:start] + re.sub(r"\A\[|\]\Z", "", text[start:end]) + text[end:]
        return (_with_newline(rest) if rest.strip() else "") + _block_items(rows, "\n")
    gap = "\n" if len(root.value) == 1 or re.search(r"\n\n(?: *#.*\n)* *- ", text[start:]) else ""
    before = _with_newline(text[:end].rstrip(" "))
    added = indent(_block_items(rows, gap), " " * root.start_mark.column)
    return before + ("" if before.endswith("\n\n") else gap) + added + text[end:]


def mark_yaml(text: str, index: int, key: str, value: Any) -> str:
    """The text of a YAML or JSON list with one more key in one item, after its first if it can."""
    item = [node for node in _compose(text).value if isinstance(node, yaml.MappingNode)][index]
    for name, old in item.value:
        if name.value == key:
            at = name.end_mark.index
            return f"{text[:at]}: {_json(value)}{text[max(old.end_mark.index, at + 1) :]}"
    if item.flow_style:
        at = text.index("{", item.start_mark.index) + 1
        return f"{text[:at]}{_json({key: value})[1:-1]}, {text[at:]}"
    name = item.value[min(1, len(item.value) - 1)][0].start_mark
    added = indent(_dump({key: value}), " " * name.column).lstrip(" ")
    return f"{text[: name.index]}{added}{' ' * name.column}{text[name.index :]}"


class _Dumper(yaml.SafeDumper):
    """Writes no aliases, and indents a list under its key."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)


def _represent_str(dumper: _Dumper, text: str) -> yaml.Node:
    style = '"' if _UNPRINTABLE.search(text) else "|" if "\n" in text else None
    if text.endswith("\n\n") or not text.strip() or re.fullmatch(r"[-+.\de]+e[-+]\d+", text):
        style = '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


def _set_flow_style(node: yaml.Node) -> None:
    """Put each short list or mapping of plain values on one line."""
    if isinstance(node, yaml.CollectionNode):
        parts = [part for item in node.value for part in (item if type(item) is tuple else [item])]
        plain = all(isinstance(part, yaml.ScalarNode) and part.style != "|" for part in parts)
        node.flow_style = plain and sum(len(part.value) + 2 for part in parts) < _BLOCK_WIDTH
        for part in parts:
            _set_flow_style(part)


_Dumper.add_representer(str, _represent_str)


def _dump(row: Row) -> str:
    node = _Dumper(None, sort_keys=False).represent_data(row)  # type: ignore[arg-type]
    _set_flow_style(node)
    node.flow_style = False  # type: ignore[attr-defined]
    return str(yaml.serialize(node, Dumper=_Dumper, allow_unicode=True, width=1 << 30))


def _block_items(rows: Sequence[Row], gap: str) -> str:
    return gap.join(f"- {indent(_dump(row), '  ')[2:]}" for row in rows)


def _json_items(rows: Sequence[Row]) -> str:
    return ",\n  ".join(map(_json, rows))


def _json(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _compose(text: str) -> Any:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return yaml.compose(text.translate(_NO_BREAKS), Loader=loader)


def _with_newline(text: str) -> str:
    return text if not text or text.endswith("\n") else f"{text}\n"
