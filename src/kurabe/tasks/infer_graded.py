"""Telling ratings and reference texts from labels and short answers, where no doubt is left."""

import re
from statistics import median

from kurabe.core.case import Profile
from kurabe.core.text import as_text, is_japanese, normalise
from kurabe.tasks.qa import accepted

_RATING_COLUMN = re.compile(r"rating|stars?\b|similarity|\bscore\b|評[価点]|星|点数|スコア|類似度")
_REFERENCE_COLUMN = re.compile(r"reference|translation|summar|tl;?dr|highlights|訳|要約|参照")
_STARS = re.compile(r"★+☆*|[\d.]+ stars?")
_MOST = 0.9
_FEWEST_WORDS, _FEWEST_CHARACTERS = 5, 10


def rating_reason(profile: Profile) -> str | None:
    """Why the expected values are ratings. A few small codes may be labels, whatever their name."""
    values = [case.expected for case in profile.sample]
    named = _RATING_COLUMN.search(normalise(profile.expected or "").replace("_", " "))
    starred = all(isinstance(value, str) and _STARS.fullmatch(value) for value in values)
    if not (named or starred or set(profile.inputs) == {"sentence1", "sentence2"}):
        return None
    from kurabe.tasks.rating import expected_rating

    ratings = [rating for rating in map(expected_rating, values) if rating is not None]
    if len(ratings) < _MOST * len(values) or len(set(ratings)) < 3:
        return None
    fractional = not all(rating.is_integer() for rating in ratings)
    usual = sorted(ratings)[int(_MOST * (len(ratings) - 1))]  # An odd row is refused later.
    graded = fractional or starred or (named and max(ratings) >= 4)
    short = usual <= (10 if named else 5) and min(ratings) >= -5
    return "the expected values are ratings" if graded and short else None


def reference_reason(profile: Profile) -> str | None:
    """Why the expected values are reference texts, which they are only if they are sentences."""
    texts = [next(iter(accepted(case.expected)), "") for case in profile.sample]
    sizes = (
        len(text) / _FEWEST_CHARACTERS if is_japanese(text) else len(text.split()) / _FEWEST_WORDS
        for text in texts
    )
    structured = any(as_text(text).startswith(("{", "[")) for text in texts)
    if structured or median(sizes) < 1 or len(set(texts)) < _MOST * len(texts):
        return None
    if _REFERENCE_COLUMN.search(normalise(profile.expected or "")):
        return "the expected values are reference texts"
    from kurabe.tasks.generate import purpose_of

    return None if purpose_of(profile) == "write" else "the expected values are translations"
