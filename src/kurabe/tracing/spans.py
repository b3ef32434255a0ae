"""A stored record as spans, in OpenTelemetry's GenAI conventions and in Langfuse's."""

import os
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from kurabe.core.record import Record, Step
from kurabe.core.request import Completion, Message, Request, Usage
from kurabe.core.run import RunInfo
from kurabe.core.secrets import scrub
from kurabe.core.text import as_text, digest
from kurabe.store.store import Store

Attributes = dict[str, Any]
"""A span's attributes. Those whose value is None or "" are not sent."""

_PROVIDERS = {"hf": "huggingface"}
_REQUEST = "gen_ai.request."
_OWN = "kurabe."
_SENT_AS_INPUT_OR_OUTPUT = ("gen_ai.input.", "gen_ai.output.messages", "gen_ai.tool.call.")


class Span(Struct, kw_only=True):
    """One step of a record."""

    trace_id: str
    id: str
    parent_id: str
    name: str
    kind: Literal["chain", "agent", "span", "evaluator", "generation", "tool"]
    start: float
    seconds: float
    attributes: Attributes
    input: Any = None
    output: Any = None
    usage: Usage | None = None
    error: str | None = None


class SpanMaker:
    """Turns one run's records into spans, whose ids are the same each time."""

    def __init__(self, store: Store, run: RunInfo) -> None:
        self._store = store
        self._run = run
        capture = os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "")
        self._content = capture.lower() not in ("false", "no_content")

    def spans(self, record: Record) -> list[Span]:
        """The record's spans, its root first."""
        run, arm = self._run, self._run.arms[record.arm]
        created = datetime.fromisoformat(run.created).timestamp()
        tree = self._store.trace(run.id, record) or Step("strategy", arm.strategy, created)
        # A rerun replaces a failed attempt with one that has other steps, so it is another trace.
        failed = record.status == "error"
        trace_id = digest(run.id, run.created, record.position, record.arm, record.repeat, failed)
        root, *rest = self._walk(tree, trace_id, "", 0)
        # A judge works after the strategy has ended.
        root.seconds = max(span.start + span.seconds for span in (root, *rest)) - root.start
        root.error = (record.cause or "error") if failed else None
        root.attributes |= self._record_attributes(record)
        if self._content:
            root.input = self._store.case_at(run.data_hash, record.position).fields
            root.output = record.answer
            root.attributes |= {
                "kurabe.input": as_text(root.input),
                "kurabe.answer": _text(record.answer),
                "kurabe.expected": _text(record.expected),
            }
        return [root, *rest]

    def _record_attributes(self, record: Record) -> Attributes:
        arm = self._run.arms[record.arm]
        about = {
            "run": self._run.id,
            "task": self._run.task,
            "case": record.case_id,
            "arm": record.arm,
            "model": arm.model,
            "strategy": arm.strategy,
            "prompt": arm.prompt,
            "noise": arm.noise,
            "repeat": record.repeat,
            "status": record.status,
            "cause": record.cause,
            "score": record.score,
            "confidence": record.confidence,
            "confidence_source": record.confidence_source,
            "cost": record.spend.cost if record.spend else None,
            **{f"tag.{axis}": value for axis, value in record.tags.items()},
        }
        return {f"kurabe.{name}": value for name, value in about.items()}

    def _walk(self, step: Step, trace_id: str, parent_id: str, index: int) -> Iterator[Span]:
        span = Span(
            trace_id=trace_id,
            id=digest(trace_id, parent_id, index)[:16],
            parent_id=parent_id,
            name=step.name,
            kind="evaluator" if step.kind == "judge" else "span",
            start=step.start,
            # A stored result took no time here, and its first latency would outlast its parent.
            seconds=0.0 if step.cached else step.seconds,
            attributes={"kurabe.status": step.status, "kurabe.note": step.note},
            error=(step.note or "error") if step.status == "error" else None,
        )
        if step.cached:
            span.attributes |= {"kurabe.cached": True, "kurabe.seconds": step.seconds}
        if self._content:
            span.input, span.output = step.input or None, step.output or None
        if step.kind == "model":
            self._describe_call(span, step)
        elif step.kind == "tool":
            _name(span, "execute_tool", "gen_ai.tool.name", step.name)
            span.kind = "tool"
            span.attributes["gen_ai.tool.call.arguments"] = span.input
            span.attributes["gen_ai.tool.call.result"] = span.output
        elif step.kind == "strategy" and _uses_tools(step):
            _name(span, "invoke_agent", "gen_ai.agent.name", step.name)
            span.kind = "agent"
        elif step.kind == "strategy":
            _name(span, "invoke_workflow", "gen_ai.workflow.name", step.name)
            span.kind = "chain"
        yield span
        for number, child in enumerate(step.children):
            yield from self._walk(child, trace_id, span.id, number)

    def _describe_call(self, span: Span, step: Step) -> None:
        source, _, target = step.name.partition(":")
        _name(span, "chat", "gen_ai.request.model", target.split("@http")[0] or source)
        span.kind = "generation"
        span.attributes["gen_ai.provider.name"] = _PROVIDERS.get(source, source)
        request, completion = self._store.call(step.call)
        if step.status:  # Another attempt may since have stored a reply to the same request.
            completion = None
        span.attributes |= _request_attributes(request)
        if completion:
            span.usage = completion.usage
            span.attributes |= _reply_attributes(completion)
        if self._content:
            span.input = [{"role": m.role, "content": m.with_calls()} for m in request.messages]
            span.attributes["gen_ai.input.messages"] = as_text(list(map(_turn, request.messages)))
        if self._content and completion:
            reply = Message("assistant", completion.text, completion.tool_calls)
            turn = _turn(reply, completion.reasoning) | {"finish_reason": _finish(completion)}
            span.output = reply.with_calls()
            span.attributes["gen_ai.output.messages"] = as_text([turn])


