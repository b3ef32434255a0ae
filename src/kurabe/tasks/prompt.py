"""Turning a task, some examples and an input into messages."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

from msgspec.structs import replace

from kurabe.core.case import Case, Fields
from kurabe.core.conversation import MESSAGES, TURNS, read_messages
from kurabe.core.errors import KurabeError
from kurabe.core.outcome import Outcome
from kurabe.core.prompt import PromptForm
from kurabe.core.request import Completion, Message, OwnMessages, Request
from kurabe.core.text import normalise, paragraphs, shorten
from kurabe.data.columns import column_key, option_columns
from kurabe.tasks.base import Constraint, Style, Task, read_completion
from kurabe.tasks.options import separate_options

MAIN = "main"
"""The role of every call but those of plan-and-execute and a vote's merge."""
PLAN_ROLES = ("planner", "observer", "executor", "responder")


class ColumnNames(NamedTuple):
    """The columns that some cases have."""

    inputs: Sequence[str]
    others: Sequence[str]
    withheld: Sequence[str]


class Listing(tuple[Any, ...]):
    """A list that prints as people write one, with commas or as `text`, and can be looped over."""

    _text: str | None

    def __new__(cls, items: Iterable[Any], text: str | None = None) -> Self:
        listing = super().__new__(cls, items)
        listing._text = text
        return listing

    def __str__(self) -> str:
        return ", ".join(self) if self._text is None else self._text


def json_constraint(style: Style, **members: dict[str, Any]) -> Constraint:
    """A JSON object with exactly these members, after `reasoning` if the style shows thought."""
    if style.thinking == "visible":
        members = {"reasoning": {"type": "string"}, **members}
    schema = {"type": "object", "properties": members, "required": list(members)}
    return Constraint(schema={**schema, "additionalProperties": False})


def continued(start: Sequence[Message], earlier: Sequence[Message]) -> list[Message]:
    """Messages and then a conversation, whose system message joins theirs at the very start."""
    if not (earlier and earlier[0].role == "system"):
        return [*start, *earlier]
    own = start[0].content if start and start[0].role == "system" else ""
    system = Message("system", paragraphs(own, earlier[0].content))
    return [system, *start[bool(own) :], *earlier[1:]]


