"""The charts that a summary calls for, drawn as files or as SVG in a page."""

import io
import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

import matplotlib.style
from markupsafe import Markup
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from msgspec import Struct
from rich.console import Console
from rich.text import Text

from kurabe.analysis.summary import CurvePoint, Summary
from kurabe.core.errors import KurabeError
from kurabe.core.files import replacing
from kurabe.core.scale import FRACTION, Scale
from kurabe.core.table import ConfusionMatrix, ReportTable, RowName
from kurabe.core.text import is_japanese, shorten
from kurabe.report.formatting import dollars, metric_title, one_line
from kurabe.report.tables import matrices_of, tables_of

Unit = Literal["percent", "count", "dollars", "seconds"]
_TABLES_WORTH_PLOTTING = ("scores", "differences", "tags", "labels", "noise")
COLOURS = ("#0072b2", "#c95500", "#008561", "#b04f85", "#9a6c00", "#187f95", "#6f5bb5", "#666a70")
"""After Okabe and Ito's palette for colour-blind readers, darkened to stand on white."""
_STYLE_FILE = Path(__file__).with_name("charts.mplstyle")
_STYLE = matplotlib.rc_params_from_file(_STYLE_FILE, use_default_template=False)
INK, FAINT, RULE = _STYLE["text.color"], _STYLE["axes.labelcolor"], _STYLE["grid.color"]
_MARKERS = "os^Dv<>P"
_MOST_MARKED_POINTS = 25
_MOST_LABELS = 30
_LABEL_OFFSETS = [(right, up) for up in (0, -12, 12, -24, -36, -48) for right in (15, 28)]
_MOST_ROWS = 120
_MOST_WRITTEN_CELLS = 30
_JAPANESE_FAMILIES = Path(__file__).with_name("japanese_fonts.txt").read_text("utf-8").splitlines()
"""In order of preference."""
_JAPANESE_FONT_FILE = re.compile("cjk|jp|han|ipa|takao|goth|meiryo|ヒラギノ|biz", re.IGNORECASE)
_CSS_VARIABLES = {
    **{colour: f"var(--arm-{index})" for index, colour in enumerate(COLOURS)},
    INK: "var(--ink)",
    FAINT: "var(--faint)",
    RULE: "var(--rule)",
}
_KEPT_STYLES = re.compile("(fill|stroke)(-.+)?|opacity|text-anchor|font-weight")
_round_ticks = partial(MaxNLocator, 6, steps=[1, 2, 5, 10])
_settings_in_use = threading.Lock()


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

    @property
    def colour(self) -> str:
        return COLOURS[self.look % len(COLOURS)]


class Plot(Struct, frozen=True):
    """Scores against some other quantity. Its caption in a page is in captions.html."""

    title: str
    x_title: str
    x_unit: Unit
    y_title: str
    series: list[Series]
    guide: list[Point] = []
    """A dashed line for reference."""
    y_scale: Scale = FRACTION

    def is_dotted(self, index: int) -> bool:
        """Whether a series is an arm's second line, which has the same colour as its first."""
        return any(each.look == self.series[index].look for each in self.series[:index])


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
    learning = [
        Series(RowName(curve.name), index, _curve(curve.points))
        for index, curve in enumerate(summary.learning_curves)
    ]
    votes, bins, kept = [], [], []
    for index, arm in enumerate(summary.arms):
        for vote in arm.votes:
            where = "" if vote.strategy == arm.strategy else f"where {vote.strategy} ran"
            votes.append(_series(summary, index, _curve(vote.points), where))
        for quality in (each for each in arm.confidence if not each.constant):
            source = f"{quality.source} confidence"
            points = [Point(each.confidence, each.accuracy) for each in quality.bins]
            bins.append(_series(summary, index, points, source))
            points = [Point(each.coverage, each.accuracy) for each in quality.curve]
            kept.append(_series(summary, index, points, source))
    diagonal = [Point(0, 0), Point(1, 1)]
    every = {
        "cost": _cost(summary, metric),
        "race": Plot("The course of the race", "cases", "count", "mean score", [*_race(summary)]),
        "learning": Plot(
            "Learning curve", "examples", "count", metric, learning, [], summary.scale()
        ),
        "votes": Plot("Score by number of votes", "samples", "count", "score", votes),
        "reliability": Plot("Reliability", "confidence", "percent", "score", bins, diagonal),
        "coverage": Plot("Score against coverage", "answers kept", "percent", "score", kept),
    }
    return {name: plot for name, plot in every.items() if any(s.points for s in plot.series)}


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
    unit = summary.cost_unit or "seconds"
    x_title = "cost of a case" if unit == "dollars" else "time for a case"
    frontier = [Point(each.cost, each.score) for each in summary.frontier if each.efficient]
    compared = series if len(series) > 1 else []
    return Plot("Cost against quality", x_title, unit, metric, compared, frontier, summary.scale())


