"""Reading an eval set, adding cases to it, and retiring them."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import date
from itertools import chain, count, pairwise
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from kurabe.core.case import Case, Fields
from kurabe.core.errors import KurabeError, suggest
from kurabe.core.record import Record
from kurabe.core.text import as_text, digest, excerpt, fold
from kurabe.data.cells import is_set, plain_text
from kurabe.data.columns import ANSWERS, CHECK_KEYS, IDS, QUESTIONS, REPLIES, column_key, find
from kurabe.data.reader import SourceReader
from kurabe.data.source import Columns, Source
from kurabe.data.yamlfile import load_yaml
from kurabe.evalsets.casefile import (
    CaseFile,
    Row,
    editing,
    fields_of,
    input_key,
    is_input,
    not_a_list,
)
from kurabe.evalsets.history import task_of
from kurabe.reading.matching import comparable, contains, search
from kurabe.scoring.base import ScoringError
from kurabe.scoring.checks import BEYOND_TEXT
from kurabe.scoring.text import expectation
from kurabe.store.store import Store
from kurabe.tasks.base import Task
from kurabe.tasks.checks import Checks
from kurabe.tasks.registry import display_of

TASK = Checks(has_judge=True)
"""Upkeep calls no model, so a rubric needs no judge here."""
_COLUMNS = Columns(checks=True)
_NOTE_CHARS = 300
_NOT_ABBREVIATION = "".join(
    rf"(?<!\b{word}\.)" for word in ("Mr", "Ms", "Mrs", "Dr", "St", "No", r"\.\w")
)
_SENTENCE_END = re.compile(
    rf"""[.!?]{_NOT_ABBREVIATION}["')”’]*\s+(?=[^a-z\s])|[。！？][」』）]*\s*|\n\s*"""
)


def read_cases(path: Path) -> tuple[list[Case], Counter[str]]:
    """The cases that count, unprepared, and how many are retired or drafts."""
    if path.suffix.lower() in (".yaml", ".yml") and isinstance(load_yaml(path), dict):
        raise not_a_list(path)
    reader = SourceReader(Source(str(path)), _COLUMNS, labelled=True, needs_input=True)
    return [case for case, _ in reader.cases(0)], reader.left_out


class Added(Struct):
    """The ids of the cases that were added, and what was skipped."""

    cases: list[str] = []
    drafts: list[str] = []
    duplicates: list[str] = []
    """For each one that was skipped, the id of the case that has its input."""
    notes: list[str] = []
    """What was left out, and why a case is only a draft."""


def new_row(
    fields: Fields,
    checks: Mapping[str, Any] | None = None,
    *,
    id: str | None = None,
    note: str = "",
    tags: Mapping[str, str] | None = None,
    draft: bool = False,
) -> Row:
    """A case as it is written in a file. With no check, it is a draft."""
    if not fields:
        raise KurabeError("A case needs an input, as in --field question='How long is the cord?'")
    for name in fields:
        if not is_input(name) and name != "expected":
            raise KurabeError(f"{name!r} cannot be an input's name: it has a meaning in a case.")
    head = {"id": id, "draft": draft or not checks, "note": note}
    tail = {"tags": dict(tags)} if tags else {}
    return {key: value for key, value in head.items() if value} | fields | dict(checks or {}) | tail


def add_case(cases_file: Path, row: Row) -> Added:
    """Add one case made by `new_row`. A clash with another's id or input is refused."""
    with editing(cases_file) as file:
        if "id" in row and row["id"] in map(id_of, file.rows):
            raise KurabeError(f"{cases_file} already has a case {row['id']!r}. Choose another id.")
        return _refuse_duplicate(add_rows(file, [row]), cases_file)


