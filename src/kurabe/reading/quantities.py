"""Which of a sentence's numbers it is about, and whether that is one number on its own."""

import re
from collections.abc import Callable, Container
from fractions import Fraction

from kurabe.reading.cues import is_negated
from kurabe.reading.numerals import Numeral, is_operand

_ASIDE = re.compile(r"\([^()]{0,200}+\)")
_EXPLANATION = re.compile(
    r",? (?:which|because|since)\b|, (?:as|where|so|and|with|using)\b(?! -?\$?[\d.]+\W*\Z)"
    r"|;(?! ?-?\d+\W*(?:;|\Z))| - (?=[A-Za-z])|—"
)
_HEDGE_WORDS = re.compile(
    r"(?:(?:about|approximately|around|roughly|exactly|just|only|still|indeed|therefore|thus|then"
    r"|simply|also|actually|a total of|equal to),? |約|およそ|合計|全部で"
    r"|[~=(*_`\"'$「『\[{:#> ])*+",
    re.IGNORECASE,
)
_SETTING = re.compile(
    r"\b(?:at|when|for|if|with|where|given|using|substituting) \$?[a-z]\w? ?= ?"
    r"-?[\d.]++(?! ?[-+*/×])"
    r"|\b[a-z] ?= ?-?[\d.]++\$? ?(?=の(?:とき|時|場合)|を代入|にお[いけ]|での)",
    re.IGNORECASE | re.ASCII,
)
_UNKNOWN = r"\$?\b[a-z](?:_?\{?\d\}?)? ?= ?"
_SOLUTIONS = re.compile(
    rf"{_UNKNOWN}(-?[\d./]++)\$?(?:,? (?:or|and) |[,;、] ?|または){_UNKNOWN}(?!\1)"
)
_ALTERNATIVE = re.compile(
    r"[%$*]{0,2}(?: [a-z]{1,12})?,? or (?:maybe |possibly )?[$*]{0,2}|%?,? to |[-~〜か]|または"
    r"|[^\W\d]{1,2}(?:か|または)| (?:hours?|feet|dollars) (?:and )?|時間| remainder |あまり|余り"
)
_IN_A_LIST = re.compile(r"[%°$*\"']{0,2}(?: ?[,;、] ?|,? (?:and|&) |と| )[$*\"']{0,2}")
_LIST_GOES_ON = re.compile(r"[%°$*\"')\]}\\]{0,4}(?: ?[,;、]| and | -?\d|です|\W*+\Z)")
_AND = re.compile(r"\W{0,2} [a-z]{1,20},? and \W{0,2}")
_INFERRED = re.compile(
    r"(?:[,;]|\band) (?:so(?! that)|therefore|thus|hence|leaving|giving|making|totall?ing"
    r"|resulting in|which (?:means|gives|makes|leaves))\b|\bfor a total of |ので|[、で]合計"
    r"|\bto (?:get|obtain|give) (?=\$?[\d.,]++\Z)"
)
_CIRCUMSTANCE = re.compile(
    r"(?:\b(?:in|after|for|per|over|on|at|during|within|across|among|from|with|by|into|the|all"
    r"|every|each|first|last|next|these|those|his|her|their|its|step|day|week|month|year|than"
    r"|(?<!total )(?<!profit )(?<!average )of|times|the (?:remaining|other|same|original))"
    r" |#)\Z",
    re.IGNORECASE,
)
_CIRCUMSTANCE_AFTER = re.compile(
    r"-[a-z]|(?:st|nd|rd|th)\b| \w+ (?:ago|from now|later)\b"
    r"|[^\W\d]{1,3}?(?:あたり|当たり|目|後|で[^すしあ]|の|を[^。]{1,8}(?:には|ため|のに|と、))"
)
_SUBORDINATE = re.compile(
    r"\b(?:which|that|who|because|since|if|when|while|after|before|until|assuming|given|including"
    r"|compared|[a-z]{3,}ing(?= \W*\Z)|(?:for|by|from|of|on) \w+ing"
    r"|to (?!(?:a|an|the|his|her|their)\b)[a-z]+)\b"
)
_FRONTED = re.compile(
    r"(?:\W*+(?:so|therefore|thus|hence),? )?\W*+"
    r"(?:if|when|after|since|because|to|given|assuming|with|at|in|for|by|out of|\w+ing)\b.*?, ",
    re.IGNORECASE,
)
_SUBJECT = re.compile(r"\W*+(?:(?:so|therefore|thus|hence|then),? )?\W*+", re.IGNORECASE)
_COMPLEMENT = re.compile(
    r"(?:\b(?:is|are|was|were|be|total of|totals?|equals?|costs?|gets?|gives(?: us)?)|[はが:]、?)"
    r"(?: (?:about|approximately|only|still))?[ *$]{0,3}\Z",
    re.IGNORECASE,
)


