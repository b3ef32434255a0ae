"""Scoring labels from the few likeliest tokens that a server lists at each position.

A label's probability is that of the listed tokens which can begin it and no other label. A token
that several labels begin with is followed: along the reply that was generated, or by a further
call where the server can continue a reply. A label that is never seen gets minus infinity.
"""

import math
from collections.abc import Awaitable, Callable, Sequence
from itertools import pairwise, takewhile

from msgspec import Struct

MOST_FURTHER_CALLS = 8
_NEGLIGIBLE = 0.01
"""A branch this much less likely than the best label is not worth a call."""
_WRAPPING = b" \t\r\n\"'`*"


class Token(Struct, frozen=True):
    """A token and its log-probability, in the form that OpenAI and Ollama share."""

    token: str | None = None
    logprob: float | None = None
    bytes: list[int] | None = None
    top_logprobs: "list[Token] | None" = None


class Generation(Struct, frozen=True):
    """A generated reply, position by position."""

    tokens: Sequence[Token]
    ended: bool
    """The model stopped by itself."""


def depth(labels: Sequence[str]) -> int:
    """Tokens enough to tell any two labels apart, after an opening quote or space."""
    spelt = sorted(label.encode().lower() for label in labels)
    alike = (sum(takewhile(bool, map(int.__eq__, *pair))) for pair in pairwise(spelt))
    return min(max(alike, default=0) + 2, 64)


async def score(
    labels: Sequence[str], first: Generation, follow: Callable[[str], Awaitable[Generation]] | None
) -> tuple[tuple[float, ...], bool]:
    """Each label's log-probability, and whether an unfollowed branch could change the best."""
    tree = _TokenTree(labels)
    tree.walk(b"", 1.0, first)
    for _ in range(MOST_FURTHER_CALLS):
        branches = [text for text in tree.shared if _is_whole_characters(text)]
        if not (follow and branches):
            break
        text = max(branches, key=tree.shared.__getitem__)
        if tree.shared[text] < _NEGLIGIBLE * max(tree.mass):
            break
        tree.walk(text, tree.shared.pop(text), await follow(text.decode()))
    return tuple(math.log(mass) if mass else -math.inf for mass in tree.mass), tree.in_doubt()


class _TokenTree:
    """Adds up each label's probability over the branches of a reply that have been seen."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._labels = [label.strip().encode() for label in labels]
        self._wrapping = _WRAPPING.translate(None, b"".join(label[:1] for label in self._labels))
        self.mass = [0.0] * len(labels)
        self.shared: dict[bytes, float] = {}
        """Beginnings of several labels that have not been followed, with their probability."""

    def walk(self, text: bytes, mass: float, path: Generation) -> None:
        for position in path.tokens:
            chosen = _spelling(position)
            listed = list(position.top_logprobs or ())
            if (same := next((t for t in listed if _spelling(t) == chosen), None)) is not None:
                listed.remove(same)
            for other in listed:
                self._credit(text, _spelling(other), mass * _probability(other))
            mass *= _probability(position)
            opening = not (text + chosen).lstrip(self._wrapping)
            if not opening and (not chosen or len(self._matches(text + chosen)) < 2):
                self._credit(text, chosen, mass)
                return
            text += chosen
        # OpenAI lists nothing for the position at which the model stopped.
        self._credit(text, b"" if path.ended else None, mass)

    def in_doubt(self) -> bool:
        """Whether the branches that were not followed could make another label the likeliest."""
        reach = list(self.mass)
        for text, mass in self.shared.items():
            for index in self._matches(text):
                reach[index] += mass
        best = max(self.mass)
        return any(
            most > best > mass or most > best == 0
            for most, mass in zip(reach, self.mass, strict=True)
        )

    def _credit(self, text: bytes, token: bytes | None, mass: float) -> None:
        """An empty token is the end of the reply; None is no knowledge of what follows."""
        text += b"\0" if token == b"" else token or b""
        matches = self._matches(text)
        if len(matches) == 1:
            self.mass[matches[0]] += mass
        elif matches and mass:
            self.shared[text] = self.shared.get(text, 0.0) + mass

    def _matches(self, text: bytes) -> list[int]:
        """The labels that a reply beginning so could be."""
        start = text.lstrip(self._wrapping)
        lower = start.lower()
        begun, passed = [], []
        for index, label in enumerate(self._labels if start else ()):
            folded = label.lower()
            # "I" and "A" open too many sentences to stand for a label in another letter case.
            if folded.startswith(lower) and (
                len(start) > 1 or label[:1] == start or label[1:] == b""
            ):
                begun.append(index)
            elif lower.startswith(folded) and _is_boundary(lower[len(folded) :]):
                passed.append(index)
        # After "spam ", both "spam" and "spam report" are open; after "spam r", only the second.
        longest = max(passed, key=lambda index: len(self._labels[index]), default=None)
        if longest is None or (begun and lower[len(self._labels[longest]) :].strip()):
            return begun
        return [*begun, longest]


def _spelling(token: Token) -> bytes:
    if token.bytes:
        return bytes(value & 0xFF for value in token.bytes)
    return (token.token or "").encode()


def _probability(token: Token) -> float:
    value = token.logprob
    return 0.0 if value is None or math.isnan(value) else math.exp(min(value, 0.0))


def _is_boundary(rest: bytes) -> bool:
    return not rest.decode(errors="ignore")[:1].isalnum()


def _is_whole_characters(text: bytes) -> bool:
    return text.decode(errors="ignore").encode() == text
