"""Getting JSON from the web service behind a tool. `Context.use_tool` does the retrying."""

from typing import Any

import aiohttp
from yarl import URL

from kurabe.core.errors import KurabeError
from kurabe.core.secrets import scrub
from kurabe.core.text import shorten
from kurabe.core.version import VERSION
from kurabe.environments.base import PerLoopSemaphore
from kurabe.models.base import CallError, TransientError
from kurabe.models.remote.endpoint import Endpoint
from kurabe.models.remote.faults import find_fault, retry_after
from kurabe.models.remote.transport import Transport

_TIMEOUT = 30.0


class Service:
    """One address. Its errors never quote a key."""

    def __init__(self, name: str, address: str, *, at_once: int, contact: str = "") -> None:
        if not address.lower().startswith(("http://", "https://")):
            raise KurabeError(f"{name}: its address must begin with http:// or https://.")
        endpoint, self.url = Endpoint(address), URL(address)
        self.name = f"{name} at {endpoint.host}"
        about = f" ({contact})" if contact else ""
        headers = {"User-Agent": f"kurabe/{VERSION}{about} aiohttp/{aiohttp.__version__}"}
        route = "/" if self.url.path.endswith("/") else ""  # An endpoint drops a final slash.
        self._transport = Transport([endpoint], route, headers, None, _TIMEOUT)
        self._slots = PerLoopSemaphore(at_once)

    async def get(self, query: dict[str, str]) -> dict[str, Any]:
        """Send one request. Raises `TransientError` if another try could work."""
        try:
            async with self._slots.current():
                response = await self._transport.get(query)
        except TransientError as error:
            # Not `unreachable`, which stops a run: an arm without this tool can still finish.
            raise TransientError(str(error).replace(" (see --timeout)", "")) from None
        status, data = response.status, response.data
        try:
            self.check(status, data if isinstance(data, dict) else {})
            if status != 200:
                kind = TransientError if status in (408, 429) or status >= 500 else CallError
                raise kind(self.failure(f"HTTP {status}"))
            if not isinstance(data, dict):
                raise TransientError(self.failure("its reply is not a JSON object"))
        except TransientError as error:
            fault = find_fault(response)
            error.retry_after = retry_after(fault) if fault else None
            raise
        return data

    def check(self, status: int, data: dict[str, Any]) -> None:
        """Raise for a failure that this service reports in a way of its own."""

    def failure(self, cause: object) -> str:
        """An error message that names the service."""
        return f"{self.name}: {shorten(scrub(str(cause)), 200).rstrip('.')}."

    async def close(self) -> None:
        await self._transport.close()
