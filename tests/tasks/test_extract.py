import json
from pathlib import Path
from random import Random

import jsonschema
import pydantic
import pytest
from support.asking import refusal, run, said, score
from support.cli import kurabe, write_jsonl
from support.server import ScriptedServer
from support.structured import figures, read, scored_set, solved

import kurabe as api
from kurabe.core.case import Case
from kurabe.tasks.extract import Extract

SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "total": {"type": "number"},
        "tags": {"type": "array", "items": {"type": "string"}},
    },
    "required": ["name"],
}
TASK = Extract(schema=SCHEMA)
MODELS = """
from pydantic import BaseModel, Field

class Line(BaseModel):
    item: str
    count: int = 1

class Order(BaseModel):
    name: str = Field(description="who ordered")
    lines: list[Line] = []
"""


def rows(*records):
    return [{"text": f"Some words {n}.", "expected": each} for n, each in enumerate(records)]


def f1(expected, answer):
    return TASK.score(answer, Case("", {}, expected)).value


@pytest.mark.parametrize(
    ("reply", "record"),
    [
        ('Here it is:\n```json\n{"name": "Ann"}\n```', {"name": "Ann"}),
        ('{"name": "007", "total": "1,200.50"}', {"name": "007", "total": 1200.5}),
        ('{"result": {"name": "Ann"}}', {"name": "Ann"}),
        ('[{"name": "Ann"}]', {"name": "Ann"}),
        (json.dumps(SCHEMA) + '\n{"name": "Ann"}', {"name": "Ann"}),
        ('{"name": "Bo"} Wait, correction: {"name": "Ann"}', {"name": "Ann"}),
        ('{"other": 1}', {"other": 1}),
        ("{}", {}),
        ('{"name": "Ann",}', None),
        ("{'name': 'Ann'}", None),
        ('{"name": "Ann"', None),
        ('{"name": "Ann" "tags": {"name": "Bo"}}', None),
        ("name: Ann", None),
        ("[" * 5000, None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_reading(reply, record):
    assert read(TASK, reply) == record


def test_after_reasoning_the_last_object_counts_unless_it_was_cut_off():
    reply = 'Perhaps {"name": "Bo"}. But she signs it.\n{"name": "Ann"}'
    assert read(TASK, reply, thinking="visible") == {"name": "Ann"}
    assert read(TASK, reply[:-8], thinking="visible", cut=True) is None
    assert read(TASK, reply[:35], thinking="visible", cut=True) is None


@pytest.mark.parametrize(
    ("expected", "answer", "value"),
    [
        ({"a": 1, "b": ["x", "y"]}, {"b": ["Y", "ｘ"], "a": 1.0}, 1),
        ({"a": 1, "b": None}, {"a": 1, "c": "", "d": []}, 1),
        ({"a": 1, "b": 2}, {"a": 2, "b": 1}, 0),
        ({"a": {"b": 1, "c": 2}}, {"a": {"b": 1, "c": 3}}, 0.5),
        ({"a": 0, "b": False}, {}, 0),
        ({"a": True}, {"a": 1}, 0),
        ({"a": "-3.5"}, {"a": "35"}, 0),
        ({"a": 10**20}, {"a": 10**20 + 1}, 0),
        ({"a": ["x"]}, {"a": ["x", "x", "x"]}, 0.5),
        ({"a": [{"n": 1, "m": 2}, {"n": 3}]}, {"a": [{"n": 3}, {"m": 2, "n": 1}]}, 1),
        (
            {"a": [{"n": 1, "m": 2}, {"n": 3, "m": 4}]},
            {"a": [{"n": 1, "m": 4}, {"n": 3, "m": 2}]},
            0,
        ),
        ({"a": [[1, 2]]}, {"a": [[2, 1]]}, 0),
        ({}, {}, 1),
        ({}, None, 0),
    ],
)
def test_pairs_of_field_and_value(expected, answer, value):
    assert f1(expected, answer) == value


def test_the_metrics_add_up_over_cases(here):
    gold = rows({"a": 1, "b": 2, "c": 3}, {"a": 1}, {"a": 2})
    ran = score(gold, ['{"a": 1, "b": 9}', {"output": {"a": 1}}, "{a: 2}"])
    found = figures(ran)
    assert [found[x] for x in ("f1", "precision", "recall", "accuracy")] == pytest.approx(
        [4 / 8, 2 / 3, 2 / 5, 1 / 3]
    )
    assert ran.json["arms"][0]["counts"]["unreadable"] == 1
    assert {row["kind"]: row["f1"] for row in ran.json["sections"]["fields"]} == pytest.approx(
        {"a": 0.8, "b": 0, "c": 0}
    )
    assert "b: expected 2, got 9" in kurabe("show", "last").out


def test_a_vote_goes_field_by_field():
    answers = [
        {"name": "Ann", "total": 1, "tags": ["a", "b"]},
        {"name": "ann", "total": 2, "tags": ["a"], "note": "x"},
        {"name": "Bo", "total": 2.0, "tags": ["b", "c"]},
    ]
    assert TASK.merge(answers, Random(0)) == ({"name": "Ann", "total": 2, "tags": ["a", "b"]}, 2)


def test_a_schema_from_the_data_has_every_field_and_no_value(here):
    gold = rows(*[{"name": f"secret{n}"} for n in range(1100)], {"name": "x", "rare": [1.5]})
    sent = run(gold, "-n", "1")[1]
    assert "rare" in sent and "number" in sent and "secret" not in sent


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"name": "Bo", "total": "much"}, "$.total"),
        ({"total": 1}, "'name' is a required property"),
        ({"name": "Bo", "nmae": 1}, "'nmae', which the schema lacks"),
        ('{"name": "Bo"', "not valid JSON"),
        ("Bo", "not a JSON object"),
    ],
)
def test_bad_gold_is_named_before_any_call(here, bad, cause):
    Path("s.json").write_text(json.dumps(SCHEMA))
    ran, sent = run(rows({"name": "Ann", "total": None}, bad), "--schema", "s.json")
    assert "line 2" in refusal(ran) and cause in said(ran) and sent == "[]"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not valid JSON"),
        ('{"name": "string"}', "no keyword of JSON Schema"),
        ('{"type": "string"}', "of an object"),
        ('{"properties": {"a": {"$ref": "other.json"}}}', "ever fetched"),
    ],
)
def test_a_bad_schema_is_named(here, text, cause):
    Path("s.json").write_text(text)
    message = refusal(run(rows({"name": "Ann"}), "--schema", "s.json")[0])
    assert "s.json" in message and cause in message


