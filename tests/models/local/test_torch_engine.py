import json
import random
import re
from collections import Counter

import pytest
from scipy.stats import chisquare
from support import tiny_models as tiny

from kurabe.core.errors import KurabeError
from kurabe.models.local.worker import Job

torch_engine = pytest.importorskip("kurabe.models.local.torch_engine")
T5 = {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 4, "n_positions": 512}
FAMILIES = {
    "mistral": {"family": "mistral"},
    "mistral, short sliding window": {"family": "mistral", "sliding_window": 16},
    "gemma": {"family": "gemma", "head_dim": 16},
    "gemma2": {"family": "gemma2", "head_dim": 16, "sliding_window": 16},
    "gemma3": {"family": "gemma3_text", "head_dim": 16, "sliding_window": 16},
    "qwen2, sliding": {"family": "qwen2", "use_sliding_window": True, "max_window_layers": 1}
    | {"sliding_window": 16},
    "phi3": {"family": "phi3", "sliding_window": 16, "pad_token_id": 0},
    "mixtral": {"family": "mixtral", "sliding_window": 16},
    "qwen3_moe": {"family": "qwen3_moe", "num_experts": 8, "moe_intermediate_size": 16},
    "smollm3": {"family": "smollm3", "no_rope_layers": [0, 1], "pad_token_id": 0},
    **{family: {"family": family} for family in ("llama", "qwen3", "granite", "olmo2")},
    "starcoder2, padded and sliding": {"family": "starcoder2", "sliding_window": 16},
    "gpt2": {"family": "gpt2", "bos_token_id": 1},
    "t5": {"family": "t5", "template": None, "decoder_start_token_id": 0, **T5},
}


def tokens(count, seed=0):
    return random.Random(seed).choices(range(3, 259), k=count)


def load(folder, **options):
    return tiny.engine_here(torch_engine, folder, "transformers", device="cpu", **options)[0]


