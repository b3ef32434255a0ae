"""Reading the number that a reply gives as its answer."""

import re
from collections.abc import Iterable
from fractions import Fraction

from kurabe.reading.cues import CONCLUSION, declines
from kurabe.reading.endings import gives_up_at
from kurabe.reading.found import Found, place_of
from kurabe.reading.numerals import (
    Numeral,
    decimal,
    exact_number,
    numerals,
    numerals_in_words,
    tidy,
)
from kurabe.reading.quantities import Clues, is_bold, is_ruled_out, main_number, number_start
from kurabe.reading.statements import BULLET, LONGEST, Scanned, Statement, sentences

__all__ = ["decimal", "exact_number", "find_number", "numerals", "read_number", "tidy"]

_PLAIN = re.compile(r"0|-?[1-9][0-9]{0,99}")
_OPERATOR_WORD = re.compile(r"(?<=\d) (?:plus|minus|times|(?:multiplied|divided) by) (?=\$?\d)")
_COMES_TO = re.compile(
    r"( [-+*x×÷/] \$?\d[\d,.]{0,30}?),? (?:or|(?:which )?(?:is|equals|gives|makes)) (?=[-$\d])"
)
_NO_NUMBER = re.compile(
    r"\W*+(?:none|unknown|n/a|undefined|not |no (?:real )?solution|infinit|∞|does not exist|dne\b|"
    r"不明|なし)",
    re.I,
)
_NOT_THE_ANSWER = re.compile(
    r"\W*+(?:note|check(?:ed|ing)?|verif\w+|confidence|explanation|検算|注)\b"
    r"|\(.*\)\W*+\Z|\d{1,2}[.)]\Z",
    re.IGNORECASE,
)
_STEP_NUMBER = re.compile(r"\A\W{0,6}(?:step \d{1,2}\b|\d{1,2}[.)](?= |\Z))", re.IGNORECASE)
_PUT_RIGHT = re.compile(
    r"(?:\b(?:wait|actually|sorry|correction|oops)\W{1,4}(?:no\W{1,4})?){1,3}"
    r"(?:it['’]s|it is|(?:it|that) should be|make that|I meant?) (.{1,40})\Z",
    re.IGNORECASE,
)
_SENTENCES_TRIED = 3
_CALCULATION = re.compile(r"[\d)][^=\n]{0,30}= ?\W{0,4}\d")
_SUMS_UP = re.compile(
    r"\b(?:so(?! that)|therefore|thus|hence|total|altogether|in all|overall|answer|finally|left"
    r"|(?:that|this|which) (?:gives|makes|leaves|means)|actually|wait|now)\b"
    r"|したがって|よって|つまり|合計|全部で|残り|答え",
    re.IGNORECASE,
)
_GOES_ON_ANYWAY = re.compile(
    r"\b(?:assum\w+|so|therefore|thus|hence)\b.*\d|\*\*\W?\d|仮定", re.I | re.S
)
_EXPLAINS = re.compile(
    r"\W*+(?:(?:this|that)(?: is|['’]s) because|here(?: is|['’]s) (?:how|why)|explanation|reason"
    r"|namely|(?:they|these) are|for (?:reference|comparison|context)|by comparison|in comparison"
    r"|なぜなら|理由|内訳|ちなみに|なお)",
    re.IGNORECASE,
)
_HEADING = re.compile(r"\W*+(?:step|part|case|day|week|year)? ?\d{1,2}\b[.:)]|#|.*:\*\*\Z", re.I)


def read_number(reply: Scanned) -> str | None:
    """The answer as a decimal string, or None."""
    found = find_number(reply)
    return found.answer if found else None


def find_number(reply: Scanned, question: Iterable[object] = ()) -> Found | None:
    """The last number stated as the answer, else the one that the reply's prose gives.

    The `question`'s own numbers are less likely to be the answer than others beside them.
    """

    def given() -> set[Fraction]:
        texts = [tidy(part[-LONGEST:]) for part in question if isinstance(part, str)]
        return {each.value for t in texts for each in (*numerals(t), *numerals_in_words(t))}

    afterthought = _PUT_RIGHT.search(reply.text, max(0, len(reply.text) - 120))
    if afterthought and not reply.cut and (number := exact_number(afterthought[1])):
        return Found(number, "correction", *afterthought.span(1))
    for statement in reply.statements:
        if _PLAIN.fullmatch(statement.text) and not statement.open and not statement.listed:
            return statement.found(reply.text, statement.text)
        said = tidy(statement.text).strip()
        sentence = next(sentences(said), "")
        if (statement.open and sentence == said) or _opens_the_working(statement, sentence, reply):
            continue
        sentence = _in_symbols(said if statement.listed else sentence)
        found = list(numerals(sentence)) or _leading_number_word(sentence)
        if len(found) == 1 and is_ruled_out(sentence, found[0]):
            continue
        if found:
            chosen = main_number(sentence, found, Clues(given=given), stated=True)
            if chosen is None or statement.listed or _is_no_answer(statement, sentence, chosen):
                return None
            before, words = sentence[: chosen.start], sentence[chosen.start : chosen.end]
            return statement.found(reply.text, decimal(chosen.value), words, before)
        if statement.enclosed or _NO_NUMBER.match(sentence) or declines(sentence):
            return None
    return _unmarked(reply, Clues(given=given))


def _is_no_answer(statement: Statement, sentence: str, chosen: Numeral) -> bool:
    """Whether a stated answer that holds a number is a refusal, or a formula in a box."""
    if statement.enclosed and re.match(r"!|[a-ehjnprux]\b", sentence[chosen.end :]):
        return True
    lead = sentence[: chosen.start]
    return bool(_NO_NUMBER.match(lead) and not re.search(r"\d", lead)) or (
        chosen.start > number_start(sentence) and (declines(lead) or _gives_up(sentence))
    )


