"""Finding the formula that a reply gives as its answer, and writing plain notation as LaTeX."""

import re
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from kurabe.core.text import fold_width
from kurabe.reading.cues import declines
from kurabe.reading.numbers import read_number
from kurabe.reading.statements import LONGEST, Scanned, Statement, without_latex_text

_BOX = re.compile(r"\\(?:boxed|fbox)(?: ?\{| (?=\S))")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_MOST_BOXES = 12
_BETWEEN_ANSWERS = re.compile(
    r"(?:[\s$,、]|\\[()\[\],;]|\\q?quad|\\text\{ ?(?:and|or) ?\}|and|or|と|または|\b[a-z] ?=)*+"
)
_DELIMITED = re.compile(
    r"\$\$(.+?)\$\$|\\\[(.+?)\\\]|\\\((.+?)\\\)"
    # As Pandoc tells mathematics from two prices: no digit follows the closing sign.
    r"|(?<!\\)\$((?:\\.|[^$\\\n])+?)\$(?!\d)|(\\begin\{(\w+)\}.+?\\end\{\6\})",
    re.DOTALL,
)
_DISPLAYED = re.compile(r"\$\$.+?\$\$|\\\[.+?\\\]", re.DOTALL)
_FUNCTIONS = "sqrt|cbrt|arcsin|arccos|arctan|sin|cos|tan|sec|csc|cot|log|ln|exp"
_ATOM = (
    r"\\text\w{0,2} ?\{[^{}]*+\}|\\[A-Za-z]++|\\[^A-Za-z\s]|\$?\d++(?:[.,:]\d++)*+|\.\d++"
    rf"|(?<![A-Za-z'’])(?:{_FUNCTIONS}|pi|inf(?:inity)?|[A-Za-z](?![.'’][a-z]))(?![A-Za-z])"
    r"|(?<=[\d)^*/+])[a-z]{2,3}+(?![A-Za-z])(?<!st|nd|rd|th)|(?<![A-Za-z])[a-z]{2,3}+(?=[\^(])"
    r"|[-+*/^_=<>!%|()\[\]{}√∛∞°±×÷·⋅−≤≥≠≈∪²³½¼¾α-ω]"
)
_PLAIN_RUN = re.compile(rf"(?:{_ATOM})(?:,? ?(?:{_ATOM}))*+")
_SAYS = re.compile(
    r"(?:\b(?:is|are|was|be|equals?|to(?<=equal to)|to(?<=simplifies to)|to(?<=evaluates to)|gets?"
    r"|gives(?: us)?|obtain|becomes|is at|as(?<=written as))|[はが:]、?)"
    r"(?: (?:about|approximately|exactly|just|simply|then|therefore|also|still))?[ *:,]*\Z",
    re.IGNORECASE,
)
_ASIDE = re.compile(
    r"\b(?:when|if|where|since|because|assuming|provided|given)\b[^,]*\Z|, which\b", re.I
)
_DENIES = re.compile(r"(?:\bnot|n['’]t|instead of|rather than)(?: be| equal)?[ *]*\Z", re.I)
_JOINS = re.compile(r" ?(?:,? ?(?:and|or)|,|、|と|または) ?")
_STOP = re.compile(r"[。\n]|[.!?](?=\s|\Z)")
_PLEASANTRY = re.compile(r"(?i)\W*(?:i hope|let me know|note\b|check|verif|feel free|検算)")
_PROSE_AFTER = re.compile(r"(?:,? ?\(|[-,\[]|,? [aI])+\Z|(?<=\d) \([^-+*/^()]*\)?\Z")
_PROSE_BEFORE = re.compile(r"\A(?:[)\],] ?|[aI] (?=\d))+")
"""These belong to the words around a formula: an article, a dash, an aside."""
_MATHEMATICAL = re.compile(r"[\d\\∞α-ω½¼¾]|pi|inf|[A-Za-z] ?[-+*/^=]")
_EQUALS = re.compile(r"(?<![<>!])=|≈|\\approx")
_PREDICATE = re.compile(r"\b(?:is|are) ([A-Za-z]{3,20})\.?\Z")
_VERB_THEN_NUMBER = re.compile(r" (?!as |is )[a-z]{2,20}s(?: [a-z]{2,20}){0,2} (?=\$?\d)")
_ROUNDED = re.compile(r"((?:\A|=)(?:[^=A-Za-z]|\\(?:sqrt|pi|d?frac))+?)(?:≈|\\approx) ?-?[\d.]+\Z")
"""An exact value, and then its decimal."""
_NUMBER = re.compile(r"-?\$?\d[\d,]*(?:\.\d+)?%?")
_SIGNS = {
    **{"π": r"\pi ", "∞": r"\infty ", "°": r"^\circ ", "±": r"\pm ", "∪": r"\cup ", "−": "-"},
    **{"×": r"\times ", "÷": r"\div ", "·": r"\cdot ", "⋅": r"\cdot ", "≈": "=", "θ": r"\theta "},
    **{"≤": r"\le ", "≥": r"\ge ", "≠": r"\ne ", "²": "^2", "³": "^3", "∅": r"\emptyset "},
    **{"½": r"\frac{1}{2}", "¼": r"\frac{1}{4}", "¾": r"\frac{3}{4}"},
}
_REWRITES = [
    (re.compile(pattern), latex)
    for pattern, latex in (
        (r"\\approx", "="),
        (r"\*\*", "^"),
        (r"(?<=\d) ?(?:\\text\{ ?million\}|million)", r"\\times 10^6"),
        (r"<=", r"\\le "),
        (r">=", r"\\ge "),
        (r"(?<![\\A-Za-z])pi(?![A-Za-z])", r"\\pi "),
        (r"(?<![\\A-Za-z])inf(?:inity)?(?![A-Za-z])", r"\\infty "),
        (rf"(?<![\\A-Za-z{{])({_FUNCTIONS})(?![A-Za-z])", r"\\\1 "),
        (r"\\cbrt |∛", r"\\sqrt[3]"),
        (r"√(\d+(?:\.\d+)?|[A-Za-z]|\\pi)", r"\\sqrt{\1}"),
        (r"√", r"\\sqrt"),
        (r"\^(-\w|-?\d{2,}|-?\d+\.\d+)(?!\d)", r"^{\1}"),
        (r"\A(-?\d+) (\d+)/(\d+)\Z", r"\1\\frac{\2}{\3}"),
        (r"(?<![\d.^_])(\d+) ?/ ?(\d+) (?=\\pi|\\sqrt|[a-z])", r"\\frac{\1}{\2} "),
        (r"\A(-?[\d.]+)e([-+]?\d+)\Z", r"\1\\times 10^{\2}"),
        (r"\\pi *(?=\(|\\left\()", r"\\pi \\cdot "),  # Else it is parsed as a function.
        (r"(?<!\\)%", r"\\%"),
    )
]
_ARGUMENT = re.compile(r"(?:\\sqrt(?:\[3\])?|\^) ?\(")
_UNIT = re.compile(
    r"(?<=[\w})])(?:(?:\\?[ ,;]|~)*+\\(?:text\w{0,2}|mbox|mathrm) ?\{[^{}\d]*+\}"
    r"(?:\^\{?[23]\}?)?/?)++\Z"
    r"|(?<=\d)(?:(?: [a-z]{3,20}| ?[ckm]m| ?kg| ft| in| m)++(?:\^[23])?|[\u3040-\u9fff]{1,6})\Z"
)
_NOT_A_UNIT = re.compile(r"\b(?:[ap]\.?m|[a-z]*illion|thousand|hundred|or)\b|\{ ?[ie]\}|[万億千]")
_MAGNITUDE = re.compile(r"\d ?(?:thousand|[mb]illion|[万億千])")
_SPACING = re.compile(r"\\left|\\right|\\[,;! ]|\\displaystyle|\s|\.\Z|\\?\$")


