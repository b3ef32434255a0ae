"""What an exact prompt is given, and how it is sent and read, holds no surprise."""

import json
from pathlib import Path

import pytest
from support.cli import kurabe, reviews, write_jsonl
from support.server import ScriptedServer

import kurabe as library
from kurabe.core.request import Completion
from kurabe.models.base import Capabilities
from kurabe.tasks.base import Style, read_completion
from kurabe.tasks.classify import Classify
from kurabe.tasks.number import Number

ASKS = 'messages: [{role: user, content: "%s"}]\n'


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reviews("cases.jsonl", 2)
    write_jsonl("pool.jsonl", [{"text": "fine", "label": "positive"}])


def run(prompt, *flags, name="p.prompt.yaml", data="cases.jsonl", script="positive"):
    Path(name).write_text(prompt, encoding="utf-8")
    with ScriptedServer(script) as server:
        model = ("-m", f"openai:m@{server.url}", "--concurrency", 1)
        ran = kurabe("run", data, "--prompt", name, *model, *flags)
    return ran, server.requests


def shown(expression, column, values, *flags, ending="jsonl"):
    """What an expression gives for each of two examples, or the message that refuses it."""
    for name in ("cases", "pool"):
        rows = [{"text": f"{name}{n}", column: value} for n, value in enumerate(values)]
        write_jsonl(f"{name}.jsonl", rows)
        lines = [f"text,{column}", *(f"{row['text']},{row[column]}" for row in rows)]
        Path(f"{name}.csv").write_text("\n".join(lines))
    loop = "{% for e in examples|sort(attribute='text') %}{{ " + expression + " }} {% endfor %}"
    flags = ("--train", f"pool.{ending}", "-s", "few(2)", "--task", "classify", *flags)
    ran, sent = run(ASKS % (loop + "{{ text }}"), *flags, data=f"cases.{ending}", script="5")
    return sent[0]["messages"][0]["content"].split()[:2] if sent else ran.err


@pytest.mark.parametrize("ending", ["jsonl", "csv"])
@pytest.mark.parametrize(
    ("test", "column", "values"),
    [
        ("e.answer", "answer", [False, True]),
        ("e.answer is true", "answer", [False, True]),
        ("e.label == 1", "label", [0, 1]),
        ("e.answer != 0", "label", [0, 1]),
        ("e.answer > 2", "label", [1, 5]),
        ("[0, 1][e.answer]", "label", [0, 1]),
        ("e.answer == '1'", "label", [0, 1]),
        ("e.liked", "liked", [False, True]),
    ],
)
def test_an_examples_answer_is_tested_as_the_file_has_it(test, column, values, ending):
    expression = f"'y' if {test} else 'n'"
    assert shown(expression, column, values, "--expected", column, ending=ending) == ["n", "y"]


@pytest.mark.parametrize("test", ["e.answer", "e.answer == 1", "e.label"])
def test_a_word_is_not_taken_for_a_truth_or_a_number(test):
    assert "in quotes" in shown(f"'y' if {test} else 'n'", "label", ["no", "yes"])


def test_only_an_exact_prompts_saved_examples_keep_the_files_values():
    assert shown("e.stars + 1", "stars", [1, 5], "--expected", "stars") == ["2", "6"]
    kurabe("save", "last", "-o", "arm.json")
    (row,) = library.predict([{"text": "cases0"}], using="arm.json")
    assert row["answer"] == "5"  # The server is gone, so it was the stored request.
    flags = ("--expected", "stars", "--task", "classify", "--train", "pool.jsonl", "-s", "few(2)")
    run("{text}", *flags, name="p.txt")
    kurabe("save", "last", "-o", "plain.json")
    assert "stars" not in json.dumps(json.loads(Path("plain.json").read_text())["examples"])


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("Negative, one might think. But it is sarcasm, so positive.", "positive"),
        ("Negative, at first sight. It is sarcasm, and really positive.", "positive"),
        ("Positive: great cast.\nNegative: dull plot.\nThe flaws win, so negative.", "negative"),
        ("Positive - the cast. But the plot ruins it, so it is negative.", "negative"),
        ("Positive\nThe plot ruins it. Therefore, negative.", "negative"),
        ("Positive. It is not negative at all.", "positive"),
        ("Positive. It is warm, so it is not negative.", "positive"),
        ("Positive. It is not so negative.", "positive"),
        ("Positive\n\nReview: dull, so negative", "positive"),
        ("Positive. The cast is great, so negative remarks count for little.", None),
        ("3. That is how many he starts with. He adds 4, giving 7.", "7"),
        ("3\nHe adds 4. So he has 7 apples.", "7"),
        ("3. Then 3 + 4 = 7.", "7"),
        ("7. Check: 7 - 4 = 3.", "7"),
        ("18. She sells 9 eggs, making $2 each.", "18"),
        ("7. He has two piles, so we add the 2 numbers.", None),
        ("7, since 3 + 4 = 7", "7"),
        ("7. He had 3 and bought 4.", "7"),
        ("7. He had 3, so he has 3 + 4 = 7.", "7"),
        ("7. He adds 3 and 4, giving 7. So he is happy.", "7"),
        ("7. The answer is 7. So he beats Tom by 2.", "7"),
    ],
)
def test_a_conclusion_wins_over_the_opening(reply, answer):
    task = Number() if reply[0].isdigit() else Classify(labels=("negative", "positive"))
    assert read_completion(task, {}, Completion(reply), Style(), own=True).answer == answer


