"""Checking a reply against a JSON Schema, within a time limit and without fetching anything."""

import re
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import lru_cache
from itertools import islice
from typing import Any

import msgspec
import regex
from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from rapidfuzz.distance import OSA
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from kurabe.core.text import as_text, shorten
from kurabe.reading import matching
from kurabe.scoring.base import ScoringError

SCHEMA_SECONDS = 2.0
_MOST_FAULTS = 5
_ANNOTATIONS = {"$schema", "$id", "$comment", "title", "description"}
_DATA_KEYWORDS = {"const", "enum", "default", "examples"}
_NAMING_KEYWORDS = {"properties", "patternProperties", "$defs", "definitions", "dependentSchemas"}
# Near another keyword's spelling, but read by one of its neighbours.
_VALID_ELSEWHERE = {"$defs", "minContains", "maxContains", "exclusiveMinimum", "exclusiveMaximum"}
_deadline: ContextVar[float] = ContextVar("deadline")


def valid_schema(value: Any) -> dict[str, Any]:
    """A schema given as a mapping or as JSON text. A bad one raises `ValueError`."""
    try:
        schema = msgspec.json.decode(as_text(value), type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError, TypeError):
        raise ValueError("must be a mapping, such as {type: object}.") from None
    _dialect(as_text(schema))
    return schema


def schema_failures(reply: str, schema: dict[str, Any]) -> list[str]:
    """Each way in which a reply is not JSON of this schema."""
    text = as_text(schema)
    _deadline.set(time.thread_time() + SCHEMA_SECONDS)
    try:
        value = msgspec.json.decode(reply)
        validator = _dialect(text)(_bounded(text, value), registry=Registry())
        faults = list(islice(validator.iter_errors(value), _MOST_FAULTS))
    except msgspec.DecodeError as error:
        return [f"is not valid JSON ({error})"]
    except (Unresolvable, RecursionError):
        raise ScoringError("json_schema: a $ref loops, or the reply nests too deeply") from None
    return [f"breaks the JSON Schema at {f.json_path}: {shorten(f.message, 200)}" for f in faults]


@lru_cache(maxsize=256)
def _dialect(text: str) -> Any:
    """The class that validates against a schema, with every keyword under the time limit."""
    schema = msgspec.json.decode(text)
    named = isinstance(schema.get("$schema"), str)
    dialect: Any = validators.validator_for(schema if named else {}, Draft202012Validator)
    try:
        dialect.check_schema(schema)
        resource = DRAFT202012.create_resource(schema)
        _check_parts(resource, Registry().resolver_with_root(resource), dialect.VALIDATORS)
    except SchemaError as error:
        raise ValueError(f"is not valid at {error.json_path}: {error.message}.") from None
    except Unresolvable as error:
        raise ValueError(
            f"has a $ref, {error.ref!r}, that is not inside it. No schema is ever fetched."
        ) from None
    except (RecursionError, OverflowError):
        raise ValueError("nests or repeats too much to be checked.") from None
    if schema.keys() - _ANNOTATIONS and schema.keys().isdisjoint(dialect.VALIDATORS):
        raise ValueError(
            f"has no keyword of JSON Schema, only {', '.join(schema)}, so any JSON would pass. "
            "Write it as {type: object, properties: {...}, required: [...]}."
        )
    keywords = dialect.VALIDATORS | {"pattern": _pattern}
    extend: Any = validators.extend
    return extend(dialect, {name: _timed(check) for name, check in keywords.items()})


def _check_parts(resource: Any, resolver: Any, keywords: dict[str, Any]) -> None:
    """Look in every subschema for references that lead nowhere, and for misspelt keywords."""
    if "$ref" in resource.contents:
        resolver.lookup(resource.contents["$ref"])
    for key in resource.contents.keys() - keywords.keys() - _ANNOTATIONS - _VALID_ELSEWHERE:
        for keyword in keywords:
            edits = OSA.distance(key.lower(), keyword.lower())
            if len(keyword) > 3 and edits <= (2 if len(keyword) > 8 else 1):
                raise ValueError(f"has {key!r}, which would be ignored. Did you mean {keyword!r}?")
    for part in resource.subresources():
        if isinstance(part.contents, dict):
            _check_parts(part, resolver.in_subresource(part), keywords)


def _timed(check: Callable[..., Any]) -> Callable[..., Any]:
    def timed(*arguments: Any) -> Any:
        _check_time()
        return check(*arguments)

    return timed


def _check_time() -> None:
    if time.thread_time() > _deadline.get():
        raise ScoringError(f"json_schema: checking the reply took over {SCHEMA_SECONDS:g} s")


def _pattern(_: Any, pattern: str, value: Any, __: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _matches(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _matches(pattern: str, text: str) -> bool:
    _check_time()
    try:
        matching.compile_pattern(pattern)  # Compiling has no time limit, so this bounds its size.
    except ValueError as error:
        raise ScoringError(f"json_schema: the pattern {pattern[:80]!r} is bad: {error}") from None
    return bool(regex.search(pattern, text, timeout=matching.PATTERN_SECONDS))


class _KeyList(str):
    """A pattern that lists the keys which another one matches. Messages show the other."""

    original: str

    def __repr__(self) -> str:
        return repr(self.original)


def _bounded(text: str, reply: Any) -> Any:
    """A copy of a schema that gives jsonschema no way round the time limit.

    Three of its keywords run `patternProperties` through `re`, which cannot be stopped. So each
    such pattern is run here, on the reply's keys, and replaced by a list of those that it matches.
    """
    schema = msgspec.json.decode(text)
    for part in _objects(schema, skip=_DATA_KEYWORDS):
        if isinstance(part.get("$schema"), str):
            del part["$schema"]  # It would switch to that dialect's own, untimed validator.
        if isinstance(patterns := part.get("patternProperties"), dict):
            keys = {key for each in _objects(reply, skip=set()) for key in each}
            for index, pattern in enumerate(list(patterns)):
                matched = "|".join(re.escape(key) for key in keys if _matches(pattern, key))
                listed = _KeyList(rf"(?#{index})\A(?:{matched or '(?!)'})\Z")
                listed.original = pattern
                patterns[listed] = patterns.pop(pattern)
    return schema


def _objects(value: Any, skip: set[str], *, are_names: bool = False) -> Iterator[dict[str, Any]]:
    """Every object in JSON data. With `skip`, every subschema of a schema."""
    if isinstance(value, list):
        for item in value:
            yield from _objects(item, skip)
    elif isinstance(value, dict):
        if not are_names:
            yield value
        for key, item in value.items():
            if are_names or key not in skip:
                names = bool(skip) and not are_names and key in _NAMING_KEYWORDS
                yield from _objects(item, skip, are_names=names)
