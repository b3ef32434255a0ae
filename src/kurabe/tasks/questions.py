"""The base of the tasks that ask a question and take one short answer: choice, number, qa."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, ClassVar

import msgspec

from kurabe.core.case import Case, Fields, Profile
from kurabe.core.errors import KurabeError
from kurabe.core.text import as_text, fold_width, shorten
from kurabe.data.columns import QUESTIONS, find
from kurabe.reading.found import Found
from kurabe.reading.jsontext import strict_json
from kurabe.reading.reasoning import visible_text
from kurabe.reading.statements import Scanned, scan
from kurabe.tasks.base import Baseline, Constraint, Reading, Reply, Style, Task
from kurabe.tasks.prompt import json_constraint
from kurabe.tasks.wording import wording

_ANSWER_LINE = re.compile(r"(?:answer|答え): ?(.+)", re.IGNORECASE)
_CALCULATOR = re.compile(r"<<[^<>\n]{0,200}+>>")
_LEAST_BASELINE_SHARE = 0.05


class Question(Task, frozen=True, kw_only=True):
    """A task answered in one line, "Answer: ...", after any reasoning."""

    section: ClassVar[str]
    """The table of `prompts/questions.toml` that has its `instruction` and `answer_is`."""

    @property
    def words(self) -> dict[str, Any]:
        """The wording of the prompts, in the task's language."""
        return wording("questions", self.language)

    def find_answer(self, scanned: Scanned, reply: Reply) -> Found | str | None:
        """The answer in canonical form, with its place in `scanned.text` if known; or None."""
        raise NotImplementedError

    def is_only(self, written: str, answer: str) -> bool:
        """Whether some text is the answer with nothing added, as the format asks."""
        raise NotImplementedError

    def answer_schema(self, fields: Fields) -> dict[str, Any]:
        """The JSON Schema of the `answer` field."""
        return {"type": "string"}

    def answer_json(self, expected: Any) -> Any:
        """A prepared expected answer as an example's `answer` field."""
        return expected

    def instruction(self) -> str:
        return str(self.words[self.section]["instruction"])

    def reply_format(self, style: Style) -> str:
        shape = "json" if style.constrained else "bare" if style.bare else "line"
        if style.thinking == "visible":
            shape = f"last_{shape}"
        form = self.words[shape].format(what=self.words[self.section]["answer_is"])
        parts = (self.words[style.thinking], form)
        return (" " if self.language == "en" else "").join(parts)

    def show_input(self, fields: Fields) -> str:
        """The question comes last, nearest the answer, after any passage that it is about."""
        asked = next(iter(fields if len(fields) == 1 else find(fields, QUESTIONS)), None)
        lines = [
            f"{name}: {_shown(value)}".replace(": \n", ":\n", 1)
            for name, value in fields.items()
            if name != asked
        ]
        if asked is not None:
            lines.append(self.words["question"] + _shown(fields[asked]))
        return "\n".join(lines)

    def show_answer(self, case: Case, style: Style) -> str:
        answer = self.answer_json(case.expected)
        working = case.solution if style.thinking == "visible" else ""
        if style.constrained:
            members = {"reasoning": working} if working else {}
            return msgspec.json.format(as_text({**members, "answer": answer}), indent=0)
        line = ("" if style.bare else self.words["answer"]) + as_text(answer)
        return f"{working}\n{line}" if working else line

    def stop(self, style: Style) -> tuple[str, ...]:
        return () if style.constrained else ("\n\n" + self.words["question"].strip(),)

    def answer_end(self, style: Style) -> str:
        return r"(?im:^[ *]*(?:final )?(?:answer|答え)\**[:：][ *]*[^\s*].*\n)"

    def constraint(self, fields: Fields, style: Style) -> Constraint:
        return json_constraint(style, answer=self.answer_schema(fields))

    def read(self, reply: Reply) -> Reading | None:
        scanned = scan(reply.text, cut=reply.cut)
        if (found := self.find_answer(scanned, reply)) is None:
            return None
        members = strict_json(scanned.text)
        if isinstance(members, dict):
            reason = members.get("reasoning") or members.get("reason")
        elif scanned.statements:
            reason = scanned.text[: scanned.statements[0].start]
            reason = reason[: max(map(reason.rfind, ".。\n")) + 1]
        else:
            reason = scanned.text.rpartition("\n")[0]
        reason = reason.strip() if isinstance(reason, str) else ""
        if isinstance(found, str):
            return Reading(found, self._kept_format(reply, found), reason=reason)
        span = scanned.source.in_reply(found.start, found.end)
        kept = self._kept_format(reply, found.answer)
        return Reading(found.answer, kept, reason=reason, rule=found.rule, span=span)

    def baseline(self, profile: Profile, pool: Sequence[Case]) -> Baseline | None:
        """Always the commonest answer, unless answers seldom repeat."""
        answer, count = max(profile.values.items(), key=lambda item: item[1], default=("", 0))
        if count < 2 or count < _LEAST_BASELINE_SHARE * profile.count:
            return None
        several = strict_json(answer)
        answer = as_text(several[0]) if several and isinstance(several, list) else answer
        return Baseline(f"always {shorten(answer, 24)}", lambda fields: answer)

    def _kept_format(self, reply: Reply, answer: str) -> bool:
        text, style = visible_text(reply.text), reply.style
        if style.constrained:
            members = strict_json(text)
            return isinstance(members, dict) and "answer" in members
        if style.thinking == "visible":
            text = text.rpartition("\n")[2].strip()
        if style.bare:
            return self.is_only(text, answer)
        line = _ANSWER_LINE.fullmatch(fold_width(text))
        return line is not None and self.is_only(line[1].strip(), answer)


def split_working(case: Case) -> Case:
    """Split a worked answer such as GSM8K's "... #### 18" into the solution and the answer."""
    if case.expected is None or case.expected == "":
        raise bad_expected(case, "is empty")
    if not isinstance(case.expected, str) or "####" not in case.expected:
        return case
    working, _, answer = case.expected.rpartition("####")
    solution = _CALCULATOR.sub("", case.solution or working).strip()
    return msgspec.structs.replace(case, expected=answer.strip(), solution=solution)


def bad_expected(case: Case, fault: str) -> KurabeError:
    """The error for an expected answer that a task cannot use."""
    shown = "" if case.expected in (None, "") else f" {shorten(as_text(case.expected), 60)!r}"
    return KurabeError(f"{case.place or f'case {case.id}'}: the expected answer{shown} {fault}.")


def _shown(value: Any) -> str:
    """Passages as lines rather than as JSON, in the layouts that HotpotQA has them."""
    match value:
        case {"title": [*titles], "sentences": [*texts]} if len(value) == 2:
            if len(titles) == len(texts):
                return _shown([list(pair) for pair in zip(titles, texts, strict=True)])
        case [str(), *_]:
            return "".join(f"\n{as_text(item)}" for item in value)
        case [[str(), [str(), *_]], *_]:
            with suppress(msgspec.ValidationError):
                pages = msgspec.convert(value, list[tuple[str, list[str]]])
                return "".join(f"\n{title}: {' '.join(map(str.strip, s))}" for title, s in pages)
    return as_text(value)
