"""Deciding whether a command goes on with an earlier run, and what of that run it may keep."""

import asyncio
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

from msgspec import Struct

from kurabe.core.objects import state_hash
from kurabe.core.run import RunInfo
from kurabe.core.text import digest
from kurabe.core.usermodules import file_hash, imported_files
from kurabe.core.version import VERSION
from kurabe.runner.arms import Setup
from kurabe.runner.plan import Plan
from kurabe.runner.progress import Progress
from kurabe.store.store import Store

UNCALIBRATED = "Some calls failed while an arm was calibrated, so its score may change."
# The first release hashed its own code into each fingerprint. With that hash, its runs are found.
_FIRST_RELEASE = "3c0689075eb801d8f9c06525f2456fb5"
_READING_PACKAGES = ("reading", "tasks", "scoring", "strategies", "environments")
_RESUMED = "Resumed run "
_POLL_SECONDS = 0.1


class _ArmKey(Struct):
    model: str
    strategy: str
    prompt: str | None
    noise: str | None
    engine: str


def fingerprint_of(plan: Plan) -> str:
    """The same for two commands that ask the same of the same cases. Stored runs depend on it."""
    info, setup, calls = plan.info, plan.setup, plan.calls
    arms = [arm.describe() for arm in plan.arms]
    parts = [part for arm in plan.arms for part in arm.strategy.walk()]
    files = [*plan.plugins, *(file for part in parts for file in part.files())]
    judge = next((name for name, model in setup.models.items() if model is setup.judge), None)
    instructions = {arm.prompt: arm.instruction for arm in arms if arm.instruction is not None}
    return digest(
        _FIRST_RELEASE,
        (info.task, setup.task, info.data_hash, info.pool_hash),
        [_ArmKey(a.model, a.strategy, a.prompt, a.noise, a.engine) for a in arms],
        [(model.identity, model.settings.shorten) for model in setup.models.values()],
        (info.templates, setup.environments and setup.environments.identity),
        [_content(file) for file in dict.fromkeys(files)],
        (info.seed, info.repeats, calls.temperature, calls.max_tokens, calls.prices),
        (judge, calls.fresh, info.margin if plan.race else None),
        *filter(None, (instructions, plan.variant, calls.stop, calls.batched)),
    )


async def take_turn(store: Store, fingerprint: str, held: ExitStack, progress: Progress) -> bool:
    """Wait for any other process with the same command, and say whether there was one.

    Others then wait until `held` is closed.
    """
    waited = False
    while True:
        with ExitStack() as attempt:
            if attempt.enter_context(store.lock(fingerprint)):
                held.enter_context(attempt.pop_all())
                return waited
        if not waited:
            progress.say("The same command is running already. Waiting for it to end.")
            waited = True
        await asyncio.sleep(_POLL_SECONDS)


class UserCode:
    """Hashes of the user's modules and objects, to tell later whether they have changed."""

    def __init__(self, objects: Mapping[str, Any]) -> None:
        self._objects = objects
        self._states = {name: [state_hash(value)] for name, value in objects.items()}
        self._earlier: dict[str, list[str]] = {}
        self._modules = 0

    def hashes(self, *, ending: bool = False) -> dict[str, list[str]]:
        """What to store. An object may keep counts or caches, so its last state is kept too."""
        self._modules = len(sys.modules)
        files = {os.path.relpath(file): [found] for file, found in imported_files().items()}
        for name, value in self._objects.items() if ending else ():
            self._states[name].append(state_hash(value))
        return self._earlier | files | self._states

    @property
    def grew(self) -> bool:
        """Whether more has been imported since `hashes`, as a function may do when it is called."""
        return len(sys.modules) != self._modules

    def changed_since(self, earlier: Mapping[str, list[str]]) -> str | None:
        """The first module or object that is not as it was. If none is, the two are merged."""
        for name, known in earlier.items():
            if (self._states[name][0] if name in self._states else file_hash(name)) not in known:
                return name
        if not (added := next(iter(self._states.keys() - earlier.keys()), None)):
            self._earlier = dict(earlier)
        return added


def replies_can_change(setup: Setup) -> bool:
    """Whether a model or a tool is the user's own code, or a person."""
    if setup.environments and not setup.environments.reusable:
        return True
    return not all(model.reusable for model in setup.models.values())


def runs_user_code(plan: Plan) -> bool:
    setup = plan.setup
    return bool(
        replies_can_change(setup) or not setup.scorer.reusable or plan.plugins or plan.objects
    )


