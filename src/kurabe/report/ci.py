"""A gate's decision for CI services: as JUnit XML, and as Markdown for a pull request."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from kurabe.analysis.diff import Change
from kurabe.analysis.gate import GateResult
from kurabe.analysis.results import ArmResults, CaseResult, Results
from kurabe.core.text import shorten
from kurabe.report import diff_text as words
from kurabe.report.formatting import shown
from kurabe.report.rendering import render

MOST_CHARS = 60_000  # GitHub refuses a comment of over 65,536.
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
    text = render("comment.md", results=results, gate=gate, words=words).removesuffix("\n")
    if len(text) > MOST_CHARS:
        text = text[:MOST_CHARS].rpartition("\n")[0] + "\n\nThe rest is too long for a comment.\n"
    return text
