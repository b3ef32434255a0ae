import csv
import io
import re

import pytest
from msgspec.structs import replace
from rich.console import Console
from support.cli import kurabe, write_jsonl
from support.runs import record, summary_of, task_with

from kurabe.core.record import Spend
from kurabe.report.charts import charts_of, write_chart
from kurabe.report.files import table_text
from kurabe.report.pages import notebook_html
from kurabe.report.terminal.summary import print_summary
from kurabe.scoring.base import Mean
from kurabe.tasks.registry import TASKS

PLUGIN = """
from typing import ClassVar

import kurabe
from kurabe.core.table import ReportRow, ReportTable, RowName
from kurabe.tasks.display import Display


class Lengths(Display, frozen=True):
    def sections(self, info, records):
        return {"letters": sum(len(record.answer) for record in records)}

    def tables(self, sections, arms):
        count = sections["letters"]
        row = ReportRow([RowName(arms[0], 0)], [str(count)], {"letters": count})
        return {"lengths": ReportTable("Answer lengths", "arm", ["letters"], [row])}

    def answer_text(self, answer):
        return f"<<{answer}>>"


class Echo(kurabe.Task, frozen=True):
    name: ClassVar[str] = "echo"
    display: ClassVar[Display] = Lengths()

    def instruction(self):
        return "Repeat the text."

    def read(self, reply):
        return kurabe.Reading(reply.text)
"""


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


@pytest.fixture
def echoed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(TASKS, "_added", {})
    (tmp_path / "echo.py").write_text(PLUGIN)
    write_jsonl("cases.jsonl", [{"text": word, "answer": word} for word in ("one", "three")])
    write_jsonl("replies.jsonl", [{"output": "one"}, {"output": "four"}])
    options = ("--pred", "replies.jsonl", "--plugin", "echo.py", "--task", "echo")
    return kurabe("score", "cases.jsonl", *options)


def test_a_plugins_display_adds_a_section_and_a_table(echoed, tmp_path):
    assert re.search(r"Answer lengths\s+arm\s+letters\s+0 recorded\s+7", echoed.out), echoed.err
    assert kurabe("show", "--json").json["sections"] == {"letters": 7}
    assert "expected <<three>>; got <<four>>" in kurabe("show").out
    assert kurabe("report", "-o", "out/").code == 0
    assert (tmp_path / "out/lengths.csv").read_text("utf-8-sig").split() == ["letters", "7"]
    assert "<h2>Answer lengths</h2>" in (tmp_path / "out/report.html").read_text("utf-8")


def test_the_grid_does_not_call_a_score_f1_once_a_check_has_a_say(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "strict.py").write_text("def never(reply):\n    return False\n")
    write_jsonl("cases.jsonl", [{"text": "猫だ", "label": "猫_NOUN|だ_AUX"}])
    write_jsonl("replies.jsonl", [{"output": "猫_NOUN|だ_AUX"}])
    for checks, cell in (((), "F1 100.0%"), (("--check", "strict.py:never"), "score 0.0%")):
        kurabe("score", "cases.jsonl", "--pred", "replies.jsonl", "--task", "tag", *checks)
        kurabe("report")
        assert f'"{cell}"' in (tmp_path / "report.html").read_text("utf-8")
