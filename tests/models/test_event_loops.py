"""One model object serves run after run, though each may have an event loop of its own."""

import asyncio
import gc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import tiny_models as tiny
from support.remote import asking, build
from support.server import ScriptedServer, Slow

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")


@pytest.fixture(params=["openai", "vllm"])
def model(request, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(tiny.__file__).parent / "fake_vllm")
    (tiny.without_weights(tmp_path) / "model.safetensors").touch()
    with ScriptedServer(Slow(0.01, "one two three")) as server:
        remote = request.param == "openai"
        model = build("openai:m", server.url) if remote else build(f"vllm:{tmp_path}")
        yield model
        asyncio.run(model.close())
    gc.collect()


async def ask(model):
    calls = asyncio.gather(*(model.complete(asking(max_tokens=50)) for _ in range(3)))
    assert [reply.text for reply in await asyncio.wait_for(calls, 60)] == ["one two three"] * 3


def test_each_step_may_be_on_a_new_loop(model):
    for _ in range(2):
        asyncio.run(model.open())
        asyncio.run(ask(model))
        asyncio.run(ask(model))
        asyncio.run(model.close())


def test_two_loops_may_call_at_once(model):
    asyncio.run(model.open())
    with ThreadPoolExecutor() as threads:
        list(threads.map(asyncio.run, [ask(model), ask(model)]))
