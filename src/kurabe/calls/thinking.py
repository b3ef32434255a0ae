"""Finding out from its replies that a model reasons before it answers."""

from kurabe.core.request import Completion, Request
from kurabe.models.base import Model
from kurabe.reading.reasoning import visible_text
from kurabe.reading.tokens import may_have_tokens, tokens


def room_for(model: Model) -> int:
    """The tokens to add to the default limit of a model that was found to think."""
    return 2048 if model.holds_weights else 8192


def shows_thinking(request: Request, completion: Completion) -> bool:
    """Whether a reply has reasoning that the prompt did not ask for."""
    text = completion.text
    if completion.reasoning or (completion.usage and completion.usage.reasoning):
        return True
    if not text:  # A tool call that is cut short vanishes too, and a loop is noted.
        return completion.finish == "length" and not (request.tools or completion.note)
    if not may_have_tokens(text):
        return False
    mark = next((each for each in tokens(text) if each.kind in ("think", "unthink")), None)
    if mark is None or mark.name not in ("", "think"):
        return False
    if mark.kind == "think" and text[: mark.start].strip():
        return False
    written = text[mark.start : mark.end]
    return not any(written in message.content for message in request.messages)


def lost_answer(request: Request, completion: Completion) -> bool:
    """Whether a thinking model was ended before its answer, by the limit or by a stop string."""
    if completion.finish != "stop":
        return completion.finish == "length"
    return bool(request.stop) and not (completion.tool_calls or visible_text(completion.text))
