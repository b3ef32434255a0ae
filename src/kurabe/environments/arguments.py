"""Reading a tool's named arguments from an action that a model wrote as text."""

import ast
import re
from collections.abc import Callable

import msgspec

from kurabe.core.request import ToolSpec
from kurabe.environments.tool import Arguments
from kurabe.reading.jsontext import json_spans
from kurabe.reading.steps import Action

_MOST_LITERAL_CHARS = 10_000


def read_arguments(action: Action, spec: ToolSpec, fits: Callable[[Arguments], bool]) -> Arguments:
    """The first reading of the action's input that `fits` the tool, else the likeliest."""
    if action.arguments is not None:
        return action.arguments
    names, text = list(spec.parameters["properties"]), action.input
    if not names or (not text and not spec.parameters.get("required")):
        return {}
    if len(names) == 1 and fits({names[0]: text}):
        return {names[0]: text}
    spans = json_spans(text)
    whole = spans[0].value if spans and spans[0].start == 0 else None
    readings = [
        whole if isinstance(whole, dict) else None,
        _as_call(text, names),
        None if whole is None else {names[0]: whole},
        {names[0]: text},
        dict(zip(names, re.split(r"\s*[,、]\s*", text, maxsplit=len(names) - 1), strict=False)),
    ]
    given = [reading for reading in readings if reading is not None]
    return next(filter(fits, given), given[0])


def _as_call(text: str, names: list[str]) -> Arguments | None:
    """Arguments written as in Python, `2, unit="kg"`. Only literals are read; nothing is run."""
    if len(text) > _MOST_LITERAL_CHARS:
        return None
    try:
        match ast.parse(f"f({text})", mode="eval").body:
            case ast.Call(ast.Name(), unnamed, named) if len(unnamed) <= len(names):
                nodes = dict(zip(names, unnamed, strict=False)) | {
                    keyword.arg or "": keyword.value for keyword in named
                }
                values = {name: ast.literal_eval(node) for name, node in nodes.items()}
                arguments: Arguments = msgspec.json.decode(msgspec.json.encode(values))
                return arguments
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        pass
    return None
