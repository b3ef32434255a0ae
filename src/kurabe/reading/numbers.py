"""Reading the number that a reply gives as its answer, in digits, English words or kanji."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from fractions import Fraction
from math import prod

from msgspec import Struct

from kurabe.core.text import fold_width
from kurabe.reading.cues import declines, is_negated
from kurabe.reading.statements import LONGEST, Scanned, Statement, sentences, without_latex_text

MAX_DIGITS = 200
PLACES = 16
"""Where a fraction that has no exact decimal, such as 1/3, is rounded."""

_TIDYING: tuple[tuple[re.Pattern[str], str | Callable[[re.Match[str]], str]], ...] = (
    (re.compile(r"<<[^<>\n]{0,200}+>>|\\[()\[\]!]|\\left|\\right"), ""),
    (re.compile(r"(?<=\d)(?:\{,\}|\\,|[\u00a0\u2009\u202f'])(?=\d{3}(?!\d))"), ","),
    (re.compile(r"\\[dt]?frac ?(?:\{ ?(-?[\d.,]{1,40}+) ?\} ?\{ ?([\d.,]{1,40}+) ?\})"), r" \1/\2"),
    (re.compile(r"\\[dt]?frac ?(\d)(\d)"), r" \1/\2"),
    (re.compile(r"\\times|\\cdot"), "×"),
    (re.compile(r"\\div"), "÷"),
    (re.compile(r"\\approx|[≈≒]"), "="),
    (re.compile(r"\\(?=[$%])"), ""),
    (re.compile(r"\\[,; ]|\^\{?\\circ\}?"), " "),
    (re.compile(r"(?:(?<=[a-z]{2})|(?<= m))\^\{?[23]\}?"), ""),
    (re.compile(r"(?<=\d)[⁻⁰¹²³⁴-⁹]++"), lambda up: "^" + unicodedata.normalize("NFKC", up[0])),
    (re.compile(r"[−‐‑‒–﹣]"), "-"),
    (re.compile("⁄"), "/"),
    (re.compile(r"(?<=-) (?=\d++/)"), ""),
)
_VULGAR = "¼-¾⅐-⅞"
_CURRENCY = r"(?:(?:US|[ACR])?[$¥€£₹₩] ?)"
_DIGITS = (
    r"(?:[1-9][0-9]{0,2}(?:(?:,[0-9]{2}){0,8}(?:,[0-9]{3})++(?:\.[0-9]++)?"
    r"|(?: [0-9]{3})++(?![/-])(?:\.[0-9]++)?|(?:\.[0-9]{3})++,[0-9]++|(?:\.[0-9]{3}){2,}+)(?![0-9])"
    r"|0,[0-9]++|[0-9]++(?:\.[0-9]++|,[0-9]{1,2}+(?![0-9]|,[0-9]))?|\.[0-9]++)"
)
_SMALL_UNITS = {"十": 10, "百": 100, "千": 1000}
_LARGE_UNITS = {"万": 10**4, "億": 10**8, "兆": 10**12}
_KANJI_DIGITS = str.maketrans("〇零一二三四五六七八九", "00123456789")
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_SCALES |= {"trillion": 10**12}
_MONEY_SCALES = {"k": 10**3, "m": 10**6, "mn": 10**6, "b": 10**9, "bn": 10**9}
_NUMERAL = re.compile(
    rf"(?=[-+▲△マmMnN$¥€£₹₩0-9.{_VULGAR}])"
    r"(?P<minus>(?<![0-9A-Za-z)%-])-|[▲△]|マイナス|\b(?i:negative) |(?<!\d )\b(?i:minus) )?"
    rf"(?P<currency>{_CURRENCY})?(?P<inner>(?<=[$¥€£])-)?(?<![0-9A-Za-z_.])"
    rf"(?:(?P<under>[0-9]++)分の(?P<over>[0-9]++)"
    rf"|(?:(?P<whole>[0-9]++)(?: {{1,2}}| and |と))?(?P<top>{_DIGITS}) ?/ ?(?P<bottom>{_DIGITS})"
    rf"|(?P<units>[0-9]*+) ?(?P<vulgar>[{_VULGAR}])"
    rf"|(?P<japanese>(?:{_DIGITS} ?[十百千万億兆]{{1,2}}+){{1,12}}+{_DIGITS}?)"
    rf"|(?P<plain>{_DIGITS})"
    r"(?:(?:[eE]| ?[x×*] ?10\^\{?)(?P<power>[-+]?[0-9]{1,2}+)\}?(?![0-9]))?)"
    rf"(?(currency)(?:(?P<short>(?i:{'|'.join(_MONEY_SCALES)}))(?![A-Za-z]))?)"
)
_AND_A_HALF = re.compile(r" and (?:a|one)[ -]half\b")
_SCALED = re.compile(
    rf"(?: (?P<digits>{_DIGITS}))?(?P<scales>(?: (?i:{'|'.join(_SCALES)})(?![A-Za-z])){{1,3}})"
)
_JAPANESE_PART = re.compile(r"[0-9.,]+|[十百千万億兆]")
_KANJI_NUMERAL = re.compile(
    r"(マイナス)?([〇零一二三四五六七八九十百千万億兆]{1,30}+)(?![緒般部方応体分])"
)
_WORDS = dict(
    zip(
        "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "  # noqa: SIM905
        "fifteen sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy "
        "eighty ninety".split(),
        [*range(20), *range(20, 100, 10)],
        strict=True,
    )
)
_WORD = rf"(?:{'|'.join(_WORDS)})\b"
_SPELT = re.compile(
    rf"\b(minus |negative )?({_WORD}(?:[ -](?:{_WORD}|(?:{'|'.join(_SCALES)})(?: and(?= {_WORD}))?)"
    rf"){{0,12}}+)(?: point((?: (?:{'|'.join(list(_WORDS)[:10])})\b){{1,20}}+))?+"
    r"(?![ -](?:half|third|quarter|fourth|fifth|of\b))",
    re.IGNORECASE | re.ASCII,
)
_PLAIN = re.compile(r"0|-?[1-9][0-9]{0,99}")
_MARKS = " \t\r\n*_`\"'「」『』[]{}:"
_UNIT = re.compile(r" ?(?:%|°[CF]?|[$€£¥]|(?![xyn]\Z)[^\W\d]{1,12}+[²³]?(?:/[a-z]{1,4})?)?")
_ASIDE = re.compile(r"\([^()]{0,200}+\)")
_EXPLANATION = re.compile(
    r",? (?:which|because|since)\b|, (?:as|where|so|and|with|using)\b|;| - (?=[A-Za-z])|—"
)
_HEDGE_WORDS = re.compile(
    r"(?:(?:about|approximately|around|roughly|exactly|just|only|still|indeed|therefore|thus|then"
    r"|simply|also|actually|a total of|equal to),? |約|およそ|合計|全部で|[~=(*_`\"'$「『\[{: ])*+",
    re.IGNORECASE,
)
_OPERATOR = r"(?:[+×÷^/]|(?<!\*)\*(?!\*)|-|(?<![A-Za-z])x(?= ?[\d$(]))"
_OPERATES_ON = re.compile(
    rf"[%)a-z]? ?{_OPERATOR} ?(?:[-$¥(\d\\]|[a-z]\b|\Z)|:\d"
    r"| ?(?:[π√\u0305\u0307]|\\?(?:pi|sqrt)\b|\\overline|時間半)"
)
_OPERATED_ON = re.compile(
    rf"(?:[\d%)]|\b[a-z]\b) ?{_OPERATOR}[ ($]{{0,4}}\Z|\d:\Z|(?:[\^√]|sqrt)[{{(]?\Z"
)
_ALTERNATIVE = re.compile(
    r"%?,? (?:or|to) |[-~〜か]|または|[^\W\d]{1,2}(?:か|または)"
    r"| (?:hours?|feet|dollars) (?:and )?|時間| remainder |あまり|余り"
)
_OPERATOR_WORD = re.compile(r"(?<=\d) (?:plus|minus|times|(?:multiplied|divided) by) (?=\$?\d)")
_COMES_TO = re.compile(
    r"( [-+*x×÷/] \$?\d[\d,.]{0,30}?),? (?:or|(?:which )?(?:is|equals|gives|makes)) (?=[-$\d])"
)
_CIRCUMSTANCE = re.compile(
    r"(?:\b(?:in|after|for|per|over|on|at|during|within|across|among|from|with|by|into|the|all"
    r"|every|each|first|last|next|these|those|step|day|week|month|year|(?<!total )of|than|times) "
    r"|#)\Z",
    re.IGNORECASE,
)
_CIRCUMSTANCE_AFTER = re.compile(
    r"-[a-z]|(?:st|nd|rd|th)\b|[^\W\d]{1,3}?(?:あたり|当たり|目|後に|で[^すし])"
)
_COMPLEMENT = re.compile(
    r"(?:\b(?:is|are|was|were|be|total of|totals?|equals?|costs?|gets?|gives(?: us)?)|[はが:]、?)"
    r"(?: (?:about|approximately|only|still))?[ *]{0,3}\Z",
    re.IGNORECASE,
)
_NO_NUMBER = re.compile(r"\W*+(?:none|unknown|n/a|undefined|not |no solution|不明|なし)", re.I)
_NOT_THE_ANSWER = re.compile(
    r"\W*+(?:note|check(?:ed|ing)?|verif\w+|confidence|explanation|let me know|i hope|検算|注)\b"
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


class Numeral(Struct, frozen=True):
    """A number, and where in the text it stands."""

    value: Fraction
    start: int
    end: int


def tidy(text: str) -> str:
    """Replace full-width characters and LaTeX with the plain signs that `numerals` reads."""
    text = without_latex_text(fold_width(text))
    if text.isascii() and not re.search(r"[\\<'{^]", text):
        return text
    for pattern, plain in _TIDYING:
        text = pattern.sub(plain, text)
    return text


def numerals(text: str) -> Iterator[Numeral]:
    """The numbers written with digits in a `tidy` text."""
    end = 0
    while found := _NUMERAL.search(text, end):
        end = found.end()
        if end - found.start() <= MAX_DIGITS and (value := _value(found)) is not None:
            value, end = _continued(text, value, end)
            yield Numeral(-value if found["minus"] or found["inner"] else value, found.start(), end)


def numerals_in_words(text: str) -> Iterator[Numeral]:
    """The numbers written in English words or in kanji."""
    for found in _SPELT.finditer(text):
        places = "".join(str(_WORDS[word]) for word in (found[3] or "zero").lower().split())
        value, end = _continued(text, _in_words(found[2]) + Fraction(f"0.{places}"), found.end())
        yield Numeral(-value if found[1] else value, found.start(), end)
    for found in _KANJI_NUMERAL.finditer(text):
        value = _in_japanese(found[2].translate(_KANJI_DIGITS))
        yield Numeral(-value if found[1] else value, *found.span())


def decimal(value: Fraction) -> str:
    """The shortest decimal string, with no exponent, so that equal numbers are equal strings."""
    if value.denominator == 1:
        return str(value.numerator)
    places = value.denominator.bit_length()
    if 10**places % value.denominator:
        places = PLACES
    whole, part = divmod(round(abs(value) * 10**places), 10**places)
    digits = f"{whole}.{part:0{places}}".rstrip("0").rstrip(".")
    return f"-{digits}" if value < 0 and digits != "0" else digits


def _value(found: re.Match[str]) -> Fraction | None:
    if found["plain"]:
        value = _digits(found["plain"])
        if found["power"]:
            value *= Fraction(10) ** int(found["power"])
    elif found["japanese"]:
        value = _in_japanese(found["japanese"])
    elif found["vulgar"]:
        part = Fraction(unicodedata.numeric(found["vulgar"])).limit_denominator(10)
        value = int(found["units"] or 0) + part
    elif bottom := _digits(found["bottom"] or found["under"]):
        value = int(found["whole"] or 0) + _digits(found["top"] or found["over"]) / bottom
    else:
        return None
    return value * _MONEY_SCALES.get((found["short"] or "").lower(), 1)


def _continued(text: str, value: Fraction, end: int) -> tuple[Fraction, int]:
    """Extend a number by the words that continue it: "2 and a half", "2 million 500 thousand"."""
    if half := _AND_A_HALF.match(text, end):
        value, end = value + Fraction(1, 2), half.end()
    above = 0
    while group := _SCALED.match(text, end, end + MAX_DIGITS):
        scale = prod(_SCALES.get(word, 1) for word in group["scales"].lower().split())
        if not (above or group["digits"]):
            value *= scale
        elif group["digits"] and scale < above:
            value += _digits(group["digits"]) * scale
        else:
            break
        above, end = scale, group.end()
    return value, end


def _digits(written: str) -> Fraction:
    if written.isdigit():
        return Fraction(int(written))
    head, comma, tail = written.rpartition(",")
    if comma and "." not in tail and (len(tail) != 3 or "." in head or head == "0"):
        return Fraction(f"{head.replace('.', '')}.{tail}")
    if written.count(".") > 1:
        written = written.replace(".", "")
    return Fraction(written.replace(",", "").replace(" ", ""))


def _in_japanese(written: str) -> Fraction:
    total = group = Fraction(0)
    pending: Fraction | None = None
    for part in _JAPANESE_PART.findall(written.replace(" ", "")):
        if part in _SMALL_UNITS:
            group += (1 if pending is None else pending) * _SMALL_UNITS[part]
        elif part in _LARGE_UNITS:
            ones = group + (pending or 0) if group or pending is not None else 1
            total, group = total + ones * _LARGE_UNITS[part], Fraction(0)
        pending = _digits(part) if part[-1].isascii() else None
    return total + group + (pending or 0)


def _in_words(written: str) -> Fraction:
    total = group = 0
    for word in re.split("[ -]", written.lower()):
        if word == "hundred":
            group *= 100
        elif word in _SCALES:
            total, group = total + group * _SCALES[word], 0
        else:
            group += _WORDS.get(word, 0)
    return Fraction(total + group)


def exact_number(written: str) -> str | None:
    """The decimal string of a text that is one number, with at most a currency or unit."""
    if _PLAIN.fullmatch(written):
        return written
    if len(written) > LONGEST:
        return None
    text = tidy(written).strip(_MARKS + "+").rstrip(".。").rstrip(_MARKS + "$")
    found = next(numerals(text), None)
    if found and found.start == 0 and _UNIT.fullmatch(text, found.end):
        return None if _is_operand(text, found) else decimal(found.value)
    return None


def read_number(reply: Scanned) -> str | None:
    """The answer as a decimal string: the last one stated, else the one that the reply ends on."""
    afterthought = _PUT_RIGHT.search(reply.text, max(0, len(reply.text) - 120))
    if afterthought and not reply.cut and (number := exact_number(afterthought[1])):
        return number
    for statement in reply.statements:
        if _PLAIN.fullmatch(statement.text) and not statement.open:
            return statement.text
        said = tidy(statement.text).strip()
        sentence = next(sentences(said), "")
        if (statement.open and sentence == said) or _opens_the_working(statement, sentence, reply):
            continue
        sentence = _in_symbols(sentence)
        found = list(numerals(sentence)) or _leading_number_word(sentence)
        if len(found) == 1 and _ruled_out(sentence, found[0]):
            continue
        if found:
            return _chosen(sentence, found, stated=True)
        if statement.enclosed or _NO_NUMBER.match(sentence) or declines(sentence):
            return None
    return _unmarked(reply)


def _opens_the_working(statement: Statement, sentence: str, reply: Scanned) -> bool:
    """Whether "Answer:" only begins the solution, as it does in many a worked example."""
    if statement.enclosed or not sentence:
        return False
    if sentence.endswith(("?", ":")):
        return True
    later = reply.text[statement.start : statement.end + LONGEST].partition(sentence[-20:])[2]
    if not any(map(str.isdigit, later)):
        return False
    if sentence.lower().startswith(("1.", "step 1")) and re.search(
        r"\n\W{0,6}(?:2\.|Step 2)", later
    ):
        return True
    if statement.start >= 8 or re.search("(?i)explanation|解説|理由", later[:200]):
        return False
    if "=" in sentence:
        return "=" in later
    return all(found.start > _number_start(sentence) for found in numerals(sentence))


def _unmarked(reply: Scanned) -> str | None:
    opening = next(sentences(tidy(reply.text[:LONGEST])), "")
    alone = len(reply.text) < len(opening) + 2
    number = exact_number(opening)
    listing = _STEP_NUMBER.match(opening) and number == "1" and not alone
    if number is not None and not listing and not (reply.cut and alone):
        return number
    if reply.cut or declines(reply.text) or reply.text.endswith(("?", "？")):
        return None
    ending = list(sentences(tidy(reply.text[-LONGEST:])))
    closing = [
        each for each in ending if not _NOT_THE_ANSWER.match(each) and re.search(r"\w", each)
    ]
    for sentence in reversed(closing[-_SENTENCES_TRIED:] or ending):
        sentence = _STEP_NUMBER.sub("", sentence)
        if found := list(numerals(sentence)):
            result = _last_result(closing, sentence) if len(found) > 1 else None
            return _chosen(sentence, found, stated=False, result=result)
    if len(ending) == 1 and len(found := list(numerals_in_words(ending[0]))) == 1:
        return _chosen(ending[0], found, stated=False)
    return None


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


def _number_start(sentence: str) -> int:
    """Where a directly stated number would start, after at most a word like "about"."""
    lead = _HEDGE_WORDS.match(sentence)
    return lead.end() if lead else 0


def _leading_number_word(sentence: str) -> list[Numeral]:
    return [
        found for found in numerals_in_words(sentence) if found.start <= _number_start(sentence)
    ]


def _chosen(
    sentence: str, found: list[Numeral], *, stated: bool, result: Fraction | None = None
) -> str | None:
    """Pick the answer from among a sentence's numbers."""
    shown = _ASIDE.sub(lambda aside: " " * len(aside[0]), sentence)
    if outside := [each for each in found if shown[each.end - 1] != " "]:
        found = outside
    else:
        shown = sentence
    if "(" in shown and ")" not in shown and not stated:
        return None
    stated = stated and found[0].start <= _number_start(sentence)
    if stated and (explanation := _EXPLANATION.search(shown, found[0].end)):
        shown = shown[: explanation.start()]
        found = [each for each in found if each.end <= len(shown)]
    if (equals := shown.rfind("=")) > found[0].start or (equals >= 0 and not stated):
        chosen = _result(sentence, found, equals)
    else:
        held = [each for each in found if not _ruled_out(sentence, each)]
        held = [each for each in held if _is_total(sentence, each)] or held
        chosen = (held[0] if stated else _main_number(sentence, held, result)) if held else None
    if chosen is None or _is_operand(sentence, chosen) or _is_hedged(sentence, chosen, found):
        return None
    return decimal(chosen.value)


