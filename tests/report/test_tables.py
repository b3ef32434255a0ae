import csv
import io

import pytest
from support.runs import scored, summary_of

from kurabe.analysis.gate import GateResult
from kurabe.core.errors import KurabeError
from kurabe.core.record import Spend
from kurabe.report.files import table_text
from kurabe.report.pages import notebook_html

ODD = "=a|b_$x$ <i>\\ 50% & {#}\n\x1b[0m"


def two_arms(*names, **fields):
    return summary_of(scored([1] * 5 + [0] * 15, [1] * 19 + [0], **fields), names or None)


def csv_rows(summary, name=None):
    return list(csv.DictReader(io.StringIO(table_text(summary, "csv", name))))


def test_markdown_has_the_verdict_the_scores_and_the_differences():
    summary = two_arms()
    text = table_text(summary, "md")
    assert text.startswith(summary.verdict[0])
    assert "| 0: A | 25.0 | 11.2–46.9 |" in text
    assert "| 1: B vs 0: A | +70.0 |" in text


def test_csv_holds_the_unrounded_figures():
    summary = two_arms()
    first, second = csv_rows(summary)
    assert (first["name"], second["accuracy"]) == ("A", "0.95")
    assert float(first["accuracy_low"]) == summary.arms[0].metrics["accuracy"].low
    (pair,) = csv_rows(summary, "differences")
    assert (pair["b_name"], pair["verdict"]) == ("B", "better")


def test_names_stay_text_in_every_format():
    summary = two_arms(ODD, "B")
    assert r"| 0: =a\|b\_\$x\$ \<i\>\\ 50% \& {#} \\x1b\[0m |" in table_text(summary, "md")
    assert r"b\_\$x\$ \textless{}i\textgreater{}\textbackslash{} 50\% \& \{\#\}" in table_text(
        summary, "tex"
    )
    assert csv_rows(summary)[0]["name"].startswith("'=a|b")
    fragment = notebook_html(summary)
    assert "&lt;i&gt;" in fragment
    assert not any(text in fragment for text in ("<i>", "<script", "\x1b", "http"))


def test_an_unknown_cost_is_never_zero():
    records = [
        *scored([1, 0], spend=Spend(1, 10, 5, 1.0, 0.25)),
        *scored([], [1, 1], spend=Spend(1, 10, 5, 1.0, unpriced=1)),
    ]
    summary = summary_of(records)
    assert [row["spend_dollars"] for row in csv_rows(summary)] == ["0.5", ""]
    lines = table_text(summary, "md", "scores").splitlines()
    assert [line.split("|")[-2].strip() for line in lines if line[2:4] in ("0:", "1:")] == [
        r"\$0.50",
        "?",
    ]


def test_an_arm_with_only_errors_has_no_score():
    summary = summary_of(scored([1, 0, 1], [None] * 3))
    assert "| 1: B | - |  | 3 errors" in table_text(summary, "md")
    assert csv_rows(summary)[1]["accuracy"] == ""
    assert "3 errors" in notebook_html(summary)


def test_an_unknown_table_or_format_is_refused():
    with pytest.raises(KurabeError, match=r"no table 'tags'\. Choose from: scores, differences"):
        table_text(two_arms(), "md", "tags")
    with pytest.raises(KurabeError, match="no table format 'rst'"):
        table_text(two_arms(), "rst")


def test_a_notebook_says_that_the_gate_failed():
    gate = GateResult(passed=False, incomplete=False, reasons=["<A> scored 25%."])
    assert "Gate failed: &lt;A&gt; scored 25%." in notebook_html(two_arms(), gate)
