import asyncio
import json
import subprocess
import sys
from importlib.util import find_spec

import pytest

from kurabe.core.errors import KurabeError
from kurabe.environments import alfworld
from kurabe.environments.alfworld import KINDS, Alfworld
from kurabe.models.base import CallError
from kurabe.reading.steps import Action
from kurabe.strategies.react import worked_examples

installed = pytest.mark.skipif(not find_spec("alfworld"), reason="needs the alfworld extra")
GAME = {"pddl_domain": "(", "pddl_problem": "(", "grammar": '"Your task is to: sit."'}
WALKTHROUGHS = {
    "look": "go to desk 1; take mug 1 from desk 1; Use desklamp 1.",
    "pick": "go to shelf 10; take vase 1 from shelf 10; go to safe 1; open safe 1;"
    " put vase 1 in/on safe 1",
    "clean": "go to countertop 3; take spatula 1 from countertop 3; go to sinkbasin 1;"
    " clean spatula 1 with sinkbasin 1; go to drawer 1; open drawer 1; put spatula 1 in drawer 1",
    "cool": "go to sinkbasin 1; take tomato 2 from sinkbasin 1; go to fridge 1;"
    " cool tomato 2 with fridge 1; go to microwave 1; open microwave 1;"
    " move tomato 2 to microwave 1",
    "heat": "go to countertop 3; take tomato 1 from countertop 3; go to microwave 1;"
    " heat tomato 1 with microwave 1; go to garbagecan 1; put tomato 1 in/on garbagecan 1",
    "pick-two": "go to toilet 1; take soapbar 2 from toilet 1; go to garbagecan 1;"
    " put soapbar 2 in/on garbagecan 1; go to toilet 1; take soapbar 1 from toilet 1;"
    " go to garbagecan 1; put soapbar 1 in/on garbagecan 1",
}


def write_game(folder, **changes):
    folder.mkdir(parents=True)
    (folder / "game.tw-pddl").write_text(json.dumps(GAME | changes))


async def play(case, commands):
    world = Alfworld(case)
    try:
        first = await world.begin()
        return first, [await world.step(Action(command, command)) for command in commands]
    finally:
        await world.end()


def test_the_public_games_are_five_of_each_kind(shared_data):
    cases = list(Alfworld.episodes(shared_data / "alfworld"))
    assert sorted(case.tags["kind"] for case in cases) == sorted([*KINDS.values()] * 5)
    assert len({case.id for case in cases}) == 30


def test_unsolvable_games_are_left_out_and_moving_changes_no_case(tmp_path):
    write_game(tmp_path / "a/look_at_obj_in_light-Pen/trial")
    write_game(tmp_path / "a/other/trial", solvable=False)
    (before,) = Alfworld.episodes(tmp_path / "a")
    (after,) = Alfworld.episodes((tmp_path / "a").rename(tmp_path / "b"))
    assert (before.id, before.content_hash()) == (after.id, after.content_hash())
    assert (after.fields, after.tags) == ({"task": "Your task is to: sit."}, {"kind": "look"})


def test_what_is_not_a_game_is_refused(tmp_path):
    write_game(tmp_path / "a", grammar=3)
    with pytest.raises(KurabeError, match=r"game.tw-pddl: this is not an ALFWorld game"):
        list(Alfworld.episodes(tmp_path))
    with pytest.raises(KurabeError, match="or a folder of them"):
        Alfworld.episodes(tmp_path / "cases.jsonl")


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    write_game(tmp_path / "a")
    monkeypatch.setattr(alfworld, "find_spec", lambda name: None)
    with pytest.raises(KurabeError, match="'alfworld' extra"):
        Alfworld(*Alfworld.episodes(tmp_path))


@pytest.mark.parametrize("kind", KINDS.values())
def test_each_kind_has_a_worked_example(kind):
    text = alfworld.worked_episode(f"alfworld-{kind}")
    (free,), (monologue,) = worked_examples(text, "free"), worked_examples(text, "monologue")
    assert len(free.turns) == len(monologue.turns) == 2 * text.count("Action:")
    assert "The parts are" in monologue.turns[1].content


@installed
async def test_a_game_that_cannot_load_is_an_error_of_that_case(tmp_path):
    write_game(tmp_path / "a")
    with pytest.raises(CallError, match=r"game.tw-pddl: the game stopped: \w"):
        await play(*Alfworld.episodes(tmp_path), [])


@installed
@pytest.mark.slow
async def test_scripted_players_win_each_kind_at_once(shared_data):
    cases = {case.tags["kind"]: case for case in Alfworld.episodes(shared_data / "alfworld")}
    scripts = {kind: ["fly away", *script.split("; ")] for kind, script in WALKTHROUGHS.items()}
    episodes = await asyncio.gather(*(play(cases[kind], scripts[kind]) for kind in KINDS.values()))
    for first, (refused, *steps, last) in episodes:
        assert first.startswith("You are in the middle of a room.")
        assert refused == ("Nothing happens.", False, 0)
        assert not any(step.done or "loc " in step.observation for step in steps)
        assert (last.done, last.reward) == (True, 1)


@installed
@pytest.mark.slow
def test_a_game_opens_no_connection_and_leaves_no_file(shared_data, tmp_path):
    program = (
        "import sys\n"
        "def refuse(event, details):\n"
        "    if event in ('socket.connect', 'socket.getaddrinfo', 'socket.sendto'):\n"
        "        print(event)\n"
        "        raise OSError\n"
        "sys.addaudithook(refuse)\n"
        "from kurabe.environments.alfworld_game import open_game\n"
        "game = open_game(sys.argv[1])\n"
        "game.reset()\n"
        "print(game.step('inventory')[0].feedback)\n"
    )
    game = min((shared_data / "alfworld").rglob("*.tw-pddl"))
    command = [sys.executable, "-c", program, game]
    output = subprocess.check_output(command, env={"HOME": str(tmp_path)}, text=True)
    assert output == "You are not carrying anything.\n"
    assert not any(tmp_path.iterdir())
