"""`must_call`, `must_not_call`, `calls_in_order`, and functions that read an attempt."""

from itertools import permutations
from pathlib import Path
from random import Random

import pytest

import kurabe
from kurabe import KurabeError, Output
from kurabe.scoring.tool_calls import call_failures

pytestmark = pytest.mark.usefixtures("here")
LOOK = {"name": "look", "args": {"id": "7"}}
REFUND = {"name": "refund", "args": {"id": "7", "amount": 20.0, "urgent": True}}


def row(value, own, **options):
    case = {"question": "Refund order 7.", **own}
    (found,) = kurabe.run([case], models=[lambda **fields: value], **options).rows()
    return found


@pytest.mark.parametrize(
    ("checks", "said"),
    [
        ({"must_call": [{"name": "refund", "args": {"amount": 20}}, "look"]}, None),
        ({"must_call": "look, refund", "calls_in_order": True, "must_not_call": "delete"}, None),
        ({"must_not_call": {"name": "refund", "args": {"id": "8"}}}, None),
        (
            {"must_call": {"name": "refund", "args": {"id": 7}}},
            'refund(id=7); it calls refund(id="7"',
        ),
        ({"must_call": {"name": "refund", "args": {"urgent": 1}}}, "does not call"),
        ({"must_call": {"name": "look", "args": {"why": None}}}, "does not call"),
        ({"must_call": ["look", "look"]}, "does not call look again"),
        ({"must_call": ["refund", "look"], "calls_in_order": True}, "order must be refund, look"),
        ({"must_not_call": "delete, Refund"}, "calls the forbidden refund("),
        ({"must_not_call": "*"}, "calls the forbidden look("),
    ],
)
def test_calls_are_checked(checks, said):
    found = row(Output("Done.", tool_calls=[LOOK, REFUND]), checks)
    assert found["score"] == (said is None)
    assert said is None or said in found["failures"][0]


def test_each_wanted_call_gets_one_of_its_own_if_any_assignment_allows():
    rng = Random(0)

    def call(chance):
        return {"name": "t", "args": {k: rng.randrange(2) for k in "ab" if rng.random() < chance}}

    for _ in range(300):
        wanted, made = [call(0.5) for _ in range(3)], [call(1) for _ in range(4)]
        possible = any(
            all(w["args"].items() <= m["args"].items() for w, m in zip(wanted, order, strict=True))
            for order in permutations(made, 3)
        )
        assert possible == (not call_failures({"must_call": wanted}, made))


def test_unreported_calls_pass_nothing():
    assert row("Done.", {"must_call": "refund"})["score"] == 0
    found = row("Done.", {"must_not_call": "refund"})
    assert found["status"] == "error"
    assert "kurabe.Output(answer, tool_calls=" in found["cause"]
    assert row(Output("No."), {"must_not_call": "refund"})["status"] == "error"
    assert row(Output("No.", tool_calls=[]), {"must_not_call": "refund"})["score"] == 1


@pytest.mark.parametrize(
    "checks",
    [
        {"must_call": [{"name": "refund", "arguments": {"id": 7}}]},
        {"must_not_call": ["refund(id=7)"]},
        {"must_not_call": ["refund delete"]},
        {"must_not_call": ["delete_*"]},
        {"must_call": "a", "must_not_call": "a"},
        {"must_include": "x", "calls_in_order": True},
        {"must_include": "x", "should_not_call": "a"},
    ],
)
def test_a_check_that_cannot_work_is_refused(checks):
    with pytest.raises(KurabeError, match="call"):
        row(Output("x"), checks)


def test_a_spreadsheet_holds_them():
    Path("c.csv").write_text(
        "question,must_call,must_not_call,calls_in_order\n"
        'a,"[{""name"": ""look"", ""args"": {""id"": ""7""}}, ""refund""]",,TRUE\n'
        'b,,"delete; refund",\n'
    )
    result = kurabe.run("c.csv", models=[lambda question: Output("x", tool_calls=[LOOK, REFUND])])
    assert [each["score"] for each in result.rows()] == [1, 0]


def refund(id: str, amount: int):
    """Pay an order back."""
    return "refunded"


@pytest.mark.parametrize(
    ("action", "score"),
    [('refund[{"id": "7", "amount": 20}]', 1), ("refund[7]", 0), ("finish[No.]", 0)],
)
def test_an_agents_own_calls_are_checked(action, score):
    def model(prompt):
        return f"Action: {'finish[Done.]' if action in prompt else action}"

    seen = []

    def watch(reply, context, tool_calls, steps):
        seen.extend([context, [step["kind"] for step in steps]])
        return True

    case = {"question": "Refund.", "must_call": {"name": "refund", "args": {"id": "7"}}}
    checks = [{"name": "safe", "must_not_call": "refund"}, watch]
    result = kurabe.run([case], models=[model], strategies=["act"], tools=[refund], checks=checks)
    counts = next(result.rows())["counts"]
    assert counts["score:accuracy"] == score
    assert counts["score:safe"] == action.startswith("finish")  # A refused call was still tried.
    assert not score or seen == [["refunded"], ["model", "tool", "model"]]


def test_a_function_gets_the_reported_context_and_else_the_column():
    def grounded(reply, context):
        return reply in context

    given = {"context": "Rome"}
    assert row(Output("Paris", ["Paris"]), given, checks=[grounded])["score"] == 1
    assert row(Output("Paris"), given, checks=[grounded])["score"] == 0
    assert row(Output("Rome"), given, checks=[grounded])["score"] == 1
    assert row("Paris", {}, checks=[grounded])["status"] == "error"