class Clues:
    """What the rest of a reply, and its question, say of a sentence's numbers."""

    def __init__(
        self, result: Fraction | None = None, given: Callable[[], Container[Fraction]] = tuple
    ) -> None:
        self.result = result
        """That of the last calculation, which a closing sentence usually repeats."""
        self.given = given
        """Lists the question's own numbers."""


def number_start(sentence: str) -> int:
    """Where a directly stated number would start, after at most a word like "about"."""
    lead = _HEDGE_WORDS.match(sentence)
    return lead.end() if lead else 0


def main_number(
    sentence: str, found: list[Numeral], clues: Clues, *, stated: bool
) -> Numeral | None:
    """The answer among a sentence's numbers. A `stated` one follows a marker such as "Answer:"."""
    if _SOLUTIONS.search(sentence):
        return None
    shown = sentence
    for beside in (_ASIDE, _SETTING):
        blanked = beside.sub(lambda part: " " * len(part[0]), shown)
        if outside := [each for each in found if blanked[each.end - 1] != " "]:
            found, shown = outside, blanked
    if "(" in shown and ")" not in shown and not stated:
        return None
    stated = stated and found[0].start <= number_start(sentence)
    if stated and (explanation := _EXPLANATION.search(shown, found[0].end)):
        shown = shown[: explanation.start()]
        found = [each for each in found if each.end <= len(shown)]
    if (equals := shown.rfind("=")) > found[0].start or (equals >= 0 and not stated):
        chosen = _result(sentence, found, equals, clues)
    else:
        held = [each for each in found if not is_ruled_out(sentence, each)]
        held = [each for each in held if _is_total(sentence, each)] or held
        chosen = (held[0] if stated else _spoken_of(sentence, held, clues)) if held else None
    if chosen is None or is_operand(sentence, chosen) or _is_one_of(sentence, chosen, found):
        return None
    return chosen


def is_bold(sentence: str, found: Numeral) -> bool:
    return sentence.count("**", 0, found.start) % 2 == 1 and "**" in sentence[found.end :]


def is_ruled_out(sentence: str, found: Numeral) -> bool:
    """Whether it is denied or only asked about."""
    before = sentence[max(0, found.start - 12) : found.start].lower().rstrip(" *")
    after = re.sub(r"\A[^\W\d]{1,2}?(?=では)", "", sentence[found.end : found.end + 40])
    return (
        before.endswith(("not", "n't", "instead of", "rather than"))
        or (not after.isascii() and is_negated(after, 0, 0))
        or after.startswith("?")
    )


def _result(sentence: str, found: list[Numeral], equals: int, clues: Clues) -> Numeral | None:
    """The result of a calculation, which stands after its last "=" or else before its only one."""
    after = [each for each in found if each.start > equals]
    if after and is_operand(sentence, after[0]):
        return found[0] if len(found) == len(after) + 1 and sentence.count("=") == 1 else None
    if len(after) > 1 and (
        re.search(r"\b(?:so|therefore|thus|or)\b|ので", sentence[after[0].end :])
        or any(is_bold(sentence, each) for each in after[1:])
    ):
        return _spoken_of(sentence, after, Clues(given=clues.given)) or after[-1]
    return after[0] if after else None


