"""What `openai:` sends, and how it reads what comes back."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import ValidationError
from support.remote import SEARCH, asking, build, reply_to, scripted
from support.server import Status, chat

from kurabe.core.errors import KurabeError
from kurabe.core.request import Message, Request, ToolCall, Usage
from kurabe.models.base import SourceError

HELLO = [{"role": "user", "content": "Hello"}]


async def test_only_what_was_set_is_sent():
    async with scripted() as (model, server):
        await model.complete(Request((Message("user", "Hello"),)))
        await model.complete(asking(temperature=0.6, seed=0, stop=tuple("abcde")))
    assert [each.path for each in server.received] == ["/v1/chat/completions"] * 2
    assert "Authorization" not in server.received[0].headers
    least = {"model": "m", "messages": HELLO}
    chosen = {"max_tokens": 8, "temperature": 0.6, "seed": 0, "stop": ["a", "b", "c", "d"]}
    assert server.requests == [least, least | chosen]


async def test_options_are_extra_fields_but_for_kurabes_own(monkeypatch):
    monkeypatch.setenv("MY_KEY", "k")
    options = {"top_k": 5, "api_key_env": "MY_KEY", "server": "vllm", "user": None}
    async with scripted(options=options) as (model, server):
        await model.complete(Request((Message("user", "Hello"),)))
    assert server.requests == [{"model": "m", "messages": HELLO, "top_k": 5}]


@pytest.mark.parametrize(
    ("option", "advice"),
    [
        ("n", "vote"),
        ("temperature", "--temperature"),
        ("api_key", "api_key_env"),
        ("server", "vllm"),
    ],
)
def test_an_option_that_would_mislead_is_refused(option, advice):
    with pytest.raises(KurabeError, match=advice):
        build("openai:m", options={option: "2"})


def test_hosted_services_get_their_own_fields():
    assert "max_completion_tokens" in build("openai:gpt-5").body(asking())
    routed = build("openai:a/b@https://openrouter.ai", options={"provider": {"order": ["x"]}})
    body = routed.body(asking(schema={"type": "object"}))
    assert body["plugins"] == [{"id": "context-compression", "enabled": False}]
    assert body["provider"] == {"require_parameters": True, "order": ["x"]}


def test_a_schema_is_closed_at_every_depth():
    inner = {"type": "object", "properties": {"properties": {"type": "string"}}}
    schema = {"type": "object", "properties": {"all": {"type": "array", "items": inner}}}
    sent = build("openai:m").body(asking(schema=schema))["response_format"]["json_schema"]
    closed = inner | {"required": ["properties"], "additionalProperties": False}
    assert sent["strict"] is True
    assert sent["schema"]["required"] == ["all"]
    assert sent["schema"]["properties"]["all"]["items"] == closed
    assert "required" not in schema


async def test_a_pattern_is_offered_only_on_vllm_and_is_checked():
    assert not build("openai:m").capabilities.pattern
    async with scripted("42", options={"server": "vllm"}) as (model, server):
        assert model.capabilities.pattern
        assert (await model.complete(asking(pattern=r"\d+"))).text == "42"
        with pytest.raises(SourceError, match="pattern"):
            await model.complete(asking(pattern="[a-z]+"))
    assert server.requests[0]["structured_outputs"] == {"regex": r"\d+"}


async def test_raw_completion_ends_where_the_next_example_begins():
    turns = (Message("user", "a"), Message("assistant", "1"), Message("user", "b"))
    async with scripted(" 2\nInput: c", raw=True) as (model, server):
        reply = await model.complete(Request(turns))
    assert not model.capabilities.chat
    assert server.received[0].path == "/v1/completions"
    assert server.requests[0]["prompt"] == "Input: a\nOutput: 1\n\nInput: b\nOutput:"
    assert reply.text == " 2"


@pytest.mark.parametrize(
    ("text", "kept", "finish"),
    [
        ("one\n\ntwo END", "one", "stop"),
        ("<think>a\n\nb</think>\n\none END two", "<think>a\n\nb</think>\n\none ", "stop"),
        ("<think>a\n\nb", "<think>a\n\nb", "length"),
        ("one", "one", "length"),
    ],
)
async def test_stop_strings_are_applied_here_too_but_not_to_thinking(text, kept, finish):
    reply = await reply_to(chat(text, finish="length"), asking(stop=("END", "\n\n")))
    assert (reply.text, reply.finish) == (kept, finish)


async def test_a_thinking_model_is_not_sent_stop_strings():
    async with scripted("a END b", "openai:deepseek-r1") as (model, server):
        assert (await model.complete(asking(stop=(" END",)))).text == "a"
    assert "stop" not in server.requests[0]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (chat(None, finish="length"), ("", "length", "")),
        (chat(None, refusal="No."), ("No.", "refusal", "")),
        (chat("", finish="content_filter"), ("", "refusal", "")),
        (chat("a", reasoning_content="why"), ("a", "stop", "why")),
        (chat("a", reasoning="why", finish=None), ("a", "stop", "why")),
        (chat([{"type": "text", "text": "a"}, {"type": "image"}, "b"]), ("ab", "stop", "")),
        (chat([{"type": "thinking", "thinking": [{"text": "why"}]}, "a"]), ("a", "stop", "why")),
        (chat("a\ud83d 😀"), ("a\ufffd 😀", "stop", "")),
        (chat("\\ud83d\ude00 😀"), ("\\ud83d\ufffd 😀", "stop", "")),
        (chat("a") | {"least": -float("inf")}, ("a", "stop", "")),
        (chat("a") | {"error": None}, ("a", "stop", "")),
        (Status(200, b'{"choices":[{"message":{"content":"a\xff"}}]}'), ("a\ufffd", "stop", "")),
    ],
)
async def test_replies_in_their_many_forms(body, expected):
    reply = await reply_to(body)
    assert (reply.text, reply.finish, reply.reasoning) == expected


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        (None, None),
        ({}, None),
        ({"prompt_tokens": 0, "completion_tokens": 0}, None),
        ({"prompt_tokens": -1, "completion_tokens": "many"}, None),
        ({"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 31}, Usage(9, 22, 0, 0, 20)),
        (
            {
                "prompt_tokens": 9,
                "completion_tokens": 7,
                "prompt_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 3},
                "completion_tokens_details": {"reasoning_tokens": 5},
            },
            Usage(9, 7, 4, 3, 5),
        ),
    ],
)
async def test_usage_is_read_or_left_unknown(usage, expected):
    reply = await reply_to(chat("a") | {"usage": usage})
    assert (reply.text, reply.usage, reply.cost) == ("a", expected, None)


async def test_a_reported_charge_is_kept():
    assert (await reply_to(chat("a") | {"usage": {"cost": 0.002}})).cost == 0.002


async def test_ollamas_silent_truncation_is_warned_of():
    assert "ollama:NAME" in (await reply_to(chat("a") | {"system_fingerprint": "fp_ollama"})).note


async def test_a_tool_call_is_replayed_with_its_signature_and_with_sound_arguments():
    signature = {"google": {"thought_signature": "abc"}}
    call = {"id": "", "function": {"name": "search", "arguments": "{"}, "extra_content": signature}
    body = chat(None, tool_calls=[call], reasoning_content="why", refusal=None)
    async with scripted(body) as (model, server):
        reply = await model.complete(asking(tools=(SEARCH,)))
        turns = (
            Message("assistant", reply.text, reply.tool_calls, native=reply.native),
            Message("tool", "Bad arguments.", tool_call_id="call_0"),
        )
        await model.complete(Request(turns, tools=(SEARCH,)))
    assert reply.tool_calls == (ToolCall("call_0", "search", "{"),)
    assert server.requests[0]["tools"][0]["function"]["parameters"] == SEARCH.parameters
    mended = {"id": "call_0", "type": "function", "function": {"name": "search", "arguments": "{}"}}
    assert server.requests[1]["messages"] == [
        {
            "role": "assistant",
            "content": "",
            "reasoning_content": "why",
            "tool_calls": [call | mended],
        },
        {"role": "tool", "content": "Bad arguments.", "tool_call_id": "call_0"},
    ]


@pytest.mark.parametrize(
    ("name", "options", "thinks"),
    [
        ("openai:gpt-4o-mini", {}, False),
        ("openai:gpt-5-mini", {}, True),
        ("openai:gpt-5-chat-latest", {}, False),
        ("openai:openai/o3", {}, True),
        ("openai:gpt-5", {"reasoning_effort": "none"}, False),
        ("openai:mine", {"reasoning_effort": "low"}, True),
        ("openai:Qwen/Qwen3-8B", {"chat_template_kwargs": {"enable_thinking": False}}, False),
        ("ollama:qwen3:8b", {}, True),
        ("ollama:qwen3:8b", {"think": False}, False),
        ("ollama:llama3.2", {}, False),
        ("anthropic:claude-3-5-haiku-20241022", {}, False),
        ("anthropic:claude-haiku-4-5", {}, False),
        ("anthropic:claude-haiku-4-5", {"thinking": {"budget_tokens": 2000}}, True),
    ],
)
def test_room_is_made_for_hidden_reasoning(name, options, thinks):
    assert (build(name, options=options).thinking_tokens > 0) == thinks


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "text", "x"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["type", "text", "content", "cost", "function"]), inner)
    ),
    max_leaves=4,
)
SOUND = {
    "openai:m": chat(
        [{"type": "text", "text": "a"}],
        tool_calls=[{"id": "1", "function": {"name": "f", "arguments": "{}"}}],
        logprobs={"content": [{"token": "a", "logprob": -1, "top_logprobs": []}]},
    ),
    "ollama:m": {"message": {"content": "a", "tool_calls": []}, "done": True, "eval_count": 1},
    "anthropic:m": {"content": [{"type": "text", "text": "a"}], "usage": {"input_tokens": 1}},
}


def places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("name", SOUND)
@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(place=st.integers(0, 100), value=ANYTHING)
def test_a_damaged_reply_is_read_or_rejected_but_never_crashes(name, place, value):
    body = json.loads(json.dumps(SOUND[name]))
    everywhere = list(places(body))
    owner, key = everywhere[place % len(everywhere)]
    owner[key] = value
    try:
        completion = build(name).parse(body, asking()).completion
    except ValidationError:
        return
    assert isinstance(completion.text, str)
