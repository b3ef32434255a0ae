"""A case that kurabe writes fails the wrong reply and passes the expected one."""

import json
from pathlib import Path

import pytest
import yaml
from aiohttp.test_utils import TestClient, TestServer
from support.cli import kurabe, write_jsonl

from kurabe.viewer.pages import Pages
from kurabe.viewer.server import application

pytestmark = pytest.mark.usefixtures("here")


def failed_run(task, expected, reply, *options):
    write_jsonl("data.jsonl", [{"id": "a", "question": "Well?", "answer": expected}])
    write_jsonl("pred.jsonl", [{"output": reply}])
    ran = kurabe("score", "data.jsonl", "--pred", "pred.jsonl", "--task", task, *options, "--json")
    assert ran.json["arms"][0]["metrics"]["accuracy"]["value"] == 0


def passes(reply):
    write_jsonl("reply.jsonl", [{"output": reply}])
    ran = kurabe("score", "set.yaml", "--pred", "reply.jsonl", "--min-score", "1")
    assert ran.code in (0, 1), ran.err
    return ran.code == 0


def written():
    return yaml.safe_load(Path("set.yaml").read_text("utf-8"))


async def test_the_viewer_adds_a_check_that_the_wrong_label_fails():
    labels = ("--labels", "Recommended,Not Recommended")
    failed_run("classify", "Recommended", "Not Recommended", *labels)
    app = application(Pages(".kurabe", [Path("set.yaml")]))
    async with TestClient(TestServer(app, host="127.0.0.1")) as client:
        origin = {"Origin": f"http://127.0.0.1:{client.port}"}
        assert (await client.post("/runs/last/cases/0/add", headers=origin)).status == 200
    assert (passes("It is recommended."), passes("Not Recommended")) == (True, False)


@pytest.mark.parametrize(
    ("task", "expected", "reply", "labels", "also_wrong"),
    [
        ("classify", "valid", "unknown", "valid,invalid,unknown", "invalid"),
        ("classify", "可能", "不可能", "可能,不可能", "不可能です"),
        ("classify", "good", '{"label": "bad", "reason": "not good"}', "good,bad", "bad"),
        ("classify", "not ok", '{"label": "ok", "reason": "not okay?"}', "ok,not ok", "ok"),
        ("number", "5", "Answer: -5", "", "-5"),
        ("number", "12", "12 eggs less 5 leaves 7.\nAnswer: 7", "", "7"),
        ("qa", "Paris", "Paris Hilton", "", "Lyon"),
        ("qa", "Paris, Texas", "Near Paris, Texas, I think", "", "Texas"),
        ("qa", "no", "I do not know", "", "yes"),
    ],
)
def test_a_failure_is_added_with_checks_that_catch_it(task, expected, reply, labels, also_wrong):
    failed_run(task, expected, reply, *(["--labels", labels] if labels else []))
    assert "Added 1 case" in kurabe("cases", "add", "set.yaml", "--from", "last").out
    assert [passes(each) for each in (expected, reply, also_wrong)] == [True, False, False]


def test_checks_that_misjudge_either_reply_are_refused():
    failed_run("qa", "Paris", "Lyon")
    add = ("cases", "add", "set.yaml", "--case", "a")
    both = ("--must-include", "Paris", "--must-include", "Lyon")
    assert "would pass the wrong reply 'Lyon'" in kurabe(*add, *both).err
    assert "would fail the expected reply" in kurabe(*add, "--must-not-include", "paris").err
    assert not Path("set.yaml").exists()
    assert kurabe(*add, *both, "--draft").code == 0


def test_given_checks_add_to_a_cases_own():
    write_jsonl("old.jsonl", [{"id": "a", "question": "Pay?", "must_not_include": ["cash"]}])
    kurabe("score", "old.jsonl", "--pred", write_jsonl("pred.jsonl", [{"output": "In cash."}]))
    kurabe("cases", "add", "set.yaml", "--case", "a", "--must-not-include", "card")
    assert written()[0]["must_not_include"] == ["cash", "card"]


def test_a_logged_check_that_the_bad_reply_passes_makes_a_draft():
    entry = {"question": "Buy it?", "reply": "Not recommended", "must_include": ["recommended"]}
    ran = kurabe("cases", "import", "set.yaml", write_jsonl("log.jsonl", [entry]))
    assert "would pass the wrong reply" in ran.out
    assert written()[0]["draft"] is True


def imported(test):
    Path("tests.json").write_text(json.dumps({"tests": [{"vars": {"question": "Well?"}} | test]}))
    return kurabe("cases", "import", "set.yaml", "tests.json").out


@pytest.mark.parametrize(
    ("kind", "value", "right", "wrong"),
    [("not-contains", "5", "It is 7.", "It is 15."), ("contains", "a, b", "a, b", "b")],
)
def test_an_imported_assertion_is_as_strict(kind, value, right, wrong):
    imported({"assert": [{"type": kind, "value": value}]})
    assert (passes(right), passes(wrong)) == (True, False)


@pytest.mark.parametrize(
    ("test", "named"),
    [
        ({"assert": [{"type": "llm-rubric", "value": "Kind", "threshold": 0.9}]}, "threshold"),
        ({"assert": [{"type": "llm-rubric", "value": "Kind", "rubricPrompt": "x"}]}, "rubricP"),
        ({"assert": [{"type": "is-json"}]}, "code block"),
        ({"assert": [{"type": "equals", "value": "a"}], "options": {"postprocess": "x"}}, "postp"),
        ({"assert": [{"type": "assert-set", "transform": "x", "assert": []}]}, "assert-set"),
    ],
)
def test_whatever_an_import_loses_is_named(test, named):
    assert named in imported(test)


def test_no_cell_of_a_sheet_is_dropped():
    write_jsonl("tests.jsonl", [{"q": "1-1?", "__expected": 0, "__threshold": 0.5}])
    assert "threshold" in kurabe("cases", "import", "set.yaml", "tests.jsonl").out
    assert written()[0]["must_match"] == [r"(?-i:\A0\Z)"]
