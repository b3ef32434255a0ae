"""The base class of `react`, `act` and `plan`, and how they describe tools to a model."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from kurabe.calls.context import Context
from kurabe.core.case import Case, Language
from kurabe.core.outcome import Outcome
from kurabe.core.request import Completion, Request, ToolSpec
from kurabe.core.text import as_text
from kurabe.environments.base import Environment
from kurabe.strategies.asking import Temperature
from kurabe.strategies.base import Problem, Strategy, wording
from kurabe.strategies.pool import Pool
from kurabe.tasks.base import Style

Limit = Annotated[int, Meta(ge=1, le=1000)]
BARE = Style(bare=True)
_STEP_TOKENS = 256


class Agent(Strategy, frozen=True, kw_only=True):
    """A strategy that takes several turns, and acts between them."""

    temperature: Temperature | None = None
    max_tokens: Annotated[int, Meta(ge=1)] | None = None
    observation_chars: Annotated[int, Meta(ge=1, le=100_000)] = 4000
    tool_seconds: Annotated[float, Meta(gt=0)] | None = None
    """The time limit of one action, in place of the environment's own."""

    def examples(self, pool: Pool) -> Sequence[Case]:
        return ()

    async def ask(self, problem: Problem, context: Context, request: Request) -> Completion:
        """Make one of an attempt's calls, with this agent's own settings."""
        request = replace(request, max_tokens=self.max_tokens, temperature=self.temperature)
        tokens = max(_STEP_TOKENS, problem.task.max_tokens(problem.fields, BARE))
        return await context.ask(request, tokens=tokens)

    @asynccontextmanager
    async def opened(self, environment: Environment) -> AsyncIterator[str]:
        """Begin an episode and yield its first observation. It is closed on any exit."""
        environment.timeout = self.tool_seconds or environment.timeout
        try:
            yield await environment.begin()
        finally:
            await environment.end()

    def shown(self, observation: str, language: Language) -> str:
        """An observation cut to `observation_chars`, with a note of how much was left out."""
        words = wording(language)["words"]
        if (over := len(observation) - self.observation_chars) > 0:
            return observation[:-over] + str(words["shortened"].format(count=over))
        return observation if observation.strip() else str(words["empty"])


def list_actions(tools: Sequence[ToolSpec], finish: str, language: Language) -> str:
    """A line for each tool, and one for finishing."""
    lines = [f"{tool.name}[{_parameters(tool)}]: {tool.description}".rstrip(": ") for tool in tools]
    return "\n".join([wording(language)["words"]["tools"], *lines, finish])


def answer_form(problem: Problem) -> str:
    """The task's instruction on the form of a final answer, or "" if it has none."""
    form = problem.task.reply_format(BARE)
    return form and str(wording(problem.task.language)["words"]["form"].format(form=form))


def conclude(
    problem: Problem, answer: str, output: str, reason: str, *, well_formed: bool
) -> Outcome:
    """Have the task read an agent's final answer. `well_formed`: no step was malformed."""
    outcome = problem.read(Completion(answer), BARE)
    formatted = well_formed and outcome.formatted is not False
    return replace(outcome, output=output, reason=reason, formatted=formatted)


def unfinished(cause: str, output: str, cut_replies: int, *, well_formed: bool) -> Outcome:
    """The outcome of an agent that reached its limit without an answer."""
    if cut_replies:
        cause += f"; {cut_replies} replies hit the token limit, which --max-tokens raises"
    return Outcome("unfinished", None, output, cause=cause, formatted=well_formed)


def _parameters(tool: ToolSpec) -> str:
    properties: dict[str, Any] = tool.parameters["properties"]
    if len(properties) <= 1 and all(p in ({}, {"type": "string"}) for p in properties.values()):
        return "".join(properties)
    if "$defs" in tool.parameters:
        return f"JSON that follows {as_text(tool.parameters)}"
    kinds = {
        name: schema["type"] if schema.keys() == {"type"} else as_text(schema) if schema else "any"
        for name, schema in properties.items()
    }
    if len(kinds) == 1:
        return "".join(f"{name}: {kind}" for name, kind in kinds.items())
    return "{" + ", ".join(f'"{name}": {kind}' for name, kind in kinds.items()) + "}"
