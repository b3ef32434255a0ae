"""ReAct (Yao et al. 2022): a thought, an action and an observation, until there is an answer."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import ClassVar, Literal

from msgspec import Struct

from kurabe.calls.context import MOST_CALLS, Context
from kurabe.core.errors import KurabeError
from kurabe.core.outcome import Outcome
from kurabe.core.request import Completion, Message, ToolCall
from kurabe.core.text import fold, normalise, paragraphs
from kurabe.data.encoding import read_text
from kurabe.data.local import local_file
from kurabe.environments.base import Environment
from kurabe.environments.tool import Toolbox
from kurabe.reading.jsontext import strict_json
from kurabe.reading.reasoning import visible_text
from kurabe.reading.steps import Action, AgentStep, read_step, sections
from kurabe.strategies.agent import Agent, Episode, Limit, answer_form, list_actions
from kurabe.strategies.base import ArmSetup, Problem, wording
from kurabe.tasks.prompt import MAIN, continued

Thoughts = Literal["free", "monologue", "none"]

# A rule; or the blank line after a final answer, as the ReAct paper's prompts are laid out.
_BETWEEN = re.compile(
    r"^-{3,}[ \t]*$|(^(?:Action ?\d*: *finish\[|Final Answer:).*\n)\s*\n(?!Observation)",
    re.IGNORECASE | re.MULTILINE,
)
_LABEL = re.compile(r"\A(?:\w{1,20}: ?)+(?=.)")
_QUOTED_INPUT = re.compile(r'Action Input: *"([^"]*)"\Z')
MOST_CALLS_AT_ONCE = 8
STOP = ("\nObservation:", "\n観察:")


class Example(Struct, frozen=True):
    """One worked episode, which opens with the user's turn and ends with the model's."""

    turns: tuple[Message, ...]
    tools: frozenset[str]
    """The names that its actions use."""

    def solves(self, problem: Problem) -> bool:
        """Whether it solves this same problem, and so would show the model its answer."""
        if problem.task.interactive:  # In a world, equal openings can hide different goals.
            return False
        values = (problem.original or problem.fields).values()
        texts = [value for value in values if isinstance(value, str) and value.strip()]
        opening = _lines(self.turns[0].content)
        return bool(texts) and all(_lines(text) in opening for text in texts)


def _lines(text: str) -> str:
    """A text's lines without labels such as "Question:", so that only whole lines match."""
    lines = (_LABEL.sub("", normalise(line)) for line in text.splitlines() if line.strip())
    return "\n".join(["", *lines, ""])


def read_worked(file: str) -> str:
    """The text of the user's file of examples."""
    return _checked_text(file, local_file(file).version)


@lru_cache(16)
def _checked_text(file: str, version: tuple[int, int]) -> str:
    text = read_text(Path(file))
    try:
        if not worked_examples(text, "free"):
            raise KurabeError("it is empty")
    except KurabeError as error:
        raise KurabeError(f"{file}: {error}") from None
    return text


@lru_cache(64)
def worked_examples(text: str, thoughts: Thoughts) -> tuple[Example, ...]:
    """The episodes in a transcript, with the kind of thoughts asked for."""
    parted = _BETWEEN.sub(lambda found: f"{found[1] or ''}\0", text)
    episodes = [episode.strip() for episode in parted.split("\0") if episode.strip()]
    return tuple(_example(episode, thoughts, n) for n, episode in enumerate(episodes, 1))


def _example(text: str, thoughts: Thoughts, number: int) -> Example:
    parts = [p for p in sections(text) if p.kind not in ("", "question", "answer", "input")]
    ends = [*(part.label for part in parts), len(text)]
    has_subgoals = any(part.kind == "subgoal" for part in parts)
    wanted = {"free": "thought", "monologue": "subgoal" if has_subgoals else "thought"}
    turns = [Message("user", text[: ends[0]].strip())]
    names, lines = set(), []
    for part, end in zip(parts, ends[1:], strict=True):
        body = text[part.start : end].strip()
        if part.kind == wanted.get(thoughts):
            lines.append(f"Thought: {body}")
        elif part.kind == "observation" and turns[-1].role == "assistant":
            turns.append(Message("user", f"Observation: {body}"))
        elif part.kind in ("action", "final"):
            if (step := read_step(text[part.label : end])) is None or turns[-1].role != "user":
                raise KurabeError(
                    f"in example {number}, {text[part.label : end].strip()[:60]!r} is not a whole"
                    " action, or the one before it has no Observation: line"
                )
            turns.append(Message("assistant", "\n".join([*lines, f"Action: {step.action.text}"])))
            names |= {fold(step.action.name)} if step.action.final is None else set()
            lines = []
    if len(turns) < 2 or not turns[0].content:
        raise KurabeError(f"example {number} needs its problem first, and then an Action: line")
    return Example(tuple(turns if turns[-1].role == "assistant" else turns[:-1]), frozenset(names))