def _spoken_of(sentence: str, found: list[Numeral], clues: Clues) -> Numeral | None:
    """The number that a sentence is about: 45 in "3 shirts cost $45 in 2 shops".

    Each test in turn drops the numbers that fail it, unless all do. If two are left, so is doubt.
    """
    if len(found) == 1:
        return found[0]
    inferred = max((cue.end() for cue in _INFERRED.finditer(sentence, found[0].end)), default=0)
    fronted = _FRONTED.match(sentence)
    subject = _SUBJECT.match(sentence)
    given = clues.given()
    if len(found) == 2 and _AND.fullmatch(sentence, found[0].end, found[1].start):
        chosen = [each for each in found if is_bold(sentence, each) or each.value == clues.result]
        return chosen[0] if len(chosen) == 1 else None

    def near(pattern: re.Pattern[str], each: Numeral) -> bool:
        return bool(pattern.search(sentence, max(0, each.start - 30), each.start))

    tests: tuple[Callable[[Numeral], bool], ...] = (
        lambda each: is_bold(sentence, each),
        lambda each: each.start >= inferred,
        lambda each: each.value == clues.result,
        lambda each: not fronted or each.start >= fronted.end(),
        lambda each: (
            not (near(_CIRCUMSTANCE, each) or _CIRCUMSTANCE_AFTER.match(sentence, each.end))
        ),
        lambda each: each.value not in given,
        lambda each: not subject or each.start > subject.end(),
        lambda each: not _is_subordinate(sentence, found[0], each, near(_COMPLEMENT, each)),
        lambda each: near(_COMPLEMENT, each),
    )
    for test in tests:
        found = [each for each in found if test(each)] or found
        if len({each.value for each in found}) == 1:
            return found[-1]
    return None


def _is_subordinate(sentence: str, first: Numeral, later: Numeral, complement: bool) -> bool:
    """Whether a number is in a clause that hangs on the first: "5 weeks to save $150"."""
    between = sentence[first.end : later.start]
    clause = _SUBORDINATE.search(between)
    # In "the time for 2 men to dig it is 4 hours", the main verb comes after that clause.
    resumes = complement and not _COMPLEMENT.search(sentence, max(0, first.start - 30), first.start)
    return bool(clause) and not (resumes and re.search(r"(?<!that)(?<!which) is \W*\Z", between))


def _is_total(sentence: str, found: Numeral) -> bool:
    """Whether it is stated as a total, as in "5 cats and 3 dogs, for a total of 8"."""
    before = sentence[max(0, found.start - 20) : found.start]
    return before.endswith(("for a total of ", "making a total of ", "、合計", "で合計"))


def _is_one_of(sentence: str, chosen: Numeral, found: list[Numeral]) -> bool:
    """Whether it is not a single number, as in "5 or 6", "4, 9, 16" and "2 hours 30 minutes"."""
    for other in found:
        first, second = sorted((chosen, other), key=lambda each: each.start)
        if first.value in (second.value, second.value * 100, second.value / 100):
            continue
        gap = sentence[first.end : second.start]
        listed = _IN_A_LIST.fullmatch(gap) and _LIST_GOES_ON.match(sentence, second.end)
        bounds = gap == " and " and sentence.endswith("between ", 0, first.start)
        # "90 minutes or 1.5 hours" is one amount, said twice.
        unit = re.match(r" [a-z]+(?=,? or )", gap)
        restated = unit and not sentence.startswith(unit[0], second.end)
        if listed or bounds or (_ALTERNATIVE.fullmatch(gap) and not restated):
            return True
    return False
