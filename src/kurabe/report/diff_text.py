"""The sentences and the table in which every report states a diff and a gate."""

from kurabe.analysis.diff import KINDS, ArmDiff, Diff, Group, Kind
from kurabe.analysis.gate import GateResult
from kurabe.analysis.results import CaseResult
from kurabe.analysis.wording import listing
from kurabe.core.scale import FRACTION
from kurabe.core.table import Interval, ReportRow, ReportTable, RowName
from kurabe.core.text import counted
from kurabe.report.formatting import p_value

HEADINGS: dict[Kind, str] = {
    "broken": "Broken",
    "worse": "Worse",
    "fixed": "Fixed",
    "better": "Better",
    "error": "Errors (no result)",
    "edited": "Edited (not compared)",
    "added": "Added (not compared)",
    "removed": "Removed (not compared)",
}
_MOST_FALLS = 5
_MOST_IDS = 12


def gate_sentence(result: GateResult) -> str:
    """Whether the gate passed, and if not why; "" when there was nothing to decide."""
    if result.incomplete:
        return " ".join(["Incomplete:", *result.gaps, *result.reasons])
    if not result.passed:
        return " ".join(["Gate failed:", *result.reasons])
    if not result.gated:
        return ""
    if (diff := result.diff) and (diff.edited or diff.added or diff.removed or diff.not_run):
        fewest = min(arm.comparison.cases for arm in diff.arms)
        return f"Gate passed, with {counted(fewest, 'case')} compared and the rest not."
    return "Gate passed."


def headline(diff: Diff) -> str:
    """How many cases broke and how many were fixed."""
    failing = f" {counted(len(diff.failing), 'edited or new case')} failed." * bool(diff.failing)
    if not any(arm.comparison.cases for arm in diff.arms):
        return f"No case could be compared.{failing}"
    broken = counted(len(diff.broken), "case") if diff.broken else "No case"
    fixed = f"{len(diff.fixed):,}" if diff.fixed else "none"
    sentence = f"{broken} broke, and {fixed} {'were' if len(diff.fixed) > 1 else 'was'} fixed."
    if diff.unpaired:
        arms = f"In the {counted(len(diff.arms), 'arm')} compared"
        sentence = f"{arms}, {sentence[0].lower()}{sentence[1:]}"
        sentence += f" {counted(diff.unpaired, 'arm')} had no partner."
    if apart := len({*diff.edited, *diff.errors}):
        sentence += f" {counted(apart, 'case')} could not be compared."
    return sentence + failing


def falls(diff: Diff) -> list[str]:
    """A sentence for each tag that fell most surely, and one for new failures, with their ids."""
    fallen = [group for group in diff.groups if diff.scale.gain(group.difference) < 0]
    sentences = [
        f"{_group_name(diff, group)} {diff.worsened} from "
        f"{' to '.join(_scores(diff, group, group.cases))}: "
        + listing([*group.broken, *group.worse], _MOST_IDS)
        for group in fallen[:_MOST_FALLS]
    ]
    if len(fallen) > _MOST_FALLS:
        sentences.append(f"{counted(len(fallen) - _MOST_FALLS, 'other tag')} {diff.worsened} too.")
    if not fallen and diff.broken:
        sentences.append(f"Broken: {listing(diff.broken, _MOST_IDS)}")
    if diff.failing:
        sentences.append(f"Edited or new, and failing: {listing(diff.failing, _MOST_IDS)}")
    return sentences


def totals(diff: Diff) -> list[str]:
    """How each arm's score moved, and then how many cases changed in each way."""
    lists = {
        "broken": diff.broken,
        "fixed": diff.fixed,
        "worse": diff.worse,
        "better": diff.better,
        "added": diff.added,
        "removed": diff.removed,
        "edited": diff.edited,
        "renamed": [*diff.renamed],
        "not run": diff.not_run,
        "with errors": diff.errors,
    }
    shown = [f"{len(ids):,} {k}" for k, ids in lists.items() if ids or k in ("broken", "fixed")]
    return [*(_total(diff, arm) for arm in diff.arms), f"Cases: {', '.join(shown)}."]


def arm_suffix(diff: Diff, arm: int) -> str:
    """The arm's name in brackets, if there are several arms."""
    return f" ({diff.arms[arm].new_name})" if len(diff.arms) > 1 else ""


def tag_table(diff: Diff, most: int | None = None) -> ReportTable:
    """The change in each tag, or in the first `most`. It has no rows if no case changed."""
    groups = diff.groups if diff.broken or diff.fixed or diff.worse or diff.better else []
    signed = diff.scale.signed
    rows = [
        ReportRow(
            [RowName(_group_name(diff, group))],
            [
                *(signed(group.difference), f"{signed(group.low)} to {signed(group.high)}"),
                *(*_scores(diff, group, group.cases), p_value(group.p_adjusted), group.verdict),
            ],
            interval=Interval(group.difference, group.low, group.high),
            tone=group.verdict,
        )
        for group in groups[:most]
    ]
    headers = ["change", "95% interval", "old", "new", "adjusted p", "verdict"]
    unit = "points" if diff.scale.percent else diff.metric
    note = f"In {unit}, new minus old. Tags that {diff.worsened} come first."
    if len(rows) < len(groups):
        note += f" `kurabe diff --json` has all {len(groups):,}."
    return ReportTable(
        "By tag", "tag", headers, rows, note, signed=True, percent=diff.scale.percent
    )


def result_text(result: CaseResult) -> str:
    """How a case did, as "passed", "scored 0.40" or "passed 2 of 3"."""
    if result.score is None:
        return "error"
    if result.repeats > 1:
        return f"passed {result.passes} of {result.repeats}"
    return {0.0: "failed", 1.0: "passed"}.get(result.score, f"scored {result.score:.2f}")


def _total(diff: Diff, arm: ArmDiff) -> str:
    label = f"Total {diff.metric}" if diff.metric else "Total"
    label += f" for {arm.new_name}" * (len(diff.arms) > 1)
    test, signed = arm.comparison, diff.scale.signed
    if test.difference is None:
        return f"{label}: no case could be compared."
    old, new = _scores(diff, arm, test.cases)
    changed = any(c.kind in KINDS[:4] and diff.arms[c.arm] is arm for c in diff.changes)
    if not (changed or test.difference):
        return f"{label}: {new}, with no compared case changed."
    span = f"95% interval {signed(test.low)} to {signed(test.high)}, p = {test.p_adjusted:.2g}"
    verdict = "A change of this size could be chance."
    if test.verdict != "undecided":
        verdict = f"The {'rise' if test.difference > 0 else 'fall'} is significant"
        verdict += "." if diff.scale.higher_is_better else ", and lower is better."
    gap = signed(test.difference) + " points" * diff.scale.percent
    verdict = verdict if test.difference else "Gains and losses cancel out."
    return f"{label}: {old} to {new}, {gap} ({span}). {verdict}"


def _scores(diff: Diff, both: ArmDiff | Group, cases: int) -> tuple[str, str]:
    """The old and new scores: as counts if each case scored 0 or 1, else as they are written."""
    old, new = both.old or 0.0, both.new or 0.0
    off = max(abs(old * cases - both.old_passed), abs(new * cases - both.new_passed))
    if off < 1e-6 and diff.scale == FRACTION:
        return f"{both.old_passed}/{cases}", f"{both.new_passed}/{cases}"
    return diff.scale.amount(old), diff.scale.amount(new)


def _group_name(diff: Diff, group: Group) -> str:
    return f"{group.axis}={group.value}{arm_suffix(diff, group.arm)}"
