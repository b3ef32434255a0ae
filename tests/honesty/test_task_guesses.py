"""Where a wrong guess of the task, the options or the labels could change a score, kurabe asks."""

import pytest
from support.asking import accuracy, refusal, run, said, score
from support.cli import write_jsonl
from support.datafiles import hub_parquet


def questions(*answers):
    return [{"question": f"What is number {n}?", "answer": a} for n, a in enumerate(answers)]


def texts(*labels, column="label"):
    return [{"text": f"Some words {n}.", column: label} for n, label in enumerate(labels)]


@pytest.mark.parametrize(
    "answers",
    [
        ("x+1", "2y - 3"),
        (r"\frac{\sqrt{2}}{2}", "4", "7", "12", "9"),
        ("$x^2$", "(1, -2)"),
        ("a[i:]", "len(xs)"),
        ("SELECT name FROM t", "ls -la"),
        ('{"a": 1}', '{"a": 2}'),
        ({"a": 1}, {"a": 2}),
    ],
)
def test_formulas_code_and_json_are_not_scored_as_words(here, answers):
    message = refusal(score(questions(*answers), ["x"] * len(answers), "--task", "qa"))
    assert "--check FILE.py:NAME" in message


@pytest.mark.parametrize("answers", [("a[i:]", "len(xs)"), ("SELECT name FROM t", "ls -la")])
def test_no_task_is_inferred_for_code(here, answers):
    assert "--check FILE.py:NAME" in refusal(score(questions(*answers), "xx"))


def test_the_function_check_that_the_refusal_offers_works(here):
    (here / "own.py").write_text("def same(reply, expected): return set(reply) == set(expected)\n")
    flags = ("--task", "checks", "--expected", "answer", "--check", "own.py:same")
    assert " ".join(flags[:5]) in refusal(run(questions("x+1"), "--task", "qa")[0])
    assert run(questions("x+1"), *flags, "--min-score", "1", reply="1+x")[0].code == 0
    assert run(questions("x+1"), *flags, "--min-score", "1", reply="x-1")[0].code == 1


@pytest.mark.parametrize(
    ("expected", "same", "other"),
    [
        ("x+1", "x + 1", "x-1"),
        ("C++", "c++", "C#"),
        ("3.5 stars", "3.5 stars.", "35 stars"),
        ("1/12/2021", "1-12-2021", "11/2/2021"),
        ("A-", "a-", "A+"),
        ("2-1", "2-1", "21"),
        ("555-1234", "5551234", "5551235"),
        ("1,000 men", "1000 men", "1.000 men"),
    ],
)
def test_among_ordinary_answers_signs_that_matter_are_compared(here, expected, same, other):
    names = [f"Jean-Paul O'Neil (the {word})" for word in "abcdefghijk"]
    for reply, right in ((same, 12), (other, 11)):
        replies = [f"Answer: {each}" for each in (reply, *names)]
        assert accuracy(score(questions(expected, *names), replies)) == pytest.approx(right / 12)


LABEL_SETS = [["joy"], ["joy", "love"], ["anger", "fear"], ["fear", "joy"], ["love"]]


@pytest.mark.parametrize("flags", [("--task", "qa"), ("--task", "classify")])
@pytest.mark.parametrize("column", ["expected", "answer"])
def test_lists_of_labels_are_not_alternatives(here, column, flags):
    assert "--task multilabel" in refusal(score(texts(*LABEL_SETS, column=column), "abcde", *flags))


@pytest.mark.parametrize("joint", [", ", "|", ";"])
def test_several_labels_in_a_cell_are_not_one_label(here, joint):
    assert "several labels" in refusal(score(texts(*map(joint.join, LABEL_SETS)), "abcde"))


def test_accepted_answers_are_still_alternatives(here):
    rows = questions(["NYC", "New York"], ["Oslo"], ["USA", "America"], ["NYC", "New York"])
    assert accuracy(score(rows, ["New York", "Oslo", "USA", "NYC"])) == 1
    rows = texts(["NYC", "New York"], ["Oslo"], column="expected")
    assert "--task qa" in refusal(score(rows, ["NYC", "Oslo"]))
    assert accuracy(score(rows, ["NYC", "Oslo"], "--task", "qa")) == 1


def test_numbers_with_units(here):
    replies = ["Answer: 8", "Answer: 5"]
    assert accuracy(score(questions("8 (pears)", "5 (metres)"), replies)) == 1
    rows = questions("8 ripe pears", "5 square metres")
    assert "--task number" in refusal(score(rows, replies))
    assert accuracy(score(rows, replies, "--task", "number")) == 1
    assert "--task qa" in refusal(score(questions("8 March", "5 June"), ["8 May", "5 May"]))


def numbered(first, *answers):
    options = {f"option{first + n}": word for n, word in enumerate(("cat", "dog"))}
    return [row | options for row in questions(*answers)]


@pytest.mark.parametrize("flags", [(), ("--task", "choice")])
@pytest.mark.parametrize("rows", [numbered(1, 1, 2), numbered(1, 0, 1), numbered(0, "0", "1")])
def test_numbered_option_columns(here, rows, flags):
    assert accuracy(score(rows, ["Answer: A", "Answer: dog"], *flags)) == 1
    assert "?\\nA. cat\\nB. dog" in run(rows, *flags)[1]


