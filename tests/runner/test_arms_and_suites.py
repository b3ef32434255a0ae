"""An experiment's `arms` and `suite`."""

import asyncio
import json
import re
from pathlib import Path

import jsonschema
import pytest
from support.cli import kurabe, label_of, reviews, truthful
from support.server import ScriptedServer, Slow, error

import kurabe as library

ROWS = [{"text": f"review #{n}", "label": label_of(n)} for n in range(6)]


@pytest.fixture
def server(here):
    Path("study").mkdir()
    for number, name in enumerate(("films", "shops", "books")):
        reviews(f"study/{name}.jsonl", 6, first=10 * number)
    Path("study/short.txt").write_text("Label: {{ text }}")
    with ScriptedServer(truthful) as server:
        yield server


def run(server, *flags, **options):
    options = {"base_url": server.url, **options}
    Path("study/experiment.yaml").write_text(json.dumps(options, indent=1))
    ran = kurabe("run", "study/experiment.yaml", *flags)
    if ran.code != 2:
        jsonschema.validate(options, kurabe("schema", "experiment").json)
    return ran


def test_only_the_arms_listed_run_and_each_keeps_its_name(server):
    arms = [
        {"name": "plain"},
        {"name": "mine", "prompt": "short.txt", "model": "openai:y"},
        {"strategy": "vote(cot, n=3)"},
    ]
    ran = run(server, "--json", data="films.jsonl", model="openai:x", arms=arms)
    assert [(a["name"], a["model"], a["strategy"]) for a in ran.json["arms"]][:2] == [
        ("plain", "openai:x", "zero"),
        ("mine", "openai:y", "zero"),
    ]
    assert "vote(cot, n=3)" in ran.json["arms"][2]["name"]
    sent = [(body["model"], body["messages"][0]["content"][:6]) for body in server.requests]
    assert (len(sent), sent.count(("y", "Label:"))) == (30, 6)
    assert kurabe("save", "last", "--arm", "mine", "-o", "arm.json").code == 0
    saved = json.loads(Path("arm.json").read_text())
    assert (saved["model"], list(saved["prompt"])) == ("openai:y", ["short.txt"])


def test_one_model_with_two_sets_of_options_is_two_arms(server):
    arms = [
        {"name": level, "model": {"name": "openai:x", "model_option": {"reasoning_effort": level}}}
        for level in ("low", "high")
    ]
    first = run(server, "--json", "--noise", "emoji", data="films.jsonl", arms=arms).json
    assert [arm["name"] for arm in first["arms"]] == ["low", "low +emoji", "high", "high +emoji"]
    assert [(each["arm"], each["clean"]) for each in first["noise"]] == [(1, 0), (3, 2)]
    efforts = [body["reasoning_effort"] for body in server.requests]
    assert (efforts.count("low"), efforts.count("high")) == (12, 12)
    kurabe("save", "last", "--arm", "high", "-o", "arm.json")
    assert "high" in json.dumps(json.loads(Path("arm.json").read_text())["options"])


def test_a_gate_compares_each_named_arm_with_its_namesake(server):
    def arms(*levels):
        options = ({"reasoning_effort": level} for level in levels)
        return [
            {"name": each["reasoning_effort"], "model": {"name": "openai:x", "model_option": each}}
            for each in options
        ]

    server.script = lambda body: (
        truthful(body) if body["reasoning_effort"] == "high" else "negative"
    )
    run(server, "-o", "rows.jsonl", data="films.jsonl", arms=arms("low", "high"))
    again = run(server, "--baseline", "rows.jsonl", data="films.jsonl", arms=arms("high", "low"))
    assert again.code == 0, again.out


