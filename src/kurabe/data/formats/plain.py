"""Plain text: one value on each line."""

from collections.abc import Iterator

from kurabe.data.encoding import TextFile
from kurabe.data.formats.base import Row, Table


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
