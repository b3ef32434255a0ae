"""Runs in the terminal: a verdict, the details that `kurabe show` adds, and the list of runs."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace
from rich.cells import cell_len
from rich.console import Console

from kurabe.analysis.summary import ArmSummary, CurvePoint, Summary
from kurabe.analysis.wording import level, listing
from kurabe.core.run import RunInfo
from kurabe.core.scale import FRACTION, Scale
from kurabe.core.table import ConfusionMatrix, ReportRow, ReportTable, RowName, hundredths
from kurabe.core.text import counted, shorten
from kurabe.report import formatting as fmt
from kurabe.report.judge_tables import agreement
from kurabe.report.tables import matrices_of, pivot, scores_table, tables_of, task_tables
from kurabe.report.terminal.layout import heading, print_table, say, section
from kurabe.report.terminal.search import print_search

_MOST_TAGS = 12
_MOST_KIND_ROWS = 18
_MOST_FLAKY = 6
_MOST_DISPUTES = 3
_MOST_POINTS = 8
_Point = TypeVar("_Point")


def print_summary(summary: Summary, console: Console, *, details: bool = False) -> None:
    """Print the scores, the verdict and whatever else applies; with `details`, every analysis."""
    tables = tables_of(summary)
    say(console, f"Run {summary.run}: {', '.join(fmt.about(summary))}", "dim")
    console.print()
    print_table(console, scores_table(summary, terminal=True))
    heading(console, " ".join(summary.verdict))
    if summary.warnings:
        console.print()
    for warning in summary.warnings:
        say(console, f"! {warning}", "yellow", hang=2)
    _print_judged(summary, tables, console, details=details)
    section(console, "Race", summary.race_notes)
    print_search(summary, console, details=details)
    if noise := tables.get("noise"):
        # To leave room for the names. The paired differences have each p.
        dropped = [index for index, name in enumerate(noise.headers) if name == "adjusted p"]
        print_table(console, noise.without(dropped))
    print_table(console, tables.get("fallbacks"))
    section(console, "Draws of examples", [spread.sentence for spread in summary.draws])
    if "tags" in tables:
        print_table(console, _by_tag(summary, tables["tags"], every=details))
    for table in task_tables(summary).values():
        print_table(console, table if details else _worst_kinds(summary, table))
    flaky = [
        _flaky_cases(arm, None if details else _MOST_FLAKY)
        for arm in summary.arms
        if arm.flaky and (details or not arm.noise)
    ]
    section(console, "Flaky cases, whose score changed between repeats", flaky)
    thresholds = [
        f"{arm.name}: {arm.threshold.sentence}"
        for arm in summary.arms
        if arm.threshold and not (arm.noise or arm.eliminated)
    ]
    section(console, "Confidence thresholds", thresholds)
    if summary.recommendation:
        heading(console, summary.recommendation.sentence)
    _print_spending(summary, console)
    if details:
        _print_details(summary, tables, console)


def _print_judged(
    summary: Summary, tables: dict[str, ReportTable], console: Console, *, details: bool
) -> None:
    for name in ("grades", "pairwise", "corrected", "corrected-differences"):
        print_table(console, tables.get(name))
    if summary.judge and "corrected" not in tables:
        section(console, "Human labels", [agreement(summary.judge)])
    if disputed := tables.get("disputed"):
        shown = disputed.rows[: None if details else _MOST_DISPUTES]
        more = f" `kurabe show {summary.run}` lists more." * (len(shown) < len(disputed.rows))
        print_table(console, replace(disputed, rows=shown, note=disputed.note + more))


def _print_details(summary: Summary, tables: dict[str, ReportTable], console: Console) -> None:
    print_table(console, tables.get("differences"))
    if "metrics" in tables:
        metrics = pivot(tables["metrics"], "metric").values()
        title = "Other metrics, their 95% intervals, and cases"
        print_table(console, _by_arm(summary, title, list(metrics)))
    if "labels" not in task_tables(summary):
        print_table(console, tables.get("labels"))
    for matrix in matrices_of(summary):
        _print_matrix(matrix, console)
    causes = [f"{a.name}: {n:,} × {cause}" for a in summary.arms for cause, n in a.causes.items()]
    section(console, "The commonest causes of no answer", causes)
    print_table(console, tables.get("confidence"))
    _print_coverage(summary, console)
    reasons = [
        ReportRow([RowName(arm.name, index)], [f"{arm.mean_reason_length:,.0f}"])
        for index, arm in enumerate(summary.arms)
        if arm.mean_reason_length is not None
    ]
    print_table(console, ReportTable("Mean reason length", "", ["characters"], reasons))
    _print_curves(summary, console)
    print_table(console, tables.get("latency"))
    print_table(console, _frontier(summary))
    section(console, "Notes", summary.notes)


def _by_tag(summary: Summary, table: ReportTable, *, every: bool) -> ReportTable:
    """Every arm's score on `every` tag, or else the remaining arms' on the weakest tags."""
    rows = [row for row in table.rows if every or not summary.arms[row.values["arm"]].eliminated]
    tags = pivot(replace(table, rows=rows), "axis", "value")

    def urgency(key: tuple[str, ...]) -> tuple[bool, float]:
        scores = (row.values["score"].value for row in tags[key].values())
        return key[0] != "source", min(map(summary.scale().merit, scores))

    shown = sorted(sorted(tags, key=urgency)[: None if every else _MOST_TAGS])
    title = f"By tag: {table.headers[0]}, its 95% interval, and cases"
    more = counted(len(tags) - len(shown), "more tag")
    note = f"These are the weakest. `kurabe show {summary.run}` has {more}."
    return _by_arm(summary, title, [tags[key] for key in shown], note * (len(shown) < len(tags)))


def _worst_kinds(summary: Summary, table: ReportTable) -> ReportTable:
    """A table by label, field or entity type, cut to those with the most mistakes."""
    mistakes: Counter[str] = Counter()
    for row in table.rows:
        if "missed" in row.values:
            mistakes[row.values["kind"]] += row.values["missed"] + row.values["extra"]
    shown = dict(mistakes.most_common(max(_MOST_KIND_ROWS // len(summary.arms), 4)))
    if len(shown) == len(mistakes):
        return table
    more = counted(len(mistakes) - len(shown), f"more {table.corner}")
    note = f"These have the most mistakes. `kurabe show {summary.run}` has {more}."
    return replace(table, rows=[r for r in table.rows if r.values["kind"] in shown], note=note)


def _by_arm(
    summary: Summary, title: str, groups: list[dict[int, ReportRow]], note: str = ""
) -> ReportTable:
    """A table with one column for each arm, so that no line break parts an arm's figures."""

    def figures(row: ReportRow) -> list[str]:
        score, passed = row.values["score"], row.values.get("passed")
        rate = passed is not None and summary.scale() == FRACTION
        is_pass_rate = rate and abs(passed - score.value * score.cases) < 1e-6
        count = f"{passed}/{score.cases}" if is_pass_rate else f"n={score.cases}"
        return [row.cells[0], row.cells[1] and f"({row.cells[1]})", count]

    every = [figures(row) for group in groups for row in group.values()]
    widths = [max(map(len, column)) for column in zip(*every, strict=True)]
    arms = sorted({arm for group in groups for arm in group})
    headers = [f"{arm} {summary.arms[arm].name}" if len(summary.arms) > 1 else "" for arm in arms]
    for index, arm in enumerate(arms):
        if cell_len(headers[index]) > sum(widths) + 2:
            headers[index] = f"arm {arm}"
    rows = []
    for group in groups:
        cells = {a: " " + " ".join(map(str.rjust, figures(r), widths)) for a, r in group.items()}
        rows.append(ReportRow(group[min(group)].names[:1], [cells.get(arm, "-") for arm in arms]))
    return ReportTable(title, "", headers, rows, note)


