"""CoNLL-U: each sentence is a row, with its words and their tags.

The `conllu` package takes longer to parse than this takes to parse and validate.
"""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from kurabe.core.errors import KurabeError
from kurabe.core.text import fold_width
from kurabe.data import limits
from kurabe.data.encoding import TextFile
from kurabe.data.formats.base import Row, Table

_TAG_COLUMNS = {"upos": 3, "xpos": 4}
_FORM, _MISC = 1, 9


class _Token(NamedTuple):
    """A surface token, and the columns of its words: several for a multiword token."""

    form: str
    space_after: bool
    words: list[list[str]]


def open_conllu(text: TextFile) -> Table:
    """A table with each sentence's id and text, and its words paired with UPOS and XPOS tags."""
    columns = ("id", "text", *_TAG_COLUMNS)
    return Table(text.name, "conllu", columns, lambda: _rows(text), notes=text.notes)


def _rows(text: TextFile) -> Iterator[Row]:
    block: list[tuple[int, str]] = []
    size = 0
    for number, line in enumerate(chain(text.lines(), [""]), 1):
        if line.strip():
            block.append((number, line.rstrip("\n").lstrip("\ufeff")))
            if (size := size + len(line)) > limits.ROW_CHARS:
                raise limits.too_long(text.place(block[0][0]))
        elif block:
            if tokens := _tokens(block, text):
                yield _sentence(block, tokens, text.place(block[0][0]))
            block, size = [], 0


def _tokens(block: list[tuple[int, str]], text: TextFile) -> list[_Token]:
    tokens: list[_Token] = []
    last = covered = 0
    for number, line in block:
        if line.startswith("#"):
            continue
        cells = line.rstrip().split("\t")
        if len(cells) != 10:
            raise KurabeError(
                f"{text.place(number)}: a CoNLL-U line has 10 columns between tabs, "
                f"but this has {len(cells)}."
            )
        if "." in cells[0]:
            continue  # An empty node is not in the text.
        first, dash, end = cells[0].strip().partition("-")
        if first != str(last + 1) or (dash and not (end.isdecimal() and len(end) < 9)):
            raise KurabeError(
                f"{text.place(number)}: word {last + 1} should come next, not {cells[0]!r}. "
                "A blank line must end each sentence."
            )
        if dash or last >= covered:
            tokens.append(_Token(cells[_FORM], "SpaceAfter=No" not in cells[_MISC], []))
        if dash:
            covered = int(end)
        else:
            tokens[-1].words.append(cells)
            last += 1
    return tokens


def _sentence(block: list[tuple[int, str]], tokens: list[_Token], place: str) -> Row:
    comments = (line[1:].partition("=") for _, line in block if line.startswith("#"))
    metadata = {key.strip(): value.strip() for key, _, value in comments}
    spelt = "".join(token.form + " " * token.space_after for token in tokens).strip()
    text = metadata.get("text") or spelt
    if _letters(text) != _letters(spelt):
        if _letters(fold_width(text)) != _letters(fold_width(spelt)):
            raise KurabeError(f"{place}: this sentence's words do not spell its `# text` line.")
        text = spelt
    tagged = {name: _tagged(tokens, column) for name, column in _TAG_COLUMNS.items()}
    return Row({"id": metadata.get("sent_id"), "text": text, **tagged}, place)


def _letters(text: str) -> str:
    return "".join(text.split())


def _tagged(tokens: list[_Token], column: int) -> list[list[str]] | None:
    """Pairs of word and tag that spell the text; None when the sentence has no such tags."""
    pairs = []
    for form, _, words in tokens:
        if len(words) == 1 or _letters("".join(w[_FORM] for w in words)) != _letters(form):
            pairs.append([form, "+".join(word[column] for word in words)])
        else:
            pairs.extend([word[_FORM], word[column]] for word in words)
    return None if all(tag == "_" for _, tag in pairs) else pairs
