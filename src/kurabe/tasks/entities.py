"""The `entities` task: finding the named entities in a text, each with its type."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from random import Random
from typing import Any, ClassVar, Self

import msgspec
from msgspec.structs import replace

from kurabe.core.case import Case, Fields, Profile
from kurabe.core.errors import KurabeError, suggest
from kurabe.core.record import Record
from kurabe.core.text import as_text, normalise, shorten
from kurabe.data.cells import structured
from kurabe.reading.answer_json import answer_span
from kurabe.reading.entities import Entity, Passage, Unit, chunks, entities_in, is_bio, placed
from kurabe.reading.jsontext import strict_json
from kurabe.reading.reasoning import visible_text
from kurabe.reading.tagged import TaggedReader, letters
from kurabe.scoring.base import Metric, Rate, Score
from kurabe.scoring.items import Item, Match, item_metrics, match_items
from kurabe.tasks.base import Baseline, Reading, Reply, TaskOptions
from kurabe.tasks.classify import MOST_LABELS
from kurabe.tasks.display import Display
from kurabe.tasks.items import ItemDisplay, majority_items
from kurabe.tasks.questions import bad_expected
from kurabe.tasks.structured import Structured, kept_format, reason_before

_INSIDE_A_WORD = re.compile(r"(?<=[A-Za-z0-9])[A-Za-z0-9]")
_NONE = re.compile(
    r"(?i)\W*(?:none|no (?:named )?entities(?: found)?|(?:固有表現は?|該当)?なし)\W*"
)
_NOT_ENTITIES = (
    "is not a list of entities such as [start, end, type] or {text, type}, nor a BIO tag for each"
    " token"
)


class EntitiesDisplay(ItemDisplay, frozen=True):
    section: ClassVar[str] = "entities"
    kind: ClassVar[str] = "entity type"

    def match(self, record: Record) -> Match:
        return _match(record.expected, record.answer or [])

    def answer_text(self, answer: Any) -> str:
        return "; ".join(f"{each['text']} ({each['type']})" for each in answer) or "(none)"


class Entities(Structured, frozen=True, kw_only=True):
    """An answer is a list of entities. Each is compared by its place, or else its text."""

    name: ClassVar[str] = "entities"
    section: ClassVar[str] = "entities"
    takes_noise: ClassVar[bool] = False
    default_strategies: ClassVar[tuple[str, ...]] = ("zero", "few(4)", "few(4, pick=nearest)")
    display: ClassVar[Display] = EntitiesDisplay(grade="F1")

    types: tuple[str, ...]
    descriptions: dict[str, str] = msgspec.field(default_factory=dict)
    unit: Unit = "characters"
    """What the data's offsets count."""
    tags: tuple[str, ...] = ()
    """The BIO tags that the data's integers stand for."""

    @classmethod
    def from_data(cls, profile: Profile, options: TaskOptions) -> Self:
        if len(profile.inputs) > 1 and "text" not in profile.inputs:
            raise KurabeError(
                f"Entities are found in one text, but the cases have {', '.join(profile.inputs)}."
                " Name its column with --input."
            )
        named = tuple(options.labels) or profile.label_names
        tags = named if is_bio(named) else ()
        seen: dict[str, str] = {}
        misfits: Counter[Unit] = Counter({"characters": 0, "tokens": 0})
        for case in options.cases:
            passage = _passage(case.fields)
            for entity in _as_given(case, passage, tags):
                seen.setdefault(normalise(entity["type"]), entity["type"])
                misfits.update(unit for unit in misfits.copy() if _misfits(entity, passage, unit))
        types = tuple(dict.fromkeys(kind for kind, _, _ in chunks(tags))) or named
        types = types or tuple(sorted(seen.values()))
        if not 0 < len(types) <= MOST_LABELS:
            raise KurabeError(f"Name the types of entity with --labels: from 1 to {MOST_LABELS}.")
        described = {k: text for k, text in (options.labels | options.descriptions).items() if text}
        for kind in described.keys() - types:
            raise KurabeError(f"--describe names {kind!r}, not a type. {suggest(kind, types)}")
        unit = min(misfits, key=misfits.__getitem__)
        return cls(
            language=options.language, types=types, descriptions=described, unit=unit, tags=tags
        )

    def prepare(self, case: Case) -> Case:
        passage, entities = _passage(case.fields), []
        for given in _as_given(case, passage, self.tags):
            entity, shown = placed(given, passage, self.unit), shorten(as_text(given), 80)
            if entity is None:
                raise KurabeError(
                    f"{case.place}: the offsets of the entity {shown} do not fit the text. They"
                    " count characters or tokens from 0, and the end is the first that is left out."
                )
            if not passage.holds(entity["text"]):
                raise KurabeError(f"{case.place}: the entity {shown} is not in the text.")
            if (kind := self._type(entity["type"])) not in self.types:
                hint = suggest(kind, self.types)
                raise KurabeError(f"{case.place}: {kind!r} is not in --labels. {hint}")
            entities.append(entity | {"type": kind})
        return replace(case, expected=sorted(entities, key=lambda each: each.get("start", 0)))

    def remarks(self, profile: Profile) -> Iterator[str]:
        yield f"Entity types: {shorten(', '.join(self.types), 200)}."

    def instruction(self) -> str:
        return "\n".join(self.listing(self.words["instruction"], self.types, self.descriptions))

    def show_input(self, fields: Fields) -> str:
        return _passage(fields).text

    def reply_object(self, expected: Any) -> Any:
        return {"entities": [{"text": each["text"], "type": each["type"]} for each in expected]}

    def reply_schema(self) -> dict[str, Any]:
        def closed(**members: Any) -> dict[str, Any]:
            schema = {"type": "object", "properties": members, "required": list(members)}
            return {**schema, "additionalProperties": False}

        entity = closed(text={"type": "string"}, type={"type": "string", "enum": list(self.types)})
        return closed(entities={"type": "array", "items": entity})

    def answer_tokens(self, fields: Fields) -> int:
        return min(128 + len(self.show_input(fields).encode()) // 32 * 64, 4096)

    def label_names(self, fields: Fields) -> Sequence[str]:
        return self.types

    def read(self, reply: Reply) -> Reading | None:
        text, passage = visible_text(reply.text), _passage(reply.fields)
        reasoned = reply.style.thinking == "visible"

        def listed(value: Any) -> list[Entity] | None:
            return entities_in(_named_tags(value, self.tags), passage)

        span = answer_span(text, lambda v: listed(v) is not None, cut=reply.cut, reasoned=reasoned)
        found = listed(span.value) if span else None if reply.cut else _in_text(text, passage)
        if found is None:
            return None
        entities = [self._from_reply(entity, passage) for entity in found]
        if span is None:
            return Reading(entities, False)
        kept = kept_format(reply, text, span) and isinstance(span.value, dict)
        kept = kept and all(entity["type"] in self.types for entity in entities)
        return Reading(entities, kept, reason=reason_before(reply, text, span))

    def recorded(self, reply: str | list[str | None]) -> str | list[str | None]:
        if not isinstance(reply, list) or None in reply:
            return reply
        items = [
            int(item) if item.isdecimal() and len(item) < 5 else strict_json(item) or item
            for item in map(str, reply)
        ]
        is_tags = is_bio(items) or all(item == "O" or type(item) is int for item in items)
        one_answer = is_tags or entities_in(items, Passage("")) is not None
        return as_text(items) if one_answer else reply

    def key(self, answer: Any) -> Hashable:
        return frozenset(Counter(map(_identity, answer)).items())

    def merge(self, answers: Sequence[Any], rng: Random) -> tuple[Any, float]:
        if not all("start" in each for answer in answers for each in answer):
            answers = [self.reply_object(answer)["entities"] for answer in answers]
        return majority_items(answers, _identity, rng)

    def score(self, answer: Any, case: Case) -> Score:
        return _match(case.expected, answer or []).score(answered=answer is not None)

    def metrics(self) -> Sequence[Metric]:
        return (*item_metrics("_entity"), Rate("accuracy", "exact"))

    def baseline(self, profile: Profile, pool: Sequence[Case]) -> Baseline | None:
        """Marks each of the examples' entities wherever it occurs, the longest first."""
        seen = Counter((each["text"], each["type"]) for case in pool for each in case.expected)
        types = dict(pair for pair, _ in reversed(seen.most_common()))
        if not types:
            return None
        names = "|".join(map(re.escape, sorted(types, key=len, reverse=True)))
        pattern = re.compile(rf"(?<![A-Za-z0-9])(?:{names})(?![A-Za-z0-9])")

        def answer(fields: Fields) -> list[Entity]:
            passage = _passage(fields)
            return [passage.entity(types[m[0]], *m.span()) for m in pattern.finditer(passage.text)]

        return Baseline("longest-match dictionary", answer)

    def _type(self, written: str) -> str:
        return _by_key(self.types).get(normalise(written), shorten(written, 80))

    def _from_reply(self, given: Entity, passage: Passage) -> Entity:
        """Models miscount, so an entity whose offsets miss its own text goes by that text."""
        entity = placed(given, passage, self.unit) or {"text": as_text(given.get("text") or given)}
        return entity | {"type": self._type(given["type"])}


def has_spans(profile: Profile) -> bool:
    """Whether the expected answers are spans, or BIO tags apart from their words."""
    for case in profile.sample:
        value = structured(case.expected, case.place)
        items = value.split() if isinstance(value, str) else value
        if not isinstance(items, list):
            return isinstance(items, dict)
        pairs = all(isinstance(x, list) and list(map(type, x)) == [str, str] for x in items)
        if not pairs and not all(isinstance(item, str) for item in items):
            return True
        if is_bio(items) and ("O" in items or "_" not in "".join(items)):  # Not B-52_NOUN.
            return True
    return False


def _passage(fields: Fields) -> Passage:
    value = fields.get("text", next(iter(fields.values()), ""))
    listed = strict_json(value) if isinstance(value, str) else None
    return Passage(listed if isinstance(listed, list) else value)


def _named_tags(value: Any, tags: Sequence[str]) -> Any:
    """A list of integers as the tags that they stand for."""
    coded = isinstance(value, list) and all(type(x) is int and 0 <= x < len(tags) for x in value)
    return [tags[number] for number in value] if coded else value


def _in_text(text: str, passage: Passage) -> list[Entity] | None:
    """The entities of a text that is BIO tags, alone or as word_TAG, or says there are none."""
    if _NONE.fullmatch(text):
        return []
    if text.strip() and (found := entities_in(text.split(), passage)) is not None:
        return found
    words = _TAGGED.read(text, passage.text)
    is_tagged = words and all(tag == "O" or is_bio([tag]) for _, tag in words)
    return entities_in(words, passage) if is_tagged else None


def _as_given(case: Case, passage: Passage, tags: Sequence[str]) -> list[Entity]:
    if not passage.text:
        raise KurabeError(f"{case.place}: entities need their text. Name its column with --input.")
    value = _named_tags(structured(case.expected, case.place), tags)
    found = _in_text(value, passage) if isinstance(value, str) else entities_in(value, passage)
    if found is not None or value == "":
        return found or []
    items = value if isinstance(value, list) else as_text(value).split()
    if all(type(item) is int for item in items):
        raise bad_expected(case, "has numbers for tags: name them in order, as in --labels O,B-PER")
    if is_bio(items) or set(map(as_text, items)) == {"O"}:
        raise bad_expected(case, f"has {len(items)} tags for {len(passage.tokens)} tokens")
    raise bad_expected(case, _NOT_ENTITIES)


def _misfits(entity: Entity, passage: Passage, unit: Unit) -> bool:
    """Whether an entity's offsets, read in this unit, miss its text or cut through a word."""
    if "offsets" not in entity:
        return False
    start, end = entity["offsets"]
    if (span := passage.span(start, end, unit)) is None:
        return True
    if "text" in entity:
        return letters(passage.text[slice(*span)]) != letters(entity["text"])
    return any(_INSIDE_A_WORD.match(passage.text, at) for at in span)


def _identity(entity: Entity) -> Hashable:
    return entity["type"], letters(entity["text"]), entity.get("start")


def _match(expected: list[Entity], answer: list[Entity]) -> Match:
    """Pair entities by their place where both have one, and the others by their text."""
    by_place = all("start" in each for each in expected)

    def item(entity: Entity) -> Item:
        key = entity.get("start") if by_place else None, letters(entity["text"])
        return Item(entity["type"], key, entity["text"])

    def by_text(each: Item) -> Item:
        return each._replace(key=letters(each.text))

    exact = match_items(list(map(item, expected)), [item(x) for x in answer if "start" in x])
    loose = [by_text(item(x)) for x in answer if "start" not in x]
    rest = match_items(list(map(by_text, exact.missed)), loose)
    return Match(exact.right + rest.right, rest.missed, exact.extra + rest.extra)


@cache
def _by_key(types: tuple[str, ...]) -> dict[str, str]:
    return {normalise(kind): kind for kind in types}


_TAGGED = TaggedReader(["O"])
