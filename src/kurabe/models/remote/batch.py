"""The batch APIs of OpenAI and Anthropic: their routes, and the forms of their lines."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import IO, Any, ClassVar, Literal, TypeVar

import aiohttp
import msgspec
from msgspec import Struct
from yarl import URL

from kurabe.core.request import Request
from kurabe.core.secrets import scrub
from kurabe.core.text import as_text, inert, shorten
from kurabe.models.base import Model, SourceError, TransientError
from kurabe.models.remote.faults import classify, find_fault
from kurabe.models.remote.model import RemoteModel
from kurabe.models.remote.transport import Response, decode

T = TypeVar("T")
Result = Response | Literal["expired", "cancelled"]
_PAGE = 100
_OPENING = b'{"requests":['
_MOST_PAGES = 100
_KEPT_SECONDS = 29 * 86_400
_ID = re.compile(r"[\w.:=-]{1,512}", re.ASCII)
_ANTHROPIC_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "overloaded_error": 529,
}


class NotFound(SourceError):
    """The server has no such batch, or no batch API at all."""


class Status(Struct, frozen=True):
    """How far a batch has got."""

    ended: bool
    progress: str = ""
    cancelled: bool = False
    failure: str = ""
    """Why the service refused it whole."""
    files: tuple[str | URL, ...] = ()
    """Where its results are."""


class _Streamed(aiohttp.AsyncIterablePayload):
    """A body that is read from a file piece by piece, with its length stated as servers prefer."""

    def __init__(self, pieces: AsyncIterator[bytes], file: IO[bytes], more: int = 0) -> None:
        super().__init__(pieces)
        self._size = file.seek(0, os.SEEK_END) + more


class _Listed(Struct):
    id: str
    metadata: dict[str, Any] | None = None
    request_counts: dict[str, int] | None = None


class _Page(Struct):
    data: list[_Listed]
    has_more: bool = False


class BatchService(ABC):
    """One model's batches. Each method makes one attempt, and raises as a `Model` does."""

    route: ClassVar[str]
    after: ClassVar[str]
    """The parameter that asks for the next page of the list."""
    most_calls: ClassVar[int]
    most_bytes: ClassVar[int]
    names_batches: ClassVar[bool]
    """A batch can carry our name for it, so that `find` is never wrong."""

    def __init__(self, model: RemoteModel) -> None:
        self.model = model

    @abstractmethod
    def line(self, key: str, request: Request) -> tuple[str, bytes]:
        """A call's route, which all of one batch must share, and its JSON."""

    @abstractmethod
    async def prepare(
        self, route: str, name: str, lines: IO[bytes]
    ) -> Callable[[], Awaitable[str]]:
        """Do all that costs nothing, and return what creates the batch and gives its id."""

    @abstractmethod
    async def status(self, batch: str) -> Status: ...

    @abstractmethod
    def result(self, line: dict[str, Any]) -> Result | None:
        """What a line of results says; None if it is of no known form."""

    async def latest(self) -> str:
        """The id of the account's newest batch; empty if it has none."""
        page = await self._call(_Page, "GET", self.route, query={"limit": "1"})
        return page.data[0].id if page.data else ""

    async def find(self, name: str, calls: int, after: str) -> list[str]:
        """The batches newer than `after` that could be the one whose id never came back."""
        found, query = list[str](), {"limit": str(_PAGE)}
        for _ in range(_MOST_PAGES):
            page = await self._call(_Page, "GET", self.route, query=query)
            for each in page.data:
                if each.id == after:
                    return found
                if self.names_batches:
                    found += [_checked(each.id)] * ((each.metadata or {}).get("kurabe") == name)
                elif sum((each.request_counts or {}).values()) == calls:
                    found.append(_checked(each.id))
            if not (page.has_more and page.data):
                break
            query[self.after] = page.data[-1].id
        return found

    async def cancel(self, batch: str) -> None:
        await self._call(dict, "POST", f"{self.route}/{batch}/cancel")

    async def download(self, file: str | URL, into: IO[bytes]) -> None:
        into.seek(0)
        into.truncate()
        self._raise_fault(await self.model.transport.transfer("GET", file, into=into))
        into.seek(0)

    async def _call(self, kind: type[T], method: str, route: str, **how: Any) -> T:
        response = await self.model.transport.transfer(method, route, **how)
        self._raise_fault(response)
        try:
            return msgspec.convert(response.data, kind)
        except msgspec.ValidationError:
            start = inert(scrub(response.raw[:120].decode(errors="replace")))
            raise TransientError(f"{response.endpoint} answered {route} with {start!r}") from None

    def _raise_fault(self, response: Response) -> None:
        if not 200 <= response.status < 300 and (fault := find_fault(response)):
            if fault.status in (404, 405, 410, 501):
                raise NotFound(str(fault))
            error = classify(fault, self.model.no_model_advice(), "")
            raise error if isinstance(error, TransientError) else SourceError(str(error))

    def _response(self, status: int, body: Any) -> Response:
        raw = bytearray(msgspec.json.encode(body))
        return Response(self.model.endpoints[0], status, {}, raw, body)


class _OpenAIBatch(Struct):
    status: str
    request_counts: dict[str, int] | None = None
    output_file_id: str | None = None
    error_file_id: str | None = None
    errors: Any = None


