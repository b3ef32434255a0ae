"""What an application gives beside its answer: retrieved context, tool calls and token counts."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from kurabe.core.request import Usage


class Output(Struct, frozen=True):
    """What a function under test may return in place of a bare answer.

    Example:
        def bot(question):
            passages = search(question)
            return kurabe.Output(write(question, passages), context=passages)
    """

    answer: Any
    """Text or JSON data. Checks on the reply see only this."""
    context: Iterable[Any] | None = None
    """The passages that the answer rests on, each text or JSON data."""
    tool_calls: Iterable[Any] | None = None
    """Each `{"name": ..., "args": {...}}`, in order, with an optional `result`; `[]` for none."""
    usage: Usage | None = None
