import json
import socket
import sys
import threading
from base64 import b64encode

import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service
from support import real_servers
from support.server import Hang, Reset, ScriptedServer, Slow, Status, closed_port

from kurabe.core.case import Case
from kurabe.core.errors import KurabeError
from kurabe.core.record import Record, Step
from kurabe.core.request import Completion, Message, Request, ToolCall, Usage
from kurabe.core.run import ArmInfo, RunInfo
from kurabe.core.secrets import secret
from kurabe.store.store import Store
from kurabe.tracing import export
from kurabe.tracing.export import check_export, export_traces

START = 1_800_000_000.0
ACCEPT = Status(200, b"")
KEY = "key-in-a-case-0123"


@pytest.fixture
async def store(tmp_path):
    """A run with an agent's answer, a failed call, and a reply that was made elsewhere."""
    run = RunInfo(
        id="r1",
        created="2026-12-01T00:00:00+00:00",
        task="qa",
        task_settings={},
        arms=[ArmInfo("openai:m@http://h/v1", "react")],
        data=["cases.jsonl"],
        data_hash="d",
        cases=3,
    )
    request = Request((Message("user", "首都は?"),), max_tokens=9, temperature=0.0)
    calls = (ToolCall("1", "search", "{}"),)
    reply = Completion("Let me see.", usage=Usage(10, 5, 4, 0, 2), tool_calls=calls, cost=0.5)
    name = run.arms[0].model
    steps = [
        Step("model", name, START, 1.0, call="asked"),
        Step("tool", "search", START + 1, 7.0, cached=True, input="Japan", output="Tokyo"),
    ]
    failure = [Step("model", name, START, call="asked", status="error", note="HTTP 500")]
    with Store(tmp_path) as store:
        store.save_run(run, "f")
        store.save_cases("d", [Case(f"c{n}", {"q": secret(KEY)}, position=n) for n in range(3)])
        await store.save_call("asked", request, reply)
        await store.save_record(
            "r1",
            Record("c0", "h", 0, 0, "answered", answer="Tokyo", expected="Tokyo", score=1.0),
            Step("strategy", "react", START, 2.0, status="answered", children=steps),
        )
        await store.save_record(
            "r1",
            Record("c1", "h", 1, 0, "error", cause="HTTP 500"),
            Step("strategy", "react", START, 1.0, status="error", children=failure),
        )
        store.save_records("r1", [Record("c2", "h", 2, 0, "unreadable", score=0.0)])
        yield store


@pytest.fixture
def langfuse(monkeypatch):
    with ScriptedServer(Status(200, {})) as server:
        monkeypatch.setenv("LANGFUSE_BASE_URL", server.origin)
        monkeypatch.setenv("LANGFUSE_PUBLIC_KEY", "pk-lf-public")
        monkeypatch.setenv("LANGFUSE_SECRET_KEY", "sk-lf-private")
        yield server


def to_collector(store, url):
    return export_traces(store, "r1", otlp=url, langfuse=False)


def spans_at(server):
    requests = [r.body for r in server.received if r.path.endswith("traces")]
    sources = [service.ExportTraceServiceRequest.FromString(r).resource_spans[0] for r in requests]
    return [span for source in sources for span in source.scope_spans[0].spans]


def attributes(span):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in span.attributes}


async def test_records_become_trees_of_genai_spans(store):
    with ScriptedServer(ACCEPT) as server:
        assert to_collector(store, server.origin) == []
    assert server.received[0].path == "/v1/traces"
    assert KEY.encode() not in server.requests[0]
    root, call, tool, failed_root, failed_call, scored = spans_at(server)
    assert [span.name for span in (root, call, tool, scored)] == [
        "invoke_agent react",
        "chat m",
        "execute_tool search",
        "invoke_workflow react",
    ]
    assert call.parent_span_id == tool.parent_span_id == root.span_id
    assert root.trace_id == call.trace_id != failed_root.trace_id
    assert (call.kind, call.end_time_unix_nano - call.start_time_unix_nano) == (3, 10**9)
    assert tool.end_time_unix_nano <= root.end_time_unix_nano
    assert {"kurabe.case": "c0", "kurabe.score": 1.0}.items() <= attributes(root).items()
    assert attributes(scored)["kurabe.score"] == 0
    said = attributes(call)
    assert (said["gen_ai.provider.name"], said["gen_ai.request.temperature"]) == ("openai", 0)
    assert (said["gen_ai.usage.input_tokens"], said["gen_ai.usage.output_tokens"]) == (10, 5)
    assert json.loads(said["gen_ai.input.messages"]) == [
        {"role": "user", "parts": [{"type": "text", "content": "首都は?"}]}
    ]
    assert json.loads(said["gen_ai.output.messages"])[0]["parts"][1]["name"] == "search"
    assert attributes(tool)["gen_ai.tool.call.result"] == "Tokyo"
    assert (failed_call.status.code, failed_call.status.message) == (2, "HTTP 500")
    assert "gen_ai.output.messages" not in attributes(failed_call)
    assert "kurabe.score" not in attributes(failed_root)


