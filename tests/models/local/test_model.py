import os
import subprocess
import sys
from unittest.mock import Mock

import pytest
from support import tiny_models as tiny

from kurabe.core.errors import KurabeError
from kurabe.models.base import ModelSettings
from kurabe.models.local import model as local

SEVEN_B = {"hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32}
SEVEN_B |= {"num_attention_heads": 32, "num_key_value_heads": 32, "vocab_size": 32000}
NOT_EMBEDDED = [
    {"model_type": "gemma"},
    {"model_type": "mistral", "sliding_window": 16},
    {"model_type": "smollm3"},
    {"architectures": ["LlamaForSequenceClassification"]},
    {"rope_scaling": {"type": "yarn", "factor": 4.0}},
    {"rope_parameters": {"rope_type": "default", "partial_rotary_factor": 0.5}},
    {"hidden_act": "gelu"},
    {"model_type": "qwen2", "use_sliding_window": True},
    {"model_type": "qwen2", "layer_types": ["full_attention", "sliding_attention"]},
    {"quantization_config": {"quant_method": "awq"}},
    {"a_field_from_the_future": 2},
]


@pytest.fixture(autouse=True)
def _torch_but_no_gpu(monkeypatch):
    monkeypatch.setattr(local, "find_spec", lambda name: True)
    monkeypatch.setattr(local, "accelerator", lambda: None)


def build(folder, **settings):
    return local.hf_model("hf:tiny", str(folder), ModelSettings(**settings))


def test_a_llama_runs_embedded_unless_told_otherwise_or_there_is_a_gpu(tmp_path, monkeypatch):
    tiny.without_weights(tmp_path, torch_dtype="bfloat16")
    assert build(tmp_path).identity.startswith("hf:tiny on openvino, f16, files ")
    assert " on transformers, cpu, float32" in build(tmp_path, engine="transformers").identity
    monkeypatch.setattr(local, "accelerator", lambda: "cuda")
    assert " on transformers, cuda, bfloat16" in build(tmp_path).identity
    assert " on openvino" in build(tmp_path, engine="openvino").identity


@pytest.mark.parametrize("config", NOT_EMBEDDED, ids=str)
def test_what_is_not_checked_goes_to_transformers_or_is_refused(tmp_path, monkeypatch, config):
    tiny.without_weights(tmp_path, **config)
    assert " on transformers" in build(tmp_path).identity
    with pytest.raises(KurabeError, match="Use --engine transformers"):
        build(tmp_path, engine="openvino")
    monkeypatch.setattr(local, "find_spec", lambda name: name == "openvino_genai")
    with pytest.raises(KurabeError, match=r"cannot run .*pip install '\.\[torch\]'"):
        build(tmp_path)


def test_large_base_models_go_to_transformers(tmp_path):
    assert " on openvino" in build(tiny.without_weights(tmp_path, **SEVEN_B)).identity
    base = build(tiny.without_weights(tmp_path, None, **SEVEN_B))
    assert " on transformers" in base.identity and not base.capabilities.chat


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"engine": "openvimo"}, "Did you mean 'openvino'"),
        ({"options": {"dtpye": "float32"}}, "Did you mean 'dtype'"),
        ({"options": {"threads": 0}}, "threads"),
        ({"options": {"device": "gpu"}}, "device"),
        ({"options": {"revision": "v2"}}, "is a folder"),
    ],
)
def test_bad_settings_are_refused(tmp_path, settings, message):
    with pytest.raises(KurabeError, match=message):
        build(tiny.without_weights(tmp_path), **settings)


def test_bad_folders_are_refused(tmp_path):
    with pytest.raises(KurabeError, match="neither a model's folder"):
        build(tmp_path / "missing")
    with pytest.raises(KurabeError, match=r"has no config\.json"):
        build(tmp_path)
    (tmp_path / "config.json").write_text("{")
    with pytest.raises(KurabeError, match=r"config\.json: cannot read it"):
        build(tmp_path)


def test_identity_changes_with_whatever_changes_replies(tmp_path):
    weights = tiny.without_weights(tmp_path) / "model.safetensors"
    weights.write_bytes(b"old")
    changes = [{}, {"raw": True}, {"shorten": True}, {"context_size": 99}]
    changes += [{"options": {"dtype": "float32"}}, {"options": {"chat_template_kwargs": {"a": 1}}}]
    seen = [build(tmp_path, **settings).identity for settings in changes]
    assert build(tmp_path, options={"threads": 1}).identity == seen[0]
    weights.write_bytes(b"new")
    os.utime(weights, (1, 1))
    seen.append(build(tmp_path).identity)
    seen.append(build(tiny.without_weights(tmp_path, "{{ messages }}")).identity)
    assert len(set(seen)) == len(seen)


def test_a_model_that_thinks_first_gets_room_to(tmp_path):
    assert build(tiny.without_weights(tmp_path)).thinking_tokens == 0
    assert build(tiny.without_weights(tmp_path, "<think>")).thinking_tokens > 0
    options = {"chat_template_kwargs": {"enable_thinking": False}}
    assert build(tmp_path, options=options).thinking_tokens == 0


def test_building_imports_no_engine(tmp_path):
    script = (
        "import sys; from kurabe.models.local.model import ModelSettings, find_spec, hf_model\n"
        "installed = lambda name: find_spec(name) or find_spec('json')\n"
        "sys.modules['kurabe.models.local.model'].find_spec = installed\n"
        "for engine in None, 'transformers':\n"
        "    hf_model('hf:x', sys.argv[1], ModelSettings(engine=engine)).identity\n"
        "print(*{'openvino', 'torch', 'transformers', 'numpy', 'tokenizers'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, tiny.without_weights(tmp_path)]
    assert subprocess.check_output(command, text=True).strip() == ""


@pytest.mark.parametrize("name", ["", "a--b", "a/b/c", "two words"])
def test_a_name_that_the_hub_cannot_have_is_refused(name):
    with pytest.raises(KurabeError, match="neither a model's folder"):
        build(name)


def test_a_cached_config_alone_is_not_taken_for_a_model(tmp_path, monkeypatch):
    commit = "0123456789" * 4
    folder = tiny.without_weights(tmp_path / "models--me--tiny" / "snapshots" / commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.snapshot_download", download := Mock(return_value=folder))
    build("me/tiny", options={"revision": commit})
    assert not download.called
    (folder / "tokenizer_config.json").unlink()
    build("me/tiny", options={"revision": commit})
    assert download.called


def test_int8_is_another_model_and_only_the_embedded_engine_has_it(tmp_path, monkeypatch):
    plain, int8 = build(tiny.without_weights(tmp_path)), {"dtype": "int8"}
    monkeypatch.setattr(local, "accelerator", lambda: "cuda")
    small = build(tmp_path, options=int8)
    assert " on openvino, int8" in small.identity and small.converted(2) != plain.converted(2)
    with pytest.raises(KurabeError, match="only the embedded engine"):
        build(tmp_path, options=int8, engine="transformers")


def test_mistral_needs_no_torch_but_keeps_its_stored_calls_where_there_is_one(
    tmp_path, monkeypatch
):
    tiny.without_weights(tmp_path, model_type="mistral", sliding_window=None)
    assert " on transformers" in build(tmp_path).identity
    monkeypatch.setattr(local, "find_spec", lambda name: name == "openvino_genai")
    assert " on openvino" in build(tmp_path).identity
