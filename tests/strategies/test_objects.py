"""Strategies that are built in Python."""

import threading
from collections.abc import Callable
from typing import Annotated, Any, Literal

import pytest
from msgspec import Meta
from support.agents import Scripted, attempt, environments

from kurabe.core.errors import KurabeError
from kurabe.core.request import Completion
from kurabe.strategies.asking import Cot, Few, Zero
from kurabe.strategies.base import Strategy
from kurabe.strategies.composite import Fallback, Vote
from kurabe.strategies.expression import parse_strategies, validated
from kurabe.tasks.classify import Classify


class Mine(Strategy, frozen=True):
    tone: Literal["kind", "curt"] = "kind"
    rounds: Annotated[int, Meta(ge=1)] = 1
    words: list[str] = []  # noqa: RUF012
    inner: Strategy | None = None
    panel: tuple[Strategy, ...] = ()
    clean: Callable[[str], str] = str.strip
    anything: Any = None

    async def solve(self, problem, context):
        return "an answer"


class Terse(Cot, frozen=True):
    pass


class Idle(Strategy, frozen=True):
    pass


class Blocking(Strategy, frozen=True):
    def solve(self, problem, context): ...


class Impostor(Mine, frozen=True):
    name = "cot"


def doubled(times):
    strategy = Zero()
    for _ in range(times):
        strategy = Fallback(strategy, strategy)
    return strategy


def test_a_subclass_takes_its_own_name():
    assert [str(validated(each)) for each in (Mine(), Terse(shots=2))] == ["Mine", "Terse(shots=2)"]


def test_an_object_equals_the_expression_for_it():
    assert [validated(Vote("few(2)", n=3, temperature=1))] == parse_strategies(
        "vote(few(2), n=3, temperature=1)"
    )
    mine = validated(Mine(inner="cot", panel=["zero", Few(2)]))
    assert (mine.parts(), mine.calls()) == ([Cot(), Zero(), Few(2)], (3, 3))


def test_different_strategies_print_differently_and_can_be_keys():
    def suffix(text):
        return lambda reply: reply + text

    values = ["true", True, "null", "1", 1, 0.1234567, 0.1234568, [Zero()], [Cot()], {"a": 1}]
    strategies = [
        *(Mine(anything=value) for value in values),
        *(Mine(clean=function) for function in (suffix("a"), suffix("b"), str.upper, str.lower)),
        Mine(words=["a", "b"]),
        Mine(words=["a,b"]),
    ]
    checked = [validated(each) for each in strategies]
    assert len(set(map(str, checked))) == len(set(checked)) == len(strategies)


@pytest.mark.parametrize(
    "text", ["zero(temperature=0.1234567)", "zero(temperature=1e-07)", "act(tool_seconds=1e+06)"]
)
def test_a_number_prints_so_that_it_can_be_read_back(text):
    assert str(*parse_strategies(text)) == text


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        (lambda: Vote(Zero(), n=0), "n=0"),
        (lambda: Vote(Few(-1)), "k=-1"),
        (lambda: Vote(3), "3 is not one strategy"),
        (lambda: Vote(None), "inner=None"),
        (lambda: Vote("few([1,2])"), "not one strategy"),
        (lambda: Zero(temperature=float("nan")), "temperature=nan"),
        (lambda: Mine(tone="kinf"), "Did you mean 'kind'"),
        (lambda: Mine(rounds="2"), "rounds=2"),
        (lambda: Mine(panel=(Zero(), Few(2.5))), "k=2.5"),
        (lambda: Mine(anything=threading.Lock()), "must be JSON data"),
        (lambda: Mine(panel=(Vote(Zero(), n=1000),) * 11), "11,000 model calls"),
        (lambda: Vote(Vote(Vote(Zero(), n=900), n=900), n=900), "the limit is 10,000"),
        (lambda: doubled(200), "nested more than 12"),
        (lambda: doubled(11), "1,000 parts"),
        (Idle, "async def solve"),
        (Blocking, "async def solve"),
        (Impostor, "built-in"),
        (lambda: Mine, r"Give an instance: Mine\(\)"),
        (lambda: print, "kurabe.Strategy"),
    ],
)
def test_a_bad_object_is_refused(strategy, message):
    with pytest.raises(KurabeError, match=message):
        validated(strategy())


async def test_solve_must_return_an_outcome(tmp_path):
    with pytest.raises(KurabeError, match="must return an Outcome"):
        await attempt(Mine(), Scripted(""), tmp_path)


@pytest.mark.parametrize(
    "expression",
    [
        *("zero", "cot", "logprob", "vote(cot, n=2)", "fallback(zero, cot, below=1)"),
        *("using(scripted, zero)", "act", "react", "react(worked=none)", "plan(rounds=1)"),
    ],
)
@pytest.mark.parametrize("native", [False, True])
async def test_every_strategy_gives_the_users_instruction(expression, native, tmp_path):
    model = Scripted(Completion("a", logprobs=(-1.0, -2.0)), logprobs=True, tools=native)
    task, sources = Classify(labels=("a", "b")), environments("calculator")
    await attempt(expression, model, tmp_path, sources, task=task, instruction="Be a pirate.")
    prompts = ["\n".join(m.content for m in request.messages) for request in model.requests]
    assert {prompt.count("Be a pirate.") for prompt in prompts} == {1}
    assert not any(task.instruction() in prompt for prompt in prompts)