def test_arms_take_objects(here):
    arms = [{"name": n, "model": lambda text, n=n: n} for n in ("positive", "negative")]
    result = library.run(ROWS[:3], arms=arms)
    assert {arm.name: round(arm.metrics["accuracy"].value, 2) for arm in result.summary.arms} == {
        "positive": 0.33,
        "negative": 0.67,
    }


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"models": ["openai:x", "openai:y"], "arms": [{"name": "a"}]}, "one model, and 2 are"),
        ({"arms": [{"name": "a"}]}, "entry 1 of `arms` needs one model"),
        ({"model": "openai:x", "arms": [{"model": "openai:y"}]}, "uses the model openai:x"),
        ({"model": "openai:x", "arms": [{"name": "a"}, {"name": "a"}]}, "called 'a' too"),
        ({"model": "openai:x", "arms": [{"name": "a"}, {"name": "b"}]}, "in the same way"),
        ({"model": "openai:x", "arms": [{"stratgy": "cot"}]}, "entry 1 of `arms`.*Did you mean"),
        ({"model": "openai:x", "arms": [{"strategy": "vote(cot, n=[3,5])"}]}, "sweeps"),
        ({"model": "openai:x", "arms": ["zero"]}, "list of mappings"),
        ({"model": "openai:x", "suite": [{"data": "shops.jsonl"}]}, "needs a `name`"),
        ({"model": "openai:x", "suite": [{"name": "a", "max_calls": 1}]}, "whole suite"),
        ({"model": "openai:x", "suite": [{"name": "a"}, {"name": "b"}]}, "the same run"),
        ({"model": "openai:x", "suite": [{"name": "a"}, {"name": "b", "data": "no.csv"}]}, "'b'"),
        ({"model": "openai:x", "suite": [{"name": "a", "limit": 0}]}, "'a'.*limit"),
        ({"model": "openai:x", "out": "r.csv", "suite": [{"name": "a"}, {"name": "b"}]}, "share"),
    ],
)
def test_a_mistake_is_refused_before_any_call(server, options, said):
    ran = run(server, data="films.jsonl", **options)
    assert (ran.code, server.requests) == (2, [])
    assert re.search(said, ran.err), ran.err


SUITE = [
    {"name": "Films", "data": "films.jsonl"},
    {"name": "Shops", "data": "shops.jsonl", "strategies": ["zero", "cot"]},
    {"name": "Books", "data": "books.jsonl", "limit": 4},
]


def test_a_suite_makes_a_run_of_each_entry_under_one_budget(server):
    options = {"model": "openai:x", "strategy": "zero", "suite": SUITE}
    assert [
        each["calls"][1] for each in run(server, "--dry-run", "--json", **options).json["runs"]
    ] == [6, 12, 4]
    assert (run(server, "--max-calls", 9, **options).code, len(server.requests)) == (3, 9)
    ran = run(server, "--json", **options)
    assert (ran.code, len(server.requests)) == (0, 22)
    assert [(each["name"], each["cases"], len(each["arms"])) for each in ran.json["runs"]] == [
        *(("Films", 6, 1), ("Shops", 6, 2), ("Books", 4, 1))
    ]
    assert len(kurabe("runs", "--json").json) == 3
    assert [each["cases"] for each in run(server, "-n", 2, "--json", **options).json["runs"]] == [
        2
    ] * 3


def test_a_suite_shares_its_concurrency_and_its_calls(server):
    suite = [
        {"name": name, "data": "films.jsonl", "strategies": ["zero", name]}
        for name in ("cot", "zero")
    ]
    server.script = lambda body: Slow(0.02, truthful(body))
    assert run(server, "--concurrency", 3, model="openai:x", suite=suite).code == 0
    assert (len(server.requests), server.peak) == (12, 3)


def test_one_failed_gate_or_service_decides_a_suites_exit_code(server):
    options = {"model": "openai:x", "strategy": "zero", "suite": SUITE}
    server.script = lambda body: "negative" if "#21" in str(body) else truthful(body)
    assert run(server, "--min-score", 1, "-n", 6, **options).code == 1
    server.script = error(401, "Incorrect API key", code="invalid_api_key")
    ran = run(server, "--fresh", **options)
    assert (ran.code, ran.err.count("kurabe:")) == (2, 1)


def test_a_suite_loads_each_model_once(here):
    loads = []

    class Heavy(library.Model):
        holds_weights = True

        async def open(self):
            loads.append(self.name)

        async def complete(self, request):
            await asyncio.sleep(0.001)
            return library.Completion("positive")

    suite = [{"name": f"set {size}", "data": ROWS[:size]} for size in (2, 4, 6)]
    results = library.run_suite(suite, models=[Heavy("a"), Heavy("b")], strategy="zero")
    assert ([result.summary.cases for result in results], loads) == ([2, 4, 6], ["a", "b"])


def test_an_entrys_arms_and_strategies_each_override_the_other(server):
    suite = [{"name": "a", "arms": [{"name": "mine", "strategy": "cot"}]}, {"name": "b"}]
    runs = run(server, "--json", data="films.jsonl", model="openai:x", strategy="zero", suite=suite)
    assert [each["arms"][0]["strategy"] for each in runs.json["runs"]] == ["cot", "zero"]
    suite = [{"name": "a", "strategies": ["zero"]}, {"name": "b"}]
    arms = [{"name": "mine", "strategy": "cot"}]
    runs = run(server, "--json", data="films.jsonl", model="openai:x", arms=arms, suite=suite)
    assert [each["arms"][0]["name"] for each in runs.json["runs"]] == ["zero", "mine"]
