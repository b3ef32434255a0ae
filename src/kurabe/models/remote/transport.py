"""The HTTP client, which balances calls over one or more servers."""

import asyncio
import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from time import monotonic
from typing import IO, Any

import aiohttp
import msgspec
from msgspec import Struct
from yarl import URL

from kurabe.core.version import VERSION
from kurabe.models.base import CallError, SourceError, TransientError
from kurabe.models.remote.endpoint import Endpoint

MOST_BYTES = 16 * 1024 * 1024
_CONNECT_SECONDS = 5.0
_TRANSFER_SECONDS = 3600.0
_LONGEST_COOLDOWN = 30.0
_JSON_BODY = {"Content-Type": "application/json"}
_NOT_TLS = re.compile("wrong version number|record layer failure|packet length too long")
_ESCAPES = re.compile(r"(?i)(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..")
"""An escaped backslash or a surrogate pair, which are kept, or else a lone surrogate."""
_DECODER = json.JSONDecoder(strict=False)


class Response(Struct, frozen=True):
    """What a server answered."""

    endpoint: Endpoint
    status: int
    headers: Mapping[str, str]
    raw: bytearray
    data: Any
    """The body as JSON; None when it is not."""


class _Server(Struct):
    endpoint: Endpoint
    url: URL
    headers: dict[str, str]
    in_flight: int = 0
    failures: int = 0
    """Consecutive failures."""
    cooldown_until: float = 0.0
    last_used: float = 0.0

    def rank(self, now: float) -> tuple[int, int, float]:
        """Lowest is best. After its cooldown, a failing server gets one call at a time."""
        avoided = self.failures > 0 and (self.in_flight > 0 or now < self.cooldown_until)
        return self.failures if avoided else 0, self.in_flight, self.last_used

    def record(self, worked: bool) -> None:
        self.failures = 0 if worked else self.failures + 1
        if not worked:
            cooldown = 0.05 * 2 ** min(self.failures, 10)
            self.cooldown_until = monotonic() + min(cooldown, _LONGEST_COOLDOWN)


class Transport:
    """Sends each call to the least busy server that works."""

    def __init__(
        self,
        endpoints: Sequence[Endpoint],
        route: str,
        headers: dict[str, str],
        key_header: str | None,
        timeout: float,
    ) -> None:
        common = {"User-Agent": f"kurabe/{VERSION}", **headers}
        self._servers = [
            _Server(each, each.url(route), common | each.headers(key_header)) for each in endpoints
        ]
        self._timeout = timeout
        self._sessions: dict[asyncio.AbstractEventLoop, aiohttp.ClientSession] = {}

    async def close(self) -> None:
        """Close this event loop's connections, and those of loops that have ended."""
        for loop in list(self._sessions):
            if loop is asyncio.get_running_loop() or loop.is_closed():
                await self._sessions.pop(loop).close()

    async def post(self, body: dict[str, Any], route: str | None = None) -> Response:
        """Send once, to the usual route unless given another.

        A server that takes no connection has seen nothing, so the next is tried.
        """
        payload = msgspec.json.encode(body)
        untried = self._servers
        while True:
            now = monotonic()
            server = min(untried, key=lambda each: each.rank(now))
            server.in_flight += 1
            server.last_used = now
            url = server.endpoint.url(route) if route else server.url
            try:
                response = await self._exchange(server, url, payload)
            except TransientError as error:
                server.record(worked=False)
                untried = [each for each in untried if each is not server]
                if not (error.unreachable and untried):
                    raise
            else:
                busy = response.status >= 500 or response.status == 429
                server.record(worked=not busy and response.data is not None)
                return response
            finally:
                server.in_flight -= 1

    async def get(self, query: Mapping[str, str]) -> Response:
        """Send one GET to the first server, with `query` added to its address."""
        server = self._servers[0]
        return await self._exchange(server, server.url.update_query(query))

    async def transfer(
        self,
        method: str,
        route: str | URL,
        *,
        query: Mapping[str, str] | None = None,
        data: Any = None,
        into: IO[bytes] | None = None,
    ) -> Response:
        """Send any request to the first server. A success's body may go `into` a file, at any size.

        `data` is JSON, as bytes or a stream of them, or a form.
        """
        server = self._servers[0]
        url = (
            route
            if isinstance(route, URL)
            else server.endpoint.url(route).update_query(query or {})
        )
        large = into is not None or not isinstance(data, bytes | None)
        timeout = max(self._timeout, _TRANSFER_SECONDS if large else 0)
        return await self._exchange(server, url, data, method, into, timeout)

    async def _exchange(
        self,
        server: _Server,
        url: URL,
        payload: Any = None,
        method: str = "",
        into: IO[bytes] | None = None,
        timeout: float = 0.0,
    ) -> Response:
        endpoint, timeout = server.endpoint, timeout or self._timeout
        is_json = not (payload is None or isinstance(payload, aiohttp.MultipartWriter))
        if (loop := asyncio.get_running_loop()) not in self._sessions:
            self._sessions[loop] = _new_session(self._timeout)
        try:
            async with (
                asyncio.timeout(timeout),
                self._sessions[loop].request(
                    method or ("GET" if payload is None else "POST"),
                    url,
                    data=payload,
                    headers=_JSON_BODY | server.headers if is_json else server.headers,
                    proxy=endpoint.proxy,
                    allow_redirects=False,
                ) as reply,
            ):
                received = bytearray()
                while chunk := await reply.content.readany():
                    if into is not None and reply.status == 200:
                        into.write(chunk)
                        continue
                    received += chunk
                    if len(received) > MOST_BYTES:
                        raise CallError(
                            f"{endpoint} sent a reply of more than {MOST_BYTES >> 20} MiB."
                        )
        except (aiohttp.ClientError, OSError) as error:
            raise _network_error(error, endpoint, timeout) from None
        return Response(endpoint, reply.status, reply.headers, received, decode(received))


