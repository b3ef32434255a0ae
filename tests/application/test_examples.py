"""The gate catches each regression that the README of examples/apps plants, and says why."""

import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.cli import kurabe

APPS = Path(__file__).parents[2] / "examples/apps"
ROW = r"\| `(\w+)` \|.*\| In `(\S+)`, `(.*)` to `(.*)` \| `(.*)` \|"
PLANTED = {name: rest for name, *rest in re.findall(ROW, (APPS / "README.md").read_text())}


@contextmanager
def source():
    if Path("experiment.yaml").exists():
        yield ["experiment.yaml"]
        return
    with subprocess.Popen([sys.executable, "server.py", "0"], stdout=subprocess.PIPE) as server:
        try:
            yield ["cases.yaml", "-m", server.stdout.readline().decode().strip()]
        finally:
            server.kill()


def run(*flags):
    with source() as given:
        return kurabe("run", *given, *flags)


@pytest.mark.parametrize("name", ["retrieval", "agent", "conversation"])
def test_the_planted_regression_is_caught(here, name):
    file, old, new, why = PLANTED[name]
    shutil.copytree(APPS / name, ".", dirs_exist_ok=True)
    sound = run("--out", "baseline.jsonl", "--min-score", 1)
    assert sound.code == 0, sound.out + sound.err
    Path(file).write_text(Path(file).read_text().replace(old, new))
    broken = run("--baseline", "baseline.jsonl", "--markdown", "comment.md")
    assert broken.code == 1 and why in " ".join(broken.out.split()), broken.out + broken.err
    assert " ".join(why.split()[:3]) in Path("comment.md").read_text()
