"""Reading `word_TAG|word_TAG|...`, where words and tags may themselves hold `_` and `|`."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

import msgspec

from kurabe.core.text import fold
from kurabe.reading.cues import before_next_example
from kurabe.reading.reasoning import visible_text

Words = list[list[str]]
"""Each word with its tag, which is "" if the reply gave it none."""

_BAR = "[|｜]"
_ANSWER = re.compile(
    r"^[ \t>#*]{0,8}+(?:final )?(?:answer|答え|回答|解答)\*{0,2} ?[:：]\*{0,2}",
    re.IGNORECASE | re.MULTILINE,
)
_LEAD_IN = re.compile(r"\A(?:.*[:：]\**\s*(?=\S)|(?:[-*]|\d{1,3}\.) +)?[`*\"'「]*(?=.)")
_PASSAGES_COMPARED = 8


def letters(text: str) -> str:
    """The text in which spans are counted: folded, and without white space."""
    return "".join(fold(text).split())


def spelling(words: Words) -> str:
    """The words' text joined, in the form that `letters` gives."""
    return "".join(letters(word) for word, _ in words)


def write_tagged(words: Words) -> str:
    """Write words as a reply would: `word_TAG|word_TAG`."""
    return "|".join(f"{word}_{tag}" for word, tag in words)


