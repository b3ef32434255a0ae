"""Detecting negation, hedging, self-correction and invented next examples in a reply."""

import re
from collections.abc import Callable
from itertools import islice

from kurabe.reading.reasoning import visible_text

WINDOW = 80
"""How many characters before or after an answer are searched for such cues."""
CONCLUSION = re.compile(r"(?i:so|therefore|thus|hence)\b,? ?|(?:したがって|よって)、?")
"""The opening of a sentence that draws a conclusion."""

_DENIED_BEFORE = re.compile(
    r"(?:\b(?:not|never|no|nothing|none|neither|nor|without|hardly|barely|cannot|non|than|"
    r"lacks?|lacking|absence|unlike|despite|except|instead of|far from|(?<!be )anything but|"
    r"rules? out|ruling out|eliminates?)|n['’]t)\b"
    r"(?! (?:only|just|doubt|question|wonder|(?:be|have been) more)\b)"
    r"(?:(?!\b(?:but|so|because|since|therefore|thus|hence|making|which|and)\b)"
    r"[^.,;:!?\n—–])*\Z|[非不]\Z",
    re.IGNORECASE,
)
_DENIED_AFTER = re.compile(
    r"""[)\]*"'」』”]{0,3}(?:"""
    r"的?(?:な[^、。\n]{1,8}?)?(?:(?:では|じゃ|でも|で|は|が|も|とは|には|とも)"
    r"(?:あり|言え|いえ|思え|見られ|含まれ(?:てい)?|該当し|当たら)?(?:な[いくかし]|ません|ず)"
    r"|というより|より|以外|は(?:誤|間違|不正解))"
    r"| (?:is|are|was|would be|seems) (?:incorrect|wrong|not (?:correct|right|the|it\b))"
    r"| (?:doesn['’]t|does not|isn['’]t|cannot|can['’]t) (?:fit|apply|right|correct|be)\b"
    r"|\?\s*no\b)",
    re.IGNORECASE,
)
_DOUBTED_BEFORE = re.compile(
    r"\b(?:whether|if|either|unless|between|suppose|assum(?:e|ing))\b"
    r"(?:(?! I['’]d | I would )[^.,;:!?\n])*\Z",
    re.IGNORECASE,
)
_DOUBTED_AFTER = re.compile(r"""[)\]*"'」』]{0,3}(?:\?|かどうか|か[ど判分わ]|なら|であれば)""")
_DECLINES = re.compile(
    r"\b(?:(?:cannot|can['’]t|can not|unable to|impossible to|not possible to|no way to) "
    r"(?:be )?(?:tell|say|determin|decid|answer|classif|help|know|work|solv|calculat|provid)"
    r"|(?:do not|don['’]t) know|not sure\b|(?:not|n['’]t)(?: have)? enough information"
    r"|insufficient information)"
    r"|(?:判断|判定|回答|お答え|特定|計算)(?:でき|出来)(?:ません|ない)|[わ分]かりません",
    re.IGNORECASE,
)
_CORRECTING = re.compile(
    r"\b(?:actually|wait|correct(?:ion|ed)|revised|on reflection|second thought|sorry|mistake"
    r"|final(?= ?\w{0,14}\*{0,2}:| \w{1,14} is))\b|訂正|最終|いや、|待って",
    re.IGNORECASE,
)
_HEADING = re.compile(
    r"^[ \t>#*\[【]{0,8}+(?:(?:next|new|another) )?(?:(?P<question>q|question|problem|user|human|"
    r"問題?|質問|設問)|review|text|input|tweet|claim|sentence|message|example|premise|passage|"
    r"レビュー|テキスト|入力|文章?|例題?|主張)(?P<number> ?\d{1,3})?\*{0,2} ?[:：】]"
    r"|(?:(?<=[.!?] )|(?<=。))(?-i:Q|Question|問題|質問)[:：]",
    re.IGNORECASE | re.MULTILINE,
)
_LEADS_IN = re.compile(
    r"\W*+\Z|.*[:：]\**\Z|.*\b(?:let['’]s|let me|step by step)\b|.*ましょう。\Z|sure\b|[-*] ",
    re.IGNORECASE,
)
_HEADINGS_TRIED = 8
_OPENING_END = re.compile(r"\n|[.,;!] | [-–—(]| because\b|[。、](?!_)")
_WORKING = re.compile(
    r"\b(?:is|are|was|were|has|have|let|think|first|initial|step|we|i|need|reasoning|thought)\b"
    r"|[:：?？]\**\Z|まず|考え|ましょう",
    re.IGNORECASE,
)
_CONCLUDES = re.compile(
    r"\b(?:answer|final(?:ly)?|overall|therefore|so|thus|hence|verdict|conclusion)\b"
    r"|答え|結論|最終|したがって|よって",
    re.IGNORECASE,
)
_INFERS = re.compile(
    r"(?:(?:[.,;:!\n—–]|\band| -)[ *]{0,4}(?:so(?! (?:that|far|much|many)\b)|giving|making|leaving"
    r"|overall|in (?:conclusion|total|all|the end)|on balance|ultimately|actually"
    r"|(?:which|that|this) (?:gives|makes|leaves|means))"
    r"|\b(?:therefore|thus|hence|to get|now has))\b(?! \S{1,20} (?:each|apiece|per)\b)[,:]?"
    r"|(?:したがって|よって|つまり|なので|だから|結論(?:として|は)?)、?",
    re.IGNORECASE,
)
_FIRST_THOUGHT = re.compile(
    r"[^.\n]{0,80}?(?:\b(?:(?:might|may|would) (?:think|say|seem)|at first|on the surface)\b"
    r"|と思いきや)[^.,、\n]{0,40}[.,、\n]",
    re.IGNORECASE,
)
_CHECKS = re.compile(r"(?i)\b(?:check|verif|indeed|since|because)|検算")
_NEW_RECORD = re.compile(r"\n\n(?!(?i:reason|expla|conclu|overall))\w{1,20}:")
_PREDICATE = re.compile(r"(?:\b(?:is|are|was|be|has|have|gets?)|['’]s|=) (\S+(?: \S+)?)")


