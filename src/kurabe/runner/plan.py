"""A run that has been checked and is ready to start: objects only, with no name left to look up."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from kurabe.calls.session import CallSettings
from kurabe.core.run import RunInfo
from kurabe.models.base import Model
from kurabe.runner.arms import Arm, Setup
from kurabe.runner.dataset import Dataset

if TYPE_CHECKING:
    from kurabe.runner.replies import Replies


@dataclass(frozen=True)
class Plan:
    """What will be run: arms to ask, or replies that already exist."""

    info: RunInfo
    """What is stored of it, if it turns out to be a new run."""
    dataset: Dataset
    setup: Setup
    calls: CallSettings
    arms: Sequence[Arm] = ()
    replies: "Sequence[Replies]" = ()
    race: bool = False
    gated: bool = False
    """Something passes or fails by its result."""
    plugins: Sequence[str] = ()
    """The files of the user's plugins."""
    objects: Mapping[str, Any] = field(default_factory=dict)
    """The user's own code that was passed as objects, by what messages call each."""
    unverified: Sequence[Model] = ()
    """Plugins' models whose stored replies are reused, though their code may have changed."""
    variant: Any = None
    """JSON data on whatever else tells it from another run: its checks and its metric."""


def new_id() -> str:
    """An id for a run, or for the scope of some calls."""
    # A letter first, so that neither YAML nor a spreadsheet takes it for a number.
    return f"r{secrets.token_hex(4)}"
