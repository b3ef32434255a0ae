"""The command that collects a person's scores of a sample of a run's replies."""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kurabe.cli import options as flags
from kurabe.cli import output
from kurabe.core.text import counted, fold, inert

if TYPE_CHECKING:
    from kurabe.runner.labelling import Question, Sample

_ALSO = {
    "y": ("1", "p", "pass", "true"),
    "n": ("0", "f", "fail", "false"),
    "a": ("1",),
    "b": ("2",),
    "t": ("0", "="),
}
_COMMANDS = {"s": "skip", "u": "undo", "q": "quit"}


@click.command()
@click.argument("run", default="last")
@click.option("-n", "--limit", type=click.IntRange(1), metavar="N", help="Stop at N in all (100).")
@click.option("--view", is_flag=True, help="Ask in the viewer, not in the terminal.")
@click.option("--port", metavar="N", type=click.IntRange(0, 65535), help="As for `kurabe view`.")
@flags.flag("human_labels")
@click.option(
    "-o", "--out", metavar="FILE", type=Path, help="Write the labels so far, and ask for none."
)
@flags.store_flag
@flags.json_flag
def label(
    run: str,
    limit: int | None,
    view: bool,
    port: int | None,
    human_labels: str | None,
    out: Path | None,
    store: str | None,
    json: bool,
) -> None:
    """Score a random sample of a run's replies yourself, to check and correct its judge.

    You see neither the judge's verdict nor the arm. Each label is kept at once, and the same
    command goes on where it stopped.
    """
    from kurabe.api import labels as api
    from kurabe.api.result import load_result
    from kurabe.runner.labelling import USUAL_LABELS
    from kurabe.runner.summary import sample_of
    from kurabe.store.store import Store

    with Store(store, create=False) as opened:
        info = opened.run(run)
        if human_labels:
            api.import_labels(opened, info, human_labels)
        if out:
            click.echo(
                inert(f"Wrote {counted(api.export_labels(opened, info, out), 'label')} to {out}"),
                err=True,
            )
        if not (human_labels or out):
            sample = sample_of(opened, info)
            if view:
                _serve(store, port, f"/runs/{info.id}/label" + f"?most={limit}" * bool(limit))
            else:
                with output.stdout_kept_clear() if json else nullcontext():
                    count = _collect(sample, opened.folder, limit or USUAL_LABELS)
                    has = counted(count, "label")
                    print(f"\nThe sample has {has}. `kurabe show {info.id}` reports on the judge.")
    if json:
        output.print_json(load_result(info.id, store).to_dict())
    elif human_labels:
        output.print_summary(load_result(info.id, store))


def _serve(store: str | None, port: int | None, path: str) -> None:
    from kurabe.viewer.pages import Pages
    from kurabe.viewer.server import serve

    serve(Pages(store), port, path, lambda url: click.echo(f"{url}\nPress Ctrl-C to stop."))


def _collect(sample: "Sample", folder: Path, most: int) -> int:
    """Ask until the sample has enough labels or the person stops, and say how many it has."""
    from kurabe.store.labels import save_label, stored_labels

    stored = stored_labels(folder)
    questions = sample.questions(most)
    at = next((i for i, each in enumerate(questions) if each.key not in stored), len(questions))
    while at < len(questions):
        question = questions[at]
        _show(question, f"{at + 1:,} of {len(questions):,}")
        if (answer := _answer(question)) == "quit":
            break
        if answer == "undo":
            at = max(at - 1, 0)
            continue
        stored[question.key] = None if isinstance(answer, str) else answer
        save_label(folder, question.key, stored[question.key])
        at = next(
            (i for i in range(at, len(questions)) if questions[i].key not in stored), len(questions)
        )
    return sample.labels(stored).count


def _show(question: "Question", title: str) -> None:
    from rich.padding import Padding
    from rich.text import Text

    from kurabe.report.formatting import shown

    console = output.console()
    console.print()
    console.rule(Text(title), align="left", style="dim")
    rubrics = [("rubric", text) for text in question.criteria]
    for heading, text in (*question.material, *question.replies, *rubrics):
        console.print(Text(shown(heading), "bold"))
        # Indented, so that no text can pass for a heading or a question.
        console.print(Padding(Text(shown(text) or "(empty)"), (0, 0, 0, 2), expand=False))
    console.print(Text(f"\n{question.asked}", "bold"))


def _answer(question: "Question") -> float | str:
    """A score, or the name of a command."""
    choices = question.choices
    known: dict[str, float | str] = {
        word: name for key, name in _COMMANDS.items() for word in (key, name)
    }
    for choice in choices:
        known |= dict.fromkeys(
            (choice.key, fold(choice.title), *_ALSO.get(choice.key, ())), choice.score
        )
    offered = [f"{c.key} {c.title}" for c in choices if c.key != c.title]
    offered = offered or [f"{choices[0].key} to {choices[-1].key}"]
    prompt = f"[{', '.join([*offered, *map(' '.join, _COMMANDS.items())])}] "
    while True:
        try:
            typed = fold(input(prompt)).strip()
        except (EOFError, KeyboardInterrupt):
            return "quit"
        except UnicodeDecodeError:
            continue
        if typed in known:
            return known[typed]
