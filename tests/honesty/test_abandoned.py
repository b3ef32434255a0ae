"""A generation that the service abandoned is an error: it is retried, and never stored."""

from collections import Counter
from pathlib import Path

import pytest
from support import tiny_models
from support.cli import kurabe, label_of, number_of, read_jsonl, reviews, says, write_jsonl
from support.released import query
from support.server import ScriptedServer, chat, likely

CUT = '{"label": "posi'


def anthropic(text, reason):
    return {"content": [{"type": "text", "text": text}], "stop_reason": reason}


def ollama(text, reason):
    return {"message": {"content": text}, "done": True, "done_reason": reason}


def openai(text, reason):
    return chat(text, finish=reason)


def without_reason(text):
    return {"choices": [{"message": {"content": text}}]}


def run(server, *flags, source="openai"):
    data = reviews("cases.jsonl", 4)
    model = ("-m", f"{source}:m", "--base-url", server.url)
    return kurabe("run", data, *model, "-s", "zero", "--json", *flags)


def right(body):
    return says(label_of(number_of(body)))


ABANDONED = [
    (openai, CUT, "insufficient_system_resource"),
    (openai, says("positive"), "insufficient_system_resource"),
    (openai, CUT, "network_error"),
    (openai, CUT, "cancelled"),
    (openai, CUT, "a_reason_of_the_future"),
    (openai, CUT, None),
    (openai, CUT, ""),
    (openai, f"```json\n{CUT}", None),
    (openai, "", None),
    (openai, "I think that this review is", None),
    (openai, "このレビューは全体として見ると", None),
    (anthropic, CUT, None),
    (anthropic, CUT, "schema_enforcement_failed"),
    (ollama, "", "load"),
    (ollama, "", "unload"),
]


@pytest.mark.parametrize(("api", "text", "reason"), ABANDONED)
def test_it_is_an_error_and_is_not_stored(here, api, text, reason):
    with ScriptedServer(api(text, reason)) as server:
        failed = run(server, "--retries", 0, source=api.__name__)
        assert (failed.code, failed.json["arms"][0]["counts"]["error"]) == (3, 4)
        server.script = lambda body: api(says("positive"), "stop")
        again = run(server, source=api.__name__)
    assert (again.code, again.json["arms"][0]["counts"]["answered"]) == (0, 4)
    assert len(server.requests) == 8


def test_it_is_retried(here):
    tries = Counter()

    def script(body):
        tries[number_of(body)] += 1
        first = tries[number_of(body)] == 1
        return openai(CUT, "insufficient_system_resource") if first else right(body)

    with ScriptedServer(script) as server:
        assert run(server).json["arms"][0]["metrics"]["accuracy"]["value"] == 1
    assert len(server.requests) == 8


@pytest.mark.parametrize("cut", [openai("It is positive.", None), without_reason("positive")])
def test_a_missing_reason_is_a_fault_on_a_server_that_gives_them(here, cut):
    with ScriptedServer(lambda body: cut if len(server.requests) == 2 else right(body)) as server:
        assert run(server, "--concurrency", 1).code == 0
    assert len(server.requests) == 5


@pytest.mark.parametrize(
    "reply",
    [
        without_reason("I would call it positive"),
        openai(says("positive"), None),
        openai(f"```json\n{says('positive')}\n```", None),
        openai("positive", None),
        openai("Let me see.\nLabel: positive", None),
        openai("This review is positive.", None),
        *(openai("positive", reason) for reason in ("STOP", "eos", "eos_token", "end_turn")),
    ],
)
def test_a_whole_reply_needs_no_reason(here, reply):
    with ScriptedServer(reply) as server:
        assert run(server).json["arms"][0]["counts"]["answered"] == 4
    assert len(server.requests) == 4


def test_a_reply_with_no_reason_that_used_its_limit_is_truncated(here):
    with ScriptedServer(chat(CUT, finish=None, usage=(10, 6))) as server:
        assert run(server, "--max-tokens", 6).json["arms"][0]["counts"]["truncated"] == 4


def test_the_error_names_the_option_that_accepts_an_unknown_reason(here):
    option = "unknown_finish=stop"
    with ScriptedServer(openai("positive", "natural")) as server:
        run(server, "--retries", 0, "-o", "rows.jsonl")
        assert f"--model-option {option}" in read_jsonl("rows.jsonl")[0]["cause"]
        assert run(server, "--model-option", option).code == 0
        assert "unknown_finish" not in server.requests[-1]
        server.script = openai("positive", "abort")
        assert run(server, "--model-option", option, "--fresh", "--retries", 0).code == 3


def test_a_reply_that_a_local_engine_aborts_is_retried(here, monkeypatch):
    monkeypatch.syspath_prepend(Path(tiny_models.__file__).parent / "fake_vllm")
    folder = tiny_models.without_weights(here / "tiny")
    (folder / "model.safetensors").touch()
    (folder / "abort-next").touch()
    data = write_jsonl("cases.jsonl", [{"input": "Count.", "must_include": ["three"]}])
    ran = kurabe("run", data, "-m", f"vllm:{folder}", "--min-score", 1)
    assert (ran.code, (folder / "abort-next").exists()) == (0, False)


@pytest.mark.parametrize(
    ("source", "reply", "flags"),
    [
        ("openai", chat("positive"), ()),
        ("openai", {"choices": [{"text": "positive", "finish_reason": "stop"}]}, ("--raw",)),
        ("openai", likely({"pos": -0.1, "neg": -3}), ("-s", "logprob")),
        ("anthropic", anthropic("positive", "end_turn"), ()),
        ("ollama", ollama("positive", "stop"), ()),
        ("ollama", {"response": "positive", "done": True}, ("--raw",)),
    ],
)
def test_the_model_that_a_server_reports_is_stored_with_each_reply(here, source, reply, flags):
    with ScriptedServer(reply | {"model": "m-2026-01"}) as server:
        assert run(server, *flags, source=source).code == 0
    assert query(".kurabe", "SELECT DISTINCT completion ->> 'model' FROM calls") == [("m-2026-01",)]
