"""A request as plain text, for base models and plain completions, and where a reply stops."""

import re
from collections.abc import Sequence

from kurabe.core.request import Message, Request

_NEXT_TURN = "\nInput:"
"""Where a base model starts to make up the next example."""
_OPEN = re.compile(r"""(\A|[\s(\[{「]|[\s:]["'`*]+)\Z""")
_FORMS = {"system": "{}\n\n", "assistant": "Output: {}\n\n"}


def plain_text(request: Request) -> str:
    """The very text that a model without a chat template is given to continue."""
    if request.exact:
        return "".join(message.content for message in request.messages)
    return as_plain_text(request.messages)


def as_plain_text(messages: Sequence[Message]) -> str:
    """Turns marked `Input:` and `Output:`. A lone message is the user's own, and kept as is."""
    if len(messages) == 1:
        return messages[0].content
    turns = [_FORMS.get(turn.role, "Input: {}\n").format(turn.content) for turn in messages]
    return "".join(turns) + "Output:"


def plain_stops(request: Request) -> tuple[str, ...]:
    """The request's stop strings, and the one that the marks of `plain_text` call for."""
    marked = len(request.messages) > 1 and not request.exact
    return (*request.stop, _NEXT_TURN) if marked else request.stop


def chat_turns(request: Request) -> tuple[Message, ...]:
    """The messages before any prefill."""
    prefilled = request.exact and request.messages[-1].role == "assistant"
    return request.messages[:-1] if prefilled else request.messages


def space_after(text: str) -> str:
    """A space to set before an answer, unless the text ends in one or opens a quote or bracket."""
    return "" if _OPEN.search(text[-8:]) else " "


def first_stop(text: str, stops: Sequence[str]) -> int | None:
    """Where the first stop string after any thinking begins."""
    _, closed, answer = text.partition("</think>")
    if not closed and text.lstrip().startswith("<think>"):
        return None
    start = len(text) - len(answer.lstrip()) if closed else 0
    return min((at for stop in stops if stop and (at := text.find(stop, start)) >= 0), default=None)
