"""How the `tag` task poses a sentence, reads the reply and scores it, and its baseline."""

import re
import tomllib
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path
from random import Random
from typing import Any, ClassVar

from msgspec import UNSET, UnsetType, field
from msgspec.structs import replace

from kurabe.core.case import Case, Fields, Profile
from kurabe.core.errors import KurabeError, suggest
from kurabe.core.text import as_text, fold, shorten
from kurabe.data.source import Columns
from kurabe.reading.entities import is_bio
from kurabe.reading.reasoning import visible_text
from kurabe.reading.tagged import TaggedReader, Words, letters, spelling, write_tagged
from kurabe.scoring.base import Metric, Ratio, Score
from kurabe.scoring.items import item_metrics
from kurabe.tasks.base import Baseline, Constraint, Reading, Reply, Style, Task, TaskOptions
from kurabe.tasks.display import Display
from kurabe.tasks.entities import Entities, has_spans
from kurabe.tasks.tag.alignment import match_chunks, place, sentence_of, tagged_spans, vote_by_span
from kurabe.tasks.tag.display import UPOS, TagDisplay

MOST_SENTENCE_CHARS = 5_000
_MOST_ALIGNED_CHARS = 20_000
_REASONING_TOKENS = 512
_SPECIAL = re.compile(r"[\\^$.|?*+()\[\]{}]")
_WORDING: dict[str, dict[str, str]] = tomllib.loads(
    Path(__file__).with_name("wording.toml").read_text("utf-8")
)
_SPACED_LETTER = r"[^\W_\u0e00-\u109f\u1780-\u17ff\u3000-\u9fff\uff66-\uff9f]"
"""A letter or digit of a script that puts spaces between words."""
_LIKELY_WORD = re.compile(rf"{_SPACED_LETTER}+|\S")
_RUN = re.compile(rf"{_SPACED_LETTER}+|[ァ-ヺーｦ-ﾟ]+|\S")
_INSIDE_A_RUN = re.compile(rf"(?<={_SPACED_LETTER}){_SPACED_LETTER}")


