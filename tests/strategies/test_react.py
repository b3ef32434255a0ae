from itertools import pairwise
from pathlib import Path

import pytest
from support.agents import Scripted, attempt, environments
from support.server import ScriptedServer, Status, chat

from kurabe.core.case import Case
from kurabe.core.errors import KurabeError
from kurabe.core.request import Completion, ToolCall
from kurabe.models.base import ModelSettings, PromptTooLong
from kurabe.models.registry import build_model
from kurabe.strategies.expression import parse_strategies
from kurabe.tasks.classify import Classify
from kurabe.tasks.number import Number

PAGES = Path(__file__).parents[2] / "examples" / "react" / "pages.jsonl"
SUM = "Thought: Add.\nAction: calculator[2 + 3]"
FINISH = "Thought: That is it.\nAction: finish[5]"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("KURABE_CACHE", str(tmp_path))

    async def run(expression, model, sources=None, task=None):
        sources = sources or environments("calculator")
        return await attempt(expression, model, tmp_path, sources, task=task or Number())

    return run


def calling(*arguments, name="calculator", **fields):
    calls = tuple(ToolCall(f"c{n}", name, each) for n, each in enumerate(arguments))
    return Completion("", tool_calls=calls, **fields)


def everything(request):
    return "\n".join(message.content for message in request.messages)


async def test_the_real_observation_replaces_an_invented_one(run):
    model = Scripted(f"{SUM}\nObservation: 6666\nFinal Answer: 6666", FINISH)
    tried = await run("react", model)
    outcome = tried.outcome
    assert (outcome.answer, outcome.reason, outcome.formatted) == ("5", "That is it.", True)
    assert [message.content for message in model.requests[1].messages[-2:]] == [
        SUM,
        "Observation: 5",
    ]
    assert [step.kind for step in tried.trace.children] == ["model", "tool", "model"]


async def test_the_prompt_only_grows_and_its_shared_part_has_no_case(run):
    model = Scripted(SUM, "???", SUM, FINISH)
    await run("react", model)
    for earlier, later in pairwise(model.requests):
        assert later.messages[: len(earlier.messages)] == earlier.messages
    first = model.requests[0]
    assert {request.shared for request in model.requests} == {len(first.messages) - 1}
    assert ["What is it?" in m.content for m in first.messages].index(True) == first.shared


@pytest.mark.parametrize("reply", [SUM, "I wonder.", "", "Action: abacus[1]", calling("{")])
async def test_the_limit_gives_unfinished_after_exactly_that_many_calls(run, reply):
    model = Scripted(reply, tools=True)
    outcome = (await run("react(steps=3)", model)).outcome
    assert (outcome.status, outcome.answer, len(model.requests)) == ("unfinished", None, 3)
    assert all(message.content for message in model.requests[-1].messages)


async def test_mistakes_come_back_as_observations(run):
    model = Scripted("Hm.", "Action: abacus[1]", "Action: calculator[1/0]", "calculator[]", FINISH)
    outcome = (await run("react", model)).outcome
    assert (outcome.answer, outcome.formatted) == ("5", False)
    complaints = ["not a complete step", "one of: calculator", "division by zero", "needs an input"]
    assert all(wanted in told for wanted, told in zip(complaints, model.told, strict=True))


async def test_cut_replies_are_named_as_the_cause(run):
    model = Scripted(Completion("Final Answer: 12", "length"))
    outcome = (await run("react(steps=2)", model)).outcome
    assert outcome.status == "unfinished"
    assert "2 replies hit the token limit" in outcome.cause


async def test_an_unreadable_answer_is_not_asked_for_again(run):
    model = Scripted("Action: finish[who knows]")
    assert (await run("react", model)).outcome.status == "unreadable"
    assert len(model.requests) == 1


async def test_a_refusal_and_a_full_window_end_the_attempt(run):
    def overflow(request):
        raise PromptTooLong("too long")

    assert (await run("react", Scripted(SUM, overflow))).outcome.status == "truncated"
    assert (await run("act", Scripted(Completion("", "refusal")))).outcome.status == "unreadable"


async def test_a_long_observation_is_cut_and_says_so(run):
    model = Scripted("Action: calculator[10**30]", FINISH)
    tried = await run("react(observation_chars=4)", model)
    assert model.told == ["Observation: 1000… (27 more characters)"]
    assert tried.steps("tool")[0].output == str(10**30)


async def test_the_task_states_the_problem_and_reads_the_answer(run):
    model, task = Scripted("Final Answer: Refutes."), Classify(labels=("SUPPORTS", "REFUTES"))
    assert (await run("react", model, environments(corpus=PAGES), task)).outcome.answer == "REFUTES"
    assert task.instruction() in model.requests[0].messages[-1].content


async def test_an_example_with_labels_is_shown_only_where_answers_are_listed(run):
    for task, shown in ((Classify(labels=("a", "b")), True), (Number(), False)):
        model = Scripted(FINISH)
        await run("act", model, environments(corpus=PAGES), task)
        assert "Action: lookup[" in everything(model.requests[0])
        assert ("label" in everything(model.requests[0]).partition("search[Ines")[2]) == shown


