"""What the viewer's pages say of unfinished runs, of partial comparisons and of many arms."""

import re
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
from support import reports
from support.cli import kurabe, reviews, truthful, write_jsonl
from support.server import ScriptedServer, last_prompt

from kurabe.analysis.summary import Summary
from kurabe.core.table import RowName
from kurabe.report.charts import Plot, Point, Series, draw_plot
from kurabe.store.store import Store
from kurabe.viewer.pages import Pages


def text_of(page):
    return " ".join(re.sub(r"<(script|style).*?</\1>|<[^>]+>", " ", page, flags=re.S).split())


def test_a_race_that_has_not_ended_is_not_called_stopped(here):
    with ScriptedServer(truthful) as server:
        arms = "-s", "zero", "-s", "cot", "--race", "--max-calls", 8
        run = reports.stored(here, "run", reviews("r.jsonl", 30), *arms, *reports.asking(server))
    assert "It stopped after" in text_of(Pages("store").run(run))
    with Store("store") as store:
        info = store.run(run)
        info.state, info.stopped = "running", ""
        store.save_run(info, "")
    said = text_of(Pages("store").run(run))
    assert (
        "no decision so far" in said and "stopped after" not in said and "really sent" not in said
    )


def scored(here, **arms):
    write_jsonl("p.jsonl", [arms] * 8)
    return reports.stored(
        here, "score", reviews("r.jsonl", 8), *(f"--pred=p.jsonl:{x}" for x in arms)
    )


def test_a_comparison_that_left_arms_out_says_so_in_its_headline(here):
    runs = scored(here, a="positive", b="negative"), scored(here, a="positive", c="x", d="y")
    headline = re.search("<h1>(.*)</h1>", Pages("store").comparison(*runs, 0))[1]
    assert headline.startswith("In the 1 arm compared, no case") and "3 arms had no" in headline


def test_tagging_is_compared_by_the_figure_of_its_own_page(here):
    old = reports.tagged(here)
    write_jsonl("t.jsonl", [{"output": "東京駅へ行く_NOUN"}, {"output": "猫_NOUN|だ_AUX"}])
    new = reports.stored(here, "score", "tags.jsonl", "--pred", "t.jsonl", "--task", "tag")
    said = text_of(Pages("store").comparison(old, new, 0))
    with Store("store") as store:
        for run in (old, new):
            summary = store.decode(store.summary(run), Summary)
            assert f"{100 * summary.arms[0].metrics[summary.metric].value:.1f}" in said
    assert "東京_PROPN|駅_NOUN" in said and "[[" not in said


def test_a_malformed_step_is_marked(here):
    def reply(body):
        return "Action: finish[7]" if "Observation" in last_prompt(body) else "Hmm, let me see"

    write_jsonl("q.jsonl", [{"id": "q", "question": "3 + 4?", "answer": 7}])
    with ScriptedServer(reply) as server:
        agent = "-s", "react", "--tool", "calculator", *reports.asking(server)
        run = reports.stored(here, "run", "q.jsonl", *agent)
    bad, good = Pages("store").case(run, 0).attempts[0].trace.children
    assert (bad.state, good.state) == ("blank", None) and "malformed" in bad.facts
    assert "malformed" in kurabe("show", run, "q", "--store", "store").out


def test_a_page_of_many_arms_lists_only_the_leaders_pairs_and_a_csv_file_all(here):
    run = scored(here, **{f"a{n}": "positive" for n in range(20)})
    assert Pages("store").run(run).count('class="joiner">vs') == 19 + 20
    kurabe("report", run, "--store", "store", "--table", "differences", "-o", "d.csv")
    assert len((here / "d.csv").read_text().splitlines()) == 1 + 190 + 20


def test_an_unknown_address_gets_the_list_of_runs(here):
    run = scored(here, a="positive")
    with reports.viewer(here) as address:
        for path, said in (("/run/x", "no such page"), ("/runs/x", "There is no run")):
            with pytest.raises(HTTPError) as caught:
                urlopen(address + path)
            with caught.value as response:
                assert said in (page := response.read().decode()) and run in page


def test_each_label_of_a_chart_is_joined_to_its_own_mark_and_covers_no_other():
    spots = [Point(1, 0.5), Point(1.02, 0.5), Point(1, 0.51), Point(1.06, 0.49), Point(2, 0.9)]
    series = [Series(RowName("", arm), arm, [spot]) for arm, spot in enumerate(spots)]
    (axes,) = draw_plot(Plot("", "", "seconds", "", series)).axes
    marks = axes.transData.transform([(each.x, each.y) for each in spots]) * 72 / axes.figure.dpi
    assert len(axes.texts) == len(spots)
    for label in axes.texts:
        arm = int(label.get_text())
        assert label.arrow_patch and label.xy == (spots[arm].x, spots[arm].y)
        assert abs(marks[arm] + label.xyann - marks).max(axis=1).min() > 8