def _race(summary: Summary) -> Iterator[Series]:
    course = summary.race.course if summary.race else ()
    for arm in range(len(summary.arms)):
        points = [Point(c.cases, score) for c in course if (score := c.scores[arm]) is not None]
        yield _series(summary, arm, points)


def write_chart(chart: Chart, path: Path) -> None:
    """Write a chart in the format of its file's suffix."""
    fonts = []
    if any(map(is_japanese, set(repr(chart)))):
        if (font := japanese_font()) is None:
            raise KurabeError(
                f"{path}: this chart has Japanese text, and no Japanese font was found. Install"
                " one, such as Noto Sans CJK JP (on Debian and Ubuntu: apt-get install"
                " fonts-noto-cjk). The HTML report needs none here: it uses its reader's fonts."
            )
        fonts.append(font)
    kind = path.suffix.lower().lstrip(".")
    with styled("kurabe", fonts), replacing(path) as scratch:
        undated = {"Date": None} if kind == "svg" else None
        draw(chart).savefig(
            scratch, format=kind, dpi=200, bbox_inches="tight", pad_inches=0.15, metadata=undated
        )


def inline_chart(name: str, plot: Plot) -> Markup:
    """A plot as an SVG element whose text is text, and whose colours are the page's."""
    with styled(name):
        draw_plot(plot).savefig(text := io.StringIO(), format="svg", transparent=True)
    root = ElementTree.fromstring(text.getvalue())
    for element in list(root.iter()):
        element.tag = element.tag.rpartition("}")[2]
        element.attrib = {key.rpartition("}")[2]: value for key, value in element.items()}
        element[:] = [child for child in element if not child.tag.endswith(("metadata", "style"))]
        if element.tag == "g":
            element.attrib.pop("id", None)
        # The page's policy forbids style attributes, so each becomes attributes of its own.
        for key, value in re.findall(r"([\w-]+): *([^;]+)", element.attrib.pop("style", "")):
            if _KEPT_STYLES.fullmatch(key):
                element.set(key, _CSS_VARIABLES.get(value, value))
    label = f"{plot.title}: {plot.y_title} by {plot.x_title}"
    root.attrib = {"viewBox": root.attrib["viewBox"], "role": "img", "aria-label": label}
    return Markup(ElementTree.tostring(root, encoding="unicode"))


def japanese_font() -> str | None:
    """The family name of an installed Japanese font."""
    if not _known_family():
        # matplotlib lists fonts once, and so misses those installed after its first use.
        for file in font_manager.findSystemFonts():
            if _JAPANESE_FONT_FILE.search(Path(file).name):
                with suppress(OSError, RuntimeError, NotImplementedError):
                    font_manager.fontManager.addfont(file)
    return _known_family()


def _known_family() -> str | None:
    fonts = font_manager.fontManager.ttflist
    known = {f.name for f in fonts if f.name in _JAPANESE_FAMILIES and Path(f.fname).exists()}
    return next((family for family in _JAPANESE_FAMILIES if family in known), None)


@contextmanager
def styled(salt: str, fonts: Sequence[str] = ()) -> Iterator[None]:
    """The settings under which to draw and save. `salt` keeps an SVG's ids apart from others'."""
    own = {"svg.hashsalt": salt, "font.family": ["DejaVu Sans", *fonts, "sans-serif"]}
    style = matplotlib.style.context(["default", _STYLE_FILE, own])
    with _settings_in_use, style, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|.*does not support .* natively")
        yield


def draw(chart: Chart) -> Figure:
    """Draw a chart with its title and legend. Save it with a tight box."""
    if isinstance(chart, ReportTable):
        return _draw_intervals(chart)
    if isinstance(chart, ConfusionMatrix):
        return _draw_matrix(chart)
    figure = draw_plot(chart)
    axes = figure.axes[0]
    axes.set_title(chart.title)
    lines = [line for line in axes.lines if line.get_label() == "series"]
    names = [_wrapped(str(series.name)) for series in chart.series]
    axes.legend(lines, names, loc="upper left", bbox_to_anchor=(1.03, 1), borderaxespad=0)
    return figure