@pytest.fixture(scope="module")
def mistral(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mistral")
    tiny.with_weights(folder, "mistral")
    return load(folder, batch_size=4)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_mixed_batch_matches_plain_transformers(tmp_path, family):
    reference = tiny.with_weights(tmp_path, **FAMILIES[family])
    prompts = [tokens(30) + tokens(length, length) for length in (3, 11, 11, 6, 20)]
    replies = [tokens(1 + seed % 3, seed) for seed in range(9)]
    jobs = [Job(i, prompt, shared=30, max_tokens=3 + i) for i, prompt in enumerate(prompts)]
    scoring = Job(9, prompts[1], shared=30, max_tokens=3, candidates=replies)
    scored, *written = tiny.finish(load(tmp_path, batch_size=4), [scoring, *jobs])
    assert [result.tokens for result in written] == [
        tiny.greedy(reference, job.prompt, job.max_tokens) for job in jobs
    ]
    expected = [tiny.logprob(reference, prompts[1], reply) for reply in replies]
    assert scored.logprobs == pytest.approx(expected, abs=0.001)


def test_every_packed_family_is_compared_above():
    assert {*torch_engine.torch_packed.FAMILIES} <= {each["family"] for each in FAMILIES.values()}


def passes(engine, jobs, most=None):
    """The results, and the tokens of each pass. Over `most`, the device is out of memory."""
    computed = []

    def count(_, ids):
        if most and ids[0].numel() > most:
            raise torch_engine.torch.OutOfMemoryError
        computed.append(ids[0].numel())

    with engine.model.get_input_embeddings().register_forward_pre_hook(count):
        return tiny.finish(engine, jobs), computed


def test_each_prefix_and_each_voted_prompt_is_computed_once_with_no_padding(mistral):
    jobs = [Job(i, tokens(40, i % 2) + tokens(2 + i, i), shared=40, max_tokens=1) for i in range(8)]
    votes = [Job(8 + i, tokens(30, 99), max_tokens=1, temperature=1.0, seed=i) for i in range(5)]
    results, computed = passes(mistral, jobs + votes)
    assert sum(computed) == 2 * 40 + sum(range(2, 10)) + 29 + 5
    assert [result.cached for result in results] == [0] * 2 + [40] * 6 + [0] + [29] * 4


def test_a_row_that_ends_makes_way_at_once(mistral):
    short = [Job(i, tokens(1, i), max_tokens=1) for i in range(1, 10)]
    assert passes(mistral, [Job(0, tokens(1), max_tokens=3), *short])[1] == [4, 4, 4]


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_little_memory_changes_no_reply(tmp_path, family):
    reference = tiny.with_weights(tmp_path, **FAMILIES[family])
    prompts = [tokens(20, i % 3) + tokens(10 + 3 * i, i) for i in range(12)]
    jobs = [Job(i, prompt, shared=20, max_tokens=4) for i, prompt in enumerate(prompts)]
    results, _ = passes(load(tmp_path, cache_gb=200 * 512 / 2**30), jobs, most=100)
    assert [each.tokens for each in results] == [tiny.greedy(reference, p, 4) for p in prompts]
    with pytest.raises(KurabeError, match="out of memory"):
        passes(load(tmp_path), jobs, most=3)


def test_a_prompt_that_no_cache_holds_fails_alone(tmp_path):
    tiny.with_weights(tmp_path)
    jobs = [Job(n, tokens(size), max_tokens=4) for n, size in enumerate((98, 97))]
    long, fitting = tiny.finish(load(tmp_path, cache_gb=100 * 512 / 2**30), jobs)
    assert "cache_gb" in long.error and len(fitting.tokens) == 4


def test_samples_follow_the_whole_tempered_distribution(tmp_path):
    reference = tiny.with_weights(tmp_path, "mistral")
    logits = reference(torch_engine.torch.tensor([tokens(5)])).logits[0, -1].detach().double()
    shares = (logits / 0.7).softmax(0).numpy()
    jobs = [Job(n, tokens(5), max_tokens=1, temperature=0.7, seed=n) for n in range(1500)]
    drawn = Counter(result.tokens[0] for result in tiny.finish(load(tmp_path), jobs))
    common = (shares > 0.01).nonzero()[0]
    seen, wanted = [drawn[token] for token in common], list(1500 * shares[common])
    assert chisquare([*seen, 1500 - sum(seen)], [*wanted, 1500 - sum(wanted)]).pvalue > 0.01


def test_replies_keep_to_a_schema_or_a_pattern_and_a_bad_one_fails_alone(mistral):
    schema = {"type": "object", "properties": {"a": {"enum": ["猫", 7]}}, "required": ["a"]}
    forms = [{"schema": json.dumps(schema | {"additionalProperties": False})}]
    forms += [{"pattern": r" ?犬(_N\|)?が[a-c]{3}"}, {"pattern": "("}]
    jobs = [Job(n, tokens(9), max_tokens=40, temperature=1.0, **f) for n, f in enumerate(forms)]
    record, tagged, bad = tiny.finish(mistral, jobs)
    decode = tiny.tokenizer().decode
    assert json.loads(decode(record.tokens))["a"] in ("猫", 7) and record.tokens[-1] == tiny.END
    assert re.fullmatch(forms[1]["pattern"], decode(tagged.tokens))
    assert "cannot apply this constraint" in bad.error


def test_a_sample_depends_on_its_seed_and_not_on_its_batch(mistral):
    jobs = [Job(seed, tokens(9), max_tokens=8, temperature=1.0, seed=seed) for seed in range(4)]
    together = [result.tokens for result in tiny.finish(mistral, jobs)]
    assert together == [tiny.finish(mistral, [job])[0].tokens for job in jobs]
    assert len(set(map(tuple, together))) == 4


def test_a_stop_string_ends_its_own_row_only(mistral):
    [whole] = tiny.finish(mistral, [Job(0, tokens(9), max_tokens=20)])
    letters = [tiny.tokenizer().decode([token]) for token in whole.tokens]
    stop = next(letter for letter in letters[1:] if letter.isascii())
    jobs = [Job(1, tokens(9), max_tokens=20, stop=(stop,)), Job(2, tokens(9), max_tokens=20)]
    cut, other = tiny.finish(mistral, jobs)
    assert cut.tokens == whole.tokens[: letters.index(stop) + 1]
    assert other.tokens == whole.tokens


def test_a_cancelled_job_gets_no_result_and_the_rest_go_on(mistral):
    for job_id in (0, 1):
        mistral.add(Job(job_id, tokens(9, job_id), max_tokens=6))
    assert mistral.step() + mistral.step() == []
    mistral.cancel(0)
    results = []
    while mistral.busy:
        results += mistral.step()
    assert [result.id for result in results] == [1]


def test_a_models_own_code_is_never_run(tmp_path):
    tiny.with_weights(tmp_path)
    tiny.without_weights(tmp_path, model_type="mine", auto_map={"AutoConfig": "own.Config"})
    (tmp_path / "own.py").write_text("raise SystemExit")
    with pytest.raises(KurabeError, match="never runs a model's own code"):
        load(tmp_path)


def test_missing_weights_are_refused_instead_of_drawn_at_random(tmp_path):
    tiny.with_weights(tmp_path)
    tiny.without_weights(tmp_path, num_hidden_layers=3)
    with pytest.raises(KurabeError, match="weights lack"):
        load(tmp_path)


def test_large_keys_keep_their_differences_in_16_bits():
    import numpy as np
    import torch

    from kurabe.models.local.torch_attention import Decode, Prefill

    torch.manual_seed(0)
    keys, values, query = torch.randn(2, 9, 8), torch.randn(2, 9, 8), torch.randn(2, 3, 1, 8)
    keys[..., 0], query[..., 0] = 256, 4
    query, *cache = (each.bfloat16() for each in (query, keys, values))
    slots, cpu = np.arange(1, 9), torch.device("cpu")
    exact = Prefill(slots, 1, cpu).attend(query.float(), [x.float() for x in cache], 1, None)
    halved = Decode(slots[:3], [slots[3:]], cpu).attend(query, cache, 1, None)
    assert (halved - exact).abs().max() < 0.03


def test_a_tokenizer_with_more_tokens_than_the_model_takes_constraints(tmp_path):
    tiny.with_weights(tmp_path, vocab_size=260)
    [held] = tiny.finish(load(tmp_path), [Job(0, tokens(9), max_tokens=9, pattern="xy")])
    assert tiny.tokenizer().decode(held.tokens) == "xy"
