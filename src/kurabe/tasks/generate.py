"""The `generate` task: free text, scored by what it shares with one or more references."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from random import Random
from statistics import median
from typing import Any, ClassVar, Literal, Self

from msgspec.structs import replace

from kurabe.core.case import Case, Fields, Profile
from kurabe.core.record import Record
from kurabe.core.run import RunInfo
from kurabe.core.table import ReportRow, ReportTable, RowName
from kurabe.core.text import as_text, normalise
from kurabe.reading.whole import read_whole
from kurabe.scoring import overlap
from kurabe.scoring.base import Mean, Metric, Score
from kurabe.tasks.base import Baseline, Reading, Reply, Style, Task, TaskOptions
from kurabe.tasks.display import Display, Sections
from kurabe.tasks.qa import NO_ANSWER, accepted
from kurabe.tasks.questions import bad_expected
from kurabe.tasks.wording import wording

Purpose = Literal["write", "summarise", "into_en", "into_ja"]
SUMMARY_COLUMN = re.compile(r"summar|tl;?dr|highlights|headline|要約|要旨|見出し")
_KANA = re.compile("[ぁ-ヺ]")
_ENGLISH = re.compile(r"\b(?:the|of|and|to|is|you|it|this)\b", re.IGNORECASE)
_FEW_UNSPACED = 0.02


class GenerateDisplay(Display, frozen=True):
    """Adds the replies' lengths, sacrebleu's signatures and a word diff."""

    def sections(self, info: RunInfo, records: Iterable[Record]) -> Sections:
        lengths: dict[int, list[float]] = defaultdict(lambda: [0.0, 0.0, 0.0])
        references = set()
        for record in (each for each in records if "wanted" in each.counts):
            references.add(len(_references(record.expected)))
            for index, amount in enumerate((1, record.counts["given"], record.counts["wanted"])):
                lengths[record.arm][index] += amount
        arms = [
            {"arm": arm, "length": given / count, "reference_length": wanted / count}
            for arm, (count, given, wanted) in sorted(lengths.items())
        ]
        number = references.pop() if len(references) == 1 else None
        signatures = overlap.signatures(info.task_settings["tokenizer"], number)
        return {"generate": {"arms": arms, "signatures": signatures}}

    def tables(self, sections: Sections, arms: Sequence[str]) -> dict[str, ReportTable]:
        if not (found := sections.get("generate")):
            return {}
        rows = [
            ReportRow(
                [RowName(arms[each["arm"]], each["arm"])],
                [f"{each[key]:,.1f}" for key in ("length", "reference_length")],
                {"name": arms[each["arm"]], **each},
            )
            for each in found["arms"]
        ]
        signatures = found["signatures"]
        note = (
            "In BLEU's tokens. No answer counts as an empty text. sacrebleu's signatures: "
            f"chrF2 {signatures['chrf']} and BLEU {signatures['bleu']}"
        )
        return {"lengths": ReportTable("Mean length", "arm", ["replies", "references"], rows, note)}

    def answer_text(self, answer: Any) -> str:
        return "\n".join(_references(answer))

    def reference(self, record: Record) -> str | None:
        references = _references(record.expected)
        return max(references, key=lambda each: overlap.agreements([record.answer, each])[0])


class Generate(Task, frozen=True, kw_only=True):
    """A case's own score is its sentence chrF. No answer counts as an empty text."""

    name: ClassVar[str] = "generate"
    input_name: ClassVar[str] = "text"
    free_text: ClassVar[bool] = True
    whole_reply: ClassVar[bool] = True
    merges_whole: ClassVar[bool] = False
    gates_on_metric: ClassVar[bool] = True
    default_strategies: ClassVar[tuple[str, ...]] = ("zero", "few(4)")
    display: ClassVar[Display] = GenerateDisplay()

    purpose: Purpose = "write"
    tokenizer: Literal["13a", "char", "zh"] = "13a"
    """BLEU's."""
    length: int = 0
    """A usual reference's: in words, or in characters unless the tokenizer is 13a."""
    longest: int = 0
    """The longest reference's bytes, among the cases that the task was set up from."""

    @classmethod
    def from_data(cls, profile: Profile, options: TaskOptions) -> Self:
        texts = [text for case in profile.sample for text in _given_references(case.expected)]
        if not texts:
            return cls(language=options.language)
        unspaced = [text for text in texts if _is_unspaced(text)]
        task = cls(language=options.language, purpose=purpose_of(profile))
        # Even a few such references would each be one word, and so could never partly match.
        if len(unspaced) > _FEW_UNSPACED * len(texts):
            chinese = all(re.search("[一-鿿]", t) and not _KANA.search(t) for t in unspaced)
            task = replace(task, tokenizer="zh" if chinese else "char")
        sizes = [len(text.split() if task.tokenizer == "13a" else text) for text in texts]
        # Rounded, so that adding a case seldom changes the requests, and stored calls stay paid.
        longest = 1 << max(len(text.encode(errors="replace")) for text in texts).bit_length()
        return replace(task, length=int(float(f"{median(sizes):.1g}")), longest=longest)

    def prepare(self, case: Case) -> Case:
        if not (texts := _given_references(case.expected)):
            blank = case.expected is None or not re.search(r"\w", as_text(case.expected))
            raise bad_expected(case, "is empty" if blank else "is not a text or a list of texts")
        return replace(case, expected=texts if len(texts) > 1 else texts[0])

    def remarks(self, profile: Profile) -> Iterator[str]:
        yield f'The built-in prompt says "{self.instruction()}" --prompt gives your own.'

    def instruction(self) -> str:
        unspaced = self.purpose == "summarise" and self.tokenizer != "13a"
        text: str = wording("generate", self.language)[self.purpose + "_unspaced" * unspaced]
        return text.format(length=self.length)

    def reply_format(self, style: Style) -> str:
        return str(wording("generate", self.language)[style.thinking])

    def show_answer(self, case: Case, style: Style) -> str:
        text = _references(case.expected)[0]
        if style.thinking != "visible":
            return text
        return f"{case.solution}\n{wording('generate', self.language)['marker']}: {text}".lstrip()

    def max_tokens(self, fields: Fields, style: Style) -> int:
        return max(self.longest or 1024, 256) + 512 * (style.thinking == "visible")

    def read(self, reply: Reply) -> Reading | None:
        """The whole reply, less any reasoning. One that was cut off is no answer."""
        reasoned = reply.style.thinking == "visible"
        if reply.cut or not (found := read_whole(reply.text, reasoned)):
            return None
        return Reading(found.answer, found.marked if reasoned else None, reason=found.reason)

    def merge(self, answers: Sequence[Any], rng: Random) -> tuple[Any, float]:
        """The most central text, with its summed likeness to all of them as its votes."""
        likeness = overlap.agreements(answers)
        most = max(likeness)
        best = [text for text, own in zip(answers, likeness, strict=True) if own > most - 1e-9]
        return rng.choice(list(dict.fromkeys(best))), most

    def score(self, answer: Any, case: Case) -> Score:
        text = "" if answer is None else as_text(answer)
        return overlap.score_overlap(text, _references(case.expected), self.tokenizer)

    def metrics(self) -> Sequence[Metric]:
        return (overlap.Chrf(), overlap.Bleu(), *(Mean(name, name) for name in overlap.ROUGES))

    def baseline(self, profile: Profile, pool: Sequence[Case]) -> Baseline | None:
        """The input itself, cut to a usual reference's length: the lead of a summary."""
        if not any(case.fields for case in profile.sample):
            return None

        def opening(fields: Fields) -> str:
            text = max(map(as_text, fields.values()), key=len, default="")
            if self.tokenizer != "13a":
                return text[: self.length]
            return " ".join(text.split(maxsplit=self.length)[: self.length])

        return Baseline("the start of the input", opening)


