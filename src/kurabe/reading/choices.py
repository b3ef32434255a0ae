"""Reading which option a reply picks in a multiple-choice question."""

import re
from collections import Counter
from collections.abc import Mapping

from msgspec import Struct

from kurabe.core.text import fold_width, normalise
from kurabe.reading.cues import CONCLUSION, WINDOW, declines, is_hypothetical, is_negated
from kurabe.reading.numbers import exact_number
from kurabe.reading.statements import LONGEST, Scanned, sentences, without_latex_text

Options = Mapping[str, str]
"""Each option's text by its capital letter; "" where the text is not known."""

_WRAPPING = " \t\r\n*_`\"'“”‘’$「」『』【】[](){}\\.:。、"
_LETTER = re.compile(
    r"(?<![A-Za-z0-9'’°/-])(?<![A-Za-z]\.)"
    r"(?:[A-Z]|(?<=\()[a-z](?=\))|(?<=[Oo]ption )[a-z]|\A[a-z](?=[.)]))"
    r"(?![A-Za-z0-9+#]|['’-][A-Za-z]|\.[A-Za-z]\.|/[A-Z][A-Za-z])|(?<=\b[A-Z]/)[A-Z]\b"
)
# "A" and "I" are words too, unless what follows could not follow the word.
_AS_A_WORD = re.compile(
    r"A (?!(?:is|was|because|since|as|and|or|seems|fits|would|has|does)\b)[A-Za-z\d]"
    r"|I (?!(?:is|because|since|as|and|or)\b)[a-z]"
)
_NAMED = re.compile(r"(?:option|choice|letter|answer|選択肢| is|は) ?\Z|[(\[「*]\Z", re.IGNORECASE)
_PICKED = re.compile(
    r"(?:\b(?:choose|chose|pick|select|go with|say|it['’]s|it is|must be|leaves|leaving"
    r"|(?:correct|right|best|likely|appropriate) [^.\n]{0,40}?is:?)"
    r"|(?:正しい|適切な)[^。\n]{0,6}は、?)"
    r"\s{0,2}(?:option |choice )?[(\[「*$ ]{0,4}\Z",
    re.IGNORECASE,
)
_PICKED_AFTER = re.compile(
    r"[)\]」*$]{0,4}(?:,? [^.,\n]{1,40}?,)? ?(?:is (?:the )?(?:correct|right|best|answer|most)"
    r"|fits best|が(?:正解|正しい|最も|適切)|を選)",
    re.IGNORECASE,
)
_JOINED = re.compile(
    r"""[)\]」*$"' ]{0,4}(?:,? ?(?:or|and|&)(?: (?:maybe|possibly|perhaps))?|[,/、・かと]|または)"""
    r""" ?(?:option )?[(\[「*$"']{0,4}""",
    re.IGNORECASE,
)
_NONE_OF_THEM = re.compile(r"\W*+(?:none|neither|both|all|no |unknown|n/a)|どれ|いずれ", re.I)
_LETTER_THEN_TEXT = re.compile(r"(?i:option )?\W?([A-Za-z])(?:[.):]++ ?(.*))?")
_LETTER_OPENING_A_LINE = re.compile(r"^\W{0,3}([A-Z])\*{0,2}(?:[.):,]| -|です)", re.MULTILINE)
_WORD_CHARACTER = re.compile(r"[0-9a-z]|[.,]\d|-\d")
_LINES_TRIED = 40


class _Mention(Struct, frozen=True):
    letter: str
    start: int
    end: int


def option_named(written: str, options: Options) -> str | None:
    """The letter of an option, if the whole text is that option's letter, its text or both."""
    text = without_latex_text(fold_width(written)).strip()
    bare = text.strip(_WRAPPING)
    if len(bare) == 1 and bare.upper() in options:
        return bare.upper()
    for wanted in (normalise(text), normalise(bare)):
        if wanted and len(same := _having_text(wanted, options)) == 1:
            return same[0]
    head = _LETTER_THEN_TEXT.fullmatch(bare)
    if head and (letter := head[1].upper()) in options:
        rest = normalise(head[2] or "").strip(_WRAPPING)
        return letter if not rest or letter in _having_text(rest, options) else None
    if (number := exact_number(bare)) is not None:
        same = [letter for letter, option in options.items() if exact_number(option) == number]
        return same[0] if len(same) == 1 else None
    return None


def read_choice(reply: Scanned, options: Options) -> str | None:
    """The letter last stated as the answer, else the only option that the reply favours."""
    for statement in reply.statements:
        if not statement.open and (letter := option_named(statement.text, options)):
            return letter
        said = without_latex_text(fold_width(statement.text))
        sentence = re.split(r"(?<=[A-Za-z)]\.) (?=[A-Z])|。", said, maxsplit=1)[0]
        mentions = _mentions(sentence, options)
        if statement.open and not (mentions and re.search(r"[.)。]", said[mentions[0].end :])):
            continue
        held = _not_negated(sentence, mentions)
        if _NONE_OF_THEM.match(sentence) and not held:
            return None
        # A long reply may begin "Answer:" and only then start to weigh the options.
        opens_the_working = statement.start < 8 and len(reply.text) - len(sentence) > WINDOW
        if held and not (opens_the_working and held[0].start > 12):
            return _first_not_negated(sentence, mentions, options)
        if statement.enclosed or declines(sentence):
            return None
    return _unmarked(reply, options)


