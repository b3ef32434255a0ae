"""Comparing two sets of results case by case.

`Diff` is what `diff --json` prints and every report shows. Differences are new minus old. Cases
that were added, removed, edited or hit an error are listed apart, and no comparison counts them.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import inf
from typing import Literal, NamedTuple, get_args

from msgspec import UNSET, Struct
from msgspec.structs import replace

from kurabe.analysis.inference import Inference, few_groups, too_few
from kurabe.analysis.measuring import scores_of
from kurabe.analysis.results import ARM_PARTS, ArmResults, CaseResult, Results
from kurabe.analysis.summary import Comparison, Verdict
from kurabe.core.errors import KurabeError
from kurabe.core.judgement import UNGRADED
from kurabe.core.scale import FRACTION, Scale
from kurabe.scoring.base import Mean, Metric
from kurabe.scoring.measures import scale_of
from kurabe.stats import scores

Kind = Literal["broken", "worse", "fixed", "better", "error", "edited", "added", "removed"]
KINDS: tuple[Kind, ...] = get_args(Kind)
_ArmPairs = list[tuple[ArmResults, ArmResults]]
_Pairing = tuple[_ArmPairs, list[ArmResults], list[ArmResults]]
_MOST_VALUES = 200
_ROUNDING = 1e-9


class Change(Struct, frozen=True):
    """One case that differs, with both replies."""

    id: str
    kind: Kind
    """`worse` and `better` are changes of score in a case that passed on neither side."""
    arm: int
    """An index into `Diff.arms`."""
    old: CaseResult | None
    new: CaseResult | None


class Group(Struct, frozen=True):
    """The change in the compared cases that have one value of a tag."""

    axis: str
    value: str
    arm: int
    cases: int
    old: float
    new: float
    old_passed: int
    new_passed: int
    difference: float
    low: float
    high: float
    p: float
    p_adjusted: float
    """By Holm's method, over all the groups."""
    verdict: Verdict
    broken: list[str]
    worse: list[str]
    fixed: list[str]


class ArmDiff(Struct, frozen=True):
    """An old arm against the new arm that it was paired with."""

    old_name: str
    new_name: str
    old: float | None
    """The score on the compared cases; None when there are none."""
    new: float | None
    old_passed: int
    new_passed: int
    comparison: Comparison
    """`a` is the arm's index in the old results, and `b` in the new."""


class Diff(Struct, kw_only=True):
    """Everything that is said about a change. Each list of ids covers all the paired arms."""

    version: int = 1
    old: str
    """A run's id or a rows file's name."""
    new: str
    fixed: list[str]
    broken: list[str]
    better: list[str]
    worse: list[str]
    added: list[str]
    removed: list[str]
    edited: list[str]
    errors: list[str]
    failing: list[str]
    """The added and edited cases that fail."""
    renamed: dict[str, str]
    """The old id of each case that has a new id and the same content. These are compared."""
    not_run: list[str]
    """Cases of an old arm that the new arm did not reach, as when it left a race."""
    groups: list[Group]
    """Those that fell come first, the surest fall first."""
    comparison: Comparison
    """With several arms, that of the one that did worst."""
    arms: list[ArmDiff]
    changes: list[Change]
    """In the order of `Kind`, and within a kind those that fail first."""
    notes: list[str] = []
    metric: str | None = None
    """What the scores are of; None for the mean of the cases' own."""
    scale: Scale = FRACTION
    unpaired: int = 0
    """How many arms are on one side only, and so were not compared."""
    task: str = ""

    @property
    def worsened(self) -> str:
        """The verb for a score that got worse."""
        return "fell" if self.scale.higher_is_better else "rose"


class UnpairedArmsError(KurabeError):
    """No old arm has the name of a new one."""


