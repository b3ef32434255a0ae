"""The list of stored runs."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from rich.console import Console

from kurabe.core.run import RunInfo
from kurabe.core.table import ReportRow, ReportTable, RowName
from kurabe.core.text import shorten
from kurabe.report.terminal.layout import print_table, say


def run_listing(info: RunInfo) -> dict[str, Any]:
    """What `kurabe runs --json` says of a run."""
    listed = ("created", "state", "task", "cases", "data", "arms", "command")
    return {"run": info.id, **{name: getattr(info, name) for name in listed}}


def print_runs(runs: Sequence[RunInfo], console: Console) -> None:
    if not runs:
        say(console, "There are no runs yet. `kurabe init` writes an experiment to start with.")
        return
    rows = [ReportRow([RowName(info.id)], _cells(info)) for info in runs]
    headers = ["started", "task", "data", "cases", "arms", "state"]
    print_table(console, ReportTable("", "run", headers, rows))


def _cells(info: RunInfo) -> list[str]:
    started = datetime.fromisoformat(info.created).astimezone().strftime("%Y-%m-%d %H:%M")
    data = shorten(", ".join(Path(path).name for path in info.data), 18)
    # A run that was killed could not say so, and looks the same as one still going.
    state = "unfinished" if info.state == "running" else info.state
    return [started, info.task, data, f"{info.cases:,}", str(len(info.arms)), state]
