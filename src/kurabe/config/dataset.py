"""Reading an experiment's data: its task, its cases and its pool of examples."""

import heapq
import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from typing import Any

from msgspec.structs import replace

from kurabe.config.experiment import Experiment
from kurabe.config.prompts import is_exact
from kurabe.core.case import Case, Profile
from kurabe.core.errors import KurabeError, wrong_kind
from kurabe.core.prompt import Prompt
from kurabe.core.text import shorten
from kurabe.data.cases import group_warning, open_cases, overlap_warning, pool_source
from kurabe.data.columns import column_key
from kurabe.data.source import Source
from kurabe.runner.plan import Dataset, rank
from kurabe.tasks.base import Task, TaskOptions
from kurabe.tasks.registry import FOR_CHECKS, FOR_WORLDS, TASK_OPTIONS, TASKS


@dataclass
class TaskData:
    """A task, and the data that it was set up for."""

    task: Task
    profile: Profile
    source: Iterable[Case]
    """Every case as it was read."""
    drawn: set[int] | None = None
    """The positions of those to run; None for all."""
    pool: Sequence[Case] = ()
    remarks: list[str] = field(default_factory=list)
    """How the data was understood, in a few sentences."""
    warnings: list[str] = field(default_factory=list)
    prepared: bool = False
    """The source is a stored run's cases, which the task has prepared already."""

    def tell(self, say: Callable[[str], None]) -> None:
        for text in (*self.remarks, *self.warnings):
            say(text)

    def as_read(self) -> Iterator[Case]:
        """Stream the cases drawn."""
        return (case for case in self.source if self.drawn is None or case.position in self.drawn)

    def cases(self, check: Callable[[Case], None] | None = None) -> Iterator[Case]:
        """Stream the cases drawn, ready for the task, and checked while they have their places."""
        for case in self.as_read():
            case = case if self.prepared else self.task.prepare(case)
            if check:
                check(case)
            yield _without_place(case)

    def dataset(self, check: Callable[[Case], None]) -> Dataset:
        """The cases drawn, once each has passed a check."""
        return Dataset(self.cases(check))


def load_data(
    experiment: Experiment,
    *,
    shows_examples: bool,
    asks: bool = True,
    prompts: Sequence[Prompt] = (),
) -> TaskData:
    """Read an experiment's data, and set its task up.

    Unless a model `asks`, the cases need no input. Unless a strategy `shows_examples`, no pool
    is fetched that the user did not name.
    """
    if not experiment.data:
        raise KurabeError("Name a file of cases, or an experiment file.")
    chosen, why = _given_task(experiment, asks)
    profile, source, warnings = _open(experiment, chosen, asks)
    if chosen is None:
        chosen, why = _inferred_task(experiment, profile)
        # What an empty list means, and what a label map renames, depends on the task.
        maps, empty = any(s.label_map for s in experiment.data), {"[]", "{}"} & {*profile.values}
        if maps if chosen.column_kinds.lists else empty:
            profile, source, warnings = _open(experiment, chosen, asks)
    examples, values = [], Counter(profile.values)
    if (shows_examples or experiment.train) and (
        found := pool_source(experiment.data[0], train_source(experiment))
    ):
        lone_input = profile.inputs[0] if len(profile.inputs) == 1 else None
        pool = open_cases(
            [found],
            task=chosen.column_kinds,
            input_name=lone_input,
            label_names=profile.label_names,
        )
        exact = any(is_exact(prompt, profile.sample) for prompt in prompts)
        examples = list(pool.as_written() if exact else pool)
        # A label that only the examples have is a label all the same.
        values += Counter(pool.profile.values)
        warnings += [text for text in pool.warnings if text not in warnings]
    whole = replace(profile, values=dict(values))
    task = set_up(chosen, whole, experiment, chain(source, examples), asks=asks)
    data = TaskData(task, profile, source, warnings=warnings)
    if experiment.limit is not None and experiment.limit < profile.count:
        data.drawn = _draw(source, experiment)
    data.remarks = list(
        filter(None, (why, _columns(profile), *task.remarks(profile)) if asks else [why])
    )
    data.pool = [_without_place(task.prepare(case)) for case in examples]
    if examples and (overlap := overlap_warning(data.as_read(), examples)):
        warnings.append(overlap)
    return data


def find_task(given: Any) -> Task | type[Task]:
    """The task, or the class of one, that a name or an object stands for."""
    task = TASKS[given] if isinstance(given, str) else given
    kind = task if inspect.isclass(task) else type(task)
    if not issubclass(kind, Task):
        raise wrong_kind("task", given, "a task's name, or a subclass or instance of kurabe.Task")
    if not isinstance(getattr(kind, "name", None), str):
        raise KurabeError(f'The task {kind.__name__} needs a name: add `name = "..."` to it.')
    if not isinstance(given, str) and TASKS.is_built_in(kind.name) and kind is not TASKS[kind.name]:
        raise KurabeError(f"{kind.name!r} is a built-in task; give yours another name.")
    found: Task | type[Task] = task
    return found


