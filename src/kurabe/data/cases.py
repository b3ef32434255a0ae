"""Opening data as cases: validated in one pass, then streamed as often as needed."""

import shlex
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from math import comb
from random import Random

from msgspec.structs import replace

from kurabe.core.case import Case, Fields, Profile, input_text
from kurabe.core.errors import KurabeError
from kurabe.core.text import as_text, counted, is_japanese, normalise
from kurabe.data.columns import MISSING, locate, pick
from kurabe.data.formats.base import Row
from kurabe.data.parallel import labels_like
from kurabe.data.reader import SourceReader, mark_columns, marked
from kurabe.data.source import Columns, Source, source_names
from kurabe.data.tables import open_table

_SAMPLE = 200
_DISTINCT_VALUES = 1000
_BUCKETS = 256
_LONG_BYTES, _FEWEST_PAIRS, _FEWEST_MATES = 100, 3, 0.5


class _Survey:
    """One pass's findings: counts of values, a reservoir sample, and hashes to find repeats."""

    def __init__(self) -> None:
        self.ids = array("q")
        self.given = bytearray()
        self.inputs = array("q")
        self.answers = array("q")
        self.values_by_source: dict[str, dict[str, int]] = {}
        self.sample: list[Case] = []
        self._random = Random(0).random

    def add(self, case: Case, id_given: bool, values: dict[str, int]) -> None:
        """Take in a case, counting its expected answer among its source's `values`."""
        self.ids.append(hash(case.id))
        self.given.append(id_given)
        text = input_text(case.fields)
        self.inputs.append(hash(text) if text else case.position)
        if case.expected is None:
            self.answers.append(0)
        else:
            value = as_text(case.expected)
            self.answers.append(hash(normalise(value)))
            if value in values or len(values) < _DISTINCT_VALUES:
                values[value] = values.get(value, 0) + 1
        if case.position < _SAMPLE:
            self.sample.append(case)
        elif (slot := int(self._random() * (case.position + 1))) < _SAMPLE:
            self.sample[slot] = case


def _repeats(hashes: "array[int]") -> Iterator[tuple[int, int, int]]:
    """For each hash met before: its position, the first one's, and which occurrence it is.

    Positions are partitioned by hash first, so only a small share is ever in a dict.
    """
    buckets = [array("I") for _ in range(_BUCKETS)]
    for position, value in enumerate(hashes):
        buckets[value % _BUCKETS].append(position)
    for bucket in buckets:
        firsts: dict[int, int] = {}
        counts: dict[int, int] = {}
        for position in bucket:
            if (first := firsts.setdefault(hashes[position], position)) != position:
                counts[first] = counts.get(first, 1) + 1
                yield position, first, counts[first]