class _Pair(NamedTuple):
    """A case with a score on both sides."""

    id: str
    old: CaseResult
    new: CaseResult

    @property
    def kind(self) -> Kind | None:
        if self.old.passed != self.new.passed:
            return "fixed" if self.new.passed else "broken"
        if not self.new.passed and self._broke_a_check():
            return "broken"
        gain = _score(self.new) - _score(self.old)
        return None if abs(gain) < _ROUNDING else "better" if gain > 0 else "worse"

    def _broke_a_check(self) -> bool:
        """Whether it fails a check that it passed, which a low grade on another would hide."""
        before = [counts for _, counts in self.old.attempts or ()]
        return bool(before) and any(
            # A score under the case's own is one that is only reported.
            (score or 0) <= now < 1 and all(counts.get(name) == 1 for counts in before)
            for score, counts in self.new.attempts or ()
            for name, now in counts.items()
            if name.startswith("score:") or name.endswith(UNGRADED)
        )


class _Measured(NamedTuple):
    """Some pairs' test, and their old and new scores unless no case bears on the metric."""

    test: Comparison
    old: float | None
    new: float | None


def rescaled(old: Results, new: Results) -> str:
    """A sentence if the two sides' scores are shares of different scales."""
    was, now = old.metric, new.metric
    if not (was and now and was.name == now.name and scale_of(was) != scale_of(now)):
        return ""
    return (
        f"The old {was.name} can reach {scale_of(was).high:g} and the new {scale_of(now).high:g},"
        " so the two sides' scores do not match. Give both runs the same --scale."
    )


def rejudged(old: Results, new: Results) -> str:
    """A sentence if the two sides were judged differently, so that no change shows a regression."""
    was, now = old.judging, new.judging
    if was and now and was.judge != now.judge:
        cause = f"The baseline was judged by {was.judge}, and these results by {now.judge}"
    elif was and now and was.rubrics and now.rubrics and was.rubrics != now.rubrics:
        cause = "The rubrics for the whole set are not the baseline's"
    else:
        return ""
    return f"{cause}, so a change of score need not be a change in the replies."


def diff(old: Results, new: Results, arms: Sequence[str] = (), *, cautious: bool = False) -> Diff:
    """What changed from `old` to `new`. `arms` chooses among several, as `--arm` does.

    A gate needs `cautious`: it also compares each fall that an edit may have hidden, and counts a
    case under its old tags.
    """
    paired, *unpaired = pair_arms(old, new, arms)
    notes = [
        f"Arm {arm.index} ({arm.name}) is only in {side.name}, so it was not compared."
        for side, alone in zip((old, new), unpaired, strict=True)
        for arm in alone
    ]
    notes += _notes(old, new, paired)
    # A run that stopped early lacks cases that were neither added since nor removed.
    new_ids = old.ids | new.ids if new.gap or len(new.ids) < new.drawn else new.ids
    changes: list[Change] = []
    shared: list[list[_Pair]] = []
    renamed: dict[str, str] = {}
    not_run: set[str] = set()
    for arm, (before, after) in enumerate(paired):
        same = _same_cases(before, after)
        pairs = [_Pair(id_, before.cases[was], after.cases[id_]) for id_, was in same.items()]
        pairs = [pair for pair in pairs if None not in (pair.old.score, pair.new.score)]
        apart = list(_uncompared(arm, before, after, same, bool(old.gap), new_ids))
        pairs += _hidden_falls(apart) if cautious else ()
        shared.append(pairs)
        changes += [Change(p.id, kind, arm, p.old, p.new) for p in pairs if (kind := p.kind)]
        changes += apart
        renamed |= {id_: was for id_, was in same.items() if id_ != was}
        not_run |= (before.cases.keys() & new_ids) - {*after.cases, *same.values()}
    changes.sort(key=lambda c: (KINDS.index(c.kind), not (c.new and c.new.failed)))
    ids = {kind: [*dict.fromkeys(c.id for c in changes if c.kind == kind)] for kind in KINDS}
    failing = (c.id for c in changes if c.kind in ("edited", "added") and c.new and c.new.failed)
    largest = max(old.largest_group, new.largest_group)
    # Another task's counts would mean something else.
    metric, raced = new.metric if old.task == new.task else None, old.raced or new.raced
    if metric and raced and not isinstance(metric, Mean):
        notes.append(f"After a race, only the mean score can be tested, and not {metric.name}.")
        metric = None
    scale = scale_of(metric) if metric else FRACTION
    inference = Inference(raced=raced, largest_group=largest, scale=scale)
    arm_diffs = _arm_diffs(paired, shared, inference, metric)
    worst = min((arm.comparison for arm in arm_diffs), key=lambda pair: _worst_first(pair, scale))
    if too_few(worst.groups):
        notes.append(few_groups(worst.groups or 0))
    elif worst.groups:
        notes.append(f"Each of the {worst.groups:,} groups of cases counts as one unit.")
    return Diff(
        old=old.name,
        new=new.name,
        fixed=ids["fixed"],
        broken=ids["broken"],
        better=ids["better"],
        worse=ids["worse"],
        added=ids["added"],
        removed=ids["removed"],
        edited=ids["edited"],
        errors=ids["error"],
        failing=[*dict.fromkeys(failing)],
        renamed=renamed,
        not_run=sorted(not_run),
        groups=_groups(shared, inference, metric, notes, old_tags=cautious),
        comparison=worst,
        arms=arm_diffs,
        changes=[replace(each, old=_shown(each.old), new=_shown(each.new)) for each in changes],
        notes=notes,
        metric=metric.name if metric else None,
        scale=scale,
        unpaired=sum(map(len, unpaired)),
        task=new.task,
    )


