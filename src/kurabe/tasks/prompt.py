"""Turning a task, some examples and an input into messages."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

from kurabe.core.case import Case, Fields
from kurabe.core.errors import KurabeError, suggest
from kurabe.core.request import Message
from kurabe.core.text import as_text, paragraphs
from kurabe.tasks.base import Style, Task

if TYPE_CHECKING:
    from jinja2 import Template

MOST_TEMPLATE_CHARS = 1_000_000
_PLACEHOLDER = re.compile(r"(?<!\{)\{(\w+)\}")


class Renderer:
    """The built-in prompt: the instruction, then each example as a turn, then the input."""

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
            shown = self.turn(self.task.example_input(example.fields), example.extra, style)
            answer = self.task.show_answer(example, style)
            turns += (Message("user", shown), Message("assistant", answer))
        return (*turns, Message("user", self.turn(fields, extra, style)))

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


class TemplateRenderer(Renderer):
    """The user's own template, which is the whole prompt.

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
    ) -> None:
        super().__init__(task, name, instruction)
        self._source = source.strip()
        offered = [*inputs, *others, "input", "labels", "instruction", "format"]
        self._template, self._uses = _compile(name, self._source, offered)
        self._shows_input = bool(self._uses & {*inputs, "input"})
        if not self._shows_input and (used := sorted(self._uses & set(others))):
            raise KurabeError(
                f"{name} shows the column {used[0]!r} but not the input, {', '.join(inputs)}."
                f" Add {{{{ input }}}} to it, or give --input {used[0]}."
            )

    def style(self, wanted: Style) -> Style:
        if "format" in self._uses or "json" in self._source.lower() or wanted != Style():
            return wanted
        return Style(bare=True)

    def instruction(self) -> str:
        return "" if self._shows_input else self._render({}, {}, None)

    def input(self, fields: Fields, extra: Fields) -> str:
        if self._shows_input:
            return self._render(fields, extra, None)
        return self.task.show_input(fields)

    def opening(self, style: Style) -> str:
        return "" if self._shows_input else self._render({}, {}, style)

    def turn(self, fields: Fields, extra: Fields, style: Style) -> str:
        if self._shows_input:
            return self._render(fields, extra, style)
        return self.task.show_input(fields)

    def _render(self, fields: Fields, extra: Fields, style: Style | None) -> str:
        form = "" if style is None else self.task.reply_format(style)
        values: dict[str, Any] = {}
        if "input" in self._uses:
            values["input"] = self.task.show_input(fields)
        if "labels" in self._uses:
            values["labels"] = _Labels(self.task.candidates(fields))
        if "instruction" in self._uses:
            values["instruction"] = super().instruction()
        try:
            text = self._template.render(values, **{"format": form, **extra, **fields})
        except Exception as error:  # A template can fail in any way that its expressions can.
            raise KurabeError(f"{self.name}: cannot fill in the template: {error}") from None
        # A strategy that asks for thought or a schema must say so, or it would be `zero` again.
        if style and "format" not in self._uses and (style.thinking != "none" or style.constrained):
            return paragraphs(text, form)
        return text


class _Labels(tuple[str, ...]):
    """A list that prints as people write one, and can still be looped over."""

    __slots__ = ()

    def __str__(self) -> str:
        return ", ".join(self)


def _compile(name: str, source: str, offered: Sequence[str]) -> tuple["Template", set[str]]:
    from jinja2 import StrictUndefined, TemplateSyntaxError, meta
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    if not source or len(source) > MOST_TEMPLATE_CHARS:
        raise KurabeError(f"{name}: a prompt must have 1 to {MOST_TEMPLATE_CHARS:,} characters.")
    if not re.search(r"\{\{\s*\w|\{%", source):
        source = _from_single_braces(name, source, offered)
    environment = ImmutableSandboxedEnvironment(
        undefined=StrictUndefined,
        finalize=lambda value: as_text(value) if isinstance(value, list | dict) else value,
    )
    try:
        uses = meta.find_undeclared_variables(environment.parse(source))
        template = environment.from_string(source)
    except TemplateSyntaxError as error:
        raise KurabeError(f"{name}, line {error.lineno}: {error.message}") from None
    except RecursionError:
        raise KurabeError(f"{name}: the template is nested too deeply.") from None
    for variable in sorted(uses - set(offered)):
        raise _unknown(name, source, variable, offered)
    return template, uses


def _from_single_braces(name: str, source: str, offered: Sequence[str]) -> str:
    """Rewrite `{text}` as Jinja, leaving every other brace, such as JSON's, as text."""
    pieces = _PLACEHOLDER.split(source)
    variables = pieces[1::2]
    for unknown in (variable for variable in variables if variable not in offered):
        if not set(variables) & set(offered) or get_close_matches(unknown, offered, cutoff=0.75):
            raise _unknown(name, source, unknown, offered)
    if variables and "{{" in source:  # As in str.format, where doubled braces are literal.
        pieces[::2] = [text.replace("{{", "{").replace("}}", "}") for text in pieces[::2]]
    pieces[::2] = [text.replace("{", "{{ '{' }}") for text in pieces[::2]]
    pieces[1::2] = [f"{{{{ {v if v in offered else repr('{' + v + '}')} }}}}" for v in variables]
    return "".join(pieces)


def _unknown(name: str, source: str, variable: str, offered: Sequence[str]) -> KurabeError:
    found = re.search(rf"\{{[^}}]*\b{re.escape(variable)}\b", source)
    line = source.count("\n", 0, found.end() if found else 0) + 1
    hint = suggest(variable, offered)
    return KurabeError(f"{name}, line {line}: the cases have no input {variable!r}. {hint}")
