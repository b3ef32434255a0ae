"""The `multilabel` task: giving an input every label that applies, from a set."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cache
from random import Random
from typing import Any, ClassVar, Self

import msgspec
from msgspec.structs import replace

from kurabe.core.case import Case, Fields, Profile
from kurabe.core.errors import KurabeError, suggest
from kurabe.core.record import Record
from kurabe.core.text import as_text, counted, normalise, shorten
from kurabe.data.cells import plain_text, structured
from kurabe.reading.label_lists import SEPARATOR, LabelListReader
from kurabe.reading.reasoning import visible_text
from kurabe.scoring.base import Mean, Metric, Rate, Score
from kurabe.scoring.items import RIGHT, TOTAL, Item, MacroF1, Match, item_metrics, match_items
from kurabe.tasks.base import Baseline, Reading, Reply, Style, TaskOptions
from kurabe.tasks.classify import MOST_LABELS, Classify
from kurabe.tasks.display import Display, FieldRow
from kurabe.tasks.items import ItemDisplay, majority_items
from kurabe.tasks.questions import bad_expected
from kurabe.tasks.structured import Structured, kept_format, reason_before


class LabelsDisplay(ItemDisplay, frozen=True):
    section: ClassVar[str] = "labels"
    kind: ClassVar[str] = "label"

    def match(self, record: Record) -> Match:
        return _match(record.expected, record.answer)

    def fields(self, record: Record) -> list[FieldRow]:
        return [row._replace(name="label") for row in super().fields(record)]

    def answer_text(self, answer: Any) -> str:
        return ", ".join(answer) or "(none)"


class Multilabel(Structured, frozen=True, kw_only=True):
    """An answer is a list of labels in the order of `labels`, then any from outside them."""

    name: ClassVar[str] = "multilabel"
    section: ClassVar[str] = "multilabel"
    display: ClassVar[Display] = LabelsDisplay(exact=True)

    labels: tuple[str, ...]
    descriptions: dict[str, str] = msgspec.field(default_factory=dict)
    may_be_empty: bool = True
    closed: bool = True
    """The answers were asked for among `labels`, so no other is a label with an F1 of its own."""
    example_chars: int = 240

    @classmethod
    def from_data(cls, profile: Profile, options: TaskOptions) -> Self:
        named = tuple(options.labels) or profile.label_names
        if len(set(map(normalise, named))) < len(named):
            raise KurabeError(f"The labels {', '.join(named)} name the same one twice.")
        spellings: Counter[str] = Counter()
        may_be_empty = not profile.values
        for case in options.cases:
            spellings.update(listed := labels_in(case, named))
            may_be_empty = may_be_empty or not listed
            if len(spellings) > 4 * MOST_LABELS:
                break
        labels = named or _distinct(spellings)
        if len(labels) < 2:
            raise KurabeError("multilabel needs at least two labels. Name them with --labels.")
        if len(labels) > MOST_LABELS:
            raise KurabeError(
                f"The column {profile.expected!r} has more than {MOST_LABELS} labels. For lists of"
                " free text, such as keywords, give --task extract."
            )
        described = options.labels | options.descriptions
        for label in described.keys() - labels:
            raise KurabeError(f"--describe names {label!r}, not a label. {suggest(label, labels)}")
        return cls(
            language=options.language,
            labels=labels,
            descriptions={label: text for label, text in described.items() if text},
            may_be_empty=may_be_empty,
            closed=bool(named) or options.asks,
            example_chars=options.example_chars,
        )

    def prepare(self, case: Case) -> Case:
        one = _classifier(self.labels)
        listed = labels_in(case, self.labels)
        labels = (one.prepare(replace(case, expected=label)).expected for label in listed)
        return replace(case, expected=self._ordered(labels))

    def remarks(self, profile: Profile) -> Iterator[str]:
        yield f"Labels: {', '.join(self.labels[:12])}{', ...' * (len(self.labels) > 12)}."
        if all(label.isdigit() for label in self.labels) and not self.descriptions:
            yield "The labels are numbers. Name them in order with --labels, for the model's sake."
        if empty := profile.values.get("[]", 0) + profile.values.get("", 0):
            yield f"{counted(empty, 'case')} with no label: there, the right answer is none."

    def instruction(self) -> str:
        lines = self.listing(self.words["instruction"], self.labels, self.descriptions)
        return "\n".join([*lines, self.words["may_be_empty"]] if self.may_be_empty else lines)

    def reply_format(self, style: Style) -> str:
        if not style.bare:
            return super().reply_format(style)
        return self.words[style.thinking].format(what=self.words["bare_is"])

    def example_input(self, fields: Fields) -> Fields:
        return Classify(labels=self.labels, example_chars=self.example_chars).example_input(fields)

    def show_answer(self, case: Case, style: Style) -> str:
        if style.bare:
            return self.words["comma"].join(case.expected) or self.words["no_label"]
        return super().show_answer(case, style)

    def reply_object(self, expected: Any) -> Any:
        return {"labels": expected}

    def reply_schema(self) -> dict[str, Any]:
        label = {"type": "string", "enum": list(self.labels)}
        labels = {"type": "array", "items": label, "maxItems": len(self.labels)}
        schema = {"type": "object", "properties": {"labels": labels}, "required": ["labels"]}
        return {**schema, "additionalProperties": False}

    def answer_tokens(self, fields: Fields) -> int:
        return 64 + min(len(as_text(self.labels).encode()) // 2, 448)

    def label_names(self, fields: Fields) -> Sequence[str]:
        return self.labels

    def read(self, reply: Reply) -> Reading | None:
        text, reasoned = visible_text(reply.text), reply.style.thinking == "visible"
        if (found := _reader(self.labels).read(text, cut=reply.cut, reasoned=reasoned)) is None:
            return None
        labels = self._ordered(found.labels)
        valid = set(labels) <= set(self.labels)
        if found.span is None:
            return Reading(labels, valid and reply.style.bare and "\n" not in text)
        as_asked = isinstance(found.span.value, dict) and not reply.style.bare
        kept = valid and as_asked and kept_format(reply, text, found.span)
        return Reading(labels, kept, reason=reason_before(reply, text, found.span))

    def recorded(self, reply: str | list[str | None]) -> str | list[str | None]:
        """A classifier's file lists labels as the gold file does: by name, number or indicator."""
        if isinstance(reply, list) and not self._is_one_answer(reply):
            return reply
        listed = structured(reply.strip(), "--pred") if isinstance(reply, str) else reply
        if isinstance(listed, str):
            if not all(map(str.isdecimal, SEPARATOR.split(listed))):
                return listed
            listed = SEPARATOR.split(listed)
        if isinstance(listed, list) and all(plain_text(item).isdecimal() for item in listed):
            try:
                listed = self.prepare(Case("", {}, listed)).expected
            except KurabeError:  # A number that is no label is a wrong label.
                listed = list(map(plain_text, listed))
        return as_text(listed)

    def key(self, answer: Any) -> Hashable:
        return frozenset(answer)

    def merge(self, answers: Sequence[Any], rng: Random) -> tuple[Any, float]:
        labels, votes = majority_items(answers, str, rng)
        return self._ordered(labels), votes

    def score(self, answer: Any, case: Case) -> Score:
        match = _match(case.expected, answer)
        score = match.score(answered=answer is not None)
        for label, _, _ in match.right:
            score.counts.update({RIGHT + label: 1, TOTAL + label: 2})
        for label, _, _ in match.missed + match.extra:
            if not self.closed or label in self.labels:
                score.counts.update({RIGHT + label: 0, TOTAL + label: 1})
        return score

    def metrics(self) -> Sequence[Metric]:
        f1, *others = item_metrics("_micro")
        return (f1, MacroF1("f1_macro"), Mean("f1_samples"), Rate("accuracy", "exact"), *others)

    def baseline(self, profile: Profile, pool: Sequence[Case]) -> Baseline | None:
        """Always the commonest labels: as many of them as give the best micro F1."""
        counts: Counter[str] = Counter()
        for value, count in profile.values.items():
            counts.update(dict.fromkeys(msgspec.json.decode(value), count))
        ranked, cases = counts.most_common(), sum(profile.values.values())

        def f1(size: int) -> float:
            return sum(n for _, n in ranked[:size]) / (counts.total() + size * cases)

        size = max(range(1, len(ranked) + 1), key=f1, default=0)
        labels = self._ordered(label for label, _ in ranked[:size])
        return Baseline(f"always {shorten(', '.join(labels), 30) or 'none'}", lambda fields: labels)

    def _ordered(self, labels: Iterable[str]) -> list[str]:
        given = set(labels)
        return [label for label in self.labels if label in given] + sorted(given - {*self.labels})

    def _is_one_answer(self, items: list[str | None]) -> bool:
        """Whether a file's list is one answer's labels, and not several sampled replies."""
        reader = _reader(self.labels)

        def is_reply(item: str | None) -> bool:
            if item is None or item in self.labels:
                return item is None
            listing = item.startswith(("[", "{")) or SEPARATOR.search(item) or ": " in item
            return bool(listing) and reader.read(item, cut=False, reasoned=True) is not None

        return not any(map(is_reply, items))


