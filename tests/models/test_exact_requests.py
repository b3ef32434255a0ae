"""Plain completions and prefills, as each source is given them."""

import pytest
from support import tiny_models as tiny
from support.remote import build, scripted
from support.server import Status, chat, error
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from kurabe.core.request import Message, Request
from kurabe.models.base import ModelSettings, SourceError
from kurabe.models.function import FunctionModel
from kurabe.models.local.checkpoint import Checkpoint
from kurabe.models.local.prompts import Prompter
from kurabe.models.local.worker import Result, reached_stop

TEXT = "\n1 -> one\n2 -> "
ENCODE = tiny.tokenizer().encode


def plain(text=TEXT, **fields):
    return Request((Message("user", text),), exact=True, plain=True, **fields)


def prefilled(prefill="It is ", **fields):
    return Request((Message("user", "Hi"), Message("assistant", prefill)), exact=True, **fields)


def prompter(folder, template=tiny.CHATML, **settings):
    checkpoint = Checkpoint(str(tiny.without_weights(folder, template)))
    return Prompter(checkpoint, ModelSettings(**settings))


def spelt(tokens):
    return tiny.tokenizer().decode(tokens, skip_special_tokens=False)


async def test_plain_text_goes_to_the_completions_route_with_every_stop_applied():
    reply = {"choices": [{"text": " two;three", "finish_reason": "stop"}]}
    async with scripted(reply, "openai:gpt-5") as (model, server):
        completion = await model.complete(plain(stop=(*"abcd", ";")))
    assert server.received[0].path == "/v1/completions"
    assert server.requests == [{"model": "gpt-5", "prompt": TEXT, "stop": [*"abcd"]}]
    assert completion.text == " two"


async def test_exact_turns_are_joined_with_nothing_for_a_base_model(tmp_path):
    async with scripted({"response": "x", "done_reason": "stop"}, "ollama:m", raw=True) as (m, s):
        await m.complete(prefilled())
    assert (s.requests[0]["prompt"], "options" in s.requests[0]) == ("HiIt is ", False)
    job, _ = prompter(tmp_path, raw=True).job(0, prefilled())
    assert (spelt(job.prompt), job.stop) == ("HiIt is ", ())
    function = FunctionModel("f", lambda prompt: f"[{prompt}]", ModelSettings())
    assert (await function.complete(prefilled())).text == "[HiIt is ]"


@pytest.mark.parametrize("shown", [Status(404), {"prompt": "Hi\nIt is"}, chat("Hello")])
async def test_a_server_that_does_not_show_that_it_continues_is_never_asked(shown):
    async with scripted(shown) as (model, server):
        with pytest.raises(SourceError, match=r"last assistant turn.*prefill=true"):
            await model.complete(prefilled())
    assert [request.path for request in server.received] == ["/apply-template"]


async def test_the_line_end_that_opens_a_new_turn_does_not_pass_for_a_prefill():
    async with scripted({"prompt": "assistant\n\n<|im_end|>assistant\n"}) as (model, _):
        with pytest.raises(SourceError, match="white space alone"):
            await model.complete(prefilled("\n"))


async def test_llama_server_is_checked_once_and_its_echo_is_removed():
    reply = chat("It is cold. It is ") | {"timings": {}, "prompt": "Hi\nIt is "}
    async with scripted(reply) as (model, server):
        replies = [await model.complete(prefilled(stop=("is",))) for _ in range(2)]
    assert [reply.text for reply in replies] == ["cold. It "] * 2
    assert len(server.requests) == 3


@pytest.mark.parametrize("options", [{"server": "vllm"}, {"prefill": True}])
async def test_a_server_that_is_known_to_continue_gets_the_prefill(options):
    async with scripted("cold", options=options) as (model, server):
        await model.complete(prefilled())
    [body] = server.requests
    assert body["messages"][-1] == {"role": "assistant", "content": "It is "}
    assert body.get("continue_final_message", False) == ("server" in options)
    assert "prefill" not in body


