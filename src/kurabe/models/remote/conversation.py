"""Tool calls, schemas and token counts, in the forms that several APIs share."""

from collections.abc import Iterable
from typing import Annotated, Any

from msgspec import Meta, Struct

from kurabe.core.request import Message, ToolCall, ToolSpec
from kurabe.core.text import as_text
from kurabe.models.remote.transport import decode

Count = Annotated[int, Meta(ge=0, le=2**40)]
"""A number of tokens."""


class _Function(Struct):
    name: str
    arguments: Any = None


class Call(Struct):
    """A tool call, in the form that OpenAI and Ollama share."""

    function: _Function
    id: str | None = None


def read_calls(calls: list[Call] | None) -> tuple[ToolCall, ...]:
    """Tool calls, each with an id and with its arguments as text."""
    return tuple(
        ToolCall(
            call.id or f"call_{index}", call.function.name, as_text(call.function.arguments or {})
        )
        for index, call in enumerate(calls or ())
    )


def as_object(arguments: str) -> dict[str, Any]:
    """A call's arguments. Servers refuse a history in which they are broken, so those go as {}."""
    value = decode(arguments.encode())
    return value if isinstance(value, dict) else {}


def function_tools(tools: Iterable[ToolSpec]) -> list[dict[str, Any]]:
    """Tools as OpenAI and Ollama take them."""
    return [{"type": "function", "function": tool} for tool in tools]


def without_tools(messages: Iterable[Message]) -> tuple[Message, ...]:
    """The conversation with native calls and their results written as text."""
    return tuple(map(_as_text_turn, messages))


def _as_text_turn(message: Message) -> Message:
    if message.role == "tool":
        return Message("user", f"Observation: {message.content}")
    if not message.tool_calls:
        return message
    steps = [f"Action: {call.name}\nAction Input: {call.arguments}" for call in message.tool_calls]
    return Message(message.role, "\n".join([message.content, *steps]).strip())


def closed_schema(schema: Any, unsupported: tuple[str, ...] = ()) -> Any:
    """The schema with every object closed and complete, as hosted services demand.

    `unsupported` keywords move into the description, where the model can still read them.
    """
    if isinstance(schema, list):
        return [closed_schema(each, unsupported) for each in schema]
    if not isinstance(schema, dict):
        return schema
    closed = {key: value for key, value in schema.items() if key not in unsupported}
    if moved := [f"{key}: {schema[key]}" for key in unsupported if key in schema]:
        closed["description"] = f"{schema.get('description', '')} ({', '.join(moved)})".strip()
    for key in closed.keys() & {"items", "prefixItems", "anyOf", "oneOf", "allOf"}:
        closed[key] = closed_schema(closed[key], unsupported)
    for key in closed.keys() & {"properties", "$defs", "definitions"}:
        closed[key] = {name: closed_schema(sub, unsupported) for name, sub in closed[key].items()}
    if "properties" in closed:
        closed |= {"required": list(closed["properties"]), "additionalProperties": False}
    return closed
