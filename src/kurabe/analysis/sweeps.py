"""Arms that differ in one setting: how many examples, or which."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from kurabe.analysis.summary import ArmSummary, CurvePoint, DrawSpread, LearningCurve, Summary
from kurabe.core.run import ArmInfo

_SIZES = {"few": "k", "zero": "k"}
"""The argument that counts a strategy's examples, where it is not `shots`."""
_Tree = dict[str, Any]


def learning_curves(
    given: Sequence[ArmInfo], arms: Sequence[ArmSummary], metric: str
) -> list[LearningCurve]:
    """The score against the number of examples, from no examples if that arm was run too."""
    families: dict[tuple[str, str], dict[int, int]] = defaultdict(dict)
    without_examples = {}
    for index, arm in enumerate(given):
        for node in _nodes(arm.tree) if metric in arms[index].metrics else ():
            count = _SIZES.get(node["name"], "shots")
            bare = _family(arm, {count, "pick", "draw"}, node)
            if size := node["arguments"].get(count):
                families[bare, _family(arm, {count}, node)][size] = index
            else:
                without_examples[bare] = index
    curves = []
    for (bare, _), sizes in families.items():
        if len(sizes) < 2:
            continue
        name = _with_k([arms[index] for index in sizes.values()])
        found = {0: without_examples[bare], **sizes} if bare in without_examples else sizes
        points = [CurvePoint(size, arms[i].metrics[metric], i) for size, i in sorted(found.items())]
        curves.append(LearningCurve(name, points))
    return curves


def draw_spreads(given: Sequence[ArmInfo], summary: Summary) -> list[DrawSpread]:
    """How much the choice of examples moved each arm, and whether the lead outlasts it."""
    arms, metric, scale = summary.arms, summary.metric, summary.scale()
    scores = {i: arm.metrics[metric].value for i, arm in enumerate(arms) if metric in arm.metrics}
    families: dict[str, list[int]] = defaultdict(list)
    for index in scores:
        families[_family(given[index], {"draw"})].append(index)
    spreads = []
    for members in families.values():
        if len({repr(given[index].tree) for index in members}) < 2:
            continue
        name = re.sub(r", draw=\d+|(?<=\()draw=\d+, |\(draw=\d+\)", "", arms[members[0]].name)
        values = [scores[index] for index in members]
        mean, lowest, highest = sum(values) / len(values), min(values), max(values)
        sentence = (
            f"Over {len(members)} draws of examples, {name} scored from {scale.amount(lowest)} "
            f"to {scale.amount(highest)} (mean {scale.amount(mean)})."
        )
        others = [index for index in scores if index not in members and not arms[index].noise]
        if summary.leader in members and others:
            rival = max(others, key=lambda index: scale.merit(scores[index]))
            side = "above" if scale.higher_is_better else "below"
            sentence += (
                f" Every draw measured {side} {arms[rival].name}."
                if min(map(scale.merit, values)) > scale.merit(scores[rival])
                else f" Its lead over {arms[rival].name} depends on the draw."
            )
        spreads.append(DrawSpread(name, members, mean, lowest, highest, sentence))
    return spreads


def _nodes(tree: _Tree) -> Iterator[_Tree]:
    if tree:
        yield tree
        for value in tree["arguments"].values():
            yield from _nodes(value) if isinstance(value, dict) else ()


def _family(arm: ArmInfo, varied: set[str], only: _Tree | None = None) -> str:
    """Equal for arms that differ only in some arguments, of one node or else of any."""

    def rest(node: Any) -> Any:
        if not isinstance(node, dict) or not node:
            return node
        dropped = varied if only is None or node is only else set()
        kept = {key: rest(value) for key, value in node["arguments"].items() if key not in dropped}
        return "zero" if node is only and node["name"] == "few" else node["name"], kept

    return repr((arm.model, arm.prompt, arm.noise, rest(arm.tree)))


def _with_k(arms: Sequence[ArmSummary]) -> str:
    """The first arm's name, with "k" for the number in which the second's strategy differs."""
    first, second = (re.split(r"(\d+)", arm.strategy) for arm in arms[:2])
    pattern = "".join(a if a == b else "k" for a, b in zip(first, second, strict=False))
    return arms[0].name.replace(arms[0].strategy, pattern)
