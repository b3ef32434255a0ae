"""A search's steps from start to finish, which the command line and the API share."""

import time
from contextlib import ExitStack
from pathlib import Path

from kurabe.api.options import File
from kurabe.api.result import Result
from kurabe.config.experiment import Experiment
from kurabe.config.stored import stored_options
from kurabe.core.blocking import wait_for
from kurabe.core.errors import KurabeError
from kurabe.core.files import check_writable, refuse_to_overwrite
from kurabe.runner.progress import Progress
from kurabe.runner.resume import model_changes
from kurabe.runner.summary import summarise_run
from kurabe.search.execute import SearchExecution
from kurabe.search.plan import plan_search
from kurabe.store.store import Store


def run_search(
    experiment: Experiment, progress: Progress, out: File | None = None, command: str = ""
) -> Result:
    """Search, check the best found, and save the recommended arm to `out`.

    An interrupt ends it with the best so far, unchecked.
    """
    if experiment.dry_run:
        raise KurabeError("A dry run gives no result; use `kurabe optimize --dry-run`.")
    path = None if out is None else Path(out)
    plan, started = plan_search(experiment, progress, command), time.time()
    if path:
        check_writable(path)
        refuse_to_overwrite(path, stored_options(experiment))
        if plan.check.setup.task.interactive:
            raise KurabeError("An arm that plays episodes cannot be saved. Leave out -o.")
        if cause := plan.check.info.arms[0].unsavable:
            raise KurabeError(f"{out}: the arm could not be imported again: {cause}.")
    with Store(experiment.store) as store, ExitStack() as held:
        execution = SearchExecution(plan, store, progress)
        info, setup = execution.info, plan.check.setup
        try:
            wait_for(execution.search(held))
        except KeyboardInterrupt:
            if not info.search:
                raise
        summary = summarise_run(store, info, setup.task, setup.scorer)
        summary.warnings += [text for text, _ in model_changes(store, info, started, None)]
        store.save_run(info, execution.fingerprint, summary)
    result = Result(store.folder, info, summary)
    if path:
        progress.say(result.save(path))
    return result
