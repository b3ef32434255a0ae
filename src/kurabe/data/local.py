"""Turning a path, a pipe or a gzip file into a regular file that can be read many times."""

import atexit
import gzip
import stat
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from kurabe.core.errors import KurabeError, suggest
from kurabe.data import limits

_copies: dict[tuple[int, int, int], Path] = {}


class File(Struct, frozen=True):
    """A regular file, which may be a temporary copy, and the name that messages use for it."""

    path: Path
    name: str
    version: tuple[int, int]
    """Its size and modification time when it was first opened."""

    @property
    def suffix(self) -> str:
        return Path(self.name.lower().removesuffix(".gz")).suffix

    @property
    def size(self) -> int:
        return self.version[0]

    def head(self, size: int) -> bytes:
        with self.path.open("rb") as stream:
            return stream.read(size)

    def check_unchanged(self) -> None:
        """Raise if the file has changed since it was first opened and validated."""
        with suppress(OSError):
            if _version(self.path) == self.version:
                return
        raise KurabeError(f"{self.name}: it changed while it was being read. Run again.")


def local_file(source: str | Path, name: str | None = None) -> File:
    """The file at a path. A pipe or a gzip file is first copied, once, to a temporary file."""
    name = name or str(source)
    path = Path("/dev/stdin" if str(source) == "-" else source)
    try:
        with suppress(RuntimeError):  # `~name` is an ordinary file name when nobody has that name.
            path = path.expanduser()
        mode = path.stat().st_mode
        if stat.S_ISDIR(mode):
            raise KurabeError(f"{name}: this is a folder. Name a file in it.")
        # On macOS, reopening a redirected /dev/stdin goes on from where it was left.
        if not stat.S_ISREG(mode) or str(path).startswith(("/dev/stdin", "/dev/fd/")):
            path = _copy(path, name, packed=False)
        with path.open("rb") as stream:
            packed = stream.read(3) == b"\x1f\x8b\x08"
        if packed:
            path = _copy(path, name, packed=True)
        return File(path.absolute(), name, _version(path))
    except FileNotFoundError:
        raise KurabeError(f"{name}: there is no such file.{_similar_name(path)}") from None
    except (OSError, EOFError, ValueError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise KurabeError(f"{name}: cannot read it: {cause}.") from error


def is_file(path: str | Path) -> bool:
    """Whether a path names a file or a pipe. An invalid path gives False."""
    try:
        return not stat.S_ISDIR(Path(path).expanduser().stat().st_mode)
    except (OSError, ValueError, RuntimeError):
        return False


def _version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _identity(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino, status.st_mtime_ns


def _copy(path: Path, name: str, *, packed: bool) -> Path:
    if copy := _copies.get(_identity(path)):
        return copy
    with (
        gzip.open(path) if packed else path.open("rb") as stream,
        tempfile.NamedTemporaryFile(prefix="kurabe-", delete=False) as target,
    ):
        copy = Path(target.name)
        atexit.register(copy.unlink, missing_ok=True)
        while chunk := stream.read(1 << 20):
            target.write(chunk)
            if target.tell() > limits.UNPACKED_BYTES:
                raise limits.too_large(name, limits.UNPACKED_BYTES, "piped or compressed data")
            if len(chunk) == target.tell() == 1 << 20 and not chunk.strip(b"\0"):
                raise KurabeError(f"{name}: it holds nothing but zero bytes.")
    _copies[_identity(path)] = copy  # Taken afterwards, since writing to a pipe changes its time.
    return copy


def _similar_name(path: Path) -> str:
    with suppress(OSError):
        hint = suggest(path.name, (sibling.name for sibling in path.parent.iterdir()))
        if hint.endswith("?"):
            return f" {hint}"
    return ""
