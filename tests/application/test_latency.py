"""Latency, what each row took, and the gates on them. Times are the model's own word here."""

import numpy as np
import pytest
from support.cli import kurabe, read_jsonl, write_jsonl

import kurabe as library
from kurabe.core.request import Completion, Usage
from kurabe.models.base import Model, ModelSettings

CASES = [{"id": n, "question": f"q{n}", "must_include": ["yes"]} for n in range(1, 21)]


class Timed(Model):
    identity = "timed"
    calls = 0

    async def complete(self, request):
        self.calls += 1
        seconds = float(request.messages[-1].content.rpartition("q")[2])
        return Completion("yes", usage=Usage(100, 10), seconds=seconds)


def test_stored_replies_keep_their_time_and_fail_the_same_gate(here):
    model = Timed("timed", ModelSettings())
    first = library.run(CASES, model=model, price="10,100", out="rows.jsonl")
    wanted = np.percentile(range(1, 21), (50, 95))
    took = first.summary.arms[0].latency
    assert [took.p50, took.p95] == pytest.approx(wanted)
    row = read_jsonl("rows.jsonl")[2]
    assert (row["input"], row["seconds"], row["input_tokens"]) == ({"question": "q3"}, 3, 100)
    assert (row["output_tokens"], row["dollars"]) == (10, pytest.approx(0.002))
    codes = [library.run(CASES, model=model, max_p95=most).gate.exit_code for most in (19, 19.1)]
    assert (codes, model.calls) == ([1, 0], 20)


def test_replies_with_no_time_pass_no_limit_on_it(here):
    write_jsonl("cases.jsonl", [case | {"output": "yes"} for case in CASES])
    ran = kurabe(
        "score", "cases.jsonl", "--input", "question", "--pred", "cases.jsonl", "--max-p95", 9
    )
    assert ran.code == 3 and "no time" in " ".join(ran.out.split())


@pytest.mark.parametrize(("least", "code"), [(2, 0), (3, 1)])
def test_each_case_must_pass_k_of_its_repeats(here, least, code):
    seen = []

    def app(question):
        seen.append(question)
        return "no" if question == "q7" and seen.count("q7") == 2 else "yes"

    result = library.run(CASES, model=app, repeats=3, min_passes=least, concurrency=1)
    assert result.gate.exit_code == code and result.gate.failed_cases == ["7"] * code


def test_more_passes_than_repeats_are_refused(here):
    with pytest.raises(library.KurabeError, match="--repeats"):
        library.run(CASES, model=lambda question: "yes", repeats=2, min_passes=3)
