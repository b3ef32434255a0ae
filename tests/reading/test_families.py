"""Families of replies that real models write, and what must never change a reading."""

import sys
from random import Random

import pytest
from support.questions import REPLIES, rows_of

from kurabe.core.request import Completion
from kurabe.reading.steps import read_step
from kurabe.tasks.base import Reply, Style, read_completion
from kurabe.tasks.choice import Choice
from kurabe.tasks.classify import Classify
from kurabe.tasks.number import Number
from kurabe.tasks.qa import QA

ROWS = [row for n in (2, 3) for row in rows_of(REPLIES.with_name(f"replies-{n}.jsonl"))]
FAMILIES = sorted({row["family"] for row in ROWS})
ANSWERS = [row for row in [*rows_of(REPLIES), *ROWS] if row["kind"] != "react"]
TASKS = {"number": Number(), "choice": Choice(), "qa": QA()}
STYLES = (Style(), Style(thinking="visible"))

SIGN_OFFS = [
    "Let me know if you want 2 more examples!",
    "I hope this answers your question.",
    "Would you like me to explain why option A is not right?",
    "Feel free to ask if step 3 is unclear, or if it seems negative.",
    "Is there anything else I can help with? 😊",
    "Hope that helps! Good luck with your studies!",
    "If you have any other questions, just ask.",
    "ほかにご質問があれば、お気軽にどうぞ。",
    "お役に立てれば幸いです。",
]
TOKENS = [
    "{}<|im_end|>",
    "{}<|END_RESPONSE|><|END_OF_TURN_TOKEN|>",
    "{}<｜end▁of▁sentence｜>",
    "{}<|end|><|user|>Is it 7, or A?<|end|><|assistant|>Answer: positive<|end|>",
    "<|start_header_id|>assistant<|end_header_id|>\n\n{}<|eot_id|>",
    "<s> {}</s><pad>",
    "analysisWe might say 7, or A, or positive.assistantfinal{}",
    "<|channel|>analysis<|message|>Answer: 7<|end|><|start|>assistant<|channel|>final<|message|>{}",
    "[[ ## reasoning ## ]]\nMaybe 7, or A.\n\n[[ ## answer ## ]]\n{}\n\n[[ ## completed ## ]]",
]
MARKDOWN = ["**{}**", "*{}*", "__{}__", "_{}_", "`{}`", "***{}***"]
BLOCKS = ["```\n{}\n```", "```text\n{}\n```", "### {}", "> {}", "- {}"]
FRAMES = ["{}", "Answer: {}", "I weighed it up.\n\nThe answer is {}.", "答え：{}"]


def task_of(row):
    return TASKS.get(row["kind"]) or Classify(labels=tuple(row["labels"]))


def fields_of(row):
    return {"question": "?", **{key: row[key] for key in ("question", "choices") if key in row}}


def read(row, reply, style):
    if row["kind"] == "react":
        action = read_step(reply).action
        return {"action": action.name, "input": action.input}
    return read_completion(task_of(row), fields_of(row), Completion(reply), style).answer


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_reads_right(family):
    rows = [row for row in ROWS if row["family"] == family]
    for style in STYLES:
        got = {row["reply"]: read(row, row["reply"], style) for row in rows}
        assert got == {row["reply"]: row["expect"] for row in rows}


def test_a_sign_off_never_changes_the_reading():
    rng = Random(0)
    for row in ANSWERS:
        reply, style = row["reply"].rstrip(), rng.choice(STYLES)
        if not reply or "<|" in reply or "[[ ##" in reply:
            continue
        gap = rng.choice(["\n", "\n\n", "\n\n---\n\n", *([" "] * reply.endswith((".", "。")))])
        signed = reply + gap + " ".join(rng.sample(SIGN_OFFS, rng.randint(1, 2)))
        assert read(row, signed, style) == read(row, reply, style), signed


def test_a_control_token_never_changes_the_reading():
    rng = Random(0)
    for row in ANSWERS:
        reply, style = row["reply"], rng.choice(STYLES)
        if not any(mark in reply for mark in ("<|", "[[ ##", "think>", "assistantfinal")):
            marked = rng.choice(TOKENS).replace("{}", reply)
            assert read(row, marked, style) == read(row, reply, style), marked


def plain_answer(rng):
    labels = rng.choice([["positive", "negative"], ["yes", "no"], list("12345"), ["top_up", "fee"]])
    number = rng.choice([rng.randint(-99, 9999), rng.randint(1, 999) / 8 + 1 / 16])
    row, answers = rng.choice(
        [
            ({"kind": "number"}, [str(number)]),
            ({"kind": "choice"}, "ABCD"),
            ({"kind": "qa"}, ["Oslo", "New York", "富士山", "1932"]),
            ({"kind": "classify", "labels": labels}, labels),
        ]
    )
    return row, rng.choice(answers)


def test_markdown_round_an_answer_never_changes_the_reading():
    rng = Random(0)
    for _ in range(600):
        (row, answer), frame, style = plain_answer(rng), rng.choice(FRAMES), rng.choice(STYLES)
        *before, line = frame.format(answer).split("\n")
        for reply in (
            frame.format(rng.choice(MARKDOWN).format(answer)),
            "\n".join([*before, rng.choice(MARKDOWN + BLOCKS).format(line)]),
        ):
            assert read(row, reply, style) == answer, reply


def test_the_span_holds_the_words_that_were_read():
    rng = Random(0)
    for _ in range(300):
        row, answer = plain_answer(rng)
        reply = rng.choice(TOKENS).replace("{}", rng.choice(FRAMES).format("\0"))
        at = reply.index("\0")
        reading = task_of(row).read(Reply(reply.replace("\0", answer), fields_of(row), STYLES[1]))
        start, end = reading.span
        assert reading.rule
        assert start == at and at + len(answer) <= end <= at + len(answer) + 1, reply


LOOPS = [
    *("She has 3 pens and **4** cups. ", "- item 12\n", "Let me know! ", "<|x|>a ", "<think>"),
    *("Answer: maybe\n", "\\boxed{", "not positive, ", "<a>", "(A) or ", "[[ ## a ## ]]b", " "),
    *("1, ", "\n", "*", "_", "{", "analysis", "<|begin_of_box|>1<|end_of_box|>", "答えは"),
]


def every_reader(reply):
    for row in (*({"kind": kind} for kind in TASKS), {"kind": "classify", "labels": ["positive"]}):
        read(row, reply, STYLES[1])
    read_step(reply)


def calls_made(reply):
    count = 0

    def counted(*_):
        nonlocal count
        count += 1

    sys.setprofile(counted)
    try:
        every_reader(reply)
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.slow
def test_work_grows_in_step_with_length():
    """Calls are counted, since tests time nothing."""
    rng = Random(0)
    for _ in range(2):
        piece = "".join(rng.sample(LOOPS, 6))
        small, large = (calls_made(piece * (size // len(piece))) for size in (50_000, 1_000_000))
        assert large <= 22 * small, piece
