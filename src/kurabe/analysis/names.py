"""Naming arms by what sets them apart."""

from collections import Counter
from collections.abc import Sequence

from kurabe.analysis.summary import ArmSummary
from kurabe.core.run import ArmInfo

_LONGEST_MENTION = 44


def arm_names(arms: Sequence[ArmInfo]) -> tuple[list[str], str]:
    """A unique name for each arm, and what they all share."""
    columns = {
        "model": [arm.model for arm in arms],
        "prompt": [arm.prompt or "built-in prompt" for arm in arms],
        "strategy": [arm.strategy for arm in arms],
    }
    shown = [name for name, column in columns.items() if len(set(column)) > 1]
    if not shown:
        shown = ["strategy" if all(columns["strategy"]) else "model"]
    shared = [
        column[0]
        for name, column in columns.items()
        if name not in shown and column[0] and (name != "prompt" or arms[0].prompt)
    ]
    if "model" in shown:
        columns["model"] = _without_common_start(columns["model"])
    names = [
        " ".join(filter(None, [*(columns[name][index] for name in shown), _noise(arm)]))
        for index, arm in enumerate(arms)
    ]
    uses = Counter(names)
    unique = [name if uses[name] == 1 else f"{name} #{index}" for index, name in enumerate(names)]
    return unique, ", ".join(shared)


def mentions(arms: Sequence[ArmSummary]) -> list[str]:
    """What sentences call each arm: its name, or its number if the name is long."""
    return [
        arm.name if len(arm.name) <= _LONGEST_MENTION else f"arm {index}"
        for index, arm in enumerate(arms)
    ]


def _noise(arm: ArmInfo) -> str:
    return f"+{arm.noise}" if arm.noise else ""


def _without_common_start(models: list[str]) -> list[str]:
    """Drop a folder or an owner that all share: "hf:Owner/A" and "hf:Owner/B" become A and B."""
    start = models[0][: models[0].rfind("/") + 1]
    while start and not all(model.startswith(start) for model in models):
        start = start[: start[:-1].rfind("/") + 1]
    if "://" in start:
        return models
    return [model.removeprefix(start) or model for model in models]
