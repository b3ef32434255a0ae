"""Reading flags, an experiment file or keyword arguments into an `Experiment`."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from kurabe.config import shapes
from kurabe.config.experiment import ALIASES, COLUMN_OPTIONS, OPTIONS, Experiment, ModelEntry
from kurabe.core.errors import KurabeError, suggest
from kurabe.core.objects import object_name
from kurabe.core.prompt import Prompt
from kurabe.core.secrets import find_keys, load_env_file
from kurabe.core.text import as_text
from kurabe.data.formats.base import Table
from kurabe.data.source import Source

Options = dict[str, Any]

SOURCE_ALIASES = {"data": "path", "file": "path", "source": "path"}
OBJECT_FIELDS = ("table", "object")
"""The fields of a `Source` and a `ModelEntry` that only kurabe fills in."""
ARM_KEYS = {"models": "model", "strategies": "strategy", "prompts": "prompt"}
_UNSAID: dict[str, list[Any]] = {"models": [], "strategies": ["zero"], "prompts": [Prompt()]}
_WHOLE_SUITE = {"max_calls", "max_cost", "concurrency", "rpm", "store", "json", "dry_run"}
_MOST_EXPERIMENT_BYTES = 1_000_000
_WORD = re.compile(r"""'[^']*'|"[^"]*"|\S+""")
_PREFIX = re.compile(r"(python:|hf:|vllm:)?(.*)", re.DOTALL)
_FILE_ARGUMENT = re.compile(r"""(?<=worked=)(['"]?)([^'",()\[\]]+)\1""")


def read_experiment(source: Any, given: Mapping[str, Any]) -> Experiment:
    """The experiment that some data or an experiment file, and some options, describe."""
    experiment, *_ = read_suite(source, given)
    if experiment.name:
        raise KurabeError("A `suite` makes several runs: use `kurabe run`, or kurabe.run_suite.")
    return experiment


def read_suite(source: Any, given: Mapping[str, Any]) -> list[Experiment]:
    """An experiment for each entry of a `suite`; without one, the only experiment."""
    load_env_file()
    flags, written = _tidy(given, ""), _experiment_file(source)
    if written is None:
        where, base, flags = "", flags, {}
        base |= {} if source is None else {"data": _sources(source)}
    else:
        where = f"{source}: "
        base = _beside(_tidy(written, where), Path(source).parent)
    entries = flags.pop("suite", base.pop("suite", [{}]))
    experiments = []
    for entry in entries:
        at = f"{where}in the suite's {entry['name']!r}: " if entry else where
        options = _copied(base | entry)
        if "arms" not in entry and "strategies" in entry:
            options.pop("arms", None)  # Its own strategies take the place of the file's arms.
        if not options.get("data") and (entry or written is not None):
            raise KurabeError(
                f"{at}an experiment needs `data`, and a file of cases must be a list."
            )
        if written is not None:
            _build({key: value for key, value in options.items() if key != "arms"}, at)
        for own in (*options.get("models", ()), *options.get("data", ())):
            for key in flags.keys() & own.keys() - {"model_option"}:
                del own[key]  # Flags override the file, entries included.
        # What the file gives to all its entries need not suit the arms of each.
        spare = base.keys() - entry.keys() - flags.keys() if "arms" in entry else set()
        experiments.append(_build(_with_arms(options | flags, spare, at), at * bool(entry)))
    return experiments


def _copied(options: Options) -> Options:
    lists = options.keys() & {"models", "data"}
    return options | {key: [dict(entry) for entry in options[key]] for key in lists}


def as_table(data: Any, name: str) -> Any:
    """A file's name as it is, and rows in memory as a `Table` that messages call `name`."""
    if isinstance(data, str | PathLike | Table):
        return shapes.as_given(data)
    from kurabe.data.formats.memory import memory_table

    return memory_table(data, name)


def _tables(data: Any, name: str) -> list[Any]:
    """One set of rows, or a list of files and sets of rows."""
    data = list(data) if isinstance(data, Iterator | set) else data
    several = isinstance(data, list | tuple) and len(data) > 0 and all(map(_is_data, data))
    if not several:
        return [as_table(data, name)]
    return [as_table(each, f"{name} {number}") for number, each in enumerate(data, 1)]


def _is_data(value: Any) -> bool:
    """Whether an item of a list is a whole file or set of rows, not one row."""
    if isinstance(value, list):
        return bool(value) and all(isinstance(row, Mapping) for row in value)
    is_frame = hasattr(type(value), "columns") or hasattr(type(value), "column_names")
    return isinstance(value, str | PathLike) or (is_frame and not isinstance(value, tuple))


def _sources(data: Any) -> list[Options]:
    found = _tables(data, "rows")
    return [{"path": t} if isinstance(t, str) else {"path": t.name, "table": t} for t in found]


