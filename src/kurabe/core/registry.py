"""Finding strategies, tasks and model sources by name, the user's own included."""

import inspect
from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any

from kurabe.core.errors import KurabeError, suggest


class Registry:
    """Named things of one kind. Built-in ones are imported only when asked for."""

    def __init__(self, kind: str, built_in: Mapping[str, str]) -> None:
        self._kind = kind
        self._built_in = built_in
        self._added: dict[str, Any] = {}

    def names(self) -> list[str]:
        return [*self._built_in, *self._added]

    def is_built_in(self, name: str) -> bool:
        return name in self._built_in

    def add(self, name: str, value: Any) -> None:
        if self.is_built_in(name):
            raise KurabeError(f"{name!r} is a built-in {self._kind}; give yours another name.")
        self._added[name] = value

    def add_subclasses(self, values: Iterable[Any], base: type, attribute: str) -> int:
        """Add each subclass of `base` defined outside kurabe, under its own `attribute`."""
        found = [
            value
            for value in values
            if inspect.isclass(value)
            and issubclass(value, base)
            and not value.__module__.startswith("kurabe.")
            and isinstance(vars(value).get(attribute), str)
        ]
        for value in found:
            self.add(getattr(value, attribute), value)
        return len(found)

    def __contains__(self, name: str) -> bool:
        return name in self._built_in or name in self._added

    def __getitem__(self, name: str) -> Any:
        if name in self._added:
            return self._added[name]
        if name not in self._built_in:
            raise KurabeError(f"There is no {self._kind} {name!r}. {suggest(name, self.names())}")
        module, _, attribute = self._built_in[name].partition(":")
        return getattr(import_module(module), attribute)
