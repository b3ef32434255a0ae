"""Deciding whether results pass a gate: a rule against a baseline, a minimum score, or both."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from kurabe.analysis.diff import Diff, diff, pair_arms, rejudged, rescaled
from kurabe.analysis.inference import Inference, too_few
from kurabe.analysis.latency import latency_of
from kurabe.analysis.measuring import scores_of
from kurabe.analysis.results import ArmResults, Results
from kurabe.analysis.wording import listing
from kurabe.core.scale import FRACTION
from kurabe.core.text import counted
from kurabe.scoring.base import Metric
from kurabe.scoring.measures import require_direction, scale_of

Rule = Literal["broken", "significant", "none"]
_ACCEPT = "If that is meant, write the baseline again."
_HIDDEN = ", counting the cases that were edited, replaced or retagged"
_FEWEST_CASES = 6  # With fewer, no paired test can be significant at 5%.


class GateResult(Struct, frozen=True):
    """Whether some results are good enough to let a change through."""

    passed: bool
    """There is neither a reason to fail nor a gap."""
    incomplete: bool
    """Evidence is missing, so the gate cannot pass."""
    diff: Diff | None = None
    reasons: list[str] = []
    """Why it failed."""
    gaps: list[str] = []
    """What is missing."""
    gated: bool = True
    """False when no rule was in force, so that it could not have failed."""
    min_score: float | None = None
    failed_cases: list[str] = []
    """The cases behind `reasons`."""
    max_score: float | None = None
    max_p95: float | None = None
    min_passes: int | None = None

    @property
    def has_limit(self) -> bool:
        limits = self.min_score, self.max_score, self.max_p95, self.min_passes
        return any(limit is not None for limit in limits)

    @property
    def exit_code(self) -> int:
        return 3 if self.incomplete else 0 if self.passed else 1


def decide(
    old: Results | None,
    new: Results,
    rule: Rule = "broken",
    min_score: float | None = None,
    arms: Sequence[str] = (),
    gaps: Sequence[str] = (),
    max_score: float | None = None,
    max_p95: float | None = None,
    min_passes: int | None = None,
) -> GateResult:
    """Apply a rule to the change from `old`, if there is one, and a limit to each arm's score.

    `gaps` are the caller's own reasons, as sentences, why the results are not enough to pass.
    """
    changes = diff(old, new, arms) if old else None
    judged = chosen_arms(new, changes, arms)
    gaps = [*gaps, *(side.gap for side in (old, new) if side and side.gap)]
    reasons: list[str] = []
    failed: list[str] = []
    undecided: list[str] = []
    if old and rule != "none" and (other_judge := rejudged(old, new)):
        gaps.append(
            f"{other_judge} Score the baseline's run again in this way, or write a new one."
        )
    elif old and changes and rule != "none":
        edits_matter = changes.failing or rule == "significant"
        cautious = diff(old, new, arms, cautious=True) if edits_matter else changes
        if rule == "broken" and cautious.broken:
            reasons, failed = [*_broken(changes, cautious)], [*cautious.broken]
        elif reasons := [*_significant_falls(changes)] or [*_significant_falls(cautious, _HIDDEN)]:
            failed = [*cautious.broken, *cautious.worse]
        gaps += _mismatches(old, new, arms)
        undecided = [*_untestable(judged, cautious, rule)]
    limit = _limit(new.metric, min_score, max_score) if new.arms else None
    for arm in judged.arms:
        if limit is not None and arm.scores:
            reason, gap = _against_limit(arm, judged, limit)
            reasons += filter(None, [reason])
            gaps += filter(None, [gap])
            failed += [id_ for id_, case in arm.cases.items() if reason and case.failed]
        whose = f" of {arm.name}" * (len(judged.arms) > 1)
        reason, gap = _against_p95(arm, whose, max_p95) if max_p95 else ("", "")
        reasons += filter(None, [reason])
        gaps += filter(None, [gap])
        if few := [
            id_ for id_, c in arm.cases.items() if c.failed and c.passes < (min_passes or 0)
        ]:
            repeats = f"{min_passes} of {arm.cases[few[0]].repeats} repeats"
            reasons.append(f"{counted(len(few), 'case')}{whose} passed fewer than {repeats}.")
            failed += few
    gaps += _missing(judged, changes, rule)
    gaps = gaps if gaps or reasons else undecided
    gated = limit is not None or bool(max_p95 or min_passes or (changes and rule != "none"))
    passed, failed = not (reasons or gaps), [*dict.fromkeys(failed)]
    limits = max_score, max_p95, min_passes
    return GateResult(passed, bool(gaps), changes, reasons, gaps, gated, min_score, failed, *limits)


def chosen_arms(new: Results, changes: Diff | None, arms: Sequence[str]) -> Results:
    """The results that a gate judges: all, or those of the arms that `--arm` chose."""
    chosen = {arm.comparison.b for arm in changes.arms} if changes and arms else None
    return replace(new, arms=[arm for arm in new.arms if chosen is None or arm.index in chosen])


def _limit(metric: Metric | None, least: float | None, most: float | None) -> float | None:
    """The worst score that passes; None if none could fail."""
    require_direction(metric, least, most)
    limit, scale = most if least is None else least, scale_of(metric) if metric else FRACTION
    return limit if limit is not None and scale.merit(limit) > 0 else None


def _against_limit(arm: ArmResults, new: Results, limit: float) -> tuple[str, str]:
    """Why an arm fails a limit, and why it is not known to pass it; each "" if it is not so."""
    scale, name = (scale_of(new.metric), new.metric.name) if new.metric else (FRACTION, "score")
    cases = [case for case in arm.cases.values() if case.score is not None]
    inference = Inference(raced=new.raced, largest_group=new.largest_group, scale=scale)
    inference = inference.grouped_by([case.group for case in cases])
    whose = f"The {name} of {arm.name}" if len(new.arms) > 1 else f"The {name}"
    if (found := inference.estimate(*scores_of(new.metric, cases))) is None:
        return "", f"{whose} cannot be worked out on these cases."
    wanted, shown = scale.merit(limit) * (1 - 1e-9), scale.amount(limit)
    if scale.merit(found.value) < wanted:
        side = "under the minimum" if scale.higher_is_better else "over the maximum"
        return f"{whose} is {scale.amount(found.value)}, {side} of {shown}.", ""
    worst = found.low if scale.higher_is_better else found.high
    if new.raced and len(arm.cases) < new.drawn and (worst is None or scale.merit(worst) < wanted):
        return "", (
            f"{whose} is not shown to reach {shown}: the race stopped it after "
            f"{counted(len(arm.cases), 'case')}. Run without --race."
        )
    return "", ""


def _against_p95(arm: ArmResults, whose: str, most: float) -> tuple[str, str]:
    """Why an arm is too slow, and why it is not known to be fast enough."""
    if (took := latency_of(arm.seconds)) is None:
        why = "they were made elsewhere, or in a batch"
        return "", f"Some replies{whose} have no time for --max-p95: {why}."
    if took.p95 > most:
        return f"The p95 latency{whose} is {took.p95:.4g} s, over the maximum of {most:g} s.", ""
    return "", ""


def _broken(changes: Diff, cautious: Diff) -> Iterator[str]:
    """`cautious` is the same diff with the falls that edits may have hidden."""
    partly = {c.id for c in changes.changes if c.kind == "broken" and c.old and not c.old.passed}
    if partly:
        yield f"A check that passed now fails in {counted(len(partly), 'case')} with other faults."
    if broken := [id_ for id_ in changes.broken if id_ not in partly]:
        yield f"{counted(len(broken), 'case')} that passed now fail{'s' * (len(broken) == 1)}."
    if hidden := sorted({*cautious.broken} - {*changes.broken}):
        yield (
            f"{counted(len(hidden), 'edited or new case')} failed in place of "
            f"{'one' if len(hidden) == 1 else 'cases'} that passed: {listing(hidden)}. {_ACCEPT}"
        )


def _significant_falls(changes: Diff, counting: str = "") -> Iterator[str]:
    # Each family is tested two-sided at 5% and only falls count, so together they err at most 5%.
    size, fell = changes.scale.size, changes.worsened
    for arm in changes.arms:
        if (test := arm.comparison).verdict == "worse":
            whose = f"The {changes.metric or 'score'}" + f" of {arm.new_name}" * (
                len(changes.arms) > 1
            )
            fall = f"{size(test.difference or 0)} (p = {test.p_adjusted:.2g})"
            yield f"{whose} {fell} by {fall}{counting}."
    for group in changes.groups:
        if group.verdict == "worse":
            fall = f"{size(group.difference)} (p = {group.p_adjusted:.2g})"
            yield f"{group.axis}={group.value} {fell} by {fall}{counting}."


def _mismatches(old: Results, new: Results, arms: Sequence[str]) -> Iterator[str]:
    """Why the baseline does not fit these results."""
    if old.task and new.task and old.task != new.task:
        yield f"The baseline's task is {old.task}, not {new.task}. {_ACCEPT}"
    yield from filter(None, [rescaled(old, new)])
    _, gone, added = pair_arms(old, new, arms)
    if gone and added:
        yield (
            f"{listing([arm.name for arm in added])} may stand for the baseline's "
            f"{listing([arm.name for arm in gone])}, but was not compared. Compare them with "
            "`kurabe diff OLD NEW --arm N --arm N`, and then write the baseline again."
        )


def _untestable(new: Results, changes: Diff, rule: Rule) -> Iterator[str]:
    """Why it would prove nothing if the rule found no regression."""
    if not any(score for arm in new.arms for score in arm.scores):
        yield "Every case scores 0, so nothing shows that it works."
        return
    for arm in changes.arms:
        test, could_break = arm.comparison, rule == "broken" and arm.old_passed
        scale = changes.scale
        at_worst = arm.new is not None and scale.merit(arm.new) <= 0
        powerless = test.cases < _FEWEST_CASES or too_few(test.groups) or at_worst
        if scale.gain(test.difference or 0) < -1e-9 and powerless and not could_break:
            limit = "--min-score" if scale.higher_is_better else "--max-score"
            advice = limit if rule == "broken" else "--gate broken"
            worst = "a fall to 0" if scale == FRACTION else "the worst possible"
            units, unit = (test.groups, "group") if test.groups else (test.cases, "case")
            yield (
                f"The {changes.metric or 'score'} of {arm.new_name} {changes.worsened}, and on "
                f"{counted(units, unit)} not even {worst} would be significant. "
                f"Add {unit}s, or use {advice}."
            )


def _missing(new: Results, changes: Diff | None, rule: Rule) -> Iterator[str]:
    """The results that the decision needs and does not have."""
    if errors := [*dict.fromkeys([*new.errors, *(changes.errors if changes else ())])]:
        yield f"{counted(len(errors), 'case')} had an error, and so no result: {listing(errors)}."
    elif changes and not new.gap and not all(arm.comparison.cases for arm in changes.arms):
        if changes.metric and not (changes.edited or changes.added):
            yield f"No case has a {changes.metric} on both sides, so nothing was compared."
        elif not changes.edited:
            yield f"No case is in both {changes.old} and {changes.new}, so nothing was compared."
        elif rule != "none":
            yield f"Every case of the baseline was edited or removed: none was compared. {_ACCEPT}"
