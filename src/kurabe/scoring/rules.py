"""Validating checks as they are written, so that no typo becomes a pass."""

import re
from collections.abc import Callable
from difflib import get_close_matches
from functools import lru_cache
from math import inf
from typing import Any

from kurabe.core.errors import KurabeError, suggest
from kurabe.core.text import as_text, fold, fold_width
from kurabe.reading.matching import comparable, compile_pattern, search
from kurabe.scoring.rubrics import READY, ready_rubric_meant
from kurabe.scoring.tool_calls import unworkable, wanted_calls

BEHAVIOURS = ("answer", "abstain", "clarify")
_NOT = r"(?:not|no|never|dont|doesnt|doesnot)"
_HAS = r"(?:i?contains?|includes?|including)"
_SIZE = r"(?:imum)?(?:c?har[sz]?|char[sz]?|characters?|len|length|words)"
# By a name's letters alone, most specific first.
_ALIASES = {
    rf"(?:must|should){_NOT}(?:call|use|invoke)s?(?:tools?)?|forbiddentools?": "must_not_call",
    r"(?:must|should)(?:call|invoke)s?(?:tools?)?": "must_call",
    rf"(?:must|should){_NOT}match(?:es)?|{_NOT}(?:regex|match(?:es)?)": "must_not_match",
    rf"(?:must|should)(?:{_NOT}.+|exclude)|{_NOT}{_HAS}(?:any|all)?|excludes?": "must_not_include",
    r"forbidden(?:words|phrases|text)?": "must_not_include",
    r"(?:must|should)(?:match(?:es)?|regex)": "must_match",
    rf"(?:must|should)?{_HAS}all": "must_include_all",
    rf"(?:must|should)?{_HAS}(?:any|one)?|(?:must|should)(?:have|say|mention)": "must_include",
    r"asserts?|assertions|checks": "must_include",
    f"max{_SIZE}": "max_chars",
    f"min{_SIZE}": "min_chars",
    r"llmrubric": "rubric",
    r"expect(?:s|(?:ed)?behaviou?r)": "expect",
}
_ORDINARY_WORDS = ("scale", "equals")
"""Checks whose names are too near those of ordinary inputs, such as `sale`, to suspect a slip."""
_MOST_GRADE = 100
_REAL_WORDS = ("expected", "expert", "excerpt", "except", "functions", "junction", "fiction")


def checked_all(checks: dict[str, Any], where: str) -> dict[str, Any]:
    """The checks that demand something, each in its standard form. A bad one is refused."""
    kept = {}
    for name, value in checks.items():
        try:
            kept[name] = checked(str(name), value)
        except ValueError as error:
            raise KurabeError(f"{where}: {name} {error}") from None
    return {name: value for name, value in kept.items() if value is not None}


def checked(name: str, value: Any) -> Any:
    """A check's value in its one standard form, or None if it demands nothing.

    A bad one raises `ValueError`, whose message goes on from the check's name.
    """
    if name not in _READERS:
        raise ValueError(f"is not a check. {suggest(name, _READERS)}")
    value = list(value) if isinstance(value, tuple) else value
    return None if value is None or value == [] else _READERS[name](value)


@lru_cache(maxsize=4096)
def meant_check(field: str) -> str | None:
    """The check that a field's name seems to be a misspelling of."""
    letters = re.sub("[^a-z]", "", fold(field))
    names = {name.replace("_", ""): name for name in _READERS if name not in _ORDINARY_WORDS}
    if letters in _REAL_WORDS or not fold(field).isascii():
        return None
    if letters in names:
        return names[letters]
    for pattern, name in _ALIASES.items():
        if re.fullmatch(pattern, letters):
            return name
    for near in get_close_matches(letters, names, cutoff=0.6):
        if _is_slip(letters, near):
            return names[near]
    return "must_include" if re.match(r"must[-_ ]", fold(field)) else None


def require_workable(checks: dict[str, Any], where: str) -> None:
    """Refuse checks, in their standard form, that could never fail or never pass."""
    for name in ("must_match", "must_not_match"):
        for pattern in checks.get(name, ()):
            if _matches_everything(pattern):
                raise KurabeError(
                    f"{where}: {name} has {pattern!r}, which matches every reply, because it can "
                    "match no characters at all. Look for a stray |, * or ?."
                )
            if slashed := re.fullmatch(r"/(.+)/(?:i|g|gi|ig)", pattern):
                raise KurabeError(
                    f"{where}: {name} has {pattern!r}, whose slashes and flags would be looked for "
                    f"in the reply. Write {slashed[1]!r}; case is ignored already."
                )
    if "scale" in checks and "rubric" not in checks:
        raise KurabeError(f"{where}: scale grades a rubric, and there is none beside it.")
    if cause := unworkable(checks):
        raise KurabeError(f"{where}: {cause}.")
    if checks.get("max_chars", inf) < (least := max(checks.get("min_chars", 1), 1)):
        raise KurabeError(
            f"{where}: no reply can pass, because max_chars is {checks['max_chars']:,} "
            f"and a reply needs at least {least:,}."
        )


