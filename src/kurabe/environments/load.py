"""Turning `--tool`, `--corpus` and `--env`, as names or as objects, into environments."""

import inspect
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, cast

from msgspec.structs import replace

from kurabe.core.case import Case, Language, Profile
from kurabe.core.errors import KurabeError, missing_extra, suggest
from kurabe.core.objects import object_name, state_hash
from kurabe.core.registry import Registry
from kurabe.core.text import digest, fold
from kurabe.core.usercode import describe, load_object
from kurabe.data.formats.base import Table
from kurabe.environments.base import Environment
from kurabe.environments.calculator import Calculator
from kurabe.environments.pages import Lookup, Search
from kurabe.environments.tool import Tool, Toolbox
from kurabe.models.base import CallError

ToolSource = str | Callable[..., Any]
CorpusSource = str | PathLike[str] | Table
WorldSource = str | Callable[..., Environment]

TOOLS = ("calculator", "search", "lookup", "wikipedia", "serpapi")
WORLDS = Registry(
    "environment",
    {
        "alfworld": "kurabe.environments.alfworld:Alfworld",
        "webshop": "kurabe.environments.webshop:Webshop",
        "human": "kurabe.environments.human:Human",
    },
)
_SAMPLE = 200
_NO_EPISODES = vars(Environment)["episodes"]


@dataclass(frozen=True, slots=True)
class Environments:
    """A run's source of fresh environments."""

    open: Callable[[Case], Environment]
    identity: str
    """Changes when anything does that could change an observation."""
    reusable: bool
    """False with a person, or the user's code or objects, which can change without notice."""
    closers: Sequence[Callable[[], Awaitable[None]]] = ()

    async def close(self) -> None:
        """Free the connections that the attempts shared."""
        for close in self.closers:
            await close()


def load_environments(
    *,
    tools: Sequence[ToolSource],
    corpus: CorpusSource | None,
    env: WorldSource | None,
    language: Language,
    interactive: bool = True,
) -> Environments | None:
    """The environments that these options give, or None if they give none.

    A world is given the expected answer only if the task is `interactive`, where it is the scorer.
    """
    has_tools = bool(tools) or corpus not in (None, "")
    if env not in (None, ""):
        if has_tools:
            raise KurabeError("--env has its own actions, so it cannot go with --tool or --corpus.")
        return _load_world(env, language, interactive)
    if not has_tools:
        return None
    loaded = _load_tools(tools, corpus, language)
    return Environments(
        lambda case: Toolbox(language, loaded),
        digest([(tool.spec, tool.identity) for tool in loaded]),
        all(tool.reusable for tool in loaded),
        [tool.close for tool in loaded],
    )


