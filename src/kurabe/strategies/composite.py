"""The strategies that run other strategies: `fallback`, `using` and `vote`."""

from collections import Counter
from collections.abc import Sequence
from random import Random
from statistics import fmean
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta
from msgspec.structs import replace

from kurabe.calls.context import Context, together
from kurabe.core.errors import KurabeError
from kurabe.core.outcome import Outcome
from kurabe.core.request import Completion, Message, Request
from kurabe.core.text import as_text
from kurabe.models.base import PromptTooLong
from kurabe.reading.jsontext import json_values
from kurabe.reading.reasoning import visible_text
from kurabe.stats.exact import is_confident, is_decided
from kurabe.strategies.asking import Temperature
from kurabe.strategies.base import ArmSetup, Problem, Strategy, object_schema, wording
from kurabe.strategies.logprob import Logprob
from kurabe.tasks.base import Style, Task
from kurabe.tasks.prompt import Listing


class Fallback(Strategy, frozen=True):
    """Run `first`, then `second` if `first` has no answer or a confidence under `below`."""

    positional: ClassVar[int] = 2

    first: Strategy
    second: Strategy
    below: Annotated[float, Meta(ge=0, le=1)] | None = None

    def calls(self) -> tuple[int, int]:
        fewest, most = self.first.calls()
        return fewest, most + self.second.calls()[1]

    async def solve(self, problem: Problem, context: Context) -> Outcome:
        first = await self.first(problem, context)
        if first.status == "answered" and (first.confidence or 0.0) >= (self.below or 0.0):
            return replace(first, children=(first,))
        second = await self.second(problem, context)
        # A doubtful answer is still better than none.
        kept = first if first.status == "answered" and second.status != "answered" else second
        return replace(kept, children=(first, second))


class Using(Strategy, frozen=True):
    """Run `inner` on another model."""

    positional: ClassVar[int] = 2

    model: Annotated[str, Meta(min_length=1)]
    inner: Strategy

    def check(self, setting: ArmSetup) -> None:
        self.inner.check(replace(setting, model=setting.models[self.model]))

    async def fit(self, sample: Sequence[tuple[Problem, Context]]) -> dict[str, Any]:
        return await self.inner.fit([(p, context.using(self.model)) for p, context in sample])

    async def solve(self, problem: Problem, context: Context) -> Outcome:
        outcome = await self.inner(problem, context.using(self.model))
        return replace(outcome, children=(outcome,))


class Vote(Strategy, frozen=True):
    """The commonest answer of `n` samples. Its confidence is its share of all those drawn."""

    positional: ClassVar[int] = 1
    always_shown: ClassVar[tuple[str, ...]] = ("n",)

    inner: Strategy
    n: Annotated[int, Meta(ge=1, le=1000)] = 5
    temperature: Temperature | None = None
    stop: Literal["never", "decided", "confident"] = "never"
    merge: Literal["equal", "model"] = "equal"

    def check(self, setting: ArmSetup) -> None:
        if setting.problem.task.interactive:
            raise KurabeError(
                "episodes cannot be voted on: each changes its own world, and keeping the best"
                " would use the reward, which an agent does not know in advance"
            )
        if isinstance(self.inner, Logprob):
            raise KurabeError("logprob gives the same answer every time, so a vote adds nothing")
        if not setting.model.capabilities.sampling:
            raise KurabeError(f"{setting.model.name} cannot be sampled")
        if self.merge == "model" and self.stop != "never":
            raise KurabeError("votes that a model merges cannot be counted early; use stop=never")
        super().check(setting)

    def prompt_roles(self) -> Sequence[str]:
        return ("merge",) if self.merge == "model" else ()

    @property
    def first_wave(self) -> int:
        """The fewest samples that it can draw."""
        return self._next_wave([], 0, whole=True)

    def calls(self) -> tuple[int, int]:
        low, high = self.inner.calls()
        return low * self.first_wave, high * self.n + (self.merge == "model")

    async def solve(self, problem: Problem, context: Context) -> Outcome:
        task = problem.task
        temperature = self._temperature(context)
        samples: list[Outcome] = []
        while wave := self._next_wave(_tally(task, samples), len(samples), whole=task.merges_whole):
            indices = range(len(samples), len(samples) + wave)
            samples += await together(
                self.inner(problem, context.sample(index, temperature)) for index in indices
            )
        answers = [sample.answer for sample in samples if sample.status == "answered"]
        by_model = answers and self.merge == "model"
        merged = await _merge_by_model(problem, context, answers) if by_model else None
        return count_votes(task, samples, context.random("tie"), merged)

    def _temperature(self, context: Context) -> float:
        chosen = context.temperature if self.temperature is None else self.temperature
        if chosen == 0 and self.n > 1:
            context.note(f"{self} ran at temperature 0, so its samples can hardly differ.")
        return self.inner.vote_temperature if chosen is None else chosen

    def _next_wave(self, counts: list[int], drawn: int, *, whole: bool) -> int:
        """How many samples to draw at once: the fewest that could end the vote."""
        left = self.n - drawn
        if self.stop == "never":
            return left
        leader, *others = counts or [0]
        for wave in range(left):
            best_case = [leader + wave, *others]
            if best_case[0] and self._ends(best_case, left - wave, whole=whole):
                return wave
        return left

    def _ends(self, counts: list[int], left: int, *, whole: bool) -> bool:
        # Where answers merge piece by piece, all the others could combine against the leader.
        rivals = counts if whole else [counts[0], sum(counts[1:])]
        return is_decided(rivals, left) or (self.stop == "confident" and is_confident(rivals))


