"""Plan and execute: a planner, an observer, an executor and a responder."""

import re
from collections.abc import Sequence
from typing import Any, ClassVar

import msgspec

from kurabe.calls.context import Context
from kurabe.core.case import Language
from kurabe.core.errors import KurabeError
from kurabe.core.outcome import Outcome
from kurabe.core.request import Message, Request, ToolSpec
from kurabe.core.text import as_text, fold, paragraphs
from kurabe.environments.tool import Toolbox
from kurabe.reading.jsontext import json_spans
from kurabe.reading.reasoning import visible_text
from kurabe.reading.steps import read_step
from kurabe.strategies.agent import Agent, Episode, Limit, answer_form, list_actions
from kurabe.strategies.base import ArmSetup, Problem, object_schema, wording
from kurabe.tasks.prompt import MAIN, PLAN_ROLES, Listing

_MOST_STEPS = 10
_TEXT = {"type": "string"}
_FLAG = {"type": "boolean"}
_STEPS = {"type": "array", "items": _TEXT, "maxItems": _MOST_STEPS}
_LISTED = re.compile(r"^[ \t]*(?:\d{1,2}[.)．]|[-*・]) *(\S.*)", re.MULTILINE)


class Plan(Agent, frozen=True):
    """Each round, the observer reviews the steps left and the executor does the next.

    When none is left the responder answers, or says what is missing and another round begins.
    """

    vote_temperature: ClassVar[float] = 0.5

    rounds: Limit = 10
    steps: Limit = 3
    """The most model calls that the executor makes for one step of the plan."""

    def prompt_roles(self) -> Sequence[str]:
        return PLAN_ROLES

    def check(self, setting: ArmSetup) -> None:
        super().check(setting)
        prompt = setting.problem.prompt
        if MAIN in prompt.exact and set(prompt.exact).isdisjoint(PLAN_ROLES):
            raise KurabeError(
                f"{prompt.name} is one exact prompt, which cannot show a plan's steps. Give it"
                f" `roles`: {', '.join(PLAN_ROLES)}"
            )
        if setting.problem.environment and not setting.problem.environment().tools:
            raise KurabeError("it works with tools, not in a world; use react with --env")

    def calls(self) -> tuple[int, int]:
        return 3, 1 + self.rounds * (self.steps + 2)

    async def solve(self, problem: Problem, context: Context) -> Outcome:
        tools = problem.environment() if problem.environment else Toolbox(problem.task.language)
        async with self.opened(tools):
            messages = opening(problem, tools.tools)
            roles = _Roles(self, problem, context, tools, messages, len(messages))
            left, done = await roles.plan(), 0
            for _ in range(self.rounds):
                if left := await roles.observe(left, done):
                    await roles.execute(left.pop(0))
                    done += 1
                if not left and (answer := await roles.respond()) is not None:
                    return roles.conclude(answer, roles.last)
        return roles.unfinished(f"there was no answer after {self.rounds} rounds")