def open_episodes(env: WorldSource, source: str) -> tuple[Profile, Iterable[Case]] | None:
    """The cases that a world finds in `source`, or None if that is an ordinary file of cases."""
    found = _world_class(_find_world(env)).episodes(Path(source))
    if found is None:
        return None
    cases = [replace(case, position=index) for index, case in enumerate(found)]
    name = env if isinstance(env, str) else object_name(env)
    if not cases:
        raise KurabeError(f"{source}: {name} found no episodes there.")
    profile = Profile.of(cases[:: -(-len(cases) // _SAMPLE)])
    return replace(profile, count=len(cases), values={}, format=name), cases


class _CaseWithoutAnswer:
    """A case as a world sees it when it serves as an agent's tools."""

    def __init__(self, case: Case) -> None:
        self._case = replace(case, expected=None, checks={}, solution="", withheld={})

    def __getattr__(self, name: str) -> Any:
        if name in ("expected", "checks", "solution", "withheld"):  # None would just score 0.
            raise KurabeError(
                f"The world read case.{name}, but here it serves as the agent's tools, which never"
                " see the answer. Use --task play, or read another column from case.extra."
            )
        return getattr(object.__getattribute__(self, "_case"), name)


def _load_world(env: WorldSource, language: Language, interactive: bool) -> Environments:
    factory = _find_world(env)
    kind, name = _world_class(factory), env if isinstance(env, str) else object_name(env)
    make = _with_language(factory, name, language)
    # A world that makes its own cases knows their answers already.
    trusted = interactive or inspect.getattr_static(kind, "episodes") is not _NO_EPISODES

    def open_world(case: Case) -> Environment:
        try:
            world = make(case if trusted else cast(Case, _CaseWithoutAnswer(case)))
        except (KurabeError, CallError):
            raise
        except Exception as error:
            raise KurabeError(f"{name} failed on case {case.id}: {describe(error)}") from error
        if not isinstance(world, Environment) or type(world).step is Environment.step:
            raise KurabeError(
                f"{name} must return a kurabe.Environment with a method step(self, action),"
                f" not {type(world).__name__}."
            )
        if vars(world).setdefault("_opened_by", token := object()) is not token:
            raise KurabeError(f"{name} returned the same world twice. Each attempt needs its own.")
        return world

    if not (isinstance(env, str) and (env in WORLDS or ".py:" in env)):
        return Environments(open_world, digest(name, state_hash(factory), language), False)
    source = Path(env.rpartition(":")[0]).read_bytes() if ".py:" in env else None
    identity = digest(factory.__name__, kind.version, source, language)
    return Environments(open_world, identity, kind.reusable and source is None)


def _find_world(env: WorldSource) -> Callable[..., Environment]:
    """The class or factory that `env` is, or names."""
    world: Any = env
    if isinstance(env, str):
        if env.endswith(".py"):
            raise KurabeError(f"--env {env} must name a class too: {env}:CLASS.")
        world = load_object(env) if _is_reference(env) else WORLDS[env]
    elif not callable(env):
        raise KurabeError(
            "env takes a name, a subclass of kurabe.Environment, or a function from a case to a"
            f" new Environment, not an instance of {type(env).__name__}."
        )
    if inspect.isclass(world):
        if not issubclass(world, Environment):
            raise KurabeError(f"{world.__name__} must be a subclass of kurabe.Environment.")
        if world.step is Environment.step:
            raise KurabeError(f"{world.__name__} needs a method step(self, action).")
    elif inspect.iscoroutinefunction(world):
        raise KurabeError(f"{object_name(world)} cannot be async: await in the world's `reset`.")
    return cast(Callable[..., Environment], world)


def _is_reference(name: str) -> bool:
    """Whether a name is `FILE.py:NAME` or `PACKAGE.MODULE:NAME`."""
    return "." in name.rpartition(":")[0]


def _world_class(factory: Any) -> type[Environment]:
    """The class that a factory makes, as far as is known without calling it."""
    kind = factory.func if isinstance(factory, partial) else factory
    return kind if inspect.isclass(kind) and issubclass(kind, Environment) else Environment


def _with_language(
    factory: Callable[..., Environment], name: str, language: Language
) -> Callable[[Case], Environment]:
    """The factory as a function of the case alone."""
    signature, is_class = inspect.signature(factory), inspect.isclass(factory)

    def fits(*arguments: Any, **keywords: Any) -> bool:
        try:
            return bool(signature.bind(*arguments, **keywords))
        except TypeError:
            return False

    if "language" in signature.parameters and fits(None, language=language):
        return partial(factory, language=language)
    if is_class and fits(None, language):
        return lambda case: factory(case, language)
    if not fits(None):
        raise KurabeError(f"{name} must take (case) or (case, language), not {signature}.")
    return factory


def _load_tools(
    given: Sequence[ToolSource], corpus: CorpusSource | None, language: Language
) -> list[Tool]:
    wanted = [each for index, each in enumerate(given) if each not in given[:index]]
    paged = [name for name in ("search", "lookup") if name in wanted]
    tools: list[Tool] = []
    for each in wanted:
        tools += () if each in paged else _load_tool(each, language, len(tools) + 1)
    if corpus is not None and corpus != "":
        from kurabe.environments.corpus import Corpus

        pages = Corpus(corpus)
        tools.append(Search(pages, language))
        if paged != ["search"]:
            tools.append(Lookup(pages, language))
    elif paged and not any(isinstance(tool, Search) for tool in tools):
        raise KurabeError(f"--tool {paged[0]} needs pages: add --corpus PATH, or --tool wikipedia.")
    for name, count in Counter(fold(tool.spec.name) for tool in tools).items():
        if count > 1:
            raise KurabeError(
                f"Two tools are named {name!r}. Keep one: --corpus and --tool wikipedia each"
                " give search and lookup, a function goes by its __name__, and an MCP server"
                " names its own."
            )
    return tools


def _load_tool(given: ToolSource, language: Language, number: int) -> list[Tool]:
    if not (isinstance(given, str) or callable(given)):
        raise KurabeError(
            f"A tool is a function, FILE.py:FUNCTION, mcp:SERVER or one of {', '.join(TOOLS)},"
            f" not {type(given).__name__}."
        )
    kind, _, setting = given.partition(":") if isinstance(given, str) else ("", "", "")
    if given == "calculator":
        return [Calculator(language)]
    if kind == "wikipedia":
        from kurabe.environments.web import Wikipedia

        pages = Wikipedia(setting or language)
        return [Search(pages, language), Lookup(pages, language)]
    if kind == "serpapi":
        from kurabe.environments.web import WebSearch

        return [WebSearch(setting, language)]
    if kind == "mcp":
        try:
            from kurabe.environments.mcp import load_tools
        except ModuleNotFoundError:
            raise missing_extra("--tool mcp:", "mcp") from None
        return load_tools(setting)
    if isinstance(given, str) and not (given.endswith(".py") or _is_reference(given)):
        hint = suggest(given, TOOLS)
        raise KurabeError(f"There is no tool {given!r}. {hint} Name your own as FILE.py:FUNCTION.")
    from kurabe.environments.functions import FunctionTool

    return [FunctionTool(given, default_name=f"tool{number}")]
