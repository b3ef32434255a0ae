"""No check passes, and no score is shown, without evidence."""

import json
from pathlib import Path

import pytest
from support.cli import kurabe, read_jsonl, start, write_jsonl

pytestmark = pytest.mark.usefixtures("here")

JUDGE = """
import json
def judge(messages):
    with open("judged.jsonl", "a") as log:
        print(json.dumps(messages), file=log)
    given = json.loads(messages[-1]["content"])
    return {"pass": given.get("reference", "") in given["reply"]}
"""
RUN = ("run", "cases.jsonl", "-m", "python:app.py:app", "--task", "checks", "-o", "rows.jsonl")


def prepare(returns, **case):
    Path("app.py").write_text(f"def app(question): return {returns!r}")
    write_jsonl("cases.jsonl", [{"question": "Capital of France?", **case}])


def row_of(returns, *options, **case):
    prepare(returns, **case)
    ran = kurabe(*RUN, *options)
    assert Path("rows.jsonl").exists(), ran.err
    return read_jsonl("rows.jsonl")[0]


@pytest.mark.parametrize(
    ("reply", "expected", "checks", "score"),
    [
        ("Rome.", "Paris", {"max_chars": 99}, 0),
        ("It is Paris.", "Paris", {"max_chars": 99}, 1),
        ("It is Rome.", "Paris", {"must_include": ["it is"]}, 0),
        ("I don't know.", "no", {}, 0),
        ("Not Recommended", "Recommended", {}, 0),
        ("Incorrect.", "correct", {}, 0),
        ("No, two metres.", "no", {}, 1),
        ("Two metres.", "metre", {}, 1),
        ('{"b": 2, "a": 1}', '{"a":1,"b":2}', {"json_schema": {"type": "object"}}, 1),
        ('{"b": 2, "a": 7}', '{"a":1,"b":2}', {"json_schema": {"type": "object"}}, 0),
    ],
)
def test_expected_counts(reply, expected, checks, score):
    assert row_of(reply, expected=expected, **checks)["score"] == score


@pytest.mark.parametrize(("parameters", "score"), [("reply", 0), ("reply, expected", 1)])
def test_a_function_stands_in_for_expected_only_if_it_is_given_it(parameters, score):
    Path("own.py").write_text(f"def check({parameters}): return True")
    assert row_of("Lutetia", expected="Paris", function="own.py:check")["score"] == score


def test_the_judge_is_given_expected_as_the_reference():
    Path("judge.py").write_text(JUDGE)
    row = row_of("Rome", "--judge", "python:judge.py:judge", expected="Paris", rubric="Polite")
    assert row["score"] == 0 and "rubric" in row["failures"][0] and len(row["failures"]) == 1
    ((system, user),) = read_jsonl("judged.jsonl")
    assert "reference" in system["content"]
    assert json.loads(user["content"])["reference"] == "Paris"


def test_the_run_says_how_expected_is_used():
    prepare("Paris", expected="Paris", max_chars=99)
    assert "the reply must include it" in " ".join(kurabe(*RUN).err.split())


@pytest.mark.parametrize(
    "returns",
    [
        {"answer": "Rome", "context": "Paris is the capital."},
        {"Response": "Rome", "evidence": [{"text": "Paris"}]},
        {"query": "Paris?", "result": "Rome", "source_documents": ["Paris"]},
        {"output": {"text": "Rome", "sources": ["Paris"]}},
        {"data": {"answer": "Rome", "hits": "Paris"}},
        {"answer": "Rome", "paris": 0.2},
        {"answer": None, "context": "Paris"},
        {"paris": "Rome"},
        json.dumps({"answer": "Rome", "context": "Paris"}),
    ],
)
@pytest.mark.parametrize(
    "check", [{"must_include": ["Paris"]}, {"must_match": "par.s"}, {"expected": "Paris"}]
)
def test_keys_and_side_fields_satisfy_no_check(returns, check):
    assert row_of(returns, **check)["score"] == 0


@pytest.mark.parametrize(("pattern", "score"), [(r"\[\d+\]", 0), (r"^\{", 1), (r"\{.*\}", 1)])
def test_only_a_pattern_about_the_json_sees_all_of_it(pattern, score):
    assert (
        row_of({"answer": "Rome", "context": "[1] Paris"}, must_match=[pattern])["score"] == score
    )


