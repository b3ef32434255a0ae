"""The cases of a run, and their seeded order."""

import hashlib
from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from kurabe.core.case import Case
from kurabe.core.run import RunInfo
from kurabe.core.text import digest, encode_canonical
from kurabe.store.store import Store


@dataclass(frozen=True)
class Dataset:
    """Cases that a task has prepared. Each iteration streams them afresh."""

    stream: Callable[[], Iterable[Case]]
    count: int
    hash: str

    @classmethod
    def of(
        cls, stream: Callable[[], Iterable[Case]], first_pass: Iterable[Case] | None = None
    ) -> "Dataset":
        """Count and hash some cases. A `first_pass` gives the same ones, and may check them."""
        hashed, count = hashlib.blake2b(digest_size=16), 0
        for case in first_pass or stream():
            hashed.update(encode_canonical(case))
            count += 1
        return cls(stream, count, hashed.hexdigest())

    def __iter__(self) -> Iterator[Case]:
        return iter(self.stream())


def rank(seed: int, case: Case) -> int:
    """A case's place in the seeded order. A larger sample thus holds every smaller one."""
    return int(digest(seed, case.id)[:15], 16)


def shuffled(store: Store, info: RunInfo) -> Iterator[Case]:
    """A stored run's cases in its seeded order."""
    import numpy as np

    ranks, positions = array("q"), array("q")
    for case in store.cases(info.data_hash):
        ranks.append(rank(info.seed, case))
        positions.append(case.position)
    for index in np.argsort(ranks, kind="stable"):
        yield store.case_at(info.data_hash, positions[index])
