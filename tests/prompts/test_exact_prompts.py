"""Exact prompts reach the server byte for byte, and replies to them are read rightly."""

import json
from pathlib import Path

import pytest
from support.cli import kurabe, label_of, number_of, reviews, write_jsonl
from support.server import ScriptedServer, chat

import kurabe as library

FEW = "{% for e in examples %}{{ e.text }} -> {{ e.answer }}\n{% endfor %}{{ text }} -> "
TURNS = """messages:
  - {role: system, content: " Be brief. "}
  - for: e in examples
    messages:
      - {role: user, content: "{{ e.text }}"}
      - {role: assistant, content: "{{ e.label }}\\r\\n"}
  - {role: user, content: "{{ text }}\\n"}
stop: ["\\n"]
max_tokens: 7
"""
EXAMPLE = "long " * 100


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reviews("cases.jsonl", 2)
    write_jsonl("pool.jsonl", [{"text": EXAMPLE, "label": "positive"}])


def run(name, prompt, *flags, script="positive", data="cases.jsonl"):
    Path(name).write_text(prompt, encoding="utf-8")
    with ScriptedServer(script) as server:
        model = ("-m", f"openai:m@{server.url}", "--concurrency", 1)
        ran = kurabe("run", data, "--prompt", name, *model, *flags)
    return ran, server.requests


def said(body):
    return [(message["role"], message["content"]) for message in body["messages"]]


def accuracy(ran):
    return ran.json["arms"][0]["metrics"]["accuracy"]["value"]


@pytest.mark.parametrize(
    "strategy", ["few(1)", "cot(shots=1)", "vote(few(1), n=2)", "fallback(few(1), zero)"]
)
def test_nothing_is_added_or_stripped(strategy):
    _, sent = run("p.txt", FEW + "\n", "--train", "pool.jsonl", "-s", strategy)
    assert said(sent[0]) == [("user", f"{EXAMPLE} -> positive\nreview #0 -> ")]


def test_examples_repeat_as_turns_and_the_saved_arm_sends_the_same():
    ran, sent = run(
        "p.prompt.yaml", TURNS, "--train", "pool.jsonl", "-s", "few(1)", "--stop", r"\t"
    )
    turns = [("user", EXAMPLE), ("assistant", "positive\r\n"), ("user", "review #0\n")]
    assert said(sent[0]) == [("system", " Be brief. "), *turns], ran.err
    assert (sent[0]["stop"], sent[0]["max_tokens"]) == (["\t", "\n"], 7)
    kurabe("save", "last", "-o", "arm.json")
    assert json.loads(Path("arm.json").read_text())["version"] == 2
    # The server is gone, so only the very same request can be answered.
    assert [r["answer"] for r in library.predict([{"text": "review #0"}], using="arm.json")] == [
        "positive"
    ]


def test_text_is_one_plain_completion():
    _, sent = run("p.prompt.yaml", 'text: "{text} is "', script={"choices": [{"text": "positive"}]})
    assert (sent[0]["prompt"], "messages" in sent[0]) == ("review #0 is ", False)


def test_a_prefill_is_read_with_its_reply_then_and_later():
    prompt = 'messages: [{role: user, content: "{text}"}, {role: assistant, content: "Label: pos"}]'
    flags = ("--model-option", "prefill=true", "--json")
    ran, sent = run("p.prompt.yaml", prompt, *flags, script="itive")
    assert said(sent[0])[-1] == ("assistant", "Label: pos")
    assert accuracy(ran) == accuracy(kurabe("score", "last", "--json")) == 0.5


@pytest.mark.parametrize(
    "reply",
    [
        "The opening sentiment is {wrong}. " + "Then it turns. " * 40 + "The tone is {right}.",
        "First impression: {wrong}\nSentiment: {wrong}\nThe end matters more.\nAnswer: {right}",
        "{right}",
        "Sentiment: {right}\nTitle: more\nSentiment: {wrong}",
    ],
)
def test_a_reply_to_an_ordinary_template_has_room_and_its_own_answer_counts(reply):
    def script(body):
        text = reply.format(right=label_of(number_of(body)), wrong=label_of(number_of(body) + 1))
        fits = len(text) <= 4 * body["max_tokens"]
        return text if fits else chat(text[: 4 * body["max_tokens"]], finish="length")

    ran, sent = run("p.txt", "Think, then label: {text}", "-s", "zero", "--json", script=script)
    assert (accuracy(ran), accuracy(kurabe("score", "last", "--json")), len(sent)) == (1, 1, 2)


def test_only_replies_that_the_earlier_limit_cut_are_paid_for_again():
    Path("p.txt").write_text("Label: {text}")

    def script(body):
        return chat("positive", finish="length" if number_of(body) else "stop")

    with ScriptedServer(script) as server:
        command = ("run", "cases.jsonl", "--prompt", "p.txt", "-m", f"openai:m@{server.url}")
        kurabe(*command, "-s", "zero", "--max-tokens", 80)  # As the first release sent it.
        kurabe(*command, "-s", "zero")
    assert [(number_of(b), b["max_tokens"]) for b in server.requests[2:]] == [(1, 1024)]


