"""Numbers and text as reports write them. "?" is unknown; a blank or "-" does not apply."""

from collections.abc import Iterable, Sequence
from math import floor, log10
from typing import Any

from kurabe.analysis.summary import Comparison, Cost, Estimate, Summary
from kurabe.analysis.wording import drawn, listing
from kurabe.core.scale import FRACTION, Scale
from kurabe.core.text import as_text, counted, encodable, excerpt, inert

VOTES_NOTE = "A plain majority of the first samples; a tie scores its average."
_METRIC_TITLES = {
    "f1": "F1",
    **{
        f"{name.lower()}_{kind}": f"{kind} {name}"
        for name in ("precision", "recall", "F1")
        for kind in ("macro", "micro", "entity", "aligned")
    },
    "f1_samples": "sample F1",
    "format_rate": "format rate",
    "made_up_rate": "made up rate",
    "needless_refusal_rate": "needless refusal rate",
}


def shown(value: Any) -> str:
    """Any value as text that is safe to show: control characters are spelt out."""
    return inert(encodable(as_text(value)))


def one_line(text: str) -> str:
    """Safe text, with each run of white space made one space."""
    return " ".join(shown(text).split())


def brief(text: str, limit: int) -> str:
    """The start of a text, safe and on one line."""
    return shown(excerpt(text, limit))


def metric_title(metric: str) -> str:
    """A metric's heading. A plugin's or a check's metric keeps its name exactly."""
    return _METRIC_TITLES.get(metric, metric)


def about(summary: Summary) -> list[str]:
    """A run's task, its size, and what its arms share."""
    repeats = f" × {summary.repeats} repeats" if summary.repeats > 1 else ""
    facts = [summary.task, drawn(summary) + repeats, summary.shared]
    return list(filter(None, facts))


def units(scales: Iterable[Scale]) -> str:
    """The start of a note on the units of a table's scores."""
    percent = {scale.percent for scale in scales}
    if False not in percent:
        return "Out of 100"
    return (
        "Rates are out of 100, and others in their own units"
        if True in percent
        else "In the metric's own units"
    )


def lower_is_better(names: Sequence[str]) -> list[str]:
    """A sentence that says so of some metrics, if there are any."""
    return [f"Lower is better for {listing(names)}."] if names else []


def score(found: Estimate | None, scale: Scale = FRACTION) -> str:
    """A score, out of 100 if it is a fraction."""
    return scale.figure(found.value) if found else "-"


def estimate(found: Estimate | None, scale: Scale = FRACTION) -> list[str]:
    """A score and its interval."""
    if found is None or found.low is None or found.high is None:
        return [score(found, scale), ""]
    low, high = scale.figure(found.low), scale.figure(found.high)
    high = high.replace("100.0", "100") if scale.percent else high
    return [score(found, scale), f"{low} to {high}" if scale.low < 0 else f"{low}–{high}"]


def change(pair: Comparison, scale: Scale = FRACTION) -> list[str]:
    """A difference, its interval, and its adjusted p-value."""
    if pair.difference is None:
        return ["-", "", ""]
    span = f"{scale.signed(pair.low)} to {scale.signed(pair.high)}"
    return [scale.signed(pair.difference), span, p_value(pair.p_adjusted)]


def p_value(p: float) -> str:
    """Three decimals, never rounded up to 0.050 from below."""
    return "<0.001" if p < 0.001 else f"{min(p, 0.049) if p < 0.05 else p:.3f}"


def tokens(cost: Cost) -> str:
    """Input and output tokens together."""
    if cost.input_tokens is None or cost.output_tokens is None:
        return "?"
    total = cost.input_tokens + cost.output_tokens
    for size, unit in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if total >= size * 0.9995:
            return f"{total / size:.3g}{unit}"
    return f"{total:.0f}"


def duration(seconds: float | None) -> str:
    """A time in hours, minutes, seconds or milliseconds."""
    if seconds is None:
        return "?"
    for size, unit, least in ((3600, "h", 1.6), (60, "m", 2), (1, "s", 0.9995)):
        if seconds >= size * least:
            return f"{seconds / size:.{1 if seconds < 9.95 * size else 0}f}{unit}"
    return f"{seconds * 1000:.{1 if seconds < 0.00995 else 0}f}ms" if seconds >= 0.001 else "<1ms"


def dollars(amount: float | None) -> str:
    """A price, with at least two significant figures so that a small one is not shown as zero."""
    if amount is None:
        return "?"
    return f"${amount:,.{max(2, 1 - floor(log10(amount)))}f}" if amount > 0 else "$0"


def spending(cost: Cost) -> str:
    """Calls, tokens and dollars as a phrase, leaving out what is unknown."""
    known = [counted(cost.calls, "call")]
    if tokens(cost) != "?":
        known.append(f"{tokens(cost)} tokens")
    if cost.dollars is not None:
        known.append(dollars(cost.dollars))
    return ", ".join(known)


def judge_spending(summary: Summary) -> list[str]:
    """A sentence for each arm that a judge scored."""
    return [
        f"Judging {arm.name} took {spending(arm.judge_spend)}, apart from the table's figures."
        for arm in summary.arms
        if arm.judge_spend
    ]
