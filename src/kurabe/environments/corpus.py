"""The user's own pages, indexed once with SQLite's FTS5."""

import html
import re
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec

from kurabe.core.errors import KurabeError
from kurabe.core.files import cache_dir, replacing
from kurabe.core.text import digest, fold, normalise
from kurabe.core.usercode import call
from kurabe.data.formats.base import Table
from kurabe.environments.base import PerLoopSemaphore
from kurabe.environments.documents import (
    Document,
    corpus_files,
    fingerprint,
    is_prose,
    read_documents,
)
from kurabe.environments.pages import PageSource, split_sentences

_VERSION = 1
_MOST_TERMS = 64
_TITLE_WEIGHT = 10
_STOP_WORDS = {"a", "an", "and", "by", "for", "in", "is", "of", "on", "the", "to", "was"}
_UNSPACED = re.compile("[\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uf900-\ufaff]+")
_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
CREATE TABLE passages (id INTEGER PRIMARY KEY, name, alias, title, hash UNIQUE, body);
CREATE INDEX by_name ON passages (name);
CREATE INDEX by_alias ON passages (alias) WHERE alias IS NOT NULL;
CREATE VIRTUAL TABLE words USING fts5(title, body, content='', tokenize='porter unicode61');
"""


class Corpus(PageSource):
    """A folder, a file or a table of pages. Passages with the same title make one page.

    Files are indexed in the cache folder, and a table given in memory is indexed in memory.
    """

    def __init__(self, source: str | PathLike[str] | Table) -> None:
        self._database: sqlite3.Connection | None = None
        self._opening = PerLoopSemaphore(1)
        self._index: Path | None = None
        self._sources: Sequence[Path | Table]
        if isinstance(source, Table):
            self._source_name, self._sources, self.reusable = source.name, [source], False
            self.identity = digest(_VERSION, list(map(digest, read_documents([source]))))
        elif isinstance(source, str | PathLike):
            path = Path(source).expanduser() if str(source).startswith("~/") else Path(source)
            self._source_name, self._sources = str(path), corpus_files(path)
            self.identity = _identity(path)
            self._index = cache_dir() / "corpora" / f"{self.identity}.sqlite"
        else:
            raise KurabeError(
                "A corpus is a file, a folder, or rows with a title and a text,"
                f" not {type(source).__name__}."
            )
        # The wrong kind of file is refused now, before any model is called.
        indexed = self._index and self._index.exists()
        if not indexed and next(read_documents(self._sources), None) is None:
            raise KurabeError(f"{self._source_name}: the corpus has no text in it.")

    async def open(self) -> None:
        async with self._opening.current():
            if self._database is None:
                self._database = await call(self._connect)

    async def close(self) -> None:
        if self._database:
            self._database.close()
        self._database = None

    async def page(self, title: str) -> Sequence[str] | None:
        name = _name(title)
        rows = self._rows("SELECT title, body FROM passages WHERE name = ? ORDER BY id", name)
        rows = rows or self._rows("SELECT title, body FROM passages WHERE alias = ? LIMIT 1", name)
        # Titles that differ only in case are different pages: "Red Dwarf" and "Red dwarf".
        chosen = title if any(row[0] == title for row in rows) else rows and rows[0][0]
        bodies = [msgspec.json.decode(body) for found, body in rows if found == chosen]
        return [
            sentence
            for body in bodies
            for sentence in (split_sentences(body) if isinstance(body, str) else body)
        ] or None

    async def similar(self, query: str, count: int) -> Sequence[str]:
        spaced = _UNSPACED.sub(
            lambda run: f" {' '.join(_bigrams(run[0])[:-1]) or run[0]} ", fold(query)
        )
        terms = list(dict.fromkeys(re.findall(r"[^\W_]+", spaced)))
        # Ranking every page that has "the" is slow in a large corpus, and changes little.
        terms = ([term for term in terms if term not in _STOP_WORDS] or terms)[:_MOST_TERMS]
        if not terms:
            return ()
        # A lone character is found at the start of a pair.
        match = " OR ".join(f'"{t}"*' if _UNSPACED.fullmatch(t) else f'"{t}"' for t in terms)
        rows = self._rows(
            "SELECT passages.title FROM passages JOIN ("
            f" SELECT rowid, bm25(words, {_TITLE_WEIGHT}, 1) AS score FROM words"
            " WHERE words MATCH ? ORDER BY score, rowid LIMIT 200"
            ") AS hits ON hits.rowid = passages.id ORDER BY score, id",
            match,
        )
        return list(dict.fromkeys(title for (title,) in rows))[:count]

    def _rows(self, query: str, value: str) -> list[Any]:
        assert self._database is not None
        try:
            return self._database.execute(query, (value,)).fetchall()
        except sqlite3.Error as error:
            raise KurabeError(f"{self._index}: {error}. Delete it to index afresh.") from error

    def _connect(self) -> sqlite3.Connection:
        if self._index is None:
            database = sqlite3.connect(":memory:", check_same_thread=False)
            _fill(database, read_documents(self._sources))
            return database
        try:
            if not self._index.exists():
                with replacing(self._index) as scratch, closing(sqlite3.connect(scratch)) as new:
                    _fill(new, read_documents(self._sources))
                    if _identity(Path(self._source_name)) != self.identity:
                        raise KurabeError(
                            f"{self._source_name} changed during the run. Run it again."
                        )
            address = f"{self._index.resolve().as_uri()}?immutable=1"
            return sqlite3.connect(address, uri=True, check_same_thread=False)
        except sqlite3.Error as error:
            raise KurabeError(
                f"{self._source_name}: cannot index it in {self._index}: {error}"
            ) from error


def _identity(path: Path) -> str:
    files = corpus_files(path)
    root = path.parent if files == [path] and is_prose(path) else path  # Its name is its title.
    names = [str(file.relative_to(root)) for file in files]
    return digest(_VERSION, names, [fingerprint(file) for file in files])


def _fill(database: sqlite3.Connection, documents: Iterable[Document]) -> None:
    database.executescript(_SCHEMA)
    for title, body, alias in documents:
        row = (_name(title), _name(alias) or None, title, digest(title, body))
        added = database.execute(
            "INSERT OR IGNORE INTO passages VALUES (NULL, ?, ?, ?, ?, ?)",
            (*row, msgspec.json.encode(body)),
        )
        if added.rowcount:
            text = body if isinstance(body, str) else " ".join(body)
            database.execute(
                "INSERT INTO words (rowid, title, body) VALUES (?, ?, ?)",
                (added.lastrowid, _indexed(f"{title} {alias}"), _indexed(text)),
            )
    database.commit()


def _name(title: str) -> str:
    return normalise(html.unescape(title).replace("_", " "))  # HotpotQA writes & as &amp;.


def _indexed(text: str) -> str:
    """A text as it is indexed. Japanese has no spaces to split on, so it becomes bigrams."""
    return _UNSPACED.sub(lambda run: f" {' '.join(_bigrams(run[0]))} ", fold(text))


def _bigrams(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(len(run))]
