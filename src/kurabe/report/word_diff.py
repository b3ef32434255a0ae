"""Two texts with the words marked that only one of them has."""

import re
from collections.abc import Iterator

from rapidfuzz.distance import Indel

_MOST_COMPARED_TOKENS = 4000
_LEAST_LIKENESS = 0.4
_TOKEN = re.compile(r"[A-Za-z0-9À-ɏͰ-ԯ]+ ?|.", re.DOTALL)

Pieces = list[tuple[str, bool]]
"""A text in pieces, each with whether the other text lacks it."""


def word_diff(old: str, new: str, least_likeness: float = _LEAST_LIKENESS) -> tuple[Pieces, Pieces]:
    """Both texts' pieces. Nothing is marked if they are too long, or too unlike for it to help."""
    before, after = _TOKEN.findall(old), _TOKEN.findall(new)
    words = [[token.strip() for token in tokens] for tokens in (before, after)]
    long = max(len(before), len(after)) > _MOST_COMPARED_TOKENS
    if long or Indel.normalized_similarity(*words) < least_likeness:
        return [(old, False)] if old else [], [(new, False)] if new else []
    steps = Indel.opcodes(*words).as_list()

    def pieces(tokens: list[str], side: int) -> Iterator[tuple[str, bool]]:
        for kind, *bounds in steps:
            if text := "".join(tokens[bounds[side] : bounds[side + 1]]):
                yield text, kind != "equal"

    return list(pieces(before, 0)), list(pieces(after, 2))
