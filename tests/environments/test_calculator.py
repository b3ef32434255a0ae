import random
from fractions import Fraction

import pytest

from kurabe.environments.base import ToolInputError
from kurabe.environments.calculator import calculate


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("0.1 + 0.2", "0.3"),
        ("17 * (4 + 9) =", "221"),
        ("250 / 8", "31.25"),
        ("1 / 3", "1/3 (about 0.333333333333)"),
        ("1 / 3 * 3", "1"),
        ("2^100", str(2**100)),
        ("-2**2", "-4"),
        ("2 ** -2", "0.25"),
        ("（１２＋３）×４÷５", "12"),
        ("$1,250.50 * 2", "2501"),
        ("max(1,250)", "250"),
        ("3 x 4", "12"),
        ("007 + 1e3", "1007"),
        ("15% of 80", "12"),
        ("80 * 15%", "12"),
        ("17 % 5 + 17%5 + 17 // 5", "7"),
        ("sqrt(6.25) + 27**(1/3)", "5.5"),
        ("sqrt(2)", "about 1.41421356237"),
        ("round(2.5) + round(-0.125, 2) + ceil(0.1)", "3.87"),
        ("1 ** 99999999999", "1"),
        ("1000 * 10", "10000"),
    ],
)
def test_values(expression, value):
    assert calculate(expression) == value


@pytest.mark.parametrize(
    ("expression", "complaint"),
    [
        ("9**9**9", "digits"),
        ("9**-9**9", "digits"),
        ("1.5**9**9", "digits"),
        ("2**(10**900+0.5)", "digits"),
        ("1e9999", "digits"),
        ("1e999999999", "cannot"),
        ("10**999 * 10**999", "digits"),
        ("round(1, 10**9)", "cannot"),
        ("1/0", "zero"),
        ("0**-1", "zero"),
        ("0**-0.5", "zero"),
        ("sqrt(-1)", "negative"),
        ("1+" * 600 + "1", "characters"),
        ("(" * 400 + "1" + ")" * 400, "cannot"),
        ("-" * 999 + "1", "cannot"),
        ("open(1)", "cannot"),
        ("(1).real", "cannot"),
        ("1,5 + 2", "cannot"),
        ("2 apples", "cannot"),
        ("True", "cannot"),
        ("", "cannot"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(expression, complaint):
    with pytest.raises(ToolInputError, match=complaint):
        calculate(expression)


def test_random_expressions_equal_their_fractions():
    rng = random.Random(0)

    def grow(depth):
        if not depth:
            text = f"{rng.randint(1, 999)}.{rng.randint(0, 99)}"
            return text, Fraction(text)
        (a, x), (b, y) = grow(rng.randrange(depth)), grow(rng.randrange(depth))
        sign, value = rng.choice([("+", x + y), ("-", x - y), ("*", x * y), ("/", x / y)])
        return f"({a} {sign} {b})", value

    for text, value in (grow(4) for _ in range(300)):
        assert Fraction(calculate(text).split()[0]) == value


def test_any_text_gives_a_value_or_a_complaint():
    rng, values = random.Random(0), 0
    pieces = [*"0199+-*/%^().,e ", "**", "sqrt(", "round(", "min(", "pi", "\0", "\\"]
    for _ in range(5000):
        try:
            values += bool(calculate("".join(rng.choices(pieces, k=rng.randrange(9)))))
        except ToolInputError as error:
            assert str(error).endswith(".")
    assert values > 200
