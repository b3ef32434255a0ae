"""`ollama:`, on Ollama's own API: the only one of its two that can forbid cutting a prompt."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from kurabe.core.request import Completion, Message, Request, Usage
from kurabe.models.base import Capabilities, ModelSettings
from kurabe.models.plain import chat_turns, plain_text
from kurabe.models.remote.faults import Fault
from kurabe.models.remote.likelihood import Token
from kurabe.models.remote.model import (
    Call,
    Count,
    Parsed,
    RemoteModel,
    as_object,
    function_tools,
    given,
    read_calls,
)
from kurabe.models.remote.services import Reason

_PORT = 11434
_TOP_LEVEL = ("think", "keep_alive", "format")
_MOST_REPEATS = 30
"""Ollama ends a reply once a token, its spaces aside, has come more often than this in a row."""
_LOOPED = "Ollama cut a reply short because it repeated one token; more --max-tokens cannot help."


class _Message(Struct):
    content: str | None = None
    thinking: str | None = None
    tool_calls: list[Call] | None = None


class _Reply(Struct):
    done: bool = True
    done_reason: Reason = msgspec.UNSET
    message: _Message | None = None
    response: str | None = None
    thinking: str | None = None
    logprobs: list[Token] | None = None
    prompt_eval_count: Count | None = None
    eval_count: Count | None = None


class OllamaModel(RemoteModel):
    """Unstreamed chat, or plain completion."""

    home = "ollama"
    url_variable = "OLLAMA_HOST"
    default_url = f"http://127.0.0.1:{_PORT}"
    chat_route = "/api/chat"
    raw_route = "/api/generate"
    route_suffix = r"/(v1|api(/chat|/generate)?)$"
    # It serves one call at a time unless configured, and the others' wait counts as their time.
    calls_per_server = 2
    default_timeout = 600.0
    too_long_advice = "Raise --context-size, if the model allows more."

    def __init__(self, name: str, settings: ModelSettings) -> None:
        super().__init__(name, settings)
        chat = not settings.raw
        self.capabilities = Capabilities(
            tools=chat, schema=True, logprobs=True, chat=chat, plain=True, prefill=True
        )
        if settings.context_size:
            self.options["num_ctx"] = settings.context_size

    def ambient_url(self) -> str:
        """OLLAMA_HOST as Ollama reads it: any of the scheme, host and port may be left out."""
        written = super().ambient_url().strip("\"'")
        if written and "://" not in written:
            address, slash, path = written.partition("/")
            port = "" if re.search(r":\d+$", address) else f":{_PORT}"
            written = f"http://{address}{port}{slash}{path}"
        return re.sub(r"(?<=://)(0\.0\.0\.0|\[::\])?(?=:\d)", "127.0.0.1", written)

    def no_model_advice(self) -> str:
        return f"Run `ollama pull {self.model}`, or `ollama list` to see what is there."

    def identity_options(self) -> dict[str, Any]:
        return {key: value for key, value in self.options.items() if key != "keep_alive"}

    def body(self, request: Request, begun: str = "") -> dict[str, Any]:
        # Otherwise Ollama drops the start of a long prompt, or of a long reply, and answers 200.
        body: dict[str, Any] = {
            "model": self.model,
            "stream": False,
            "truncate": False,
            "shift": False,
        }
        if self.is_plain(request):
            body |= {"prompt": plain_text(request) + begun, "raw": True}
        else:
            body["messages"] = _turns(request.messages if request.prefill else chat_turns(request))
        options = given(
            num_predict=request.max_tokens,
            temperature=request.temperature,
            seed=request.seed,
            stop=request.stop or None,
        )
        for key, value in self.options.items():
            (body if key in _TOP_LEVEL else options)[key] = value
        body |= given(
            options=options or None, tools=function_tools(request.tools), format=request.schema
        )
        if request.candidates:
            body |= {"logprobs": True, "top_logprobs": self.adaptations.alternatives}
        return body

    async def check_prefill(self, request: Request) -> None:
        # Many templates close the turn and open another. An old server ignores the field, and
        # writes one token.
        body = self.body(replace(request, max_tokens=1)) | {"_debug_render_only": True}
        await self.check_rendered(body, None, request.prefill)

    def as_reply(self, fault: Fault) -> Completion | None:
        looped = "token repeat limit" in fault.text
        return Completion("", "length", note=_LOOPED) if looped else None

    def parse(self, data: Any, request: Request) -> Parsed:
        reply = msgspec.convert(data, _Reply)
        message = reply.message or _Message(reply.response, reply.thinking)
        looped = not reply.done and _ends_in_loop(message.content or message.thinking or "")
        if not (reply.done or looped) or (reply.message is None and reply.response is None):
            raise msgspec.ValidationError("The reply is unfinished.")
        calls = read_calls(message.tool_calls)
        tokens = reply.prompt_eval_count
        completion = Completion(
            message.content or "",
            "length" if looped else "stop",
            Usage(tokens, reply.eval_count or 0) if tokens else None,
            message.thinking or "",
            calls,
            native=data["message"] if calls else None,
            note=_LOOPED if looped else "",
        )
        # Whether a begun chat reply is continued depends on the model's template.
        return Parsed(
            completion, reply.done_reason, reply.logprobs, {} if self.is_plain(request) else None
        )


def _ends_in_loop(text: str) -> bool:
    """Some versions give no other sign of having cut a loop than that the reply is not done."""
    if len(text) - len(text.rstrip()) >= _MOST_REPEATS:
        return True
    tail = "".join(text.split())
    widths = range(1, min(len(tail) // _MOST_REPEATS, 128) + 1)
    return any(tail.endswith(tail[-width:] * _MOST_REPEATS) for width in widths)


def _turns(messages: Sequence[Message]) -> list[dict[str, Any]]:
    turns = []
    tool_names: dict[str | None, str] = {}
    for message in messages:
        turn: dict[str, Any] = {"role": message.role, "content": message.content}
        if message.tool_calls:
            tool_names |= {call.id: call.name for call in message.tool_calls}
            turn["tool_calls"] = [
                {
                    "id": call.id,
                    "function": {"name": call.name, "arguments": as_object(call.arguments)},
                }
                for call in message.tool_calls
            ]
            if isinstance(message.native, dict) and message.native.get("thinking"):
                turn["thinking"] = message.native["thinking"]
        elif message.tool_call_id in tool_names:
            turn["tool_call_id"] = message.tool_call_id
            turn["tool_name"] = tool_names[message.tool_call_id]
        turns.append(turn)
    return turns
