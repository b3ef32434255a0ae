import asyncio
import io
import signal
import subprocess
import sys

import pytest

from kurabe.core.request import Message, Request
from kurabe.models import human
from kurabe.models.base import ModelSettings, SourceError


def ask(model, text):
    return model.complete(Request((Message("user", text),)))


@pytest.fixture
def model():
    return human.HumanModel("human", ModelSettings())


async def test_pasted_replies_are_taken_in_turn(model, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("one\r\n\r\nmore\r\n.\r\n.\n三"))
    replies = await asyncio.gather(*(ask(model, text) for text in ("1st\x1b[2J", "2nd", "3rd")))
    assert [reply.text for reply in replies] == ["one\n\nmore", "", "三"]
    shown = capsys.readouterr()
    assert shown.out == ""
    assert shown.err.index("1st\\x1b[2J") < shown.err.index("2nd") < shown.err.index("3rd")


async def test_the_end_of_input_stops_the_run(model, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("\n"))
    with pytest.raises(SourceError, match="run this again"):
        await ask(model, "Hello")


def test_ctrl_c_while_waiting_for_a_reply_exits_cleanly():
    program = """
import asyncio, signal, sys
from kurabe.core.request import Request
from kurabe.models import base, human
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    asyncio.run(human.HumanModel("human", base.ModelSettings()).complete(Request(())))
except KeyboardInterrupt:
    sys.exit(130)
"""
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", program], stdin=pipe, stderr=pipe) as process:
        assert any(b"your reply" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
