"""Rubrics: filling one in for a case, putting it to the judge, and reading the verdict."""

import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from functools import cache, lru_cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any, TypeVar

from kurabe.core.case import Case
from kurabe.core.errors import KurabeError
from kurabe.core.judgement import Judgement
from kurabe.core.request import Completion, Message, Request
from kurabe.core.text import as_text, shorten
from kurabe.data.columns import column_key, find
from kurabe.reading.reasoning import visible_text
from kurabe.reading.verdicts import Verdict, opens_with_verdict, read_choice, read_grade, read_pass
from kurabe.scoring.base import ScoringContext, ScoringError, said
from kurabe.scoring.reply import json_data

if TYPE_CHECKING:
    from kurabe.data.template import Template

T = TypeVar("T")
VERDICT_TOKENS = 512
_REASON_CHARS = 200
READY = {
    "faithful_to_context": {"context"},
    "answers_question": set(),
    "agrees_with_reference": {"expected"},
}
"""The ready rubrics, and what the judge needs for each besides the input and the reply."""
_OF_THE_RUN = ("input", "expected", "context", "tool_calls")
_CONTEXT_COLUMNS = (
    *("context", "contexts", "retrieved_contexts", "retrieval_context", "passage", "passages"),
    *("doc", "docs", "document", "documents", "文脈", "文書"),
)
_NO_CONTEXT = (
    "the rubric needs the context, and there is none. Return kurabe.Output(answer, context=[...])"
    " from the application, or give the cases a column `context`"
)


class Rubric:
    """What a judge holds a reply to: plain text, a template, or the name of a ready rubric.

    With plain text the judge is shown any reference and context. A template or a ready rubric
    shows it only those that it names, so that faithfulness is not mixed up with being right.
    """

    def __init__(self, source: str, scale: Sequence[int] | None = None) -> None:
        self.source, self.scale = source, (scale[0], scale[1]) if scale else None
        self._ready = source in READY
        self._names, self._jinja = set(READY.get(source, ())), False
        if "{" in source:
            from kurabe.data.template import is_jinja, variables_in  # Jinja is slow to import.

            self._names, self._jinja = variables_in(source), is_jinja(source)
        self._plain = not (self._ready or self._jinja or self._names & {"expected", "context"})
        self.uses_expected = self._plain or "expected" in self._names

    def validate(self, case: Case, where: str) -> None:
        """Refuse a case for which it cannot be filled in."""
        try:
            self._template(case)
        except KurabeError as error:
            raise KurabeError(f"{where}: {error}") from None
        if "expected" in self._names and case.expected is None:
            raise KurabeError(
                f"{where}: the rubric {self._quoted} needs an expected answer, and this case has"
                " none. Name its column with --expected."
            )

    def require_context(self, case: Case, where: str) -> None:
        """Refuse a case that lacks a context which it needs, where no arm can report one."""
        if "context" in self._names and not _context_column(case):
            raise KurabeError(f"{where}: {_NO_CONTEXT}.")

    def unanswered(self) -> Judgement:
        """The judgement of an arm that gave no reply, which needs no judge."""
        return Judgement(self._text if self._ready else self.source, 0.0, scale=self.scale)

    async def judge(self, reply: str, case: Case, context: ScoringContext) -> Judgement:
        """Whether the judge finds that a reply meets it, or how well."""
        text, more = self._filled(case, context, reply)
        material = {"input": case.fields, "reply": reply, "rubric": text, **more}
        quoted = [reply, as_text([case.fields, context.context, more])]
        if self.scale is None:
            # The first release sent a plain rubric with no schema, and those calls are paid for.
            schema = None if self._plain else _schema("pass", {"type": "boolean"})
            request = self._request("pass", material, schema)
            met = await _ask(context, request, lambda text: read_pass(text, quoted))
            return Judgement(text, float(met.value), met.reason)
        low, high = self.scale
        grades = {"type": "integer", "enum": list(range(low, high + 1))}
        request = self._request("grade", material, _schema("score", grades))
        grade = await _ask(
            context,
            request,
            lambda text: read_grade(text, low, high, quoted),
            f"grade from {low} to {high}",
        )
        return Judgement(text, (grade.value - low) / (high - low), grade.reason, self.scale)

    async def choose(self, a: str, b: str, case: Case, context: ScoringContext) -> Judgement:
        """Which of two replies better meets it, in that order: 1 for `a`, 0 for `b`, or 0.5."""
        text, more = self._filled(case, context, "")
        material = {"input": case.fields, "reply_a": a, "reply_b": b, "criterion": text, **more}
        schema = _schema("winner", {"type": "string", "enum": ["A", "B", "tie"]})
        request = self._request("choose", material, schema)
        choice = await _ask(context, request, lambda text: read_choice(text, [a, b]))
        return Judgement(text, *choice)

    def failure(self, judgement: Judgement) -> str:
        """Why a reply is short of full marks, in words."""
        because = f": {shorten(judgement.reason, 300)}" if judgement.reason else ""
        if self.scale is None:
            return f"misses the rubric {self._quoted}{because}"
        grade = f"{judgement.grade(judgement.score):g} of {self.scale[1]}"
        return f"is graded {grade} on the rubric {self._quoted}{because}"

    @property
    def _quoted(self) -> str:
        return f'"{shorten(self.source, 80)}"'

    @property
    def _text(self) -> str:
        return _wording()["ready"][self.source] if self._ready else self.source

    def _template(self, case: Case) -> "Template | None":
        if "{" not in self.source:
            return None
        offered = (*_columns(case), *_OF_THE_RUN)
        if named := sorted(self._names & {"reply", "output"} - {*offered} if self._jinja else ()):
            raise KurabeError(
                f"the rubric {self._quoted} uses {named[0]!r}. The judge is shown the reply apart"
                ' from the rubric, so that it cannot rewrite it. Write "the reply".'
            )
        return _compiled(self.source, offered)

    def _filled(
        self, case: Case, context: ScoringContext, reply: str
    ) -> tuple[str, dict[str, Any]]:
        """Its text for a case, and what the judge is shown besides the input and the reply."""
        more: dict[str, Any] = {}
        passages = None if context.context is None else list(context.context)
        if "context" in self._names and (passages := _context(case, passages, reply)) is None:
            raise ScoringError(_NO_CONTEXT)
        if case.expected is not None and self.uses_expected and (self._plain or self._ready):
            more["reference"] = case.expected
        if "context" in self._names if self._ready else self._plain and _is_reported(context):
            more["context"] = passages
        if context.conversation:
            more["conversation"] = context.conversation
        if (template := self._template(case)) is None:
            return self._text, more
        if "tool_calls" in self._names and context.tool_calls is None:
            raise ScoringError("the rubric uses tool_calls, and this arm's are not known")
        fields, calls = case.fields, list(context.tool_calls or ())
        values = {"input": next(iter(fields.values())) if len(fields) == 1 else fields}
        values |= _columns(case) | {"expected": case.expected}
        try:
            return template.render(values | {"context": passages, "tool_calls": calls}), more
        except KurabeError as error:
            raise ScoringError(str(error)) from None

    def _request(
        self, kind: str, material: dict[str, Any], schema: dict[str, Any] | None
    ) -> Request:
        words, also = _wording()[kind], _wording()["also"]
        rules = [words["task"], words["reference" if "reference" in material else "alone"]]
        rules += [also[name] for name in ("context", "conversation") if name in material]
        rules += [] if self._plain or self._ready else [also["quoted"]]
        low, high = map(str, self.scale or (0, 1))
        form = words["format"].replace("LOW", low).replace("HIGH", high)
        system = Message("system", f"{' '.join(rules)}\n\n{form}")
        messages = (system, Message("user", as_text(material)))
        return Request(messages, 1, VERDICT_TOKENS, temperature=0, schema=schema)


