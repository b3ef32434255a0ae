"""Finding what is wrong with an eval set, and what it lacks."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import Any, Literal

from msgspec import Struct

from kurabe.core.case import Case, input_text
from kurabe.core.errors import KurabeError
from kurabe.core.run import RunInfo
from kurabe.core.text import as_text, counted, fold
from kurabe.data.columns import INPUTS, find
from kurabe.evalsets.casefile import input_key
from kurabe.evalsets.history import too_easy
from kurabe.evalsets.upkeep import TASK, read_cases
from kurabe.reading.matching import comparable, contains, search
from kurabe.scoring.text import REQUIRING, expectation
from kurabe.store.store import Store

_ENDLESS_CHARS = 20_000
_LONG_CHARS, _LONG_BESIDE_OTHERS, _SHORT_BYTES = 2000, 500, 15
_UNLIKE_REPLIES = ("x", "7", "。")
_LOOKS_AROUND = re.compile(r"\(\?<?[=!]|(?<!\[)\^|\$|\\[AZzbB]")


class Finding(Struct, frozen=True):
    """A `problem` makes the set's results misleading; `advice` would make the set stronger."""

    level: Literal["problem", "advice"]
    kind: str
    message: str
    case: str | None = None


def lint(cases_file: Path, store: Store | None = None) -> list[Finding]:
    """The problems of an eval set, then advice. With a store, it also says if it is too easy."""
    written, left_out = read_cases(cases_file)
    findings, cases = list(_duplicates(written)), []
    for case in written:
        try:
            cases.append(TASK.prepare(case))
            findings += _check_findings(cases[-1])
        except KurabeError as error:
            kind = "invalid" if case.checks else "cannot-fail"
            findings.append(Finding("problem", kind, str(error), case.id))
        except TimeoutError:
            findings.append(
                _finding(case, "problem", "invalid", "has a pattern that runs too long")
            )
    if not written:
        findings.append(Finding("problem", "empty", "No case counts: all are retired or drafts."))
    findings += _missing_kinds(cases) if cases else ()
    if drafts := left_out["draft"]:
        advice = "Give each its checks, and delete its `draft` line to make it count."
        findings.append(
            Finding("advice", "drafts", f"{counted(drafts, 'draft')} to review. {advice}")
        )
    if store and (info := _latest_run(store, cases)) and (notice := too_easy(store, info)):
        findings.append(Finding("advice", "too-easy", notice))
    return sorted(findings, key=lambda finding: finding.level != "problem")


def _latest_run(store: Store, cases: Sequence[Case]) -> RunInfo | None:
    """The latest complete run of exactly these cases."""
    hashes = [case.content_hash() for case in cases]
    tried = set()
    for run in store.runs():
        if run.state == "complete" and run.cases == len(cases) and run.data_hash not in tried:
            tried.add(run.data_hash)
            if [case.content_hash() for case in store.cases(run.data_hash)] == hashes:
                return run
    return None


def _finding(case: Case, level: Literal["problem", "advice"], kind: str, said: str) -> Finding:
    return Finding(level, kind, f"{case.place}: {case.id} {said}.", case.id)


def _duplicates(cases: Sequence[Case]) -> Iterator[Finding]:
    by_id: dict[str, Case] = {}
    by_input: dict[str, Case] = {}
    for case in cases:
        named = by_id.setdefault(case.id, case)
        if (same := by_input.setdefault(input_key(case.fields), case)) is not case:
            yield _finding(case, "problem", "duplicate", f"duplicates the input of {same.id}")
        elif named is not case:
            yield _finding(case, "problem", "duplicate", f"duplicates the id at {named.place}")


def _check_findings(case: Case) -> Iterator[Finding]:
    failable = {name for name, value in case.checks.items() if _can_fail(name, value)}
    if reasons := "; ".join(_contradictions(case.checks)):
        yield _finding(case, "problem", "cannot-pass", f"cannot pass: {reasons}")
    elif not failable:
        yield _finding(case, "problem", "cannot-fail", "cannot fail: any reply meets its checks")
    elif failable <= {
        "must_not_include",
        "must_not_match",
        "must_not_call",
        "max_chars",
        "min_chars",
    }:
        yield _finding(case, "advice", "weak", "requires nothing, so a useless reply passes")
    elif failable & set(REQUIRING) and failable.isdisjoint({"function", "rubric", "must_call"}):
        question = _question(case)
        if len(case.fields) > 1 and TASK.score(question, case).value:
            yield _finding(case, "advice", "weak", "is passed by repeating its question")


def _can_fail(name: str, value: Any) -> bool:
    """Whether some reply could fail a check."""
    if name == "must_match":
        return any(search(reply, each) is None for each in value for reply in _UNLIKE_REPLIES)
    if name == "min_chars":
        return bool(value > 1)
    return name != "max_chars" or value < _ENDLESS_CHARS


def _contradictions(checks: dict[str, Any]) -> Iterator[str]:
    phrases, patterns = checks.get("must_not_include", ()), checks.get("must_not_match", ())

    def forbidden(required: str) -> bool:
        # A pattern that looks at its surroundings may spare the phrase in a longer reply.
        return any(contains(comparable(required), phrase) for phrase in phrases) or any(
            search(required, each) for each in patterns if not _LOOKS_AROUND.search(each)
        )

    limit = checks.get("max_chars")
    choices = [[phrase] for phrase in checks.get("must_include_all", ())]
    for options in filter(None, [checks.get("must_include"), *choices]):
        if not (allowed := [phrase for phrase in options if not forbidden(phrase)]):
            yield f"it both requires and forbids {as_text(options)[1:-1]}"
        elif limit is not None and min(len(comparable(each).strip()) for each in allowed) > limit:
            yield f"{as_text(allowed)[1:-1]} does not fit in max_chars {limit}"
    if limit is not None and limit < max(checks.get("min_chars", 1), 1):
        yield f"no reply is both long enough and within max_chars {limit}"
    for pattern in patterns:
        if pattern in checks.get("must_match", ()):
            yield f"it both requires and forbids /{pattern}/"
        elif not _can_fail("must_match", [pattern]):
            yield f"every reply matches the forbidden /{pattern}/"


def _missing_kinds(cases: Sequence[Case]) -> Iterator[Finding]:
    wanted = {expectation(case) for case in cases}
    tags = {fold(word) for case in cases for tag in case.tags.items() for word in tag}
    sizes = [len(input_text(case.fields)) for case in cases]
    long = min(_LONG_CHARS, max(_LONG_BESIDE_OTHERS, round(3 * median(sizes))))
    kinds = {
        "abstention": ("abstain" in wanted, "a question that cannot be answered (expect: abstain)"),
        "ambiguous": (
            "clarify" in wanted or bool(tags & {"ambiguous", "曖昧"}),
            "one that needs a question back (expect: clarify)",
        ),
        "very long": (max(sizes) >= long, f"an input of {long:,} characters or more"),
        "very short": (
            any(len(_question(case).strip().encode()) <= _SHORT_BYTES for case in cases),
            "a question of a word or two",
        ),
    }
    for name, (present, example) in kinds.items():
        if not present:
            kind = f"no-{name.replace(' ', '-')}"
            yield Finding("advice", kind, f"There is no {name} case. Add {example}.")


def _question(case: Case) -> str:
    names = find(case.fields, INPUTS)
    return as_text(case.fields[names[0]]) if names else input_text(case.fields)