class Acting(Agent, frozen=True):
    """The loop of `react` and `act`. At the step limit it is `unfinished`: no answer is forced."""

    acts: ClassVar[bool] = True

    steps: Limit | None = None
    """The most model calls; by default 7 with tools, and in a world the world's own limit."""
    worked: str | None = None
    """A file of worked examples to show instead of the built-in ones, or `none`."""
    native: bool = True
    """Offer the tools as functions too, to a model that can call them."""

    def thinking(self) -> Thoughts:
        return "none"

    def check(self, setting: ArmSetup) -> None:
        super().check(setting)
        if setting.problem.environment is None:
            raise KurabeError(
                "it needs something to act on: add --tool calculator, --corpus PATH or --env"
            )
        environment = setting.problem.environment()
        limit = self.steps or environment.steps
        if not (isinstance(limit, int) and 1 <= limit <= MOST_CALLS):
            raise KurabeError(
                f"{type(environment).__name__}.steps is {limit!r}, and must be from 1 to"
                f" {MOST_CALLS:,}. Change it, or give {self.name}(steps=N)"
            )
        self.shown_examples(setting.problem, environment)
        if MAIN in (prompt := setting.problem.prompt).exact:
            if not prompt.shows_steps():
                raise KurabeError(
                    f"{prompt.name} cannot show the steps taken, so each call would be the same."
                    " Add {{ agent_scratchpad }} to it"
                )
            if self.files():
                raise KurabeError(f"{prompt.name} is exact, so write the worked examples in it")

    def calls(self) -> tuple[int, int]:
        return 1, self.steps or Toolbox.steps

    def files(self) -> Sequence[str]:
        return () if self.worked in (None, "none") else (str(self.worked),)

    async def solve(self, problem: Problem, context: Context) -> Outcome:
        assert problem.environment is not None
        environment = problem.environment()
        exact = MAIN in problem.prompt.exact
        native = (
            self.native and not exact and context.capabilities.tools and bool(environment.tools)
        )
        tools = tuple(environment.tools) if native else ()
        limit = self.steps or environment.steps
        async with self.opened(environment) as first:
            offered = () if exact else self.shown_examples(problem, environment)
            examples = [example for example in offered if not example.solves(problem)]
            if len(examples) < len(offered):
                context.note(f"{self} left out a worked example where it was the case itself.")
            messages = self.opening(problem, environment, examples, first, native=native)
            shared = 0 if problem.prompt.converses else len(messages) - 1
            episode = _Steps(self, problem, context, environment, messages, shared)
            for _ in range(limit):
                own = episode.render(MAIN, first_observation=first) if exact else None
                stop = STOP[:1] if exact else STOP
                completion = await episode.ask(context, own, stop=stop, tools=tools)
                if outcome := await episode.handle(completion):
                    return outcome
        return episode.unfinished(f"the limit of {limit} steps was reached")

    def _built_in(self, environment: Environment) -> bool:
        """Whether it shows the built-in worked examples."""
        return self.worked is None and not environment.example

    def shown_examples(self, problem: Problem, environment: Environment) -> Sequence[Example]:
        """The user's worked examples, else the world's, else the built-in ones for these tools."""
        if not self._built_in(environment):
            own = environment.example if self.worked is None else ""
            return worked_examples("".join(map(read_worked, self.files())) or own, self.thinking())
        texts = wording(problem.task.language)["react"]
        last = texts["last"]["listed" if problem.task.candidates(problem.fields) else "open"]
        sources = (texts["examples"], last.format(steps=texts["last"]["steps"]))
        found = [each for text in sources for each in worked_examples(text, self.thinking())]
        names = {tool.name for tool in environment.tools}
        return [example for example in found if example.tools <= names]

    def opening(
        self,
        problem: Problem,
        environment: Environment,
        examples: Sequence[Example],
        first: str,
        *,
        native: bool,
    ) -> list[Message]:
        """The conversation up to the model's first turn. Only its last message is this case's."""
        language = problem.task.language
        texts = wording(language)
        words, instruction = texts["words"], problem.prompt.instruction()
        turns = [turn for example in examples for turn in example.turns]
        system = [environment.instruction, texts["rules"][self.thinking()]]
        if not problem.task.interactive:
            system += (
                list_actions(environment.tools, words["finish"], language),
                answer_form(problem),
            )
        if native:
            # As turns, examples would teach it to write its calls as text.
            system.append(words["native"])
            if turns:
                shown = ("\n".join(turn.content for turn in each.turns) for each in examples)
                system, turns = [*system, words["examples"], *shown], []
        # Built-in examples each state a task of their own, so the real one does likewise.
        restated = turns and self._built_in(environment)
        before, beside = ("", instruction) if restated else (instruction, "")
        earlier, fields = problem.prompt.split(problem.fields, problem.extra)
        asked = paragraphs(beside, problem.prompt.input(fields, problem.extra), first)
        start = [Message("system", paragraphs(before, *system)), *turns]
        return [*continued(start, earlier), Message("user", asked)]


