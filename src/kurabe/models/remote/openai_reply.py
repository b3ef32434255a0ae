"""Reading a reply of the OpenAI API, in the many forms that compatible servers give it."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from kurabe.core.request import Completion, ToolCall, Usage
from kurabe.core.text import as_text
from kurabe.models.remote.finish import Reason, finish_of
from kurabe.models.remote.likelihood import Token
from kurabe.models.remote.model import Parsed

Count = Annotated[int, Meta(ge=0, le=2**40)]
_OLLAMA_NOTE = (
    "This server is Ollama, whose OpenAI-style API cuts overlong prompts without saying so. "
    "Use ollama:NAME, which forbids that."
)


class _Function(Struct):
    name: str
    arguments: Any = None


class Call(Struct):
    """A tool call, in the form that OpenAI and Ollama share."""

    function: _Function
    id: str | None = None


class _Message(Struct):
    content: str | list[Any] | None = None
    refusal: str | None = None
    reasoning: Any = None
    reasoning_content: str | None = None
    tool_calls: list[Call] | None = None


class _Logprobs(Struct):
    content: list[Token] | None = None
    tokens: list[str] | None = None
    token_logprobs: list[float | None] | None = None
    top_logprobs: list[dict[str, float | None] | None] | None = None


class _Choice(Struct):
    message: _Message | None = None
    text: str | None = None
    finish_reason: Reason = msgspec.UNSET
    logprobs: Any = None


class _Reply(Struct):
    choices: Annotated[list[_Choice], Meta(min_length=1)]


class _Details(Struct):
    cached_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    reasoning_tokens: Count | None = None


class _Usage(Struct):
    prompt_tokens: Count
    completion_tokens: Count | None = None
    total_tokens: Count | None = None
    prompt_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None


def read_reply(data: Any, raw: bool) -> Parsed:
    """The completion in a reply's body."""
    choice = msgspec.convert(data, _Reply).choices[0]
    empty = choice.message is None and choice.text is None
    if empty and finish_of(choice.finish_reason) not in ("length", "refusal"):
        raise msgspec.ValidationError("The choice has neither a message nor text.")
    message = choice.message or _Message(choice.text)
    text, thoughts = _split_parts(message.content)
    reasoning = message.reasoning if isinstance(message.reasoning, str) else ""
    calls = read_calls(message.tool_calls)
    completion = Completion(
        text or message.refusal or "",
        "refusal" if message.refusal and not text else "stop",
        _usage(data.get("usage")),
        message.reasoning_content or reasoning or thoughts,
        calls,
        native=data["choices"][0]["message"] if calls else None,
        cost=_cost(data.get("usage")),
        note=_OLLAMA_NOTE if data.get("system_fingerprint") == "fp_ollama" else "",
    )
    tokens = _tokens(choice.logprobs) if choice.logprobs else None
    return Parsed(completion, choice.finish_reason, tokens, _continuing(data, raw))


def read_calls(calls: list[Call] | None) -> tuple[ToolCall, ...]:
    """Tool calls, each with an id and with its arguments as text."""
    return tuple(
        ToolCall(
            call.id or f"call_{index}", call.function.name, as_text(call.function.arguments or {})
        )
        for index, call in enumerate(calls or ())
    )


def _split_parts(content: str | list[Any] | None) -> tuple[str, str]:
    """The answer and the thinking in a message's content."""
    if not isinstance(content, list):
        return content or "", ""
    answer, thoughts = [], []
    for part in content:
        match part:
            case {"type": "thinking" | "reasoning"}:
                inner = part.get("thinking") or part.get("text")
                thoughts.append(_split_parts(inner)[0] if isinstance(inner, str | list) else "")
            case str(text) | {"text": str(text)}:
                answer.append(text)
    return "".join(answer), "".join(thoughts)


def _usage(data: Any) -> Usage | None:
    try:
        usage = msgspec.convert(data, _Usage, strict=False)
    except msgspec.ValidationError:
        return None
    if not usage.prompt_tokens or (usage.completion_tokens is None and not usage.total_tokens):
        return None  # Servers that do not count send zeros.
    visible = usage.completion_tokens or 0
    # Gemini bills its thinking, but counts it only in the total.
    output = max(visible, (usage.total_tokens or 0) - usage.prompt_tokens)
    given = usage.prompt_tokens_details or _Details()
    made = usage.completion_tokens_details or _Details()
    cache_read = min(given.cached_tokens or 0, usage.prompt_tokens)
    return Usage(
        usage.prompt_tokens,
        output,
        cache_read,
        min(given.cache_write_tokens or 0, usage.prompt_tokens - cache_read),
        min(made.reasoning_tokens or output - visible, output),
    )


def _cost(usage: Any) -> float | None:
    match usage:
        case {"cost": float(cost) | int(cost)} if 0 <= cost < 1e9:
            return float(cost)
    return None


def _tokens(data: Any) -> list[Token]:
    logprobs = msgspec.convert(data, _Logprobs)
    if logprobs.content:
        return logprobs.content
    columns = (logprobs.tokens or (), logprobs.token_logprobs or (), logprobs.top_logprobs or ())
    return [
        Token(token, logprob, None, [Token(*entry) for entry in (top or {}).items()])
        for token, logprob, top in zip(*columns, strict=False)
    ]


def _continuing(data: dict[str, Any], raw: bool) -> dict[str, Any] | None:
    """Each of these servers is known by a field that only it sends."""
    if data.get("system_fingerprint") == "fp_ollama":
        return None
    if raw or "timings" in data:  # llama-server
        return {}
    if "prompt_logprobs" in data:  # vLLM
        return {"continue_final_message": True, "add_generation_prompt": False}
    return None
