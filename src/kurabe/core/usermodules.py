"""Keeping the user's imported modules true to their files, within one Python process."""

import ast
import hashlib
import importlib
import os
import site
import sys
import sysconfig
import threading
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from importlib.machinery import PathFinder, SourceFileLoader
from itertools import takewhile
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

LOADED_PREFIX = "kurabe_user_"
"""Starts the module name of each file that the user names as `FILE.py`."""
_OWN_FOLDER = str(Path(__file__).parents[1])

_imported: dict[str, tuple[object, str]] = {}
"""By file: the module's spec, which a reload replaces, and the hash of the text that it ran."""
_read: dict[str, tuple[tuple[int, int] | None, set[str]]] = {}
"""Each data file that the user's code has read: its time and size then, and who read it."""
_folders: set[Path] = set()
"""Those from which the user's files have been loaded."""
_entered: set[Path] = set()
"""Those among them of the current command."""
_side_by_side: set[Path] = set()
_unchecked = threading.Event()
_watching = ContextVar("watching", default=False)


class FreshLoader(SourceFileLoader):
    """Skips bytecode caches, which miss an edit of equal length made within the same second."""

    def path_stats(self, path: str) -> dict[str, Any]:
        raise OSError


def is_library(file: str) -> bool:
    """Whether a file is part of Python, of an installed package or of kurabe."""
    return file.startswith(_library_folders()) or "site-packages" in file


def file_hash(file: str) -> str:
    """A hash of a file's bytes; "" if it cannot be read."""
    with suppress(OSError):
        return hashlib.blake2b(Path(file).read_bytes(), digest_size=8).hexdigest()
    return ""


def imported_files(*, verify: bool = False) -> dict[str, str]:
    """The hash of each of the user's modules as it was imported, by absolute path.

    A module that is new here is taken to match its file, unless it is to be verified.
    """
    for module, file in _modules().values():
        if file not in _imported or _imported[file][0] is not module.__spec__:
            outdated = verify and any(map(is_outdated, list(vars(module).values())))
            _imported[file] = module.__spec__, "unknown" if outdated else file_hash(file)
    return {file: found for file, (_, found) in _imported.items()}


def is_outdated(value: Any) -> bool:
    """Whether it is a function of the user's that its file no longer holds."""
    if not isinstance(value, FunctionType):
        return False
    file, loader = value.__code__.co_filename, value.__globals__.get("__loader__")
    if type(loader) is not SourceFileLoader or loader.path != file or is_library(file):
        return False  # Another loader, such as pytest's, may have rewritten it.
    return value.__code__ not in _compiled(file, file_hash(file))


def begin_command() -> list[str]:
    """The user's modules that were edited since they were imported. `enter` runs them again."""
    _unchecked.set()
    _entered.clear()
    _side_by_side.clear()
    return [file for file, found in imported_files(verify=True).items() if file_hash(file) != found]


def enter(folder: Path) -> None:
    """Make imports find this folder's modules, as they now are, before another version's."""
    if folder not in _entered:
        _entered.add(folder)
        _folders.update((folder, Path.cwd()))
        _forget_twins(folder, _folders)
        swapped = [str(_twin(path, folder, _folders) or path) for path in sys.path]
        sys.path[:] = dict.fromkeys([str(folder), str(Path.cwd()), *swapped])
        importlib.invalidate_caches()
    if _unchecked.is_set():
        _unchecked.clear()
        _reload_edited()


def keep_apart(folders: Collection[Path]) -> None:
    """Stop the applications in these folders from importing each other's modules in a call."""
    if len(folders) > 1:
        for folder in folders:
            _forget_twins(folder, folders)
        _side_by_side.update(folders)
        if _TwinGuard not in sys.meta_path:
            sys.meta_path.insert(0, _TwinGuard)


@contextmanager
def watching_reads() -> Iterator[None]:
    """Note the files that are read in this block: a module may keep what it read from them."""
    _install_audit_hook()
    token = _watching.set(True)
    try:
        yield
    finally:
        _watching.reset(token)