def listed(*answers, options=("red", "green", "blue")):
    return [row | {"choices": options} for row in questions(*answers)]


def test_the_data_proves_where_numbering_starts(here):
    assert accuracy(score(listed(1, 3), ["Answer: A", "Answer: C"])) == 1
    assert accuracy(score(listed(0, 2), ["Answer: A", "Answer: C"])) == 1
    assert "line 2" in refusal(score(listed(0, 3), "AC"))
    columns = [row | {"A": "cat", "B": "dog"} for row in questions(1, 2)]
    assert accuracy(score(columns, ["Answer: A", "Answer: B"])) == 1


def test_where_it_does_not_the_flag_is_named(here):
    replies = ["Answer: A", "Answer: B"]
    message = refusal(score(listed(1, 2), replies))
    assert "from 0, give --label-map 1=B,2=C" in message
    assert "from 1, give --label-map 1=A,2=B" in message
    assert accuracy(score(listed(1, 2), replies, "--label-map", "1=A,2=B")) == 1
    assert "options' texts" in refusal(score(listed(0, 1, options=["1", "0", "5"]), replies))


def test_letters_whose_options_were_not_found(here):
    rows = [row | {"first": "cat", "second": "dog"} for row in questions("A", "B")]
    assert "no options were found" in refusal(run(rows)[0])


def sources(here, *files, more=""):
    for number, rows in enumerate(files):
        write_jsonl(f"s{number}.jsonl", rows)
    paths = ", ".join(f"s{number}.jsonl" for number in range(len(files)))
    (here / "experiment.yaml").write_text(f"data: [{paths}]\n{more}")
    return run("experiment.yaml")[0]


def test_sources_do_not_pool_their_labels(here):
    moods, topics = texts("good", "bad"), texts("sport", "news")
    assert "different labels" in refusal(sources(here, moods, topics))
    assert "different labels" in refusal(sources(here, moods, texts("good", "bad", "meh")))
    assert sources(here, moods, topics, more="labels: [good, bad, sport, news]").code == 0
    assert sources(here, moods, texts("Bad", "Good")).code == 0
    assert sources(here, texts("good", "good"), texts("bad", "bad")).code == 0


def test_one_sources_numbers_are_not_anothers(here):
    ran = sources(here, texts(0, 1), texts(0, 1, 2), more="labels: [bad, meh, good]")
    assert "label_map" in refusal(ran)
    assert "number their options" in refusal(sources(here, listed(0, 1), listed(1, 3)))


def test_examples_do_not_add_labels_of_their_own(here):
    write_jsonl("train.jsonl", texts(0, 1))
    assert "--label-map" in refusal(run(texts("good", "bad"), "--train", "train.jsonl")[0])


def test_labels_that_may_count_from_one(here):
    flags = ("--labels", "bad,meh,good")
    assert "--label-map 1=bad,2=meh" in refusal(score(texts(1, 2), ["bad", "meh"], *flags))
    assert accuracy(score(texts(1, 2), ["bad", "meh"], *flags, "--label-map", "1=bad,2=meh")) == 1


def test_labels_in_another_order_than_the_files_own(here):
    (here / "a.parquet").write_bytes(hub_parquet(["x", "y"], [0, 1]))
    replies = ["negative", "positive"]
    assert "neg, pos" in refusal(score("a.parquet", replies, "--labels", "positive,negative"))
    assert accuracy(score("a.parquet", replies, "--labels", "negative,positive")) == 1


@pytest.mark.parametrize("labels", [("1", "+1", "-1", "-1.0"), ("1", "1,0", "0,0", "0")])
def test_one_number_spelt_in_two_ways_is_one_label(here, labels):
    ran = score(texts(*labels), [labels[0]] * 2 + [labels[2].partition(",")[0]] * 2)
    assert accuracy(ran) == 1, said(ran)


def test_one_word_spelt_in_two_ways_is_asked_about(here):
    assert "--label-map" in refusal(score(texts("spam", "not spam", "not_spam"), "abc"))


def test_scores_on_a_scale_are_not_taken_for_exact_numbers(here):
    rows = texts(*(n / 5 for n in range(25)), column="expected")
    assert "--task" in refusal(score(rows, ["1"] * 25))


def test_a_pool_keeps_its_own_names_for_integers(here):
    (here / "a.parquet").write_bytes(hub_parquet(["x", "y"], [0, 1]))
    (here / "b.parquet").write_bytes(hub_parquet(["great"], [0], ("pos", "neg")))
    sent = run("a.parquet", "--train", "b.parquet", "-s", "few(1)")[1]
    assert '{\\"label\\": \\"pos\\"}' in sent and '{\\"label\\": \\"neg\\"}' not in sent


@pytest.mark.parametrize("odd", ["m/s", "E = mc^2", "print()"])
def test_one_odd_answer_among_words_is_still_qa(here, odd):
    answers = [odd, "Oslo", "Rome"]
    assert accuracy(score(questions(*answers), answers)) == 1


def test_labels_of_two_levels_are_not_lists(here):
    labels = [f"{a}, {b}" for a in ("billing", "shipping") for b in ("delay", "refund")]
    assert accuracy(score(texts(*labels), labels)) == 1
