"""The transformers engine on random weights, beside `generate`, `generate_batch` and arithmetic.

It downloads nothing. On CUDA the model has Mistral-7B's shape; elsewhere it is small.
"""

import time
from argparse import Namespace
from collections.abc import Callable
from random import Random

import torch
import transformers
from tokenizers import Tokenizer, models

from benchmarks.measure import judge, say
from kurabe.models.local.torch_engine import TorchEngine
from kurabe.models.local.worker import Job, Load

SMALL = {"hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 8}
SMALL |= {"num_attention_heads": 9, "num_key_value_heads": 3}
SORTED_BATCH = 64


def run(options: Namespace) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.set_grad_enabled(False)
    torch.backends.cuda.enable_cudnn_sdp(False)
    transformers.logging.set_verbosity_error()
    shape = {} if device == "cuda" else SMALL
    config = transformers.MistralConfig(sliding_window=None, eos_token_id=None, **shape)
    with torch.device(device):
        dtype = torch.bfloat16 if device == "cuda" else torch.float32
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
    cases = options.cases or (400 if device == "cuda" else 8)
    workloads = {
        "classify": (jobs(cases, 531, 32, 1), 3),
        "vote": (jobs(max(cases // 4, 1), 71, 128, 5), 6),
    }
    per_token = 2 * model.num_parameters(exclude_embeddings=True) / peak(device, dtype)
    for name, (work, allowed) in workloads.items():
        prompts = {tuple(job.prompt[job.shared :]) for job in work}
        least = per_token * (sum(map(len, prompts)) + sum(job.max_tokens for job in work))
        theirs = {way.__name__: timed(way, model, work) for way in (generate, generate_batch)}
        ours, best = timed(with_kurabe, model, work), min(theirs.values())
        others = ", ".join(f"{way} {seconds:.1f} s" for way, seconds in theirs.items())
        say(f"{name}, {len(work)} calls on {device}: {others}, the arithmetic {least:.1f} s")
        figure = f"kurabe {ours:.1f} s: {best / ours:.1f} times as fast as the better"
        if device == "cuda":
            target = f"3 times as fast, or within {allowed} times the arithmetic"
            judge(figure, target, best >= 3 * ours or ours <= allowed * least)
        else:
            say(figure)


def jobs(cases: int, shared: int, reply: int, samples: int) -> list[Job]:
    """Prompts of about the lengths of IMDB's reviews."""
    rng = Random(0)
    prefix, made = rng.choices(range(3, 32000), k=shared), []
    for _ in range(cases):
        size = min(round(rng.lognormvariate(5.57, 0.65)), 2000)
        prompt = prefix + rng.choices(range(3, 32000), k=size)
        for _ in range(samples):
            made.append(Job(len(made), prompt, shared, reply, 0.6 * (samples > 1), len(made)))
    return made


def peak(device: str, dtype: torch.dtype) -> float:
    """Operations a second in a large matrix product."""
    size = 8192 if device == "cuda" else 1024
    matrix = torch.rand(size, size, device=device, dtype=dtype)
    return 2 * size**3 / min(timed(lambda: float((matrix @ matrix)[0, 0])) for _ in range(10))


def timed(work: Callable, *arguments: object) -> float:
    if torch.cuda.is_available():
        torch.cuda.empty_cache()
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def settings(job: Job) -> transformers.GenerationConfig:
    sampling = {"do_sample": True, "temperature": job.temperature, "top_k": 0}
    return transformers.GenerationConfig(
        max_new_tokens=job.max_tokens, pad_token_id=0, **(sampling if job.temperature else {})
    )


def generate(model: transformers.PreTrainedModel, work: list[Job]) -> None:
    prompts = sorted((job.prompt for job in work), key=len)
    for start in range(0, len(prompts), SORTED_BATCH):
        batch = prompts[start : start + SORTED_BATCH]
        padded = [[0] * (len(batch[-1]) - len(prompt)) + prompt for prompt in batch]
        tokens = torch.tensor(padded, device=model.device)
        model.generate(tokens, settings(work[0]), attention_mask=(tokens > 0).long()).cpu()


def generate_batch(model: transformers.PreTrainedModel, work: list[Job]) -> None:
    replies = model.generate_batch([job.prompt for job in work], settings(work[0]))
    assert [len(each.generated_tokens) for each in replies.values()] == [
        job.max_tokens for job in work
    ]


def with_kurabe(model: transformers.PreTrainedModel, work: list[Job]) -> None:
    options = {"batch_size": None, "cache_gb": None}
    load = Load("", "", {}, Tokenizer(models.BPE()).to_str(), [], 4096, options)
    engine, results = TorchEngine(model, load), []
    for job in work:
        engine.add(job)
    while engine.busy:
        results += engine.step()
    assert sum(len(each.tokens) for each in results) == sum(job.max_tokens for job in work)
    model.set_attn_implementation("sdpa")