def _opens_the_working(statement: Statement, sentence: str, reply: Scanned) -> bool:
    """Whether "Answer:" only begins the solution, as it does in many a worked example."""
    if statement.enclosed or not sentence:
        return False
    if sentence.endswith(("?", ":")):
        return True
    later = reply.text[statement.start : statement.end + LONGEST].partition(sentence[-20:])[2]
    if not any(map(str.isdigit, later)):
        return False
    if statement.listed:
        return statement.opens(reply.text) or bool(_SUMS_UP.search(later) or "=" in later)
    if sentence.lower().startswith(("1.", "step 1")) and re.search(
        r"\n\W{0,6}(?:2\.|Step 2)", later
    ):
        return True
    if statement.start >= 8 or re.search("(?i)explanation|解説|理由", later[:200]):
        return False
    if "=" in sentence:
        return "=" in later
    return all(found.start > number_start(sentence) for found in numerals(sentence))


def _unmarked(reply: Scanned, clues: Clues) -> Found | None:
    opening = next(sentences(tidy(reply.text[:LONGEST])), "")
    alone = len(reply.text) < len(opening) + 2
    number = exact_number(opening.lstrip("#> "))
    listing = _STEP_NUMBER.match(opening) and number == "1" and not alone
    if number is not None and not listing and not (reply.cut and alone):
        first = next(sentences(reply.text[:LONGEST]))
        return Found(number, "the reply is the answer" if alone else "opening", 0, len(first))
    start = max(0, len(reply.text) - LONGEST)
    text = tidy(reply.text[start:])
    if reply.cut or declines(text) or text.endswith("?") or _gives_up(text):
        return None
    ending = list(sentences(text))
    said = [each for each in ending if not _NOT_THE_ANSWER.match(each) and re.search(r"\w", each)]
    rule, whole = _answering_sentence(said or ending, text)
    sentence = _STEP_NUMBER.sub("", whole)
    found = list(numerals(sentence))
    if not found and len(ending) == 1 and len(in_words := list(numerals_in_words(text))) == 1:
        whole, sentence, found = text, text, in_words
    if len(found) > 1:
        clues.result = _last_result(said, sentence)
    if not found or not (chosen := main_number(sentence, found, clues, stated=False)):
        return None
    before = text[: text.rfind(whole) + len(whole) - len(sentence) + chosen.start]
    place = place_of(
        reply.text, start, len(reply.text), before, sentence[chosen.start : chosen.end]
    )
    return Found(decimal(chosen.value), rule, *place)


def _answering_sentence(said: list[str], text: str) -> tuple[str, str]:
    """The rule, and the sentence that gives the answer: the closing one, unless it only adds."""
    numbered = [i for i, each in enumerate(said) if _has_number(each)]
    if not numbered:
        return "closing sentence", ""
    last = numbered[-1]
    bold = [i for i in numbered if _bold_values(said[i])]
    items = len(said)
    while items and BULLET.match(said[items - 1]):
        items -= 1
    if len(said) - items > 1 and last >= items and not _concludes(said[last:]):
        # A list of like things: no item is the answer, but the line that leads to it may be.
        if items - 1 in numbered:
            return "the line before a list", said[items - 1]
        if bold != [last]:
            before = [i for i in bold if i < items]
            return "bold", said[before[-1]] if len(before) == 1 else ""
    if bold and not _concludes(said[bold[-1] + 1 : last + 1]):
        return "bold", said[bold[-1]]
    if numbered[0] == 0 < last and not CONCLUSION.match(said[last]):
        results = {f"= {decimal(value)}" for value in _bold_values(said[0])}
        if len(bold) == 1 and any(result in text.replace(",", "") for result in results):
            return "bold", said[0]
        if _EXPLAINS.match(said[1]) and not _concludes(said[1:]):
            return "opening", said[0]
    return "closing sentence", said[last] if last >= len(said) - _SENTENCES_TRIED else ""


def _has_number(sentence: str) -> bool:
    return any(numerals(_STEP_NUMBER.sub("", sentence)))


def _bold_values(sentence: str) -> set[Fraction]:
    """The numbers in bold, but for those of headings such as "**Step 2:**"."""
    if "**" not in sentence or _HEADING.match(sentence):
        return set()
    return {
        each.value
        for each in numerals(sentence)
        if is_bold(sentence, each)
        and not re.match(r"[^*]{0,40}(?::\*\*|\*\*:)", sentence[each.end :])
    }


def _concludes(later: list[str]) -> bool:
    """Whether some sentences work out or sum up a number."""
    return any(
        _CALCULATION.search(each) or (_SUMS_UP.search(each) and _has_number(each)) for each in later
    )


def _gives_up(text: str) -> bool:
    """Whether it says that it cannot answer, and does not go on to answer all the same."""
    if (at := gives_up_at(text)) is None:
        return False
    return not (_CALCULATION.search(text, at) or _GOES_ON_ANYWAY.search(text, at))


def _last_result(working: list[str], closing: str) -> Fraction | None:
    """The result of the last calculation. A closing sentence usually repeats it."""
    for sentence in reversed(working):
        if "=" in sentence and not sentence.endswith(closing):
            return next((each.value for each in numerals(sentence.rpartition("=")[2])), None)
    return None


def _in_symbols(sentence: str) -> str:
    """A calculation said in words, as "9 times 2, which is 18", written as "9 * 2 = 18"."""
    sentence = _OPERATOR_WORD.sub(" * ", sentence)
    return _COMES_TO.sub(r"\1 = ", sentence)


def _leading_number_word(sentence: str) -> list[Numeral]:
    return [found for found in numerals_in_words(sentence) if found.start <= number_start(sentence)]
