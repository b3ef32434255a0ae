"""What a search would take and could show, found without sending anything."""

from msgspec import Struct

from kurabe.runner.dry_run import ArmEstimate
from kurabe.search.plan import SearchPlan
from kurabe.stats.exact import bisect, cases_to_decide

DISAGREEMENT = 0.25
"""The share of cases on which two prompts are assumed to differ, unless the gain is larger."""


class SearchEstimate(Struct, frozen=True):
    """A search's split and limits. Each pair is the least and the most."""

    task: str
    searched: list[str]
    search_cases: int
    held_out: int
    held_out_groups: int | None
    calls: int
    check_calls: int
    proposals: int
    dollars: tuple[float, float] | None
    """If every call cost as much as the start's; None when the price is not known."""
    smallest_gain: float
    """In a pass rate, that the check would show four times in five."""
    start: ArmEstimate
    dry_run: bool = True


def estimate_search(plan: SearchPlan) -> SearchEstimate:
    check, one, strategy = plan.check, plan.one_attempt, plan.builder.start.strategy
    assert one is not None
    groups = len({case.group for case in check.dataset if case.group}) or None
    dollars = None
    if one.dollars:
        limit, attempts = (
            plan.experiment.max_cost,
            plan.max_calls / plan.held_out.calls_a_case(strategy),
        )
        low, high = (min(each * attempts, limit or each * attempts) for each in one.dollars)
        dollars = low, high
    return SearchEstimate(
        task=check.info.task,
        searched=plan.searched,
        search_cases=len(plan.cases),
        held_out=check.info.cases,
        held_out_groups=groups,
        calls=plan.max_calls,
        check_calls=plan.held_out.check_calls(strategy),
        proposals=plan.max_proposals,
        dollars=dollars,
        smallest_gain=round(smallest_gain(groups or check.info.cases), 3),
        start=one.arms[0],
    )


def smallest_gain(cases: int) -> float:
    """The gain in a pass rate that this many paired cases show with 80% power."""

    def too_small(gap: float) -> bool:
        return cases_to_decide(gap, max(DISAGREEMENT, gap) - gap**2, 1) > cases

    return bisect(too_small, 1e-4, 1.0)
