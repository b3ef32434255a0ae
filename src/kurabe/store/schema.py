"""The store's tables, as numbered migrations. A released migration is never edited."""

import sqlite3
from pathlib import Path

from kurabe.core.errors import KurabeError

APPLICATION_ID = int.from_bytes(b"krbe")

MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        # The messages that many requests start with are kept once.
        "CREATE TABLE prefixes (hash TEXT PRIMARY KEY, messages TEXT NOT NULL)",
        # A call with no completion failed; its request is kept for the trace.
        "CREATE TABLE calls (key TEXT PRIMARY KEY, prefix TEXT, request TEXT NOT NULL,"
        " completion TEXT)",
        "CREATE TABLE tool_results (key TEXT PRIMARY KEY, result TEXT NOT NULL)",
        "CREATE TABLE case_sets (number INTEGER PRIMARY KEY, hash TEXT NOT NULL UNIQUE,"
        " complete INTEGER NOT NULL DEFAULT 0)",
        "CREATE TABLE cases (case_set INTEGER NOT NULL, position INTEGER NOT NULL,"
        " id TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (case_set, position))",
        "CREATE TABLE runs (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE,"
        " fingerprint TEXT NOT NULL, touched REAL NOT NULL, info TEXT NOT NULL, summary TEXT)",
        "CREATE TABLE records (run INTEGER NOT NULL, position INTEGER NOT NULL,"
        " arm INTEGER NOT NULL, repeat INTEGER NOT NULL, status TEXT NOT NULL, score REAL,"
        " body TEXT NOT NULL, trace TEXT, PRIMARY KEY (run, position, arm, repeat))",
        # A prediction that has not finished, and the scope of the calls that it may reuse.
        "CREATE TABLE predictions (fingerprint TEXT PRIMARY KEY, scope TEXT NOT NULL)",
    ),
)
WITH_PIECES = 2
"""The format of a store from when it first holds a long request in pieces. Its tables are those of
format 1, which is left as it is until then, so that a read-only store opens."""


def migrate(connection: sqlite3.Connection, path: Path) -> None:
    """Bring a store up to date, or refuse it untouched if it is not this release's to open."""
    if _version(connection, path) >= len(MIGRATIONS):
        return
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        # Read again under the lock: another process may have just migrated.
        for statements in MIGRATIONS[_version(connection, path) :]:
            for statement in statements:
                connection.execute(statement)
        connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def _version(connection: sqlite3.Connection, path: Path) -> int:
    version, owner, tables = connection.execute(
        "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_user_version, pragma_application_id"
    ).fetchone()
    if tables and owner != APPLICATION_ID:
        raise KurabeError(f"{path} is not a kurabe store. Choose another folder with --store.")
    if version > (newest := max(len(MIGRATIONS), WITH_PIECES)):
        raise KurabeError(
            f"{path} was written by a newer kurabe (store format {version}; this one reads up to"
            f" {newest}). Upgrade kurabe, or choose another folder with --store."
        )
    return int(version)
