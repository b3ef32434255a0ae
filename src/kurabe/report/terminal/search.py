"""A search in the terminal: the prompt's diff, and with the details every candidate."""

from collections.abc import Sequence

from rich.console import Console

from kurabe.analysis.summary import Summary
from kurabe.report.search import candidates_table, search_sentences
from kurabe.report.terminal.layout import heading, print_table, say, section

_STYLES = {"+": "green", "-": "red", " ": "dim"}
_CONTEXT = 2


def print_search(summary: Summary, console: Console, *, details: bool) -> None:
    if (log := summary.search) is None:
        return
    section(console, "Search", search_sentences(summary))
    if log.best:
        heading(console, f"From the start to the best found, candidate {log.best}")
        _print_diff(log.diff, console, every=details)
    if details:
        print_table(console, candidates_table(log))


def _print_diff(lines: Sequence[str], console: Console, *, every: bool) -> None:
    changed = [index for index, line in enumerate(lines) if not line.startswith(" ")]
    near = {index + step for index in changed for step in range(-_CONTEXT, _CONTEXT + 1)}
    for index, line in enumerate(lines):
        if every or index in near:
            say(console, line, _STYLES[line[0]], indent=2, hang=2)
        elif index - 1 in near or not index:
            say(console, "...", "dim", indent=4)
