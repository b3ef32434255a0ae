import asyncio
import json
from pathlib import Path

import pytest
from support import tiny_models as tiny

from kurabe.core.errors import KurabeError
from kurabe.core.request import Message, Request
from kurabe.models.base import CallError, ModelSettings
from kurabe.models.local.model import VllmModel

HELLO = (Message("user", "Hello"),)


@pytest.fixture
async def model(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(tiny.__file__).parent / "fake_vllm")
    (tiny.without_weights(tmp_path) / "model.safetensors").touch()
    options = {"tensor_parallel_size": "2", "dtype": "bfloat16", "enable_prefix_caching": False}
    model = VllmModel(f"vllm:{tmp_path}", ModelSettings(context_size=512, options=options))
    yield model
    await model.close()


def calls(folder):
    return [json.loads(line) for line in (folder / "calls.jsonl").read_text().splitlines()]


async def test_options_and_requests_reach_vllm(model, tmp_path, capfd):
    sampled, cut, stopped = await asyncio.gather(
        model.complete(Request(HELLO, temperature=0.6, seed=7, schema={"type": "string"})),
        model.complete(Request(HELLO, max_tokens=2, pattern="o.*")),
        model.complete(Request(HELLO, stop=(" two",))),
    )
    assert [(reply.text, reply.finish) for reply in (sampled, cut, stopped)] == [
        ("one two three", "stop"),
        ("one", "length"),
        ("one", "stop"),
    ]
    assert sampled.usage.cache_read == 16
    started, first, second, third = calls(tmp_path)
    assert started | {
        "tensor_parallel_size": 2,
        "distributed_executor_backend": "mp",
        "dtype": "bfloat16",
        "enable_prefix_caching": False,
        "max_model_len": 512,
        "trust_remote_code": False,
        "language_model_only": True,
        "no_stats": "1",
    } == started  # fmt: skip
    assert (first["temperature"], first["seed"]) == (0.6, 7)
    assert first["max_tokens"] == 512 - sampled.usage.input
    assert first["structured_outputs"]["json"] == '{"type":"string"}'
    assert (second["temperature"], second["structured_outputs"]["regex"]) == (0, "o.*")
    assert third["stop"] == [" two"]
    assert model.identity.startswith(f"vllm:{tmp_path} on vllm, dtype bfloat16, files ")
    assert capfd.readouterr().out == ""


async def test_candidates_share_requests_for_their_common_beginnings(model, tmp_path):
    labels = ("xy", "xz", "q")
    reply = await model.complete(Request(HELLO, candidates=labels))
    expected = [
        -sum(t + reply.usage.input + i for i, t in enumerate(tiny.tokenizer().encode(label).ids))
        for label in labels
    ]
    assert [100 * value for value in reply.logprobs] == pytest.approx(expected)
    assert len(calls(tmp_path)[1:]) == 2


async def test_a_refused_request_fails_alone(model):
    with pytest.raises(CallError, match="vLLM refused"):
        await model.complete(Request(HELLO, pattern="("))
    assert (await model.complete(Request(HELLO))).text == "one two three"


async def test_a_window_that_memory_shrank_gives_errors_and_no_cut_replies(model, tmp_path):
    fitted = VllmModel(f"vllm:{tmp_path}", ModelSettings())
    try:
        room = 100 - (await fitted.complete(Request(HELLO))).usage.input
        for extra, cause in ((room - 2, "a window of only 100"), (room + 5, "vLLM refused")):
            with pytest.raises(CallError, match=cause):
                await fitted.complete(Request((Message("user", "Hello" + "\x01" * extra),)))
    finally:
        await fitted.close()


def test_without_vllm_the_install_command_is_given(monkeypatch):
    monkeypatch.setattr("kurabe.models.local.model.find_spec", lambda name: None)
    with pytest.raises(KurabeError, match=r"pip install '\.\[vllm\]'"):
        VllmModel("vllm:a/b", ModelSettings())