def _shown(result: CaseResult | None) -> CaseResult | None:
    return result and replace(result, attempts=UNSET)


def pair_arms(old: Results, new: Results, wanted: Sequence[str] = ()) -> _Pairing:
    """The pairs of arms to compare, then the old and the new arms that have no partner.

    `wanted` is empty, one arm for both sides, or the old side's and then the new side's.
    """
    if len(wanted) > 2:
        raise KurabeError("Give --arm once for both sides, or twice: the old arm, then the new.")
    olds, news = old.arms, new.arms
    if wanted:
        # One --arm speaks of the side that has a choice, if only one has.
        either = len(wanted) == 2 or len(olds) == len(news) == 1
        olds = _chosen(old, wanted[0]) if either or len(olds) > 1 else olds
        news = _chosen(new, wanted[-1]) if either or len(news) > 1 else news
    pairs, gone, added = _pair_by_name(olds, news)
    if not pairs:
        raise UnpairedArmsError(
            f"No arm of {old.name} ({_listed(olds)}) has the name of one in {new.name} "
            f"({_listed(news)}). Choose two with `kurabe diff OLD NEW --arm N --arm N`."
        )
    return pairs, gone, added


def _pair_by_name(olds: list[ArmResults], news: list[ArmResults]) -> _Pairing:
    # What is the same throughout a side, such as a swapped model, is the change under test.
    varying = [
        part
        for part in range(len(ARM_PARTS))
        if any(len({arm.parts[part] for arm in side}) > 1 for side in (olds, news))
    ]
    before, after = _keyed(olds, varying), _keyed(news, varying)
    pairs = [(before.pop(key), after.pop(key)) for key in list(after) if key in before]
    more: _ArmPairs = []
    gone, added = [*before.values()], [*after.values()]
    if pairs:  # The rest pair among themselves, as when one of several prompts was renamed.
        more, gone, added = _pair_by_name(gone, added)
    return pairs + more, gone, added


def _chosen(side: Results, wanted: str) -> list[ArmResults]:
    found = [arm for arm in side.arms if wanted in (str(arm.index), arm.name, *arm.parts)]
    if not (wanted and found):
        raise KurabeError(f"{side.name} has no arm {wanted!r}. It has {_listed(side.arms)}.")
    return found


def _keyed(arms: list[ArmResults], varying: list[int]) -> dict[tuple[object, ...], ArmResults]:
    """Arms by the parts that vary. Those that are alike in these are numbered in order."""
    seen: Counter[tuple[str, ...]] = Counter()
    keyed: dict[tuple[object, ...], ArmResults] = {}
    for arm in arms:
        name = tuple(arm.parts[index] for index in varying)
        seen[name] += 1
        keyed[*name, seen[name]] = arm
    return keyed


