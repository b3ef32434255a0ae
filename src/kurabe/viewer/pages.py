"""What the viewer can show and do, apart from HTTP. Each call opens the store for itself."""

import threading
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from msgspec.structs import replace

from kurabe.analysis.summary import Summary
from kurabe.analysis.wording import arm_names
from kurabe.core.case import Case
from kurabe.core.errors import KurabeError
from kurabe.core.record import Record
from kurabe.core.run import RunInfo
from kurabe.core.text import digest
from kurabe.evalsets.casefile import editing
from kurabe.evalsets.gate import Gate, check, load_results
from kurabe.evalsets.upkeep import add_failure
from kurabe.report.case import CaseSheet, case_sheet, view_case
from kurabe.report.formatting import shown
from kurabe.report.grid import Grid
from kurabe.report.pages import data_name, diff_page, served_page
from kurabe.report.rendering import render_page
from kurabe.runner.summary import sample_of, stored_summary, stored_task
from kurabe.scoring.base import Metric, Ratio
from kurabe.store import browse
from kurabe.store.labels import labels_size, save_label, stored_labels
from kurabe.store.store import Store
from kurabe.tasks.registry import TASKS

_MOST_SNAPSHOTS = 4


class _Snapshot:
    """A run at one revision, with its page, filters and last search cached as they are needed."""

    def __init__(self, info: RunInfo, summary: Summary, revision: str) -> None:
        self.info = info
        self.summary = summary
        self.revision = revision
        self.grid = Grid(summary)
        self.page: str | None = None
        self._marks: dict[int, frozenset[str]] | None = None
        self._last_search: tuple[str, set[int]] = ("", set())

    def matching(self, store: Store, marks: frozenset[str], search: str) -> list[int]:
        """The positions of the cases that have every mark, and hold the text searched for."""
        if marks:
            found = [position for position, has in self._all_marks(store).items() if marks <= has]
        else:
            found = browse.positions(store, self.info.id)
        if search := _as_searched(search.strip()):
            holding = self._holding(store, search)
            found = [position for position in found if position in holding]
        return found

    def _by_case(self, store: Store) -> Iterator[tuple[int, list[Record]]]:
        groups = groupby(store.records(self.info.id), attrgetter("position"))
        return ((position, list(records)) for position, records in groups)

    def _all_marks(self, store: Store) -> dict[int, frozenset[str]]:
        if self._marks is None:
            # Most cases have the same marks as many others, and can share one set.
            shared: dict[frozenset[str], frozenset[str]] = {}
            self._marks = {
                position: shared.setdefault(marks := self.grid.marks(records), marks)
                for position, records in self._by_case(store)
            }
        return self._marks

    def _holding(self, store: Store, search: str) -> set[int]:
        last, found = self._last_search
        if search != last:
            found = set()
            for position, records in self._by_case(store):
                case = store.case_at(self.info.data_hash, position)
                # `fileSource` in sources.js must search the same texts.
                texts = [case.id, *case.fields.values(), *(record.output for record in records)]
                if search in _as_searched("\n".join(map(shown, texts))):
                    found.add(position)
            self._last_search = search, found
        return found