def test_a_schema_is_not_ignored_by_another_task(here):
    flags = ("--task", "qa", "--schema", "s.json")
    assert "--task extract" in refusal(score(rows("a"), "a", *flags))


def test_a_class_constrains_the_reply_without_forcing_optional_fields(here):
    Path("models.py").write_text(MODELS)
    record = {"name": "Ann", "lines": [{"item": "tea", "count": None}]}
    write_jsonl("cases.jsonl", rows({"name": "Ann", "lines": [{"item": "tea"}]}))
    reply = {"reasoning": "She says so.", "answer": record}
    with ScriptedServer(json.dumps(reply)) as server:
        flags = ("-m", "openai:m", "--base-url", server.url, "--schema", "models.py:Order")
        ran = kurabe("run", "cases.jsonl", "-s", "cot(constrained=true)", "--json", *flags)
    assert figures(ran)["accuracy"] == figures(ran)["format_rate"] == 1
    assert "who ordered" in server.requests[0]["messages"][0]["content"]
    sent = server.requests[0]["response_format"]["json_schema"]["schema"]
    jsonschema.validate(reply, sent)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({**reply, "answer": {"name": None, "lines": []}}, sent)


class Person(pydantic.BaseModel):
    name: str


@pytest.mark.parametrize("schema", [Person, SCHEMA])
def test_from_python(here, schema):
    result = api.run(rows({"name": "Ann"}), model=lambda text: {"name": "ann"}, schema=schema)
    assert result.summary.arms[0].metrics["f1"].value == 1


def test_a_schema_tells_ask_its_task(here):
    assert api.ask("Ann", model=lambda text: '{"name": "A"}', schema=Person).answer == {"name": "A"}


@pytest.mark.parametrize("language", ["en", "ja"])
def test_every_strategy_then_save_and_predict(here, language):
    gold = rows(*({"name": name} for name in "ABCD"))
    assert solved(gold, '{"name": "B"}', language) == {"name": "B"}


@pytest.mark.parametrize("value", [{"role": "assistant", "content": "Hi"}, {"a": True, "b": False}])
def test_objects_that_may_be_no_records_are_asked_about(here, value):
    assert "--task" in refusal(score(rows(value, value), "ab"))


def test_wnut_spans_as_a_list(here):
    found = scored_set("wnut17", "uh_ritual", flags=("--task", "extract"))
    assert found[0]["f1"] == pytest.approx(0.4186, abs=1e-4)
