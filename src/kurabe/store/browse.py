"""Read-only queries for paging through runs without decoding all their records."""

from collections.abc import Collection

import msgspec

from kurabe.core.case import Case
from kurabe.store.store import Store

_RECORDS = "FROM records WHERE run = (SELECT number FROM runs WHERE id = ?)"


def positions(store: Store, run_id: str) -> list[int]:
    """The position of each case that has a record, in order."""
    query = f"SELECT DISTINCT position {_RECORDS} ORDER BY position"
    return [position for (position,) in store.database.rows(query, run_id)]


def failing_positions(store: Store, run_id: str) -> set[int]:
    """The cases with a record that is an error or short of full marks."""
    query = f"SELECT position {_RECORDS} AND coalesce(score, 0) < 1"
    return {position for (position,) in store.database.rows(query, run_id)}


def revision(store: Store, run_id: str) -> tuple[float, int, int]:
    """When a run was last saved, its number of records and its newest: changes when it does."""
    (touched,) = store.database.one("SELECT touched FROM runs WHERE id = ?", run_id)
    query = f"SELECT count(*), coalesce(max(rowid), 0) {_RECORDS}"
    count, newest = store.database.one(query, run_id)
    return touched, count, newest


def verdicts(store: Store) -> dict[str, list[str]]:
    """The verdict of each run that has ended, by id."""
    query = "SELECT id, json_extract(summary, '$.verdict') FROM runs WHERE json_valid(summary)"
    return {id_: msgspec.json.decode(found or "[]") for id_, found in store.database.rows(query)}


def cases_named(store: Store, data_hash: str, ids: Collection[str]) -> list[Case]:
    """Those of some ids' cases that a set has."""
    query = (
        "SELECT body FROM cases WHERE case_set = (SELECT number FROM case_sets WHERE hash = ?)"
        " AND id IN (SELECT value FROM json_each(?))"
    )
    rows = store.database.rows(query, data_hash, msgspec.json.encode(list(ids)).decode())
    return [store.decode(body, Case) for (body,) in rows]
