"""A candidate: one instruction, strategy and set of examples, and the arm that asks in that way."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import chain

from msgspec.structs import replace

from kurabe.config.prompts import build_renderer
from kurabe.core.case import Case
from kurabe.core.errors import KurabeError
from kurabe.core.prompt import Prompt
from kurabe.core.record import Record
from kurabe.core.secrets import scrub
from kurabe.core.text import as_text, digest, excerpt
from kurabe.data.template import is_jinja
from kurabe.runner.arms import Arm, Setup
from kurabe.strategies.asking import WithExamples
from kurabe.strategies.base import Pool, Strategy
from kurabe.tasks.base import Style

_PROBE = "\ufdd0instruction"


@dataclass(eq=False)
class Candidate:
    """A way of asking, with its records on the search cases so far."""

    instruction: str
    arm: Arm
    setup: Setup
    """The run's, with a pool that holds this candidate's examples."""
    examples: tuple[Case, ...] = ()
    """Those that it names, in order. Empty if its strategy draws its own, or shows none."""
    number: int = 0
    records: dict[int, Record] = field(default_factory=dict)
    """By the case's position."""
    chosen_on: set[int] = field(default_factory=set)
    """The positions of the cases that made it the best. Its scores there are biased upwards."""
    races: Counter[int] = field(default_factory=Counter)
    """By position, how many races its record there has served in."""

    @property
    def strategy(self) -> Strategy:
        return self.arm.strategy

    @property
    def key(self) -> str:
        """The same for two candidates that ask in the same way."""
        return digest(self.instruction, str(self.strategy))

    def parts(self) -> list[list[str]]:
        """The instruction, the strategy and the examples, as the lines of a diff."""
        task = self.setup.task
        examples = [
            f"example: {excerpt(task.show_input(case.fields), 70)} -> "
            f"{excerpt(' '.join(filter(None, (case.solution, as_text(case.expected)))), 70)}"
            for case in self.examples
        ]
        return [self.instruction.splitlines(), [f"strategy: {self.strategy}"], examples]


def diff_lines(old: Candidate, new: Candidate) -> list[str]:
    """Each line of two candidates after "- ", "+ " or, if both have it, two spaces."""
    lines: list[str] = []
    for before, after in zip(old.parts(), new.parts(), strict=True):
        for kind, a, b, c, d in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
            if kind == "equal":
                lines += (f"  {line}" for line in before[a:b])
            else:
                lines += chain((f"- {x}" for x in before[a:b]), (f"+ {x}" for x in after[c:d]))
    return list(map(scrub, lines))


class CandidateBuilder:
    """Makes candidates that differ from the start, and checks that they can run."""

    def __init__(self, arm: Arm, setup: Setup, sample: Sequence[Case], pool: Pool) -> None:
        """`pool` has the examples that candidates may draw; the start keeps the setup's."""
        self._sample, self.pool = sample, pool
        self.columns = {name for case in sample for name in (*case.fields, *case.extra)}
        own = arm.prompt.instruction
        self._prompt, self.shows_instruction = arm.prompt, self._shows(arm.prompt, setup)
        instruction = setup.task.instruction() if own is None else own
        if not self.shows_instruction:
            instruction = ""
            if not arm.renderer.exact:
                self._prompt = _with_instruction_variable(arm.prompt, arm.renderer.instruction())
        self.takes_instruction = self._shows(self._prompt, setup)
        """Whether another instruction would reach the model."""
        self.start = Candidate(instruction, dataclasses.replace(arm, name="start"), setup)

    def build(
        self, instruction: str, strategy: Strategy, examples: Sequence[Case] = ()
    ) -> Candidate:
        """Raises `KurabeError` if it could not run."""
        start = self.start
        prompt, renderer = start.arm.prompt, start.arm.renderer
        if instruction != start.instruction:
            name = "+".join(filter(None, (prompt.name, f"instruction-{digest(instruction)[:6]}")))
            prompt = replace(self._prompt, instruction=instruction, name=name)
            renderer = build_renderer(start.setup.task, prompt, self._sample)
        pool = start.setup.pool  # The start is checked with this pool too, and must not change.
        if own := [
            replace(c, by_row_only=True) for c in examples if c.position + 1 not in pool.rows
        ]:
            pool = Pool(start.setup.task, [*pool.cases, *own], start.setup.seed)
        elif not examples and any(
            isinstance(p, WithExamples) and p.count() for p in strategy.walk()
        ):
            pool = self.pool
        arm = Arm(start.arm.model, strategy, prompt, renderer, index=1, name="best")
        setup = dataclasses.replace(start.setup, pool=pool)
        setup.check(arm, self._sample[0])
        return Candidate(instruction, arm, setup, tuple(examples))

    def _shows(self, prompt: Prompt, setup: Setup) -> bool:
        if prompt.template is None:
            return True
        case = self._sample[0]
        try:
            renderer = build_renderer(setup.task, replace(prompt, instruction=_PROBE), self._sample)
            messages = renderer.messages(case.fields, case.extra, Style())
        except KurabeError:
            return False
        return any(_PROBE in message.content for message in messages)


def _with_instruction_variable(prompt: Prompt, system_message: str) -> Prompt:
    """An ordinary template with room for more: before the input, or after a system message."""
    template = (prompt.template or "").strip()
    variable = "{{ instruction }}" if is_jinja(template) else "{instruction}"
    parts = (template, variable) if system_message else (variable, template)
    return replace(prompt, template="\n\n".join(parts))