def decode(raw: bytes | bytearray) -> Any:
    """JSON, or None. Broken UTF-8 and lone surrogates become U+FFFD.

    msgspec is much faster, but refuses `-Infinity`, which servers written in Python send
    as a log-probability.
    """
    with suppress(ValueError, RecursionError):
        return msgspec.json.decode(raw)
    text = _ESCAPES.sub(lambda found: found[1] or "\ufffd", raw.decode("utf-8-sig", "replace"))
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError):
        return None


def _new_session(timeout: float) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        # The sender bounds concurrency. Idle connections are dropped before the 5 seconds after
        # which uvicorn and llama-server drop them, so that a call never meets a closing one.
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
        timeout=aiohttp.ClientTimeout(sock_connect=min(_CONNECT_SECONDS, timeout * 0.9)),
        cookie_jar=aiohttp.DummyCookieJar(),
    )


def _network_error(error: Exception, endpoint: Endpoint, timeout: float) -> Exception:
    """Built from the error's parts, since its own text can hold the URL with a key in it."""
    where = f"{endpoint} through the proxy {endpoint.proxy.host}" if endpoint.proxy else endpoint
    match error:
        case aiohttp.ClientConnectorCertificateError():
            return SourceError(
                f"The TLS certificate of {where} is not trusted. Check the address; "
                "for a private authority, set SSL_CERT_FILE to its certificate."
            )
        case aiohttp.ClientConnectorSSLError() if _NOT_TLS.search(str(error.os_error)):
            return SourceError(f"{where} does not speak TLS. Should its address begin http://?")
        case aiohttp.ClientHttpProxyError() if error.status < 500:
            return SourceError(
                f"Cannot reach {where}: it answered HTTP {error.status}. "
                "Check HTTPS_PROXY, or add the host to NO_PROXY."
            )
        case aiohttp.ClientConnectorDNSError():
            cause = "no such host"
        case aiohttp.ClientSSLError():
            cause = "TLS failed"
        case aiohttp.ConnectionTimeoutError():
            cause = "no answer"
        case TimeoutError():
            return TransientError(f"{where} did not answer within {timeout:g} s (see --timeout).")
        case OSError(errno=int(number)) if number:
            cause = os.strerror(number).lower()
        case _:
            cause = type(error).__name__
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        return TransientError(f"Cannot connect to {where}: {cause}.", unreachable=True)
    return TransientError(f"The connection to {where} broke: {cause}.")