def _is_slip(typed: str, name: str) -> bool:
    """Whether a word is within an edit of a name, or two of a long one. A swap is one edit."""
    from rapidfuzz.distance import OSA

    return bool(OSA.distance(typed, name) <= (2 if len(name) > 8 else 1))


@lru_cache(maxsize=4096)
def _matches_everything(pattern: str) -> bool:
    """True of a pattern that matches the empty text whatever surrounds it."""
    anchored = re.search(r"\^|\\A", pattern) and re.search(r"\$|\\[Zz]", pattern)
    if anchored or re.search(r"\(\?<?[=!(]|\\[bB]", pattern):
        return False
    try:
        return search("", pattern) is not None
    except TimeoutError:
        return False


def _texts(value: Any) -> list[str]:
    items = value if isinstance(value, list) else [value]
    for item in items:
        if item is None or isinstance(item, dict | list):
            raise ValueError(
                f"takes a text or a list of texts, and {as_text(item)} is neither. "
                "Quote text that holds ': ' or brackets."
            )
        if not comparable(as_text(item)).strip():
            raise ValueError("has an empty text, which every reply would match.")
    return [as_text(item) for item in items]


def _phrases(value: Any) -> list[str]:
    phrases = _texts(value)
    for before, after in zip(value if isinstance(value, list) else (), phrases[1:], strict=False):
        if isinstance(before, int) and re.match(r"0\d\d(?!\d)", after):
            raise ValueError(
                f'has a number that YAML split at its comma. Write "{before},{after}".'
            )
    return phrases


def _patterns(value: Any) -> list[str]:
    patterns = _texts(value)
    for pattern in patterns:
        if "\b" in pattern:
            raise ValueError(r"has a backspace. Write \b in single quotes, or as \\b in JSON.")
        try:
            compile_pattern(pattern)
        except ValueError as error:
            raise ValueError(f"has a bad regular expression, {pattern[:80]!r}: {error}.") from None
    return patterns


def _length(value: Any) -> int:
    if not re.fullmatch(r"[0-9]{1,9}(\.0)?", text := fold_width(as_text(value)).strip()):
        raise ValueError(f"must be a whole number of characters, not {as_text(value)[:40]}.")
    return int(float(text))


def _schema(value: Any) -> dict[str, Any]:
    from kurabe.scoring.schema import valid_schema

    return valid_schema(value)


def _rubrics(value: Any) -> list[str]:
    rubrics = _texts(value)
    for text in rubrics:
        if text not in READY and (near := ready_rubric_meant(text)):
            raise ValueError(f"has {text!r}, which is no ready rubric. Did you mean {near!r}?")
    return rubrics


def _scale(value: Any) -> list[int]:
    """The lowest and the highest grade, from `5`, `[0, 10]` or `0-10`."""
    text = fold_width(as_text(value)).strip()
    found = re.fullmatch(r"\[?(?:([0-9]{1,3}) ?(?:[-,–]|to) ?)?([0-9]{1,3})(?:\.0)?\]?", text)
    if not found or not int(found[1] or 1) < int(found[2]) <= _MOST_GRADE:
        raise ValueError(
            f"must be the highest grade, from 2 to {_MOST_GRADE}, or the lowest and the highest,"
            f" such as [0, 10]; not {text[:40]}."
        )
    return [int(found[1] or 1), int(found[2])]


def _equals(value: Any) -> Any:
    """True for the expected answer, or else the very value that the reply must equal."""
    if isinstance(value, bool | str) and fold(as_text(value)).strip() in ("true", "false"):
        return fold(as_text(value)).strip() == "true" or None
    if not as_text(value).strip():
        raise ValueError("has an empty text, and an empty reply always fails.")
    return as_text(value)


def _behaviour(value: Any) -> str:
    if (word := fold(as_text(value)).strip()) not in BEHAVIOURS:
        raise ValueError(
            f"must be answer, abstain or clarify, not {word[:40]!r}. "
            "For text that the reply must hold, use must_include."
        )
    return word


def _switch(value: Any) -> bool | None:
    if (word := fold(as_text(value)).strip()) not in ("true", "false", "yes", "no", "1", "0"):
        raise ValueError(f"must be true or false, not {word[:40]!r}.")
    return word in ("true", "yes", "1") or None


_READERS: dict[str, Callable[[Any], Any]] = {
    "must_include": _phrases,
    "must_include_all": _phrases,
    "must_not_include": _phrases,
    "must_match": _patterns,
    "must_not_match": _patterns,
    "max_chars": _length,
    "min_chars": _length,
    "json_schema": _schema,
    "function": _texts,
    "rubric": _rubrics,
    "scale": _scale,
    "equals": _equals,
    "expect": _behaviour,
    "must_call": wanted_calls,
    "must_not_call": wanted_calls,
    "calls_in_order": _switch,
}