class TaggedReader:
    """Reads replies for one tag set. A tag from outside the set is kept as it was written."""

    def __init__(self, tags: Sequence[str]) -> None:
        self._tags = sorted(tags, key=len, reverse=True)
        self._by_fold = {fold(tag): tag for tag in tags} | {tag: tag for tag in tags}
        one = "|".join(map(re.escape, self._tags)) or "(?!)"
        known = rf"(?:{one})(?:\+(?:{one}))*"
        self._valid = re.compile(known)
        self._exact_ends = [re.compile(rf"_({tag})(?:\||\Z)") for tag in (known, r"[^_|\s]+")]
        self._end = re.compile(
            rf"[_＿] ?(?:(?P<known>(?i:{known}))(?=\s*+{_BAR}|[,、]?\s|[`*\"'」.。]{{0,4}}\Z)[,、]?"
            rf"|(?P<other>[^_＿|｜\s]{{0,60}}+)(?= ?{_BAR}|\Z))\s*+(?P<bar>{_BAR})?"
        )

    def is_valid(self, tag: str) -> bool:
        """Whether it is a tag of the set, or several joined by "+"."""
        return self._valid.fullmatch(tag) is not None

    def canonical(self, tag: str) -> str:
        """The tag as the set spells it."""
        if found := self._by_fold.get(tag) or self._by_fold.get(fold(tag)):
            return found
        return "+".join(self._by_fold.get(fold(part), part) for part in tag.split("+"))

    def read(
        self, reply: str, sentence: str, *, cut: bool = False, reasoned: bool = False
    ) -> Words | None:
        """The words that a reply gives for a sentence, or None if it tags nothing.

        Of a reply that was `cut` off, only finished words count; if it `reasoned` first, only
        those after "Answer:".
        """
        source = "".join(sentence.split())
        if not cut and (words := self._exact(reply.strip(), source)):
            return words
        text = visible_text(reply)
        if words := self.from_json(text):
            return words
        text = before_next_example(text, self._has_tags)
        cut = cut and reply.rstrip().endswith(text)
        answers = [part for part in _ANSWER.split(text)[1:] if self._has_tags(part)]
        if not answers and cut and reasoned:
            return None
        if answers:
            cut, text = cut and text.endswith(answers[-1]), answers[-1]
        return _nearest(list(self._passages(text, source, cut)), letters(source))

    def from_json(self, text: str) -> Words | None:
        """The words of a JSON list of [word, tag] pairs, as answers are exported."""
        if not text.startswith("["):
            return None
        try:
            pairs = msgspec.json.decode(text, type=list[tuple[str, str]])
        except (msgspec.DecodeError, RecursionError):
            return None
        return [[word, self.canonical(tag)] for word, tag in pairs if word.strip()] or None

    def _has_tags(self, text: str) -> bool:
        ends = (end for line in text.split("\n") for end in self._end.finditer(line.strip()))
        return any(end["known"] or (end["other"] and end["bar"]) for end in ends)

    def _passages(self, text: str, source: str, cut: bool) -> Iterator[Words]:
        """Each run of tagged lines. One ends when it is as long as the sentence."""
        lines, wanted = text.strip().split("\n"), letters(source)
        passage: Words = []
        length = 0
        for number, line in enumerate(map(str.strip, lines), 1):
            words: Words = []
            unfinished = cut and number == len(lines)
            if not unfinished and (whole := self._exact(line, source)):
                words, length = whole, len(wanted)
            elif self._has_tags(line):
                words = self._lenient(line, wanted, unfinished)
            if passage and (not words or length >= len(wanted)):
                yield passage
                passage = []
            length = (length if passage else 0) + len(spelling(words))
            passage += words
        if passage:
            yield passage

    def _exact(self, line: str, source: str) -> Words | None:
        """The split whose words spell the sentence, if there is one, by depth-first search."""
        goal = (len(line), len(source))
        came_from: dict[tuple[int, int], tuple[tuple[int, int], list[str]]] = {}
        waiting = [(0, 0)]
        while waiting and goal not in came_from:
            state = waiting.pop()
            for following, item in reversed(list(self._next_items(line, source, *state))):
                if following not in came_from:
                    came_from[following] = state, item
                    waiting.append(following)
        words = []
        while goal in came_from:
            goal, item = came_from[goal]
            words.append(item)
        return words[::-1] or None

    def _next_items(
        self, line: str, source: str, start: int, spelt: int
    ) -> Iterator[tuple[tuple[int, int], list[str]]]:
        """Each item that could begin at `start`, and how far it gets in the line and the source."""
        reached = spelt
        for index in range(start, len(line)):
            char = line[index]
            if char == "_" and reached > spelt:
                for ending in self._exact_ends:
                    if end := ending.match(line, index):
                        word = " ".join(line[start:index].split())
                        yield (end.end(), reached), [word, self.canonical(end[1])]
            if source.startswith(char, reached):
                reached += 1
            elif not char.isspace():
                return

    def _lenient(self, line: str, source: str, unfinished: bool) -> Words:
        words: Words = []
        start, open_ended = 0, False
        for end in self._end.finditer(line):
            word = line[start : end.start()].strip()
            if not word or _within(line, start, end.end(), source):
                continue
            tag = self.canonical(end["known"] or end["other"])
            if unfinished and not end["bar"] and end.end() == len(line) and self._may_go_on(tag):
                return words
            if not words and letters(word) not in source:
                word = _LEAD_IN.sub("", word, count=1)
            *untagged, word = _pieces(word, source) or [word]
            words += [*([piece, ""] for piece in untagged), [word, tag]]
            start, open_ended = end.end(), bool(end["bar"])
        if open_ended and not unfinished and line[start:].strip("`*"):
            words += ([piece, ""] for piece in _pieces(line[start:], source))
        return words

    def _may_go_on(self, tag: str) -> bool:
        longer = (other for other in self._tags if other != tag and other.startswith(tag))
        return not self.is_valid(tag) or any(longer)


def _within(line: str, start: int, end: int, source: str) -> bool:
    """Whether what looks like an item is really the sentence's own text."""
    return (
        "_" in source
        and end < len(line)
        and end - start <= 2 * len(source)
        and (letters(line[start:end]) in source)
    )


def _pieces(word: str, source: str) -> list[str]:
    """Split a word at `|` into untagged words, unless the sentence itself has that bar."""
    parts = [word] if letters(word) in source else re.split(_BAR, word)
    return [" ".join(part.split()) for part in parts if part.strip()]


def _nearest(passages: list[Words], source: str) -> Words | None:
    """The passage most like the sentence; in a tie, the last. The rest are asides or drafts."""
    if len(passages) < 2:
        return passages[0] if passages else None

    def likeness(words: Words) -> float:
        return SequenceMatcher(None, spelling(words)[: 2 * len(source)], source).ratio()

    compared = passages[:_PASSAGES_COMPARED] + passages[_PASSAGES_COMPARED:][-_PASSAGES_COMPARED:]
    return max(reversed(compared), key=likeness)