def purpose_of(profile: Profile) -> Purpose:
    """What the references are to their inputs, where the scripts or a column's name show it."""
    if SUMMARY_COLUMN.search(normalise(profile.expected or "")):
        return "summarise"
    pairs = [
        (" ".join(map(as_text, case.fields.values())), texts[0])
        for case in profile.sample
        if len(case.fields) == 1 and (texts := _given_references(case.expected))
    ]

    def mostly(facts: Iterable[object], share: float = 0.8) -> bool:
        return sum(map(bool, facts)) > share * len(profile.sample)

    if mostly(_KANA.search(text) and not _is_unspaced(source) for source, text in pairs):
        alike = mostly(len(source) < 6 * len(text) < 12 * len(source) for source, text in pairs)
        return "into_ja" if alike else "write"
    if mostly(_KANA.search(source) and not _is_unspaced(text) for source, text in pairs):
        alike = mostly(len(text) < 6 * len(source) < 12 * len(text) for source, text in pairs)
        english = mostly((_ENGLISH.search(text) for _, text in pairs), 0.4)
        return "into_en" if alike and english else "write"
    return "write"


def _is_unspaced(text: str) -> bool:
    return not text.isascii() and len(overlap.UNSPACED.findall(text)) * 5 >= len(text)


def _given_references(expected: Any) -> list[str]:
    """The references in a text, a list, or a list that is written in a table's cell."""
    texts = accepted(expected)
    return [] if texts == [NO_ANSWER] and expected != NO_ANSWER else texts


def _references(prepared: Any) -> tuple[str, ...]:
    return tuple(map(as_text, prepared)) if isinstance(prepared, list) else (as_text(prepared),)