def add_failure(
    cases_file: Path,
    store: Store,
    run_id: str,
    case_id: str,
    *,
    arm: int | None = None,
    checks: Mapping[str, Any] | None = None,
    id: str | None = None,
    note: str = "",
    tags: Mapping[str, str] | None = None,
    draft: bool = False,
) -> Added:
    """Copy a case from a run, with its wrong reply as the note. `checks` add to its own.

    The checks are tried on the wrong reply and on the expected one. If they misjudge either, the
    case is added as a draft, or refused if `checks` were given.
    """
    info = store.run(run_id)
    case = store.case_named(info.data_hash, case_id)
    records = [r for r in store.records(info.id, case.position) if arm in (None, r.arm)]
    if not records:
        raise KurabeError(f"Run {info.id} has no result for {case_id!r} on that arm.")
    case = replace(case, tags=case.tags | dict(tags or {}))
    row, flaws = _row_from_run(task_of(info), case, records, dict(checks or {}), draft)
    if flaws and checks and not draft:
        raise KurabeError(f"Nothing was added. {flaws[0]} Change the checks, or add --draft.")
    row |= {"id": id or case.id, "note": note or row["note"]}
    with editing(cases_file) as file:
        return _refuse_duplicate(add_rows(file, [row], flaws), cases_file)


def add_failures(cases_file: Path, store: Store, run_id: str, arm: int | None = None) -> Added:
    """Copy every case that failed in a run. An error is not a failure."""
    info = store.run(run_id)
    if arm is not None and arm not in range(len(info.arms)):
        raise KurabeError(f"Run {info.id} has no arm {arm}; its last is {len(info.arms) - 1}.")
    failed: dict[int, list[Record]] = {}
    for record in store.records(info.id):
        if _is_wrong(record) and arm in (None, record.arm):
            failed.setdefault(record.position, []).append(record)
    task, rows, notes = task_of(info), [], []
    for case in store.cases(info.data_hash):
        if records := failed.get(case.position):
            row, flaws = _row_from_run(task, case, records, {})
            rows.append(row)
            notes += flaws
    with editing(cases_file) as file:
        return add_rows(file, rows, notes)


def add_rows(
    file: CaseFile, rows: Iterable[Row], notes: Sequence[str] = (), *, by_checks: bool = False
) -> Added:
    """Append those rows whose input is new, or with `by_checks` whose input or checks are."""

    def key(row: Row) -> str:
        checks = {name: row[name] for name in find(row, CHECK_KEYS)} if by_checks else {}
        return digest(input_key(fields_of(row)), checks)

    _refuse_other_data(file)
    known = {key(row): id_of(row) or f"number {n}" for n, row in enumerate(file.rows, 1)}
    taken = set(map(id_of, file.rows))
    added, kept = Added(notes=list(notes)), []
    for row in rows:
        if (same := key(row)) in known:
            added.duplicates.append(known[same])
            continue
        known[same] = id_ = _unused_id(id_of(row) or f"case-{same[:6]}", taken)
        taken.add(id_)
        if checks := {name: row[name] for name in CHECK_KEYS if name in row}:
            TASK.prepare(Case(id_, fields_of(row), checks=checks, place=f"{file.path}, new"))
        (added.drafts if row.get("draft") else added.cases).append(id_)
        kept.append({"id": id_} | {name: value for name, value in row.items() if name != "id"})
    file.append(kept)
    return added


def retire(cases_file: Path, ids: Sequence[str], reason: str) -> None:
    """Stop some cases from counting. They stay in the file, with the reason and today's date."""
    if not reason.strip():
        raise KurabeError("Retiring a case needs a reason, so that nobody adds it again.")
    with editing(cases_file, create=False) as file:
        known = _ids(file)
        for id_ in dict.fromkeys(ids):
            if known.count(id_) > 1:
                raise KurabeError(f"{cases_file} has more than one case {id_!r}. Rename one first.")
            if id_ not in known:
                raise _no_such_case(cases_file, id_, known)
            if is_set(file.rows[known.index(id_)].get("retired")):
                raise KurabeError(f"{cases_file}: {id_!r} is already retired.")
            mark = {"reason": reason.strip(), "date": date.today().isoformat()}
            file.mark(known.index(id_), "retired", mark)


def id_of(row: Row) -> str:
    """The id that a row gives itself, or ""."""
    return next((plain_text(row[name]) for name in find(row, IDS) if row[name] is not None), "")


def _ids(file: CaseFile) -> list[str]:
    """Each row's own id, or else the id that a run would give it."""
    ids = list(map(id_of, file.rows))
    if all(ids):
        return ids
    reader = SourceReader(Source(str(file.path)), _COLUMNS, labelled=False, needs_input=False)
    made = {case.place: case.id for case, _ in reader.cases(0)}
    return [id_ or made.get(row.place, "") for id_, row in zip(ids, reader.table, strict=True)]


