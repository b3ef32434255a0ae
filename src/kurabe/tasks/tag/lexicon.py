"""The baseline tagger: longest match in a dictionary learnt from the examples."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from kurabe.core.text import fold
from kurabe.reading.tagged import Words

SPACED_LETTER = r"[^\W_\u0e00-\u109f\u1780-\u17ff\u3000-\u9fff\uff66-\uff9f]"
"""A letter or digit of a script that puts spaces between words."""
_RUN = re.compile(rf"{SPACED_LETTER}+|[ァ-ヺーｦ-ﾟ]+|\S")
_INSIDE_A_RUN = re.compile(rf"(?<={SPACED_LETTER}){SPACED_LETTER}")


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
