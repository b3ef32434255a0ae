"""The charts that a summary calls for, as data. `drawing` draws them."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from kurabe.analysis.summary import ConfidenceQuality, CurvePoint, Summary
from kurabe.core.table import ConfusionMatrix, ReportTable, RowName
from kurabe.report.formatting import VOTES_NOTE, metric_title
from kurabe.report.tables import matrices_of, tables_of

Unit = Literal["percent", "count", "dollars", "seconds"]
_TABLES_WORTH_PLOTTING = ("scores", "differences", "tags", "labels", "noise")


class Point(Struct, frozen=True):
    x: float
    y: float
    low: float | None = None
    high: float | None = None


class Series(Struct, frozen=True):
    """Points that share a colour and a marker. `look` is the index of both."""

    name: RowName
    look: int
    points: list[Point]
    dotted: bool = False
    """Set on an arm's second line, which has the same colour as its first."""


class Plot(Struct, frozen=True):
    """Scores against some other quantity."""

    title: str
    x_title: str
    x_unit: Unit
    y_title: str
    series: list[Series]
    note: str = ""
    guide: list[Point] = []
    """A dashed line for reference."""


Chart = Plot | ReportTable | ConfusionMatrix


def charts_of(summary: Summary) -> dict[str, Chart]:
    """Every chart that has something to show, by name."""
    tables = tables_of(summary)
    return {
        **{
            name: tables[name]
            for name in _TABLES_WORTH_PLOTTING
            if name in tables and any(row.interval for row in tables[name].rows)
        },
        **plots_of(summary),
        **{f"confusion-{matrix.name.arm}": matrix for matrix in matrices_of(summary)},
    }


def plots_of(summary: Summary) -> dict[str, Plot]:
    """The line and scatter plots that have points, by name."""
    metric = metric_title(summary.metric)
    every = {
        "cost": _cost(summary, metric),
        "race": _race(summary),
        "learning": _learning(summary, metric),
        "votes": _votes(summary),
        "reliability": _reliability(summary),
        "coverage": _coverage(summary),
    }
    drawn = {name: plot for name, plot in every.items() if any(s.points for s in plot.series)}
    return {name: _with_dotted_repeats(plot) for name, plot in drawn.items()}


def _with_dotted_repeats(plot: Plot) -> Plot:
    series = [
        replace(each, dotted=any(each.look == earlier.look for earlier in plot.series[:index]))
        for index, each in enumerate(plot.series)
    ]
    return replace(plot, series=series)


def _series(summary: Summary, arm: int, points: list[Point], detail: str = "") -> Series:
    name = ", ".join(filter(None, (summary.arms[arm].name, detail)))
    return Series(RowName(name, arm), arm, points)


def _curve(points: Sequence[CurvePoint]) -> list[Point]:
    return [Point(each.size, each.score.value, each.score.low, each.score.high) for each in points]


def _cost(summary: Summary, metric: str) -> Plot:
    series = []
    for point in sorted(summary.frontier, key=lambda each: each.arm):
        score = summary.arms[point.arm].metrics[summary.metric]
        place = Point(point.cost, point.score, score.low, score.high)
        series.append(_series(summary, point.arm, [place]))
    priced = summary.cost_unit == "dollars"
    frontier = [Point(each.cost, each.score) for each in summary.frontier if each.efficient]
    note = "Up and to the left is better. Bars are 95% intervals."
    if len(frontier) > 1:
        note += " The dashed line joins the arms that no other beat on both counts."
    if not priced:
        note += " Not every arm has a known price, so cost is measured time."
    return Plot(
        "Cost against quality",
        "cost of a case" if priced else "time for a case",
        summary.cost_unit or "seconds",
        metric,
        series if len(series) > 1 else [],
        note,
        frontier,
    )


def _race(summary: Summary) -> Plot:
    course = summary.race.course if summary.race else ()
    series = [
        _series(
            summary, arm, [Point(c.cases, s) for c in course if (s := c.scores[arm]) is not None]
        )
        for arm in range(len(summary.arms))
    ]
    note = "Each arm's mean score so far. A line ends where its arm was dropped."
    return Plot("The course of the race", "cases", "count", "mean score", series, note)


def _learning(summary: Summary, metric: str) -> Plot:
    series = [
        Series(RowName(curve.name), index, _curve(curve.points))
        for index, curve in enumerate(summary.learning_curves)
    ]
    note = "Arms that differ only in their number of examples. Bands are 95% intervals."
    return Plot("Learning curve", "examples", "count", metric, series, note)


def _votes(summary: Summary) -> Plot:
    series, note = [], f"{VOTES_NOTE} Bands are 95% intervals."
    for index, arm in enumerate(summary.arms):
        for vote in arm.votes:
            where = "" if vote.strategy == arm.strategy else f"where {vote.strategy} ran"
            series.append(_series(summary, index, _curve(vote.points), where))
    if any(vote.stops_early for arm in summary.arms for vote in arm.votes):
        note += " For a vote that stops early, each number of samples is an upper limit."
    return Plot("Score by number of votes", "samples", "count", "score", series, note)


def _reliability(summary: Summary) -> Plot:
    series = [
        _series(summary, arm, [Point(b.confidence, b.accuracy) for b in quality.bins], source)
        for arm, quality, source in _varied_confidences(summary)
    ]
    note = (
        "Answers by tenths of confidence, so a point may rest on very few."
        " Below the dashed line, an arm is overconfident."
    )
    diagonal = [Point(0, 0), Point(1, 1)]
    return Plot("Reliability", "confidence", "percent", "score", series, note, diagonal)


def _coverage(summary: Summary) -> Plot:
    series = [
        _series(summary, arm, [Point(p.coverage, p.accuracy) for p in quality.curve], source)
        for arm, quality, source in _varied_confidences(summary)
    ]
    note = "The score when only the most confident answers are accepted."
    return Plot("Score against coverage", "answers kept", "percent", "score", series, note)


def _varied_confidences(summary: Summary) -> Iterator[tuple[int, ConfidenceQuality, str]]:
    for index, arm in enumerate(summary.arms):
        yield from ((index, q, f"{q.source} confidence") for q in arm.confidence if not q.constant)
