"""JSON Schemas of experiment files and files of cases, for editors."""

from collections.abc import Mapping
from typing import Any

import msgspec

from kurabe.config.experiment import ALIASES, OPTIONS, Experiment
from kurabe.config.parse import ARM_KEYS, OBJECT_FIELDS, SOURCE_ALIASES
from kurabe.data.columns import CHECK_KEYS

Schema = dict[str, Any]

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_SCALAR: Schema = {"type": ["string", "number", "boolean"]}
_ANY_SHAPE: Schema = {"type": ["object", "array", "string"]}
_CHECKS: Schema = {
    "max_chars": {"type": "integer", "minimum": 0},
    "min_chars": {"type": "integer", "minimum": 0},
    "json_schema": {"type": ["object", "string"]},
    "function": {"type": "string", "pattern": r"\.py:\w+$"},
    "expect": {"enum": ["answer", "abstain", "clarify"]},
    "equals": {},
    "must_call": _ANY_SHAPE,
    "must_not_call": _ANY_SHAPE,
}


def experiment_schema() -> Schema:
    """It allows the short forms that the reader does, such as one item in place of a list."""
    kinds = msgspec.json.schema(Experiment)["$defs"]
    source = _object(kinds["Source"]["properties"], SOURCE_ALIASES)
    model = _object(kinds["ModelEntry"]["properties"], {**ALIASES, "model": "name"})
    whole = _object(kinds["Experiment"]["properties"], {})
    properties = whole["properties"] | {
        "data": _one_or_many({"anyOf": [{"type": "string"}, source]}),
        "models": _one_or_many({"anyOf": [{"type": "string"}, model]}),
        **dict.fromkeys(("prompts", "checks"), _one_or_many({"type": ["string", "object"]})),
    }
    del properties["name"]
    parts = {word: properties[key] for key, word in ARM_KEYS.items()}
    properties["arms"] = {"type": "array", "items": _entry(parts)}
    for key, option in OPTIONS.items():
        properties[key] = properties[key] | {"description": option.help}
    properties |= {alias: properties[key] for alias, key in ALIASES.items()}
    properties["suite"] = {"type": "array", "items": _entry(properties) | {"required": ["name"]}}
    needed = [{"required": ["data"]}, {"required": ["suite"]}]
    title = {"$schema": _DIALECT, "title": "A kurabe experiment"}
    return title | whole | {"properties": properties, "anyOf": needed}


def cases_schema() -> Schema:
    """Any key that it does not name is an input field."""
    properties = {key: _CHECKS.get(key, _one_or_many(_SCALAR)) for key in CHECK_KEYS}
    properties |= {"id": _SCALAR, "note": _SCALAR, "tags": _ANY_SHAPE, "retired": {}, "draft": {}}
    case = {"type": "object", "properties": properties, "patternProperties": {_unknown(): False}}
    return {"$schema": _DIALECT, "title": "kurabe cases", "type": "array", "items": case}


def _unknown() -> str:
    """Matches a key that starts like a check but is none."""
    return f"^(?!({'|'.join(CHECK_KEYS)})$)must_"


def _object(strict: Schema, aliases: Mapping[str, str]) -> Schema:
    properties = {key: _lenient(s) for key, s in strict.items() if key not in OBJECT_FIELDS}
    properties |= {alias: properties[key] for alias, key in aliases.items() if key in properties}
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _entry(properties: Schema) -> Schema:
    named = {"name": _SCALAR, **properties}
    return {"type": "object", "properties": named, "additionalProperties": False}


def _lenient(schema: Schema) -> Schema:
    if schema.get("type") == "array":
        return _one_or_many(_SCALAR)
    if schema.get("type") == "object":
        return _ANY_SHAPE
    if schema.keys() <= {"default"}:  # In Python it may be an object too.
        return _SCALAR
    return _SCALAR if {"type": "string"} in schema.get("anyOf", ()) else schema


def _one_or_many(item: Schema) -> Schema:
    return {"anyOf": [item, {"type": "array", "items": item}]}
