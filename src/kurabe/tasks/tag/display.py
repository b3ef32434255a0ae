"""How a `tag` run is shown: its error analysis, its tables and its CoNLL-U export."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import msgspec
from msgspec import Struct

from kurabe.core.case import Case
from kurabe.core.files import replacing
from kurabe.core.record import Record
from kurabe.core.run import RunInfo
from kurabe.core.table import ConfusionMatrix, ReportRow, ReportTable, RowName, hundredths
from kurabe.reading.tagged import Words, letters, write_tagged
from kurabe.scoring.items import Match
from kurabe.tasks.display import Alignment, Sections, Writer
from kurabe.tasks.items import ItemDisplay
from kurabe.tasks.tag.alignment import match_chunks, place, place_in_gold, sentence_of, spans_of

CATEGORIES = {
    "right": "right",
    "wrong_tag": "wrong tag",
    "segmentation": "wrongly split",
    "altered": "text altered",
    "cut_off": "cut off",
    "unanswered": "no answer",
}
"""The classes of gold word: each one's key in the summary, and its heading."""
UPOS = (
    *("ADJ", "ADP", "ADV", "AUX", "CCONJ", "DET", "INTJ", "NOUN", "NUM"),
    *("PART", "PRON", "PROPN", "PUNCT", "SCONJ", "SYM", "VERB", "X"),
)
_CHUNK = re.compile(r"\S+")
_CLUSTER = re.compile(r"\S[\u0300-\u036f\u1160-\u11ff\u3099\u309a\uff9e\uff9f]*|\s")
"""A character with the marks that folding composes into it."""


class Segment(Struct, frozen=True):
    """The gold and predicted words between two boundaries that both have. Either may be empty."""

    category: str
    gold: Words
    predicted: Words
    invented: int = 0
    """How many of the predicted words have no place in the sentence."""


class ArmTagging(Struct, frozen=True):
    """An item of `Summary.sections["tagging"]["arms"]`. Records with an error are left out."""

    arm: int
    words: int
    fates: dict[str, int]
    """Gold words by category, with every category present. They add up to `words`."""
    invented: int
    tags: list[str]
    confusion: list[list[int]]
    """Rightly split words by gold tag (rows) and predicted tag, with a last column for a tag
    that is missing or not in `tags`."""


class TagDisplay(ItemDisplay, frozen=True):
    """Adds the kinds of tagging error, the tags' confusion matrix and the CoNLL-U export.

    Where the tags mark entities, it adds the scores by type.
    """

    section: ClassVar[str] = "entities"
    kind: ClassVar[str] = "entity type"

    def match(self, record: Record) -> Match:
        if not any(name.endswith("wanted_entity") for name in record.counts):
            return Match([], [], [])
        return match_chunks(record.expected, record.answer or [])

    def sections(self, info: RunInfo, records: Iterable[Record]) -> Sections:
        counts: dict[int, Counter[str]] = defaultdict(Counter)
        pairs: dict[int, Counter[tuple[str, str]]] = defaultdict(Counter)

        def tallied(record: Record) -> Record:
            for segment in segments_of(record) if record.status != "error" else ():
                counts[record.arm][segment.category] += len(segment.gold)
                counts[record.arm]["invented"] += segment.invented
                if segment.category in ("right", "wrong_tag"):
                    pairs[record.arm][segment.gold[0][1], segment.predicted[0][1]] += 1
            return record

        entities = super().sections(info, map(tallied, records))
        known = set(info.task_settings.get("tags", ()))
        arms = [_arm_tagging(arm, counts[arm], pairs[arm], known) for arm in range(len(info.arms))]
        return {"tagging": {"arms": msgspec.to_builtins(arms)}} | (
            entities if entities[self.section] else {}
        )

    def tables(self, sections: Sections, arms: Sequence[str]) -> dict[str, ReportTable]:
        rows = [
            ReportRow(
                [RowName(arms[each.arm], each.arm)],
                [f"{each.words:,}", *(hundredths(each.fates[c] / each.words) for c in CATEGORIES)],
                {"arm": each.arm, "name": arms[each.arm], "words": each.words, **each.fates},
            )
            for each in _arms_with_words(sections)
        ]
        title, headers = "What became of the gold words", ["words", *CATEGORIES.values()]
        words = ReportTable(title, "arm", headers, rows, "In % of the gold words.")
        return {**super().tables(sections, arms), "words": words}

    def matrices(self, sections: Sections, arms: Sequence[str]) -> list[ConfusionMatrix]:
        titles = ("other", "gold", "given", "Counts of rightly split words.")
        return [
            ConfusionMatrix(RowName(arms[each.arm], each.arm), each.tags, each.confusion, *titles)
            for each in _arms_with_words(sections)
            if each.tags
        ]

    def confusions(
        self, record: Record, labels: Container[str]
    ) -> Iterator[tuple[str, str | None]]:
        for segment in segments_of(record):
            if segment.category in ("right", "wrong_tag"):
                given = segment.predicted[0][1]
                yield segment.gold[0][1], given if given in labels else None

    def answer_text(self, answer: Any) -> str:
        return write_tagged(answer)

    def alignment(self, record: Record) -> Alignment:
        return [(CATEGORIES[s.category], s.gold, s.predicted) for s in segments_of(record)]

    def writer(self, path: Path) -> Writer | None:
        return write_conllu if path.suffix.lower() == ".conllu" else None