@pytest.mark.parametrize(
    ("prompt", "strategy", "message"),
    [
        ("text: |\n  a\n  {{ txt }}", "zero", "line 3: there is no column or variable 'txt'"),
        ('text: "{{ text }} {{ label }}"', "zero", "may give the answer away"),
        ('text: "{text}"\nstops: [a]', "zero", "line 2: a prompt has no key 'stops'"),
        ("messages:\n- {role: human, content: a}", "zero", "line 2: there is no role 'human'"),
        ("roles:\n  critic: {text: a}", "plan", "Choose from: planner, observer"),
        ('text: "{text}"', "few(1)", "never shows them"),
        ('text: "{text}"', "react", "cannot show the steps"),
        ('text: "{text}"', "plan", "Give it `roles`"),
        ('text: "Label it."', "zero", "never shows the input"),
        ('roles: {planner: {text: "{objective}"}}', "zero", "would send nothing"),
        ('text: "{{ text }}{{ examples[0].txt }}"', "few(1)", "Did you mean 'text'?"),
        ('text: "{{ text * 10**9 }}"', "zero", "limit"),
    ],
)
def test_a_bad_prompt_is_refused_before_any_call(prompt, strategy, message):
    flags = ("--train", "pool.jsonl", "--tool", "calculator", "-s", strategy)
    ran, sent = run("p.prompt.yaml", prompt, *flags)
    assert (ran.code, sent) == (2, [])
    assert message in ran.err


def test_a_template_with_a_column_called_examples_is_ordinary():
    rows = [{"text": f"#{n}", "examples": "x", "label": label_of(n)} for n in range(2)]
    data = write_jsonl("own.jsonl", rows)
    _, sent = run("p.txt", "{examples} {text} \n", "-s", "zero", "--input", "text", data=data)
    assert said(sent[0]) == [("user", "x #0")]


def test_a_dry_run_shows_edges_stops_and_what_raw_adds():
    ran, _ = run("p.prompt.yaml", TURNS, "-s", "zero", "--dry-run")
    assert '␣Be brief.␣\n\n[user]\nreview #0↵\n\nstop: ["\\n"]; max_tokens: 7' in ran.out
    ran, _ = run("p.txt", "Label it.", "-s", "zero", "--dry-run", "--raw")
    assert "Label it.\n\nInput: review #0\nOutput:\n" in ran.out


def test_an_inline_prompt_reaches_a_function_through_a_plugins_strategy():
    class Mine(library.Strategy, frozen=True):
        async def solve(self, problem, context):
            messages = problem.prompt.messages(problem.fields, problem.extra, library.Style())
            return problem.read(await context.ask(library.Request(messages)), library.Style())

    seen = []

    def model(prompt):
        seen.append(prompt)
        return "positive|Label: negative"

    turns = [{"role": "system", "content": "A\n"}, {"role": "user", "content": "{text} "}]
    prompt = library.Prompt(messages=turns, stop=["|"])
    result = library.run("cases.jsonl", models=[model], prompts=[prompt], strategies=[Mine()])
    assert sorted(seen) == ["A\nreview #0 ", "A\nreview #1 "]
    assert {row["answer"] for row in result.rows()} == {"positive"}


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ('text: "{text}"', "plain completion"),
        (
            'messages: [{role: user, content: "{text}"}, {role: assistant, content: A}]',
            "go on from",
        ),
    ],
)
def test_a_source_that_cannot_send_the_prompt_is_refused(prompt, message):
    class Chat(library.Model):
        async def complete(self, request):
            raise AssertionError("It was called.")

    Path("p.prompt.yaml").write_text(prompt)
    with pytest.raises(library.KurabeError, match=message):
        library.run("cases.jsonl", models=[Chat()], prompts=["p.prompt.yaml"])


def test_stop_reaches_the_arm_and_not_the_judge():
    write_jsonl("set.jsonl", [{"question": "Hi?", "rubric": "It greets."}])
    with ScriptedServer('{"reason": "so", "pass": true}') as server:
        models = ("-m", f"openai:m@{server.url}", "--judge", f"openai:j@{server.url}")
        kurabe("run", "set.jsonl", *models, "--stop", r"\n")
    assert {b["model"]: b.get("stop") for b in server.requests} == {"m": ["\n"], "j": None}


@pytest.mark.parametrize(
    "reply", ["Reve built it.\nHe was born on Sarn.\nSarn", "Sarn\nHe was born there.", "Sarn"]
)
def test_a_short_answer_is_found_first_or_last(reply):
    data = write_jsonl("qa.jsonl", [{"question": "Where?", "answer": "Sarn"}])
    flags = ("--task", "qa", "-s", "zero", "--json")
    assert accuracy(run("p.txt", "Q: {question}", *flags, script=reply, data=data)[0]) == 1
