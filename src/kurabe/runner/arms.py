"""An arm, and what all the arms of a run share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict

from kurabe.core.case import Case, Fields
from kurabe.core.conversation import at_turn, user_turns
from kurabe.core.errors import KurabeError
from kurabe.core.prompt import Prompt
from kurabe.core.run import ArmInfo
from kurabe.core.text import seed_from
from kurabe.data.noise import add_noise
from kurabe.models.base import Model
from kurabe.strategies.asking import Zero
from kurabe.strategies.base import ArmSetup, Pool, Problem, Strategy
from kurabe.tasks.base import Task
from kurabe.tasks.prompt import Renderer
from kurabe.tasks.scorer import RunScorer

if TYPE_CHECKING:
    from kurabe.environments.load import Environments


@dataclass(frozen=True)
class Arm:
    """One way of asking. Any list of arms can be evaluated, not only a full product."""

    model: Model
    strategy: Strategy
    prompt: Prompt
    renderer: Renderer
    """The prompt, compiled for the task and the data's columns."""
    noise: str | None = None
    index: int = 0
    """Its number in its run's records."""
    fitted: dict[str, Any] = field(default_factory=dict)
    """What its strategy learnt before the run."""
    name: str = ""

    @property
    def prompted(self) -> bool:
        """Whether it has words of its own to send, beyond the task's usual ones."""
        return bool(self.prompt.name) or not isinstance([*self.strategy.walk()][-1], Zero)

    def turns(self, fields: Fields) -> list[str]:
        """What a scripted user says to it, turn by turn. Empty for any other input."""
        if not self.renderer.converses or getattr(self.model, "plays_turns", False):
            return []
        return user_turns(fields)

    def first_input(self, fields: Fields) -> Fields:
        """An input as the first call meets it."""
        turns = self.turns(fields)
        return at_turn(fields, [{"role": "user", "content": turns[0]}]) if turns else fields

    def describe(self) -> ArmInfo:
        """What is stored of it."""
        return ArmInfo(
            model=self.model.name,
            strategy=str(self.strategy),
            prompt=self.prompt.name,
            noise=self.noise,
            engine=self.model.identity,
            name=self.name,
            tree=strategy_tree(self.strategy),
            instruction=self.prompt.instruction,
            prompt_form=self.renderer.form,
        )


@dataclass(frozen=True)
class Setup:
    """The task, scorer, models, examples and tools that a run's arms share."""

    task: Task
    scorer: RunScorer
    pool: Pool
    seed: int
    models: Mapping[str, Model] = field(default_factory=dict)
    """Every model that may be called, under the name by which `using` finds it."""
    judge: Model | None = None
    environments: "Environments | None" = None

    def problem(self, arm: Arm, case: Case) -> Problem:
        """A case as an arm meets it, without its expected answer."""
        fields = arm.first_input(case.fields) if arm.renderer.converses else case.fields
        if arm.noise:
            fields = add_noise(fields, arm.noise, seed_from(self.seed, fields, arm.noise))
        return Problem(
            self.task,
            arm.renderer,
            self.pool,
            fields,
            case.extra,
            case.position,
            partial(self.environments.open, case) if self.environments else None,
            case.fields if arm.noise else None,
            subject=case.subject,
        )

    def sees_calls(self, arm: Arm) -> bool:
        """Whether an arm can call only the run's tools, so that it need not report its calls."""
        if not (self.environments and arm.model.capabilities.fields):
            return bool(self.environments)
        return any(part.uses_tools for part in arm.strategy.walk())

    def check(self, arm: Arm, case: Case) -> None:
        """Raise `KurabeError` with the reason if an arm cannot work on a typical case."""
        try:
            arm.strategy.check(ArmSetup(self.problem(arm, case), arm.model, self.models))
            written = arm.renderer.exact
            if written and not any(
                r in written for s in arm.strategy.walk() for r in s.prompt_roles()
            ):
                raise KurabeError(
                    f"it would send nothing of {arm.prompt.name}, which is written for"
                    f" {arm.renderer.default_strategies()[0]}"
                )
        except KurabeError as error:
            cause = str(error).rstrip(".")
            raise KurabeError(f"{arm.strategy} cannot run here: {cause}.") from None


def strategy_tree(strategy: Strategy) -> dict[str, Any]:
    """A strategy as JSON data, for `ArmInfo.tree`."""

    def argument(value: Any) -> Any:
        if isinstance(value, Strategy):
            return strategy_tree(value)
        return value if value is None or isinstance(value, str | int | float) else repr(value)

    arguments = {name: argument(value) for name, value in asdict(strategy).items()}
    return {"name": getattr(strategy, "name", type(strategy).__name__), "arguments": arguments}
