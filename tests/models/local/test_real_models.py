"""Real models, against what transformers computes for them in float32."""

import asyncio
import re

import pytest
from support import tiny_models as tiny

from kurabe.core.request import Message, Request
from kurabe.models.base import ModelSettings
from kurabe.models.local.model import hf_model
from kurabe.models.local.prompts import Prompter

pytestmark = pytest.mark.slow

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CAPITAL = (Message("user", "What is the capital of France?"),)
REVIEW = (
    Message("system", "Answer with one label."),
    Message("user", "The acting was fine and the plot dragged on. " * 30 + "Positive or negative?"),
)
LABELS = (
    *("positive", "negative", "neutral", "Positive", "pos", "very negative indeed"),
    *("肯定的", "否定的", "どちらでもない", "ポジティブ"),
)


async def replies(target, requests, **settings):
    model = hf_model(f"hf:{target}", target, ModelSettings(**settings))
    try:
        made = await asyncio.gather(*map(model.complete, requests))
    finally:
        await model.close()
    prompter = Prompter(model.checkpoint, model.settings)
    return made, [prompter.job(0, request)[0] for request in requests], model.checkpoint.folder


@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [
        ({"engine": "openvino"}, {"abs": 0.3, "rel": 0.02}),
        ({"engine": "openvino", "options": {"dtype": "float32"}}, {"abs": 0.02}),
        ({"engine": "transformers", "options": {"device": "cpu"}}, {"abs": 0.02}),
    ],
    ids=["openvino", "openvino f32", "transformers"],
)
async def test_smollm_writes_and_scores_as_in_transformers(settings, tolerance):
    pytest.importorskip("transformers")
    from transformers import AutoModelForCausalLM, AutoTokenizer

    requests = [Request(CAPITAL, max_tokens=7), Request(REVIEW, shared=1, candidates=LABELS)]
    (written, scored), (_, job), folder = await replies(SMOL, requests, **settings)
    assert written.text == "The capital of France is Paris."
    turns = [{"role": message.role, "content": message.content} for message in REVIEW]
    theirs = AutoTokenizer.from_pretrained(folder).apply_chat_template(
        turns, add_generation_prompt=True
    )
    assert job.prompt == theirs["input_ids"]
    reference = AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
    expected = [tiny.logprob(reference, job.prompt, tokens) for tokens in job.candidates]
    assert scored.logprobs == pytest.approx(expected, **tolerance)


@pytest.mark.parametrize("engine", ["openvino", "transformers"])
async def test_continuations_are_scored_as_in_transformers(engine):
    pytest.importorskip("transformers")
    from transformers import AutoModelForCausalLM, AutoTokenizer

    context, texts = (
        "Question: Who wrote Emma?\nAnswer:",
        ("Jane", "Jane Austen, in 1815", "紫式部"),
    )
    flags = {"exact": True, "plain": True, "verbatim": True}
    requests = [
        Request((Message("user", context + end),), candidates=candidates, **flags)
        for end, candidates in (("", tuple(f" {text}" for text in texts)), (" ", texts))
    ]
    scored, _, folder = await replies(SMOL, requests, engine=engine, options={"dtype": "float32"})
    encode = AutoTokenizer.from_pretrained(folder).encode
    reference, prompt = (
        AutoModelForCausalLM.from_pretrained(folder, dtype="float32"),
        encode(context),
    )
    expected = [
        tiny.logprob(reference, prompt, encode(f"{context} {text}")[len(prompt) :])
        for text in texts
    ]
    assert [reply.logprobs for reply in scored] == [pytest.approx(expected, abs=0.02)] * 2


async def test_smollm_can_be_held_to_a_japanese_sentence_with_tags():
    tag = "_(NOUN|VERB|ADP|AUX|PUNCT)"
    pattern = rf"({tag}\|)?".join("吾輩は猫である。𠮷") + tag
    request = Request((Message("user", "Tag: 吾輩は猫である。"),), pattern=pattern, max_tokens=200)
    [reply], _, _ = await replies(SMOL, [request], engine="openvino")
    assert re.fullmatch(pattern, reply.text) and reply.finish == "stop"


async def test_flan_t5_runs_on_transformers():
    pytest.importorskip("transformers")
    from transformers import AutoModelForSeq2SeqLM

    review = (Message("user", "Is this review positive or negative? I loved this film.</s>"),)
    requests = [Request(review, max_tokens=5), Request(review, candidates=LABELS[:6])]
    (written, scored), (_, job), folder = await replies("google/flan-t5-small", requests)
    assert (written.text, written.finish) == ("positive", "stop")
    assert job.prompt.count(1) == 1
    reference = AutoModelForSeq2SeqLM.from_pretrained(folder, dtype="float32")
    expected = [tiny.logprob(reference, job.prompt, tokens) for tokens in job.candidates]
    assert scored.logprobs == pytest.approx(expected, abs=0.02)
