"""The one scorer of a run: its task's scorers and the user's checks, together."""

import dataclasses
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from kurabe.core import usercode
from kurabe.core.case import Case
from kurabe.core.errors import KurabeError, suggest
from kurabe.core.objects import object_name, state_hash
from kurabe.core.record import Record
from kurabe.scoring.base import (
    FORMAT_RATE,
    MEAN_SCORE,
    METRICS,
    SCORERS,
    SUBJECT_MEAN,
    Macro,
    Mean,
    Metric,
    Ratio,
    Score,
    Scorer,
    ScoringContext,
    call_scorer,
    is_mean_score,
)
from kurabe.scoring.checks import CaseChecks, CheckFunction, SetChecks, place_of
from kurabe.scoring.described import describe_metric
from kurabe.scoring.measures import PASSES, Passes, scale_of
from kurabe.scoring.pairwise import WinRate
from kurabe.scoring.rubrics import READY, Rubric, ready_rubric_meant
from kurabe.scoring.rules import checked_all, require_workable
from kurabe.tasks.base import Task

# With several scorers, a record's counts hold each one's score under this prefix and its name.
_SCORE_OF = "score:"


def build_scorer(
    task: Task,
    checks: Sequence[Any] = (),
    metric: Any = None,
    *,
    has_judge: bool = True,
    pairwise: str | None = None,
) -> "RunScorer":
    """The scorer of a run. Its first metric is the one that arms are compared on.

    Args:
        task: Gives the first scorers.
        checks: Each a function, `FILE.py:NAME`, a `Scorer` or its name, or a mapping of checks.
        metric: The name of one of the run's metrics or of a plugin's, or a `Metric`.
        has_judge: Whether the run has a model to judge rubrics.
        pairwise: The criterion on which the judge compares each arm with the first.
    """
    own = [_instance(each, Scorer) for each in task.scorers()]
    if not own:
        raise KurabeError(f"The {task.name} task's `scorers` gives none, so nothing could fail.")
    added: list[Scorer] = []
    for check in checks:
        added.append(_check(check, task, [each.name for each in added], has_judge=has_judge))
    criterion = None if pairwise is None else _criterion(pairwise, has_judge=has_judge)
    if criterion and not checks and getattr(task, "has_checks", None) is True:
        own = [WinRate()]  # The cases have no checks either, or the task would not count on ours.
    return RunScorer(task, own, added, metric, criterion)


