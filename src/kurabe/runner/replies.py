"""Reading replies that already exist, in a file or in a stored run, as answers to score."""

import re
from collections.abc import Iterator, Mapping, Sequence
from random import Random
from typing import Protocol

from msgspec.structs import asdict, replace

from kurabe.calls.context import whole_reply
from kurabe.core.case import Case
from kurabe.core.errors import KurabeError
from kurabe.core.outcome import Outcome
from kurabe.core.record import Part, Record, Step
from kurabe.core.request import Completion
from kurabe.core.run import ArmInfo, RunInfo
from kurabe.core.text import normalise, seed_from
from kurabe.data.batches import CutReply
from kurabe.data.predictions import Prediction
from kurabe.runner.activity import steps_of
from kurabe.runner.evaluator import Answer
from kurabe.store.store import Store
from kurabe.strategies.asking import Asking
from kurabe.strategies.base import Strategy
from kurabe.strategies.composite import Vote, count_votes
from kurabe.strategies.expression import parse_strategies
from kurabe.tasks.base import Style, Task, read_completion
from kurabe.tasks.prompt import Renderer

# Nobody knows what these replies were asked for, so they are read as if they might reason first.
_UNKNOWN_STYLE = Style(thinking="visible")
_AFTER_REASONING = re.compile(r"\bReply\W{0,2}:|回答\W{0,2}[:：]")
_ACTIVITY = ("context", "tool_calls", "conversation")


class Replies(Protocol):
    """The replies of one or more arms."""

    arms: list[ArmInfo]
    repeats: int

    def answers(self, case: Case) -> Iterator[tuple[int, int, Answer]]:
        """Each answer to a case, after its arm among `arms` and its repeat."""
        ...


class FileReplies:
    """One `--pred` file, as one arm. `replies` holds each case's by its position."""

    repeats = 1

    def __init__(
        self,
        name: str,
        replies: Mapping[int, Prediction],
        task: Task,
        sample: Sequence[Case],
        label_map: Mapping[str, str],
        seed: int,
    ) -> None:
        self._task, self._seed, self._replies = task, seed, replies
        # Free text is taken as it stands, unless it is an eval set's replies under `cot`.
        marked = sum(bool(_AFTER_REASONING.search(str(replies[c.position]))) for c in sample)
        as_is = task.whole_reply and not (task.column_kinds.checks and 2 * marked > len(sample))
        self._style = Style() if as_is else _UNKNOWN_STYLE
        self._label_map = {normalise(value): label for value, label in label_map.items()}
        texts = [reply for reply in replies.values() if reply is not None]
        self._coded = all(isinstance(text, str) and text.strip().isdecimal() for text in texts)
        self.arms = [ArmInfo(name, "recorded")]
        if n := max((len(reply) for reply in texts if isinstance(reply, list)), default=0):
            tree = {"name": Vote.name, "arguments": {"n": n}}
            self.arms = [ArmInfo(name, f"vote(recorded, n={n})", tree=tree)]
        # A format rate is fair only to replies that seem to have been asked for this format.
        self._has_format = True
        self._has_format = any(self._outcome(c, replies[c.position]).formatted for c in sample)

    def answers(self, case: Case) -> Iterator[tuple[int, int, Answer]]:
        yield 0, 0, Answer(self._outcome(case, self._replies[case.position]))

    def _outcome(self, case: Case, reply: Prediction) -> Outcome:
        if isinstance(reply, list) and reply:
            samples = [self._outcome(case, sample) for sample in reply]
            if failed := next((s for s in samples if s.status == "error"), None):
                return failed
            return count_votes(self._task, samples, _tie_breaker(self._seed, case, 0))
        if not isinstance(reply, str):
            return Outcome("error", cause="the file has no reply for this case")
        text, cut = str(self._decoded(case, reply)), isinstance(reply, CutReply)
        completion = Completion(text, finish="length" if cut else "stop")
        outcome = read_completion(self._task, case.fields, completion, self._style)
        kept = outcome.formatted if self._has_format else None
        place = outcome.read_from if text == reply else None
        return replace(
            outcome, output=str(reply), formatted=kept, strategy="recorded", read_from=place
        )

    def _decoded(self, case: Case, reply: str) -> str:
        """A classifier's file gives labels as the gold file does: by number, or before mapping."""
        text = self._label_map.get(normalise(reply), reply)
        if self._coded and self._task.candidates(case.fields):
            try:
                return str(self._task.prepare(replace(case, expected=text.strip())).expected)
            except KurabeError:
                return text
        return text


