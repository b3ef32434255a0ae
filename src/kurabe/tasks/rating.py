"""The `rating` task: a number on a scale, where a near miss is better than a far one."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from math import ceil, floor, isfinite
from random import Random
from statistics import median
from typing import Any, ClassVar, Self

from msgspec.structs import replace

from kurabe.core.case import Case, Fields, Profile
from kurabe.core.errors import KurabeError
from kurabe.core.text import fold_width
from kurabe.data.columns import EXPECTED, column_key
from kurabe.reading.ratings import plain_rating, read_rating
from kurabe.reading.statements import Scanned
from kurabe.scoring.base import Metric, Rate, Score
from kurabe.scoring.measures import Correlation, Loss
from kurabe.tasks.base import Baseline, Reading, Reply, Style, Task, TaskOptions
from kurabe.tasks.display import Display
from kurabe.tasks.questions import Question, bad_expected
from kurabe.tasks.rating_display import RatingDisplay

_USUAL_SCALES = ((0, 1), (1, 5), (0, 5), (1, 10), (0, 10), (0, 100))
_OVERSHOOT = 0.1
"""A fractional answer may be this share of the scale beyond its end, as a regression's can."""
_MOST_CANDIDATES = 11
_RARE = 0.05
_WITH_UNIT = re.compile(
    r"(?:星|★)?(\S{1,24}?) ?(?:stars?|点|つ星)?(?: ?(?:/|out of) ?([\d.]{1,5})(?: stars)?)?"
)
_NO_ASPECT = re.compile(r"score|stars?|human|value|output|y|\d+|点数|スコア|.*\..*")


class Rating(Question, frozen=True, kw_only=True):
    """A case scores 1 less its error as a share of the scale, so no answer is the largest error."""

    name: ClassVar[str] = "rating"
    section: ClassVar[str] = "rating"
    input_name: ClassVar[str] = "text"
    merges_whole: ClassVar[bool] = False
    gates_on_metric: ClassVar[bool] = True
    takes: ClassVar[tuple[str, ...]] = ("scale",)
    display: ClassVar[Display] = RatingDisplay(exact=True)

    low: float
    high: float
    whole: bool = False
    """Every expected rating is a whole number."""
    stated: bool = True
    """The user gave the scale. One taken from the data may lack the ends that no case has."""
    aspect: str = ""
    """What is rated, where the columns' names say."""

    @classmethod
    def from_data(cls, profile: Profile, options: TaskOptions) -> Self:
        first: dict[float, Case] = {}
        counts: Counter[float] = Counter()
        for case in options.cases:
            if (rating := expected_rating(case.expected)) is not None:
                first.setdefault(rating, case)
                counts[rating] += 1
        known = sorted(counts)
        if not options.scale:
            _require_plain_scale(known, counts, first, profile)
        low, high = options.scale or (floor(known[0]), ceil(known[-1]))
        whole = bool(known) and all(float(each).is_integer() for each in (*known, low, high))
        stated, aspect = bool(options.scale), _aspect(profile)
        return cls(
            language=options.language, low=low, high=high, whole=whole, stated=stated, aspect=aspect
        )

    def prepare(self, case: Case) -> Case:
        if (rating := expected_rating(case.expected)) is None:
            raise bad_expected(
                case, "is empty" if case.expected in (None, "") else "is not a rating"
            )
        if not self.low <= rating <= self.high:
            raise bad_expected(case, f"is off the scale of {self.low:g} to {self.high:g}")
        return replace(case, expected=_tidy(rating))

    def remarks(self, profile: Profile) -> Iterator[str]:
        if not self.stated:
            yield f"Scale: {self.low:g} to {self.high:g}, from the data; --scale overrides this."

    def instruction(self) -> str:
        words = self.words["rating"]
        text = words["similarity" if self.aspect == "similarity" else "instruction"]
        text += words["aspect"] if self.aspect not in ("", "similarity") else ""
        text += words["whole" if self.whole else "fractional"]
        return str(text.format(low=f"{self.low:g}", high=f"{self.high:g}", aspect=self.aspect))

    def show_input(self, fields: Fields) -> str:
        return Task.show_input(self, fields)

    def stop(self, style: Style) -> tuple[str, ...]:
        return ()

    def candidates(self, fields: Fields) -> Sequence[str]:
        if not self.whole or self.high - self.low >= _MOST_CANDIDATES:
            return ()
        return [str(rating) for rating in range(int(self.low), int(self.high) + 1)]

    def answer_schema(self, fields: Fields) -> dict[str, Any]:
        if ratings := self.candidates(fields):
            return {"type": "integer", "enum": list(map(int, ratings))}
        kind = "integer" if self.whole else "number"
        return {"type": kind, "minimum": _tidy(self.low), "maximum": _tidy(self.high)}

    def find_answer(self, scanned: Scanned, reply: Reply) -> str | None:
        low, high = self._ends
        rating = read_rating(scanned, self.low, self.high)
        if rating is None and not self.stated:
            rating = read_rating(scanned, low, high)
        if rating is None:
            return None
        slack = 0 if rating.is_integer() else _OVERSHOOT * (high - low)
        return str(rating) if low - slack <= rating <= high + slack else None

    def is_only(self, written: str, answer: str) -> bool:
        return plain_rating(written) == float(answer)

    def read(self, reply: Reply) -> Reading | None:
        found = super().read(reply)
        return found and replace(found, answer=_tidy(float(found.answer)))

    def key(self, answer: Any) -> Hashable:
        return float(answer)

    def merge(self, answers: Sequence[Any], rng: Random) -> tuple[Any, float]:
        """The median, with the answers that are nearest to it on one side as its votes."""
        ratings = Counter(map(float, answers))
        middle = median(ratings.elements())
        nearest = min(ratings, key=lambda each: (round(abs(each - middle), 9), -ratings[each]))
        return _tidy(round(middle, 12)), ratings[nearest]

    def score(self, answer: Any, case: Case) -> Score:
        expected = case.expected
        given = self._pearson.worst(expected) if answer is None else float(answer)
        error = 1.0 if answer is None else abs(given - expected) / (self.high - self.low)
        counts = {"expected": expected, "answered": given, "exact": float(not error)}
        return Score(max(1 - error, 0.0), counts)

    def metrics(self) -> Sequence[Metric]:
        return (
            Loss("mae", bounds=(0, self.high - self.low)),
            Correlation("spearman", (self.low, self.high), ranked=True),
            self._pearson,
            *[Rate("accuracy", "exact")] * self.whole,
        )

    def baseline(self, profile: Profile, pool: Sequence[Case]) -> Baseline | None:
        """Always the median: no other constant has a smaller error."""
        ratings = Counter({float(rating): count for rating, count in profile.values.items()})
        middle = _tidy(round(median(ratings.elements()), 12))
        return Baseline(f"always {middle:g}", lambda fields: middle)

    @property
    def _pearson(self) -> Correlation:
        return Correlation("pearson", (self.low, self.high))

    @property
    def _ends(self) -> tuple[float, float]:
        """What an answer may be. Data that has only 2 to 4 may still be of a scale of 1 to 5."""
        usual = (ends for ends in _USUAL_SCALES if ends[0] <= self.low and self.high <= ends[1])
        own = self.low, self.high
        return own if self.stated else next(usual, own)


