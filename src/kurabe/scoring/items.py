"""Scoring an answer that is a collection of items, such as labels, fields or entities."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from kurabe.core.record import Record
from kurabe.scoring.base import Metric, Ratio, Score

RIGHT, TOTAL = "right:", "total:"
"""Prefixes of the counts that `MacroF1` reads: a label's hits, and its wanted and given items."""


class Item(NamedTuple):
    """One part of an answer."""

    kind: str
    """What reports break scores down by: a label, a field or an entity type."""
    key: Hashable
    """Equal for items of one kind that are the same."""
    text: str


class Match(NamedTuple):
    """An answer's items, set against the expected ones."""

    right: list[Item]
    missed: list[Item]
    extra: list[Item]

    def counts(self, suffix: str = "") -> dict[str, float]:
        """What `item_metrics` adds up."""
        right = len(self.right)
        return {
            f"right{suffix}": right,
            f"wanted{suffix}": right + len(self.missed),
            f"given{suffix}": right + len(self.extra),
        }

    def score(self, *, answered: bool, suffix: str = "") -> Score:
        """The case's own F1. It is 1 if nothing was wanted and the answer said so."""
        hits, errors = 2 * len(self.right), len(self.missed) + len(self.extra)
        exact = answered and not errors
        value = 1.0 if exact else hits / max(hits + errors, 1)
        return Score(value, {**self.counts(suffix), "exact": float(exact)})


def match_items(wanted: list[Item], given: list[Item]) -> Match:
    """Pair equal items off in any order. One that is given too often is extra."""
    unmatched = Counter(item[:2] for item in given)
    match = Match([], [], [])
    for item in wanted:
        (match.right if unmatched[item[:2]] > 0 else match.missed).append(item)
        unmatched[item[:2]] -= 1
    for item in given:
        if unmatched[item[:2]] > 0:
            match.extra.append(item)
            unmatched[item[:2]] -= 1
    return match


def item_metrics(name: str = "", suffix: str = "") -> list[Metric]:
    """Micro F1, precision and recall. `name` ends their names, and `suffix` those of the counts."""
    right, wanted, given = (f"{count}{suffix}" for count in ("right", "wanted", "given"))
    return [
        Ratio(f"f1{name}", {right: 2}, {wanted: 1, given: 1}),
        Ratio(f"precision{name}", {right: 1}, {given: 1}),
        Ratio(f"recall{name}", {right: 1}, {wanted: 1}),
    ]


@dataclass(frozen=True)
class MacroF1(Metric):
    """The mean F1 of the labels that were expected or given, where a case may have several."""

    name: str

    def counts(self, record: Record) -> Mapping[str, float]:
        return {k: n for k, n in record.counts.items() if k.startswith((RIGHT, TOTAL))}

    def value(self, totals: Mapping[str, Any]) -> Any:
        import numpy as np

        labels = [name.removeprefix(TOTAL) for name in totals if name.startswith(TOTAL)]
        total = np.array([totals[TOTAL + label] for label in labels])
        right = np.array([totals[RIGHT + label] for label in labels])
        seen = total > 0
        return (2 * right / np.where(seen, total, 1)).sum(axis=0) / np.maximum(seen.sum(axis=0), 1)
