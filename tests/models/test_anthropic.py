import pytest
from support.remote import SEARCH, asking, build, reply_to, scripted
from support.server import error

from kurabe.core.errors import KurabeError
from kurabe.core.request import Message, Request, ToolCall, Usage
from kurabe.models.base import Adapted

NAME = "anthropic:m"
THOUGHT = {"type": "thinking", "thinking": "why", "signature": "abc"}
CALL = {"type": "tool_use", "id": "t1", "name": "search", "input": {"q": "x"}}


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def said(*blocks, stop_reason="end_turn"):
    cache = {"cache_read_input_tokens": 100, "cache_creation_input_tokens": 20}
    usage = {"input_tokens": 5, "output_tokens": 3, **cache}
    return {"content": list(blocks), "stop_reason": stop_reason, "usage": usage}


async def test_the_end_of_the_shared_prefix_is_marked_for_caching(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "anthropics-key")
    roles = ("system", "user", "assistant", "user")
    turns = tuple(map(Message, roles, ("Label it.", "good", "yes", "bad")))
    request = Request(turns, shared=3, max_tokens=9, temperature=0.0, seed=1, stop=("\n", "END"))
    async with scripted(said(THOUGHT, text("n"), text("o")), NAME) as (model, server):
        reply = await model.complete(request)
    (seen,) = server.received
    assert (seen.path, seen.headers["x-api-key"]) == ("/v1/messages", "anthropics-key")
    assert seen.headers["anthropic-version"] == "2023-06-01"
    assert seen.body == {
        "model": "m",
        "max_tokens": 9,
        "temperature": 0.0,
        "stop_sequences": ["END"],
        "system": [text("Label it.")],
        "messages": [
            {"role": "user", "content": [text("good")]},
            {"role": "assistant", "content": [text("yes", cache_control={"type": "ephemeral"})]},
            {"role": "user", "content": [text("bad")]},
        ],
    }
    assert (reply.text, reply.reasoning, reply.usage) == ("no", "why", Usage(125, 3, 100, 20))


async def test_thinking_is_replayed_whole_and_results_share_one_user_turn():
    blocks = [THOUGHT, CALL, CALL | {"id": "t2"}]
    async with scripted(said(*blocks, stop_reason="tool_use"), NAME) as (model, server):
        reply = await model.complete(asking(tools=(SEARCH,)))
        turns = (
            Message("assistant", "", reply.tool_calls, native=reply.native),
            *(Message("tool", "Found.", tool_call_id=call.id) for call in reply.tool_calls),
        )
        await model.complete(Request(turns, tools=(SEARCH,)))
    assert reply.tool_calls[0] == ToolCall("t1", "search", '{"q":"x"}')
    assert server.requests[0]["tools"][0]["input_schema"] == SEARCH.parameters
    assistant, user = server.requests[1]["messages"]
    assert assistant["content"] == blocks
    assert [block["tool_use_id"] for block in user["content"]] == ["t1", "t2"]


@pytest.mark.parametrize(
    ("stop_reason", "expected"),
    [
        ("max_tokens", ("a", "length")),
        ("model_context_window_exceeded", ("a", "length")),
        ("refusal", ("a", "refusal")),
    ],
)
async def test_no_call_is_run_from_a_reply_that_ended_badly(stop_reason, expected):
    reply = await reply_to(said(text("a"), CALL, stop_reason=stop_reason), name=NAME)
    assert (reply.text, reply.finish, reply.tool_calls) == (*expected, ())
    assert reply.usage.output == 3


def test_a_schemas_bounds_move_into_its_descriptions():
    schema = {"type": "object", "properties": {"maximum": {"type": "number", "maximum": 1}}}
    model = build(NAME, options={"output_config": {"effort": "low"}})
    config = model.body(asking(schema=schema))["output_config"]
    assert config["effort"] == "low"
    assert config["format"]["schema"]["properties"] == {
        "maximum": {"type": "number", "description": "(maximum: 1)"}
    }


async def test_a_model_without_temperature_is_asked_without_it():
    def script(body):
        refusal = error(400, "temperature: Extra inputs are not permitted")
        return refusal if "temperature" in body else said(text("a"))

    async with scripted(script, NAME) as (model, _):
        with pytest.raises(Adapted, match="default temperature"):
            await model.complete(asking())
        assert (await model.complete(asking())).text == "a"


def test_what_it_lacks_is_refused_before_any_call():
    assert not build(NAME).capabilities.logprobs
    with pytest.raises(KurabeError, match="--raw"):
        build(NAME, raw=True)