def segments_of(record: Record) -> Iterator[Segment]:
    """Align a record's gold and predicted words. Each is in exactly one segment, in order."""
    gold, answer = record.expected, record.answer or []
    placed = deque((i, span) for i, span in enumerate(place_in_gold(answer, gold)) if span)
    words: Words = []
    predicted: Words = []
    begun = covered = reached = taken = found = 0
    for item, (_, end) in zip(gold, spans_of(gold), strict=True):
        if not words:
            following, (start, _) = placed[0] if placed else (len(answer), (-1, -1))
            predicted, taken = answer[taken:following], following
            if predicted and start == begun:  # They were inserted, and replace no word.
                yield Segment("altered", [], predicted, len(predicted))
                predicted = []
        words.append(item)
        while placed and placed[0][1][0] < end:
            index, (start, reached) = placed.popleft()
            predicted += answer[taken : index + 1]
            covered, taken, found = covered + reached - start, index + 1, found + 1
        if reached > end:
            continue
        if covered < end - begun:
            category = "altered" if placed or reached == end else _unreached_category(record)
        elif len(words) == len(predicted) == 1:
            category = "right" if item[1] == predicted[0][1] else "wrong_tag"
        else:
            category = "segmentation"
        yield Segment(category, words, predicted, len(predicted) - found)
        words, begun, covered, found = [], end, 0, 0
    if rest := answer[taken:]:
        yield Segment("altered", [], rest, len(rest))


def _unreached_category(record: Record) -> str:
    """The category of the gold words after the last one that the reply has."""
    if record.status == "answered":
        return "cut_off" if record.cause else "altered"
    return "cut_off" if record.status == "truncated" else "unanswered"


def _arm_tagging(
    arm: int, counts: Counter[str], pairs: Counter[tuple[str, str]], known: set[str]
) -> ArmTagging:
    tags = sorted({gold for gold, _ in pairs} | ({given for _, given in pairs} & known))
    column = {tag: index for index, tag in enumerate(tags)}
    confusion = [[0] * (len(tags) + 1) for _ in tags]
    for (gold, given), count in pairs.items():
        confusion[column[gold]][column.get(given, -1)] += count
    words = {category: counts[category] for category in CATEGORIES}
    return ArmTagging(arm, sum(words.values()), words, counts["invented"], tags, confusion)


def _arms_with_words(sections: Sections) -> list[ArmTagging]:
    arms = msgspec.convert(sections["tagging"]["arms"], list[ArmTagging])
    return [arm for arm in arms if arm.words]


def write_conllu(path: Path, pairs: Iterable[tuple[Case, Record]]) -> None:
    """Write each case's sentence with the words that its record gives.

    The words always spell the input, as CoNLL evaluation requires: a stretch that the reply left
    out or altered is written with no tag and `Missing=Yes`. A tag outside UPOS goes in XPOS.
    """
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="\n") as file:
        for case, record in pairs:
            file.writelines(f"{line}\n" for line in _conllu_lines(case, record))


def _conllu_lines(case: Case, record: Record) -> Iterator[str]:
    text = " ".join(sentence_of(case.fields).split())
    if not text:
        return
    name = f"{case.id}-repeat{record.repeat}" if record.repeat else case.id
    yield f"# sent_id = {' '.join(name.split())}"
    yield f"# text = {text}"
    if record.status != "answered":
        yield f"# status = {record.status}"
    for number, (start, end, tag) in enumerate(_covering_words(text, record.answer or [], case), 1):
        notes = ["Missing=Yes"] if tag is None else []
        if text[end : end + 1].strip():
            notes.append("SpaceAfter=No")
        tag = "".join((tag or "").split()) or "_"
        upos, xpos = (tag, "_") if tag in UPOS else ("_", tag)
        cells = [str(number), text[start:end], "_", upos, xpos, *"____", "|".join(notes) or "_"]
        yield "\t".join(cells)
    yield ""


def _covering_words(text: str, answer: Words, case: Case) -> Iterator[tuple[int, int, str | None]]:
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
