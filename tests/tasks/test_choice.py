import pytest
from support.questions import case_of, profile_of

from kurabe.core.errors import KurabeError
from kurabe.tasks.base import Reply, TaskOptions
from kurabe.tasks.choice import Choice

COLOURS = ["red", "green", "blue"]


def prepared(rows):
    task = Choice.from_data(profile_of(rows, ["choices"], "answer"), TaskOptions())
    return [task.prepare(case_of(row["answer"], choices=row["choices"])).expected for row in rows]


@pytest.mark.parametrize(
    "expected", ["B", "b", "(B)", "Ｂ", "B.", 1, "1", 1.0, "Green", "B. green"]
)
def test_every_way_to_name_the_right_option(expected):
    assert Choice().prepare(case_of(expected, question="?", choices=COLOURS)).expected == "B"


@pytest.mark.parametrize(
    ("choices", "expected"),
    [
        (COLOURS, 1),
        (["A) red", "B) green", "C) blue"], "B"),
        ({"A": "red", "B": "green", "C": "blue"}, "B"),
        ({"label": ["1", "2", "3"], "text": COLOURS}, "2"),
        ([{"label": mark, "text": text} for mark, text in zip("xyz", COLOURS, strict=True)], "y"),
        ("red|green|blue", "green"),
        ("(a) red (b) green (c) blue", "b"),
    ],
)
def test_every_way_to_list_options(choices, expected):
    case = Choice().prepare(case_of(expected, choices=choices, question="Grass?"))
    assert case.expected == "B"
    assert Choice().show_input(case.fields) == "Question: Grass?\nA. red\nB. green\nC. blue"
    assert Choice().candidates(case.fields) == ("A", "B", "C")


@pytest.mark.parametrize(
    "question",
    [
        "Grass?\nOptions:\n(A) red\n(B) green\n(C) blue",
        "Grass?\r\nA. red\r\nB. green\r\nC. blue\r\nAnswer:",
        "Grass? A) red B) green C) blue",
        "Grass? (a) red, (b) green, (c) blue",
        "草の色は？（Ａ）red（Ｂ）green（Ｃ）blue",
        "A: Hello.\nB: Look at the grass.\nIts colour?\nA. red\nB. green\nC. blue",
        "Grass?\nOptions:\n- red\n- green\n- blue",
    ],
)
def test_options_in_the_question(question):
    case = Choice().prepare(case_of("green", question=question))
    assert case.expected == "B"
    assert Choice().candidates({"question": Choice().show_input(case.fields)}) == ("A", "B", "C")
    assert Choice().read(Reply("It is blue.", case.fields)).answer == "C"
    assert Choice().read(Reply("Answer: D", case.fields)) is None


def test_bullets_are_shown_as_letters():
    shown = Choice().show_input({"question": "Is it?\nOptions:\n- Yes\n- No"})
    assert shown == "Question: Is it?\nOptions:\nA. Yes\nB. No"


def test_the_data_as_a_whole_says_what_a_digit_means():
    sums = {"choices": ["2", "3", "9", "1"], "answer": "2"}
    with pytest.raises(KurabeError, match=r"2=C\..*2=B\..*options' texts"):
        prepared([sums])
    assert prepared([sums, {**sums, "answer": "9"}]) == ["A", "C"]
    assert prepared([sums, {"choices": COLOURS, "answer": "blue"}]) == ["A", "C"]
    assert prepared([{"choices": COLOURS, "answer": 1 + n % 3} for n in range(15)]) == [*"ABC"] * 5


def test_without_options_the_expected_letters_say_how_many_there_are():
    task = Choice.from_data(profile_of([{"answer": "(F)"}], [], "answer"), TaskOptions())
    assert task.read(Reply("Answer: F")).answer == "F"
    assert task.read(Reply("Answer: G")) is None


@pytest.mark.parametrize(
    ("expected", "fields", "message"),
    [
        ("D", {"choices": COLOURS}, "a letter from A to C, an index from 0 to 2"),
        (3, {"choices": COLOURS}, "a letter from A to C"),
        (-1, {"choices": COLOURS}, "a letter from A to C"),
        ("pink", {"choices": COLOURS}, "'pink' is not"),
        ("red", {"choices": ["red", "red"]}, "'red' is not"),
        ("yes", {"question": "Is it?"}, "has no options"),
        (0, {"choices": list(range(27))}, "27 options"),
    ],
)
def test_an_answer_that_is_no_option_is_refused(expected, fields, message):
    with pytest.raises(KurabeError, match=rf"cases\.jsonl, row 1: .*{message}"):
        Choice().prepare(case_of(expected, **fields))


def test_the_baseline_is_the_commonest_letter():
    profile = profile_of([{"answer": letter} for letter in "CABC"], [], "answer")
    assert Choice().baseline(profile, ()).answer({}) == "C"
