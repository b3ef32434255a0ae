"""Reading a check that takes a list, when it was typed as one text.

A list that is mistaken for one long phrase never matches, so `must_not_include` would pass every
reply. Clear lists are split, ordinary phrases are kept, and the rest are refused.
"""

import re
from typing import Any

from kurabe.core.errors import KurabeError
from kurabe.core.text import as_text, shorten
from kurabe.data.cells import structured

_PHRASE_CHECKS = ("must_include", "must_include_all", "must_not_include")
_PATTERN_CHECKS = ("must_match", "must_not_match")
_BRACKETED = re.compile(r"[\[［]([^\[\]［］]*)[\]］]")
_QUOTED = re.compile(
    r"""["“”„][^"“”]{0,300}+["“”]|['‘’].{0,300}?['’](?!\w)|[「『【][^「」『』【】]{0,300}+[」』】]"""
)
_CURLY_QUOTED = re.compile(r"[“”„][^“”]+[“”]|‘[^‘]+’")
_BULLET = re.compile(r"\A(?:[-*•] |・|\d{1,2}[.)] )")
_SEPARATOR = r"[,;、，；､|\t\n]| / |(?<![ァ-ー])・|・(?![ァ-ー])"  # But ジョン・スミス is a name.
_KEPT_WHOLE = (
    r"(?<![\d.,])\d{1,3}(?:(?:[,，]\d\d)*(?:[,，]\d{3})+|,\d\d?(?= ?[^\s\d,]))(?!\d)"
    r"|(?:[A-Z][a-z]{2,8}\.? \d\d?(?:st|nd|rd|th)?), \d{4}\b"
    r"|(?<=\w)\([^()]{0,200}\)|&\w{2,6};"
)
"""Commas and semicolons that separate nothing: 2,400; 2,5 kg; March 3, 2024; f(a, b); &amp;."""
_ITEM = re.compile(rf"\s*+(?:{_QUOTED.pattern})?(?:{_KEPT_WHOLE}|(?!{_SEPARATOR}).)*+")
_CONTINUES = re.compile(r"(?:but|so|yet|because|which|though|then|please|I|we|you)\b")
_INLINE_LIST = re.compile(r"must\w+ *: *\[([^\[\]\n\"']*)\]", re.IGNORECASE)


def read_check(name: str, value: Any, place: str, *, spreadsheet: bool) -> Any:
    """A check's value, with any list that was typed as text made a list."""
    if name not in (*_PHRASE_CHECKS, *_PATTERN_CHECKS, "function"):
        return structured(value, place) if spreadsheet else value
    if isinstance(value, list) and name in _PHRASE_CHECKS:
        return [_without_curly_quotes(item) for item in value]
    if not isinstance(value, str):
        return value
    text = value.strip()
    typed = structured(text, place)
    typed = text if isinstance(typed, list) and text[0] == "{" else typed  # A set has no order.
    if isinstance(typed, list) and all(isinstance(item, str) for item in typed):
        return typed
    if name == "function":
        found = _split(text.strip("[]"))
        return found if len(found) > 1 and all(".py:" in item for item in found) else value
    if name in _PATTERN_CHECKS:
        items = _patterns(text)
    elif isinstance(typed, list) and spreadsheet and not re.search(r"\d,\d{3}\b", text):
        items = typed
    else:
        items = [text] if isinstance(typed, dict) else _phrases(text, spreadsheet)
    if items is None:
        raise _ambiguous(name, text, place)
    return value if items == [text] else items


def unsplit_yaml_items(source: str) -> set[str]:
    """The items of inline lists such as `[現金、カード]`, which YAML splits only at commas."""
    items = (item.strip() for found in _INLINE_LIST.findall(source) for item in found.split(","))
    return {item for item in items if re.search("[;、，；､]", item) and not _is_one_phrase(item)}


def refuse_unsplit(checks: dict[str, Any], unsplit: set[str], place: str) -> None:
    """Refuse a case whose phrases include one of `unsplit_yaml_items`."""
    for name in _PHRASE_CHECKS:
        for item in checks[name] if isinstance(checks.get(name), list) else ():
            if isinstance(item, str) and item in unsplit:
                raise _ambiguous(name, item, place)


