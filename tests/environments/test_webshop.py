import json

import pytest
from msgspec.structs import replace

from kurabe.core.errors import KurabeError
from kurabe.environments.base import worked_episode
from kurabe.environments.webshop import Goal, Product, Webshop, reward, type_match
from kurabe.reading.steps import Action, read_step
from kurabe.strategies.react import worked_examples


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KURABE_CACHE", str(tmp_path / "cache"))


def crawled(asin, name, **more):
    """A product in the form of items_shuffle.json."""
    return {
        "asin": asin,
        "name": name,
        "pricing": "",
        "full_description": "",
        "small_description": "",
        "customization_options": "",
        "query": "Mugs ",
        "category": "garden",
        "product_category": "Home › Kitchen › Mugs",
    } | more


@pytest.fixture
def folder(tmp_path):
    options = {
        "Color": [{"value": "Red/White", "image": None}, {"value": "Blue"}],
        "Lid": [{"value": "Blue"}],
        "Size": None,
    }
    mug = crawled(
        "B1",
        "Stoneware Tea Mug",
        pricing="$8.00 - $12.00",
        customization_options=options,
        small_description=["Dishwasher safe"],
    )
    cups = [crawled(f"C{n}", f"Paper Cup {n}", pricing="$1,200.50") for n in range(25)]
    request = {"instruction": "a red mug.", "instruction_attributes": ["dishwasher safe"]}
    template = {"instruction": "Find me mugs", "instruction_attributes": ["hand made"]}
    files = {
        "items_shuffle_1000.json": [mug, *cups, mug, crawled("nan", "")],
        "items_ins_v2_1000.json": {"B1": {"attributes": ["hand made"], **template}},
        "items_human_ins.json": {"B1": [request | {"instruction_options": ["red | white"]}]},
    }
    for name, content in files.items():
        (tmp_path / name).write_text(json.dumps(content))
    return tmp_path


def play(case, *actions):
    shop = Webshop(case)
    shop.reset()
    return [shop.step(read_step(f"Action: {action}").action) for action in actions]


def test_the_original_files_give_a_goal_for_each_instruction(folder):
    human, template = Webshop.episodes(folder)
    assert human.fields["request"].startswith("Request: a red mug, and price lower than ")
    assert (human.tags, template.id) == ({"kind": "garden", "request": "human"}, "B1-template")
    assert " and lid: blue" in template.fields["request"]


def test_buying_the_right_thing_earns_one_and_a_missed_option_less(folder):
    case, _ = Webshop.episodes(folder)
    found, page, _, bought = play(
        case, "search[tea mugs]", "click[b1]", "click[Red | White]", "click[buy now]"
    )
    assert "[B1] Stoneware Tea Mug $10.00" in found.observation
    assert "color: [red | white] [blue]" in page.observation
    assert (page.done, bought.done, bought.reward) == (False, True, 1)
    assert play(case, "search[mug]", "click[B1]", "click[Buy Now]")[-1].reward == 2 / 3


def test_result_pages(folder):
    case, _ = Webshop.episodes(folder)
    pages = play(case, "search[cup]", "click[Next >]", "click[next]", "click[C24]", "click[< Prev]")
    first, _, third, item, back = (page.observation for page in pages)
    assert first.count("$1200.50") == 10 and "Page 1 (25 results)" in first and "Prev" not in first
    assert third.count("$") == 5 and "Next" not in third
    assert "Paper Cup 24" in item and back == third


def test_options_outlast_a_detail_page_but_not_the_product(folder):
    case, _ = Webshop.episodes(folder)
    start = ["search[mug]", "click[B1]", "click[red | white]"]
    kept = play(case, *start, "click[Features]", "click[< Prev]", "click[Buy Now]")
    assert "Dishwasher safe" in kept[3].observation and kept[-1].reward == 1
    assert play(case, *start, "click[< Prev]", "click[B1]", "click[Buy Now]")[-1].reward < 1
    both = play(case, *start, "click[blue]", "click[blue]")[-1]
    assert both.observation == "Selected: color: blue, lid: blue"


def test_mistakes_are_observations(folder):
    case, _ = Webshop.episodes(folder)
    results = play(case, "click[Buy Now]", "dance", "search[]", 'search[" OR zebra* NEAR(]')
    assert not any(result.done for result in results)
    assert "no button" in results[0].observation and "Invalid" in results[1].observation
    assert all("(0 results)" in result.observation for result in results[2:])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("items_shuffle_1000.json", '[{"asin": "B1"}]', "row 1: this is not a WebShop product"),
        ("items_human_ins.json", "[1]", "items_human_ins.json: these are not WebShop"),
        ("items_shuffle_1000.json", '[{"asin": "Z", "name": "x"}]', "no product has an instr"),
        ("items_shuffle.json", "[]", "several product files"),
    ],
)
def test_bad_files_are_refused(folder, name, content, message):
    (folder / name).write_text(content)
    with pytest.raises(KurabeError, match=message):
        Webshop.episodes(folder)


NOUNS = "oak desk lamp shade bulb cord brass base switch studio office"
WANTED = Product("A", NOUNS, 10, query="lamps", categories=("Home", "Lighting", "Lamps"))


@pytest.mark.parametrize(
    ("bought", "expected"),
    [
        (Product("B", "garden hose for the win", 1, query="lamps"), 0),
        (Product("B", "lamp", 1, query="lamps"), 0.1),
        (Product("B", "desk lamp", 1, query="lamps"), 1),
        (Product("B", "desk lamp", 1, categories=("Lighting", "Home")), 1),
        (Product("B", "desk lamp", 1, categories=("Home",)), 0.5),
        (Product("B", "Oak Desk Lamp", 1), 1),
    ],
)
def test_the_type_factor(bought, expected):
    assert type_match(WANTED, bought) == expected


def test_the_reward_counts_attributes_options_and_price():
    goal = Goal("g", "A", "", ("easy clean", "solid wood", "dimmable"), ("warm white", "tall"), 20)
    bought = replace(WANTED, attributes=("clean easy",), description="Made of SOLID WOOD.")
    assert reward(goal, WANTED, bought, ["white, warm", "short"]) == 4 / 6
    assert (
        reward(
            goal,
            WANTED,
            replace(bought, price=20.01, title="desk lamp", query="", categories=()),
            [],
        )
        == 0.5 * 2 / 6
    )


def test_a_scripted_player_earns_one_on_every_public_goal(shared_data):
    cases = Webshop.episodes(shared_data / "webshop")
    assert (len(cases), sum(case.tags["request"] == "human" for case in cases)) == (428, 13)
    for case in cases:
        shop, goal = Webshop(case), case.checks["goal"]
        page = shop.step(Action.of("search", shop._shop.product(goal["asin"]).title)).observation
        assert f"[{goal['asin']}]" in page
        for button in (goal["asin"], *goal["options"]):
            shop.step(Action.of("click", button))
        assert shop.step(Action.of("click", "Buy Now"))[1:] == (True, 1), case.id


def test_the_worked_example_reads():
    (example,) = worked_examples(worked_episode("webshop"), "none")
    assert example.turns[-1].content == "Action: click[Buy Now]"
