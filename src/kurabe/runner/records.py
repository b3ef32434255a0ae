"""Scoring an outcome, and making the record of it."""

from typing import Any

from kurabe.core.case import Case
from kurabe.core.outcome import Outcome
from kurabe.core.record import Part, Record, Spend
from kurabe.scoring.base import Score, ScoringError
from kurabe.tasks.base import Task


def make_record(
    task: Task,
    case: Case,
    arm: int,
    repeat: int,
    outcome: Outcome,
    score: Score | None,
    spend: Spend | None = None,
    judge_spend: Spend | None = None,
) -> Record:
    """The record of an outcome. `score` is None for an error."""
    return Record(
        case_id=case.id,
        case_hash=case.content_hash(),
        position=case.position,
        arm=arm,
        repeat=repeat,
        tags=case.tags,
        status=outcome.status,
        answer=answer_of(outcome),
        expected=case.expected,
        score=score.value if score else None,
        counts=score.counts if score else {},
        detail=score.detail if score else {},
        confidence=outcome.confidence,
        confidence_source=outcome.confidence_source,
        output=outcome.output,
        reason=outcome.reason,
        cause=outcome.cause,
        formatted=outcome.formatted,
        parts=_parts(task, case, outcome),
        spend=spend,
        judge_spend=judge_spend,
    )


def answer_of(outcome: Outcome) -> Any:
    return outcome.answer if outcome.status == "answered" else None


def _parts(task: Task, case: Case, outcome: Outcome) -> tuple[Part, ...]:
    return tuple(_part(task, case, child) for child in outcome.children)


def _part(task: Task, case: Case, child: Outcome) -> Part:
    try:
        score = task.score(answer_of(child), case).value
    except ScoringError:
        score = None
    parts = _parts(task, case, child)
    return Part(child.strategy, child.status, answer_of(child), score, child.confidence, parts)
