"""OpenAI's Responses API, and other ways of today's hosted services."""

import json

import pytest
from support.cli import kurabe, reviews, truthful, write_jsonl
from support.hosted import Anthropic, OpenAI, check_request, response, said
from support.server import ScriptedServer, chat, error

from kurabe.calls.prices import Price, Pricing
from kurabe.core.request import Usage

RESPONSES = "--model-option", "api=responses"


def honest(body):
    return truthful({"messages": body["input"]})


def run(server, *more, data="r.jsonl"):
    return kurabe("run", data, *server.options, "--json", *more)


def counts(ran):
    return {status: n for status, n in ran.json["arms"][0]["counts"].items() if n}


@pytest.mark.parametrize("more", [(), ("--batch",)])
def test_nothing_is_kept_by_the_service_and_commentary_is_not_the_answer(here, more):
    reviews("r.jsonl", 4)
    effort = "--model-option", "reasoning_effort=low"
    with OpenAI(lambda b: response(said("negative", phase="commentary"), honest(b))) as server:
        ran = run(server, "-s", "zero", *RESPONSES, *effort, *more)
    assert ran.json["arms"][0]["metrics"]["accuracy"]["value"] == 1
    assert (server.direct[0]["store"], server.direct[0]["reasoning"]) == (False, {"effort": "low"})


@pytest.mark.parametrize(
    ("reason", "status"),
    [("max_output_tokens", "truncated"), ("content_filter", "unreadable"), (None, "error")],
)
def test_a_reply_that_did_not_complete_has_the_right_status(here, reason, status):
    reviews("r.jsonl", 2)
    reply = response(status="failed", error={"code": "server_error", "message": "oops"})
    if reason:
        reply = response(status="incomplete", incomplete_details={"reason": reason})
    with OpenAI(lambda body: reply) as server:
        ran = run(server, "-s", "zero", *RESPONSES, "--retries", 0, "--max-tokens", 50)
    assert counts(ran) == {status: 2}


def test_tools_move_to_it_when_the_service_says_so_and_reasoning_goes_back_whole(here):
    thought = {"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": "sealed"}

    def answer(body):
        if "messages" in body:
            words = "Function tools with reasoning_effort are not supported. Use /v1/responses."
            return error(400, words, param="reasoning_effort")
        if body["input"][-1].get("type") == "function_call_output":
            return f"Answer: {body['input'][-1]['output']}"
        tool = next(each for each in body["tools"] if each["name"] == "calculator")
        arguments = json.dumps(dict.fromkeys(tool["parameters"]["required"], "6 * 7"))
        call = {"type": "function_call", "call_id": "c1", "name": "calculator"}
        return response(thought, call | {"arguments": arguments})

    write_jsonl("q.jsonl", [{"question": "Six sevens?", "answer": 42}])
    with OpenAI(answer) as server:
        agent = "-s", "react", "--tool", "calculator", "--task", "number"
        ran = run(server, *agent, data="q.jsonl")
    assert ran.json["arms"][0]["metrics"]["accuracy"]["value"] == 1, ran.err
    assert "Responses API" in ran.err and thought in server.direct[-1]["input"]


def test_a_filtered_choice_without_a_message_is_final(here):
    reviews("r.jsonl", 2)
    choice = {"index": 0, "finish_reason": "content_filter: RECITATION"}
    with ScriptedServer(chat("") | {"choices": [choice]}) as server:
        server.options = "-m", "openai:m", "--base-url", server.url
        assert counts(run(server, "-s", "zero")) == {"unreadable": 2}
    assert len(server.requests) == 2


def test_the_users_top_p_is_kept_when_it_cannot_go_with_a_temperature(here):
    def answer(body):
        both = "`temperature` and `top_p` cannot both be specified for this model. Use only one."
        return error(400, both) if "temperature" in body else truthful(body)

    reviews("r.jsonl", 2)
    with Anthropic(answer) as server:
        ran = run(server, "-s", "zero", "--model-option", "top_p=0.9")
    assert counts(ran) == {"answered": 2} and server.direct[-1]["top_p"] == 0.9
    assert "temperature" in ran.err


def test_cache_writes_are_priced():
    usage = Usage(input=1_000_000, cache_read=200_000, cache_write=400_000)
    assert Pricing(Price(10, 0, 1), None).cost(usage) == pytest.approx(4 + 0.2 + 5)
    assert Pricing(Price(10, 0, 1, 20), None).cost(usage) == pytest.approx(4 + 0.2 + 8)


def test_the_sdks_types_catch_a_wrong_or_unknown_field():
    kind = "openai.types.chat.completion_create_params.CompletionCreateParamsNonStreaming"
    turn = {"role": "user", "content": "Hi"}
    check_request(kind, {"model": "m", "messages": [turn]})
    for messages in ([turn | {"role": "person"}], [turn | {"text": "Hi"}]):
        with pytest.raises((AssertionError, ValueError)):
            check_request(kind, {"model": "m", "messages": messages})
