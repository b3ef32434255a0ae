"""The HTML pages of a run and of a diff, as files or as the viewer serves them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from kurabe.analysis.diff import Diff
from kurabe.analysis.gate import GateResult
from kurabe.analysis.summary import Summary
from kurabe.analysis.wording import arm_names
from kurabe.core.case import Case
from kurabe.core.files import write_text
from kurabe.core.outcome import STATUSES
from kurabe.core.run import RunInfo
from kurabe.core.table import ConfusionMatrix
from kurabe.core.text import counted
from kurabe.report import diff_text as words
from kurabe.report.case import state_of
from kurabe.report.formatting import shown
from kurabe.report.grid import cell_mark, pack_cases, tag_mark
from kurabe.report.rendering import render, render_page
from kurabe.report.tables import matrices_of, pivot, tables_of
from kurabe.report.word_diff import word_diff
from kurabe.store import browse
from kurabe.store.store import Store
from kurabe.tasks.registry import display_of

_SCRIPTS = ("sources.js", "sheet.js", "grid.js", "run.js")
_MOST_DRAWN_LABELS = 24
_MOST_LISTED_CONFUSIONS = 30
_MOST_CHANGES = 1000
_MOST_CHARS = 4000


def notebook_html(summary: Summary, gate: GateResult | None = None) -> str:
    """The gate's decision, the verdict and the main tables, with no script or colours."""
    decision = words.gate_sentence(gate) if gate else ""
    return render(
        "notebook.html", summary=summary, tables=tables_of(summary, every_pair=False), gate=decision
    )


def report_page(store: Store, info: RunInfo, summary: Summary) -> str:
    """A page that opens offline."""
    return _run_page(info, summary, {}, packed=pack_cases(store, info, summary), served=False)


def served_page(info: RunInfo, summary: Summary, revision: str, eval_sets: Sequence[Path]) -> str:
    """A page that asks the viewer for its cases, and for news if the run is unfinished."""
    settings = {
        "address": f"/runs/{info.id}",
        "revision": revision,
        "following": info.state != "complete",
        "evalSets": [shown(str(path)) for path in eval_sets],
    }
    return _run_page(info, summary, settings, packed=None, served=True)


def data_name(info: RunInfo) -> str:
    return ", ".join(name if name.startswith("hf:") else Path(name).name for name in info.data)


def _run_page(info: RunInfo, summary: Summary, settings: dict[str, Any], **values: Any) -> str:
    from kurabe.report.charts import inline_chart, plots_of  # matplotlib is slow to import.

    tables, plots = tables_of(summary, every_pair=False), plots_of(summary)
    tags = pivot(tables["tags"], "axis", "value") if "tags" in tables else {}
    return render_page(
        "run.html",
        _SCRIPTS,
        info=info,
        summary=summary,
        data=data_name(info),
        done=sum(sum(arm.counts.values()) for arm in summary.arms),
        tables=tables,
        plots={name: (plot, inline_chart(name, plot)) for name, plot in plots.items()},
        matrices=list(_matrices(summary)),
        cell_mark=cell_mark,
        tags={tag_mark(*tag): rows for tag, rows in tags.items()},
        statuses=STATUSES[1:],
        settings=settings
        | {"arms": [shown(arm.name) for arm in summary.arms], "repeats": summary.repeats},
        **values,
    )


def _matrices(summary: Summary) -> Iterator[tuple[ConfusionMatrix, list[tuple[int, int]]]]:
    """The matrices to show. One too large to draw has its commonest mistakes, as (row, column)."""
    for matrix in matrices_of(summary):
        counts = {(y, x): n for y, row in enumerate(matrix.counts) for x, n in enumerate(row) if n}
        if counts and len(matrix.labels) <= _MOST_DRAWN_LABELS:
            yield matrix, []
        elif mistakes := [(y, x) for (y, x), _ in Counter(counts).most_common() if x != y]:
            yield matrix, mistakes[:_MOST_LISTED_CONFUSIONS]


def write_diff_page(
    diff: Diff, path: str | Path, store: str | Path | None = None, gaps: Sequence[str] = ()
) -> None:
    """Write a page that opens offline, with old and new replies side by side."""
    write_text(Path(path), diff_page(diff, store, gaps))


def diff_page(
    diff: Diff,
    store: str | Path | None,
    gaps: Sequence[str],
    *,
    start: int = 0,
    address: str | None = None,
) -> str:
    """The page. `gaps` are the gate's, and a page that is served has an `address`."""
    changes = diff.changes[start : start + _MOST_CHANGES]
    sides = list(_sides(diff, store, {change.id for change in changes}))
    return render_page(
        "diff.html",
        ["sheet.js", "diff.js"],
        served=address is not None,
        address=address,
        diff=diff,
        gaps=gaps,
        changes=changes,
        kinds=Counter(change.kind for change in changes),
        inputs={id_: case.fields for side in sides for id_, case in side.cases.items()},
        sides=sides if address else [],
        answer_text=display_of(diff.task).answer_text,
        start=start,
        step=_MOST_CHANGES,
        words=words,
        state_of=state_of,
        cut=_cut,
        highlighted=word_diff,
    )


class _Side(NamedTuple):
    """A side of a diff that is a stored run, with those of its cases that changed."""

    run: str
    arms: list[str]
    repeats: int
    cases: dict[str, Case]


def _sides(diff: Diff, folder: str | Path | None, ids: set[str]) -> Iterator[_Side]:
    names = [side for side in (diff.old, diff.new) if side.startswith("run ")]
    runs = {f"run {info.id}": info for info in Store.runs_in(folder)} if names else {}
    for info in filter(None, map(runs.get, names)):
        with Store(folder) as store:
            cases = {case.id: case for case in browse.cases_named(store, info.data_hash, ids)}
        yield _Side(info.id, list(map(shown, arm_names(info.arms)[0])), info.repeats, cases)


def _cut(text: str) -> str:
    """Both ends of a long text: the answer is often last."""
    if (more := len(text) - _MOST_CHARS) <= 0:
        return text
    half = _MOST_CHARS // 2
    return f"{text[:half]}\n[{counted(more, 'character')} left out]\n{text[-half:]}"
