"""The page that compares two runs."""

from collections.abc import Sequence

from kurabe.evalsets.gate import Gate, check, load_results
from kurabe.report.html.diff_page import diff_page
from kurabe.store.store import Store


def comparison_page(
    store: Store,
    old: str,
    new: str,
    arms: Sequence[str] = (),
    *,
    start: int = 0,
    address: str | None = None,
) -> str:
    """The page of changes from `old` to `new`, which are anything that `kurabe diff` takes."""
    result = check(load_results(old, store), load_results(new, store), Gate(gate="none"), arms)
    assert result.diff is not None
    return diff_page(result.diff, store.folder, result.gaps, start=start, address=address)
