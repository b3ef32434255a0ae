"""Answering one question with any strategy."""

from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from kurabe.calls.budget import BudgetReached
from kurabe.calls.session import Session, Watcher
from kurabe.core.case import Case, Profile
from kurabe.core.errors import KurabeError
from kurabe.core.outcome import Outcome
from kurabe.core.record import Spend, Step
from kurabe.core.text import encodable, is_japanese
from kurabe.data.cases import Source, open_cases
from kurabe.runner import arms as building
from kurabe.runner.attempts import Attempts
from kurabe.runner.experiment import Experiment
from kurabe.runner.material import task_options
from kurabe.runner.plan import new_id
from kurabe.runner.plugins import load_plugins
from kurabe.store.store import Store
from kurabe.strategies.base import Strategy
from kurabe.strategies.expression import parse_strategies
from kurabe.strategies.logprob import Logprob
from kurabe.strategies.vote import Vote
from kurabe.tasks.registry import TASKS


class Answer(Struct, frozen=True):
    """What came of one question."""

    outcome: Outcome
    trace: Step | None
    spend: Spend
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """As `--json` prints it."""
        return asdict(self.outcome) | {
            "trace": self.trace,
            "spend": self.spend,
            "notes": self.notes,
        }


async def ask(question: str, experiment: Experiment, watcher: Watcher | None = None) -> Answer:
    """Put a question to one model with one strategy: ReAct if it has tools, else reasoning."""
    if not question.strip():
        raise KurabeError("The question is empty.")
    if experiment.dry_run:
        raise KurabeError("`ask` has no dry run.")
    load_plugins(experiment.plugins)
    acts = experiment.tools or experiment.corpus or experiment.env
    strategies = building.read_strategies(experiment) or parse_strategies(
        "react" if acts else "cot"
    )
    if max(len(strategies), len(experiment.models), len(experiment.prompts)) > 1:
        raise KurabeError("`ask` takes one model, strategy and prompt; `run` compares several.")
    if any(isinstance(s, Logprob) and s.calibrate != "none" for s in strategies[0].walk()):
        raise KurabeError("Calibration needs a batch of inputs: use `run`, `save` and `predict`.")
    name = experiment.task or (
        "play" if experiment.env else "classify" if experiment.labels else "qa"
    )
    field = "text" if name in ("classify", "tag") else "question"
    case = Case("question", {field: encodable(question)})
    profile = Profile(1, (field,), None, {}, (case,), "ja" if is_japanese(question) else "en")
    task = TASKS[name].from_data(profile, task_options(experiment, profile))
    if name in ("qa", "checks") and "merge" not in "".join(experiment.strategies):
        strategies = [_merging_by_model(strategies[0])]
    examples = experiment.train and open_cases(
        [Source(experiment.train)], task=task.column_kinds, input_name=field
    )
    pool = [task.prepare(example) for example in examples or ()]
    bench = building.build_bench(experiment, task, pool, strategies)
    prompts = building.build_prompts(task, building.read_templates(experiment), [case])
    arms = building.build_arms(experiment, bench, prompts, strategies, case)
    with Store(experiment.store) as store:
        settings = experiment.call_settings()
        if experiment.env == "human":  # That world shows each action itself, as it asks.
            watcher = None
        session = Session(store, bench.models, settings, run_id=new_id(), watcher=watcher)
        try:
            async with session:
                return Answer(
                    *await Attempts(bench, arms, session, {}).solve(0, case), session.notes
                )
        except BudgetReached as error:
            return Answer(Outcome("error", cause=str(error)), None, session.spent, session.notes)
        finally:
            if bench.environments:
                await bench.environments.close()


def _merging_by_model(strategy: Strategy) -> Strategy:
    """Free-text answers seldom match letter for letter, so a model finds their majority."""
    parts = {
        k: _merging_by_model(v) for k, v in asdict(strategy).items() if isinstance(v, Strategy)
    }
    if isinstance(strategy, Vote) and strategy.stop == "never":
        return replace(strategy, merge="model", **parts)
    return replace(strategy, **parts)
