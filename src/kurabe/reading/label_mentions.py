"""Matching labels' spellings, and choosing a reply's answer among the labels that it mentions."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from enum import IntEnum
from itertools import islice
from typing import Any

from msgspec import Struct

from kurabe.core.text import fold_width, normalise
from kurabe.reading.cues import WINDOW, corrects, declines, is_hypothetical, is_negated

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
_ENDS_KEPT = 200  # A reply stuck in a loop can name labels without end; its answer is at one end.
_MARKS = r"""[ \t*_`"'“”‘’「」『』【】\[\]()<>{}$#]*+"""
KEYS = (
    "label|answer|sentiment|classification|category|class|verdict|intent|prediction|polarity|"
    "topic|rating|decision|judge?ment|conclusion|result|output|emotion|stance|"
    "ラベル|判定|分類|答え|回答|解答|正解|感情|極性|カテゴリー?|評価|結論|結果|出力"
)
_FILLER = (
    r"(?:(?:a|an|the|very|quite|rather|more|most|likely|best|still|also|indeed|therefore|thus|"
    r"overall|somewhat|one of|label|category|class|option|\w{2,14}ly),? ){0,4}"
)
_BE = r"(?:\b(?:is|are|was|be|as|remains|seems|appears|sounds|feels)|['’]s)"
_KEYED = re.compile(
    rf"(?:(?:{KEYS}|\A\W*score|\n\W*score|stars|点数|答案)"
    rf"(?: \w{{1,12}})??{_MARKS}(?::|=|->|→| - |】)|<(?:label|answer)>|"
    rf"\\boxed\{{(?:\\text\w*+\{{)?|^####|\bfinish\[){_MARKS}\s{{0,4}}+(?:- )?{_MARKS}\Z",
    re.IGNORECASE | re.MULTILINE,
)
_SLOT = re.compile(rf"\b(?:{KEYS}){_MARKS}[:=]{_MARKS}([^\n,;(]{{1,60}}+)", re.IGNORECASE)
_CONCLUDING = re.compile(
    r"\b(?:overall|therefore|thus|hence|so(?=,| the | it| this| i\b)|final(?:ly)?|conclu\w++|"
    r"in summary|ultimately|on balance|all in all|on the whole|answer|actually|wait|correction|"
    r"on reflection|on second thought)\b|したがって|従って|よって|全体|総合|結論|以上|最終",
    re.IGNORECASE,
)
_JUDGED = re.compile(
    rf"(?:\b(?:{KEYS}|tone)\b[^.!?;\n]*?{_BE}:?"
    r"|\b(?:classif|categori[sz]|label|rate|mark|tag|count|consider|regard)\w*+[^.!?;\n]*? as"
    r"|\b(?:i(?:['’]d|['’]ll| would| will)? (?:say|choose|pick|select|go with|(?:give|rate) it)"
    r"|(?:give|rate|score|award)s? (?:it|(?:this|the)(?: \w{1,12})?)(?: a (?:rating|score) of)?"
    r"|(?:deserves|gets|earns|merits)|(?:rating|score) of"
    r"|leans?(?: towards?)?|considered|falls? (?:under|into)|belongs? (?:to|in))"
    rf"|(?:{KEYS})(?:としては|は)、?|[星★☆]|点(?:満点)?[中で]、?|段階(?:評価)?[中で]、?)"
    rf"\s{{0,4}}+{_FILLER}{_MARKS}\Z",
    re.IGNORECASE,
)
_JUDGED_AFTER = re.compile(
    rf"{_MARKS}(?:だ?と(?:判断|判定|分類|評価|考え|思|言えま|いえま)|に(?:分類|該当し[ま]|該当する)"
    rf"|is (?:the|my) (?:\w{{1,12}} ){{0,2}}(?:{KEYS}|choice|fit)|is correct|fits best)",
    re.IGNORECASE,
)
_SAID = re.compile(
    rf"(?:{_BE}|\b(?:overall|so|therefore|thus|hence|but|makes? it|making it"
    r"|about|class|category|option|label),?|:)"
    rf" ?{_FILLER}{_MARKS}\Z",
    re.IGNORECASE,
)
_SAID_AFTER = re.compile(
    rf"{_MARKS}(?:(?:-star|sentiment|review|tone|overall|one|stars?|category|class|label)\b"
    r"|的?(?:な[^、。\n]{1,8}?)?(?:です|だ|である|でしょう|になります|となります))",
    re.IGNORECASE,
)
_OF_THE_WHOLE = re.compile(
    r"\b(?:it|this|that|review|text|tweet|message|claim|sentence|statement|post|comment|email)"
    rf"(?: \w{{1,12}}ly)? ?{_BE}(?: to be)? {_FILLER}{_MARKS}\Z"
    rf"|(?:レビュー|文章?|テキスト)は、?{_MARKS}\Z",
    re.IGNORECASE,
)
_STARTS_LINE = re.compile(rf"(?:\A|\n){_MARKS}\Z")
_STARTS_SENTENCE = re.compile(rf"(?:[.!?。]\s|。){_MARKS}\Z")
_ENDS_LINE = re.compile(rf"{_MARKS}(?:です)?[.!。]?{_MARKS}(?:\r?\n|\Z)")
_ENDS_CLAUSE = re.compile(
    rf"{_MARKS}(?:[.,;!。、\r\n—–]|- |です|\Z"
    r"|(?:because|since|as|with|out of|stars?|points?|on a)\b|/ ?\d|(?<=\()|</"
    r"|点(?![はがのを])|つ(?=です|\W|\Z)"
    r"|-star\b)"
)
_SENTENCE_END = re.compile(r"[.!?]\s|[。\n]")
_JOINED = re.compile(
    rf"{_MARKS}(?:,? ?(?:or|and|nor|vs\.?)|(?<=\d )to|[,/|、・か]|または|もしくは|と){_MARKS}",
    re.IGNORECASE,
)
# The ends of a rating's scale, which are labels too.
_SCALE = re.compile(
    r"(?:\bout of |(?<=\d)/ ?|(?<=\d) / )\d+|\b\d+(?: ?[-–~〜] ?| to |から)\d+"
    r"|\d+(?=点満点|段階|点中|-point)"
)
_NEXT_ITEM = re.compile(r" *+\r?\n(?:[-*・] ?|\d[.)] )?")
_NUMBERED = re.compile(r"\d[.)] [^\n]{1,300}+\n\s{0,4}\d[.)] ")
_A_SUBJECT = re.compile(r" (?:it|i|he|she|they|we|you|the|this|that|there)\b", re.IGNORECASE)
_IN_PART = re.compile(r"\b(?:some|few|both|partly|any) \Z", re.IGNORECASE)
_UNDECIDED = re.compile(
    r"(?:\b(?:is|seems|are)|:) (?:\w{2,12} )?(mixed|neutral|ambiguous|unclear|unknown)\b", re.I
)
_RULED_OUT = re.compile(
    r"(?:(?:\bnot|n['’]t)(?: really| at all)?(?: an?)? |\bnon-)[*\"']{0,2}\Z", re.I
)
_CONCEDED = re.compile(r"\b(?:although|though|while|despite|at first|initially)\b[^,]*\Z", re.I)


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


class Strength(IntEnum):
    """How explicitly a label is given as the answer."""

    NEGATED = 0
    MENTIONED = 1
    SAID = 2
    """As in: the acting is positive."""
    JUDGED = 3
    """As in: the sentiment is positive."""
    CONCLUDED = 4
    """As in: overall, it is positive."""
    GIVEN = 5
    """After a key such as "Label:", or alone on the first line."""


class Mention(Struct, frozen=True):
    """One occurrence of a label in a reply."""

    label: str
    start: int
    end: int
    strength: Strength


def find_mentions(text: str, labels: LabelSet, *, cut: bool) -> list[Mention]:
    """Every label that the text asserts or negates. Its width must be folded."""
    mentions = (each for each in labels.mentions(text) if not _is_in_scale(text, *each[1:]))
    kept = [*islice(mentions, _ENDS_KEPT), *deque(mentions, _ENDS_KEPT)]
    found = []
    for (label, start, end), listed in zip(kept, _listed(text, kept), strict=True):
        if cut and _is_open(text, end) and labels.may_go_on(text[start:]):
            continue
        if (strength := _strength(text, start, end, listed)) is not None:
            found.append(Mention(label, start, end, strength))
    given = [mention.start for mention in found if mention.strength is Strength.GIVEN]
    for slot in islice(_SLOT.finditer(text), _ENDS_KEPT):
        start, end = slot.span(1)
        named = labels.named(slot[1], whole=not (cut and end == len(text)))
        if named and not any(start <= place < end for place in given):
            found.append(Mention(named, start, end, Strength.GIVEN))
    return found


def _is_in_scale(text: str, start: int, end: int) -> bool:
    if not text[start:end].isdigit():
        return False
    near = _SCALE.finditer(text, max(0, start - 10), end + 8)
    return any(scale.start() <= start and end <= scale.end() for scale in near)


def choose_mention(
    text: str, found: Sequence[Mention], labels: LabelSet, *, cut: bool, reasoned: bool
) -> Mention | None:
    """The mention that is the answer, or None if the reply is ambiguous."""
    strength = max((mention.strength for mention in found), default=None)
    if strength is None:
        return None
    best = sorted(
        (mention for mention in found if mention.strength is strength), key=lambda v: v.start
    )
    if strength is Strength.GIVEN:
        return best[-1] if reasoned else _first_uncorrected(text, best)
    if cut:
        least = Strength.CONCLUDED if reasoned else Strength.JUDGED
        going_on = text + " and"  # The end of a cut text ends no clause.
        best = [
            each for each in best if strength >= least and _ENDS_CLAUSE.match(going_on, each.end)
        ]
    if not best or declines(text[best[-1].end :]):
        return None
    if strength >= Strength.JUDGED:
        return best[-1] if reasoned or strength is Strength.CONCLUDED else best[0]
    return _by_elimination(text, found, best, labels)


def _by_elimination(
    text: str, found: Sequence[Mention], best: Sequence[Mention], labels: LabelSet
) -> Mention | None:
    """With no explicit answer, accept the only label favoured, or the other of two."""
    last = best[-1]
    if len({each.label for each in best}) > 1 or declines(text[: last.start] + text[last.end :]):
        return None
    if (undecided := _UNDECIDED.search(text)) and labels.named(undecided[1]) != last.label:
        return None
    if len(text) > 3 * WINDOW and text.rstrip()[-1].isalnum():
        return None  # A long reply that stops mid-sentence was cut off, whatever its source says.
    if last.strength is not Strength.NEGATED:
        later = (each for each in found if each.start > last.start and each.label == last.label)
        return None if any(_is_ruled_out(text, each) for each in later) else last
    if len(labels.labels) == 2 and _is_ruled_out(text, last):
        (other,) = set(labels.labels) - {last.label}
        return Mention(other, last.start, last.end, Strength.SAID)
    return None


def _is_ruled_out(text: str, mention: Mention) -> bool:
    """Whether the label itself is negated: "it is not spam", but not "it has no spam links"."""
    return mention.strength is Strength.NEGATED and (
        _RULED_OUT.search(text, max(0, mention.start - WINDOW), mention.start) is not None
        or text.startswith(("ではありません", "ではない"), mention.end)
    )


def _first_uncorrected(text: str, given: Sequence[Mention]) -> Mention:
    """The first answer or its correction. Later ones belong to examples that it made up."""
    standing = given[0]
    for mention in given[1:]:
        if corrects(text, standing.end, mention.start):
            standing = mention
    return standing


def _listed(text: str, mentions: Sequence[tuple[str, int, int]]) -> Iterator[bool]:
    """For each mention, whether it is one of several alternatives: "positive or negative"."""
    joined_before = False
    for (label, _, end), after in zip(mentions, [*mentions[1:], None], strict=False):
        joined = False
        if after is not None and after[0] != label and after[1] - end < 12:
            in_column = _NEXT_ITEM.fullmatch(text, end, after[1]) and _ENDS_LINE.match(
                text, after[2]
            )
            in_row = _JOINED.fullmatch(text, end, after[1]) and not (
                label.isdigit() and text[end] == "/"
            )
            joined = bool(in_column or in_row)
        yield joined or joined_before
        joined_before = joined


def _is_open(text: str, end: int) -> bool:
    """Whether the text stops in the words that follow `end`."""
    return len(text) - end < WINDOW and not re.search(r"[^\w -]", text[end:])


def _strength(text: str, start: int, end: int, listed: bool) -> Strength | None:
    before = text[max(0, start - 2 * WINDOW) : start]
    after = text[end : end + WINDOW]
    everyday = is_common_word(text[start:end])
    closes = bool(_ENDS_CLAUSE.match(after) or (not before and _A_SUBJECT.match(after)))
    if not before and _NUMBERED.match(text):
        return None
    if listed or (everyday and not closes and not _JUDGED_AFTER.match(after)):
        return None
    if _KEYED.search(before[-40:]) and not is_negated(after, 0, 0):
        return Strength.GIVEN
    if _STARTS_LINE.search(before) and _ENDS_LINE.match(after):
        return (
            Strength.GIVEN if start == len(before) == len(before.lstrip()) else Strength.CONCLUDED
        )
    if is_negated(text, start, end):
        return Strength.NEGATED
    if is_hypothetical(text, start, end) or _IN_PART.search(before[-8:]):
        return None
    strength = _strength_in_sentence(before, after, closes)
    return None if everyday and strength is Strength.MENTIONED else strength


def _strength_in_sentence(before: str, after: str, closes: bool) -> Strength:
    sentence = _SENTENCE_END.split(before)[-1]
    if closes and not before.strip(" *_`\"'“「[(#"):
        return Strength.CONCLUDED
    if _CONCEDED.search(sentence):
        return Strength.MENTIONED
    judged = (
        _JUDGED.search(sentence)
        or _JUDGED_AFTER.match(after)
        or (_OF_THE_WHOLE.search(sentence) and (closes or _SAID_AFTER.match(after)))
        or (_STARTS_SENTENCE.search(before) and _ENDS_LINE.match(after))
    )
    if not (judged or _SAID.search(sentence) or _SAID_AFTER.match(after)):
        return Strength.MENTIONED
    if _CONCLUDING.search(sentence):
        return Strength.CONCLUDED
    return Strength.JUDGED if judged else Strength.SAID