def _listed(arms: list[ArmResults]) -> str:
    return "; ".join(f"{arm.index}: {arm.name}" for arm in arms[:12]) + "; ..." * (len(arms) > 12)


def _notes(old: Results, new: Results, paired: _ArmPairs) -> Iterator[str]:
    if old.task and new.task and old.task != new.task:
        yield f"The old task is {old.task} and the new is {new.task}: scores may not match."
    yield from filter(None, [rescaled(old, new)])
    yield from filter(None, [rejudged(old, new)])
    if new.judging and not old.judging:
        yield f"{old.name} does not say which judge scored it, if any did."
    renamed = [(before, after) for before, after in paired if before.name != after.name]
    if len(renamed) < len(paired):
        yield from (f"{after.name} was compared with {before.name}." for before, after in renamed)
    if old.rejected and old.name != new.name:
        yield f"The old side, {old.name}, did not pass its own gate: what it broke is not new here."
    if new.resumed:
        yield (
            f"The new side, {new.name}, kept replies that your code gave in an earlier invocation. "
            "To judge the code as it is now, give `kurabe run` the --baseline."
        )
    if old.name == new.name and all(before == after for before, after in paired):
        yield f"Both sides are {old.name}, so nothing can differ."
    was, now = (max(case.repeats for case in arm.cases.values()) for arm in paired[0])
    if was != now:
        yield f"Repeats went from {was} to {now}, and a case passes only if all of them do."


def _same_cases(before: ArmResults, after: ArmResults) -> dict[str, str]:
    """The old id of each new case whose content is unchanged: found by id, else by its hash."""
    old_ids, new_ids = _ids_by_hash(before), _ids_by_hash(after)
    same = {}
    for id_, new in after.cases.items():
        old = before.cases.get(id_)
        if old and (old.case_hash == new.case_hash or not (old.case_hash and new.case_hash)):
            same[id_] = id_
        elif new.case_hash in old_ids and new.case_hash in new_ids:
            same[id_] = old_ids[new.case_hash]
    return same


def _ids_by_hash(arm: ArmResults) -> dict[str, str]:
    """Only hashes that occur once identify a case: data with no input column shares many."""
    uses = Counter(case.case_hash for case in arm.cases.values() if case.case_hash)
    return {case.case_hash: id_ for id_, case in arm.cases.items() if uses[case.case_hash] == 1}


def _uncompared(
    arm: int,
    before: ArmResults,
    after: ArmResults,
    same: dict[str, str],
    old_stopped: bool,
    new_ids: set[str],
) -> Iterator[Change]:
    """The cases that were edited, added or removed, or that had an error on either side."""
    matched = set(same.values())
    left = {id_: case for id_, case in before.cases.items() if id_ not in matched}
    for id_, new in after.cases.items():
        old = before.cases[same[id_]] if id_ in same else left.pop(id_, None)
        if id_ not in same and (old or not old_stopped):
            yield Change(id_, "edited" if old else "added", arm, old, new)
        if new.score is None or (old and id_ in same and old.score is None):
            yield Change(id_, "error", arm, old, new)
    for id_, old in left.items():
        if id_ in after.cases or id_ not in new_ids:
            yield Change(id_, "removed", arm, old, None)


def _hidden_falls(apart: list[Change]) -> Iterator[_Pair]:
    """Pair each edited or added case that fails with a better old case that it may have been.

    That is its own old version, or else a removed case: a case that is both renamed and edited,
    or that is edited and has no id of its own, looks like one removed and one added.
    """
    removed = sorted((c.old for c in apart if c.kind == "removed" and c.old), key=_score)
    failing = [(c.id, c.old, c.new) for c in apart if c.new and c.new.failed and c.kind != "error"]
    for id_, old, new in sorted(failing, key=lambda each: _score(each[2])):
        if old and _score(old) > _score(new):
            yield _Pair(id_, old, new)
        elif removed and _score(removed[-1]) > _score(new):
            yield _Pair(id_, removed.pop(), new)


