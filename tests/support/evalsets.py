"""Results and commands for the tests of eval sets."""

import sys

import pytest

from kurabe.analysis.results import gather
from kurabe.cli import main


def row(id, score, **more):
    status = "error" if score is None else "answered"
    return {"id": id, "status": status, "score": score, "output": f"said {score}"} | more


def results(*rows, name="rows", **scores):
    return gather(name, [*rows, *(row(id, score) for id, score in scores.items())])


def kurabe(capsys, *arguments):
    """Run a command in this process, and give its exit code, output and errors."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as ended:
        patch.setattr(sys, "argv", ["kurabe", *map(str, arguments)])
        main()
    return ended.value.code, *capsys.readouterr()
