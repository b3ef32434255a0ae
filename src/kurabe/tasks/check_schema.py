"""Holding a reply to a JSON Schema, without ever fetching one."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

import msgspec
import regex
from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from kurabe.core.text import as_text, shorten
from kurabe.reading.matching import PATTERN_SECONDS
from kurabe.scoring.base import ScoringError

_FENCED = re.compile(r"```\w*\s(.*)```", re.DOTALL)
_MOST_FAULTS = 5


def valid_schema(value: Any) -> dict[str, Any]:
    """A schema given as a mapping or as JSON text. A bad one raises `ValueError`."""
    try:
        schema = msgspec.json.decode(as_text(value), type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        raise ValueError("must be a mapping, such as {type: object}.") from None
    _validator(as_text(schema))
    return schema


def schema_failures(reply: str, schema: dict[str, Any]) -> list[str]:
    """Each way in which a reply, which may be one code block, is not JSON of this schema."""
    fenced = _FENCED.fullmatch(reply)
    try:
        value = msgspec.json.decode(fenced[1] if fenced else reply)
        faults = list(islice(_validator(as_text(schema)).iter_errors(value), _MOST_FAULTS))
    except msgspec.DecodeError as error:
        return [f"is not valid JSON ({error})"]
    except (Unresolvable, RecursionError):
        raise ScoringError("json_schema: a $ref loops, or the reply nests too deeply") from None
    return [f"breaks the JSON Schema at {f.json_path}: {shorten(f.message, 200)}" for f in faults]


@lru_cache(maxsize=256)
def _validator(text: str) -> Any:
    schema = msgspec.json.decode(text)
    named = isinstance(schema.get("$schema"), str)
    extend: Any = validators.extend
    dialect = validators.validator_for(schema if named else {}, Draft202012Validator)
    try:
        dialect.check_schema(schema)
        resource = DRAFT202012.create_resource(schema)
        _check_references(resource, Registry().resolver_with_root(resource))
    except SchemaError as error:
        raise ValueError(f"is not valid at {error.json_path}: {error.message}.") from None
    except Unresolvable as error:
        raise ValueError(
            f"has a $ref, {error.ref!r}, that is not inside it. No schema is ever fetched."
        ) from None
    # With `$schema` left in, a reference to the root would go back to the untimed validator.
    schema.pop("$schema", None)
    return extend(dialect, {"pattern": _timed_pattern})(schema, registry=Registry())


def _check_references(resource: Any, resolver: Any) -> None:
    if isinstance(resource.contents, dict):
        if "$ref" in resource.contents:
            resolver.lookup(resource.contents["$ref"])
        for part in resource.subresources():
            if isinstance(part.contents, dict):
                _check_references(part, resolver.in_subresource(part))


def _timed_pattern(_: Any, pattern: str, value: Any, __: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not regex.search(pattern, value, timeout=PATTERN_SECONDS):
        yield ValidationError(f"{value!r} does not match {pattern!r}")
