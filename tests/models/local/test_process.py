"""The engine as a run uses it: in a child process, from files in the Hub's cache layout."""

import asyncio
import os
import subprocess
import sys

import psutil
import pytest
from support import tiny_models as tiny

from kurabe.core.errors import KurabeError
from kurabe.core.request import Message, Request
from kurabe.models.base import ModelSettings, SourceError, TransientError
from kurabe.models.local.model import hf_model
from kurabe.models.local.worker import EngineProcess, Load

HELLO = (Message("user", "Hello"),)
ENDLESS = Request(HELLO, pattern="x{900}")
COMMIT = "0123456789" * 4
SCRIPT = """
import asyncio, sys
from kurabe.core.request import Message, Request
from kurabe.models.local.model import ModelSettings, hf_model

async def main():
    model = hf_model("hf:me/tiny", "me/tiny", ModelSettings(engine=sys.argv[1]))
    reply = await model.complete(Request((Message("user", "Hello"),), max_tokens=3))
    print(model.identity, reply.usage.output, flush=True)
    sys.stdin.read()

asyncio.run(main())
"""
SOCKET_GUARD = """
import os, sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        os.write(2, f"NETWORK {arguments}".encode())
        os._exit(9)

sys.addaudithook(refuse)
os.write(2, b"guarded\\n")
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    repository = tmp_path_factory.mktemp("hub") / "models--me--tiny"
    tiny.with_weights(repository / "snapshots" / COMMIT)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(COMMIT)
    return repository / "snapshots" / COMMIT


@pytest.fixture
async def model(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("KURABE_CACHE", str(tmp_path / "cache"))
    model = hf_model("hf:tiny", str(folder), ModelSettings(engine="openvino"))
    yield model
    await model.close()


def engines(parent=None):
    children = psutil.Process(parent).children()
    return [child for child in children if "kurabe.models.local.worker" in str(child.cmdline())]


@pytest.mark.parametrize(
    "engine", ["openvino", pytest.param("transformers", marks=pytest.mark.slow)]
)
def test_a_downloaded_model_opens_no_connection_and_dies_with_its_parent(folder, tmp_path, engine):
    (tmp_path / "sitecustomize.py").write_text(SOCKET_GUARD)
    path = os.pathsep.join([str(tmp_path), *sys.path])
    places = {"PYTHONPATH": path, "KURABE_CACHE": tmp_path, "HF_HUB_CACHE": folder.parents[2]}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-c", SCRIPT, engine]
    with subprocess.Popen(command, env=os.environ | places, text=True, **pipes) as run:
        printed = run.stdout.readline()
        connections = [child.net_connections("inet") for child in engines(run.pid)]
        run.kill()
        _, errors = run.communicate(timeout=30)  # The engine holds stderr open while it lives.
    assert printed.startswith(f"hf:me/tiny on {engine}, ") and printed.endswith("0123456 3\n")
    assert errors.count("guarded") == 2 and "NETWORK" not in errors
    assert connections == [[]]


async def test_two_conversions_at_once_leave_one_whole_model(model, folder, tmp_path, capfd):
    other = hf_model("hf:tiny", str(folder), ModelSettings(engine="openvino"))
    request = Request(HELLO, max_tokens=5)
    first, second = await asyncio.gather(model.complete(request), other.complete(request))
    await other.close()
    assert first.text == second.text
    assert len([path for path in (tmp_path / "cache/models").iterdir() if path.is_dir()]) == 1
    printed = capfd.readouterr()
    assert printed.out == "" and "Converting hf:tiny" in printed.err


async def test_cancelling_closing_reopening_and_a_crash(model):
    await model.open()
    cancelled = asyncio.ensure_future(model.complete(ENDLESS))
    await asyncio.sleep(0)
    cancelled.cancel()
    assert (await model.complete(Request(HELLO, pattern="ok"))).text == "ok"
    await model.close()
    assert engines() == []

    await model.open()
    [engine] = engines()
    engine.suspend()
    doomed = asyncio.ensure_future(model.complete(ENDLESS))
    await asyncio.sleep(0)
    engine.kill()
    with pytest.raises(SourceError, match="was killed"):
        await doomed


async def test_a_timeout_is_kept(model):
    model.settings = ModelSettings(timeout=0.01)
    await model.open()
    engines()[0].suspend()
    with pytest.raises(TransientError, match="no reply in"):
        await model.complete(ENDLESS)


async def test_interrupting_the_load_leaves_no_process(model):
    opening = asyncio.ensure_future(model.open())
    while not engines():
        await asyncio.sleep(0.01)
    opening.cancel()
    await asyncio.wait([opening])
    assert engines() == []


async def test_a_cache_that_cannot_be_written_is_a_clear_error(model, tmp_path):
    (tmp_path / "cache").write_text("a file in the way")
    with pytest.raises(KurabeError, match="KURABE_CACHE chooses another"):
        await model.open()


async def test_an_engines_log_is_printed_by_the_parent(tmp_path, monkeypatch, capsys):
    (tmp_path / "talking.py").write_text(
        "import logging\n"
        "def load(load):\n"
        "    logging.getLogger('kurabe.engine').info('  3 of 9 weights')\n"
        "    raise MemoryError\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(SourceError, match="the engine failed: MemoryError"):
        await EngineProcess.start("hf:tiny", Load("talking", "", {}, "", [], 0, {}))
    assert capsys.readouterr().err == "  3 of 9 weights\n"
