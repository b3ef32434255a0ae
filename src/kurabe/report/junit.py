"""Results as JUnit XML, which CI services show as tests."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from kurabe.analysis.diff import Change
from kurabe.analysis.gate import GateResult
from kurabe.analysis.results import ArmResults, CaseResult, Results
from kurabe.core.text import encodable, inert, shorten
from kurabe.report.diff_text import gate_sentence, standing

_REPLY_CHARS = 10_000
_COUNTED = {"tests": ".//testcase", "failures": ".//failure", "errors": ".//error"}


def junit_xml(results: Results, gate: GateResult) -> str:
    """A suite for each arm and a test for each case. A failure's type says if it is new."""
    changes: dict[tuple[int, str], Change] = {}
    if diff := gate.diff:
        changes = {(diff.arms[c.arm].comparison.b, c.id): c for c in diff.changes if c.new}
    root, sentence = Element("testsuites", name="kurabe"), _safe(gate_sentence(gate))
    for arm in results.arms:
        suite = SubElement(root, "testsuite", name=_safe(arm.name), skipped="0")
        if sentence:
            SubElement(SubElement(suite, "properties"), "property", name="gate", value=sentence)
        for id_, result in arm.cases.items():
            suite.append(_test(arm, id_, result, changes.get((arm.index, id_))))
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


def _test(arm: ArmResults, id_: str, result: CaseResult, change: Change | None) -> Element:
    test = Element("testcase", name=_safe(id_), classname=_safe(arm.name), time="0")
    if result.passed:
        return test
    lines = [
        *result.failures,
        f"Reply ({standing(result)}): {shorten(result.output, _REPLY_CHARS)}",
    ]
    if change and change.old:
        before = shorten(change.old.output, _REPLY_CHARS)
        lines.append(f"Old reply ({standing(change.old)}): {before}")
    SubElement(
        test,
        "error" if result.score is None else "failure",
        type="error" if result.score is None else change.kind if change else "failed",
        message=_safe("; ".join(result.failures) or standing(result)),
    ).text = _safe("\n".join(lines))
    return test


def _safe(text: str) -> str:
    """XML cannot hold control characters or non-characters, even escaped."""
    return re.sub("[\ufffe\uffff]", "\ufffd", inert(encodable(text)))