class Pages:
    """The pages of one store. It writes nothing but labels, and the eval sets it was given."""

    def __init__(self, folder: str | Path | None, eval_sets: Sequence[Path] = ()) -> None:
        with Store(folder, create=False) as store:
            self._folder = store.folder.resolve()
        for path in eval_sets:
            with editing(path):  # A file that cannot be edited is refused now, not on a click.
                pass
        self._eval_sets = list(eval_sets)
        self._snapshots: dict[str, _Snapshot] = {}
        self._summarising = threading.Lock()

    def address(self, run: str | None) -> str:
        """The path of a run's page, or of the list of runs."""
        with self._store() as store:
            return f"/runs/{store.run(run).id}" if run else "/"

    def runs(self, problem: str = "") -> str:
        with self._store() as store:
            runs = [(info, data_name(info), arm_names(info.arms)) for info in store.runs()]
            values = {"runs": runs, "verdicts": browse.verdicts(store), "problem": problem}
        return render_page(
            "runs.html", ["runs.js"], served=True, folder=str(self._folder), **values
        )

    def run(self, run: str) -> str:
        with self._store() as store:
            seen = self._snapshot(store, run)
        if seen.page is None:
            seen.page = served_page(seen.info, seen.summary, seen.revision, self._eval_sets)
        return seen.page

    def revision(self, run: str) -> str:
        with self._store() as store:
            return _revision(store, store.run(run).id)

    def rows(
        self, run: str, marks: Sequence[str], search: str, start: int, count: int
    ) -> dict[str, Any]:
        """One page of the grid, and how many cases match in all."""
        with self._store() as store:
            seen = self._snapshot(store, run, latest=False)
            found, info = seen.matching(store, frozenset(marks), search), seen.info
            rows = [
                seen.grid.row(store.case_at(info.data_hash, at), list(store.records(info.id, at)))
                for at in found[start : start + count]
            ]
        return {"total": len(found), "rows": rows}

    def case(self, run: str, position: int) -> CaseSheet:
        with self._store() as store:
            info = store.run(run)
            case = _case_at(store, info, position)
            return case_sheet(view_case(store, info, case, range(len(info.arms))), info.task)

    def add_case(self, run: str, position: int, eval_set: int) -> str:
        """Add a case to the eval set with this index, and return the message to show."""
        if eval_set not in range(len(self._eval_sets)):
            raise KurabeError("Name the eval set when you start: kurabe view --cases FILE")
        path = self._eval_sets[eval_set]
        with self._store() as store:
            info = store.run(run)
            added = add_failure(path, store, info.id, _case_at(store, info, position).id)
        if added.drafts:
            said = [f"Added to {path} as the draft {added.drafts[0]}.", *added.notes]
            return shown(" ".join([*said, "Give it a check there."]))
        return shown(f"Added to {path} as {added.cases[0]}.")

    def labelling(self, run: str, count: int, back_to: int) -> str:
        """The page that asks for the next of `count` labels, or for that with a number from 1."""
        with self._store() as store:
            info, stored = store.run(run), stored_labels(store.folder)
            sample = sample_of(store, info)
            ahead = sample.questions(count + 1)
            questions = ahead[:count]
            waiting = (i for i, each in enumerate(questions) if each.key not in stored)
            at = min(next(waiting, len(questions)), back_to - 1 if back_to else count)
            values: dict[str, Any] = {
                "question": [*questions, None][at],
                "labels": sample.labels(stored).count,
            }
        values |= {"at": at, "total": len(questions), "count": count, "more": len(ahead) > count}
        return render_page("label.html", ["label.js"], served=True, run=info.id, **values)

    def label(self, run: str, count: int, question: str, choice: str) -> str:
        """Keep a person's answer to one of a sample's questions. Return the path of the next."""
        with self._store() as store:
            info = store.run(run)
            asked = (
                each for each in sample_of(store, info).questions(count) if each.key == question
            )
            scores = {each.key: each.score for found in asked for each in found.choices}
            if not scores or choice not in (*scores, "skip"):
                raise KurabeError(f"That is no answer to a question about run {info.id}.")
            save_label(store.folder, question, scores.get(choice))
        return f"/runs/{info.id}/label?most={count}"

    def comparison(self, old: str, new: str, start: int) -> str:
        """The page that compares two runs. Each side is a run, or RUN:ARM."""
        sides = [side.partition(":") for side in (old, new)]
        with self._store() as store:
            # Only stored runs: a name from a request must never be taken for a file's.
            runs = [store.run(run) for run, _, _ in sides]
            arms = [
                arm or ("0" if len(info.arms) == 1 else "")
                for info, (*_, arm) in zip(runs, sides, strict=True)
            ]
            if not any(arm for *_, arm in sides):
                arms = []
            elif not all(arms):
                raise KurabeError("Choose an arm on both sides, or on neither.")
            address = f"/compare?{urlencode({'old': old, 'new': new})}"
            return comparison_page(
                store, runs[0].id, runs[1].id, arms, start=start, address=address
            )

    def _store(self) -> Store:
        return Store(self._folder, create=False)

    def _snapshot(self, store: Store, run: str, *, latest: bool = True) -> _Snapshot:
        """A run as it is now; without `latest`, as its page last showed it."""
        run_id = store.run(run).id
        if (seen := self._snapshots.get(run_id)) and not latest:
            return seen
        with self._summarising:
            revision = _revision(store, run_id)
            seen = self._snapshots.get(run_id)
            if seen is None or seen.revision != revision:
                info = store.run(run_id)
                seen = _Snapshot(info, stored_summary(store, info), revision)
            others = [item for item in self._snapshots.items() if item[0] != run_id]
            self._snapshots = dict([*others, (run_id, seen)][-_MOST_SNAPSHOTS:])
        return seen


def _as_searched(text: str) -> str:
    """As `fold` in common.js, so that a saved report finds the same cases."""
    return unicodedata.normalize("NFKC", text).lower()


def _revision(store: Store, run_id: str) -> str:
    labels = labels_size(store.folder), store.run(run_id).labels
    return digest(browse.revision(store, run_id), labels)


def _case_at(store: Store, info: RunInfo, position: int) -> Case:
    if not list(store.records(info.id, position)):
        raise KurabeError(f"Run {info.id} has no result for a case at {position}.")
    return store.case_at(info.data_hash, position)


def comparison_page(
    store: Store,
    old: str,
    new: str,
    arms: Sequence[str] = (),
    *,
    start: int = 0,
    address: str | None = None,
) -> str:
    """The page of changes from `old` to `new`, which are anything that `kurabe diff` takes."""
    before, after = (load_results(side, store) for side in (old, new))
    if after.metric is None and after.name.startswith("run ") and before.task == after.task:
        after = replace(after, metric=_corpus_metric(store.run(new)))
    result = check(before, after, Gate(gate="none"), arms)
    assert result.diff is not None
    return diff_page(result.diff, store.folder, result.gaps, start=start, address=address)


def _corpus_metric(info: RunInfo) -> Metric | None:
    """The metric of a run's own page, where a gate would go by the mean of its cases' scores."""
    if info.task not in TASKS or any(map(info.experiment.get, ("checks", "metric", "race"))):
        return None
    first = stored_task(info).metrics()[0]
    return first if isinstance(first, Ratio) else None
