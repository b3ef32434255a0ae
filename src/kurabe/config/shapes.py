"""Turning an option's value, as people write it in a flag, YAML or Python, into its one shape."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from os import PathLike, fspath
from typing import Any

import msgspec

from kurabe.calls.prices import ANY_MODEL
from kurabe.core.errors import KurabeError
from kurabe.core.text import as_text


def as_given(value: Any) -> Any:
    """A path as text, and anything else as it is."""
    return fspath(value) if isinstance(value, PathLike) else value


def items(value: Any) -> list[Any]:
    """A list, or one item in place of it."""
    return list(map(as_given, value if isinstance(value, list | tuple) else [value]))


def text(value: Any) -> Any:
    """A number as text: YAML reads a column called 2 as one."""
    return str(value) if isinstance(value, int | float) else as_given(value)


def texts(value: Any) -> list[Any]:
    return list(map(text, items(value)))


def expressions(value: Any) -> list[Any]:
    """YAML's `[vote(cot, n=3)]` is two items, split at the comma; they are put together again."""
    joined: list[Any] = []
    for item in texts(value):
        last = joined[-1] if joined and isinstance(value, list) and isinstance(item, str) else None
        if isinstance(last, str) and last.count("(") > last.count(")"):
            joined[-1] += f", {item}"
        else:
            joined.append(item)
    return joined


def names(value: Any) -> list[str]:
    """A list, or one text with commas."""
    if isinstance(value, list):
        return [as_text(item).strip() for item in value]
    pieces = (piece for item in items(value) for piece in re.split("[,，、]", str(item)))
    return [piece.strip() for piece in pieces if piece.strip()]


def scale(value: Any) -> list[float]:
    """Two numbers, the lower first, as a list or as "1,5"."""
    # A rubric's `scale` may be written 1-5, so this may too.
    text = re.sub(r"(?<=\d) ?(?:[-–]|to) ?(?=\d)", ",", value) if isinstance(value, str) else value
    given = value if isinstance(value, list | tuple) else names(text)
    with suppress(ValueError, TypeError, OverflowError):
        low, high = map(float, given)
        if -1e9 < low < high < 1e9:
            return [low, high]
    raise KurabeError(
        f"--scale cannot be {value!r:.60}. Give the lowest and the highest rating, as in 1,5."
    )


def labels(value: Any) -> dict[str, str]:
    """Each label with its description, or ""."""
    if isinstance(value, Mapping):
        return {as_text(label): as_text(said or "") for label, said in value.items()}
    if isinstance(value, list) and any(isinstance(item, Mapping) for item in value):
        parts = (labels(item if isinstance(item, Mapping) else [item]) for item in value)
        return {label: said for part in parts for label, said in part.items()}
    listed = names(value)
    if len(set(listed)) < len(listed):
        raise KurabeError(f"The labels {', '.join(listed)} name the same one twice.")
    return dict.fromkeys(listed, "")


def descriptions(value: Any) -> dict[str, str]:
    return labels(value) if isinstance(value, Mapping) else _pairs(items(value))


def label_map(value: Any) -> dict[str, str]:
    return labels(value) if isinstance(value, Mapping) else _pairs(names(value))


def model_options(value: Any) -> dict[str, Any]:
    options = dict(value) if isinstance(value, Mapping) else _pairs(items(value))
    return {key: _json_or_text(item) for key, item in options.items()}


def prices(value: Any) -> dict[str, Any]:
    """Each model's price, or every model's under `ANY_MODEL`."""
    written = list(map(str, items(value)))
    if isinstance(value, Mapping):
        by_model = {ANY_MODEL: value} if "input" in value else value
    elif all(re.fullmatch(r"[\d.]+", each) for each in written):
        by_model = {ANY_MODEL: written}
    else:
        by_model = {m or ANY_MODEL: p for m, _, p in (each.rpartition("=") for each in written)}
    return {model: _price(price) for model, price in by_model.items()}


def _pairs(written: Iterable[Any]) -> dict[str, str]:
    pairs = {}
    for item in written:
        key, equals, value = str(item).partition("=")
        if not equals:
            raise KurabeError(f"{item!r} is not of the form NAME=VALUE.")
        pairs[key.strip()] = value.strip()
    return pairs


def _json_or_text(value: Any) -> Any:
    try:
        return msgspec.json.decode(value) if isinstance(value, str) else value
    except msgspec.DecodeError:
        return value


def _price(value: Any) -> Any:
    if isinstance(value, Mapping):
        return value
    if len(numbers := names(value)) not in (2, 3, 4):
        raise KurabeError("A price is INPUT,OUTPUT[,CACHED[,CACHE_WRITE]], per million tokens.")
    return dict(zip(("input", "output", "cached", "cache_write"), numbers, strict=False))
