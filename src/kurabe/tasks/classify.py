"""The `classify` task: giving an input one label from a set."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import cache
from operator import eq
from typing import Any, ClassVar, Self

from msgspec.structs import replace

from kurabe.core.case import Case, Fields, Profile
from kurabe.core.errors import KurabeError, suggest
from kurabe.core.text import as_text, normalise, shorten
from kurabe.reading.labels import LabelReader
from kurabe.scoring.base import Macro, Metric, Rate
from kurabe.tasks.base import Baseline, Constraint, Reading, Reply, Style, Task, TaskOptions
from kurabe.tasks.display import Display
from kurabe.tasks.prompt import json_constraint
from kurabe.tasks.wording import wording

MOST_LABELS = 500
_INDEX = re.compile(r"(\d{1,4})(?:\.0+|,00?)?")
_INTEGER = re.compile(r"([-+]?\d{1,4})(?:\.0+|,00?)?")
_LIST_SEPARATOR = re.compile(r" *[,;|、] *")
_WRITTEN_LIST = re.compile(r"""\[['"]|\{"|\[[\d, ]*\]\Z""")
_FEW_LABELS = 10
_LABELS_IN_REMINDER = 8


class Classify(Task, frozen=True, kw_only=True):
    """The answer is one of `labels`, asked for as JSON with a confidence and a reason."""

    name: ClassVar[str] = "classify"
    input_name: ClassVar[str] = "text"
    display: ClassVar[Display] = Display(exact=True)

    labels: tuple[str, ...]
    descriptions: tuple[str, ...] = ()
    example_chars: int = 240

    @property
    def words(self) -> dict[str, str]:
        """The wording of the prompts, in the task's language."""
        return wording("classify", self.language)

    @classmethod
    def from_data(cls, profile: Profile, options: TaskOptions) -> Self:
        labels = tuple(options.labels) or profile.label_names or _distinct(profile.values)
        if len(set(map(_key, labels))) < len(labels):
            raise KurabeError(f"The labels {', '.join(labels)} name the same one twice.")
        if len(labels) < 2:
            raise KurabeError("Classifying needs at least two labels. Name them with --labels.")
        if len(labels) > MOST_LABELS:
            raise KurabeError(
                f"The column {profile.expected!r} has more than {MOST_LABELS} labels."
                " Choose the right column with --expected, or another task with --task."
            )
        _refuse_mixed_sources(profile, named=bool(options.labels))
        if options.labels:
            _refuse_doubtful_order(profile, labels)
        elif not profile.label_names:
            _refuse_doubtful_labels(profile, labels)
        described = options.labels | options.descriptions
        for label in described.keys() - labels:
            raise KurabeError(f"--describe names {label!r}, not a label. {suggest(label, labels)}")
        return cls(
            language=options.language,
            labels=labels,
            descriptions=tuple(described.get(label, "") for label in labels),
            example_chars=options.example_chars,
        )

    def prepare(self, case: Case) -> Case:
        value = as_text(case.expected)
        label = _by_key(self.labels).get(key := _key(value))
        if label is None and key.isdecimal() and int(key[:9]) < len(self.labels):
            label = None if any(map(_INDEX.fullmatch, self.labels)) else self.labels[int(key)]
        if label is None:
            raise KurabeError(
                f"{case.place}: {shorten(value, 60)!r} is not one of the labels."
                f" {suggest(value, self.labels)} --label-map VALUE=LABEL renames a value."
            )
        return case if label == case.expected else replace(case, expected=label)

    def remarks(self, profile: Profile) -> Iterator[str]:
        counts = Counter(dict.fromkeys(self.labels, 0))
        numbers = {}
        for value, count in profile.values.items():
            with suppress(KurabeError):  # A bad value among the cases that were not drawn.
                counts[label := self.prepare(Case("", {}, value)).expected] += count
                if _INDEX.fullmatch(value) and not label.isdigit():
                    numbers[label] = f"{value}="
        listed = [f"{numbers.get(label, '')}{label} ({n:,})" for label, n in counts.items()]
        yield f"Labels: {', '.join(listed[:12])}{', ...' * (len(listed) > 12)}."
        if all(label.isdigit() for label in self.labels) and not any(self.descriptions):
            yield (
                "The labels are numbers, and nothing tells the model what they mean. Name them in"
                " order, as in --labels negative,positive."
            )
        for label, count in counts.items():
            common = [other for other in counts if counts[other] >= 10 * count > 0]
            for like in get_close_matches(label, common, n=1, cutoff=0.85):
                yield f"Is {label!r} a slip for {like!r}? --label-map {label}={like} merges them."

    def instruction(self) -> str:
        words = self.words
        described = zip(self.labels, self.descriptions, strict=False)
        # Not a bulleted list: a small model copies the first bullet as its answer.
        meanings = [words["means"].format(label, text) for label, text in described if text]
        return "\n".join([f"{words['instruction']} {words['comma'].join(self.labels)}", *meanings])

    def reply_format(self, style: Style) -> str:
        words = self.words
        if style.bare:
            return words["bare"]
        if style.constrained and style.thinking == "visible":
            return words["in_json"]
        return words[style.thinking].format(json=words["json"])

    def show_turn(self, fields: Fields, style: Style) -> str:
        words, shown = self.words, self.show_input(fields)
        if len(fields) == 1:
            shown = words["text"].format(text=shown)
        if len(self.labels) > _LABELS_IN_REMINDER:
            return shown
        # After a long text a small model has lost the instruction, and carries the text on.
        listed = words["comma"].join(self.labels[:-1]) + words["or"] + self.labels[-1]
        reasons = style.thinking == "visible" and not style.constrained
        question = words["ask_bare" if style.bare else "ask_why" if reasons else "ask"]
        return f"{shown}\n\n{question.format(labels=listed)}"

    def example_input(self, fields: Fields) -> Fields:
        limit = self.example_chars
        return {
            k: shorten(v, limit) if limit and isinstance(v, str) else v for k, v in fields.items()
        }

    def show_answer(self, case: Case, style: Style) -> str:
        if style.bare:
            return str(case.expected)
        answer = {"label": case.expected}
        if isinstance(confidence := case.extra.get("confidence"), int | float):
            answer["confidence"] = confidence
        if case.solution and style.thinking != "visible":
            answer["reason"] = case.solution
        elif case.solution and style.constrained:
            answer = {"reasoning": case.solution, **answer}
        elif case.solution:
            return f"{case.solution}\n{json.dumps(answer, ensure_ascii=False)}"
        return json.dumps(answer, ensure_ascii=False)

    def max_tokens(self, fields: Fields, style: Style) -> int:
        tokens = 256 if style.thinking == "visible" else 80
        return tokens * 2 if self.language == "ja" else tokens

    def answer_end(self, style: Style) -> str:
        labels = "|".join(map(re.escape, self.labels))
        return rf'(?i:\blabel"? ?: ?"?(?:{labels})["\n])'

    def candidates(self, fields: Fields) -> Sequence[str]:
        return self.labels

    def constraint(self, fields: Fields, style: Style) -> Constraint:
        label = {"type": "string", "enum": list(self.labels)}
        return json_constraint(
            style, label=label, confidence={"type": "number"}, reason={"type": "string"}
        )

    def read(self, reply: Reply) -> Reading | None:
        reasoned = reply.style.thinking == "visible"
        found = _reader(self.labels).read(reply.text, cut=reply.cut, reasoned=reasoned)
        if found is None:
            return None
        formatted = found.form == ("bare" if reply.style.bare else "json")
        return Reading(
            found.label, formatted, found.confidence, found.reason, found.rule, found.span
        )

    def key(self, answer: Any) -> Hashable:
        return str(answer)

    def metrics(self) -> Sequence[Metric]:
        return (
            Rate("accuracy"),
            Macro("precision_macro", "precision"),
            Macro("recall_macro", "recall"),
            Macro("f1_macro", "f1"),
        )

    def baseline(self, profile: Profile, pool: Sequence[Case]) -> Baseline:
        commonest = max(self.labels, key=lambda label: profile.values.get(label, 0))
        return Baseline(f"always {commonest}", lambda fields: commonest)


def _distinct(values: dict[str, int]) -> tuple[str, ...]:
    """The data's labels, each in its commonest spelling, numbers in their own order."""
    spellings: dict[str, str] = {}
    for value, _ in Counter(values).most_common():
        whole = _INDEX.fullmatch(value)
        spelling = whole[1] if whole else value
        spellings.setdefault(_key(spelling), spelling)
    by_name = {normalise(spelling): spelling for spelling in spellings.values()}
    ordered = sorted(by_name, key=lambda label: (len(label) if label.isdigit() else 0, label))
    return tuple(by_name[label] for label in ordered)


def _key(label: str) -> str:
    """The same for all spellings of a label, including `1`, `+1`, `1.0` and `1,0`."""
    number = _INTEGER.fullmatch(text := normalise(label))
    return number[1].removeprefix("+") if number else text


@cache
def _by_key(labels: tuple[str, ...]) -> dict[str, str]:
    return {_key(label): label for label in labels}


def _refuse_mixed_sources(profile: Profile, *, named: bool) -> None:
    """Every case is offered every label, so the sources and the examples must share one set."""
    counts = {name: Counter(values) for name, values in profile.values_by_source.items()}
    cases = sum(counts.values(), Counter[str]())
    pool = set(map(_key, Counter(profile.values) - cases))
    if cases and pool and pool.isdisjoint(map(_key, cases)) and not (named or profile.label_names):
        raise KurabeError(
            f"The examples of --train have the labels {_listed(pool)}, but the cases have "
            f"{_listed(cases)}. --label-map VALUE=LABEL renames a value."
        )
    sets = {name: set(map(_key, values)) for name, values in counts.items()}
    if named:  # --labels settles it, except for integers: one source's 1 may not be another's.
        sets = {name: keys for name, keys in sets.items() if all(map(str.isdigit, keys))}
    if profile.label_names or all(len(keys) == 1 for keys in sets.values()):
        return
    every = set().union(*sets.values())
    for name, keys in sets.items():
        share = sum(n for value, n in cases.items() if _key(value) not in keys) / cases.total()
        by_chance = len(every) > _FEW_LABELS and share < 0.25
        if keys != every and not by_chance:
            raise KurabeError(
                f"The sources have different labels: {name} has {_listed(keys)}, but not "
                f"{_listed(every - keys)}. Run them apart, or give each a `label_map` to shared "
                "names. If every case may take any of those names, list them with --labels."
            )


def _refuse_doubtful_order(profile: Profile, labels: tuple[str, ...]) -> None:
    """Integers take the names of --labels in order, from 0, unless the data says otherwise."""
    if any(map(_INDEX.fullmatch, labels)):
        return
    for number, name in enumerate(profile.label_names):
        # They agree as far as the shorter goes, as "neg" and "negative" do.
        like = [label for label in labels if all(map(eq, _key(label), _key(name)))]
        if like and not set(like) & set(labels[number : number + 1]):
            raise KurabeError(
                f"The file calls {number} {name!r}, but --labels has {like[0]!r} in another "
                f"place. Give them in the file's order: {', '.join(profile.label_names)}."
            )
    numbers = {int(key) for key in map(_key, profile.values) if key.isdecimal() and len(key) < 5}
    may_count_from_one = len(numbers) > 1 and numbers <= set(range(1, len(labels) + 1))
    if may_count_from_one and not profile.label_names:
        pairs = ",".join(f"{number}={labels[number - 1]}" for number in sorted(numbers)[:12])
        raise KurabeError(
            "No label in the data is 0, so its numbers may count from 1. Say what each means, as "
            f"in --label-map {shlex.quote(pairs)}."
        )


def _refuse_doubtful_labels(profile: Profile, labels: tuple[str, ...]) -> None:
    """Refuse labels from the data that are lists of labels, or one label spelt in two ways."""
    lists = [_LIST_SEPARATOR.split(_key(label)) for label in labels]
    uses = Counter(part for parts in lists for part in set(parts))
    # In labels such as "billing, refunds", each part keeps to its own place.
    mixed = {parts[0] for parts in lists} & {parts[-1] for parts in lists}
    spellings: dict[str, str] = {}
    for label, parts in zip(labels, lists, strict=True):
        recombined = len(parts) > 1 and all(uses[part] > 1 for part in parts)
        if _WRITTEN_LIST.match(label) or (recombined and mixed.intersection(parts)):
            raise KurabeError(
                f"The column {profile.expected!r} holds several labels for a case, such as "
                f"{shorten(label, 40)!r}, and classify takes one. If these are whole labels, list "
                "them with --labels. If not, give --task multilabel."
            )
        spelling = re.sub(r"(?<=[^\W\d])(?:[-_](?=\w)|[.。]\Z)", " ", _key(label)).strip()
        if (other := spellings.setdefault(spelling, label)) != label:
            raise KurabeError(
                f"The labels {other!r} and {label!r} seem to be the same. "
                f"--label-map {shlex.quote(f'{label}={other}')} merges them."
            )


def _listed(labels: Iterable[str]) -> str:
    return shorten(", ".join(sorted(labels)), 80)


_reader = cache(LabelReader)
