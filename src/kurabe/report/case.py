"""One case with all that happened to it: as stored data, and as text for a page or terminal."""

from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from kurabe.core.case import Case
from kurabe.core.judgement import judgements, preference
from kurabe.core.record import Part, Record, Step
from kurabe.core.request import UNSEEN, Completion, Request
from kurabe.core.run import RunInfo
from kurabe.core.text import as_text, shorten
from kurabe.report.formatting import dollars, duration, shown
from kurabe.report.word_diff import Pieces, word_diff
from kurabe.scoring.tool_calls import show_call
from kurabe.store.store import Store
from kurabe.tasks.display import Alignment, Display, FieldRow
from kurabe.tasks.registry import display_of

State = Literal["right", "partial", "wrong", "blank", "error"]
Block = tuple[str, str]
"""A label and its text."""
_AROUND_CHARS = 80
_RESULTS = {1: "beats the first arm", 0.5: "ties with the first arm", 0: "loses to the first arm"}


class Call(Struct, frozen=True):
    """A request, and its completion unless it failed."""

    request: Request
    completion: Completion | None


class AttemptView(Struct, frozen=True):
    """One record and its tree of steps, which replies made elsewhere do not have."""

    record: Record
    trace: Step | None


class CaseView(Struct, frozen=True):
    """What `kurabe show RUN CASE --json` prints: a case, its attempts, and their calls by key."""

    case: Case
    attempts: list[AttemptView]
    calls: dict[str, Call]


class StepSheet(Struct, frozen=True):
    """A step of a trace, as text."""

    kind: str
    name: str
    facts: str
    state: State | None
    """For a vote's sample, a fallback's part, or an agent's malformed reply."""
    answer: str
    prompt: list[int]
    """Indices into `CaseSheet.messages`."""
    blocks: list[Block]
    children: list["StepSheet"]


class AttemptSheet(Struct, frozen=True):
    """One arm's attempt at a case, as text."""

    arm: int
    repeat: int
    state: State
    answer: str
    facts: str
    failures: list[str]
    reason: str
    output: str
    words: Alignment
    trace: StepSheet | None
    fields: list[FieldRow] = []
    diff: tuple[Pieces, ...] = ()
    """The nearest reference and the answer, where their words can be compared."""
    read: tuple[str, ...] = ()
    """The rule that read the answer, and the reply before, in and after the words that it read."""
    conversation: list[Block] = []
    """A scripted user's turns, and the replies."""
    activity: list[Block] = []
    """The context and the tool calls that were reported, and what the judge said."""


class CaseSheet(Struct, frozen=True):
    """A `CaseView` as text that is safe to show, with each distinct message kept once."""

    position: int
    id: str
    tags: list[str]
    fields: list[Block]
    demands: list[Block]
    """The expected answer, the checks and the note."""
    attempts: list[AttemptSheet]
    messages: list[Block]


def view_case(store: Store, info: RunInfo, case: Case, arms: Container[int]) -> CaseView:
    """Read some arms' attempts at a case from the store."""
    records = [record for record in store.records(info.id, case.position) if record.arm in arms]
    attempts = [AttemptView(record, store.trace(info.id, record)) for record in records]
    keys = (key for attempt in attempts if attempt.trace for key in _call_keys(attempt.trace))
    return CaseView(case, attempts, {key: Call(*store.call(key)) for key in dict.fromkeys(keys)})


def _call_keys(step: Step) -> list[str]:
    own = [step.call] if step.call else []
    return own + [key for child in step.children for key in _call_keys(child)]


def case_sheet(view: CaseView, task: str) -> CaseSheet:
    case, steps, display = view.case, _Steps(view.calls), display_of(task)
    attempts = [_attempt(attempt, steps, display) for attempt in view.attempts]
    expected = None if case.expected is None else display.answer_text(case.expected)
    demands = {"expected": expected, **case.checks, "note": case.note or None}
    return CaseSheet(
        case.position,
        shown(case.id),
        [shown(f"{axis}: {value}") for axis, value in case.tags.items()],
        [(shown(name), shown(value)) for name, value in case.fields.items()],
        [(shown(name), shown(value)) for name, value in demands.items() if value is not None],
        attempts,
        list(steps.messages),
    )


def state_of(status: str, score: float | None) -> State:
    if score is None:
        return "error"
    if status != "answered":
        return "blank"
    return "right" if score >= 1 else "partial" if score > 0 else "wrong"


def record_facts(record: Record) -> list[str]:
    """A record's score and confidence, in words."""
    facts = [] if record.score is None else [f"score {record.score:.3g}"]
    if found := preference(record.detail):
        facts.append(_RESULTS[found.judgement.score])
    if record.confidence is not None:
        facts.append(f"{record.confidence_source} confidence {record.confidence:.2f}")
    return facts


def _attempt(attempt: AttemptView, steps: "_Steps", display: Display) -> AttemptSheet:
    record, facts = attempt.record, record_facts(attempt.record)
    answered = record.status == "answered"
    if record.formatted is False:
        facts.append("not in the format asked for")
    if record.spend and record.spend.calls and record.spend.cost is not None:
        facts.append(dollars(record.spend.cost))
    aligned = display.alignment(record) if answered else []
    reference = display.reference(record) if answered else None
    turns = [*record.conversation, {"role": "assistant", "content": record.output}]
    return AttemptSheet(
        record.arm,
        record.repeat,
        state_of(record.status, record.score),
        shown(display.answer_text(record.answer)) if answered else record.status,
        " · ".join(facts),
        [shown(why) for why in (record.cause, *record.detail.get("failures", ())) if why],
        shown(record.reason),
        shown(record.output),
        [(result, _shown_words(gold), _shown_words(given)) for result, gold, given in aligned],
        steps.sheet(attempt.trace, None, record.parts) if attempt.trace else None,
        list(map(_shown_field, display.fields(record))) if answered else [],
        word_diff(shown(reference), shown(record.answer), 0) if reference else (),
        _read(record),
        [(shown(turn["role"]), shown(turn["content"])) for turn in turns if record.conversation],
        [(shown(label), shown(text)) for label, text in _activity(record)],
    )


