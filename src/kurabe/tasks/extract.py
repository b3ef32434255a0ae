"""The `extract` task: filling a JSON record from a text."""

import json
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from math import ceil
from random import Random
from typing import Any, ClassVar, Self

import msgspec
from msgspec.structs import replace

from kurabe.core.case import Case, Fields, Profile
from kurabe.core.errors import KurabeError
from kurabe.core.record import Record
from kurabe.core.text import as_text, shorten
from kurabe.data.cells import structured
from kurabe.reading.answer_json import answer_span
from kurabe.reading.jsontext import strict_json
from kurabe.reading.reasoning import visible_text
from kurabe.scoring.base import Metric, Rate, Score, ScoringError
from kurabe.scoring.items import Match, item_metrics, match_items
from kurabe.tasks import record_schema as schemas
from kurabe.tasks.base import Baseline, Reading, Reply, TaskOptions
from kurabe.tasks.display import Display
from kurabe.tasks.items import ItemDisplay
from kurabe.tasks.questions import bad_expected
from kurabe.tasks.records import pairs, vote_by_field
from kurabe.tasks.structured import Structured, kept_format, reason_before

_FEWEST_TOKENS = 256
_BASELINE_RECORDS = 1000


class FieldsDisplay(ItemDisplay, frozen=True):
    section: ClassVar[str] = "fields"
    kind: ClassVar[str] = "field"

    def match(self, record: Record) -> Match:
        return _match(record.expected, record.answer)


