"""Running one attempt of an agent through the real context, store and environments."""

from dataclasses import dataclass

from kurabe.calls.context import Attempt, Context
from kurabe.calls.session import CallSettings, Session
from kurabe.core.case import Case
from kurabe.core.outcome import Outcome
from kurabe.core.record import Step
from kurabe.core.request import Completion
from kurabe.environments.load import load_environments
from kurabe.models.base import Capabilities, Model, ModelSettings
from kurabe.reading.steps import read_step
from kurabe.store.store import Store
from kurabe.strategies.base import ArmSetup, Pool, Problem
from kurabe.strategies.expression import parse_strategies
from kurabe.tasks.prompt import Renderer
from kurabe.tasks.qa import QA


class Scripted(Model):
    """Gives its replies in order, and then the last for ever. A function gets the request."""

    def __init__(self, *replies, **capabilities):
        super().__init__("scripted", ModelSettings())
        self.capabilities = Capabilities(**capabilities)
        self.replies = replies
        self.requests = []

    @property
    def told(self):
        """The last message of each request after the first."""
        return [request.messages[-1].content for request in self.requests[1:]]

    async def complete(self, request):
        reply = self.replies[min(len(self.requests), len(self.replies) - 1)]
        self.requests.append(request)
        reply = reply(request) if callable(reply) else reply
        return Completion(reply) if isinstance(reply, str) else reply


@dataclass
class Tried:
    outcome: Outcome
    trace: Step

    def steps(self, kind, within=None):
        """The trace's steps of one kind, in order."""
        return [
            found
            for child in (within or self.trace).children
            for found in [child] * (child.kind == kind) + self.steps(kind, child)
        ]


def environments(*tools, corpus=None, env=None, language="en"):
    return load_environments(tools=tools, corpus=corpus, env=env, language=language)


async def attempt(
    expression,
    model,
    folder,
    sources=None,
    *,
    task=None,
    case=None,
    run="run",
    retries=0,
    instruction=None,
):
    """Check a strategy and try one case. `sources` is what `environments` returns."""
    task, case = task or QA(), case or Case("1", {"question": "What is it?"})
    (strategy,) = parse_strategies(expression) if isinstance(expression, str) else [expression]
    opener = sources and (lambda: sources.open(case))
    problem = Problem(
        task,
        Renderer(task, instruction=instruction),
        Pool(task, (), 0),
        case.fields,
        environment=opener,
    )
    models = {model.name: model}
    strategy.check(ArmSetup(problem, model, models))
    with Store(folder / "store") as store:
        async with Session(store, models, CallSettings(retries=retries), run_id=run) as session:
            root = Step("strategy", "")
            work = Attempt(session, case.id, case.fields, {}, {})
            try:
                outcome = await strategy(problem, Context(work, session.senders[model.name], root))
            finally:
                if sources:
                    await sources.close()
    return Tried(outcome, root.children[0])


async def observe(sources, *actions):
    """The observations that some actions get, in one fresh environment."""
    environment = sources.open(Case("1", {}))
    try:
        await environment.begin()
        steps = [read_step(f"Action: {action}") for action in actions]
        return [(await environment.step(step.action)).observation for step in steps]
    finally:
        await sources.close()
