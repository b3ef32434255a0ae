"""Reading flags, an experiment file or keyword arguments into an `Experiment`."""

import re
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from kurabe.config import shapes
from kurabe.config.experiment import ALIASES, COLUMN_OPTIONS, OPTIONS, Experiment, ModelEntry
from kurabe.core.errors import KurabeError, suggest
from kurabe.core.objects import object_name
from kurabe.core.secrets import find_keys, load_env_file
from kurabe.core.text import as_text
from kurabe.data.formats.base import Table
from kurabe.data.source import Source

Options = dict[str, Any]

SOURCE_ALIASES = {"data": "path", "file": "path", "source": "path"}
OBJECT_FIELDS = ("table", "object")
"""The fields of a `Source` and a `ModelEntry` that only kurabe fills in."""
_MOST_EXPERIMENT_BYTES = 1_000_000
_PREFIX = re.compile(r"(python:|hf:|vllm:)?(.*)", re.DOTALL)
_FILE_ARGUMENT = re.compile(r"""(?<=worked=)(['"]?)([^'",()\[\]]+)\1""")


def read_experiment(source: Any, given: Mapping[str, Any]) -> Experiment:
    """The experiment that some data or an experiment file, and some options, describe."""
    load_env_file()
    options = _with_tables(_tidy(given, ""))
    written = _experiment_file(source)
    if written is None:
        return _build(options if source is None else options | {"data": _sources(source)}, "")
    where = f"{source}: "
    from_file = _beside(_tidy(written, where), Path(source).parent)
    if not from_file.get("data"):
        raise KurabeError(f"{where}an experiment needs `data`, and a file of cases must be a list.")
    _build(from_file, where)
    for entry in (*from_file.get("models", ()), *from_file["data"]):
        for key in options.keys() & entry.keys() - {"model_option"}:
            del entry[key]  # Flags override the file, entries included.
    return _build(from_file | options, "")


def as_table(data: Any, name: str) -> Any:
    """A file's name as it is, and rows in memory as a `Table` that messages call `name`."""
    if isinstance(data, str | PathLike | Table):
        return shapes.as_given(data)
    from kurabe.data.formats.memory import memory_table

    return memory_table(data, name)


def _tables(data: Any, name: str) -> list[Any]:
    """One set of rows, or a list of files and sets of rows."""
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


def _with_tables(options: Options) -> Options:
    for key in options.keys() & {"train", "corpus", "baseline"}:
        options[key] = as_table(options[key], key)
    return options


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
        return _shaped(given, ["data", *OPTIONS], ALIASES)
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
        entries = (e if isinstance(e, Mapping) else {"path": e} for e in shapes.texts(value))
        return [_shaped(entry, Source.__struct_fields__, SOURCE_ALIASES) for entry in entries]
    if key == "models":
        return _model_entries(shapes.items(value))
    if key == "pred":
        return _tables(value, "pred") if not isinstance(value, list) or value else []
    return OPTIONS[key].shape(value) if key in OPTIONS else shapes.as_given(value)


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
    names = [each for each in (*e.tools, e.judge, e.otlp) if isinstance(each, str)]
    find_keys(as_text([models, e.base_url, e.model_option, [*map(str, e.strategies)], names]))
    return e


def _beside(options: Options, folder: Path) -> Options:
    """Make an experiment file's paths relative to its folder, where the file named is there."""
    for entry in (options, *options.get("data", ())):
        for key, value in entry.items():
            kind = "input" if key == "path" else OPTIONS[key].path if key in OPTIONS else None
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
    prefix, rest = _PREFIX.findall(str(reference))[0]
    if maybe_a_name and not prefix and "." not in rest:  # Such as `webshop`, `label` or `last`.
        return reference
    # A function, a column or a sheet may follow the file's name.
    for path in (rest, re.split("[:#]", rest)[0]):
        if path and _exists(folder / path):
            return f"{prefix}{folder / path}{rest[len(path) :]}" if folder.parts else reference
    return reference


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # Such as a name too long to be a file's.
        return False
