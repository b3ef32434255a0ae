"""What one pass over the cases learns, in a few bytes for each case."""

from array import array
from collections import Counter
from collections.abc import Iterator
from random import Random

from kurabe.core.case import Case, input_text
from kurabe.core.text import as_text, normalise

_SAMPLE = 200
_DISTINCT_VALUES = 1000
_BUCKETS = 256


class Survey:
    """Counts expected values, keeps an even sample, and remembers hashes to find repeats."""

    def __init__(self) -> None:
        self.ids = array("q")
        self.given = bytearray()
        self.inputs = array("q")
        self.answers = array("q")
        self.values_by_source: dict[str, dict[str, int]] = {}
        self._values: dict[str, int] = {}
        self.sample: list[Case] = []
        self._random = Random(0).random

    def start_source(self, name: str) -> None:
        self._values = self.values_by_source[name] = {}

    def values(self) -> dict[str, int]:
        """How often each expected value occurs in all the sources."""
        return dict(sum(map(Counter, self.values_by_source.values()), Counter[str]()))

    def add(self, case: Case, id_given: bool) -> None:
        self.ids.append(hash(case.id))
        self.given.append(id_given)
        text = input_text(case.fields)
        self.inputs.append(hash(text) if text else case.position)
        if case.expected is None:
            self.answers.append(0)
        else:
            value = as_text(case.expected)
            self.answers.append(hash(normalise(value)))
            if value in self._values or len(self._values) < _DISTINCT_VALUES:
                self._values[value] = self._values.get(value, 0) + 1
        if case.position < _SAMPLE:
            self.sample.append(case)
        elif (slot := int(self._random() * (case.position + 1))) < _SAMPLE:
            self.sample[slot] = case


def repeats(hashes: "array[int]") -> Iterator[tuple[int, int, int]]:
    """For each hash met before: its position, the first one's, and which occurrence it is.

    Positions are dealt into buckets first, so only a small share is ever in a dict.
    """
    buckets = [array("I") for _ in range(_BUCKETS)]
    for position, value in enumerate(hashes):
        buckets[value % _BUCKETS].append(position)
    for bucket in buckets:
        firsts: dict[int, int] = {}
        counts: dict[int, int] = {}
        for position in bucket:
            if (first := firsts.setdefault(hashes[position], position)) != position:
                counts[first] = counts.get(first, 1) + 1
                yield position, first, counts[first]
