"""A task: how a problem is posed and its reply is read, and how its answers are scored."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from random import Random
from typing import Any, ClassVar, Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from kurabe.core.case import Case, Fields, Language, Profile
from kurabe.core.outcome import Excerpt, Outcome
from kurabe.core.request import Completion
from kurabe.core.text import as_text, excerpt, normalise
from kurabe.data.source import Columns
from kurabe.reading.cues import asserted, direct_opening, opening_and_conclusions
from kurabe.reading.statements import scan
from kurabe.scoring.base import Judge, Metric, Rate, Score, Scorer, ScoringContext
from kurabe.tasks.display import Display


class Style(Struct, frozen=True):
    """How the model is asked to reply."""

    thinking: Literal["none", "visible", "silent"] = "none"
    bare: bool = False
    """The answer alone, without the task's usual wrapper such as JSON or "Answer:"."""
    constrained: bool = False
    """The reply is held to the task's `constraint`."""
    option_text: bool = False
    """The answer is an option's own text and not its letter, so the options need not be shown."""


class Reply(Struct, frozen=True):
    """A model's text, with what is needed to read it."""

    text: str
    fields: Fields = {}
    style: Style = Style()
    cut: bool = False
    """It hit the token limit, so only an answer that was clearly given counts."""


class Reading(Struct, frozen=True):
    """An answer found in a reply."""

    answer: Any
    """JSON data in the task's canonical form."""
    formatted: bool | None = None
    confidence: float | None = None
    reason: str = ""
    rule: str = ""
    """The name of the rule that found it, such as "stated answer"."""
    span: tuple[int, int] | None = None
    """Where in the reply the words that it was read from start and end."""


class Constraint(Struct, frozen=True):
    """The form that every valid reply has: a JSON Schema or a regular expression."""

    schema: dict[str, Any] | None = None
    pattern: str | None = None


class Format(Struct, frozen=True, kw_only=True):
    """Turns an input into a prompt, and a reply into an answer.

    It sees the expected answers of examples, but never that of the case under test.
    """

    merges_whole: ClassVar[bool] = True
    """False when `merge` builds its winner from pieces of several answers."""
    free_text: ClassVar[bool] = False
    """Its answers seldom match letter for letter."""
    whole_reply: ClassVar[bool] = False
    """All of a reply is its answer, unless a strategy asked for reasoning first."""

    language: Language = "en"

    def instruction(self) -> str:
        """What to do, the same for every case. It says nothing of the reply's form."""
        raise NotImplementedError

    def reply_format(self, style: Style) -> str:
        """How to reply, including whether to reason first."""
        return ""

    def show_input(self, fields: Fields) -> str:
        """One input as the prompt shows it."""
        if len(fields) == 1:
            return _shown(*fields.values())
        return "\n".join(f"{name}: {_shown(value)}" for name, value in fields.items())

    def show_turn(self, fields: Fields, style: Style) -> str:
        """The user's turn in the built-in prompt: the input, and any reminder after it."""
        return self.show_input(fields)

    def example_input(self, fields: Fields) -> Fields:
        """An example's input, shortened if the task allows it."""
        return fields

    def show_answer(self, case: Case, style: Style) -> str:
        """The reply that an example shows, made only of what the case has."""
        return as_text(case.expected)

    def max_tokens(self, fields: Fields, style: Style) -> int:
        """The default limit on a reply's length."""
        return 512 if style.thinking == "visible" else 256

    def stop(self, style: Style) -> tuple[str, ...]:
        """Stop sequences: text that can appear only after the answer is complete."""
        return ()

    def answer_end(self, style: Style) -> str | None:
        """A regular expression that a reply matches once it has given its whole answer."""
        return None

    def candidates(self, fields: Fields) -> Sequence[str]:
        """Every possible answer, where they can be listed."""
        return ()

    def label_names(self, fields: Fields) -> Sequence[str]:
        """What a template's `labels` lists."""
        return self.candidates(fields)

    def constraint(self, fields: Fields, style: Style) -> Constraint | None:
        """The form of a valid reply, where it can be enforced."""
        return None

    def read(self, reply: Reply) -> Reading | None:
        """The answer in a reply, or None. It never guesses."""
        raise NotImplementedError

    def recorded(self, reply: str | list[str | None]) -> str | list[str | None]:
        """A reply from a file, as the text to read. A list stays one if it is of samples."""
        return reply

    def key(self, answer: Any) -> Hashable:
        """Equal for answers that are the same."""
        return normalise(as_text(answer))

    def merge(self, answers: Sequence[Any], rng: Random) -> tuple[Any, float]:
        """The winner among some answers, and its votes. A seeded draw breaks a tie."""
        keys = [self.key(answer) for answer in answers]
        votes = Counter(keys)
        most = max(votes.values())
        winner = rng.choice([key for key, count in votes.items() if count == most])
        return answers[keys.index(winner)], most


