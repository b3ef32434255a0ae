"""Logging an application's bad answers, to be imported as cases later."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from kurabe.core.errors import KurabeError

Kind = Literal["corrected", "retried", "reported"]


def log_feedback(
    path: str | Path,
    inputs: Mapping[str, Any] | str,
    reply: Any,
    kind: Kind | None = None,
    *,
    correction: str | None = None,
    note: str | None = None,
    tags: Mapping[str, str] | None = None,
) -> None:
    """Append one answer to a JSONL log for `kurabe cases import`. Processes may share the log.

    `kind` defaults to "corrected" when there is a correction, and to "reported" otherwise.
    """
    entry = {
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "kind": kind or ("corrected" if correction else "reported"),
        "input": inputs if isinstance(inputs, str) else dict(inputs),
        "reply": reply,
        "correction": correction,
        "note": note,
        "tags": dict(tags) if tags else None,
    }
    line = json.dumps(
        {k: v for k, v in entry.items() if v is not None}, ensure_ascii=False, default=str
    )
    data = f"{line}\n".encode(errors="replace")
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        # One unbuffered write in append mode, so that lines from several processes never mix.
        with Path(path).open("ab", buffering=0) as log:
            written = log.write(data)
    except OSError as error:
        raise KurabeError(f"{path}: cannot write it: {error.strerror}") from error
    if written != len(data):
        raise KurabeError(f"{path}: only part of the entry could be written. Is the disk full?")
