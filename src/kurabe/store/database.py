"""One SQLite connection: opening it, grouping writes, and explaining its failures."""

import asyncio
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from kurabe.core.errors import KurabeError
from kurabe.store.schema import migrate

_BUSY_SECONDS = 60
Write = tuple[str, Sequence[Any]]


class StoreError(KurabeError):
    """The store could not be read or written."""


class Database:
    """A connection in WAL mode, which several processes can share."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._pending: list[Write] = []
        self._waiters: list[asyncio.Future[None]] = []
        try:
            self._connection = sqlite3.connect(
                path.absolute().as_uri() + (mode := _read_only_mode(path)),
                timeout=_BUSY_SECONDS,
                isolation_level=None,
                check_same_thread=False,
                uri=True,
            )
        except sqlite3.Error as error:
            raise self._explain(error) from error
        try:
            migrate(self._connection, path)
            if not mode:
                self._use_wal()
            # In WAL mode this survives a killed process; a power cut can lose the last writes.
            self._connection.execute("PRAGMA synchronous = NORMAL")
            self._connection.execute("PRAGMA wal_autocheckpoint = 8000")
            self._connection.execute("PRAGMA cache_size = -48000")
        except (sqlite3.Error, KurabeError) as error:
            self._connection.close()
            raise self._explain(error) if isinstance(error, sqlite3.Error) else error from None

    def one(self, query: str, *values: Any) -> Any:
        """The first row of a query, or None."""
        try:
            return self._connection.execute(query, values).fetchone()
        except sqlite3.Error as error:
            raise self._explain(error) from error

    def rows(self, query: str, *values: Any) -> Iterator[Any]:
        """Stream a query's rows. Do not write until they are all read."""
        try:
            cursor = self._connection.execute(query, values)
            while page := cursor.fetchmany(256):
                yield from page
        except sqlite3.Error as error:
            raise self._explain(error) from error

    def write(self, writes: Iterable[Write]) -> None:
        """Make some writes in one transaction."""
        try:
            with self._connection:
                self._connection.execute("BEGIN IMMEDIATE")
                for statement, values in writes:
                    self._connection.execute(statement, values)
        except sqlite3.Error as error:
            raise self._explain(error) from error

    def write_soon(self, *writes: Write) -> asyncio.Future[None]:
        """Commit with all else that this turn of the event loop writes; await it to be sure."""
        loop = asyncio.get_running_loop()
        if not self._pending:
            loop.call_soon(self._flush)
        self._pending += writes
        self._waiters.append(waiter := loop.create_future())
        return waiter

    def close(self) -> None:
        self._flush()
        self._connection.close()

    def _flush(self) -> None:
        pending, waiters, self._pending, self._waiters = self._pending, self._waiters, [], []
        failure = None
        try:
            if pending:
                self.write(pending)
        except StoreError as error:
            failure = error
        for waiter in waiters:
            if waiter.done():
                continue
            if failure:
                waiter.set_exception(failure)
            else:
                waiter.set_result(None)

    def _use_wal(self) -> None:
        # Changing the journal mode ignores the busy timeout, and two new runs can race to do it.
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                self._connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                    raise
                time.sleep(0.02)

    def _explain(self, error: sqlite3.Error) -> StoreError:
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            return StoreError(
                f"{self.path}: cannot write to the store ({error}); the disk may be full. What was"
                " saved is intact: free some space, and run the same command again to resume."
            )
        if name.startswith("SQLITE_READONLY"):
            return StoreError(
                f"{self.path}: the store is read-only, so its runs can be read but none added."
                " Copy it, or choose another folder with --store."
            )
        return StoreError(
            f"{self.path}: cannot use the store ({error}). Choose another folder with --store."
        )


def _read_only_mode(path: Path) -> str:
    """The URI parameters that open a store which cannot be written; "" if it can be."""
    if not path.exists() or (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
        return ""
    # A reader in WAL mode makes two files beside the store, unless a writer has left them there.
    return "?mode=ro" if Path(f"{path}-wal").exists() else "?immutable=1"
