"""Whether two data sets rest on the same cases, whichever of their columns were the input."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from kurabe.core.case import Case
from kurabe.core.text import as_text, normalise

# Data sets may share a few cases by chance. This share hardly narrows an interval.
_MOST_OVERLAP = 0.05
_LONG = 100  # In bytes, so that fewer characters of Japanese are as long.

Fingerprints = list[set[int]]
"""For each case, some hashes. Another case that has one of them is taken to be the same."""


def fingerprints(cases: Iterable[Case], environment: Any = None) -> Fingerprints:
    """Hash each case's whole input, its whole row, and each of its distinctive texts.

    A text is distinctive if it is a phrase that no other case has, or if it is long and at most a
    quarter of the cases have it: a passage, and not an instruction.
    """
    scope = as_text(environment)
    found = []
    counts: Counter[int] = Counter()
    for case in cases:
        inputs = _texts(case.fields.values())
        row = inputs | _texts([*case.extra.values(), *case.withheld.values()])
        # Runs on one file may differ in which column is the answer, or in what labels are called.
        wholes = inputs, row, row | _texts([case.expected])
        phrases = {hash((scope, t)): len(t.encode()) >= _LONG for t in row if _is_phrase(t)}
        counts.update(phrases.keys())
        found.append(({hash((scope, whole)) for whole in wholes}, phrases))
    most = max(1, len(found) // 4)
    return [
        own | {key for key, long in phrases.items() if counts[key] <= (most if long else 1)}
        for own, phrases in found
    ]


def overlap(a: Fingerprints, b: Fingerprints) -> bool:
    """Whether more than a few of either data set's cases are also in the other."""
    common = set[int]().union(*a) & set[int]().union(*b)
    return any(sum(bool(c & common) for c in own) > _MOST_OVERLAP * len(own) for own in (a, b))


def _texts(values: Iterable[Any]) -> frozenset[str]:
    return frozenset(normalise(as_text(value)) for value in values)


def _is_phrase(text: str) -> bool:
    """Whether it is more than an id, a number or a name. Some scripts have no spaces."""
    return len(text.split(maxsplit=2)) > 2 or sum(c > "\u0e00" for c in text[:_LONG]) >= 8
