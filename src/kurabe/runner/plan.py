"""A run that is checked and ready to start: its cases and arms, as objects."""

import hashlib
import secrets
import weakref
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from tempfile import SpooledTemporaryFile
from typing import TYPE_CHECKING, Any

import msgspec

from kurabe.calls.session import CallSettings
from kurabe.core.case import Case
from kurabe.core.run import RunInfo
from kurabe.core.text import digest, encode_canonical
from kurabe.models.base import Model
from kurabe.runner.arms import Arm, Setup
from kurabe.store.store import Store

if TYPE_CHECKING:
    from kurabe.runner.replies import Replies

_PAGE = 100
_MOST_IN_MEMORY = 8_000_000


class Dataset:
    """Cases that a task has prepared, read once. Many wait on disk, not in memory."""

    def __init__(self, cases: Iterable[Case]) -> None:
        self.count = 0
        self._lines = SpooledTemporaryFile(_MOST_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._lines.close)
        hashed, cases = hashlib.blake2b(digest_size=16), iter(cases)
        while page := list(islice(cases, _PAGE)):
            hashed.update(b"".join(map(encode_canonical, page)))
            self._lines.write(msgspec.json.encode(page) + b"\n")
            self.count += len(page)
        self.hash = hashed.hexdigest()

    def __iter__(self) -> Iterator[Case]:
        offset = 0
        while self._lines.seek(offset) == offset and (line := self._lines.readline()):
            offset += len(line)
            yield from msgspec.json.decode(line, type=list[Case])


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


@dataclass(frozen=True)
class Plan:
    """What will be run: arms to ask, or replies that already exist."""

    info: RunInfo
    """What is stored of it, if it turns out to be a new run."""
    dataset: Dataset
    setup: Setup
    calls: CallSettings
    arms: Sequence[Arm] = ()
    replies: "Sequence[Replies]" = ()
    race: bool = False
    gated: bool = False
    """Something passes or fails by its result."""
    plugins: Sequence[str] = ()
    """The files of the user's plugins."""
    objects: Mapping[str, Any] = field(default_factory=dict)
    """The user's own code that was passed as objects, by what messages call each."""
    unverified: Sequence[Model] = ()
    """Plugins' models whose stored replies are reused, though their code may have changed."""
    variant: Any = None
    """JSON data on whatever else tells it from another run: its checks and its metric."""


def new_id() -> str:
    """An id for a run, or for the scope of some calls."""
    # A letter first, so that neither YAML nor a spreadsheet takes it for a number.
    return f"r{secrets.token_hex(4)}"
