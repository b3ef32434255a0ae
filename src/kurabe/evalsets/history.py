"""What a store's runs say about an eval set. Every run imports this, so it imports little."""

from contextlib import suppress
from itertools import islice

from kurabe.core.errors import KurabeError
from kurabe.core.run import RunInfo
from kurabe.store.store import Store
from kurabe.tasks.base import Task
from kurabe.tasks.registry import restore_task

EASY_RUNS = 3


def task_of(info: RunInfo) -> Task | None:
    """A stored run's task, or None if it is the user's own and is not loaded."""
    with suppress(KurabeError):
        return restore_task(info.task, info.task_settings)
    return None


def too_easy(store: Store, info: RunInfo) -> str | None:
    """A notice if this is a run of an eval set, and it and the runs before it passed in full."""

    def all_passed(run: RunInfo) -> bool:
        return all(record.score == 1 for record in store.records(run.id))

    task = task_of(info)
    if not (task and task.column_kinds.checks and info.state == "complete" and all_passed(info)):
        return None
    earlier = (
        run
        for run in store.runs()
        if run.data_hash == info.data_hash and run.state == "complete" and run.id != info.id
    )
    if sum(map(all_passed, islice(earlier, EASY_RUNS - 1))) < EASY_RUNS - 1:
        return None
    return (
        f"This set may be too easy: every case passed in each of its last {EASY_RUNS} runs. Add "
        "real failures with `kurabe cases import`, or harder twins with `kurabe cases twin`."
    )
