import csv
import io
import re

from msgspec.structs import replace
from rich.console import Console
from support.runs import record, summary_of, task_with

from kurabe.core.record import Spend
from kurabe.report.charts import charts_of
from kurabe.report.drawing import write_chart
from kurabe.report.html import notebook_html
from kurabe.report.terminal.summary import print_summary
from kurabe.report.text import table_text
from kurabe.scoring.metrics import Mean


def measured_by(*names):
    records = [
        record(n, arm, n % (2 + arm) > 0, counts={"k": 0.25}, tags={"t": "ab"[n % 2]})
        for n in range(12)
        for arm in range(2)
    ]
    records = [
        replace(r, spend=Spend(1, seconds=1), confidence=r.position / 12, confidence_source="vote")
        for r in records
    ]
    task = task_with(Mean(names[0]), *(Mean(name, "k") for name in names[1:]))
    return summary_of(records, ["few(1)", "few(2)"], task)


def test_a_metric_keeps_its_own_name_in_every_report(tmp_path):
    summary = measured_by("city_f1", "tone_macro")
    console = Console(file=io.StringIO(), width=80)
    print_summary(summary, console, details=True)
    tables = [table_text(summary, "md").replace("\\", ""), table_text(summary, "csv")]
    for text in (console.file.getvalue(), notebook_html(summary), *tables):
        assert "city_f1" in text and "tone_macro" in text
        assert "accuracy" not in text.lower()
    for name in ("scores", "tags", "cost", "learning"):
        write_chart(charts_of(summary)[name], tmp_path / "chart.svg")
        assert "city_f1" in (tmp_path / "chart.svg").read_text("utf-8")


def test_no_metric_is_lost_among_the_columns_of_a_csv():
    summary = measured_by("score", "answered", "top", "top_p")
    row = next(csv.DictReader(io.StringIO(table_text(summary, "csv"))))
    assert (row["answered"], row["metric_answered"]) == ("12", "0.25")
    assert (row["top"], row["top_p"]) == ("0.25", "0.25")


def test_a_notebook_gets_a_chart_and_styles_that_reach_nothing_else():
    fragment = notebook_html(measured_by("score"))
    assert fragment.count("<circle") == 3  # Two arms, and their difference.
    rules = re.search("<style>(.*)</style>", fragment, re.DOTALL)[1].split("}")[:-1]
    for rule in rules:
        selectors = re.sub(r"\(.*?\)", "", rule.partition("{")[0]).split(",")
        assert all(each.strip().startswith(".kurabe-result ") for each in selectors)
