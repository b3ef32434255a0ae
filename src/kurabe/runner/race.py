"""Running a race: only the attempts that can still change the verdict."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from statistics import fmean

from kurabe.calls.context import together
from kurabe.core.case import Case
from kurabe.core.record import Record, Step
from kurabe.core.run import RunInfo
from kurabe.core.text import digest
from kurabe.runner.arms import Arm
from kurabe.runner.concurrency import TaskGroup
from kurabe.runner.evaluator import Evaluator
from kurabe.runner.plan import shuffled
from kurabe.runner.progress import Progress
from kurabe.scoring.measures import scale_of
from kurabe.stats.race import Race
from kurabe.store.store import Store

Results = list[tuple[Record, Step | None]]
CaseAttempts = dict[int, asyncio.Task[Results]]
"""One case's attempts, by arm."""

_WINDOW_WHEN_SWAPPING = 32
_KEEP_SECONDS = 1.0


async def run_race(
    evaluator: Evaluator,
    arms: Sequence[Arm],
    info: RunInfo,
    progress: Progress,
    keep: Callable[[], None],
) -> None:
    """Run cases in seeded order until the race ends, keeping records only of those that it used.

    A few cases run ahead to keep the models busy, but results are taken strictly in order, so
    the decisions never depend on timing. `keep` stores `info`, so that a race that is killed is
    still analysed as one.
    """
    store = evaluator.session.store
    cases, largest_group = _in_order(store, info)
    # The margin is in the metric's own units, and the race is on scores from 0 to 1.
    width = scale_of(evaluator.setup.scorer.metrics()[0]).width
    race = Race(len(arms), margin=min(info.margin / width, 1), largest_group=largest_group)
    info.race, kept_at = race.log(), time.monotonic()
    keep()
    store.clear_records(info.id)  # They are made again from the stored calls, in the same order.
    ahead: deque[CaseAttempts] = deque()
    ends_group: deque[bool] = deque()
    unit: list[dict[int, Results]] = []

    async def repeats(arm: int, case: Case) -> Results:
        return await together(evaluator.record(arms[arm], case, r) for r in range(info.repeats))

    try:
        async with TaskGroup(evaluator.session.budget) as group:
            while not race.finished:
                window = _window(evaluator, [arms[arm] for arm in race.alive])
                for case, last in islice(cases, max(window - len(ahead), 0)):
                    ahead.append({arm: group.start(repeats(arm, case)) for arm in race.alive})
                    ends_group.append(last)
                if not ahead:
                    break
                unit.append(attempts := {arm: await task for arm, task in ahead.popleft().items()})
                if not ends_group.popleft():
                    continue
                race.update(*({arm: _mean_score(m) for arm, m in each.items()} for each in unit))
                made = [one for each in unit for results in each.values() for one in results]
                unit.clear()
                await together(store.save_record(info.id, *one) for one in made)
                progress.race(race)
                _drop_unneeded(evaluator, ahead, () if race.finished else race.alive)
                if len(race.alive) < len(attempts) or time.monotonic() - kept_at > _KEEP_SECONDS:
                    info.race, kept_at = race.log(), time.monotonic()
                    keep()
    finally:
        info.race = race.log()


def _in_order(store: Store, info: RunInfo) -> tuple[Iterator[tuple[Case, bool]], int | None]:
    """Each case in seeded order, with whether it ends its group; and the largest group's size."""
    if not next(store.cases(info.data_hash)).group:
        return ((case, True) for case in shuffled(store, info)), None
    groups: dict[str, list[int]] = {}
    for case in store.cases(info.data_hash):
        groups.setdefault(case.group, []).append(case.position)
    cases = (
        (store.case_at(info.data_hash, position), position == groups[name][-1])
        for name in sorted(groups, key=lambda name: digest(info.seed, name))
        for position in groups[name]
    )
    return cases, max(map(len, groups.values()))


def _drop_unneeded(
    evaluator: Evaluator, ahead: Iterable[CaseAttempts], needed: Sequence[int]
) -> None:
    """Forget arms that are out. Local work stops; a service's calls are billed, so they finish."""
    for attempts in ahead:
        for arm in attempts.keys() - needed:
            task = attempts.pop(arm)
            if all(model.holds_weights for model in evaluator.setup.models.values()):
                task.cancel()


def _window(evaluator: Evaluator, alive: Sequence[Arm]) -> int:
    """How many cases to have under way."""
    senders = [evaluator.sender(arm.model) for arm in alive]
    if len({sender for sender in senders if sender.model.holds_weights}) > 1:
        return _WINDOW_WHEN_SWAPPING
    return 1 + max(sender.slots.most // senders.count(sender) for sender in senders)


def _mean_score(made: Results) -> float | None:
    scores = [record.score for record, _ in made if record.score is not None]
    return fmean(scores) if scores else None
