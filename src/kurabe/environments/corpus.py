"""The user's own pages, read from text, Markdown or tables and indexed with SQLite's FTS5."""

import hashlib
import html
import os
import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from kurabe.core.errors import KurabeError
from kurabe.core.files import cache_dir, replacing
from kurabe.core.text import as_text, digest, excerpt, fold, normalise, shorten
from kurabe.core.usercode import call
from kurabe.data.cells import is_empty, structured
from kurabe.data.columns import find
from kurabe.data.encoding import read_text
from kurabe.data.formats.base import Row, Table
from kurabe.data.tables import open_table
from kurabe.environments.base import PerLoopSemaphore
from kurabe.environments.pages import PageSource, split_sentences

_PROSE = (".txt", ".text", ".md", ".markdown")
_TABLES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet", ".xlsx")
_TITLES = ("title", "name", "題名", "タイトル", "id", "_id")
_TEXTS = ("text", "contents", "content", "body", "sentences", "passage", "paragraph", "本文")
_MOST_HASHED_BYTES = 64_000_000
_FRONT_MATTER = re.compile(r"\A---\n(.{0,5000}?)\n---\n", re.DOTALL)
_HEADING = re.compile(r"\A\s*+(?:#[ \xa0\u3000]+(.+)|(.+)\n=+$)", re.MULTILINE)
_MARKUP = re.compile(r"^ {0,3}(?:#{1,6} .*|```.*|[-=*_]{3,} *$|> ?)|\*\*", re.MULTILINE)
_LINK = re.compile(r"!?\[([^\[\]\n]{0,200})\]\([^()\s]{0,500}\)")
_WRAPPED = re.compile(r"(?<=\S)[ \t]*+\n(?![ \t]*+(?:\n|[-*+・|]|\d+[.)] ))[ \t]*+")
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


class Document(NamedTuple):
    """A page, or one passage of a page."""

    title: str
    body: str | list[str]
    """Its text, or its sentences where the file has them apart."""
    alias: str = ""
    """Another name that finds it: its file's."""


def corpus_files(path: Path) -> list[Path]:
    """The file itself, or a folder's readable files at any depth, less hidden ones."""
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise KurabeError(f"{path}: there is no such file or folder for --corpus.")
    files = []
    for folder, below, names in os.walk(path):
        below[:] = [name for name in below if not name.startswith((".", "__MACOSX"))]
        files += [Path(folder, name) for name in names if not name.startswith((".", "~$"))]
    if not (files := sorted(f for f in files if _suffix(f) in _PROSE + _TABLES and f.is_file())):
        raise KurabeError(f"{path}: it holds no file ending in {', '.join(_PROSE + _TABLES)}.")
    return files


def fingerprint(file: Path) -> str:
    """A hash of a file, or for a large one its size and modification time."""
    try:
        status = file.stat()
        if status.st_size > _MOST_HASHED_BYTES:
            return f"{status.st_size} {status.st_mtime_ns}"
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise KurabeError(f"{file}: cannot read it: {error.strerror}.") from error


def read_documents(sources: Iterable[Path | Table]) -> Iterator[Document]:
    """Every passage that has some text."""
    for source in sources:
        if isinstance(source, Table):
            found: Iterable[Document] = _table(source)
        elif is_prose(source):
            found = [_prose(source)]
        else:
            found = _table(open_table(str(source), names=("title", "text")))
        yield from (document for document in found if "".join(document.body).strip())


def is_prose(file: Path) -> bool:
    """Whether a file is one page, which its name can find."""
    return _suffix(file) in _PROSE


def _suffix(file: Path) -> str:
    return Path(file.name.lower().removesuffix(".gz")).suffix


def _prose(file: Path) -> Document:
    name = os.fsencode(Path(file.name.removesuffix(".gz")).stem).decode(errors="replace")
    title, text = name.replace("_", " "), read_text(file)
    if _suffix(file) in (".md", ".markdown"):
        front = _FRONT_MATTER.match(text)
        text = text[front.end() :] if front else text
        if heading := _HEADING.match(text):
            title, text = (heading[1] or heading[2]).strip("#* "), text[heading.end() :]
        if front and (named := re.search(r"^title: *(.+)", front[1], re.MULTILINE)):
            title = named[1].strip("\"' ")
        text = _LINK.sub(r"\1", _MARKUP.sub("", text))
    return Document(title, _WRAPPED.sub(_unwrap, text), name)


def _unwrap(found: re.Match[str]) -> str:
    """What joins hard-wrapped lines: a space in English, nothing in Japanese."""
    return "" if found.string[found.start() - 1] >= "\u3000" else " "


def _table(table: Table) -> Iterator[Document]:
    titles, texts = find(table.columns, _TITLES), find(table.columns, _TEXTS)
    contexts = find(table.columns, ("context",))
    if not texts and not contexts:
        raise KurabeError(
            f"{table.name}: a corpus needs the columns title and text, or HotpotQA's context;"
            f" this has {shorten(', '.join(table.columns), 200) or 'none'}."
        )
    for row in table:
        body = _first(row, texts or contexts)
        if not texts and table.is_spreadsheet:
            body = structured(body, row.place)
        if not texts and isinstance(body, list | dict):
            yield from _paragraphs(body, row.place)
        elif body is not None:
            title = _first(row, titles)
            body = _body(body)
            opening = excerpt("".join(body), 60)
            yield Document(opening if title is None else as_text(title).strip(), body)


def _first(row: Row, columns: list[str]) -> Any:
    return next((value for name in columns if not is_empty(value := row.values.get(name))), None)


def _paragraphs(context: Any, place: str) -> Iterator[Document]:
    match context:
        case {"title": [*titles], "sentences": [*bodies]} if len(titles) == len(bodies):
            context = list(zip(titles, bodies, strict=True))
    for paragraph in context:
        match paragraph:
            case [str(title), body] | {"title": str(title), "text": body}:
                yield Document(title.strip(), _body(body))
            case _:
                raise KurabeError(f"{place}: context must list pairs of a title and its sentences.")


def _body(value: Any) -> str | list[str]:
    if isinstance(value, list):
        return [sentence for item in value if (sentence := as_text(item).strip())]
    return as_text(value)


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
