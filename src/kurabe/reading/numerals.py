"""Numbers as they are written: in digits, English words or kanji."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from fractions import Fraction
from math import prod

from msgspec import Struct

from kurabe.core.text import fold_width
from kurabe.reading.statements import LONGEST, without_latex_text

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
    (re.compile(r"(?<!\w)__?([^_\n]{1,80}+)__?(?!\w)"), r"**\1**"),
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
        "zero one two three four five six seven eight nine ten eleven twelve thirteen "  # noqa: SIM905
        "fourteen "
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
_OPERATOR = r"(?:[+×÷^/]|(?<!\*)\*(?!\*)|-|(?<![A-Za-z])x(?= ?[\d$(]))"
_FUNCTION = r"(?:sqrt|cbrt|log|ln|exp|(?:arc)?(?:sin|cos|tan)h?|binom|frac)"
_RELATION = r"(?:[±∓≤≥≠]|\+/?-|\\(?:pm|mp|[lg]eq?|[lg]t|neq?)(?![a-z]))"
_OPERATES_ON = re.compile(
    rf"[%)}}a-z]? ?{_OPERATOR} ?(?:[-$¥(\d\\√∛π]|(?:[a-z]|pi|{_FUNCTION})\b|(?<![*])\Z)"
    rf"|:\d|\^|\*\*\d"
    rf"| ?(?:[π√∛\u0305\u0307]|\\?(?:pi|{_FUNCTION})(?![a-z])|\\overline|時間半|{_RELATION})"
    r"|[iyz](?![\w-])|\(-?[a-z\d]\W|\}\{| ?[<>]=? ?[a-z]\b|の\d+乗|の平方根"
    r"| (?:squared|cubed|factorial|to the (?:power|\w+th)|plus or minus|times (?:the square|pi))\b"
)
_OPERATED_ON = re.compile(
    rf"(?:[\d%)}}π]|\b(?:[a-z]|pi)\b) ?{_OPERATOR}[ ($]{{0,4}}\Z|\d:\Z|[\^√∛][{{(]?\Z|\}}\{{\Z"
    rf"|(?<![a-z]){_FUNCTION}(?:_\w{{1,3}}|\d\d?|_?\{{\w{{1,3}}\}}|\[\d\])? ?[{{(\[]?\Z"
    rf"|(?<=[a-z])_\{{\Z"
    rf"|(?:{_RELATION}|\b[a-z] ?[<>]=?|plus or minus|(?:root|logarithm) of|power of|ルート) ?\Z"
)


class Numeral(Struct, frozen=True):
    """A number, and where in the text it stands."""

    value: Fraction
    start: int
    end: int


def tidy(text: str) -> str:
    """Replace full-width characters and LaTeX with the plain signs that `numerals` reads."""
    text = without_latex_text(fold_width(text))
    if text.isascii() and not re.search(r"[\\<'{^_]", text):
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
        return None if is_operand(text, found) else decimal(found.value)
    return None


def is_operand(sentence: str, found: Numeral) -> bool:
    """Whether it is only part of an expression, a bound, a range, a date or a time."""
    start, end = found.start, found.end
    if end < len(sentence) and sentence[start - 1 : start] == sentence[end] == "*":
        return False  # Markdown's italics.
    return bool(
        _OPERATES_ON.match(sentence, end)
        or _OPERATED_ON.search(sentence, max(0, start - 16), start)
    )