class RunScorer(Scorer):
    """Gives a case the lowest of its scorers' scores, so that a gate ignores none of them."""

    def __init__(
        self,
        task: Task,
        own: Sequence[Scorer],
        checks: Sequence[Scorer],
        metric: Any,
        pairwise: Rubric | None = None,
    ) -> None:
        self.name = task.name
        self._scorers = [*own, *checks]
        self.pairwise, self.only_pairwise = pairwise, isinstance(own[0], WinRate)
        self.rubrics = [r for c in checks if isinstance(c, SetChecks) for r in c.rubrics]
        """Those that hold for every case, and the pairwise criterion."""
        self.rubrics += filter(None, [pairwise])
        self._replaced: set[int] = set()
        """The task's scorers that are only reported, because a check is given `expected`."""
        for index, scorer in enumerate(own if any(each.uses_expected for each in checks) else ()):
            if isinstance(scorer, CaseChecks):
                self._scorers[index] = CaseChecks(includes_expected=False)
            else:
                self._replaced.add(index)
        self.reusable = task.reusable and all(each.reusable for each in self._scorers)
        # kurabe's own tasks skip the validation that a user's scorer needs.
        self._trusted = len(self._scorers) == 1 and type(task).__module__.startswith("kurabe.")
        self._metrics = self._all_metrics()
        self._chosen = None if metric is None else self._choose(metric)
        if self._chosen:
            self._metrics = [self._chosen, *(m for m in self._metrics if m is not self._chosen)]
        self._deciding = self._metrics[0] if self._chosen or task.gates_on_metric else None
        """What a gate or a race must go by. With None, the mean score will do."""

    @property
    def identity(self) -> Any:
        chosen = self._chosen and [self._chosen.name, state_hash(self._chosen)]
        criterion = [self.pairwise.source] if self.pairwise else []
        return [[each.identity for each in self._scorers], chosen, *criterion]

    def validate(self, case: Case) -> None:
        if self._chosen is SUBJECT_MEAN and not case.subject:
            raise KurabeError(f"--metric {SUBJECT_MEAN.name} needs --subject COL.")
        for scorer in self._scorers:
            scorer.validate(case)
        if self.pairwise:
            self.pairwise.validate(case, f"--pairwise, {place_of(case)}")

    def require_mean_score(self, option: str) -> None:
        """Refuse an option that works on each case's score, if another metric is compared."""
        if self._deciding and not is_mean_score(self._deciding):
            mean = next(filter(is_mean_score, self._metrics), MEAN_SCORE)
            raise KurabeError(
                f"{option} goes by each case's own score, whose mean is {mean.name}, so it cannot "
                f"go by {self._deciding.name}. Leave out {option}, or give --metric {mean.name}."
            )

    def gated_metric(self) -> Metric | None:
        """What gates and diffs compare, if rows can give it and it is not the plain mean score."""
        metric = self._deciding
        if metric is None or (is_mean_score(metric) and metric.higher_is_better):
            return None
        return metric if metric is not FORMAT_RATE and describe_metric(metric) else None

    def require_repeats(self, repeats: int) -> None:
        """Refuse a metric of repeats where there are none."""
        if isinstance(self._chosen, Passes) and repeats < 2:
            raise KurabeError(f"--metric {self._chosen.name} needs --repeats K, of 2 or more.")

    def metrics(self) -> Sequence[Metric]:
        return self._metrics

    async def __call__(self, answer: Any, case: Case, context: ScoringContext) -> Score:
        if self._trusted:
            return await self._scorers[0](answer, case, context)
        if len(self._scorers) == 1:
            return await call_scorer(self._scorers[0], answer, case, context)
        lowest, failures = 1.0, []
        counts: dict[str, float] = {}
        detail: dict[str, Any] = {}
        for index, scorer in enumerate(self._scorers):
            if isinstance(scorer, CaseChecks) and not scorer.applies(case):
                continue
            score = await call_scorer(scorer, answer, case, context)
            prefix = self._prefix(index)
            counts[_SCORE_OF + scorer.name] = score.value
            counts |= {prefix + name: count for name, count in score.counts.items()}
            if index in self._replaced and case.expected is not None:
                continue
            lowest, detail = min(lowest, score.value), score.detail | detail
            failures += score.detail.get("failures", ())
            if index and score.value < 1 and "failures" not in score.detail:
                failures.append(f"gets {score.value:.3g} from {scorer.name}")
        if failures:
            detail["failures"] = list(dict.fromkeys(failures))
        return Score(lowest, counts, detail)

    def _prefix(self, index: int) -> str:
        """What keeps a scorer's counts apart from the others'."""
        return f"{self._scorers[index].name}:" if index else ""

    def _all_metrics(self) -> list[Metric]:
        several = len(self._scorers) > 1
        metrics: list[Metric] = [MEAN_SCORE] if several else []
        for index, scorer in enumerate(self._scorers):
            own = [_instance(each, Metric) for each in scorer.metrics()] or [Mean(scorer.name)]
            metrics += [_of_one(m, scorer.name, self._prefix(index)) if several else m for m in own]
        scorers = [scorer.name for scorer in self._scorers]
        for names in (scorers, [metric.name for metric in (*metrics, FORMAT_RATE)]):
            if twice := [name for name in names if names.count(name) > 1]:
                raise KurabeError(
                    f"Two of this run's checks or metrics are named {twice[0]!r}. Rename yours; "
                    'a function can be given as {"name": NAME, "function": FUNCTION}.'
                )
        return metrics

    def _choose(self, metric: Any) -> Metric:
        known = {
            each.name: each
            for each in (MEAN_SCORE, SUBJECT_MEAN, *PASSES, *self._metrics, FORMAT_RATE)
        }
        if isinstance(metric, str) and metric in known:
            return known[metric]
        if isinstance(metric, str) and metric not in METRICS:
            names = [each.name for each in (*self._metrics, SUBJECT_MEAN, *PASSES)]
            choices = suggest(metric, [*names, *METRICS.names()])
            raise KurabeError(f"--metric: this run has no metric {metric!r}. {choices}")
        found: Metric = _instance(METRICS[metric] if isinstance(metric, str) else metric, Metric)
        same = known.get(found.name, found)
        if type(getattr(same, "inner", same)) is not type(found):
            raise KurabeError(f"This run already has a metric {found.name!r}. Rename yours.")
        return same


