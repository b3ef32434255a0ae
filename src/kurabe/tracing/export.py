"""Sending a stored run to an OTLP collector or to Langfuse, in batches."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any

from kurabe.core.errors import KurabeError, missing_extra
from kurabe.store.store import Store
from kurabe.tracing.destinations import Destination, langfuse_destination, otlp_destination
from kurabe.tracing.spans import Span, SpanMaker, langfuse_scores, langfuse_spans

_BATCH_SPANS = 512
_BATCH_BYTES = 1_000_000
_BATCH_SCORES = 100


def check_export(*, otlp: str | None, langfuse: bool) -> None:
    """Raise `KurabeError` if these settings cannot work. It contacts nothing."""
    for find in _finders(otlp, langfuse):
        _require_exporter()
        find()


def export_traces(store: Store, run_id: str, *, otlp: str | None, langfuse: bool) -> list[str]:
    """Export a run and return warnings: nothing that goes wrong here fails the run.

    `otlp` is a collector's URL, or "env" for the one that OTEL_EXPORTER_OTLP_ENDPOINT names.
    """
    warnings: list[str] = []
    for find in _finders(otlp, langfuse):
        try:
            _require_exporter()
            warnings += _export(store, run_id, find())
        except (KurabeError, OSError) as error:
            warnings.append(f"Traces were not exported. {error}")
    return list(dict.fromkeys(warnings))


def _finders(otlp: str | None, langfuse: bool) -> list[Callable[[], Destination]]:
    finders: list[Callable[[], Destination]] = [partial(otlp_destination, otlp)] if otlp else []
    return [*finders, langfuse_destination] if langfuse else finders


def _require_exporter() -> None:
    try:
        import opentelemetry.exporter.otlp.proto.http  # noqa: F401
    except ImportError:
        raise missing_extra("Exporting traces", "otel") from None


def _export(store: Store, run_id: str, destination: Destination) -> Iterator[str]:
    """Send a run, and yield warnings. It stops at the first batch that does not arrive."""
    from kurabe.tracing.otlp import Client, ExportError

    what, sent, endpoint = "Traces", 0, destination.endpoint
    try:
        with closing(Client(destination)) as client:
            for spans, size, scores in _batches(store, run_id, destination.langfuse):
                what, weight = "Traces", max(len(spans), _BATCH_SPANS * size // _BATCH_BYTES)
                if not client.send_spans(spans, weight):
                    yield f"{endpoint} rejected some of the spans."
                what, sent = "Scores", sent + len(spans)
                for start in range(0, len(scores), _BATCH_SCORES):
                    if not client.send_scores(scores[start : start + _BATCH_SCORES]):
                        yield f"{endpoint} rejected some of the scores."
    except ExportError as error:
        yield (
            f"{what} could not be sent to {endpoint}: {error}. "
            f"The export stopped after {sent} spans; the run is unaffected."
        )


def _batches(
    store: Store, run_id: str, langfuse: bool
) -> Iterator[tuple[list[Span], int, list[dict[str, Any]]]]:
    """Each batch's spans, their rough size in bytes, and the scores of the records that it ends."""
    maker = SpanMaker(store, store.run(run_id))
    batch: list[Span] = []
    scores: list[dict[str, Any]] = []
    size = 0
    for record in store.records(run_id):
        spans = maker.spans(record)
        for span in langfuse_spans(spans) if langfuse else spans:
            if len(batch) >= _BATCH_SPANS or size >= _BATCH_BYTES:
                yield batch, size, scores
                batch, size, scores = [], 0, []
            batch.append(span)
            size += len(str(span.attributes).encode())
        if langfuse:
            scores += langfuse_scores(record, spans[0])
    if batch:
        yield batch, size, scores
