"""A `messages` column is sent as its turns, and `turns` plays a scripted user."""

import pytest
from support.cli import kurabe as command
from support.cli import write_jsonl
from support.server import ScriptedServer, chat

import kurabe
from kurabe import KurabeError, Output, Prompt

pytestmark = pytest.mark.usefixtures("here")


def said(*texts, system=None):
    turns = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]
    return [{"role": "system", "content": system}] * bool(system) + turns


CHAT = said("I am Ann.", "Hello.", "Who am I?")
TURNS = {"turns": ["I am Ann.", "Who am I?"], "must_include": "Ann"}


def sent(cases, script="Hello.", **options):
    with ScriptedServer(script) as server:
        options = {"strategies": ["zero"], **options}
        result = kurabe.run(cases, models=[f"openai:m@{server.url}"], **options)
    return [body["messages"] for body in server.requests], list(result.rows()), result


@pytest.mark.parametrize(
    ("template", "fields", "expected"),
    [
        (None, {}, CHAT),
        ("Be brief.", {}, said(system="Be brief.") + CHAT),
        ("Use {{ doc }}", {"doc": "this"}, said(system="Use this") + CHAT),
        ("Q: {{ input }}", {}, said("I am Ann.", "Hello.", "Q: Who am I?")),
        (None, {"doc": "d"}, said("I am Ann.", "Hello.", "doc: d\nquestion: Who am I?")),
        ("Count: {{ messages | length }}", {}, said("Count: 3")),
    ],
)
def test_messages_are_sent_as_turns(template, fields, expected):
    case = {**fields, "messages": CHAT, "must_include": "Ann"}
    assert sent([case], prompts=[Prompt(template)])[0] == [expected]


def test_a_conversations_system_message_joins_the_prompts():
    case = {"messages": said("Hi", system="Be kind."), "must_include": "x"}
    messages, _, _ = sent([case], prompts=[Prompt("Be brief.")])
    assert messages == [said("Hi", system="Be brief.\n\nBe kind.")]


def test_each_turn_is_answered_in_order_and_only_the_last_reply_is_checked():
    messages, (row,), result = sent(
        [TURNS], lambda body: ["Hi Ann.", "?"][len(body["messages"]) > 1]
    )
    assert messages == [said("I am Ann."), said("I am Ann.", "Hi Ann.", "Who am I?")]
    assert (row["score"], row["output"]) == (0, "?")
    assert next(kurabe.score(result.id).rows())["output"] == "?"
    write_jsonl("c.jsonl", [TURNS])
    assert command("run", "c.jsonl", "-m", "human", "--dry-run", "--json").json["calls"] == [2, 2]


def test_a_turn_without_a_reply_ends_the_conversation():
    messages, (row,), _ = sent([TURNS], chat("Ann", finish="length"))
    assert len(messages) == 1
    assert (row["status"], row["cause"][:11]) == ("truncated", "turn 1 of 2")


def test_earlier_turns_need_no_answer_that_the_task_can_read():
    case = {"turns": ["Think of 4.", "Double it."], "expected": 8}
    script = lambda body: "Answer: 8" if "Double" in str(body) else "Done."  # noqa: E731
    _, (row,), _ = sent([case], script, task="number", input=["turns"])
    assert row["score"] == 1


def test_a_function_gets_the_conversation_and_its_calls_add_up():
    got = []

    def bot(messages):
        got.append(messages)
        return Output("Hello.", tool_calls=[f"tool{len(got)}"])

    case = {"turns": TURNS["turns"], "must_call": ["tool1", "tool2"], "calls_in_order": True}
    assert next(kurabe.run([case], models=[bot]).rows())["score"] == 1
    assert got == [CHAT[:1], CHAT]
    kurabe.run(
        [{"messages": CHAT, "must_include": "x"}], models=[bot], prompts=[Prompt("Be kind.")]
    )
    assert got[-1] == said(system="Be kind.") + CHAT


def test_a_function_that_names_turns_is_called_once():
    result = kurabe.run([TURNS], models=[lambda turns: turns[0]])
    assert next(result.rows())["score"] == 1


def test_an_agents_tool_is_called_anew_in_each_turn():
    counts = iter(range(1, 9))

    def count():
        """Count one more."""
        return next(counts)

    def model(messages):
        _, seen, number = messages[-1]["content"].partition("Observation: ")
        return f"Action: finish[now {number}]" if seen else "Action: count[]"

    case = {"turns": ["Count.", "Again."], "must_include": "now 2"}
    result = kurabe.run([case], models=[model], strategies=["act"], tools=[count])
    assert next(result.rows())["score"] == 1


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"messages": [{"role": "usr", "content": "Hi"}]}, "item 1 of `messages` needs a `role`"),
        ({"messages": [{"role": "user"}]}, "needs a `content`"),
        ({"turns": ["Hi", ["a"]]}, "item 2 of `turns`"),
        ({"turns": ["Hi"] * 101}, "may have 100"),
    ],
)
def test_a_broken_conversation_is_refused(fields, cause):
    with pytest.raises(KurabeError, match=cause):
        sent([{**fields, "must_include": "x"}])


def test_a_reply_that_is_only_a_call_is_checked_on_its_calls():
    cases = [
        {"question": "a", "must_call": "look"},
        {"question": "b", "must_call": "look", "must_not_include": "x"},
        {"question": "c", "must_call": "other"},
    ]
    result = kurabe.run(cases, models=[lambda question: Output(None, tool_calls=["look"])])
    assert [row["score"] for row in result.rows()] == [1, 0, 0]
