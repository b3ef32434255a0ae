"""Datasets named `hf:OWNER/DATASET[/CONFIG][:SPLIT]`, read without the `datasets` package."""

import re
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from msgspec.structs import replace

from kurabe.core.errors import KurabeError, suggest
from kurabe.data.encoding import read_text
from kurabe.data.formats.base import Table
from kurabe.data.local import File, local_file

Splits = dict[str, list[str]]
"""The files of each split."""
Fetch = Callable[[str], Path]
"""Gets one of a dataset's files onto this machine."""

_REFERENCE = re.compile(r"hf:(?P<name>[\w.-]+/[\w.-]+)(/(?P<config>[^:]+))?(:(?P<split>[\w.-]+))?")
_FOLDER = re.compile(r"hf:(?P<name>(\.{0,2}|~)/.*?|\.)(?P<config>)(:(?P<split>[\w.-]+))?")
_SUFFIXES = ("parquet", "jsonl", "json", "csv", "tsv", "conllu")
_NOT_DATA = re.compile(r"(.*/)?(\.|dataset_(infos?|dict)\.json$|state\.json$)")
_SHARD = re.compile(r"(.+)-\d{5}-of-(\d{5})")
_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}
_DEFAULT_SPLITS = ("test", "validation", "train")
_CONVERTED = "refs/convert/parquet"
"""The revision at which the Hub keeps its Parquet copy of a dataset that a script defines."""


class _Selection(NamedTuple):
    """The configuration and split that a reference names."""

    splits: Splits
    split: str
    fetch: Fetch
    label_names: dict[str, tuple[str, ...]]
    """Those that the dataset card gives."""


def open_dataset(reference: str, open_file: Callable[[File], Table]) -> Table:
    """One split as a table, its shards in order. Only that split is downloaded."""
    splits, split, fetch, label_names = _select(reference)
    name = with_split(reference, split)
    files = splits[split]
    shard = _SHARD.match(files[0]) if files else None
    if not files or (shard and len(files) < int(shard[2])):
        raise KurabeError(f"{name}: some of its files are missing here, and cannot be downloaded.")
    shards = [open_file(local_file(fetch(file), f"{name}, {Path(file).name}")) for file in files]
    guessed = name != reference and len(splits) > 1
    notes = [f"{reference}: read the split {split!r}, of {', '.join(splits)}."] * guessed
    if "/partial-" in files[0]:
        notes.append(f"{name}: the Hub's Parquet copy holds only the first part of this split.")
    return replace(
        shards[0],
        name=name,
        columns=tuple(dict.fromkeys(column for shard in shards for column in shard.columns)),
        rows=lambda: chain.from_iterable(shards),
        label_names=shards[0].label_names or label_names,
        notes=(*notes, *shards[0].notes),
    )


def with_split(reference: str, split: str) -> str:
    """The reference, with this split unless it names its own."""
    return reference if _parse(reference)["split"] else f"{reference}:{split}"


def training_split(reference: str) -> str | None:
    """The same dataset's train split, if it has one that is not the split referred to."""
    selection = _select(reference)
    if selection.split == "train" or not selection.splits.get("train"):
        return None
    return with_split(reference, selection.split).rpartition(":")[0] + ":train"


def other_splits(reference: str) -> list[str]:
    """References to the splits that may have labels where the one referred to has none."""
    selection = _select(reference)
    dataset = with_split(reference, selection.split).rpartition(":")[0]
    others = [split for split in selection.splits if split != selection.split]
    held_out = [split for split in others if _split_of(split) == "validation"]
    return [f"{dataset}:{split}" for split in (*held_out, *{"train"}.intersection(others))]


def _parse(reference: str) -> re.Match[str]:
    if found := _FOLDER.fullmatch(reference) or _REFERENCE.fullmatch(reference):
        return found
    raise KurabeError(
        f"{reference!r} is not of the form hf:OWNER/DATASET[/CONFIG][:SPLIT], "
        "as in hf:stanfordnlp/imdb:test."
    )