def count_votes(
    task: Task, samples: Sequence[Outcome], rng: Random, merged: tuple[Any, float] | None = None
) -> Outcome:
    """The outcome of a vote. `merged` is the winner and its votes, if a model has picked them."""
    kept = [sample.formatted for sample in samples if sample.formatted is not None]
    whole = Outcome("answered", formatted=fmean(kept) if kept else None, children=(*samples,))
    answered = [sample for sample in samples if sample.status == "answered"]
    if not answered:
        status = Counter(sample.status for sample in samples).most_common(1)[0][0]
        typical = next(sample for sample in samples if sample.status == status)
        cause = f"none of {len(samples)} samples answered: {typical.cause}"
        return replace(whole, status=status, output=typical.output, cause=cause)
    answer, votes = merged or task.merge([sample.answer for sample in answered], rng)
    winner = next((sample for sample in answered if sample.answer == answer), answered[0])
    return replace(
        whole,
        answer=answer,
        output=winner.output,
        read_from=winner.read_from,
        reason=winner.reason,
        confidence=votes / len(samples),
        confidence_source="vote",
    )


def _tally(task: Task, samples: Sequence[Outcome]) -> list[int]:
    votes = Counter(task.key(sample.answer) for sample in samples if sample.status == "answered")
    return sorted(votes.values(), reverse=True)


async def _merge_by_model(
    problem: Problem, context: Context, answers: Sequence[Any]
) -> tuple[Any, float] | None:
    """Have the model pick the majority answer, with its votes. None: count equal answers."""
    task, bare = problem.task, Style(bare=True)
    keys = [task.key(answer) for answer in answers]
    if len(set(keys)) == 1:
        return None
    listing = "\n".join(f"[{number}] {as_text(a)}" for number, a in enumerate(answers, 1))
    messages = (
        Message("system", wording(task.language)["vote"]["merger"]),
        Message("user", f"{problem.prompt.input(problem.fields, problem.extra)}\n\n{listing}"),
    )
    numbers = {"type": "integer", "enum": list(range(1, len(answers) + 1))}
    majority = {"type": "array", "items": numbers, "maxItems": len(answers)}
    can = context.capabilities
    schema = object_schema(majority=majority) if can.schema and can.schema_unasked else None
    with context.within("merger") as merger:
        try:
            request = Request(messages, shared=1, temperature=0.0, schema=schema)
            if own := "merge" in problem.prompt.exact:
                given = {"candidates": Listing(map(as_text, answers), listing)}
                request = problem.prompt.render("merge", problem.fields, problem.extra, bare, given)
                request = replace(request, temperature=0.0)
            completion = await merger.ask(request, tokens=32 + 4 * len(answers))
        except PromptTooLong:
            completion = Completion("")
        reply = completion.text
        # The user's merger may write the answer itself.
        read = problem.read(completion, bare) if own and not _majority_numbers(reply) else None
        if read and read.status == "answered":
            return read.answer, keys.count(task.key(read.answer))
        chosen = {
            keys[number - 1] for number in _majority_numbers(reply) if 1 <= number <= len(answers)
        }
        # A group smaller than the largest group of equal answers cannot be the majority.
        group = [answer for answer, key in zip(answers, keys, strict=True) if key in chosen]
        if len(group) < max(map(keys.count, keys)):
            merger.step.note = "it named no majority, so equal answers were counted instead"
            context.note("Some votes' merger named no majority; equal answers were counted there.")
            return None
    return task.merge(group, context.random("tie"))[0], len(group)


def _majority_numbers(reply: str) -> list[int]:
    for value in reversed(json_values(visible_text(reply))):
        listed = value.get("majority") if isinstance(value, dict) else value
        if isinstance(listed, list):
            return [int(text) for item in listed if (text := str(item)).isdecimal()]
    return []
