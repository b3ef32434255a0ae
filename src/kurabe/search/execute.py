"""Running a search and then its check, as one stored run."""

import dataclasses
import time
from contextlib import ExitStack

from kurabe.calls.session import SharedLimits
from kurabe.config import stored
from kurabe.core.run import RunInfo
from kurabe.core.search import Trial
from kurabe.core.secrets import scrub
from kurabe.core.text import counted
from kurabe.runner.evaluator import Evaluator
from kurabe.runner.execute import Execution
from kurabe.runner.plan import Dataset
from kurabe.runner.progress import Progress
from kurabe.search.candidates import Candidate, diff_lines
from kurabe.search.loop import Search
from kurabe.search.plan import SearchPlan
from kurabe.search.proposer import Proposer
from kurabe.search.trials import SearchBudget, Trials
from kurabe.store.store import Store

_KEEP_SECONDS = 1.0


class SearchExecution(Execution):
    """A run whose second arm is the best so far, and whose records are those of the check."""

    def __init__(self, plan: SearchPlan, store: Store, progress: Progress) -> None:
        super().__init__(plan.check, store, _CallsProgress(progress))
        self._search_plan, self._shown = plan, progress
        self._budget = SearchBudget(plan.max_calls, plan.check.calls.max_cost)
        self._options = stored.stored_options(plan.experiment)
        self._kept_at = 0.0

    async def search(self, held: ExitStack) -> None:
        """Start or resume the search, and check its result."""
        self._store.save_cases(self._plan.dataset.hash, self._plan.dataset)
        await self.claim(held)
        self._store.clear_records(self.info.id)  # They are made again from the stored calls.
        self._set_best(self._search_plan.builder.start)
        shared = SharedLimits(self._plan.calls)
        shared.budget = self._budget
        try:
            await self.run(shared)
        finally:
            await shared.loader.close()

    async def _ask(self, evaluator: Evaluator) -> None:
        plan, info = self._search_plan, self.info
        start, one = plan.builder.start, plan.one_attempt
        # The budget sets aside a token for each byte, which is about four times the estimate.
        dearest = 4 * one.dollars[1] if one and one.dollars else 0.0
        trials = Trials(evaluator, self._budget, start, plan.held_out, dearest, self._count_call)
        proposer = Proposer(plan.proposer, evaluator.session, trials) if plan.proposer else None
        search = Search(plan, info, trials, proposer, lambda trial: self._decided(trial, trials))
        log = info.search = search.log
        self._set_best(start)
        self._shown.start(plan.max_calls, 0, info)
        try:
            await search.run()
            self._set_best(trials.best)
            replays = start.arm.model.reusable and not plan.experiment.fresh
            log.warnings += filter(None, [_repeated_use(self._store, info, replays)])
            self._shown.say(f"Checking on {counted(info.cases, 'held-out case')}.")
            evaluator.setup, info.fitted = trials.best.setup, {}
            with trials.checking():
                await super()._ask(evaluator)
        finally:
            # Stopped before the check had fitted them, the arms can still be saved.
            info.fitted = {0: start.arm.fitted, 1: trials.best.arm.fitted} | info.fitted
            log.calls, log.judge_calls = trials.calls - trials.judge_calls, trials.judge_calls
            log.proposals = proposer.proposals if proposer else 0

    def _count_call(self) -> None:
        self._shown.advance("answered")

    def _decided(self, trial: Trial, trials: Trials) -> None:
        if trial.accepted:
            self._set_best(trials.best)
            self._shown.say(
                f"Candidate {trial.number} ({trial.changed}) is the best so far: it won"
                f" {trial.wins} and lost {trial.losses} of {counted(trial.cases, 'case')}."
            )
        if time.monotonic() - self._kept_at > _KEEP_SECONDS:
            self._kept_at = time.monotonic()
            self._save_running()

    def _set_best(self, best: Candidate) -> None:
        """Make the run one of the start against a candidate, which can then be saved."""
        plan, info = self._search_plan, self.info
        start, pool = plan.builder.start, best.setup.pool
        arms = [start.arm, dataclasses.replace(best.arm, index=1, name="best")]
        self._plan = dataclasses.replace(self._plan, arms=arms, setup=best.setup)
        info.arms = stored.scrubbed_arms(
            [stored.describe_arm(plan.experiment, self._options, best.setup, arm) for arm in arms]
        )
        info.templates = {a.prompt.name or "": a.prompt.template for a in arms if a.prompt.template}
        info.fitted = {arm.index: arm.fitted for arm in arms}
        examples = sorted(pool.rows.values(), key=lambda case: case.position)
        info.pool_hash = Dataset(examples).hash if examples else None
        if info.pool_hash:
            self._store.save_cases(info.pool_hash, examples)
        if log := info.search:
            log.best, log.diff = best.number, diff_lines(start, best)
            log.instructions = scrub(start.instruction), scrub(best.instruction)


class _CallsProgress(Progress):
    """For the check, whose calls are counted with the search's and not as records."""

    def __init__(self, whole: Progress) -> None:
        self._whole = whole

    def say(self, text: str) -> None:
        self._whole.say(text)

    def stop(self) -> None:
        self._whole.stop()


def _repeated_use(store: Store, info: RunInfo, replays: bool) -> str | None:
    """A warning if other searches have been checked on some of the same cases.

    If the model `replays` stored replies, the very same search again is no second use.
    """
    own, used, others = {c.content_hash() for c in store.cases(info.data_hash)}, set(), 0
    for run in store.runs():
        if run.id == info.id or not (run.search and store.count_records(run.id)[0]):
            continue
        if replays and (run.arms, run.experiment) == (info.arms, info.experiment):
            continue
        if shared := own.intersection(c.content_hash() for c in store.cases(run.data_hash)):
            used |= shared
            others += 1
    if not others:
        return None
    return (
        f"{others:,} earlier {'search has' if others == 1 else 'searches have'} used {len(used):,}"
        f" of these {info.cases:,} held-out cases. Searching until one shows a gain wears them out:"
        " confirm the result on new cases."
    )