def test_ask_gives_an_exact_prompt_typed_examples():
    write_jsonl("pool.jsonl", [{"question": "Two?", "answer": 2}])
    Path("p.prompt.yaml").write_text(ASKS % "{{ examples[0].expected + 1 }} {{ input }} ")
    options = {"prompts": ["p.prompt.yaml"], "train": "pool.jsonl", "strategies": ["few(1)"]}
    with ScriptedServer("It is 3 + 4.\nAnswer: 7") as server:
        outcome = library.ask("Sum?", models=[f"openai:m@{server.url}"], task="number", **options)
    assert server.requests[0]["messages"] == [{"role": "user", "content": "3 Sum? "}]
    assert outcome.answer == "7"


def test_a_saved_exact_prompt_is_sent_unchanged_by_using_and_by_a_predictor():
    prompt = ASKS % " {{ examples[0].text }}={{ examples[0].answer }} {{ text }}= "
    Path("p.prompt.yaml").write_text(prompt + 'stop: ["|"]\nmax_tokens: 5')
    write_jsonl("new.jsonl", [{"text": "first"}])
    with ScriptedServer("negative") as server:
        flags = ("--prompt", "p.prompt.yaml", "--train", "pool.jsonl", "-s", "few(1)")
        kurabe("run", "cases.jsonl", "-m", f"openai:m@{server.url}", *flags)
        kurabe("save", "last", "-o", "arm.json")
        Path("p.prompt.yaml").unlink()
        assert "negative" in kurabe("predict", "new.jsonl", "--using", "arm.json").out
        with library.Predictor("arm.json") as predict:
            assert predict(text="second").answer == "negative"
    assert [(b["messages"], b["stop"], b["max_tokens"]) for b in server.requests[2:]] == [
        ([{"role": "user", "content": f" fine=positive {text}= "}], ["|"], 5)
        for text in ("first", "second")
    ]


def test_logprob_scores_the_labels_after_an_exact_prompt():
    seen = []

    class Scorer(library.Model):
        capabilities = Capabilities(logprobs=True, plain=True)

        async def complete(self, request):
            seen.append([message.content for message in request.messages])
            scores = (-1.0 if "positive" in each else -5.0 for each in request.candidates)
            return Completion("", logprobs=tuple(scores))

    prompt = library.Prompt(text="{{ examples[0].text }}: {{ examples[0].answer }}\n{{ text }}:")
    options = {"prompts": [prompt], "strategies": ["logprob(shots=1)"], "train": "pool.jsonl"}
    result = library.run("cases.jsonl", models=[Scorer()], **options)
    assert sorted(seen) == [[f"fine: positive\nreview #{n}:"] for n in range(2)]
    assert [row["answer"] for row in result.rows()] == ["positive"] * 2


def test_doubled_braces_are_literal_in_every_turn_of_a_single_brace_prompt():
    turns = [
        {"role": "system", "content": 'Reply {{"a": 1}}'},
        {"role": "user", "content": "{text}"},
    ]
    prompt = json.dumps({"messages": turns})
    assert run(prompt, "-s", "zero")[1][0]["messages"][0]["content"] == 'Reply {"a": 1}'
    _, sent = run(ASKS % r"{text} {\"b\": {\"c\": 1}}", "-s", "zero")
    assert sent[0]["messages"][0]["content"] == 'review #0 {"b": {"c": 1}}'


@pytest.mark.parametrize("text", ["{examples}\n{text}", "{{ examples }}\n{{ text }}"])
def test_examples_printed_whole_are_refused_with_the_loop(text):
    ran, sent = run(text, "--train", "pool.jsonl", "-s", "few(1)", name="p.txt")
    assert (ran.code, sent) == (2, [])
    assert "{% for e in examples %}" in ran.err


def test_a_constraint_does_not_change_an_examples_answer():
    prompt = ASKS % "{{ examples[0].answer }} {{ text }}"
    _, sent = run(prompt, "--train", "pool.jsonl", "-s", "few(1, constrained=true)")
    assert sent[0]["messages"][0]["content"] == "positive review #0"


def test_an_exact_agent_stops_only_where_its_scratchpad_goes_on():
    flags = ("--tool", "calculator", "-s", "react(steps=1)")
    _, sent = run("{input}{agent_scratchpad}", *flags, name="p.txt")
    assert sent[0]["stop"] == ["\nObservation:"]


def test_a_stop_in_single_quotes_is_read_as_the_flag_reads_it():
    _, sent = run(ASKS % "{text}" + r"""stop: ['\n', \t, "\\n", '\end']""", "-s", "zero")
    assert sent[0]["stop"] == ["\n", "\t", "\\n", "\\end"]


@pytest.mark.parametrize(
    ("text", "flags", "warns"),
    [
        ("{text}: \n", ("--raw", "-s", "zero"), True),
        ("{text}:\n", ("--raw", "-s", "few(1)"), True),
        ("Label it.\n", ("--raw", "-s", "zero"), True),
        ("{text}:\n", ("--raw", "-s", "zero"), False),
        ("{text}: \n", ("-s", "few(1)"), False),
    ],
)
def test_a_template_that_plain_completion_changes_gets_a_warning(text, flags, warns):
    ran, _ = run(text, "--train", "pool.jsonl", "--dry-run", *flags, name="p.txt")
    assert (ran.code, "*.prompt.yaml" in ran.err + ran.out) == (0, warns)