class Tag(Task, frozen=True, kw_only=True):
    """An answer is a list of [word, tag], scored by character span over the whole corpus."""

    name: ClassVar[str] = "tag"
    input_name: ClassVar[str] = "text"
    takes_noise: ClassVar[bool] = False
    default_strategies: ClassVar[tuple[str, ...]] = ("zero", "few(4)", "few(4, pick=nearest)")
    display: ClassVar[Display] = TagDisplay(grade="F1")
    merges_whole: ClassVar[bool] = False
    column_kinds: ClassVar[Columns] = Columns(lists=True)

    tags: tuple[str, ...] = UPOS
    descriptions: dict[str, str] = field(default_factory=dict)
    joined: tuple[str, ...] = ()
    """The data's tags for tokens of several words, such as ADP+DET."""
    closed: bool = False
    """The user named the tags, so any other in the data is a mistake."""
    bio: bool | UnsetType = UNSET
    """The tags mark entities, so it is those that are scored first."""

    @property
    def gates_on_metric(self) -> bool:  # type: ignore[override]
        return self.bio is True

    @classmethod
    def from_data(cls, profile: Profile, options: TaskOptions) -> Any:
        if has_spans(profile):
            return Entities.from_data(profile, options)
        if len(profile.inputs) != 1 and "text" not in profile.inputs:
            raise KurabeError(
                f"The tag task reads one sentence, but the cases have {', '.join(profile.inputs)}."
                " Name its column with --input."
            )
        reader = _reader(tuple(options.labels) or UPOS)
        found = [_gold(case.expected, sentence_of(case.fields), reader) for case in profile.sample]
        found += (reader.read(value, "") for value in profile.values)
        seen = sorted({tag for words in found for _, tag in words or () if tag})
        joined = tuple(tag for tag in seen if "+" in tag and reader.is_valid(tag))
        if options.labels:
            return cls(
                language=options.language,
                tags=tuple(options.labels),
                descriptions={tag: text for tag, text in options.labels.items() if text},
                joined=tuple(tag for tag in joined if tag not in options.labels),
                closed=True,
                bio=is_bio(options.labels) or UNSET,
            )
        if all(map(reader.is_valid, seen)):
            return cls(language=options.language, joined=joined)
        return cls(language=options.language, tags=tuple(seen), bio=is_bio(seen) or UNSET)

    def prepare(self, case: Case) -> Case:
        where, reader = case.place or f"case {case.id}", _reader(self.tags)
        sentence = sentence_of(case.fields)
        if len(sentence) > MOST_SENTENCE_CHARS:
            raise KurabeError(
                f"{where}: the text has {len(sentence):,} characters, and a sentence to tag may"
                f" have {MOST_SENTENCE_CHARS:,}. Split it into sentences."
            )
        words = _gold(case.expected, sentence, reader)
        if not words or not all(tag for _, tag in words):
            raise KurabeError(
                f"{where}: the expected answer must be word_TAG|word_TAG|... or a list of"
                f" [word, tag], not {shorten(as_text(case.expected), 60)!r}."
            )
        if letters("".join(word for word, _ in words)) != letters(sentence):
            raise KurabeError(f"{where}: the expected words do not spell the text.")
        for _, tag in words if self.closed else ():
            if not reader.is_valid(tag):
                raise KurabeError(f"{where}: {tag!r} is not in --labels. {suggest(tag, self.tags)}")
        return replace(case, expected=words)

    def instruction(self) -> str:
        wording, notes = _WORDING[self.language], self.descriptions
        tags = ", ".join(f"{tag} ({notes[tag]})" if tag in notes else tag for tag in self.tags)
        lines = [wording["task"], wording["tags"] + tags]
        return "\n".join([*lines, wording["joined"]] if self.joined else lines)

    def reply_format(self, style: Style) -> str:
        # A constrained arm asks in the same words, so it shares its twin's cached prompt.
        wording = _WORDING[self.language]
        return wording[style.thinking] + (wording["none"] if style.thinking == "silent" else "")

    def show_input(self, fields: Fields) -> str:
        return sentence_of(fields)

    def show_answer(self, case: Case, style: Style) -> str:
        line = write_tagged(case.expected)
        if style.thinking != "visible":
            return line
        return f"{case.solution}\n{_WORDING[self.language]['answer']}{line}".lstrip()

    def max_tokens(self, fields: Fields, style: Style) -> int:
        sentence = sentence_of(fields)
        size = len(sentence.encode())
        longest = max(len(tag.encode()) for tag in self.tags + self.joined)
        if style.constrained:  # The longest valid reply, at one byte a token.
            return size + len(sentence) * (longest + 2) + 2
        tokens = 16 + size + len(_LIKELY_WORD.findall(sentence)) * (2 + (longest + 1) // 2)
        return 2 * tokens + _REASONING_TOKENS if style.thinking == "visible" else tokens

    def stop(self, style: Style) -> tuple[str, ...]:
        return () if style.thinking == "visible" else ("\n\nInput:", "\n\n入力:")

    def constraint(self, fields: Fields, style: Style) -> Constraint | None:
        if style.thinking == "visible":
            return None
        tag = "_" + _one_of(tuple(sorted(self.tags + self.joined)))
        chunks = (map(_escaped, chunk) for chunk in sentence_of(fields).split())
        body = rf"({tag}\|| )".join(rf"({tag}\|)?".join(chunk) for chunk in chunks)
        return Constraint(pattern=f" ?{body}{tag}")  # A base model goes on from "Output:".

    def read(self, reply: Reply) -> Reading | None:
        reader, reasoned = _reader(self.tags), reply.style.thinking == "visible"
        words = reader.read(reply.text, sentence_of(reply.fields), cut=reply.cut, reasoned=reasoned)
        if words is None:
            return None
        line, shown = write_tagged(words), visible_text(reply.text)
        if reasoned:
            kept = shown.endswith(_WORDING[self.language]["answer"] + line)
        else:
            kept = line in (shown, reply.text.strip())
        return Reading(words, kept and all(reader.is_valid(tag) for _, tag in words))

    def key(self, answer: Any) -> Hashable:
        return tuple((letters(word), tag) for word, tag in answer)

    def merge(self, answers: Sequence[Any], rng: Random) -> tuple[Any, float]:
        return vote_by_span(answers, rng)

    def score(self, answer: Any, case: Case) -> Score:
        gold, system = case.expected, answer or []
        wanted = tagged_spans(gold)
        spans = place(system, spelling(gold), wanted)
        right = sum((span, tag) in wanted for span, (_, tag) in zip(spans, system, strict=True))
        counts: dict[str, float] = {"gold": len(gold), "system": len(system), "right": right}
        counts["right_aligned"] = _right_when_aligned(gold, system)
        if not self.bio:
            return Score(2 * right / (len(gold) + len(system)), counts)
        entities = match_chunks(gold, system).score(answered=answer is not None, suffix="_entity")
        return Score(entities.value, counts | entities.counts)

    def metrics(self) -> Sequence[Metric]:
        return (item_metrics("_entity", "_entity") if self.bio else []) + [
            metric
            for suffix in ("", "_aligned")
            for metric in (
                Ratio(f"f1{suffix}", {f"right{suffix}": 2}, {"gold": 1, "system": 1}),
                Ratio(f"precision{suffix}", {f"right{suffix}": 1}, {"system": 1}),
                Ratio(f"recall{suffix}", {f"right{suffix}": 1}, {"gold": 1}),
            )
        ]

    def baseline(self, profile: Profile, pool: Sequence[Case]) -> Baseline | None:
        if not pool:
            return None
        lexicon = Lexicon(case.expected for case in pool)
        return Baseline("longest-match dictionary", lambda fields: lexicon.tag(sentence_of(fields)))


_reader = cache(TaggedReader)


def _gold(expected: Any, sentence: str, reader: TaggedReader) -> Words | None:
    """An expected answer, in any of the forms that data files use, as [word, tag] pairs."""
    if isinstance(expected, list) and all(isinstance(item, str) for item in expected):
        expected = "|".join(expected)
    if isinstance(expected, str):
        return reader.read(expected, sentence)
    return reader.from_json(as_text(expected))


def _right_when_aligned(gold: Words, system: Words) -> int:
    """How many system items spacy-alignments pairs with exactly one gold item, equal to them."""
    if system == gold or not system:
        return len(system)
    from spacy_alignments import get_alignments

    wanted, given = ([f"{word}_{tag}" for word, tag in words] for words in (gold, system))
    room = sum(map(len, wanted)) + _MOST_ALIGNED_CHARS  # Its cost is the square of the excess.
    given = [item for item in given if (room := room - len(item)) >= 0]
    _, partners = get_alignments(wanted, given)
    pairs = zip(given, partners, strict=True)
    return min(
        len(gold), sum([wanted[index] for index in found] == [item] for item, found in pairs)
    )


def _escaped(char: str) -> str:
    """Escape for an engine's regular expressions, which know fewer escapes than `re.escape`."""
    return _SPECIAL.sub(r"\\\g<0>", char)


@cache
def _one_of(tags: tuple[str, ...]) -> str:
    """A pattern that matches any of the sorted tags, written as a trie to be quick to compile."""
    branches = [
        _escaped(first) + _one_of(tuple(tag[1:] for tag in group))
        for first, group in groupby(filter(None, tags), key=lambda tag: tag[0])
    ]
    if not branches or (len(branches) == 1 and tags[0]):
        return "".join(branches)
    return f"({'|'.join(branches)}){'' if tags[0] else '?'}"


class Lexicon:
    """Gives each known word its commonest tag, and others the commonest tag of rare words.

    A match never ends between two letters of a spaced script. Where nothing matches, the word is
    a run of such letters, a run of katakana, or one character.
    """

    def __init__(self, sentences: Iterable[Words]) -> None:
        seen: dict[str, Counter[str]] = defaultdict(Counter)
        for words in sentences:
            for word, tag in words:
                seen[fold(word)][tag] += 1
        self._tags = {word: tags.most_common(1)[0][0] for word, tags in seen.items()}
        fewest = min(tags.total() for tags in seen.values())
        rare = Counter(self._tags[word] for word, tags in seen.items() if tags.total() == fewest)
        self._unknown = rare.most_common(1)[0][0]
        self._lengths = sorted({len(word) for word in seen}, reverse=True)

    def tag(self, sentence: str) -> Words:
        words = []
        end = 0
        while run := _RUN.search(sentence, end):
            start = run.start()
            ends = (start + size for size in self._lengths if start + size <= len(sentence))
            end = next((end for end in ends if self._matches(sentence, start, end)), run.end())
            word = sentence[start:end]
            words.append([word, self._tags.get(fold(word), self._unknown)])
        return words

    def _matches(self, sentence: str, start: int, end: int) -> bool:
        return fold(sentence[start:end]) in self._tags and not _INSIDE_A_RUN.match(sentence, end)
