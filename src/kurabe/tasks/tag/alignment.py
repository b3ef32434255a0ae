"""Aligning a reply's words with the sentence, and voting on the spans that they cover."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import accumulate, pairwise
from random import Random
from statistics import fmean
from typing import NamedTuple

from kurabe.core.case import Fields
from kurabe.core.text import as_text
from kurabe.reading.entities import chunks
from kurabe.reading.tagged import Words, letters, spelling
from kurabe.scoring.items import Item, Match, match_items

Span = tuple[int, int]
"""Offsets into a sentence's `letters`."""

_PLACES_TRIED = 64


class _Chain(NamedTuple):
    """A partial alignment, as a linked list from its last word."""

    rank: tuple[int, int, int]
    """Higher is better: characters covered, then adjacent words, then favoured words."""
    word: int = -1
    span: Span = (0, 0)
    before: "_Chain | None" = None


def sentence_of(fields: Fields) -> str:
    """The text to tag: the field `text`, or the only field."""
    return as_text(fields.get("text", next(iter(fields.values()), "")))


def spans_of(words: Words) -> list[Span]:
    """Where each word lies in the text that they spell."""
    return list(pairwise(accumulate((len(letters(word)) for word, _ in words), initial=0)))


def place(
    words: Words, text: str, favoured: Collection[tuple[Span, str]] = ()
) -> list[Span | None]:
    """Each word's span in `text`, or None for one that is not there.

    This is co-linear chaining: words stay whole and in order, and cover as much of the text as they
    can, so one that is dropped, altered or made up does not shift the others. Ties go to the
    alignment with the fewest gaps, then to that with the most `favoured` spans and tags.
    """
    if text.startswith(spelling(words)):
        return [*spans_of(words)]
    best = _BestChains(len(text))
    previous = {0: best.up_to(0)}
    occurrences: dict[str, list[int]] = {}
    offset = 0
    for index, (word, tag) in enumerate(words[: 4 * len(text)]):
        form = letters(word)
        if form not in occurrences:
            occurrences[form] = _occurrences(form, text)
        first = max(0, bisect_left(occurrences[form], offset) - _PLACES_TRIED)
        chains = {}
        for start in occurrences[form][first : first + 2 * _PLACES_TRIED]:
            span = (start, start + len(form))
            before, adjacent = best.up_to(start), previous.get(start)
            size, joined, liked = before.rank
            if adjacent and (adjacent.rank[0], adjacent.rank[1] + 1, adjacent.rank[2]) > (
                before.rank
            ):
                before = adjacent
                size, joined, liked = adjacent.rank
                joined += 1
            rank = (size + len(form), joined, liked + ((span, tag) in favoured))
            chains[span[1]] = _Chain(rank, index, span, before)
        for chain in chains.values():
            best.add(chain)
        previous, offset = chains, offset + len(form)
    spans: list[Span | None] = [None] * len(words)
    chain = best.up_to(len(text))
    while chain.before:
        spans[chain.word], chain = chain.span, chain.before
    return spans


def place_in_gold(words: Words, gold: Words) -> list[Span | None]:
    """Each word's span in the sentence that `gold` spells. A tie goes in the words' favour."""
    return place(words, spelling(gold), tagged_spans(gold))


def tagged_spans(words: Words) -> set[tuple[Span, str]]:
    return {(span, tag) for span, (_, tag) in zip(spans_of(words), words, strict=True)}


def match_chunks(gold: Words, system: Words) -> Match:
    """The entities that BIO tags mark. One is right if it has the same span and type."""

    def entities(words: Words, spans: Sequence[Span | None]) -> list[Item]:
        found = []
        for kind, first, end in chunks([tag for _, tag in words]):
            opening, closing = spans[first], spans[end - 1]
            key = (
                (opening[0], closing[1], spelling(words[first:end]))
                if opening and closing
                else None
            )
            found.append(Item(kind, key, " ".join(word for word, _ in words[first:end])))
        return found

    return match_items(
        entities(gold, spans_of(gold)), entities(system, place_in_gold(system, gold))
    )


def _occurrences(form: str, text: str) -> list[int]:
    starts = [text.find(form)]
    while starts[-1] >= 0:
        starts.append(text.find(form, starts[-1] + 1))
    return starts[:-1]


class _BestChains:
    """The best chain that ends at or before each offset, kept in a Fenwick tree."""

    def __init__(self, length: int) -> None:
        self._tree = [_Chain((0, 0, 0))] * (length + 1)

    def add(self, chain: _Chain) -> None:
        node = chain.span[1]
        while node < len(self._tree):
            if chain.rank > self._tree[node].rank:
                self._tree[node] = chain
            node += node & -node

    def up_to(self, offset: int) -> _Chain:
        best = self._tree[0]
        while offset:
            if self._tree[offset].rank >= best.rank:
                best = self._tree[offset]
            offset -= offset & -offset
        return best


def vote_by_span(answers: Sequence[Words], rng: Random) -> tuple[Words, float]:
    """Merge several taggings into one. Returns it with its words' mean number of votes.

    Every span that most answers have is kept. The rest of the text is covered by the spans with
    the most votes for each character, and each span takes its commonest tag.
    """
    text = _agreed_text(answers, rng)
    ballots: dict[Span, Words] = defaultdict(list)
    for answer in answers:
        for item, span in zip(answer, place(answer, text), strict=True):
            if span:
                ballots[span].append(item)
    paths: dict[int, tuple[tuple[int, int, float], int]] = {0: ((0, 0, 0.0), 0)}
    for (start, end), items in sorted(ballots.items()):
        if start in paths:
            majorities, votes, tie_break = paths[start][0]
            majorities += 2 * len(items) > len(answers)
            votes += len(items) * (end - start)
            path = (majorities, votes, tie_break + rng.random() - 0.5), start
            paths[end] = max(paths.get(end, path), path)
    words, support = [], []
    end = len(text)
    while end:
        start = paths[end][1]
        items = ballots[start, end]
        tags = Counter(tag for _, tag in items if tag) or Counter({"": len(items)})
        most = max(tags.values())
        tag = rng.choice([tag for tag, count in tags.items() if count == most])
        words.append(next(item for item in items if item[1] == tag))
        support.append(most)
        end = start
    return words[::-1], fmean(support)


def _agreed_text(answers: Sequence[Words], rng: Random) -> str:
    """The text that most answers spell. A tie goes to the one most like the others."""
    texts = Counter(map(spelling, answers))
    most = max(texts.values())
    tied = [text for text, count in texts.items() if count == most]
    if len(tied) == 1:
        return tied[0]
    from rapidfuzz.fuzz import ratio

    rng.shuffle(tied)
    return max(tied, key=lambda text: sum(ratio(text, other) * n for other, n in texts.items()))
