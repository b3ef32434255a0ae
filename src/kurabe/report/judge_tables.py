"""The tables of what a judge said, and of how people's labels bear it out."""

from kurabe.analysis.summary import Dispute, Estimate, JudgeSummary, Summary
from kurabe.analysis.wording import percent
from kurabe.core.judgement import Judgement
from kurabe.core.table import Interval, ReportRow, ReportTable, RowName
from kurabe.core.text import counted
from kurabe.report import formatting as fmt

_INTERVAL = "95% interval"


def judge_tables(summary: Summary) -> dict[str, ReportTable]:
    """Each by the name that `--table` takes. Some may have no rows."""
    tables = {"grades": _grades(summary), "pairwise": _pairwise(summary)}
    if judge := summary.judge:
        tables["corrected"] = _corrected(summary, judge)
        tables["corrected-differences"] = _differences(summary, judge)
        tables["disputed"] = _disputed(summary, judge)
    return tables


def agreement(judge: JudgeSummary) -> str:
    """How far the judge agrees with people, as a sentence."""
    kappa = "undefined, as neither score varies" if judge.kappa is None else f"{judge.kappa:.2f}"
    labels = counted(judge.labels, "human label")
    return f"The judge agrees with {percent(judge.agreement)} of {labels}; kappa is {kappa}."


def _grades(summary: Summary) -> ReportTable:
    rows = []
    for each in summary.grades:
        mean, (low, high) = each.mean, each.scale
        span = "" if mean.low is None else f"{mean.low:.2f}–{mean.high:.2f}"
        names = [RowName(each.check), _name(summary, each.arm)]
        cells = [f"{mean.value:.2f}", span, f"{low} to {high}", f"{mean.cases:,}"]
        values = {"check": each.check, "arm": each.arm, "name": names[1].text, "mean": mean}
        rows.append(ReportRow(names, cells, values))
    note = "The lowest grade scores 0, as does no reply, and the highest 100."
    return ReportTable("Mean grades", "check", ["grade", _INTERVAL, "scale", "cases"], rows, note)


def _pairwise(summary: Summary) -> ReportTable:
    rows = []
    for each in summary.pairwise:
        pair, name = each.comparison, _name(summary, each.arm)
        cells = [
            *fmt.estimate(each.win_rate),
            *(f"{n:,}" for n in (each.wins, each.ties, each.losses)),
        ]
        changed = "-" if each.order_changed is None else percent(each.order_changed)
        cells += [fmt.p_value(pair.p_adjusted), pair.verdict, changed]
        values = {"name": name.text, "": each}
        rows.append(ReportRow([name], cells, values, _interval(each.win_rate), tone=pair.verdict))
    headers = ["win rate", _INTERVAL, "wins", "ties", "losses", "adjusted p", "verdict"]
    note = (
        "Each pair was judged in both orders, and is a tie where the order changed the verdict."
        " A tie is half a win, and the test is of wins against losses."
    )
    title = f"Pairwise, against {summary.arms[0].name}"
    return ReportTable(title, "arm", [*headers, "order changed"], rows, note)


def _corrected(summary: Summary, judge: JudgeSummary) -> ReportTable:
    def alone(found: Estimate | None) -> str:
        score, span = fmt.estimate(found)
        return f"{score} ({span})" if span else score

    rows = [
        ReportRow(
            [_name(summary, each.arm)],
            [
                *fmt.estimate(each.corrected),
                alone(each.by_judge),
                alone(each.by_labels),
                f"{each.labels:,}",
            ],
            {"name": summary.arms[each.arm].name, "": each},
            _interval(each.corrected),
        )
        for each in judge.scores
    ]
    headers = ["corrected", _INTERVAL, "judge alone", "labels alone", "labels"]
    note = (
        "What people would give every reply, estimated from both by prediction-powered inference."
    )
    return ReportTable(
        "Corrected by human labels", "arm", headers, rows, f"{agreement(judge)} {note}"
    )


def _differences(summary: Summary, judge: JudgeSummary) -> ReportTable:
    rows = []
    for pair in judge.differences:
        b, a = _name(summary, pair.b), _name(summary, pair.a)
        values = {"b_name": b.text, "a_name": a.text, "": pair}
        interval = Interval(pair.difference or 0.0, pair.low, pair.high)
        cells = [*fmt.change(pair), pair.verdict]
        rows.append(ReportRow([b, a], cells, values, interval, tone=pair.verdict))
    headers = ["difference", _INTERVAL, "adjusted p", "verdict"]
    return ReportTable("Corrected differences", "arms", headers, rows, joiner="vs", signed=True)


def _disputed(summary: Summary, judge: JudgeSummary) -> ReportTable:
    def said(dispute: Dispute, score: float) -> str:
        if dispute.scale:
            return f"{Judgement('', score, scale=dispute.scale).grade(score):.3g}"
        return words.get(score, f"{score:.2f}")

    words = {0.0: "loss", 0.5: "tie", 1.0: "win"} if judge.pairwise else {0.0: "fail", 1.0: "pass"}
    rows = [
        ReportRow(
            [RowName(each.id), *[_name(summary, each.arm)] * (len(summary.arms) > 1)],
            [said(each, each.judge), said(each, each.human)],
            {"": each},
            note=each.reason,
        )
        for each in judge.disputed
    ]
    note = f"Under each is the judge's reason. `kurabe show {summary.run} CASE` has the whole case."
    return ReportTable("Cases in dispute", "case", ["judge", "person"], rows, note)


def _name(summary: Summary, arm: int) -> RowName:
    return RowName(summary.arms[arm].name, arm)


def _interval(score: Estimate) -> Interval:
    return Interval(score.value, score.low, score.high)