class _Roles(Episode):
    """An episode in which the roles take turns, so that each sees the finished results."""

    agent: Plan
    pending = ""
    """Text to put before the next role's prompt."""
    observation = ""
    """What the last action gave, until a prompt has been sent after it."""
    done: tuple[str, ...] = ()
    left: Sequence[str] = ()
    results: tuple[str, ...] = ()
    turns: tuple[dict[str, str], ...] = ()

    async def plan(self) -> list[str]:
        self.pending = self.problem.prompt.input(self.problem.fields, self.problem.extra)
        with self.context.within("planner") as role:
            reply = await self._ask(role, self._prompt("planner"), steps=_STEPS | {"minItems": 1})
            steps = _steps(_value(reply)) or _LISTED.findall(reply)[:_MOST_STEPS]
            if not steps and self._is_own(role) and _value(reply) is None:
                steps = _steps(reply.splitlines())
            self.left = steps
            self._report(role, steps, ok=bool(steps), otherwise="the observer must write a plan")
        return steps

    async def observe(self, left: list[str], done: int) -> list[str]:
        """The steps still to do. Those that are done cannot be revised."""
        asked = self._prompt("observer" if left else "stuck").format(done=done, left=len(left))
        with self.context.within("observer") as role:
            value = _value(reply := await self._ask(role, asked, keep=_FLAG, steps=_STEPS))
            keep = _flag(value, "keep")
            revised = _steps(value)
            if self._is_own(role) and keep is None:  # It may write out the whole plan, or prose.
                written = revised or _LISTED.findall(reply)[:_MOST_STEPS]
                revised, keep = [step for step in written if step not in self.done], not written
            if (keep is False or revised) and not (keep and left):
                left = revised
            ok = keep is not None or bool(revised)
            self._report(role, left, ok=ok, otherwise="the plan was kept")
        self.left = left
        return left

    async def execute(self, step: str) -> None:
        asked = self._prompt("executor").format(step=step)
        names = _TEXT | {"enum": [*(tool.name for tool in self.environment.tools), "finish"]}
        with self.context.within("executor") as role:
            role.step.input, own = step, self._is_own(role)
            self.done, self.steps = (*self.done, step), []
            for _ in range(self.agent.steps):
                taken = read_step(reply := await self._ask(role, asked, action=names, input=_TEXT))
                result = taken.action.final if taken else (reply if own and reply else None)
                if result is not None:
                    break
                if taken is None:
                    self._report(role, "", ok=False, otherwise="it was told so")
                    observation = self._prompt("malformed")
                else:
                    observation = (await self.environment.perform(taken.action, role)).observation
                self.observation = self.shown(observation)
                self.written = taken.said if taken else reply  # Without a made-up observation.
                self.record(self.written, self.observation)
                asked = f"Observation: {self.observation}"
                if own and taken and not self.problem.prompt.shows_steps("executor"):
                    result, self.pending = self.observation, asked  # It could not be shown more.
                    break
            else:
                role.step.status, self.pending = "unfinished", asked
            role.step.output = result or ""
            self.results += (self.observation if result is None else result,)

    async def respond(self) -> str | None:
        """The answer, or None if the work is not finished."""
        with self.context.within("responder") as role:
            reply = await self._ask(role, self._prompt("responder"), finished=_FLAG, answer=_TEXT)
            value = _value(reply)
            finished = _flag(value, "finished")
            answer = None
            if isinstance(value, dict) and value.get("answer") is not None:
                answer = None if finished is False else as_text(value["answer"])
            elif finished is None and (step := read_step(reply)):
                answer = step.action.final
            elif finished is None and self._is_own(role):
                answer = reply or None
            ok = answer is not None or finished is False
            self._report(role, answer or "", ok=ok, otherwise="it counts as not finished")
        return answer

    def _prompt(self, name: str) -> str:
        return self.words(name, "plan")

    async def _ask(self, role: Context, asked: str, **members: dict[str, Any]) -> str:
        self.messages.append(Message("user", paragraphs(self.pending, asked)))
        self.pending = ""
        can = role.capabilities
        schema = object_schema(**members) if can.schema and can.schema_unasked else None
        own = self._own_prompt(role.step.name) if self._is_own(role) else None
        shown, self.observation = (own.messages if own else self.messages)[-1].content, ""
        completion = await self.ask(role, own, schema=None if own else schema)
        said = visible_text(completion.text)
        if spans := json_spans(said):  # What follows the role's own reply is made up.
            said = said[: spans[0].end] if isinstance(spans[0].value, dict) else said
        if completion.finish == "length":
            self.cut += 1
            if not (spans and spans[0].strict):
                said = ""  # Left in the conversation, a runaway reply is copied at every turn.
        self.messages.append(Message("assistant", said or self.words("empty")))
        self.turns += ({"prompt": shown, "reply": self.messages[-1].content},)
        return said

    def _is_own(self, role: Context) -> bool:
        return role.step.name in self.problem.prompt.exact

    def _own_prompt(self, role: str) -> Request:
        plan = [*self.done, *self.left]
        return self.render(
            role,
            plan=Listing(plan, "\n".join(f"{n}. {step}" for n, step in enumerate(plan, 1))),
            step=self.done[-1] if self.done else "",
            result=Listing(self.results, "\n".join(self.results)),
            done=self.done,
            left=self.left,
            observation=self.observation,
            turns=self.turns,
        )

    def _report(self, role: Context, result: Any, *, ok: bool, otherwise: str) -> None:
        role.step.output = as_text(result)
        if not ok:
            self.well_formed = False
            role.step.note = f"a reply could not be read, so {otherwise}"


def _value(reply: str) -> Any:
    """A role's JSON: the first object, else the first list."""
    values = [span.value for span in json_spans(reply) if not span.half_written]
    for value in values:
        if isinstance(value, dict):
            return {fold(name): member for name, member in value.items()}
    return next(iter(values), None)


def _flag(value: Any, name: str) -> bool | None:
    written = as_text(value.get(name)).lower() if isinstance(value, dict) else ""
    return {"true": True, "yes": True, "false": False, "no": False}.get(written)


def _steps(value: Any) -> list[str]:
    listed = value.get("steps", value.get("plan")) if isinstance(value, dict) else value
    if not isinstance(listed, list):
        return []
    steps = (
        " ".join(map(as_text, item.values())) if isinstance(item, dict) else item for item in listed
    )
    return [step.strip() for step in steps if isinstance(step, str) and step.strip()][:_MOST_STEPS]


def opening(problem: Problem, tools: Sequence[ToolSpec]) -> list[Message]:
    language = problem.task.language
    words = wording(language)["plan"]
    system = paragraphs(
        words["rules"],
        list_actions(tools, words["finish"], language),
        problem.prompt.instruction(),
        answer_form(problem),
    )
    return [Message("system", system), *_example(language, [tool.name for tool in tools])]


def _example(language: Language, tools: Sequence[str]) -> list[Message]:
    words = wording(language)["plan"]
    examples = words["examples"]
    example = next((each for each in examples if each["action"] in tools), examples[-1])
    steps = example["steps"]
    turns: list[tuple[str, dict[str, Any]]] = [
        (paragraphs(example["problem"], words["planner"]), {"steps": [s["step"] for s in steps]})
    ]
    for done, step in enumerate(steps):
        review = words["observer"].format(done=done, left=len(steps) - done)
        turns.append((review, {"keep": True, "steps": []}))
        asked, result = words["executor"].format(step=step["step"]), step["result"]
        if example["action"] in tools:
            turns.append((asked, {"action": example["action"], "input": step["input"]}))
            asked = f"Observation: {step['observation']}"
        else:
            result = f"{step['input']} = {result}"
        turns.append((asked, {"action": "finish", "input": result}))
    turns.append((words["responder"], {"finished": True, "answer": example["answer"]}))
    return [
        message
        for asked, reply in turns
        for message in (
            Message("user", asked),
            Message("assistant", msgspec.json.format(as_text(reply), indent=0)),
        )
    ]
