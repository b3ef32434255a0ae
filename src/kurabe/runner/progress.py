"""Showing a run's progress on standard error."""

import sys
import time
import warnings
from typing import TYPE_CHECKING

from kurabe.analysis.wording import arm_names
from kurabe.core.run import RunInfo
from kurabe.core.text import inert

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

    from kurabe.core.race import Standing
    from kurabe.stats.race import Race

_SECONDS_BETWEEN_LINES = 30
_SECONDS_BETWEEN_STANDINGS = 0.2


class Progress:
    """Is told how a run goes, and shows nothing."""

    def say(self, text: str) -> None:
        """Something that the user should know now."""

    def warn(self, text: str) -> None:
        """Something that the user must hear of, even if they asked for no progress."""
        warnings.warn(text, stacklevel=2)

    def start(self, total: int, done: int, info: RunInfo | None = None) -> None:
        """Work begins on `total` records, of which `done` were stored before."""

    def advance(self, status: str) -> None:
        """One more record is finished."""

    def race(self, race: "Race") -> None:
        """A race has taken in one more case."""

    def stop(self) -> None:
        """Work has ended, however it did."""


class ProgressBar(Progress):
    """A live bar on a terminal; elsewhere, such as a CI log, a line now and then."""

    def __init__(self) -> None:
        self._live: Live | None = None
        self._names: list[str] = []
        self._standings: list[Standing] = []
        self._total = self._done = self._stored = self._errors = 0
        self._started = self._shown = 0.0

    def say(self, text: str) -> None:
        print(inert(text), file=sys.stderr)

    warn = say

    def start(self, total: int, done: int, info: RunInfo | None = None) -> None:
        from rich.console import Console
        from rich.live import Live

        self._total += total
        self._done += done
        self._stored += done
        if self._started:  # Another run of a suite has joined.
            return
        self._started = self._shown = time.monotonic()
        if info:
            self._names = arm_names(info.arms)[0]
        # A person who plays the model or the world needs the terminal to themselves.
        human = info and "human" in (info.experiment.get("env"), *(a.model for a in info.arms))
        console = Console(stderr=True)
        if (console.is_terminal or console.is_jupyter) and not human:
            self._live = Live(console=console, get_renderable=self._picture, transient=True)
            self._live.start()

    def advance(self, status: str) -> None:
        self._done += 1
        self._errors += status == "error"
        if not self._live and self._due(_SECONDS_BETWEEN_LINES):
            self.say(self._counts())

    def race(self, race: "Race") -> None:
        if self._due(_SECONDS_BETWEEN_STANDINGS if self._live else _SECONDS_BETWEEN_LINES):
            self._standings = race.standings()
            if not self._live:
                self.say("; ".join(" ".join(self._standing(each)) for each in self._standings))

    def stop(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None

    def _due(self, seconds: float) -> bool:
        if due := time.monotonic() - self._shown >= seconds:
            self._shown = time.monotonic()
        return due

    def _counts(self) -> str:
        text = f"{self._done:,} of {self._total:,}"
        if self._errors:
            text += f", {self._errors:,} errors"
        if (made := self._done - self._stored) >= 10:
            left = (time.monotonic() - self._started) * (self._total - self._done) / made
            text += (
                f", about {left / 60:.0f} min left" if left > 90 else f", about {left:.0f} s left"
            )
        return text

    def _standing(self, standing: "Standing") -> tuple[str, ...]:
        score = "-" if standing.score is None else f"{standing.score:.1%}"
        state = "" if standing.alive else "dropped"
        return self._names[standing.arm], score, f"on {standing.cases:,} cases", state

    def _picture(self) -> "RenderableType":
        from rich.progress_bar import ProgressBar as Bar
        from rich.table import Table
        from rich.text import Text

        table = Table.grid(padding=(0, 2))
        for standing in self._standings:
            cells = (Text(inert(cell)) for cell in self._standing(standing))
            table.add_row(*cells, style=None if standing.alive else "dim")
        if not self._standings:
            table.add_row(Bar(self._total, self._done, width=30), Text(self._counts()))
        return table


class PartProgress(Progress):
    """One run's share of a suite's progress."""

    def __init__(self, whole: Progress, name: str) -> None:
        self._whole, self._name = whole, name

    def say(self, text: str) -> None:
        self._whole.say(f"{self._name}: {text}")

    def start(self, total: int, done: int, info: RunInfo | None = None) -> None:
        self._whole.start(total, done, info)

    def advance(self, status: str) -> None:
        self._whole.advance(status)

    def race(self, race: "Race") -> None:
        for _ in race.alive:
            self._whole.advance("answered")