def expected_rating(value: Any) -> float | None:
    """The rating in a number, or in a text such as "4.5", "4 stars", "4/5" or "★★★★☆"."""
    if type(value) in (int, float):
        return float(value) if abs(value) < 1e9 and isfinite(value) else None
    if not isinstance(value, str):
        return None
    text = fold_width(value).strip().lower().replace("−", "-")
    if re.fullmatch("★{1,10}☆{0,9}", text):
        return float(text.count("★"))
    found = _WITH_UNIT.fullmatch(text)
    return plain_rating(found[1]) if found else None


def _tidy(rating: float) -> float:
    return int(rating) if float(rating).is_integer() else rating


def _require_plain_scale(
    ratings: Sequence[float], counts: Counter[float], first: dict[float, Case], profile: Profile
) -> None:
    """Refuse to take the scale from data that does not show one, or whose end looks a slip."""
    advice = "Give the scale, as in --scale 1,5."
    if not ratings and profile.expected:
        raise bad_expected(profile.sample[0], "is not a rating")
    if len(ratings) < 2:
        raise KurabeError(f"It takes two different expected ratings to show a scale. {advice}")
    for end, beside in ((ratings[0], ratings[1]), (ratings[-1], ratings[-2])):
        apart = abs(end - beside) > 1 and 3 * abs(end - beside) >= ratings[-1] - ratings[0]
        if apart and end in first and counts[end] <= _RARE * counts.total():
            fault = f"is far from the other ratings, of which the nearest is {beside:g}. {advice}"
            raise bad_expected(first[end], fault.rstrip("."))


def _aspect(profile: Profile) -> str:
    key = column_key(profile.expected or "")
    if key and key not in EXPECTED and not _NO_ASPECT.fullmatch(key):
        return key.replace("_", " ")
    return "similarity" if set(profile.inputs) == {"sentence1", "sentence2"} else ""
