"""The base class of `react`, `act` and `plan`, their conversation, and their list of tools."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar

from msgspec import Meta
from msgspec.structs import replace

from kurabe.calls.context import Context
from kurabe.core.case import Case, Language
from kurabe.core.outcome import Outcome
from kurabe.core.request import Completion, Message, OwnMessages, Request, ToolSpec
from kurabe.core.text import as_text
from kurabe.environments.base import Environment
from kurabe.strategies.asking import Temperature
from kurabe.strategies.base import Pool, Problem, Strategy, wording
from kurabe.tasks.base import Style
from kurabe.tasks.prompt import Listing

Limit = Annotated[int, Meta(ge=1, le=1000)]
BARE = Style(bare=True)
_STEP_TOKENS = 256


class Agent(Strategy, frozen=True, kw_only=True):
    """A strategy that takes several turns, and acts between them."""

    uses_tools: ClassVar[bool] = True

    temperature: Temperature | None = None
    max_tokens: Annotated[int, Meta(ge=1)] | None = None
    observation_chars: Annotated[int, Meta(ge=1, le=100_000)] = 4000
    tool_seconds: Annotated[float, Meta(gt=0)] | None = None
    """The time limit of one action, in place of the environment's own."""

    def examples(self, pool: Pool) -> Sequence[Case]:
        return ()

    @asynccontextmanager
    async def opened(self, environment: Environment) -> AsyncIterator[str]:
        """Begin an episode and yield its first observation. It is closed on any exit."""
        environment.timeout = self.tool_seconds or environment.timeout
        try:
            yield await environment.begin()
        finally:
            await environment.end()


@dataclass
class Episode:
    """One attempt's conversation, which only ever grows, so an engine can reuse its start."""

    agent: Agent
    problem: Problem
    context: Context
    environment: Environment
    messages: list[Message]
    shared: int
    """How many of the first messages are the same for every case."""
    last: str = ""
    """The latest reply."""
    written: str = ""
    """That reply without any prefill."""
    well_formed: bool = True
    """No step so far was malformed."""
    cut: int = 0
    """How many replies hit the token limit."""
    steps: list[dict[str, str]] = field(default_factory=list)

    async def ask(
        self, context: Context, exact: Request | None = None, **options: Any
    ) -> Completion:
        """Ask for the next turn, or send an `exact` prompt, with these options of `Request`."""
        options |= {"max_tokens": self.agent.max_tokens, "temperature": self.agent.temperature}
        messages = exact.messages if exact else tuple(self.messages)
        request = Request(messages, shared=self.shared, **options)
        completion = await context.ask(request, tokens=step_tokens(self.problem))
        self.last = completion.text
        prefill = messages.request.prefill if isinstance(messages, OwnMessages) else ""
        self.written = completion.text[len(prefill) :]
        if prefill and self.steps:  # Steps that it shows again have been taken already.
            earlier = len(prefill) - len(prefill.rpartition(_scratchpad(self.steps))[2])
            return replace(completion, text=completion.text[earlier:])
        return completion

    def render(self, role: str, **given: Any) -> Request:
        """A role's exact prompt, with the tools and the steps so far."""
        problem, tools = self.problem, self.environment.tools
        rows = [{"name": tool.name, "description": _described(tool)} for tool in tools]
        given |= {
            "tools": Listing(rows, "\n".join("{name}: {description}".format(**r) for r in rows)),
            "tool_names": Listing(tool.name for tool in tools),
            "agent_scratchpad": _scratchpad(self.steps),
            "steps": self.steps,
        }
        return problem.prompt.render(role, problem.fields, problem.extra, BARE, given)

    def record(self, said: str, observation: str) -> None:
        """Keep a step for exact prompts: the whole reply, the step in it, and what it gave."""
        self.steps.append({"reply": self.written, "step": said, "observation": observation})

    def words(self, name: str, part: str = "words") -> str:
        """A text from the strategies' prompts, in the task's language."""
        return str(wording(self.problem.task.language)[part][name])

    def shown(self, observation: str) -> str:
        """An observation cut to `observation_chars`, with a note of how much was left out."""
        if (over := len(observation) - self.agent.observation_chars) > 0:
            return observation[:-over] + self.words("shortened").format(count=over)
        return observation if observation.strip() else self.words("empty")

    def conclude(self, answer: str, output: str, reason: str = "") -> Outcome:
        """Have the task read the agent's final answer."""
        outcome = self.problem.read(Completion(answer), BARE)
        formatted = self.well_formed and outcome.formatted is not False
        return replace(outcome, output=output, reason=reason, formatted=formatted)

    def unfinished(self, cause: str) -> Outcome:
        """The outcome of an agent that reached its limit without an answer."""
        if self.cut:
            cause += f"; {self.cut} replies hit the token limit, which --max-tokens raises"
        return Outcome("unfinished", None, self.last, cause=cause, formatted=self.well_formed)


def step_tokens(problem: Problem) -> int:
    """The default limit on one of an agent's replies."""
    return max(_STEP_TOKENS, problem.task.max_tokens(problem.fields, BARE))


def _scratchpad(steps: Sequence[dict[str, str]]) -> str:
    return "".join("{reply}\nObservation: {observation}\nThought: ".format(**s) for s in steps)


def _described(tool: ToolSpec) -> str:
    """A tool's description, and the form of its input unless that is one text."""
    if (form := _parameters(tool)) == "".join(tool.parameters["properties"]):
        return tool.description
    return f"{tool.description} Input: {form}".lstrip()


def list_actions(tools: Sequence[ToolSpec], finish: str, language: Language) -> str:
    """A line for each tool, and one for finishing."""
    lines = [f"{tool.name}[{_parameters(tool)}]: {tool.description}".rstrip(": ") for tool in tools]
    return "\n".join([wording(language)["words"]["tools"], *lines, finish])


def answer_form(problem: Problem) -> str:
    """The task's instruction on the form of a final answer, or "" if it has none."""
    form = problem.task.reply_format(BARE)
    return form and str(wording(problem.task.language)["words"]["form"].format(form=form))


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
