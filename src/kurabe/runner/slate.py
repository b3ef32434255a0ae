"""The strategies to try when the user names none."""

from collections.abc import Sequence

from kurabe.core.case import Case
from kurabe.runner.arms import Arm, Bench
from kurabe.strategies.base import Strategy
from kurabe.strategies.expression import parse_strategies
from kurabe.tasks.prompt import Renderer

_USUAL = ("zero", "few(4)", "cot", "vote(cot, n=5, stop=decided)")
_BY_TASK = {
    "number": ("zero", "cot", "cot(shots=4)", "vote(cot, n=5, stop=decided)"),
    "tag": ("zero", "few(4)", "few(4, pick=nearest)"),
    "checks": ("zero",),  # An eval set tests the prompt as it is deployed.
    "play": ("act", "react"),
}


def default_slate(bench: Bench, models: Sequence[str], case: Case) -> list[Strategy]:
    """The usual strategies for the task, less those that one of the models cannot serve."""
    chosen = [bench.models[name] for name in models]
    expressions = list(_BY_TASK.get(bench.task.name, _USUAL))
    if not bench.task.interactive:
        # An application or a person is to be measured as it is, not prompted in five ways.
        if not all(model.reusable for model in chosen):
            expressions = ["zero"]
        # Whether a server gives log-probabilities is not known until it is asked.
        elif all(model.holds_weights for model in chosen):
            expressions.append("logprob(calibrate=batch)")
        if bench.environments:
            expressions.append("react")
    strategies = [strategy for text in expressions for strategy in parse_strategies(text)]
    prompt = Renderer(bench.task)
    fitting = [
        strategy
        for strategy in strategies
        if not any(bench.objection(Arm(name, prompt, strategy), case) for name in models)
    ]
    return fitting or strategies[:1]
