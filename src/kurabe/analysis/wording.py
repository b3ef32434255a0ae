"""Numbers, lists and the names of arms, as sentences and tables write them."""

from collections import Counter
from collections.abc import Sequence
from math import floor, log10

from kurabe.analysis.summary import ArmSummary, Summary
from kurabe.core.run import ArmInfo
from kurabe.core.scale import FRACTION
from kurabe.core.text import counted

_LONGEST_MENTION = 44


def percent(fraction: float) -> str:
    """A fraction as "95.0%"."""
    return FRACTION.amount(fraction)


def points(gap: float) -> str:
    """The size of a gap, as "2.5 points"."""
    return FRACTION.size(gap)


def signed(gap: float) -> str:
    """A gap in points, as "+2.5"."""
    return FRACTION.signed(gap)


def level(confidence: float) -> str:
    """A confidence, with more digits as it nears 1, where likelihoods crowd together."""
    nines = floor(-log10(1 - confidence)) if confidence < 1 else 0
    return f"{confidence:.{3 + nines}g}"


def drawn(summary: Summary) -> str:
    """A run's size, as "200 cases in 40 groups". Only the groups that ran are known."""
    cases = counted(summary.cases, "case")
    if not summary.groups:
        return cases
    groups, whole = counted(summary.groups, "group"), summary.cases
    ran = any(arm.cases == whole for arm in summary.arms)
    return f"{cases} in {groups}" if ran else f"{cases} ({groups} ran)"


def listing(names: Sequence[str], most: int = 4, word: str = "and") -> str:
    """Names as "a, b and c", or "a, b, c and 5 others"."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} others"]
    return f"{', '.join(names[:-1])} {word} {names[-1]}" if len(names) > 1 else "".join(names)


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
    parts = [
        [arm.name] if arm.name else [columns[name][index] for name in shown]
        for index, arm in enumerate(arms)
    ]
    names = [
        " ".join(filter(None, [*own, _noise(arm)])) for own, arm in zip(parts, arms, strict=True)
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
