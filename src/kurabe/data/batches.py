"""The output files of OpenAI's and Anthropic's batch APIs, as tables of replies."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from kurabe.data.columns import pick
from kurabe.data.formats.base import Row, Table

KEY = "custom_id"
_CUT = ("length", "max_tokens", "max_output_tokens")


class CutReply(str):
    """A reply that reached its token limit."""

    __slots__ = ()


def is_batch_output(table: Table) -> bool:
    first = next(iter(table), None) if KEY in table.columns else None
    return first is not None and (
        isinstance(pick(first.values, ("result", "type")), str)
        or isinstance(pick(first.values, ("response", "body")), dict)
        or (first.values.get("response", "") is None and bool(first.values.get("error")))
    )


def batch_replies(table: Table) -> Table:
    """Each request's key and `output`, which is null where the request failed."""

    def rows() -> Iterator[Row]:
        for row in table:
            replies = list(_replies(row.values))
            output = replies if len(replies) > 1 else next(iter(replies), None)
            yield Row({KEY: row.values.get(KEY), "output": output}, row.place)

    return replace(table, columns=(KEY, "output"), rows=rows)


def _replies(values: dict[str, Any]) -> Iterator[str]:
    if isinstance(message := pick(values, ("result", "message")), dict):
        yield _reply(_text(message.get("content")), message.get("stop_reason"))
    elif isinstance(body := pick(values, ("response", "body")), dict) and not body.get("error"):
        for choice in _objects(body.get("choices")):
            content = choice["text"] if "text" in choice else pick(choice, ("message", "content"))
            yield _reply(_text(content), choice.get("finish_reason"))
        if "output" in body:  # The Responses API.
            said = [item for item in _objects(body["output"]) if item.get("type") == "message"]
            text = "".join(_text(item.get("content")) for item in said)
            yield _reply(text, pick(body, ("incomplete_details", "reason")))


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _text(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "".join(part["text"] for part in _objects(content) if isinstance(part.get("text"), str))


def _reply(text: str, finish: Any) -> str:
    return CutReply(text) if finish in _CUT else text
