from random import Random

import pytest
from support.asking import accuracy, refusal, score
from support.cli import kurabe
from support.questions import case_of

from kurabe.core.errors import KurabeError
from kurabe.tasks.number import Number


@pytest.mark.parametrize(
    ("expected", "prepared"),
    [
        ("2,125", "2125"),
        (" $18.50 ", "18.5"),
        (18, "18"),
        (0, "0"),
        (18.0, "18"),
        (0.1, "0.1"),
        (1e-7, "0.0000001"),
        (1e21, "1000000000000000000000"),
        (10**30, "1" + "0" * 30),
        ("3/4", "0.75"),
        ("１２個", "12"),
        ([7], "7"),
        ("Twice 9 is 18. The answer is 18.", "18"),
        ("So we get $\\boxed{-3}$.", "-3"),
    ],
)
def test_expected_answers_become_decimal_strings(expected, prepared):
    assert Number().prepare(case_of(expected)).expected == prepared


def test_working_becomes_the_solution_without_calculator_marks():
    case = Number().prepare(case_of("She has 2*9=<<2*9=18>>18 eggs.\n#### 1,018"))
    assert (case.expected, case.solution) == ("1018", "She has 2*9=18 eggs.")


@pytest.mark.parametrize("expected", ["many", "3 or 4", "10:45", "2x", True, [1, 2], {}, "", None])
def test_what_is_not_a_number_is_refused_by_its_place(expected):
    with pytest.raises(KurabeError, match=r"cases\.jsonl, row 1: the expected answer"):
        Number().prepare(case_of(expected))


def test_numbers_are_compared_exactly():
    task = Number()
    case = task.prepare(case_of("12345678901234567"))
    assert task.score("12345678901234567", case).value == 1
    assert task.score("12345678901234568", case).value == 0
    assert task.merge(["5", "18", "18.0"], Random(0)) == ("18", 2)


def test_a_tolerance_is_relative_and_includes_its_bound(here):
    rows = [{"question": f"Q{n}?", "answer": a} for n, a in enumerate([100, -0.1, 0, 1e6])]
    replies = ["101", "-0.101", "0.001", "1,010,001"]
    assert accuracy(score(rows, replies)) == 0
    assert "kurabe score DATA" in refusal(kurabe("score", "last", "--tolerance", "0.01"))
    assert accuracy(score(rows, replies, "--tolerance", "0.01")) == 0.5
    assert "--task number" in refusal(score(rows, replies, "--tolerance", "0.01", "--task", "qa"))
