"""Several runs side by side: which arms share a row, which are best, and the average of each."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import PurePath
from statistics import fmean
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from kurabe.analysis.inference import Inference, too_few
from kurabe.analysis.overlap import Fingerprints, overlap
from kurabe.analysis.summary import Comparison, Estimate, Summary
from kurabe.analysis.verdict import merit_bounds, missing_share
from kurabe.analysis.wording import drawn, listing
from kurabe.core.run import ArmInfo, RunInfo
from kurabe.core.scale import FRACTION, Scale
from kurabe.core.text import as_text, digest
from kurabe.stats.average import average
from kurabe.stats.scores import Scores, paired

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
        own = {each["name"]: each for each in given.get("models", ())}.get(arm.model, {})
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
    missing: float = 0.0
    """The share of its planned attempts that were errors, or did not run."""
    bounds: tuple[float, float] = (0.0, 1.0)
    """The score's `Scale.merit` if all of those were wrong, and if all were right."""
    dropped: bool = False
    """It left a race early, so it was scored on fewer cases."""
    noisy: bool = False
    best: bool = False
    """It is not shown to be behind any other arm."""
    scale: Scale = FRACTION


class Column(Struct):
    """Arms that were compared on the same cases."""

    name: str
    entries: list[Entry]
    summary: Summary
    """Its arms are the entries."""
    inputs: Fingerprints
    scores: Sequence[Scores] = ()
    """By entry; empty if the metric's code is not at hand."""
    inference: Inference = Inference()


class Table(Struct):
    """Arms down, and data sets across."""

    rows: list[str]
    columns: dict[str, dict[str, Cell]]
    """By heading, the cell of each arm that ran."""
    notes: list[str]


def data_name(info: RunInfo) -> str:
    """A suite's name for a run, else that of its data."""
    named = [source.get("name") for source in info.experiment.get("data", ())]
    paths = [path if path.startswith("hf:") else PurePath(path).stem for path in info.data]
    return info.name or " + ".join(named if named and all(named) else paths) or info.task


def tabulate(columns: Sequence[Column]) -> Table:
    """Give each arm its row and each column its heading, and add the average if there is one."""
    labels = _row_labels(columns)
    rows = list(dict.fromkeys(label for own in labels for label in own))
    taken = ["average", *(column.name for column in columns)]
    for column in columns:
        if taken.count(column.name) > 1:
            column.name += f", run {column.entries[0].run.id}"
    cells = [
        dict(zip(own, _cells(c.summary), strict=True))
        for c, own in zip(columns, labels, strict=True)
    ]
    headings = [f"{column.name} ({column.summary.metric})" for column in columns]
    table = Table(rows, dict(zip(headings, cells, strict=True)), list(_notes(columns, labels)))
    if len(columns) == 1:
        return table
    whole = [row for row in rows if all(row in own and own[row].score for own in cells)]
    if reason := _why_no_average(columns) if whole else "no arm has a score in every column":
        table.notes.append(f"There is no average, because {reason}.")
        return table
    metrics = list(dict.fromkeys(column.summary.metric for column in columns))
    places = [[own.index(row) for own in labels] for row in whole]
    averages = _averages(columns, places, [[own[row] for own in cells] for row in whole])
    heading = f"average ({metrics[0] if len(metrics) == 1 else 'mixed'})"
    table.columns[heading] = dict(zip(whole, averages, strict=True))
    table.notes.append(
        "The average weighs each data set equally"
        + (f", and mixes {listing(metrics, most=len(metrics))}" if len(metrics) > 1 else "")
        + (". Only an arm with a score on all of them has one." if whole != rows else ".")
    )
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


def _notes(columns: Sequence[Column], labels: Sequence[Sequence[str]]) -> Iterator[str]:
    yield "; ".join(f"{column.name} has {drawn(column.summary)}" for column in columns) + "."
    rows = defaultdict(list)
    for column, own in zip(columns, labels, strict=True):
        if len(runs := list(dict.fromkeys(entry.run.id for entry in column.entries))) > 1:
            yield f"Runs {listing(runs)} had the same cases, so {column.name} tests all their arms."
        if too_few(column.summary.groups):
            yield f"{column.name} has too few groups to decide anything."
        if column.summary.race:
            yield f"{column.name} was a race, so its intervals and tests are anytime-valid."
        for label, entry in zip(own, column.entries, strict=True):
            rows[label].append(entry)
    varying = defaultdict(list)
    for label, entries in rows.items():
        free = ("prompt", "prompt text") if all(entry.info.name for entry in entries) else ()
        keys = [key for key in _differences(entries) if key not in free]
        varying[listing(keys, most=20)].append(label)
    for settings, names in varying.items():
        if settings:
            who = "every arm" if len(names) == len(rows) > 1 else listing(names, most=len(names))
            yield f"The columns differ in {settings} for {who}."


