"""The commands that start, keep up and compare eval sets."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kurabe.cli import GATE_FAILED, output
from kurabe.cli import options as flags
from kurabe.core.errors import KurabeError
from kurabe.core.text import counted, inert

if TYPE_CHECKING:
    from kurabe.evalsets.upkeep import Added

_cases_file = click.argument("file", type=Path)


@click.command()
@click.argument("old")
@click.argument("new")
@click.option(
    "--arm",
    "arms",
    metavar="ARM",
    multiple=True,
    help="An arm's index or name. Given twice: the old arm, then the new.",
)
@click.option(
    "--gate",
    type=click.Choice(["broken", "significant", "none"]),
    default="broken",
    help="Exit 1 on any broken case (the default), only on a significant drop, or never.",
)
@click.option("--min-score", metavar="X", type=float, help="Also exit 1 if NEW scores below this.")
@click.option("--max-score", metavar="X", type=float, help="The same, where lower is better.")
@click.option("--junit", metavar="FILE", help="Write JUnit XML.")
@click.option("--markdown", metavar="FILE", help="Write Markdown for a pull request.")
@click.option("-o", "--out", "html", metavar="FILE", type=Path, help="Write a page of the changes.")
@flags.store_flag
@flags.json_flag
def diff(
    old: str,
    new: str,
    arms: tuple[str, ...],
    html: Path | None,
    store: str | None,
    json: bool | None,
    **gate: Any,
) -> int:
    """Show the cases that a change broke and fixed.

    OLD and NEW are each a run's id, `last`, `previous`, or a rows file.
    """
    from kurabe.core.files import refuse_to_overwrite
    from kurabe.evalsets.gate import Gate, check, load_results
    from kurabe.report.terminal.diff import print_gate

    for written in (html, gate["junit"], gate["markdown"]):
        refuse_to_overwrite(written, {"data": [old, new]})
    result = check(load_results(old, store), load_results(new, store), Gate(old, **gate), arms)
    assert result.diff is not None
    if html:
        from kurabe.report.pages import write_diff_page

        write_diff_page(result.diff, html, store, result.gaps)
    if json:
        output.print_json(result.diff)
    if result.exit_code or not json:
        print_gate(result, output.console(stderr=bool(json)))
    return result.exit_code


@click.command()
@click.argument("folder", metavar="[DIR]", type=Path, default=".")
def init(folder: Path) -> None:
    """Write a starter experiment, eval set and prompt. Nothing is overwritten."""
    import shlex

    from kurabe.evalsets.starter import write_starter

    written = write_starter(folder)
    click.echo(f"Wrote {', '.join(map(str, written))}.")
    click.echo(f"Next: kurabe run {shlex.quote(str(folder / 'experiment.yaml'))}")


@click.group()
def cases() -> None:
    """Keep up an eval set. Comments and order in its file are kept."""


@cases.command()
@_cases_file
@click.option("-f", "--field", metavar="NAME=TEXT", multiple=True, help="An input. Repeats.")
@click.option("--from", "run", metavar="RUN", help="Copy the failures of this run, or of `last`.")
@click.option("--case", metavar="ID", help="Copy only this case of the run.")
@click.option("--arm", metavar="N", type=int, help="Look only at this arm of the run.")
@click.option("--id", "id_", metavar="ID", help="The new case's id.")
@click.option("--note", metavar="TEXT", default="", help="Why the case is there.")
@click.option("--tag", metavar="AXIS=VALUE", multiple=True, help="Repeats.")
@click.option("--draft", is_flag=True, help="Do not count it yet.")
@click.option("--must-include", metavar="TEXT", multiple=True, help="Any one is enough. Repeats.")
@click.option("--must-include-all", metavar="TEXT", multiple=True, help="Repeats.")
@click.option("--must-not-include", metavar="TEXT", multiple=True, help="Repeats.")
@click.option("--must-match", metavar="REGEX", multiple=True, help="Repeats.")
@click.option("--must-not-match", metavar="REGEX", multiple=True, help="Repeats.")
@click.option("--max-chars", metavar="N", type=int)
@click.option("--min-chars", metavar="N", type=int)
@click.option("--expect", type=click.Choice(["answer", "abstain", "clarify"]))
@click.option("--rubric", metavar="TEXT", help="For the judge.")
@click.option("--function", metavar="FILE.py:NAME", help="Your own check.")
@flags.store_flag
def add(
    file: Path,
    field: tuple[str, ...],
    run: str | None,
    case: str | None,
    arm: int | None,
    id_: str | None,
    note: str,
    tag: tuple[str, ...],
    draft: bool,
    store: str | None,
    **given: Any,
) -> None:
    """Add a new case to FILE, or failures from a run. A case with no check is a draft."""
    from kurabe.evalsets import upkeep
    from kurabe.store.store import Store

    checks = {
        k: list(v) if type(v) is tuple else v for k, v in given.items() if v not in (None, ())
    }
    about: dict[str, Any] = {"id": id_, "note": note, "tags": _pairs(tag), "draft": draft}
    if run is None and case is None and arm is None:
        added = upkeep.add_case(file, upkeep.new_row(_pairs(field), checks, **about))
    elif field:
        raise KurabeError("A case from a run has its input already. Leave out --field.")
    elif case is None and (checks or any(about.values())):
        raise KurabeError("Checks, an id, a note and tags are for one case. Name it with --case.")
    else:
        with Store(store, create=False) as opened:
            source = (file, opened, run or "last")
            if case is None:
                added = upkeep.add_failures(*source, arm)
            else:
                added = upkeep.add_failure(*source, case, arm=arm, checks=checks, **about)
    _report(added, file)


@cases.command()
@_cases_file
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@click.option("--reason", metavar="TEXT", required=True, help="Why they no longer apply.")
def retire(file: Path, ids: tuple[str, ...], reason: str) -> None:
    """Stop cases from counting. They stay in FILE, with the reason and date."""
    from kurabe.evalsets import upkeep

    upkeep.retire(file, ids, reason)
    _say(f"Retired in {file}: {', '.join(ids)}.")


@cases.command()
@_cases_file
@click.option("--strict", is_flag=True, help="Exit 1 on advice too.")
@flags.store_flag
@flags.json_flag
def lint(file: Path, strict: bool, store: str | None, json: bool | None) -> int:
    """Find cases that cannot fail or cannot pass, duplicates, and missing kinds of case."""
    from contextlib import nullcontext

    from kurabe.evalsets.lint import lint as findings_of
    from kurabe.store.store import FILE_NAME, Store, store_folder

    has_runs = (store_folder(store) / FILE_NAME).exists()
    with output.stdout_kept_clear(), Store(store) if has_runs else nullcontext() as opened:
        findings = findings_of(file, opened)
    if json:
        output.print_json({"findings": findings})
    else:
        for line in [f"{f.level}: {f.message}" for f in findings] or [f"{file}: nothing to mend."]:
            _say(line)
    return GATE_FAILED if any(strict or f.level == "problem" for f in findings) else 0


@cases.command("import")
@_cases_file
@click.argument("source", type=Path)
@click.option("--input", "inputs", metavar="NAME", multiple=True, help="A log's input. Repeats.")
def import_(file: Path, source: Path, inputs: tuple[str, ...]) -> None:
    """Add to FILE from SOURCE: a log of bad answers, or promptfoo's tests."""
    from kurabe.evalsets.importing import import_cases

    _report(import_cases(file, source, inputs), file)


