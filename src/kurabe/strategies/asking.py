"""The strategies that ask once: zero-shot, few-shot and chain of thought."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, ClassVar

from msgspec import Meta
from msgspec.structs import replace

from kurabe.calls.context import Context
from kurabe.core.case import Case
from kurabe.core.errors import KurabeError
from kurabe.core.outcome import Outcome
from kurabe.core.request import Request
from kurabe.strategies.base import ArmSetup, Pick, Pool, Problem, Strategy
from kurabe.tasks.base import Style
from kurabe.tasks.prompt import MAIN

Shots = Annotated[int, Meta(ge=0, le=10_000)]
Temperature = Annotated[float, Meta(ge=0, le=10)]


class WithExamples(Strategy, frozen=True, kw_only=True):
    """A strategy whose prompt may start with examples from the pool."""

    pick: Pick = "balanced"
    draw: int = 0
    """Another number gives another seeded draw of examples."""
    rows: Annotated[str, Meta(pattern=r"^([1-9][0-9]{0,8}(,[1-9][0-9]{0,8})*)?$")] = ""
    """In place of a draw, the rows of the pool to show, in order and from 1: "12,7,40"."""

    def count(self) -> int:
        """How many examples it shows."""
        return 0

    def check(self, setting: ArmSetup) -> None:
        super().check(setting)
        size, prompt = len(setting.problem.pool.cases), setting.problem.prompt
        if self.count() and not prompt.shows_examples():
            raise KurabeError(
                f"it draws examples, and {prompt.name} never shows them. Loop over `examples` in"
                " the prompt, or use a strategy without examples"
            )
        if self.rows:
            self._check_rows(setting.problem.pool)
        elif self.count() and not size:
            raise KurabeError("it needs examples: name a file of them with --train")
        elif self.count() > size:
            raise KurabeError(f"it needs {self.count()} examples, and --train has only {size}")
        if self.count() and self.pick == "subject":
            setting.problem.pool.of_subject(setting.problem.subject, self.count())

    def _check_rows(self, pool: Pool) -> None:
        if len(self._rows) != self.count() or self.pick != "balanced" or self.draw:
            raise KurabeError(
                f"rows takes the place of pick and draw, and must name {self.count()}"
            )
        for row in (row for row in self._rows if row not in pool.rows):
            raise KurabeError(f"the examples have no row {row}: name their file with --train")

    @cached_property
    def _rows(self) -> list[int]:
        return [int(row) for row in self.rows.split(",")]

    def examples(self, pool: Pool) -> Sequence[Case]:
        if self.rows:
            return [pool.rows[row] for row in self._rows]
        return pool.reachable(self.count(), self.pick, self.draw)

    def request(self, problem: Problem, context: Context, style: Style) -> Request:
        """A request that holds only the problem's messages, examples included."""
        wanted = self.count()
        if self.rows:
            examples = problem.pool.at_rows(self._rows, problem)
        else:
            examples = problem.pool.draw(wanted, self.pick, self.draw, problem)
        if len(examples) < wanted:
            context.note(
                f"{self} showed some cases fewer than {wanted} examples: the pool has no more once"
                " its duplicates and the case itself are left out."
            )
        same = self.pick not in ("rotate", "nearest")
        return problem.prompt.request(
            problem.fields, problem.extra, style, examples, same_examples=same
        )


def subject_examples(*strategies: Strategy) -> int:
    """The most examples that any part of some strategies takes from a case's own subject."""
    parts = (p for each in strategies for p in each.walk() if isinstance(p, WithExamples))
    return max((part.count() for part in parts if part.pick == "subject"), default=0)


class Asking(WithExamples, frozen=True, kw_only=True):
    """One prompt and one reply, read by the task."""

    constrained: bool = False
    """Constrain decoding to the task's JSON Schema or regular expression."""
    early: bool = False
    """Stop generating once the answer is complete."""
    temperature: Temperature | None = None
    max_tokens: Annotated[int, Meta(ge=1)] | None = None

    def style(self) -> Style:
        return Style(constrained=self.constrained)

    def check(self, setting: ArmSetup) -> None:
        super().check(setting)
        task, model = setting.problem.task, setting.model
        if self.early and not task.answer_end(self.style()):
            raise KurabeError(f"the {task.name} task cannot tell that an answer is complete")
        if self.early and not model.capabilities.until:
            raise KurabeError(f"{model.name} cannot be stopped early; an hf: model can")
        if (problem := setting.problem).prompt.exact:  # A fault in the template shows now.
            examples = problem.pool.cases[: self.count()]
            problem.prompt.request(problem.fields, problem.extra, self.style(), examples)
        if not self.constrained:
            return
        if problem.prompt.prefills():
            raise KurabeError("a constrained reply cannot go on from a prompt's assistant turn")
        constraint = task.constraint(setting.problem.fields, self.style())
        if constraint is None:
            raise KurabeError(f"the {task.name} task has no fixed form to hold this reply to")
        if constraint.schema and not model.capabilities.schema:
            raise KurabeError(f"{model.name} cannot hold a reply to a JSON Schema")
        if constraint.pattern and not model.capabilities.pattern:
            raise KurabeError(f"{model.name} cannot hold a reply to a pattern; an hf: model can")

    async def solve(self, problem: Problem, context: Context) -> Outcome:
        task, style = problem.task, problem.prompt.style(self.style())
        constraint = task.constraint(problem.fields, style) if self.constrained else None
        until = task.answer_end(style) if self.early else None
        if until and context.sender.model.thinking_tokens:  # A draft among thoughts is no answer.
            until = rf"</think>[\s\S]*?{until}"
        prompt = self.request(problem, context, style)
        request = Request(
            prompt.messages,
            shared=prompt.shared,
            max_tokens=self.max_tokens,
            temperature=self.temperature,
            stop=() if MAIN in problem.prompt.exact else task.stop(style),
            until=until,
            schema=constraint.schema if constraint else None,
            pattern=constraint.pattern if constraint else None,
        )
        completion = await context.ask(request, tokens=task.max_tokens(problem.fields, style))
        outcome = problem.read(completion, style)
        # Whether the rest would have kept the format is not known.
        return replace(outcome, formatted=None) if self.early else outcome


class Zero(Asking, frozen=True):
    """Ask, with no examples."""


class Few(Asking, frozen=True):
    """Show `k` examples, then ask."""

    positional: ClassVar[int] = 1

    k: Shots

    def count(self) -> int:
        return self.k


class Cot(Asking, frozen=True):
    """Ask for reasoning and then the answer; unless `visible`, for the answer alone."""

    shots: Shots = 0
    visible: bool = True

    def count(self) -> int:
        return self.shots

    def style(self) -> Style:
        return Style("visible" if self.visible else "silent", constrained=self.constrained)
