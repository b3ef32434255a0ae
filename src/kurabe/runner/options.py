"""Reading options, as people write them in flags, YAML or Python, into an `Experiment`."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from kurabe.calls.session import ANY_MODEL
from kurabe.core.errors import KurabeError, suggest
from kurabe.core.secrets import find_keys
from kurabe.core.text import as_text
from kurabe.data.cases import Source
from kurabe.runner.experiment import Experiment, ModelEntry
from kurabe.runner.paths import beside

Options = dict[str, Any]

ALIASES = {
    "n": "limit",
    "model": "models",
    "strategy": "strategies",
    "prompt": "prompts",
    "tool": "tools",
    "plugin": "plugins",
    "base_urls": "base_url",
    "model_options": "model_option",
    "prices": "price",
}
COLUMN_KEYS = ("input", "expected", "label_map", "tags", "header")
"""Options that say how to read a source. Given for the run, they hold for each source."""
SOURCE_ALIASES = {"data": "path", "file": "path", "source": "path"}
_MOST_EXPERIMENT_BYTES = 1_000_000


def read_experiment(source: Any, given: Mapping[str, Any]) -> Experiment:
    """The experiment that a data source or experiment file, and some options, describe."""
    options = _tidy(given, "")
    written = _experiment_file(source)
    if written is None:
        return _build(options if source is None else {**options, **_tidy({"data": source}, "")}, "")
    where = f"{source}: "
    from_file = beside(_tidy(written, where), Path(source).parent)
    if not from_file.get("data"):
        raise KurabeError(f"{where}an experiment needs `data`, and a file of cases must be a list.")
    _build(from_file, where)
    for entry in from_file.get("models", ()):  # Flags override the file, entries included.
        for key in options.keys() & entry.keys() - {"model_option"}:
            del entry[key]
    for entry in from_file["data"]:
        for key in options.keys() & entry.keys():
            del entry[key]
    return _build(from_file | options, "")


def _experiment_file(source: Any) -> Mapping[str, Any] | None:
    if not isinstance(source, str | Path) or Path(source).suffix.lower() not in (".yaml", ".yml"):
        return None
    if Path(source).is_file() and Path(source).stat().st_size > _MOST_EXPERIMENT_BYTES:
        return None
    from kurabe.data.yamlfile import load_yaml

    content = load_yaml(Path(source))
    return content if isinstance(content, dict) else None


def _tidy(given: Mapping[str, Any], where: str) -> Options:
    """Each option under its own name, and in its one shape."""
    known = [*Experiment.__struct_fields__, *COLUMN_KEYS]
    return _shaped(_renamed(given, known, ALIASES, where), where)


def _renamed(given: Any, known: Iterable[str], aliases: Mapping[str, str], where: str) -> Options:
    known, options = list(known), {}
    for written, value in given.items():
        key = str(written).replace("-", "_")
        if (key := aliases.get(key, key)) not in known:
            raise KurabeError(f"{where}There is no option {written!r}. {suggest(key, known)}")
        if value is not None and not (isinstance(value, tuple) and not value):
            options[key] = str(value) if isinstance(value, Path) else value
    return options


def _shaped(options: Options, where: str) -> Options:
    try:
        return {key: _SHAPES.get(key, _as_is)(value) for key, value in options.items()}
    except KurabeError as error:
        raise KurabeError(f"{where}{error}") from None


def _build(options: Options, where: str) -> Experiment:
    options = dict(options)
    columns = {key: options.pop(key) for key in COLUMN_KEYS if key in options}
    options["data"] = [columns | entry for entry in options.get("data", ())]
    try:
        experiment = msgspec.convert(options, Experiment, strict=False)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).replace("`", "").partition(" - at $.")
        key = re.split(r"[.\[]", place)[0]
        shown = f" {options[key]!r}" if isinstance(options.get(key), str | int | float) else ""
        hint = " It is a fraction: 90% is 0.9." if "<= 1.0" in problem or "< 1.0" in problem else ""
        raise KurabeError(
            f"{where}{place or 'An option'} cannot be{shown or ' that'}: {problem}.{hint}"
        ) from None
    e = experiment
    find_keys(
        as_text([e.models, e.base_url, e.model_option, e.strategies, e.tools, e.judge, e.otlp])
    )
    return experiment


def _as_is(value: Any) -> Any:
    return value


def _items(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _texts(value: Any) -> list[str]:
    return [_text(item) for item in _items(value)]


def _text(value: Any) -> str:
    if callable(value):
        raise KurabeError(
            f"Give {getattr(value, '__name__', value)} by name, not as an object: a model as"
            " 'python:FILE.py:FUNCTION', a tool as 'FILE.py:FUNCTION', a strategy as an expression."
        )
    return str(value)


def _expressions(value: Any) -> list[str]:
    """YAML's `[vote(cot, n=3)]` is two items, split at the comma; they are put together again."""
    joined: list[str] = []
    for text in _texts(value):
        if joined and joined[-1].count("(") > joined[-1].count(")") and isinstance(value, list):
            joined[-1] += f", {text}"
        else:
            joined.append(text)
    return joined