async def test_act_has_no_thoughts_and_a_monologue_only_subgoals(run):
    act, monologue = Scripted(SUM, FINISH), Scripted(FINISH)
    await run("act", act)
    await run("react(thoughts=monologue)", monologue)
    assert "Thought" not in everything(act.requests[-1])
    shown = [m.content for m in monologue.requests[0].messages if m.role == "assistant"]
    assert shown and all("subgoal" in turn.lower().partition("\n")[0] for turn in shown)


@pytest.mark.parametrize("language", ["en", "ja"])
async def test_built_in_examples_use_only_the_tools_at_hand(run, language):
    model = Scripted(FINISH)
    await run("react", model, environments("search", corpus=PAGES), Number(language=language))
    prompt = everything(model.requests[0])
    assert "Action: search[" in prompt
    assert "lookup" not in prompt and "calculator" not in prompt
    assert ("一手ずつ" in prompt) == (language == "ja")


async def test_worked_examples_from_a_file(run, tmp_path):
    file = tmp_path / "worked.txt"
    episode = "Question: {0}?\nThought 1: Add.\nAction 1: calculator[{0}]\nObservation 1: 2\n"
    text = "\n".join(f"{episode.format(s)}Action 2: Finish[2]\n" for s in ("1+1", "0+2"))
    file.write_text(text, encoding="utf-8-sig", newline="\r\n")
    model = Scripted(FINISH)
    await run(f"react(worked='{file}')", model)
    turns = ["Question: 0+2?", "Thought: Add.\nAction: calculator[0+2]", "Observation: 2"]
    assert [m.content for m in model.requests[0].messages[5:-1]] == [*turns, "Action: Finish[2]"]
    assert parse_strategies(f"act(worked='{file}')")[0].files() == (str(file),)
    await run("react(worked=none)", model)
    assert len(model.requests[1].messages) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "no such file"),
        ("", "is empty"),
        ("Q\nAction: finish[1]\n---\nOnly a question", "worked.txt: example 2 needs"),
        ("Q\nAction: search[a", "not a whole action"),
    ],
)
async def test_a_bad_file_of_examples_is_refused(run, tmp_path, text, message):
    if text is not None:
        (tmp_path / "worked.txt").write_text(text)
    with pytest.raises(KurabeError, match=message):
        await run(f"react(worked='{tmp_path / 'worked.txt'}')", Scripted())


async def test_without_tools_it_is_refused_with_what_to_do(tmp_path):
    with pytest.raises(KurabeError, match="--tool calculator"):
        await attempt("vote(react)", Scripted(), tmp_path)


async def test_native_calls_are_replayed_whole_and_each_is_answered(run):
    first = calling('{"expression": "2+3"}', '{"expr": 7}', native={"signature": "s"})
    model = Scripted(first, "It is 5.", tools=True)
    assert (await run("react", model)).outcome.answer == "5"
    assert [tool.name for tool in model.requests[0].tools] == ["calculator"]
    said, *results = model.requests[1].messages[2:]
    assert (said.tool_calls, said.native) == (first.tool_calls, first.native)
    assert [(m.role, m.tool_call_id, m.content) for m in results] == [
        ("tool", "c0", "5"),
        ("tool", "c1", "7"),
    ]


async def test_text_steps_and_native_calls_mix(run):
    model = Scripted(SUM, calling('{"answer": 5}', name="finish"), tools=True)
    assert (await run("react", model)).outcome.answer == "5"
    assert model.told == ["Observation: 5"]


async def test_native_calls_can_be_turned_off(run):
    model = Scripted(FINISH, tools=True)
    await run("react(native=false)", model)
    assert model.requests[0].tools == ()


async def test_broken_arguments_never_reach_the_server_again(run):
    def script(body):
        if any(message.get("tool_calls") for message in body["messages"]):
            return Status(500)
        if "not a JSON object" in body["messages"][-1]["content"]:
            return FINISH
        function = {"name": "calculator", "arguments": "{"}
        return chat(None, finish="length", tool_calls=[{"id": "a", "function": function}])

    with ScriptedServer(script) as server:
        model = build_model("openai:m", ModelSettings(base_urls=(server.url,)))
        assert (await run("react", model)).outcome.answer == "5"
    _, again = server.requests
    assert not any(message.get("tool_calls") for message in again["messages"])


async def test_both_hybrids(run):
    def reply(request):
        return SUM if "Action" in request.messages[0].content else f"Answer: {request.seed}"

    first = (await run("fallback(react(steps=2), vote(cot, n=3))", Scripted(reply))).outcome
    assert [part.status for part in first.children] == ["unfinished", "answered"]
    second = await run("fallback(vote(cot, n=3), act, below=0.5)", Scripted(FINISH))
    assert (second.outcome.answer, second.outcome.children[0].confidence) == ("5", 1 / 3)


async def test_a_world_can_serve_an_ordinary_task(run, tmp_path):
    (file := tmp_path / "box.py").write_text(
        "from kurabe.environments.base import Environment\n"
        "class Box(Environment):\n"
        "    def step(self, action): return self.case.checks['inside'], True, 0\n"
    )
    model, case = (
        Scripted("Action: open", "Action: open", FINISH),
        Case("1", {}, checks={"inside": 5}),
    )
    sources = environments(env=f"{file}:Box")
    tried = await attempt("react", model, tmp_path, sources, task=Number(), case=case)
    assert (tried.outcome.answer, model.told[0], len(tried.steps("tool"))) == (
        "5",
        "Observation: 5",
        1,
    )