class _Piece(NamedTuple):
    """A formula, and where in its sentence it stands."""

    text: str
    start: int
    end: int


def read_formula(reply: Scanned) -> str | None:
    """The answer as LaTeX: the last one boxed or stated, else the one that the reply ends on."""
    for statement in reply.statements:
        if statement.open:
            continue
        if _BOX.match(reply.text, statement.start):
            return as_latex(last_box(reply.text[: statement.end + LONGEST]) or "") or None
        if statement.enclosed:
            return _alone(statement.text) or as_latex(statement.text) or None
        if found := _stated(statement, reply):
            return found
    if reply.cut or declines(reply.text) or reply.text.endswith(("?", "？")):
        return None
    if _BOX.search(reply.text):
        return as_latex(last_box(reply.text) or "") or None
    closing = [each for each in _sentences(reply.text[-LONGEST:]) if not _PLEASANTRY.match(each)]
    if not closing:
        return None
    if found := _in_sentence(closing[-1], reply):
        return found
    return _alone(closing[-1]) if len(closing) == 1 else None


def last_box(text: str) -> str | None:
    """What the last box holds. Boxes with only a comma or "and" between them are one list."""
    boxes = [box for start in deque(_BOX.finditer(text), _MOST_BOXES) if (box := _box(text, start))]
    boxes = [box for box in boxes if box.text and not _BOX.search(box.text)]
    listed = boxes[-1:]
    for box in reversed(boxes[:-1]):
        between = text[box.end : listed[0].start]
        if "\n\n" in between or not _BETWEEN_ANSWERS.fullmatch(between):
            break
        listed.insert(0, box)
    return ", ".join(dict.fromkeys(box.text for box in listed)) or None