_rubric = lru_cache(maxsize=256)(Rubric)


def rubrics_of(checks: Mapping[str, Any]) -> list[Rubric]:
    """The rubrics among some checks in their standard form."""
    return [_rubric(source, (*checks.get("scale", ()),)) for source in checks.get("rubric", ())]


def is_cut(completion: Completion) -> bool:
    """Whether the judge ran out of tokens before its verdict. A draft of one is no verdict."""
    return completion.finish == "length" and not opens_with_verdict(visible_text(completion.text))


def ready_rubric_meant(text: str) -> str | None:
    """The ready rubric that a text seems to be a misspelling of."""
    near = (
        get_close_matches(column_key(text), READY, 1, 0.75)
        if re.fullmatch(r"\w+[-_][-\w]+", text)
        else []
    )
    return near[0] if near else None


async def _ask(
    context: ScoringContext,
    request: Request,
    read: Callable[[str], Verdict[T] | None],
    wanted: str = "verdict",
) -> Verdict[T]:
    if context.judge is None:
        raise ScoringError("a rubric needs a model to judge it; add --judge MODEL")
    completion = await context.judge(request)
    text = visible_text(completion.text)
    if is_cut(completion):
        raise ScoringError(f"the judge was cut off before its verdict: {said(text)!r}")
    if (verdict := read(text)) is None:
        raise ScoringError(f"the judge's {wanted} could not be read: {shorten(text, 200)!r}")
    return verdict


def _schema(key: str, verdict: dict[str, Any]) -> dict[str, Any]:
    # Without a limit, a small model's reason may go round in a circle and never reach a verdict.
    properties = {"reason": {"type": "string", "maxLength": _REASON_CHARS}, key: verdict}
    required = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **required}


def _columns(case: Case) -> dict[str, Any]:
    columns = case.withheld | case.extra | case.fields
    keyed = {column_key(name): value for name, value in columns.items()} | columns
    return {name: value for name, value in keyed.items() if not name.startswith("_")}


def _context_column(case: Case) -> str | None:
    columns = _columns(case)
    return next((c for c in find(columns, _CONTEXT_COLUMNS) if columns[c] is not None), None)


def _is_reported(context: ScoringContext) -> bool:
    """Whether the application gave a context of its own, as against what its tools returned."""
    results = [call.get("result") for call in context.tool_calls or ()]
    return any(passage not in results for passage in context.context or ())


def _context(case: Case, reported: list[Any] | None, reply: str) -> Any:
    """What the application reported, apart from its reply or within it; else the case's column."""
    if reported is not None:
        return reported
    if isinstance(data := json_data(reply), dict) and (keys := find(data, _CONTEXT_COLUMNS)):
        return data[keys[0]]
    return _columns(case)[column] if (column := _context_column(case)) else None


@lru_cache(maxsize=256)
def _compiled(source: str, offered: tuple[str, ...]) -> "Template | None":
    """A rubric as a template, or None if its braces are only text."""
    from kurabe.data.template import Template, is_jinja, variables_in

    meant = (get_close_matches(name, offered, cutoff=0.85) for name in variables_in(source))
    if not (is_jinja(source) or any(meant)):
        return None
    try:
        return Template(f'the rubric "{shorten(source, 80)}"', source, list(dict.fromkeys(offered)))
    except KurabeError as error:
        hint = "Put {% raw %} and {% endraw %} around braces that are meant as text."
        raise KurabeError(str(error) if "endraw" in str(error) else f"{error} {hint}") from None


@cache
def _wording() -> dict[str, dict[str, str]]:
    return tomllib.loads((files("kurabe.scoring") / "judging.toml").read_text("utf-8"))
