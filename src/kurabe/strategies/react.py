"""ReAct (Yao et al. 2022): a thought, an action and an observation, until there is an answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from kurabe.calls.context import MOST_CALLS, Context
from kurabe.core.errors import KurabeError
from kurabe.core.outcome import Outcome
from kurabe.core.request import Completion, Message, Request, ToolCall
from kurabe.core.text import paragraphs
from kurabe.environments.base import Environment
from kurabe.environments.tool import Toolbox
from kurabe.reading.jsontext import strict_json
from kurabe.reading.reasoning import visible_text
from kurabe.reading.steps import Action, AgentStep, read_step, sections
from kurabe.strategies.agent import Agent, Limit, answer_form, conclude, list_actions, unfinished
from kurabe.strategies.base import ArmSetup, Problem, wording
from kurabe.strategies.worked import Example, Thoughts, read_worked, worked_examples

MOST_CALLS_AT_ONCE = 8
_STOP = ("\nObservation:", "\n観察:")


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
        raise NotImplementedError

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
        self._worked(setting.problem, environment)

    def calls(self) -> tuple[int, int]:
        return 1, self.steps or Toolbox.steps

    def files(self) -> Sequence[str]:
        return () if self.worked in (None, "none") else (str(self.worked),)

    async def solve(self, problem: Problem, context: Context) -> Outcome:
        assert problem.environment is not None
        environment = problem.environment()
        native = self.native and context.capabilities.tools and bool(environment.tools)
        tools = tuple(environment.tools) if native else ()
        limit = self.steps or environment.steps
        async with self.opened(environment) as first:
            offered = self._worked(problem, environment)
            examples = [example for example in offered if not example.gives_away(problem)]
            if len(examples) < len(offered):
                context.note(f"{self} left out a worked example where it was the case itself.")
            messages = self._opening(problem, environment, examples, first, native=native)
            shared = len(messages) - 1
            episode = _Episode(self, problem, context, environment, messages)
            for _ in range(limit):
                request = Request(tuple(messages), shared=shared, stop=_STOP, tools=tools)
                completion = await self.ask(problem, context, request)
                if outcome := await episode.handle(completion):
                    return outcome
        cause = f"the limit of {limit} steps was reached"
        return unfinished(cause, completion.text, episode.cut, well_formed=episode.well_formed)

    def _built_in(self, environment: Environment) -> bool:
        """Whether it shows the built-in worked examples."""
        return self.worked is None and not environment.example

    def _worked(self, problem: Problem, environment: Environment) -> Sequence[Example]:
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

    def _opening(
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
        asked = paragraphs(beside, problem.prompt.input(problem.fields, problem.extra), first)
        return [Message("system", paragraphs(before, *system)), *turns, Message("user", asked)]


class React(Acting, frozen=True):
    """Think, then act. A `monologue` only splits the goal and names the current subgoal."""

    name: ClassVar[str] = "react"

    thoughts: Literal["free", "monologue"] = "free"

    def thinking(self) -> Thoughts:
        return self.thoughts


class Act(Acting, frozen=True):
    """Act, with no thoughts."""

    name: ClassVar[str] = "act"

    def thinking(self) -> Thoughts:
        return "none"


@dataclass
class _Episode:
    """One attempt's conversation, which only ever grows, so an engine can reuse its start."""

    agent: Acting
    problem: Problem
    context: Context
    environment: Environment
    messages: list[Message]
    well_formed: bool = True
    """No step so far was malformed."""
    cut: int = 0
    over: bool = False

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
        if action.final is not None and not self.problem.task.interactive:
            return conclude(
                self.problem, action.final, text, step.thought, well_formed=self.well_formed
            )
        observation = self._words("over")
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
            return conclude(
                self.problem, final, actions[0].text, said, well_formed=self.well_formed
            )
        self.messages.append(Message("assistant", completion.text, calls, native=completion.native))
        for number, (call, action) in enumerate(zip(calls, actions, strict=True)):
            observation = self._words("too_many").format(most=MOST_CALLS_AT_ONCE)
            if number < MOST_CALLS_AT_ONCE:
                observation = (await self.environment.perform(action, self.context)).observation
            shown = self.agent.shown(observation, self.problem.task.language)
            self.messages.append(Message("tool", shown, tool_call_id=call.id))
        return None

    def _report_malformed(self, said: str, why: str) -> None:
        self.well_formed = False
        hint = "" if self.problem.task.interactive else self._words("to_finish")
        self._observe(said or self._words("empty"), self._words(why) + hint)

    def _observe(self, said: str, observation: str) -> None:
        shown = self.agent.shown(observation, self.problem.task.language)
        self.messages += Message("assistant", said), Message("user", f"Observation: {shown}")

    def _words(self, name: str) -> str:
        return str(wording(self.problem.task.language)["words"][name])


def _native_action(call: ToolCall) -> Action | None:
    arguments = strict_json(call.arguments.strip() or "{}")
    return Action.of(call.name, arguments) if isinstance(arguments, dict) else None
