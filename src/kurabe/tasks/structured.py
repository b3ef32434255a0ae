"""The base of the tasks that ask for a JSON object: multilabel, extract and entities."""

import json
from typing import Any, ClassVar

from kurabe.core.case import Case, Fields
from kurabe.data.source import Columns
from kurabe.reading.jsontext import JsonSpan
from kurabe.tasks.base import Constraint, Reply, Style, Task
from kurabe.tasks.prompt import json_constraint
from kurabe.tasks.wording import wording

_REASONING_TOKENS = 384


class Structured(Task, frozen=True, kw_only=True):
    """A task whose answer has several items, which are scored and voted on one by one."""

    input_name: ClassVar[str] = "text"
    merges_whole: ClassVar[bool] = False
    gates_on_metric: ClassVar[bool] = True
    column_kinds: ClassVar[Columns] = Columns(lists=True)
    section: ClassVar[str]
    """The table of `prompts/structured.toml` that has its own words."""

    @property
    def words(self) -> dict[str, str]:
        """The wording of the prompts, in the task's language."""
        shared = wording("structured", self.language)
        return {**shared, **shared[self.section]}

    def reply_schema(self) -> dict[str, Any]:
        """The JSON Schema that a constrained reply is held to."""
        raise NotImplementedError

    def reply_object(self, expected: Any) -> Any:
        """A prepared expected answer as the object that a reply gives."""
        return expected

    def answer_tokens(self, fields: Fields) -> int:
        """Room for a reply that is only the object."""
        raise NotImplementedError

    def listing(self, instruction: str, names: Any, descriptions: dict[str, str]) -> list[str]:
        """The lines that give an instruction, the labels or types, and what they mean."""
        words = self.words
        meanings = (words["means"].format(*each) for each in descriptions.items())
        return [f"{instruction} {words['comma'].join(names)}", *meanings]

    def reply_format(self, style: Style) -> str:
        shape = "in_json" if _is_wrapped(style) else style.thinking
        return self.words[shape].format(what=self.words["answer_is"])

    def show_turn(self, fields: Fields, style: Style) -> str:
        # After a long text a small model has lost the instruction, and carries the text on.
        words, shown = self.words, self.show_input(fields)
        return (
            f"{words['text'].format(text=shown) if len(fields) == 1 else shown}\n\n{words['ask']}"
        )

    def show_answer(self, case: Case, style: Style) -> str:
        answer = self.reply_object(case.expected)
        if _is_wrapped(style):
            answer = {"reasoning": case.solution, "answer": answer}
        text = json.dumps(answer, ensure_ascii=False)
        reasons = style.thinking == "visible" and not style.constrained
        return f"{case.solution}\n{text}".lstrip() if reasons else text

    def max_tokens(self, fields: Fields, style: Style) -> int:
        reasoning = _REASONING_TOKENS * (2 if self.language == "ja" else 1)
        return self.answer_tokens(fields) + (reasoning if style.thinking == "visible" else 0)

    def constraint(self, fields: Fields, style: Style) -> Constraint:
        schema = self.reply_schema()
        if not _is_wrapped(style):
            return Constraint(schema=schema)
        # References start from the root, so what they point to stays there.
        shared: dict[str, Any] = {
            key: schema.pop(key) for key in ("$defs", "definitions") if key in schema
        }
        return Constraint(schema={**(json_constraint(style, answer=schema).schema or {}), **shared})


def _is_wrapped(style: Style) -> bool:
    """Whether the object is asked for as the `answer` that follows `reasoning`."""
    return style.constrained and style.thinking == "visible"


def kept_format(reply: Reply, text: str, span: JsonSpan) -> bool:
    """Whether some valid JSON is all of a reply's visible text, or ends one that was to reason."""
    alone = span.start == 0 or (reply.style.thinking == "visible" and not reply.style.constrained)
    return span.strict and alone and span.end == len(text)


def reason_before(reply: Reply, text: str, span: JsonSpan) -> str:
    """The reasoning that a reply was asked to write before its object, or inside it."""
    if _is_wrapped(reply.style) and isinstance(span.value, dict):
        return str(span.value.get("reasoning") or "")
    before = text[: span.start].rstrip().removesuffix("json").rstrip("`").strip()
    return before if reply.style.thinking == "visible" else ""
