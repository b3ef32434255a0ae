"""A chat completions server on 127.0.0.1 that gives every request the same reply."""

import asyncio
import json
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection

REPLY = '{"label": "positive", "confidence": 0.9, "reason": "The reviewer enjoyed the film."}'
_MESSAGE = {"role": "assistant", "content": REPLY}
COMPLETION = {
    "id": "loopback",
    "object": "chat.completion",
    "created": 0,
    "model": "loopback",
    "choices": [{"index": 0, "message": _MESSAGE, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 350, "completion_tokens": 24, "total_tokens": 374},
}


@dataclass
class Traffic:
    """The requests answered, and the times of the first to arrive and the last reply."""

    requests: int = 0
    first: float = 0.0
    last: float = 0.0


@dataclass(frozen=True)
class Server:
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/v1"

    def expect(self, requests: int) -> Traffic:
        """The traffic since the last call. A client that did other work ends the benchmark."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request("POST", "/traffic")
        traffic = Traffic(**json.load(connection.getresponse()))
        connection.close()
        if traffic.requests != requests:
            sys.exit(f"The server got {traffic.requests:,} requests, not {requests:,}.")
        return traffic


@contextmanager
def loopback(latency: float = 0.0) -> Iterator[Server]:
    """Serve from a process of its own, so that none of its work counts as the client's."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        command = [sys.executable, __file__, str(listener.fileno()), str(latency)]
        process = subprocess.Popen(command, pass_fds=[listener.fileno()])
        server = Server(listener.getsockname()[1])
    try:
        server.expect(0)
        yield server
    finally:
        process.terminate()
        process.wait()


def _serve(listener: socket.socket, latency: float) -> None:
    from aiohttp import web

    body, traffic = json.dumps(COMPLETION).encode(), Traffic()

    async def complete(request: web.Request) -> web.Response:
        traffic.first = traffic.first or time.monotonic()
        await request.read()
        if latency:
            await asyncio.sleep(latency)
        traffic.requests += 1
        traffic.last = time.monotonic()
        return web.Response(body=body, content_type="application/json")

    async def report(_: web.Request) -> web.Response:
        nonlocal traffic
        seen, traffic = traffic, Traffic()
        return web.json_response(vars(seen))

    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", complete), web.post("/traffic", report)])
    web.run_app(app, sock=listener, backlog=1024, print=None, access_log=None)


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])), float(sys.argv[2]))
