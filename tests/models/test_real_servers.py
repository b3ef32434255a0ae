"""Real Ollama and llama-server. The model is tiny, so these check the protocol, not accuracy."""

import json
import math
import subprocess
import sys
from pathlib import Path

import pytest
from support import real_servers
from support.remote import SEARCH, asking, opened

from kurabe.core.request import Message, Request, ToolCall
from kurabe.models.base import PromptTooLong, SourceError

pytestmark = pytest.mark.slow

WINDOW = 1024
KEY = "llama-server-test-key"


@pytest.fixture(scope="module", params=["ollama", "openai"])
def source(request):
    return request.param


@pytest.fixture(scope="module")
def server(source):
    start = real_servers.llama_server(window=WINDOW, key=KEY)
    with real_servers.ollama() if source == "ollama" else start as running:
        yield running


@pytest.fixture
def connect(source, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)

    def connected(name=server.model, **settings):
        return opened(f"{source}:{name}", server.url, context_size=WINDOW, **settings)

    return connected


async def test_a_reply_is_counted_and_says_when_it_was_cut(connect):
    async with connect() as model:
        reply = await model.complete(asking("Tell me a long story.", max_tokens=4))
    assert (reply.finish, reply.usage.output) == ("length", 4)
    assert reply.text
    assert reply.usage.input > 5


async def test_examples_that_do_not_fit_are_refused_rather_than_dropped(connect):
    example = (Message("user", "one two three " * 40), Message("assistant", "ok"))
    async with connect() as model:
        with pytest.raises(PromptTooLong):
            await model.complete(Request((*example * 12, Message("user", "Hi")), max_tokens=2))
    async with connect(raw=True) as model:
        with pytest.raises(PromptTooLong):
            await model.complete(asking("one two three " * WINDOW))


async def test_a_schema_is_enforced(connect):
    schema = {"type": "object", "properties": {"fruit": {"enum": ["fig", "plum"]}}}
    async with connect() as model:
        reply = await model.complete(
            asking("Name a fruit.", 30, schema=schema | {"required": ["fruit"]})
        )
    assert json.loads(reply.text.strip("`json\n")) in ({"fruit": "fig"}, {"fruit": "plum"})


async def test_an_invalid_schema_stops_the_run(connect):
    async with connect() as model:
        with pytest.raises(SourceError, match="does not constrain"):
            await model.complete(asking("Hi", schema={"type": "nonsense"}))


async def test_labels_are_scored_and_an_unseen_one_gets_nothing(connect):
    question = asking("Answer Yes or No. Is ice cold?", candidates=("Yes", "No", "zzyzx"))
    async with connect() as model:
        yes, no, unseen = (await model.complete(question)).logprobs
    assert 0.1 < math.exp(yes) + math.exp(no) <= 1
    assert no > unseen == -math.inf


async def test_labels_that_share_a_token_are_told_apart(connect):
    labels = ("New York", "New Jersey", "Texas")
    async with connect(raw=True) as model:
        reply = await model.complete(asking("The Statue of Liberty stands in", candidates=labels))
    assert reply.logprobs[0] > reply.logprobs[1] > -math.inf


async def test_a_begun_chat_reply_is_continued_by_llama_server(connect, source):
    if source == "ollama":
        pytest.skip("Ollama continues a reply only with some templates")
    labels = ("No, ice", "No, it", "Yes, ice", "Yes, it")
    async with connect() as model:
        reply = await model.complete(asking("Is ice cold?", candidates=labels))
    assert all(value > -math.inf for value in reply.logprobs)
    assert sum(map(math.exp, reply.logprobs)) <= 1


async def test_a_model_that_loops_is_cut_short_and_no_error(connect, source):
    async with connect() as model:
        reply = await model.complete(asking("Count.", 60, schema={"enum": ["7" * 100]}))
    assert reply.finish == "length"
    assert "7" * 30 in reply.text
    assert ("repeated one token" in reply.note) == (source == "ollama")


