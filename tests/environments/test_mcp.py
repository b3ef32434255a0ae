"""The tools of a real MCP server, over stdio and HTTP."""

import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from support.agents import environments, observe
from support.cli import kurabe, write_jsonl

from kurabe.core.case import Case
from kurabe.core.errors import KurabeError
from kurabe.models.base import CallError
from kurabe.reading.steps import Action

pytest.importorskip("mcp")
SERVER = Path(__file__).parent.parent / "support" / "mcp_server.py"


def still_running():
    pids = [int(pid) for pid in Path("pids").read_text().split()]
    assert pids
    return [pid for pid in pids if psutil.pid_exists(pid)]


@pytest.mark.slow
async def test_actions_reach_the_tools_with_typed_arguments(here, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "key-87654321")
    monkeypatch.setenv("OTHER_KEY", "not for the server")
    sources = environments(f"mcp:KEY=${{SHOP_KEY}} {SERVER}")
    seen = await observe(
        sources,
        "refund[007]",
        'refund[{"order_id": 12, "amount": "2.5"}]',
        "stock_total[[1, 2, 3]]",
        "refund[0]",
        "stock_total[many]",
        "variable[KEY]",
        "variable[OTHER_KEY]",
    )
    assert seen[:3] == ["refunded '007' 0", "refunded '12' 2.5", "6"]
    assert seen[3].startswith("Error:") and seen[4].startswith("Error:")
    assert seen[5:] == ["key-87654321", "unset"]
    assert not still_running()


@pytest.mark.slow
async def test_a_server_that_dies_is_an_error_and_is_started_again(here):
    sources = environments(f"mcp:{SERVER}")
    tools = sources.open(Case("1", {}))
    try:
        await tools.begin()
        with pytest.raises(CallError, match=r"failed in crash.*out of memory"):
            await tools.step(Action.of("crash", ""))
        assert (await tools.step(Action.of("refund", "1"))).observation == "refunded '1' 0"
    finally:
        await sources.close()
    assert not still_running()


@pytest.mark.slow
def test_an_agent_uses_a_server_over_http_and_its_token_is_not_stored(here, monkeypatch):
    monkeypatch.setenv("TOKEN", "tok-12345678")
    write_jsonl("q.jsonl", [{"question": f"Sum {n} and 1?", "answer": n + 1} for n in range(3)])
    Path("model.py").write_text(
        "import re\n"
        "def ask(messages):\n"
        "    text = messages[-1]['content']\n"
        "    if text.startswith('Observation'):\n"
        "        return f'Action: finish[{text.split()[1]}]'\n"
        "    return 'Action: stock_total[[%s, 1]]' % re.findall(r'Sum (\\d+)', text)[-1]\n"
    )
    with socket.create_server(("127.0.0.1", 0)) as listening:
        url = f"http://127.0.0.1:{listening.getsockname()[1]}/mcp"
        command = [sys.executable, SERVER, str(listening.fileno())]
        with subprocess.Popen(command, pass_fds=[listening.fileno()]) as server:
            try:
                run = ("run", "q.jsonl", "-m", "python:model.py:ask", "-s", "react", "--json")
                ran = kurabe(*run, "--tool", f"mcp:{url} 'Authorization: Bearer ${{TOKEN}}'")
                refused = kurabe(*run, "--tool", f"mcp:{url}")
            finally:
                server.terminate()
    assert ran.json["arms"][0]["metrics"]["accuracy"]["value"] == 1, ran.err
    assert not any(b"tok-12345678" in file.read_bytes() for file in Path(".kurabe").iterdir())
    assert refused.code == 2 and "did not start" in refused.err


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("", "needs a command or a URL"),
        ("no-such-program", "'no-such-program' did not start: FileNotFoundError"),
        ("'unclosed", "cannot read the command"),
        ("KEY=${NOT_SET_ANYWHERE} server", "NOT_SET_ANYWHERE, which is not set"),
        ("http://127.0.0.1:9/mcp Authorization: x", "quote each header"),
        ("broken.py", "did not start.*Its last output: ZeroDivisionError"),
    ],
)
def test_a_server_that_cannot_start_is_named_with_the_cause(here, setting, message):
    Path("broken.py").write_text("1 / 0")
    with pytest.raises(KurabeError, match=message):
        environments(f"mcp:{setting}")


def test_an_experiments_server_is_found_beside_the_file(here):
    Path("app").mkdir()
    Path("app/broken.py").write_text("raise SystemExit('found me')")
    write_jsonl("app/q.jsonl", [{"question": "Why?", "answer": "So"}])
    Path("app/e.yaml").write_text(
        "data: q.jsonl\nmodels: [human]\nstrategies: [react]\ntools: ['mcp:broken.py --x']\n"
    )
    assert "found me" in kurabe("run", "app/e.yaml", "--dry-run").err
