"""A real Dask scheduler and workers, on 127.0.0.1."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.cli import erratic, kurabe, results_in, reviews, start
from support.server import ScriptedServer, closed_port

pytestmark = pytest.mark.slow
distributed = pytest.importorskip("distributed")

PLUGIN = """
import asyncio, os, zlib
import kurabe

class Counted(kurabe.Model):
    source = "counted"

    async def open(self):
        with open("opened", "a") as log:
            print(os.getpid(), file=log)

    async def complete(self, request):
        with open("calls", "a") as log:
            print(os.getpid(), file=log)
        await asyncio.sleep(0.05)
        said = zlib.crc32(repr((request.messages, request.seed)).encode()) % 2
        return kurabe.Completion(["negative", "positive"][said])
"""
COUNTED = ("run", "cases.jsonl", "--plugin", "counted.py", "-m", "counted:x")
ARMS = ("-s", "zero", "-s", "vote(cot, n=3)")


@pytest.fixture
def cluster(here):
    """The scheduler's address, and the processes: the scheduler, then two workers."""
    reviews("cases.jsonl", 100)
    Path("counted.py").write_text(PLUGIN)
    address = f"tcp://127.0.0.1:{closed_port()}"
    common = ("--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--host", "127.0.0.1")
    scheduler = ("scheduler", "--port", address.rpartition(":")[2], *common)
    worker = ("worker", address, "--nthreads", "1", "--no-nanny", *common)
    with ExitStack() as stack:
        processes = []
        for arguments in (scheduler, worker, worker):
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *arguments], stderr=subprocess.DEVNULL, cwd="/"
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            processes.append(process)
        with distributed.Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        yield address, processes


def logged(name):
    return [int(pid) for pid in Path(name).read_text().split()] if Path(name).exists() else []


def local_rows(*command):
    kurabe(*command, "--store", "local", "--concurrency", 64, "--out", "local.jsonl")
    for name in ("opened", "calls"):
        Path(name).unlink(missing_ok=True)
    return results_in("local.jsonl")


def wait_for_calls(count):
    for _ in range(6000):
        if len(logged("calls")) >= count:
            return
        time.sleep(0.01)
    pytest.fail("the workers made no progress")


def test_two_workers_load_once_and_give_a_local_runs_records(cluster):
    address, (_, *workers) = cluster
    expected = local_rows(*COUNTED, *ARMS)
    assert kurabe(*COUNTED, *ARMS, "--cluster", address, "--out", "r.jsonl").code == 0
    assert results_in("r.jsonl") == expected
    assert sorted(logged("opened")) == sorted(worker.pid for worker in workers)
    assert len(logged("calls")) == 400
    assert min(logged("calls").count(worker.pid) for worker in workers) > 100


def test_a_killed_workers_calls_run_elsewhere(cluster):
    address, (_, *workers) = cluster
    expected = local_rows(*COUNTED, *ARMS)
    process = start(*COUNTED, *ARMS, "--cluster", address, "--out", "r.jsonl", "--json")
    wait_for_calls(100)
    os.kill(workers[0].pid, signal.SIGKILL)
    out, err = process.communicate(timeout=120)
    assert process.returncode == 0, err
    assert results_in("r.jsonl") == expected
    assert json.loads(out)["spent"]["calls"] == 400
    assert logged("calls").count(workers[1].pid) > 200


def test_budgets_races_and_resume_hold(cluster):
    with ScriptedServer(erratic) as server:
        command = ("run", "cases.jsonl", "-m", f"openai:x@{server.url}", *ARMS, "--race")
        expected = local_rows(*command)
        server.received.clear()
        assert kurabe(*command, "--cluster", cluster[0], "--max-calls", 30).code == 3
        assert len(server.requests) == 30
        assert kurabe(*command, "--cluster", cluster[0], "--out", "r.jsonl").code == 0
    assert results_in("r.jsonl") == expected


def test_a_lost_scheduler_stops_the_run_with_one_message(cluster):
    address, (scheduler, *_) = cluster
    process = start(*COUNTED, *ARMS, "--cluster", address)
    wait_for_calls(100)
    scheduler.kill()
    out, err = process.communicate(timeout=120)
    assert process.returncode == 3
    assert "Cannot reach the Dask scheduler" in " ".join(out.split())
    assert "Traceback" not in err
    assert kurabe(*COUNTED, *ARMS, "--cluster", address).code == 2
