"""What an attempt did on the way to its answer, read from its trace."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from kurabe.core.outcome import Outcome
from kurabe.core.record import Step
from kurabe.core.request import Completion
from kurabe.core.text import as_text

Completions = Callable[[str], Completion | None]
"""Finds a call's reply by its key."""


def with_activity(outcome: Outcome, trace: Step, replies: Completions, *, acts: bool) -> Outcome:
    """An outcome with its attempt's context and tool calls.

    An arm that `acts` has only kurabe's tools, so it is known to have made no other call.
    """
    calls: list[dict[str, Any]] = []
    passages: dict[str, Any] | None = None
    for step, reply in _calls(trace, replies):
        if step.kind == "tool":
            acts = True
            made = {"name": step.name, "args": step.args or {}, "result": step.output}
            calls.append(made | {"rejected": True} if step.args is None else made)
        if reply and reply.calls_made is not None:
            acts = True
            calls += reply.calls_made
        if reply and reply.context is not None:  # Samples and turns may retrieve the same passage.
            passages = (passages or {}) | {as_text(each): each for each in reply.context}
    return replace(
        outcome,
        context=None if passages is None else tuple(passages.values()),
        tool_calls=tuple(calls) if acts else None,
    )


def steps_of(trace: Step, replies: Completions) -> tuple[dict[str, Any], ...]:
    """The model and tool calls of an attempt, as a check function gets them."""
    steps: list[dict[str, Any]] = []
    for step, reply in _calls(trace, replies):
        for call in (reply and reply.calls_made) or ():
            steps.append(_step("tool", call["name"], call["args"], call.get("result"), None))
        if step.kind == "tool":
            steps.append(_step("tool", step.name, step.args or {}, step.output, step.seconds))
        else:
            steps.append(_step("model", step.name, None, reply and reply.text, step.seconds))
    return tuple(steps)


def _step(kind: str, name: str, args: Any, output: Any, seconds: float | None) -> dict[str, Any]:
    return {"kind": kind, "name": name, "args": args, "output": output, "seconds": seconds}


def _calls(step: Step, replies: Completions) -> Iterator[tuple[Step, Completion | None]]:
    if step.kind in ("model", "tool"):
        yield step, replies(step.call) if step.call else None
    elif step.kind != "judge":
        for child in step.children:
            yield from _calls(child, replies)