def _result(sentence: str, found: list[Numeral], equals: int) -> Numeral | None:
    """The result of a calculation, which stands after its last "=" or else before its only one."""
    after = [each for each in found if each.start > equals]
    if after and _is_operand(sentence, after[0]):
        return found[0] if len(found) == len(after) + 1 and sentence.count("=") == 1 else None
    if len(after) > 1 and re.search(r"\b(?:so|therefore|thus|or)\b|ので", sentence[after[0].end :]):
        return _main_number(sentence, after)
    return after[0] if after else None


def _main_number(sentence: str, found: list[Numeral], result: Fraction | None = None) -> Numeral:
    """The number that a sentence is about: 45 in "3 shirts cost $45 in 2 shops"."""
    if len(found) == 1:
        return found[0]

    def weight(each: Numeral) -> tuple[int, ...]:
        before = max(0, each.start - 30)
        return (
            sentence.count("**", 0, each.start) % 2 == 1,
            each.value == result,
            not re.search(r", which|because|since", sentence[found[0].end : each.start]),
            not _CIRCUMSTANCE.search(sentence, before, each.start)
            and not _CIRCUMSTANCE_AFTER.match(sentence, each.end),
            bool(_COMPLEMENT.search(sentence, before, each.start)),
            each.start,
        )

    return max(found, key=weight)


