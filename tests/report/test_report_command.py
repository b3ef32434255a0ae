import html
import json
import re

import pytest
from support import reports
from support.cli import kurabe

from kurabe.report import grid


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    reports.classified(folder)
    return folder


def report(folder, out, *options):
    return kurabe("report", "--store", folder / "store", "-o", out, *options)


def page_of(folder, *options):
    assert report(folder, folder / "page.html", *options).code == 0
    return (folder / "page.html").read_text("utf-8")


def entries(page):
    return json.loads(re.search(r'id="entries">(.*?)</script>', page)[1])


def test_the_page_states_the_verdict_and_how_to_repeat_the_run(folder):
    summary = kurabe("show", "--json", "--store", folder / "store").json
    page = page_of(folder)
    assert f"<h1>{summary['verdict'][0]}</h1>" in html.unescape(page)
    assert all(f"<dt>{fact}</dt>" in page for fact in ("command", "data hash", "seed", "versions"))
    assert re.findall(r'id="chart-(\w+)"', page) == ["cost", "votes", "reliability", "coverage"]
    assert 'id="noise"' not in page


def test_hostile_text_is_inert_in_the_page_and_in_the_terminal(folder):
    page = page_of(folder)
    assert not any(text in page for text in ("<script>window", "<img", "<!--", "\x1b", "\u202e"))
    assert not re.search(r"https?://(?!127\.0\.0\.1)|unsafe-", page)
    printed = kurabe("show", "last", "c0", "--store", folder / "store").out
    assert "\\x1b[31m" in printed
    assert "\x1b[31m" not in printed


def test_a_run_too_large_keeps_its_failures_and_says_what_it_left_out(folder, monkeypatch):
    monkeypatch.setattr(grid, "_BUNDLE_BYTES", 1)
    monkeypatch.setattr(grid, "MOST_BYTES", 15_000)
    page = page_of(folder)
    kept = [entry["row"]["id"] for entry in entries(page)]
    assert kept[:6] == [f"c{n}" for n in range(6)]
    assert f"holds {len(kept)} of the run's 30 cases: all 6 that some arm" in html.unescape(page)


def test_a_folder_gets_every_table_and_chart(tmp_path):
    reports.tagged(tmp_path)
    assert report(tmp_path, tmp_path / "all").code == 0
    names = {path.name for path in (tmp_path / "all").iterdir()}
    assert {"report.html", "words.tex", "scores.md", "scores.svg", "confusion-0.png"} <= names
    assert (tmp_path / "all/scores.png").read_bytes().startswith(b"\x89PNG")
    assert (
        (tmp_path / "all/words.csv")
        .read_text("utf-8-sig")
        .splitlines()[1]
        .endswith(",6,3,1,2,0,0,0")
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["x.pdf"], "must end in .html"),
        (["x.svg", "--chart", "race"], "has no chart 'race'"),
        (["x.html", "--chart", "cost"], "a chart is written as .svg or .png"),
        (["x.png", "--table", "tags"], "a table is written as"),
        (["x.md", "--baseline", "last"], "Name an .html file"),
        (["x.html", "--arm", "1"], "--baseline, which is missing"),
        (["x.html", "nosuchrun"], "There is no run"),
    ],
)
def test_bad_usage_is_explained_and_writes_nothing(folder, here, arguments, message):
    ran = report(folder, *arguments)
    assert (ran.code, message in ran.err, list(here.iterdir())) == (2, True, [])


def test_a_table_never_replaces_the_runs_own_data(here):
    data = here / "cases.csv"
    data.write_text(before := "text,label,output\ngood,yes,yes\nbad,no,yes\n")
    reports.stored(here, "score", data, "--pred", f"{data}:output")
    assert "one of the run's inputs" in report(here, data).err
    assert data.read_text() == before


def test_diff_and_report_write_the_same_page_of_changes(tmp_path, monkeypatch):
    old = reports.checked(tmp_path, "yes, it is open today", "no", "yes")
    new = reports.checked(tmp_path, "no, it is open today", "yes" + reports.HOSTILE, "yes")
    monkeypatch.setenv("KURABE_STORE", str(tmp_path / "store"))
    assert kurabe("diff", old, new, "-o", tmp_path / "diff.html").code == 1
    page = page_of(tmp_path, new, "--baseline", old)
    assert page == (tmp_path / "diff.html").read_text("utf-8")
    assert "<h1>1 case broke, and 1 was fixed.</h1>" in page
    assert all(text in page for text in ("Question 0?", "<del>yes</del>", "<ins>no</ins>"))
    assert not any(text in page for text in ("Question 2?", "<img", "\x1b"))
