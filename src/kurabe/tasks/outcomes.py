"""From a model's reply to an outcome."""

from kurabe.core.case import Fields
from kurabe.core.outcome import Outcome
from kurabe.core.request import Completion
from kurabe.core.text import shorten
from kurabe.tasks.base import Reply, Style, Task


def read_completion(task: Task, fields: Fields, completion: Completion, style: Style) -> Outcome:
    """Read the answer in a reply. If there is none, the outcome says why."""
    text, cut = completion.text, completion.finish == "length"
    if completion.finish == "refusal":
        return Outcome("unreadable", output=text, cause="the model refused", formatted=False)
    reading = task.read(Reply(text, fields, style, cut))
    if reading is None:
        if cut:
            cause = "the reply reached its token limit before an answer; --max-tokens raises it"
        else:
            start = shorten(" ".join(text[:200].split()), 60)
            cause = f"no answer could be read in {start!r}" if start else "the reply was empty"
        return Outcome(
            "truncated" if cut else "unreadable", None, text, cause=cause, formatted=False
        )
    return Outcome(
        "answered",
        reading.answer,
        text,
        confidence=reading.confidence,
        confidence_source=None if reading.confidence is None else "self-reported",
        reason=reading.reason,
        cause="the reply reached its token limit" if cut else "",
        formatted=reading.formatted,
    )
