"""Deleting runs, and the stored calls that only they used."""

from collections.abc import Sequence
from contextlib import ExitStack

from msgspec import Struct

from kurabe.core.errors import KurabeError
from kurabe.core.text import as_text
from kurabe.store.database import Write
from kurabe.store.requests import DELETE_UNUSED
from kurabe.store.store import Store

_CHOSEN = "(SELECT number FROM runs WHERE id IN (SELECT value FROM json_each(?1)))"
_CALLS_OF = (
    "SELECT step.value FROM records, json_tree(iif(json_valid(trace), trace, 'null')) AS step"
    " WHERE step.key = 'call' AND run"
)
_OWN_CALLS = f"key IN ({_CALLS_OF} IN {_CHOSEN} EXCEPT {_CALLS_OF} NOT IN {_CHOSEN})"
_SETS_OF = (
    "SELECT part.value FROM runs, json_each(iif(json_valid(info), info, 'null')) AS part"
    " WHERE part.key IN ('data_hash', 'pool_hash') AND number"
)
_OWN_SETS = f"hash IN ({_SETS_OF} IN {_CHOSEN} EXCEPT {_SETS_OF} NOT IN {_CHOSEN})"


class ListedRun(Struct, frozen=True):
    """What is said of a run before it is deleted. A damaged run has these too."""

    id: str
    touched: float
    records: int
    command: str


def listed_runs(store: Store) -> list[ListedRun]:
    """Every run, the latest first."""
    query = (
        "SELECT id, touched, (SELECT count(*) FROM records WHERE run = number),"
        " iif(json_valid(info), coalesce(nullif(json_extract(info, '$.command'), ''),"
        " json_extract(info, '$.data[0]'), ''), '(damaged)') FROM runs ORDER BY touched DESC"
    )
    return [ListedRun(*row) for row in store.database.rows(query)]


def count_calls(store: Store, run_ids: Sequence[str]) -> int:
    """How many stored replies these runs used and no other run did."""
    query = f"SELECT count(completion) FROM calls WHERE {_OWN_CALLS}"
    return int(store.database.one(query, as_text(run_ids))[0])


def delete_runs(store: Store, run_ids: Sequence[str], *, calls: bool) -> None:
    """Delete runs in one transaction, with the cases that no other run has, and free the space."""
    statements = [
        f"DELETE FROM cases WHERE case_set IN (SELECT number FROM case_sets WHERE {_OWN_SETS})",
        f"DELETE FROM case_sets WHERE {_OWN_SETS}",
        f"DELETE FROM records WHERE run IN {_CHOSEN}",
        f"DELETE FROM runs WHERE number IN {_CHOSEN}",
    ]
    if calls:
        statements.insert(0, f"DELETE FROM calls WHERE {_OWN_CALLS}")
    writes: list[Write] = [(statement, (as_text(run_ids),)) for statement in statements]
    writes += [(DELETE_UNUSED, ())] * calls
    query = f"SELECT fingerprint, max(id) FROM runs WHERE number IN {_CHOSEN} GROUP BY fingerprint"
    with ExitStack() as locks:
        for fingerprint, run_id in list(store.database.rows(query, as_text(run_ids))):
            if fingerprint and not locks.enter_context(store.lock(fingerprint)):
                raise KurabeError(f"The command of run {run_id} is running. Nothing was deleted.")
        store.database.write(writes)
    store.database.one("VACUUM")