def _is_total(sentence: str, found: Numeral) -> bool:
    """Whether it is stated as a total, as in "5 cats and 3 dogs, for a total of 8"."""
    before = sentence[max(0, found.start - 20) : found.start]
    return before.endswith(("for a total of ", "making a total of ", "、合計", "で合計"))


def _ruled_out(sentence: str, found: Numeral) -> bool:
    before = sentence[max(0, found.start - 12) : found.start].lower().rstrip(" *")
    after = re.sub(r"\A[^\W\d]{1,2}?(?=では)", "", sentence[found.end : found.end + 40])
    return (
        before.endswith(("not", "n't", "instead of", "rather than"))
        or (not after.isascii() and is_negated(after, 0, 0))
        or after.startswith("?")
    )


def _is_operand(sentence: str, found: Numeral) -> bool:
    """Whether it is part of an unfinished calculation, a range, a date or a time."""
    return bool(
        _OPERATES_ON.match(sentence, found.end)
        or _OPERATED_ON.search(sentence, max(0, found.start - 10), found.start)
    )


def _is_hedged(sentence: str, chosen: Numeral, found: list[Numeral]) -> bool:
    """Whether it is not a single number, as in "5 or 6" and "2 hours 30 minutes"."""
    for other in found:
        first, second = sorted((chosen, other), key=lambda each: each.start)
        same = first.value in (second.value, second.value * 100, second.value / 100)
        gap = sentence[first.end : second.start]
        listed = gap == ", " and len(sentence) - second.end < 2
        bounds = gap == " and " and sentence.endswith("between ", 0, first.start)
        if not same and (listed or bounds or _ALTERNATIVE.fullmatch(gap)):
            return True
    return False
