"""Scoring replies that were made elsewhere."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from random import Random

from msgspec.structs import replace

from kurabe.core.case import Case
from kurabe.core.errors import KurabeError
from kurabe.core.outcome import Outcome
from kurabe.core.record import Record
from kurabe.core.request import Completion
from kurabe.core.run import ArmInfo
from kurabe.core.text import normalise, seed_from
from kurabe.data.cases import CaseSet
from kurabe.data.predictions import Prediction, read_predictions, split_reference
from kurabe.runner.experiment import Experiment
from kurabe.runner.material import Material
from kurabe.runner.records import answer_of, make_record
from kurabe.scoring.base import ScoringError
from kurabe.strategies.vote import count_votes
from kurabe.tasks.base import Style, Task
from kurabe.tasks.outcomes import read_completion

# Nobody knows what these replies were asked for, so they are read as if they might reason first.
_UNKNOWN_STYLE = Style(thinking="visible")
_FORMAT_SAMPLE = 200


class Replies:
    """One `--pred` file, as one arm."""

    repeats = 1

    def __init__(self, reference: str, experiment: Experiment, material: Material) -> None:
        if not isinstance(material.source, CaseSet):
            raise KurabeError("Episodes are played, so there are no replies to score.")
        self._task = material.task
        self._seed = experiment.seed
        self._replies = read_predictions(reference, material.source)
        self._label_map = {normalise(k): v for k, v in experiment.data[0].label_map.items()}
        texts = [reply for reply in self._replies.values() if reply is not None]
        self._coded = all(isinstance(text, str) and text.strip().isdecimal() for text in texts)
        samples = max((len(reply) for reply in texts if isinstance(reply, list)), default=0)
        path, column = split_reference(reference)
        names = [Path(split_reference(other)[0]) for other in experiment.pred]
        unique = len({name.name for name in names}) == len(set(names))
        name = ":".join(filter(None, (Path(path).name if unique else path, column)))
        self.arms = [ArmInfo(name, f"vote(recorded, n={samples})" if samples else "recorded")]
        # A format rate is fair only to replies that seem to have been asked for this format.
        self._has_format = True
        first = islice(material.cases(), _FORMAT_SAMPLE)
        self._has_format = any(self._outcome(c, self._replies[c.position]).formatted for c in first)

    def records(self, case: Case, first_arm: int) -> Iterator[Record]:
        outcome = self._outcome(case, self._replies[case.position])
        yield scored(self._task, case, first_arm, 0, outcome)

    def _outcome(self, case: Case, reply: Prediction) -> Outcome:
        if isinstance(reply, list) and reply:
            samples = [self._outcome(case, sample) for sample in reply]
            if failed := next((s for s in samples if s.status == "error"), None):
                return failed
            return count_votes(self._task, samples, tie_breaker(self._seed, case, 0))
        if not isinstance(reply, str):
            return Outcome("error", cause="the file has no reply for this case")
        text = self._decoded(case, reply)
        outcome = read_completion(self._task, case.fields, Completion(text), _UNKNOWN_STYLE)
        kept = outcome.formatted if self._has_format else None
        return replace(outcome, output=reply, formatted=kept, strategy="recorded")

    def _decoded(self, case: Case, reply: str) -> str:
        """A classifier's file gives labels as the gold file does: by number, or before mapping."""
        text = self._label_map.get(normalise(reply), reply)
        if self._coded and self._task.candidates(case.fields):
            try:
                return str(self._task.prepare(replace(case, expected=text.strip())).expected)
            except KurabeError:
                return text
        return text


def scored(
    task: Task, case: Case, arm: int, repeat: int, outcome: Outcome, like: Record | None = None
) -> Record:
    """The record of an outcome that no call is made for. It cost what `like` did."""
    score = None
    if outcome.status != "error":
        try:
            score = task.score(answer_of(outcome), case)
        except ScoringError as error:
            cause = f"it could not be scored: {error}"
            outcome = Outcome("error", output=outcome.output, cause=cause)
    return make_record(task, case, arm, repeat, outcome, score, like.spend if like else None)


def tie_breaker(seed: int, case: Case, repeat: int) -> Random:
    """The draw that a live vote on this case would break its tie with."""
    return Random(seed_from(seed, case.fields, (repeat,), "tie"))