def draw_plot(plot: Plot) -> Figure:
    """Draw a plot with no title or legend. Lines are labelled with their arms' numbers."""
    figure = Figure(figsize=(4.6, 2.9))
    axes = figure.add_axes((0.125, 0.16, 0.79, 0.8))
    if len(plot.guide) > 1:
        guide = [point.x for point in plot.guide], [point.y for point in plot.guide]
        axes.plot(*guide, color=FAINT, linewidth=0.9, linestyle=(0, (4, 3)))
    for index, series in enumerate(plot.series):
        _draw_series(axes, series, ":" if plot.is_dotted(index) else "-")
    axes.margins(0.06, 0.08)
    low, high = axes.get_ylim()
    scale = plot.y_scale
    axes.set_ylim(max(low, scale.value(-0.03)), min(high, scale.value(1.03)))
    axes.yaxis.set_major_locator(_round_ticks())
    axes.yaxis.set_major_formatter(_percent if scale.percent else _as_is)
    axes.set_ylabel(_plain(plot.y_title) + " (lower is better)" * (not scale.higher_is_better))
    axes.grid(axis="y")
    _set_x_axis(axes, plot)
    _label_line_ends(axes, plot.series)
    return figure


def _draw_series(axes: Axes, series: Series, line: str) -> None:
    colour, points = series.colour, series.points
    bounded = [(p.x, p.low, p.high) for p in points if p.low is not None and p.high is not None]
    if len(bounded) == 1:
        axes.vlines(*bounded[0], color=colour, linewidth=1.6, alpha=0.55)
    elif bounded:
        xs, lows, highs = zip(*bounded, strict=True)
        axes.fill_between(xs, lows, highs, color=colour, alpha=0.13, linewidth=0)
    axes.plot(
        [point.x for point in points],
        [point.y for point in points],
        color=colour,
        linewidth=1.5,
        linestyle="" if len(points) == 1 else line,
        marker=_MARKERS[series.look % len(_MARKERS)],
        markersize=4 if len(points) > 1 else 6,
        markevery=None if len(points) <= _MOST_MARKED_POINTS else [len(points) - 1],
        label="series",
    )


def _label_line_ends(axes: Axes, every: Sequence[Series]) -> None:
    """Put each arm's number near its last point, clear of other marks, with a line that joins them.

    Where there is no room it gets none, since a number beside the wrong mark would mislead.
    """
    axes.autoscale_view()
    ends = [(s, max(s.points, key=lambda point: point.x)) for s in every if s.points]
    places = axes.transData.transform([(end.x, end.y) for _, end in ends]) * 72 / axes.figure.dpi
    taken = [(x, y) for x, y in places]
    for (series, end), (x, y) in sorted(zip(ends, places, strict=True), key=lambda e: -e[1][1]):
        free = (
            (right, up)
            for right, up in _LABEL_OFFSETS
            if all(abs(x + right - a) > 10 or abs(y + up - b) > 10 for a, b in taken)
        )
        if series.name.arm is None or len(ends) > _MOST_LABELS or not (to := next(free, None)):
            continue
        taken.append((x + to[0], y + to[1]))
        line = {"arrowstyle": "-", "color": series.colour, "linewidth": 0.6, "shrinkA": 0}
        axes.annotate(
            str(series.name.arm),
            (end.x, end.y),
            to,
            textcoords="offset points",
            ha="center",
            va="center",
            color=series.colour,
            weight="bold",
            arrowprops=line,
            # Without the frame, the line would read as a minus sign.
            bbox={"boxstyle": "round,pad=0.12", "fc": "none", "ec": series.colour, "lw": 0.6},
        )