async def test_raw_completion_continues_the_text_up_to_a_stop_string(connect):
    async with connect(raw=True) as model:
        reply = await model.complete(asking("1, 2, 3, 4, 5, 6,", 12, stop=("9",)))
    assert (reply.text, reply.finish) == (" 7, 8, ", "stop")


async def test_plain_text_gets_no_chat_template(connect, source, server):
    asked = asking("1, 2, 3, 4, 5, 6, ", 12, stop=("9",), exact=True, plain=True)
    async with connect() as model:
        reply = await model.complete(asked)
    assert (reply.text, reply.usage.input) == ("7, 8, ", 18)
    if source == "ollama":
        async with opened(f"openai:{server.model}", f"{server.url}/v1") as model:
            with pytest.raises(SourceError, match="Use ollama:"):
                await model.complete(asked)


async def test_a_prefill_is_continued_or_refused(connect, source, server):
    turns = (Message("user", "Count to ten."), Message("assistant", "1, 2, 3, "))
    asked = Request(turns, max_tokens=8, temperature=0.0, stop=("2", "6"), exact=True)
    async with connect(f"{server.model}:continuing") as model:
        assert (await model.complete(asked)).text == "4, 5, "
    if source == "ollama":
        for name, url in (("ollama", server.url), ("openai", f"{server.url}/v1")):
            async with opened(f"{name}:{server.model}", url) as model:
                with pytest.raises(SourceError, match="last assistant turn"):
                    await model.complete(asked)


async def test_a_native_tool_call_is_read_and_can_be_answered(connect):
    history = []
    for city in ("Rome", "Oslo"):
        call = ToolCall(city, "search", json.dumps({"q": city}))
        history += [Message("user", f"Search {city}"), Message("assistant", "", (call,))]
    history.append(Message("user", "Search Paris"))
    async with connect() as model:
        reply = await model.complete(
            Request(tuple(history), max_tokens=40, temperature=0.0, tools=(SEARCH,))
        )
        call = reply.tool_calls[0]
        assert (call.name, json.loads(call.arguments)) == ("search", {"q": "Paris"})
        broken = ToolCall(call.id, call.name, "{")
        history += [
            Message("assistant", reply.text, (broken,), native=reply.native),
            Message("tool", "A city.", tool_call_id=call.id),
        ]
        after = await model.complete(Request(tuple(history), max_tokens=2, tools=(SEARCH,)))
    assert after.usage.input > reply.usage.input


async def test_a_wrong_model_or_key_says_what_to_do(connect, source, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-the-right-key")
    advice = "ollama pull absent" if source == "ollama" else "Check the key in OPENAI_API_KEY"
    async with connect("absent") as model:
        with pytest.raises(SourceError, match=advice):
            await model.complete(asking("Hi"))


def test_a_comparison_runs_and_an_overlong_case_is_truncated(source, server, tmp_path, monkeypatch):
    cases = {
        "good": ("A lovely film.", "positive"),
        "bad": ("A dreadful bore.", "negative"),
        "overlong": ("It goes on and on. " * WINDOW, "negative"),
    }
    lines = [json.dumps({"id": k, "text": text, "label": y}) for k, (text, y) in cases.items()]
    (tmp_path / "reviews.jsonl").write_text("\n".join(lines))
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    done = subprocess.run(
        [
            *(Path(sys.executable).with_name("kurabe"), "run", "reviews.jsonl", "--json"),
            *("-m", f"{source}:{server.model}", "--base-url", server.url),
            *("-s", "zero", "-s", "logprob", "--max-tokens", "16"),
            *("--context-size", str(WINDOW), "--out", "rows.jsonl"),
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert len(json.loads(done.stdout)["comparisons"]) == 1
    rows = map(json.loads, (tmp_path / "rows.jsonl").read_text().splitlines())
    by_case = {(row["id"], row["strategy"]): row for row in rows}
    for strategy in ("zero", "logprob"):
        overlong = by_case["overlong", strategy]
        assert (overlong["status"], overlong["output"]) == ("truncated", "")
    for case in ("good", "bad"):
        assert by_case[case, "zero"]["output"]
        assert by_case[case, "logprob"]["status"] == "answered"
