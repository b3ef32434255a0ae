"""Running a plan: starting or resuming its run, and storing how it ended."""

import heapq
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from kurabe.analysis.summary import Summary
from kurabe.calls.budget import BudgetReached
from kurabe.calls.session import Session
from kurabe.core.run import RunInfo
from kurabe.models.base import SourceError
from kurabe.runner.attempts import Attempts
from kurabe.runner.conclude import conclude
from kurabe.runner.grid import run_grid
from kurabe.runner.material import rank
from kurabe.runner.plan import Plan
from kurabe.runner.progress import Progress
from kurabe.store.database import StoreError
from kurabe.store.store import Store
from kurabe.strategies.base import PROVISIONAL

FIT_SAMPLE = 100


async def execute(
    plan: Plan, store: Store, progress: Progress, command: str = ""
) -> tuple[RunInfo, Summary]:
    """Make every record that is missing, and summarise the run."""
    fingerprint = plan.fingerprint()
    info = _begin(plan, store, fingerprint, command, progress)
    session = Session(store, plan.bench.models, plan.experiment.call_settings(), run_id=info.id)
    store.save_run(info, fingerprint)
    for sender in session.senders.values():  # Earlier errors come first, and may all fail again.
        sender.retrier.gives_up = not store.count_records(info.id)[1]
    attempts = Attempts(plan.bench, plan.arms, session, info.fitted)
    info.state = "interrupted"  # Until it is known to have ended in another way.
    try:
        async with session:
            await _work(plan, attempts, info, fingerprint, progress)
        info.state = "incomplete" if store.count_records(info.id)[1] else "complete"
        if _unfitted(info):
            info.state = "incomplete"
            info.stopped = "Some calls failed while an arm was calibrated, so its score may change."
    except (BudgetReached, SourceError) as error:
        info.state, info.stopped = "incomplete", str(error)
        if isinstance(error, SourceError) and not any(store.count_records(info.id)):
            raise  # Nothing worked, so there is only the message to show.
    finally:
        progress.stop()
        if plan.bench.environments:
            await plan.bench.environments.close()
        info.spent = session.spent
        info.notes += [note for note in session.notes if note not in info.notes]
        for note in info.notes:
            if note not in plan.material.warnings:  # Those were said before the run.
                progress.say(note)
        with suppress(StoreError):  # A full disk must not hide the error that it already caused.
            store.save_run(info, fingerprint)
    summary = conclude(store, info, plan.bench.task)
    store.save_run(info, fingerprint, summary)
    return info, summary


def _begin(plan: Plan, store: Store, fingerprint: str, command: str, progress: Progress) -> RunInfo:
    material, info = plan.material, plan.describe(command)
    store.save_cases(material.data_hash, material.cases())
    if info.pool_hash:
        store.save_cases(info.pool_hash, material.pool)
    earlier = store.run_like(fingerprint)
    if earlier and (earlier.state != "complete" or plan.reusable):
        if earlier.state == "complete":
            progress.say(f"Replaying run {earlier.id}; --fresh would call again.")
        elif plan.reusable or plan.experiment.fresh:
            progress.say(f"Resuming run {earlier.id}.")
        else:
            progress.say(f"Resuming run {earlier.id}. If your code has changed since, add --fresh.")
        info.id, info.created, info.fitted = earlier.id, earlier.created, earlier.fitted
        info.notes = list(dict.fromkeys([*info.notes, *earlier.notes]))
        if earlier.state == "complete":
            info.race = earlier.race
    return info


async def _work(
    plan: Plan, attempts: Attempts, info: RunInfo, fingerprint: str, progress: Progress
) -> None:
    store = attempts.session.store
    total, done = info.cases * len(plan.arms) * info.repeats, store.count_records(info.id)[0]
    if info.race or (done == total and not (plan.races or _unfitted(info))):
        return
    progress.start(total, done, info)

    def keep() -> None:
        store.save_run(replace(info, state="running"), fingerprint)

    if _unfitted(info):
        await _fit(attempts, info)
        keep()
    if plan.races:
        from kurabe.runner.race import run_race

        await run_race(attempts, info, progress, keep)
    else:
        await run_grid(attempts, info, progress)


def _unfitted(info: RunInfo) -> list[int]:
    arms = range(len(info.arms))
    return [arm for arm in arms if arm not in info.fitted or PROVISIONAL in info.fitted[arm]]


async def _fit(attempts: Attempts, info: RunInfo) -> None:
    store = attempts.session.store
    sample = heapq.nsmallest(FIT_SAMPLE, store.cases(info.data_hash), key=partial(rank, info.seed))
    for arm in _unfitted(info):
        fitted = await attempts.arms[arm].strategy.fit([attempts.begin(arm, c) for c in sample])
        if arm in info.fitted:  # Its records rest on the earlier fit; their calls are stored.
            store.clear_records(info.id, arm)
        info.fitted[arm] = fitted
