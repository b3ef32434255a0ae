"""Finding where a reply says what its answer is: "Answer: ...", a box, a JSON field."""

import re
from collections import deque
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from kurabe.core.text import as_text, fold
from kurabe.reading.cues import before_next_example, corrects, is_hypothetical
from kurabe.reading.endings import without_sign_off
from kurabe.reading.found import Found, place_of
from kurabe.reading.jsontext import JsonSpan, json_spans
from kurabe.reading.reasoning import Visible, visible

LONGEST = 2000
"""How many characters of one statement are read."""
_KEPT = 32  # A reply stuck in a loop can answer without end; only the last few can stand.

BULLET = re.compile(r"[-*•+] ++(?=\S)|・")

_IN_OTHER_LANGUAGES = (
    r"答案|정답|답변|r[ée]ponse(?: finale| correcte)?|respuesta(?: final| correcta)?"
    r"|antwoord|antwort|resposta(?: final| correta)?|risposta(?: finale| corretta)?|ответ|jawaban"
    r"|jibu|cevap|odpowiedź|đáp án|คำตอบ|उत्तर|উত্তর|الإجابة|الجواب"
)
_MARKER = re.compile(
    r"(?=[afocrjv<\\#答回解正ａＡｆＦ정답оđคउউا])(?:"
    r"(?P<box>\\(?:boxed|fbox) ?\{)|(?P<tag><(?:final_)?answer>)|(?P<finish>\bfinish\[)"
    r"|(?P<hashes>(?<!#)####(?= ?[-$¥]{0,2}\d)(?! ?\d{1,2}[.):] +\S))"
    rf"|(?P<key>(?:(?<![a-z])(?:answer|{_IN_OTHER_LANGUAGES}|final (?:choice|option|value|result)"
    r"|(?:(?<=correct )|(?<=best )|(?<=right ))(?:option|choice))"
    r"|ａｎｓｗｅｒ|答え?|[回解]答|正[解答])(?<![応問]答)"
    r"(?: ?\([^()\n]{1,30}\))?[*_\" ]{0,3}+"
    r"(?:[:：=＝】]|(?<= )[-–—](?= )|(?<=answer)(?=\r?\n)|(?<=\*)(?=\r?\n)))"
    r"|(?:\banswer(?: to [^.:\n]{1,120}?| here| then)?"
    r"|(?:(?<=correct )|(?<=best )|(?<=right )|(?<=final ))(?:option|choice))"
    r"[*_]{0,2} (?:is|would be|will be|should be|must be)\b[*_]{0,2}(?: ?:)?"
    r"(?! (?:based|derived|found|given|obtained|stated|supported|(?:in)?correct|helpful)\b)"
    rf"|(?<![a-z])(?:{_IN_OTHER_LANGUAGES})(?:[是为為은]| (?:es|est|ist|lautet|é|è|adalah|là)\b)"
    r" ?[:：]?|(?:\banswers|(?<=correct )(?:options|choices))(?: are\b:?|\*{0,2}:)"
    r"|(?:答え|[回解]答|正[解答])は[、,:：]?)",
    re.IGNORECASE,
)
_ABOUT_ANOTHER = re.compile(
    r"(?:\b(?:wrong|incorrect|previous|earlier|original|this|your|to (?:find|get) the"
    r"|(?:hope|sure|check|verify|confirm|ensure) (?:that )?(?:the|our|my)) |不)\Z",
    re.IGNORECASE,
)
_PLACEHOLDER = re.compile(r"[<\[{][^<>\d]{0,20}(?:answer|number|letter|答え|数値|記号)[>\]}]\W*+\Z")
_GAP = re.compile(r"(?:\s|\*\*(?=\s)|__(?=\s)|\\\[|\$\$|```\w*+)*+")
_BRACKETS = {"box": re.compile(r"[{}]"), "finish": re.compile(r"[\[\]]")}
_LATEX_TEXT = re.compile(r"\\(?:text(?:bf|it|rm)?|math(?:bf|rm|it)|mbox) ?\{([^{}]{0,200}+)\}")
_ANSWER_KEYS = ("final_answer", "final answer", "finalanswer", "answer", "答え", "回答", "解答")
_OTHER_KEYS = ("正解", "result", "choice", "option", "label", "output", "value")
_ABBREVIATION = re.compile(
    r"(?:\b(?:[A-Za-z]|Mrs?|Ms|Dr|St|Mt|Ft|Jr|Sr|Prof|Gen|Lt|Col|Sgt|Capt|Rev|Sen|Gov|Inc|Ltd|Co"
    r"|Corp|Bros|Vol|Ave|Rs|vs|approx|etc|No(?=\. \d)))\.",
)
_BETWEEN_BOXES = re.compile(r"(?:[$, ]|\\[(), ]|\\q?quad|\\text\{|\}|and|or|[a-z]\w{0,2} ?=){1,12}")
_EMPHASIS = re.compile(r"(?<![^\s])([*_`]{1,3})(?:\w+ ){0,2}\Z")
_ITEM = re.compile(rf"{BULLET.pattern}|\d[.)] |[^:：\n]{{1,30}}[:：] ?\W{{0,4}}\d")
_REMARK = re.compile(r"\W*+(?:explanation|reason|confidence|note|because|理由|解説)", re.IGNORECASE)
_RULES = {"box": "box", "tag": "answer tag", "finish": "Finish[]"}
_FULL_STOP = re.compile(r"[。\n]|[.!?][*\"'”)]{0,2}+\s")


