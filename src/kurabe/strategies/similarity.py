"""Finding similar texts by character n-grams, which needs no spaces between words."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

_BUCKETS = 1 << 20
_MOST_CHARS = 2000
_FIRST = 32
_MIX = np.uint64(0x9E3779B97F4A7C15)


class SimilarityIndex:
    """Cosine similarity over TF-IDF weights of hashed two- and three-character sequences."""

    def __init__(self, texts: Sequence[str]) -> None:
        grams = [_grams(text) for text in texts]
        columns = np.concatenate(grams)
        rows = np.repeat(np.arange(len(texts), dtype=np.int32), [len(found) for found in grams])
        frequency = np.bincount(columns, minlength=_BUCKETS)
        self._rarity = (np.log((1 + len(texts)) / (1 + frequency)) + 1).astype(np.float32)
        weights = self._rarity[columns]
        lengths = np.sqrt(np.bincount(rows, weights**2, minlength=len(texts))).astype(np.float32)
        self._by_gram = csr_array(
            (weights / lengths[rows], (columns, rows)), shape=(_BUCKETS, len(texts))
        )

    def nearest(self, text: str) -> Iterator[int]:
        """The index of every text, the most similar first."""
        grams = _grams(text)
        similarity = self._rarity[grams] @ self._by_gram[grams]
        # Few callers go past the first few, so the rest are sorted only on demand.
        least = np.partition(similarity, -_FIRST)[-_FIRST] if len(similarity) > _FIRST else 0
        for part in (similarity >= least, similarity < least):
            indices = np.flatnonzero(part)
            yield from map(int, indices[np.argsort(-similarity[indices], kind="stable")])


def _grams(text: str) -> NDArray[np.int32]:
    padded = f" {text[:_MOST_CHARS]} ".encode("utf-32-le")
    codes = np.frombuffer(padded, dtype=np.uint32).astype(np.uint64)
    pairs = (codes[:-1] * _MIX + codes[1:]) * _MIX
    triples = (pairs[:-1] + codes[2:]) * _MIX
    return np.unique((np.concatenate([pairs, triples]) >> np.uint64(44)).astype(np.int32))
