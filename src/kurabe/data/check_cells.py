"""Reading the values of checks, including lists that were typed as one text.

A list that is mistaken for one long phrase never matches, so `must_not_include` would pass every
reply. Clear lists are split. Any other text is one phrase, unless that is too great a risk.
"""

import re
from enum import IntEnum
from typing import Any

from kurabe.core.errors import KurabeError
from kurabe.core.text import as_text, fold_width, shorten
from kurabe.data.cells import structured

_PHRASE_CHECKS = ("must_include", "must_include_all", "must_not_include")
_PATTERN_CHECKS = ("must_match", "must_not_match")
_BRACKETED = re.compile(r"[\[［]([^\[\]［］]*)[\]］]")
_QUOTED = re.compile(
    r"""["“”„][^"“”]{0,300}+["“”]|['‘’].{0,300}?['’](?!\w)|[「『【][^「」『』【】]{0,300}+[」』】]"""
)
_CURLY_QUOTED = re.compile(r"[“”„][^“”]+[“”]|‘[^‘]+’")
_BULLET = re.compile(r"\A(?:[-*•] |・|\d{1,2}[.)] )")
_SEPARATOR = r"[,;、，；､|｜•\t\n]|(?<= )/ |(?<![ァ-ー])・|・(?![ァ-ー])"
"""Between katakana, as in ジョン・スミス, the dot is part of a name."""
_KEPT_WHOLE = (
    r"(?<![\d.,])\d{1,3}(?:(?:[,，]\d\d)*(?:[,，]\d{3})+|,\d\d?(?= ?[^\s\d,]))(?!\d)"
    r"|[A-Z][a-z]{2,8}\.? \d\d?(?:st|nd|rd|th)?, \d{4}\b|[A-Z][a-z]{2,5}day, (?=\w* ?\d)"
    r"|(?<=\w)\([^()]{0,200}\)|&\w{2,6};"
)
"""Commas and semicolons that separate nothing: 2,400; 2,5 kg; March 3, 2024; f(a, b); &amp;."""
_ITEM = re.compile(rf"\s*+(?:{_QUOTED.pattern})?(?:{_KEPT_WHOLE}|(?!{_SEPARATOR}).)*+")
_CONTINUES = re.compile(r"(?:but|so|yet|because|which|though|then|please|I|we|you|that|it)\b")
_JAPANESE_SENTENCE = re.compile(
    r"(?=.{10})(?:[^、]+[がはてでをに]、)+[^、]+|.*[ぁ-ん].*[。！？]"
    r"|(?:はい|いいえ|ええ|では|また|ただし)、[^、]+(?:ます|ません|です|した|さい)"
)
_INLINE_LIST = re.compile(r"must\w+ *: *\[([^\[\]\n\"']*)\]", re.IGNORECASE)


class _Doubt(IntEnum):
    """How much a text looks like a list."""

    NONE = 0
    SOME = 1
    """Paris, France"""
    MUCH = 2
    """cash, card"""


class CheckReader:
    """Reads the checks of one file."""

    def __init__(self, *, spreadsheet: bool, yaml_text: str = "") -> None:
        self.warning = ""
        """About the first text that was taken for one phrase, but may be a list."""
        self._spreadsheet = spreadsheet
        # YAML splits an inline list only at commas, so [現金、カード] has one item.
        items = ",".join(_INLINE_LIST.findall(yaml_text)).split(",")
        self._unsplit = {item.strip() for item in items if re.search("[;、，；､]", item)}

    def read(self, name: str, value: Any, place: str) -> Any:
        """A check's value, with any list that was typed as text made a list."""
        if name not in (*_PHRASE_CHECKS, *_PATTERN_CHECKS, "function"):
            value = structured(value, place) if self._spreadsheet else value
            return _whole_number(value) if name.endswith("_chars") else value
        if isinstance(value, list) and name in _PHRASE_CHECKS:
            for item in value:
                if isinstance(item, str) and item in self._unsplit and _doubt(item):
                    raise KurabeError(_two_ways(name, item, place))
            # To YAML, the quotes that a word processor types are part of the text.
            return [_unquoted(item, _CURLY_QUOTED) for item in value]
        if not isinstance(value, str):
            return value
        found = self._read_text(name, value.strip(), place)
        if isinstance(found, list):
            return found
        # A spreadsheet has no lists of its own, and a forbidden phrase that is wrong never shows.
        risk = found and found + self._spreadsheet + 2 * ("_not_" in name)
        if risk > _Doubt.MUCH:
            raise KurabeError(_two_ways(name, value.strip(), place))
        if risk == _Doubt.MUCH and not self.warning:
            self.warning = f"{_two_ways(name, value.strip(), place)} It was read as one text."
        return value

    def _read_text(self, name: str, text: str, place: str) -> list[Any] | _Doubt:
        """The items of a clear list; else how much the text looks like one."""
        typed = structured(text, place)
        is_list = isinstance(typed, list) and text[0] == "["  # A set has no order.
        if is_list and all(isinstance(item, str) for item in typed):
            return list(typed)
        if name == "function":
            found = _split(text.strip("[]"))
            return found if len(found) > 1 and all(".py:" in f for f in found) else _Doubt.NONE
        if name in _PATTERN_CHECKS:
            return _patterns(text)
        if is_list and self._spreadsheet and not re.search(r"\d,\d{3}\b", text):
            return list(typed)
        if isinstance(typed, dict):
            return _Doubt.NONE
        if len(text.splitlines()) > 1 and not _BRACKETED.fullmatch(text):
            return _lines(text, trusted=not self._spreadsheet and "_not_" not in name)
        return _phrases(text, self._spreadsheet)


