"""How reports show a task's answers."""

from msgspec import Struct


class Display(Struct, frozen=True):
    """A task's choices for the grid of cases."""

    exact: bool = False
    """Its answers are short and canonical, so that arms either agree or do not."""
    grade: str | None = None
    """What to call the score that a cell shows in place of an answer."""