class Extract(Structured, frozen=True, kw_only=True):
    """An answer is a JSON object, scored by its pairs of field and value."""

    name: ClassVar[str] = "extract"
    section: ClassVar[str] = "extract"
    takes: ClassVar[tuple[str, ...]] = ("schema",)
    display: ClassVar[Display] = FieldsDisplay(grade="F1")

    schema: dict[str, Any]
    inferred: bool = False
    """The schema was taken from the data."""

    @classmethod
    def from_data(cls, profile: Profile, options: TaskOptions) -> Self:
        if options.schema is not None:
            return cls(language=options.language, schema=schemas.load_schema(options.schema))
        shape, fields = schemas.Shape(), 0
        for case in options.cases:
            if (fields := fields + shape.add(_expected(case))) > schemas.MOST_FIELDS:
                raise KurabeError(
                    f"{case.place}: the expected records have over {schemas.MOST_FIELDS} different"
                    " fields, so no schema can be taken from them. Give one with --schema."
                )
        if not fields:
            raise KurabeError("extract needs the fields to fill: give --schema FILE[.py:CLASS].")
        return cls(language=options.language, schema=shape.schema(), inferred=True)

    def prepare(self, case: Case) -> Case:
        record = _expected(case, self._list_field() or schemas.LIST_FIELD)
        if not self.inferred:
            if fault := self._fault(record):
                raise bad_expected(case, fault)
            for field in schemas.unlisted_fields(self.schema, self.schema, record):
                raise bad_expected(case, f"has the field {field!r}, which the schema lacks")
        return replace(case, expected=record)

    def remarks(self, profile: Profile) -> Iterator[str]:
        if self.inferred:
            fields = shorten(", ".join(self.schema["properties"]), 200)
            yield f"Fields, taken from the data: {fields}. --schema can describe them."

    def instruction(self) -> str:
        schema = json.dumps(self.schema, ensure_ascii=False)
        return f"{self.words['instruction']}\n{schema}\n{self.words['absent']}"

    def reply_schema(self) -> dict[str, Any]:
        schema: dict[str, Any] = schemas.allowing_nulls(self.schema, self.schema)
        return schema

    def answer_tokens(self, fields: Fields) -> int:
        # A record may copy all of the text, and a list repeats its items' field names.
        size = len(as_text(fields).encode()) + len(as_text(self.schema)) // 4
        return min(_FEWEST_TOKENS + size // 64 * 64, 4096)

    def read(self, reply: Reply) -> Reading | None:
        text, reasoned = visible_text(reply.text), reply.style.thinking == "visible"
        span = answer_span(text, self._has_fields, cut=reply.cut, reasoned=reasoned)
        if span is None:  # An object with none of the fields is wrong, but it is an answer.
            span = answer_span(text, _is_object, cut=reply.cut, reasoned=reasoned)
            span = span if span and not text[: span.start].strip("`json\n") else None
        if span is None or not span.strict:
            return None
        if not _is_object(record := self._record(span.value)):
            return None
        wrapped = reply.style.constrained and reasoned
        kept = kept_format(reply, text, span) and (wrapped or record is span.value)
        return Reading(
            schemas.with_numbers(self.schema, self.schema, record),
            kept and not self._fault(record),
            reason=reason_before(reply, text, span),
        )

    def recorded(self, reply: str | list[str | None]) -> str | list[str | None]:
        if not isinstance(reply, list) or None in reply or not (field := self._list_field()):
            return reply
        items = [strict_json(item or "") or item for item in reply]
        part = schemas.properties(self.schema, self.schema)[field]
        nested = "array" in schemas.types(self.schema, schemas.items_of(self.schema, part))
        samples = items and all(
            item == "[]"
            or (isinstance(item, dict) and field in item)
            or (isinstance(item, list) and (not nested or isinstance(item[0], list)))
            for item in items
        )
        return reply if samples else as_text(items)

    def key(self, answer: Any) -> Hashable:
        return frozenset(Counter(item[:2] for item in pairs(answer)).items())

    def merge(self, answers: Sequence[Any], rng: Random) -> tuple[Any, float]:
        return vote_by_field(answers, rng)

    def score(self, answer: Any, case: Case) -> Score:
        return _match(case.expected, answer).score(answered=answer is not None)

    def metrics(self) -> Sequence[Metric]:
        return (*item_metrics(), Rate("accuracy", "exact"))

    def baseline(self, profile: Profile, pool: Sequence[Case]) -> Baseline | None:
        step = max(sum(profile.values.values()) / _BASELINE_RECORDS, 1)
        counts = ((msgspec.json.decode(value), n) for value, n in profile.values.items())
        records = [record for record, n in counts for _ in range(ceil(n / step))]
        record = vote_by_field(records, Random(0))[0]
        return Baseline("each field's commonest value", lambda fields: record)

    def _fault(self, record: Any) -> str:
        """How a record breaks the schema, or "". A null counts as an absent field too."""
        from kurabe.scoring.schema import schema_failures

        try:
            faults = schema_failures(as_text(record), self.schema)
            if faults and not schema_failures(as_text(schemas.without_nulls(record)), self.schema):
                return ""
        except ScoringError as error:
            return f"cannot be checked: {error}"
        return faults[0] if faults else ""

    def _list_field(self) -> str | None:
        """The schema's only field, if it is a list, so that a bare list can stand for a record."""
        fields = schemas.properties(self.schema, self.schema)
        lists = [k for k, part in fields.items() if "array" in schemas.types(self.schema, part)]
        return lists[0] if len(fields) == len(lists) == 1 else None

    def _has_fields(self, value: Any) -> bool:
        record, fields = self._record(value), schemas.properties(self.schema, self.schema)
        if not _is_object(record) or (_is_schema(record) and "properties" not in fields):
            return False
        return not (record and fields) or not fields.keys().isdisjoint(record)

    def _record(self, value: Any) -> Any:
        """The record that a value is or wraps, as a list's only item or under another name."""
        fields = schemas.properties(self.schema, self.schema).keys()

        def is_record(each: Any) -> bool:
            return isinstance(each, dict) and not fields.isdisjoint(each)

        if (
            isinstance(value, dict)
            and list(value) == ["reasoning", "answer"]
            and "reasoning" not in fields
        ):
            value = value["answer"] if isinstance(value["answer"], dict | list) else value
        if isinstance(value, list):
            if len(value) == 1 and is_record(value[0]):
                return value[0]
            return {field: value} if (field := self._list_field()) else value
        if isinstance(value, dict) and not is_record(value) and not _is_schema(value):
            inner = [each for each in value.values() if is_record(each)]
            return inner[0] if len(inner) == 1 else value
        return value


def _is_object(value: Any) -> bool:
    return isinstance(value, dict)


def _is_schema(value: dict[str, Any]) -> bool:
    """Whether a model has only repeated the schema that it was shown."""
    return value.get("type") == "object" and "properties" in value


def _expected(case: Case, list_field: str = schemas.LIST_FIELD) -> dict[str, Any]:
    value = structured(case.expected, case.place)
    if isinstance(value, list):
        return {list_field: value}
    if isinstance(value, dict):
        return value
    fault = "is not a JSON object"
    if isinstance(value, str) and value.startswith(("{", "[")):
        try:
            msgspec.json.decode(value)
        except (msgspec.DecodeError, RecursionError) as error:
            fault = f"is not valid JSON ({error})"
    raise bad_expected(case, fault)


def _match(expected: dict[str, Any], answer: dict[str, Any] | None) -> Match:
    return match_items(list(pairs(expected)), list(pairs(answer or {})))