def _experiment_file(source: Any) -> Mapping[str, Any] | None:
    if not isinstance(source, str | Path) or Path(source).suffix.lower() not in (".yaml", ".yml"):
        return None
    if Path(source).is_file() and Path(source).stat().st_size > _MOST_EXPERIMENT_BYTES:
        return None
    from kurabe.data.yamlfile import load_yaml

    content = load_yaml(Path(source))
    return content if isinstance(content, dict) else None


def _tidy(given: Mapping[str, Any], where: str) -> Options:
    """Each option under its own name, and in its one shape."""
    try:
        return _shaped(given, ["data", "arms", "suite", *OPTIONS], ALIASES)
    except KurabeError as error:
        raise KurabeError(f"{where}{error}") from None


def _shaped(given: Mapping[str, Any], known: Iterable[str], aliases: Mapping[str, str]) -> Options:
    known, options = [key for key in known if key not in OBJECT_FIELDS], {}
    for written, value in given.items():
        key = str(written).replace("-", "_")
        if (key := aliases.get(key, key)) not in known:
            raise KurabeError(f"There is no option {written!r}. {suggest(key, known)}")
        if value is not None and not (isinstance(value, tuple) and not value):
            options[key] = _shape(key, value)
    return options


def _shape(key: str, value: Any) -> Any:
    if key == "data":
        if _holds_rows(value):
            return _sources(value)
        entries = (e if isinstance(e, Mapping) else {"path": e} for e in shapes.texts(value))
        return [_shaped(entry, Source.__struct_fields__, SOURCE_ALIASES) for entry in entries]
    if key == "models":
        return _model_entries(shapes.items(value))
    if key in ("train", "corpus", "baseline", "human_labels"):
        return as_table(shapes.text(value), key)
    if key in ("arms", "suite"):
        return _named_entries(key, value)
    if key == "pred":
        return _tables(value, "pred") if not isinstance(value, list) or value else []
    return OPTIONS[key].shape(value) if key in OPTIONS else shapes.as_given(value)


def _holds_rows(value: Any) -> bool:
    """Whether a `data` option holds the rows themselves, as against naming files."""
    if not isinstance(value, list | tuple):
        return not isinstance(value, str | int | PathLike | Mapping)
    return any(
        isinstance(row, Mapping) and not row.keys() & {"path", *SOURCE_ALIASES} for row in value
    )


def _named_entries(key: str, value: Any) -> list[Options]:
    """The entries of `arms` or `suite`, each in its one shape."""
    entries = shapes.items(value)
    if not entries or not all(isinstance(entry, Mapping) for entry in entries):
        raise KurabeError(f"`{key}` must be a list of mappings, each with a `name`.")
    shaped: list[Options] = []
    for number, entry in enumerate(entries, 1):
        name = str(entry.get("name", "")).strip() if entry.get("name") is not None else ""
        try:
            if key == "suite" and not name:
                raise KurabeError("it needs a `name`.")
            if name and any(name == other["name"] for other in shaped):
                raise KurabeError(f"an earlier one is called {name!r} too.")
            rest = {k: v for k, v in entry.items() if k != "name"}
            for unknown in rest.keys() - {*ARM_KEYS, *ARM_KEYS.values()} if key == "arms" else ():
                offered = suggest(str(unknown), ["name", *ARM_KEYS.values()])
                raise KurabeError(f"an arm has no key {unknown!r}. {offered}")
            own = _shaped(rest, ["data", "arms", *OPTIONS], ALIASES)
            for option in own.keys() & _WHOLE_SUITE:
                raise KurabeError(f"`{option}` holds for the whole suite, so it goes beside it.")
        except KurabeError as error:
            raise KurabeError(f"entry {number} of `{key}`: {error}") from None
        shaped.append(own | {"name": name})
    return shaped


def _with_arms(options: Options, spare: set[str], where: str) -> Options:
    """Gather what `arms` name into the three lists, and point each arm at its own."""
    if "arms" not in options:
        return options
    used: dict[str, list[Any]] = {key: [] for key in ARM_KEYS}
    arms = []
    for number, arm in enumerate(options["arms"], 1):
        places = []
        for key, word in ARM_KEYS.items():
            choices = arm.get(key) or options.get(key) or _UNSAID[key]
            if len(choices) != 1:
                cause = f"{len(choices)} are given" if choices else "none is given"
                raise KurabeError(f"{where}entry {number} of `arms` needs one {word}, and {cause}.")
            value = choices[0]
            if key == "models":  # By its name alone, it is the one that `models` describes.
                described = (m for m in options.get(key, ()) if {"name": m.get("name")} == value)
                value = next(described, value)
            if value not in used[key]:
                used[key].append(value)
            places.append(used[key].index(value))
        arms.append(dict(zip(("name", *ARM_KEYS.values()), (arm["name"], *places), strict=True)))
    expressions = " ".join(map(str, used["strategies"]))
    for key, word in ARM_KEYS.items():
        for value in (value for value in options.get(key, ()) if value not in used[key]):
            shown = value.get("name") if isinstance(value, dict) else value
            if key == "models" and (str(shown) in expressions or shown == options.get("judge")):
                used[key].append(value)
            elif key not in spare:
                raise KurabeError(f"{where}no entry of `arms` uses the {word} {shown}.")
    return options | used | {"arms": arms}


