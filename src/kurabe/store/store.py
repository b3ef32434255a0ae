"""Reading and writing calls, cases, records and runs."""

import asyncio
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec
from msgspec.structs import replace

from kurabe.core.case import Case
from kurabe.core.errors import KurabeError, suggest
from kurabe.core.judgement import GivenLabels
from kurabe.core.record import Record, Step
from kurabe.core.request import Completion, Message, Request
from kurabe.core.run import RunInfo
from kurabe.core.text import digest
from kurabe.store import requests
from kurabe.store.database import Database, StoreError, Write

FILE_NAME = "store.sqlite"
_PAGE = 500
_RUN = "(SELECT number FROM runs WHERE id = ?)"
_SET = "(SELECT number FROM case_sets WHERE hash = ?)"
_JSON = "CAST(? AS TEXT)"
_SAVE_CALL = (
    f"INSERT INTO calls VALUES (?, ?, {_JSON}, {_JSON}) ON CONFLICT (key)"
    " DO UPDATE SET completion = coalesce(completion, excluded.completion)"
)
_SAVE_RECORD = f"INSERT OR REPLACE INTO records VALUES ({_RUN}, ?, ?, ?, ?, ?, {_JSON}, {_JSON})"

_encode = msgspec.json.Encoder().encode
_decode_case = msgspec.json.Decoder(Case).decode
_KINDS = {"RunInfo": "description", "Step": "trace", "Completion": "reply", "tuple": "request"}
_KINDS["Piece"] = "request"
T = TypeVar("T")


def store_folder(chosen: str | os.PathLike[str] | None) -> Path:
    return Path(chosen or os.environ.get("KURABE_STORE") or ".kurabe")


