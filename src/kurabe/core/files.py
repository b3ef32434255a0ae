"""Writing files so that a crash leaves the old one or the new one, never half of either."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from kurabe.core.errors import KurabeError

_INPUT_OPTIONS = (
    "data",
    "train",
    "prompts",
    "pred",
    "plugins",
    "models",
    "tools",
    "corpus",
    "checks",
    "proposer",
    "human_labels",
)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes `path`'s place once the block has succeeded."""
    try:
        if path.exists() and not (path.is_file() or path.is_dir()):
            yield path  # A pipe or a device, such as /dev/stdout, must not be replaced.
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch = target.with_name(f".{target.stem}.{os.getpid()}.part{target.suffix}")
        try:
            yield scratch
            if target.is_file():
                shutil.copymode(target, scratch)
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise KurabeError(f"{path}: cannot write it: {error.strerror or error}") from error


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically, with its line ends as given."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def check_writable(path: Path) -> None:
    """Refuse, before any work is done, a path that `replacing` could not write."""
    try:
        if path.is_dir():
            raise KurabeError(f"{path}: this is a folder. Name a file in it.")
        if path.exists() and not os.access(path, os.W_OK):
            raise KurabeError(f"{path}: cannot write it: it is read-only.")
        if path.is_file() or not path.exists():
            folder = next(parent for parent in path.resolve().parents if parent.exists())
            if not folder.is_dir():
                raise KurabeError(f"{path}: cannot write it: {folder} is not a folder.")
            tempfile.NamedTemporaryFile(dir=folder).close()
    except OSError as error:
        raise KurabeError(f"{path}: cannot write it: {error.strerror or error}") from error


def cache_dir() -> Path:
    """Where converted models and indexes are kept. Everything in it can be made again."""
    if chosen := os.environ.get("KURABE_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kurabe"


def refuse_to_overwrite(output: str | Path | None, options: Mapping[str, Any]) -> None:
    """Raise if an output would replace a file that an experiment's options name as input."""
    if output is None or not Path(output).is_file():
        return
    for reference in _texts([options.get(key) for key in _INPUT_OPTIONS]):
        # A source may come before a file's name, and a function, column or sheet after it.
        for name in (reference, *re.split("[:#]", reference)):
            with suppress(OSError, ValueError):
                if Path(name).samefile(output):
                    raise KurabeError(
                        f"{output}: this is one of the run's inputs, which would be lost."
                        " Name another file."
                    )


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
