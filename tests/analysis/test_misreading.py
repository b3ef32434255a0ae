"""Replies that may have been misread are pointed out, and what was read is shown."""

from pathlib import Path

import pytest
from support.cli import kurabe, write_jsonl


def warnings(expected, replies, *flags):
    rows = [{"id": n, "question": f"Q{n}?", "answer": x} for n, x in enumerate(expected)]
    write_jsonl("gold.jsonl", rows)
    write_jsonl("pred.jsonl", [{"output": reply} for reply in replies])
    found = kurabe("score", "gold.jsonl", "--pred", "pred.jsonl", "--json", *flags).json
    return " ".join(found["warnings"])


NUMBERS = range(101, 113)


@pytest.mark.parametrize(
    ("form", "said"),
    [
        ("Answer: 7\nsumma summarum ~> {} [END OF TURN]", "12 of the 12 wrong or unreadable"),
        ("@@ {} ; 7 ; 8 @@", "share one shape"),
    ],
)
def test_a_form_that_nobody_foresaw_is_shown(here, form, said):
    found = warnings(NUMBERS, map(form.format, NUMBERS))
    assert said in found and "may be at fault. Case 0 expects 101" in found


@pytest.mark.parametrize(
    "form", ["Answer: 7", "It is 7.", "Answer: 7, not {}.", "Answer: 7.{}", "It comes to 9{}."]
)
def test_a_model_that_is_simply_wrong_casts_no_doubt_on_the_reading(here, form):
    replies = [form.format(n) if n % 3 else form.replace("7", str(n)).format(5) for n in NUMBERS]
    assert "at fault" not in warnings(NUMBERS, replies)


def test_rounding_is_told_from_being_one_out(here):
    assert "--tolerance" in warnings([1 / 3, 2 / 3], ["0.33333", "0.66667"])
    assert "--tolerance" not in warnings([1 / 3, 2 / 3], ["0.33333", "0.6"], "--tolerance", 1e-9)
    assert "--tolerance" not in warnings([10_000, 20_000], ["10001", "20001"])


def test_show_marks_the_words_that_were_read_and_names_the_rule(here):
    warnings([18], ["<think>12?</think>9 pairs make 18.\nThe answer is 18 socks.<|im_end|>"])
    shown = kurabe("show", "last", "0").out
    assert "read by the rule 'stated answer'" in shown and "The answer is »18« socks" in shown


def test_a_right_answer_that_fails_a_check_was_not_misread(here):
    Path("check.py").write_text("def never(reply, expected): return False")
    assert "at fault" not in warnings(NUMBERS, map(str, NUMBERS), "--check", "check.py:never")
