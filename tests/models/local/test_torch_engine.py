import random

import pytest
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


def test_each_shared_prefix_is_computed_for_its_first_batch_only(mistral):
    computed = []
    embeddings = mistral._network.model.get_input_embeddings()
    jobs = [Job(i, tokens(40, i % 2) + tokens(5, i), shared=40, max_tokens=1) for i in range(16)]
    with embeddings.register_forward_pre_hook(lambda _, ids: computed.append(ids[0].numel())):
        results = tiny.finish(mistral, jobs)
    assert sum(computed) == 2 * 40 + 16 * 5
    assert [result.cached for result in results] == [0] * 8 + [40] * 8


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