def _phrases(text: str, spreadsheet: bool) -> list[Any] | None:
    """The phrases that a text lists, or None if it may as well be one phrase as several."""
    if inside := _BRACKETED.fullmatch(text):
        items = _split(inside[1])
        if len(items) == 1 and not _QUOTED.fullmatch(items[0]):
            return None if spreadsheet else [text]  # In YAML or JSON, `"[REDACTED]"` was quoted.
        literal = not spreadsheet and all(re.fullmatch(r"[-\d.]+", item) for item in items)
        return None if literal else list(map(_unquoted, items))
    if len(lines := [line.rstrip() for line in text.splitlines() if line.strip()]) > 1:
        items = [_BULLET.sub("", line.strip()).rstrip(",;、") for line in lines]
        wrapped = any(len(line.split()) > 5 and line[-1].isalnum() for line in lines[:-1])
        prose = (wrapped or lines[-1][0].isspace()) and not _BULLET.match(text)
        return None if prose or not all(map(_is_one_phrase, items)) else list(map(_unquoted, items))
    if quoted := _only_quoted(text):
        if len(quoted) > 1 or _CURLY_QUOTED.fullmatch(text):
            # "a" and "b" may ask for what the check does not do.
            worded = re.search("and|or", _QUOTED.sub("", text))
            return None if worded else list(map(_unquoted, quoted))
        return None if spreadsheet or not _is_one_phrase(text[1:-1]) else [text]
    return [text] if _is_one_phrase(text) else None


def _patterns(text: str) -> list[Any] | None:
    """Like `_phrases`. In a regular expression, brackets and commas have meanings of their own."""
    if "\n" in text:
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        return [text] if re.match(r"\(\?[a-z]*x", text) else lines
    if inside := _BRACKETED.fullmatch(text):
        return None if re.search(r"\w\w[\"”’']?(?:[,;] |[、，；])\W?\w", inside[1]) else [text]
    literal = not re.search(r"[\\^$*+?|(\[{]", text.replace(r"\b", ""))
    return None if literal and not _is_one_phrase(text) else [text]


def _split(text: str) -> list[str]:
    """The parts between separators, leaving alone those inside quotes, numbers and dates."""
    return _only_quoted(text) or [item.strip() for item in _ITEM.findall(text) if item.strip()]


def _only_quoted(text: str) -> list[str]:
    """The quoted parts of a text that has nothing else, as in NumPy's `'cash' 'card'`."""
    between = re.sub(r"[\s,;、，；､]+|and|or", "", _QUOTED.sub("", text))
    return [] if between else _QUOTED.findall(text)


def _is_one_phrase(text: str) -> bool:
    """Whether a text has no separator, or is plainly a sentence."""
    if len(parts := _split(text)) <= 1:
        return True
    if re.search(r"[|\t]| / ", text) or any(part[-1] in ".!?。！？" for part in parts[:-1]):
        return False
    if re.search("[ぁ-ん]", text):
        clauses = all(part[-1] in "がはてでをに" for part in parts[:-1]) and len(text) >= 10
        return clauses or text[-1] in "。！？"
    lengths = [len(part.split()) for part in parts]
    parallel = len({part.split()[0] for part in parts}) < len(parts)  # "I cannot, I will not"
    continues = sum(lengths) > 4 and all(map(_CONTINUES.match, parts[1:])) and not parallel
    return text[0].isupper() and max(lengths) > 2 and (continues or text[-1] in ".!?")


def _unquoted(item: str) -> str:
    return item[1:-1] if _QUOTED.fullmatch(item) else item


def _without_curly_quotes(item: Any) -> Any:
    """To YAML, the quotes that a word processor types are part of the text."""
    curly = isinstance(item, str) and _CURLY_QUOTED.fullmatch(item)
    return item[1:-1] if curly else item


def _ambiguous(name: str, text: str, place: str) -> KurabeError:
    inside = _BRACKETED.fullmatch(text)
    items = [_unquoted(item) for item in _split(inside[1] if inside else text)]
    several, one = (shorten(as_text(each).replace('","', '", "'), 200) for each in (items, [text]))
    return KurabeError(
        f"{place}: {name} {shorten(text, 80)!r} can be read in two ways. Write {several} for a "
        f"list, or {one} for exactly that text."
    )
