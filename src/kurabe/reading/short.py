"""Reading a short answer: a name, a date, a phrase."""

import re

from kurabe.reading.cues import CONCLUSION, declines
from kurabe.reading.found import Found
from kurabe.reading.statements import LONGEST, Scanned, sentences, without_latex_text

_PAIRS = ("****", "____", "**", "__", "``", '""', "''", "“”", "‘’", "「」", "『』", "$$", r"\(\)")
_SET_OFF = re.compile(
    r"\*\*(.+?)\*\*|[\"“]([^\"“”]+)[\"”](?=,[^\"“]*+\Z)|「([^「」]+)」(?=です|。|（)"
)
_BOLD = re.compile(r"\*\*([^*\n]{1,200}+)(?<![:：])\*\*(?![:：])")
_EXPLANATION = re.compile(
    r",? because (?:it|he|she|they|the|of the|both)\b"
    r"|, (?:(?:since|as) (?:it|he|she|they|the|both)|which (?:is|was|has))\b"
)
_LINE_MARK = re.compile(r"\A(?:[-*•]|#{1,6}|>(?= \D)) +")
_COPULA = re.compile(r"(?:です|でした|でしょう|になります|となります|だと思います|(?<=」)だ)\Z")
_TURN = re.compile(r"\A(?:A|Output|Assistant|Response)[:：]\s*")
_REFUSAL = re.compile(r"(?:i|i['’]m|sorry|unfortunately|there is|it is)\b|[^\x00-\x7f]", re.I)
_ENDS_IN_ABBREVIATION = re.compile(r"(?:\.[A-Za-z]|\b(?:Jr|Sr|Inc|Ltd|Co|Bros)|\.)\.\Z")
_BEFORE_A_SENTENCE = re.compile(
    r"\.[*\"'”)]{0,2}(?= (?:It|This|That|These|They|He|She|We|I|Both|However|Wait|So|Note|Let)"
    r"(?:['’]\w++|,)? [a-z])"
)
_ANOTHER_SENTENCE = re.compile(
    r"[^\x00-\x7f]|\w{1,20}+: "
    r"|[A-Z(].{0,120}? (?:is|are|was|were|has|have|had|does|did|\w{2,14}ed) "
)
_NOTHING_FILLED_IN = re.compile(
    r"\W{0,4}(?:(?:the )?(?:final )?answer(?: is)?|答えは?)\W{0,4}(?:<.*>)?", re.I
)
_WORDS_IN_A_PHRASE = 12


def find_short_answer(reply: Scanned, *, reasoned: bool = False) -> Found | None:
    """The last stated answer; else the reply's first phrase or, if `reasoned`, its last."""
    for statement in reply.statements:
        if statement.enclosed:
            inside = _unwrapped(without_latex_text(statement.text))
            return statement.found(reply.text, inside, inside) if inside else None
        sentence = _first_sentence(statement.text)
        unfinished = statement.open and sentence == statement.text
        rules_out = sentence.startswith("not ") and statement is not reply.statements[-1]
        if unfinished or rules_out or sentence.endswith((":", "：", "step by step.")):
            continue
        if answer := _phrase(sentence):
            return statement.found(reply.text, answer, answer)
    rule, answer = _unmarked(reply, reasoned)
    if answer is None:
        return None
    start = reply.text.find(answer) if rule == "opening" else reply.text.rfind(answer)
    return Found(
        answer, rule, *((0, len(reply.text)) if start < 0 else (start, start + len(answer)))
    )


def _unmarked(reply: Scanned, reasoned: bool) -> tuple[str, str | None]:
    """The rule that applies, and the answer by it."""
    text = _TURN.sub("", reply.text.removeprefix("> ")).replace("***", "**")
    if _is_refusal(text[:200]) or text.startswith(('{"', "{'")):
        return "", None
    lines = [line for line in map(str.strip, text.split("\n")) if line and line[:3] != "```"]
    if not lines or _NOTHING_FILLED_IN.fullmatch(text):
        return "", None
    opening = _first_sentence(lines[0][:LONGEST])
    if len(lines) == 1 and opening == lines[0]:
        bold = _BOLD.findall(opening)
        rule, words = ("bold", bold[0]) if len(bold) == 1 else ("the reply is the answer", opening)
        return rule, None if reply.cut else _phrase(words)
    if not reasoned and _is_phrase(opening) and not _has_conclusion(lines[-1]):
        return "opening", _phrase(opening)
    if reply.cut:
        return "", None
    closing = [*sentences(_TURN.sub("", lines[-1][-LONGEST:]))] or [""]
    if len(bold := _BOLD.findall(closing[-1]) or _BOLD.findall(text)) == 1:
        return "bold", _phrase(bold[0])
    if len(lines) > 1 and len(closing) == 1 and _is_phrase(closing[0]):
        return "closing sentence", _phrase(_without_so(closing[0]))
    if _has_conclusion(lines[-1]):
        return "closing sentence", _phrase(_without_so(closing[-1]))
    return "opening", _phrase(opening) if not reasoned and len(lines) == 1 else None


def _is_refusal(opening: str) -> bool:
    is_title = all(word[0].isupper() for word in opening.split())
    return bool(_REFUSAL.match(opening)) and declines(opening) and not is_title


def _has_conclusion(line: str) -> bool:
    *_, last = "", *sentences(line[-LONGEST:])
    return bool(CONCLUSION.match(last)) and last.endswith((".", "。"))


def _without_so(sentence: str) -> str:
    opening = CONCLUSION.match(sentence)
    return sentence[opening.end() :] if opening else sentence


def _is_phrase(sentence: str) -> bool:
    return (
        len(sentence.split()) <= _WORDS_IN_A_PHRASE
        and not sentence.endswith((":", "：", "?", "？", "step by step."))
        and not re.fullmatch(r"\d\.|(?:sure|okay|ok|certainly|of course)\W*+", sentence, re.I)
    )


def _first_sentence(line: str) -> str:
    """The first sentence. A full stop within a name or a title does not end it."""
    if plain := _BEFORE_A_SENTENCE.search(line):
        line = line[: plain.end()]
    end = 0
    for sentence in sentences(line):
        end = line.index(sentence, end) + len(sentence)
        in_quotes = line.count("「", 0, end) > line.count("」", 0, end)
        closes = sentence.rstrip("*\"'”)").endswith((".", "。")) and not in_quotes
        if closes and _ANOTHER_SENTENCE.match(line[end:].lstrip()):
            return line[:end]
    return line


def _phrase(sentence: str) -> str | None:
    """Strip the emphasis, quotes, full stop and explanation from around an answer."""
    text = without_latex_text(sentence).strip()
    text = _LINE_MARK.sub("", text).replace("***", "**")
    if set_off := _SET_OFF.match(text):
        text = set_off[1] or set_off[2] or set_off[3]
    elif explanation := _EXPLANATION.search(text):
        text = text[: explanation.start()]
    text = text.strip("*") if text.count("**") == 1 else text
    for _ in range(2):
        if not _ENDS_IN_ABBREVIATION.search(text[-8:]):
            text = text.removesuffix(".").removesuffix("。")
        text = _unwrapped(_COPULA.sub("", text) or text)
    return text if any(map(str.isalnum, text)) or text.strip(".…*_-") else None


def _unwrapped(text: str) -> str:
    for pair in _PAIRS:
        opening, closing = pair[: len(pair) // 2], pair[len(pair) // 2 :]
        inside = text[len(opening) : -len(closing)]
        if inside and text == opening + inside + closing and closing not in inside:
            text = inside.strip()
    return text
