"""`anthropic:`, on the Messages API."""

import re
from typing import Any

import msgspec
from msgspec import Struct

from kurabe.core.errors import KurabeError
from kurabe.core.request import Completion, Message, Request, ToolCall, Usage
from kurabe.core.text import as_text
from kurabe.models.base import Capabilities, ModelSettings, SourceError
from kurabe.models.remote.model import (
    Count,
    Parsed,
    RemoteModel,
    as_object,
    as_text_turn,
    closed_schema,
)
from kurabe.models.remote.services import SERVICES, Reason, finish_of

# The later version has no temperature at all, so no model could be asked for its likeliest reply.
_VERSION = "2023-06-01"
_DEFAULT_LIMIT = 1024


class _Block(Struct):
    type: str
    text: str | None = None
    thinking: str | None = None
    id: str = ""
    name: str = ""
    input: Any = None


class _Usage(Struct):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None

    def total(self) -> Usage | None:
        """Anthropic's input count leaves the cache out."""
        if self.input_tokens is None or self.output_tokens is None:
            return None
        read, written = self.cache_read_input_tokens or 0, self.cache_creation_input_tokens or 0
        return Usage(self.input_tokens + read + written, self.output_tokens, read, written)


class _Reply(Struct):
    content: list[_Block] | None
    stop_reason: Reason = msgspec.UNSET
    usage: _Usage | None = None


class AnthropicModel(RemoteModel):
    """Messages, with the prefix that cases share marked for caching."""

    home = "anthropic"
    url_variable = "ANTHROPIC_BASE_URL"
    default_url = "https://api.anthropic.com"
    chat_route = "/v1/messages"
    route_suffix = r"/v1(/messages)?$"
    key_header = "x-api-key"
    local_options = ("anthropic_version",)
    calls_per_server = 8

    def __init__(self, name: str, settings: ModelSettings) -> None:
        super().__init__(name, settings)
        self.capabilities = Capabilities(tools=True, schema=True, prefill=not self.thinking_tokens)

    async def check_prefill(self, request: Request) -> None:
        if request.prefill[-1].isspace():
            raise SourceError(
                f"{self.name} refuses a last assistant turn that ends in white space. Remove that"
                " from the prompt; in YAML, `|-` leaves off a block's last line end."
            )

    def headers(self) -> dict[str, str]:
        version = str(self.settings.options.get("anthropic_version") or _VERSION)
        if not re.fullmatch(r"\d{4}-\d\d-\d\d", version, re.ASCII):
            raise KurabeError(f"{self.name}: anthropic_version is a date, such as {_VERSION}.")
        return {"anthropic-version": version}

    def identity_options(self) -> dict[str, Any]:
        return self.options | self.headers()

    def body(self, request: Request, begun: str = "") -> dict[str, Any]:
        limit = request.max_tokens or _DEFAULT_LIMIT + self.thinking_tokens
        body = {"model": self.model, "max_tokens": limit, **_conversation(request), **self.options}
        if request.temperature is not None:
            body["temperature"] = request.temperature
        if stops := [stop for stop in request.stop if stop.strip()]:  # It refuses blank ones.
            body["stop_sequences"] = stops
        if request.tools:
            body["tools"] = [
                {"name": t.name, "description": t.description, "input_schema": t.parameters}
                for t in request.tools
            ]
        if request.schema is not None:
            schema = closed_schema(request.schema, SERVICES.unenforced_keywords)
            form = {"type": "json_schema", "schema": schema}
            chosen = body.get("output_config")
            body["output_config"] = (chosen if isinstance(chosen, dict) else {}) | {"format": form}
        return body

    def parse(self, data: Any, request: Request) -> Parsed:
        reply = msgspec.convert(data, _Reply)
        blocks = reply.content or []
        # A call that the limit cut short still looks whole.
        calls = tuple(
            ToolCall(block.id, block.name, as_text(block.input or {}))
            for block in blocks
            if block.type == "tool_use" and finish_of(reply.stop_reason) in ("stop", None)
        )
        completion = Completion(
            "".join(block.text or "" for block in blocks if block.type == "text"),
            usage=reply.usage.total() if reply.usage else None,
            reasoning="\n".join(block.thinking for block in blocks if block.thinking),
            tool_calls=calls,
            native=data["content"] if calls else None,
        )
        return Parsed(completion, reply.stop_reason)


def _conversation(request: Request) -> dict[str, Any]:
    system: list[dict[str, Any]] = []
    turns: list[dict[str, Any]] = []
    # Earlier calls are refused in a request that offers no tools.
    messages = request.messages if request.tools else map(as_text_turn, request.messages)
    for count, message in enumerate(messages, 1):
        if not (blocks := _blocks(message)):
            continue
        if count == request.shared:
            blocks[-1] = blocks[-1] | {"cache_control": {"type": "ephemeral"}}
        role = "assistant" if message.role == "assistant" else "user"
        if message.role == "system":
            system += blocks
        elif turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        else:
            turns.append({"role": role, "content": blocks})
    return {"system": system, "messages": turns} if system else {"messages": turns}


def _blocks(message: Message) -> list[dict[str, Any]]:
    if message.role == "tool":
        return [
            {"type": "tool_result", "tool_use_id": message.tool_call_id, "content": message.content}
        ]
    if message.tool_calls and isinstance(message.native, list):
        kept = {call.id for call in message.tool_calls}  # Each call sent back needs a result.
        return [b for b in message.native if b["type"] != "tool_use" or b.get("id") in kept]
    text = [{"type": "text", "text": message.content}] if message.content.strip() else []
    calls = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": as_object(call.arguments)}
        for call in message.tool_calls
    ]
    return [*text, *calls]
