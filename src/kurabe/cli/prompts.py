"""The command that writes a built-in prompt out as a file."""

from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

import click

from kurabe.cli import options as flags
from kurabe.config.experiment import COLUMN_OPTIONS, OPTIONS

_WORDING = ("strategies", "task", "language", "labels", "describe", "train", "raw")
_AGENTS = ("tools", "corpus", "env", "plugins")


def _wording_flags(function: Callable[..., None]) -> Callable[..., None]:
    names = [name for name in OPTIONS if name in (*_WORDING, *_AGENTS, *COLUMN_OPTIONS)]
    return reduce(lambda wrapped, name: flags.flag(name)(wrapped), reversed(names), function)


@click.command(cls=flags.GroupedCommand)
@click.argument("source")
@click.option(
    "-o", "--out", "file", metavar="FILE", type=Path, help="NAME.prompt.yaml; else stdout."
)
@_wording_flags
def prompt(source: str, file: Path | None, **given: Any) -> None:
    """Write a built-in prompt out as a file to start from.

    SOURCE is the data that it is for. Run unchanged with the same strategy, the file sends the
    same messages.
    """
    from kurabe.config.built_in_prompt import built_in_prompt
    from kurabe.config.parse import read_experiment
    from kurabe.core.errors import KurabeError
    from kurabe.core.files import write_text

    if file and not file.name.endswith((".prompt.yaml", ".prompt.yml")):
        raise KurabeError(f"{file}: only a file named *.prompt.yaml is read as such a prompt.")
    if file and file.exists():
        raise KurabeError(f"{file} exists, and may hold your edits. Name another, or delete it.")
    text = built_in_prompt(read_experiment(source, given))
    if file:
        write_text(file, text)
    else:
        click.echo(text.encode(), nl=False)
