"""Reading a rating from a reply, in which the scale's own ends are numbers too."""

import re
from functools import lru_cache
from typing import NamedTuple

from kurabe.core.text import fold_width
from kurabe.reading.cues import declines
from kurabe.reading.numerals import numerals_in_words
from kurabe.reading.statements import LONGEST, Scanned, sentences

_N = r"-?(?:\d{1,9}(?:\.\d{1,20})?|\.\d{1,20})"
_PLAIN = re.compile(rf"\+?{_N}(?:e[-+]?\d{{1,2}})?", re.IGNORECASE)
_NUMBER = re.compile(rf"(?<![a-z\d.,]){_N}(?!\d|[.,]\d|st\b|nd\b|rd\b|th\b)", re.IGNORECASE)
_STARS = re.compile(r"(?:[★⭐]\ufe0f?){1,10}☆{0,9}(?! ?\d)")
_DECIMAL_COMMA = re.compile(r"(?<![\d,])(\d{1,2}),(\d{1,2})(?![\d,])")
_WORDS = r"rating|score|grade|stars|similarity|評価|評点|点数|スコア|類似度|採点"
_LABEL = re.compile(
    rf"(?:(?P<whole>overall|final|total|総合|最終)[ _]?(?:{_WORDS})?"
    rf"|(?P<part>\b[a-z]{{1,20}}[ _])?(?:{_WORDS}))"
    r"[ *_\"']{0,4}(?:\([^()\n]{0,30}\))?[ *_\"']{0,4}(?:[:=]|is\b|would be\b|は|>)|\[\[",
    re.IGNORECASE,
)
_PLAIN_PARTS = ("", "my", "the", "a", "star", "your", "predicted")
_LEAD = re.compile(r"(?:[\s*_\"'`\[(<{$:、]|about |around |an? |星|★|☆){0,12}", re.IGNORECASE)
_OUT_OF = re.compile(
    rf"\]{{0,2}} ?(?:stars? |points? |点 ?)?(?:/|out of|of) ?({_N})", re.IGNORECASE
)
_FULL_MARKS = re.compile(rf"({_N}) ?(?:点満点|段階評価|段階|点中)(?:中|で|の)?(?:うち)?[、 ]?")
_UNIT = re.compile(r"[ -]?(?:stars?\b|points?\b|点|つ星)", re.IGNORECASE)
_GIVEN = re.compile(
    r"(?:\b(?:rate[sd]?|rating|give|gave|giving|assign|award|score[sd]?|say|deserves)"
    r"(?: (?:it|this|that|them|the))?(?: [a-z]{1,20})??(?: (?:as|at|of))?(?: an?)? "
    r"|星|★|☆)[*\"]{0,2}\Z",
    re.IGNORECASE,
)
_HEDGE = re.compile(
    rf"(?: ?(?:stars?|点))? ?(?:[-–~〜]|to|or|and|か|から|または|,|、) ?{_N}"
    r"(?! ?[a-z]{3}(?<!sta)(?<!out))",
    re.IGNORECASE,
)
_DENIED = re.compile(r"(?:not|n't|\bnever)(?: [a-z]{1,12}){0,4} \Z", re.IGNORECASE)
_ALONE = re.compile(r"[*_\"'`\])}>$]{0,4} ?(?:\Z|[\n.。,、;:(!]|[-–—] |です|だ|と)")


class _Found(NamedTuple):
    value: float | None
    """None if it is a range, or is out of another total."""
    start: int
    end: int
    marked: bool
    """Its own words make it a rating, as in "4/5", "4 stars" or "I'd give it a 4"."""


def plain_rating(text: str) -> float | None:
    """The value of a text that is one number and nothing else."""
    return float(text) if _PLAIN.fullmatch(text) else None


