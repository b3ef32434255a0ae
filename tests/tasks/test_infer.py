import pytest
from support.questions import profile_of

from kurabe.core.case import Profile
from kurabe.data.cases import open_cases
from kurabe.data.source import Source
from kurabe.tasks.infer import infer_task

LETTERED = "Which?\n(A) one\n(B) two"
INTENTS = [f"intent_{n}" for n in range(77)]


def task(columns, values, text="Some words.", has_labels=False, **more):
    shown, expected = columns.split()
    rows = [{shown: text, expected: value} for value in values]
    guess = infer_task(profile_of(rows, [shown], expected, **more), has_labels=has_labels)
    return guess and guess[0]


@pytest.mark.parametrize(
    ("columns", "values", "expected"),
    [
        ("text label", [0, 1], "classify"),
        ("text label", [1], "classify"),
        ("text label", ["good", "bad", "meh"], "classify"),
        ("text label", [-1, 0, 1] * 5, "classify"),
        ("text label", range(0, 77, 3), "classify"),
        ("text label", INTENTS + INTENTS[:23], "classify"),
        ("text label", INTENTS, "classify"),
        ("text label", [f"A whole sentence of its own, number {n}." for n in range(77)], None),
        ("text category", INTENTS * 40, "classify"),
        ("text target", INTENTS * 3, "classify"),
        ("text rating", [1, 2, 3, 4, 5] * 4, "rating"),
        ("text rating", [1.0, 2.0, 4.0], "rating"),
        ("text similarity", [0.2, 0.5, 0.9], "rating"),
        ("text label", ["★☆☆", "★★☆", "★★★"], "rating"),
        ("text rating", [-1, 0, 1] * 5, "classify"),
        ("text label", [0, 1, 2, 3, 4] * 4, "classify"),
        (
            "text summary",
            [f"A whole sentence of its own, number {n}." for n in range(9)],
            "generate",
        ),
        ("text reference", ["Oslo", "Rome"], None),
        ("text label", [n / 7 for n in range(40)], None),
        ("text label", ["A", "B", "C"] * 4, "classify"),
        ("text 2", [0, 1, 2] * 9, "classify"),
        ("text 2", [18, 3, 70000, "2,125"], "number"),
        ("text expected", ["good", "bad"] * 2, "classify"),
        ("text expected", ["Bonjour", "Merci"], None),
        ("question label", ["SUPPORTS", "REFUTES", "NOT ENOUGH INFO"] * 3, "classify"),
        ("question label", ["SUPPORTS", "REFUTES"], "classify"),
        ("question answer", [1, 2, 3] * 30, "number"),
        ("question answer", [0, 1, 1], "number"),
        ("question answer", [0, 1] * 20, "classify"),
        ("question answer", [2.5, "$3", "1/2"], "number"),
        ("question answer", ["So 3.\n#### 3"], "number"),
        ("question answer", [*range(30), "n/a"], "number"),
        ("question answer", [True, False], "classify"),
        ("question target", ["yes", "No", "no"], "classify"),
        ("question answer", ["yes", "no", "maybe"] * 9, "classify"),
        ("question answer", ["yes", "no", "Paris", "1932"], "qa"),
        ("question answer", ["Paris"], "qa"),
        ("question answer", ["1st Division", "2 Fast", "3 Idiots"], "qa"),
        ("question answer", ["03/30/2021", "04/01/2021"], "qa"),
        ("question answer", [f"city {n % 47}" for n in range(300)], "qa"),
        ("question answers", [{"text": ["Oslo"]}], "qa"),
        ("question answer", ["A long essay. " * 40], None),
        ("question answer", ["A", "C", "D"], "choice"),
        ("input target", ["(A)", "(F)"], "choice"),
    ],
)
def test_from_the_columns_and_their_values(columns, values, expected):
    assert task(columns, values) == expected


def test_from_what_the_inputs_say():
    assert task("input target", list(range(2, 18)) * 5, "How many?") == "number"
    assert task("input target", ["Oslo", "Rome"], "Where?") == "qa"
    assert task("text label", [18, 300, 7000, 45], "How many?") == "number"
    assert task("text label", ["A", "B"], LETTERED, has_labels=True) == "choice"
    assert task("text answer", ["Yes", "No"], "Is it?\nOptions:\n- Yes\n- No") == "classify"
    assert task("choices label", [0, 1], ["one", "two"]) == "choice"


def test_what_the_user_or_the_file_says_comes_first():
    assert task("question answer", [3, 4], has_labels=True) == "classify"
    assert task("question answer", [0, 2], label_names=("a", "b", "c")) == "classify"
    assert task("text upos", ["x"], format="conllu") == "tag"
    assert task("text label", ["x"], has_checks=True) == "checks"
    assert infer_task(Profile(3, ("text",), None, {}, ()), has_labels=False) is None


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("imdb/test.jsonl", "classify"),
        ("chabsa/test.tsv", "classify"),
        ("product_reviews/amazon_cells_labelled.txt", "classify"),
        ("product_reviews/steam_football_manager_2015.jsonl", "classify"),
        ("fever/paper_dev_500.jsonl", "classify"),
        ("fever/paper_test_500_with_evidence.jsonl", "classify"),
        ("gsm8k/test.jsonl", "number"),
        ("mgsm/mgsm_ja.tsv", "number"),
        ("hotpotqa/hotpot_dev_simplified_1000.json", "qa"),
        ("hotpotqa/hotpot_dev_distractor_200.json", "qa"),
        ("recorded/sampled/last_letters_gpt35_40.jsonl", "qa"),
        ("recorded/sampled/date_code002_40.jsonl", "qa"),
        ("ud_japanese_gsd/ja_gsd-ud-test.conllu", "tag"),
    ],
)
def test_public_data(shared_data, file, expected):
    profile = open_cases([Source(str(shared_data / file))]).profile
    assert infer_task(profile, has_labels=False)[0] == expected
