"""What a run records of how it is judged, and taking that over from a stored run."""

import dataclasses
import inspect
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from kurabe.config.experiment import Experiment
from kurabe.core import usercode
from kurabe.core.case import Case
from kurabe.core.errors import KurabeError
from kurabe.core.judgement import Judging
from kurabe.core.objects import object_name
from kurabe.core.run import RunInfo
from kurabe.core.secrets import scrub
from kurabe.core.text import as_text, digest
from kurabe.models.base import Model
from kurabe.runner.arms import Arm, Setup
from kurabe.scoring.checks import place_of
from kurabe.scoring.rubrics import READY, rubrics_of


def describe_judging(experiment: Experiment, setup: Setup, arms: int) -> Judging | None:
    """How a run is judged, if it has a judge. A comparison that cannot be made is refused."""
    if setup.judge is None:
        return None
    if setup.scorer.pairwise and arms < 2:
        raise KurabeError("--pairwise compares each arm with the first, so it needs two arms.")
    if setup.scorer.pairwise and experiment.race:
        raise KurabeError("--pairwise needs every arm on every case, so it cannot go with --race.")
    rubrics = sorted((each.source, each.scale or ()) for each in setup.scorer.rubrics)
    # A letter first, so that no spreadsheet takes it for a number.
    hashed = f"h{digest(rubrics)[:11]}" if rubrics else ""
    name = scrub(_judge_name(experiment.judge, setup.judge))
    return Judging(name, hashed, setup.scorer.only_pairwise)


def chosen_metric(experiment: Experiment) -> Any:
    """`--metric`, where `corrected` needs no choosing: with labels, the verdict goes by it."""
    e = experiment
    if e.metric != "corrected" or e.human_labels is None:
        return e.metric
    if e.baseline or e.min_score is not None or e.min_passes or e.race:
        raise KurabeError(
            "A gate or a race goes by the judge's score of each case, so not by --metric corrected."
        )
    return None


def require_context(setup: Setup, arms: Sequence[Arm], case: Case) -> None:
    """Refuse, before the arms are paid for, a rubric about a context that there will not be."""
    if not (setup.environments or any(arm.model.capabilities.fields for arm in arms)):
        for rubric in (*setup.scorer.rubrics, *rubrics_of(case.checks)):
            rubric.require_context(case, place_of(case))


def judged_as_before(experiment: Experiment, info: RunInfo) -> Experiment:
    """Give a stored run's new scoring its old judge, and those checks that need no code."""
    before = info.experiment
    kept: dict[str, Any] = {"pairwise": before.get("pairwise")}
    checks = before.get("checks", ())
    if all("function" not in c if isinstance(c, dict) else c in READY for c in checks):
        kept["checks"] = tuple(checks)
    if ":" in before.get("judge", ""):  # An object has only a name of its own.
        kept |= {key: before.get(key) for key in ("judge", "engine", "context_size")}
        kept["base_url"] = tuple(before.get("base_url", ()))
        if experiment.judge is None:
            kept["judge_option"] = before.get("judge_option")
    return dataclasses.replace(
        experiment,
        **{key: old for key, old in kept.items() if old and not getattr(experiment, key)},
    )


def _judge_name(given: Any, model: Model) -> str:
    """The same on any machine, so it has no address, folder or bytecode."""
    if isinstance(given, str) and given.startswith("python:"):
        given = usercode.load_object(given.removeprefix("python:"))
    if isinstance(given, str):
        options = dict(sorted(model.settings.options.items()))
        return given.partition("@")[0] + f" {as_text(options)}" * bool(options)
    name = model.identity if model.reusable else object_name(given)
    with suppress(OSError, TypeError):  # Code that was typed at a prompt has no source.
        code = inspect.getsource(given if inspect.isroutine(given) else type(given))
        return name if model.reusable else f"{name} (code {digest(code.split())[:8]})"
    return name
