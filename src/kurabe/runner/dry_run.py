"""What a run would send, found without sending anything."""

from collections.abc import Iterator, Sequence
from itertools import islice
from statistics import fmean
from tempfile import TemporaryDirectory

from msgspec import Struct
from msgspec.structs import replace

from kurabe.calls.context import Context
from kurabe.calls.prices import BATCHED
from kurabe.calls.sender import Sender
from kurabe.core.case import Case
from kurabe.core.request import Completion, Message, Request, Usage
from kurabe.models.plain import plain_stops, plain_text
from kurabe.models.remote.batch import batch_service
from kurabe.runner.arms import Arm
from kurabe.runner.evaluator import Evaluator
from kurabe.runner.plan import Plan
from kurabe.store.store import Store
from kurabe.strategies.base import Strategy
from kurabe.strategies.composite import Fallback, Using, Vote

_SAMPLE = 50


class ArmEstimate(Struct, frozen=True):
    """One arm's share of a run. Each pair is the least and the most."""

    model: str
    strategy: str
    prompt: str | None
    noise: str | None
    calls: tuple[int, int]
    input_tokens: tuple[int, int]
    output_tokens_at_most: int
    dollars: tuple[float, float] | None
    """None when the model's price is not known."""
    messages: tuple[Message, ...]
    """Its first call for the first case."""
    text: str | None = None
    """All that is sent of those, where that is one plain completion."""
    stop: tuple[str, ...] = ()
    max_tokens: int | None = None
    candidates: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    """The names of those offered as functions."""
    batch_dollars: tuple[float, float] | None = None
    """What --batch would make of `dollars`; None if no model of the arm takes batches."""


class Estimate(Struct, frozen=True):
    """What a run would take if nothing were stored yet."""

    task: str
    cases: int
    calls: tuple[int, int]
    dollars: tuple[float, float] | None
    arms: list[ArmEstimate]
    judged: bool
    """A judge's calls come on top."""
    dry_run: bool = True
    batch_dollars: tuple[float, float] | None = None


class _FirstCall(Exception):
    def __init__(self, request: Request) -> None:
        self.request = request


class _DryContext(Context):
    """Stops an attempt at its first call."""

    async def ask(self, request: Request, *, tokens: int = 256) -> Completion:
        raise _FirstCall(self.fill(request, tokens))


async def estimate(plan: Plan) -> Estimate:
    """Count a plan's calls, and size them by each arm's first call on a sample of the cases."""
    count, total = plan.dataset.count, plan.dataset.count * plan.info.repeats
    sample = list(islice(plan.dataset, 0, None, -(-count // _SAMPLE)))
    with TemporaryDirectory() as folder, Store(folder) as store:
        async with Evaluator(plan.setup, store, plan.calls, "") as evaluator:
            arms = [await _arm(evaluator, arm, sample, total) for arm in plan.arms]
    batched = [arm.batch_dollars or arm.dollars for arm in arms]
    return Estimate(
        task=plan.setup.task.name,
        cases=count,
        calls=(sum(arm.calls[0] for arm in arms), sum(arm.calls[1] for arm in arms)),
        dollars=_total([arm.dollars for arm in arms]),
        arms=arms,
        judged=plan.setup.judge is not None,
        batch_dollars=_total(batched) if any(arm.batch_dollars for arm in arms) else None,
    )


def _total(ranges: Sequence[tuple[float, float] | None]) -> tuple[float, float] | None:
    known = [each for each in ranges if each]
    total = sum(low for low, _ in known), sum(high for _, high in known)
    return total if len(known) == len(ranges) else None


async def _arm(evaluator: Evaluator, arm: Arm, sample: Sequence[Case], total: int) -> ArmEstimate:
    """Add up an arm's leaves, each of which has its own prompt, limit and price."""
    sample = sample[:1] if evaluator.setup.task.interactive else sample
    total = round(total * fmean(len(arm.turns(case.fields)) or 1 for case in sample))
    calls, reads, writes, dollars = [0, 0], [0, 0], 0, [0.0, 0.0]
    first, text = Request(()), None
    priced, batched = True, [0.0, 0.0]
    for leaf, model, times in _leaves(arm.strategy, None, total, total):
        sender = evaluator.session.senders[model] if model else evaluator.sender(arm.model)
        requests = [r for c in sample if (r := await _first_call(evaluator, arm, c, leaf, sender))]
        if not requests:
            continue
        if not first.messages:
            first = requests[0]
            if first.plain or not sender.model.capabilities.chat:
                text = plain_text(first)
                first = first if first.candidates else replace(first, stop=plain_stops(first))
        read = round(fmean(map(_tokens, requests)))
        written = round(fmean(request.max_tokens or 1 for request in requests))
        share = BATCHED if batch_service(sender.model) else 1.0
        for end, usage in enumerate((Usage(read), Usage(read, written))):
            count, cost = times[end] * leaf.calls()[end], sender.pricing.cost(usage)
            calls[end] += count
            reads[end] += count * read
            writes += count * usage.output
            dollars[end] += count * (cost or 0.0)
            batched[end] += count * (cost or 0.0) * share
            priced = priced and cost is not None
    info = arm.describe()
    return ArmEstimate(
        *(info.model, info.strategy, info.prompt, info.noise),
        calls=(calls[0], max(calls[1], total * arm.strategy.calls()[1])),
        input_tokens=(reads[0], reads[1]),
        output_tokens_at_most=writes,
        dollars=(dollars[0], dollars[1]) if priced else None,
        messages=first.messages,
        text=text,
        stop=first.stop,
        max_tokens=first.max_tokens,
        candidates=first.candidates,
        tools=tuple(tool.name for tool in first.tools),
        batch_dollars=(batched[0], batched[1]) if priced and batched != dollars else None,
    )


def _leaves(
    strategy: Strategy, model: str | None, fewest: int, most: int
) -> Iterator[tuple[Strategy, str | None, tuple[int, int]]]:
    """Each strategy that asks, any model of its own, and the fewest and most times it runs."""
    if isinstance(strategy, Using):
        yield from _leaves(strategy.inner, strategy.model, fewest, most)
    elif isinstance(strategy, Vote):
        yield from _leaves(strategy.inner, model, fewest * strategy.first_wave, most * strategy.n)
    elif isinstance(strategy, Fallback):
        yield from _leaves(strategy.first, model, fewest, most)
        yield from _leaves(strategy.second, model, 0, most)
    else:
        yield strategy, model, (fewest, most)


async def _first_call(
    evaluator: Evaluator, arm: Arm, case: Case, leaf: Strategy, sender: Sender
) -> Request | None:
    problem, real = evaluator.begin(arm, case)
    try:
        await leaf(problem, _DryContext(real.attempt, sender, real.step))
    except _FirstCall as first:
        return first.request
    return None


def _tokens(request: Request) -> float:
    """Roughly: four characters of English to a token, and one of Japanese."""
    text = "".join(message.content for message in request.messages)
    plain = len(text.encode("ascii", "ignore"))
    return plain / 4 + (len(text) - plain) + 4 * len(request.messages)
