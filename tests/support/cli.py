"""Running the command line as a user does, and making small files for it."""

import io
import json
import re
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from support.server import last_prompt

from kurabe.cli import main


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)


def kurabe(*arguments):
    """Run a command in this process."""
    out, err = (io.TextIOWrapper(io.BytesIO(), encoding="utf-8") for _ in range(2))
    argv = ["kurabe", *map(str, arguments)]
    with patch.object(sys, "argv", argv), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as stop:
            code = stop.code
    out.flush(), err.flush()
    return Ran(code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


def start(*arguments, **options):
    """Start a command in a process of its own."""
    command = [sys.executable, "-m", "kurabe", *map(str, arguments)]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, **options)


def write_jsonl(path, rows):
    lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    Path(path).write_text("".join(lines), encoding="utf-8")
    return path


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").split("\n") if line]


def results_in(path):
    """A file's rows without their times, which differ from run to run."""
    return [row | {"seconds": None} for row in read_jsonl(path)]


def reviews(path, count, first=0):
    """Numbered reviews. The odd ones are positive."""
    numbers = range(first, first + count)
    rows = ({"id": f"c{n}", "text": f"review #{n}", "label": label_of(n)} for n in numbers)
    return write_jsonl(path, rows)


def label_of(number):
    return "positive" if number % 2 else "negative"


def number_of(body):
    """Which numbered review a request asks about."""
    return int(re.findall(r"#(\d+)", last_prompt(body))[-1])


def says(label, confidence=0.9):
    return json.dumps({"label": label, "confidence": confidence, "reason": "so it seems"})


def truthful(body):
    return says(label_of(number_of(body)))


def erratic(body):
    """Right about two times in three, decided by the request alone."""
    wrong = (number_of(body) + body.get("seed", 0) + len(body["messages"])) % 3 == 0
    return says(label_of(number_of(body) + wrong))
