"""Addresses, keys, proxies and sharing the load."""

import asyncio
import os
from base64 import b64encode
from contextlib import suppress

import pytest
from support.remote import asking, build, opened, reply_to, scripted
from support.server import Hang, ScriptedServer, Status, chat, closed_port, error

from kurabe.core.errors import KurabeError
from kurabe.core.secrets import scrub
from kurabe.models.base import CallError, SourceError, TransientError
from kurabe.models.remote.services import SERVICES

KEY = "sk-proj-0123456789abcdef"


@pytest.fixture(autouse=True)
def _no_other_keys_or_proxies(monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith(("_API_KEY", "_PROXY")):
            monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("name", "url"),
    [
        ("openai:m", "https://api.openai.com/v1/chat/completions"),
        ("openai:m@localhost:8000/v1/", "http://localhost:8000/v1/chat/completions"),
        ("openai:@cf/m@http://[::1]:1/v1/chat/completions", "http://[::1]:1/v1/chat/completions"),
        (
            "openai:m@https://r.openai.azure.com",
            "https://r.openai.azure.com/openai/v1/chat/completions",
        ),
        ("openai:m@http://h/d/m?api-version=1", "http://h/d/m/chat/completions?api-version=1"),
        ("ollama:m:1b", "http://127.0.0.1:11434/api/chat"),
        ("ollama:m@http://h:1/v1", "http://h:1/api/chat"),
        ("anthropic:m@2025", "https://api.anthropic.com/v1/messages"),
        ("anthropic:m@http://h/v1", "http://h/v1/messages"),
    ],
)
def test_addresses_as_people_write_them(name, url):
    model = build(name)
    assert str(model.endpoints[0].url(model.chat_route)) == url


@pytest.mark.parametrize(
    ("name", "variable", "value", "address"),
    [
        ("openai:m", "OPENAI_BASE_URL", "http://h/v1", "http://h/v1"),
        ("anthropic:m", "ANTHROPIC_BASE_URL", "http://h/", "http://h"),
        ("ollama:m", "OLLAMA_HOST", "box", "http://box:11434"),
        ("ollama:m", "OLLAMA_HOST", "0.0.0.0", "http://127.0.0.1:11434"),
        ("ollama:m", "OLLAMA_HOST", ":9", "http://127.0.0.1:9"),
        ("ollama:m", "OLLAMA_HOST", "https://box", "https://box"),
    ],
)
def test_the_environment_names_the_server_unless_the_user_does(
    monkeypatch, name, variable, value, address
):
    monkeypatch.setenv(variable, value)
    assert str(build(name).endpoints[0]) == address
    assert str(build(name, "http://flag").endpoints[0]) == "http://flag"
    assert str(build(f"{name}@http://own", "http://flag").endpoints[0]) == "http://own"


@pytest.mark.parametrize("url", ["ftp://h", "http://", "http://me:hunter2@h:port", "http://a b"])
def test_a_bad_address_is_refused_without_showing_its_password(url):
    with pytest.raises(KurabeError, match="not a server's address") as raised:
        build("openai:m", url)
    assert "hunter2" not in str(raised.value)


def test_identity_holds_what_decides_replies_and_nothing_else(monkeypatch):
    def identity(*urls, name="openai:m", **settings):
        return build(name, *urls or ("http://a", "http://b"), **settings).identity

    plain = identity()
    monkeypatch.setenv("OPENAI_API_KEY", "another-key")
    assert plain == identity("http://b/", "http://me:pw@a?api_key=k", "http://b", timeout=1)
    assert plain == identity(options={"api_key_env": "OPENAI_API_KEY"})
    assert identity(options={"a": {"x": 1, "y": 2}}) == identity(options={"a": {"y": 2, "x": 1}})
    others = [
        identity("http://a"),
        identity(raw=True),
        identity(name="openai:n"),
        identity(options={"top_p": 0.5}),
        identity(name="ollama:m"),
        identity(name="ollama:m", context_size=512),
    ]
    assert len({plain, *others}) == 7


def test_only_hosted_services_have_list_prices():
    from genai_prices.data import providers

    assert build("openai:gpt-4o").priced_as == ("openai", "gpt-4o")
    assert build("anthropic:claude-haiku-4-5").priced_as == ("anthropic", "claude-haiku-4-5")
    for url in ("http://127.0.0.1:1", "https://api.openai.com.example", "https://notopenrouter.ai"):
        assert build("openai:gpt-4o", url).priced_as is None
    assert build("ollama:gpt-oss@https://ollama.com").priced_as is None
    assert SERVICES.providers.keys() - {"ollama"} <= {p.id for p in providers}


@pytest.mark.parametrize(
    ("name", "headers"),
    [
        ("openai:m", {"Authorization": f"Bearer {KEY}"}),
        ("openai:m@http://localhost:1", {"Authorization": f"Bearer {KEY}"}),
        ("openai:m@https://openrouter.ai", {"Authorization": "Bearer routers-key"}),
        ("openai:m@https://r.openai.azure.com", {"api-key": "azures-key"}),
        ("openai:m@https://api.groq.com/openai/v1", {}),
        ("openai:m@https://stranger.example", {}),
        ("anthropic:m", {"x-api-key": "anthropics-key"}),
        ("anthropic:m@https://api.openai.com", {"x-api-key": KEY}),
        ("anthropic:m@https://stranger.example", {}),
        ("ollama:m", {}),
    ],
)
def test_each_host_gets_only_its_own_key(monkeypatch, name, headers):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENROUTER_API_KEY", "routers-key")
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azures-key")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "anthropics-key")
    model = build(name)
    assert model.endpoints[0].headers(model.key_header) == headers


