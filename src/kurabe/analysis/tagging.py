"""The former home of `TagDisplay.sections`."""

from collections.abc import Iterable
from typing import Any

from kurabe.core.record import Record
from kurabe.core.run import RunInfo
from kurabe.tasks.registry import display_of


def tagging_section(info: RunInfo, records: Iterable[Record]) -> Any:
    return display_of(info.task).sections(info, records)["tagging"]