class Store:
    """A folder holding everything that runs have asked, been told and concluded."""

    def __init__(
        self, folder: str | os.PathLike[str] | None = None, *, create: bool = True
    ) -> None:
        self.folder = store_folder(folder)
        path = self.folder / FILE_NAME
        try:
            if not path.exists():
                if not create:
                    raise KurabeError(f"There are no runs in {self.folder}. Is --store right?")
                self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise KurabeError(f"{self.folder}: cannot keep a store: {error.strerror}") from error
        self.database = Database(path)
        self._prefixes: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()

    def decode(self, text: str, kind: type[T], run_id: str | None = None) -> T:
        """A stored value, or an error that says how to get past a damaged one."""
        try:
            return msgspec.json.decode(text, type=kind)
        except (msgspec.DecodeError, TypeError) as error:
            what = _KINDS.get(kind.__name__, kind.__name__.lower())
            place = f"a {what} of run {run_id}" if run_id else f"a stored {what}"
            remedy = (
                f"`kurabe prune {run_id}` deletes that run, and its command makes it again from"
                " the stored calls."
                if run_id
                else "Add --fresh to call again, or choose another folder with --store."
            )
            raise StoreError(
                f"{self.database.path}: {place} is damaged ({error}). {remedy}"
            ) from None

    @contextmanager
    def lock(self, fingerprint: str) -> Iterator[bool]:
        """Whether this block alone now works on a run. A killed process holds no lock."""
        from filelock import FileLock, Timeout

        lock = FileLock(self.folder / f"{fingerprint}.lock", thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            yield False
            return
        except OSError as error:
            raise StoreError(
                f"{self.folder}: cannot write to the store: {error.strerror}."
                " Choose another folder with --store."
            ) from None
        try:
            yield True
        finally:
            with suppress(OSError):
                Path(lock.lock_file).unlink()
            lock.release()

    # Calls

    def completion(self, key: str) -> Completion | None:
        row = self.database.one("SELECT completion FROM calls WHERE key = ?", key)
        return self.decode(row[0], Completion) if row and row[0] else None

    def call(self, key: str) -> tuple[Request, Completion | None]:
        """The request behind a trace's model step, and its completion unless it failed."""
        row = self.database.one("SELECT request, prefix, completion FROM calls WHERE key = ?", key)
        if row is None:
            raise StoreError(f"{self.database.path}: a call of this run is no longer stored.")
        rest, prefix, completion = row
        before = requests.chain(self.database, prefix)
        shared = before.pop(0) if before and not before[0].startswith("{") else "[]"
        start = "".join(self.decode(piece, requests.Piece).text for piece in before)
        request = self.decode(start + rest, Request)
        messages = self.decode(shared, tuple[Message, ...]) + request.messages
        reply = self.decode(completion, Completion) if completion else None
        return replace(request, messages=messages), reply

    def save_call(
        self, key: str, request: Request, completion: Completion | None
    ) -> asyncio.Future[None]:
        writes, prefix, rest = requests.split(request, self._prefixes)
        reply = _encode(completion) if completion else None
        writes.append((_SAVE_CALL, (key, prefix, rest, reply)))
        return self.database.write_soon(*writes)

    def tool_result(self, key: str) -> Any:
        row = self.database.one("SELECT result FROM tool_results WHERE key = ?", key)
        return self.decode(row[0], dict) if row else None

    def save_tool_result(self, key: str, result: Any) -> asyncio.Future[None]:
        statement = f"INSERT OR IGNORE INTO tool_results VALUES (?, {_JSON})"
        return self.database.write_soon((statement, (key, _encode(result))))

    def thinks(self, identity: str) -> bool:
        """Whether a model has been found to reason before it answers."""
        return self.tool_result(digest("thinks", identity)) is not None

    def save_thinks(self, identity: str) -> None:
        # That table holds any JSON by key, and a new one would change the store's format.
        statement = "INSERT OR IGNORE INTO tool_results VALUES (?, '{}')"
        self.database.write([(statement, (digest("thinks", identity),))])

    # Cases

    def save_cases(self, data_hash: str, cases: Iterable[Case]) -> None:
        """Keep a set of cases under its hash. They are not even read if it is there already."""
        if self.database.one("SELECT 1 FROM case_sets WHERE hash = ? AND complete", data_hash):
            return
        self.database.write([("INSERT OR IGNORE INTO case_sets (hash) VALUES (?)", (data_hash,))])
        (number,) = self.database.one(f"SELECT {_SET}", data_hash)
        statement = f"INSERT OR REPLACE INTO cases VALUES (?, ?, ?, {_JSON})"
        writes = ((statement, (number, c.position, c.id, _encode(c))) for c in cases)
        while page := list(islice(writes, 10 * _PAGE)):
            self.database.write(page)
        self.database.write([("UPDATE case_sets SET complete = 1 WHERE number = ?", (number,))])

    def cases(self, data_hash: str) -> Iterator[Case]:
        """Stream a set of cases in file order. Writing meanwhile is safe."""
        query = (
            f"SELECT body FROM cases WHERE case_set = {_SET} AND position > ?"
            f" ORDER BY position LIMIT {_PAGE}"
        )
        last = -1
        while page := [
            self._case(body, data_hash) for (body,) in self.database.rows(query, data_hash, last)
        ]:
            yield from page
            last = page[-1].position

    def case_at(self, data_hash: str, position: int) -> Case:
        query = f"SELECT body FROM cases WHERE case_set = {_SET} AND position = ?"
        return self._case((self.database.one(query, data_hash, position) or [""])[0], data_hash)

    def case_named(self, data_hash: str, case_id: str) -> Case:
        source = f"FROM cases WHERE case_set = {_SET}"
        if row := self.database.one(f"SELECT body {source} AND id = ?", data_hash, case_id):
            return self._case(row[0], data_hash)
        known = [id_ for (id_,) in self.database.rows(f"SELECT id {source} LIMIT 5000", data_hash)]
        raise KurabeError(f"The run has no case {case_id!r}. {suggest(case_id, known, most=5)}")

    def _case(self, body: str, data_hash: str) -> Case:
        try:
            return _decode_case(body)
        except (msgspec.DecodeError, TypeError) as error:
            with suppress(StoreError):  # So that the next run on this data stores it again.
                statement = "UPDATE case_sets SET complete = 0 WHERE hash = ?"
                self.database.write([(statement, (data_hash,))])
            raise StoreError(
                f"{self.database.path}: a stored case is damaged ({error}). Run the same data"
                " again to store it anew; no stored call is lost."
            ) from None

    # Records

    def save_record(self, run_id: str, record: Record, trace: Step | None) -> asyncio.Future[None]:
        return self.database.write_soon(_record_write(run_id, record, trace))

    def save_records(self, run_id: str, records: Iterable[Record]) -> None:
        """Keep records that have no trace."""
        writes = (_record_write(run_id, record, None) for record in records)
        while page := list(islice(writes, _PAGE)):
            self.database.write(page)

    def records(self, run_id: str, position: int | None = None) -> Iterator[Record]:
        """Stream a run's records, or one case's, ordered by position, arm and repeat."""
        where, values = ("", ()) if position is None else ("AND position = ?", (position,))
        query = (
            f"SELECT body FROM records WHERE run = {_RUN} {where} ORDER BY position, arm, repeat"
        )
        return (
            self.decode(body, Record, run_id)
            for (body,) in self.database.rows(query, run_id, *values)
        )

    def scores(self, run_id: str, position: int) -> dict[tuple[int, int], float]:
        """The scores that one case already has, by arm and repeat. Errors have none."""
        query = (
            f"SELECT arm, repeat, score FROM records WHERE run = {_RUN} AND position = ?"
            " AND score IS NOT NULL"
        )
        rows = self.database.rows(query, run_id, position)
        return {(arm, repeat): score for arm, repeat, score in rows}

    def count_records(self, run_id: str) -> tuple[int, int]:
        """How many of a run's records have a score, and how many are errors."""
        query = f"SELECT count(score), count(*) FROM records WHERE run = {_RUN}"
        scored, total = self.database.one(query, run_id)
        return scored, total - scored

    def trace(self, run_id: str, record: Record) -> Step | None:
        """The tree of steps behind a record; None for a reply made elsewhere."""
        row = self.database.one(
            f"SELECT trace FROM records WHERE run = {_RUN} AND position = ? AND arm = ?"
            " AND repeat = ?",
            *(run_id, record.position, record.arm, record.repeat),
        )
        return self.decode(row[0], Step, run_id) if row and row[0] else None

    def clear_records(self, run_id: str, arm: int | None = None) -> None:
        """Forget a run's records, or one arm's, so that they are made again from stored calls."""
        statement = f"DELETE FROM records WHERE run = {_RUN} AND arm = coalesce(?, arm)"
        self.database.write([(statement, (run_id, arm))])

    # Runs

    def save_run(self, info: RunInfo, fingerprint: str, summary: Any = None) -> None:
        """Keep a run's state, and make it the `last` run."""
        statement = (
            f"INSERT INTO runs (id, fingerprint, touched, info, summary)"
            f" VALUES (?, ?, ?, {_JSON}, {_JSON}) ON CONFLICT (id) DO UPDATE SET"
            " touched = excluded.touched, info = excluded.info, summary = excluded.summary"
        )
        body = None if summary is None else _encode(summary)
        self.database.write([(statement, (info.id, fingerprint, time.time(), _encode(info), body))])

    def save_labels(self, run_id: str, labels: GivenLabels) -> None:
        """Replace a run's `labels`, and leave the order of runs as it is."""
        statement = f"UPDATE runs SET info = json_set(info, '$.labels', json({_JSON})) WHERE id = ?"
        self.database.write([(statement, (_encode(labels), run_id))])

    def runs(self) -> Sequence[RunInfo]:
        """Every run, the latest first."""
        rows = self.database.rows("SELECT id, info FROM runs ORDER BY touched DESC")
        return [self.decode(info, RunInfo, run_id) for run_id, info in rows]

    @classmethod
    def runs_in(cls, folder: str | os.PathLike[str] | None) -> Sequence[RunInfo]:
        """Every run in a folder, which need not hold a store yet."""
        if not (store_folder(folder) / FILE_NAME).exists():
            return []
        with cls(folder) as store:
            return store.runs()

    def run(self, reference: str) -> RunInfo:
        """The run with this id or unique start of one, or `last` or `previous`."""
        run_id = self.run_id(reference)
        (info,) = self.database.one("SELECT info FROM runs WHERE id = ?", run_id)
        return self.decode(info, RunInfo, run_id)

    def run_id(self, reference: str) -> str:
        """The whole id of the run that `run` would find."""
        ids = [id_ for (id_,) in self.database.rows("SELECT id FROM runs ORDER BY touched DESC")]
        if not ids:
            raise KurabeError(f"There are no runs in {self.folder}. Is --store right?")
        if reference == "previous" and len(ids) < 2:
            raise KurabeError(
                f"There is no run before the last in {self.folder}. Running the very same"
                " experiment again does not make a new one."
            )
        by_word = {"last": ids[:1], "previous": ids[1:2]}
        found = by_word.get(reference) or [i for i in ids if i.startswith(reference)]
        if len(found) > 1:
            raise KurabeError(f"{reference!r} could be any of the runs {', '.join(found[:5])}.")
        if not found:
            hint = suggest(reference, ["last", *ids], most=5)
            raise KurabeError(f"There is no run {reference!r} in {self.folder}. {hint}")
        return str(found[0])

    def run_like(self, fingerprint: str) -> RunInfo | None:
        """The latest run of the very same experiment."""
        query = "SELECT info, id FROM runs WHERE fingerprint = ? ORDER BY number DESC"
        row = self.database.one(query, fingerprint)
        return self.decode(row[0], RunInfo, row[1]) if row else None

    def summary(self, run_id: str) -> str | None:
        """The JSON summary stored when a run last ended; None while it runs, or if it died."""
        row = self.database.one("SELECT summary FROM runs WHERE id = ?", run_id)
        return row[0] if row else None

    def gate(self, run_id: str) -> str | None:
        """The JSON of the gate's verdict, which is stored with the summary."""
        query = "SELECT json_extract(summary, '$.gate') FROM runs WHERE id = ?"
        return self.database.one(query, run_id)[0] or None

    def served(self) -> dict[str, dict[str, dict[str, float]]]:
        """`RunInfo.served` of every run, by its id."""
        query = "SELECT id, json_extract(info, '$.served') FROM runs WHERE json_valid(info)"
        return {id_: msgspec.json.decode(found or "{}") for id_, found in self.database.rows(query)}

    # Predictions

    def unfinished_prediction(self, fingerprint: str) -> tuple[str, Any] | None:
        """The scope of a prediction's calls, and the hashes of the user's code if they are kept."""
        row = self.database.one("SELECT scope FROM predictions WHERE fingerprint = ?", fingerprint)
        if row is None:
            return None
        scope, _, user_code = row[0].partition(" ")
        return scope, self.decode(user_code, dict) if user_code else None

    def save_prediction(self, fingerprint: str, scope: str, user_code: Any) -> None:
        values = fingerprint, f"{scope} {_encode(user_code).decode()}"
        self.database.write([("INSERT OR REPLACE INTO predictions VALUES (?, ?)", values)])

    def end_prediction(self, fingerprint: str) -> None:
        self.database.write([("DELETE FROM predictions WHERE fingerprint = ?", (fingerprint,))])


def _record_write(run_id: str, record: Record, trace: Step | None) -> Write:
    place = (run_id, record.position, record.arm, record.repeat)
    tree = None if trace is None else _encode(trace)
    return _SAVE_RECORD, (*place, record.status, record.score, _encode(record), tree)
