"""A case, and what is known about a set of them."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, Literal, Self

from msgspec import Struct

from kurabe.core.text import as_text, digest, is_japanese, normalise

Fields = dict[str, Any]
Language = Literal["en", "ja"]


class Case(Struct, frozen=True, omit_defaults=True):
    """One problem with what a right answer looks like."""

    id: str
    fields: Fields
    """The input, which built-in prompts show."""
    expected: Any = None
    extra: Fields = {}
    """The other columns. Only the user's own templates and functions can ask for them."""
    checks: dict[str, Any] = {}
    """What the `checks` task demands of a reply, by check name. Never shown to a strategy."""
    solution: str = ""
    """A worked solution or reason, shown only when the case serves as an example."""
    note: str = ""
    tags: dict[str, str] = {}
    position: int = 0
    """Its index among all the cases of its data, before any sampling."""
    place: str = ""
    """Where it came from, for messages: "reviews.csv, row 7"."""
    withheld: Fields = {}
    """Other columns that may give the answer away. Only scorers see them."""
    group: str = ""
    """Shared by cases that are not independent, such as questions on one passage."""
    subject: str = ""
    written: Fields = {}
    """For an exact prompt's example: its other columns as the file has them, and under "" its
    expected value."""
    by_row_only: bool = False
    """An example that is never drawn, but shown only by a strategy that names its row."""

    def content_hash(self) -> str:
        """Changes when the case is edited in a way that could change its result."""
        return digest(self.fields, self.expected, self.checks)[:16]


def input_text(fields: Fields) -> str:
    """All of an input as one normalised text, to tell duplicates and near neighbours."""
    return normalise(" ".join(as_text(value) for value in fields.values()))


class Profile(Struct, frozen=True):
    """What one pass over the data found; tasks are inferred and set up from it."""

    count: int
    inputs: tuple[str, ...]
    """The names of the input fields."""
    expected: str | None
    """The column of expected answers, if there is one."""
    values: dict[str, int]
    """How often each expected value occurs, as text; only the first 1,000 distinct ones."""
    sample: tuple[Case, ...]
    """Up to 200 cases from across the data."""
    language: Language = "en"
    format: str = "jsonl"
    label_names: tuple[str, ...] = ()
    """Names that the file itself gives its integer labels, in order."""
    has_checks: bool = False
    values_by_source: dict[str, dict[str, int]] = {}
    """`values` for each source apart, without the pool of examples."""

    @classmethod
    def of(cls, cases: Iterable[Case]) -> Self:
        """The profile of cases that come from no file: a stored run's, or a single question."""
        values: Counter[str] = Counter()
        sample, count = [], 0
        for count, case in enumerate(cases, 1):
            if count <= 200:
                sample.append(case)
            value = None if case.expected is None else as_text(case.expected)
            if value is not None and (value in values or len(values) < 1000):
                values[value] += 1
        japanese = is_japanese(" ".join(input_text(case.fields) for case in sample))
        inputs = tuple(sample[0].fields)
        return cls(count, inputs, None, dict(values), tuple(sample), "ja" if japanese else "en")
