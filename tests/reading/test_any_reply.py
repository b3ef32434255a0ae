"""Whatever a model writes, every reader returns a valid answer or None."""

from decimal import Decimal
from random import Random

import msgspec
import pytest
from support.questions import REPLIES, rows_of

from kurabe.reading.choices import read_choice
from kurabe.reading.jsontext import json_values
from kurabe.reading.labels import LabelReader
from kurabe.reading.numbers import read_number
from kurabe.reading.short import find_short_answer
from kurabe.reading.statements import scan

LABELS = ("positive", "negative", "1", "a", "ポジティブ")
READER = LabelReader(LABELS)
OPTIONS = {"A": "positive", "B": "12", "C": "", "D": "ポジティブ"}
PIECES = [
    *"{}[]()\"'`:,.\\/*$%=-+^<>#\n\r\t 0129AaIİß½万千。：「」｛｝٣²",
    *("Answer:", "the answer is ", "答えは", "\\boxed{", "\\frac", "####", "Finish[", "<answer>"),
    *("<think>", "</think>", "```", "\n\nQ: ", '"label": ', '"answer": ', '"confidence": ', '{"'),
    *(
        "positive",
        "negative",
        "ポジティブ",
        " not ",
        " or ",
        "1,000",
        "1 000",
        "e99",
        "分の",
        "null",
    ),
    *("\\ud800", "\\u", "NaN", "one ", "hundred", "Wait", "1.234", "十", "\u2028", "\x00"),
]


def check(reply, cut):
    label = READER.read(reply, cut=cut, reasoned=len(reply) % 2 == 0)
    assert label is None or (label.label in LABELS and 0 <= (label.confidence or 0) <= 1)
    scanned = scan(reply, cut=cut)
    number, short = read_number(scanned), find_short_answer(scanned, reasoned=cut)
    short = short and short.answer
    assert number is None or Decimal(number).is_finite()
    assert read_choice(scanned, OPTIONS) in (None, *OPTIONS)
    assert short is None or short.strip()
    assert msgspec.json.encode([label, short, json_values(reply)])


def test_random_replies():
    rng = Random(0)
    for _ in range(3000):
        check("".join(rng.choices(PIECES, k=rng.randint(1, 14))), rng.random() < 0.3)


def test_replies_cut_off_at_every_place():
    for row in rows_of(REPLIES)[::2]:
        for end in range(len(row["reply"])):
            check(row["reply"][:end], True)


@pytest.mark.parametrize("piece", ["{", '{"a":', "[", " ", "1", "1,", "not positive ", "Answer: "])
def test_a_model_stuck_in_a_loop(piece):
    check("x" + piece * (50_000 // len(piece)) + "x", False)