def _unmarked(reply: Scanned, options: Options) -> str | None:
    text = fold_width(reply.text[-4 * LONGEST :])
    if text.startswith("A: ") and (letter := option_named(text[3:], options)):
        return letter  # "A:" is the answer's turn here, after "Q:".
    lines = [line for line in text.split("\n") if line.strip()]
    whole = lines[:-1] if reply.cut else lines
    named = [option_named(line, options) for line in whole[:_LINES_TRIED] + whole[-1:]]
    if len(alone := {letter for letter in named if letter}) == 1 and (named[0] or named[-1]):
        return alone.pop()
    mentions = _mentions(text, options)
    held = _not_negated(text, mentions)
    picked = [each for each in held if _is_picked(text, each)]
    if picked and not (reply.cut and len(text) - picked[-1].end < 2):
        return _first_not_negated(text, mentions[mentions.index(picked[-1]) :], options)
    leads = _LETTER_OPENING_A_LINE.findall(text)
    if len(leads) == 1 and held and held[0].start < 4 and held[0].letter == leads[0]:
        return _first_not_negated(text, mentions, options)
    if reply.cut or declines(text) or not held:
        return None
    last = [*sentences(text)][-1]
    if CONCLUSION.match(last):
        held = [each for each in held if each.start >= len(text) - len(last)]
    elif all(_is_loose_letter(text, each) for each in held):
        return None
    letters = {each.letter for each in held}
    return letters.pop() if len(letters) == 1 and letters <= options.keys() else None


def _is_loose_letter(text: str, mention: _Mention) -> bool:
    """Whether a capital letter has nothing to mark it as an option, as in "vitamin C"."""
    is_letter = text[mention.start : mention.end] == mention.letter
    return is_letter and not _NAMED.search(text, max(0, mention.start - 10), mention.start)


def _having_text(wanted: str, options: Options) -> list[str]:
    texts = {letter: normalise(option) for letter, option in options.items()}
    exact = [letter for letter, option in texts.items() if option == wanted]
    return exact or [letter for letter, text in texts.items() if text.strip(_WRAPPING) == wanted]


def _mentions(text: str, options: Options) -> list[_Mention]:
    """Letters and options' texts in order, less any that lie inside a longer one."""
    found = [
        _Mention(letter[0].upper(), *letter.span())
        for letter in _LETTER.finditer(text)
        if not _AS_A_WORD.match(text, letter.start())
        or text.endswith(("ption ", "hoice "), 0, letter.start())
    ]
    lower = text.lower()
    shared = {option for option, count in Counter(options.values()).items() if count > 1}
    for letter, option in options.items():
        wanted = "" if option in shared else fold_width(option).strip().rstrip(".。").lower()
        at = lower.find(wanted) if wanted and len(lower) == len(text) else -1
        while at >= 0:
            end = at + len(wanted)
            if _stands_alone(lower, at, end):
                found.append(_Mention(letter, at, end))
            at = lower.find(wanted, end)
    kept: list[_Mention] = []
    for each in sorted(found, key=lambda each: (each.start, -each.end)):
        if not kept or each.start >= kept[-1].end:
            kept.append(each)
    return kept


def _stands_alone(text: str, start: int, end: int) -> bool:
    if end - start == 1 and text[start].isascii() and text[start].isalpha():
        return False
    joins_before = start > 0 and text[start].isascii() and _WORD_CHARACTER.match(text, start - 1)
    return not joins_before and not (text[end - 1].isascii() and _WORD_CHARACTER.match(text, end))


def _not_negated(text: str, mentions: list[_Mention]) -> list[_Mention]:
    return [
        each
        for each in mentions
        if not is_negated(text, each.start, each.end)
        and not is_hypothetical(text, each.start, each.end)
    ]


def _is_picked(text: str, mention: _Mention) -> bool:
    return bool(
        _PICKED.search(text, max(0, mention.start - WINDOW), mention.start)
        or _PICKED_AFTER.match(text, mention.end)
    )


def _first_not_negated(text: str, mentions: list[_Mention], options: Options) -> str | None:
    """The first option that is not negated, unless it is one of several: "(A) or (B)"."""
    held = _not_negated(text, mentions)
    if not held:
        return None
    first = last = held[0]
    for other in held[1:]:
        if other.letter == first.letter and other.start - last.end < 6:
            last = other
        elif other.letter != first.letter and _JOINED.fullmatch(text, last.end, other.start):
            return None
    return first.letter if first.letter in options else None
