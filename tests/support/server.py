"""A scripted model service on 127.0.0.1, for faults and for hosted APIs.

    with ScriptedServer(lambda body: "yes" if "good" in last_prompt(body) else Status(500)) as s:
        run(..., base_url=s.url)
        assert len(s.requests) == 3

The script gets each request's JSON body. It runs on the server's event loop, one call at a time,
so it needs no lock and must not block: to wait, return `Slow` or make it async.
"""

import asyncio
import inspect
import json
import socket
import struct
import threading
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web


@dataclass
class Status:
    """Any HTTP response. A body that is not text or bytes is sent as JSON."""

    code: int
    body: Any = None
    headers: dict = field(default_factory=dict)


@dataclass
class Slow:
    """Another reply, after a wait."""

    seconds: float
    reply: Any


class Reset:
    """Drop the connection without answering."""


class Malformed:
    """HTTP 200 with JSON that breaks off."""


class Hang:
    """Never answer."""


@dataclass
class Received:
    """A request with its envelope."""

    path: str
    headers: Any
    body: Any
    method: str = "POST"


def chat(text, *, finish="stop", usage=(10, 5), logprobs=None, **message):
    """The body of a chat completion. Other keywords, such as `tool_calls`, go in its message."""
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": text, **message},
        "finish_reason": finish,
        "logprobs": logprobs,
    }
    reply = {"id": "scripted", "object": "chat.completion", "choices": [choice]}
    if usage:
        tokens = {"prompt_tokens": usage[0], "completion_tokens": usage[1]}
        reply["usage"] = {**tokens, "total_tokens": sum(usage)}
    return reply


def likely(*positions):
    """A chat completion from each position's {token: logprob}; the likeliest is generated."""
    content = []
    for position in positions:
        top = [{"token": token, "logprob": value} for token, value in position.items()]
        content.append({**max(top, key=lambda entry: entry["logprob"]), "top_logprobs": top})
    return chat("".join(entry["token"] for entry in content), logprobs={"content": content})


def error(status, message, headers=None, **fields):
    """A failure in OpenAI's form. Other keywords, such as `code` or `param`, go in its error."""
    return Status(status, {"error": {"message": message, **fields}}, headers or {})


def last_prompt(body):
    """The text of a request's last message."""
    return body["messages"][-1]["content"] if "messages" in body else body["prompt"]


def closed_port():
    """A port on 127.0.0.1 that nothing listens on just now."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class ScriptedServer:
    """Answers a POST to any path as its script says, from a background thread.

    A script returns reply text, a dict (the whole JSON body), `Status`, `Slow`, `Reset()`,
    `Malformed()` or `Hang()`. Such a value may stand in for a script that always returns it.
    `script` can be replaced while the server runs. A script's exception is raised on exit.
    """

    def __init__(self, script="ok", *, port=0):
        self.script = script
        self.port = port
        self.received = []
        self.in_flight = 0
        self.peak = 0
        self._failures = []

    @property
    def origin(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def url(self):
        """The base URL for `openai:`."""
        return f"{self.origin}/v1"

    @property
    def requests(self):
        """The body of each request so far."""
        return [request.body for request in self.received]

    def __enter__(self):
        listener = socket.create_server(("127.0.0.1", self.port), backlog=2048)
        self.port = listener.getsockname()[1]
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._thread = threading.Thread(
            target=self._loop.run_until_complete, args=(self._serve(listener),), daemon=True
        )
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()
        self._loop.close()
        if self._failures:
            raise self._failures[0]

    async def _serve(self, listener):
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await runner.setup()
        await web.SockSite(runner, listener, backlog=2048).start()
        await self._closing.wait()
        await runner.cleanup()

    async def _handle(self, request):
        body = await request.content.read()
        if request.content_type == "application/json":
            body = json.loads(body)
        self.received.append(Received(request.raw_path, request.headers, body, request.method))
        self.in_flight += 1
        self.peak = max(self.peak, self.in_flight)
        try:
            reply = self.script(body) if callable(self.script) else self.script
            return await _respond(request, await reply if inspect.isawaitable(reply) else reply)
        except Exception as failure:
            self._failures.append(failure)
            return web.Response(status=500, text=f"The script failed: {failure!r}")
        finally:
            self.in_flight -= 1


async def _respond(request, reply):
    match reply:
        case str() if request.path.endswith("/v1/completions"):
            body = chat(reply)
            return web.json_response(body | {"choices": [{"text": reply, "finish_reason": "stop"}]})
        case str():
            return web.json_response(chat(reply))
        case dict():
            return web.json_response(reply)
        case Status(code, str() | bytes() as body, headers):
            return web.Response(status=code, body=body, headers=headers)
        case Status(code, body, headers):
            body = {"error": {"message": f"scripted {code}"}} if body is None else body
            return web.json_response(body, status=code, headers=headers)
        case Slow(seconds, later):
            await asyncio.sleep(seconds)
            return await _respond(request, later)
        case Malformed():
            return web.Response(body=b'{"choices": [{"mess', content_type="application/json")
        case Reset():
            if request.transport:
                connection = request.transport.get_extra_info("socket")
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                request.transport.abort()
            return web.Response()
        case Hang():
            await asyncio.Event().wait()
    raise TypeError(f"A script cannot return {reply!r}.")
