"""The expected answer reaches scorers only, and no column is ignored without a word."""

import shlex
from random import Random

import pytest
from support.asking import accuracy, refusal, run, said, score
from support.cli import kurabe, write_jsonl

CLEAR = [
    "ground_truth",
    "expected_output",
    "Expected Answer",
    "referenceAnswer",
    "gold",
    "模範解答",
]
DOUBTFUL = ["reference", "canonical_solution", "tool_calls", "answer", "target", "gold_sql"]
DOUBTFUL += ["expected_tool_calls", "solution", "reference_contexts", "label", "answer_text"]
DOUBTFUL += ["standard_answer", "actual_answer", "oracle", "標準答案"]


def eval_set(**more):
    return [{"question": "How long is the cord?", "must_not_include": ["sorry"], **more}]


@pytest.mark.parametrize("name", CLEAR)
def test_a_clear_name_is_the_expected_reply(here, name):
    ran, sent = run(eval_set(**{name: "SECRET"}), reply="It is SECRET.")
    assert accuracy(ran) == 1 and "cord" in sent and "SECRET" not in sent
    assert "read as `expected`" in said(ran)


@pytest.mark.parametrize("name", DOUBTFUL)
def test_a_doubtful_name_is_asked_about_and_each_flag_settles_it(here, name):
    rows = eval_set(**{name: "SECRET"})
    ran, sent = run(rows)
    assert f"--expected {shlex.quote(name)}" in refusal(ran) and "--input question" in said(ran)
    assert sent == "[]"
    ran, sent = run(rows, "--input", "question")
    assert ran.code == 0 and "SECRET" not in sent and name in ran.err
    ran, sent = run(rows, "--expected", name)
    assert ran.code == 0 and "SECRET" not in sent
    assert "SECRET" in run(rows, "--input", "question", "--input", name)[1]


def test_ordinary_inputs_are_not_asked_about(here):
    names = ["target_language", "reference_number", "answer_format", "reason", "category", "doc"]
    ran, sent = run(eval_set(**{name: f"my {name}" for name in names}))
    assert ran.code == 0 and all(f"my {name}" in sent for name in names)


def test_an_answer_inside_a_field(here):
    rows = [{"vars": {"city": "Oslo", "expected": "SECRET"}, "max_chars": 99}]
    assert "--input vars.city" in refusal(run(rows)[0])
    assert "SECRET" not in run(rows, "--input", "vars.city")[1]
    assert "both input" in refusal(run(rows, "--input", "vars", "--expected", "vars.expected")[0])


def test_a_check_function_may_read_what_the_application_may_not(here):
    (here / "own.py").write_text(
        "def answer(question, tool_calls='unseen', **rest): return f'{tool_calls} {rest}'\n"
        "def check(reply, tool_calls): return reply == 'unseen {}' and tool_calls == ['refund']\n"
    )
    row = {"question": "Refund?", "tool_calls": ["refund"], "function": "own.py:check"}
    flags = ("-m", "python:own.py:answer", "--input", "question", "--json")
    assert accuracy(kurabe("run", write_jsonl("a.jsonl", [row]), *flags)) == 1


def answer_name(random):
    first = random.choice(["expected", "gold", "ground truth", "reference", "correct", "ideal"])
    words = [*first.split(), *random.choice([[], ["answer"], ["output"], ["solution"], ["text"]])]
    spelt = random.choice([str.lower, str.upper, str.title])
    joint = random.choice(["_", " ", "-", *[""] * (spelt is str.title)])
    return joint.join(map(spelt, words))


@pytest.mark.parametrize("seed", range(40))
def test_no_expected_answer_reaches_a_request(here, seed):
    random = Random(seed)
    secrets = [answer_name(random) for _ in range(random.randint(1, 2))]
    flags = random.choice([[], ["--input", "question"]])
    if random.random() < 0.3:  # Any name at all will do once it is given as --expected.
        secrets[0] = random.choice(["context", "text", "prompt", "zebra", "note", "doc"])
        flags += ["--expected", secrets[0]]
    checks = random.choice([{}, {"max_chars": 99}])
    rows = [
        {"question": f"Who is number {n}?", **checks, **dict.fromkeys(secrets, f"SECRET {n}x")}
        for n in range(3)
    ]
    if random.random() < 0.3:
        (here / "p.txt").write_text(f"{{{{ input }}}} {{{{ {secrets[-1]} }}}}")
        flags += ["--prompt", "p.txt"]
    ran, sent = run(rows, *flags)
    assert "SECRET" not in sent
    assert "number 2" in sent or refusal(ran)
    (here / "app.py").write_text(
        "def answer(**fields):\n    open('seen', 'a').write(str(fields))\n    return 'x'\n"
    )
    (here / "seen").touch()
    kurabe("run", "cases.jsonl", "-m", "python:app.py:answer", "-s", "zero", *flags)
    assert "SECRET" not in (here / "seen").read_text()


