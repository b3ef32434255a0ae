"""Making a command's flags from the declared options, and listing them in groups."""

from collections.abc import Callable
from typing import Any, TypeVar, get_args, get_origin

import click

from kurabe.config.experiment import OPTIONS, Experiment
from kurabe.core.text import unescaped

F = TypeVar("F", bound=Callable[..., Any])
_FIRST = "To start"
_GROUPS = (_FIRST, *dict.fromkeys(option.group for option in OPTIONS.values()))


class _GroupedOption(click.Option):
    def __init__(self, *args: Any, group: str, **settings: Any) -> None:
        super().__init__(*args, **settings)
        self.group = group


class GroupedCommand(click.Command):
    """A command whose help lists its flags under headings, the few for a first run on top."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[str, list[tuple[str, str]]] = {name: [] for name in _GROUPS}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (line := parameter.get_help_record(ctx)):
                groups[getattr(parameter, "group", _FIRST)].append(line)
        for name, lines in groups.items():
            if lines:
                with formatter.section(name):
                    formatter.write_dl(lines)


def flag(name: str) -> Callable[[F], F]:
    """The flag of one option. It is None or empty when not given, so that a file's value stays."""
    option = OPTIONS[name]
    return click.option(
        *(option.flags or f"--{name.replace('_', '-')}").split(),
        name,
        cls=_GroupedOption,
        callback=_unescaped if name == "stop" else None,
        group=_FIRST if option.first else option.group,
        help=f"{option.help} Repeats." if option.repeats else option.help,
        **(
            {"metavar": option.metavar, "multiple": option.repeats}
            | {"type": _number_type(Experiment.__annotations__[name]) or str}
            if option.metavar
            else {"is_flag": True, "default": None}
        ),
    )


def _unescaped(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> tuple[str, ...]:
    """A shell makes a line end or a tab hard to type, so their escapes stand for them."""
    if "" in texts:
        raise click.BadParameter("it cannot be empty.")
    return tuple(map(unescaped, texts))


def flags_of(command: str) -> Callable[[F], F]:
    """The flags of every option that a command takes."""

    def add(function: F) -> F:
        names = [name for name, option in OPTIONS.items() if command in option.commands]
        names.sort(key=lambda name: OPTIONS[name].group != "Arms")
        for name in reversed(names):
            function = flag(name)(function)
        return function

    return add


def _number_type(hint: Any) -> type | None:
    if hint in (int, float):
        found: type = hint
        return found
    parts = () if get_origin(hint) is tuple else get_args(hint)  # Several numbers are one text.
    return next(filter(None, map(_number_type, parts)), None)


store_flag = flag("store")
json_flag = flag("json")