def test_an_unknown_host_gets_a_key_that_was_meant_for_it(monkeypatch):
    url = "https://gateway.example/v1"
    monkeypatch.setenv("OPENAI_API_KEY", "the-gateways-own")
    assert build("openai:m", url).endpoints[0].key == "the-gateways-own"
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert build("openai:m", url, options={"api_key_env": "OPENAI_API_KEY"}).endpoints[0].key == KEY
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    assert build("openai:m").endpoints[0].key == KEY


async def test_a_missing_key_is_named_before_any_call():
    with pytest.raises(SourceError, match="Set ANTHROPIC_API_KEY"):
        await build("anthropic:m").open()
    with pytest.raises(SourceError, match="Set UNSET_KEY"):
        await build("openai:m", "http://127.0.0.1:1", options={"api_key_env": "UNSET_KEY"}).open()


def test_a_mangled_or_misplaced_key_is_refused_unseen(monkeypatch):
    with pytest.raises(KurabeError, match="name of a variable") as raised:
        build("openai:m", options={"api_key_env": KEY})
    assert KEY not in str(raised.value)
    monkeypatch.setenv("OPENAI_API_KEY", "first\nsecond")
    with pytest.raises(KurabeError, match="OPENAI_API_KEY holds characters"):
        build("openai:m")


async def test_an_echoed_key_is_removed_from_errors_and_replies(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    for fault in (error(401, f"Bad key {KEY}"), Status(400, "x" * 390 + KEY), Status(200, KEY)):
        with pytest.raises((SourceError, CallError, TransientError)) as raised:
            await reply_to(fault)
        assert "sk-proj" not in str(raised.value)
    call = {"id": "1", "function": {"name": "f", "arguments": KEY}}
    reply = await reply_to(chat(KEY, reasoning=KEY, tool_calls=[call]))
    assert reply.text == "[key]"
    assert KEY not in repr(reply)


async def test_keys_in_an_address_are_sent_but_never_shown():
    with ScriptedServer(error(500, "saw url-password and query+key/1")) as server:
        url = server.url.replace("//", "//me:url-password@") + "?v=1&key=query%2Bkey%2F1"
        async with opened(f"openai:m@{url}") as model:
            with pytest.raises(TransientError, match=r"saw \[key\] and \[key\]"):
                await model.complete(asking())
    assert model.name == f"openai:m@{server.url}?v=1"
    assert model.identity == f"openai:m at {server.url}?v=1"
    (seen,) = server.received
    assert seen.path.startswith("/v1/chat/completions?v=1&key=query%2Bkey")
    assert seen.headers["Authorization"] == f"Basic {b64encode(b'me:url-password').decode()}"


def test_even_a_short_password_is_scrubbed_from_its_address():
    build("openai:m", "http://someone:pw@h")
    assert "pw" not in scrub("kurabe run --base-url http://someone:pw@h")


async def test_a_redirect_is_not_followed():
    with ScriptedServer() as elsewhere, pytest.raises(SourceError, match="not followed"):
        await reply_to(Status(307, headers={"Location": elsewhere.url}))
    assert elsewhere.requests == []


def test_proxy_variables_are_read(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:3128")
    monkeypatch.setenv("NO_PROXY", ".inside.example")
    assert str(build("openai:m").endpoints[0].proxy) == "http://127.0.0.1:3128"
    for direct in ("https://a.inside.example", "https://127.0.0.1:1", "http://plain.example"):
        assert build("openai:m", direct).endpoints[0].proxy is None


async def test_a_call_goes_through_the_proxy(monkeypatch):
    monkeypatch.setattr("kurabe.models.remote.endpoint.is_loopback", lambda host: False)
    behind = f"127.0.0.1:{closed_port()}"
    with ScriptedServer("by proxy") as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.origin.replace("//", "//me:pw@"))
        async with opened("openai:m", f"http://{behind}/v1") as model:
            assert (await model.complete(asking())).text == "by proxy"
    assert proxy.received[0].headers["Host"] == behind
    assert "Proxy-Authorization" in proxy.received[0].headers


async def test_256_calls_are_in_flight_at_once():
    everyone = asyncio.Barrier(256)

    async def script(body):
        await everyone.wait()
        return "ok"

    async with scripted(script, timeout=30) as (model, server):
        await asyncio.gather(*(model.complete(asking()) for _ in range(256)))
    assert server.peak == 256


async def test_servers_share_the_load_and_a_dead_one_costs_no_call():
    dead = f"http://127.0.0.1:{closed_port()}/v1"
    with ScriptedServer() as one, ScriptedServer() as two:
        async with opened("openai:m", one.url, dead, two.url) as model:
            for _ in range(20):
                await model.complete(asking())
            assert (len(one.requests), len(two.requests)) == (10, 10)
            await asyncio.gather(*(model.complete(asking()) for _ in range(20)))
    assert min(len(one.requests), len(two.requests)) >= 18


@pytest.mark.parametrize("fault", [Status(500), Hang()])
async def test_a_failing_server_is_avoided_until_it_recovers(monkeypatch, fault):
    now = [0.0]

    def clock():
        now[0] += 1e-6
        return now[0]

    monkeypatch.setattr("kurabe.models.remote.transport.monotonic", clock)
    with ScriptedServer("good") as good, ScriptedServer(fault) as bad:
        async with opened("openai:m", good.url, bad.url, timeout=0.5) as model:
            for _ in range(10):
                with suppress(TransientError):
                    await model.complete(asking())
            assert len(bad.requests) == 1
            bad.script, now[0] = "recovered", 60
            texts = [(await model.complete(asking())).text for _ in range(10)]
    assert texts.count("recovered") == 5