class StoredReplies:
    """A stored run's arms, matched by id to cases whose labels or checks may have changed.

    Single replies and votes over them are read anew. An agent's answer, or a fallback's, depended
    on how its earlier replies were read, so it is kept and only scored anew.
    """

    def __init__(
        self, store: Store, info: RunInfo, task: Task, renderers: Sequence[Renderer]
    ) -> None:
        if info.race:
            raise KurabeError(
                f"Run {info.id} was a race, and where it stopped depended on its scores. Run the"
                " same command again instead: its stored calls are reused."
            )
        self.arms = [replace(arm, options={}, unsavable="") for arm in info.arms]
        self.repeats, self.info = info.repeats, info
        self._store, self._task, self._renderers = store, task, renderers
        self._positions = {case.id: case.position for case in store.cases(info.data_hash)}
        self._strategies = [_parsed(arm.strategy) for arm in info.arms]

    def has(self, case: Case) -> bool:
        """Whether the run met this case, with the same input."""
        position = self._positions.get(case.id)
        if position is None:
            return False
        return self._store.case_at(self.info.data_hash, position).fields == case.fields

    def answers(self, case: Case) -> Iterator[tuple[int, int, Answer]]:
        for old in list(self._store.records(self.info.id, self._positions[case.id])):
            trace = self._store.trace(self.info.id, old)
            again = trace and self._reread(self._strategies[old.arm], trace, case, old)
            outcome = _as_stored(old)
            if again:
                outcome = replace(again, **{name: getattr(old, name) for name in _ACTIVITY})
            steps = steps_of(trace, self._store.completion) if trace else None
            yield old.arm, old.repeat, Answer(outcome, None, old.spend, steps, old.tool_seconds)

    def _reread(
        self, strategy: Strategy | None, step: Step, case: Case, old: Record
    ) -> Outcome | None:
        if step.status == "error" or old.conversation:
            return None
        if isinstance(strategy, Asking):
            request, completion = self._store.call(step.children[0].call)
            if completion is None:
                return Outcome("truncated", cause=step.note, strategy=step.name)
            renderer = self._renderers[old.arm]
            if renderer.form or self.info.experiment.get("stop"):
                completion = whole_reply(request, completion)
            outcome = renderer.read(case.fields, completion, renderer.style(strategy.style()))
            return replace(outcome, strategy=step.name)
        if isinstance(strategy, Vote) and strategy.merge == "equal":
            steps = [child for child in step.children if child.kind == "strategy"]
            samples = [self._reread(strategy.inner, child, case, old) for child in steps]
            if read := [sample for sample in samples if sample]:
                rng = _tie_breaker(self.info.seed, case, old.repeat)
                return count_votes(self._task, read, rng) if len(read) == len(samples) else None
        return None


def _tie_breaker(seed: int, case: Case, repeat: int) -> Random:
    """The draw that a live vote on this case would break its tie with."""
    return Random(seed_from(seed, case.fields, (repeat,), "tie"))


def _parsed(expression: str) -> Strategy | None:
    try:
        return parse_strategies(expression)[0]
    except KurabeError:  # Replies made elsewhere, or by a plugin that is not loaded.
        return None


def _as_stored(stored: Record | Part) -> Outcome:
    fields = {k: v for k, v in asdict(stored).items() if k in Outcome.__struct_fields__}
    return Outcome(**fields, children=tuple(map(_as_stored, stored.parts)))
