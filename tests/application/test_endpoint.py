"""`-m http://...`: a deployed application."""

from pathlib import Path

import pytest
from support.cli import kurabe, read_jsonl, write_jsonl
from support.server import ScriptedServer, Status

pytestmark = pytest.mark.usefixtures("here")
CASE = {"id": "a", "question": "Where?", "must_include": "Paris"}
LOGIN = ("--model-option", 'headers={"Authorization": "Bearer ${APP_TOKEN}"}')
HTML = {"Content-Type": "text/html"}


def run(url, *flags, cases=(CASE,)):
    write_jsonl("cases.jsonl", cases)
    Path("rows.jsonl").unlink(missing_ok=True)
    ran = kurabe("run", "cases.jsonl", "-m", url, "--out", "rows.jsonl", *flags)
    return ran, read_jsonl("rows.jsonl") if Path("rows.jsonl").exists() else None


def option(*pairs):
    return [word for pair in pairs for word in ("--model-option", pair)]


def test_only_the_input_is_posted_and_the_parts_are_found():
    calls = [{"name": "find", "args": {"q": "x"}}]
    response = {
        "a": {"b": ["Paris"]},
        "trace": {"calls": calls},
        "usage": {"input": 3, "output": 2},
    }
    case = CASE | {"expected": "Paris", "must_call": calls, "note": "private"}
    with ScriptedServer(response) as server:
        flags = option("reply=a.b.0", "tool_calls=trace.calls")
        _, (row,) = run(f"{server.origin}/chat/?v=2", *flags, cases=[case])
    assert [(each.path, each.body) for each in server.received] == [
        ("/chat/?v=2", {"question": "Where?"})
    ]
    assert (row["score"], row["output"]) == (1, "Paris")


def test_a_body_gives_the_request_another_shape():
    with ScriptedServer({"answer": "Paris"}) as server:
        body = 'body={"q": {"text": "Q: {{ question }}"}, "n": "{{n}}"}'
        run(server.origin, *option(body), cases=[CASE | {"n": [1], "question": "{{ n }}"}])
        assert server.requests == [{"q": {"text": "Q: {{ n }}"}, "n": [1]}]
        for bad in ('body={"q": "{{ must_include }}"}', 'body={"q": "question"}', "replies=a"):
            assert run(server.origin, *option(bad))[0].code == 2


@pytest.mark.parametrize(
    ("response", "flags", "shown"),
    [
        (Status(200, "<html>Sign in, Paris</html>", HTML), [], "<html>Sign in, Paris"),
        (Status(200, "<html>Paris</html>", {"Content-Type": "text/plain"}), [], "<html>Paris"),
        ({"text": "Paris"}, option("reply=a.b"), '{"text": "Paris"}'),
        ({"message": "ok", "data": {"answer": "Paris"}}, [], "reply=a.b.0"),
        ({"error": "Paris is down"}, [], "Paris is down"),
        ({"answer": None, "error": "down"}, [], "reported an error"),
        (Status(404, "no Paris here"), [], "HTTP 404: no Paris here"),
    ],
)
def test_a_response_without_an_answer_is_an_error_that_shows_it(response, flags, shown):
    with ScriptedServer(response) as server:
        ran, (row,) = run(server.origin, *flags)
    assert (row["status"], len(server.requests), ran.code != 0) == ("error", 1, True)
    assert shown in row["cause"]


def test_busy_responses_are_retried_and_no_reply_serves_another_run():
    replies = [Status(503), Status(429), {"answer": "Paris"}, {"answer": "Rome"}]
    with ScriptedServer(lambda body: replies.pop(0)) as server:
        assert [run(server.origin)[1][0]["score"] for _ in range(2)] == [1, 0]


def test_a_resumed_run_does_not_claim_that_the_endpoint_is_unchanged():
    cases = [CASE, CASE | {"id": "b", "question": "Fail"}]
    with ScriptedServer(
        lambda b: Status(400) if b["question"] == "Fail" else {"answer": "Paris"}
    ) as server:
        run(server.origin, cases=cases)
        server.script = {"answer": "Paris"}
        notes = " ".join(run(server.origin, "--json", cases=cases)[0].json["notes"])
    assert len(server.requests) == 3
    assert "whether it has changed" in notes
    assert "unchanged" not in notes


@pytest.mark.parametrize("literal", [False, True])
def test_a_header_is_sent_and_never_stored(monkeypatch, literal):
    monkeypatch.setenv("APP_TOKEN", token := f"tok-4f9a1c77-{literal}")
    flags = [word.replace("${APP_TOKEN}", token) if literal else word for word in LOGIN]
    cases = [CASE, CASE | {"id": "b", "question": "Fail"}]
    echo = {
        "answer": f"Paris {token}",
        "context": [token],
        "tool_calls": [{"name": "a", "args": {"k": token}}],
    }
    with ScriptedServer(
        lambda b: Status(400, token) if b["question"] == "Fail" else echo
    ) as server:
        ran, _ = run(server.origin, *flags, cases=cases)
    assert server.received[0].headers["Authorization"] == f"Bearer {token}"
    assert token not in ran.out + ran.err
    assert not [f for f in Path().rglob("*") if f.is_file() and token.encode() in f.read_bytes()]


def test_what_no_call_can_get_past_stops_the_run():
    with ScriptedServer(Status(401, "who?")) as server:
        assert "APP_TOKEN, which is not set" in run(server.origin, *LOGIN)[0].err
        assert not server.requests
        assert "Check its login" in " ".join(run(server.origin)[0].err.split())


def test_turns_are_posted_as_messages():
    with ScriptedServer({"message": {"role": "assistant", "content": "Paris"}}) as server:
        run(server.origin, cases=[{"turns": ["a", "b"], "user": 7, "must_include": "Paris"}])
    assert [each["content"] for each in server.requests[1]["messages"]] == ["a", "Paris", "b"]
    assert server.requests[1].keys() == {"user", "messages"}