class OpenAIBatches(BatchService):
    """A file of lines is uploaded, and successes and failures come back in two files."""

    route, after, names_batches = "/batches", "after", True
    most_calls, most_bytes = 50_000, 199_000_000

    def line(self, key: str, request: Request) -> tuple[str, bytes]:
        route, body = self.model.encode(request)
        line = {"custom_id": key, "method": "POST", "url": f"/v1{route}", "body": body}
        return f"/v1{route}", msgspec.json.encode(line)

    async def prepare(
        self, route: str, name: str, lines: IO[bytes]
    ) -> Callable[[], Awaitable[str]]:
        form = aiohttp.FormData({"purpose": "batch"})
        form.add_field("file", _Streamed(_pieces(lines), lines), filename=f"kurabe-{name}.jsonl")
        file = await self._call(_Listed, "POST", "/files", data=form())
        asked = {
            "input_file_id": file.id,
            "endpoint": route,
            "completion_window": "24h",
            "metadata": {"kurabe": name},
            "output_expires_after": {"anchor": "created_at", "seconds": _KEPT_SECONDS},
        }

        async def create() -> str:
            data = msgspec.json.encode(asked)
            return _checked((await self._call(_Listed, "POST", self.route, data=data)).id)

        return create

    async def status(self, batch: str) -> Status:
        found = await self._call(_OpenAIBatch, "GET", f"{self.route}/{batch}")
        counts, files = found.request_counts or {}, (found.output_file_id, found.error_file_id)
        done = counts.get("completed", 0) + counts.get("failed", 0)
        match found.errors:
            case {"data": [{"message": str(cause)}, *_]}:
                pass
            case other:
                cause = as_text(other or "it gave no reason")
        return Status(
            found.status in ("completed", "failed", "expired", "cancelled"),
            f"{done:,} done" if done else "",
            found.status == "cancelled",
            inert(shorten(scrub(cause), 400)) if found.status == "failed" else "",
            tuple(f"/files/{_checked(file)}/content" for file in files if file),
        )

    def result(self, line: dict[str, Any]) -> Result | None:
        match line:
            case {"response": {"status_code": int(status), "body": body}}:
                return self._response(status, body)
            case {"error": {"code": "batch_expired"}}:
                return "expired"
            case {"error": {"code": "batch_cancelled"}}:
                return "cancelled"
            case {"error": dict(error)}:
                return self._response(200, {"error": error})  # Its words imply a status.
        return None


class _AnthropicBatch(Struct):
    processing_status: str
    cancel_initiated_at: str | None = None
    results_url: str | None = None


class AnthropicBatches(BatchService):
    """The calls are one JSON body. A batch has no name, and shows no progress until it ends."""

    route, after, names_batches = "/v1/messages/batches", "after_id", False
    most_calls, most_bytes = 100_000, 255_000_000

    def line(self, key: str, request: Request) -> tuple[str, bytes]:
        return "", msgspec.json.encode({"custom_id": key, "params": self.model.encode(request)[1]})

    async def prepare(
        self, route: str, name: str, lines: IO[bytes]
    ) -> Callable[[], Awaitable[str]]:
        async def body() -> AsyncIterator[bytes]:
            yield _OPENING
            last = b""
            async for piece in _pieces(lines):
                yield last
                last = piece.replace(b"\n", b",")
            yield last.removesuffix(b",") + b"]}"

        async def create() -> str:
            data = _Streamed(body(), lines, len(_OPENING) + len(b"]}") - len(b","))
            return _checked((await self._call(_Listed, "POST", self.route, data=data)).id)

        return create

    async def status(self, batch: str) -> Status:
        found = await self._call(_AnthropicBatch, "GET", f"{self.route}/{batch}")
        usual = f"{self.route}/{batch}/results"
        named, own = URL(found.results_url or ""), self.model.endpoints[0].url("")
        # The key goes with the request, so an address on another host is not followed.
        same_host = named.absolute and named.origin() == own.origin()
        return Status(
            found.processing_status == "ended",
            cancelled=found.cancel_initiated_at is not None,
            files=(named if same_host else usual,),
        )

    def result(self, line: dict[str, Any]) -> Result | None:
        match line.get("result"):
            case {"type": "succeeded", "message": message}:
                return self._response(200, message)
            case {"type": "errored", "error": {"error": {"type": str(kind)}} as error}:
                return self._response(_ANTHROPIC_STATUSES.get(kind, 500), error)
            case {"type": "expired"}:
                return "expired"
            case {"type": "canceled"}:
                return "cancelled"
        return None


def batch_service(model: Model) -> BatchService | None:
    """A model's batch API, unless its source has none or its provider's is known to differ."""
    if not (isinstance(model, RemoteModel) and model.provider in (None, model.home)):
        return None
    kind = {"openai": OpenAIBatches, "anthropic": AnthropicBatches}.get(model.home)
    return kind(model) if kind else None


def keyed(line: bytes) -> tuple[str, dict[str, Any]]:
    """A line of results, with the key of the call that it answers; "" if it names none."""
    match decode(line):
        case {"custom_id": str(key)} as read:
            return key, read
    return "", {}


async def _pieces(file: IO[bytes]) -> AsyncIterator[bytes]:
    file.seek(0)
    while piece := file.read(1 << 20):
        yield piece


def _checked(given: str) -> str:
    """An id that is safe in a route and on a terminal."""
    if not _ID.fullmatch(given):
        raise SourceError(f"The service gave the id {inert(shorten(given, 60))!r}, which is none.")
    return given
