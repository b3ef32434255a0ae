"""The strategy that scores each possible answer by its likelihood."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any, Literal

from msgspec.structs import replace

from kurabe.calls.context import Context, together
from kurabe.core.errors import KurabeError
from kurabe.core.outcome import Outcome
from kurabe.core.request import UNSEEN
from kurabe.core.text import as_text
from kurabe.models.base import CallError, PromptTooLong
from kurabe.models.plain import plain_text, space_after
from kurabe.strategies.asking import Shots, WithExamples
from kurabe.strategies.base import PROVISIONAL, ArmSetup, Problem
from kurabe.tasks.base import Style
from kurabe.tasks.options import option_texts


class Logprob(WithExamples, frozen=True):
    """Score every possible answer as the reply, and take the likeliest.

    With `calibrate=batch`, each answer's mean score over a sample of the inputs is taken off
    first, which removes the model's bias towards a label (batch calibration).

    With `score=text`, each option's own text is scored as a continuation of the prompt, as in
    lm-evaluation-harness's `acc`. Adding `normalise=length` gives its `acc_norm`.
    """

    calibrate: Literal["none", "batch"] = "none"
    shots: Shots = 0
    score: Literal["answer", "text"] = "answer"
    normalise: Literal["none", "length"] = "none"
    """Divide each text's log-likelihood by its length in characters."""
    delimiter: str | None = None
    """What stands between the prompt and a text; by default a space, where one is lacking."""

    def count(self) -> int:
        return self.shots

    def check(self, setting: ArmSetup) -> None:
        super().check(setting)
        task, model = setting.problem.task, setting.model
        if not task.candidates(setting.problem.fields):
            raise KurabeError(f"the {task.name} task has no list of possible answers to score")
        if not model.capabilities.logprobs:
            raise KurabeError(f"{model.name} gives no log-probabilities")
        if self.score == "answer":
            if self.normalise != "none" or self.delimiter is not None:
                raise KurabeError("normalise and delimiter go with score=text")
        elif not model.capabilities.continuations:
            raise KurabeError(
                f"{model.name} lists only its likeliest tokens, which does not give the likelihood"
                " of a whole text; an hf: or vllm: model does"
            )
        elif not _texts(setting.problem):
            raise KurabeError("the cases have no options to score: list them in a `choices` column")
        elif self.calibrate == "batch" and task.column_kinds.options:
            raise KurabeError("calibrate=batch needs the same texts in every case, as labels are")

    async def fit(self, sample: Sequence[tuple[Problem, Context]]) -> dict[str, Any]:
        if self.calibrate == "none":
            return {}
        seen: dict[str, list[float]] = {}
        batch = await together(self._scores_unless_failed(*pair) for pair in sample)
        for scores in filter(None, batch):
            # An answer that a service left out was no likelier than the least that it named.
            floor = min(score for score in scores.values() if score > UNSEEN / 2)
            for answer, score in scores.items():
                seen.setdefault(answer, []).append(max(score, floor))
        means = {answer: fmean(scores) for answer, scores in seen.items()}
        return {self._key(sample[0][1]): means} | ({PROVISIONAL: True} if None in batch else {})

    async def solve(self, problem: Problem, context: Context) -> Outcome:
        scores = await self._scores(problem, context)
        if not scores:
            return Outcome("unreadable", cause="the model gave no possible answer a likelihood")
        if self.calibrate == "batch":
            if (means := context.attempt.fitted.get(self._key(context))) is None:
                raise KurabeError(f"{self} has not been calibrated for this model. Run it first.")
            scores = _normalised({a: score - means.get(a, 0.0) for a, score in scores.items()})
        best = max(scores.values())
        answer = context.random("tie").choice([a for a, score in scores.items() if score == best])
        return Outcome(
            "answered",
            answer,
            as_text({a: round(math.exp(score), 4) for a, score in scores.items()}),
            confidence=math.exp(best),
            confidence_source="logprob",
        )

    async def _scores(self, problem: Problem, context: Context) -> dict[str, float]:
        """Each answer's log-probability among the possible ones; empty if none was scored."""
        if self.score == "text":
            return await self._text_scores(problem, context)
        answers = tuple(problem.task.candidates(problem.fields))
        if not answers:
            return {}
        request = replace(self.request(problem, context, Style(bare=True)), candidates=answers)
        logprobs = (await context.ask(request)).logprobs
        if max(logprobs, default=UNSEEN) <= UNSEEN:
            return {}
        return _normalised(dict(zip(answers, logprobs, strict=True)))

    async def _text_scores(self, problem: Problem, context: Context) -> dict[str, float]:
        if not (texts := _texts(problem)):
            raise KurabeError(f"{self}: case {context.attempt.case_id} has no options to score.")
        request = self.request(problem, context, Style(bare=True, option_text=True))
        if (delimiter := self.delimiter) is None:
            sent = context.fill(request, 0)
            plain = sent.plain or not context.capabilities.chat
            delimiter = space_after(plain_text(sent) if plain else sent.prefill)
        candidates = tuple(delimiter + text for text in dict.fromkeys(texts.values()))
        request = replace(request, candidates=candidates, verbatim=True)
        logprobs = (await context.ask(request)).logprobs
        found = dict(zip(candidates, logprobs, strict=True))
        return _normalised(
            {
                answer: found[delimiter + text] / (len(text) if self.normalise == "length" else 1)
                for answer, text in texts.items()
            }
        )

    async def _scores_unless_failed(
        self, problem: Problem, context: Context
    ) -> dict[str, float] | None:
        try:
            return await self._scores(problem, context)
        except PromptTooLong:
            return {}
        except CallError:
            return None

    def _key(self, context: Context) -> str:
        return f"{self} on {context.sender.model.name.partition('@')[0]}"


def _texts(problem: Problem) -> dict[str, str]:
    """Each possible answer's own text: an option's by its letter, or the label itself."""
    if problem.task.column_kinds.options:
        return option_texts(problem.fields)
    return {label: label for label in problem.task.candidates(problem.fields)}


def _normalised(scores: dict[str, float]) -> dict[str, float]:
    best = max(scores.values())
    total = best + math.log(sum(math.exp(score - best) for score in scores.values()))
    return {answer: score - total for answer, score in scores.items()}