def test_hosted_services_say_beforehand_what_they_cannot_take():
    assert not build("openai:m", "https://api.openai.com").capabilities.prefill
    assert not build("openai:m", "https://openrouter.ai").capabilities.plain
    assert not build("anthropic:m", options={"thinking": {"type": "adaptive"}}).capabilities.prefill
    assert build("anthropic:claude-haiku-4-5").capabilities.prefill


async def test_a_prefill_that_anthropic_refuses_stops_the_run():
    refusal = error(400, "This model does not support assistant message prefill.")
    async with scripted(refusal, "anthropic:m") as (model, server):
        with pytest.raises(SourceError, match="ends in white space"):
            await model.complete(prefilled("It is "))
        assert not server.requests
        with pytest.raises(SourceError, match="Remove the prompt's last assistant turn"):
            await model.complete(prefilled("It is"))


def test_an_engine_gets_plain_text_and_a_prefill_as_written(tmp_path):
    made = prompter(tmp_path)
    by_hand = "<|im_start|>user\nHi "
    assert made.job(0, plain(by_hand))[0].prompt == ENCODE(by_hand).ids
    assert spelt(made.job(0, prefilled())[0].prompt).endswith("|>\n<|im_start|>assistant\nIt is ")


def test_the_examples_in_plain_text_are_shared_and_never_shortened(tmp_path):
    request = plain("examples, " * 4 + "x" * 200 + " ->", shared_chars=40)
    job, _ = prompter(tmp_path, context_size=100, shorten=True).job(0, request)
    assert spelt(job.prompt[: job.shared]) == "examples, " * 4


def test_a_continuation_keeps_its_first_space_and_the_text_has_one_start_token(tmp_path):
    words = Tokenizer(models.WordLevel({"▁a": 0, "<s>": 1, "</s>": 2, "▁b": 3}, "▁a"))
    words.pre_tokenizer, words.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    words.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    words.add_special_tokens(["<s>", "</s>"])
    words.save(str(tiny.without_weights(tmp_path) / "tokenizer.json"))
    (tmp_path / "tokenizer_config.json").write_text('{"bos_token": "<s>"}')
    made = Prompter(Checkpoint(str(tmp_path)), ModelSettings())
    job, _ = made.job(0, plain("<s>a"))
    assert job.prompt == made.job(0, plain("a"))[0].prompt == [1, 0]
    assert made.completion(job, Result(0, [3]), "").text == " b"


@pytest.mark.parametrize("opened", [False, True])
def test_a_stop_string_waits_for_the_end_of_a_local_models_thoughts(tmp_path, opened):
    made = prompter(tmp_path, tiny.CHATML + ("<think>\n" if opened else "{# <think> #}"))
    job, _ = made.job(0, Request((Message("user", "Hi"),), stop=("\n",)))
    answer = ("" if opened else "<think>\n") + "Hm.\n</think>\n\nYes"
    tokens = ENCODE(answer + "\n").ids
    ends = [n for n in range(len(tokens) + 1) if reached_stop(tokens[:n], job, spelt)]
    assert ends == [len(tokens)]
    assert made.completion(job, Result(0, tokens), "").text == answer


@pytest.mark.parametrize(
    ("asked", "ending", "candidate"),
    [
        (plain("Label:"), "Label:", " good"),
        (plain("Label: "), "Label:", " good"),
        (plain("Label:\n", verbatim=True), "Label:", "\ngood"),
        (prefilled("It is"), "It is", " good"),
        (prefilled('{"label": "'), ': "', "good"),
    ],
)
def test_a_candidate_follows_the_prompts_own_ending(tmp_path, asked, ending, candidate):
    fields = {name: getattr(asked, name) for name in ("exact", "plain", "verbatim")}
    job, _ = prompter(tmp_path).job(0, Request(asked.messages, candidates=("good",), **fields))
    assert spelt(job.prompt).endswith(ending)
    assert spelt(job.candidates[0]) == candidate
