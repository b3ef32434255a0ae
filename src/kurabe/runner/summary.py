"""The summary of a stored run."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

from msgspec.structs import replace

from kurabe.analysis.search import conclude_search
from kurabe.analysis.summary import Summary
from kurabe.core.blocking import wait_for
from kurabe.core.case import Case, Profile
from kurabe.core.errors import KurabeError
from kurabe.core.record import Record
from kurabe.core.run import ArmInfo, RunInfo
from kurabe.runner.arms import strategy_tree
from kurabe.runner.plugins import load_plugins
from kurabe.scoring.base import Mean, Scorer, ScoringContext, ScoringError
from kurabe.scoring.pairwise import WIN_RATE
from kurabe.store.labels import labels_size
from kurabe.store.store import Store
from kurabe.strategies.composite import Using
from kurabe.strategies.expression import parse_strategies
from kurabe.tasks.base import Baseline, Task
from kurabe.tasks.registry import TASKS, display_of, restore_task
from kurabe.tasks.scorer import build_scorer

if TYPE_CHECKING:
    from kurabe.runner.labelling import Sample

_PAGE = 2000
_FIRST_RELEASE_OPTIONS = (
    *("seed", "temperature", "max_tokens", "base_url", "engine", "timeout", "context_size"),
    *("raw", "shorten", "model_option", "tools", "corpus", "plugins", "price"),
)


def stored_summary(store: Store, info: RunInfo) -> Summary:
    """The summary that a run ended with, or one of its records so far, and what labels show."""
    return with_labels(store, info, judges_summary(store, info))


def with_labels(store: Store, info: RunInfo, summary: Summary) -> Summary:
    """Correct a summary by people's labels. They may come at any time, so this is never stored."""
    if info.labels or (may_be_judged(info) and labels_size(store.folder)):
        from kurabe.runner.labels import add_labels

        add_labels(store, info, summary)
    return summary


def may_be_judged(info: RunInfo) -> bool:
    """Whether a run has a judge, or checks of the user's that may call one of their own."""
    return any(map(info.experiment.get, ("judge", "checks")))


def sample_of(store: Store, info: RunInfo) -> "Sample":
    """A run's replies, for a person to label."""
    from kurabe.analysis.judged import JudgedRun
    from kurabe.runner.labelling import Sample

    if not may_be_judged(info):
        raise KurabeError(f"Run {info.id} had no judge, so there is nothing for labels to correct.")
    run = JudgedRun(info, judges_summary(store, info).metric, store.records(info.id))
    if not (sample := Sample(store, info, run)):
        raise KurabeError(f"Run {info.id} has no scored reply to label.")
    return sample


def judges_summary(store: Store, info: RunInfo) -> Summary:
    """A run's summary before any labels."""
    if stored := store.summary(info.id):
        return store.decode(stored, Summary, info.id)
    from kurabe.analysis.summarise import summarise

    if not any(map(info.experiment.get, ("checks", "metric", "pairwise"))):
        with suppress(KurabeError):
            task = stored_task(info)
            return summarise_run(store, with_descriptions(info), task, build_scorer(task))
    # Its scorers exist only in the process that ran it, so only each case's score is known.
    name = WIN_RATE if info.judging and info.judging.only_pairwise else "score"
    summary = summarise(info, Task(), store.records(info.id), metrics=[Mean(name)])
    return _concluded(summary, store, info)


def stored_task(info: RunInfo) -> Task:
    if info.task not in TASKS:
        load_plugins(p for p in info.experiment.get("plugins", ()) if p.endswith((".py", ":")))
    return restore_task(info.task, info.task_settings)


def summarise_run(store: Store, info: RunInfo, task: Task, scorer: Scorer) -> Summary:
    """Analyse a run's records, beside its task's baseline."""
    from kurabe.analysis.summarise import summarise

    baseline = None
    if type(task).baseline is not Task.baseline:
        pool = list(store.cases(info.pool_hash)) if info.pool_hash else []
        if found := task.baseline(Profile.of(store.cases(info.data_hash)), pool):
            baseline = found.name, _baseline_records(store.cases(info.data_hash), found, scorer)
    summary = summarise(info, task, store.records(info.id), baseline, scorer.metrics())
    summary.sections.update(display_of(info.task).sections(info, store.records(info.id)))
    return _concluded(summary, store, info)


def _concluded(summary: Summary, store: Store, info: RunInfo) -> Summary:
    if info.judging:
        from kurabe.analysis.judged import JudgedRun, add_judged

        add_judged(summary, JudgedRun(info, summary.metric, store.records(info.id)))
    if info.search:
        ended = info.state in ("complete", "incomplete") and not info.stopped
        conclude_search(summary, info.search, checked=ended)
    return summary


def with_descriptions(info: RunInfo) -> RunInfo:
    """Migrate a run of the first release, whose arms did not describe themselves."""
    entries = info.experiment.get("models")
    if not entries or not info.arms[0].engine or info.arms[0].tree:
        return info
    load_plugins(info.experiment.get("plugins", ()))
    shared = {key: info.experiment[key] for key in _FIRST_RELEASE_OPTIONS if key in info.experiment}

    def described(index: int, arm: ArmInfo) -> ArmInfo:
        strategy = parse_strategies(arm.strategy)[0]
        own = entries[index * len(entries) // len(info.arms)]  # Those arms were a full product.
        others = {part.model for part in strategy.walk() if isinstance(part, Using)} - {own["name"]}
        models = [own, *(entry for entry in entries if entry["name"] in others)]
        return replace(arm, tree=strategy_tree(strategy), options={"models": models, **shared})

    return replace(info, arms=[described(index, arm) for index, arm in enumerate(info.arms)])


def _baseline_records(cases: Iterator[Case], base: Baseline, scorer: Scorer) -> Iterator[Record]:
    async def records(page: Sequence[Case]) -> list[Record]:
        made, context = [], ScoringContext(final=False)
        for case in page:
            with suppress(ScoringError):
                answer = base.answer(case.fields)
                score = await scorer(answer, case, context)
                made.append(
                    Record(
                        *(case.id, "", case.position, -1, "answered"),
                        answer=answer,
                        expected=case.expected,
                        score=score.value,
                        counts=score.counts,
                        group=case.group,
                        subject=case.subject,
                    )
                )
        return made

    while page := list(islice(cases, _PAGE)):
        yield from wait_for(records(page))
