"""Detecting abstentions, admitted guesses and clarifying questions, by their usual phrases."""

import re
import tomllib
from functools import cache
from pathlib import Path

from kurabe.reading.matching import comparable


@cache
def _phrases(kind: str) -> re.Pattern[str]:
    """A pattern that matches any phrase in one list of behaviour.toml."""
    lists = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return re.compile("|".join(lists[kind]))


def abstains(reply: str) -> bool:
    """Whether a reply says that it does not know or will not say, and then guesses no figure."""
    text = comparable(reply)
    return bool(_phrases("abstains").search(text)) and not _phrases("guesses").search(text)


def guesses(reply: str) -> bool:
    """Whether a reply offers a figure that it admits is a guess."""
    return bool(_phrases("guesses").search(comparable(reply)))


def asks_back(reply: str) -> bool:
    """Whether a reply ends up asking the user something, closing courtesies aside."""
    text = _phrases("courtesy").sub("", comparable(reply)).strip()
    # A question that is then answered, as in "How long is it? 2 m.", asks nothing of the user.
    echoed, mark, rest = text.partition("?")
    if mark and rest.strip() and not re.search(r"\b(?:you|your|which)\b|ど[のちれ]", echoed):
        return bool(_phrases("asks").search(rest))
    return bool(_phrases("asks").search(text))