def as_latex(text: str) -> str:
    r"""A formula without its delimiters, and with `sqrt(2)`, `π` or `6 3/4` as LaTeX has them."""
    text = fold_width(text).strip().removesuffix(".").removesuffix("。")
    if len(text) > LONGEST:
        return text[: LONGEST + 1]
    text = _DELIMITED.sub(lambda found: next(filter(None, found.groups())), text)
    text = re.sub(r"(?<!\\)(?:\$|\\[()\[\]])", "", text).strip().removeprefix("=")
    text = _ROUNDED.sub(r"\1", text).translate(str.maketrans(_SIGNS))
    for pattern, latex in _REWRITES:
        text = pattern.sub(latex, text)
    while opening := _ARGUMENT.search(text):
        start = opening.end()
        end = _closing(text, start)
        text = f"{text[: start - 1].rstrip()}{{{text[start:end]}}}{text[end + 1 :]}"
    return " ".join(text.split()).rstrip(" ,.")


def without_unit(latex: str) -> str:
    r"""A formula without a unit at its end, as in `5\text{ cm}^2` or `5 cm`. `5m` has none."""
    unit = _UNIT.search(latex)
    if not unit or _NOT_A_UNIT.search(unit[0]):
        return latex
    return latex[: unit.start()]


def plain_form(latex: str) -> str:
    """A formula without what only changes its look. Words lose their case, but letters do not."""
    text = _SPACING.sub("", without_latex_text(latex)).rstrip(".")
    text = re.sub(r"\\[dt]frac", r"\\frac", text)
    return text.casefold() if re.fullmatch(r"[^\W\d]{3,}", text) else text


def _box(text: str, opening: re.Match[str]) -> _Piece | None:
    start = opening.end()
    if not opening[0].endswith("{"):  # As in `$\boxed 7$`.
        inside = re.split(r"[$\s]", text[start : start + 40], maxsplit=1)[0]
        return _Piece(inside, opening.start(), start + len(inside))
    depth = 1
    for brace in _BRACE.finditer(text, start, start + 100 * LONGEST):
        depth += (brace[0] == "{") - (brace[0] == "}")
        if not depth:
            return _Piece(text[start : brace.start()].strip(), opening.start(), brace.end())
    return None


def _closing(text: str, start: int) -> int:
    depth = 1
    for index in range(start, len(text)):
        depth += (text[index] == "(") - (text[index] == ")")
        if not depth:
            return index
    return len(text)


def _stated(statement: Statement, reply: Scanned) -> str | None:
    """The formula after "Answer:", unless that only opens the working."""
    later = reply.text[statement.end :]
    if _BOX.search(later) or _BOX.search(statement.text):
        return as_latex(last_box(reply.text) or "") or None
    display = _DISPLAYED.search(reply.text, statement.start, statement.end + LONGEST)
    if display and display.start() <= statement.end - len(statement.text):
        return as_latex(display[0]) or None
    if option := re.match(r"\**(\([A-E]\))(?!\S*[-+=^])", statement.text):
        return rf"\text{{{option[1]}}}"
    said = _sentences(statement.text)
    opens = statement.start < 8 and (len(said) > 1 or "=" in later)
    pieces = _pieces(said[0]) if said else []
    leads = pieces and pieces[0].start <= 2 and not (opens and "=" in pieces[0].text)
    if leads and not re.match(r" ?\([^()]*\) ?[-+*/=]| \w+ [-+*/=]", said[0][pieces[0].end :]):
        return _alone(said[0], whole=False) or _listed(said[0], pieces, 0)
    if opens or not said:
        return None
    return _in_sentence(said[0], Scanned(said[0], False, [])) or _alone(said[0])


def _alone(text: str, *, whole: bool = True) -> str | None:
    """A short answer in words, such as "even" or "4:30 p.m.", as LaTeX text."""
    text = text.strip("*` .。")
    clock = re.fullmatch(r"(?i)\d{1,2}:\d\d ?[ap]\.?m", text)
    words = whole and re.fullmatch(r"[^\W\d_]{2,20}(?: [^\W\d_]{2,20})?", text)
    if words and _PLAIN_RUN.fullmatch(text):
        return None
    number = words and read_number(Scanned(text, False, []))
    return number or (rf"\text{{{text}}}" if clock or words else None)


