"""Single cases in the terminal: a stored case's trace, each arm's mistakes, and live steps."""

from collections.abc import Mapping, Sequence

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from kurabe.core.outcome import Outcome
from kurabe.core.record import Record, Step
from kurabe.core.run import RunInfo
from kurabe.core.text import as_text, counted, inert, shorten
from kurabe.report.case import Block, CaseSheet, StepSheet, record_facts
from kurabe.report.formatting import brief
from kurabe.report.terminal.layout import heading, say
from kurabe.report.word_diff import Pieces
from kurabe.store.store import Store
from kurabe.tasks.display import FieldRow
from kurabe.tasks.registry import display_of

_LIVE_CHARS = 1500
_MISTAKE_CHARS = 150
_DIFF_SIDES = {"nearest reference": "[-…-]", "answer": "{+…+}"}
_MISTAKE_FIELDS = 5


def print_case(sheet: CaseSheet, arm_names: Mapping[int, str], console: Console) -> None:
    """Print a case, then each attempt's result and steps."""
    say(console, f"Case {sheet.id}", "bold")
    _print_blocks(console, [*sheet.fields, *sheet.demands], 0)
    for attempt in sheet.attempts:
        repeat = f", repeat {attempt.repeat + 1}" if attempt.repeat else ""
        result = " · ".join(filter(None, [shorten(attempt.answer, 80), attempt.facts]))
        heading(console, f"{arm_names[attempt.arm]}{repeat}: {result}")
        for failure in [*attempt.failures, *_wrong_fields(attempt.fields)]:
            say(console, f"- {failure}", indent=2, hang=2)
        if attempt.diff:
            _print_diff(attempt.diff, console)
        if attempt.trace:
            _print_step(attempt.trace, sheet.messages, set(), console, 2)
        else:
            _print_blocks(console, attempt.conversation or [("reply", attempt.output)], 2)
        if attempt.read:
            rule, before, words, after = attempt.read
            _print_blocks(console, [(f"read by the rule '{rule}'", f"{before}»{words}«{after}")], 2)
        _print_blocks(console, attempt.activity, 2)


def _print_diff(sides: Sequence[Pieces], console: Console) -> None:
    """Print the nearest reference and the answer, marked as `git diff --word-diff` marks them."""
    for (label, marked), pieces in zip(_DIFF_SIDES.items(), sides, strict=True):
        texts = (
            marked.replace("…", words := text.rstrip()) + text[len(words) :] if differs else text
            for text, differs in pieces
        )
        _print_blocks(console, [(label, "".join(texts))], 2)


def _wrong_fields(rows: Sequence[FieldRow]) -> list[str]:
    said = {"wrong": "expected {0}, got {1}", "missed": "missed {0}", "extra": "extra {1}"}
    return [
        f"{name}: {said[result].format(brief(expected, 200), brief(given, 200))}"
        for name, expected, given, result in rows
        if result != "right"
    ]


def _print_step(
    step: StepSheet, messages: list[Block], seen: set[int], console: Console, indent: int
) -> None:
    """Print a step and its children, less the start of the prompt if that was `seen` already."""
    name = step.name if step.kind in ("strategy", step.name) else f"{step.kind} {step.name}"
    say(console, f"{name}: {step.facts}" if step.facts else name, "cyan", indent=indent, hang=4)
    known = next((i for i, each in enumerate(step.prompt) if each not in seen), len(step.prompt))
    if known:
        more = ", then:" if known < len(step.prompt) else ""
        say(console, f"({counted(known, 'part')} as above{more})", "dim", indent=indent + 2)
    seen.update(step.prompt)
    _print_blocks(console, [messages[i] for i in step.prompt[known:]] + step.blocks, indent + 2)
    for child in step.children:
        _print_step(child, messages, seen, console, indent + 2)


def print_mistakes(
    store: Store, info: RunInfo, names: dict[int, str], most: int, console: Console
) -> None:
    """Print the first `most` mistakes of each named arm, with the model's reasons."""
    found: dict[int, list[Record]] = {arm: [] for arm in names}
    for record in store.records(info.id):
        if record.arm in found and record.score != 1 and len(found[record.arm]) < most:
            found[record.arm].append(record)
            if all(len(records) == most for records in found.values()):
                break
    for arm, records in found.items():
        if records:
            heading(console, f"First mistakes of {names[arm]}")
        for record in records:
            _print_mistake(store, info, record, console)
    if any(found.values()):
        console.print()
        say(console, f"`kurabe show {info.id} CASE` prints a case's prompts and replies.", "dim")


def _print_mistake(store: Store, info: RunInfo, record: Record, console: Console) -> None:
    case, text = store.case_at(info.data_hash, record.position), display_of(info.task).answer_text
    given = " ".join(map(as_text, case.fields.values()))
    say(console, f"{case.id}: {brief(given, _MISTAKE_CHARS)}", hang=4)
    if record.status == "answered":
        got = ", ".join([brief(text(record.answer), 80), *record_facts(record)])
    else:
        got = f"{record.status} ({record.cause})" if record.cause else record.status
    expected = "" if case.expected is None else f"expected {brief(text(case.expected), 60)}; "
    say(console, f"{expected}got {got}", indent=4)
    label, said = ("reason", record.reason) if record.reason else ("reply", record.output.strip())
    fields = display_of(info.task).fields(record) if record.status == "answered" else []
    failures = [*record.detail.get("failures", ()), *_wrong_fields(fields)[:_MISTAKE_FIELDS]]
    for why in failures or ([f"{label}: {said}"] if said else []):
        say(console, brief(why, _MISTAKE_CHARS), "dim", indent=4)


def print_live_step(console: Console, step: Step, text: str) -> None:
    """Print a model's reply or a tool's result as it arrives."""
    label = f"{step.name}[{shorten(step.input, 200)}]" if step.kind == "tool" else step.name
    if text.strip():
        _print_blocks(console, [(label, shorten(text.strip(), _LIVE_CHARS))], 0)


def print_answer(outcome: Outcome, notes: Sequence[str], out: Console, aside: Console) -> None:
    """Print an answer by itself on `out`, and all else on `aside`."""
    for note in notes:
        say(aside, note, "dim")
    aside.print()
    if outcome.status != "answered":
        say(out, f"No answer ({outcome.status}): {outcome.cause}")
        return
    out.print(Text(inert(as_text(outcome.answer)), "bold"), soft_wrap=True)
    if outcome.confidence is not None:
        say(aside, f"Confidence {outcome.confidence:.2f} ({outcome.confidence_source})", "dim")


def _print_blocks(console: Console, blocks: Sequence[Block], indent: int) -> None:
    """Print each label, then its text with its own line breaks."""
    for label, text in blocks:
        say(console, f"{label}:", "dim", indent=indent)
        console.print(Padding(Text(inert(text)), (0, 0, 0, indent + 2), expand=False))