class React(Acting, frozen=True):
    """Think, then act. A `monologue` only splits the goal and names the current subgoal."""

    thoughts: Literal["free", "monologue"] = "free"

    def thinking(self) -> Thoughts:
        return self.thoughts


class Act(Acting, frozen=True):
    """Act, with no thoughts."""


class _Steps(Episode):
    """An episode in which each reply is a thought and an action, or native tool calls."""

    agent: Acting
    over = False

    async def handle(self, completion: Completion) -> Outcome | None:
        """Act on a reply, and return the outcome if that ends the attempt."""
        text, cut = completion.text, completion.finish == "length"
        if completion.finish == "refusal":
            return Outcome("unreadable", output=text, cause="the model refused", formatted=False)
        if completion.tool_calls:
            return await self._call(completion)
        step = read_step(text, cut=cut) or (None if cut else self._plain_answer(text))
        if step is None:
            self.cut += cut
            self._report_malformed(visible_text(text), "cut" if cut else "malformed")
            return None
        action = step.action
        if self.problem.prompt.exact and (quoted := _QUOTED_INPUT.search(step.said)):
            action = Action.of(action.name, quoted[1])  # As LangChain reads it.
        if action.final is not None and not self.problem.task.interactive:
            return self.conclude(action.final, text, step.thought)
        observation = self.words("over")
        if not self.over:
            observation, self.over, reward = await self.environment.perform(action, self.context)
            if self.over and self.problem.task.interactive:
                return Outcome("answered", {"reward": reward}, text, formatted=self.well_formed)
        said = f"Action: {action.text}" if self.agent.thinking() == "none" else step.said
        self._observe(said, observation)
        return None

    def _plain_answer(self, text: str) -> AgentStep | None:
        """After a native tool call, read a reply in plain prose as the final answer."""
        said = visible_text(text)
        if self.messages[-1].role != "tool" or not said:
            return None
        if any(part.kind in ("thought", "action") for part in sections(said)):
            return None
        return AgentStep(Action.of("finish", said), said)

    async def _call(self, completion: Completion) -> Outcome | None:
        calls, said = completion.tool_calls, visible_text(completion.text)
        actions = [action for call in calls if (action := _native_action(call))]
        if len(actions) < len(calls):
            # Servers refuse a history that holds broken arguments, so this turn goes back as text.
            self.cut += completion.finish == "length"
            written = (f"Action: {call.name}[{call.arguments}]" for call in calls)
            self._report_malformed("\n".join([said, *written]).strip(), "broken")
            return None
        if (final := actions[0].final) is not None:
            return self.conclude(final, actions[0].text, said)
        self.messages.append(Message("assistant", completion.text, calls, native=completion.native))
        for number, (call, action) in enumerate(zip(calls, actions, strict=True)):
            observation = self.words("too_many").format(most=MOST_CALLS_AT_ONCE)
            if number < MOST_CALLS_AT_ONCE:
                observation = (await self.environment.perform(action, self.context)).observation
            self.messages.append(Message("tool", self.shown(observation), tool_call_id=call.id))
        return None

    def _report_malformed(self, said: str, why: str) -> None:
        self.well_formed = False
        self.context.mark_last_call("malformed", "no action could be read in this reply")
        hint = "" if self.problem.task.interactive else self.words("to_finish")
        self._observe(said or self.words("empty"), self.words(why) + hint)

    def _observe(self, said: str, observation: str) -> None:
        shown = self.shown(observation)
        self.record(said, shown)
        self.messages += Message("assistant", said), Message("user", f"Observation: {shown}")


def _native_action(call: ToolCall) -> Action | None:
    arguments = strict_json(call.arguments.strip() or "{}")
    return Action.of(call.name, arguments) if isinstance(arguments, dict) else None
