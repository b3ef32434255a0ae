"""CoNLL-U: each sentence is a row, with its words and their tags."""

from collections.abc import Iterator
from itertools import groupby

import conllu
from conllu.exceptions import ParseException

from kurabe.core.errors import KurabeError
from kurabe.core.text import fold_width
from kurabe.data import limits
from kurabe.data.encoding import TextFile
from kurabe.data.formats.base import Row, Table

_TAGS = ("upos", "xpos")
# The other columns are not used, and a fault in one must not stop a run.
_FIELDS = ("id", "form", "_", "upos", "xpos", "_", "_", "_", "_", "misc")

Tokens = list[tuple[conllu.Token, list[conllu.Token]]]
"""Each surface token with its words: several for a multiword token."""


def open_conllu(text: TextFile) -> Table:
    """A table with each sentence's id and text, and its words paired with UPOS and XPOS tags."""
    columns = ("id", "text", *_TAGS)
    return Table(text.name, "conllu", columns, lambda: _rows(text), notes=text.notes)


def _rows(text: TextFile) -> Iterator[Row]:
    for blank, block in groupby(enumerate(text.lines(), 1), lambda line: line[1].isspace()):
        lines = {text.place(number): line.lstrip("\ufeff") for number, line in block}
        place, source = next(iter(lines)), "".join(lines.values())
        if len(source) > limits.ROW_CHARS:
            raise limits.too_long(place)
        places = [at for at, line in lines.items() if not line.lstrip().startswith("#")]
        if blank or not places:
            continue
        try:
            sentence = conllu.parse_token_and_metadata(source, _FIELDS)
        except ParseException as error:
            raise KurabeError(f"{place}: this sentence is not valid CoNLL-U. {error}") from error
        yield _sentence(sentence.metadata, _tokens(sentence, places), place)


def _tokens(sentence: conllu.TokenList, places: list[str]) -> Tokens:
    tokens: Tokens = []
    last = covered = 0
    for token, place in zip(sentence, places, strict=False):
        first, kind, end = token["id"] if isinstance(token["id"], tuple) else (token["id"], "", 0)
        if "misc" not in token:
            raise KurabeError(f"{place}: a CoNLL-U line has 10 columns between tabs.")
        if kind == ".":
            continue  # An empty node is not in the text.
        if first != last + 1:
            raise KurabeError(
                f"{place}: word {last + 1} should come next, not {first}. "
                "A blank line must end each sentence."
            )
        if kind == "-" or last >= covered:
            tokens.append((token, []))
        if kind == "-":
            covered = end
        else:
            tokens[-1][1].append(token)
            last += 1
    return tokens


def _sentence(metadata: conllu.Metadata, tokens: Tokens, place: str) -> Row:
    spelt = "".join(token["form"] + _space_after(token) for token, _ in tokens).strip()
    text = metadata.get("text") or spelt
    if _letters(text) != _letters(spelt):
        if _letters(fold_width(text)) != _letters(fold_width(spelt)):
            raise KurabeError(f"{place}: this sentence's words do not spell its `# text` line.")
        text = spelt
    tagged = {column: _tagged(tokens, column) for column in _TAGS}
    return Row({"id": metadata.get("sent_id"), "text": text, **tagged}, place)


def _space_after(token: conllu.Token) -> str:
    return "" if (token["misc"] or {}).get("SpaceAfter") == "No" else " "


def _letters(text: str) -> str:
    return "".join(text.split())


def _tagged(tokens: Tokens, column: str) -> list[list[str]] | None:
    """Pairs of word and tag that spell the text; None when the sentence has no such tags."""
    pairs = []
    for token, words in tokens:
        tags = [word[column] or "_" for word in words]
        forms = [word["form"] for word in words]
        if len(words) == 1 or _letters("".join(forms)) != _letters(token["form"]):
            pairs.append([token["form"], "+".join(tags)])
        else:
            pairs.extend(map(list, zip(forms, tags, strict=True)))
    return None if all(tag == "_" for _, tag in pairs) else pairs
