"""An arm saved to a file, with all that it needs to give the very same prompts again."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET, Struct, UnsetType

from kurabe.analysis.summary import Summary
from kurabe.core.case import Case
from kurabe.core.errors import KurabeError
from kurabe.core.files import write_text
from kurabe.core.outcome import ConfidenceSource, Outcome
from kurabe.core.prompt import PromptForm
from kurabe.core.run import RunInfo
from kurabe.core.secrets import without_keys
from kurabe.core.text import as_text
from kurabe.data.encoding import read_text
from kurabe.runner.plugins import load_plugins
from kurabe.runner.summary import with_descriptions
from kurabe.store.store import Store
from kurabe.strategies.asking import WithExamples
from kurabe.strategies.base import PROVISIONAL, Pool
from kurabe.strategies.expression import parse_strategies
from kurabe.tasks.registry import restore_task

SAVED_ARM_VERSION = 2
"""An arm that the first release would run as it was measured is written as version 1."""


class Review(Struct, frozen=True):
    """Answers below this confidence, or with another kind of it, are marked for review."""

    threshold: float
    source: ConfidenceSource | None = None
    guarantee: str = ""


def needs_review(outcome: Outcome, review: Review | None) -> bool:
    if outcome.status != "answered" or review is None:
        return outcome.status != "answered"
    if outcome.confidence is None or review.source not in (None, outcome.confidence_source):
        return True
    return outcome.confidence < review.threshold


class SavedArm(Struct, frozen=True, kw_only=True):
    """The file's content."""

    version: int = 1
    model: str
    strategy: str
    measured: dict[str, Any]
    """For the reader: the run that it came from, and how it scored there."""
    review: Review | None = None
    task: str
    task_settings: dict[str, Any]
    inputs: tuple[str, ...]
    prompt: dict[str, str] = {}
    """The user's template under its name; empty for the built-in prompt."""
    instruction: str | UnsetType = UNSET
    options: dict[str, Any] = {}
    """The experiment's options that bear on this arm. Keys are never among them."""
    engine: str = ""
    fitted: dict[str, Any] = {}
    examples: list[Case] = []
    prompt_form: PromptForm | UnsetType = UNSET


def saved_arm(
    store: Store, info: RunInfo, summary: Summary, index: int, threshold: float | None = None
) -> SavedArm:
    """One arm of a run, with the user's own threshold or else the one that the run found."""
    chosen, result = with_descriptions(info).arms[index], summary.arms[index]
    if chosen.unsavable:
        raise KurabeError(
            f"Arm {index} cannot be saved, since it could not be imported again:"
            f" {chosen.unsavable}. Define it at the top level of a .py file, and run it from there."
        )
    if not chosen.options:
        raise KurabeError(f"Run {info.id} only scored replies, so it has no arm to save.")
    if threshold is not None and not 0 <= threshold <= 1:
        raise KurabeError(f"A threshold is a confidence from 0 to 1, not {threshold:g}.")
    if threshold is not None and not result.confidence:
        raise KurabeError(f"{result.name} gave no confidence, so it cannot have a threshold.")
    if PROVISIONAL in info.fitted.get(index, [PROVISIONAL]):
        raise KurabeError(f"Run {info.id} stopped before {result.name} was ready. Finish it first.")
    load_plugins(chosen.options.get("plugins", ()))
    task = restore_task(info.task, info.task_settings)
    if task.interactive:
        raise KurabeError("An arm that plays episodes has no answers to predict.")
    if str(strategy := parse_strategies(chosen.strategy)[0]) != chosen.strategy:
        raise KurabeError(f"{result.name} cannot be saved: no expression gives that strategy.")
    pool = Pool(task, list(store.cases(info.pool_hash)) if info.pool_hash else [], info.seed)
    examples = {case.position: case for case in (strategy.examples(pool) if pool.rows else ())}
    options = msgspec.json.decode(without_keys(as_text(chosen.options)))
    review = None if threshold is None else Review(threshold)
    if not review and (found := result.threshold):
        # With no threshold that can be guaranteed, no answer may pass as safe.
        review = Review(1.01 if found.value is None else found.value, found.source, found.sentence)
    measured: dict[str, Any] = {"run": info.id, "data": info.data, "metrics": result.metrics}
    if summary.search:
        measured["checked"] = summary.search.kept is not None
    names_rows = any(isinstance(part, WithExamples) and part.rows for part in strategy.walk())
    own_words = chosen.instruction is not None or chosen.prompt_form or "stop" in options
    return SavedArm(
        version=2 if own_words or names_rows else 1,
        model=options["models"][0]["name"],
        strategy=chosen.strategy,
        measured=measured,
        review=review,
        task=info.task,
        task_settings=info.task_settings,
        inputs=tuple(next(store.cases(info.data_hash)).fields),
        prompt={name: text for name, text in info.templates.items() if name == chosen.prompt},
        instruction=UNSET if chosen.instruction is None else chosen.instruction,
        prompt_form=chosen.prompt_form or UNSET,
        options=options,
        engine=chosen.engine,
        fitted=info.fitted.get(index, {}),
        examples=[examples[position] for position in sorted(examples)],
    )


def write_arm(arm: SavedArm, path: Path) -> None:
    """Write JSON, which is YAML too, and unlike YAML keeps every text exactly."""
    write_text(path, msgspec.json.format(as_text(arm), indent=2) + "\n")


def read_arm(path: Path) -> SavedArm:
    try:
        content = msgspec.json.decode(read_text(path))
        version = content.get("version") if isinstance(content, dict) else None
        if isinstance(version, int) and version > SAVED_ARM_VERSION:
            raise KurabeError(
                f"{path} was saved by a newer kurabe (format {version}; this one reads up to"
                f" {SAVED_ARM_VERSION}). Upgrade kurabe."
            )
        return msgspec.convert(content, SavedArm)
    except (msgspec.DecodeError, RecursionError) as error:
        raise KurabeError(f"{path} is not an arm written by `kurabe save`: {error}.") from None


def suggested_arm(summary: Summary) -> int:
    return summary.recommendation.arm if summary.recommendation else summary.leader or 0


def describe_saved(saved: SavedArm, summary: Summary, index: int) -> str:
    """Which arm was saved, and how far it can be trusted."""
    arm, advice = summary.arms[index], summary.recommendation
    name = " ".join(filter(None, (arm.model, arm.prompt, arm.strategy)))
    score = arm.metrics.get(summary.metric)
    scored = "no score"
    if score:
        scored = f"{summary.metric} {summary.scale().amount(score.value)} on {score.cases:,} cases"
    said = [f"Saved arm {index}, {name}: {scored}."]
    if arm.eliminated:
        said.append("The race dropped it.")
    elif summary.search:
        said += ["It is unchecked."] if summary.search.kept is None else []
    elif advice and not advice.decided:
        said.append("The run left it undecided which arm is best.")
    if review := saved.review:
        said.append(review.guarantee or f"Answers below {review.threshold:g} will be marked.")
    return " ".join(said)
