"""The candidates that need no proposer: other strategies, and other examples."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import cycle
from random import Random
from typing import Any

from msgspec.structs import asdict, replace

from kurabe.config.resolve import resolve_strategies
from kurabe.core.case import Case
from kurabe.core.errors import KurabeError
from kurabe.core.search import Change
from kurabe.search.candidates import Candidate, CandidateBuilder
from kurabe.strategies.asking import Asking, Cot, Few, WithExamples, Zero
from kurabe.strategies.base import Pool, Strategy
from kurabe.tasks.base import Style

MOST_EXAMPLES = 16
_USUAL_EXAMPLES = 4
_DRAWN_FROM = 500
_FLAWLESS = 80
_MOST_WORKING_CHARS = 1200

Way = tuple[Strategy, Sequence[Case]]
"""A strategy, and the examples that it names."""


class Moves:
    """Changes the best so far in one way at a time: first its strategy, then its examples."""

    def __init__(
        self,
        builder: CandidateBuilder,
        cases: Sequence[Case],
        strategies: Sequence[Strategy] | None,
        *,
        examples: bool,
    ) -> None:
        """With `strategies` None it picks its own. Without `examples` it leaves those alone."""
        setup = builder.start.setup
        self._builder, self._task, self._cases = builder, setup.task, {c.position: c for c in cases}
        self._random, self._free = Random(setup.seed), strategies is None
        pool = builder.pool.cases
        self._sample = Pool(
            setup.task, self._random.sample(pool, min(len(pool), _DRAWN_FROM)), setup.seed
        )
        self._first_free_row = 1 + max((case.position for case in pool), default=-1)
        self._worked: dict[int, Case] = {}
        self._tried = {builder.start.key}
        self._strategies = self._usual_strategies() if strategies is None else self._as(strategies)
        moves = [self._redraw, self._more, self._add_failure, self._work, self._nearest]
        moves += [self._redraw, self._fewer, self._swap, self._reorder]
        self._examples = moves if examples else []
        self._turns = cycle(self._examples)

    def next(self, best: Candidate) -> tuple[Change, Candidate] | None:
        """A candidate that can run and is new, if there is one."""
        flawless = all(record.score == 1 for record in best.records.values())
        if flawless and len(best.records) >= min(_FLAWLESS, len(self._cases) - len(best.examples)):
            # Only a cheaper way could be better.
            found = self._build(best, self._fewer(best)) if self._examples else None
            return ("examples", found) if found else None
        for way in self._strategies:
            if found := self._build(best, way):
                return "strategy", found
        if self._free and (found := self._build(best, self._constrained(best))):
            return "strategy", found
        for _ in self._examples:
            if found := self._build(best, next(self._turns)(best)):
                return "examples", found
        return None

    def learn(self, candidate: Candidate) -> None:
        """Keep the model's own right answers, where they show more than the data does."""
        reasons = isinstance(leaf := _leaf(candidate.strategy), Cot) and leaf.visible
        for position, record in candidate.records.items():
            if record.score != 1 or position in self._worked:
                continue
            case, working = self._cases[position], record.reason if reasons else ""
            if self._task.column_kinds.checks:  # It expects no reply that could be shown.
                case = replace(case, expected=record.answer, solution=working)
            elif working and len(working) <= _MOST_WORKING_CHARS:
                case = replace(case, solution=working)
            else:
                continue
            self._worked[position] = self._as_example(case, worked=True)

    def _build(self, best: Candidate, way: Way | None) -> Candidate | None:
        with suppress(KurabeError):
            if (
                way
                and (found := self._builder.build(best.instruction, *way)).key not in self._tried
            ):
                self._tried.add(found.key)
                for example in found.examples:
                    self._task.show_answer(example, Style())
                return found
        return None

    def _as(self, strategies: Sequence[Strategy]) -> Iterator[Way]:
        return ((strategy, ()) for strategy in strategies)

    def _usual_strategies(self) -> Iterator[Way]:
        start = self._builder.start
        if start.setup.environments:
            yield from self._as(resolve_strategies(["react", "act"]))
        zero, cot, logprob = resolve_strategies(["zero", "cot", "logprob(calibrate=batch)"])
        examples = self._drawn(_USUAL_EXAMPLES)
        # Whether a server gives log-probabilities is not known until it is asked.
        for strategy in (logprob, zero) if start.arm.model.holds_weights else (zero,):
            yield strategy, ()
            if way := _showing(strategy, examples):
                yield way
        yield cot, ()

    def _constrained(self, best: Candidate) -> Way | None:
        unread = sum(r.status in ("unreadable", "truncated") for r in best.records.values())
        if not isinstance(best.strategy, Asking) or unread < 0.1 * len(best.records):
            return None
        return replace(best.strategy, constrained=True), best.examples

    def _drawn(self, count: int) -> list[Case]:
        """Examples at random, with the labels as even as they can be."""
        if not self._sample.cases:
            return self._random.sample(list(self._worked.values()), min(count, len(self._worked)))
        found = list(self._sample.reachable(count, "balanced", self._random.getrandbits(30)))
        return self._random.sample(found[:count], min(count, len(found)))

    def _as_example(self, case: Case, *, worked: bool = False) -> Case:
        """A search case, with a row of its own after the pool's."""
        return replace(case, position=self._first_free_row + 2 * case.position + worked)

    def _redraw(self, best: Candidate) -> Way | None:
        return _showing(best.strategy, self._drawn(_count(best) or _USUAL_EXAMPLES))

    def _more(self, best: Candidate) -> Way | None:
        count = min(2 * (_count(best) or _USUAL_EXAMPLES), MOST_EXAMPLES)
        if count <= _count(best):
            return None
        new = self._drawn(count - len(best.examples))
        return _showing(best.strategy, [*new, *best.examples])

    def _fewer(self, best: Candidate) -> Way | None:
        examples = best.examples or self._drawn(_count(best))
        return _showing(best.strategy, examples[len(examples) // 2 or 1 :])

    def _add_failure(self, best: Candidate) -> Way | None:
        failed = [p for p, record in best.records.items() if (record.score or 0) < 1]
        if not failed or len(best.examples) != _count(best) or _count(best) >= MOST_EXAMPLES:
            return None
        case = self._cases[self._random.choice(failed)]
        if case.expected is None:
            return None
        examples = list(best.examples)
        examples.insert(self._random.randint(0, len(examples)), self._as_example(case))
        return _showing(best.strategy, examples)

    def _swap(self, best: Candidate) -> Way | None:
        if not (examples := list(best.examples)) or not (drawn := self._drawn(MOST_EXAMPLES)):
            return None
        index = self._random.randrange(len(examples))
        label = self._task.key(examples[index].expected)
        examples[index] = next((c for c in drawn if self._task.key(c.expected) == label), drawn[0])
        return _showing(best.strategy, examples)

    def _reorder(self, best: Candidate) -> Way | None:
        return _showing(best.strategy, self._random.sample(best.examples, len(best.examples)))

    def _work(self, best: Candidate) -> Way | None:
        worked, strategy = list(self._worked.values()), best.strategy
        if not self._task.column_kinds.checks and not isinstance(_leaf(strategy), Cot):
            if not self._free:
                return None
            strategy = Cot()
        count = min(_count(best) or _USUAL_EXAMPLES, len(worked))
        return _showing(strategy, self._random.sample(worked, count))

    def _nearest(self, best: Candidate) -> Way | None:
        # A neighbour from the case's own group would flatter it.
        if any(case.group for case in self._sample.cases):
            return None
        count = _count(best) or _USUAL_EXAMPLES
        return _with(best.strategy, count, pick="nearest", rows=""), ()


def can_show_examples(strategy: Strategy) -> bool:
    return _leaf(strategy) is not None


def _leaf(strategy: Strategy) -> WithExamples | None:
    """The first built-in part of a strategy that could show examples."""
    parts = (part for part in strategy.walk() if isinstance(part, WithExamples))
    return next((part for part in parts if type(part).__module__.startswith("kurabe.")), None)


def _count(candidate: Candidate) -> int:
    leaf = _leaf(candidate.strategy)
    return leaf.count() if leaf else 0


def _showing(strategy: Strategy, examples: Sequence[Case]) -> Way | None:
    """A strategy with just these examples, less any that repeat an input."""
    distinct = list({str(case.fields): case for case in examples}.values())
    if not distinct or not can_show_examples(strategy):
        return None
    rows = ",".join(str(case.position + 1) for case in distinct)
    return _with(strategy, len(distinct), pick="balanced", rows=rows), distinct


def _with(strategy: Strategy, count: int, **changes: Any) -> Strategy:
    """A strategy whose first asking part shows `count` examples."""
    leaf = _leaf(strategy)
    if strategy is not leaf:
        parts = {k: v for k, v in asdict(strategy).items() if isinstance(v, Strategy)}
        first = next((name for name, part in parts.items() if _leaf(part) is leaf), None)
        if leaf is None or first is None:
            return strategy
        return replace(strategy, **{first: _with(parts[first], count, **changes)})
    if isinstance(strategy, Zero | Few):
        changes |= {"k": count, "draw": 0}
        return Few(**asdict(strategy) | changes)
    return replace(strategy, shots=count, draw=0, **changes)
