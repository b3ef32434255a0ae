"""OpenAI's Responses API: its form of a request and of a reply."""

from typing import Any

import msgspec
from msgspec import Struct

from kurabe.core.request import Completion, Message, Request, ToolCall, Usage
from kurabe.models.plain import chat_turns
from kurabe.models.remote.likelihood import Token
from kurabe.models.remote.model import Count, Parsed, as_object, closed_schema, given

ROUTE = "/responses"
_LEAST_TOKENS = 16
"""It refuses a lower limit."""
_MOVED = {"reasoning_effort": ("reasoning", "effort"), "verbosity": ("text", "verbosity")}
"""Options of chat completions, and where each goes here."""


class _Part(Struct):
    type: str = ""
    text: str = ""
    refusal: str = ""
    logprobs: list[Token] | None = None


class _Item(Struct):
    type: str
    phase: str | None = None
    content: list[_Part] | None = None
    summary: list[_Part] | None = None
    call_id: str = ""
    name: str = ""
    arguments: str = ""


class _Details(Struct):
    cached_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    reasoning_tokens: Count | None = None


class _Usage(Struct):
    input_tokens: Count = 0
    output_tokens: Count = 0
    input_tokens_details: _Details | None = None
    output_tokens_details: _Details | None = None

    def total(self) -> Usage | None:
        if not self.input_tokens:
            return None
        read = self.input_tokens_details or _Details()
        cached = min(read.cached_tokens or 0, self.input_tokens)
        written = min(read.cache_write_tokens or 0, self.input_tokens - cached)
        thought = (self.output_tokens_details or _Details()).reasoning_tokens or 0
        return Usage(self.input_tokens, self.output_tokens, cached, written, thought)


class _Incomplete(Struct):
    reason: str | None = None


class _Reply(Struct):
    output: list[_Item]
    status: str | None = None
    incomplete_details: _Incomplete | None = None
    usage: _Usage | None = None


def body(
    model: str, request: Request, options: dict[str, Any], alternatives: int
) -> dict[str, Any]:
    """A request that the service is not to keep. This API has no seed and no stop strings."""
    tools = [
        {"type": "function", **msgspec.structs.asdict(tool), "strict": False}
        for tool in request.tools
    ]
    made = given(
        model=model,
        input=[item for message in chat_turns(request) for item in _items(message)],
        store=False,
        max_output_tokens=request.max_tokens and max(request.max_tokens, _LEAST_TOKENS),
        temperature=request.temperature,
        tools=tools or None,
    )
    if request.candidates:
        made |= {"include": ["message.output_text.logprobs"], "top_logprobs": alternatives}
    made |= {name: value for name, value in options.items() if name not in _MOVED}
    nested = [(*_MOVED[name], value) for name, value in options.items() if name in _MOVED]
    if request.schema is not None:
        form = {"name": "reply", "schema": closed_schema(request.schema), "strict": True}
        nested.append(("text", "format", {"type": "json_schema", **form}))
    for outer, inner, value in nested:
        made[outer] = (made[outer] if isinstance(made.get(outer), dict) else {}) | {inner: value}
    return made


def parse(data: Any) -> Parsed:
    """Read a reply. What the model says on the way to its answer counts as reasoning."""
    reply = msgspec.convert(data, _Reply)
    answer: list[_Part] = []
    thoughts: list[_Part] = []
    for item in reply.output:
        if item.type == "reasoning" or item.phase == "commentary":
            thoughts += item.content or item.summary or ()
        elif item.type == "message":
            answer += item.content or ()
    reason = (reply.incomplete_details and reply.incomplete_details.reason) or reply.status
    calls = tuple(
        ToolCall(item.call_id, item.name, item.arguments or "{}")
        for item in reply.output
        if item.type == "function_call"
    )
    text, refusal = ("".join(getattr(p, name) for p in answer) for name in ("text", "refusal"))
    completion = Completion(
        text or refusal,
        "refusal" if refusal and not text else "stop",
        reply.usage.total() if reply.usage else None,
        "\n".join(part.text for part in thoughts),
        calls,
        native=data["output"] if calls else None,
    )
    return Parsed(completion, reason, [token for part in answer for token in part.logprobs or ()])


def _items(message: Message) -> list[dict[str, Any]]:
    if message.role == "tool":
        result = {"call_id": message.tool_call_id, "output": message.content}
        return [{"type": "function_call_output", **result}]
    calls = {
        call.id: {
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": call.arguments if as_object(call.arguments) else "{}",
        }
        for call in message.tool_calls
    }
    if calls and isinstance(message.native, list):  # Reasoning items must go back whole.
        return [
            item | calls.get(item.get("call_id"), {})
            for item in message.native
            if item["type"] != "function_call" or item.get("call_id") in calls
        ]
    said = [{"role": message.role, "content": message.content}]
    return [*(said if message.content or not calls else ()), *calls.values()]
