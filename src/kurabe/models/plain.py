"""A conversation as plain text, for base models."""

from collections.abc import Sequence

from kurabe.core.request import Message

NEXT_TURN = "\nInput:"
"""Where a base model starts to make up the next example; a stop string."""
_FORMS = {"system": "{}\n\n", "assistant": "Output: {}\n\n"}


def as_plain_text(messages: Sequence[Message]) -> str:
    """The text for a base model to continue. A lone message is the user's own, and kept as is."""
    if len(messages) == 1:
        return messages[0].content
    turns = [_FORMS.get(turn.role, "Input: {}\n").format(turn.content) for turn in messages]
    return "".join(turns) + "Output:"
