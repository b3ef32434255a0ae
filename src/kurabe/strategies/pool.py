"""The pool of few-shot examples, and the ways of drawing from it."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from itertools import chain, islice, zip_longest
from typing import TYPE_CHECKING, Literal

from kurabe.core.case import Case, Fields, input_text
from kurabe.core.text import as_text, digest, normalise
from kurabe.tasks.base import Task
from kurabe.tasks.options import listed

if TYPE_CHECKING:
    from kurabe.strategies.base import Problem
    from kurabe.strategies.similarity import SimilarityIndex

Pick = Literal["balanced", "random", "rotate", "nearest"]


class Pool:
    """Few-shot examples. A case is never its own example, however its copy is laid out.

    Seeded draws rank each example by its own hash, so the same examples come out of any part of
    the pool that holds them. That is how a saved arm needs only a few.
    """

    def __init__(self, task: Task, cases: Sequence[Case] = (), seed: int = 0) -> None:
        self.cases = cases
        self._task = task
        self._seed = seed
        self._groups: dict[tuple[Pick, int], list[list[int]]] = {}
        self._drawn: dict[tuple[int, Pick, int], tuple[set[int], list[Case]]] = {}

    def draw(self, k: int, pick: Pick, draw: int, problem: "Problem") -> Sequence[Case]:
        """`k` examples for a problem, in the order to show them."""
        if not k:
            return ()
        keys = _duplicate_keys(problem.original or problem.fields)
        own = {index for key in keys for index in self._by_key.get(key, ())}
        if pick == "rotate":
            size = len(self.cases)
            order = ((k * problem.position + step) % size for step in range(size))
        elif pick == "nearest":
            order = (index for index in self._index.nearest(input_text(problem.fields)))
        else:
            return self._seeded(k, pick, draw, own)
        chosen = [self.cases[i] for i in islice((i for i in order if i not in own), k)]
        return chosen[::-1] if pick == "nearest" else chosen  # The nearest goes next to the input.

    def reachable(self, k: int, pick: Pick, draw: int) -> Sequence[Case]:
        """Every example that `draw` could give for any input."""
        if k and pick in ("rotate", "nearest"):
            return self.cases
        groups = self._ranked(pick, draw) if k else []
        return [self.cases[index] for index in _round_robin(groups, k + len(groups))]

    def _seeded(self, k: int, pick: Pick, draw: int, own: set[int]) -> list[Case]:
        usual = self._drawn.get((k, pick, draw))
        if usual is None:
            indices = _round_robin(self._ranked(pick, draw), k)
            usual = set(indices), self._shuffled(indices, draw)
            self._drawn[k, pick, draw] = usual
        if own.isdisjoint(usual[0]):
            return usual[1]
        groups = [[i for i in g[: k + len(own)] if i not in own] for g in self._ranked(pick, draw)]
        return self._shuffled(_round_robin(groups, k), draw)

    def _ranked(self, pick: Pick, draw: int) -> list[list[int]]:
        """The distinct examples in seeded order: one list for each label, or one for all."""
        if (pick, draw) not in self._groups:
            by_label = pick == "balanced" and bool(self._task.candidates(self.cases[0].fields))
            first_of = {text: index for index, text in reversed(list(enumerate(self._texts)))}
            groups: dict[Hashable, list[int]] = {}
            for text in sorted(first_of, key=lambda text: digest(self._seed, draw, text)):
                label = self._task.key(self.cases[first_of[text]].expected) if by_label else None
                groups.setdefault(label, []).append(first_of[text])
            labels = sorted(groups, key=lambda label: digest(self._seed, draw, str(label)))
            self._groups[pick, draw] = [groups[label] for label in labels]
        return self._groups[pick, draw]

    def _shuffled(self, indices: list[int], draw: int) -> list[Case]:
        # Labels that alternate would teach the model a pattern instead of the task.
        indices.sort(key=lambda index: digest(self._seed, draw, "order", self._texts[index]))
        return [self.cases[index] for index in indices]

    @cached_property
    def _texts(self) -> list[str]:
        return [input_text(case.fields) for case in self.cases]

    @cached_property
    def _by_key(self) -> dict[Hashable, list[int]]:
        indices: dict[Hashable, list[int]] = {}
        for index, case in enumerate(self.cases):
            for key in _duplicate_keys(case.fields):
                indices.setdefault(key, []).append(index)
        return indices

    @cached_property
    def _index(self) -> "SimilarityIndex":
        from kurabe.strategies.similarity import SimilarityIndex

        return SimilarityIndex(self._texts)


def _duplicate_keys(fields: Fields) -> list[Hashable]:
    """Two inputs are the same if they share a key: their columns and options may be reordered."""
    if len(fields) < 2:
        return [input_text(fields)]
    options = listed(fields)
    texts = {name: normalise(as_text(value)) for name, value in fields.items()}
    if options:
        texts["choices"] = "\n".join(sorted(map(normalise, options.texts)))
    return [input_text(fields), frozenset(texts.items())]


def _round_robin(groups: Sequence[Sequence[int]], count: int) -> list[int]:
    merged = chain.from_iterable(zip_longest(*groups))
    return list(islice((index for index in merged if index is not None), count))