def _lines(text: str, *, trusted: bool) -> list[Any] | _Doubt:
    """One phrase to a line, unless the lines may be a wrapped sentence, code or an address."""
    lines = [line.rstrip() for line in text.splitlines() if line.strip()]
    items = [_BULLET.sub("", line.strip()).rstrip(",;、") for line in lines]
    wrapped = any(len(line.split()) > 5 and line[-1].isalnum() for line in lines[:-1])
    prose = wrapped or lines[-1][0].isspace() or (trusted and text != text.lower())
    if (prose and not _BULLET.match(text)) or any(map(_doubt, items)):
        return _Doubt.MUCH
    return list(map(_unquoted, items))


def _phrases(text: str, spreadsheet: bool) -> list[Any] | _Doubt:
    """The phrases in brackets or in quotes."""
    lone = _Doubt.SOME if spreadsheet else _Doubt.NONE  # In YAML, `"[REDACTED]"` was quoted.
    if inside := _BRACKETED.fullmatch(text):
        items = _split(inside[1])
        if len(items) == 1 and not _QUOTED.fullmatch(items[0]):
            return lone
        literal = not spreadsheet and all(re.fullmatch(r"[-\d.]+", item) for item in items)
        return _Doubt.MUCH if literal else list(map(_unquoted, items))
    quoted = _only_quoted(text)
    if len(quoted) > 1 or _CURLY_QUOTED.fullmatch(text):
        worded = re.search("and|or", _QUOTED.sub("", text))  # The check may do the other.
        return _Doubt.MUCH if worded else list(map(_unquoted, quoted))
    return max(lone, _doubt(text[1:-1])) if quoted else _doubt(text)


def _patterns(text: str) -> list[Any] | _Doubt:
    """Like `_phrases`. In a regular expression, brackets and commas have meanings of their own."""
    if "\n" in text:
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        return _Doubt.NONE if re.match(r"\(\?[a-z]*x", text) else lines
    if inside := _BRACKETED.fullmatch(text):
        words = re.search(r"\w\w[\"”’']?(?:[,;] |[、，；])\W?\w", inside[1])
        return _Doubt.MUCH if words else _Doubt.NONE
    return _Doubt.NONE if re.search(r"[\\^$*+?|(\[{]", text.replace(r"\b", "")) else _doubt(text)


def _split(text: str) -> list[str]:
    """The parts between separators, leaving alone those inside quotes, numbers and dates."""
    return _only_quoted(text) or [item.strip() for item in _ITEM.findall(text) if item.strip()]


def _only_quoted(text: str) -> list[str]:
    """The quoted parts of a text that has nothing else, as in NumPy's `'cash' 'card'`."""
    between = re.sub(r"[\s,;、，；､]+|and|or", "", _QUOTED.sub("", text))
    return [] if between else _QUOTED.findall(text)


def _doubt(text: str) -> _Doubt:
    """None for a text that has no separator, or is plainly a sentence."""
    if len(parts := _split(text)) <= 1:
        return _Doubt.NONE
    if re.search(r"[|\t]| / ", text) or any(part[-1] in ".!?。！？" for part in parts[:-1]):
        return _Doubt.MUCH
    if _JAPANESE_SENTENCE.fullmatch(text):
        return _Doubt.NONE
    words = [part.split() for part in parts]
    parallel = len({each[0] for each in words}) < len(parts)  # I cannot, I will not
    continues = all(map(_CONTINUES.match, parts[1:])) and not parallel
    if text[0].isupper() and max(map(len, words)) > 2 and (continues or text[-1] in ".!?"):
        return _Doubt.NONE
    pair = len(parts) == 2 and ", " in text and text[0].isupper() and not parallel
    return _Doubt.SOME if pair or continues else _Doubt.MUCH


def _unquoted(item: Any, quotes: re.Pattern[str] = _QUOTED) -> Any:
    return item[1:-1] if isinstance(item, str) and quotes.fullmatch(item) else item


def _whole_number(value: Any) -> Any:
    digits = isinstance(value, str) and re.fullmatch(r"([0-9]{1,9})(\.0)?", fold_width(value))
    return int(digits[1]) if digits else value


def _two_ways(name: str, text: str, place: str) -> str:
    inside = _BRACKETED.fullmatch(text)
    items = [_unquoted(item) for item in _split(inside[1] if inside else text)]
    several, one = (shorten(as_text(each).replace('","', '", "'), 200) for each in (items, [text]))
    return (
        f"{place}: {name} {shorten(text, 80)!r} can be read in two ways. Write {several} for a "
        f"list, or {one} for exactly that text."
    )
