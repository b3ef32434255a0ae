"""Errors that end a command with one message and no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class KurabeError(Exception):
    """Bad usage or input. The message names the file, the place and the cause."""


def suggest(word: str, known: Iterable[str], *, most: int = 12) -> str:
    """A sentence offering the nearest of `known`, or listing them when none is near."""
    names = list(known)
    by_lower = {name.lower(): name for name in names}
    if near := get_close_matches(word.lower(), by_lower, n=1):
        return f"Did you mean {by_lower[near[0]]!r}?"
    more = ", ..." if len(names) > most else "."
    return f"Choose from: {', '.join(names[:most])}{more}"


def wrong_kind(role: str, value: object, fits: str) -> KurabeError:
    """The error for an object that cannot play the role that it was given."""
    kind = f"the class {value.__name__}" if isinstance(value, type) else type(value).__name__
    return KurabeError(f"A {role} must be {fits}, but got {kind}.")


def missing_extra(what: str, extra: str) -> KurabeError:
    """The error for a feature whose optional dependencies are not installed."""
    return KurabeError(
        f"{what} needs the {extra!r} extra. In a clone of kurabe, run: pip install '.[{extra}]'"
    )