def _name(span: Span, operation: str, attribute: str, subject: str) -> None:
    span.name = f"{operation} {subject}"
    span.attributes |= {"gen_ai.operation.name": operation, attribute: subject}


def _uses_tools(step: Step) -> bool:
    """Whether it calls a tool itself, rather than through a strategy within it."""
    return any(
        child.kind == "tool" or (child.kind == "role" and _uses_tools(child))
        for child in step.children
    )


def _request_attributes(request: Request) -> Attributes:
    return {
        "gen_ai.request.temperature": request.temperature,
        "gen_ai.request.max_tokens": request.max_tokens,
        "gen_ai.request.seed": request.seed,
        "gen_ai.request.stop_sequences": list(request.stop) or None,
        "gen_ai.output.type": "json" if request.schema else None,
    }


def _reply_attributes(completion: Completion) -> Attributes:
    attributes: Attributes = {"gen_ai.response.finish_reasons": [_finish(completion)]}
    if usage := completion.usage:
        attributes |= {
            "gen_ai.usage.input_tokens": usage.input,
            "gen_ai.usage.output_tokens": usage.output,
            "gen_ai.usage.cache_read.input_tokens": usage.cache_read or None,
            "gen_ai.usage.cache_creation.input_tokens": usage.cache_write or None,
            "gen_ai.usage.reasoning.output_tokens": usage.reasoning or None,
        }
    return attributes | {"kurabe.cost": completion.cost}


def _finish(completion: Completion) -> str:
    if completion.finish == "refusal":
        return "content_filter"
    return (
        "tool_call" if completion.tool_calls and completion.finish == "stop" else completion.finish
    )


def _turn(message: Message, reasoning: str = "") -> dict[str, Any]:
    parts: list[dict[str, Any]] = [{"type": "reasoning", "content": reasoning}] if reasoning else []
    if message.role == "tool":
        result = {"id": message.tool_call_id, "response": message.content}
        parts.append({"type": "tool_call_response", **result})
    elif message.content:
        parts.append({"type": "text", "content": message.content})
    for call in message.tool_calls:
        parts.append(
            {"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments}
        )
    return {"role": message.role, "parts": parts}


def _text(value: Any) -> str | None:
    return None if value is None else as_text(value)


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
