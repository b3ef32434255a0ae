"""Replies made elsewhere meet their own cases, in whatever order they come."""

from random import Random

import pytest
from support.asking import accuracy, refusal, score


def cases(count=4, **keys):
    return [
        {"question": f"What is {n} + 10?", "answer": n + 10, **{k: f(n) for k, f in keys.items()}}
        for n in range(count)
    ]


def replies(rows, *copied, **renamed):
    """The right reply to each row, last first, with some of its columns."""
    columns = dict(zip(copied, copied, strict=True)) | renamed
    return [
        {"output": f"Answer: {row['answer']}", **{new: row[old] for new, old in columns.items()}}
        for row in reversed(rows)
    ]


@pytest.mark.parametrize("seed", range(25))
def test_shuffling_keyed_replies_changes_no_score(here, seed):
    random = Random(seed)
    key = random.choice(["id", "question_id", "idx", "QID", "uuid", "filename", "問題番号"])
    spelt = random.choice([int, float, str, "q{}".format])
    rows = cases(random.randint(5, 30), topic=lambda n: n % 3, **{key: spelt})
    given = replies(rows, *random.choice([[key], ["question"], [key, "question", "topic"]]))
    wrong = random.sample(given, random.randrange(len(given)))
    for reply in wrong:
        reply["output"] = "Answer: 1"
    for _ in range(3):
        random.shuffle(given)
        assert accuracy(score(rows, given)) == pytest.approx(1 - len(wrong) / len(rows))


def test_a_key_of_two_columns_and_an_input_under_another_name(here):
    rows = cases(subject=lambda n: "ab"[n // 2], idx=lambda n: n % 2)
    assert accuracy(score(rows, replies(rows, "subject", "idx"))) == 1
    assert accuracy(score(rows, replies(rows, prompt="question"))) == 1


def test_a_copy_of_the_gold_shows_the_order(here):
    rows = cases(gold=lambda n: n + 10)
    assert accuracy(score(rows, replies(rows, "gold"))) == 1


def test_a_missing_or_unknown_key_is_an_error(here):
    rows = cases(question_id=str)
    given = replies(rows, "question_id")
    given[0]["question_id"] = "9"
    assert "no reply for 1 of the cases' ids ('3')" in refusal(score(rows, given))


def test_shuffled_row_numbers_are_asked_about(here):
    assert "'idx'" in refusal(score(cases(), replies(cases(idx=int), "idx")))


def test_columns_that_say_nothing_of_order_leave_it_to_position(here):
    rows = cases(split=lambda n: "test", run_id=lambda n: "a")
    given = replies(rows, "split")[::-1]
    for number, reply in enumerate(given):
        reply |= {"run_id": "b", "request_id": f"r{9 - number}", "answer": 13 - number}
    assert accuracy(score(rows, given)) == 1


def test_two_columns_of_replies_are_asked_about(here):
    given = [reply | {"prediction": "1"} for reply in replies(cases())]
    assert "replies.jsonl:COLUMN" in refusal(score(cases(), given))


def test_keys_that_disagree_or_repeat_are_asked_about(here):
    rows = cases(idx=int, topic=lambda n: n // 2)
    renumbered = [reply | {"idx": n} for n, reply in enumerate(replies(rows, "question"))]
    assert "--pred-id" in refusal(score(rows, renumbered))
    assert accuracy(score(rows, renumbered, "--pred-id", "question")) == 1
    assert "--pred-id" in refusal(score(rows, replies(rows, "topic")))


def test_keys_with_different_names(here):
    rows = cases(question_id="q{}".format)
    given = replies(rows, custom_id="question_id")
    assert "--id" in refusal(score(rows, given))
    assert accuracy(score(rows, given, "--id", "question_id", "--pred-id", "custom_id")) == 1
    assert "--id" in refusal(score(rows, given, "--pred-id", "custom_id"))


@pytest.mark.parametrize(
    "trace",
    [
        lambda n, row: {"prompt": f"Solve this.\n{row['question']}"},
        lambda n, row: {"messages": [{"role": "user", "content": row["question"]}]},
        lambda n, row: {"custom_id": f"request-{n + 1:02}"},
    ],
)
def test_any_trace_of_another_order_is_asked_about(here, trace):
    rows = cases()
    given = [reply | trace(n, rows[n]) for n, reply in enumerate(replies(rows)[::-1])]
    assert accuracy(score(rows, given)) == 1
    assert "another order" in refusal(score(rows, [given[1], given[0], *given[2:]]))
