"""An exact few-shot prompt in one turn has its examples computed once by the embedded engine."""

from unittest.mock import Mock

import pytest
from msgspec.structs import replace
from support import tiny_models as tiny

import kurabe
from kurabe.config.prompts import build_renderer
from kurabe.core.case import Case
from kurabe.models.local import embedded
from kurabe.tasks.classify import Classify

FEW = "{% for e in examples %}{{ e.text }} -> {{ e.answer }}\n{% endfor %}{{ text }} ->"


def request_for(text):
    pool = [Case(str(n), {"text": f"example number {n}"}, "ab"[n % 2]) for n in range(12)]
    renderer = build_renderer(Classify(labels=("a", "b")), kurabe.Prompt(FEW, name="p"), pool)
    return renderer.messages({"text": text}, {}, kurabe.Style(), pool).request


def test_the_request_says_where_the_examples_end():
    request = request_for("new")
    assert request.messages[request.shared].content[request.shared_chars :] == "new ->"


@pytest.mark.slow
def test_the_engine_computes_the_examples_once(tmp_path, monkeypatch):
    monkeypatch.setattr(embedded, "_STEP_TOKENS", 32)
    tiny.with_weights(tmp_path)
    engine, prompter = tiny.engine_here(embedded, tmp_path, "openvino", dtype="float32")
    native = engine.pipeline.native = Mock(wraps=engine.pipeline.native)
    requests = [replace(request_for(f"{n} is new"), max_tokens=2) for n in range(8)]
    jobs = [prompter.job(n, request)[0] for n, request in enumerate(requests)]
    results = tiny.finish(engine, jobs)
    shared, whole = jobs[0].shared, len(jobs[0].prompt)
    assert shared > 0.8 * whole
    assert sum(result.cached > shared - 32 for result in results) == 7  # It caches whole blocks.
    assert native.step.call_count * 32 < 3 * whole  # With no reuse it would be 8 times.
