"""The demo, on its real model."""

import re
from pathlib import Path

import pytest
from support.cli import kurabe

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_the_demo_has_the_winner_that_the_readme_shows(here):
    experiment = re.search(r"kurabe run (\S+)", (ROOT / "Makefile").read_text())[1]
    summary = kurabe("run", ROOT / experiment, "--json").json
    winner = summary["arms"][summary["winner"]]
    assert winner["against_baseline"]["verdict"] == "better"
    assert f"{winner['name']} is really ahead" in (ROOT / "README.md").read_text("utf-8")