def _shown(value: Any) -> str:
    sentences = isinstance(value, list) and all(isinstance(item, str) for item in value)
    return "\n".join(value) if sentences else as_text(value)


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
    cases: Iterable[Case] = ()
    """Every case and example as it was read, for a task that needs more than the profile."""
    asks: bool = True
    """False when replies that were made elsewhere are scored."""
    schema: Any = None
    tolerance: float | None = None
    scale: tuple[float, float] | None = None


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
    gates_on_metric: ClassVar[bool] = False
    """Gates and diffs go by its first metric, even if that is not the mean of its scores."""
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
    takes: ClassVar[tuple[str, ...]] = ()
    """Which it reads of the options that only some tasks do, such as `schema`."""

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


def _read_any_shape(task: Task, reply: Reply) -> Reading | None:
    """Read a reply that may give its answer at once, or reason first and give it last."""
    direct = task.read(reply)
    if task.whole_reply or reply.style.thinking == "visible" or reply.style.constrained:
        return direct
    last = task.read(replace(reply, style=replace(reply.style, thinking="visible")))
    if direct and (task.key(last.answer) == task.key(direct.answer) if last else not reply.cut):
        return _unless_concluded(task, reply, direct)
    opening = direct_opening(reply.text, cut=reply.cut)
    if direct and opening and task.read(Reply(opening, reply.fields, reply.style)):
        return _unless_concluded(task, reply, direct)
    return last and replace(last, formatted=False)


def _unless_concluded(task: Task, reply: Reply, direct: Reading) -> Reading | None:
    """The answer that a reply opens with, unless it goes on to conclude another."""
    if not task.display.exact:  # Any words at all could be read as a free answer.
        return direct
    opening, conclusions = opening_and_conclusions(reply.text)
    style = replace(reply.style, thinking="visible")

    def gives(text: str, reading: Reading) -> bool:
        found = task.read(Reply(text, reply.fields, style))
        return found is not None and task.key(found.answer) == task.key(reading.answer)

    if not (conclusions and gives(opening, direct)) or scan(reply.text).statements:
        return direct
    for text in conclusions:
        if found := task.read(Reply(text, reply.fields, style)):
            if task.key(found.answer) == task.key(direct.answer):
                break
            stated = not reply.cut and any(gives(words, found) for words in asserted(text))
            return replace(found, formatted=False) if stated else None
    return direct


def read_completion(
    task: Task, fields: Fields, completion: Completion, style: Style, *, own: bool = False
) -> Outcome:
    """Read the answer in a reply, perhaps to the user's `own` prompt. Else the outcome says why."""
    text, cut = completion.text, completion.finish == "length"
    if completion.finish == "refusal":
        return Outcome("unreadable", output=text, cause="the model refused", formatted=False)
    reply = Reply(text, fields, style, cut)
    reading = _read_any_shape(task, reply) if own else task.read(reply)
    if reading is None:
        if cut:
            cause = "the reply reached its token limit before an answer; --max-tokens raises it"
        else:
            start = excerpt(text, 60)
            cause = f"no answer could be read in {start!r}" if start else "the reply was empty"
        return Outcome(
            "truncated" if cut else "unreadable", None, text, cause=cause, formatted=False
        )
    return Outcome(
        "answered",
        reading.answer,
        text,
        confidence=reading.confidence,
        confidence_source=None if reading.confidence is None else "self-reported",
        reason=reading.reason,
        cause="the reply reached its token limit" if cut else "",
        formatted=reading.formatted,
        read_from=Excerpt(reading.rule, *reading.span) if reading.span else None,
    )