def labels_in(case: Case, known: Sequence[str] = ()) -> list[str]:
    """The labels that a case expects, as it spells them. A `known` one may hold a comma."""
    value = structured(case.expected, case.place)
    if isinstance(value, dict):
        flags = {label: normalise(plain_text(flag)) for label, flag in value.items()}
        if not set(flags.values()) <= {"true", "false", "1", "0"}:
            raise bad_expected(case, "is not a list of labels; for records use --task extract")
        return [label for label, flag in flags.items() if flag in ("true", "1")]
    if isinstance(value, str):
        return _in_cell(case, value, tuple(known))
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str | int | float) and plain_text(item) for item in items):
        raise bad_expected(case, "is not a list of labels")
    labels = list(map(plain_text, items))
    if set(labels) <= {"0", "1"} and (len(labels) > len(set(labels)) or len(labels) == len(known)):
        if len(labels) != len(known):
            raise bad_expected(
                case,
                f"has a 0 or 1 for each of {len(labels)} labels: name them in order with --labels",
            )
        return [label for label, flag in zip(known, labels, strict=True) if flag == "1"]
    return labels


def _in_cell(case: Case, cell: str, known: tuple[str, ...]) -> list[str]:
    if cell.startswith(("[", "{")):
        if not cell.endswith("]") or cell.startswith("{"):
            raise bad_expected(case, "is not a list of labels")
        # A list without quotes, or as NumPy prints one.
        cell = cell[1:-1].replace("' '", ",").replace("'\n '", ",").replace("'", "")
        cell = ",".join(cell.split()) if cell.replace(" ", "").isdecimal() else cell
    parts, labels = [part for part in SEPARATOR.split(cell.strip()) if part], []
    while parts:
        size = next((n for n in (3, 2) if _reader(known).label(", ".join(parts[:n]))), 1)
        labels.append(", ".join(parts[:size]))
        parts = parts[size:]
    return labels


def _distinct(spellings: Counter[str]) -> tuple[str, ...]:
    """The data's labels, each in its commonest spelling, numbers in their own order."""
    labels = {normalise(label): label for label, _ in reversed(spellings.most_common())}
    return tuple(labels[k] for k in sorted(labels, key=lambda k: (k.isdigit() * len(k), k)))


def _match(expected: list[str], answer: list[str] | None) -> Match:
    wanted, given = ([Item(x, None, x) for x in labels] for labels in (expected, answer or []))
    return match_items(wanted, given)


@cache
def _classifier(labels: tuple[str, ...]) -> Classify:
    return Classify(labels=labels)


_reader = cache(LabelListReader)
