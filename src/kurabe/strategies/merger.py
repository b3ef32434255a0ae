"""Having a model pick the majority among free-text answers."""

from collections.abc import Sequence
from typing import Any

from kurabe.calls.context import Context
from kurabe.core.request import Message, Request
from kurabe.core.text import as_text
from kurabe.models.base import PromptTooLong
from kurabe.reading.jsontext import json_values
from kurabe.reading.reasoning import visible_text
from kurabe.strategies.base import Problem

_INSTRUCTION = {
    "en": "Several people answered the same question. Find the largest group whose answers mean"
    " the same thing, however they are worded. Do not answer the question yourself. Reply with"
    ' JSON only, listing the numbers of that group\'s answers: {"majority": [numbers]}',
    "ja": "同じ質問に複数の人が答えました。言い回しが違っても意味が同じ回答をまとめ、最も大きい"
    "グループを選んでください。自分で質問に答えてはいけません。そのグループの回答の番号を、"
    '次のJSONだけで返してください: {"majority": [番号]}',
}


async def merge_by_model(
    problem: Problem, context: Context, answers: Sequence[Any]
) -> tuple[Any, float] | None:
    """The majority's answer and its votes; None where the task's own equality should decide."""
    task = problem.task
    keys = [task.key(answer) for answer in answers]
    if len(set(keys)) == 1:
        return None
    listing = "\n".join(f"[{number}] {as_text(a)}" for number, a in enumerate(answers, 1))
    messages = (
        Message("system", _INSTRUCTION[task.language]),
        Message("user", f"{problem.prompt.input(problem.fields, problem.extra)}\n\n{listing}"),
    )
    schema = _schema(len(answers)) if context.capabilities.schema else None
    with context.within("merger") as merger:
        try:
            request = Request(messages, shared=1, temperature=0.0, schema=schema)
            reply = (await merger.ask(request, tokens=32 + 4 * len(answers))).text
        except PromptTooLong:
            reply = ""
        chosen = {keys[number - 1] for number in _numbers(reply) if 1 <= number <= len(answers)}
        # Equal answers stand or fall together, so a group smaller than theirs is no majority.
        group = [answer for answer, key in zip(answers, keys, strict=True) if key in chosen]
        if len(group) < max(map(keys.count, keys)):
            merger.step.note = "it named no majority, so equal answers were counted instead"
            context.note("Some votes' merger named no majority; equal answers were counted there.")
            return None
    return task.merge(group, context.random("tie"))[0], len(group)


def _numbers(reply: str) -> list[int]:
    for value in reversed(json_values(visible_text(reply))):
        listed = value.get("majority") if isinstance(value, dict) else value
        if isinstance(listed, list):
            return [int(text) for item in listed if (text := str(item)).isdecimal()]
    return []


def _schema(count: int) -> dict[str, Any]:
    number = {"type": "integer", "enum": list(range(1, count + 1))}
    return {
        "type": "object",
        "properties": {"majority": {"type": "array", "items": number, "maxItems": count}},
        "required": ["majority"],
        "additionalProperties": False,
    }
