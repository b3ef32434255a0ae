"""What a proposed instruction must be like before any call is spent on it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

from kurabe.core.case import Case
from kurabe.core.text import as_text, counted, is_japanese, normalise, shorten
from kurabe.data.template import is_jinja

MOST_GROWTH = 3000
"""Characters that an instruction may have beyond the start's."""
_PASSAGE, _JAPANESE_PASSAGE, _SHORTEST_INPUT = 40, 20, 10
_COMMON = 3
"""A passage that this many cases have is a pattern of the data, and no copy of one case."""
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[^a-z\s])|(?<=[。！？])(?![」』）])")
_LIST_MARK = re.compile(r"\A(?:[-*•・]|\d+[.)])(?:\s+|\Z)")


class Unusable(Exception):
    """A proposal is dropped untried. The message says why."""

    def __init__(self, why: str, lines: Sequence[str] = ()) -> None:
        super().__init__(why)
        self.lines = lines
        """The start of what it would have added, for the report."""


class InstructionRules:
    """Keeps the start's own rules in every instruction, and the cases out of it."""

    def __init__(self, start: str, cases: Sequence[Case]) -> None:
        self.most_chars = len(start) + MOST_GROWTH
        self._start, self._cases = start, cases
        self._rules = {rule: _as_compared(rule) for rule in _sentences(start)}
        self._seen: dict[str, str] = {}
        """The id of each case that the proposer has seen, by each field of its input."""

    def admit(self, proposed: str, parent: str, shown: Sequence[Case]) -> tuple[str, str]:
        """The instruction to try, and a sentence on any repair. Raises `Unusable`."""
        self._seen |= {text: case.id for case in shown for text in _inputs(case)}
        if not (text := proposed.strip()):
            raise Unusable("The proposer returned nothing.")
        self._refuse_if_long(text)
        plain = normalise(text)
        if lost := [rule for rule, key in self._rules.items() if not _holds(plain, key)]:
            text = "\n".join(
                [self._start if len(lost) == len(self._rules) else "\n".join(lost), text]
            )
            self._refuse_if_long(text)
        if normalise(text) == normalise(parent):
            raise Unusable("It is its parent's instruction again.")
        old = set(parent.splitlines())
        added = "\n".join(line for line in text.splitlines() if line not in old)
        variables = (f"{{{name}}}" for name in ("input", *shown[0].fields))
        if (is_jinja(added) and not is_jinja(self._start)) or any(
            variable in added and variable not in self._start for variable in variables
        ):
            raise Unusable("It has template syntax, which would be sent as it is written.")
        if copied := self._copied(normalise(added), normalise(parent), shown):
            raise Unusable(f"It copies from case {shorten(copied, 40)}.")
        repair = f"It left out {counted(len(lost), 'sentence')} of the start, put back here."
        return text, repair if lost else ""

    def _refuse_if_long(self, text: str) -> None:
        if len(text) > self.most_chars:
            raise Unusable(
                f"It has {len(text):,} characters, and the limit is {self.most_chars:,}."
            )

    def _copied(self, added: str, parent: str, shown: Sequence[Case]) -> str | None:
        """The id of a case whose whole input, or a passage particular to it, is in the new text."""
        for text, case_id in self._seen.items():
            if _holds(added, text) and text not in parent and self._uses[text] < _COMMON:
                return case_id
        size = _JAPANESE_PASSAGE if is_japanese(added) else _PASSAGE
        passages = [added[start : start + size] for start in range(len(added) - size + 1)]
        for case in shown:
            own = _whole_text(case)
            for passage in (p for p in passages if p in own and p not in parent):
                if sum(passage in text for text in self._texts) < _COMMON:
                    return case.id
        return None

    @cached_property
    def _uses(self) -> Counter[str]:
        distinct = {tuple(_inputs(case)) for case in self._cases}
        return Counter(text for texts in distinct for text in set(texts))

    @cached_property
    def _texts(self) -> set[str]:
        return set(map(_whole_text, self._cases))


def _sentences(text: str) -> Iterator[str]:
    for line in text.splitlines():
        yield from filter(_as_compared, map(str.strip, _SENTENCE_END.split(line)))


def _as_compared(sentence: str) -> str:
    return normalise(_LIST_MARK.sub("", sentence)).rstrip(".!。！")


def _holds(text: str, part: str) -> bool:
    """Whether a text has a part, and not only as a piece of longer words or numbers."""
    return part in text and bool(re.search(rf"(?<![a-z0-9]){re.escape(part)}(?![a-z0-9])", text))


def _inputs(case: Case) -> list[str]:
    """Its fields, but for any that is one short word, which a rule may well name."""
    texts = (normalise(as_text(value)) for value in case.fields.values())
    return [t for t in texts if " " in t or len(t) * (1 + is_japanese(t)) >= _SHORTEST_INPUT]


def _whole_text(case: Case) -> str:
    values = (*case.fields.values(), case.expected or "")
    return normalise("\n".join(map(as_text, values)))