def _flaky_cases(arm: ArmSummary, most: int | None) -> str:
    ids = [case.id for case in arm.flaky[:most]]
    if arm.flaky_count > len(ids):
        ids.append(f"{arm.flaky_count - len(ids):,} more")
    return f"{arm.name}, {counted(arm.flaky_count, 'case')}: {listing(ids, len(ids))}."


def _print_spending(summary: Summary, console: Console) -> None:
    lines = fmt.judge_spending(summary)
    if spent := summary.spent:
        sent = f"Really sent: {fmt.spending(spent)}." if spent.calls else "No new call was sent."
        lines.append(
            f"{sent} The table shows each arm as if run alone, with its calls' times summed."
        )
    if lines:
        console.print()
    for line in lines:
        say(console, line, "dim")


def _print_matrix(matrix: ConfusionMatrix, console: Console) -> None:
    """Print a confusion matrix, or if it would take over two blocks each row's mistakes."""
    title = f"Confusion: {matrix.name.text}"
    used = [row for row in zip(matrix.labels, matrix.counts, strict=True) if any(row[1])]
    widths = [cell_len(column) + 1 for column in matrix.columns]
    if sum(widths) <= 2 * (console.width - max(*widths, 20)):
        zero = "0" if len(widths) <= 7 else ""
        rows = [ReportRow([RowName(y)], [f"{n:,}" if n else zero for n in ns]) for y, ns in used]
        corner = f"{matrix.row_title} \\ {matrix.column_title}"
        print_table(console, ReportTable(title, corner, matrix.columns, rows, matrix.note))
        return
    lines = []
    for label, counts in used:
        cells = sorted(zip(counts, matrix.columns, strict=True), key=lambda cell: -cell[0])
        if mistakes := [f"{n:,} as {column}" for n, column in cells if n and column != label]:
            lines.append(f"{label}, of {sum(counts):,}: {', '.join(mistakes)}")
    section(console, title, lines)


