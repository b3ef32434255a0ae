"""Reading a corpus: folders of text or Markdown, tables of pages, and HotpotQA's paragraphs."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from kurabe.core.errors import KurabeError
from kurabe.core.text import as_text, shorten
from kurabe.data.cells import is_empty, structured
from kurabe.data.columns import find
from kurabe.data.encoding import read_text
from kurabe.data.formats.base import Row, Table
from kurabe.data.tables import open_table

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
            opening = shorten(" ".join("".join(body)[:200].split()), 60)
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
