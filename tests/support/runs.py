"""Made-up runs, for tests of the analysis and of what shows it."""

from msgspec.structs import replace

from kurabe.analysis.summarise import summarise
from kurabe.core.errors import KurabeError
from kurabe.core.record import Record
from kurabe.core.run import ArmInfo, RunInfo
from kurabe.runner.arms import strategy_tree
from kurabe.scoring.base import Macro, Rate
from kurabe.strategies.expression import parse_strategies
from kurabe.tasks.base import Task


def task_with(*metrics, labels=()):
    class Declared(Task, frozen=True):
        name = "made-up"

        def metrics(self):
            return metrics

        def candidates(self, fields):
            return labels

    return Declared()


PLAIN = task_with(Rate("accuracy"))
LABELLED = task_with(
    Rate("accuracy"), *(Macro(f"{of}_macro", of) for of in ("precision", "recall", "f1"))
)


def record(position, arm, score, **fields):
    """A record with a score, or an error if that is None."""
    fields.setdefault("status", "error" if score is None else "answered")
    score = None if score is None else float(score)
    return Record(f"case-{position}", "", position, arm, score=score, **fields)


def scored(*arms, **fields):
    """Records from each arm's list of scores."""
    return [
        record(position, arm, score, **fields)
        for arm, scores in enumerate(arms)
        for position, score in enumerate(scores)
    ]


def labelled(arm, expected, answers, **fields):
    """One arm's records from its answers, of which None is unreadable."""
    return [
        record(
            position,
            arm,
            gold == answer,
            expected=gold,
            answer=answer,
            status="unreadable" if answer is None else "answered",
            **fields,
        )
        for position, (gold, answer) in enumerate(zip(expected, answers, strict=True))
    ]


def with_tree(arm):
    """An arm with its strategy's structure, unless that is only a made-up name."""
    try:
        return replace(arm, tree=arm.tree or strategy_tree(*parse_strategies(arm.strategy)))
    except KurabeError:
        return arm


def summary_of(records, arms=None, task=PLAIN, baseline=None, metrics=None, **info):
    """Summarise records. An arm is an `ArmInfo` or just its strategy."""
    arms = arms or "ABCDEFGH"[: max(each.arm for each in records) + 1]
    info.setdefault("cases", len({each.position for each in records}))
    info.setdefault("state", "complete")
    run = RunInfo(
        id="r1",
        created="2026-01-01T00:00:00Z",
        task=task.name,
        task_settings={},
        arms=[with_tree(ArmInfo("openai:m", arm) if isinstance(arm, str) else arm) for arm in arms],
        data=["cases.jsonl"],
        data_hash="",
        **info,
    )
    ordered = sorted(records, key=lambda each: (each.position, each.arm, each.repeat))
    return summarise(run, task, iter(ordered), baseline, metrics)