@pytest.mark.parametrize("check", [{"rubric": "It is polite."}, {"function": "own.py:no"}])
def test_expected_beside_a_rubric_or_a_function_is_an_eval_set(here, check):
    (here / "own.py").write_text("def no(reply): return False\n")
    ran, _ = run([{"question": "Capital?", "expected": "Oslo", **check}], reply="Oslo")
    assert "--judge" in refusal(ran) if "rubric" in check else accuracy(ran) == 0


def test_checks_are_not_ignored_under_another_task(here):
    rows = [{"question": "Capital?", "expected": "Oslo", "must_not_include": "Oslo"}]
    assert "--task checks" in refusal(score(rows, ["Oslo"], "--task", "qa"))
    rows = [{"question": "Capital?", "expected": "Oslo", "must_not_inlcude": "Oslo"}]
    assert "must_not_include" in refusal(score(rows, ["Oslo"]))
    rows = [{"question": "Capital?", "expected": "Oslo", "rubric": "geography"}]
    ran = score(rows, ["Oslo"], "--task", "qa")
    assert accuracy(ran) == 1 and "does not apply 'rubric'" in said(ran)


@pytest.mark.parametrize(
    "names",
    [
        ("label", "answer"),
        ("category", "reference_answer"),
        ("label", "true_label"),
        ("category", "solution"),
    ],
)
def test_two_columns_that_may_be_the_answer(here, names):
    rows = [{"question": f"Q{n}?", names[0]: "xy"[n % 2], names[1]: f"R{n}"} for n in range(4)]
    replies = [f"R{n}" for n in range(4)]
    assert "--expected" in refusal(score(rows, replies))
    assert accuracy(score(rows, replies, "--expected", names[1], "--task", "qa")) == 1


def test_a_label_beside_a_rating_or_a_category_needs_no_flag(here):
    rows = [{"review": s, "sentiment": s, "rating": 3, "category": "toys"} for s in ("up", "down")]
    assert accuracy(score(rows, ["up", "down"])) == 1


def test_a_body_is_shown_before_its_question(here):
    rows = [{"Body": "A shelf holds 12 mugs.", "Question": "How many?", "Answer": 12}]
    assert "A shelf holds 12 mugs.\\nQuestion: How many?" in run(rows)[1]
    (here / "p.txt").write_text("{{ Body }} {{ question }}")
    assert "mugs. How many?" in run(rows, "--prompt", "p.txt")[1]


@pytest.mark.parametrize(
    ("columns", "flags"),
    [
        (("prompt", "response"), "--input prompt --input response"),
        (("goal", "sol1", "sol2"), "--input goal --input sol1 --input sol2"),
        (("instruction", "text"), "--input instruction --input text"),
    ],
)
def test_a_column_that_may_be_input_is_not_left_out_on_a_guess(here, columns, flags):
    rows = [{**{c: f"the {c} {n}" for c in columns}, "label": n % 2} for n in range(4)]
    assert flags in refusal(run(rows)[0])
    assert f"the {columns[-1]} 3" in run(rows, *flags.split())[1]
    assert run(rows, "--input", columns[0])[0].code == 0


def test_titles_comments_and_annotators_are_left_out_without_asking(here):
    more = {"title": "A title", "comment": "checked twice", "vote1": "a", "vote2": "b"}
    rows = [{"text": f"Some words {n}", "label": n % 2, **more} for n in range(8)]
    assert run(rows)[0].code == 0


@pytest.mark.parametrize(
    "template", ["{{ question }} {{ answer_text }}", "{question} {answer_text}"]
)
def test_a_template_shows_an_answer_column_only_if_it_is_named_as_input(here, template):
    rows = [{"question": "Capital?", "answer": "Oslo", "answer_text": "SECRET"}]
    (here / "p.txt").write_text(template)
    assert "--input" in refusal(run(rows, "--prompt", "p.txt")[0])
    flags = ("--input", "question", "--input", "answer_text")
    assert "SECRET" in run(rows, "--prompt", "p.txt", *flags)[1]


def test_inputs_that_share_a_word_with_an_answers_name(here):
    names = ["reference_id", "desired_tone", "ideal_customer", "sample_text", "canonical_url"]
    names += ["customer_response", "solution_type", "is_gold", "target_id", "model_code", "期待度"]
    ran, sent = run(eval_set(**{name: f"my {name}" for name in names}))
    assert ran.code == 0 and all(f"my {name}" in sent for name in names)


def test_a_second_spelling_of_the_labels_or_the_text_needs_no_flag(here):
    rows = [
        {"text": f"Well, {n}!", "content": f"well {n}", "label": n % 2, "target": "ny"[n % 2]}
        for n in range(4)
    ]
    assert accuracy(score(rows, "0101")) == 1 and run(rows)[0].code == 0
