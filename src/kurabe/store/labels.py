"""The labels that people gave with `kurabe label`, each under a hash of all that they were shown.

They are a file of their own beside the database: they belong to no one run, and outlast `prune`.
"""

import os
from contextlib import suppress
from pathlib import Path

import msgspec

from kurabe.store.database import StoreError

FILE_NAME = "labels.jsonl"


class _Line(msgspec.Struct):
    key: str
    score: float | None
    """None if it was skipped."""


def labels_size(folder: Path) -> int:
    """Grows with each label, and is 0 if there is none."""
    path = folder / FILE_NAME
    return path.stat().st_size if path.is_file() else 0


def stored_labels(folder: Path) -> dict[str, float | None]:
    """Each key's latest label."""
    found = {}
    for line in (folder / FILE_NAME).read_bytes().splitlines() if labels_size(folder) else ():
        with suppress(msgspec.DecodeError):  # Half written in a crash, so it is asked for again.
            label = msgspec.json.decode(line, type=_Line)
            if label.score is None or 0 <= label.score <= 1:
                found[label.key] = label.score
    return found


def save_label(folder: Path, key: str, score: float | None) -> None:
    try:
        with (folder / FILE_NAME).open("ab") as file:
            # The line end comes first, so that a half-written line cannot spoil this one.
            file.write(b"\n" * bool(file.tell()) + msgspec.json.encode(_Line(key, score)))
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise StoreError(
            f"{folder / FILE_NAME}: cannot keep the label: {error.strerror}."
        ) from None