def _no_such_case(cases_file: Path, id_: str, known: Collection[str]) -> KurabeError:
    hint = suggest(id_, filter(None, known), most=5) if any(known) else "It is empty."
    return KurabeError(f"{cases_file} has no case {id_!r}. {hint}")


def _unused_id(wanted: str, taken: set[str]) -> str:
    numbered = (f"{wanted}-{number}" for number in count(2))
    return next(id_ for id_ in chain([wanted], numbered) if id_ not in taken)


def _refuse_duplicate(added: Added, cases_file: Path) -> Added:
    if added.duplicates:
        raise KurabeError(
            f"{cases_file} already has this input, as case {added.duplicates[0]!r}. Edit that one."
        )
    return added


def _refuse_other_data(file: CaseFile) -> None:
    """Refuse labelled data and logs: adding one check would make a run read them as an eval set."""
    names = {name for row in file.rows if not row.get("draft") for name in row} - {"expected"}
    if (answers := find(names, (*ANSWERS, *REPLIES))) and not find(names, CHECK_KEYS):
        raise KurabeError(
            f"{file.path} has {answers[0]!r} and no checks, so it is not an eval set. "
            "Name another file, which may be new."
        )


def _row_from_run(
    task: Task | None, case: Case, records: list[Record], given: Row, draft: bool = False
) -> tuple[Row, list[str]]:
    """A run's case with the checks `given` too, and a sentence if its checks misjudge a reply."""
    failed = [record for record in records if _is_wrong(record)]
    wrong = [as_text(record.answer) for record in failed if record.status == "answered"]
    checks, right = dict(case.checks), list[str]()
    if task and task.column_kinds.checks:
        checks |= {} if case.expected is None else {"expected": case.expected}
    elif task and _is_answered_in_words(task) and case.expected is not None:
        expected = case.expected if isinstance(case.expected, list) else [case.expected]
        right, others = [*map(as_text, expected)], [*wrong, *task.candidates(case.fields)]
        wrong += [record.output for record in failed]
        checks = _checks_for(right, wrong, others) | checks
    for name, value in given.items():
        # Phrases of must_include are alternatives, so adding to them would loosen the check.
        extends = isinstance(value, list) and name != "must_include"
        checks[name] = [*checks.get(name, ()), *value] if extends else value
    flaw = flaw_in(checks, case.fields, wrong, right, case.place)
    worst = min(records, key=lambda record: 2 if record.score is None else record.score)
    reply = excerpt(worst.output, _NOTE_CHARS)
    said = f"once replied: {reply}" if reply else "once gave no reply"
    note = f"{case.note}; {said}" if case.note else said
    row = new_row(
        case.fields, checks, id=case.id, note=note, tags=case.tags, draft=draft or bool(flaw)
    )
    return row, [f"The checks of {case.id} {flaw}."] if flaw else []


def _is_wrong(record: Record) -> bool:
    return record.score is not None and record.score < 1


def _is_answered_in_words(task: Task) -> bool:
    """Whether a right reply holds the expected answer as text. An option's letter is no phrase."""
    return (display_of(task.name).exact or task.free_text) and not task.column_kinds.options


def _checks_for(right: list[str], wrong: list[str], others: list[str]) -> dict[str, Any]:
    """The loosest checks that pass each right answer, and no wrong reply or other answer."""
    others = [each for each in dict.fromkeys(others) if each.strip() and each not in right]
    # "Not Recommended" holds "Recommended", whichever of the two is right.
    apart = [each for each in others if not any(contains(comparable(r), each) for r in right)]
    longer = [each for each in apart if any(contains(comparable(each), r) for r in right)]
    named = [each for each in apart if any(contains(comparable(w), each) for w in wrong)]
    candidates: list[dict[str, Any]] = [
        {"must_include": right} | ({"must_not_include": forbidden} if forbidden else {})
        for forbidden in (longer, [*dict.fromkeys([*longer, *named])])
    ]
    candidates.append({"must_match": [rf"\A(?:{'|'.join(map(literal, right))})[.。]?\Z"]})
    sound = (each for each in candidates if not flaw_in(each, {}, [*wrong, *others], right))
    return next(sound, candidates[0])


