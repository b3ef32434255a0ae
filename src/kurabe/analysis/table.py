"""Several runs side by side: which arms share a row, which are best, and the average of each."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

from msgspec import Struct

from kurabe.analysis.summary import Comparison, Estimate, Summary
from kurabe.analysis.verdict import missing_share
from kurabe.core.run import ArmInfo, RunInfo
from kurabe.core.text import as_text, digest
from kurabe.stats.scores import Scores

_ARM_OPTIONS = (
    *("temperature", "max_tokens", "stop", "seed", "tools", "corpus"),
    *("raw", "shorten", "context_size", "model_option"),
)


class Entry(NamedTuple):
    """One arm of one run."""

    run: RunInfo
    arm: int

    @property
    def info(self) -> ArmInfo:
        return self.run.arms[self.arm]

    @property
    def name(self) -> str:
        """The user's name for it, else its model, prompt and strategy, whole."""
        arm = self.info
        parts = [arm.name] if arm.name else [arm.model, arm.prompt, arm.strategy]
        return " ".join(filter(None, [*parts, arm.noise and f"+{arm.noise}"]))

    @property
    def settings(self) -> dict[str, Any]:
        """What could tell it from another arm of the same name."""
        arm, given = self.info, self.run.experiment
        own = next((each for each in given.get("models", ()) if each["name"] == arm.model), {})
        texts = self.run.templates.get(arm.prompt or ""), arm.instruction
        return {
            "model": arm.model,
            "strategy": arm.strategy,
            "prompt": arm.prompt,
            "prompt text": digest(texts)[:6] if any(texts) else None,
            "engine": arm.engine,
            **{key: own.get(key, given.get(key)) for key in _ARM_OPTIONS},
        }


class Cell(Struct, frozen=True):
    """One arm's score on one data set, or its average."""

    score: Estimate | None
    best: bool = False
    """It leads, or is not shown to be behind the leader."""
    missing: float = 0.0
    """The share of its planned attempts that were errors, or did not run."""
    dropped: bool = False
    """It left a race early, so it was scored on fewer cases."""


class Column(Struct):
    """Arms that were compared on the same cases."""

    name: str
    entries: list[Entry]
    summary: Summary
    """Its arms are the entries."""
    scores: Mapping[int, Scores]
    """By entry. Empty if the metric's code is not at hand."""
    cases: set[str]
    """The content hash of each."""


class Table(Struct):
    """Arms down, and data sets across."""

    rows: list[str]
    columns: list[tuple[str, dict[str, Cell]]]
    """Each heading, with the cell of each arm that ran."""
    notes: list[str]


def data_name(info: RunInfo) -> str:
    """A suite's name for a run, else that of its data."""
    named = [source.get("name") for source in info.experiment.get("data", ())]
    paths = [path if path.startswith("hf:") else PurePath(path).stem for path in info.data]
    return info.name or " + ".join(named if named and all(named) else paths) or info.task


def tabulate(columns: Sequence[Column]) -> Table:
    """Give each arm its row, and each column its heading."""
    table = Table([], [], [])
    labels = _row_labels(columns)
    table.rows = list(dict.fromkeys(label for own in labels for label in own))
    names = [(column.name, column.summary.metric) for column in columns]
    for column, own, (name, metric) in zip(columns, labels, names, strict=True):
        if names.count((name, metric)) > 1:
            name += f", run {column.entries[0].run.id}"
        cells = dict(zip(own, _cells(column.summary), strict=True))
        table.columns.append((f"{name} ({metric})", cells))
    return table


def _row_labels(columns: Sequence[Column]) -> list[list[str]]:
    """Each entry's name, with whatever tells it from another of that name in some column."""
    telling: dict[str, set[str]] = defaultdict(set)
    for column in columns:
        for name in {entry.name for entry in column.entries}:
            telling[name].update(_differences([e for e in column.entries if e.name == name]))

    def label(entry: Entry) -> str:
        shown = (item for item in entry.settings.items() if item[0] in telling[entry.name])
        facts = ", ".join(f"{key}={as_text(value)}" for key, value in shown if value is not None)
        return f"{entry.name} ({facts})" if facts else entry.name

    labels = []
    for column in columns:
        own = list(map(label, column.entries))
        labels.append(
            [
                text if own.count(text) == 1 else f"{text} (run {entry.run.id}, arm {entry.arm})"
                for text, entry in zip(own, column.entries, strict=True)
            ]
        )
    return labels


def _differences(entries: Sequence[Entry]) -> list[str]:
    """The settings that some entries do not all share, but for those that follow from another."""
    first, *others = (entry.settings for entry in entries)
    keys = [key for key in first if any(other[key] != first[key] for other in others)]
    follows = {"engine": "model", "prompt text": "prompt"}
    return [key for key in keys if follows.get(key) not in keys]


def _cells(summary: Summary) -> list[Cell]:
    cells = [
        Cell(score, missing=missing_share(summary, index), dropped=arm.eliminated)
        if (score := arm.metrics.get(summary.metric))
        else Cell(None, missing=1.0)
        for index, arm in enumerate(summary.arms)
    ]
    ranges = {
        index: _range(cell)
        for index, cell in enumerate(cells)
        if cell.score and not summary.arms[index].noise
    }
    dropped = {index for index, cell in enumerate(cells) if cell.dropped}
    best = _best(summary.leader, summary.comparisons, ranges, dropped)
    return [Cell(c.score, i in best, c.missing, c.dropped) for i, c in enumerate(cells)]


def _range(cell: Cell) -> tuple[float, float]:
    """A score if every missing result were wrong, and if every one were right."""
    assert cell.score is not None
    earned = cell.score.value * (1 - cell.missing)
    return earned, earned + cell.missing


def _best(
    leader: int | None,
    pairs: Sequence[Comparison],
    ranges: Mapping[int, tuple[float, float]],
    dropped: set[int],
) -> set[int]:
    """The leader, with the arms that it did not beat, or that missing results could put ahead."""
    if leader is None or leader not in ranges or len(ranges) < 2:
        return set()
    beaten = dropped | {p.a for p in pairs if (p.b, p.verdict) == (leader, "better")}
    beaten |= {p.b for p in pairs if (p.a, p.verdict) == (leader, "worse")}
    worst, most = ranges[leader]
    return {
        arm
        for arm, (low, high) in ranges.items()
        if arm not in beaten or (high >= worst and (low < high or worst < most))
    }
