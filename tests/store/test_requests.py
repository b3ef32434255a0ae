"""Long requests are kept in pieces, and come back whole."""

from random import Random

from support.cli import kurabe, write_jsonl
from support.released import query
from support.server import ScriptedServer

from kurabe.core.request import Completion, Message, Request
from kurabe.store.store import Store

SIZE = "SELECT (SELECT sum(length(request)) FROM calls) + sum(length(messages)) FROM prefixes"


async def test_any_request_comes_back_as_it_was(tmp_path):
    rng = Random(0)
    with Store(tmp_path) as store:
        for key, size in enumerate([0, *range(8150, 8200), *rng.sample(range(30_000), 30)]):
            letters = "a" if 8150 <= size < 8200 else 'a猫😀"\\\n{\0'
            text = "".join(rng.choices(letters, k=size))
            request = Request((Message("system", "{s}"), Message("user", text)), key % 2, seed=key)
            await store.save_call(str(key), request, Completion("x"))
            assert store.call(str(key)) == (request, Completion("x"))


def agent(store, steps, name="m"):
    write_jsonl("q.jsonl", [{"id": "q", "question": "3 + 4?", "answer": 7}])

    def reply(body):
        return f"Thought: {len(body['messages'])}{' Again.' * 300}\nAction: calculator[1 + 1]"

    with ScriptedServer(reply) as server:
        flags = "-s", f"react(steps={steps})", "--tool", "calculator", "--store", store
        assert kurabe("run", "q.jsonl", "-m", f"openai:{name}@{server.url}", *flags).code == 0
    return query(store, SIZE)[0][0]


def test_an_agents_history_is_kept_once(here):
    assert agent("long", 70) < 12 * agent("short", 7)
    agent("least", 1)
    assert [query(each, "PRAGMA user_version") for each in ("least", "long")] == [[(1,)], [(2,)]]


def test_pruning_calls_frees_only_the_pieces_that_no_other_call_has(here):
    short = agent("store", 7)
    assert agent("store", 20, "other") > 2 * short
    assert kurabe("prune", "last", "--calls", "--yes", "--store", "store").code == 0
    assert query("store", SIZE) == [(short,)]
    assert kurabe("show", "last", "q", "--store", "store").code == 0