async def test_ids_are_the_same_each_time_and_in_any_batches(store, monkeypatch):
    with ScriptedServer(ACCEPT) as whole, ScriptedServer(ACCEPT) as parts:
        to_collector(store, whole.origin)
        monkeypatch.setattr(export, "_BATCH_SPANS", 2)
        to_collector(store, f"{parts.origin}/v1/traces")
    assert [request.path for request in parts.received] == ["/v1/traces"] * 3
    assert spans_at(whole) == spans_at(parts)
    assert len({span.span_id for span in spans_at(whole)}) == 6


async def test_the_usual_variables_are_honoured(store, monkeypatch):
    with ScriptedServer(ACCEPT) as server:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"{server.origin}/base/")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Bearer%20abc, x-team=a=b")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
        monkeypatch.setenv("OTEL_SERVICE_NAME", "my-evals")
        monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "false")
        to_collector(store, "env")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"{server.origin}/exact")
        to_collector(store, "env")
    first, second = server.received
    assert (first.path, second.path) == ("/base/v1/traces", "/exact")
    assert (first.headers["Authorization"], first.headers["x-team"]) == ("Bearer abc", "a=b")
    assert first.headers["Content-Encoding"] == "gzip"
    assert b"my-evals" in first.body
    assert not any(text.encode() in first.body for text in ("首都", "Tokyo", "Japan", "Let me"))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(Hang(), "no answer"), (Reset(), "reset"), (Status(401, f"bad {KEY}"), "HTTP 401 bad [key]")],
)
async def test_a_failing_collector_gives_one_warning_and_no_more_calls(
    store, monkeypatch, fault, cause
):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "500")
    monkeypatch.setattr(export, "_BATCH_SPANS", 1)
    with ScriptedServer(fault) as server:
        (warning,) = to_collector(store, server.origin)
    assert cause in warning
    assert len(server.requests) == 1


async def test_a_slow_collector_is_given_up_on(store, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "300")
    monkeypatch.setattr(export, "_BATCH_SPANS", 1)
    with ScriptedServer(Slow(0.2, ACCEPT)) as server:
        (warning,) = to_collector(store, server.origin)
    assert "export stopped" in warning
    assert len(server.requests) <= 3


async def test_a_busy_collector_is_tried_again_and_a_partial_success_is_reported(store):
    partial = service.ExportTraceServiceResponse(partial_success={"rejected_spans": 1})
    replies = iter([Status(503), Status(200, partial.SerializeToString())])
    with ScriptedServer(lambda body: next(replies)) as server:
        assert to_collector(store, server.origin) == [
            f"{server.origin} rejected some of the spans."
        ]
    first, again = server.requests
    assert first == again


