"""The former home of `print_summary`'s details."""

from rich.console import Console

from kurabe.analysis.summary import Summary
from kurabe.report.tables import tables_of
from kurabe.report.terminal.summary import _print_details


def print_details(summary: Summary, console: Console) -> None:
    _print_details(summary, tables_of(summary), console)