@cases.command()
@_cases_file
@click.argument("ids", metavar="[ID]...", nargs=-1)
def twin(file: Path, ids: tuple[str, ...]) -> None:
    """Draft unanswerable twins of these cases, or of all, by removing the answer."""
    from kurabe.evalsets.upkeep import add_twins

    _report(add_twins(file, ids), file)


def _pairs(items: Sequence[str]) -> dict[str, str]:
    for item in items:
        if "=" not in item[1:]:
            raise KurabeError(f"{item!r} is not of the form NAME=VALUE.")
    return {name.strip(): value for name, value in (item.split("=", 1) for item in items)}


def _report(added: "Added", file: Path) -> None:
    from kurabe.analysis.wording import listing

    for noun, ids in (("case", added.cases), ("draft", added.drafts)):
        if ids:
            _say(f"Added {counted(len(ids), noun)} to {file}: {listing(ids, 10)}.")
    if added.drafts:
        _say("A draft does not count. Review it, give it checks, and delete its `draft` line.")
    if same := added.duplicates:
        _say(f"Skipped {counted(len(same), 'duplicate')} of {listing([*dict.fromkeys(same)], 10)}.")
    if not (added.cases or added.drafts):
        _say(f"Nothing was added to {file}.")
    for note in added.notes:
        _say(note)


def _say(text: str) -> None:
    click.echo(inert(text))


@click.command()
@click.argument("kind", type=click.Choice(["experiment", "cases"]))
def schema(kind: str) -> None:
    """Print a JSON Schema of experiment files or files of cases, for editors."""
    from kurabe.config.schemas import cases_schema, experiment_schema

    output.print_json(experiment_schema() if kind == "experiment" else cases_schema())
