"""The JSON Schema of the `extract` task's records: the user's, or one taken from the data."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from kurabe.core import usercode
from kurabe.core.errors import KurabeError, wrong_kind
from kurabe.core.text import fold_width
from kurabe.data.encoding import text_file
from kurabe.data.local import local_file

Schema = dict[str, Any]
LIST_FIELD = "items"
"""The one field of a record that was given as a bare list."""
MOST_FIELDS = 300
_MOST_BYTES = 1_000_000
_MOST_REFERENCES = 50
_TYPES: dict[type, str] = {
    **{dict: "object", list: "array", str: "string"},
    **{bool: "boolean", int: "integer", float: "number", type(None): "null"},
}
_NUMBER = re.compile(r"[-+]?(?:\d{1,3}(?:,\d{3}){1,6}|\d{1,20})(\.\d{1,20})?")
_DEFINITIONS = ("$defs", "definitions")


def load_schema(given: Any) -> Schema:
    """The schema that a file, `FILE.py:CLASS`, a mapping or a class gives, for an object."""
    from kurabe.scoring.schema import valid_schema

    where = "--schema"
    if isinstance(given, str) and not given.lstrip().startswith("{"):
        where = given
        is_class = ":" in given and given.rpartition(":")[2].isidentifier()
        given = usercode.load_object(given) if is_class else _read(Path(given))
    elif not isinstance(given, str | Mapping | type):
        raise wrong_kind("schema", given, "a file, a JSON Schema or a Pydantic class")
    try:
        schema = valid_schema(_of_class(given, where) if callable(given) else _unwrapped(given))
    except ValueError as error:
        raise KurabeError(f"{where}: the schema {error}") from None
    shared = {key: schema[key] for key in _DEFINITIONS if key in schema}
    root = {k: v for k, v in _followed(schema, schema).items() if k not in _DEFINITIONS}
    if root.get("type") == "array":
        root = {"type": "object", "properties": {LIST_FIELD: root}, "required": [LIST_FIELD]}
    if not any(
        part.get("properties") or "additionalProperties" in part for part in variants(schema, root)
    ):
        raise KurabeError(f"{where}: the schema must be of an object, and list its `properties`.")
    return root | shared


def _read(path: Path) -> Any:
    if path.suffix == ".py":
        raise KurabeError(f"{path}: name the class too, as in --schema {path}:Invoice.")
    file = local_file(path)
    if file.size > _MOST_BYTES:
        raise KurabeError(f"{path}: a schema may have at most {_MOST_BYTES:,} bytes.")
    if path.suffix.lower() in (".yaml", ".yml"):
        from kurabe.data.yamlfile import load_yaml

        return load_yaml(path)
    try:
        return msgspec.json.decode(text_file(file).read())
    except (msgspec.DecodeError, RecursionError) as error:
        raise KurabeError(f"{path}: this is not valid JSON: {error}.") from None


def _unwrapped(given: Any) -> Any:
    """The schema itself, if it came inside a service's `response_format`."""
    for key in ("json_schema", "schema"):
        if isinstance(given, Mapping) and "properties" not in given:
            given = given.get(key, given)
    return given


def _of_class(model: Any, where: str) -> Schema:
    import pydantic

    try:
        return pydantic.TypeAdapter(model).json_schema()
    except Exception as error:
        cause = usercode.describe(error).partition("\n")[0]
        raise KurabeError(f"{where}: Pydantic cannot make a schema of it: {cause}") from None


def _followed(root: Schema, part: Any) -> Schema:
    """A subschema, with a `$ref` into the root replaced by what it points to."""
    for _ in range(_MOST_REFERENCES):
        if not (isinstance(part, dict) and str(part.get("$ref")).startswith("#")):
            break
        target: Any = root
        for key in part["$ref"].split("/")[1:]:
            target = target.get(key, {}) if isinstance(target, dict) else {}
        own = {key: value for key, value in part.items() if key != "$ref"}
        part = (target if isinstance(target, dict) else {}) | own
    return part if isinstance(part, dict) else {}


def variants(root: Schema, part: Any, depth: int = 4) -> Iterator[Schema]:
    """A subschema, and those that it combines."""
    yield (part := _followed(root, part))
    for keyword in ("anyOf", "oneOf", "allOf") if depth else ():
        for each in part.get(keyword, ()):
            yield from variants(root, each, depth - 1)