def _arm_diffs(
    paired: _ArmPairs, shared: list[list[_Pair]], inference: Inference, metric: Metric | None
) -> list[ArmDiff]:
    arms = list(zip(paired, shared, strict=True))
    found = [_measure(a.index, b.index, pairs, inference, metric) for (a, b), pairs in arms]
    tests = inference.judge([each.test for each in found])
    return [
        ArmDiff(before.name, after.name, each.old, each.new, *_passed(pairs), test)
        for ((before, after), pairs), each, test in zip(arms, found, tests, strict=True)
    ]


def _groups(
    shared: list[list[_Pair]],
    inference: Inference,
    metric: Metric | None,
    notes: list[str],
    *,
    old_tags: bool,
) -> list[Group]:
    axes: dict[tuple[int, str], dict[str, list[_Pair]]] = {}
    for arm, pairs in enumerate(shared):
        for pair in pairs:
            for axis, value in (pair.new.tags | (pair.old.tags if old_tags else {})).items():
                axes.setdefault((arm, axis), {}).setdefault(value, []).append(pair)
    crowded = {axis for (_, axis), values in axes.items() if len(values) > _MOST_VALUES}
    notes += [f"The tag {a!r} has too many values to compare by." for a in sorted(crowded)]
    members = [
        (arm, axis, value, pairs)
        for (arm, axis), values in axes.items()
        if axis not in crowded
        for value, pairs in values.items()
    ]
    found = [_measure(0, 1, pairs, inference, metric) for *_, pairs in members]
    tests = inference.judge([each.test for each in found])
    groups = [
        _group(*member, each._replace(test=test))
        for member, each, test in zip(members, found, tests, strict=True)
        if test.cases
    ]
    return sorted(groups, key=lambda group: _surest_fall_first(group, inference.scale))


def _group(arm: int, axis: str, value: str, pairs: list[_Pair], found: _Measured) -> Group:
    test, gap = found.test, found.test.difference or 0.0
    return Group(
        *(axis, value, arm, len(pairs), found.old or 0.0, found.new or 0.0),
        *_passed(pairs),
        difference=gap if abs(gap) > _ROUNDING else 0.0,
        low=test.low,
        high=test.high,
        p=test.p,
        p_adjusted=test.p_adjusted,
        verdict=test.verdict,
        broken=[pair.id for pair in pairs if pair.kind == "broken"],
        worse=[pair.id for pair in pairs if pair.kind == "worse"],
        fixed=[pair.id for pair in pairs if pair.kind == "fixed"],
    )


def _surest_fall_first(group: Group, scale: Scale) -> tuple[object, ...]:
    """Falls rank by their interval's better end, so that one case does not outrank a collapse."""
    at_best = max(scale.gain(group.low), scale.gain(group.high))
    rank = (0, at_best) if scale.gain(group.difference) < 0 else (1, 0.0)
    return *rank, group.arm, group.axis, group.value


def _worst_first(comparison: Comparison, scale: Scale) -> tuple[bool, float]:
    gap = comparison.difference
    return comparison.verdict != "worse", inf if gap is None else scale.gain(gap)


def _measure(
    a: int, b: int, pairs: list[_Pair], inference: Inference, metric: Metric | None
) -> _Measured:
    sides = scores_of(metric, [pair.old for pair in pairs], [pair.new for pair in pairs])
    old, new = scores.paired(*sides)
    # One side's groups only: the two may name the same group differently.
    names = [pair.new.group for pair in pairs]
    inference = inference.grouped_by(names if any(names) else [pair.old.group for pair in pairs])
    if not (test := inference.compare(a, b, old, new)).cases:
        return _Measured(test, None, None)
    was, now = (inference.scale.value(scores.value(side)) for side in (old, new))
    return _Measured(test, was, now)


def _passed(pairs: list[_Pair]) -> tuple[int, int]:
    """The old and new numbers of cases that passed."""
    return sum(pair.old.passed for pair in pairs), sum(pair.new.passed for pair in pairs)


def _score(result: CaseResult) -> float:
    return result.score or 0.0