async def test_langfuse_gets_observations_and_scores_though_the_collector_is_dead(store, langfuse):
    dead = f"http://127.0.0.1:{closed_port()}"
    (warning,) = export_traces(store, "r1", otlp=dead, langfuse=True)
    assert "connection refused" in warning
    traces, scores = langfuse.received
    assert (traces.path, scores.path) == ("/api/public/otel/v1/traces", "/api/public/scores")
    login = b64encode(b"pk-lf-public:sk-lf-private").decode()
    assert traces.headers["Authorization"] == scores.headers["Authorization"] == f"Basic {login}"
    assert traces.headers["x-langfuse-ingestion-version"] == "4"
    spans = spans_at(langfuse)
    root, call, tool, failed, *_ = (
        {name.removeprefix("langfuse.observation."): v for name, v in attributes(span).items()}
        for span in spans
    )
    assert [each["type"] for each in (root, call, tool)] == ["agent", "generation", "tool"]
    assert (root["input"], root["output"], call["session.id"]) == ('{"q":"[key]"}', "Tokyo", "r1")
    assert (call["model.name"], call["cost_details"]) == ("m", '{"total":0.5}')
    assert sum(json.loads(call["usage_details"]).values()) == 15
    assert failed["level"] == "ERROR"
    assert [(score["name"], score["value"]) for score in scores.body] == [
        ("status", "answered"),
        ("score", 1.0),
        ("status", "error"),
        ("status", "unreadable"),
        ("score", 0.0),
    ]
    assert scores.body[1]["traceId"] == spans[0].trace_id.hex()
    export_traces(store, "r1", otlp=None, langfuse=True)
    assert langfuse.requests[2:] == langfuse.requests[:2]


async def test_a_reply_that_trickles_in_for_ever_is_given_up_on(store, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "300")
    done = threading.Event()

    def trickle(listener):
        with listener.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 1000000\r\n\r\n")
            while not done.wait(0.02):
                connection.sendall(b" ")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=trickle, args=(listener,), daemon=True).start()
        (warning,) = to_collector(store, f"http://127.0.0.1:{listener.getsockname()[1]}")
        done.set()
    assert "no answer within 0.3 s" in warning


async def test_a_redirect_is_no_success(store):
    with ScriptedServer(Status(307, "", {"Location": "/elsewhere"})) as server:
        (warning,) = to_collector(store, server.origin)
    assert "HTTP 307" in warning
    assert len(server.received) == 1


async def test_keys_reach_neither_the_log_nor_the_other_receiver(
    store, langfuse, monkeypatch, caplog
):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", 'x-api-key=collectors-key,x-token=a"hidden')
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    dead = f"http://127.0.0.1:{closed_port()}?token=in-the-address"
    (warning,) = export_traces(store, "r1", otlp=dead, langfuse=True)
    assert "in-the-address" not in warning
    assert caplog.records == []
    assert [{"x-api-key", "Content-Encoding"} & set(r.headers) for r in langfuse.received] == [
        set()
    ] * 2


async def test_scores_are_sent_again_to_a_busy_langfuse(store, langfuse):
    replies = iter([200, 503, 207])
    langfuse.script = lambda body: Status(next(replies), {})
    warnings = export_traces(store, "r1", otlp=None, langfuse=True)
    assert warnings == [f"{langfuse.origin} rejected some of the scores."]
    _, first, again = langfuse.requests
    assert first == again


async def test_an_older_langfuse_gets_one_score_a_request(store, langfuse):
    langfuse.script = lambda body: Status(400 if isinstance(body, list) else 200, {})
    assert export_traces(store, "r1", otlp=None, langfuse=True) == []
    assert sum(isinstance(body, dict) for body in langfuse.requests) == 5


@pytest.mark.parametrize(
    ("variables", "otlp", "advice"),
    [
        ({}, None, "LANGFUSE_PUBLIC_KEY"),
        ({}, "ftp://127.0.0.1", "not a server's address"),
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, "env", "4318"),
        ({"OTEL_EXPORTER_OTLP_TIMEOUT": "soon"}, "env", "positive number"),
        ({"OTEL_EXPORTER_OTLP_HEADERS": "a=b%0Ac"}, "env", "no header can"),
        ({"OTEL_EXPORTER_OTLP_CERTIFICATE": "absent.pem"}, "env", "absent.pem"),
    ],
)
async def test_bad_settings_can_be_found_first_and_later_only_warn(
    store, monkeypatch, variables, otlp, advice
):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{closed_port()}")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(KurabeError, match=advice):
        check_export(otlp=otlp, langfuse=not otlp)
    (warning,) = export_traces(store, "r1", otlp=otlp, langfuse=not otlp)
    assert advice in warning


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.exporter.otlp.proto.http", None)
    check_export(otlp=None, langfuse=False)
    with pytest.raises(KurabeError, match="'otel' extra"):
        check_export(otlp="env", langfuse=False)


@pytest.mark.slow
async def test_a_real_receiver_accepts_the_traces(store):
    with real_servers.otel_tui() as receiver:
        assert to_collector(store, receiver.url) == []
        assert receiver.shows("invoke_agent")
