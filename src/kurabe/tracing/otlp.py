"""Sending spans with OpenTelemetry's exporter, and scores to Langfuse, within a time limit."""

import logging
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from multiprocessing import TimeoutError as PoolTimeout
from multiprocessing.pool import ThreadPool
from time import monotonic
from typing import Any

import requests
from google.protobuf.message import DecodeError
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from kurabe.core.secrets import scrub
from kurabe.core.text import encodable, inert, shorten
from kurabe.core.version import VERSION
from kurabe.tracing.destinations import Destination
from kurabe.tracing.spans import Span

MOST_CHARACTERS = 200_000
_SECONDS_PER_ITEM = 0.01
"""Each span or score that is accepted extends the whole export's time limit by this much."""
_SCORES_ROUTE = "/api/public/scores"
_THREAD = "kurabe-traces"
_SCORE_RETRIES = Retry(
    2,
    allowed_methods=None,
    status_forcelist=(429, 502, 503, 504),
    backoff_factor=0.5,
    raise_on_status=False,
    respect_retry_after_header=False,
)
_SCOPE = InstrumentationScope("kurabe", VERSION)

# The exporter logs addresses and headers, which may hold keys. An application's own still logs.
for _logger in (OTLPSpanExporter.__module__, "opentelemetry.util.re"):
    logging.getLogger(_logger).addFilter(lambda record: record.threadName != _THREAD)


class ExportError(Exception):
    """The receiver is unreachable, too slow, or refuses what it is sent."""

    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(cause)
        self.status = status


class Client:
    """Sends to one destination. Requests run in daemon threads, which can be abandoned."""

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._seconds_left = destination.timeout * 1.5
        self._session = _Session(destination)
        self._scores_url, self._takes_lists = str(destination.endpoint.url(_SCORES_ROUTE)), True
        self._session.mount(self._scores_url, HTTPAdapter(max_retries=_SCORE_RETRIES))
        self._resource = Resource({"service.name": "kurabe"}).merge(OTELResourceDetector().detect())
        self._threads = ThreadPool(8, lambda: setattr(threading.current_thread(), "name", _THREAD))

    def close(self) -> None:
        self._threads.terminate()
        self._session.close()

    def send_spans(self, spans: Sequence[Span], weight: int) -> bool:
        """Send one batch, and say whether the receiver kept all of it."""
        (reply,) = self._timed(self._export, [spans], weight)
        with suppress(DecodeError):  # Langfuse answers in JSON.
            answer = ExportTraceServiceResponse.FromString(reply.content)
            return not answer.partial_success.rejected_spans
        return True

    def send_scores(self, scores: list[dict[str, Any]]) -> bool:
        """Send scores to Langfuse, and say whether it kept all of them."""
        bodies: Sequence[Any] = [scores] if self._takes_lists else scores
        try:
            replies = self._timed(self._post_score, bodies, len(scores))
        except ExportError as error:
            if error.status != 400 or not self._takes_lists:
                raise
            self._takes_lists = False  # An older server, which takes one score a request.
            return self.send_scores(scores)
        return all(reply.status_code != 207 for reply in replies)

    def _post_score(self, body: Any) -> requests.Response:
        return self._session.post(self._scores_url, json=body)

    def _export(self, spans: Sequence[Span]) -> requests.Response:
        to = self._destination
        exporter = OTLPSpanExporter(
            str(to.endpoint.url(to.route)),
            timeout=to.timeout,
            compression=Compression.Gzip if to.gzip else Compression.NoCompression,
            session=self._session,
        )
        # It reports only success or failure, and takes a redirect for success.
        self._session.last = ExportError("the spans could not be encoded")
        exporter.export([_readable(span, self._resource) for span in spans])
        if isinstance(last := self._session.last, ExportError):
            raise last
        return last

    def _timed(
        self, send: Callable[[Any], requests.Response], payloads: Iterable[Any], weight: int
    ) -> list[requests.Response]:
        """A socket's timeout would not end a reply that trickles in, so the wait has its own."""
        if self._seconds_left <= 0:
            raise ExportError("it is too slow")
        started, timeout = monotonic(), self._destination.timeout
        try:
            replies = self._threads.map_async(send, payloads, 1).get(timeout)
        except PoolTimeout:
            raise ExportError(f"no answer within {timeout:g} s") from None
        self._seconds_left += weight * _SECONDS_PER_ITEM - (monotonic() - started)
        for reply in replies:
            if not 200 <= (status := reply.status_code) < 300:
                said = " ".join(scrub(reply.content.decode(errors="replace")).split())
                raise ExportError(f"HTTP {status} {inert(shorten(said, 200))}".strip(), status)
        return replies


class _Session(requests.Session):
    """Sends only the destination's own headers, and keeps the last reply or failure.

    The exporter adds OTEL_EXPORTER_OTLP_HEADERS, a collector's key, to requests for Langfuse too.
    """

    last: requests.Response | ExportError

    def __init__(self, destination: Destination) -> None:
        super().__init__()
        self._destination = destination
        self.trust_env = False  # ~/.netrc would replace the login.
        self.headers.update({"User-Agent": f"kurabe/{VERSION}", **destination.headers})
        if proxy := destination.endpoint.proxy:
            self.proxies = {"all": str(proxy)}

    def request(self, method: str, url: str, **options: Any) -> requests.Response:  # type: ignore[override]
        given, to = options.get("headers") or {}, self._destination
        headers = {name: given[name] for name in given if name.lower().startswith("content-")}
        options |= {"headers": headers, "verify": to.certificates or True, "timeout": to.timeout}
        options["allow_redirects"] = False
        try:
            self.last = reply = super().request(method, url, **options)
        except OSError as error:
            self.last = ExportError(_cause(error, to.timeout))
            raise self.last from None
        return reply


def _cause(error: BaseException, timeout: float) -> str:
    """Why a request failed, from the innermost error: the outer ones quote the address."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    if isinstance(error, TimeoutError):
        return f"no answer within {timeout:g} s"
    return (getattr(error, "strerror", None) or type(error).__name__).lower()


def _readable(span: Span, resource: Resource) -> ReadableSpan:
    def context(span_id: str) -> trace.SpanContext:
        return trace.SpanContext(int(span.trace_id, 16), int(span_id, 16), is_remote=False)

    start = int(span.start * 1e9)
    attributes = span.attributes | {"error.type": "_OTHER" if span.error else None}
    code = trace.StatusCode.ERROR if span.error else trace.StatusCode.UNSET
    return ReadableSpan(
        _clean(span.name),
        context(span.id),
        context(span.parent_id) if span.parent_id else None,
        resource,
        {_clean(name): _clean(v) for name, v in attributes.items() if v not in (None, "")},
        kind=trace.SpanKind.CLIENT if span.kind == "generation" else trace.SpanKind.INTERNAL,
        status=trace.Status(code, _clean(span.error) if span.error else None),
        start_time=start,
        end_time=start + int(max(span.seconds, 0) * 1e9),
        instrumentation_scope=_SCOPE,
    )


def _clean(value: Any) -> Any:
    """An attribute as OTLP can carry it, without keys."""
    if isinstance(value, list):
        return [_clean(item) for item in value]
    if isinstance(value, float) or (isinstance(value, int) and -(2**63) <= value < 2**63):
        return value
    return encodable(shorten(scrub(str(value)), MOST_CHARACTERS))