def begin(
    plan: Plan, earlier: RunInfo | None, store: Store, code: UserCode | None, waited: bool
) -> str:
    """Make `plan.info` go on with an earlier run if that is sound, and say what was decided.

    A run that this command `waited` for is as fresh as its own would be.
    """
    info = plan.info
    info.versions["readers"] = _readers_hash()
    if earlier is None or (plan.calls.fresh and not (waited or _was_cut_short(earlier))):
        return ""
    same_readers = earlier.versions.get("readers") == _readers_hash()
    complete = earlier.state == "complete"
    if complete and (not same_readers or (code and not waited)):
        return ""  # It stays as it is: it may be somebody's baseline.
    doubt = code and _doubt(plan, earlier, code)
    if complete:
        if doubt:
            return ""
        info.race = earlier.race
    elif doubt and replies_can_change(plan.setup):
        return f"Run {earlier.id} is unfinished, but is not resumed: {doubt}."
    elif doubt or not same_readers:
        store.clear_records(earlier.id)  # They are read and scored anew from the stored calls.
    _continue(info, earlier)
    if code and not doubt:
        info.resumed = replies_can_change(plan.setup)
        kept = (
            "your code gave then: its modules are unchanged. If a data file or a service that it"
            " uses has changed"
        )
        if deployed := [m for m in plan.setup.models.values() if getattr(m, "deployed", False)]:
            kept = (
                f"{deployed[0].name} gave then. Nothing here shows whether it has changed since;"
                " if it may have"
            )
        info.notes.append(f"{_RESUMED}{earlier.id}, keeping what {kept}, add --fresh.")
    if complete:
        return f"Replaying run {earlier.id}{'' if waited else '; --fresh would call again'}."
    return f"Resuming run {earlier.id}{', which was --fresh too' if plan.calls.fresh else ''}."


def model_changes(
    store: Store, info: RunInfo, started: float, baseline: str | None
) -> Iterator[tuple[str, bool]]:
    """A warning for each server that has reported more than one model under the same name.

    With each comes whether this run holds replies of a replaced model from before it `started`.
    """
    history = store.served() if info.served else {}
    for identity, used in info.served.items():
        model = next((arm.model for arm in info.arms if arm.engine == identity), identity)
        others = {run: found.get(identity, {}) for run, found in history.items() if run != info.id}
        seen = [(time, name) for names in others.values() for name, time in names.items()]
        latest = max([*seen, *((time, name) for name, time in used.items())])[1]
        if old := [name for name in used if name != latest]:
            yield (
                f"{model}: the server last reported the model {latest}, but this run holds replies"
                f" from {', '.join(old)}. If the model was replaced, add --fresh to call it again.",
                any(used[name] < started for name in old),
            )
            continue
        # Said by the first run to meet the new model, and by any that is compared with the old.
        if any(name == latest for _, name in seen):
            seen = [(time, name) for name, time in others.get(baseline or "", {}).items()]
        if seen and max(seen)[1] != latest:
            yield (
                f"{model}: the server now reports the model {latest}, where it reported"
                f" {max(seen)[1]}. To compare like with like, repeat earlier runs with --fresh.",
                False,
            )


def _continue(info: RunInfo, earlier: RunInfo) -> None:
    info.id, info.created = earlier.id, earlier.created
    info.fitted, info.served = earlier.fitted, earlier.served
    notes = (note for note in earlier.notes if not note.startswith(_RESUMED))
    info.notes = list(dict.fromkeys([*info.notes, *notes]))


def _was_cut_short(run: RunInfo) -> bool:
    """Whether something stopped it, as against its reaching the end with errors."""
    return run.state in ("running", "interrupted") or run.stopped not in ("", UNCALIBRATED)


def _doubt(plan: Plan, earlier: RunInfo, code: UserCode) -> str | None:
    """Why what the user's code gave in an earlier run cannot be kept, if it cannot."""
    if plan.gated:
        return "a gate judges only what your code gives now"
    if earlier.user_code is not None:
        changed = code.changed_since(earlier.user_code)
    else:  # The first release kept no hashes, but for those of the files that it was given.
        started = datetime.fromisoformat(earlier.created).timestamp() + 1
        named = [*plan.plugins, *(getattr(m, "file", None) for m in plan.setup.models.values())]
        files = imported_files().keys() - {str(Path(file).resolve()) for file in named if file}
        changed = next((f for f in files if Path(f).stat().st_mtime > started), None)
    return changed and f"{changed} has changed since"


def _content(file: str) -> bytes | None:
    with suppress(OSError):
        return Path(file).read_bytes()
    return None


@cache
def _readers_hash() -> str:
    """Changes with the code that makes records, so an upgrade reads stored replies anew."""
    root = Path(__file__).parent.parent
    files = (file for package in _READING_PACKAGES for file in (root / package).rglob("*.*"))
    return digest(VERSION, [file.read_bytes() for file in sorted(files) if file.suffix != ".pyc"])
