"""Reading a label, with its confidence and reason, from a reply."""

import math
import re
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from kurabe.core.text import fold, fold_width
from kurabe.reading.cues import before_next_example
from kurabe.reading.endings import without_sign_off
from kurabe.reading.found import place_of
from kurabe.reading.jsontext import JsonSpan, json_spans, strict_json
from kurabe.reading.label_mentions import (
    KEYS,
    LabelSet,
    Mention,
    Strength,
    choose_mention,
    find_mentions,
)
from kurabe.reading.reasoning import Span, Visible, visible
from kurabe.reading.statements import without_latex_text

Form = Literal["json", "bare", "prose"]

_CONFIDENCE_KEYS = "confidence|certainty|probability|確信度|信頼度|自信度?|確率"
_REASON_KEYS = "reason(?:ing)?|explanation|rationale|justification|理由|根拠|説明"
_LABEL_KEY = re.compile(KEYS)
_CONFIDENCE_KEY = re.compile(_CONFIDENCE_KEYS)
_REASON_KEY = re.compile(_REASON_KEYS)
_OTHER_KEY = re.compile(r"score|text|review|input|thought|analysis|evidence|\Aid\Z")
_SHARE = r"(?<![\d.])([-+]?(?:\d{1,6}(?:\.\d{1,20})?|\.\d{1,20})) ?(%|/ ?[1-9]\d{0,2})?"
_CONFIDENCE_VALUE = re.compile(_SHARE)
_CONFIDENCE_SAID = re.compile(
    rf"(?:{_CONFIDENCE_KEYS})(?: (?:score|level))?(?: of| is|は)?[\s*\"':=]{{0,8}}{_SHARE}"
    r"|(?<![\d.])(\d{1,3}(?:\.\d{1,3})?) ?(%) (?:confiden|sure|certain)",
    re.IGNORECASE,
)
_REASON_SAID = re.compile(rf"(?:{_REASON_KEYS})[*\"]{{0,2}}[:：][* ]{{0,3}}(.+)", re.IGNORECASE)
_ENCLOSED = re.compile(
    r"<(?P<tag>[\w-]{1,30})>\s{0,8}+(?P<tagged>[^<>]{1,200}?)\s{0,8}+</(?P=tag)>"
    r"|\\(?:boxed|fbox) ?\{(?P<boxed>(?:[^{}]|\{[^{}]{0,200}+\}){1,200}+)\}",
    re.IGNORECASE,
)
_UNDERSCORED = re.compile(r"(?<![\w\"])(__?)([^\W_][^\n]{0,80}?)\1(?![\w\"])")
_RULES = {
    Strength.GIVEN: "stated answer",
    Strength.CONCLUDED: "conclusion",
    Strength.JUDGED: "verdict on the whole",
}
_LONGEST_LABEL = 200
_OBJECTS_KEPT = 50


class LabelReading(Struct, frozen=True):
    """The label that a reply gives."""

    label: str
    confidence: float | None = None
    reason: str = ""
    form: Form = "prose"
    """`json` for a valid object with a valid label, `bare` for the label alone."""
    rule: str = ""
    span: Span | None = None
    """The place in the reply of the words that it was read from."""


