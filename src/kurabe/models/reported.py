"""Reading the context, tool calls and token counts that an application reports."""

from collections.abc import Iterable, Mapping
from dataclasses import is_dataclass
from typing import Any

import msgspec

from kurabe.core.request import Completion, Usage
from kurabe.core.secrets import scrub
from kurabe.core.text import encodable, shorten

_ARGUMENTS = ("args", "arguments", "input", "parameters")
_RESULTS = ("result", "output")
_TOKENS = (
    ("input", "output"),
    ("input_tokens", "output_tokens"),
    ("prompt_tokens", "completion_tokens"),
)


def reported(text: str, context: Any, tool_calls: Any, usage: Any) -> Completion:
    """A reply with what came beside it, where None was not reported.

    Raises `ValueError`, whose message names the part that cannot be read.
    """
    return Completion(
        text,
        usage=None if usage is None else _usage(usage),
        context=None if context is None else tuple(_items(context, "context")),
        calls_made=None if tool_calls is None else _calls(tool_calls),
    )


def plain_value(value: Any) -> Any:
    """Pydantic models and NumPy values as JSON data."""
    for method in ("model_dump", "tolist"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise TypeError(f"{type(value).__name__} has no JSON form")


def _items(given: Any, part: str) -> list[Any]:
    """A list of JSON data that is free of keys. A lone item is a list of one."""
    alone = isinstance(given, str | bytes | Mapping) or hasattr(given, "model_dump")
    if not (alone or is_dataclass(given) or isinstance(given, Iterable)):
        raise ValueError(f"{part} must be a list, not {_shown(given)}")
    try:
        items = [given] if alone or is_dataclass(given) else list(given)
        cleaned: list[Any] = _cleaned(msgspec.to_builtins(items, enc_hook=plain_value))
        return msgspec.json.decode(msgspec.json.encode(cleaned), type=list)
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"{part} is not text or JSON data: {error}") from None


def _cleaned(value: Any) -> Any:
    if isinstance(value, dict):
        return {_cleaned(key): _cleaned(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_cleaned(each) for each in value]
    return scrub(encodable(value)) if isinstance(value, str) else value


def _calls(given: Any) -> tuple[dict[str, Any], ...]:
    return tuple(map(_call, _items(given, "tool_calls")))


def _call(given: Any) -> dict[str, Any]:
    """A call in kurabe's form, from that or from OpenAI's, Anthropic's or LangChain's."""
    call = given if isinstance(given, dict) else {"name": given}
    if isinstance(call.get("function"), dict):
        call = call | call["function"]
    if not (isinstance(name := call.get("name"), str) and name.strip()):
        raise ValueError(f'tool_calls has {_shown(given)}, which has no "name"')
    written: Any = next((call[key] for key in _ARGUMENTS if call.get(key) not in (None, "")), {})
    try:
        args = msgspec.json.decode(written) if isinstance(written, str) else written
    except (msgspec.DecodeError, RecursionError):
        args = None
    if not isinstance(args, dict):
        raise ValueError(f'tool_calls has {_shown(given)}, whose "args" is not a JSON object')
    result = next((call[key] for key in _RESULTS if call.get(key) is not None), None)
    return {"name": name, "args": args} | ({} if result is None else {"result": result})


def _usage(given: Any) -> Usage:
    for names in _TOKENS:
        counts: list[Any] = [
            given.get(name) if isinstance(given, Mapping) else getattr(given, name, None)
            for name in names
        ]
        if all(type(count) is int and 0 <= count < 2**53 for count in counts):
            return given if isinstance(given, Usage) else Usage(*counts)
    raise ValueError(f"usage must give whole numbers of input and output tokens: {_shown(given)}")


def _shown(value: Any) -> str:
    return shorten(scrub(encodable(repr(value))), 120)
