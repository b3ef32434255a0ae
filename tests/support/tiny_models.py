"""Tiny random-weight checkpoints, and what transformers itself computes from them."""

import json

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from kurabe.models.base import ModelSettings
from kurabe.models.local.prompts import Prompter
from kurabe.models.local.worker import Load
from kurabe.models.registry import build_model

SPECIAL = ["<pad>", "<|im_start|>", "<|im_end|>"]
START, END = 1, 2
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
SIZES = {
    "vocab_size": 288,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    "eos_token_id": END,
}
MERGES = [("p", "o"), ("po", "s"), ("i", "t"), ("v", "e"), ("n", "e"), ("a", "a"), ("ç", "ļ")]


def tokenizer(special=()):
    pieces = SPECIAL + sorted(pre_tokenizers.ByteLevel.alphabet()) + [a + b for a, b in MERGES]
    made = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, MERGES))
    made.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    made.decoder = decoders.ByteLevel()
    made.add_special_tokens([*SPECIAL, *special])
    return made


def without_weights(folder, template=CHATML, **config):
    """A Llama's config and tokenizer, which is all that building a model reads."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps({"model_type": "llama", **SIZES, **config}))
    tokenizer().save(str(folder / "tokenizer.json"))
    settings = {
        "chat_template": template,
        "eos_token": {"__type": "AddedToken", "content": "<|im_end|>"},
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


def with_weights(folder, family="llama", template=CHATML, stored="float16", shard="1GB", **config):
    """Saves a checkpoint, and returns it as transformers loads it, in float32."""
    torch = pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    without_weights(folder, template)
    seq2seq = family == "t5"
    loader = transformers.AutoModelForSeq2SeqLM if seq2seq else transformers.AutoModelForCausalLM
    torch.manual_seed(0)
    sizes = {"vocab_size": 288, "eos_token_id": END} if seq2seq else SIZES
    model = loader.from_config(transformers.AutoConfig.for_model(family, **sizes | config))
    # Fresh biases are 0 and fresh norms 1, which would hide their being left out.
    for name, weight in model.named_parameters():
        weight.data.normal_(1.0 if "norm" in name else 0.0, 0.2)
    model.to(getattr(torch, stored)).save_pretrained(folder, max_shard_size=shard)
    return loader.from_pretrained(folder, dtype="float32").eval()


def logprob(model, prompt, reply):
    """The log-likelihood of `reply` after `prompt`, from one plain pass."""
    import torch

    with torch.no_grad():
        if model.config.is_encoder_decoder:
            logits = model(torch.tensor([prompt]), labels=torch.tensor([reply])).logits[0]
        else:
            logits = model(torch.tensor([prompt + reply])).logits[0, len(prompt) - 1 : -1]
    return float(logits.log_softmax(-1)[range(len(reply)), reply].sum())


def greedy(model, prompt, count):
    import torch

    tokens = torch.tensor([prompt])
    made = model.generate(
        tokens, attention_mask=torch.ones_like(tokens), max_new_tokens=count, do_sample=False
    )
    return made[0, 1 if model.config.is_encoder_decoder else len(prompt) :].tolist()


def engine_here(module, folder, engine=None, **options):
    """An engine in this process, with the prompter that makes its jobs."""
    model = build_model(f"hf:{folder}", ModelSettings(engine=engine, options=options))
    prompter = Prompter(model.checkpoint, model.settings)
    options = model.options | {"converted": str(folder / "converted")}
    source = prompter.tokenizer.source
    load = Load(
        "", str(folder), model.checkpoint.config, source, prompter.end_tokens, 1024, options
    )
    return module.load(load), prompter


def finish(engine, jobs):
    """Each job's result, in the order given."""
    for job in jobs:
        engine.add(job)
    results = {}
    while engine.busy:
        results |= {result.id: result for result in engine.step()}
    return [results[job.id] for job in jobs]