def _set_x_axis(axes: Axes, plot: Plot) -> None:
    xs = sorted({point.x for series in plot.series for point in series.points})
    title = plot.x_title
    axes.xaxis.set_major_locator(_round_ticks(integer=plot.x_unit == "count"))
    if plot.x_unit == "count" and len(xs) <= 8 and xs[-1] <= 40:
        axes.set_xticks(xs)
    elif plot.x_unit in ("dollars", "seconds") and 0 < xs[0] < xs[-1] / 20:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if xs[-1] < xs[0] * 500 else (1,)))
        axes.xaxis.set_minor_locator(NullLocator())
        title += " (log scale)"
    elif plot.x_unit != "count":
        axes.set_xlim(0, 1.05 if plot.x_unit == "percent" else xs[-1] * 1.1 or 1)
    words = {
        "percent": _percent,
        "count": lambda value, _: f"{value:,.0f}",
        "dollars": lambda value, _: dollars(value),
        "seconds": lambda value, _: f"{value:g}s" if value >= 0.1 else f"{value * 1000:g}ms",
    }
    axes.xaxis.set_major_formatter(words[plot.x_unit])
    axes.set_xlabel(title)


def _draw_intervals(table: ReportTable) -> Figure:
    rows = table.rows[:_MOST_ROWS]
    names = [_wrapped(table.label(row)) for row in rows]
    height = 0.12 + 0.16 * max(name.count("\n") + 1 for name in names)
    figure = Figure(figsize=(4, height * len(rows)))
    axes = figure.add_axes((0, 0, 1, 1))
    if table.signed:
        axes.axvline(0, color=FAINT, linewidth=0.9)
    for place, row in enumerate(rows):
        arm = next((name.arm for name in row.names if name.arm is not None), None)
        colour = FAINT if arm is None else COLOURS[arm % len(COLOURS)]
        if (span := row.interval) is not None:
            if span.low is not None and span.high is not None:
                axes.hlines(place, span.low, span.high, color=colour, linewidth=2)
            fill = "white" if row.tone == "undecided" else colour
            axes.plot(span.value, place, "o", color=colour, markerfacecolor=fill)
        said = row.cells[0] + (f"  ({row.cells[1]})" if row.cells[1] else "")
        said += f"  {row.tone}" if table.signed else ""
        axes.text(1.03, place, said, transform=axes.get_yaxis_transform(), va="center")
    axes.set_yticks(range(len(rows)), names, color=INK)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.xaxis.set_major_locator(_round_ticks())
    out_of_100 = _points if table.signed else _percent
    axes.xaxis.set_major_formatter(out_of_100 if table.percent else _as_is)
    unit = " in points" if table.signed and table.percent else ""
    axes.set_xlabel(_plain(f"{table.headers[0]}{unit}, with its {table.headers[1]}"))
    part = f" (the first {len(rows)} of {len(table.rows):,})" if rows != table.rows else ""
    axes.set_title(table.title + part)
    axes.grid(axis="x")
    return figure


def _draw_matrix(matrix: ConfusionMatrix) -> Figure:
    size = len(matrix.labels)
    written = size <= _MOST_WRITTEN_CELLS
    side = max(2.2 / size, 0.42 if written else 0.14)
    figure = Figure(figsize=(side * (size + 1), side * size))
    axes = figure.add_axes((0, 0, 1, 1))
    shares = [[count / (sum(row) or 1) for count in row] for row in matrix.counts]
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    for y, row in enumerate(matrix.counts if written else ()):
        for x, count in enumerate(row):
            colour = "white" if shares[y][x] > 0.55 else INK
            axes.text(x, y, f"{count:,}" if count else "", ha="center", va="center", color=colour)
    columns, rows = ([shorten(_plain(n), 30) for n in ns] for ns in (matrix.columns, matrix.labels))
    axes.set_xticks(range(size + 1), columns, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(size), rows)
    axes.set(title=_wrapped(str(matrix.name)), xlabel=matrix.column_title, ylabel=matrix.row_title)
    return figure


def _percent(value: float, _: object) -> str:
    return f"{round(value * 100, 6):g}%" if -1e-9 <= value <= 1 + 1e-9 else ""


def _as_is(value: float, _: object) -> str:
    return f"{round(value, 9):zg}"


def _points(value: float, _: object) -> str:
    return f"{value * 100:+g}" if abs(value) > 1e-9 else "0"


def _plain(text: str) -> str:
    # XML cannot hold these two code points, even escaped.
    return one_line(text.translate({0xFFFE: "", 0xFFFF: ""}))


def _wrapped(text: str, width: int = 44) -> str:
    """A name on a few lines, broken at spaces if it has any. A wide character counts double."""
    lines = Text(shorten(_plain(text), 3 * width)).wrap(Console(), width)
    return "\n".join(line.plain.strip() for line in lines)
