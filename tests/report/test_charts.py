import warnings
from xml.etree import ElementTree

import matplotlib
import pytest
from msgspec.structs import replace
from support.runs import LABELLED, labelled, scored, summary_of

from kurabe.core.errors import KurabeError
from kurabe.core.race import Checkpoint, Drop, RaceLog
from kurabe.core.record import Spend
from kurabe.report.charts import charts_of, draw, inline_chart, japanese_font, styled, write_chart


def texts(path):
    return [each.text for each in ElementTree.parse(path).findall(".//{*}text")]


def in_japanese():
    records = labelled(0, ["肯定", "否定"], ["肯定", None])
    return charts_of(summary_of(records, task=LABELLED))["confusion-0"]


def test_only_charts_with_something_to_show_are_offered():
    assert list(charts_of(summary_of(scored([1, 0])))) == ["scores"]
    assert charts_of(summary_of(scored([None, None]))) == {}
    swept = summary_of(scored([1, 0], [1, 1], spend=Spend(1, seconds=1)), ["few(2)", "few(5)"])
    assert list(charts_of(swept)) == ["scores", "differences", "cost", "learning"]


def test_a_dropped_arms_line_ends_where_it_was_dropped():
    course = (Checkpoint(2, (0.5, 1.0)), Checkpoint(4, (None, 0.75)))
    race = RaceLog(0.02, 4, (Drop(0, 1, 2),), course=course)
    plot = charts_of(summary_of(scored([1, 0], [1, 1, 1, 0]), race=race))["race"]
    with styled("test"):
        lines = draw(plot).axes[0].lines
    assert [line.get_xydata().tolist() for line in lines] == [[[2, 0.5]], [[2, 1], [4, 0.75]]]


def test_names_are_not_read_as_mathematics_whatever_the_users_settings(tmp_path):
    name = r"$\frac{$ _x_ </svg>"
    charts = charts_of(summary_of(scored([1, 0], [1, 1], spend=Spend(1, seconds=1)), [name, "B"]))
    with matplotlib.rc_context({"text.usetex": True}):
        for chart in ("scores", "cost"):
            write_chart(charts[chart], tmp_path / "chart.svg")
            assert f"0: {name}" in texts(tmp_path / "chart.svg")


def test_costs_far_apart_get_a_log_scale_with_plain_labels():
    spends = [Spend(1, dollars=0.0001), Spend(1, dollars=0.2)]
    records = [replace(each, spend=spends[each.arm]) for each in scored([1, 0], [1, 1])]
    svg = inline_chart("cost", charts_of(summary_of(records))["cost"])
    assert all(text in svg for text in ("(log scale)", ">$0.10<", "var(--arm-1)"))
    assert not any(text in svg for text in ("style", "http", "mathdefault"))


@pytest.mark.skipif(not japanese_font(), reason="run scripts/install-browser.sh for a font")
def test_japanese_is_drawn_with_no_missing_glyph(tmp_path):
    with styled("test", [japanese_font()]):
        warnings.filterwarnings("error", "Glyph")
        draw(in_japanese()).savefig(tmp_path / "strict.png")
    write_chart(in_japanese(), tmp_path / "chart.svg")
    assert "肯定" in texts(tmp_path / "chart.svg")
    assert japanese_font() in (tmp_path / "chart.svg").read_text("utf-8")


def test_japanese_without_a_font_is_refused_rather_than_drawn_as_boxes(tmp_path, monkeypatch):
    monkeypatch.setattr("kurabe.report.charts._JAPANESE_FAMILIES", ())
    with pytest.raises(KurabeError, match="no Japanese font was found"):
        write_chart(in_japanese(), tmp_path / "chart.png")
    assert not list(tmp_path.iterdir())
