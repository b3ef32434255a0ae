"""An answer with the rule that read it and the words that it was read from."""

import re

from msgspec import Struct

from kurabe.core.text import fold_width


class Found(Struct, frozen=True):
    """An answer in canonical form. `start:end` is its place in the text that the reader got."""

    answer: str
    rule: str
    start: int
    end: int


def place_of(text: str, start: int, end: int, before: str, words: str) -> tuple[int, int]:
    """Where some words stand in `text[start:end]`, given what a tidied copy has `before` them.

    It is all of that stretch where tidying changed the words themselves.
    """
    stretch = text[start:end]
    if len(folded := fold_width(stretch)) == len(stretch):
        stretch = folded
    if stretch.startswith(words, len(before)) and stretch.startswith(before):
        return start + len(before), start + len(before) + len(words)
    # As a word of its own, and not within a calculator's <<note>>, which tidying drops.
    alone = re.compile(rf"<<[^<>\n]{{0,200}}+>>|(?<![0-9A-Za-z])({re.escape(words)})(?![0-9])")
    earlier = sum(bool(each[1]) for each in alone.finditer(before))
    places = [each.span() for each in alone.finditer(stretch) if each[1]]
    if earlier >= len(places):
        return start, end
    return start + places[earlier][0], start + places[earlier][1]
