"""The Python API, as a script or a notebook uses it."""

import subprocess
import sys
from pathlib import Path

import click
import pandas as pd
import pytest
from support.cli import erratic, label_of, truthful
from support.server import ScriptedServer

import kurabe
from kurabe.cli import COMMANDS
from kurabe.cli import kurabe as commands

ROWS = [{"text": f"review #{n}", "label": label_of(n)} for n in range(12)]


@pytest.fixture
def server(here):
    with ScriptedServer(truthful) as server:
        yield server


def test_from_rows_to_predictions(server):
    options = {"model": "openai:x", "base_url": server.url, "train": ROWS[:4]}
    result = kurabe.run(pd.DataFrame(ROWS), strategies=["zero", "few(2)"], **options)
    assert result.passed
    assert result.summary.arms[1].metrics["accuracy"].value == 1
    assert result.to_frame().groupby("strategy").score.sum().to_dict() == {"zero": 12, "few(2)": 12}
    assert "few(2)" in repr(result)
    assert kurabe.load(result.id).to_dict() == result.to_dict()
    assert "few(2)" in result.table("md")
    assert "few(2)" in result._repr_html_()
    result.report("report.html")
    assert "few(2)" in Path("report.html").read_text("utf-8")
    result.save("arm.json", arm=1)
    (row,) = kurabe.predict([{"text": "#41", "shop": "A"}], using="arm.json")
    assert (row["shop"], row["answer"]) == ("A", "positive")


def test_diff_and_gate(server):
    options = {"model": "openai:x", "base_url": server.url, "strategy": "zero"}
    old = kurabe.run(ROWS, **options)
    server.script = erratic
    new = kurabe.run(ROWS, fresh=True, baseline=old.id, **options)
    assert (new.complete, new.passed) == (True, False)
    assert len(kurabe.diff(old, new).broken) == 4


async def test_it_works_inside_a_running_event_loop(server):
    model = f"openai:x@{server.url}"
    assert kurabe.run(ROWS, model=model, strategy="zero").complete
    assert kurabe.ask("#3", model=model, labels=["negative", "positive"]).answer == "positive"
    with pytest.raises(kurabe.KurabeError, match="Did you mean 'strategies'"):
        kurabe.run(ROWS, model=model, stratgies=["zero"])


def test_every_public_name_exists():
    assert all(getattr(kurabe, name).__doc__ for name in kurabe.__all__)


def test_help_imports_nothing_heavy():
    probe = (
        "import sys; from kurabe.cli import kurabe; kurabe.main(['--help'], standalone_mode=False);"
        " print({'numpy', 'aiohttp', 'rich', 'jinja2', 'asyncio', 'msgspec'} & set(sys.modules))"
    )
    ran = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True)
    assert ran.stdout.endswith("set()\n")


def test_the_list_of_commands_says_what_each_says_of_itself():
    context = click.Context(commands)
    for name, (_, summary) in COMMANDS.items():
        assert commands.get_command(context, name).get_short_help_str(200) == summary
