"""An application's run that a release left unfinished goes on, but never under a gate."""

import shutil
from pathlib import Path

import pytest
from support.cli import start

FIXTURE = Path(__file__).parents[1] / "fixtures" / "v1" / "app"


@pytest.mark.parametrize(("flags", "calls"), [((), 1), (("--min-score", 1), 4)])
def test_it_is_finished(tmp_path, monkeypatch, flags, calls):
    monkeypatch.chdir(shutil.copytree(FIXTURE, tmp_path / "app"))
    Path("mended").touch()
    process = start("run", "cases.jsonl", "-m", "python:app.py:answer", "--store", "store", *flags)
    process.communicate(timeout=60)
    assert (process.returncode, len(Path("calls.log").read_text().split())) == (0, calls)
