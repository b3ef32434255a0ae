"""From an experiment to a search that is ready to start. Nothing is called here."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from msgspec.structs import replace

from kurabe.analysis.wording import listing
from kurabe.calls.prices import Price
from kurabe.config import plans, resolve
from kurabe.config.experiment import OPTIONS, Experiment
from kurabe.core.blocking import wait_for
from kurabe.core.case import Case
from kurabe.core.errors import KurabeError
from kurabe.core.text import counted
from kurabe.models.base import Model
from kurabe.models.function import FunctionModel
from kurabe.runner.dry_run import Estimate, estimate
from kurabe.runner.plan import Dataset, Plan
from kurabe.runner.progress import Progress
from kurabe.search.candidates import CandidateBuilder
from kurabe.search.moves import can_show_examples
from kurabe.search.proposer import check_proposer
from kurabe.search.split import FEWEST_CASES, apart_from, held_out_size, split_cases
from kurabe.search.trials import Workload
from kurabe.strategies.asking import Zero
from kurabe.strategies.base import Pool, Strategy

USUAL_CALLS = 1000
_FEWEST_SEARCH_ATTEMPTS = 20
_CALLS_A_PROPOSAL = 10
_SAMPLE = 200


@dataclass(frozen=True)
class SearchPlan:
    """A search, and the run on held-out cases that will check it."""

    experiment: Experiment
    check: Plan
    """Its only arm is the start, until the search has found the other."""
    cases: Sequence[Case]
    """Those to search on, in seeded order."""
    held_out: Workload
    builder: CandidateBuilder
    proposer: Model | None
    strategies: Sequence[Strategy] | None
    """Those to try beside the start's; None if the search is to choose them."""
    examples: bool
    """Whether the examples are searched."""
    max_calls: int
    one_attempt: Estimate | None
    """What the start takes for one case, where dollars matter."""

    @property
    def max_proposals(self) -> int:
        return max(10, self.max_calls // _CALLS_A_PROPOSAL) if self.proposer else 0

    @property
    def searched(self) -> list[str]:
        """What it may change."""
        free = self.strategies is None or bool(self.strategies)
        parts = {"instruction": self.proposer, "examples": self.examples, "strategy": free}
        return [name for name, wanted in parts.items() if wanted]


def plan_search(experiment: Experiment, progress: Progress, command: str = "") -> SearchPlan:
    """Check an experiment, split its cases, and say what will be searched."""
    e = _one_start(experiment, progress)
    built: dict[str, Model] = {}
    plan = plans.plan_run(e, progress, command, gated=False, built=built, searching=True)
    proposer, plan = _with_proposer(e, plan, built)
    start, cases = plan.arms[0], list(plan.dataset)
    if start.model.capabilities.fields and not getattr(start.model, "reads_prompts", False):
        raise KurabeError(
            f"{start.model.name} gets the case's fields alone, so no prompt would change its"
            " replies. Give the function a `prompt` or `messages` parameter."
        )
    one = None
    if e.dry_run or e.max_cost is not None:
        sample = dataclasses.replace(plan, dataset=Dataset(cases[:1]), arms=[start])
        one = wait_for(estimate(sample))
    wanted = _held_out(e, Workload.of(cases, start, plan.setup), start.strategy, one)
    search, held_out = split_cases(cases, wanted, e.seed, episodes=plan.setup.task.interactive)
    workload = Workload.of(held_out, start, plan.setup)
    _require_budget(e, workload, start.strategy)
    setup, notes = plan.setup, plan.info.notes
    if held_out[0].group and not cases[0].group:
        notes.append("Many held-out cases repeat an input, so the copies of each are a group.")
    train = apart_from(setup.pool.cases, held_out)
    if left_out := len(setup.pool.cases) - len(train):
        setup = dataclasses.replace(setup, pool=Pool(setup.task, train, e.seed))
        setup.check(start, search[0])
        notes.append(f"{counted(left_out, 'example')} of --train match held-out cases: left out.")
    shown = sorted((c for c in search if c.expected is not None), key=lambda case: case.position)
    pool = setup.pool if train else Pool(setup.task, shown, e.seed)
    builder = CandidateBuilder(start, setup, search[:_SAMPLE], pool)
    _require_instruction(e, builder)
    given = [arm.strategy for arm in plan.arms] if e.strategies else None
    examples = can_show_examples(start.strategy) and start.renderer.shows_examples()
    examples &= not (proposer and given and all(isinstance(s, Zero) for s in given))
    dataset = Dataset(held_out)
    variant = [plan.variant, plan.dataset.hash, e.max_calls, e.max_cost, [*map(str, given or ())]]
    check = dataclasses.replace(
        plan,
        info=replace(plan.info, data_hash=dataset.hash, cases=dataset.count),
        dataset=dataset,
        setup=setup,
        arms=[builder.start.arm],
        variant=["search", proposer and proposer.identity, *variant],
    )
    calls = e.max_calls or 0
    found = SearchPlan(
        e, check, search, workload, builder, proposer, given and given[1:], examples, calls, one
    )
    if not found.searched:
        raise KurabeError(
            f"There is nothing to search: {start.strategy} can show no examples here. Add"
            " --proposer MODEL to search the instruction, or leave out -s."
        )
    progress.say(
        f"Searching the {listing(found.searched)} from {start.strategy}, on {len(search):,} cases"
        f" and within {counted(calls, 'call')}. {len(held_out):,} cases are held out for the check."
    )
    return found


def _one_start(e: Experiment, progress: Progress) -> Experiment:
    """The experiment of the start, without the options that only a run has."""
    if e.arms or len(e.models) > 1 or len(e.prompts) > 1:
        raise KurabeError("`optimize` starts from one model and prompt; `run` compares several.")
    usual = vars(Experiment())
    unused = {
        name: usual[name]
        for name, option in OPTIONS.items()
        if "optimize" not in option.commands and getattr(e, name) != usual[name]
    }
    if unused:
        progress.warn(f"A search does not use these options: {', '.join(unused)}.")
    changes: dict[str, Any] = {"max_calls": USUAL_CALLS} if e.max_calls is None else {}
    return dataclasses.replace(e, **unused, **changes)


def _with_proposer(e: Experiment, plan: Plan, built: dict[str, Model]) -> tuple[Model | None, Plan]:
    if e.proposer is None:
        if e.proposer_option:
            raise KurabeError("--proposer-option needs a --proposer.")
        return None, plan
    models = dict(plan.setup.models)
    model = resolve.add_helper(models, "proposer", e.proposer, e.proposer_option, e, built)
    check_proposer(model)
    calls = plan.calls
    if isinstance(model, FunctionModel) and e.max_cost is not None:
        calls = replace(calls, prices={model.name: Price(0, 0)} | calls.prices)
    setup = dataclasses.replace(plan.setup, models=models)
    return model, dataclasses.replace(plan, setup=setup, calls=calls)


def _held_out(e: Experiment, whole: Workload, strategy: Strategy, one: Estimate | None) -> int:
    cases = whole.cases
    if e.held_out is not None:
        if not FEWEST_CASES <= e.held_out <= max(cases - FEWEST_CASES, FEWEST_CASES):
            raise KurabeError(
                f"--held-out {e.held_out} must leave {FEWEST_CASES} cases on each side, and there"
                f" are {cases:,} in all."
            )
        return e.held_out
    attempts = int((e.max_calls or 0) / whole.calls_a_case(strategy))
    if e.max_cost is not None and one and one.dollars and one.dollars[1]:
        attempts = min(attempts, int(e.max_cost / fmean(one.dollars)))
    return held_out_size(cases, attempts)


def _require_budget(e: Experiment, held_out: Workload, strategy: Strategy) -> None:
    check = held_out.check_calls(strategy)
    least = check + round(_FEWEST_SEARCH_ATTEMPTS * held_out.calls_a_case(strategy))
    if (e.max_calls or 0) < least:
        raise KurabeError(
            f"--max-calls {e.max_calls} is too few: the check on {held_out.cases:,} held-out cases"
            f" may take {check:,} alone. Give at least {least:,}."
        )


def _require_instruction(e: Experiment, builder: CandidateBuilder) -> None:
    given = e.instruction is not None and not builder.shows_instruction
    if given or (e.proposer is not None and not builder.takes_instruction):
        hidden = "instruction" in builder.columns
        raise KurabeError(
            f"{builder.start.arm.prompt.name} never shows the instruction"
            + (
                ", because the data has a column of that name. Rename the column."
                if hidden
                else ". Write {{ instruction }} where it belongs."
            )
        )