class _ScorerMetric(Metric):
    """A metric that sees each record as if its own scorer had been the only one."""

    def __init__(self, inner: Metric, scorer: str, prefix: str) -> None:
        self.name, self.higher_is_better = inner.name, inner.higher_is_better
        self.bounds = inner.bounds
        self.inner, self._score, self._prefix = inner, _SCORE_OF + scorer, prefix

    def counts(self, record: Record) -> Mapping[str, float] | None:
        prefix, counts = self._prefix, record.counts
        own = {k.removeprefix(prefix): v for k, v in counts.items() if k.startswith(prefix)}
        return self.inner.counts(replace(record, score=counts[self._score], counts=own))

    def value(self, totals: Mapping[str, Any]) -> Any:
        return self.inner.value(totals)


def _of_one(metric: Metric, scorer: str, prefix: str) -> Metric:
    """A scorer's metric, made to read that scorer's share of a record."""
    if isinstance(metric, Mean):
        count = _SCORE_OF + scorer if metric.count is None else prefix + metric.count
        return dataclasses.replace(metric, count=count)
    as_is = isinstance(metric, Macro | Ratio) or (not prefix and describe_metric(metric))
    return metric if as_is else _ScorerMetric(metric, scorer, prefix)


def _check(check: Any, task: Task, taken: Sequence[str], *, has_judge: bool) -> Scorer:
    """One entry of `checks` as a scorer. `taken` holds the names of the entries before it."""
    where = f"Check {len(taken) + 1}"
    if isinstance(check, str) and check not in SCORERS and ready_rubric_meant(check):
        check = {"rubric": check}
    if isinstance(check, str):
        if ":" not in check and check not in SCORERS:
            hint = f" {suggest(check, SCORERS.names())}" if SCORERS.names() else ""
            raise KurabeError(
                f"{where}: {check!r} is neither FILE.py:NAME nor a --plugin's scorer.{hint}"
            )
        found = SCORERS[check] if check in SCORERS else usercode.load_object(check)
        check = found if _is_scorer(found) else check
    if _is_scorer(check):
        scorer: Scorer = _instance(check, Scorer)
        return scorer
    entry = dict(check) if isinstance(check, Mapping) else {"function": check}
    name, listed = entry.pop("name", None), entry.pop("function", [])
    several = isinstance(check, Mapping) and isinstance(listed, list | tuple)
    functions = [_function(each, where) for each in (listed if several else [listed])]
    checks = checked_all(entry, where)
    if not checks and not functions:
        raise KurabeError(f"{where} checks nothing, so any reply would pass.")
    require_workable(checks, where)
    if "rubric" in checks and not has_judge:
        raise KurabeError(f"{where}: a rubric needs a model to judge it. Add --judge MODEL.")
    if not name:
        name, *more = [*(each.label for each in functions), *(k for k in checks if k != "scale")]
        if len(rubrics := checks.get("rubric", ())) == 1 and rubrics[0] in READY:
            name = rubrics[0]
        if more or name in taken or name == "lambda":
            name = f"check_{len(taken) + 1}"
    return SetChecks(str(name), checks, functions, raw=not task.column_kinds.checks)


def _criterion(text: str, *, has_judge: bool) -> Rubric:
    if not has_judge:
        raise KurabeError("--pairwise needs a model to compare the replies. Add --judge MODEL.")
    if not text.strip():
        raise KurabeError('--pairwise needs a criterion, such as "is more helpful".')
    return Rubric(text)


def _function(given: Any, where: str) -> CheckFunction:
    if isinstance(given, str):
        return CheckFunction(usercode.load_object(given), given.rpartition(":")[2])
    if not callable(given) or inspect.isclass(given) or _is_scorer(given):
        raise KurabeError(
            f"{where}: {given!r:.60} cannot be used here. A check is a function of the reply, "
            "FILE.py:NAME, a kurabe.Scorer or a mapping such as {'must_include': 'text'}."
        )
    return CheckFunction(given, object_name(given))


def _is_scorer(value: Any) -> bool:
    return isinstance(value, Scorer) or (inspect.isclass(value) and issubclass(value, Scorer))


def _instance(value: Any, base: type) -> Any:
    """A named instance of `base`, given as one or as its class."""
    kind = f"kurabe.{base.__name__}"
    if inspect.isclass(value) and issubclass(value, base):
        try:
            value = value()
        except Exception as error:
            cause = usercode.describe(error)
            raise KurabeError(f"{value.__name__}() failed: {cause}. Give an instance.") from None
    if not isinstance(value, base):
        raise KurabeError(f"{value!r:.60} is not a {kind}.")
    if not isinstance(getattr(value, "name", None), str):
        raise KurabeError(f"{type(value).__name__} is a {kind}, so it needs a `name`.")
    if isinstance(value, Metric):
        scale_of(value)  # Bad bounds are refused before any call.
    return value