def _select(reference: str) -> _Selection:
    found = _parse(reference)
    name, local = found["name"], found.re is _FOLDER
    files, fetch = _folder_files(Path(name).expanduser()) if local else _hub_files(name, "main")
    card = _card(fetch("README.md")) if "README.md" in files else {}
    configs = _declared_configs(card, files) or _inferred_configs(files)
    if not local and (f"{Path(name).name}.py" in files or not configs):
        converted, fetch_converted = _hub_files(name, _CONVERTED)
        if converted:
            configs, fetch = _converted_configs(converted), fetch_converted
    if not configs:
        raise KurabeError(f"{reference}: it has no data files ({', '.join(_SUFFIXES)}).")
    config = found["config"] or _default_config(card, configs)
    if config is None:
        raise KurabeError(
            f"{reference} has several configurations. Name one, as in "
            f"hf:{name}/{next(iter(configs))}. {suggest('', configs)}"
        )
    if config not in configs:
        raise KurabeError(f"{reference}: no configuration {config!r}. {suggest(config, configs)}")
    splits = configs[config]
    split = (found["split"] or "").removeprefix("partial-") or next(
        (s for s in _DEFAULT_SPLITS if s in splits), next(iter(splits))
    )
    if split not in splits and _SPLIT_WORDS.get(split) not in splits:
        raise KurabeError(f"{reference}: no split {split!r}. {suggest(split, splits)}")
    split = split if split in splits else _SPLIT_WORDS[split]
    return _Selection(splits, split, fetch, _card_label_names(card, config))


def _folder_files(folder: Path) -> tuple[list[str], Fetch]:
    if not folder.is_dir():
        raise KurabeError(f"hf:{folder}: there is no such folder.")
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return sorted(path.as_posix() for path in paths), folder.joinpath


def _hub_files(name: str, revision: str) -> tuple[list[str], Fetch]:
    """A dataset on the Hub; when the Hub cannot be reached, what was downloaded of it before."""
    from huggingface_hub import HfApi, constants, errors, hf_hub_download, snapshot_download

    constants.HF_HUB_DISABLE_TELEMETRY = True
    where: dict[str, Any] = {"repo_type": "dataset", "revision": revision}

    def fetch(file: str) -> Path:
        try:
            return Path(hf_hub_download(name, file, **where))
        except errors.GatedRepoError as error:
            raise _no_access(name) from error
        except Exception as error:
            raise KurabeError(f"hf:{name}: cannot download {file}: {_cause(error)}") from error

    try:
        return sorted(HfApi().list_repo_files(name, **where)), fetch
    except errors.RevisionNotFoundError:
        return [], fetch
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise _no_access(name) from error
    except Exception as error:  # The library's HTTP client, and so its errors, vary by version.
        with suppress(errors.LocalEntryNotFoundError):
            # With every file ignored, a snapshot that holds only some splits counts as complete.
            cached = snapshot_download(name, local_files_only=True, ignore_patterns="*", **where)
            return _folder_files(Path(cached))
        raise KurabeError(
            f"hf:{name} is not in the local cache, and the Hub did not list it: {_cause(error)}"
        ) from error


def _no_access(name: str) -> KurabeError:
    return KurabeError(
        f"hf:{name}: the Hub has no such dataset, or it is private or gated. Check the name; "
        "for access, accept the dataset's terms and set HF_TOKEN."
    )