class Renderer:
    """The built-in prompt: the instruction, then each example as a turn, then the input."""

    warnings: tuple[str, ...] = ()
    """What the user should hear about this prompt before it is sent."""
    form: PromptForm = ""
    """Not empty for the user's own prompt, whose replies get room and may reason first."""
    exact: Collection[str] = ()
    """The roles that it has an exact prompt for."""
    converses = False
    """It sends an input's `messages` as their turns, and not as the text of one."""

    def __init__(self, task: Task, name: str | None = None, instruction: str | None = None) -> None:
        self.task = task
        self.name = name
        self._instruction = instruction
        self._openings: dict[Style, tuple[Message, ...]] = {}

    def style(self, wanted: Style) -> Style:
        """The style of reply that this prompt really asks for."""
        return wanted

    def messages(
        self, fields: Fields, extra: Fields, style: Style, examples: Sequence[Case] = ()
    ) -> tuple[Message, ...]:
        """The conversation for one input. All but the last message is the same for others."""
        if (opening := self._openings.get(style)) is None:
            text = self.opening(style)
            opening = self._openings[style] = (Message("system", text),) if text else ()
        turns = list(opening)
        for example in examples:
            earlier, given = self.split(self.task.example_input(example.fields), example.extra)
            turns += (each for each in earlier if each.role != "system")
            shown = self.turn(given, example.extra, style)
            answer = self.task.show_answer(example, style)
            turns += (Message("user", shown), Message("assistant", answer))
        earlier, fields = self.split(fields, extra)
        return (*continued(turns, earlier), Message("user", self.turn(fields, extra, style)))

    def split(self, fields: Fields, extra: Fields) -> tuple[tuple[Message, ...], Fields]:
        """A conversation's earlier turns, and the input with its last turn as the question."""
        if not (self.converses and isinstance(given := fields.get(MESSAGES), list) and given):
            return (), fields
        try:
            *earlier, last = read_messages(given)
        except ValueError as error:
            raise KurabeError(f"This is not a conversation: {error}.") from None
        rest = {name: value for name, value in fields.items() if name != MESSAGES and value != ""}
        name = "user" if self.task.input_name in rest else self.task.input_name
        return tuple(earlier), rest | {name: last.content}

    def request(
        self,
        fields: Fields,
        extra: Fields,
        style: Style,
        examples: Sequence[Case] = (),
        *,
        same_examples: bool = True,
    ) -> Request:
        """The messages, with how many of them other inputs share."""
        messages = self.messages(fields, extra, style, examples)
        if self.converses:  # Where its own turns start differs from case to case.
            return Request(messages)
        return Request(messages, len(messages) - 1 - (0 if same_examples else 2 * len(examples)))

    def render(
        self, role: str, fields: Fields, extra: Fields, style: Style, given: Mapping[str, Any]
    ) -> Request:
        """The request of a role that is among `exact`, with the variables that a strategy gives."""
        raise NotImplementedError

    def read(self, fields: Fields, completion: Completion, style: Style) -> Outcome:
        """Have the task read a reply to this prompt."""
        outcome = read_completion(self.task, fields, completion, style, own=bool(self.form))
        return outcome if self.knows_format(style) else replace(outcome, formatted=None)

    def knows_format(self, style: Style) -> bool:
        """Whether it asks for a form of reply that the format rate can count."""
        return True

    def shows_examples(self) -> bool:
        return True

    def prefills(self) -> bool:
        """Whether it ends with the start of the reply."""
        return False

    def default_strategies(self) -> Sequence[str]:
        """The strategies that it was written for, if that shows."""
        return ()

    def shows_steps(self, role: str = MAIN) -> bool:
        """Whether it can show an agent what its actions gave."""
        return True

    def plain_changes(self, *, examples: bool) -> list[str]:
        """How a plain completion's text differs from what the user wrote."""
        return []

    def check_source(self, role: str, name: str, *, prefill: bool, plain: bool) -> None:
        """Raise `KurabeError` if a role's prompt needs more than a model can do."""

    def instruction(self) -> str:
        """What to do, without the form of the reply: an agent adds its own."""
        return self.task.instruction() if self._instruction is None else self._instruction

    def input(self, fields: Fields, extra: Fields) -> str:
        """The problem, without the form of the reply."""
        return self.task.show_input(fields)

    def opening(self, style: Style) -> str:
        return paragraphs(self.instruction(), self.task.reply_format(style))

    def turn(self, fields: Fields, extra: Fields, style: Style) -> str:
        return self.task.show_turn(fields, style)


class OwnRenderer(Renderer):
    """The user's own wording, which may leave out part of the input."""

    def __init__(self, task: Task, name: str, instruction: str | None, form: PromptForm) -> None:
        super().__init__(task, name, instruction)
        self.form = form
        self._may_lack_options = False

    def _note_left_out(self, uses: Iterable[str], inputs: Sequence[str]) -> None:
        shown = set(map(column_key, uses))
        left_out = [field for field in inputs if column_key(field) not in shown]
        options = {"choices", *option_columns(inputs)} if self.task.column_kinds.options else set()
        self._may_lack_options |= not options.isdisjoint(left_out)
        if left_out := [field for field in left_out if field not in options]:
            self.warnings = (
                f"{self.name} leaves out the input {', '.join(left_out)}, so the model does not see"
                " it. If that is meant, --input names the columns that are input.",
            )

    def _check_options(self, fields: Fields, text: str, style: Style | None) -> None:
        if style and style.option_text:  # Each option is scored as a continuation.
            return
        for option in separate_options(fields) if self._may_lack_options else ():
            if normalise(option) not in normalise(text):
                raise KurabeError(
                    f"{self.name} leaves out the options, such as {shorten(option, 40)!r}."
                    " {{ input }} shows the question with its options, lettered."
                )


class _LastTurn(dict[str, Any]):
    """An input that is only the user's last words, because the system message shows the rest."""


