"""SerpApi, and Wikipedia's faults, against a scripted server."""

import pytest
from support.agents import Scripted, attempt, environments, observe
from support.server import Malformed, Reset, ScriptedServer, Status, closed_port
from yarl import URL

from kurabe.models.base import CallError, SourceError

KEY = "serp-key-for-tests"
HITS = [{"title": f"T{n}", "snippet": f"S{n}", "link": "http://x"} for n in range(7)]
GRAPH = {"title": "Oslo", "founded": 1040, "kgmid": "/m/1", "area_links": ["x"], "site": "http://x"}
PAGE = {"query": {"pages": [{"title": "Oslo", "extract": "A city."}]}}


@pytest.fixture(autouse=True)
def _settings(monkeypatch, _no_ambient_settings):
    monkeypatch.setenv("SERPAPI_API_KEY", KEY)
    monkeypatch.setattr("kurabe.calls.sender.FIRST_WAIT", 0.002)


def in_turn(*replies):
    replies = iter(replies)
    return lambda body: next(replies)


@pytest.mark.parametrize(
    ("page", "observation"),
    [
        ({"answer_box": {"answer": "42", "snippet": "no"}, "knowledge_graph": GRAPH}, "42"),
        ({"answer_box": [{"result": 0}]}, "0"),
        ({"answer_box_list": [{"snippet_highlighted_words": ["a", "b"]}]}, "a, b"),
        ({"answer_box": {"type": "weather", "temperature": "3"}}, "type: weather\ntemperature: 3"),
        ({"knowledge_graph": GRAPH, "organic_results": HITS}, "title: Oslo\nfounded: 1040"),
        (
            {"knowledge_graph": {"title": "Oslo"}, "organic_results": HITS},
            "\n".join(f"- T{n}: S{n}" for n in range(5)),
        ),
        ({"answer_box": 3, "organic_results": [None, {"title": "T"}]}, "- T"),
        ({"error": "Nothing.", "search_metadata": {"status": "Success"}}, "No results."),
    ],
)
async def test_web_search_prefers_the_answer_box_then_the_graph(page, observation):
    with ScriptedServer(page) as server:
        sources = environments(f"serpapi:{server.origin}/search")
        assert await observe(sources, "web_search[a&b 山]") == [observation]
    query = URL(server.received[0].path).query
    assert dict(query) == {"engine": "google", "hl": "en", "q": "a&b 山", "api_key": KEY}


@pytest.mark.parametrize(
    ("reply", "error", "tries"),
    [
        (Status(401, {"error": f"Invalid key {KEY}"}), SourceError, 1),
        (Status(429, {"error": "Your account has run out of searches."}), SourceError, 1),
        (Status(400, {"error": "Bad"}), CallError, 1),
        (Status(302, "", {"Location": "/elsewhere"}), CallError, 1),
        (Status(429, "<html>"), CallError, 3),
        ({"error": KEY, "search_metadata": {"status": "Error"}}, CallError, 3),
        (Malformed(), CallError, 3),
    ],
)
async def test_a_failing_service_is_no_observation_and_shows_no_key(reply, error, tries, tmp_path):
    with ScriptedServer(reply) as server, pytest.raises(error) as raised:
        sources = environments(f"serpapi:{server.origin}")
        await attempt("act", Scripted("web_search[a]"), tmp_path, sources, retries=2)
    assert len(server.received) == tries
    assert KEY not in str(raised.value)


async def test_a_search_is_stored_without_the_key_and_not_paid_for_twice(tmp_path):
    with ScriptedServer({"answer_box": {"answer": f"echo {KEY}"}}) as server:
        for run in "ab":
            sources = environments(f"serpapi:{server.origin}")
            await attempt("act(steps=2)", Scripted("web_search[a]"), tmp_path, sources, run=run)
    assert len(server.received) == 1
    assert not any(KEY.encode() in file.read_bytes() for file in (tmp_path / "store").iterdir())


async def test_a_failure_is_not_stored(tmp_path):
    address = f"wikipedia:http://127.0.0.1:{(port := closed_port())}/api.php"
    with pytest.raises(CallError, match="tried 3 times"):
        model = Scripted("search[Oslo]")
        await attempt("act(steps=1)", model, tmp_path, environments(address), retries=2)
    with ScriptedServer(PAGE, port=port):
        tried = await attempt("act(steps=1)", Scripted(""), tmp_path, environments(address))
    assert tried.steps("tool")[0].output == "A city."


@pytest.mark.parametrize("fault", [Status(503), Reset(), {"error": {"code": "maxlag"}}])
async def test_wikipedia_is_retried_and_told_who_calls(fault, monkeypatch, tmp_path):
    monkeypatch.setenv("KURABE_CONTACT", "me@example.org")
    with ScriptedServer(in_turn(fault, PAGE)) as server:
        sources = environments(f"wikipedia:{server.origin}")
        tried = await attempt(
            "act(steps=1)", Scripted("search[Oslo]"), tmp_path, sources, retries=1
        )
    assert tried.steps("tool")[0].output == "A city."
    assert "(me@example.org)" in server.received[0].headers["User-Agent"]


async def test_a_pause_that_a_service_asks_for_reaches_the_retry_loop(tmp_path):
    with ScriptedServer(Status(429, "busy", {"Retry-After": "900"})) as server:
        sources = environments(f"wikipedia:{server.origin}/w/?lang=x")
        with pytest.raises(SourceError, match="pause of 900 seconds"):
            await attempt("act", Scripted("search[Oslo]"), tmp_path, sources, retries=3)
    assert [request.path[:11] for request in server.received] == ["/w/?lang=x&"]


async def test_a_disambiguation_page_gives_the_pages_that_it_could_mean():
    page = {"title": "Ash", "extract": "Ash may be:", "pageprops": {"disambiguation": ""}}
    hits = [{"title": "Ash"}, {"title": "Ash (tree)"}]
    script = in_turn({"query": {"pages": [page]}}, {"query": {"search": hits}})
    with ScriptedServer(script) as server:
        found = await observe(environments(f"wikipedia:{server.origin}"), "search[Ash]")
    assert found == ["Could not find [Ash]. Similar: [Ash (tree)]"]
