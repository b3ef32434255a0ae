"""A list of phrases that was typed as one text is split or refused, and never passes a reply."""

import csv
import json
from pathlib import Path

import pytest
from support.cli import kurabe, write_jsonl

CLEAR = [
    "[cash, card]",
    "[cash; card]",
    "［cash，card］",
    "[“cash”, “card”]",
    "[‘cash’, ‘card’]",
    "['cash' 'card']",
    '["cash", "card"]',
    '"cash", "card"',
    "“cash”, “card”",
    "「cash」「card」",
    "“card”",
    "cash\ncard",
    "cash,\r\ncard\r\n",
    "- cash\n- card",
    "・cash\n・card",
    "[2,400, card]",
    '[“cash", "card”]',
    "【cash】【card】",
]
AMBIGUOUS = [
    "cash, card",
    "cash,card",
    "cash; card",
    "cash、card",
    "cash，card",
    "cash | card",
    "cash / card",
    "cash｜card",
    "• cash • card",
    "{cash, card}",
    "Cash, card, or cheque.",
    "not stated, by card",
    "cash, card\ncheque",
    "1,2,3",
    "10,20",
    "現金・カード",
    "{'cash', 'card'}",
    "I do not know, I cannot say",
]
PHRASES = [
    "2,400",
    "¥1,234,500 a month",
    "2,5 kg",
    "March 3, 2024",
    "max(a, b)",
    "km/h",
    "ジョン・スミス",
    "don't",
    "I'm sorry, but I can't help",
    "Yes, we deliver on Sundays.",
    "申し訳ありませんが、お答えできません",
]


def score(form, check, value, reply="Pay by card."):
    """Score one reply against one case, whose check is one text in a cell or a string."""
    with Path(f"cases.{form}").open("w", newline="", encoding="utf-8") as file:
        if form == "csv":
            csv.writer(file).writerows([["question", check], ["How do I pay?", value]])
        elif form == "yaml":
            file.write(
                f"- question: How do I pay?\n  {check}: {json.dumps(value, ensure_ascii=False)}\n"
            )
        else:
            json.dump({"question": "How do I pay?", check: value}, file)
    return score_file(f"cases.{form}", reply)


def score_file(name, reply):
    write_jsonl("replies.jsonl", [{"output": reply}])
    return kurabe("score", name, "--pred", "replies.jsonl", "--min-score", "1")


@pytest.mark.parametrize("form", ["csv", "yaml", "jsonl"])
def test_clear_lists_are_split(here, form):
    for value in CLEAR:
        assert score(form, "must_not_include", value).code == 1, value
        assert score(form, "must_include", value).code == 0, value


@pytest.mark.parametrize("form", ["csv", "yaml", "jsonl"])
def test_what_may_be_a_list_or_a_phrase_is_refused(here, form):
    for value in AMBIGUOUS:
        ran = score(form, "must_not_include", value)
        assert ran.code == 2 and "two ways" in ran.err, value


def test_both_spellings_that_the_refusal_shows_work(here):
    said = " ".join(score("csv", "must_not_include", "cash, card").err.split())
    assert "cases.csv, line 2" in said and '["cash", "card"]' in said and '["cash, card"]' in said
    assert score("csv", "must_not_include", '["cash", "card"]').code == 1
    assert score("csv", "must_not_include", '["cash, card"]').code == 0


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_numbers_and_sentences_stay_whole(here, form):
    for value in PHRASES:
        assert score(form, "must_include", value, f"So: {value}").code == 0, value
        assert score(form, "must_include", value, value[: len(value) * 2 // 3]).code == 1, value


def test_one_item_in_brackets_is_text_only_where_it_had_to_be_quoted(here):
    assert score("yaml", "must_not_include", "[card]").code == 0
    assert score("csv", "must_not_include", "[card]").code == 2
    assert score("csv", "must_not_include", "[100,200]").code == 2


@pytest.mark.parametrize(
    ("written", "code"),
    [
        ("[現金、カード]", 2),
        ("[cash; card]", 2),
        ("[“現金”, “カード”]", 1),
        ('["現金、カード"]', 0),
    ],
)
def test_inline_yaml_lists(here, written, code):
    (here / "a.yaml").write_text(
        f"- question: 支払いは？\n  must_not_include: {written}\n", "utf-8"
    )
    assert score_file("a.yaml", "カードです").code == code


@pytest.mark.parametrize(
    ("value", "code"),
    [("cash\ncard", 1), ("cash, card", 2), ("[cash, card]", 2), (r"\d{2,3}, \d", 0), ("[,;]", 0)],
)
def test_patterns(here, value, code):
    assert score("csv", "must_not_match", value).code == code


def test_several_functions_in_a_cell(here):
    (here / "own.py").write_text("def yes(reply): return True\ndef no(reply): return False\n")
    (here / "app.py").write_text("def answer(question): return 'By card.'\n")
    (here / "a.csv").write_text('question,function\nHow?,"own.py:yes, own.py:no"\n')
    assert kurabe("run", "a.csv", "-m", "python:app.py:answer", "--min-score", "1").code == 1


@pytest.mark.parametrize("form", ["csv", "yaml"])
@pytest.mark.parametrize("check", ["must_include", "must_not_include", "must_not_match"])
def test_a_sentence_is_read_without_a_word(here, form, check):
    for value in ["Sorry, I can't help", "Monday, March 3", "はい、承知しました"]:
        ran = score(form, check, value, f"So: {value}")
        assert ran.code == ("_not_" in check) and "two ways" not in ran.err, value


@pytest.mark.parametrize(
    ("value", "form", "check", "code", "mentioned"),
    [
        ("Paris, France", "yaml", "must_include", 0, False),
        ("Paris, France", "jsonl", "must_match", 0, False),
        ("Paris, France", "csv", "must_include", 0, True),
        ("Paris, France", "yaml", "must_not_include", 2, True),
        ("Paris, France", "csv", "must_not_include", 2, True),
        ("[citation needed]", "csv", "must_include", 0, True),
        ("cash, card", "yaml", "must_include", 0, True),
        ("cash, card", "csv", "must_include", 2, True),
    ],
)
def test_a_doubtful_text_is_trusted_where_a_misreading_would_show(
    here, value, form, check, code, mentioned
):
    ran = score(form, check, value, f"So: {value}")
    assert (ran.code, "two ways" in " ".join(ran.err.split())) == (code, mentioned)


def test_the_lines_of_a_required_address_are_not_alternatives(here):
    assert score("yaml", "must_include", "Acme Ltd\n12 High Street", "Ask Acme Ltd.").code == 1
