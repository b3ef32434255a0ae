"""Each source has the identity that it was released with, and sends what it sent then."""

import json
import shlex
import sys
from pathlib import Path

import pytest
from support.cli import kurabe
from support.released import ORIGIN, fixed_address, golden, stored_calls
from support.server import likely
from support.tiny_models import without_weights

from kurabe.models.base import ModelSettings
from kurabe.models.registry import build_model

ASKED = "classify.en.jsonl --labels negative,positive --train classify.en.train.jsonl"
CHAT = "-s 'few(1)' -s 'vote(zero, n=1)' -s 'zero(constrained=true)' -s 'react(steps=1, worked=none)' --tool calculator"  # noqa: E501
COMMANDS = [
    f"-m openai:small --base-url {ORIGIN}/v1 {CHAT} -s logprob",
    f"-m openai:small@{ORIGIN}/v1/chat/completions --raw -s 'few(1)' -s logprob",
    f"-m openai:gpt-5 --base-url {ORIGIN}/v1 --model-option reasoning_effort=low",
    f"-m anthropic:claude --base-url {ORIGIN} {CHAT}",
    f"-m ollama:small:1b --base-url {ORIGIN} {CHAT} -s logprob",
    f"-m ollama:small:1b --base-url {ORIGIN} --raw --context-size 4096 -s 'few(1)'",
]
TOKEN = {"token": "neg", "logprob": -0.1}
REPLY = likely({"neg": -0.1, "pos": -2.0}) | {  # It has the fields of all three APIs.
    "content": [{"type": "text", "text": "neg"}],
    "stop_reason": "end_turn",
    "message": {"content": "neg"},
    "logprobs": [TOKEN | {"top_logprobs": [TOKEN]}],
    "done": True,
    "done_reason": "stop",
}
COMMIT = "0123456789abcdef0123456789abcdef01234567"
MODELS = [
    ("openai:gpt-5", {}),
    ("openai:m", {"options": {"top_p": 0.5, "extra": {"b": 1, "a": [2]}, "server": "vllm"}}),
    ("openai:m", {"base_urls": ("127.0.0.1:8001/v1/", "127.0.0.1:8000/v1"), "raw": True}),
    ("openai:m", {"timeout": 5, "options": {"api_key_env": "MY_KEY"}}),
    ("openai:vendor/m@https://openrouter.ai", {}),
    ("openai:m@https://mine.openai.azure.com?api-version=1&api-key=hidden", {}),
    ("openai:gemini@https://generativelanguage.googleapis.com", {}),
    ("anthropic:claude", {}),
    ("anthropic:claude", {"options": {"anthropic_version": "2024-01-01", "top_k": 3}}),
    ("ollama:qwen2.5:7b", {}),
    ("ollama:m", {"context_size": 8192, "options": {"keep_alive": "1h", "think": False}}),
    ("hf:owner/tiny", {"engine": "openvino"}),
    ("hf:owner/tiny", {"engine": "openvino", "options": {"dtype": "float32", "threads": 2}}),
    ("hf:owner/tiny", {"engine": "openvino", "raw": True, "context_size": 512, "shorten": True}),
    ("hf:owner/tiny", {"engine": "transformers", "options": {"device": "cpu", "revision": COMMIT}}),
    ("hf:owner/tiny", {"engine": "transformers", "options": {"device": "cuda:1"}}),
    ("vllm:owner/tiny", {"options": {"chat_template_kwargs": {"enable_thinking": False}}}),
    ("vllm:owner/tiny", {"options": {"dtype": "half", "quantization": "awq", "max_num_seqs": 2}}),
    ("human", {}),
]


def test_servers_get_the_released_requests_under_the_released_keys(inputs):
    lines = []
    for index, command in enumerate(COMMANDS):
        with fixed_address(REPLY) as server:
            ran = kurabe("run", *shlex.split(f"{ASKED} {command}"), "--store", index)
        assert ran.code == 0, ran.err
        lines += [f"$ {command}"]
        lines += [f"call {key}" for key, _ in stored_calls(str(index))]
        lines += sorted(f"{sent.path} {json.dumps(sent.body)}" for sent in server.received)
    now = "\n".join(lines) + "\n"
    assert now == golden("servers.txt", now)


def test_each_model_has_its_released_identity(inputs, monkeypatch):
    """Building a model contacts nothing, and these are never opened."""
    pytest.importorskip("torch")
    repository = inputs / "hub" / "models--owner--tiny"
    without_weights(repository / "snapshots" / COMMIT, dtype="bfloat16")
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(COMMIT)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(inputs / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "support" / "fake_vllm")
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True, raising=False)
    now = "".join(
        f"{name} {json.dumps(given)}\n  {build_model(name, ModelSettings(**given)).identity}\n"
        for name, given in MODELS
    )
    assert now == golden("identities.txt", now)
