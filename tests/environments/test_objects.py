"""Tools, corpora and worlds that are given as objects."""

import asyncio
from dataclasses import dataclass
from functools import partial

import pytest
from support.agents import Scripted, attempt, environments, observe
from support.server import ScriptedServer, Slow

from kurabe.core.case import Case
from kurabe.core.errors import KurabeError
from kurabe.data.formats.memory import memory_table
from kurabe.environments.base import Environment
from kurabe.environments.load import load_environments, open_episodes
from kurabe.models.base import TransientError
from kurabe.reading.steps import Action

CASE = Case("1", {"text": "Guess."}, 7, extra={"size": 3})
PAGES = [{"title": "Oslo", "text": "A city. It is cold."}, {"title": "Bergen", "text": "Wet."}]


def price(item: str, currency: str = "EUR", token: str = ""):
    """What an item costs."""
    return f"{item}: 4 {currency}"


async def fetch(item: str):
    """Get an item."""
    return item.upper()


@dataclass
class Stock:
    """Count an item."""

    counts: dict

    async def __call__(self, item: str):
        return self.counts[item]

    def lacks(self, item: str):
        """Whether an item has run out."""
        return item not in self.counts


class Room(Environment):
    def __init__(self, case, language="en", exit_by="door"):
        super().__init__(case, language)
        self.exit_by = exit_by

    def step(self, action):
        return f"{self.language} {self.exit_by}", True, 1


@pytest.mark.parametrize(
    ("tool", "name", "description", "observation"),
    [
        (fetch, "fetch", "Get an item.", "TEA"),
        (lambda item: item * 2, "tool1", "", "teatea"),
        (partial(price, currency="JPY", token="t"), "price", "What an item costs.", "tea: 4 JPY"),
        (Stock({"tea": 2}), "Stock", "Count an item.", "2"),
        (Stock({}).lacks, "lacks", "Whether an item has run out.", "True"),
    ],
)
async def test_any_callable_is_a_tool(tool, name, description, observation):
    sources = environments(tool, tool)
    (spec,) = sources.open(CASE).tools
    assert (spec.name, spec.description) == (name, description)
    assert list(spec.parameters["properties"]) == ["item"]
    assert await observe(sources, f"{name}[tea]") == [observation]
    assert not sources.reusable


async def test_lambdas_get_a_name_each_and_keep_their_own_defaults():
    seen = []
    sources = environments(lambda text: 1, "calculator", lambda text, log=seen: log.append(text))
    assert await observe(sources, "tool1[a]", "tool3[b]") == ["1", "None"]
    assert seen == ["b"]
    assert list(sources.open(CASE).tools[2].parameters["properties"]) == ["text"]


def test_what_an_object_holds_is_part_of_its_identity():
    tools = (Stock({"tea": 1}), Stock({"tea": 1}), Stock({"tea": 2}))
    same, again, other = (environments(tool).identity for tool in tools)
    assert same == again != other


async def test_a_tool_can_ask_to_be_retried(tmp_path, monkeypatch):
    monkeypatch.setattr("kurabe.calls.sender.FIRST_WAIT", 0.002)
    tries = []

    def flaky(text):
        tries.append(text)
        if len(tries) < 3:
            raise TransientError("busy")
        return "done"

    model = Scripted("Action: flaky[a]", "Action: finish[x]")
    await attempt("act", model, tmp_path, environments(flaky), retries=2)
    assert (model.told, tries) == (["Observation: done"], ["a"] * 3)


async def test_a_corpus_in_memory_leaves_no_file(tmp_path):
    sources = environments(corpus=memory_table(PAGES, "corpus"))
    found = await observe(sources, "search[Oslo]", "lookup[cold]", "search[wet]")
    assert found[:2] == ["A city. It is cold.", "(Result 1 / 1) It is cold."]
    assert found[2].endswith("Similar: [Bergen]")
    assert not sources.reusable
    assert sources.identity != environments(corpus=memory_table(PAGES[:1], "corpus")).identity
    assert list(tmp_path.iterdir()) == []


async def test_a_corpus_that_changes_before_it_is_indexed_is_not_kept_under_its_old_hash(tmp_path):
    (page := tmp_path / "Oslo.txt").write_text("Old.")
    sources = environments(corpus=page)
    page.write_text("New.")
    with pytest.raises(KurabeError, match="changed during the run"):
        await observe(sources, "search[Oslo]")
    page.write_text("Old.")
    assert await observe(environments(corpus=page), "search[Oslo]") == ["Old."]


@pytest.mark.parametrize(
    ("env", "observation"),
    [
        (Room, "ja door"),
        (partial(Room, exit_by="roof"), "ja roof"),
        (lambda case, way="hatch": Room(case, exit_by=way), "en hatch"),
        (lambda case, language: Room(case, language), "ja door"),
    ],
)
def test_a_class_or_a_factory_is_a_world(env, observation, tmp_path):
    sources = environments(env=env, language="ja")
    world = sources.open(CASE)
    assert (world.step(None)[0], world.case, sources.reusable) == (observation, CASE, False)
    assert open_episodes(env, str(tmp_path)) is None


def test_a_world_that_serves_as_tools_has_the_case_without_its_answer():
    sources = load_environments(tools=(), corpus=None, env=Room, language="en", interactive=False)
    case = sources.open(CASE).case
    assert (case.fields, case.extra) == (CASE.fields, CASE.extra)
    with pytest.raises(KurabeError, match="--task play"):
        _ = case.expected


@pytest.mark.parametrize(
    ("tools", "options", "message"),
    [
        ([42], {}, "A tool is a function"),
        ([{"name": "price"}], {}, "not dict"),
        ([price, partial(price, token="t")], {}, "Two tools are named 'price'"),
        ([], {"corpus": 42}, "A corpus is a file"),
        ([], {"corpus": memory_table([{"a": 1}], "corpus")}, "columns title and text"),
        ([], {"env": Room(CASE)}, "not an instance of Room"),
        ([], {"env": Stock}, "must be a subclass"),
        ([], {"env": fetch}, "cannot be async"),
        ([], {"env": lambda: Room(CASE)}, r"must take \(case\)"),
        ([], {"env": lambda case: case}, "not Case"),
        ([], {"env": lambda case: 1 / 0}, "ZeroDivisionError"),
        ([], {"env": lambda case, only=Room(CASE): only}, "same world twice"),  # noqa: B008
    ],
)
def test_the_wrong_kind_of_object_is_refused(tools, options, message):
    with pytest.raises(KurabeError, match=message):
        sources = environments(*tools, **options)
        sources.open(CASE), sources.open(CASE)


def test_the_same_tools_serve_one_event_loop_and_then_another():
    async def search(sources, round_):
        async def one(number):
            await (tools := sources.open(CASE)).begin()
            return (await tools.step(Action.of("search", f"Oslo{'_' * (round_ + number)}")))[0]

        try:
            return set(await asyncio.gather(*map(one, range(8))))
        finally:
            await sources.close()

    page = {"query": {"pages": [{"title": "Oslo", "extract": PAGES[0]["text"]}]}}
    with ScriptedServer(Slow(0.01, page)) as wiki:
        corpus = environments(corpus=memory_table(PAGES, "corpus"))
        for sources in (corpus, environments(f"wikipedia:{wiki.origin}")):
            for round_ in (0, 8):
                assert asyncio.run(search(sources, round_)) == {PAGES[0]["text"]}
