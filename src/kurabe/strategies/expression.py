"""Building checked strategies, from expressions such as `vote(few([2,5]), n=5)` or from objects.

An expression is parsed, never evaluated.
"""

import inspect
import json
import math
import re
from collections.abc import Iterator
from itertools import count, product
from typing import Any, get_args

import msgspec

from kurabe.core.errors import KurabeError, suggest
from kurabe.core.registry import Registry
from kurabe.core.text import fold_width, shorten
from kurabe.strategies.base import Strategy, check_calls

_BUILT_IN = {
    "zero": "kurabe.strategies.asking:Zero",
    "few": "kurabe.strategies.asking:Few",
    "cot": "kurabe.strategies.asking:Cot",
    "logprob": "kurabe.strategies.logprob:Logprob",
    "vote": "kurabe.strategies.composite:Vote",
    "fallback": "kurabe.strategies.composite:Fallback",
    "using": "kurabe.strategies.composite:Using",
    "act": "kurabe.strategies.react:Act",
    "react": "kurabe.strategies.react:React",
    "plan": "kurabe.strategies.plan:Plan",
}
STRATEGIES = Registry("strategy", _BUILT_IN)
MOST_CHARS = 4000
MOST_DEPTH = 12
MOST_ARMS = 200
MOST_PARTS = 1000
"""Strategies within one that was built in Python."""
_TOKEN = re.compile(r"""\s*("(?:[^"\\]|\\.)*"|'[^']*'|[()\[\],=]|[^\s()\[\],="']+|\S)""")
_NUMBER = re.compile(r"-?(\d{1,15}(\.\d*)?|\.\d+)(e[-+]?\d{1,3})?")
_CONSTANTS = {"true": True, "false": False}


def parse_strategies(text: str) -> list[Strategy]:
    """The strategies that an expression stands for: several if it holds a list."""
    try:
        if len(text) > MOST_CHARS:
            raise KurabeError(f"It is longer than {MOST_CHARS:,} characters.")
        parser = _Parser(text if "'" in text or '"' in text else fold_width(text))
        values = parser.values(0)
        parser.expect("")
        strategies = [_as_strategy(value) for value in values]
        for strategy in strategies:
            check_calls(strategy)
        return strategies
    except KurabeError as error:
        raise KurabeError(f"In the strategy {shorten(text, 100)!r}: {error}") from None


def validated(strategy: Strategy) -> Strategy:
    """A copy of a strategy that was built in Python, checked as an expression would be.

    An argument that takes a strategy may be given as an expression: `Review("vote(cot)")`.
    """
    if not isinstance(strategy, Strategy):
        is_class = inspect.isclass(strategy) and issubclass(strategy, Strategy)
        raise KurabeError(
            f"{strategy.__name__} is a class. Give an instance: {strategy.__name__}()."
            if is_class
            else 'A strategy is an expression such as "few(5)", or an instance of a subclass of'
            f" kurabe.Strategy, not {type(strategy).__name__}."
        )
    try:
        checked = _rebuilt(strategy, 0, count(1))
        check_calls(checked)
    except KurabeError as error:
        raise KurabeError(f"In the strategy {type(strategy).__name__}: {error}") from None
    return checked


def _checked(value: Any, annotation: Any, depth: int, parts: Iterator[int]) -> Any:
    """An argument with its strategies rebuilt. `parts` counts them: shared ones multiply."""
    if depth > MOST_DEPTH:
        raise KurabeError(f"It is nested more than {MOST_DEPTH} deep.")
    if isinstance(value, Strategy):
        return _rebuilt(value, depth, parts)
    if type(value) in (list, tuple):
        return type(value)(_checked(item, annotation, depth + 1, parts) for item in value)
    if type(value) is dict:
        return {key: _checked(item, annotation, depth + 1, parts) for key, item in value.items()}
    if value is None or not _takes_strategies(annotation):
        return value
    if not isinstance(value, str) or len(parsed := parse_strategies(value)) != 1:
        raise KurabeError(f"{shorten(repr(value), 60)} is not one strategy.")
    return parsed[0]


def _rebuilt(strategy: Strategy, depth: int, parts: Iterator[int]) -> Strategy:
    kind = type(strategy)
    if next(parts) > MOST_PARTS:
        raise KurabeError(f"It has more than {MOST_PARTS:,} parts.")
    if kind.solve is Strategy.solve or not inspect.iscoroutinefunction(kind.solve):
        raise KurabeError(f"{kind.__name__} needs `async def solve(self, problem, context)`.")
    if not kind.__module__.startswith("kurabe.") and strategy.name in _BUILT_IN:
        raise KurabeError(f"{strategy.name!r} is a built-in strategy; give yours another name.")
    changes = {}
    for field in _fields(kind):
        if (value := getattr(strategy, field.name)) is not field.default:
            value = _checked(value, field.type, depth + 1, parts)
            if value is None or not _takes_strategies(field.type):
                value = _convert(value, field, kind)
            changes[field.name] = value
    checked = msgspec.structs.replace(strategy, **changes)
    try:
        str(checked)
    except (TypeError, ValueError) as error:
        raise KurabeError(
            f"The fields of {kind.__name__} name its arm, so each must be JSON data, a strategy"
            f" or a function ({error}). Keep other objects outside it, or in a ClassVar."
        ) from None
    return checked


