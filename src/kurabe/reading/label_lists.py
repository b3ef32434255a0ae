"""Reading a set of labels from a reply."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from kurabe.core.text import as_text, fold, fold_width, normalise, shorten
from kurabe.reading.answer_json import answer_span
from kurabe.reading.cues import before_next_example, declines, is_hypothetical, is_negated
from kurabe.reading.jsontext import JsonSpan
from kurabe.reading.label_mentions import LabelSet, is_common_word
from kurabe.reading.statements import sentences

SEPARATOR = re.compile(r"\s*[,;|、，；｜\n]\s*")
"""What stands between the labels that a cell or a line lists."""

_KEYS = (
    r"(?:labels?|tags?|answers?|categor(?:y|ies)|class(?:es|ification)?|topics?|emotions?|intents?"
    r"|results?|output|ラベル|タグ|分類|答え|回答|カテゴリー?|感情|結果)"
)
_KEY = re.compile(_KEYS)
_STATED = re.compile(
    rf"{_KEYS}(?: that apply)?[*\"_ ]{{0,3}}(?::|=|(?<= )(?:are|is)\b:?|は[、:]?)[*_ ]*", re.I
)
_NONE = re.compile(
    r"\W*+(?:none(?: of (?:them|these|the (?:labels|above)))?|no labels?|n/a|nothing|null)"
    r"(?: appl(?:y|ies))?\W*+\Z|\W*+(?:(?:該当|ラベル)?(?:なし|無し)|ありません)(?:です)?\W*+\Z",
    re.IGNORECASE,
)
_BULLET = re.compile(r"\A\s*+(?:[-*•・]|\d{1,2}[.)](?= ))\s*+")
_JOINER = re.compile(r"(?:\A| )(?:and|&) |/|・|および|と|(?<=\S) (?=#)")
_GLOSS = re.compile(r" ?\([^()]*+\)|(?::| [-–—]) ?.*")
_DENIAL = re.compile(
    r"\W*+(?:no|false|0|absent|not |n/a|なし|いいえ|該当(?:なし|しな|せず)|×)\b", re.I
)
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_LONGEST_LINE = 2000
_MOST_LINES = 500
_LONGEST_LABEL = 80


class LabelsReading(NamedTuple):
    """The labels that a reply gives. One from outside the set is kept as it was written."""

    labels: list[str]
    span: JsonSpan | None = None
    """The JSON that held them, if any did."""


class LabelListReader:
    """Reads replies that should give some of a set of labels. Build it once for the set."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._labels = LabelSet(labels)

    def read(self, text: str, *, cut: bool, reasoned: bool) -> LabelsReading | None:
        """The labels in a reply's visible text, or None. A list that was `cut` off is no answer."""
        if span := answer_span(text, self._holds_labels, cut=cut, reasoned=reasoned):
            return LabelsReading(self._in_json(span.value) or [], span)
        own = before_next_example(text, lambda part: self._in_lines(part, reasoned) is not None)
        if cut and len(own) == len(text):
            return None
        labels = self._in_lines(own, reasoned)
        labels = self._in_prose(own) if labels is None else labels
        return None if labels is None else LabelsReading(labels)

    def label(self, value: Any) -> str | None:
        """The label that a value spells. A longer or shorter word may be another label."""
        if label := self._labels.exactly(value):
            return label
        label = self._labels.named(value)
        same = label and _letters(label) == _letters(as_text(value))
        return label if same else None

    def _holds_labels(self, value: Any) -> bool:
        # A footnote's [1] is no label.
        numbers = isinstance(value, list) and value and not any(map(self._is_text_or_label, value))
        return not numbers and self._in_json(value) is not None

    def _is_text_or_label(self, value: Any) -> bool:
        return isinstance(value, str | dict) or self.label(value) is not None

    def _in_json(self, value: Any) -> list[str] | None:
        if isinstance(value, dict):
            return self._in_object(value)
        if value is None or (isinstance(value, str) and not value.strip()):
            return []
        if isinstance(value, str):
            return self._listed(value)
        if not isinstance(value, list):
            return [label] if (label := self.label(value)) else None
        labels: list[str] = []
        for item in value:
            if (found := [one] if (one := self.label(item)) else self._in_json(item)) is None:
                if isinstance(item, dict | list) or item == "...":
                    return None
                found = [_as_written(item)]
            labels += found
        return labels

    def _in_object(self, members: dict[str, Any]) -> list[str] | None:
        flags = {key: _TRUTHS.get(fold(as_text(value))) for key, value in members.items()}
        if members and None not in flags.values() and any(map(self.label, members)):
            return [self.label(key) or _as_written(key) for key in members if flags[key]]
        keys = [key for key in members if _KEY.fullmatch(fold(key))]
        keys = keys or [key for key, value in members.items() if isinstance(value, list)]
        keys = [key for key in keys if key == "labels"] or keys or ["name"]
        if len(keys) > 1 or keys[0] not in members or False in flags.values():
            return None
        return self._in_json(members[keys[0]])

    def _listed(self, line: str) -> list[str] | None:
        """The labels of a text that is only a list of them, with at least one of the set."""
        line = fold_width(line).strip().removesuffix("。").removesuffix("です")
        if label := self.label(line):
            return [label]
        if _NONE.match(line):
            return []
        if not line or len(line) > _LONGEST_LINE:
            return None
        parts = [part for part in SEPARATOR.split(re.sub(r" \([^()]*+\)", "", line)) if part]
        labels, strangers = [], []
        while parts:
            size = next((n for n in (3, 2) if self.label(", ".join(parts[:n]))), 1)
            part, parts = ", ".join(parts[:size]), parts[size:]
            if found := self._joined(part):
                labels += found
            else:
                strangers.append(part)
        if not labels or not all(map(_may_be_label, strangers)):
            return None
        return labels + [_as_written(part) for part in strangers if any(map(str.isalnum, part))]

    def _joined(self, part: str) -> list[str]:
        """The labels in one item of a list, such as "joy and love"."""
        for pieces in ([part], [piece for piece in _JOINER.split(part) if piece], part.split()):
            labels = [self.label(piece.removeprefix("#")) or self.label(piece) for piece in pieces]
            if all(labels):
                return list(filter(None, labels))
        return []

    def _in_lines(self, text: str, reasoned: bool) -> list[str] | None:
        """The list that a reply states after "Labels:", or that is a run of its lines."""
        lines = [line for line in fold_width(text).split("\n")[-_MOST_LINES:] if line.strip("` ")]
        stated: list[list[str]] = []
        runs: list[list[str]] = []
        goes_on: list[str] | None = None
        for line in lines:
            if marker := _STATED.search(line[:_LONGEST_LINE]):
                if (found := self._listed(next(sentences(line[marker.end() :]), ""))) is not None:
                    stated.append(found)
                goes_on = None
            elif (found := self._in_line(line, in_run=goes_on is not None)) is None:
                goes_on = None
            elif goes_on is None:
                runs.append(goes_on := found)
            else:
                goes_on += found
        lists = stated or runs
        return lists[-1 if reasoned or stated else 0] if lists else None

    def _in_line(self, line: str, *, in_run: bool) -> list[str] | None:
        item = _BULLET.sub("", line)
        if (found := self._listed(item)) is not None:
            return found
        gloss = _GLOSS.search(item)
        if gloss and (label := self.label(item[: gloss.start()])):
            said = gloss[0].lstrip(" :-–—(")
            return [] if _DENIAL.match(said) or " not " in said[:40] else [label]
        return [_as_written(item)] if in_run and _may_be_label(item) else None

    def _in_prose(self, text: str) -> list[str] | None:
        """The labels that the last sentence to name any asserts, if it is the only or last one."""
        said = list(sentences(fold_width(text[-_LONGEST_LINE:])))
        naming = [each for each in said if next(self._labels.mentions(each), None)]
        if not naming or declines(text) or (len(naming) > 1 and naming[-1] is not said[-1]):
            return None
        sentence = naming[-1]
        mentions = list(self._labels.mentions(sentence))
        if re.search(r"\bor\b|または|[?？]", sentence) or any(
            is_hypothetical(sentence, start, end) for _, start, end in mentions
        ):
            return None
        return [
            label
            for label, start, end in mentions
            if not (is_negated(sentence, start, end) or is_common_word(sentence[start:end]))
        ] or None


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, fold(text)))


def _may_be_label(text: str) -> bool:
    """Whether some words could be a label that a model made up, and are no clause."""
    clause = re.search(r"(?i)\b(?:not|no|but|is|are|or)\b|[:!?]|[はがを]|ない|ません", text)
    return len(text.split()) <= 2 and len(text) <= 30 and not clause


def _as_written(value: Any) -> str:
    return shorten(normalise(as_text(value)).strip("*`\"'."), _LONGEST_LABEL)
