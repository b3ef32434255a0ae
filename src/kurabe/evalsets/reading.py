"""The cases of an eval set, as a run would read them."""

from collections import Counter
from pathlib import Path

from kurabe.core.case import Case
from kurabe.data.reader import SourceReader
from kurabe.data.source import Columns, Source
from kurabe.data.yamlfile import load_yaml
from kurabe.evalsets.casefile import not_a_list
from kurabe.tasks.checks import Checks

TASK = Checks(has_judge=True)
"""Upkeep calls no model, so a rubric needs no judge here."""


def read_cases(path: Path) -> tuple[list[Case], Counter[str]]:
    """The cases that count, unprepared, and how many are retired or drafts."""
    if path.suffix.lower() in (".yaml", ".yml") and isinstance(load_yaml(path), dict):
        raise not_a_list(path)
    reader = SourceReader(Source(str(path)), Columns(checks=True), labelled=True, needs_input=True)
    return [case for case, _ in reader.cases(0)], reader.left_out
