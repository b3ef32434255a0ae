"""Turning a safetensors checkpoint into a folder that OpenVINO GenAI loads."""

import importlib
import json
import logging
import shutil
import time
from math import gcd
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 - gives NumPy the bfloat16 that safetensors asks it for
import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from kurabe.core.errors import KurabeError
from kurabe.models.local.architecture import Shape, is_rotary, rope_settings
from kurabe.models.local.checkpoint import weight_files
from kurabe.models.local.runtime import ops, ov, transformations

_PROGRESS_SECONDS = 3
_WEIGHTS_TOGETHER = 64
Node = Any
_log = logging.getLogger(__name__)


def convert(
    source: Path,
    config: dict[str, Any],
    target: Path,
    vocabulary: list[bytes],
    end_token: int,
    *,
    int8: bool = False,
) -> None:
    """Make `target` unless it exists. It appears whole or not at all, under a file lock."""
    scratch = target.with_suffix(".part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_suffix(".lock")):
            if target.exists():
                return
            shutil.rmtree(scratch, ignore_errors=True)  # Left by a process that was killed.
            scratch.mkdir()
            try:
                _save(_decoder(source, config, int8), scratch / "openvino_model.xml")
                _save(_detokenizer(vocabulary, end_token), scratch / "openvino_detokenizer.xml")
                settings = json.dumps({"eos_token_id": end_token})
                (scratch / "generation_config.json").write_text(settings)
                scratch.rename(target)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise KurabeError(
            f"{target.parent}: cannot write the converted model: {error.strerror or error}."
            " KURABE_CACHE chooses another folder."
        ) from error


def _save(model: Any, path: Path) -> None:
    try:
        ov.save_model(model, path, compress_to_fp16=False)
    except RuntimeError as error:
        raise OSError("the disk may be full") from error


def _decoder(source: Path, config: dict[str, Any], int8: bool) -> Any:
    weights = _Weights(source)
    model = _Decoder(config, weights, int8).model()
    if unused := [name for name in weights.unread if not name.endswith("rotary_emb.inv_freq")]:
        raise KurabeError(
            f"{source}: the embedded engine has no place for the weight {unused[0]!r}."
            " Try --engine transformers."
        )
    return model


class _Weights:
    """A checkpoint's tensors, each of which is read once, when the graph needs it."""

    def __init__(self, source: Path) -> None:
        self._source = source
        self.unread: dict[str, Any] = {}
        """The open file that holds each tensor."""
        for file in weight_files(source):
            try:
                opened: Any = safe_open(file, "numpy")
            except (OSError, SafetensorError) as error:
                raise KurabeError(f"{file}: not a whole safetensors file: {error}") from error
            self.unread |= dict.fromkeys(opened.keys(), opened)
        self._total, self._told = len(self.unread), time.monotonic()

    def read(self, name: str) -> NDArray[np.float32]:
        if (file := self.unread.pop(name, None)) is None:
            raise KurabeError(f"{self._source}: the weights lack {name!r}.")
        if (kind := file.get_slice(name).get_dtype()) not in ("F32", "F16", "BF16"):
            raise KurabeError(
                f"{self._source}: {name} is of type {kind}. Try --engine transformers."
            )
        if time.monotonic() - self._told > _PROGRESS_SECONDS:
            self._told = time.monotonic()
            _log.info("  %d of %d weights", self._total - len(self.unread), self._total)
        return np.asarray(file.get_tensor(name), np.float32)


def _detokenizer(vocabulary: list[bytes], end_token: int) -> Any:
    """A detokenizer, which OpenVINO uses only to match constraints against tokens' bytes."""
    steps = importlib.import_module("openvino_tokenizers.tokenizer_pipeline")
    utils = importlib.import_module("openvino_tokenizers.utils")
    pipeline = steps.TokenizerPipeline()
    pipeline.add_steps([steps.VocabDecoderStep(vocabulary, [end_token]), steps.FuseStep()])
    model = utils.change_inputs_type(pipeline.get_detokenizer_ov_subgraph(), ov.Type.i64)
    model.set_rt_info(end_token, "eos_token_id")
    model.set_rt_info(ov.get_version(), "openvino_version")
    return model


def _rotary_frequencies(config: dict[str, Any], head_size: int) -> NDArray[np.float32]:
    rope = rope_settings(config)
    frequencies = float(rope["rope_theta"]) ** -(np.arange(0, head_size, 2) / head_size)
    if rope["rope_type"] == "llama3":
        turns = rope["original_max_position_embeddings"] * frequencies / (2 * np.pi)
        kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
        frequencies *= kept + (1 - kept) / rope["factor"]
    return np.asarray(frequencies, np.float32)


def _ints(*values: int) -> Node:
    return ops.constant(np.array(values, np.int64))


def _scalar(value: float, rank: int = 3) -> Node:
    return ops.constant(np.full((1,) * rank, value, np.float32))


def _input(name: str, shape: list[int], dtype: type) -> Node:
    parameter = ops.parameter(shape, dtype, name=name)
    parameter.output(0).set_names({name})
    return parameter


class _Decoder:
    """A Llama-like decoder as a stateful graph.

    The operations are those that OpenVINO's exporters write, because its passes find norms, rotary
    embeddings and the KV cache by pattern, and swap in fused kernels and paged attention.
    """

    def __init__(self, config: dict[str, Any], weights: _Weights, int8: bool) -> None:
        self.config = config
        self.int8 = int8
        self.weights = weights
        self.shape = Shape.of(config)
        self.tokens = _input("input_ids", [-1, -1], np.int64)
        self.mask = _input("attention_mask", [-1, -1], np.int64)
        self.positions = _input("position_ids", [-1, -1], np.int64)
        self.beams = _input("beam_idx", [-1], np.int32)
        self.batch = ops.gather(ops.shape_of(self.tokens), _ints(0), 0)
        self.cos, self.sin = self._angles()
        self.sinks: list[Node] = []

    def model(self) -> Any:
        embeddings = self._matrix("model.embed_tokens")
        x = ops.gather(embeddings, ops.convert(self.tokens, np.int32), 0)
        for index in range(self.shape.layers):
            layer = f"model.layers.{index}"
            normed = self._norm(x, f"{layer}.input_layernorm")
            x = ops.add(x, self._attention(normed, layer, rotary=is_rotary(self.config, index)))
            x = ops.add(x, self._mlp(self._norm(x, f"{layer}.post_attention_layernorm"), layer))
        tied = self.config.get("tie_word_embeddings", self.config["model_type"] == "smollm3")
        if tied and "lm_head.weight" not in self.weights.unread:
            head = embeddings
        else:
            head = self._matrix("lm_head")
        logits = ops.result(ops.matmul(self._norm(x, "model.norm"), head, False, True))
        logits.output(0).set_names({"logits"})
        return ov.Model([logits], self.sinks, [self.tokens, self.mask, self.positions, self.beams])

    def _matrix(self, name: str) -> Node:
        """A weight in 16 bits. Only OpenVINO's own pass can mark it to stay so on loading."""
        holder = ops.relu(ops.constant(self.weights.read(f"{name}.weight")))
        transformations.compress_model_transformation(ov.Model([ops.result(holder)], []))
        return holder.input_value(0).get_node()

    def _quantised(self, name: str) -> Node:
        """A weight in 8 bits with a scale for each group, in the form that OpenVINO keeps so."""
        whole = self.weights.read(f"{name}.weight")
        weight = whole.reshape(len(whole), -1, gcd(whole.shape[1], _WEIGHTS_TOGETHER))
        scale = (np.abs(weight).max(axis=2, keepdims=True) / 127).clip(1e-6).astype(np.float16)
        steps = (np.rint(weight / scale).clip(-127, 127) + 128).astype(np.uint8)
        zero = ops.convert(ops.constant(np.full(scale.shape, 128, np.uint8)), np.float16)
        centred = ops.subtract(ops.convert(ops.constant(steps), np.float16), zero)
        scaled = ops.reshape(ops.multiply(centred, ops.constant(scale)), _ints(*whole.shape), False)
        return ops.convert(scaled, np.float32)

    def _vector(self, name: str, rank: int = 3) -> Node:
        return ops.constant(self.weights.read(name).reshape((1,) * (rank - 1) + (-1,)))

    def _linear(self, x: Node, name: str) -> Node:
        y = ops.matmul(x, self._quantised(name) if self.int8 else self._matrix(name), False, True)
        bias = f"{name}.bias"
        return ops.add(y, self._vector(bias)) if bias in self.weights.unread else y

    def _norm(self, x: Node, name: str, rank: int = 3) -> Node:
        variance = ops.reduce_mean(ops.power(x, _scalar(2, rank)), _ints(-1), True)
        root = ops.sqrt(ops.add(variance, _scalar(self.config.get("rms_norm_eps", 1e-6), rank)))
        unit = ops.multiply(x, ops.divide(_scalar(1, rank), root))
        return ops.multiply(self._vector(f"{name}.weight", rank), unit)

    def _mlp(self, x: Node, layer: str) -> Node:
        gate = ops.swish(self._linear(x, f"{layer}.mlp.gate_proj"))
        gated = ops.multiply(gate, self._linear(x, f"{layer}.mlp.up_proj"))
        return self._linear(gated, f"{layer}.mlp.down_proj")

    def _angles(self) -> tuple[Node, Node]:
        # These stay 32-bit: in 16 bits, the angles of late positions are off by whole radians.
        frequencies = _rotary_frequencies(self.config, self.shape.head_size).reshape(1, -1, 1)
        positions = ops.convert(ops.unsqueeze(self.positions, _ints(1)), np.float32)
        half = ops.transpose(ops.matmul(frequencies, positions, False, False), _ints(0, 2, 1))
        angles = ops.concat([half, half], -1)
        return ops.unsqueeze(ops.cos(angles), _ints(1)), ops.unsqueeze(ops.sin(angles), _ints(1))

    def _rotate(self, x: Node) -> Node:
        middle = self.shape.head_size // 2
        first = ops.slice(x, _ints(0), _ints(middle), _ints(1), _ints(3))
        second = ops.slice(x, _ints(middle), _ints(np.iinfo(np.int64).max), _ints(1), _ints(3))
        turned = ops.concat([ops.multiply(second, _scalar(-1, 4)), first], -1)
        return ops.add(ops.multiply(x, self.cos), ops.multiply(turned, self.sin))

    def _heads(self, x: Node, attention: str, part: str) -> Node:
        count = self.shape.heads if part == "q" else self.shape.kv_heads
        projected = self._linear(x, f"{attention}.{part}_proj")
        heads = ops.reshape(projected, _ints(0, 0, count, self.shape.head_size), True)
        if f"{attention}.{part}_norm.weight" in self.weights.unread:
            heads = self._norm(heads, f"{attention}.{part}_norm", 4)
        return ops.transpose(heads, _ints(0, 2, 1, 3))

    def _with_past(self, new: Node, name: str) -> Node:
        """Append to the cache, and repeat each key or value head for its group of queries."""
        heads, kv_heads, size = self.shape.heads, self.shape.kv_heads, self.shape.head_size
        info = ov.op.util.VariableInfo()
        info.data_shape = ov.PartialShape([-1, kv_heads, -1, size])
        info.data_type = ov.Type.f32
        info.variable_id = name
        variable = ov.op.util.Variable(info)
        empty = ops.broadcast(np.float32(0), ops.concat([self.batch, _ints(kv_heads, 0, size)], 0))
        past = ops.gather(ops.read_value(empty, variable), self.beams, 0)
        whole = ops.concat([past, new], 2)
        self.sinks.append(ops.assign(whole, variable))
        if heads == kv_heads:
            return whole
        groups = _ints(1, 1, heads // kv_heads, 1, 1)
        repeated = ops.broadcast(ops.unsqueeze(whole, _ints(2)), groups, None, "BIDIRECTIONAL")
        return ops.reshape(repeated, _ints(0, heads, -1, size), True)

    def _attention(self, x: Node, layer: str, *, rotary: bool) -> Node:
        name = f"{layer}.self_attn"
        query, key = (self._heads(x, name, part) for part in "qk")
        mixed = ops.scaled_dot_product_attention(
            self._rotate(query) if rotary else query,
            self._with_past(self._rotate(key) if rotary else key, f"{name}.key"),
            self._with_past(self._heads(x, name, "v"), f"{name}.value"),
            ops.convert(self.mask, np.float32),  # Paged attention replaces it with a causal mask.
            causal=True,
        )
        joined = ops.reshape(ops.transpose(mixed, _ints(0, 2, 1, 3)), _ints(0, 0, -1), True)
        return self._linear(joined, f"{name}.o_proj")