def _names(value: Any) -> list[str]:
    """A list, or one text with commas."""
    if isinstance(value, list):
        return [as_text(item).strip() for item in value]
    pieces = (piece for item in _texts(value) for piece in re.split("[,，、]", item))
    return [piece.strip() for piece in pieces if piece.strip()]


def _labels(value: Any) -> dict[str, str]:
    if isinstance(value, Mapping):
        return {as_text(label): as_text(text or "") for label, text in value.items()}
    if isinstance(value, list) and any(isinstance(item, Mapping) for item in value):
        parts = (_labels(item if isinstance(item, Mapping) else [item]) for item in value)
        return {label: text for part in parts for label, text in part.items()}
    names = _names(value)
    if len(set(names)) < len(names):
        raise KurabeError(f"The labels {', '.join(names)} name the same one twice.")
    return dict.fromkeys(names, "")


def _pairs(items: Iterable[str]) -> dict[str, str]:
    pairs = {}
    for item in items:
        key, equals, value = item.partition("=")
        if not equals:
            raise KurabeError(f"{item!r} is not of the form NAME=VALUE.")
        pairs[key.strip()] = value.strip()
    return pairs


def _text_map(split: Callable[[Any], list[str]]) -> Callable[[Any], dict[str, str]]:
    return lambda value: _labels(value) if isinstance(value, Mapping) else _pairs(split(value))


def _model_options(value: Any) -> Options:
    options = dict(value) if isinstance(value, Mapping) else _pairs(_texts(value))
    return {key: _json_or_text(item) for key, item in options.items()}


def _json_or_text(value: Any) -> Any:
    try:
        return msgspec.json.decode(value) if isinstance(value, str) else value
    except msgspec.DecodeError:
        return value


def _prices(value: Any) -> Options:
    if isinstance(value, Mapping):
        by_model = {ANY_MODEL: value} if "input" in value else value
    elif all(re.fullmatch(r"[\d.]+", text) for text in _texts(value)):
        by_model = {ANY_MODEL: _texts(value)}
    else:
        by_model = {m or ANY_MODEL: p for m, _, p in (t.rpartition("=") for t in _texts(value))}
    return {model: _price(price) for model, price in by_model.items()}


def _price(value: Any) -> Any:
    if isinstance(value, Mapping):
        return value
    if len(numbers := _names(value)) not in (2, 3):
        raise KurabeError("A price is INPUT,OUTPUT or INPUT,OUTPUT,CACHED, per million tokens.")
    return dict(zip(("input", "output", "cached"), numbers, strict=False))


def _entries(kind: Any, main: str, aliases: Mapping[str, str]) -> Callable[[Any], list[Options]]:
    def entry(item: Any) -> Options:
        if not isinstance(item, Mapping):
            return {main: _text(item)}
        return _shaped(_renamed(item, kind.__struct_fields__, aliases, ""), "")

    return lambda value: [entry(item) for item in _items(value)]


_SHAPES: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("prompts", "pred", "plugins", "tools", "base_url"), _texts),
    **dict.fromkeys(("noise", "input", "tags"), _names),
    **dict.fromkeys(("expected", "baseline"), _text),
    "data": _entries(Source, "path", SOURCE_ALIASES),
    "models": _entries(ModelEntry, "name", {**ALIASES, "model": "name"}),
    "strategies": _expressions,
    "labels": _labels,
    "describe": _text_map(_texts),
    "label_map": _text_map(_names),
    "model_option": _model_options,
    "price": _prices,
}
