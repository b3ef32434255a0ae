"""How a problem is posed to a model, and how its replies are read and merged."""

from collections import Counter
from collections.abc import Hashable, Sequence
from random import Random
from typing import Any, ClassVar, Literal

from msgspec import Struct

from kurabe.core.case import Case, Fields, Language
from kurabe.core.text import as_text, normalise


class Style(Struct, frozen=True):
    """How the model is asked to reply."""

    thinking: Literal["none", "visible", "silent"] = "none"
    bare: bool = False
    """The answer alone, without the task's usual wrapper such as JSON or "Answer:"."""
    constrained: bool = False
    """The reply is held to the task's `constraint`."""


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

    def constraint(self, fields: Fields, style: Style) -> Constraint | None:
        """The form of a valid reply, where it can be enforced."""
        return None

    def read(self, reply: Reply) -> Reading | None:
        """The answer in a reply, or None. It never guesses."""
        raise NotImplementedError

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
