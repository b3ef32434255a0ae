"""The connection to an MCP server, through the official SDK, over stdio or HTTP."""

import asyncio
import logging
import re
import shlex
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import takewhile
from typing import TextIO

import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from kurabe.core.errors import KurabeError
from kurabe.core.secrets import scrub, secret, with_variables
from kurabe.core.text import digest, shorten
from kurabe.core.usercode import describe
from kurabe.core.usermodules import file_hash
from kurabe.environments.base import ToolInputError
from kurabe.environments.tool import Arguments
from kurabe.models.base import CallError

START_SECONDS = 60
MOST_TOOLS = 1_000
_SETTING = re.compile(r"[A-Za-z_]\w*=")
_NAMES_A_KEY = re.compile("key|token|secret|password|authorization|cookie", re.IGNORECASE)
# The SDK logs tracebacks of faults that it also raises, and those are reported here.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class Server:
    """A connection that a run's attempts share. One that is lost is made again for the next."""

    def __init__(self, setting: str) -> None:
        self.name = f"The MCP server {setting!r}"
        try:
            words = shlex.split(
                setting.replace("\\", "\\\\") if sys.platform == "win32" else setting
            )
        except ValueError as error:
            raise KurabeError(f"--tool mcp: cannot read the command: {error}.") from None
        settings = list(takewhile(_SETTING.match, words))
        if not (words := words[len(settings) :]):
            raise KurabeError("--tool mcp: needs a command or a URL, as in mcp:server.py.")
        self._is_url = words[0].startswith(("http://", "https://"))
        self._variables = _pairs(settings, "=")
        self._headers = _pairs(words[1:], ":") if self._is_url else {}
        self._words = [with_variables(word, "--tool mcp:") for word in words]
        self.identity = digest(setting, [file_hash(word) for word in words])
        self._holder: asyncio.Task[None] | None = None
        self._client: asyncio.Future[Client]
        self._lost: asyncio.Event
        self._log: TextIO | None = None

    async def list_tools(self) -> list[types.Tool]:
        try:
            async with self._connect() as client, asyncio.timeout(START_SECONDS):
                page = await client.list_tools()
                tools = list(page.tools)
                while page.next_cursor and page.tools and len(tools) <= MOST_TOOLS:
                    page = await client.list_tools(cursor=page.next_cursor)
                    tools += page.tools
        except Exception as error:
            raise KurabeError(self._failure("did not start", error)) from None
        finally:
            await self.close()
        if len(tools) > MOST_TOOLS:
            raise KurabeError(f"{self.name} has more than {MOST_TOOLS:,} tools.")
        return tools

    async def open(self) -> Client:
        if self._holder and self._lost.is_set():
            await asyncio.wait([self._holder])
        if self._holder is None or self._holder.done():
            self._client, self._lost = asyncio.get_running_loop().create_future(), asyncio.Event()
            self._holder = asyncio.create_task(self._hold())
        return await asyncio.shield(self._client)

    async def call(self, name: str, arguments: Arguments) -> types.CallToolResult:
        """Call a tool once. It may have had its effect, so a lost call is not sent again."""
        client, lost = await self.open(), self._lost
        try:
            return await client.call_tool(name, arguments)
        except Exception as error:
            if isinstance(error, MCPError) and error.code == types.INVALID_PARAMS:
                raise ToolInputError(error.message) from None
            lost.set()
            raise CallError(self._failure(f"failed in {name}", error)) from None

    async def close(self) -> None:
        if holder := self._holder:
            self._holder = None
            self._lost.set()
            if not self._client.done():
                holder.cancel()
            await asyncio.wait([holder])
        if self._log:
            self._log.close()
            self._log = None

    async def _hold(self) -> None:
        """Keep the connection in one task, since the SDK must be entered and left in the same."""
        try:
            async with self._connect() as client:
                self._client.set_result(client)
                await self._lost.wait()
        except Exception as error:
            if not self._client.done():
                self._client.set_exception(CallError(self._failure("did not start", error)))
        finally:
            self._lost.set()

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[Client]:
        async with AsyncExitStack() as stack:
            if self._is_url:
                limits = httpx2.Timeout(START_SECONDS, read=None)  # A call has the tools' limit.
                http = httpx2.AsyncClient(headers=self._headers, timeout=limits)
                await stack.enter_async_context(http)
                transport = streamable_http_client(self._words[0], http_client=http)
            else:
                is_script = self._words[0].endswith(".py")
                command, *rest = [sys.executable] * is_script + self._words
                self._log = self._log or tempfile.TemporaryFile("a+", errors="replace")  # noqa: SIM115
                server = StdioServerParameters(command=command, args=rest, env=self._variables)
                transport = stdio_client(server, errlog=self._log)
            async with asyncio.timeout(START_SECONDS):
                client = await stack.enter_async_context(Client(transport))
            yield client

    def _failure(self, what: str, error: BaseException) -> str:
        """A message with the innermost cause, and the last line of the server's stderr."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        cause = (
            f"no answer in {START_SECONDS} s" if type(error) is TimeoutError else describe(error)
        )
        message = f"{self.name} {what}: {shorten(cause, 300).rstrip('.')}."
        if self._log:
            self._log.seek(0)
            if lines := self._log.read().strip().splitlines():
                message += f" Its last output: {shorten(lines[-1], 300)}"
        return scrub(message)


def _pairs(words: list[str], separator: str) -> dict[str, str]:
    """Variables or headers. A key must come from the environment, since the option is stored."""
    pairs = {}
    for word in words:
        name, found, value = (part.strip() for part in word.partition(separator))
        if not (found and value) and separator == ":":
            raise KurabeError("--tool mcp: quote each header after the URL, as 'NAME: VALUE'.")
        if _NAMES_A_KEY.search(name) and "${" not in value:
            secret(value)
        pairs[name] = with_variables(value, "--tool mcp:")
    return pairs