def is_negated(text: str, start: int, end: int) -> bool:
    """Whether the words at `start:end` are negated."""
    return bool(
        _DENIED_BEFORE.search(text, max(0, start - WINDOW), start)
        or _DENIED_AFTER.match(text, end, end + WINDOW)
    )


def is_hypothetical(text: str, start: int, end: int) -> bool:
    """Whether the words at `start:end` are only asked about or supposed."""
    return bool(
        _DOUBTED_BEFORE.search(text, max(0, start - WINDOW), start)
        or _DOUBTED_AFTER.match(text, end, end + WINDOW)
    )


def declines(text: str) -> bool:
    """Whether the text's last words say that it cannot answer."""
    return bool(_DECLINES.search(text, max(0, len(text) - 2 * WINDOW)))


def corrects(text: str, start: int, end: int) -> bool:
    """Whether the words at `start:end` take back the answer that came before them."""
    return bool(_CORRECTING.search(text, start, end))


def direct_opening(reply: str, *, cut: bool) -> str:
    """A reply's first words if they may be its answer; "" if it works towards one instead."""
    text = visible_text(reply)
    opening = _OPENING_END.split(text, maxsplit=1)[0]
    if opening == text or text.startswith("{") or (cut and len(text) < WINDOW):
        return text
    brief = len(opening.split()) <= 4 and not _WORKING.search(opening)
    rest, _, last = text[len(opening) :].rpartition("\n")
    # After whole sentences, a last line of a few words is the answer.
    ends_bare = " " in opening and "." in opening[-1:] + rest[:1] and len(last.split()) <= 4
    return opening if brief and not (ends_bare or _CONCLUDES.search(last[-2 * WINDOW :])) else ""


def opening_and_conclusions(reply: str) -> tuple[str, list[str]]:
    """A reply's first words, and the text from each later "so" or "giving" on, the last first."""
    text = _NEW_RECORD.split(before_next_example(visible_text(reply), bool), maxsplit=1)[0]
    opening = re.split("[:：]", _OPENING_END.split(text, maxsplit=1)[0], maxsplit=1)[0]
    cues = [_FIRST_THOUGHT.match(text), *_INFERS.finditer(text, len(opening))]
    if opening.isdigit() and not _CHECKS.search(text):  # It was only what a sum starts from.
        cues.insert(1, re.search(rf"\s(?={opening} ?[-+*×x/÷] ?[\d.]{{1,20}} ?=)", text))
    return opening, [text[cue.end() :].strip() for cue in cues[:-_HEADINGS_TRIED:-1] if cue]


def asserted(conclusion: str) -> list[str]:
    """Where a conclusion states its answer: a short clause, a last word, or a predicate."""
    clauses = _OPENING_END.split(conclusion[: 4 * WINDOW])
    ends = [clause if len(clause.split()) <= 3 else clause.split()[-1] for clause in clauses]
    return [*ends, *_PREDICATE.findall(conclusion[: 4 * WINDOW])]


def before_next_example(text: str, answered: Callable[[str], bool]) -> str:
    """The text up to the example that a model went on to make up.

    A heading such as "Review:" may instead echo the real input, so it ends the reply only once
    the model has `answered` or declined, or when it sets a new question apart from its working.
    """
    for heading in islice(_HEADING.finditer(text), _HEADINGS_TRIED):
        before = text[: heading.start()].rstrip()
        earlier, _, line = before.rpartition("\n")
        asks = heading["question"] and not heading["number"] and not _LEADS_IN.match(line[-WINDOW:])
        set_apart = not earlier or text.count("\n", len(before), heading.start()) > 1
        if before and ((asks and set_apart) or declines(before) or answered(before)):
            return before + "\n"
    return text
