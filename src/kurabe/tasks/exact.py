"""Exact prompts: rendered once for each call, with nothing added, wrapped or stripped."""

from collections.abc import Iterator, Mapping, Sequence
from os.path import commonprefix
from typing import Any, Literal

from msgspec import Struct

from kurabe.core.case import Case, Fields
from kurabe.core.errors import KurabeError
from kurabe.core.prompt import PromptForm
from kurabe.core.request import Message, OwnMessages, Request
from kurabe.core.text import as_text, paragraphs
from kurabe.data.columns import EXPECTED, SOLUTIONS, column_key
from kurabe.data.template import Answer, Row, Template, is_jinja, new_budget
from kurabe.tasks.base import Style, Task
from kurabe.tasks.prompt import MAIN, PLAN_ROLES, ColumnNames, Listing, OwnRenderer, Renderer

_OF_THE_CASE = ("input", "task_input")
_OF_THE_TASK = ("labels", "instruction", "format", "examples")
_OF_AN_AGENT = {"agent_scratchpad": "", "steps": (), "tools": "", "tool_names": ""}
_OF_A_PLAN = ("objective", "plan", "step", "result", "done", "left", "observation", "turns")
VARIABLES: dict[str, tuple[str, ...]] = {
    MAIN: (),
    **dict.fromkeys(PLAN_ROLES, _OF_A_PLAN),
    "merge": ("objective", "candidates"),
}
"""Each role, with the variables that only it has."""
_SAME_FOR_ALL = {*_OF_THE_TASK, "tools", "tool_names"}


class Turn(Struct, frozen=True):
    """One message as it is written."""

    role: Literal["system", "user", "assistant"]
    source: str
    place: str
    lines: range | None = None
    """The lines that it takes up in its file, if it is only a part of one."""


class Loop(Struct, frozen=True):
    """Turns that are sent once for each item of a list, or just once if there is no `over`."""

    turns: Sequence[Turn]
    item: str = ""
    over: str = ""


class Part(Struct, frozen=True):
    """The prompt for one kind of call: the main one, or a role's."""

    loops: Sequence[Loop]
    plain: bool = False
    stop: tuple[str, ...] = ()
    max_tokens: int | None = None

    @property
    def prefills(self) -> bool:
        return not self.loops[-1].over and self.loops[-1].turns[-1].role == "assistant"


