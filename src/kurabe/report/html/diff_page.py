"""The page of what changed between two sets of results."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from pathlib import Path

from msgspec import Struct

from kurabe.analysis.diff import Change, Diff
from kurabe.analysis.results import CaseResult
from kurabe.analysis.wording import counted
from kurabe.core.case import Fields
from kurabe.core.files import write_text
from kurabe.core.text import as_text, shorten
from kurabe.report import diff_text as words
from kurabe.report.case import State, state_of
from kurabe.report.html.rendering import render_page
from kurabe.store import browse
from kurabe.store.store import Store

_MOST_CHANGES = 1000
_MOST_CHARS = 4000
_MOST_COMPARED_TOKENS = 400
_LEAST_LIKENESS = 0.4
_TOKEN = re.compile(r"[A-Za-z0-9À-ɏ]+ ?|.", re.DOTALL)

Pieces = list[tuple[str, bool]]
"""A reply in pieces, each with whether the other reply lacks it."""


class Side(Struct, frozen=True):
    """The old or the new reply of a changed case."""

    state: State
    standing: str
    pieces: Pieces
    failures: list[str]


class Card(Struct, frozen=True):
    """One changed case."""

    change: Change
    arm: str
    fields: dict[str, str]
    tags: dict[str, str]
    old: Side | None
    new: Side | None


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
    inputs = _inputs(diff, store, {change.id for change in changes})
    *totals, tally = words.totals(diff)
    return render_page(
        "diff.html",
        ["diff.js"],
        served=address is not None,
        address=address,
        diff=diff,
        headline=_headline(diff),
        totals=totals,
        tally=tally,
        falls=words.falls(diff),
        warnings=[*gaps, *diff.notes],
        groups=words.tag_table(diff),
        headings=words.HEADINGS,
        kinds=Counter(change.kind for change in changes),
        cards=[_card(diff, change, inputs.get(change.id, {})) for change in changes],
        start=start,
        step=_MOST_CHANGES,
    )


def _inputs(diff: Diff, folder: str | Path | None, ids: set[str]) -> dict[str, Fields]:
    """The cases' inputs, from whichever sides are runs in the store. A rows file has none."""
    sides = [side for side in (diff.old, diff.new) if side.startswith("run ")]
    runs = {f"run {info.id}": info for info in Store.runs_in(folder)} if sides else {}
    inputs: dict[str, Fields] = {}
    for info in filter(None, map(runs.get, sides)):
        with Store(folder) as store:
            inputs |= {c.id: c.fields for c in browse.cases_named(store, info.data_hash, ids)}
    return inputs


def _headline(diff: Diff) -> str:
    failing = f" {counted(len(diff.failing), 'edited or new case')} failed." * bool(diff.failing)
    if not any(arm.comparison.cases for arm in diff.arms):
        return f"No case could be compared.{failing}"
    broken = counted(len(diff.broken), "case") if diff.broken else "No case"
    fixed = f"{len(diff.fixed):,}" if diff.fixed else "none"
    sentence = f"{broken} broke, and {fixed} {'were' if len(diff.fixed) > 1 else 'was'} fixed."
    if apart := len({*diff.edited, *diff.errors}):
        sentence += f" {counted(apart, 'case')} could not be compared."
    return sentence + failing


def _card(diff: Diff, change: Change, inputs: Fields) -> Card:
    latest = change.new or change.old
    assert latest is not None
    fields = inputs | ({} if latest.expected is None else {"expected": latest.expected})
    old, new = _highlighted(*(_cut(s.output) if s else "" for s in (change.old, change.new)))
    return Card(
        change,
        diff.arms[change.arm].new_name if len(diff.arms) > 1 else "",
        {name: _cut(as_text(value)) for name, value in fields.items()},
        latest.tags,
        _side(change.old, old),
        _side(change.new, new),
    )


def _side(result: CaseResult | None, pieces: Pieces) -> Side | None:
    if result is None:
        return None
    state = state_of(result.status, result.score)
    standing = words.result_text(result)
    if state == "blank":
        standing += f": {result.status}"
    elif isinstance(result.answer, str) and result.answer != result.output.strip():
        standing += f", read as {shorten(result.answer, 60)}"
    return Side(state, standing, pieces, [shorten(f, 500) for f in result.failures])


def _cut(text: str) -> str:
    """Both ends of a long text: the answer is often last."""
    if (more := len(text) - _MOST_CHARS) <= 0:
        return text
    half = _MOST_CHARS // 2
    return f"{text[:half]}\n[{counted(more, 'character')} left out]\n{text[-half:]}"


def _highlighted(old: str, new: str) -> tuple[Pieces, Pieces]:
    """Two replies with their differences marked, unless they are too unlike for that to help."""
    before, after = _TOKEN.findall(old), _TOKEN.findall(new)
    matcher = SequenceMatcher(None, before, after, autojunk=False)
    if max(len(before), len(after)) > _MOST_COMPARED_TOKENS or matcher.ratio() < _LEAST_LIKENESS:
        return [(old, False)] if old else [], [(new, False)] if new else []

    def pieces(tokens: list[str], side: int) -> Iterator[tuple[str, bool]]:
        for kind, *bounds in matcher.get_opcodes():
            if text := "".join(tokens[bounds[side] : bounds[side + 1]]):
                yield text, kind != "equal"

    return list(pieces(before, 0)), list(pieces(after, 2))
