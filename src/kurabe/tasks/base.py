"""A task: a format, the scorers of its answers, and its set-up from data."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Self

from msgspec import Struct

from kurabe.core.case import Case, Fields, Language, Profile
from kurabe.data.source import Columns
from kurabe.scoring.base import Judge, Score, Scorer, ScoringContext
from kurabe.scoring.metrics import Metric, Rate
from kurabe.tasks.display import Display
from kurabe.tasks.format import Constraint, Format, Reading, Reply, Style

__all__ = ["Baseline", "Constraint", "Reading", "Reply", "Style", "Task", "TaskOptions"]


class Baseline(Struct, frozen=True):
    """A way to answer with no model, which every arm should beat."""

    name: str
    answer: Callable[[Fields], Any]


class TaskOptions(Struct, frozen=True):
    """The user's settings that bear on a task."""

    language: Language = "en"
    labels: dict[str, str] = {}
    """Each label, in order, with its description or ""."""
    descriptions: dict[str, str] = {}
    """More descriptions, which may be of labels that come from the data."""
    example_chars: int = 240
    env: str | None = None
    has_judge: bool = False
    has_checks: bool = False
    """The run has checks that apply to every case."""


class Task(Format, frozen=True, kw_only=True):
    """A kind of problem: a format, and how its data is prepared and its answers are scored.

    Its fields are its settings, and are stored with each run. It knows no strategy or model.
    """

    name: ClassVar[str]
    interactive: ClassVar[bool] = False
    """It is solved by acting in an environment, not by replying."""
    reusable: ClassVar[bool] = True
    """False when scoring can run the user's code, so that each run must score afresh."""
    column_kinds: ClassVar[Columns] = Columns()
    input_name: ClassVar[str] = "question"
    """The field that holds the text given to `ask`."""
    takes_noise: ClassVar[bool] = True
    """False when noise in the input would change the right answer."""
    default_strategies: ClassVar[tuple[str, ...]] = (
        "zero",
        "few(4)",
        "cot",
        "vote(cot, n=5, stop=decided)",
    )
    """What to try when the user names no strategy."""
    display: ClassVar[Display] = Display()

    @classmethod
    def from_data(cls, profile: Profile, options: TaskOptions) -> Self:
        """Set the task up for some data."""
        return cls(language=options.language)

    def prepare(self, case: Case) -> Case:
        """Put `expected` in the form that answers take, or raise `KurabeError` naming the place.

        Cases to predict, which have no expected answer, do not come through here.
        """
        return case

    def remarks(self, profile: Profile) -> Iterator[str]:
        """Sentences on how the data was understood, shown before a model is asked."""
        return iter(())

    def scorers(self) -> Sequence[Scorer]:
        """What scores its answers. The default one calls `score`, `review` and `metrics`."""
        return (_MethodScorer(self),)

    def score(self, answer: Any, case: Case) -> Score:
        """Score an answer. It is None when the arm gave none, which must score 0."""
        return Score(float(answer is not None and self.key(answer) == self.key(case.expected)))

    async def review(self, answer: Any, case: Case, judge: Judge | None) -> Score:
        """Score a record's final answer, with a model's help if the task needs it.

        Raising `ScoringError` makes the record an `error`.
        """
        return self.score(answer, case)

    def metrics(self) -> Sequence[Metric]:
        """What to report. Arms are compared on the first."""
        return (Rate("accuracy"),)

    def baseline(self, profile: Profile, pool: Sequence[Case]) -> Baseline | None:
        """The model-free answerer to show beside the arms.

        `profile.values` here counts the prepared expected answers of the cases drawn.
        """
        return None


class _MethodScorer(Scorer):
    """A task's own scoring methods, as a scorer."""

    identity = None
    reusable = True

    def __init__(self, task: Task) -> None:
        self.name, self._task = task.name, task
        self._reviews = type(task).review is not Task.review

    async def __call__(self, answer: Any, case: Case, context: ScoringContext) -> Score:
        if self._reviews and context.final:
            return await self._task.review(answer, case, context.judge)
        return self._task.score(answer, case)

    def metrics(self) -> Sequence[Metric]:
        return self._task.metrics()
