"""A summary's tables, which the terminal, the HTML page, the text formats and the charts share."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import asdict, replace

from kurabe.analysis.summary import ArmSummary, Comparison, Estimate, Summary
from kurabe.analysis.wording import percent
from kurabe.core.outcome import STATUSES
from kurabe.core.scale import Scale
from kurabe.core.table import ConfusionMatrix, Interval, ReportRow, ReportTable, RowName, hundredths
from kurabe.core.text import counted
from kurabe.report import formatting as fmt
from kurabe.report.judge_tables import judge_tables
from kurabe.report.search import candidates_table
from kurabe.tasks.registry import display_of

_ARM_COLUMNS = ("model", "prompt", "strategy", "noise", "cases", "eliminated")
_MOST_PAIRED = 12


def tables_of(summary: Summary, *, every_pair: bool = True) -> dict[str, ReportTable]:
    """Every table that has rows, by the name that `--table` takes, without its empty columns.

    Unless `every_pair`, a run of many arms has only the differences from its leader.
    """
    every = {
        "scores": scores_table(summary),
        "differences": _differences(summary, every_pair or len(summary.arms) <= _MOST_PAIRED),
        **judge_tables(summary),
        "metrics": _metrics(summary),
        "labels": _labels(summary),
        "tags": _tags(summary),
        "latency": _latency(summary),
        "noise": _noise(summary),
        "fallbacks": _fallbacks(summary),
        **task_tables(summary),
        "confidence": _confidence(summary),
        "candidates": candidates_table(summary.search),
    }
    # The first two columns always stay, because charts plot them.
    return {
        name: table.without(table.empty_columns() - {0, 1})
        for name, table in every.items()
        if table.rows
    }


def task_tables(summary: Summary) -> dict[str, ReportTable]:
    """The tables that the run's task adds."""
    names = [arm.name for arm in summary.arms]
    return display_of(summary.task).tables(summary.sections, names) if summary.sections else {}


def matrices_of(summary: Summary) -> list[ConfusionMatrix]:
    """The arms' confusion matrices: the task's own, or else those of the labels."""
    if summary.sections:
        names = [arm.name for arm in summary.arms]
        if own := display_of(summary.task).matrices(summary.sections, names):
            return own
    return [
        ConfusionMatrix(name, arm.confusion.labels, arm.confusion.counts)
        for name, arm, _ in _arms(summary)
        if arm.confusion
    ]


def pivot(table: ReportTable, *keys: str) -> dict[tuple[str, ...], dict[int, ReportRow]]:
    """A table's rows by their `values` under `keys`, and then by arm."""
    groups: dict[tuple[str, ...], dict[int, ReportRow]] = {}
    for row in table.rows:
        groups.setdefault(tuple(row.values[key] for key in keys), {})[row.values["arm"]] = row
    return groups


def scores_table(summary: Summary, *, terminal: bool = False) -> ReportTable:
    """Each arm's metrics and spending. The terminal's also counts the records with no answer."""
    others = [name for name in summary.metric_names if name != summary.metric]
    scale = summary.scale()

    def scores(metrics: dict[str, Estimate]) -> list[str]:
        rest = [fmt.score(metrics[m], summary.scale(m)) if m in metrics else "" for m in others]
        return [*fmt.estimate(metrics.get(summary.metric), scale), *rest]

    priced = any(arm.spend and arm.spend.dollars is not None for arm in summary.arms)
    rows = []
    for name, arm, values in _arms(summary):
        unanswered = f"{sum(arm.counts.values()) - arm.counts['answered']:,}" if terminal else ""
        spent = ["", "", ""]
        if spend := arm.spend:
            price = fmt.dollars(spend.dollars) if priced else ""
            spent = [fmt.tokens(spend), fmt.duration(spend.seconds), price]
        values |= {key: getattr(arm, key) for key in _ARM_COLUMNS} | _metric_values(arm.metrics)
        rows.append(
            ReportRow(
                [name],
                [*scores(arm.metrics), unanswered, *spent],
                values | arm.counts | ({"spend": spend} if spend else {}),
                _interval(arm.metrics.get(summary.metric)),
                _status_note(arm, summary.cases, scale),
                "winner" if name.arm == summary.winner else "faint" if arm.eliminated else "",
            )
        )
    if base := summary.baseline:
        title, note = ("  baseline", base.name) if terminal else (f"baseline: {base.name}", "")
        cells = [*scores(base.metrics), "", "", "", ""]
        values = {"name": title, **_metric_values(base.metrics)}
        interval = _interval(base.metrics.get(summary.metric))
        rows.append(ReportRow([RowName(title)], cells, values, interval, note, "faint"))
    headers = [*_score_headers(summary), *map(fmt.metric_title, others)]
    headers += ["no answer", "tokens", "time", "cost"]
    lower = fmt.lower_is_better([] if scale.higher_is_better else [headers[0]])
    if terminal:
        return ReportTable("", "  arm", headers, rows, "".join(lower))
    units = fmt.units(map(summary.scale, summary.metric_names))
    note = " ".join([f"{units}.", *lower, f"The run drew {counted(summary.cases, 'case')}."])
    if any(arm.spend for arm in summary.arms):
        note += " Each arm is counted as if run alone, with its calls' times summed."
    if any("?" in row.cells for row in rows):
        note += " A question mark is unknown, not zero."
    return ReportTable("Scores", "arm", headers, rows, note, percent=scale.percent)


