"""The task, cases and examples of a run: reading, checking and drawing them."""

import hashlib
import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

from msgspec.structs import replace

from kurabe.core.case import Case, Profile
from kurabe.core.errors import KurabeError
from kurabe.core.text import digest, encode_canonical, shorten
from kurabe.data.cases import open_cases, overlap_warning, pool_source
from kurabe.runner.experiment import Experiment
from kurabe.tasks.base import Task, TaskOptions
from kurabe.tasks.infer import infer_task
from kurabe.tasks.registry import TASKS


@dataclass
class Material:
    """What every arm of a run works on."""

    task: Task
    profile: Profile
    source: Iterable[Case]
    """Every case as it was read."""
    drawn: set[int] | None
    """The positions of those to run; None for all."""
    pool: Sequence[Case] = ()
    data_hash: str = ""
    remarks: list[str] = field(default_factory=list)
    """How the data was understood, in a few sentences."""
    warnings: list[str] = field(default_factory=list)
    prepared: bool = False
    """The source is a stored run's cases, which the task has prepared already."""

    @property
    def count(self) -> int:
        return self.profile.count if self.drawn is None else len(self.drawn)

    @property
    def pool_hash(self) -> str | None:
        return hash_cases(self.pool) if self.pool else None

    def as_read(self) -> Iterator[Case]:
        """Stream the cases drawn."""
        return (case for case in self.source if self.drawn is None or case.position in self.drawn)

    def cases(self) -> Iterator[Case]:
        """Stream the cases drawn, ready for the task."""
        return (c if self.prepared else _prepared(self.task, c) for c in self.as_read())


def load_material(experiment: Experiment, *, shows_examples: bool, asks: bool = True) -> Material:
    """Read and check an experiment's data. All that is wrong with it is raised from here.

    Unless a model `asks`, the cases need no input. Unless a strategy `shows_examples`, no pool
    is fetched that the user did not name.
    """
    profile, source, warnings = _open(experiment, asks)
    name, guess = _task_name(experiment, profile)
    pool = None
    if (shows_examples or experiment.train) and (
        pool_file := pool_source(experiment.data[0], experiment.train)
    ):
        lone_input = profile.inputs[0] if len(profile.inputs) == 1 else None
        pool = open_cases([pool_file], task=TASKS[name].column_kinds, input_name=lone_input)
    # A label that only the examples have is a label all the same.
    values = Counter(profile.values) + Counter(pool.profile.values if pool else {})
    options = task_options(experiment, profile)
    task = TASKS[name].from_data(replace(profile, values=dict(values)), options)
    limited = experiment.limit is not None and experiment.limit < profile.count
    drawn = _draw(source, experiment) if limited else None
    material = Material(task, profile, source, drawn, warnings=warnings)
    remarks = (guess, _columns(profile), *task.remarks(profile)) if asks else (guess,)
    material.remarks = [remark for remark in remarks if remark]
    material.data_hash = hash_cases(material.cases())
    if examples := list(pool or ()):
        material.pool = [_prepared(task, case) for case in examples]
        if overlap := overlap_warning(material.as_read(), examples):
            warnings.append(overlap)
    return material


def task_options(experiment: Experiment, profile: Profile) -> TaskOptions:
    return TaskOptions(
        language=experiment.language or profile.language,
        labels=experiment.labels,
        descriptions=experiment.describe,
        example_chars=experiment.example_chars,
        env=experiment.env,
        has_judge=experiment.judge is not None,
    )


def hash_cases(cases: Iterable[Case]) -> str:
    hashed = hashlib.blake2b(digest_size=16)
    for case in cases:
        hashed.update(encode_canonical(case))
    return hashed.hexdigest()


def rank(seed: int, case: Case) -> int:
    """A case's place in the seeded order. A larger sample thus holds every smaller one."""
    return int(digest(seed, case.id)[:15], 16)


def _open(experiment: Experiment, asks: bool) -> tuple[Profile, Iterable[Case], list[str]]:
    if not experiment.data:
        raise KurabeError("Name a file of cases, or an experiment file.")
    if experiment.env:
        from kurabe.environments.load import open_episodes

        if episodes := open_episodes(experiment.env, experiment.data[0].path):
            if len(experiment.data) > 1:
                raise KurabeError(f"--env {experiment.env} takes one source of episodes.")
            return *episodes, []
    task = experiment.task or ("play" if experiment.env else None)
    labelled = not (task and TASKS[task].interactive)
    cases = open_cases(
        experiment.data,
        task=TASKS[task].column_kinds if task else None,
        labelled=labelled,
        needs_input=asks,
    )
    return cases.profile, cases, list(cases.warnings)


def _task_name(experiment: Experiment, profile: Profile) -> tuple[str, str]:
    if experiment.task:
        return experiment.task, ""
    if experiment.env:
        return "play", "Task: play, since --env is given."
    inferred = infer_task(profile, has_labels=bool(experiment.labels))
    if inferred is None:
        raise KurabeError(
            f"{experiment.data[0].path}: it is not plain what kind of task this is."
            f" Say with --task: {', '.join(TASKS.names())}."
        )
    return inferred[0], f"Task: {inferred[0]} ({inferred[1]}); --task overrides this."


def _columns(profile: Profile) -> str:
    """Which columns were used, where there was a choice."""
    unused = list(dict.fromkeys(name for case in profile.sample for name in case.extra))
    if not (unused and profile.expected):
        return ""
    return (
        f"Input: {', '.join(profile.inputs)}. Expected: {profile.expected}. Not in the built-in"
        f" prompt: {shorten(', '.join(unused), 100)}; --input chooses."
    )


def _draw(cases: Iterable[Case], experiment: Experiment) -> set[int]:
    """The `limit` cases that come first in the seeded order, taken evenly from the sources."""
    limit, several = experiment.limit or 0, len(experiment.data) > 1
    heaps: dict[str | None, list[tuple[int, int]]] = {}
    for case in cases:
        heap = heaps.setdefault(case.tags.get("source") if several else None, [])
        push: Any = heapq.heappush if len(heap) < limit else heapq.heappushpop
        push(heap, (-rank(experiment.seed, case), case.position))
    turns = zip_longest(*(sorted(heap, reverse=True) for heap in heaps.values()))
    return set([item[1] for turn in turns for item in turn if item][:limit])


def _prepared(task: Task, case: Case) -> Case:
    # The place is for messages only: moving or renaming a file must not make a new run.
    return replace(task.prepare(case), place="")
