import json
import math
import random
import re
from collections import Counter
from unittest.mock import Mock

import pytest
from scipy.stats import chisquare
from support import tiny_models as tiny

from kurabe.core.errors import KurabeError
from kurabe.core.request import Message, Request
from kurabe.models.local import embedded
from kurabe.models.local.worker import Job

LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 128,
}
VARIANTS = {
    "llama": {},
    "tied, no groups": {"tie_word_embeddings": True, "num_key_value_heads": 4},
    "biases, wide heads": {"attention_bias": True, "mlp_bias": True, "head_dim": 32},
    "llama 3 rope, bf16": {"rope_parameters": LLAMA3_ROPE, "stored": "bfloat16"},
    "qwen2, shards": {"family": "qwen2", "rms_norm_eps": 0.1, "shard": "50KB"},
    "qwen3": {"family": "qwen3", "head_dim": 32, "attention_bias": True},
    "mistral": {"family": "mistral", "sliding_window": None},
    "smollm3": {"family": "smollm3", "no_rope_layers": [0, 1], "pad_token_id": 0},
}


def tokens(count, seed=0):
    return random.Random(seed).choices(range(3, 259), k=count)


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    reference = tiny.with_weights(folder)
    return (*tiny.engine_here(embedded, folder, "openvino", dtype="float32"), reference)


def ask(llama, text="Hello", **fields):
    engine, prompter, _ = llama
    job, note = prompter.job(0, Request((Message("user", text),), **fields))
    return prompter.completion(job, tiny.finish(engine, [job])[0], note)


def test_a_reply_ends_once_it_matches_until(llama):
    form = {"pattern": "[a-c]{5};[a-c]{20}", "max_tokens": 40}
    whole, early = ask(llama, **form), ask(llama, **form, until="[a-c]+;")
    assert (early.text, early.finish) == (whole.text[:6], "stop")


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_converted_architecture_matches_transformers(tmp_path, variant):
    reference = tiny.with_weights(tmp_path, **VARIANTS[variant])
    engine, _ = tiny.engine_here(embedded, tmp_path, "openvino", dtype="float32")
    prompt, replies = tokens(700), [tokens(3, seed) for seed in range(1, 4)]
    written, scored = tiny.finish(
        engine, [Job(0, prompt, max_tokens=8), Job(1, prompt, candidates=replies)]
    )
    assert written.tokens == tiny.greedy(reference, prompt, 8)
    expected = [tiny.logprob(reference, prompt, reply) for reply in replies]
    assert scored.logprobs == pytest.approx(expected, abs=0.01)


def test_int8_halves_the_layers_and_stays_near_transformers(tmp_path):
    reference, sizes = tiny.with_weights(tmp_path, intermediate_size=512), []
    prompt, replies = tokens(100), [[token] for token in tokens(20, 1)]
    expected = [tiny.logprob(reference, prompt, reply) for reply in replies]
    for dtype in ("auto", "int8"):
        engine, _ = tiny.engine_here(embedded, tmp_path, "openvino", dtype=dtype)
        [scored] = tiny.finish(engine, [Job(0, prompt, candidates=replies)])
        assert scored.logprobs == pytest.approx(expected, abs=0.3)
        sizes.append((tmp_path / "converted/openvino_model.bin").stat().st_size)
        (tmp_path / "converted").rename(tmp_path / dtype)
    assert sizes[1] < 0.65 * sizes[0]