class CaseSet:
    """Validated cases. Iterating reads them from their files again, in order."""

    def __init__(self, readers: Sequence[SourceReader]) -> None:
        self.readers = readers
        survey = _Survey()
        for reader in readers:
            before = len(survey.ids)
            values = survey.values_by_source[reader.name or reader.table.name] = {}
            for case, given in reader.cases(before):
                survey.add(case, given, values)
                if reader.layout.open_ended and reader.needs_input:
                    reader.refuse_answers_in_input(case)
            if len(survey.ids) == before:
                rest = " that are not retired or drafts" if reader.left_out else ""
                raise KurabeError(f"{reader.table.name}: it holds no cases{rest}.")
        self.ids_given = all(survey.given)
        """Whether every case has an id of the user's own."""
        self.columns = tuple(dict.fromkeys(name for r in readers for name in r.table.columns))
        """The files' own columns."""
        self._occurrences = array("I", [0]) * len(survey.ids)
        self._number_repeated_ids(survey)
        self.profile = self._profile(survey)
        self.warnings = [note for reader in readers for note in reader.notes(self.profile.values)]
        self.warnings += self._duplicate_notes(survey)

    def __len__(self) -> int:
        return len(self._occurrences)

    def __iter__(self) -> Iterator[Case]:
        position = 0
        for reader in self.readers:
            for case, _ in reader.cases(position):
                if position == len(self._occurrences):
                    raise KurabeError(f"{case.place}: the file grew while it was being read.")
                yield self._numbered(case) if self._occurrences[position] else case
                position += 1

    def with_rows(self) -> Iterator[tuple[Case, Fields]]:
        """Each case beside the values of the row that it was made from."""
        rows = (row for reader in self.readers for row in reader.table)
        for case in self:
            yield case, next(row.values for row in rows if row.place == case.place)

    def as_written(self) -> Iterator[Case]:
        """The cases of one source, each with the columns that it otherwise keeps only in part."""
        path = self.readers[0].layout.expected
        for case, row in self.with_rows():
            kept = case.fields | case.extra | case.withheld
            written = {name: value for name, value in row.items() if name not in kept}
            if path and (expected := pick(row, path)) is not MISSING:
                written[""] = expected
            yield replace(case, written=written)

    def _numbered(self, case: Case) -> Case:
        occurrence = self._occurrences[case.position]
        return replace(case, id=f"{case.id}-{occurrence}") if occurrence else case

    def _at(self, *positions: int) -> list[Case]:
        """Read the cases at some positions again, for a message that needs their places."""
        found = {c.position: c for c in islice(self, max(positions) + 1) if c.position in positions}
        return [found[position] for position in positions]

    def _number_repeated_ids(self, survey: _Survey) -> None:
        clash = None
        for position, first, occurrence in _repeats(survey.ids):
            if not survey.given[position]:
                self._occurrences[position] = occurrence
            elif clash is None or position < clash[0]:
                clash = position, first
        if clash:
            again, original = self._at(*clash)
            raise KurabeError(
                f"{again.place}: duplicate id {again.id!r}, first used at {original.place}. "
                "Give each case its own id."
            )

    def _profile(self, survey: _Survey) -> Profile:
        sample = sorted(map(self._numbered, survey.sample), key=lambda case: case.position)
        first = self.readers[0]
        layouts = [reader.layout for reader in self.readers]
        inputs = [name for layout in layouts for name in layout.inputs]
        if any(layout.open_ended for layout in layouts) and len(sample) == len(self):
            inputs = [name for case in sample for name in case.fields]  # Not a retired row's.
        japanese = sum(is_japanese(input_text(case.fields)[:2000]) for case in sample)
        return Profile(
            count=len(self),
            inputs=tuple(dict.fromkeys(inputs)),
            expected=first.expected,
            values=dict(sum(map(Counter, survey.values_by_source.values()), Counter[str]())),
            values_by_source=survey.values_by_source,
            sample=tuple(sample),
            language="ja" if japanese * 2 > len(sample) else "en",
            format=first.table.format,
            label_names=first.label_names,
            has_checks=any(layout.open_ended for layout in layouts),
        )

    def _duplicate_notes(self, survey: _Survey) -> Iterator[str]:
        counts = {False: 0, True: 0}
        earliest: dict[bool, tuple[int, int]] = {}
        for position, first, _ in _repeats(survey.inputs):
            answers = survey.answers[position], survey.answers[first]
            conflict = all(answers) and answers[0] != answers[1]
            counts[conflict] += 1
            earliest[conflict] = min(earliest.get(conflict, (position, first)), (position, first))
        for conflict, pair in sorted(earliest.items()):
            again, original = self._at(*pair)
            kind = "Conflicting labels" if conflict else "Duplicates"
            how = " but with another expected answer" if conflict else ""
            yield (
                f"{kind}: {counted(counts[conflict], 'case')} with an earlier one's input{how}; "
                f"the first is {again.place} (as {original.place})."
            )


def open_cases(
    sources: Sequence[Source],
    *,
    task: Columns | None = None,
    labelled: bool = True,
    needs_input: bool = True,
    input_name: str | None = None,
    label_names: tuple[str, ...] = (),
) -> CaseSet:
    """Check every row of some sources, and return their cases.

    Without `labelled`, a row may lack its expected answer or have an empty input. Without
    `needs_input`, a file may hold only ids and answers, which is enough to score replies against.
    For a pool of examples, `input_name` and `label_names` are those of the cases under test.
    """
    if not sources:
        raise KurabeError("No data was given.")
    if 0 < len(lacking := [each.path for each in sources if not each.subject]) < len(sources):
        raise KurabeError(f"{lacking[0]}: give it a `subject` column too, as other sources have.")
    readers = [
        SourceReader(source, task, labelled=labelled, needs_input=needs_input) for source in sources
    ]
    if input_name is None and len(first := readers[0].layout.inputs) == 1:
        input_name = next(iter(first))
    namings = {reader.label_names for reader in readers}
    same_names = len(namings | ({label_names} if label_names else set())) == 1
    for reader, name in zip(readers, source_names(sources), strict=True):
        if input_name:
            reader.rename_input(input_name)
        reader.grouped = any(source.group for source in sources)
        if len(readers) > 1:
            reader.name = name
        if not same_names:  # One file's 1 is not another's.
            reader.use_label_names()
    return CaseSet(readers)


