"""Running a race: only the attempts that can still change the verdict."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean

from kurabe.calls.context import together
from kurabe.core.case import Case
from kurabe.core.record import Record, Step
from kurabe.core.run import RunInfo
from kurabe.runner.arms import Arm
from kurabe.runner.concurrency import TaskGroup
from kurabe.runner.evaluator import Evaluator
from kurabe.runner.plan import shuffled
from kurabe.runner.progress import Progress
from kurabe.stats.race import Race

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
    store, race = evaluator.session.store, Race(len(arms), margin=info.margin)
    info.race, kept_at = race.log(), time.monotonic()
    keep()
    store.clear_records(info.id)  # They are made again from the stored calls, in the same order.
    cases = shuffled(store, info)
    ahead: deque[CaseAttempts] = deque()

    async def repeats(arm: int, case: Case) -> Results:
        return await together(evaluator.record(arms[arm], case, r) for r in range(info.repeats))

    try:
        async with TaskGroup(evaluator.session.budget) as group:
            while not race.finished:
                window = _window(evaluator, [arms[arm] for arm in race.alive])
                while len(ahead) < window and (case := next(cases, None)):
                    ahead.append({arm: group.start(repeats(arm, case)) for arm in race.alive})
                if not ahead:
                    break
                attempts = {arm: await task for arm, task in ahead.popleft().items()}
                race.update({arm: _mean_score(made) for arm, made in attempts.items()})
                await together(
                    store.save_record(info.id, *one) for m in attempts.values() for one in m
                )
                progress.race(race)
                _drop_unneeded(evaluator, ahead, () if race.finished else race.alive)
                if len(race.alive) < len(attempts) or time.monotonic() - kept_at > _KEEP_SECONDS:
                    info.race, kept_at = race.log(), time.monotonic()
                    keep()
    finally:
        info.race = race.log()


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