def set_up(
    task: Task | type[Task],
    profile: Profile,
    experiment: Experiment,
    cases: Iterable[Case] = (),
    *,
    asks: bool = True,
) -> Task:
    """A task for some data. One that was given as an instance has its settings already."""
    refuse_unread_options(task, experiment)
    if isinstance(task, Task):
        return task
    options = TaskOptions(
        language=experiment.language or profile.language,
        labels=experiment.labels,
        descriptions=experiment.describe,
        example_chars=experiment.example_chars,
        env=experiment.env,
        has_judge=experiment.judge is not None,
        has_checks=bool(experiment.checks) or _only_compares(experiment, profile),
        cases=cases,
        asks=asks,
        **{name: getattr(experiment, name) for name in TASK_OPTIONS},
    )
    return task.from_data(profile, options)


def refuse_unread_options(task: Task | type[Task], experiment: Experiment) -> None:
    """Refuse an option of some tasks that this one would ignore, or has settled already."""
    for name, owner in TASK_OPTIONS.items():
        if getattr(experiment, name) is None:
            continue
        if name not in task.takes:
            raise KurabeError(f"--{name} is for --task {owner}, and the task here is {task.name}.")
        if isinstance(task, Task):
            raise KurabeError(
                f"--{name} cannot change a task that is set up already. To score a stored run with"
                " it, name the cases too: kurabe score DATA --pred RUN."
            )


def _only_compares(experiment: Experiment, profile: Profile) -> bool:
    return experiment.pairwise is not None and not any(case.checks for case in profile.sample)


def train_source(experiment: Experiment) -> Source | str | None:
    train = experiment.train
    return train if train is None or isinstance(train, str) else Source(train.name, table=train)


def _given_task(experiment: Experiment, asks: bool) -> tuple[Task | type[Task] | None, str]:
    """The task that the options settle, with a sentence on why unless it was named."""
    if experiment.task:
        return find_task(experiment.task), ""
    if experiment.env:
        return TASKS[FOR_WORLDS], f"Task: {FOR_WORLDS}, since --env is given."
    for name, owner in TASK_OPTIONS.items():
        if getattr(experiment, name) is not None:
            return TASKS[owner], f"Task: {owner}, since --{name} is given."
    if not (experiment.checks or experiment.pairwise is not None) or experiment.labels:
        return None, ""
    with suppress(KurabeError):  # What is wrong with the file itself is raised when it is opened.
        profile = open_cases(experiment.data, labelled=False, needs_input=asks).profile
        if profile.expected and _inferred_task(experiment, profile):
            return None, ""
    why = "checks are given" if experiment.checks else "--pairwise is given"
    return TASKS[FOR_CHECKS], f"Task: {FOR_CHECKS}, since {why}; --task overrides this."


def _inferred_task(experiment: Experiment, profile: Profile) -> tuple[type[Task], str]:
    from kurabe.tasks.infer import infer_task

    inferred = infer_task(profile, has_labels=bool(experiment.labels))
    if inferred is None:
        raise KurabeError(
            f"{experiment.data[0].path}: it is not plain what kind of task this is."
            f" Say with --task: {', '.join(TASKS.names())}."
        )
    return TASKS[inferred[0]], f"Task: {inferred[0]} ({inferred[1]}); --task overrides this."


def _open(
    experiment: Experiment, task: Task | type[Task] | None, asks: bool
) -> tuple[Profile, Iterable[Case], list[str]]:
    if experiment.env and experiment.data[0].table is None:
        from kurabe.environments.load import open_episodes

        if episodes := open_episodes(experiment.env, experiment.data[0].path):
            if len(experiment.data) > 1:
                raise KurabeError(f"--env {experiment.env} takes one source of episodes.")
            if experiment.data[0].group or experiment.data[0].subject:
                raise KurabeError(f"--env {experiment.env} has no column for --group or --subject.")
            return *episodes, []
    kinds, labelled = (task.column_kinds, not task.interactive) if task else (None, True)
    cases = open_cases(experiment.data, task=kinds, labelled=labelled, needs_input=asks)
    return cases.profile, cases, [*cases.warnings, *filter(None, [group_warning(cases.profile)])]


def _columns(profile: Profile) -> str:
    """Which columns were used, where there was a choice."""
    unused = list(dict.fromkeys(name for c in profile.sample for name in (*c.extra, *c.withheld)))
    unused = [name for name in unused if column_key(name) not in profile.inputs]
    if not unused:
        return ""
    expected = f" Expected: {profile.expected}." if profile.expected else ""
    return (
        f"Input: {', '.join(profile.inputs)}.{expected} Not in the built-in prompt:"
        f" {shorten(', '.join(unused), 100)}; --input chooses."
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


def _without_place(case: Case) -> Case:
    # The place is for messages only: moving or renaming a file must not make a new run.
    return replace(case, place="")