class _TwinGuard:
    """An import hook that refuses a module of which each application has its own version."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> None:
        spec = PathFinder.find_spec(name, path) if _side_by_side and _watching.get() else None
        if (
            spec
            and spec.origin
            and any(_twin(spec.origin, f, _side_by_side) for f in _side_by_side)
        ):
            raise ImportError(
                f"each application has its own {name}, and Python cannot tell which one a call"
                " means. Import it at the top, or make two runs and `kurabe diff` them"
            )


def _twin(path: str, folder: Path, others: Collection[Path]) -> Path | None:
    """What has the place in `folder` that `path` has in one of the others."""
    if is_library(f"{path}{os.sep}"):
        return None
    real = Path(os.path.realpath(path))
    homes = (home for home in real.parents if home != folder and home in others)
    twins = (folder / real.relative_to(home) for home in homes)
    return next((twin for twin in twins if twin.exists()), None)


def _forget_twins(folder: Path, others: Collection[Path]) -> None:
    imported_files()
    twinned = {
        name.partition(".")[0]
        for name, (_, file) in _modules().items()
        if not name.startswith(LOADED_PREFIX) and _twin(file, folder, others)
    }
    for name in [name for name in sys.modules if name.partition(".")[0] in twinned]:
        del sys.modules[name]


def _reload_edited() -> None:
    """Run each edited module again, then each that imports one. A notebook's names stay valid."""
    stale = {file for file, found in imported_files().items() if file_hash(file) != found}
    for data in [data for data, (then, _) in _read.items() if _stamp(data) != then]:
        stale |= _read.pop(data)[1]
    if not stale:
        return
    names: set[str] = set()
    for name, (module, file) in _modules().items():  # In this order, imports come first.
        if name.startswith(LOADED_PREFIX):
            del sys.modules[name]
        elif file in stale or names & _imports(file):
            names.add(name.rpartition(".")[2])
            stale.add(file)
            _run_again(name, module, file)
    for file in stale:
        _imported.pop(file, None)


def _run_again(name: str, module: ModuleType, file: str) -> None:
    kept = {k: v for k, v in vars(module).items() if k[:2] == "__" or f"{name}.{k}" in sys.modules}
    try:
        vars(module).clear()  # A name that the edit removed must go too.
        vars(module).update(kept)
        with watching_reads():
            FreshLoader(name, file).exec_module(module)
    except (Exception, SystemExit):  # Whoever needs it will import it, and be told why not.
        sys.modules.pop(name, None)
        parent, _, last = name.rpartition(".")
        vars(sys.modules.get(parent, ModuleType(""))).pop(last, None)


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


def _imports(file: str) -> set[str]:
    """Each word in a file's import statements."""
    with suppress(OSError, SyntaxError, ValueError):
        nodes = ast.walk(ast.parse(Path(file).read_bytes()))
        lines = [ast.unparse(n) for n in nodes if isinstance(n, ast.Import | ast.ImportFrom)]
        return set(" ".join(lines).replace(".", " ").replace(",", " ").split())
    return set()


@cache
def _compiled(file: str, version: str) -> list[CodeType]:
    """All the code in one version of a file."""
    codes: list[CodeType] = []
    with suppress(OSError, SyntaxError, ValueError):
        codes.append(compile(Path(file).read_bytes(), file, "exec", dont_inherit=True))
    for code in codes:
        codes += (inner for inner in code.co_consts if isinstance(inner, CodeType))
    return codes


def _stamp(file: str) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        found = Path(file).stat()
        return found.st_mtime_ns, found.st_size
    return None


@cache
def _library_folders() -> tuple[str, ...]:
    folders: list[Any] = [sysconfig.get_path("stdlib"), *site.getsitepackages(), _OWN_FOLDER]
    # `pip install --target` makes a folder of packages under any name.
    others = (Path(path).absolute() for path in sys.path)
    folders += [path for path in others if path != Path.cwd() and any(path.glob("*.dist-info"))]
    return (*(f"{folder}{os.sep}" for folder in folders), "<frozen", "<built-in")


@cache
def _install_audit_hook() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _watching.get() and arguments[1] == "r":
            file = str(Path(str(arguments[0])).absolute())
            is_data = not file.endswith((".py", ".pyc")) and not file.startswith(("/proc", "/dev"))
            if is_data and file not in _read and not is_library(file):
                stack = traceback.walk_stack(sys._getframe(1))
                callers = (frame.f_code.co_filename for frame, _ in stack)
                within = takewhile(lambda name: not name.startswith(_OWN_FOLDER), callers)
                _read[file] = _stamp(file), {name for name in within if not is_library(name)}

    sys.addaudithook(hook)
