"""Printing results, and the exit code that goes with them."""

import os
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any, BinaryIO

import msgspec

from kurabe.cli import GATE_FAILED, INCOMPLETE
from kurabe.core.text import as_text, inert

if TYPE_CHECKING:
    from rich.console import Console

    from kurabe.api.result import Result
    from kurabe.runner.dry_run import ArmEstimate, Estimate

_EDGE = re.compile(r"\A\s+|(?<!\s)\s++\Z|(?<![ \t])[ \t]++(?=\n)")
_MARKS = {" ": "␣", "\t": "→", "\n": "↵"}


def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def print_json(value: Any, *, indent: int = 2, to: BinaryIO | None = None) -> None:
    """Print UTF-8 whatever the locale, as JSON requires."""
    text = msgspec.json.format(as_text(value), indent=indent or -1)
    sys.stdout.flush()
    (to or sys.stdout.buffer).write(text.encode() + b"\n")


def command_line() -> str:
    return shlex.join(["kurabe", *sys.argv[1:]])


@contextmanager
def stdout_kept_clear() -> Iterator[BinaryIO]:
    """Send what the user's code and its child processes print to standard error.

    It yields the real standard output.
    """
    stdout = sys.stdout
    stdout.flush()
    with os.fdopen(os.dup(1), "wb", buffering=0) as real, redirect_stdout(sys.stderr):
        os.dup2(2, 1)
        try:
            yield real if stdout is sys.__stdout__ else stdout.buffer
        finally:
            os.dup2(real.fileno(), 1)


def print_result(result: "Result", *, as_json: bool) -> int:
    """Print a run's verdict, and return its exit code."""
    if as_json:
        print_json(result.to_dict())
        _print_gate(result, console(stderr=True))
        for warning in result.summary.warnings:
            print(inert(warning), file=sys.stderr)
    else:
        print_summary(result)
        if result.gate and not result.gate.passed:
            ended = "failed" if result.gate.reasons else "did not pass"
            print(f"\nThe gate {ended}; the reasons are at the top.")
    return INCOMPLETE if not result.complete else 0 if result.passed else GATE_FAILED


def print_summary(result: "Result", *, details: bool = False) -> None:
    from kurabe.report.terminal import summary

    out = console()
    _print_gate(result, out)
    summary.print_summary(result.summary, out, details=details)


def _print_gate(result: "Result", out: "Console") -> None:
    if result.gate:
        from kurabe.report.terminal.diff import print_gate

        print_gate(result.gate, out)
        out.print()


def print_estimate(estimate: "Estimate", *, as_json: bool) -> int:
    """Print what a dry run found."""
    if as_json:
        print_json(estimate)
        return 0
    alike: dict[str, list[str]] = {}
    for arm in estimate.arms:
        name = " ".join(filter(None, (arm.prompt, arm.strategy, arm.noise)))
        alike.setdefault(first_call(arm), []).append(f"{name} on {arm.model}")
    lines = [f"The first prompt of {'; '.join(names)}:\n{call}\n" for call, names in alike.items()]
    if any(mark in call for call in alike for mark in _MARKS.values()):
        lines.append("At the edges, ␣ is a space, → a tab and ↵ a line end.\n")
    for arm in estimate.arms:
        name = " ".join(filter(None, (arm.model, arm.prompt, arm.strategy, arm.noise)))
        lines.append(
            f"{name}: {_range(arm.calls)} calls, about {_range(arm.input_tokens)} tokens in and at"
            f" most {arm.output_tokens_at_most:,} out, {dollars(arm.dollars)}"
        )
    lines.append(
        f"\nIn all: {_range(estimate.calls)} calls on {estimate.cases:,} cases,"
        f" {dollars(estimate.dollars)}{', and the judge on top' if estimate.judged else ''}."
    )
    if estimate.batch_dollars:
        lines.append(f"With --batch, if the service takes it: {dollars(estimate.batch_dollars)}.")
    lines.append(
        "Tokens are estimated from first calls. Stored or shared calls and a race make it less."
        "\nNothing was sent."
    )
    print(inert("\n".join(lines)))
    return 0


def first_call(arm: "ArmEstimate") -> str:
    """An arm's first request as it is sent, with white space at the edges made visible."""
    turns = [(message.role, message.content) for message in arm.messages]
    shown = turns if arm.text is None else [("plain completion", arm.text)]
    lines = [f"\n[{role}]\n{_EDGE.sub(_marked, text)}" for role, text in shown]
    settings = {name: getattr(arm, name) for name in ("stop", "max_tokens", "candidates", "tools")}
    said = "; ".join(f"{name}: {as_text(value)}" for name, value in settings.items() if value)
    return "\n".join([*lines, "", said]).replace("\r", "\\r")


def _marked(edge: re.Match[str]) -> str:
    marks = "".join(_MARKS.get(char, ascii(char)[1:-1]) for char in edge[0])
    marks = marks.replace("↵", "↵\n")
    return marks.removesuffix("\n") if edge.end() == len(edge.string) else marks


def _range(pair: tuple[int, int]) -> str:
    return " to ".join(f"{number:,}" for number in dict.fromkeys(pair))


def dollars(pair: tuple[float, float] | None) -> str:
    return "cost unknown" if pair is None else "about ${:,.4f} to ${:,.4f}".format(*pair)