def pool_source(source: Source, train: Source | str | None) -> Source | None:
    """How to read the pool of examples: like `source`, as far as it has the same columns.

    `train` is a path, or a `Source` of rows in memory. With none, the pool is a Hub dataset's own
    train split, unless that is the one under test.
    """
    path = train or (source.path if source.table is None else None)
    if isinstance(path, str) and path.startswith("hf:"):
        from kurabe.data.hub import training_split, with_split

        train = with_split(path, "train") if train else training_split(path)
    if not train:
        return None
    pool = Source(train) if isinstance(train, str) else train
    in_files = source.table is None and pool.table is None
    alike = in_files and pool.path.rpartition(".")[2] == source.path.rpartition(".")[2]
    header = source.header if alike else None
    pool = replace(pool, label_map=source.label_map, header=header, encoding=source.encoding)
    labels = labels_like(source, pool.path) if in_files else None
    if not (wanted := [*source.input, *filter(None, [source.expected, source.subject])]):
        return pool
    table = pool.table or open_table(pool.path, header=header, names=wanted, encoding=pool.encoding)

    def has(name: str) -> bool:
        by_number = name.isdigit() and not (table.headerless or alike)
        return not by_number and locate(table.columns, name) is not None

    return replace(
        pool,
        input=source.input if all(map(has, source.input)) else (),
        expected=source.expected if source.expected and has(source.expected) else labels,
        subject=source.subject if source.subject and has(source.subject) else None,
    )


def marked_anew(cases: list[Case], source: Source) -> list[Case]:
    """A stored run's cases with the groups or subjects that `source` names among their columns."""
    if not (source.group or source.subject):
        return cases
    run = f"Run {source.path}"
    rows = [Row(c.tags | c.withheld | c.extra | c.fields, f"{run}, case {c.id!r}") for c in cases]
    paths = mark_columns(source, list({name: 0 for row in rows for name in row.values}), run)
    # With several sources, each id starts with the name of its own.
    starts = [f"{case.tags.get('source')}:" for case in cases]
    several = all(case.id.startswith(start) for case, start in zip(cases, starts, strict=True))
    return [
        marked(case, row, paths, start if several else "")
        for case, row, start in zip(cases, rows, starts, strict=True)
    ]


def group_warning(profile: Profile) -> str | None:
    """A suggestion of `--group`, if the usual case shares a long field with another."""
    sample = profile.sample
    if sample[0].group:
        return None
    for name in dict.fromkeys(name for case in sample for name in (*case.fields, *case.extra)):
        texts = (case.fields.get(name, case.extra.get(name)) for case in sample)
        uses = Counter(t for t in texts if isinstance(t, str) and len(t.encode()) >= _LONG_BYTES)
        pairs = sum(comb(count, 2) for count in uses.values())
        if pairs < _FEWEST_PAIRS or len(uses) < 2 or uses.total() * 2 < len(sample):
            continue
        # The share of the sample's pairs that match estimates how many mates a case has in all.
        if pairs / comb(len(sample), 2) * (profile.count - 1) >= _FEWEST_MATES:
            return (
                f"Many cases have the same {name!r}. If that makes them pass or fail together, the "
                f"intervals and verdicts here are too sure: add `--group {shlex.quote(name)}`."
            )
    return None


def overlap_warning(cases: Iterable[Case], pool: Sequence[Case]) -> str | None:
    """A warning if some cases are also in the pool of examples."""
    places = {hash(input_text(example.fields)): example.place for example in reversed(pool)}
    count, first = 0, ""
    for case in cases if pool else ():
        if (place := places.get(hash(input_text(case.fields)))) is not None:
            count += 1
            first = first or f"{case.place} (as {place})"
    if not count:
        return None
    return (
        f"Overlap: {counted(count, 'case')} also in the pool of examples; the first is {first}. "
        "A case is never shown as its own example."
    )