def _model_entries(models: list[Any]) -> list[Options]:
    """Each model's settings. An object is named after itself, and numbered if others are alike."""
    entries: list[Options] = []
    for model in models:
        if model is None:
            raise KurabeError("One of the models is None.")
        entry = dict(model) if isinstance(model, Mapping) else {"model": model}
        given = None if isinstance(entry.get("model", ""), str) else entry.pop("model")
        entry = _shaped(entry, ModelEntry.__struct_fields__, {**ALIASES, "model": "name"})
        if given is not None:
            own = getattr(given, "name", None)
            name = own if isinstance(own, str) else object_name(given)
            taken = {each.get("name") for each in entries}
            free = (name, *(f"{name}#{number}" for number in range(2, len(entries) + 2)))
            entry = {"name": next(n for n in free if n not in taken), "object": given} | entry
        entries.append(entry)
    return entries


def _build(options: Options, where: str) -> Experiment:
    columns = {key: options[key] for key in COLUMN_OPTIONS if key in options}
    options = options | {"data": [columns | entry for entry in options.get("data", ())]}
    try:
        e = msgspec.convert(options, Experiment, strict=False)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).replace("`", "").partition(" - at $.")
        key = re.split(r"[.\[]", place)[0]
        shown = f" {options[key]!r}" if isinstance(options.get(key), str | int | float) else ""
        hint = " It is a fraction: 90% is 0.9." if "<= 1.0" in problem or "< 1.0" in problem else ""
        raise KurabeError(
            f"{where}{place or 'An option'} cannot be{shown or ' that'}: {problem}.{hint}"
        ) from None
    models = [replace(entry, object=None) for entry in e.models]
    names = [each for each in (*e.tools, e.judge, e.proposer, e.otlp) if isinstance(each, str)]
    settings = e.model_option, e.judge_option, e.proposer_option
    find_keys(as_text([models, e.base_url, settings, [*map(str, e.strategies)], names]))
    return e


def _beside(options: Options, folder: Path) -> Options:
    """Make an experiment file's paths relative to its folder, where the file named is there."""
    for entry in (*options.get("arms", ()), *options.get("suite", ())):
        _beside(entry, folder)
    for entry in (options, *options.get("data", ())):
        for key, value in entry.items():
            kind = "input" if key == "path" else OPTIONS[key].path if key in OPTIONS else None
            if isinstance(value, Table):
                continue
            if kind == "output":
                entry[key] = str(folder / str(value))
            elif kind:
                entry[key] = _moved(value, folder, maybe_a_name=kind == "maybe")
    for entry in options.get("models", ()):
        entry["name"] = _moved(entry.get("name", ""), folder, maybe_a_name=True)
    if "strategies" in options:
        options["strategies"] = [
            _FILE_ARGUMENT.sub(lambda m: as_text(_moved(m[2], folder, maybe_a_name=True)), str(s))
            for s in options["strategies"]
        ]
    return options


def _moved(reference: Any, folder: Path, *, maybe_a_name: bool) -> Any:
    if isinstance(reference, list):
        return [_moved(item, folder, maybe_a_name=maybe_a_name) for item in reference]
    if isinstance(reference, dict):  # A check, whose function is in a file.
        files = {key: reference[key] for key in reference.keys() & {"function"}}
        return reference | {k: _moved(v, folder, maybe_a_name=True) for k, v in files.items()}
    if str(reference).startswith("mcp:"):  # A command, any of whose words may be a file.
        moved = _WORD.sub(lambda word: _moved_word(word[0], folder), reference[4:])
        return f"mcp:{moved}"
    prefix, rest = _PREFIX.findall(str(reference))[0]
    if maybe_a_name and not prefix and "." not in rest:  # Such as `webshop`, `label` or `last`.
        return reference
    # A function, a column or a sheet may follow the file's name.
    for path in (rest, re.split("[:#]", rest)[0]):
        if path and _exists(folder / path):
            return f"{prefix}{folder / path}{rest[len(path) :]}" if folder.parts else reference
    return reference


def _moved_word(word: str, folder: Path) -> str:
    path = word.strip("'\"")
    is_path = ("." in path or "/" in path) and _exists(folder / path)
    return shlex.quote(str(folder / path)) if is_path and folder.parts else word


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # Such as a name too long to be a file's.
        return False