def _metric_values(metrics: dict[str, Estimate]) -> dict[str, Estimate]:
    """Metrics by CSV column. One with another column's name, such as "error", gets a prefix."""
    taken = {"arm", "name", "spend", *_ARM_COLUMNS, *STATUSES}
    return {f"metric_{name}" if name in taken else name: x for name, x in metrics.items()}


def _status_note(arm: ArmSummary, drawn: int, scale: Scale) -> str:
    notes = [f"{n:,} {s}" for s, n in arm.counts.items() if n and s not in ("answered", "error")]
    if errors := arm.counts["error"]:
        notes.append(counted(errors, "error"))
        if arm.error_range:
            notes[-1] += f" (could make it {' to '.join(map(scale.figure, arm.error_range))})"
    if arm.eliminated or arm.cases != drawn:
        how = "dropped after" if arm.eliminated else "ran on"
        notes.insert(0, f"{how} {counted(arm.cases, 'case')}")
    return ", ".join(notes)


def _differences(summary: Summary, every_pair: bool) -> ReportTable:
    names = {name.arm: name for name, _, _ in _arms(summary)} | {-1: RowName("baseline")}
    pairs = [pair for pair in summary.comparisons if summary.leader in (pair.a, pair.b)]
    if every_pair:
        pairs += [pair for pair in summary.comparisons if summary.leader not in (pair.a, pair.b)]
    pairs += [arm.against_baseline for arm in summary.arms if arm.against_baseline]
    rows, scale = [], summary.scale()
    for pair in pairs:
        b, a = names[pair.b], names[pair.a]
        needed = f"{pair.cases_needed:,}" if pair.cases_needed else ""
        cells = [*fmt.change(pair, scale), pair.verdict, f"{pair.cases:,}", needed]
        values = {"b_name": b.text, "a_name": a.text, "": pair}
        rows.append(ReportRow([b, a], cells, values, _change(pair), tone=pair.verdict))
    metric, interval = _score_headers(summary)
    lower = "" if scale.higher_is_better else ", so a negative one is better"
    note = (
        f"{'Points of' if scale.percent else 'Differences in'} {metric}, the first arm minus the"
        f" second{lower}. The verdict follows the"
        " Holm-adjusted p; each interval is for its pair alone. Undecided does not mean equal."
    )
    if methods := "; ".join(dict.fromkeys(pair.method for pair in pairs if pair.method)):
        note += f" Method: {methods}."
    if not every_pair:
        note += " Only the leader's pairs are listed; `kurabe report --table differences` has all."
    if summary.race and summary.race.drops:
        note += " A race guards only its best arm, so a dropped arm can still read undecided."
    headers = ["difference", interval, "adjusted p", "verdict", "cases", "cases to decide"]
    return ReportTable("Paired differences", "arms", headers, rows, note, "vs", True, scale.percent)


def _metrics(summary: Summary) -> ReportTable:
    rows = [
        _score_row(
            fmt.metric_title(key),
            name,
            values | {"metric": key, "score": arm.metrics[key]},
            summary.scale(key),
        )
        for key in summary.metric_names
        for name, arm, values in _arms(summary)
        if key in arm.metrics and key != summary.metric
    ]
    headers = ["score", _interval_title(summary), "cases"]
    percent = all(summary.scale(row.values["metric"]).percent for row in rows)
    # Rates cannot share an axis with other units.
    rows = [
        row
        if summary.scale(row.values["metric"]).percent == percent
        else replace(row, interval=None)
        for row in rows
    ]
    return ReportTable("Other metrics", "metric", headers, rows, percent=percent)


def _tags(summary: Summary) -> ReportTable:
    rows = [
        _score_row(f"{tag.axis}: {tag.value}", name, values | asdict(tag), summary.scale())
        for name, arm, values in _arms(summary)
        for tag in arm.tags
    ]
    rows.sort(key=lambda row: row.names[0].text)
    headers = [*_score_headers(summary), "cases"]
    return ReportTable("Scores by tag", "tag", headers, rows, percent=summary.scale().percent)