class ExactRenderer(OwnRenderer):
    """An exact prompt. A role that it has no part for is asked in the built-in words."""

    def __init__(
        self,
        task: Task,
        name: str,
        parts: Mapping[str, Part],
        columns: ColumnNames,
        instruction: str | None = None,
        form: PromptForm = "exact",
    ) -> None:
        super().__init__(task, name, instruction, form)
        self.exact, self._parts = parts.keys(), parts
        self._columns = {*columns.inputs, *columns.others}
        self._templates: dict[Turn, Template] = {}
        self._uses = {role: self._compile(role, part, columns) for role, part in parts.items()}
        for role in parts.keys() & {MAIN, "planner"}:
            uses = self._uses[role]
            whole = not uses.isdisjoint({*_OF_THE_CASE, "objective"} - self._columns)
            if not whole and uses.isdisjoint(columns.inputs):
                raise KurabeError(
                    f"{self._called(role)} never shows the input, so every case would be asked"
                    " the same. Nothing is added to an exact prompt: add {{ input }} to it."
                )
            if not whole:
                self._note_left_out(uses, columns.inputs)

    def shows_examples(self) -> bool:
        return MAIN not in self._parts or self._has(MAIN, "examples")

    def prefills(self) -> bool:
        return MAIN in self._parts and self._parts[MAIN].prefills

    def default_strategies(self) -> Sequence[str]:
        if MAIN in self._parts:
            examples = self._has(MAIN, "examples")
            usual = "react" if self.shows_steps() else "few(4)" if examples else "zero"
        else:
            usual = "cot"
        usual = usual if self._parts.keys().isdisjoint(PLAN_ROLES) else "plan"
        return [f"vote({usual}, merge=model)" if "merge" in self._parts else usual]

    def shows_steps(self, role: str = MAIN) -> bool:
        return any(self._has(role, name) for name in ("agent_scratchpad", "steps", "observation"))

    def check_source(self, role: str, name: str, *, prefill: bool, plain: bool) -> None:
        if (part := self._parts.get(role)) is None:
            return
        if part.plain and not plain:
            raise KurabeError(
                f"{self._called(role)} has `text`, for a plain completion, which {name} cannot"
                " give. Write it as `messages`, or use an hf:, ollama: or openai: model"
            )
        if part.prefills and not prefill:
            raise KurabeError(
                f"{self._called(role)} ends with an assistant turn, and {name} cannot go on from"
                " one. End with a user turn, write the whole prompt as `text`, or add"
                " --model-option prefill=true if this is an openai: server that can"
            )

    def style(self, wanted: Style) -> Style:
        return wanted

    def knows_format(self, style: Style) -> bool:
        return MAIN not in self._parts or style.constrained or self._has(MAIN, "format")

    def messages(
        self, fields: Fields, extra: Fields, style: Style, examples: Sequence[Case] = ()
    ) -> tuple[Message, ...]:
        return self.request(fields, extra, style, examples).messages

    def request(
        self,
        fields: Fields,
        extra: Fields,
        style: Style,
        examples: Sequence[Case] = (),
        *,
        same_examples: bool = True,
    ) -> Request:
        if MAIN not in self._parts:
            built_in = Renderer(self.task, instruction=self._instruction)
            return built_in.request(fields, extra, style, examples, same_examples=same_examples)
        if examples and not self.shows_examples():
            raise KurabeError(f"{self.name} never shows `examples`, and the strategy drew some.")
        rows = [self._example(example, style) for example in examples]
        return self.render(MAIN, fields, extra, style, {"examples": rows}, same_examples)

    def render(
        self,
        role: str,
        fields: Fields,
        extra: Fields,
        style: Style,
        given: Mapping[str, Any],
        same_examples: bool = True,
    ) -> Request:
        part, uses = self._parts[role], self._uses[role]
        own: dict[str, Any] = {"examples": (), **_OF_AN_AGENT}
        if not uses.isdisjoint({*_OF_THE_CASE, "objective"}):
            own["task_input"] = self.task.show_input(fields)
            own["input"] = own["objective"] = self.lone_input(fields)
        if "labels" in uses:
            own["labels"] = Listing(self.task.label_names(fields))
        if not uses.isdisjoint(("instruction", "format")):
            own |= {"instruction": self.instruction(), "format": self.task.reply_format(style)}
        own |= given
        if first := own.pop("first_observation", ""):  # In a world, that is part of the problem.
            own |= {name: paragraphs(own[name], first) for name in _OF_THE_CASE if name in own}
        values = own | extra | fields | {name: own.get(name) for name in VARIABLES[role]}
        messages = tuple(Message(*pair) for pair in self._filled(part, own, values))
        if not any(message.content for message in messages):
            raise KurabeError(f"{self._called(role)} came out empty.")
        if role in (MAIN, "planner"):
            self._check_options(fields, "".join(message.content for message in messages), style)
        same = _SAME_FOR_ALL - self._columns - (set() if same_examples else {"examples"})
        shared, chars = self._shared(part, {k: v for k, v in own.items() if k in same}, messages)
        request = Request(
            messages,
            shared=shared,
            shared_chars=chars,
            exact=True,
            plain=part.plain,
            max_tokens=part.max_tokens,
            stop=part.stop,
        )
        return Request(OwnMessages(request))

    def lone_input(self, fields: Fields) -> str:
        """`input`: a lone text with no label before it, as LangChain's templates expect."""
        texts = [value for value in fields.values() if isinstance(value, str)]
        return texts[0] if len(texts) == len(fields) == 1 else self.task.show_input(fields)

    def _compile(self, role: str, part: Part, columns: ColumnNames) -> set[str]:
        """Compile a part's templates, and return the variables that they use."""
        built_in = (*_OF_THE_CASE, *_OF_THE_TASK, *_OF_AN_AGENT, *VARIABLES[role])
        offered = list(dict.fromkeys([*columns.inputs, *columns.others, *built_in]))
        turns = [(loop, turn) for loop in part.loops for turn in loop.turns]
        jinja = any(loop.over or is_jinja(turn.source) for loop, turn in turns)
        doubled = any("{{" in turn.source for _, turn in turns)
        uses = set()
        for loop, turn in turns:
            names = [*offered, loop.item] if loop.over else offered
            template = self._templates[turn] = Template(
                turn.place,
                turn.source,
                names,
                columns.withheld,
                jinja=jinja,
                doubled=doubled,
                lines=turn.lines,
            )
            if "examples" in (template.prints & template.uses) - self._columns:
                raise KurabeError(
                    f"{turn.place}: `examples` is a list, so say how each is written, with"
                    " {{ }} around every variable: {% for e in examples %}{{ e.input }} ->"
                    " {{ e.answer }} {% endfor %}"
                )
            uses |= template.uses - {loop.item}
        return uses

    def _has(self, role: str, variable: str) -> bool:
        """Whether a part shows one of kurabe's variables, and not a column of that name."""
        loops = self._parts[role].loops if role in self._parts else ()
        hidden = variable in self._columns and variable not in VARIABLES[role]
        return any(loop.over == variable for loop in loops) or (
            not hidden and variable in self._uses.get(role, ())
        )

    def _called(self, role: str) -> str:
        return f"{self.name}" if role == MAIN else f"the {role} of {self.name}"

    def _each(
        self, part: Part, lists: Mapping[str, Any], values: Mapping[str, Any]
    ) -> Iterator[tuple[Turn, Mapping[str, Any]]]:
        """Each turn to send with its variables, up to the first loop whose list is not given."""
        for loop in part.loops:
            if loop.over and loop.over not in lists:
                return
            for item in lists[loop.over] if loop.over else [None]:
                seen = {**values, loop.item: item} if loop.over else values
                yield from ((turn, seen) for turn in loop.turns)

    def _filled(
        self, part: Part, lists: Mapping[str, Any], values: Mapping[str, Any]
    ) -> Iterator[tuple[Any, str]]:
        budget = new_budget()
        for turn, seen in self._each(part, lists, values):
            yield turn.role, self._templates[turn].render(seen, budget)

    def _shared(
        self, part: Part, same: Mapping[str, Any], messages: Sequence[Message]
    ) -> tuple[int, int]:
        """How many messages, and characters of the next, come before the case's first variable."""
        shared, budget = 0, new_budget()
        for (turn, seen), message in zip(self._each(part, same, same), messages, strict=False):
            start = self._templates[turn].start(seen, budget)
            if start != message.content or shared == len(messages) - 1:
                return shared, len(commonprefix([start, message.content]))  # noqa: RUF071
            shared += 1
        return shared, 0

    def _example(self, case: Case, style: Style) -> Row:
        task, uses_format = self.task, self._has(MAIN, "format")
        shown = {
            "input": self.lone_input(case.fields),
            "task_input": task.show_input(task.example_input(case.fields)),
            "id": case.id,
            "solution": case.solution,
            "reply": task.show_answer(case, style),
        }
        bare = Style(bare=True, option_text=style.option_text)
        answer = shown["reply"] if uses_format else task.show_answer(case, bare)
        value = case.written.get("", case.expected)
        expected = Answer(value, value) if isinstance(value, str) else value
        written = {
            name: expected if cell == value and isinstance(cell, str) else cell
            for name, cell in case.written.items()
            if name and cell is not None
        }
        columns = case.tags | written | case.withheld | case.extra | case.fields
        columns["answer"] = Answer(as_text(answer), value)
        return _Example(shown | columns, case.solution, expected)


class _Example(Row):
    """An example, whose expected answer and solution also go by the usual names."""

    def __init__(self, columns: Mapping[str, Any], solution: str, expected: Any) -> None:
        super().__init__(columns)
        self._solution, self._expected = solution, expected

    def __missing__(self, name: str) -> Any:
        if column_key(name) in SOLUTIONS:
            return self._solution
        if column_key(name) in EXPECTED:
            return self._expected
        raise KeyError(name)
