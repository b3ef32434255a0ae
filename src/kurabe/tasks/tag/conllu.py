"""Writing one arm's predicted words and tags as CoNLL-U."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from kurabe.core.case import Case
from kurabe.core.files import replacing
from kurabe.core.record import Record
from kurabe.reading.tagged import Words, letters
from kurabe.tasks.tag.alignment import place, place_in_gold, sentence_of

UPOS = (
    *("ADJ", "ADP", "ADV", "AUX", "CCONJ", "DET", "INTJ", "NOUN", "NUM"),
    *("PART", "PRON", "PROPN", "PUNCT", "SCONJ", "SYM", "VERB", "X"),
)
_CHUNK = re.compile(r"\S+")
_CLUSTER = re.compile(r"\S[\u0300-\u036f\u1160-\u11ff\u3099\u309a\uff9e\uff9f]*|\s")
"""A character with the marks that folding composes into it."""


def write_conllu(path: Path, pairs: Iterable[tuple[Case, Record]]) -> None:
    """Write each case's sentence with the words that its record gives.

    The words always spell the input, as CoNLL evaluation requires: a stretch that the reply left
    out or altered is written with no tag and `Missing=Yes`. A tag outside UPOS goes in XPOS.
    """
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="\n") as file:
        for case, record in pairs:
            file.writelines(f"{line}\n" for line in _lines(case, record))


def _lines(case: Case, record: Record) -> Iterator[str]:
    text = " ".join(sentence_of(case.fields).split())
    if not text:
        return
    name = f"{case.id}-repeat{record.repeat}" if record.repeat else case.id
    yield f"# sent_id = {' '.join(name.split())}"
    yield f"# text = {text}"
    if record.status != "answered":
        yield f"# status = {record.status}"
    for number, (start, end, tag) in enumerate(_words(text, record.answer or [], case), 1):
        notes = ["Missing=Yes"] if tag is None else []
        if text[end : end + 1].strip():
            notes.append("SpaceAfter=No")
        tag = "".join((tag or "").split()) or "_"
        upos, xpos = (tag, "_") if tag in UPOS else ("_", tag)
        cells = [str(number), text[start:end], "_", upos, xpos, *"____", "|".join(notes) or "_"]
        yield "\t".join(cells)
    yield ""


def _words(text: str, answer: Words, case: Case) -> Iterator[tuple[int, int, str | None]]:
    """Offsets into `text`, with the tag given; None for a stretch that no word covers."""
    spans = place_in_gold(answer, case.expected) if case.expected else place(answer, letters(text))
    offsets = _offsets(text)
    done = 0
    for span, (_, tag) in zip(spans, answer, strict=True):
        if span and (start := offsets.get(span[0])) and (end := offsets.get(span[1])):
            yield from _uncovered(text, done, start[-1])
            yield start[-1], end[0], tag
            done = end[0]
    yield from _uncovered(text, done, len(text))


def _offsets(text: str) -> dict[int, list[int]]:
    """For each offset into the text's `letters`, the matching offsets into the text itself."""
    offsets = {0: [0]}
    count = 0
    for cluster in _CLUSTER.finditer(text):
        count += len(letters(cluster[0]))
        offsets.setdefault(count, []).append(cluster.end())
    return offsets


def _uncovered(text: str, start: int, end: int) -> Iterator[tuple[int, int, None]]:
    return ((*chunk.span(), None) for chunk in _CHUNK.finditer(text, start, end))