def read_rating(reply: Scanned, low: float, high: float) -> float | None:
    """The rating that a reply states, else the only one that it gives. It may be off the scale."""
    if not reply.cut and (value := plain_rating(reply.text)) is not None:
        return value
    for statement in reply.statements:
        text = _without_scale(statement.text, low, high)
        if (found := _ratings(text, high)) and not statement.open:
            if lead := _at(text, 0, found):
                return lead.value
            if not re.search(r"\d", reply.text[statement.end : statement.end + LONGEST]):
                return _only(text, found)
    whole = reply.text if len(reply.text) <= 4 * LONGEST else reply.text[-4 * LONGEST :]
    text = _without_scale(whole, low, high)
    found = [each for each in _ratings(text, high) if not (reply.cut and each.end + 2 > len(text))]
    labelled = [(m, each) for m in _LABEL.finditer(text) if (each := _at(text, m.end(), found))]
    for wanted in ("whole", "plain"):
        if own := [each for label, each in labelled if _kind(label) == wanted]:
            return own[-1].value
    if labelled:
        return _agreed([each for _, each in labelled])
    opening = _at(text, 0, found)
    listed = re.match(r"\W{0,4}1[.)] .*\n\W{0,6}2[.)] ", text, re.DOTALL)
    if opening and not listed and (opening.marked or _ALONE.match(text, opening.end)):
        return opening.value
    if reply.cut or declines(text):
        return None
    closing = _at(text, text.rfind("\n") + 1, found)
    if closing and not re.search(r"\w", text[closing.end :]):
        return closing.value
    return _only(text, found)


def _kind(label: re.Match[str]) -> str:
    """Whether a label is of the whole, says nothing more, or is of a part, as "plot score:" is."""
    if label["whole"]:
        return "whole"
    return "plain" if (label["part"] or "").strip(" _").lower() in _PLAIN_PARTS else "part"


def _only(text: str, found: list[_Found]) -> float | None:
    """The value of all the marked ratings, or of the number on which a lone sentence ends."""
    if marked := [each for each in found if each.marked]:
        return _agreed(marked)
    alone = len(found) == 1 and len(list(sentences(text))) == 1
    return found[0].value if alone and _ALONE.match(text, found[0].end) else None


def _agreed(found: list[_Found]) -> float | None:
    return found[0].value if len({each.value for each in found}) == 1 else None


def _at(text: str, start: int, found: list[_Found]) -> _Found | None:
    """The rating that stands at a place, after at most some markup."""
    lead = _LEAD.match(text, start)
    assert lead is not None
    return next((each for each in found if start <= each.start <= lead.end()), None)


def _ratings(text: str, high: float) -> list[_Found]:
    found: list[_Found] = []
    for number in _NUMBER.finditer(text):
        start, end = number.span()
        if found and start < found[-1].end:
            continue
        value: float | None = float(number[0])
        before = text[max(start - 60, 0) : start]
        marked = bool(_GIVEN.search(before))
        if hedge := _HEDGE.match(text, end):
            value, end = None, hedge.end()
        if total := _OUT_OF.match(text, end):
            value, end, marked = value if float(total[1]) == high else None, total.end(), True
        if unit := _UNIT.match(text, end):
            end, marked = unit.end(), True
        if text.startswith("%", end) and high != 100:
            value = None
        if not _DENIED.search(before):
            found.append(_Found(value, start, end, marked))
    return found


def _without_scale(text: str, low: float, high: float) -> str:
    """Ratings in digits, with no mention of the scale left that could be taken for one."""
    text = fold_width(text).replace("−", "-").replace("½", ".5")
    text = _STARS.sub(lambda stars: f"{len(re.findall('[★⭐]', stars[0]))} stars", text)
    text = _DECIMAL_COMMA.sub(r"\1.\2", text)
    for word in reversed([*numerals_in_words(text)] if text.isascii() else []):
        rest = text[word.end : word.end + 20]
        half = re.match(" and a half", rest)
        if half or re.match(r"(?i)[ -](?:stars?|out of)\b|\W*\Z", rest):
            end = word.end + (half.end() if half else 0)
            text = f"{text[: word.start]}{float(word.value) + bool(half) / 2:g}{text[end:]}"
    # "10点満点中8" says what "8/10" does.
    text = re.sub(rf"{_FULL_MARKS.pattern}(?:星|★)?({_N})", r"\2/\1", text)
    return _scale_words(low, high).sub("", text)


@lru_cache(maxsize=16)
def _scale_words(low: float, high: float) -> re.Pattern[str]:
    a, b = (rf"(?<![\d.]){re.escape(f'{end:g}')}(?:\.0)?(?!\.?\d)" for end in (low, high))
    gloss = r"(?: ?\([^()\n]{1,30}\))?"
    return re.compile(
        rf"\(?{a}{gloss} ?(?:[-–~〜]|to|and|から) ?{b}{gloss}(?:[ -]stars?|点)?\)?"
        rf"|{b}(?:[ -](?:point|star) (?:rating )?scale| ?点満点| ?段階)"
        rf"|\b(?:where|with|and) (?:{a}|{b}) (?:is|being|means|meaning)\b",
        re.IGNORECASE,
    )
