"""The verdict of a search: whether its best candidate is to replace the start."""

from msgspec.structs import replace

from kurabe.analysis.summary import Cost, Recommendation, Summary
from kurabe.core.search import SearchLog

START, BEST = 0, 1
_CHEAPER = 0.95


def conclude_search(summary: Summary, log: SearchLog, *, checked: bool) -> None:
    """Put a search's own recommendation in the summary of its check on held-out cases."""
    if not checked:
        summary.verdict = ["The search has not finished its check on held-out cases."]
        summary.winner = None
        summary.warnings += log.warnings
        summary.search = replace(log, kept=None, instruction=log.instructions[BEST])
        sentence = (
            f"Unchecked: candidate {log.best} is the best so far, but only on the cases that"
            " chose it. It may be no better than the start."
            if log.best
            else "No candidate has beaten the start so far."
        )
        summary.recommendation = Recommendation(BEST if log.best else START, False, sentence)
        return
    advice = summary.recommendation
    within_margin = bool(log.best and advice and advice.decided and advice.arm == BEST)
    kept = within_margin and (summary.winner == BEST or _is_cheaper(summary))
    if not log.best:
        summary.verdict = ["The search found nothing better than the start."]
        sentence = "Keep the start. Both arms are the start, scored on the held-out cases."
    elif kept and summary.winner == BEST:
        sentence = "Use the best found: its gain is shown on cases that the search never saw."
    elif kept:
        sentence = "Use the best found: it costs less, and is shown to be within the margin."
    elif summary.winner == BEST:
        sentence = "Keep the start: it costs less, and is shown to be within the margin."
    else:
        sentence = "Keep the start: the held-out cases do not show a gain."
    decided = kept or summary.winner is not None
    summary.recommendation = Recommendation(int(kept), decided, sentence)
    summary.warnings += log.warnings
    summary.search = replace(log, kept=kept, instruction=log.instructions[kept])


def _is_cheaper(summary: Summary) -> bool:
    start, best = (arm.spend_per_case for arm in summary.arms)
    if start is None or best is None:
        return False
    known = (pair for pair in zip(_costs(start), _costs(best), strict=True) if pair[0] and pair[1])
    before, after = next(known, (1.0, 1.0))
    return after < _CHEAPER * before


def _costs(cost: Cost) -> tuple[float, float, float]:
    """Dollars, tokens and calls; 0 where one is not known."""
    return cost.dollars or 0, (cost.input_tokens or 0) + (cost.output_tokens or 0), cost.calls
