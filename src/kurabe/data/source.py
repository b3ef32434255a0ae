"""Where cases come from, and how to read them."""

from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from msgspec import Struct

from kurabe.core.errors import KurabeError


class Columns(Struct, frozen=True):
    """Which kinds of column a task reads, besides its input."""

    expected: bool = True
    """Each case needs an expected answer."""
    options: bool = False
    """Columns such as A, B and C hold a question's options."""
    checks: bool = False
    """Cases are held to checks, and each may have input fields of its own."""
    lists: bool = False
    """An expected answer may list several items, so an empty one is an answer too."""


class Source(Struct, frozen=True, forbid_unknown_fields=True):
    """A data file or Hub dataset, with whatever its user said about its columns."""

    path: str
    input: tuple[str, ...] = ()
    expected: str | None = None
    """A column, or the path of a file with one label for each row."""
    label_map: dict[str, str] = {}
    """The label that each of the file's values stands for, matched after folding."""
    tags: tuple[str, ...] = ()
    """Columns to use as tag axes."""
    name: str | None = None
    header: bool | None = None
    table: Any = None
    """The `Table` of rows that were given in memory. `path` then only names them."""
    id: str | None = None
    """The column of ids, if it is not called `id`."""
    encoding: str | None = None
    """That of text files which are not UTF-8, where it is not to be detected."""
    group: str | None = None
    """The column whose equal values mark cases that are not independent."""
    subject: str | None = None


def source_names(sources: Sequence[Source]) -> list[str]:
    """A different name for each source: the user's, else the shortest that its path gives."""
    options = [
        (source.name,) * 3 if source.name else _path_names(source.path) for source in sources
    ]
    uses = [Counter(column) for column in zip(*options, strict=True)]
    names = [
        next((name for name, used in zip(row, uses, strict=True) if used[name] == 1), row[-1])
        for row in options
    ]
    for name, count in Counter(names).items():
        if count > 1:
            raise KurabeError(f"Two data sources are called {name!r}. Give each its own `name`.")
    return names


def _path_names(source: str) -> tuple[str, ...]:
    if source.startswith("hf:"):
        return source[3:].split("/", 1)[-1].split(":")[0], source[3:], source
    path = PurePath(source)
    return path.stem, (PurePath(path.parent.name) / path.stem).as_posix(), source