def test_int8_is_suggested_once_when_a_run_is_long(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(embedded, "_gains_much_by_int8", lambda: True)
    monkeypatch.setattr(embedded, "_LONG_SECONDS", 0)
    caplog.set_level("INFO")
    tiny.with_weights(tmp_path)
    engine, _ = tiny.engine_here(embedded, tmp_path, "openvino")
    for count, said in ((3, 0), (200, 1)):
        tiny.finish(engine, [Job(n, tokens(20, n), max_tokens=2) for n in range(count)])
        assert caplog.text.count("dtype=int8") == said


def test_rope_settings_as_transformers_4_wrote_them(tmp_path):
    reference = tiny.with_weights(tmp_path, rope_parameters=LLAMA3_ROPE)
    config = json.loads((tmp_path / "config.json").read_text())
    config["rope_scaling"] = config.pop("rope_parameters")
    config["rope_theta"] = config["rope_scaling"].pop("rope_theta")
    (tmp_path / "config.json").write_text(json.dumps(config))
    engine, _ = tiny.engine_here(embedded, tmp_path, "openvino", dtype="float32")
    [result] = tiny.finish(engine, [Job(0, tokens(300), candidates=[[40]])])
    assert result.logprobs[0] == pytest.approx(tiny.logprob(reference, tokens(300), [40]), abs=0.01)


@pytest.mark.parametrize(
    "labels",
    [
        ("positive", "negative"),
        ("pos", "positive", "positive vibes", ""),
        ("肯定的", "否定的", "的", "皆的"),
        ("aaa", "aaaaa b", 'say "\\n"\t', "<|im_end|>"),
        tuple(f"topic {number}" for number in range(50)),
    ],
)
def test_candidates_get_their_true_likelihood(llama, labels):
    engine, prompter, reference = llama
    job, _ = prompter.job(0, Request((Message("user", "Which? " * 20),), candidates=labels))
    [result] = tiny.finish(engine, [job])
    expected = [tiny.logprob(reference, job.prompt, reply) for reply in job.candidates]
    assert result.logprobs == pytest.approx(expected, abs=0.01)


def test_interleaved_prefixes_and_votes_are_each_computed_once(tmp_path, monkeypatch):
    """OpenVINO computes a limited number of tokens a step, so its steps bound its work."""
    monkeypatch.setattr(embedded, "_STEP_TOKENS", 32)
    reference = tiny.with_weights(tmp_path)
    engine, _ = tiny.engine_here(embedded, tmp_path, "openvino", dtype="float32")
    native = engine.pipeline.native = Mock(wraps=engine.pipeline.native)
    prefixes = [tokens(320, "a"), tokens(320, "b")]
    prompts = [prefixes[case % 2] + tokens(64, case) for case in range(6) for _ in range(3)]
    results = tiny.finish(engine, [Job(i, p, max_tokens=4) for i, p in enumerate(prompts)])
    needed = 2 * 320 + 6 * 64 + 18 * 4
    # The last replies end in part-filled steps. One prefix computed twice would take ten more.
    assert needed / 32 - 1 < native.step.call_count < needed / 32 + 8
    assert Counter(result.cached for result in results) == {0: 2, 320: 4, 383: 12}
    assert [r.tokens for r in results] == [tiny.greedy(reference, p, 4) for p in prompts]


def test_the_calls_share_out_the_time_of_the_engines_steps(llama, monkeypatch):
    engine = llama[0]
    native = Mock(wraps=engine.pipeline.native)
    monkeypatch.setattr(engine.pipeline, "native", native)
    monkeypatch.setattr(embedded, "time", Mock(perf_counter=lambda: native.step.call_count))
    results = tiny.finish(engine, [Job(i, tokens(200, -i - 9), max_tokens=4) for i in range(6)])
    assert sum(result.seconds for result in results) == pytest.approx(native.step.call_count)


@pytest.mark.parametrize("cache_tokens", [1024, 65536])
def test_prompts_that_extend_one_another_never_spoil_each_others_cache(tmp_path, cache_tokens):
    reference = tiny.with_weights(tmp_path)
    engine, _ = tiny.engine_here(
        embedded, tmp_path, "openvino", dtype="float32", cache_gb=cache_tokens * 512 / 2**30
    )
    rng = random.Random(cache_tokens)
    texts, jobs, results = [tokens(5), tokens(74, 1), tokens(600, 2)], [], []
    while len(jobs) < 120 or engine.busy:
        for _ in range(rng.choice([0, 1, 6]) if len(jobs) < 120 else 0):
            start = rng.choice(texts[:3] + texts[-3:])[:700]
            prompt = start + tokens(rng.choice([0, 0, 1, 3, 30, 90]), rng.random())
            jobs.append(Job(len(jobs), prompt, candidates=[tokens(rng.choice([1, 4]), len(jobs))]))
            engine.add(jobs[-1])
            texts.append(prompt + jobs[-1].candidates[0][: rng.randrange(4)])
        results += engine.step()
        if jobs and rng.random() < 0.1:
            engine.cancel(rng.choice(jobs[-6:]).id)
    assert len(results) > 100
    scored = [jobs[result.id] for result in results]
    expected = [tiny.logprob(reference, job.prompt, job.candidates[0]) for job in scored]
    assert [result.logprobs[0] for result in results] == pytest.approx(expected, abs=0.005)


def test_replies_stay_right_when_the_cache_is_too_small_for_the_batch(tmp_path):
    reference = tiny.with_weights(tmp_path)
    engine, _ = tiny.engine_here(
        embedded, tmp_path, "openvino", dtype="float32", cache_gb=512 * 512 / 2**30
    )
    prompts = [tokens(70, i % 3) + tokens(20 + i % 7 * 9, i % 7 + 3) for i in range(30)]
    jobs = [Job(i, prompt, max_tokens=5) for i, prompt in enumerate([*prompts, tokens(600)])]
    *results, too_long = tiny.finish(engine, jobs)
    assert [r.tokens for r in results] == [tiny.greedy(reference, p, 5) for p in prompts]
    assert "cache_gb" in too_long.error


def test_a_sample_depends_on_its_seed_and_not_on_its_batch(llama):
    jobs = [Job(seed, tokens(50), max_tokens=8, temperature=1.0, seed=seed) for seed in range(6)]
    together = [result.tokens for result in tiny.finish(llama[0], jobs)]
    assert together == [tiny.finish(llama[0], [job])[0].tokens for job in jobs]
    assert len(set(map(tuple, together))) == 6


def test_sampling_follows_the_whole_tempered_distribution(llama):
    import torch

    engine, _, reference = llama
    prompt, draws = tokens(3), 1500
    jobs = [Job(i, prompt, max_tokens=1, temperature=2.0, seed=i * 7919) for i in range(draws)]
    seen = Counter(result.tokens[0] for result in tiny.finish(engine, jobs))
    chances = (reference(torch.tensor([prompt])).logits[0, -1].detach().double() / 2).softmax(0)
    bands = chances.argsort().chunk(6)
    observed = [sum(seen[int(token)] for token in band) for band in bands]
    assert chisquare(observed, [draws * float(chances[band].sum()) for band in bands]).pvalue > 0.01


def test_stop_strings_end_the_reply_and_are_left_out(llama):
    whole = ask(llama, max_tokens=40, pattern="one two three four")
    cut = ask(llama, max_tokens=40, pattern="one two three four", stop=("four", " thr"))
    assert (whole.text, whole.finish) == ("one two three four", "stop")
    assert (cut.text, cut.finish) == ("one two", "stop")
    assert cut.usage.output < whole.usage.output
    assert ask(llama, max_tokens=3, pattern="one two three four").finish == "length"


@pytest.mark.parametrize("text", ["猫が𠮷野家に", "a-b (c)? [d] #$^&~ \\ | / {1}", "é\u3000\"😀'"])
def test_a_pattern_holds_the_reply_to_literal_text_with_optional_tags(llama, text):
    pattern = r"(_(NOUN|VERB)\|)?".join(map(re.escape, text)) + "_(NOUN|VERB)"
    for temperature in (0, 1.5):
        reply = ask(llama, max_tokens=300, pattern=pattern, temperature=temperature, seed=1)
        assert re.fullmatch(pattern, reply.text)


def test_a_schema_is_followed(llama):
    schema = {"type": "object", "properties": {"a": {"enum": ["はい", "no"]}}, "required": ["a"]}
    reply = ask(llama, max_tokens=200, schema=schema | {"additionalProperties": False})
    assert json.loads(reply.text)["a"] in ("はい", "no")


def test_a_bad_constraint_fails_only_its_own_job(llama):
    engine, _, reference = llama
    patterns = [None, "(a", "ab", "(a"]
    jobs = [Job(i, tokens(40), max_tokens=6, pattern=p) for i, p in enumerate(patterns)]
    plain, bad, good, again = tiny.finish(engine, jobs)
    assert plain.tokens == tiny.greedy(reference, tokens(40), 6)
    assert "parenthesis" in bad.error and again.error == bad.error and not good.error


def test_the_pipeline_is_reloaded_between_batches_to_free_compiled_patterns(llama, monkeypatch):
    monkeypatch.setattr(embedded, "_MOST_PATTERNS", 3)
    engine, prompter, _ = llama
    before = engine.pipeline.native
    jobs = [Job(i, tokens(300, i), max_tokens=5, pattern=f"n{i}") for i in range(6)]
    written = [prompter.tokenizer.decode(result.tokens) for result in tiny.finish(engine, jobs)]
    assert written == [job.pattern for job in jobs]
    assert engine.pipeline.native is not before


def test_cancelling_a_leader_frees_its_followers(llama):
    engine, _, reference = llama
    prompt = tokens(900, "cancelled")
    engine.add(Job(0, prompt, max_tokens=100))
    engine.add(Job(1, prompt, candidates=[[50]]))
    assert engine.step() == []
    engine.cancel(0)
    results = []
    while engine.busy:
        results += engine.step()
    assert [result.id for result in results] == [1]
    assert math.isclose(results[0].logprobs[0], tiny.logprob(reference, prompt, [50]), abs_tol=0.01)


def test_a_weight_that_the_graph_has_no_place_for_is_refused(tmp_path):
    tiny.with_weights(tmp_path, num_hidden_layers=3)
    tiny.without_weights(tmp_path)
    with pytest.raises(KurabeError, match="no place for the weight"):
        tiny.engine_here(embedded, tmp_path, "openvino")
    assert not list(tmp_path.glob("converted")) + list(tmp_path.glob("*.part"))


def test_weights_cut_short_are_refused(tmp_path):
    tiny.with_weights(tmp_path)
    weights = tmp_path / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(KurabeError, match="not a whole safetensors file"):
        tiny.engine_here(embedded, tmp_path, "openvino")