def _sentences(text: str) -> list[str]:
    """A text's sentences. A formula ends one only if it holds the full stop."""
    text = re.sub(r"\*\*(?![\d(])|(?<![\w)])\*\*|`", "", fold_width(text))
    text = re.sub(r"(?<!\d)(\d+)分の(\d+)", r"\2/\1", text)
    masked = _DELIMITED.sub(_mask, text)
    masked = re.sub(
        r"(?i)(?<=\b[ap]\.m)\.(?= [a-z])|(?<=:)\n++(?=#)", lambda m: " " * len(m[0]), masked
    )
    ends = [stop.end() for stop in _STOP.finditer(masked)]
    parts = (text[a:b].strip() for a, b in zip([0, *ends], [*ends, len(text)], strict=True))
    return [part for part in parts if re.search(r"[\w∞√]", part)]


def _mask(formula: re.Match[str]) -> str:
    ends_sentence = next(filter(None, formula.groups())).rstrip().endswith(".")
    return "#" * (len(formula[0]) - 1) + ("\n" if ends_sentence else "#")


def _pieces(sentence: str) -> list[_Piece]:
    """The formulas in a sentence, whether delimited or in plain notation."""
    pieces: list[_Piece] = []
    at = 0
    for found in _DELIMITED.finditer(sentence):
        pieces += _plain_pieces(sentence, at, found.start())
        pieces.append(_Piece(next(filter(None, found.groups())).strip(), *found.span()))
        at = found.end()
    return pieces + list(_plain_pieces(sentence, at, len(sentence)))


def _plain_pieces(sentence: str, start: int, end: int) -> Iterator[_Piece]:
    for run in _PLAIN_RUN.finditer(sentence, start, end):
        whole = _PROSE_AFTER.sub("", run[0][:LONGEST])
        text, stop = _PROSE_BEFORE.sub("", whole), run.start() + len(whole)
        said = len(sentence) <= len(text) + 1 or _says(sentence, run.start())
        letter = said and text.isalpha() and not sentence[stop:].strip(". ")
        hyphenated = text[:1].isalpha() and re.match(r"-[A-Za-z]{2}", sentence[stop:])  # y-axis
        if (letter or _MATHEMATICAL.search(text)) and not hyphenated:
            yield _Piece(text, stop - len(text), stop)


def _says(sentence: str, at: int) -> bool:
    """Whether a word such as "is" comes just before a place."""
    return bool(_SAYS.search(sentence, max(0, at - 40), at))


def _in_sentence(sentence: str, reply: Scanned) -> str | None:
    """The formula that a sentence asserts: the last one after "is" or "=" in its main clause."""
    pieces = _pieces(sentence)
    held = [n for n, piece in enumerate(pieces) if not _DENIES.search(sentence, 0, piece.start)]
    asserted = [
        n for n in held if _says(sentence, pieces[n].start) or _EQUALS.search(pieces[n].text)
    ]
    main = [n for n in asserted if not _ASIDE.search(sentence, 0, pieces[n].start)]
    if main and not _says(sentence, pieces[main[-1]].start):
        # In "the line y = 2x passes through 10 points", the equation is only the subject.
        verb = _VERB_THEN_NUMBER.match(sentence, pieces[main[-1]].end)
        main = [n for n in held if verb and pieces[n].start == verb.end()] or main
    word = _PREDICATE.search(sentence)
    if word and not main and not _PLAIN_RUN.fullmatch(word[1]):
        return _alone(word[1])
    if not held:
        return None
    if not asserted and len(pieces) > 1 and all(_NUMBER.fullmatch(each.text) for each in pieces):
        return read_number(reply)
    return _listed(sentence, pieces, (main or asserted or held)[-1])


def _listed(sentence: str, pieces: list[_Piece], index: int) -> str | None:
    """A formula with those that "and", "or" or a comma join to it."""

    def joined(left: int) -> bool:
        first, second = pieces[left : left + 2]
        alike = ("=" in first.text) >= ("=" in second.text)
        return alike and bool(_JOINS.fullmatch(sentence, first.end, second.start))

    if _NUMBER.fullmatch(pieces[index].text) and _MAGNITUDE.match(sentence, pieces[index].end - 1):
        return read_number(Scanned(sentence[pieces[index].start :], False, []))
    first = last = index
    while last + 1 < len(pieces) and joined(last):
        last += 1
    while first and joined(first - 1) and "=" in pieces[first].text:
        first -= 1
    return ", ".join(as_latex(piece.text) for piece in pieces[first : last + 1]) or None