def test_side_fields_break_no_check_and_the_schema_and_functions_see_them():
    Path("own.py").write_text("def cites(reply): return 'Rome' in reply")
    row = row_of(
        {"answer": "It is\nParis.", "context": "Rome is in Italy, a long way away."},
        must_include_all=["is Paris", '"context":'],
        must_not_include=["Rome"],
        max_chars=15,
        json_schema={"required": ["context"]},
        function="own.py:cites",
    )
    assert (row["score"], row["failures"]) == (1, [])


@pytest.mark.parametrize("returns", [{"a": "Rome", "b": "Paris"}, ("Rome", ["Paris"])])
def test_an_unclear_answer_is_an_error(returns):
    row = row_of(returns, must_include=["Paris"])
    assert row["status"] == "error" and 'under the key "answer"' in row["cause"]


@pytest.mark.parametrize(
    ("returns", "checks"),
    [
        ('{"city": "Paris", "land": "France"}', {}),
        ({"city": "Paris", "land": "France"}, {"json_schema": {"type": "object"}}),
        ({"city": "Paris"}, {}),
    ],
)
def test_json_that_is_all_answer_is_searched_whole(returns, checks):
    assert row_of(returns, must_include=["Paris"], **checks)["score"] == 1


@pytest.mark.parametrize(
    ("score", "cause"),
    [
        ("kurabe.Score(41.2)", "41.2"),
        ("kurabe.Score(-1)", "from 0 to 1"),
        ("kurabe.Score(float('nan'))", "nan"),
        ("0.5", "not a kurabe.Score"),
        ("kurabe.Score(1, {'n': float('inf')})", "finite"),
        ("1 / 0", "ZeroDivisionError"),
    ],
)
def test_a_plugins_bad_score_is_an_error(score, cause):
    Path("plugin.py").write_text(
        "import kurabe\n"
        "class Own(kurabe.Task, frozen=True):\n"
        "    name = 'own'\n"
        "    def instruction(self): return 'Answer.'\n"
        "    def read(self, reply): return kurabe.Reading(reply.text)\n"
        f"    def score(self, answer, case): return {score}\n"
    )
    row = row_of("Paris", "--plugin", "plugin.py", "--task", "own", answer="Paris")
    assert (row["status"], row["score"]) == ("error", None) and cause in row["cause"]


SLOW = {"patternProperties": {"^(a|aa)+$": {}}}
DOUBLING = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)}


@pytest.mark.parametrize(
    "schema",
    [
        SLOW,
        {"additionalProperties": False, **SLOW},
        {"unevaluatedProperties": False, "allOf": [SLOW]},
        {
            "propertyNames": {
                "$schema": "http://json-schema.org/draft-07/schema#",
                "pattern": "^(a|aa)+$",
            }
        },
        {"$ref": "#/$defs/d0", "$defs": DOUBLING | {"d40": {"type": "object"}}},
    ],
)
def test_a_schema_check_that_blows_up_is_an_error(schema):
    prepare({"a" * 70 + "!": 1}, json_schema=schema)
    with start(*RUN) as process:
        try:
            process.communicate(timeout=60)
        finally:
            process.kill()
    assert read_jsonl("rows.jsonl")[0]["status"] == "error"


@pytest.mark.parametrize(
    ("checks", "cause"),
    [
        ({"must_match": "Paris|"}, "matches every reply"),
        ({"must_match": "^(Paris)?"}, "matches every reply"),
        ({"must_not_match": "/rome/i"}, "slashes"),
        ({"min_chars": 50, "max_chars": 10}, "no reply can pass"),
        ({"json_schema": {"name": "string", "age": "integer"}}, "any JSON would pass"),
        ({"json_schema": {"type": "object", "requried": ["a"]}}, "Did you mean 'required'"),
        ({"json_schema": {"items": {"max_length": 3}}}, "Did you mean 'maxLength'"),
        ({"function": "own.py:check"}, "takes 'document'"),
    ],
)
def test_a_check_that_cannot_work_is_refused(checks, cause):
    Path("own.py").write_text("def check(reply, document): return True")
    prepare("Paris", **checks)
    ran = kurabe(*RUN)
    assert ran.code == 2 and cause in " ".join(ran.err.split())
