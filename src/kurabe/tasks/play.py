"""The `play` task: an episode in an environment, scored by the environment's reward."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

from kurabe.core.case import Case, Profile
from kurabe.core.errors import KurabeError
from kurabe.data.source import Columns
from kurabe.scoring.base import Mean, Metric, Rate, Score
from kurabe.tasks.base import Reading, Reply, Task, TaskOptions
from kurabe.tasks.display import Display

_FULL = 1 - 1e-9  # A reward that is a sum of fractions may fall just short of 1.


class Play(Task, frozen=True, kw_only=True):
    """The answer is the ended episode's `{"reward": ...}`. A full reward is a success."""

    name: ClassVar[str] = "play"
    column_kinds: ClassVar[Columns] = Columns(expected=False)
    takes_noise: ClassVar[bool] = False
    default_strategies: ClassVar[tuple[str, ...]] = ("act", "react")
    display: ClassVar[Display] = Display(grade="reward")
    interactive: ClassVar[bool] = True

    @classmethod
    def from_data(cls, profile: Profile, options: TaskOptions) -> Self:
        if not options.env:
            raise KurabeError(
                "The play task needs a world: --env alfworld, webshop, human or FILE.py:CLASS."
            )
        return cls(language=options.language)

    def instruction(self) -> str:
        """Empty: the environment describes its own rules."""
        return ""

    def read(self, reply: Reply) -> Reading | None:
        """Always None: the answer is the environment's reward, never read from a reply."""
        return None

    def score(self, answer: Any, case: Case) -> Score:
        reward = 0.0 if answer is None else float(answer["reward"])
        return Score(reward, {"success": float(reward >= _FULL)})

    def metrics(self) -> Sequence[Metric]:
        return Rate("success", "success"), Mean("reward")
