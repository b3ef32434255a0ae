"""Cases that are conversations: `messages` so far, or the `turns` of a scripted user."""

from collections.abc import Sequence
from typing import Any

from kurabe.core.case import Fields
from kurabe.core.request import Message, ToolCall
from kurabe.core.text import as_text, shorten

MESSAGES, TURNS = "messages", "turns"
MOST_TURNS = 100
_ROLES = ("system", "user", "assistant", "tool")


def looks_like_conversation(fields: Fields) -> bool:
    """Whether an input has a list under either name, well formed or not."""
    return any(isinstance(fields.get(name), list) and fields[name] for name in (MESSAGES, TURNS))


def fault_in(fields: Fields) -> str | None:
    """Why an input that looks like a conversation cannot be held as one."""
    try:
        given = fields.get(MESSAGES)
        messages = read_messages(given) if isinstance(given, list) else ()
        if isinstance(turns := fields.get(TURNS), list) and turns:
            if len(turns) > MOST_TURNS:
                return f"`turns` has {len(turns):,} items, and may have {MOST_TURNS}"
            for number, turn in enumerate(turns, 1):
                if _said(turn) is None:
                    return f"item {number} of `turns` is not a text of the user's: {_shown(turn)}"
        elif messages[-1].role != "user":
            return (
                f"`messages` ends with a turn of the {messages[-1].role}, so there is nothing to"
                " answer. If that is the right reply, move it to `expected`"
            )
    except ValueError as error:
        return str(error)
    return None


def user_turns(fields: Fields) -> list[str]:
    """What a scripted user says, in order. Empty for any other input."""
    turns = fields.get(TURNS)
    said = [_said(turn) for turn in turns] if isinstance(turns, list) else []
    return [] if None in said else [text for text in said if text is not None]


def at_turn(fields: Fields, so_far: Sequence[dict[str, str]]) -> Fields:
    """A scripted user's input as one turn meets it, with the conversation under `messages`."""
    start = fields.get(MESSAGES)
    others = {name: value for name, value in fields.items() if name != TURNS}
    return others | {MESSAGES: [*(start if isinstance(start, list) else ()), *so_far]}


def read_messages(given: Sequence[Any]) -> tuple[Message, ...]:
    """Messages in OpenAI's form. Raises `ValueError`, which names the one that is not."""
    messages = []
    for number, item in enumerate(given, 1):
        try:
            messages.append(_message(item))
        except ValueError as error:
            raise ValueError(f"item {number} of `messages` {error}: {_shown(item)}") from None
    return tuple(messages)


def written(message: Message) -> dict[str, Any]:
    """A message in OpenAI's form."""
    calls = [
        {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
        for c in message.tool_calls
    ]
    more = {"tool_calls": calls, "tool_call_id": message.tool_call_id}
    return {"role": message.role, "content": message.content} | {k: v for k, v in more.items() if v}


def _message(item: Any) -> Message:
    role = item.get("role") if isinstance(item, dict) else None
    if (role := "system" if role == "developer" else role) not in _ROLES:
        raise ValueError("needs a `role` of system, user, assistant or tool")
    calls = tuple(map(_call, item.get("tool_calls") or ()))
    if (content := _text(item.get("content"))) is None and not calls:
        raise ValueError("needs a `content` that is text")
    call_id = item.get("tool_call_id")
    return Message(role, content or "", calls, None if call_id is None else str(call_id))  # type: ignore[arg-type]


def _call(call: Any) -> ToolCall:
    match call:
        case {"id": str(id_), "function": {"name": str(name), "arguments": arguments}}:
            return ToolCall(id_, name, as_text(arguments))
    raise ValueError(
        "has a tool call without an `id`, and a `function` with `name` and `arguments`"
    )


def _text(content: Any) -> str | None:
    """YAML reads a turn such as 4417 as a number, and some logs keep text in parts."""
    if isinstance(content, list):
        parts = [part.get("text") if isinstance(part, dict) else None for part in content]
        return "\n".join(map(str, parts)) if parts and None not in parts else None
    return as_text(content) if isinstance(content, str | int | float) else None


def _said(turn: Any) -> str | None:
    if isinstance(turn, dict):
        return _text(turn.get("content")) if turn.get("role") == "user" else None
    return None if isinstance(turn, list) else _text(turn)


def _shown(value: Any) -> str:
    return shorten(as_text(value), 80)
