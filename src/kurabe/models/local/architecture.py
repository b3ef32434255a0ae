"""Which checkpoints the embedded engine takes.

A config field that the conversion ignored would give wrong replies and no error. So every field
is either built into the graph, known not to affect the output, or a reason to refuse.
"""

import tomllib
from pathlib import Path
from typing import Any

from msgspec import Struct

_FAMILIES = {
    "llama": "LlamaForCausalLM",
    "qwen2": "Qwen2ForCausalLM",
    "qwen3": "Qwen3ForCausalLM",
    "mistral": "MistralForCausalLM",
    "smollm3": "SmolLM3ForCausalLM",
}
_FIELDS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
_LLAMA3_ROPE = {"factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings"}


class Shape(Struct, frozen=True):
    """The dimensions of a Llama-like decoder."""

    layers: int
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int
    parameters: int

    @classmethod
    def of(cls, config: dict[str, Any]) -> "Shape":
        width, heads = config["hidden_size"], config["num_attention_heads"]
        kv_heads = config.get("num_key_value_heads") or heads
        head_size = config.get("head_dim") or width // heads
        layers, vocabulary = config["num_hidden_layers"], config["vocab_size"]
        layer = width * (2 * head_size * (heads + kv_heads) + 3 * config["intermediate_size"])
        embeddings = width * vocabulary * (1 if config.get("tie_word_embeddings") else 2)
        return cls(layers, heads, kv_heads, head_size, vocabulary, layers * layer + embeddings)


def rope_settings(config: dict[str, Any]) -> dict[str, Any]:
    """The rotary embedding's settings, which transformers 4 and 5 write in different places."""
    given = dict(config.get("rope_scaling") or config.get("rope_parameters") or {})
    kind = given.pop("type", "default")
    theta = config.get("rope_theta", 2e6 if config.get("model_type") == "smollm3" else 1e4)
    return {"rope_type": kind, "rope_theta": theta, **given}


def is_rotary(config: dict[str, Any], layer: int) -> bool:
    """Whether a layer has a rotary embedding. Every fourth of SmolLM3's has none."""
    return config["model_type"] != "smollm3" or bool(config["no_rope_layers"][layer])


def unsupported(config: dict[str, Any]) -> str | None:
    """What the embedded engine cannot run in this config, as a noun phrase; None if nothing."""
    family = config.get("model_type")
    if family not in _FAMILIES:
        return f"the {family!r} architecture"
    if (classes := config.get("architectures")) and classes != [_FAMILIES[family]]:
        return f"the {classes[0]!r} architecture"
    for field in _FIELDS["sizes"] + _FIELDS["stated"].get(family, []):
        if not isinstance(config.get(field), int) or config[field] <= 0:
            return f"a config without {field}"
    known = _FIELDS["sizes"] + _FIELDS["built"] + _FIELDS["ignored"]
    for field, value in config.items():
        if not (field in known or field.startswith("_") or value == _FIELDS["fixed"].get(field)):
            return f"the config's {field}"
    if _slides(config):
        return "sliding-window attention"
    if (
        family == "smollm3"
        and len(config.get("no_rope_layers") or ()) < config["num_hidden_layers"]
    ):
        return "a config without no_rope_layers"
    if Shape.of(config).head_size % 16:
        return "attention heads whose size is not a multiple of 16"
    rope = rope_settings(config)
    scaling = (rope["rope_type"], set(rope) - {"rope_type", "rope_theta"})
    if scaling not in (("default", set()), ("llama3", _LLAMA3_ROPE)):
        return f"this {rope['rope_type']!r} rope scaling"
    return None


def _slides(config: dict[str, Any]) -> bool:
    if set(config.get("layer_types") or ()) - {"full_attention"}:
        return True
    if config["model_type"] == "mistral":  # Its window is 4,096 unless the config says otherwise.
        window = config.get("sliding_window", 4096)
        return window is not None and window < config["max_position_embeddings"]
    return config["model_type"] == "llama" and bool(config.get("sliding_window"))
