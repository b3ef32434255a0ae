"""Programs that were written against the release, in forms that its manual allowed."""

from pathlib import Path

import pytest
from support.cli import reviews, write_jsonl

import kurabe

MODEL = "python:app.py:answer"


@pytest.fixture(autouse=True)
def _app(here):
    Path("app.py").write_text("def answer(text): return 'positive'\n")
    reviews("a.jsonl", 4)


def test_files_may_come_from_a_generator():
    reviews("b.jsonl", 4, first=4)
    assert kurabe.run(Path().glob("*.jsonl"), model=MODEL).summary.cases == 8


def test_an_env_file_neither_moves_the_store_nor_must_be_utf8():
    Path(".env").write_bytes("# 設定\nKURABE_STORE=elsewhere\n".encode("cp932"))
    assert kurabe.run("a.jsonl", model=MODEL).store.name == ".kurabe"


def test_a_reference_beside_a_label_is_no_rival():
    rows = [{"text": f"t{n}", "label": "ab"[n % 2], "reference": f"ticket {n}"} for n in range(6)]
    assert {row["expected"] for row in kurabe.run(rows, model=MODEL).rows()} == {"a", "b"}


def test_replies_may_be_in_two_columns_that_agree():
    write_jsonl("replies.jsonl", [{"output": "positive", "completion": "positive"}] * 4)
    assert kurabe.score("a.jsonl", pred="replies.jsonl").complete


def test_an_applications_background_task_is_cleaned_up():
    Path("app.py").write_text(
        "import asyncio, pathlib\nTASKS = []\nasync def flush():\n"
        "    try: await asyncio.Future()\n    finally: pathlib.Path('flushed').touch()\n"
        "async def answer(text): TASKS.append(asyncio.create_task(flush()))\n"
    )
    kurabe.run("a.jsonl", model=MODEL)
    assert Path("flushed").exists()


def test_a_plugins_own_members_keep_their_names():
    Path("plugin.py").write_text(
        "import kurabe\nclass Mine(kurabe.Task, frozen=True):\n    name = 'mine'\n"
        "    display: str = 'wide'\n    def instruction(self): return ''\n"
        "    def read(self, reply): return kurabe.Reading(reply.text)\n"
        "class Own(kurabe.Model):\n    source = 'own'\n    def check_case(self, text): pass\n"
        "    async def complete(self, request): return kurabe.Completion('positive')\n"
    )
    result = kurabe.run("a.jsonl", plugin="plugin.py", task="mine", model="own:x", strategy="zero")
    assert result.summary.arms[0].metrics["accuracy"].value == 0.5
