"""What tasks whose answers have several items share: the vote, and the report by kind of item."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from random import Random
from typing import Any, ClassVar, TypeVar

from kurabe.core.record import Record
from kurabe.core.run import RunInfo
from kurabe.core.table import Interval, ReportRow, ReportTable, RowName, hundredths
from kurabe.core.text import shorten
from kurabe.scoring.items import Item, Match
from kurabe.tasks.display import Display, FieldRow, Sections

T = TypeVar("T")
_MOST_UNEXPECTED = 10
"""How many kinds that no case expects are listed: a model can invent them without end."""
_MOST_PAIRED = 200


def majority_items(
    answers: Sequence[Sequence[T]], key: Callable[[T], Hashable], rng: Random
) -> tuple[list[T], int]:
    """The items that most answers have, and the votes on the closest decision.

    A seeded draw decides an item that exactly half have. An item's second copy is another item.
    """
    votes: Counter[Hashable] = Counter()
    first: dict[Hashable, T] = {}
    for answer in answers:
        copies: Counter[Hashable] = Counter()
        for item in answer:
            copies[same := key(item)] += 1
            votes[same, copies[same]] += 1
            first.setdefault((same, copies[same]), item)
    voters = len(answers)
    kept = [
        first[each]
        for each, count in votes.items()
        if 2 * count > voters or (2 * count == voters and rng.random() < 0.5)
    ]
    return kept, min((max(count, voters - count) for count in votes.values()), default=voters)


class ItemDisplay(Display, frozen=True):
    """Adds each arm's scores by kind of item, and a case's items beside the expected ones."""

    section: ClassVar[str]
    """The name of its section of the summary, and of its table."""
    kind: ClassVar[str]
    """What a kind of item is called."""

    def match(self, record: Record) -> Match:
        """A record's items against the expected ones. With no answer, all of those are missed."""
        raise NotImplementedError

    def sections(self, info: RunInfo, records: Iterable[Record]) -> Sections:
        tallies: dict[tuple[str, int], array[int]] = defaultdict(lambda: array("i"))
        units: dict[str | int, int] = {}
        for record in records:
            if record.status != "error":
                unit = units.setdefault(record.group or record.position, len(units))
                for column, items in enumerate(self.match(record)):
                    for item in items:
                        tallies[item.kind, record.arm].extend((unit, column))
        rows = [
            {"kind": kind, "arm": arm, **_scores(tally, has_interval=not info.race)}
            for (kind, arm), tally in sorted(tallies.items())
        ]
        kinds = {row["kind"] for row in rows if row["right"] or row["missed"]}
        unexpected = sorted((r for r in rows if r["kind"] not in kinds), key=lambda r: -r["extra"])
        kinds.update(row["kind"] for row in unexpected[:_MOST_UNEXPECTED])
        return {self.section: [row for row in rows if row["kind"] in kinds]}

    def tables(self, sections: Sections, arms: Sequence[str]) -> dict[str, ReportTable]:
        rows = [_row(each, arms[each["arm"]]) for each in sections.get(self.section, ())]
        headers = ["F1", "95% interval", "precision", "recall", "right", "missed", "extra"]
        note = "A wrong value is both missed and extra." if self.kind == "field" else ""
        table = ReportTable(f"Scores by {self.kind}", self.kind, headers, rows, note)
        return {self.section: table} if rows else {}

    def fields(self, record: Record) -> list[FieldRow]:
        match = self.match(record)
        rows = [FieldRow(item.kind, item.text, item.text, "right") for item in match.right]
        extra = list(match.extra)
        for item in match.missed:
            if instead := _nearest(item, extra[:_MOST_PAIRED]):
                extra.remove(instead)
                rows.append(FieldRow(item.kind, item.text, instead.text, "wrong"))
            else:
                rows.append(FieldRow(item.kind, item.text, "", "missed"))
        rows += (FieldRow(item.kind, "", item.text, "extra") for item in extra)
        return sorted(rows, key=lambda row: row.name)


def _nearest(missed: Item, extra: Sequence[Item]) -> Item | None:
    """The extra item of the same kind that reads most like a missed one."""
    from rapidfuzz.fuzz import ratio

    alike = (item for item in extra if item.kind == missed.kind)
    return max(alike, key=lambda item: ratio(item.text[:500], missed.text[:500]), default=None)


def _scores(tally: "array[int]", *, has_interval: bool) -> dict[str, Any]:
    """One kind's counts and F1, from pairs of an independent unit and a column of `Match`."""
    import numpy as np

    from kurabe.stats.resample import interval
    from kurabe.stats.scores import Sums

    units, columns = np.asarray(tally).reshape(-1, 2).T
    right, missed, extra = np.bincount(columns, minlength=3).tolist()
    positions, units = np.unique(units, return_inverse=True)
    hits = np.bincount(units, 2.0 * (columns == 0)).astype(float)
    scores = Sums(positions, hits, np.bincount(units, 1.0 + (columns == 0)).astype(float))
    low, high = interval(scores) if has_interval else (None, None)
    f1 = 2 * right / (2 * right + missed + extra)
    return {"f1": f1, "low": low, "high": high, "right": right, "missed": missed, "extra": extra}


def _row(scores: dict[str, Any], arm: str) -> ReportRow:
    right, missed, extra = counts = [scores[key] for key in ("right", "missed", "extra")]
    f1 = Interval(scores["f1"], scores["low"], scores["high"])
    bounds = "–".join(hundredths(each) for each in (f1.low, f1.high) if each is not None)
    shares = [hundredths(right / (right + n)) if right + n else "-" for n in (extra, missed)]
    return ReportRow(
        [RowName(shorten(scores["kind"], 80)), RowName(arm, scores["arm"])],
        [
            hundredths(f1.value),
            bounds.replace("–100.0", "–100"),
            *shares,
            *(f"{count:,}" for count in counts),
        ],
        {"arm": scores["arm"], "name": arm, **scores},
        f1,
    )
