"""Naming and hashing the Python objects that users pass in place of names."""

import inspect
import os
import re
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from kurabe.core.errors import KurabeError
from kurabe.core.text import digest
from kurabe.core.usermodules import is_library

_MOST_VALUES = 200_000
_MAIN_GUARD = re.compile(r"__name__\s*==\s*['\"]__main__")


def object_name(value: Any) -> str:
    """What to call a function, a class or an instance of one."""
    if isinstance(value, partial):
        return object_name(value.func)
    name = getattr(value, "__name__", None)
    return (name if isinstance(name, str) else type(value).__name__).strip("<>")


def object_hash(value: Any) -> str:
    """A hash of an object's own code. What it holds or refers to is left to `state_hash`."""
    return _Hasher(state=False).hash(value)


def state_hash(value: Any) -> str:
    """A hash of the user's code that an object can reach, and of the data that it holds.

    It follows closures, defaults, attributes and the globals that the code names. Of a library's
    object it takes the type and the plain attributes, such as a client's model name.
    """
    return _Hasher(state=True).hash(value)


def import_reference(value: Any) -> str:
    """`FILE.py:NAME` or `MODULE:NAME` for a function or class. Raises if there is none."""
    name, module = object_name(value), sys.modules.get(getattr(value, "__module__", ""))
    file = getattr(module, "__file__", None)
    if not (inspect.isfunction(value) or inspect.isclass(value)):
        raise KurabeError(f"{name} is an object whose state exists only in that process")
    if module is None or not file or not Path(file).is_file():
        raise KurabeError(f"{name} was defined in a notebook or at a prompt, not in a file")
    names = [key for key, found in vars(module).items() if found is value]
    if not names:
        raise KurabeError(f"{name}, as it was passed, is not at the top level of {Path(file).name}")
    name = name if name in names else names[0]
    if module.__name__ == "__main__" and not _MAIN_GUARD.search(inspect.getsource(module)):
        raise KurabeError(
            f"{name} is in {Path(file).name}, which has no `if __name__ == '__main__'`, so that"
            " importing it would run the whole script"
        )
    if module.__package__ and module.__spec__:
        return f"{module.__spec__.name}:{name}"
    return f"{os.path.relpath(file) if Path(file).is_relative_to(Path.cwd()) else file}:{name}"


class _Hasher:
    """Flattens an object into a list of texts, without recursion."""

    def __init__(self, *, state: bool) -> None:
        self._state = state

    def hash(self, root: Any) -> str:
        texts: list[str] = []
        seen: dict[int, Any] = {}  # Holding each value keeps its id from being used again.
        waiting = [root]
        while waiting:
            if len(texts) > _MOST_VALUES:
                return os.urandom(16).hex()  # Too large to tell, so it counts as changed.
            value = waiting.pop()
            if _is_plain(value):
                texts.append(ascii(value))
            elif id(value) not in seen:
                seen[id(value)] = value
                with suppress(Exception):  # A proxy or a lazy attribute can raise anything.
                    parts = self._parts(value)
                    texts.append(f"{type(value).__name__} {len(parts)}")
                    waiting += parts
        return digest(texts)

    def _parts(self, value: Any) -> list[Any]:
        if isinstance(value, CodeType):
            return [value.co_code, value.co_names, value.co_varnames, value.co_consts]
        if isinstance(value, dict):
            return [item for pair in list(value.items()) for item in pair]
        if isinstance(value, list | tuple | set | frozenset):
            return list(value) if isinstance(value, list | tuple) else sorted(value, key=repr)
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, partial):
            return [value.func, value.args, value.keywords] if self._state else [value.func]
        if isinstance(value, FunctionType):
            return self._function_parts(value)
        if isinstance(value, ModuleType):
            return [value.__name__]
        if isinstance(value, type):
            return self._class_parts(value)
        return self._instance_parts(value)

    def _function_parts(self, function: FunctionType) -> list[Any]:
        parts = [function.__qualname__, getattr(function, "__wrapped__", None)]
        if is_library(function.__code__.co_filename):
            return parts
        if not self._state:
            return [*parts, function.__code__]
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        names = _names(function.__code__)
        named = [function.__globals__.get(name) for name in names]
        modules = [vars(m) for m in named if isinstance(m, ModuleType) and _is_users(m)]
        named += [module.get(name) for module in modules for name in names]
        defaults = function.__defaults__, function.__kwdefaults__
        return [*parts, function.__code__, defaults, cells, named]

    def _class_parts(self, kind: type) -> list[Any]:
        if not _is_users(sys.modules.get(kind.__module__)):
            return [kind.__qualname__]
        members = {
            name: getattr(member, "__func__", getattr(member, "fget", member))
            for name, member in vars(kind).items()
            if inspect.isfunction(member) or (self._state and not name.startswith(("__", "_abc")))
        }
        return [kind.__qualname__, kind.__bases__, members]

    def _instance_parts(self, value: Any) -> list[Any]:
        parts = [type(value), getattr(value, "__wrapped__", None)]
        if not self._state:
            return parts
        slots = getattr(value, "__struct_fields__", None) or getattr(value, "__slots__", ())
        held = {n: getattr(value, n, None) for n in slots} | getattr(value, "__dict__", {})
        if not _is_users(sys.modules.get(type(value).__module__)):
            held = {name: item for name, item in held.items() if _is_plain(item)}
        return [*parts, held]


def _is_plain(value: Any) -> bool:
    return value is None or type(value) in (str, bytes, int, float, bool)


def _is_users(module: ModuleType | None) -> bool:
    if module is None or module.__name__ == "__main__":
        return True
    return not is_library(getattr(module, "__file__", None) or "<built-in>")


def _names(code: CodeType) -> list[str]:
    nested = (each for each in code.co_consts if isinstance(each, CodeType))
    return [*code.co_names, *(name for each in nested for name in _names(each))]
