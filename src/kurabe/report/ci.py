"""A gate's decision for CI services: as JUnit XML, and as Markdown for a pull request."""

import re
from collections.abc import Iterator
from statistics import fmean
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from kurabe.analysis.diff import Change, Diff
from kurabe.analysis.gate import GateResult
from kurabe.analysis.results import ArmResults, CaseResult, Results
from kurabe.analysis.wording import counted, percent
from kurabe.core.text import shorten
from kurabe.report import diff_text as words
from kurabe.report.formatting import one_line, shown
from kurabe.report.text import markdown_table

MOST_CHARS = 60_000  # GitHub refuses a comment of over 65,536.
_MOST_ROWS = 30
_CELL_CHARS = 300
_TITLES = {0: "passed", 1: "failed", 3: "incomplete"}
_REPLY_CHARS = 10_000
_COUNTED = {"tests": ".//testcase", "failures": ".//failure", "errors": ".//error"}


def junit_xml(results: Results, gate: GateResult) -> str:
    """A suite for each arm and a test for each case. A failure's type says if it is new."""
    changes: dict[tuple[int, str], Change] = {}
    if diff := gate.diff:
        changes = {(diff.arms[c.arm].comparison.b, c.id): c for c in diff.changes if c.new}
    root, sentence = Element("testsuites", name="kurabe"), _xml_text(words.gate_sentence(gate))
    for arm in results.arms:
        suite = SubElement(root, "testsuite", name=_xml_text(arm.name), skipped="0")
        if sentence:
            SubElement(SubElement(suite, "properties"), "property", name="gate", value=sentence)
        for id_, result in arm.cases.items():
            suite.append(_testcase(arm, id_, result, changes.get((arm.index, id_))))
    if not gate.passed and all(case.passed for arm in results.arms for case in arm.cases.values()):
        # A CI service that reads only this file would otherwise show a success.
        suite = SubElement(root, "testsuite", name="gate", skipped="0")
        test = SubElement(suite, "testcase", name="gate", classname="gate", time="0")
        SubElement(test, "error", type="incomplete", message=sentence)
    for element in (root, *root):
        for name, path in _COUNTED.items():
            element.set(name, str(len(element.findall(path))))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _testcase(arm: ArmResults, id_: str, result: CaseResult, change: Change | None) -> Element:
    test = Element("testcase", name=_xml_text(id_), classname=_xml_text(arm.name), time="0")
    if result.passed:
        return test
    lines = [
        *result.failures,
        f"Reply ({words.result_text(result)}): {shorten(result.output, _REPLY_CHARS)}",
    ]
    if change and change.old:
        before = shorten(change.old.output, _REPLY_CHARS)
        lines.append(f"Old reply ({words.result_text(change.old)}): {before}")
    SubElement(
        test,
        "error" if result.score is None else "failure",
        type="error" if result.score is None else change.kind if change else "failed",
        message=_xml_text("; ".join(result.failures) or words.result_text(result)),
    ).text = _xml_text("\n".join(lines))
    return test


def _xml_text(text: str) -> str:
    """XML cannot hold control characters or non-characters, even escaped."""
    return re.sub("[\ufffe\uffff]", "\ufffd", shown(text))


def pull_request_markdown(results: Results, gate: GateResult) -> str:
    """A comment with the decision, then regressions. Users' and models' text is in code spans."""
    decided = gate.gated or gate.incomplete
    lines = [f"## kurabe: {_TITLES[gate.exit_code] if decided else 'results'}", ""]
    lines += [_code(words.gate_sentence(gate), 2000) or "No gate was applied.", ""]
    lines += _changes(gate.diff) if gate.diff else _failures(results)
    text = "\n".join(lines)
    if len(text) > MOST_CHARS:
        text = text[:MOST_CHARS].rpartition("\n")[0] + "\n\nThe rest is too long for a comment.\n"
    return text


def _changes(diff: Diff) -> Iterator[str]:
    sentences = [*words.falls(diff), *words.totals(diff), *diff.notes]
    yield from (f"- {_code(sentence, 2000)}" for sentence in sentences)
    yield from (f"- Old: {_code(diff.old)}. New: {_code(diff.new)}.", "")
    for kind, title in words.HEADINGS.items():
        rows = [
            [_cell(c.id + words.arm_suffix(diff, c.arm)), _reply(c.old), _reply(c.new)]
            for c in diff.changes
            if c.kind == kind
        ]
        yield from _table(title, ["Case", "Old", "New"], rows)
    tags = words.tag_table(diff)
    rows = [[_cell(tags.label(row)), *row.cells] for row in tags.rows]
    yield from _table(tags.title, [tags.corner, *tags.headers], rows)


def _failures(results: Results) -> Iterator[str]:
    for arm in results.arms:
        scores = arm.scores
        passed = sum(case.passed for case in arm.cases.values())
        score = f", scoring {percent(fmean(scores))}" if scores else ""
        yield f"{_code(arm.name)} passed {passed:,} of {counted(len(scores), 'case')}{score}."
        yield ""
        rows = [[_cell(id_), _reply(case)] for id_, case in arm.cases.items() if not case.passed]
        yield from _table("Not passed", ["Case", "Reply"], rows)


def _table(title: str, headers: list[str], rows: list[list[str]]) -> Iterator[str]:
    if rows:
        yield from markdown_table(title, [headers, *rows[:_MOST_ROWS]], right=())
    if len(rows) > _MOST_ROWS:
        yield from (f"And {len(rows) - _MOST_ROWS:,} more.", "")


def _reply(result: CaseResult | None) -> str:
    if result is None:
        return ""
    parts = [f"{words.result_text(result)}: {_cell(result.output) or '(no reply)'}"]
    return "<br>".join([*parts, *map(_cell, result.failures[:5])])


def _cell(text: str) -> str:
    # Renderers disagree on whether a backslash can escape the one that escapes a bar.
    return _code(re.sub(r"\\(?=\|)", r"\\ ", text)).replace("|", r"\|")


def _code(text: str, limit: int = _CELL_CHARS) -> str:
    """A code span: unlike escaping, it also stops links, @mentions and #references."""
    if not (text := shorten(one_line(text), limit)):
        return ""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
