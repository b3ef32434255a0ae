"""`kurabe.Output`: context, tool calls and usage beside the answer."""

import pytest

import kurabe
from kurabe import Output, Usage

pytestmark = pytest.mark.usefixtures("here")
CASE = {"id": "a", "question": "Where is the Louvre?", "must_include": "Paris"}


class Spy(kurabe.Scorer):
    name, identity = "spy", None

    def __init__(self):
        self.seen = []

    async def __call__(self, answer, case, context):
        self.seen.append(context)
        return kurabe.Score(1)


def run(value, case=CASE, **options):
    return kurabe.run([case], models=[lambda **fields: value], **options)


def test_scorers_get_what_was_reported_and_text_checks_only_the_answer():
    spy = Spy()
    output = Output("No idea.", ["It is in Paris."], [{"name": "find"}], Usage(10, 5))
    result = run(output, checks=[spy])
    (row,) = result.rows()
    assert (row["score"], row["output"]) == (0, "No idea.")
    (seen,) = spy.seen
    assert seen.context == ("It is in Paris.",)
    assert seen.tool_calls == ({"name": "find", "args": {}},)
    assert [step["kind"] for step in seen.steps] == ["tool", "model"]
    kurabe.score(result.id, checks=[again := Spy()])
    assert again.seen == spy.seen


@pytest.mark.parametrize(
    "call",
    [
        {"name": "refund", "args": {"id": 7}},
        {"id": "c", "type": "function", "function": {"name": "refund", "arguments": '{"id": 7}'}},
        {"type": "tool_use", "name": "refund", "input": {"id": 7}},
    ],
)
def test_the_usual_forms_of_a_call_are_read(call):
    run(Output("Paris", tool_calls=iter([call])), checks=[spy := Spy()])
    assert spy.seen[0].tool_calls == ({"name": "refund", "args": {"id": 7}},)


@pytest.mark.parametrize(
    ("parts", "said"),
    [
        ({"tool_calls": [{"args": {}}]}, 'no "name"'),
        ({"tool_calls": [{"name": "a", "args": "{broken"}]}, "not a JSON object"),
        ({"context": [object()]}, "context is not text or JSON data"),
        ({"context": 3}, "context must be a list"),
        ({"usage": 15}, "usage must give"),
    ],
)
def test_an_unreadable_part_is_an_error(parts, said):
    (row,) = run(Output("Paris", **parts)).rows()
    assert row["status"] == "error"
    assert said in row["cause"]
