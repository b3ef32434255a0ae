"""Matching the spellings that a model may use for each label."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from kurabe.core.text import fold_width, normalise

_SYNONYMS = (
    ("positive", "pos", "ポジティブ", "ポジ", "肯定的", "肯定"),
    ("negative", "neg", "ネガティブ", "ネガ", "否定的", "否定"),
    ("neutral", "neu", "ニュートラル", "中立", "中立的"),
    ("supports", "supported", "support"),
    ("refutes", "refuted", "refute"),
    ("not enough info", "not enough information", "nei", "not enough evidence"),
    ("entailment", "entails", "entailed"),
    ("contradiction", "contradicts", "contradicted"),
)
# These stand for each other only where nothing else was said.
_TRUTHS = (("yes", "true", "はい", "1"), ("no", "false", "いいえ", "0"))
_EVERYDAY = frozenset({"yes", "no", "none", "other", "not", "ok", "it", "in", "is", "to", "or"})
_WRAPPING = " \t\r\n\"'`*_“”‘’「」『』【】[]()<>{}$.,:;!。、"
_SEPARATORS = re.compile(r"[\s_-]+")
_DECIMAL = re.compile(r"\+?(-?\d{1,18})(?:\.0+)?")
# Japanese has no word boundaries, so only letters of spaced scripts can continue a word.
_LETTER = r"[0-9A-Za-z_\u00c0-\u024f\u0370-\u052f]"
_SHORTEST_ABBREVIATION = 3


class LabelSet:
    """A set of labels, each matched by any spelling that is unambiguous."""

    def __init__(self, labels: Sequence[str]) -> None:
        self.labels = tuple(labels)
        self._exact = frozenset(labels)
        self._folded = _unique([(normalise(label), label) for label in labels])
        self._words = _unique([(_words(label), label) for label in labels])
        joined = [(words.replace(" ", ""), label) for words, label in self._words.items()]
        self._words = _unique(joined) | self._words  # As `nontoxic` and `NotSpam`.
        for group in _SYNONYMS:
            self._words = self._synonyms(group) | self._words
        self._truths = self._synonyms(_TRUTHS[0]) | self._synonyms(_TRUTHS[1])
        if len(set(self._truths.values())) < 2 or ("1" in self._exact and len(labels) > 2):
            self._truths = {}
        spellings = sorted({*self._folded, *self._words} - {""}, key=len, reverse=True)
        self._mention = re.compile(
            rf"(?:(?<!{_LETTER})|(?!{_LETTER}))(?:{'|'.join(map(_pattern, spellings)) or '(?!)'})"
            rf"(?:(?<!{_LETTER})|(?!{_LETTER}))",
            re.IGNORECASE,
        )

    def exactly(self, value: Any) -> str | None:
        """The label that equals a JSON value, ignoring letter case and character width."""
        if not isinstance(value, str):
            if not isinstance(value, int | float):
                return None
            value = str(value)
        return value if value in self._exact else self._folded.get(normalise(value))

    def named(self, value: Any, *, whole: bool = True) -> str | None:
        """The label that a value names, given that it was meant to name one.

        Unless it is known to be `whole`, it must be spelt out and begin no other label.
        """
        if not isinstance(value, str | int | float):
            return None
        text = normalise(str(value))
        bare = text.strip(_WRAPPING)
        words = _words(bare)
        label = self.exactly(value) or self._folded.get(text.rstrip(".。"))
        label = label or self._folded.get(bare) or self._words.get(words)
        if not whole:
            return None if label is None or self.may_go_on(words) else label
        return label or self._truths.get(words) or self._number(bare) or self._abbreviated(words)

    def may_go_on(self, written: str) -> bool:
        """Whether a truncated text could be the start of a longer label."""
        words = _words(written)
        mine = self._words.get(words)
        return any(
            other.startswith(words) and (label != mine or len(words) <= _SHORTEST_ABBREVIATION)
            for other, label in self._words.items()
            if other != words
        )

    def mentions(self, text: str) -> Iterator[tuple[str, int, int]]:
        """Each label that occurs as a word of its own, with its place. The longest one wins."""
        for found in self._mention.finditer(text):
            if label := self.exactly(found[0]) or self._words.get(_words(found[0])):
                yield label, found.start(), found.end()

    def _synonyms(self, group: tuple[str, ...]) -> dict[str, str]:
        meant = {self._words[word] for word in group if word in self._words}
        return dict.fromkeys(group, *meant) if len(meant) == 1 else {}

    def _number(self, text: str) -> str | None:
        if not (number := _DECIMAL.fullmatch(text)):
            return None
        return self._folded.get(number[1]) or self._folded.get(f"{number[1]}.0")

    def _abbreviated(self, words: str) -> str | None:
        """The only single-word label of which this is a prefix or the plural."""
        if len(words) < _SHORTEST_ABBREVIATION or not words.isalpha():
            return None
        meant = {
            (" " in other, label)
            for other, label in self._words.items()
            if other.startswith(words) or words == f"{other}s"
        }
        if len({label for _, label in meant}) != 1:
            return None
        several_words, label = max(meant)
        return None if several_words else label


def is_common_word(written: str) -> bool:
    """Whether these characters turn up in ordinary prose without naming a label."""
    return (
        written.lower() in _EVERYDAY
        or not any(map(str.isalpha, written))
        or (len(written) == 1 and written.isascii())
    )


def _words(label: str) -> str:
    """A form in which `top_up`, `top-up` and `Top up?` are equal. Signs are kept."""
    text = normalise(label).strip(_WRAPPING + "?") or normalise(label)
    return text if len(text) < 3 else text[0] + _SEPARATORS.sub(" ", text[1:-1]) + text[-1]


def _pattern(spelling: str) -> str:
    pattern = r"[ _-]{1,3}".join(map(re.escape, fold_width(spelling).split(" ")))
    if spelling[0].isdigit():
        pattern = rf"(?<![-.])(?<!\d,){pattern}"
    return pattern + r"(?![.,]\d|%)" if spelling[-1].isdigit() else pattern


def _unique(pairs: Sequence[tuple[str, str]]) -> dict[str, str]:
    """Spelling to label, less the spellings that two labels share."""
    meant = defaultdict(set)
    for spelling, label in pairs:
        meant[spelling].add(label)
    return {spelling: labels.pop() for spelling, labels in meant.items() if len(labels) == 1}
