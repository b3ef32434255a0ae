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
from kurabe.runner.attempts import Attempts
from kurabe.runner.crew import Crew
from kurabe.runner.grid import shuffled
from kurabe.runner.progress import Progress
from kurabe.stats.race import Race

Made = list[tuple[Record, Step]]
Lap = dict[int, asyncio.Task[Made]]
"""One case's attempts, by arm."""

_WINDOW_WHEN_SWAPPING = 32
_KEEP_SECONDS = 1.0


async def run_race(
    attempts: Attempts, info: RunInfo, progress: Progress, keep: Callable[[], None]
) -> None:
    """Run cases in seeded order until the race ends, keeping records only of those that it used.

    A few cases run ahead to keep the models busy, but results are taken strictly in order, so
    the decisions never depend on timing. `keep` stores `info`, so that a race that is killed is
    still analysed as one.
    """
    store, race = attempts.session.store, Race(len(attempts.arms), margin=info.margin)
    info.race, kept_at = race.log(), time.monotonic()
    keep()
    store.clear_records(info.id)  # They are made again from the stored calls, in the same order.
    cases = shuffled(store, info)
    ahead: deque[Lap] = deque()

    async def repeats(arm: int, case: Case) -> Made:
        return await together(attempts.record(arm, case, r) for r in range(info.repeats))

    try:
        async with Crew() as crew:
            while not race.finished:
                while len(ahead) < _window(attempts, race.alive) and (case := next(cases, None)):
                    ahead.append({arm: crew.start(repeats(arm, case)) for arm in race.alive})
                if not ahead:
                    break
                lap = {arm: await task for arm, task in ahead.popleft().items()}
                race.update({arm: _mean_score(made) for arm, made in lap.items()})
                await together(store.save_record(info.id, *one) for m in lap.values() for one in m)
                progress.race(race)
                _abandon(attempts, ahead, () if race.finished else race.alive)
                if len(race.alive) < len(lap) or time.monotonic() - kept_at > _KEEP_SECONDS:
                    info.race, kept_at = race.log(), time.monotonic()
                    keep()
    finally:
        info.race = race.log()


def _abandon(attempts: Attempts, ahead: Iterable[Lap], needed: Sequence[int]) -> None:
    """Forget arms that are out. Local work stops; a service's calls are billed, so they finish."""
    for lap in ahead:
        for arm in lap.keys() - needed:
            task = lap.pop(arm)
            if all(model.holds_weights for model in attempts.bench.models.values()):
                task.cancel()


def _window(attempts: Attempts, alive: Sequence[int]) -> int:
    """How many cases to have under way."""
    senders = [attempts.session.senders[attempts.arms[arm].model] for arm in alive]
    if len({sender for sender in senders if sender.model.holds_weights}) > 1:
        return _WINDOW_WHEN_SWAPPING
    return 1 + max(sender.slots.most // senders.count(sender) for sender in senders)


def _mean_score(made: Made) -> float | None:
    scores = [record.score for record, _ in made if record.score is not None]
    return fmean(scores) if scores else None
