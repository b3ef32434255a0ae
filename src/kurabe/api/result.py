"""A run's result, as a program or a notebook meets it."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from kurabe.analysis.rows import ROW_COLUMNS, row_of
from kurabe.analysis.summary import Summary
from kurabe.core.errors import KurabeError
from kurabe.core.files import refuse_to_overwrite
from kurabe.core.run import RunInfo
from kurabe.core.text import as_text, inert
from kurabe.store.store import Store
from kurabe.tasks.registry import display_of

if TYPE_CHECKING:
    from kurabe.analysis.gate import GateResult


class Result:
    """One stored run. Its rows are read from the store when asked for."""

    def __init__(
        self, store: Path, info: RunInfo, summary: Summary, gate: "GateResult | None" = None
    ) -> None:
        self.store = store.resolve()
        self.info = info
        self.summary = summary
        self.gate = gate

    @property
    def id(self) -> str:
        return self.info.id

    @property
    def complete(self) -> bool:
        """False if errors remain, or the run stopped early."""
        return self.info.state == "complete" and not (self.gate and self.gate.incomplete)

    @property
    def passed(self) -> bool:
        """Whether the run is complete and met its gate, if it had one."""
        return self.complete and (self.gate is None or self.gate.passed)

    def to_dict(self) -> dict[str, Any]:
        """The summary, as `--json` prints it."""
        named = {"name": self.info.name} if self.info.name else {}
        gate = {"gate": self.gate} if self.gate else {}
        whole = msgspec.structs.asdict(self.summary) | {"state": self.info.state, **gate, **named}
        return msgspec.json.decode(as_text(whole), type=dict)

    def arms(self, arm: int | str | None = None) -> Sequence[int]:
        """The indices of all the arms, or of the one with this index or name."""
        every = list(enumerate(self.summary.arms))
        if arm is None:
            return range(len(every))
        for names in (
            ((str(i), a.name) for i, a in every),
            ((a.strategy, a.model) for _, a in every),
        ):
            if len(found := [i for i, known in enumerate(names) if str(arm) in known]) == 1:
                return found
        listed = "; ".join(f"{index}: {each.name}" for index, each in every[:12])
        raise KurabeError(f"Run {self.id} has no one arm {arm!r}. It has {listed}.")

    def rows(self, *, arm: int | str | None = None) -> Iterator[dict[str, Any]]:
        """One row for each arm, case and repeat."""
        arms = self.arms(arm)
        with Store(self.store, create=False) as store:
            for position, records in groupby(store.records(self.id), attrgetter("position")):
                fields = store.case_at(self.info.data_hash, position).fields
                yield from (row_of(self.info, r, fields) for r in records if r.arm in arms)

    def _row_columns(self) -> list[str]:
        return list(next(self.rows(), ROW_COLUMNS))  # A grouped run's rows have one more.

    def to_frame(self) -> Any:
        """The rows as a pandas data frame."""
        try:
            import pandas
        except ImportError:
            raise KurabeError("A data frame needs pandas: pip install pandas") from None
        return pandas.DataFrame(self.rows(), columns=self._row_columns())

    def export(self, path: str | Path, *, arm: int | str | None = None) -> None:
        """Write the rows as .jsonl, .csv, .tsv or .parquet, or a tagging arm's as .conllu."""
        refuse_to_overwrite(path, self.info.experiment)
        write = display_of(self.info.task).writer(Path(path))
        if write is None:
            from kurabe.data.output import write_rows

            write_rows(Path(path), self.rows(arm=arm), self._row_columns())
            return
        index, *others = self.arms(arm)
        if others:
            raise KurabeError(f"{path}: it holds one arm's predictions. Choose it with --arm.")
        with Store(self.store, create=False) as store:
            records = (r for r in store.records(self.id) if (r.arm, r.repeat) == (index, 0))
            write(
                Path(path), ((store.case_at(self.info.data_hash, r.position), r) for r in records)
            )

    def save(
        self, path: str | Path, *, arm: int | str | None = None, threshold: float | None = None
    ) -> str:
        """Keep an arm for `predict`, the recommended one unless told, and say which it was."""
        from kurabe.runner.saved import describe_saved, saved_arm, suggested_arm, write_arm

        refuse_to_overwrite(path, self.info.experiment)
        index = suggested_arm(self.summary) if arm is None else self.arms(arm)[0]
        with Store(self.store, create=False) as store:
            saved = saved_arm(store, self.info, self.summary, index, threshold)
        write_arm(saved, Path(path))
        return describe_saved(saved, self.summary, index)

    def report(
        self, path: str | Path, *, chart: str | None = None, table: str | None = None
    ) -> None:
        """Write the HTML page, a table or a chart, by the file's suffix."""
        from kurabe.report.files import write_report

        with Store(self.store, create=False) as store:
            write_report(store, self.info, self.summary, path, chart, table)

    def table(self, format: str = "md") -> str:
        """The table of arms as `md`, `csv` or `tex`."""
        from kurabe.report.files import table_text

        return table_text(self.summary, format)

    def _repr_html_(self) -> str:
        from kurabe.report.pages import notebook_html

        return notebook_html(self.summary, self.gate)

    def __repr__(self) -> str:
        from rich.console import Console

        from kurabe.report.terminal.diff import print_gate
        from kurabe.report.terminal.summary import print_summary

        console = Console(width=80, color_system=None, force_jupyter=False)
        with console.capture() as captured:
            if self.gate:
                print_gate(self.gate, console)
            print_summary(self.summary, console)
        # The command line says these on standard error, as they arise.
        return captured.get() + "".join(f"\n{inert(note)}" for note in self.summary.notes)


def load_result(reference: str, folder: str | PathLike[str] | None) -> Result:
    """A stored run, with the gate's verdict if it had one."""
    from kurabe.runner.summary import stored_summary

    with Store(folder, create=False) as store:
        info, gate = store.run(reference), None
        summary = stored_summary(store, info)
        if stored := store.gate(info.id):
            from kurabe.analysis.gate import GateResult

            gate = store.decode(stored, GateResult, info.id)
        return Result(store.folder, info, summary, gate)
