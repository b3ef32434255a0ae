"""A run's random sample for a person to label, with nothing that tells the arm or the verdict."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any, NamedTuple

from kurabe.analysis.corrected import Key, Labels
from kurabe.analysis.judged import Judged, JudgedRun
from kurabe.core.case import Case
from kurabe.core.judgement import Judgement
from kurabe.core.record import Record
from kurabe.core.run import RunInfo
from kurabe.core.text import as_text, digest, seed_from
from kurabe.runner.pairwise import compared_reply
from kurabe.scoring.checks import judged_reply
from kurabe.store.store import Store
from kurabe.tasks.registry import TASKS

USUAL_LABELS = 100
Block = tuple[str, str]
"""A heading and its text."""


class Choice(NamedTuple):
    """One answer that a person may give."""

    key: str
    title: str
    score: float


class Question(NamedTuple):
    """All that a person is shown of one reply, or of one pair."""

    key: str
    """The same wherever the same is shown, so that a label holds for any run that has the reply."""
    material: list[Block]
    replies: list[Block]
    criteria: list[str]
    asked: str
    choices: list[Choice]


class Sample:
    """A run's judged replies in a seeded random order, with each case's arms together.

    Only the labels at its start count, up to the first reply that has none. Any others were drawn
    for another run, and are not a random sample of this one.
    """

    def __init__(self, store: Store, info: RunInfo, run: JudgedRun) -> None:
        self._store, self._info, self._run = store, info, run
        self._raw = not (info.task in TASKS and TASKS[info.task].column_kinds.checks)
        records = [each for each in run.records if not each.repeat and run.labelled_on(each)]
        self._order = sorted(records, key=self._place)

    def __len__(self) -> int:
        return len(self._order)

    def __iter__(self) -> Iterator[tuple[Key, Question]]:
        for position, judged in groupby(self._order, lambda each: each.position):
            case = self._store.case_at(self._info.data_hash, position)
            records = {
                r.arm: r for r in self._store.records(self._info.id, position) if not r.repeat
            }
            for each in judged:
                said = self._run.labelled_on(each)
                first = records[0] if self._run.is_pairwise else None
                yield (position, each.arm, 0), self._question(case, records[each.arm], first, said)

    def questions(self, most: int) -> list[Question]:
        """The first few. A reply that several arms gave is asked about once."""
        found: dict[str, Question] = {}
        for _, question in self:
            if len(found) == most:
                break
            found.setdefault(question.key, question)
        return list(found.values())

    def labels(self, stored: Mapping[str, float | None]) -> Labels:
        """The labels that count, by record."""
        scores, copies, seen, skipped = {}, set(), set(), 0
        for record, question in self:
            if question.key not in stored:
                break
            if (score := stored[question.key]) is not None:
                scores[record] = score
            if question.key in seen:
                copies.add(record)
            else:
                skipped += score is None
            seen.add(question.key)
        return Labels(scores, frozenset(copies), skipped)

    def _place(self, record: Judged) -> tuple[str, int]:
        seed, case = self._info.seed, record.case_id
        return digest("label", seed, case), seed_from("label", seed, case, record.arm)

    def _question(
        self, case: Case, record: Record, first: Record | None, said: list[Judgement]
    ) -> Question:
        material = [block for name, value in case.fields.items() for block in _blocks(name, value)]
        if case.expected is not None:
            material.append(("reference", as_text(case.expected)))
        passages = [as_text(p) for r in (record, first) if r for p in r.context or ()]
        if passages:
            material.append(("context", "\n\n".join(sorted({*passages}) if first else passages)))
        # An older run's records do not have their rubrics.
        criteria = [each.rubric for each in said if each.rubric] or case.checks.get("rubric", [])
        if first:
            texts = [compared_reply(each, raw=self._raw) for each in (record, first)]
            key = digest(material, criteria, texts)
            shown_first = int(key, 16) % 2
            titled = zip(("reply A", "reply B"), texts if shown_first else texts[::-1], strict=True)
            choices = [
                Choice("a", "A is better", float(shown_first)),
                Choice("b", "B is better", float(not shown_first)),
                Choice("t", "tie", 0.5),
            ]
            return Question(
                key, material, list(titled), criteria, "Which reply is better?", choices
            )
        material += _blocks("", record.conversation) if record.conversation else ()
        reply = judged_reply(record.answer, record.output, raw=self._raw)
        scale = scale_of(said)
        key = digest(material, criteria, reply, scale)
        return Question(key, material, [("reply", reply)], criteria, *_asked(len(criteria), scale))


def scale_of(said: list[Judgement]) -> tuple[int, int] | None:
    """The scale on which people grade a reply: the finest of its rubrics'."""
    scales = [each.scale for each in said if each.scale]
    return max(scales, key=lambda scale: scale[1] - scale[0], default=None)


def _blocks(name: str, value: Any) -> list[Block]:
    """A field, or each turn of one that is a conversation."""
    turns = value if isinstance(value, list | tuple) else ()
    if turns and all(isinstance(turn, dict) and {*turn} == {"role", "content"} for turn in turns):
        return [(as_text(turn["role"]), as_text(turn["content"])) for turn in turns]
    return [(name, as_text(value))]


def _asked(criteria: int, scale: tuple[int, int] | None) -> tuple[str, list[Choice]]:
    if scale is None:
        what = (
            "Is the reply good?",
            "Does the reply meet the rubric?",
            "Does it meet every rubric?",
        )
        return what[min(criteria, 2)], [Choice("y", "yes", 1.0), Choice("n", "no", 0.0)]
    low, high = scale
    asked = f"How well does the reply meet the rubric, from {low} (not at all) to {high} (fully)?"
    grades = [Choice(str(n), str(n), (n - low) / (high - low)) for n in range(low, high + 1)]
    return asked + " With several, give the lowest grade." * (criteria > 1), grades
