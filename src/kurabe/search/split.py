"""Splitting cases, once and by seed, into those to search on and those held out."""

from collections.abc import Hashable, Iterable, Sequence
from math import sqrt
from typing import NamedTuple

from msgspec.structs import replace

from kurabe.core.case import Case
from kurabe.core.errors import KurabeError
from kurabe.core.text import counted, digest
from kurabe.stats.exact import FEWEST_GROUPS
from kurabe.strategies.base import duplicate_keys

FEWEST_CASES = 20
"""On each side of the split."""
_FEWEST_SEARCH_GROUPS = 5
_MOSTLY_DISTINCT = 0.9


class Split(NamedTuple):
    """The cases to search on, in seeded order, and the held-out ones, in the data's."""

    search: list[Case]
    held_out: list[Case]


def held_out_size(cases: int, attempts: int) -> int:
    """How many cases to hold out, if the budget pays for this many attempts.

    The check's precision grows as a square root, so its share falls as the budget grows.
    """
    return max(FEWEST_CASES, min(cases // 2, round(3.5 * sqrt(attempts)), attempts // 4))


def split_cases(cases: Sequence[Case], wanted: int, seed: int, *, episodes: bool = False) -> Split:
    """Hold out about `wanted` cases. Equal inputs, and the cases of a group, stay together.

    `episodes` with the same input may have different worlds, so only groups tie those.
    """
    units = sorted(_units(cases, episodes), key=lambda unit: min(digest(seed, c.id) for c in unit))
    grouped = any(case.group for case in cases)
    least_held, least_left = (
        (FEWEST_GROUPS, _FEWEST_SEARCH_GROUPS) if grouped else (FEWEST_CASES, FEWEST_CASES)
    )
    if len(cases) < 2 * FEWEST_CASES or len(units) < least_held + least_left:
        groups = f", in {least_held + least_left} groups," if grouped else ","
        has = counted(len(cases), "case")
        if len(units) < len(cases):
            has += f" in {counted(len(units), 'group' if grouped else 'distinct input')}"
        raise KurabeError(
            f"A search needs at least {2 * FEWEST_CASES} distinct cases{groups} half to search on"
            f" and half to check the result on, and this data has {has}. With 200 or more it"
            " could show a gain of about 15 points."
        )
    taken: list[list[Case]] = []
    search: list[Case] = []
    size = 0
    for unit in units:
        fits = size + len(unit) <= wanted and len(units) - len(taken) > least_left
        if len(taken) < least_held or fits:
            taken.append(unit)
            size += len(unit)
        else:
            search += unit
    # Copies of one input are one piece of evidence, and many would make any gain look certain.
    copies = not grouped and len(taken) < _MOSTLY_DISTINCT * size
    held = [replace(c, group=unit[0].id) if copies else c for unit in taken for c in unit]
    search.sort(key=lambda case: digest(seed, "search", case.id))
    return Split(search, sorted(held, key=lambda case: case.position))


def apart_from(cases: Iterable[Case], others: Iterable[Case]) -> list[Case]:
    """The cases that share neither their input nor their group with any of the others."""
    taken = {key for case in others for key in relation_keys(case)}
    return [case for case in cases if taken.isdisjoint(relation_keys(case))]


def relation_keys(case: Case, episode: bool = False) -> list[Hashable]:
    """Two cases are not independent if they share one of these."""
    inputs = [] if episode else duplicate_keys(case.fields)
    return [*inputs, *([("group", case.group)] if case.group else [])]


def _units(cases: Sequence[Case], episodes: bool) -> list[list[Case]]:
    """The connected components of cases that share a key, by union-find."""
    parents = list(range(len(cases)))

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    first: dict[Hashable, int] = {}
    for index, case in enumerate(cases):
        for key in relation_keys(case, episodes):
            other = root(first.setdefault(key, index))
            parents[root(index)] = other
    units: dict[int, list[Case]] = {}
    for index, case in enumerate(cases):
        units.setdefault(root(index), []).append(case)
    return list(units.values())