def _cause(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _card(readme: Path) -> dict[str, Any]:
    """The YAML block that opens the dataset's README, with every scalar as text."""
    block = re.match(r"---\n(.*?)\n---", read_text(readme), re.DOTALL)
    with suppress(yaml.YAMLError, RecursionError):
        if block and isinstance(card := yaml.load(block[1], Loader=yaml.BaseLoader), dict):
            return card
    return {}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _mappings(value: Any, *path: str) -> list[dict[str, Any]]:
    """The mappings under a path of keys. A card may give one, or a list of them, at each step."""
    found = [item for item in _listed(value) if isinstance(item, dict)]
    if not path:
        return found
    return [inner for item in found for inner in _mappings(item.get(path[0]), *path[1:])]


def _declared_configs(card: dict[str, Any], files: list[str]) -> dict[str, Splits]:
    """The configurations that the dataset card lists under `configs`."""
    configs = {}
    for config in _mappings(card, "configs"):
        folder = str(config.get("data_dir", "")).strip("/")
        folder += "/" * bool(folder)
        splits: Splits = {}
        for entry in _listed(config.get("data_files")):
            entry = entry if isinstance(entry, dict) else {"path": entry}
            patterns = [f"{folder}{path}".removeprefix("./") for path in _listed(entry.get("path"))]
            matches = [file for file in files if any(_matches(file, p) for p in patterns)]
            splits.setdefault(str(entry.get("split", "train")), []).extend(matches)
        inside = [file for file in files if file.startswith(folder)]
        if splits := splits or _by_split(_data_files(inside)):
            configs[str(config.get("config_name", "default"))] = splits
    return configs


def _matches(file: str, pattern: str) -> bool:
    same_depth = "**" in pattern or file.count("/") == pattern.count("/")
    return same_depth and fnmatchcase(file, pattern.replace("**/", "*"))


def _data_files(files: list[str]) -> list[str]:
    """The data files of one format: the first in `_SUFFIXES` that the dataset has."""
    files = [file for file in files if not _NOT_DATA.match(file)]
    by_suffix = ([f for f in files if f.removesuffix(".gz").endswith(f".{s}")] for s in _SUFFIXES)
    return next(filter(None, by_suffix), [])


def _split_of(file: str) -> str | None:
    if (shard := _SHARD.match(Path(file).name)) and Path(file).parent.name not in _SPLIT_WORDS:
        return shard[1]
    words = reversed(re.split(r"[-._/\s\d]+", file.lower()))
    return next((_SPLIT_WORDS[word] for word in words if word in _SPLIT_WORDS), None)


def _by_split(files: list[str]) -> Splits:
    splits: Splits = {}
    for file in files:
        if split := _split_of(file):
            splits.setdefault(split, []).append(file)
    return splits or ({"train": files} if files else {})


def _inferred_configs(files: list[str]) -> dict[str, Splits]:
    """Without a card, each folder is a configuration and a file's path names its split."""
    folders: dict[str, list[str]] = {}
    for file in _data_files(files):
        parts = [part for part in Path(file).parts[:-1] if part not in ("data", *_SPLIT_WORDS)]
        folders.setdefault("/".join(parts) or "default", []).append(file)
    return {config: _by_split(members) for config, members in folders.items()}


def _converted_configs(files: list[str]) -> dict[str, Splits]:
    """The Parquet copy's paths are CONFIG/SPLIT/FILE. A large split is `partial-SPLIT`."""
    configs: dict[str, Splits] = {}
    for file in _data_files(files):
        if len(parts := file.split("/")) == 3:
            split = re.sub(r"\Apartial-|-part\d+\Z", "", parts[1])
            configs.setdefault(parts[0], {}).setdefault(split, []).append(file)
    return configs


def _default_config(card: dict[str, Any], configs: dict[str, Splits]) -> str | None:
    marked = [
        str(config.get("config_name", "default"))
        for config in _mappings(card, "configs")
        if config.get("default") in ("true", "True")
    ]
    only = list(configs) if len(configs) == 1 else []
    return next((name for name in (*marked, "default", *only) if name in configs), None)


def _card_label_names(card: dict[str, Any], config: str) -> dict[str, tuple[str, ...]]:
    found = {}
    infos = _mappings(card, "dataset_info")
    infos = [info for info in infos if info.get("config_name", config) == config]
    for feature in _mappings(infos, "features"):
        places = (("dtype",), ("sequence",), ("list",), ("large_list",), ("list", "dtype"))
        for labels in (each for at in places for each in _mappings(feature, *at, "class_label")):
            names = labels.get("names")
            names = names.values() if isinstance(names, dict) else _listed(names)
            found[str(feature.get("name"))] = tuple(map(str, names))
    return found