def flaw_in(
    checks: Mapping[str, Any],
    fields: Fields,
    wrong: Iterable[str],
    right: Iterable[str],
    place: str = "",
) -> str:
    """How some checks pass a wrong reply or fail a right one, to follow "The checks"; else "".

    Only checks on text are run, so a case that has another is trusted to fail a wrong reply.
    """
    text_checks = {k: v for k, v in checks.items() if k not in (*BEYOND_TEXT, "expected")}
    if not text_checks and "expected" not in checks:
        return ""
    case = TASK.prepare(Case("new", fields, checks.get("expected"), {}, text_checks, place=place))
    try:
        for reply in right:
            if not TASK.score(reply, case).value:
                return f"would fail the expected reply {excerpt(reply)!r}"
        for reply in wrong if checks.keys().isdisjoint(BEYOND_TEXT) else ():
            if TASK.score(reply, case).value:
                return f"would pass the wrong reply {excerpt(reply)!r}"
    except ScoringError as error:
        return f"could not be tried: {error}"
    return ""


def literal(text: str) -> str:
    """A pattern that matches this text. Unlike `re.escape`, it leaves spaces readable."""
    return re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text)


def add_twins(cases_file: Path, ids: Sequence[str] = ()) -> Added:
    """Add a draft twin of each of these cases, or of every case that allows one."""
    with editing(cases_file, create=False) as file:
        cases = {case.id: case for case in read_cases(cases_file)[0]}
        rows = []
        for id_ in ids or cases:
            if id_ not in cases:
                raise _no_such_case(cases_file, id_, cases)
            if row := _twin_of(TASK.prepare(cases[id_])):
                rows.append(row)
            elif ids:
                raise KurabeError(
                    f"{cases[id_].place}: {id_!r} has no twin. That takes a case that expects an "
                    "answer, and a document with that answer in some sentences but not all."
                )
        return add_rows(file, rows)


def _twin_of(case: Case) -> Row | None:
    """A draft of a prepared case with its answer removed, which expects an abstention."""
    phrases = [*case.checks.get("must_include", ()), *case.checks.get("must_include_all", ())]
    patterns = case.checks.get("must_match", ())
    if expectation(case) not in ("answer", None) or len(case.fields) < 2:
        return None

    def holds_answer(sentence: str) -> bool:
        text = comparable(sentence)
        return any(contains(text, phrase) for phrase in phrases) or any(
            search(sentence, pattern) for pattern in patterns
        )

    questions = [name for name in case.fields if column_key(name) in QUESTIONS]
    longest = max(case.fields, key=lambda name: len(as_text(case.fields[name])))
    documents = [name for name in case.fields if name not in questions] if questions else [longest]
    try:
        cut = {name: _without(case.fields[name], holds_answer) for name in documents}
    except TimeoutError:
        return None
    if not any(left and left != case.fields[name] for name, left in cut.items()):
        return None
    fields = case.fields | cut
    # An abstention may well repeat words of the question.
    remaining = comparable(" ".join(map(as_text, fields.values())))
    checks: dict[str, Any] = {"expect": "abstain"}
    if forbidden := [phrase for phrase in phrases if not contains(remaining, phrase)]:
        checks["must_not_include"] = forbidden
    if "max_chars" in case.checks:
        checks["max_chars"] = case.checks["max_chars"]
    tags = {axis: "abstain" if fold(tag) == "answer" else tag for axis, tag in case.tags.items()}
    note = f"{case.id} without its answer; check that nothing left gives the answer away"
    return new_row(fields, checks, id=f"{case.id}-unanswerable", note=note, tags=tags, draft=True)


def _without(value: Any, unwanted: Callable[[str], bool]) -> Any:
    if isinstance(value, dict):
        return {key: _without(item, unwanted) for key, item in value.items()}
    if isinstance(value, list):
        return [left for item in value if (left := _without(item, unwanted)) != ""]
    if not isinstance(value, str):
        return value
    ends = [0, *(found.end() for found in _SENTENCE_END.finditer(value)), len(value)]
    sentences = [value[start:end] for start, end in pairwise(ends)]
    kept = [sentence for sentence in sentences if not unwanted(sentence)]
    return value if kept == sentences else "".join(kept).strip()
