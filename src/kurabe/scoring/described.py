"""Built-in metrics as JSON data, so that rows can say what their run compared."""

from typing import Any

import msgspec

from kurabe.core.errors import KurabeError
from kurabe.core.registry import Registry
from kurabe.scoring.base import Metric
from kurabe.scoring.measures import scale_of

_KINDS = Registry(
    "kind of metric",
    {
        kind: f"kurabe.scoring.{module}:{kind}"
        for module, kinds in {
            "base": ("Mean", "Rate", "Ratio"),
            "measures": ("Loss", "Passes", "Correlation"),
            "items": ("MacroF1",),
            "overlap": ("Chrf", "Bleu"),
        }.items()
        for kind in kinds
    },
)
"""Dataclasses that need nothing but each record's score and counts."""


def describe_metric(metric: Metric) -> dict[str, Any]:
    """A metric's kind and fields; empty if rows are not enough to work it out."""
    kind = type(metric).__name__
    if kind not in _KINDS or _KINDS[kind] is not type(metric):
        return {}
    return {"kind": kind, **msgspec.json.decode(msgspec.json.encode(metric))}


def restore_metric(description: dict[str, Any], place: str) -> Metric:
    """The metric that was described."""
    try:
        metric: Metric = msgspec.convert(description, _KINDS[str(description.get("kind"))])
        scale_of(metric)
    except (msgspec.ValidationError, KurabeError) as error:
        cause = str(error).rstrip(".")
        raise KurabeError(
            f"{place}: its `metric` is damaged, or of a newer kurabe: {cause}."
        ) from None
    return metric
