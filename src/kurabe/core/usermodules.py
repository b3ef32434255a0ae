"""Knowing which of the user's own modules are imported, and whether their files have changed."""

import hashlib
import importlib
import os
import re
import site
import struct
import sys
import sysconfig
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

LOADED_PREFIX = "kurabe_user_"
"""Starts the module name of each file that the user names as `FILE.py`."""
_UNKNOWN = "unknown"

_imported: dict[str, tuple[object, str]] = {}
"""By file: the module's spec, which a reload replaces, and the hash of the text that it ran."""
_read: dict[str, tuple[int, int] | None] = {}
"""The other files that the user's code has read, with their time and size then."""
_unchecked = threading.Event()
_watching = ContextVar("watching", default=False)


def is_library(file: str) -> bool:
    """Whether a file is part of Python, of an installed package or of kurabe."""
    return file.startswith(_library_folders()) or "site-packages" in file


def file_hash(file: str) -> str:
    """A hash of a file's bytes; "" if it cannot be read."""
    try:
        return hashlib.blake2b(Path(file).read_bytes(), digest_size=8).hexdigest()
    except OSError:
        return ""


def imported_files() -> dict[str, str]:
    """The hash of each of the user's modules as it was imported, by absolute path."""
    for module, file in _modules().values():
        if file not in _imported or _imported[file][0] is not module.__spec__:
            known = not _older_bytecode(module, file)
            _imported[file] = module.__spec__, file_hash(file) if known else _UNKNOWN
    return {file: found for file, (_, found) in _imported.items()}


def edited_files() -> list[str]:
    """The user's modules whose files are no longer what this process runs."""
    return [file for file, found in imported_files().items() if file_hash(file) != found]


def expect_edits() -> None:
    """Note that a command begins, before which the user may have edited files."""
    _unchecked.set()


def forget_edited() -> None:
    """Once in a command, make imports run each edited module again, and each that may use one."""
    if not _unchecked.is_set():
        return
    _unchecked.clear()
    edited = [*edited_files(), *(file for file, then in _read.items() if _stamp(file) != then)]
    if edited:
        _read.clear()
        _forget(edited)


def forget_shadowed(folder: Path) -> None:
    """Forget another folder's modules that have the names of this one's, as two versions do."""
    imported_files()
    for name, (_, file) in _modules().items():
        top, path = name.partition(".")[0], Path(file).resolve()
        if has_module(folder, top) and folder / top not in (path.with_suffix(""), *path.parents):
            del sys.modules[name]


def has_module(folder: Path, name: str) -> bool:
    return (folder / f"{name}.py").is_file() or any((folder / name).glob("*.py"))


@contextmanager
def watching_reads() -> Iterator[None]:
    """Note the files that are read in this block: a module may keep what it read from them."""
    _install_audit_hook()
    token = _watching.set(True)
    try:
        yield
    finally:
        _watching.reset(token)


def _forget(files: list[str]) -> None:
    modules = _modules()
    texts = {file: _text(file) for _, file in modules.values()}
    stale, found = set(), set(files)
    while found:  # `from a import B` leaves no trace of `a`, so go by the mention of its name.
        stale |= found
        stems = {Path(f).parent.name if f.endswith("__init__.py") else Path(f).stem for f in found}
        mention = re.compile(rf"\b({'|'.join(map(re.escape, stems))})\b")
        found = {file for file, text in texts.items() if mention.search(text)} - stale
    for name, (module, file) in modules.items():
        if file in stale or name.startswith(LOADED_PREFIX):
            del sys.modules[name]
            parent, _, last = name.rpartition(".")
            with suppress(KeyError):
                del vars(sys.modules[parent])[last]
            # Cached bytecode misses an edit of equal length made within the same second.
            with suppress(OSError):
                Path(getattr(module, "__cached__", None) or "").unlink()
    for file in stale:
        _imported.pop(file, None)
    importlib.invalidate_caches()


def _modules() -> dict[str, tuple[ModuleType, str]]:
    """The user's modules and their files, by name. The running script is not among them."""
    files = (
        (name, module, vars(module).get("__file__"))
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType and name not in ("__main__", "__mp_main__")
    )
    return {
        name: (module, file)
        for name, module, file in files
        if isinstance(file, str) and file.endswith(".py") and not is_library(file)
    }


def _older_bytecode(module: ModuleType, file: str) -> bool:
    """Whether the bytecode written when the module was imported is of an earlier text."""
    with suppress(OSError, struct.error):
        if not (module.__name__.startswith(LOADED_PREFIX) or sys.dont_write_bytecode):
            with Path(getattr(module, "__cached__", None) or "").open("rb") as cached:
                flags, seconds, size = struct.unpack("<4xIII", cached.read(16))
            now = Path(file).stat()
            return not flags and (seconds, size) != (int(now.st_mtime), now.st_size)
    return False


def _text(file: str) -> str:
    with suppress(OSError):
        return Path(file).read_text("utf-8", errors="replace")
    return ""


def _stamp(file: str) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        found = Path(file).stat()
        return found.st_mtime_ns, found.st_size
    return None


@cache
def _library_folders() -> tuple[str, ...]:
    paths = sysconfig.get_paths()
    folders = [paths["stdlib"], paths["purelib"], *site.getsitepackages()]
    folders.append(str(Path(__file__).parent.parent))
    return (*(folder + os.sep for folder in folders), "<frozen", "<built-in")


@cache
def _install_audit_hook() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _watching.get() and arguments[1] == "r":
            file = str(Path(str(arguments[0])).absolute())
            other = is_library(file) or file.endswith(".pyc") or file.startswith(("/proc", "/dev"))
            if not other and file not in _read:
                _read[file] = _stamp(file)

    sys.addaudithook(hook)
