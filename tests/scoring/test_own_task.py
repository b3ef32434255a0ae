"""The example of a task with its own format, scorer and metric; plugins of the last two."""

from pathlib import Path

import pytest
from aiohttp.test_utils import TestClient, TestServer
from support.cli import kurabe, write_jsonl

from kurabe.viewer.pages import Pages
from kurabe.viewer.server import application

EXAMPLE = Path(__file__).parents[2] / "examples/extending/cities.py"
APPS = """
def careful(text): return f"[{', '.join(text.split()[1::2])}]"
def hasty(text): return f"[{text.split()[1]}]" if "7" not in text else "No idea."
"""
MODELS = ("-m", "python:apps.py:hasty", "-m", "python:apps.py:careful", "-s", "zero")
PLUGIN = """
import kurabe
class Several(kurabe.Scorer):
    name = "several"
    async def __call__(self, answer, case, context): return kurabe.Score(len(answer or ()) > 1)
class Recall(kurabe.Metric):
    name = "city_recall"
    def value(self, totals): return VALUE
"""


@pytest.fixture(autouse=True)
def _files(here):
    Path("apps.py").write_text(APPS)
    rows = [{"text": f"From A{n} to B{n}", "answer": [f"A{n}", f"B{n}"]} for n in range(100)]
    write_jsonl("trips.jsonl", rows)


def run(*options):
    common = ("--plugin", EXAMPLE, "--task", "cities", "--store", "store")
    return kurabe("run", "trips.jsonl", *common, *MODELS, *options)


def test_the_example_is_short_and_its_data_reads():
    assert len(EXAMPLE.read_text().splitlines()) < 60
    data = EXAMPLE.with_suffix(".jsonl")
    ran = kurabe("run", data, "--plugin", EXAMPLE, "--task", "cities", *MODELS, "--json")
    assert ran.json["cases"] == 6


def test_its_metric_gets_an_interval_and_a_paired_test():
    summary = run("--metric", "city_f1", "--json").json
    assert summary["metric_names"] == ["city_f1", "overlap"]
    hasty = summary["arms"][0]["metrics"]["city_f1"]
    assert hasty["value"] == pytest.approx(2 * 81 / (81 + 200))  # 19 cases hold a 7.
    assert 0.45 < hasty["low"] < hasty["value"] < hasty["high"] < 0.7
    (pair,) = summary["comparisons"]
    assert pair["difference"] == pytest.approx(1 - hasty["value"])
    assert (pair["verdict"], summary["winner"]) == ("better", 1) and pair["low"] > 0.3


def test_it_races_on_its_scorers_mean():
    summary = run("--race", "--json").json
    assert (summary["metric"], summary["winner"]) == ("overlap", 1)
    assert summary["arms"][0]["eliminated"] and summary["arms"][0]["cases"] < 100
    refused = run("--race", "--metric", "city_f1")
    assert refused.code == 2 and "overlap" in refused.err


async def test_the_terminal_and_the_viewer_use_its_names():
    text = run().out
    async with TestClient(
        TestServer(application(Pages(Path("store"), [])), host="127.0.0.1")
    ) as client:
        page = await (await client.get("/runs/last")).text()
    for shown in (text, page):
        assert "overlap" in shown and "city_f1" in shown and "57.7" in shown
    assert "accuracy" not in text


def test_a_plugins_scorer_and_metric_are_chosen_by_name():
    Path("own.py").write_text(PLUGIN.replace("VALUE", 'totals["right"] / totals["wanted"]'))
    options = ("--plugin", "own.py", "--check", "several", "--metric", "city_recall", "--json")
    metrics = run(*options).json["arms"][0]["metrics"]
    values = {name: round(each["value"], 3) for name, each in metrics.items()}
    assert next(iter(values)) == "city_recall"
    assert values == {
        "city_recall": 0.405,
        "mean_score": 0,
        "overlap": 0.405,
        "city_f1": 0.577,
        "several": 0,
    }


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ('100 * totals["right"] / totals["wanted"]', "came to 40.5"),
        ('totals["rihgt"]', "Did you mean 'right'"),
        ('0.5 if totals["right"] else 0', "NumPy array"),
    ],
)
def test_a_bad_metric_gets_one_message(value, cause):
    Path("own.py").write_text(PLUGIN.replace("VALUE", value))
    ran = run("--plugin", "own.py", "--metric", "city_recall")
    assert ran.code == 2 and cause in " ".join(ran.err.split())
