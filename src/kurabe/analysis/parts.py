"""What the stored parts of votes and fallbacks show, with no new calls."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any

from kurabe.analysis.inference import Inference
from kurabe.analysis.summary import CurvePoint, PartUse, VoteCurve
from kurabe.core.record import Part
from kurabe.core.run import ArmInfo
from kurabe.tasks.format import Format


class _Vote:
    def __init__(self) -> None:
        self.stops_early = False
        self.weight = self.samples = 0.0
        self.gains: list[float] = []
        """How much each further sample changed the total score."""


class _Stage:
    def __init__(self, strategy: str) -> None:
        self.strategy = strategy
        self.weight = self.answered = self.score = self.replaced = 0.0


class PartTally:
    """One arm's votes and fallbacks, however deep. Weights add up to at most 1 for a case."""

    def __init__(self, arm: ArmInfo, task: Format) -> None:
        self._arm = arm
        self._task = task
        self._text_key = lru_cache(1024)(task.key)
        self._votes: dict[str, _Vote] = defaultdict(_Vote)
        self._fallbacks: dict[str, list[_Stage]] = defaultdict(list)

    def add(self, parts: Sequence[Part], weight: float) -> None:
        """Count the parts of one attempt."""
        self._add(parts, weight, self._arm.tree, self._arm.strategy)

    def vote_curves(self, arm: int, inference: Inference) -> list[VoteCurve]:
        """The score against the number of samples, for each vote."""
        if not self._task.merges_whole:
            return []  # Its winner is built from pieces, so a majority's score would mislead.
        return [
            VoteCurve(
                strategy,
                vote.samples / vote.weight,
                vote.stops_early,
                [
                    CurvePoint(size, inference.rate(total, vote.weight), arm)
                    for size, total in enumerate(accumulate(vote.gains), 1)
                ],
            )
            for strategy, vote in self._votes.items()
        ]

    def fallback_use(self, inference: Inference) -> list[PartUse]:
        """How often each part of each fallback ran, and how it scored."""
        return [
            PartUse(
                fallback,
                index,
                stage.strategy,
                stage.weight / stages[0].weight,
                stage.answered / stage.weight,
                inference.rate(stage.score, stage.weight),
                stage.replaced / stage.weight if index else None,
            )
            for fallback, stages in self._fallbacks.items()
            for index, stage in enumerate(stages)
        ]

    def _add(self, parts: Sequence[Part], weight: float, tree: dict[str, Any], label: str) -> None:
        if not tree or any(part.score is None and part.status == "answered" for part in parts):
            return  # Missing data, like an error.
        arguments = tree["arguments"]
        if tree["name"] == "vote":
            self._votes[label].stops_early = arguments.get("stop", "never") != "never"
            self._add_vote(self._votes[label], parts, weight)
            weight /= len(parts)
        elif tree["name"] == "fallback":
            self._add_fallback(self._fallbacks[label], parts, weight)
        # The parts are runs of a strategy's one inner strategy, or of each of several in order.
        inner = [value for value in arguments.values() if isinstance(value, dict)]
        for part, own in zip(parts, inner * len(parts) if len(inner) == 1 else inner, strict=False):
            if part.parts:
                self._add(part.parts, weight, own, part.strategy)

    def _add_vote(self, vote: _Vote, samples: Sequence[Part], weight: float) -> None:
        vote.weight += weight
        vote.samples += weight * len(samples)
        vote.gains.extend([0.0] * (len(samples) - len(vote.gains)))
        counts: dict[Hashable, int] = {}
        most, tied, tied_total, before = 0, 0, 0.0, 0.0
        for index, sample in enumerate(samples):
            if sample.status != "answered":
                continue
            answer = sample.answer
            key = self._text_key(answer) if isinstance(answer, str) else self._task.key(answer)
            count = counts[key] = counts.get(key, 0) + 1
            if count > most:
                most, tied, tied_total = count, 0, 0.0
            if count == most:
                tied, tied_total = tied + 1, tied_total + (sample.score or 0.0)
                vote.gains[index] += weight * (tied_total / tied - before)
                before = tied_total / tied

    def _add_fallback(self, stages: list[_Stage], parts: Sequence[Part], weight: float) -> None:
        stages.extend(_Stage(part.strategy) for part in parts[len(stages) :])
        before = 0.0
        for stage, part in zip(stages, parts, strict=False):
            stage.weight += weight
            stage.answered += weight * (part.status == "answered")
            stage.replaced += weight * before
            before = part.score or 0.0
            stage.score += weight * before
