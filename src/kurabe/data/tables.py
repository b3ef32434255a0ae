"""Opening any data file as a table of rows."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from kurabe.core.errors import KurabeError
from kurabe.data import limits
from kurabe.data.encoding import TextFile, text_file
from kurabe.data.formats.base import Row, Table
from kurabe.data.formats.delimited import has_header, is_r_table, open_delimited
from kurabe.data.formats.grid import Hints
from kurabe.data.formats.jsonl import open_json
from kurabe.data.local import File, is_file, local_file

__all__ = ["Row", "Table", "open_file", "open_plain", "open_table", "plain_lines"]

_FORMATS = {
    ".jsonl": "json",
    ".ndjson": "json",
    ".jsonlines": "json",
    ".json": "json",
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".yaml": "yaml",
    ".yml": "yaml",
    ".conllu": "conllu",
}
_SHEET = re.compile(r"(.+\.xls[xm])#(.+)", re.IGNORECASE)
_JSON = re.compile(r'\s*(\{\s*"|\[\s*(\{|\[|"|\]))')
_CONLLU = re.compile(r"^1(-\d+)?(\t[^\t\n]+){9}$", re.MULTILINE)
_YAML = re.compile(r"(\s*(#.*|---)\n)*+\s*- +\{?\w+:\s")


def open_table(
    source: str,
    *,
    header: bool | None = None,
    names: Sequence[str] = (),
    encoding: str | None = None,
) -> Table:
    """The rows of a file, a pipe or `hf:OWNER/DATASET[/CONFIG][:SPLIT]`.

    `header` says whether a spreadsheet's first row names its columns. When it is None that is
    worked out, helped by `names`: columns that the user has asked for. `encoding` is for text
    that is not UTF-8, and is otherwise detected.
    """
    hints = Hints(header, names, encoding)
    if source.startswith("hf:"):
        from kurabe.data.hub import open_dataset

        return open_dataset(source, lambda file: open_file(file, hints))
    if (found := _SHEET.fullmatch(source)) and not is_file(source):
        return open_file(local_file(found[1]), hints, sheet=found[2])
    return open_file(local_file(source), hints)


def open_file(file: File, hints: Hints, sheet: str | None = None) -> Table:
    """Choose a reader by the file's first bytes, else its suffix, else how its text starts."""
    magic = file.head(8)
    if file.suffix == ".parquet" or magic.startswith(b"PAR1\x15"):
        from kurabe.data.formats.parquet import open_parquet

        return open_parquet(file)
    if magic.startswith(b"\xd0\xcf\x11\xe0"):
        raise KurabeError(
            f"{file.name}: this is an old .xls workbook, or has a password. "
            "Save it as .xlsx or CSV, without one."
        )
    if file.suffix == ".xlsx" or magic.startswith(b"PK\x03\x04"):
        from kurabe.data.formats.workbook import open_workbook

        return open_workbook(file, hints, sheet)
    return _open_text(text_file(file, hints.encoding), hints)


def _open_text(text: TextFile, hints: Hints) -> Table:
    head = text.head()
    if head.startswith("version https://git-lfs"):
        raise KurabeError(f"{text.name}: this is a Git LFS pointer. Run `git lfs pull` first.")
    small = text.file.size < limits.ROW_CHARS
    if small and text.file.suffix in _FORMATS and head.lstrip().startswith("```"):
        text = replace(text, fenced=True)
        head = text.head()
    match _FORMATS.get(text.file.suffix) or _guess_format(text, head, hints):
        case "json":
            return open_json(text)
        case "csv":
            return open_delimited(text, hints, ",")
        case "tsv":
            return open_delimited(text, hints, "\t")
        case "conllu":
            from kurabe.data.formats.treebank import open_conllu

            return open_conllu(text)
        case "yaml":
            from kurabe.data.yamlfile import open_yaml

            return open_yaml(text)
        case _:
            return open_plain(text, hints.header)


def _guess_format(text: TextFile, head: str, hints: Hints) -> str:
    lines = [line for line in head.split("\n")[:200] if line.strip()]
    if _JSON.match(head):
        return "json"
    if _CONLLU.search(head) and (head.lstrip().startswith("#") or "\t_\t" in head):
        return "conllu"
    if is_r_table(head) or any(has_header(line, hints) for line in lines[:5]):
        return "csv"
    if sum("\t" in line.strip() for line in lines) * 2 > len(lines):
        return "tsv"
    if text.file.suffix == ".txt" and not any(name.isdigit() for name in hints.names):
        return "text"
    if _YAML.match(head):
        return "yaml"
    labelled = sum(bool(re.search(r"[,;]\w+$", line)) for line in lines)
    return "csv" if labelled * 2 > len(lines) else "text"


def open_plain(text: TextFile, header: bool | None) -> Table:
    """Each line that is not blank is a row, with the one column `text`."""

    def rows() -> Iterator[Row]:
        for number, line in enumerate(plain_lines(text), 1):
            if line and not (header and number == 1):
                yield Row({"text": line}, text.place(number))

    return Table(text.name, "text", ("text",), rows, notes=text.notes)


def plain_lines(text: TextFile) -> Iterator[str]:
    """Every line, trimmed. A lone CR ends a line only in a file that has no LF."""
    with text.open("") as stream:
        newline = "\n" if "\n" in stream.read(65_536).rstrip() else None
    return map(str.strip, text.lines(newline))