class LabelReader:
    """Reads replies that should give one of some labels. Build it once for the label set."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._labels = LabelSet(labels)

    def read(self, reply: str, *, cut: bool = False, reasoned: bool = False) -> LabelReading | None:
        """The label in a reply, or None where a careful reader could not tell.

        With `reasoned` the model was to reason first, so its last explicit answer counts.
        With `cut` it hit the token limit, so only an answer that it clearly gave counts.
        """
        if reading := self._well_formed(reply):
            return reading
        shown = visible(reply)
        text = shown.text.replace("\\_", "_")  # Markdown escapes underscores.
        if "_" in text:
            text = _UNDERSCORED.sub(lambda words: words[2].center(len(words[0]), "*"), text)
        reading = self._read(text, shown, cut=cut and not shown.ended, reasoned=reasoned)
        if reading is None or reading.span is None:
            return reading
        escaped = len(text) < len(shown.text)
        start, end = (at + escaped * text.count("_", 0, at) for at in reading.span)
        return replace(reading, span=shown.in_reply(start, min(end, len(shown.text))))

    def _read(self, text: str, shown: Visible, *, cut: bool, reasoned: bool) -> LabelReading | None:
        if reading := self._well_formed(text) or self._bare(text, cut):
            return reading
        if shown.boxes and (label := self._labels.named(shown.text[slice(*shown.boxes[-1])])):
            return LabelReading(label, rule="box", span=shown.boxes[-1])

        def answered(part: str) -> bool:
            return self._loose(part, cut=reasoned, reasoned=reasoned, whole=True) is not None

        own = without_sign_off(before_next_example(text, answered))
        whole = len(own) == len(text)
        if not whole and (reading := self._bare(own, cut=False)):
            return replace(reading, form="prose")
        return self._loose(own, cut=cut and whole, reasoned=reasoned, whole=whole)

    def _well_formed(self, text: str) -> LabelReading | None:
        value = strict_json(text.strip())
        if type(value) is dict and (label := self._labels.exactly(value.get("label"))):
            place = _value_place(text, 0, len(text), label)
            return LabelReading(label, *_details(value), "json", "JSON field", place)
        return None

    def _bare(self, text: str, cut: bool) -> LabelReading | None:
        if len(text) > _LONGEST_LABEL:
            return None
        if not (label := self._labels.named(text.removeprefix("- "), whole=not cut)):
            return None
        as_asked = self._labels.exactly(text) or self._labels.exactly(text.rstrip(".。"))
        form: Form = "bare" if as_asked else "prose"
        return LabelReading(label, form=form, rule="the reply is the answer", span=(0, len(text)))

    def _loose(self, text: str, *, cut: bool, reasoned: bool, whole: bool) -> LabelReading | None:
        spans = [span for span in json_spans(text) if _object(span.value)]
        prose = ""
        objects: dict[Mention, JsonSpan] = {}
        at = 0
        for index, span in enumerate(spans):
            # Blanked out, so that a label which only an object's reason names is never read.
            prose += fold_width(text[at : span.start]) + "\n"
            at = span.end
            if _OBJECTS_KEPT <= index < len(spans) - _OBJECTS_KEPT:
                continue  # A reply stuck in a loop has its answer at one end.
            if label := self._in_object(_object(span.value), cut and span.half_written):
                objects[Mention(label, len(prose) - 1, len(prose), Strength.GIVEN)] = span
        prose += fold_width(text[at:])
        enclosed = {} if objects else self._enclosed(prose)
        if enclosed is None:
            return None
        found = [*objects, *enclosed] or find_mentions(prose, self._labels, cut=cut)
        if (objects or enclosed) and (tail := prose[found[-1].end :]).strip():
            found += self._corrections(tail, found[-1].end, cut)
        mention = choose_mention(prose, found, self._labels, cut=cut, reasoned=reasoned)
        if mention is None:
            return None
        if (source := objects.get(mention)) is None:
            rule = enclosed.get(mention) or _RULES.get(mention.strength, "the only label favoured")
            words = prose[mention.start : mention.end]
            before = prose[: mention.start] if not spans else text[: max(0, text.rfind(words))]
            place = place_of(text, 0, len(text), before, words)
            details = _details_in_prose(text, prose, mention)
            return LabelReading(mention.label, *details, "prose", rule, place)
        confidence, reason = _details(_object(source.value))
        kept = whole and source.end == len(text) and (reasoned or source.start == 0)
        kept = kept and self._well_formed(text[source.start :]) is not None
        reason = reason or (text[: source.start].strip() if reasoned else "")
        place = _value_place(text, source.start, source.end, mention.label)
        form: Form = "json" if kept else "prose"
        return LabelReading(mention.label, confidence, reason, form, "JSON field", place)

    def _enclosed(self, text: str) -> dict[Mention, str] | None:
        """The last label in a box or in tags, with its rule. None if <answer> holds no label."""
        if "</" not in text and "box" not in text:
            return {}
        keyed: list[tuple[Mention | None, str]] = []
        others: list[Mention] = []
        for each in deque(_ENCLOSED.finditer(text), _OBJECTS_KEPT):
            group, tag = each.lastgroup or "", fold(each["tag"] or "")
            if _is_detail(tag) or (_OTHER_KEY.search(tag) and tag != "score"):
                continue
            label = self._in_value(without_latex_text(each[group]), False)
            mention = Mention(label, *each.span(group), Strength.GIVEN) if label else None
            if _LABEL_KEY.search(tag) or (mention and not tag):
                keyed.append((mention, "answer tag" if tag else "box"))
            elif mention and len(tag) > 2 and self._labels.named(each[group]):  # Not <b> or <em>.
                others.append(mention)
        if keyed:
            named = [(mention, rule) for mention, rule in keyed if mention]
            return dict(named[-1:]) or None
        return {others[-1]: "answer tag"} if len({each.label for each in others}) == 1 else {}

    def _corrections(self, tail: str, offset: int, cut: bool) -> Iterator[Mention]:
        """The lines after an object that overrule it, such as "Final answer: ..."."""
        for each in find_mentions(tail, self._labels, cut=cut):
            if each.strength is Strength.GIVEN and ":" in tail[max(0, each.start - 8) : each.start]:
                yield Mention(each.label, each.start + offset, each.end + offset, each.strength)

    def _in_object(self, members: dict[str, Any], half_written: bool) -> str | None:
        last = next(reversed(members))
        keys = [key for key in members if not _is_detail(fold(key))]
        named = [key for key in keys if _LABEL_KEY.search(fold(key))]
        if plain := [key for key in named if fold(key).strip() in ("label", "ラベル")]:
            named = plain
        labels = {self._in_value(members[key], half_written and key == last) for key in named}
        if not named:
            if likeliest := self._likeliest(members):
                return None if half_written else likeliest
            labels = {
                self._labels.named(members[key], whole=not (half_written and key == last))
                for key in keys
                if not _OTHER_KEY.search(fold(key))
            }
        labels.discard(None)
        return labels.pop() if len(labels) == 1 else None

    def _in_value(self, value: Any, half_written: bool) -> str | None:
        if isinstance(value, list) and len(value) == 1:
            value = value[0]
        if isinstance(value, dict) and value:
            return self._in_object(value, half_written)
        label = self._labels.named(value, whole=not half_written)
        if label or half_written or not isinstance(value, str) or len(value) > _LONGEST_LABEL:
            return label
        text = fold_width(value)
        found = find_mentions(text, self._labels, cut=False)
        mention = choose_mention(text, found, self._labels, cut=False, reasoned=False)
        return mention.label if mention else None

    def _likeliest(self, members: dict[str, Any]) -> str | None:
        """The highest-scoring label of an object such as {"spam": 0.9, "ham": 0.1}."""
        if not all(
            self._labels.exactly(key) and isinstance(value, int | float)
            for key, value in members.items()
        ):
            return None
        most = max(members.values())
        winners = [key for key, value in members.items() if value == most]
        return self._labels.exactly(winners[0]) if most > 0 and len(winners) == 1 else None


def _value_place(text: str, start: int, end: int, label: str) -> Span:
    """Where the object at `start:end` has the label as a value; else all of the object."""
    at = text.find(f'"{label}"', start, end)
    return (start, end) if at < 0 else (at + 1, at + 1 + len(label))


def _object(value: Any) -> dict[str, Any]:
    """The object that a value is or wraps, such as the first of a list; empty if none."""
    while True:
        if isinstance(value, list) and value:
            value = value[0]
        elif not isinstance(value, dict):
            return {}
        elif len(value) == 1 and isinstance(inner := next(iter(value.values())), dict) and inner:
            value = inner
        else:
            return value


def _is_detail(key: str) -> bool:
    return bool(_CONFIDENCE_KEY.search(key) or _REASON_KEY.search(key))


def _details(members: dict[str, Any]) -> tuple[float | None, str]:
    confidence, reason = members.get("confidence"), members.get("reason")
    if confidence is None or reason is None:
        for key, value in members.items():
            if confidence is None and _CONFIDENCE_KEY.search(fold(key)):
                confidence = value
            elif reason is None and _REASON_KEY.search(fold(key)):
                reason = value
    return _confidence(confidence), reason.strip() if isinstance(reason, str) else ""


def _details_in_prose(text: str, prose: str, mention: Mention) -> tuple[float | None, str]:
    said = _CONFIDENCE_SAID.search(prose, mention.end) or _CONFIDENCE_SAID.search(prose)
    confidence = _confidence("".join(said.groups(""))) if said else None
    if reason := _REASON_SAID.search(text):
        return confidence, reason[1].strip()
    rest = prose[: mention.start] + prose[mention.end :]
    explains = len(_CONFIDENCE_SAID.sub("", _LABEL_KEY.sub("", rest.lower())).strip()) > 12
    return confidence, text.strip() if explains else ""


def _confidence(value: Any) -> float | None:
    if isinstance(value, str):
        if not (share := _CONFIDENCE_VALUE.fullmatch(fold_width(value).strip())):
            return None
        value = float(share[1]) / float((share[2] or "1").replace("%", "100").lstrip("/"))
    if type(value) not in (int, float) or (type(value) is float and not math.isfinite(value)):
        return None
    return float(min(1, max(0, value)))
