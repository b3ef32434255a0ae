"""Labels kept in a file of their own, line for line with the texts."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from msgspec.structs import replace

from kurabe.core.errors import KurabeError
from kurabe.data.columns import locate
from kurabe.data.encoding import TextFile, text_file
from kurabe.data.formats.base import Row, Table
from kurabe.data.local import is_file, local_file
from kurabe.data.reshape import reshaped
from kurabe.data.source import Source
from kurabe.data.tables import open_plain, open_table, plain_lines

_TEXTS = re.compile(r"(.*)text(\.txt)", re.IGNORECASE)
_FILE_NAME = re.compile(r".*\.(txt|labels?|csv|tsv)(\.gz)?", re.IGNORECASE)


def open_source(source: Source) -> tuple[Table, Source]:
    """Open a source's table, joining on any label file, whose column becomes `expected`."""
    if source.table is not None:
        return reshaped(source.table, source), source
    labels = _labels_file(source)
    if labels and source.path.lower().endswith(".txt"):  # Tabs and commas are then only text.
        table = open_plain(text_file(local_file(source.path), source.encoding), source.header)
    else:
        named = (source.expected, source.id, source.group, source.subject)
        wanted = list(filter(None, [*source.input, *source.tags, *named]))
        table = open_table(
            source.path, header=source.header, names=wanted, encoding=source.encoding
        )
        if labels is None or (source.expected and locate(table.columns, source.expected)):
            return reshaped(table, source), source
    column = "label" if table.format == "text" else Path(labels).name
    return _joined(table, labels, column, source.encoding), replace(source, expected=column)


def labels_like(source: Source, other: str) -> str | None:
    """Another file's labels, named as this source's are: test.gold for test.txt, so train.gold."""
    if not source.expected or not (labels := _labels_file(source)):
        return None
    texts, labels, path = Path(source.path).name, Path(labels).name, Path(other)
    shared = max(size for size in range(len(texts) + 1) if labels.startswith(texts[:size]))
    if not path.name.endswith(texts[shared:]):
        return None
    found = path.with_name(path.name.removesuffix(texts[shared:]) + labels[shared:])
    return str(found) if is_file(found) else None


def _labels_file(source: Source) -> str | None:
    path = Path(source.path)
    if source.expected:
        for candidate in (source.expected, str(path.parent / source.expected)):
            if is_file(candidate):
                return candidate
        return source.expected if _FILE_NAME.fullmatch(source.expected) else None
    if found := _TEXTS.fullmatch(path.name):
        beside = path.with_name(f"{found[1]}labels{found[2]}")
        return str(beside) if is_file(beside) else None
    return None


def _joined(table: Table, path: str, column: str, encoding: str | None) -> Table:
    labels = text_file(local_file(path), encoding)

    def rows() -> Iterator[Row]:
        numbered = ((n, label) for n, label in enumerate(plain_lines(labels), 1) if label)
        drift = doubt = None
        for row, entry in zip_longest(table, numbered):
            if row is None or entry is None:
                raise _unequal(table, labels)
            if table.format == "text":
                # Blank lines in different places would pair texts with their neighbours' labels.
                offset = int(row.place.rpartition(" ")[2]) - entry[0]
                if drift not in (None, offset):
                    doubt = doubt or row.place
                drift = offset
            yield Row(row.values | {column: entry[1]}, row.place)
        if doubt:
            raise KurabeError(
                f"{doubt}: the blank lines above it differ from those of {labels.name}, "
                "so its label is in doubt. Remove them."
            )

    names = _mapping(Path(path).with_name("mapping.txt"), encoding)
    return replace(
        table,
        columns=(*table.columns, column),
        rows=rows,
        label_names=table.label_names | ({column: names} if names else {}),
        notes=table.notes + labels.notes,
    )


def _unequal(table: Table, labels: TextFile) -> KurabeError:
    return KurabeError(
        f"{table.name} has {sum(1 for _ in table):,} rows, but {labels.name} has "
        f"{sum(map(bool, plain_lines(labels))):,} labels. They must match line for line."
    )


def _mapping(path: Path, encoding: str | None) -> tuple[str, ...]:
    """The names in a file of lines such as `0 negative`, if it is one."""
    if not is_file(path):
        return ()
    lines = filter(None, plain_lines(text_file(local_file(path), encoding)))
    pairs = [re.fullmatch(r"([0-9]{1,6})[\s,:=]+(.+)", line) for line in lines]
    names = {int(pair[1]): pair[2] for pair in pairs if pair}
    whole = sorted(names) == list(range(len(pairs)))
    return tuple(names[number] for number in sorted(names)) if whole else ()
