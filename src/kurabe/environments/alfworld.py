"""ALFWorld (Shridhar et al. 2021): household tasks as text games, run by its own package."""

import asyncio
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AsyncExitStack, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar

import msgspec

from kurabe.core.case import Case, Language
from kurabe.core.errors import KurabeError, missing_extra
from kurabe.core.text import digest, normalise
from kurabe.data.encoding import read_text
from kurabe.environments.base import (
    Environment,
    PerLoopSemaphore,
    StepResult,
    wording,
    worked_episode,
)
from kurabe.models.base import CallError
from kurabe.reading.steps import Action

KINDS = {
    "pick_and_place_simple": "pick",
    "look_at_obj_in_light": "look",
    "pick_clean_then_place_in_recep": "clean",
    "pick_heat_then_place_in_recep": "heat",
    "pick_cool_then_place_in_recep": "cool",
    "pick_two_obj_and_place": "pick-two",
}
MOST_OPEN_GAMES = 8
_ANSWER_SECONDS = 300
_GOAL = re.compile(r'Your task is to: *([^"\n]+)')
_NOISE = re.compile(r"-= Welcome .*? =-|You arrive at loc \d+\. *|Your task is to:.*")
_PUT = re.compile(r"(?:put|move) (.+?) (?:in/on|in|on|to|into|onto) (.+)")


class _GameFile(msgspec.Struct):
    pddl_domain: str
    pddl_problem: str
    grammar: str
    solvable: bool = True


class _Trajectory(msgspec.Struct):
    task_type: str = ""


class Alfworld(Environment):
    """A game file's world. The reward is 1 when its task is done, and nothing else ends it."""

    instruction = wording("alfworld", "en")["rules"]
    steps = 50
    timeout = None
    reusable: ClassVar[bool] = True
    _open_games = PerLoopSemaphore(MOST_OPEN_GAMES)

    def __init__(self, case: Case, language: Language = "en") -> None:
        if not (find_spec("alfworld") and find_spec("fast_downward")):
            raise missing_extra("--env alfworld", "alfworld")
        if "game" not in case.extra:
            raise KurabeError("--env alfworld plays game files: kurabe run FOLDER --env alfworld")
        super().__init__(case, language)
        kind = case.tags.get("kind")
        self.example = worked_episode(f"alfworld-{kind if kind in KINDS.values() else 'pick'}")
        self._held = AsyncExitStack()
        self._commands: list[str] = []
        self._waiting = False

    @classmethod
    def episodes(cls, source: Path) -> Iterable[Case]:
        if not source.is_dir() and source.suffix != ".tw-pddl":
            raise KurabeError(f"{source}: alfworld needs a game.tw-pddl file or a folder of them.")
        return _cases(source)

    async def reset(self) -> str:
        await self._held.enter_async_context(self._open_games.current())
        self._log = self._held.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._game = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "kurabe.environments.alfworld_game"),
            self.case.extra["game"],
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=self._log,
            env=os.environ | {"PYTHONHASHSEED": "0"},  # The game keeps its facts in sets.
            limit=1 << 24,
            start_new_session=True,  # Ctrl-C is for the run, which then closes its games.
        )
        self._held.push_async_callback(self._stop)
        return (await self._answer()).observation

    async def step(self, action: Action) -> StepResult:
        if self._waiting:
            raise CallError(f"{self.case.place}: the game's last action ran out of time.")
        assert self._game.stdin is not None
        self._game.stdin.write(msgspec.json.encode(self._command(action)) + b"\n")
        return await self._answer()

    async def close(self) -> None:
        await self._held.aclose()

    def _command(self, action: Action) -> str:
        """Older games say "put X in/on Y" and newer ones "move X to Y"; either does for both."""
        command = normalise(action.text).rstrip(".")
        if (put := _PUT.fullmatch(command)) and command not in self._commands:
            for form in (r"put \1 in/on \2", r"move \1 to \2"):
                if put.expand(form) in self._commands:
                    return put.expand(form)
        return command if command in self._commands else ""

    async def _answer(self) -> StepResult:
        assert self._game.stdout is not None
        self._waiting = True
        try:
            line = await asyncio.wait_for(self._game.stdout.readline(), _ANSWER_SECONDS)
        except TimeoutError:
            raise CallError(f"{self.case.place}: no answer in {_ANSWER_SECONDS} seconds.") from None
        if not line:
            await self._game.wait()
            self._log.seek(0)
            last = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise CallError(f"{self.case.place}: the game stopped: {last or 'no reason given'}")
        self._waiting = False
        feedback, won, self._commands = msgspec.json.decode(line)
        return StepResult(_NOISE.sub("", feedback).strip(), won, float(won))

    async def _stop(self) -> None:
        with suppress(ProcessLookupError):
            self._game.kill()
        await self._game.communicate(b"")


def _cases(source: Path) -> Iterator[Case]:
    root = source if source.is_dir() else source.parent
    for path in sorted(root.rglob("*.tw-pddl")) if source.is_dir() else [source]:
        try:
            game = msgspec.json.decode(read_text(path), type=_GameFile)
        except (msgspec.DecodeError, RecursionError) as error:
            raise KurabeError(f"{path}: this is not an ALFWorld game: {error}.") from None
        if not game.solvable:
            continue
        if not (goal := _GOAL.search(game.grammar)):
            raise KurabeError(f"{path}: this game states no task.")
        name = path.relative_to(root)
        folder = name.parent if name.name == "game.tw-pddl" and name.parent.name else name
        yield Case(
            folder.as_posix(),
            {"task": f"Your task is to: {goal[1].strip()}"},
            extra={"game": str(path.resolve())},
            checks={"game": digest(game)},
            tags={"kind": _kind(path.resolve())},
            place=str(path),
        )


def _kind(path: Path) -> str:
    """A game's kind, from the traj_data.json beside it, else from its task's folder name."""
    name = path.parent.parent.name.partition("-")[0]
    with suppress(KurabeError, msgspec.DecodeError, RecursionError):
        record = read_text(path.with_name("traj_data.json"))
        name = msgspec.json.decode(record, type=_Trajectory).task_type or name
    return KINDS.get(name, "other")
