"""Printing a gate's decision and its diff, regressions first."""

from rich.console import Console

from kurabe.analysis.diff import Change, Diff
from kurabe.analysis.gate import GateResult
from kurabe.analysis.results import CaseResult
from kurabe.analysis.wording import listing
from kurabe.report import diff_text as words
from kurabe.report.formatting import brief
from kurabe.report.terminal.layout import heading, print_table, say

_MOST_CASES = {"broken": 20, "worse": 10, "fixed": 10, "better": 5, "error": 5}
_MOST_FAILING = 10
_MOST_TAGS = 30
_REPLY_CHARS = 300


def print_gate(result: GateResult, console: Console) -> None:
    """Show the decision, the tags that fell and their cases, and then the rest of the diff."""
    if sentence := words.gate_sentence(result):
        say(console, sentence, "bold red" if result.exit_code else "bold green", hang=2)
    if (diff := result.diff) is None:
        return
    for fall in words.falls(diff):
        say(console, fall, "red", hang=2)
    for total in words.totals(diff):
        say(console, total, hang=2)
    say(console, f"Old: {diff.old}. New: {diff.new}.", "dim")
    for note in diff.notes:
        say(console, f"! {note}", "yellow", hang=2)
    _print_changes(diff, console)
    print_table(console, words.tag_table(diff, _MOST_TAGS))


def _print_changes(diff: Diff, console: Console) -> None:
    for kind, title in words.HEADINGS.items():
        if not (changes := [change for change in diff.changes if change.kind == kind]):
            continue
        heading(console, title)
        failing = sum(bool(change.new and change.new.failed) for change in changes)
        most = _MOST_CASES.get(kind, min(failing, _MOST_FAILING))
        for change in changes[:most]:
            say(console, change.id + words.arm_suffix(diff, change.arm), "bold", indent=2)
            _print_side("old", change.old, console)
            _print_side("new", change.new, console)
        if rest := [_label(diff, change) for change in changes[most:]]:
            more = ". `kurabe diff --json` has all." if len(rest) > 20 else ""
            say(console, f"{'Also ' if most else ''}{listing(rest, 20)}{more}", indent=2)


def _label(diff: Diff, change: Change) -> str:
    now = f" ({words.result_text(change.new)})" if change.new else ""
    return change.id + words.arm_suffix(diff, change.arm) + now


def _print_side(side: str, result: CaseResult | None, console: Console) -> None:
    if result is None:
        return
    reply = brief(result.output, _REPLY_CHARS) or "(no reply)"
    say(console, f"{side}, {words.result_text(result)}: {reply}", indent=4, hang=2)
    for failure in result.failures:
        say(console, f"- {failure}", "dim", indent=6, hang=2)