def properties(root: Schema, part: Any) -> dict[str, Any]:
    """The fields that a subschema names, each with its own."""
    return {k: v for each in variants(root, part) for k, v in each.get("properties", {}).items()}


def types(root: Schema, part: Any) -> set[str]:
    """The types that a subschema names."""
    named = (each.get("type", ()) for each in variants(root, part))
    return {kind for each in named for kind in ([each] if isinstance(each, str) else each)}


def items_of(root: Schema, part: Any) -> Any:
    """The subschema of a list's items."""
    return next((each["items"] for each in variants(root, part) if "items" in each), {})


def unlisted_fields(root: Schema, part: Any, value: Any, path: str = "") -> Iterator[str]:
    """The fields of a record that the schema neither names nor makes room for."""
    if isinstance(value, list):
        for item in value:
            yield from unlisted_fields(root, items_of(root, part), item, path)
    elif isinstance(value, dict) and (named := properties(root, part)):
        keywords = ("additionalProperties", "patternProperties")
        is_open = any(each.get(key) for each in variants(root, part) for key in keywords)
        for name, each in value.items():
            if name in named:
                yield from unlisted_fields(root, named[name], each, f"{path}{name}.")
            elif not is_open and each is not None:
                yield path + name


def with_numbers(root: Schema, part: Any, value: Any) -> Any:
    """A value in which a string such as "1,200.50" is a number, where the schema wants one."""
    if isinstance(value, dict):
        named = properties(root, part)
        return {name: with_numbers(root, named.get(name), each) for name, each in value.items()}
    if isinstance(value, list):
        items = items_of(root, part)
        return [with_numbers(root, items, each) for each in value]
    if isinstance(value, str) and (number := _NUMBER.fullmatch(fold_width(value).strip())):
        wanted = types(root, part)
        if wanted & {"number", "integer"} and "string" not in wanted:
            return (float if number[1] else int)(number[0].replace(",", ""))
    return value


def without_nulls(value: Any) -> Any:
    """A value without its null fields, which a table or a service writes for absent ones."""
    if isinstance(value, dict):
        return {name: without_nulls(each) for name, each in value.items() if each is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


def allowing_nulls(root: Schema, part: Any) -> Any:
    """A schema whose optional fields may be null.

    Hosted services make every field required, which would force the model to invent a value.
    """
    if isinstance(part, list):
        return [allowing_nulls(root, each) for each in part]
    if not isinstance(part, dict):
        return part
    copy = dict(part)
    for key in copy.keys() & {"items", "prefixItems", "anyOf", "oneOf", "allOf"}:
        copy[key] = allowing_nulls(root, copy[key])
    for key in copy.keys() & {"properties", *_DEFINITIONS}:
        copy[key] = {name: allowing_nulls(root, each) for name, each in copy[key].items()}
    for name, each in copy.get("properties", {}).items():
        if name not in copy.get("required", ()) and "null" not in types(root, each):
            copy["properties"][name] = {"anyOf": [each, {"type": "null"}]}
    return copy


class Shape:
    """The names and types that some values have had. It keeps none of the values themselves."""

    def __init__(self) -> None:
        self.types: Counter[str] = Counter()
        self.fields: dict[str, Shape] = {}
        self.items: Shape | None = None

    def add(self, value: Any) -> int:
        """Take in a value. Returns how many new fields it had."""
        self.types[_TYPES.get(type(value), "string")] += 1
        if isinstance(value, list) and value:
            self.items = self.items or Shape()
            return sum(map(self.items.add, value))
        new = 0
        for name, each in value.items() if isinstance(value, dict) else ():
            if name not in self.fields:
                self.fields[name], new = Shape(), new + 1
            new += self.fields[name].add(each)
        return new

    def schema(self) -> Schema:
        kinds = [kind for kind in _TYPES.values() if kind in self.types]
        if "number" in kinds and "integer" in kinds:
            kinds.remove("integer")
        if kinds == ["null"]:  # A type of null alone would tell the model every case's answer.
            kinds = ["string", "null"]
        schema: Schema = {"type": kinds[0] if len(kinds) == 1 else kinds}
        if self.fields:
            objects = self.types["object"]
            schema["properties"] = {name: each.schema() for name, each in self.fields.items()}
            schema["required"] = [n for n, s in self.fields.items() if s.types.total() == objects]
        if "array" in kinds:
            schema["items"] = self.items.schema() if self.items else {"type": "string"}
        return schema
