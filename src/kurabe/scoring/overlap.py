"""How much a text shares with its references: chrF and BLEU by sacrebleu, and ROUGE."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import regex
from rapidfuzz.distance import LCSseq

from kurabe.core.record import Record
from kurabe.core.text import fold
from kurabe.scoring.base import Metric, Score

ROUGES = ("rouge1", "rouge2", "rougeL")
_CHRF = tuple(f"{kind}{n}" for n in range(1, 7) for kind in ("given_c", "wanted_c", "right_c"))
_BLEU = ("given", "wanted", *(f"{kind}{n}" for kind in ("right_w", "given_w") for n in range(1, 5)))
"""The names of sacrebleu's sufficient statistics, in its order: of characters, and of words."""
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
UNSPACED = regex.compile(f"[{_UNSPACED}]")
"""A character of a script that has no spaces between words."""
_TOKEN = regex.compile(rf"[{_UNSPACED}]|[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+", regex.V1)
_ASCII_TOKEN = regex.compile("[a-z0-9]+")


@dataclass(frozen=True)
class Chrf(Metric):
    """Corpus chrF2, as sacrebleu computes it from its statistics, for many totals at once."""

    name: str = "chrf"

    def counts(self, record: Record) -> Mapping[str, float] | None:
        return _named(record, _CHRF)

    def value(self, totals: Mapping[str, Any]) -> Any:
        import numpy as np

        given, wanted, right = (np.array([totals[n] for n in _CHRF[i::3]]) for i in range(3))
        used = (given > 0) & (wanted > 0)
        precision, recall = (np.where(used, right / of, 0).sum(axis=0) for of in (given, wanted))
        return np.nan_to_num(5 * precision * recall / (4 * precision + recall) / used.sum(axis=0))


@dataclass(frozen=True)
class Bleu(Metric):
    """Corpus BLEU with sacrebleu's default smoothing, likewise."""

    name: str = "bleu"

    def counts(self, record: Record) -> Mapping[str, float] | None:
        return _named(record, _BLEU)

    def value(self, totals: Mapping[str, Any]) -> Any:
        import numpy as np

        right, given = (np.array([totals[n] for n in names]) for names in (_BLEU[2:6], _BLEU[6:]))
        smoothed = np.where(right > 0, right, 0.5 ** np.cumsum(right <= 0, axis=0))
        brevity = np.minimum(1 - totals["wanted"] / totals["given"], 0)
        score = np.exp(brevity + np.log(np.minimum(smoothed / given, 1)).mean(axis=0))
        return np.where(right.any(axis=0) & given.all(axis=0), score, 0.0)


def _named(record: Record, names: Sequence[str]) -> dict[str, float] | None:
    counts = record.counts
    return {name: counts[name] for name in names} if names[0] in counts else None


class _Words(NamedTuple):
    tokens: list[str]
    singles: Counter[str]
    pairs: Counter[tuple[str, str]]


def _words(text: str) -> _Words:
    """As rouge-score splits English; other scripts keep their letters, or count by character."""
    tokens = (_ASCII_TOKEN if text.isascii() else _TOKEN).findall(fold(text))
    return _Words(tokens, Counter(tokens), Counter(pairwise(tokens)))


def score_overlap(text: str, references: tuple[str, ...], tokenizer: str) -> Score:
    """A text's own chrF, with what it adds to every metric. `tokenizer` is BLEU's."""
    (chrf, bleu), (*infos, wanted) = _libraries(tokenizer), _prepared(references, tokenizer)
    # sacrebleu's own significance tests take these statistics. It has no public way to them.
    of_chrf, of_bleu = (
        each._compute_segment_statistics(each._preprocess_segment(text), info)
        for each, info in zip((chrf, bleu), infos, strict=True)
    )
    counts = dict(zip(_CHRF + _BLEU, of_chrf + of_bleu, strict=True))
    given = _words(text)
    each_reference = zip(*(_rouges(given, reference) for reference in wanted), strict=True)
    counts.update(zip(ROUGES, map(max, each_reference), strict=True))
    return Score(min(chrf._compute_f_score(of_chrf) / 100, 1.0), counts)


def signatures(tokenizer: str, references: int | None) -> dict[str, str]:
    """sacrebleu's signature of each metric. `references` is None if their number varies."""
    found = {}
    for name, metric in zip(("chrf", "bleu"), _libraries(tokenizer), strict=True):
        metric.num_refs = references or -1
        found[name] = str(metric.get_signature())
    return found


def agreements(texts: Sequence[str]) -> list[float]:
    """Each text's summed Jaccard index with all of them, over words and pairs of words."""
    copies = Counter(texts)
    sets = {text: {*(own := _words(text)).singles, *own.pairs} or {text} for text in copies}
    total = {
        text: sum(
            n * len(own & sets[other]) / len(own | sets[other]) for other, n in copies.items()
        )
        for text, own in sets.items()
    }
    return [total[text] for text in texts]


@cache
def _libraries(tokenizer: str) -> tuple[Any, Any]:
    from sacrebleu.metrics.bleu import BLEU
    from sacrebleu.metrics.chrf import CHRF

    return CHRF(), BLEU(tokenize=tokenizer)


@lru_cache(maxsize=256)  # A case's arms are scored at about the same time.
def _prepared(references: tuple[str, ...], tokenizer: str) -> tuple[Any, Any, list[_Words]]:
    streams = [[reference] for reference in references]
    chrf, bleu = (each._cache_references(streams)[0] for each in _libraries(tokenizer))
    return chrf, bleu, list(map(_words, references))


def _rouges(given: _Words, wanted: _Words) -> tuple[float, float, float]:
    """The F-measures of ROUGE-1, ROUGE-2 and ROUGE-L."""
    if not (given.tokens and wanted.tokens):
        return 0.0, 0.0, 0.0
    size = len(given.tokens) + len(wanted.tokens)
    return (
        2 * _shared(given.singles, wanted.singles) / size,
        2 * _shared(given.pairs, wanted.pairs) / max(size - 2, 1),
        2 * LCSseq.similarity(given.tokens, wanted.tokens) / size,
    )


def _shared(ours: Counter[Any], theirs: Counter[Any]) -> int:
    return sum(min(ours[key], theirs[key]) for key in ours.keys() & theirs.keys())
