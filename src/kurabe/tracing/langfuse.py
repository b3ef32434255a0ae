"""What Langfuse reads beyond the GenAI conventions: its own attributes, and scores."""

import os
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from kurabe.core.record import Record
from kurabe.core.request import Usage
from kurabe.core.secrets import scrub
from kurabe.core.text import as_text, digest
from kurabe.tracing.spans import Attributes, Span

SCORES_ROUTE = "/api/public/scores"
_REQUEST = "gen_ai.request."
_OWN = "kurabe."
_SENT_AS_INPUT_OR_OUTPUT = ("gen_ai.input.", "gen_ai.output.messages", "gen_ai.tool.call.")


def langfuse_spans(spans: list[Span]) -> list[Span]:
    """A record's spans for Langfuse, which wants the trace's attributes on every one."""
    return [replace(span, attributes=_attributes(span, spans[0])) for span in spans]


def _attributes(span: Span, root: Span) -> Attributes:
    about = root.attributes
    arm = [about[_OWN + part] for part in ("model", "prompt", "strategy", "noise")]
    own = span.attributes
    observation = {
        "type": span.kind,
        "input": None if span.input is None else as_text(span.input),
        "output": None if span.output is None else as_text(span.output),
        "level": _level(span),
        "status_message": span.error or own.get("kurabe.cause") or own["kurabe.note"],
        **{f"metadata.{name}": value for name, value in _under(_OWN, own).items()},
    }
    if span.kind == "generation":
        parameters = _under(_REQUEST, own)
        cost = own.get("kurabe.cost")
        observation |= {
            "model.name": parameters.pop("model"),
            "model.parameters": as_text(parameters),
            "usage_details": as_text(_usage_details(span.usage)) if span.usage else None,
            "cost_details": None if cost is None else as_text({"total": cost}),
        }
    return {
        **{k: v for k, v in own.items() if not k.startswith((_OWN, *_SENT_AS_INPUT_OR_OUTPUT))},
        **{f"langfuse.observation.{name}": value for name, value in observation.items()},
        "session.id": about["kurabe.run"],
        "langfuse.environment": _environment(),
        "langfuse.trace.name": " ".join(filter(None, arm)),
        "langfuse.trace.tags": [part for part in arm if part],
        "langfuse.trace.metadata.case": about["kurabe.case"],
    }


def langfuse_scores(record: Record, root: Span) -> list[dict[str, Any]]:
    """The record's status and score. The same id and timestamp update a score in place."""
    common = {
        "traceId": root.trace_id,
        "timestamp": datetime.fromtimestamp(root.start, UTC).isoformat(timespec="milliseconds"),
    }
    if environment := _environment():
        common["environment"] = environment
    values: dict[str, dict[str, Any]] = {
        "status": {"value": record.status, "dataType": "CATEGORICAL"}
    }
    if record.cause:
        values["status"]["comment"] = scrub(record.cause)
    if record.score is not None:
        values["score"] = {"value": record.score, "dataType": "NUMERIC"}
    return [
        {"id": digest(root.trace_id, name), "name": name, **value, **common}
        for name, value in values.items()
    ]


def _under(prefix: str, given: Attributes) -> Attributes:
    return {
        name.removeprefix(prefix): value
        for name, value in given.items()
        if name.startswith(prefix) and value is not None and name != "kurabe.input"
    }


def _level(span: Span) -> str | None:
    if span.error:
        return "ERROR"
    return None if span.attributes["kurabe.status"] in ("", "answered") else "WARNING"


def _usage_details(usage: Usage) -> dict[str, int]:
    """Token counts by kind. Langfuse adds them up, so they must not overlap."""
    parts = {
        "input_cached_tokens": usage.cache_read,
        "input_cache_creation": usage.cache_write,
        "output_reasoning_tokens": usage.reasoning,
    }
    return {
        "input": usage.input - usage.cache_read - usage.cache_write,
        "output": usage.output - usage.reasoning,
        **{name: count for name, count in parts.items() if count},
    }


def _environment() -> str | None:
    return os.environ.get("LANGFUSE_TRACING_ENVIRONMENT")