def _cells(summary: Summary) -> list[Cell]:
    cells = []
    for index, arm in enumerate(summary.arms):
        if score := arm.metrics.get(summary.metric):
            known = missing_share(summary, index), merit_bounds(summary, index)
            cells.append(
                Cell(score, *known, arm.eliminated, bool(arm.noise), scale=summary.scale())
            )
        else:
            cells.append(Cell(None, missing=1.0))
    return _marked(cells, summary.leader, summary.comparisons)


def _marked(cells: list[Cell], leader: int | None, pairs: Sequence[Comparison]) -> list[Cell]:
    """Mark the arms that no other beat, or whose every defeat missing results could reverse.

    An arm with noise is no rival of one without.
    """
    if leader is None:
        return cells
    rivals = [i for i, cell in enumerate(cells) if cell.score and cell.noisy == cells[leader].noisy]
    defeats = [(pair.a, pair.b) for pair in pairs if pair.verdict == "better"]
    defeats += [(pair.b, pair.a) for pair in pairs if pair.verdict == "worse"]
    defeats += [(index, leader) for index in rivals if cells[index].dropped]

    def stands(loser: Cell, winner: Cell) -> bool:
        return not (loser.missing or winner.missing) or loser.bounds[1] < winner.bounds[0]

    beaten = {a for a, b in defeats if b in rivals and stands(cells[a], cells[b])}
    best = set(rivals) - beaten if len(rivals) > 1 else set()
    return [replace(cell, best=index in best) for index, cell in enumerate(cells)]


def _why_no_average(columns: Sequence[Column]) -> str | None:
    if len({column.summary.scale() for column in columns}) > 1:
        return "the columns' metrics differ in range or direction"
    for column in columns:
        if column.summary.race:
            return "a race stops when its scores say so, which biases them"
        if not column.scores:
            return f"the code of {column.summary.metric} is not at hand, or has changed"
        if too_few(column.summary.groups):
            return f"{column.name} has too few groups"
    for a, b in combinations(columns, 2):
        if overlap(a.inputs, b.inputs):
            return f"{a.name} and {b.name} have cases in common, which would count twice"
    return None


def _is_testable(column: Column, shared: Scores) -> bool:
    units = len(set(column.inference.units(shared)))
    return bool(units) and not (column.summary.groups and too_few(units))


def _averages(
    columns: Sequence[Column], places: Sequence[Sequence[int]], rows: Sequence[Sequence[Cell]]
) -> list[Cell]:
    """The average of each of some arms, given its place and its cell in every column."""
    scale = columns[0].summary.scale()
    inference = Inference(scale=scale)
    scores = [[c.scores[i] for c, i in zip(columns, own, strict=True)] for own in places]

    def mean(parts: Sequence[Scores]) -> Scores:
        each = zip((column.inference for column in columns), parts, strict=True)
        return average([(own.resampled(part), own.units(part)) for own, part in each])

    def compare(a: int, b: int) -> Comparison:
        of_a, of_b = zip(*map(paired, scores[a], scores[b]), strict=True)
        if not all(map(_is_testable, columns, of_a)):
            return Comparison(a, b, None, -1.0, 1.0, 1.0, 1.0, "undecided", 0)
        return inference.compare(a, b, mean(of_a), mean(of_b))

    cells = []
    for parts, row in zip(scores, rows, strict=True):
        score = inference.estimate(mean(parts))
        assert score is not None
        score = replace(score, cases=sum(len(part.positions) for part in parts))
        bounds = fmean(c.bounds[0] for c in row), fmean(c.bounds[1] for c in row)
        missing = fmean(cell.missing for cell in row)
        cells.append(Cell(score, missing, bounds, noisy=row[0].noisy, scale=scale))
    values = {i: scale.merit(c.score.value) for i, c in enumerate(cells) if c.score and not c.noisy}
    pairs = inference.judge([compare(a, b) for a, b in combinations(values, 2)])
    losers = [p.a if p.verdict == "better" else p.b for p in pairs if p.verdict != "undecided"]
    # Arms may have different cases, so paired results come before the raw score.
    leader = max(values, key=lambda arm: (-losers.count(arm), values[arm]), default=None)
    return _marked(cells, leader, pairs)