class Statement(Struct, frozen=True):
    """The text that a reply states as its answer, before it is parsed."""

    text: str
    """From the marker to the end of its line, or all that the marker's brackets hold."""
    start: int
    end: int
    enclosed: bool = False
    """Brackets or quotes show exactly where it ends."""
    open: bool = False
    """The token limit fell inside it."""
    listed: bool = False
    """It is the first of several items, each on a line."""
    rule: str = "stated answer"

    def opens(self, text: str) -> bool:
        """Whether the reply starts with its marker, as one that only then begins to work may."""
        return self.start < 8 and not any(map(str.isalpha, text[: self.start]))

    def found(self, text: str, answer: str, words: str = "", before: str = "") -> Found:
        """An answer read from this statement of `text`: from all of it, or from some words."""
        start = text.rfind(self.text, self.start, self.end) if self.text else -1
        place = (self.start, self.end) if start < 0 else (start, start + len(self.text))
        return Found(
            answer, self.rule, *(place_of(text, *place, before, words) if words else place)
        )


class Scanned(Struct, frozen=True):
    """The part of a reply that answers the question, and the answers stated there."""

    text: str
    cut: bool
    statements: list[Statement]
    """The last one first."""
    source: Visible = Visible("")
    """The cleaned reply, which starts with `text`."""


def scan(reply: str, *, cut: bool = False) -> Scanned:
    """Drop reasoning, any made-up next question and a sign-off; find the stated answers."""
    shown = visible(reply)
    text = before_next_example(shown.text, lambda part: bool(_statements(part, False)))
    text = without_sign_off(text)
    cut = cut and len(text) == len(shown.text) and not shown.ended
    found = _statements(text, cut and not reply.rstrip(" ").endswith("\n"))
    if boxes := [box for box in shown.boxes[-_KEPT:] if box[0] < box[1] <= len(text)]:
        for start, end in boxes:
            words = text[start:end].strip()[:LONGEST]
            if not any(start <= each.start < end for each in found):
                found.append(Statement(words, start, end, enclosed=True, rule="box"))
        found.sort(key=lambda statement: -statement.start)
    if cut:  # An answer that the model had begun to take back does not stand.
        found = [
            each
            for each in found
            if not corrects(text, each.end if each.enclosed else each.start, len(text))
        ]
    return Scanned(text, cut, found, shown)


def sentences(text: str) -> Iterator[str]:
    """Each sentence or line with its end mark, not broken after an initial or "Mr."."""
    start = 0
    for stop in _FULL_STOP.finditer(text):
        word = text.rfind(" ", max(start, stop.start() - 8), stop.start()) + 1
        short = _ABBREVIATION.search(text, max(word, stop.start() - 8), stop.end() + 1)
        if not (short and short.end() == stop.start() + 1 and "\n" not in stop[0]):
            if sentence := text[start : stop.end()].strip():
                yield sentence
            start = stop.end()
    if rest := text[start:].strip():
        yield rest


