"""Giving an input one label from a set."""

import json
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import cache
from typing import Any, ClassVar, Self

from msgspec.structs import replace

from kurabe.core.case import Case, Fields, Profile
from kurabe.core.errors import KurabeError, suggest
from kurabe.core.text import as_text, normalise, shorten
from kurabe.reading.labels import LabelReader
from kurabe.scoring.metrics import Macro, Metric, Rate
from kurabe.tasks.base import Baseline, Constraint, Reading, Reply, Style, Task, TaskOptions
from kurabe.tasks.display import Display

MOST_LABELS = 500
_INDEX = re.compile(r"(\d{1,4})(?:\.0+)?")
_WORDS = {
    "en": {
        "instruction": "Classify the text with exactly one of these labels:",
        "means": 'The label "{}" means: {}',
        "json": '{"label": "...", "confidence": 0.0 to 1.0, "reason": "one short sentence"}',
        "none": "Reply with only this JSON object: {json}",
        "visible": "First reason step by step, in a few short sentences."
        " Then end with this JSON object: {json}",
        "silent": "Think it through step by step, but do not write your thinking."
        " Reply with only this JSON object: {json}",
        "in json": 'Reply with only a JSON object. In "reasoning", reason step by step in a few'
        ' short sentences. Then give "label", "confidence" (0.0 to 1.0) and a short "reason".',
        "bare": "Reply with the label alone.",
        "text": "Text: {text}",
        "ask bare": "Which label fits the text: {labels}?",
        "ask": "Which label fits the text: {labels}? Reply with the JSON object.",
        "ask why": "Is the text {labels}? Think step by step: give two short sentences of"
        " reasoning, and then the JSON object.",
        "or": " or ",
        "comma": ", ",
    },
    "ja": {
        "instruction": "文章を、次のラベルのうち一つに分類してください:",
        "means": "ラベル「{}」の意味: {}",
        "json": '{"label": "...", "confidence": 0.0から1.0, "reason": "短い一文"}',
        "none": "次のJSONだけを返してください: {json}",
        "visible": "まず短い数文で順を追って考え、最後に次のJSONを書いてください: {json}",
        "silent": "順を追って考えてください。ただし考えは書かず、"
        "次のJSONだけを返してください: {json}",
        "in json": 'JSONだけを返してください。まず "reasoning" に短い数文で順を追って考えを書き、'
        '続けて "label"、"confidence"（0.0から1.0）、短い "reason" を書きます。',
        "bare": "ラベルだけを答えてください。",
        "text": "文章: {text}",
        "ask bare": "この文章のラベルは、{labels}のどれですか。",
        "ask": "この文章のラベルは、{labels}のどれですか。JSONで答えてください。",
        "ask why": "まず文章の内容を順を追って説明してください。"
        "そのあとで{labels}のどれかを選び、JSONで答えてください。",
        "or": "、",
        "comma": "、",
    },
}
_LABELS_IN_REMINDER = 8


class Classify(Task, frozen=True, kw_only=True):
    """The answer is one of `labels`, asked for as JSON with a confidence and a reason."""

    name: ClassVar[str] = "classify"
    input_name: ClassVar[str] = "text"
    display: ClassVar[Display] = Display(exact=True)

    labels: tuple[str, ...]
    descriptions: tuple[str, ...] = ()
    example_chars: int = 240

    @classmethod
    def from_data(cls, profile: Profile, options: TaskOptions) -> Self:
        labels = tuple(options.labels) or profile.label_names or _distinct(profile.values)
        if len(set(map(normalise, labels))) < len(labels):
            raise KurabeError(f"The labels {', '.join(labels)} name the same one twice.")
        if len(labels) < 2:
            raise KurabeError("Classifying needs at least two labels. Name them with --labels.")
        if len(labels) > MOST_LABELS:
            raise KurabeError(
                f"The column {profile.expected!r} has more than {MOST_LABELS} labels."
                " Choose the right column with --expected, or another task with --task."
            )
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
        label = _by_folded(self.labels).get(normalise(value))
        if label is None and (index := _INDEX.fullmatch(normalise(value))):
            label = _by_folded(self.labels).get(index[1])
            numeric = any(_INDEX.fullmatch(name) for name in self.labels)
            if not numeric and int(index[1]) < len(self.labels):
                label = self.labels[int(index[1])]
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
        words = _WORDS[self.language]
        described = zip(self.labels, self.descriptions, strict=False)
        # Not a bulleted list: a small model copies the first bullet as its answer.
        meanings = [words["means"].format(label, text) for label, text in described if text]
        return "\n".join([f"{words['instruction']} {words['comma'].join(self.labels)}", *meanings])

    def reply_format(self, style: Style) -> str:
        words = _WORDS[self.language]
        if style.bare:
            return words["bare"]
        if style.constrained and style.thinking == "visible":
            return words["in json"]
        return words[style.thinking].format(json=words["json"])

    def show_turn(self, fields: Fields, style: Style) -> str:
        words, shown = _WORDS[self.language], self.show_input(fields)
        if len(fields) == 1:
            shown = words["text"].format(text=shown)
        if len(self.labels) > _LABELS_IN_REMINDER:
            return shown
        # After a long text a small model has lost the instruction, and carries the text on.
        listed = words["comma"].join(self.labels[:-1]) + words["or"] + self.labels[-1]
        reasons = style.thinking == "visible" and not style.constrained
        question = words["ask bare" if style.bare else "ask why" if reasons else "ask"]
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
        thought = {"reasoning": {"type": "string"}} if style.thinking == "visible" else {}
        properties = {
            **thought,
            "label": {"type": "string", "enum": list(self.labels)},
            "confidence": {"type": "number"},
            "reason": {"type": "string"},
        }
        return Constraint(
            schema={
                "type": "object",
                "properties": properties,
                "required": list(properties),
                "additionalProperties": False,
            }
        )

    def read(self, reply: Reply) -> Reading | None:
        reasoned = reply.style.thinking == "visible"
        found = _reader(self.labels).read(reply.text, cut=reply.cut, reasoned=reasoned)
        if found is None:
            return None
        formatted = found.form == ("bare" if reply.style.bare else "json")
        return Reading(found.label, formatted, found.confidence, found.reason)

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
        spellings.setdefault(normalise(spelling), spelling)
    ordered = sorted(spellings, key=lambda label: (len(label) if label.isdigit() else 0, label))
    return tuple(spellings[label] for label in ordered)


@cache
def _by_folded(labels: tuple[str, ...]) -> dict[str, str]:
    return {normalise(label): label for label in labels}


_reader = cache(LabelReader)