def _read(record: Record) -> tuple[str, ...]:
    if (place := record.read_from) is None:
        return ()
    text, start, end = record.output, place.start, place.end
    before = "…" * (start > _AROUND_CHARS) + text[max(0, start - _AROUND_CHARS) : start]
    after = text[end : end + _AROUND_CHARS] + "…" * (len(text) > end + _AROUND_CHARS)
    return tuple(map(shown, (place.rule, before, text[start:end], after)))


def _activity(record: Record) -> Iterator[Block]:
    results = [call.get("result") for call in record.tool_calls or ()]
    for number, passage in enumerate(record.context or (), 1):
        if passage not in results:
            yield f"context {number}", as_text(passage)
    if record.tool_calls:
        yield "tool calls", "\n".join(show_call(call, 2000) for call in record.tool_calls)
    for each in (each for found in judgements(record.detail).values() for each in found):
        verdict = "pass" if each.score else "fail"
        verdict = f"{each.grade(each.score):g} of {each.scale[1]}" if each.scale else verdict
        yield f"the judge on {shorten(each.rubric, 60)!r}: {verdict}", each.reason
    if (found := preference(record.detail)) and found.asked:
        for order, each in (("first", found.shown_first), ("second", found.shown_second)):
            yield f"the judge, shown this reply {order}: it {_RESULTS[each.score]}", each.reason


def _shown_field(row: FieldRow) -> FieldRow:
    return FieldRow(shown(row.name), shown(row.expected), shown(row.given), row.result)


def _shown_words(words: list[list[str]]) -> list[list[str]]:
    return [[shown(word), shown(tag)] for word, tag in words]


class _Steps:
    """Makes the sheets of one case's steps, keeping each distinct message once."""

    def __init__(self, calls: Mapping[str, Call]) -> None:
        self._calls = calls
        self.messages: dict[Block, int] = {}

    def sheet(self, step: Step, own: Part | None, parts: Sequence[Part]) -> StepSheet:
        call = self._calls.get(step.call)
        blocks, prompt = [], []
        if call:
            prompt = [self._number(block) for block in _prompt(call.request)]
            blocks = _reply(call.request, call.completion) if call.completion else []
        elif step.kind == "tool":
            blocks = [("input", step.input), ("result", step.output)]
        inner = [child for child in step.children if child.kind == "strategy"]
        paired = [child.name for child in inner] == [part.strategy for part in parts]
        scored = {id(child): part for child, part in zip(inner, parts, strict=False) if paired}
        children = []
        for child in step.children:
            part = scored.get(id(child))
            # A step that only passes its work on, such as `using`, passes on its parts too.
            below = part.parts if part else parts if len(inner) == 1 else ()
            children.append(self.sheet(child, part, below))
        state: State | None = "blank" if step.status == "malformed" else None
        return StepSheet(
            step.kind,
            shown(step.name),
            shown(_facts(step, call)),
            state_of(own.status, own.score) if own and own.score is not None else state,
            shown(shorten(step.output, 200)) if step.kind == "strategy" else "",
            prompt,
            [(shown(label), shown(text)) for label, text in blocks],
            children,
        )

    def _number(self, block: Block) -> int:
        return self.messages.setdefault((shown(block[0]), shown(block[1])), len(self.messages))


def _prompt(request: Request) -> list[Block]:
    blocks = [(message.role, message.with_calls()) for message in request.messages]
    sent = {
        "tools offered": "\n".join(f"{tool.name}: {tool.description}" for tool in request.tools),
        "reply schema": request.schema,
        "reply pattern": request.pattern,
        "fields given to the function": request.fields,
    }
    return [(label, as_text(value)) for label, value in sent.items() if value] + blocks


def _reply(request: Request, completion: Completion) -> list[Block]:
    likelihoods = "\n".join(
        f"{candidate}: {'none' if logprob <= UNSEEN else f'{logprob:.3g}'}"
        for candidate, logprob in zip(request.candidates, completion.logprobs, strict=False)
    )
    label = {"stop": "reply", "length": "reply, cut at the token limit", "refusal": "refusal"}
    blocks = [
        ("reasoning", completion.reasoning),
        ("log-probabilities", likelihoods),
        (label[completion.finish], completion.text),
        *((f"calls {call.name}", call.arguments or "{}") for call in completion.tool_calls),
    ]
    return [block for block in blocks if block[1]] or [(label[completion.finish], "")]


def _facts(step: Step, call: Call | None) -> str:
    usage = call and call.completion and call.completion.usage
    facts = [
        "" if step.status == "answered" else step.status,
        f"{usage.input:,} tokens in, {usage.output:,} out" if usage else "",
        f"temperature {call.request.temperature:g}" if call and call.request.temperature else "",
        duration(step.seconds) if step.kind in ("model", "tool") and not step.status else "",
        "from the store" if step.cached else "",
        step.note,
    ]
    return " · ".join(filter(None, facts))