class TemplateRenderer(OwnRenderer):
    """An ordinary template, which is the whole prompt.

    One that shows the input is each user turn; one that does not is the system message.
    """

    def __init__(
        self,
        task: Task,
        name: str,
        source: str,
        inputs: Sequence[str],
        others: Sequence[str],
        instruction: str | None = None,
        withheld: Sequence[str] = (),
        form: PromptForm = "template",
        *,
        converses: bool = False,
    ) -> None:
        from kurabe.data.template import Template  # Jinja is slow to import.

        super().__init__(task, name, instruction, form)
        self._source = source.strip()
        self._ends_in_space = source.rstrip("\r\n").endswith((" ", "\t"))
        offered = [*inputs, *others, "input", "labels", "instruction", "format"]
        self._template = Template(name, self._source, offered, withheld)
        self._uses = self._template.uses
        self._shows_input = bool(self._uses & {*inputs, "input"})
        if not self._shows_input and (used := sorted(self._uses & set(others))):
            raise KurabeError(
                f"{name} shows the column {used[0]!r} but not the input, {', '.join(inputs)}."
                f" Add {{{{ input }}}} to it, or give --input {used[0]}."
            )
        self.converses = converses and self._uses.isdisjoint((MESSAGES, TURNS))
        if self._shows_input and "input" not in self._uses - {*inputs}:
            self._note_left_out({*self._uses, *(MESSAGES, TURNS) * self.converses}, inputs)

    def split(self, fields: Fields, extra: Fields) -> tuple[tuple[Message, ...], Fields]:
        earlier, given = super().split(fields, extra)
        if given is fields or not self._shows_input or "input" in self._uses:
            return earlier, given
        # It shows other fields but has no place for the user's words, so it is the system message.
        system = Message("system", self._render(fields, extra, None))
        return tuple(continued([system], earlier)), _LastTurn([[*given.items()][-1]])

    def messages(
        self, fields: Fields, extra: Fields, style: Style, examples: Sequence[Case] = ()
    ) -> tuple[Message, ...]:
        messages = super().messages(fields, extra, style, examples)
        return OwnMessages(Request(messages)) if self.form else messages

    def plain_changes(self, *, examples: bool) -> list[str]:
        changes = {
            "loses the space at its end": self._ends_in_space,
            "gains `Input:` and `Output:`": examples or not self._shows_input,
        }
        return [change for change, made in changes.items() if made]

    def style(self, wanted: Style) -> Style:
        if "format" in self._uses or "json" in self._source.lower() or wanted != Style():
            return wanted
        return Style(bare=True)

    def instruction(self) -> str:
        return "" if self._shows_input else self._render({}, {}, None)

    def input(self, fields: Fields, extra: Fields) -> str:
        if self._shows_input and not isinstance(fields, _LastTurn):
            return self._render(fields, extra, None)
        return super().input(fields, {})

    def opening(self, style: Style) -> str:
        return "" if self._shows_input else self._render({}, {}, style)

    def turn(self, fields: Fields, extra: Fields, style: Style) -> str:
        if isinstance(fields, _LastTurn):
            asks = style.thinking != "none" or style.constrained
            return paragraphs(self.input(fields, {}), self.task.reply_format(style) * asks)
        return self._render(fields, extra, style) if self._shows_input else self.input(fields, {})

    def _render(self, fields: Fields, extra: Fields, style: Style | None) -> str:
        form = "" if style is None else self.task.reply_format(style)
        values: dict[str, Any] = {}
        if "input" in self._uses:
            values["input"] = self.task.show_input(fields)
        if "labels" in self._uses:
            values["labels"] = Listing(self.task.label_names(fields))
        if "instruction" in self._uses:
            values["instruction"] = super().instruction()
        text = self._template.render({**values, "format": form, **extra, **fields})
        self._check_options(fields, text, style)
        # A strategy that asks for thought or a schema must say so, or it would be `zero` again.
        if style and "format" not in self._uses and (style.thinking != "none" or style.constrained):
            return paragraphs(text, form)
        return text