def without_latex_text(text: str) -> str:
    r"""With `\text{apples}` and similar commands replaced by their contents."""
    return _LATEX_TEXT.sub(r"\1", _LATEX_TEXT.sub(r"\1", text)) if "\\" in text else text


def _statements(text: str, cut: bool) -> list[Statement]:
    objects = [
        (span, statement)
        for span in (json_spans(text)[-_KEPT:] if "{" in text or "｛" in text else ())
        if (statement := _in_object(span, cut))
    ]
    found = [statement for _, statement in objects]
    markers = deque(_MARKER.finditer(text), _KEPT)
    for marker in markers:
        inside_object = any(span.start <= marker.start() < span.end for span, _ in objects)
        if not inside_object and (statement := _after(marker, text, cut)):
            if found and (joined := _with_box_before(found[-1], statement, text)):
                found[-1] = joined
            else:
                found.append(statement)
    return sorted(found, key=lambda statement: -statement.start)


def _with_box_before(first: Statement, second: Statement, text: str) -> Statement | None:
    """Two different boxes side by side, as one answer that lists both."""
    if not (first.rule == second.rule == "box" and first.text != second.text):
        return None
    if not _BETWEEN_BOXES.fullmatch(text, first.end, min(second.start, first.end + 40)):
        return None
    both = f"{first.text}, {second.text}"[:LONGEST]
    return Statement(both, first.start, second.end, enclosed=True, rule="box")


def _in_object(span: JsonSpan, cut: bool) -> Statement | None:
    members: Any = span.value[0] if isinstance(span.value, list) and span.value else span.value
    if not isinstance(members, dict):
        return None
    keys = {fold(key): key for key in members}
    key = next((keys[name] for name in _ANSWER_KEYS + _OTHER_KEYS if name in keys), None)
    if key is None:
        return None
    value = members[key]
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    elif isinstance(value, list) and value and all(type(each) is not str for each in value):
        value = f"[{', '.join(map(as_text, value))}]"  # Or [2,3] would be a decimal comma.
    text = "" if value is None else as_text(value).strip()[:LONGEST]
    if _PLACEHOLDER.match(text):
        return None
    is_open = cut and span.half_written and key == next(reversed(members))
    return Statement(text, span.start, span.end, not is_open, is_open, rule="JSON field")


def _after(marker: re.Match[str], text: str, cut: bool) -> Statement | None:
    start, at = marker.span()
    if marker.lastgroup in ("box", "finish", "tag"):
        close = _closing(marker.lastgroup, text, at)
        if close is not None:
            rule = _RULES[marker.lastgroup]
            return Statement(text[at:close].strip(), start, close + 1, enclosed=True, rule=rule)
    elif _ABOUT_ANOTHER.search(text, max(0, start - 24), start) or (
        marker.lastgroup is None and is_hypothetical(text, start, start)
    ):
        return None
    gap = _GAP.match(text, at, at + LONGEST)
    assert gap is not None
    line, newline, rest = text[gap.end() : gap.end() + LONGEST].partition("\n")
    end = gap.end() + len(line)
    line = line.strip()
    if (opened := _EMPHASIS.search(text, max(0, start - 16), start)) and opened[1] not in marker[0]:
        line = line.removesuffix(opened[1]) if line.count(opened[1]) % 2 else line
    if not line or _PLACEHOLDER.match(line):
        return None
    below = "\n" in text[at : gap.end()] and not _REMARK.match(rest)
    listed = below and bool(_ITEM.match(line) and _ITEM.match(rest))
    is_open = cut and not newline and end == len(text)
    return Statement(line, start, end, open=is_open, listed=listed)


def _closing(kind: str, text: str, at: int) -> int | None:
    if kind == "tag":
        close = text.find("</", at, at + LONGEST)
        return close if close >= 0 else None
    depth = 1
    for bracket in _BRACKETS[kind].finditer(text, at, at + LONGEST):
        depth += 1 if bracket[0] in "{[" else -1
        if depth == 0:
            return bracket.start()
    return None
