"""Signs that an arm's wrong and unreadable replies may be the reader's fault, not the model's."""

import re
from collections import Counter
from collections.abc import Iterator
from math import isclose

from kurabe.core.record import Record
from kurabe.core.text import as_text, normalise
from kurabe.tasks.base import Task

_FEWEST, _LEAST_SHARE = 3, 0.25
_FEWEST_ALIKE, _MOST_SHAPES = 5, 200
_END_CHARS, _SHOWN_CHARS = 120, 80
_NEAR = 1e-3
_MARKUP = re.compile(r"(?:<[^<>]{1,40}>|\[[^\[\]]{6,40}\]|\W)++\Z")
_DENIAL = re.compile(r"(?:\b(?:not|or|than|nor)|n't)\W*(?:an? )?\Z")
_WORDS = re.compile(r"\w[\w ,'’]*")


class Misreading:
    """Watches one arm's records. A reply that kept the format asked for is above suspicion."""

    def __init__(self, task: Task) -> None:
        self._applies = task.merges_whole and not task.whole_reply
        self._exact_numbers = "tolerance" in task.takes and not getattr(task, "tolerance", None)
        self._failures = 0
        self._ending, self._near = _Seen(), _Seen()
        self._shapes: dict[str, _Seen] = {}
        self._read_right: Counter[str] = Counter()

    def add(self, record: Record) -> None:
        if not self._applies or record.parts or record.status not in ("answered", "unreadable"):
            return
        # A check or a judge may fail an answer that was read as the expected one.
        failed = record.score == 0 and record.answer not in _accepted(record.expected)
        self._failures += failed
        if failed and self._exact_numbers and _is_near(record):
            self._near.add(record)
        if record.formatted or not isinstance(record.expected, str | int | float | list):
            return
        if not (reply := record.output.strip()):
            return
        shape = _shape(reply)
        if not failed:
            if len(self._read_right) < _MOST_SHAPES:
                self._read_right[shape] += 1
            return
        end = normalise(reply[-_END_CHARS:])
        found = _last_mention(end, record.expected)
        if found and _ends_there(end, found):
            self._ending.add(record)
        if (found or record.status == "unreadable") and (
            shape in self._shapes or len(self._shapes) < _MOST_SHAPES
        ):
            self._shapes.setdefault(shape, _Seen()).add(record)

    def warnings(self, name: str) -> Iterator[str]:
        never_right = (seen for shape, seen in self._shapes.items() if not self._read_right[shape])
        alike = max(never_right, key=lambda seen: seen.count, default=_Seen())
        of = f"of the {self._failures:,} wrong or unreadable replies of {name}"
        doubt = "so the reading may be at fault."
        if self._is_many(near := self._near):
            yield (
                f"{near.count:,} {of} are within {_NEAR:.1%} of the expected number. If that is"
                f" only rounding, give --tolerance {_NEAR:g}. {near.example}"
            )
        if self._is_many(ending := self._ending):
            yield f"{ending.count:,} {of} end in the expected answer, {doubt} {ending.example}"
        elif alike.count >= max(_FEWEST_ALIKE, self._failures / 2):
            yield f"{alike.count:,} {of} share one shape, {doubt} {alike.example}"

    def _is_many(self, seen: "_Seen") -> bool:
        return seen.count >= max(min(_FEWEST, self._failures), _LEAST_SHARE * self._failures, 2)


class _Seen:
    """How many records were of some kind, and the first of them in words."""

    def __init__(self) -> None:
        self.count, self.example = 0, ""

    def add(self, record: Record) -> None:
        self.count += 1
        if not self.example:
            reply = " ".join(record.output[-4 * _SHOWN_CHARS :].split())
            end = "…" * (len(reply) > _SHOWN_CHARS) + reply[-_SHOWN_CHARS:]
            read = "no answer" if record.answer is None else as_text(record.answer)[:_SHOWN_CHARS]
            wanted = as_text(record.expected)[:_SHOWN_CHARS]
            self.example = f"Case {record.case_id} expects {wanted}; {end!r} was read as {read}."


def _shape(reply: str) -> str:
    """The marks at each end of a reply, with every run of words made one letter."""
    return f"{_WORDS.sub('w', reply[:40])[:3]} {_WORDS.sub('w', reply[-40:])[-4:]}"


def _accepted(expected: object) -> list[object]:
    return expected if isinstance(expected, list) else [expected]


def _last_mention(text: str, expected: object) -> re.Match[str] | None:
    words = [normalise(as_text(x)) for x in _accepted(expected)[:20] if not isinstance(x, dict)]
    if not (words := [re.escape(word) for word in words if word and word in text]):
        return None
    # Japanese has no spaces, so only Latin letters and digits can run on into an answer.
    alone = rf"(?<![a-z0-9.,/^-])(?:{'|'.join(words)})(?![a-z0-9]|[.,]\d)"
    return next(reversed(list(re.finditer(alone, text))), None)


def _ends_there(text: str, found: re.Match[str]) -> bool:
    rest = text[found.end() :]
    return (not rest or bool(_MARKUP.match(rest))) and not _DENIAL.search(text, 0, found.start())


def _is_near(record: Record) -> bool:
    try:
        given, wanted = float(record.answer), float(record.expected)
    except (TypeError, ValueError):
        return False
    return isclose(given, wanted, rel_tol=_NEAR) and not (
        given.is_integer() and wanted.is_integer()
    )
