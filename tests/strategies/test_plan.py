import json
import random
from itertools import pairwise

import jsonschema
import pytest
from support.agents import Scripted, attempt, environments

from kurabe.core.request import Completion
from kurabe.strategies.base import wording
from kurabe.strategies.plan import Plan
from kurabe.tasks.number import Number

KEEP = '{"keep": true, "steps": []}'
SUM = '{"action": "calculator", "input": "2 + 3"}'
DONE = '{"action": "finish", "input": "5"}'
ANSWER = '{"finished": true, "answer": "5"}'
NOT_YET = '{"finished": false, "answer": "3 is missing"}'


def steps(*texts, **members):
    return json.dumps({**members, "steps": texts})


@pytest.fixture
def run(tmp_path):
    async def run(model, expression="plan", tools=("calculator",), language="en"):
        sources, task = environments(*tools, language=language), Number(language=language)
        return await attempt(expression, model, tmp_path, sources, task=task)

    return run


def executed(tried):
    return [step.input for step in tried.steps("role") if step.name == "executor"]


@pytest.mark.parametrize("language", ["en", "ja"])
async def test_each_role_is_a_step_and_its_json_is_constrained(run, language):
    replies = [steps("Add"), KEEP, SUM, DONE, ANSWER]
    model = Scripted(*replies, schema=True)
    tried = await run(model, language=language)
    assert (tried.outcome.answer, tried.outcome.formatted) == ("5", True)
    roles = tried.trace.children
    assert [role.name for role in roles] == ["planner", "observer", "executor", "responder"]
    assert [step.output for step in tried.steps("tool", roles[2])] == ["5"]
    for reply, request in zip(replies, model.requests, strict=True):
        jsonschema.validate(json.loads(reply), request.schema)
    for earlier, later in pairwise(model.requests):
        assert later.messages[: len(earlier.messages)] == earlier.messages
        assert later.shared == len(model.requests[0].messages) - 1


async def test_a_revision_keeps_finished_results(run):
    first = '{"action": "finish", "input": "the first result"}'
    model = Scripted(steps("A", "B"), KEEP, first, steps("C", keep=False), DONE, ANSWER)
    assert executed(await run(model)) == ["A", "C"]
    assert first in [message.content for message in model.requests[-1].messages]
    assert model.requests[0].schema is None


async def test_the_observer_may_drop_the_steps_left(run):
    model = Scripted(steps("A", "B"), KEEP, DONE, steps(keep=False), ANSWER)
    tried = await run(model)
    assert (executed(tried), tried.outcome.answer) == (["A"], "5")


async def test_a_responder_that_is_not_finished_starts_another_round(run):
    model = Scripted(steps("A"), KEEP, DONE, NOT_YET, steps("B", keep=True), DONE, ANSWER)
    tried = await run(model)
    assert (executed(tried), tried.outcome.answer) == (["A", "B"], "5")


async def test_ten_rounds_at_most(run):
    def never(request):
        last = request.messages[-1].content
        return NOT_YET if "Responder" in last else steps("A") if "er:" in last else SUM

    model = Scripted(never)
    tried = await run(model)
    assert (tried.outcome.status, tried.outcome.answer) == ("unfinished", None)
    assert (len(executed(tried)), len(model.requests)) == (10, Plan().calls()[1])
    assert model.requests[-1].messages[-1].content.startswith("Observation: 5\n\nResponder")


async def test_loose_replies_are_read(run):
    plan, step = "Plan:\n1. Add them\n2. Check", "Thought: go\nAction: calculator[2+3]"
    model = Scripted(plan, "Fine.", step, DONE, f"```json\n{KEEP}\n```", DONE, "{'Answer': 5}")
    tried = await run(model)
    assert (executed(tried), tried.outcome.answer) == (["Add them", "Check"], "5")
    assert tried.outcome.formatted is False
    assert "plan was kept" in tried.trace.children[1].note


async def test_a_cut_answer_is_not_taken(run):
    model = Scripted(
        steps("A"), KEEP, DONE, Completion('{"finished": true, "answer": 12', "length")
    )
    outcome = (await run(model, "plan(rounds=1)")).outcome
    assert outcome.status == "unfinished"
    assert "token limit" in outcome.cause


async def test_a_runaway_reply_is_not_shown_to_the_next_role(run):
    runaway = Completion('{"action": "calculator", "input": "' + "14 6 " * 50, "length")
    model = Scripted(steps("A"), KEEP, runaway, DONE, ANSWER)
    assert (await run(model)).outcome.answer == "5"
    assert not any("14 6" in message.content for message in model.requests[-1].messages)


async def test_bad_json_from_any_role_never_crashes(run):
    rng = random.Random(0)
    values = [None, True, 0, "", "x", [], [None, 1, {}, ["a"], {"n": 1}], {}, {"a": {}}, "finish"]
    names = ["steps", "keep", "action", "input", "finished", "answer", "name", "arguments"]

    def junk(request):
        text = json.dumps({name: rng.choice(values) for name in rng.sample(names, 3)})
        whole = rng.choice([text, text, text, json.dumps(rng.choice(values)), "[" * 200])
        return whole[: rng.choice([None, None, rng.randrange(40)])]

    tried = await run(Scripted(junk), "vote(plan(rounds=3), n=60)")
    assert {sample.status for sample in tried.outcome.children} >= {"unfinished", "unreadable"}


async def test_without_tools_it_only_reasons(run):
    model = Scripted(steps("Add"), KEEP, DONE, ANSWER, schema=True)
    assert (await run(model, tools=())).outcome.answer == "5"
    assert model.requests[2].schema["properties"]["action"]["enum"] == ["finish"]
    assert not any("calculator" in message.content for message in model.requests[0].messages)


async def test_a_vote_samples_whole_attempts_at_half_a_degree(run):
    def reply(request):
        role = request.messages[-1].content.rpartition("\n")[2].partition(":")[0]
        return {"Planner": steps("A"), "Observer": KEEP, "Executor": DONE}.get(role, ANSWER)

    model = Scripted(reply)
    outcome = (await run(model, "vote(plan, n=5)")).outcome
    assert (outcome.answer, outcome.confidence, len(model.requests)) == ("5", 1, 20)
    assert {request.temperature for request in model.requests} == {0.5}
    assert all("Planner" in request.messages[-1].content for request in model.requests[:5])


def test_both_languages_have_the_same_wording_keys():
    english, japanese = (
        {name: set(part) for name, part in wording(x).items()} for x in ("en", "ja")
    )
    assert english == japanese
