"""The command line. Each command imports what it needs when it runs, so that help is quick."""

import atexit
import gc
import os
import sys
from importlib import import_module
from typing import Any

import click

from kurabe.core.errors import KurabeError, suggest
from kurabe.core.memory import collecting_seldom
from kurabe.core.secrets import load_env_file, scrub
from kurabe.core.version import VERSION

COMMANDS = {
    "run": ("evaluate", "Run arms over cases, and say which is best."),
    "optimize": (
        "search",
        "Search for a better prompt, and check it on cases that the search never saw.",
    ),
    "score": ("evaluate", "Analyse replies that were produced elsewhere, with no model."),
    "ask": ("evaluate", "Answer one question, showing the steps as they happen."),
    "save": ("evaluate", "Keep an arm for use with `predict`."),
    "predict": ("evaluate", "Apply a saved arm to unlabelled data."),
    "prompt": ("prompts", "Write a built-in prompt out as a file to start from."),
    "diff": ("evalsets", "Show the cases that a change broke and fixed."),
    "label": (
        "label",
        "Score a random sample of a run's replies yourself, to check and correct its judge.",
    ),
    "init": ("evalsets", "Write a starter experiment, eval set and prompt."),
    "cases": ("evalsets", "Keep up an eval set."),
    "schema": (
        "evalsets",
        "Print a JSON Schema of experiment files or files of cases, for editors.",
    ),
    "runs": ("browse", "List the stored runs, the latest first."),
    "show": (
        "browse",
        "Show a run in detail, or with CASE that case's prompts, replies and steps.",
    ),
    "export": ("browse", "Write a run's rows, or send its traces."),
    "report": ("browse", "Write a run as a page, a table or a chart."),
    "table": (
        "browse",
        "Set runs side by side: arms down, data sets across, and the best in bold.",
    ),
    "view": ("browse", "Browse the store's runs at 127.0.0.1, until Ctrl-C."),
    "prune": ("browse", "Delete runs from the store, after saying what goes."),
}
"""Each command's module and first sentence, so that listing them imports none."""
GATE_FAILED, BAD_INPUT, INCOMPLETE, INTERRUPTED = 1, 2, 3, 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:
                return None
            ctx.fail(f"There is no command {cmd_name!r}. {suggest(cmd_name, COMMANDS, most=20)}")
        module = import_module(f"kurabe.cli.{COMMANDS[cmd_name][0]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # Click would exit 1, which means a failed gate.
            return _reader_left()


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="kurabe")
def kurabe() -> None:
    """Find which way of asking a language model works best, and whether the difference is real."""
    load_env_file()


def main() -> None:
    """Run a command, and turn whatever ends it into a message and an exit code."""
    atexit.register(gc.freeze)  # Else Python walks every imported module again as it exits.
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    try:
        with collecting_seldom():
            code = kurabe.main(prog_name="kurabe", standalone_mode=False)
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        code = BAD_INPUT
    except KurabeError as error:
        code = _fail(str(error), BAD_INPUT)
    except (click.Abort, KeyboardInterrupt):
        code = _fail("Interrupted. What was done is stored: the same command resumes.", INTERRUPTED)
    except BrokenPipeError:
        code = _reader_left()
    except OSError as error:
        code = _fail(f"{error.filename or 'A file'}: {error.strerror or error}", BAD_INPUT)
    except Exception:  # A bug, here or in a plugin. Python's own code, 1, would mean a failed gate.
        import traceback

        code = _fail(f"an unexpected error.\n{traceback.format_exc()}", BAD_INPUT)
    sys.exit(code or 0)


def _reader_left() -> int:
    """End quietly when a reader such as `head` has seen enough."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def _fail(message: str, code: int) -> int:
    from kurabe.core.text import inert

    print(f"kurabe: {inert(scrub(message))}", file=sys.stderr)
    return code