def _latency(summary: Summary) -> ReportTable:
    rows = [
        ReportRow([name], [*map(fmt.duration, (took.p50, took.p95))], values | {"": took})
        for name, arm, values in _arms(summary)
        if (took := arm.latency)
    ]
    note = "An attempt's model calls and tools, added up, as timed when each was really made."
    return ReportTable("Latency", "arm", ["p50", "p95"], rows, note)


def _score_row(subject: str, arm: RowName, values: dict[str, Any], scale: Scale) -> ReportRow:
    score: Estimate = values["score"]
    cells = [*fmt.estimate(score, scale), f"{score.cases:,}"]
    return ReportRow([RowName(subject), arm], cells, values, _interval(score))


def _labels(summary: Summary) -> ReportTable:
    rows = [
        ReportRow(
            [RowName(x.label), name],
            [*fmt.estimate(x.f1), fmt.score(x.precision), fmt.score(x.recall), f"{x.cases:,}"],
            values | {"": x},
            _interval(x.f1),
        )
        for name, arm, values in _arms(summary)
        for x in arm.labels
    ]
    rows.sort(key=lambda row: row.names[0].text)
    headers = ["F1", _interval_title(summary), "precision", "recall", "cases"]
    return ReportTable("Scores by label", "label", headers, rows)


def _confidence(summary: Summary) -> ReportTable:
    rows = []
    for name, arm, values in _arms(summary):
        for each in arm.confidence:
            measures = (each.correlation, each.auroc, each.brier, each.calibration_error)
            cells = [f"{each.answers:,}", hundredths(each.mean), hundredths(each.accuracy)]
            cells += ("-" if measure is None else f"{measure:.2f}" for measure in measures)
            names = [name, RowName(each.source)]
            rows.append(ReportRow(names, cells, values | {"": each}, note=each.note))
    headers = ["answers", "mean confidence", "mean score", "correlation", "AUROC", "Brier"]
    note = "Over the answers that gave a confidence."
    return ReportTable("Confidence", "arm", [*headers, "calibration error"], rows, note)


def _noise(summary: Summary) -> ReportTable:
    rows, scale = [], summary.scale()
    for effect in summary.noise:
        name = RowName(summary.arms[effect.arm].name, effect.arm)
        score, kept = effect.score, effect.format_rate
        cells = [*fmt.change(score, scale), score.verdict]
        cells += [*fmt.change(kept)[:2], kept.verdict] if kept else ["", "", ""]
        values = {"name": name.text, "": effect}
        rows.append(ReportRow([name], cells, values, _change(score), tone=score.verdict))
    metric, interval = _score_headers(summary)
    headers = [metric, interval, "adjusted p", "verdict", "format rate", interval, "verdict"]
    loss = "negative" if scale.higher_is_better else f"a rise in {metric}"
    note = f"The change from the clean input{', in points' * scale.percent}, so a loss is {loss}."
    return ReportTable("Loss under noise", "arm", headers, rows, note, "/", True, scale.percent)


def _fallbacks(summary: Summary) -> ReportTable:
    rows = []
    for name, arm, values in _arms(summary):
        for part in arm.parts:
            before = "" if part.replaced is None else hundredths(part.replaced)
            cells = [*fmt.estimate(part.score), percent(part.share), percent(part.answered), before]
            note = "" if part.fallback == arm.strategy else f"in {part.fallback}"
            names = [name, RowName(part.strategy)]
            rows.append(ReportRow(names, cells, values | {"": part}, _interval(part.score), note))
    headers = ["score", _interval_title(summary), "ran", "answered", "the part before"]
    note = (
        "Each part is scored on the cases where it ran, and so is the part before it."
        " A part that is not listed never ran."
    )
    return ReportTable("Fallbacks", "arm / part", headers, rows, note)


def _arms(summary: Summary) -> Iterator[tuple[RowName, ArmSummary, dict[str, Any]]]:
    """Each arm, with its row's name and the values that its rows start with."""
    for index, arm in enumerate(summary.arms):
        yield RowName(arm.name, index), arm, {"arm": index, "name": arm.name}


def _score_headers(summary: Summary) -> tuple[str, str]:
    return fmt.metric_title(summary.metric), _interval_title(summary)


def _interval_title(summary: Summary) -> str:
    return "anytime 95% interval" if summary.anytime_valid else "95% interval"


def _interval(score: Estimate | None) -> Interval | None:
    return Interval(score.value, score.low, score.high) if score else None


def _change(pair: Comparison) -> Interval | None:
    return None if pair.difference is None else Interval(pair.difference, pair.low, pair.high)
