"""The search itself: make a candidate, race it against the best so far, and keep the winner."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice
from random import Random

from kurabe.core.case import Case
from kurabe.core.errors import KurabeError
from kurabe.core.run import RunInfo
from kurabe.core.search import Change, SearchLog, Trial
from kurabe.core.text import counted, shorten
from kurabe.search.candidates import Candidate, diff_lines
from kurabe.search.instructions import InstructionRules, Unusable
from kurabe.search.moves import Moves
from kurabe.search.plan import SearchPlan
from kurabe.search.proposer import Proposer
from kurabe.search.racing import BATCH, Decision, Racer
from kurabe.search.trials import OutOfBudget, Trials

_MOST_UNUSABLE_IN_A_ROW = 25
_PATIENCE, _CALLS_FOR_PATIENCE = 20, 50
"""Changes that may be dropped in a row: so many, or one for each so many calls."""
# Beside a proposer, examples and strategies get a share of the calls, and more each time that one
# of them wins or a run of proposals is dropped.
_SHARE_FOR_CHANGES, _CALLS_A_RACE, _CALLS_FOR_A_WIN, _RUN_OF_DROPS = 0.08, 40, 80, 8
_FAILURES_TO_PICK_FROM = 3
_NEIGHBOURS = 3


class Search:
    """Runs until its share of the budget is spent, or it has nothing more to try."""

    def __init__(
        self,
        plan: SearchPlan,
        info: RunInfo,
        trials: Trials,
        proposer: Proposer | None,
        report: Callable[[Trial], None],
    ) -> None:
        """`report` is told of each candidate once it is decided."""
        self.log = SearchLog(
            proposer=plan.proposer.name if plan.proposer else None, search_cases=len(plan.cases)
        )
        self._plan, self._trials, self._proposer, self._report = plan, trials, proposer, report
        self._start, self._random = plan.builder.start, Random(info.seed)
        self._cases = plan.cases[: plan.max_calls]  # It could never run more.
        self._racer = Racer(trials, self._cases, info, plan.max_calls)
        self._moves = Moves(plan.builder, self._cases, plan.strategies, examples=plan.examples)
        self._rules = InstructionRules(self._start.instruction, self._cases)
        self._times_shown: Counter[int] = Counter()
        self._tried = {self._start.key}
        self._unusable = self._changes_dropped = self._rewrites_dropped = 0
        self._calls_for_changes = _SHARE_FOR_CHANGES * plan.max_calls
        self._no_rewrites = "" if proposer else "there is no proposer"

    async def run(self) -> None:
        trials = self._trials
        try:
            await trials.run(self._start, self._cases[:BATCH])
            await trials.fit(self._start, self._cases[: 3 * BATCH])
            while await self._step():
                pass
            self.log.ended = "It had nothing more to try."
            if self._proposer:
                self.log.ended = f"It had nothing more to try: {self._no_rewrites}."
        except OutOfBudget:
            self.log.ended = "It had spent its share of the budget."
        if self._proposer and self._proposer.gave_up:
            self.log.warnings.append(f"The proposer was given up: {self._proposer.gave_up}.")

    async def _step(self) -> bool:
        if self._trials.cases_left(self._trials.best) < BATCH:
            raise OutOfBudget
        if (self._no_rewrites or self._calls_for_changes >= _CALLS_A_RACE) and await self._change():
            return True
        if self._no_rewrites or not self._proposer:
            return False
        self._no_rewrites = await self._rewrite(self._proposer)
        return True

    async def _change(self) -> bool:
        """Try other examples or another strategy, if there is one to try."""
        trials = self._trials
        self._moves.learn(trials.best)
        found = None
        if self._changes_dropped < max(_PATIENCE, self._plan.max_calls // _CALLS_FOR_PATIENCE):
            found = self._moves.next(trials.best)
        if not found:
            return False
        (changed, child), before = found, trials.calls
        if trials.cases_left(child) < BATCH:
            decision = Decision(False, "The budget could not pay for its race and its check.")
        else:
            decision = await self._racer.race_change(child)
        self._moves.learn(child)
        self._decide(changed, child, decision)
        self._changes_dropped = 0 if decision.accepted else self._changes_dropped + 1
        won = decision.accepted and decision.lead.wins > decision.lead.losses
        self._calls_for_changes += _CALLS_FOR_A_WIN * won - (trials.calls - before)
        return True

    async def _rewrite(self, proposer: Proposer) -> str:
        """Try one proposal. Returns why there will be no more, if there will not."""
        best = self._trials.best
        if not (shown := await self._failures()):
            return "the best fails none of the search cases"
        try:
            proposed = await proposer.propose(best, shown)
            child, repair = self._rewritten(best, proposed, shown)
        except Unusable as fault:
            self._unusable += 1
            self._decide("instruction", None, Decision(False, str(fault)), fault.lines)
        else:
            self._unusable = 0
            decision = await self._racer.race_rewrite(child, shown)
            self._decide("instruction", child, decision._replace(why=f"{decision.why} {repair}"))
        self._rewrites_dropped = self._rewrites_dropped + 1 if self._trials.best is best else 0
        if self._rewrites_dropped == _RUN_OF_DROPS:
            self._rewrites_dropped = 0
            self._calls_for_changes = max(self._calls_for_changes, _CALLS_A_RACE)
        if proposer.gave_up:
            return "the proposer keeps failing"
        if self._unusable >= _MOST_UNUSABLE_IN_A_ROW:
            return f"the last {self._unusable} proposals could not be used"
        if proposer.proposals >= self._plan.max_proposals:
            return f"it may make {counted(proposer.proposals, 'proposal')}"
        return ""

    def _rewritten(
        self, best: Candidate, proposed: str, shown: Sequence[Case]
    ) -> tuple[Candidate, str]:
        try:
            instruction, repair = self._rules.admit(proposed, best.instruction, shown)
            child = self._plan.builder.build(instruction, best.strategy, best.examples)
            if child.key in self._tried:
                raise Unusable("It has been tried before.")
        except (Unusable, KurabeError) as error:
            old = best.instruction.splitlines()
            new = (
                line for line in shorten(proposed.strip(), 20_000).splitlines() if line not in old
            )
            raise Unusable(str(error), [f"+ {shorten(x, 200)}" for x in islice(new, 5)]) from None
        self._tried.add(child.key)
        return child, repair

    async def _failures(self) -> list[Case]:
        """A case that the best fails, and any of its nearest neighbours that it fails too."""
        trials, best, times = self._trials, self._trials.best, self._times_shown

        def shortfall(case: Case) -> float:
            record = best.records.get(case.position)
            return 0 if record is None or record.score is None else 1 - record.score

        unseen = (case for case in self._cases if case.position not in best.records)
        while True:
            failed = list(filter(shortfall, self._cases))
            fresh = sum(times[case.position] < 2 for case in failed)
            if fresh >= _FAILURES_TO_PICK_FROM or not (batch := list(islice(unseen, BATCH))):
                break
            if trials.cases_left(best) < 2 * BATCH:
                if failed:
                    break
                raise OutOfBudget
            await trials.run(best, batch)
        if not failed:
            return []
        # A case that nothing can fix, such as one with a wrong label, must not take every turn.
        weights = [shortfall(case) / 2 ** min(times[case.position], 50) for case in failed]
        (first,) = self._random.choices(failed, weights)
        shown = [first, *filter(shortfall, islice(self._racer.similar(first), _NEIGHBOURS))]
        times.update(case.position for case in shown)
        return shown

    def _decide(
        self, changed: Change, child: Candidate | None, decision: Decision, edit: Sequence[str] = ()
    ) -> None:
        parent, number = self._trials.best, len(self.log.candidates) + 1
        if child:
            edit = [line for line in diff_lines(parent, child) if not line.startswith(" ")]
        accepted, why, lead = decision
        if child and accepted and not self._trials.can_check(child):
            accepted, why = False, "The budget could not pay for its check."
        if child and accepted:
            child.number, child.chosen_on, self._trials.best = number, set(child.records), child
        trial = Trial(number, parent.number, changed, list(edit), accepted, why.strip(), *lead[:3])
        self.log.candidates.append(trial)
        self._report(trial)