class _Parser:
    """Recursive descent. Each rule returns every value that its text sweeps over."""

    def __init__(self, text: str) -> None:
        self._tokens = [*_TOKEN.findall(text.strip()), "", ""]

    def values(self, depth: int) -> list[Any]:
        if depth > MOST_DEPTH:
            raise KurabeError(f"It is nested more than {MOST_DEPTH} deep.")
        if self._accept("["):
            items = self.values(depth + 1)
            while self._accept(",") and self._tokens[0] != "]":
                items += self.values(depth + 1)
            self.expect("]")
            return items
        if self._tokens[0] in ("", "(", ")", "]", ",", "=", "'", '"'):
            raise KurabeError(f"Expected a name or a value, but found {self._found()}.")
        word = self._tokens.pop(0)
        return self._call(word, depth) if self._accept("(") else [_constant(word)]

    def expect(self, token: str) -> None:
        if not self._accept(token):
            wanted = repr(token) if token else "nothing more"
            raise KurabeError(f"Expected {wanted}, but found {self._found()}.")

    def _call(self, name: str, depth: int) -> list[Strategy]:
        kind = STRATEGIES[name]
        names: list[str | None] = []
        sweeps: list[list[Any]] = []
        while not self._accept(")"):
            keyword = self._tokens.pop(0) if self._tokens[1] == "=" else None
            self._accept("=")
            names.append(keyword)
            sweeps.append(self.values(depth + 1))
            if self._tokens[0] != ")" and not self._accept(","):
                self.expect(")")
        if math.prod(map(len, sweeps)) > MOST_ARMS:
            raise KurabeError(f"It sweeps over more than {MOST_ARMS} strategies.")
        return [_build(kind, list(zip(names, each, strict=True))) for each in product(*sweeps)]

    def _accept(self, token: str) -> bool:
        if found := self._tokens[0] == token:
            self._tokens = [*self._tokens[1:], ""]
        return found

    def _found(self) -> str:
        return repr(self._tokens[0]) if self._tokens[0] else "the end"


def _constant(word: str) -> Any:
    if word[0] == "'":
        return word[1:-1]
    if word[0] == '"':
        try:
            return json.loads(word)
        except ValueError:
            return word[1:-1]  # A Windows path, whose backslashes are not escapes.
    if _NUMBER.fullmatch(word):
        return int(word) if word.lstrip("-").isdigit() else float(word)
    return _CONSTANTS.get(word.lower(), word)


def _as_strategy(value: Any) -> Strategy:
    return value if isinstance(value, Strategy) else _build(STRATEGIES[str(value)], [])


def _build(kind: type[Strategy], arguments: list[tuple[str | None, Any]]) -> Strategy:
    fields = {field.name: field for field in _fields(kind)}
    unnamed = iter(kind.__match_args__)
    given: dict[str, Any] = {}
    for keyword, value in arguments:
        name = keyword or next(unnamed, None)
        if name is None:
            raise KurabeError(f"{kind.name} takes {value!s} only by name: {', '.join(fields)}.")
        if name not in fields:
            raise KurabeError(f"{kind.name} has no argument {name!r}. {suggest(name, fields)}")
        if name in given:
            raise KurabeError(f"{kind.name} is given {name!r} twice.")
        given[name] = _convert(value, fields[name], kind)
    for name, field in fields.items():
        if field.required and name not in given:
            raise KurabeError(f"{kind.name} needs its argument {name!r}.")
    return kind(**given)


def _fields(kind: type[Strategy]) -> tuple[msgspec.structs.FieldInfo, ...]:
    try:
        return msgspec.structs.fields(kind)
    except NameError as error:
        raise KurabeError(f"The type hints of {kind.__name__} cannot be read: {error}.") from None


def _takes_strategies(annotation: Any) -> bool:
    """Whether a type is a strategy, or is made of one, as `list[Strategy] | None` is."""
    if arguments := get_args(annotation):
        return any(map(_takes_strategies, arguments))
    return inspect.isclass(annotation) and issubclass(annotation, Strategy)


def _convert(value: Any, field: msgspec.structs.FieldInfo, kind: type[Strategy]) -> Any:
    if field.type in (Strategy, Strategy | None) and value is not None:
        return _as_strategy(value)
    try:
        return msgspec.convert(value, field.type)
    except msgspec.ValidationError as error:
        info = msgspec.inspect.type_info(field.type)
        if isinstance(info, msgspec.inspect.LiteralType):
            hint = suggest(str(value), map(str, info.values))
        else:
            hint = f"{error}.".replace("`", "")
        given = shorten(str(value), 100)
        raise KurabeError(f"{kind.name} cannot take {field.name}={given}. {hint}") from None
    except TypeError:  # msgspec cannot check this type, such as a union of two classes.
        return value
