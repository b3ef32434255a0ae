"""The command line. Each command imports what it needs when it runs, so that help is quick."""

import os
import sys
from importlib import import_module
from typing import Any

import click

from kurabe.core.errors import KurabeError, suggest
from kurabe.core.secrets import load_env_file, scrub
from kurabe.core.version import VERSION

COMMANDS = {
    **dict.fromkeys(("run", "score", "ask", "save", "predict"), "evaluate"),
    **dict.fromkeys(("diff", "init", "cases", "schema"), "evalsets"),
    **dict.fromkeys(("runs", "show", "export", "report", "table", "view", "prune"), "browse"),
}
"""Each command, with its module."""
GATE_FAILED, BAD_INPUT, INCOMPLETE, INTERRUPTED = 1, 2, 3, 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:
                return None
            ctx.fail(f"There is no command {cmd_name!r}. {suggest(cmd_name, COMMANDS, most=20)}")
        module = import_module(f"kurabe.cli.{COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name)
        return command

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
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    try:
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