def _print_coverage(summary: Summary, console: Console) -> None:
    for arm in summary.arms:
        for quality in (each for each in arm.confidence if not each.constant):
            curve = _sampled(quality.curve)
            rows = [
                ReportRow([RowName("coverage")], [hundredths(point.coverage) for point in curve]),
                ReportRow([RowName("score")], [hundredths(point.accuracy) for point in curve]),
            ]
            title = f"Score against coverage: {arm.name}, accepting by {quality.source} confidence"
            headers = [level(point.threshold) for point in curve]
            print_table(console, ReportTable(title, "at least", headers, rows))


def _print_curves(summary: Summary, console: Console) -> None:
    def print_curve(
        title: str, unit: str, points: Sequence[CurvePoint], note: str = "", scale: Scale = FRACTION
    ) -> None:
        rows = [
            ReportRow([RowName(f"{p.size:{len(unit)}}")], fmt.estimate(p.score, scale))
            for p in points
        ]
        print_table(console, ReportTable(title, unit, ["score", "95% interval"], rows, note))

    for arm in summary.arms:
        for vote in arm.votes:
            within = "" if vote.strategy == arm.strategy else f", where {vote.strategy} ran"
            title = f"Score by number of samples: {arm.name}{within}"
            unit, note = "samples", fmt.VOTES_NOTE
            if vote.stops_early:
                unit = "at most"
                note += f" The vote stopped after {vote.mean_samples:.1f} samples on average."
            print_curve(title, unit, _sampled(vote.points), note)
    for curve in summary.learning_curves:
        print_curve(
            f"Learning curve: {curve.name}", "examples", curve.points, scale=summary.scale()
        )


def _frontier(summary: Summary) -> ReportTable:
    priced = summary.cost_unit == "dollars"
    unit, written = ("cost", fmt.dollars) if priced else ("time", fmt.duration)
    rows = [
        ReportRow(
            [RowName(summary.arms[point.arm].name, point.arm)],
            [
                written(point.cost),
                summary.scale().amount(point.score),
                "yes" if point.efficient else "no",
            ],
        )
        for point in summary.frontier
    ]
    headers = [f"{unit} a case", fmt.metric_title(summary.metric), "on the frontier"]
    costs = [point.cost for point in summary.frontier]
    note = "Times that differ by no more than a timer's noise count as equal."
    title = "Cost against quality, cheapest first"
    return ReportTable(title, "", headers, rows, "" if costs == sorted(costs) else note)


def _sampled(points: Sequence[_Point]) -> Sequence[_Point]:
    """A few points of a curve, with both ends, closer together at the start."""
    if len(points) <= _MOST_POINTS:
        return points
    spare, last = len(points) - _MOST_POINTS, _MOST_POINTS - 1
    return [points[step + round(spare * (step / last) ** 2)] for step in range(_MOST_POINTS)]


def run_listing(info: RunInfo) -> dict[str, Any]:
    """What `kurabe runs --json` says of a run."""
    listed = ("created", "state", "task", "cases", "data", "arms", "command")
    return {"run": info.id, **{name: getattr(info, name) for name in listed}}


def print_runs(runs: Sequence[RunInfo], console: Console) -> None:
    if not runs:
        say(console, "There are no runs yet. `kurabe init` writes an experiment to start with.")
        return
    rows = [ReportRow([RowName(info.id)], _run_cells(info)) for info in runs]
    headers = ["started", "task", "data", "cases", "arms", "state"]
    print_table(console, ReportTable("", "run", headers, rows))


def _run_cells(info: RunInfo) -> list[str]:
    started = datetime.fromisoformat(info.created).astimezone().strftime("%Y-%m-%d %H:%M")
    data = shorten(", ".join(Path(path).name for path in info.data), 18)
    # A run that was killed could not say so, and looks the same as one still going.
    state = "unfinished" if info.state == "running" else info.state
    return [started, info.task, data, f"{info.cases:,}", str(len(info.arms)), state]
