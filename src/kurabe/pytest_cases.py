"""Making each case of an eval set a pytest test."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import pytest

from kurabe.analysis.gate import GateResult
from kurabe.analysis.results import Results
from kurabe.api.workflow import case_ids, run_gated
from kurabe.core.errors import KurabeError
from kurabe.core.text import inert
from kurabe.evalsets.gate import load_results
from kurabe.report.diff_text import gate_sentence, result_text


def case_tests(source: Any, /, **options: Any) -> Callable[[str], None]:
    """A test for each case. Assign it to a name that starts with `test_`.

    It takes what `kurabe.run` takes. Collecting calls no model; the first test runs all the cases.
    With a `baseline` or a `min_score`, the tests pass exactly when `kurabe run` would exit 0: a
    failing case that the gate allows is an expected failure.

    Example:
        test_case = case_tests("cases.yaml", model=answer, baseline="baseline.jsonl")
    """
    source = list(source) if isinstance(source, Iterator) else source  # It is read twice.
    try:
        ids = case_ids(source, options)
    except KurabeError as error:
        raise pytest.Collector.CollectError(inert(str(error))) from None

    @cache
    def outcomes() -> dict[str, tuple[Callable[[str], Any], str]]:
        try:
            result = run_gated(source, options)
            results = load_results(result.id, result.store)
        except KurabeError as error:
            return dict.fromkeys(ids, (_fail, str(error)))
        gap = "" if result.complete else results.gap or "The run is incomplete."
        return _outcomes(ids, results, result.gate, gap)

    @pytest.mark.parametrize("case", ids)
    def test_case(case: str) -> None:
        if outcome := outcomes().get(case):
            end_test, message = outcome
            end_test(inert(message))

    return test_case


def _outcomes(
    ids: list[str], results: Results, gate: GateResult | None, gap: str
) -> dict[str, tuple[Callable[[str], Any], str]]:
    """For each case that does not simply pass: how to end its test, and the message."""
    failures = {id_: text for id_ in ids if (text := "\n".join(_failures(results, id_)))}
    problem = gate_sentence(gate) if gate and not gate.passed else gap
    blamed, missing = set(failures), set(ids) - results.ids
    if gate and (gate.diff or gate.has_limit):
        blamed = {*gate.failed_cases, *results.errors}
    if problem:  # Some test must fail, even if no case is the cause.
        blamed = (blamed | missing if results.gap else blamed) or set(failures or ids)
    return {
        **dict.fromkeys(missing, (pytest.skip, "the run ended before this case")),
        **{id_: (pytest.xfail, f"the gate allows it: {text}") for id_, text in failures.items()},
        **{id_: (_fail, f"{failures.get(id_, '')}\n{problem}".strip()) for id_ in blamed},
    }


def _failures(results: Results, case: str) -> Iterator[str]:
    for arm in results.arms:
        if (found := arm.cases.get(case)) and not found.passed:
            reasons = "; ".join(found.failures) or "its score is not full"
            yield f"{case} {result_text(found)}: {reasons}\n  {arm.name} replied: {found.output}"


def _fail(message: str) -> None:
    pytest.fail(message, pytrace=False)
