"""From an experiment to a plan. All that can be found wrong before a call is raised from here."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from kurabe.config import conversations, resolve, stored
from kurabe.config.dataset import TaskData, load_data, refuse_unread_options
from kurabe.config.experiment import SEARCH_OPTIONS, Experiment
from kurabe.config.judging import describe_judging, judged_as_before, require_context
from kurabe.config.prompts import build_renderer, resolve_prompts
from kurabe.core import usermodules
from kurabe.core.case import Case, Profile
from kurabe.core.conversation import looks_like_conversation
from kurabe.core.errors import KurabeError
from kurabe.core.prompt import PromptText
from kurabe.core.run import RunInfo
from kurabe.core.text import as_text, normalise
from kurabe.data.batches import CutReply
from kurabe.data.cases import CaseSet, marked_anew
from kurabe.data.cells import map_items, plain_text
from kurabe.data.formats.base import Table
from kurabe.data.predictions import Prediction, read_predictions, split_reference
from kurabe.models.base import Model
from kurabe.models.function import Application, FunctionModel
from kurabe.runner.arms import Arm, Setup
from kurabe.runner.plan import Plan
from kurabe.runner.plugins import load_plugins
from kurabe.runner.progress import Progress
from kurabe.runner.replies import FileReplies, Replies, StoredReplies
from kurabe.runner.summary import stored_task, with_descriptions
from kurabe.scoring.described import describe_metric
from kurabe.scoring.measures import require_direction, scale_of
from kurabe.store.store import Store
from kurabe.strategies.asking import WithExamples, subject_examples
from kurabe.strategies.base import Strategy
from kurabe.tasks.base import Task

_FORMAT_SAMPLE = 200


def load_code(experiment: Experiment) -> list[str]:
    """Load the plugins, with edited modules imported anew. Warn of objects that stay outdated."""
    edited, objects = usermodules.begin_command(), stored.user_objects(experiment).values()
    edited += [each.__code__.co_filename for each in objects if usermodules.is_outdated(each)]
    load_plugins(experiment.plugins)
    return [
        f"{Path(file).name} has been edited since it was imported, and the objects that were"
        " passed may still run the old code. Reload it and pass them anew, or restart Python."
        for file in dict.fromkeys(edited if objects else ())
        if Path(file).exists()
    ]


def plan_run(
    experiment: Experiment,
    progress: Progress,
    command: str = "",
    *,
    gated: bool,
    built: dict[str, Model] | None = None,
    searching: bool = False,
) -> Plan:
    """Check an experiment, build its arms, and say what was inferred about it."""
    if experiment.pred:
        raise KurabeError("`pred` is for `kurabe score`; `kurabe run` asks a model.")
    _check_batching(experiment)
    outdated = load_code(experiment)
    strategies = resolve.resolve_strategies(experiment.strategies)
    prompts = resolve_prompts(experiment.prompts, experiment.instruction if searching else None)
    few_shot = any(map(_shows_examples, strategies))
    data = load_data(experiment, shows_examples=few_shot or not strategies, prompts=prompts)
    setup = resolve.build_setup(experiment, data.task, data.pool, strategies, built)
    _check_metric(experiment, setup)
    sample = (next(data.cases()), *data.profile.sample)
    arms = resolve.build_arms(experiment, setup, prompts, strategies, sample)
    shapes: set[tuple[str, ...]] = set()
    by_subject = subject_examples(*strategies)

    def check(case: Case) -> None:
        setup.scorer.validate(case)
        if setup.judge:
            require_context(setup, arms, case)
        if by_subject:
            setup.pool.of_subject(case.subject, by_subject)
        if looks_like_conversation(case.fields):
            conversations.check(arms, case)
        if (shape := (*case.fields, "", *case.extra)) not in shapes:
            shapes.add(shape)
            for arm in arms:
                if isinstance(arm.model, Application):
                    arm.model.check_case(arm.first_input(case.fields), case.extra)

    dataset = data.dataset(check)
    files = [model.file for model in setup.models.values() if isinstance(model, FunctionModel)]
    usermodules.keep_apart({file.parent for file in files if file})
    data.warnings += [*outdated, *_warnings(setup, arms), *conversations.warnings(arms, sample)]
    options = stored.stored_options(experiment)
    if not searching and (unused := [k for k in options if k in SEARCH_OPTIONS]):
        progress.warn(f"Only `kurabe optimize` uses these options: {', '.join(unused)}.")
    described = [stored.describe_arm(experiment, options, setup, arm) for arm in arms]
    info = stored.describe_run(experiment, data, dataset, described, command)
    _note_metric(info, setup)
    info.judging = describe_judging(experiment, setup, len(arms))
    info.templates = {p.name or "": p.template for p in prompts if p.template is not None}
    if not (strategies or searching):
        chosen = "; ".join(dict.fromkeys(str(arm.strategy) for arm in arms))
        data.remarks.append(f"Strategies: {chosen}. Choose others with -s.")
    data.remarks += [f"Model: {m.identity}" for m in setup.models.values() if m.holds_weights]
    data.tell(progress.say)
    unseen = [model for model in setup.models.values() if resolve.may_change_unseen(model)]
    for model in unseen if gated else ():
        model.reusable = False
    return Plan(
        *(info, dataset, setup, resolve.call_settings(experiment)),
        arms=arms,
        race=experiment.race and len(arms) > 1,  # A lone arm has nobody to race, and simply runs.
        gated=gated,
        plugins=[plugin for plugin in experiment.plugins if isinstance(plugin, str)],
        objects=stored.user_objects(experiment),
        unverified=[model for model in unseen if model.reusable],
        variant=setup.scorer.identity
        if experiment.checks or experiment.metric or experiment.pairwise
        else None,
    )


def plan_scoring(experiment: Experiment, store: Store, progress: Progress, command: str) -> Plan:
    """Match each `pred`, a file or a stored run, to the data; or take a stored run by itself."""
    outdated, references = load_code(experiment), list(experiment.pred)
    if references:
        references = [r for i, r in enumerate(references) if r not in references[:i]]
        data = load_data(experiment, shows_examples=False, asks=False)
    elif experiment.data and experiment.data[0].table is None and _is_run(experiment.data[0].path):
        references = [experiment.data[0].path]
        experiment = judged_as_before(experiment, store.run(references[0]))
        data = _stored_data(store, store.run(references[0]), experiment)
    else:
        raise KurabeError("Name the replies to score with --pred FILE[:COLUMN].")
    setup = resolve.build_setup(experiment, data.task, data.pool, ())
    _check_metric(experiment, setup)
    sources: list[Replies] = [
        _stored_replies(store, store.run(reference), data)
        if _is_run(reference)
        else _file_replies(reference, experiment, data)
        for reference in references
    ]
    if runs := [source for source in sources if isinstance(source, StoredReplies)]:
        met = [(case.position, all(run.has(case) for run in runs)) for case in data.as_read()]
        data.drawn = {position for position, has in met if has}
        if not data.drawn:
            raise KurabeError("No case has both the id and the input of one in the stored run.")
        if left_out := len(met) - len(data.drawn):
            data.warnings.append(
                f"{left_out:,} cases are left out: the stored run did not have them, or had"
                " another input for them."
            )
    data.warnings += [
        f"Run {run.info.id} kept replies that your code gave in an earlier invocation."
        for run in runs
        if run.info.resumed
    ]
    dataset = data.dataset(setup.scorer.validate)
    data.warnings += outdated
    arms = [arm for source in sources for arm in source.arms]
    info = stored.describe_run(experiment, data, dataset, arms, command)
    info.judging = describe_judging(experiment, setup, len(arms))
    info.repeats = max(source.repeats for source in sources)
    _note_metric(info, setup)
    if not experiment.pred:
        info.data = runs[0].info.data
    data.tell(progress.say)
    return Plan(info, dataset, setup, resolve.call_settings(experiment), replies=sources)


def _check_batching(e: Experiment) -> None:
    refused = {
        "--race": (e.race, "a race decides after each case what to send next"),
        "--env human": (e.env == "human", "you would be asked everything again in each round"),
        "--max-p95": (e.max_p95, "a batch does not say how long each call took"),
    }
    for flag, (given, why) in refused.items():
        if given and (e.batch or e.cancel_batch):
            raise KurabeError(f"--batch cannot go with {flag}: {why}.")


def _check_metric(experiment: Experiment, setup: Setup) -> None:
    """Refuse the options that cannot go by the metric that is compared."""
    e, scorer = experiment, setup.scorer
    gated, width = scorer.gated_metric(), scale_of(scorer.metrics()[0]).width
    if e.race:
        scorer.require_mean_score("--race")
    limits = {"--baseline": e.baseline, "--min-score": e.min_score, "--max-score": e.max_score}
    for flag in (flag for flag, given in limits.items() if given is not None and not gated):
        scorer.require_mean_score(flag)
    require_direction(gated, e.min_score, e.max_score)
    if e.margin > max(width, 1):
        name = scorer.metrics()[0].name
        hint = "It is a fraction: 90% is 0.9" if width == 1 else f"All of {name} spans {width:g}"
        raise KurabeError(f"margin cannot be {e.margin:g}. {hint}.")


def _note_metric(info: RunInfo, setup: Setup) -> None:
    setup.scorer.require_repeats(info.repeats)
    if metric := setup.scorer.gated_metric():
        info.metric = describe_metric(metric)


def _shows_examples(strategy: Strategy) -> bool:
    return any(isinstance(part, WithExamples) and part.count() for part in strategy.walk())


def _warnings(setup: Setup, arms: Sequence[Arm]) -> Iterator[str]:
    yield from dict.fromkeys(text for arm in arms for text in arm.renderer.warnings)
    for renderer in dict.fromkeys(arm.renderer for arm in arms if arm.renderer.exact):
        own = (part for arm in arms if arm.renderer is renderer for part in arm.strategy.walk())
        used = {role for part in own for role in part.prompt_roles()}
        if unused := [role for role in renderer.exact if role not in used]:
            yield (
                f"No arm sends the {', '.join(unused)} prompt of {renderer.name}, which is written"
                f" for {renderer.default_strategies()[0]}."
            )
    yield from dict.fromkeys(
        f"As a plain completion, {arm.renderer.name} {' and '.join(changes)}. To send exactly"
        " what you write, give it as `text:` in a file named *.prompt.yaml."
        for arm in arms
        if not arm.model.capabilities.chat
        and (changes := arm.renderer.plain_changes(examples=_shows_examples(arm.strategy)))
    )
    prompted = (arm.model for arm in arms if arm.prompted and not arm.renderer.converses)
    if blind := [
        each for each in prompted if isinstance(each, Application) and not each.reads_prompts
    ]:
        yield (
            f"{blind[0].name} gets the case's fields alone: prompts and examples reach "
            + (
                "an endpoint only if --model-option body has {{ prompt }} or {{ messages }}."
                if blind[0].deployed
                else "a function only if it has a `prompt` or `messages` parameter."
            )
        )
    parts = [part for arm in arms for part in arm.strategy.walk()]
    if setup.environments and all(p.parts() or isinstance(p, WithExamples) for p in parts):
        yield "No arm used the tools: only act, react and plan do."


def _is_run(reference: str | Table) -> bool:
    return isinstance(reference, str) and reference.isalnum() and not Path(reference).exists()


def _stored_data(store: Store, info: RunInfo, experiment: Experiment) -> TaskData:
    if info.experiment.get("checks") and not experiment.checks:
        raise KurabeError(f"Run {info.id} had checks of its own. Give them again, with --check.")
    cases = marked_anew(list(store.cases(info.data_hash)), experiment.data[0])
    pool = list(store.cases(info.pool_hash)) if info.pool_hash else []
    task = experiment.task if isinstance(experiment.task, Task) else stored_task(info)
    refuse_unread_options(task, experiment)
    return TaskData(task, Profile.of(cases), cases, pool=pool, prepared=True)


def _stored_replies(store: Store, info: RunInfo, data: TaskData) -> Replies:
    sample = list(islice(store.cases(info.data_hash), _FORMAT_SAMPLE))
    prompts = [
        PromptText(info.templates.get(a.prompt or ""), a.instruction, a.prompt, form=a.prompt_form)
        for a in info.arms
    ]
    renderers = [build_renderer(data.task, prompt, sample) for prompt in prompts]
    return StoredReplies(store, with_descriptions(info), data.task, renderers)


def _file_replies(reference: str | Table, experiment: Experiment, data: TaskData) -> Replies:
    if not isinstance(data.source, CaseSet):
        raise KurabeError("Episodes are played, so there are no replies to score.")
    replies = read_predictions(reference, data.source, id_column=experiment.pred_id)
    data.warnings += [text for text in data.source.warnings if text not in data.warnings]
    if isinstance(reference, Table):
        name = reference.name
    else:
        path, column = split_reference(reference)
        paths = {Path(split_reference(r)[0]) for r in experiment.pred if isinstance(r, str)}
        unique = len({each.name for each in paths}) == len(paths)
        name = ":".join(filter(None, (Path(path).name if unique else path, column)))
    sample, labels = list(islice(data.cases(), _FORMAT_SAMPLE)), experiment.data[0].label_map
    if data.task.column_kinds.lists:
        replies = {at: _as_recorded(reply, data, labels) for at, reply in replies.items()}
    return FileReplies(name, replies, data.task, sample, labels, experiment.seed)


def _as_recorded(reply: Prediction, data: TaskData, label_map: Mapping[str, str]) -> Prediction:
    """A reply that may list labels as the gold file does: before mapping, or blank for none."""
    if reply == "" and "" in data.profile.values:
        reply = []
    if reply and label_map:
        names = {normalise(value): label for value, label in label_map.items()}
        mapped = map_items(reply, lambda x: names.get(normalise(plain_text(x)), x), "--pred")
        reply = mapped if isinstance(reply, list) else as_text(mapped)
    return reply if isinstance(reply, CutReply | None) else data.task.recorded(reply)
