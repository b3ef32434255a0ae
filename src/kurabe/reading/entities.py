"""Reading named entities: from BIO tags, and from spans in the layouts that data sets use."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Literal

from kurabe.core.text import as_text, fold
from kurabe.reading.tagged import letters

Entity = dict[str, Any]
"""`text` and `type`, and `start` and `end` in characters where its place is known."""
Unit = Literal["characters", "tokens"]

_BIO = re.compile(r"([BIESLU])-(.+)")
_TYPE_KEYS = ("type", "label", "entity_type", "entity_group", "tag", "category", "labels", "種類")
_TEXT_KEYS = ("text", "word", "name", "mention", "entity", "surface", "value", "span", "表記")
_OFFSET_KEYS = (
    *(("start", "end"), ("start_offset", "end_offset"), ("start_char", "end_char")),
    *(("begin", "end"), ("start_token", "end_token")),
)
_LIST_KEYS = ("entities", "spans", "named_entities", "items", "answer", "固有表現")


def is_bio(tags: Iterable[Any]) -> bool:
    """Whether every tag is O or marks a part of an entity, and some do."""
    marked = [tag for tag in tags if tag != "O"]
    return bool(marked) and all(isinstance(tag, str) and _BIO.fullmatch(tag) for tag in marked)


def chunks(tags: Sequence[str]) -> list[tuple[str, int, int]]:
    """Each entity's type, first word and end, as conlleval and seqeval read BIO or BIOES tags.

    An I- tag that continues nothing starts an entity.
    """
    found: list[tuple[str, int, int]] = []
    is_open = False
    for index, tag in enumerate(tags):
        if tag in ("O", ""):
            is_open = False
            continue
        prefix, kind = parts.groups() if (parts := _BIO.fullmatch(tag)) else ("I", tag)
        goes_on = is_open and prefix in "IEL" and found[-1][0] == kind
        found.append((kind, found.pop()[1] if goes_on else index, index + 1))
        is_open = prefix in "BI"
    return found


class Passage:
    """A text in which entities are placed. Its tokens are as given, or else between spaces."""

    def __init__(self, value: Any) -> None:
        self._words = list(map(as_text, value)) if isinstance(value, list) else None
        self.text = as_text(value) if self._words is None else " ".join(self._words)

    @cached_property
    def tokens(self) -> list[tuple[int, int]]:
        if self._words is None:
            return [token.span() for token in re.finditer(r"\S+", self.text)]
        return self.places(self._words) or []

    def places(self, words: Sequence[str]) -> list[tuple[int, int]] | None:
        """Where each of some words lies, if they come in the text in that order."""
        spans, end = [], 0
        for word in words:
            if (start := self.text.find(word, end)) < 0:
                return None
            spans.append((start, end := start + len(word)))
        return spans

    def span(self, start: int, end: int, unit: Unit) -> tuple[int, int] | None:
        """Offsets in a unit as characters, less any white space at their ends."""
        if not 0 <= start < end <= (len(self.text) if unit == "characters" else len(self.tokens)):
            return None
        if unit == "tokens":
            return self.tokens[start][0], self.tokens[end - 1][1]
        words = self.text[start:end]
        return end - len(words.lstrip()), start + len(words.rstrip())

    def entity(self, kind: str, start: int, end: int) -> Entity:
        return {"text": self.text[start:end], "type": kind, "start": start, "end": end}

    def holds(self, words: str) -> bool:
        return letters(words) in self._letters

    @cached_property
    def _letters(self) -> str:
        return letters(self.text)


def entities_in(value: Any, passage: Passage) -> list[Entity] | None:
    """The entities that JSON data lists, or None if it is no such list.

    Offsets that the data gave are left under `offsets`, since their unit is not yet known.
    """
    if isinstance(value, dict):
        keys = [key for key in value if fold(key) in _LIST_KEYS and value[key] != ""]
        if keys:
            return entities_in(value[keys[0]] or [], passage)
        if one := _in_object(value):
            return [one]
        if not all(isinstance(texts, list) for texts in value.values()):
            return None
        value = [{"type": kind, "text": text} for kind, texts in value.items() for text in texts]
    if not isinstance(value, list):
        return None
    if value and (tagged := _from_tags(value, passage)) is not None:
        return tagged
    found = [_in_object(x) if isinstance(x, dict) else _in_list(x, passage) for x in value]
    return [each for each in found if each] if all(found) else None


def placed(entity: Entity, passage: Passage, unit: Unit) -> Entity | None:
    """An entity whose `offsets` are made characters. None if they miss its text."""
    if "offsets" not in entity:
        return entity
    start, end = entity["offsets"]
    units: list[Unit] = [unit, "characters", "tokens"] if "text" in entity else [unit]
    for each in units:
        if span := passage.span(start, end, each):
            found = passage.entity(entity["type"], *span)
            if "text" not in entity or letters(found["text"]) == letters(entity["text"]):
                return found
    return None


def _from_tags(items: list[Any], passage: Passage) -> list[Entity] | None:
    """From a tag for each token, or from pairs of a word and its tag."""
    paired = all(isinstance(item, list) and list(map(type, item)) == [str, str] for item in items)
    tags = [item[1] for item in items] if paired else items
    if not (is_bio(tags) or all(tag == "O" for tag in tags)):
        return None
    spans = passage.places([word for word, _ in items]) if paired else passage.tokens
    if paired and spans is None:
        words = [word for word, _ in items]
        return [{"text": " ".join(words[a:b]), "type": kind} for kind, a, b in chunks(tags)]
    if spans is None or len(spans) != len(tags):
        return None
    return [passage.entity(kind, spans[a][0], spans[b - 1][1]) for kind, a, b in chunks(tags)]


def _in_object(members: dict[str, Any]) -> Entity | None:
    members = {fold(key): value for key, value in members.items()}

    def texts(keys: Sequence[str]) -> Iterator[str]:
        values = (members.get(key) for key in keys)
        values = (each[0] if isinstance(each, list) and len(each) == 1 else each for each in values)
        return (each.strip() for each in values if isinstance(each, str) and each.strip())

    kind, words = next(texts(_TYPE_KEYS), None), list(texts(_TEXT_KEYS))
    if kind is None and (kind := next(texts(["entity"]), None)):  # As transformers names it.
        words.remove(kind)
    pairs = [*([members.get(key) for key in keys] for keys in _OFFSET_KEYS), members.get("span")]
    offsets = next((pair for pair in pairs if _are_offsets(pair)), None)
    return _entity(kind, next(iter(words), None), offsets)


def _in_list(item: Any, passage: Passage) -> Entity | None:
    """From [start, end, type], [type, start, end, text], [text, type] and the like."""
    if not isinstance(item, list):
        return None
    texts, numbers = [x for x in item if isinstance(x, str)], [x for x in item if type(x) is int]
    if (
        len(texts) + len(numbers) < len(item)
        or len(texts) not in (1, 2)
        or len(numbers) not in (0, 2)
    ):
        return None
    if len(texts) == 1:
        return _entity(texts[0], None, numbers)
    kind, words = texts if numbers else texts[::-1]
    if passage.holds(kind) and (not passage.holds(words) or _spells(kind, numbers, passage)):
        kind, words = words, kind
    return _entity(kind, words, numbers)


def _spells(words: str, offsets: list[int], passage: Passage) -> bool:
    return bool(
        offsets and placed({"type": "", "text": words, "offsets": offsets}, passage, "tokens")
    )


def _are_offsets(pair: Any) -> bool:
    return isinstance(pair, list) and list(map(type, pair)) == [int, int]


def _entity(kind: str | None, words: str | None, offsets: Any) -> Entity | None:
    if not kind or not (words or offsets) or kind == "...":
        return None
    return {k: v for k, v in (("text", words), ("type", kind), ("offsets", offsets)) if v}
