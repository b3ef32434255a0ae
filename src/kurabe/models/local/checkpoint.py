"""A model's files, in a folder or from the Hugging Face Hub."""

import json
import os
from functools import cached_property
from pathlib import Path
from typing import Any

from kurabe.core.text import digest
from kurabe.models.base import SourceError

_TOKENIZERS = ("tokenizer.json", "tokenizer.model", "spiece.model", "vocab.json", "vocab.txt")
_SMALL_FILES = (
    *_TOKENIZERS,
    "merges.txt",
    "added_tokens.json",
    "config.json",
    "generation_config.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
)
_PROCESSOR = "*processor_config.json"
_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
"""In order of preference. Either may be in shards, which NAME.index.json lists."""


def weight_files(folder: Path) -> list[Path]:
    """The files that hold the weights; none unless all of them are there."""
    for name in _WEIGHTS:
        if (folder / name).is_file():
            return [folder / name]
        if shards := _read_json(folder / f"{name}.index.json").get("weight_map"):
            files = [folder / shard for shard in sorted(set(shards.values()))]
            if all(file.is_file() for file in files):
                return files
    return []


class Checkpoint:
    """A model's files. Building one downloads only the config and tokenizer, unless cached."""

    def __init__(self, target: str, revision: object = None) -> None:
        self.target = target
        folder = Path(target).expanduser()
        self.on_hub = not (target and folder.exists())
        if revision and not self.on_hub:
            raise SourceError(f"{target} is a folder, so it has no revision {revision!r}.")
        self.folder = self._snapshot(str(revision or "main")) if self.on_hub else folder.resolve()
        self.config = _read_json(self.folder / "config.json")
        if not self.config:
            raise SourceError(f"{target} has no config.json, so it is not a model's folder.")

    @cached_property
    def version(self) -> str:
        """The Hub's revision, or a hash of a folder's files, as the identity shows it."""
        if self.on_hub:
            return f"revision {self.folder.name[:7]}"
        weights = [(file.name, file.stat()) for file in weight_files(self.folder)]
        stamps = [(name, stat.st_size, stat.st_mtime_ns) for name, stat in weights]
        small = [
            file.read_bytes() for name in _SMALL_FILES if (file := self.folder / name).exists()
        ]
        return f"files {digest(str(self.folder), stamps, small)[:12]}"

    @cached_property
    def tokenizer_config(self) -> dict[str, Any]:
        older = _read_json(self.folder / "special_tokens_map.json")
        return older | _read_json(self.folder / "tokenizer_config.json")

    @cached_property
    def chat_template(self) -> str | None:
        if (file := self.folder / "chat_template.jinja").is_file():
            return file.read_text(encoding="utf-8-sig")
        template = self.tokenizer_config.get("chat_template")
        if isinstance(template, list):
            return {entry["name"]: entry["template"] for entry in template}.get("default")
        return template or None

    @property
    def special_tokens(self) -> dict[str, str]:
        """The text of each special token by its name in chat templates, such as `bos_token`."""
        named = {
            name: value.get("content") if isinstance(value, dict) else value
            for name, value in self.tokenizer_config.items()
            if name.endswith("_token")
        }
        return {name: text for name, text in named.items() if isinstance(text, str)}

    @property
    def end_tokens(self) -> list[int]:
        """The ids that the configs say end a reply."""
        generation = _read_json(self.folder / "generation_config.json")
        found = generation.get("eos_token_id", self.config.get("eos_token_id"))
        return [found] if isinstance(found, int) else list(found or ())

    @property
    def window(self) -> int | None:
        """How many tokens the model takes; None if its files do not say."""
        config = self.config.get("text_config", self.config)
        for field in ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length"):
            if isinstance(size := config.get(field), int):
                return size
        size = self.tokenizer_config.get("model_max_length")
        return size if isinstance(size, int) and size < 10**9 else None

    def fetch_weights(self) -> None:
        """Download the weights, in one format only, unless they are here."""
        for name in _WEIGHTS:
            if self.on_hub and not weight_files(self.folder):
                stem, suffix = name.split(".")
                files = [name, f"{name}.index.json", f"{stem}-*.{suffix}"]
                self._download(self.folder.name, [*_SMALL_FILES, *files])
        if not weight_files(self.folder):
            raise SourceError(f"{self.target} has no whole {' or '.join(_WEIGHTS)}.")

    def fetch_processor(self) -> None:
        """Download the settings without which vLLM refuses a model that also takes images."""
        wanted = self.on_hub and not self.config.keys().isdisjoint(
            ("vision_config", "audio_config")
        )
        if wanted and not any(self.folder.glob(_PROCESSOR)):
            self._download(self.folder.name, [_PROCESSOR])

    def _snapshot(self, revision: str) -> Path:
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        from huggingface_hub import try_to_load_from_cache

        try:  # `snapshot_download` would import the whole HTTP client, even for local files.
            config = try_to_load_from_cache(self.target, "config.json", revision=revision)
        except ValueError:
            raise SourceError(
                f"{self.target!r} is neither a model's folder nor a Hugging Face name."
            ) from None
        if isinstance(config, str):
            folder = Path(config).parent
            # Another program may have fetched the config alone.
            described = (folder / "tokenizer_config.json").exists() or weight_files(folder)
            if described and any((folder / name).exists() for name in _TOKENIZERS):
                return folder
        # The config comes last: a download cut short must not pass for a model with no template.
        folder = self._download(revision, [name for name in _SMALL_FILES if name != "config.json"])
        return self._download(folder.name, ["config.json"])

    def _download(self, revision: str, files: list[str]) -> Path:
        from huggingface_hub import errors, snapshot_download

        try:
            return Path(snapshot_download(self.target, revision=revision, allow_patterns=files))
        except errors.GatedRepoError as error:
            raise SourceError(
                f"{self.target} is gated. Accept its terms on huggingface.co, and set HF_TOKEN."
            ) from error
        except errors.RepositoryNotFoundError as error:
            raise SourceError(
                f"{self.target} is not a folder here, nor a model on huggingface.co."
                " Check the name, or set HF_TOKEN if it is private."
            ) from error
        except Exception as error:  # The client passes on its HTTP library's errors too.
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise SourceError(
                f"Cannot download {self.target}; check its name and the connection. {cause}"
            ) from error


def _read_json(path: Path) -> dict[str, Any]:
    """A JSON object, which is empty if there is no such file."""
    try:
        value = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, RecursionError) as error:
        raise SourceError(f"{path}: cannot read it: {error}") from error
    if not isinstance(value, dict):
        raise SourceError(f"{path}: it should hold a JSON object.")
    return value
