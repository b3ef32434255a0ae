import random

import pytest
from support import tiny_models as tiny
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from kurabe.core.request import Message, Request
from kurabe.models.base import ModelSettings, PromptTooLong, SourceError
from kurabe.models.local.checkpoint import Checkpoint
from kurabe.models.local.embedded import token_bytes
from kurabe.models.local.prompts import Prompter, TextTokenizer
from kurabe.models.local.worker import Result

TURNS = (Message("system", "Be brief."), Message("user", "Hi"))


def prompter(folder, template=tiny.CHATML, **settings):
    checkpoint = Checkpoint(str(tiny.without_weights(folder, template)))
    return Prompter(checkpoint, ModelSettings(**settings))


def spelt(tokens):
    return tiny.tokenizer().decode(tokens, skip_special_tokens=False)


def prompt(prompter, *messages, **fields):
    return spelt(prompter.job(0, Request(messages, **fields))[0].prompt)


def test_the_models_own_template_is_used(tmp_path):
    assert prompt(prompter(tmp_path), *TURNS) == (
        "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nHi<|im_end|>\n"
        "<|im_start|>assistant\n"
    )


@pytest.mark.parametrize(
    "on_system", ["{{ raise_exception('System role not supported') }}", "{% continue %}"]
)
def test_a_system_message_that_the_template_refuses_or_drops_joins_the_first_turn(
    tmp_path, on_system
):
    template = (
        "{% for m in messages %}{% if m.role == 'system' %}" + on_system + "{% endif %}"
        "{% generation %}[{{ m.content }}]{% endgeneration %}{% endfor %}{{ eos_token }}"
    )
    assert prompt(prompter(tmp_path, template), *TURNS) == "[Be brief.\n\nHi]<|im_end|>"


@pytest.mark.parametrize("template", ["{{ messages.__class__.__mro__[1]() }}", "{% if %}", "Hi"])
def test_a_broken_or_prying_template_is_a_clear_error(tmp_path, template):
    with pytest.raises(SourceError, match="chat template"):
        prompt(prompter(tmp_path, template), *TURNS)


def test_template_variables_can_be_set(tmp_path):
    options = {"chat_template_kwargs": {"enable_thinking": False}}
    made = prompter(tmp_path, "{{ messages[-1].content }} {{ enable_thinking }}", options=options)
    assert prompt(made, Message("user", "{{ 1 + 1 }}")) == "{{ 1 + 1 }} False"


@pytest.mark.parametrize("settings", [{"template": None}, {"raw": True}])
def test_plain_completion_stops_at_a_made_up_next_example(tmp_path, settings):
    made = prompter(tmp_path, **settings)
    job, _ = made.job(0, Request(TURNS))
    assert spelt(job.prompt) == "Be brief.\n\nInput: Hi\nOutput:"
    reply = Result(0, tiny.tokenizer().encode(" Hello\nInput: more").ids)
    assert made.completion(job, reply, "").text == " Hello"


def test_special_tokens_in_a_message_stay_text(tmp_path):
    made, rng = prompter(tmp_path), random.Random(0)
    parts = [*tiny.SPECIAL, "<|im_", "end|>", "<", " ", "\n", "猫", "pos"]
    for _ in range(200):
        text = "".join(rng.choices(parts, k=rng.randrange(8)))
        job, _ = made.job(0, Request((Message("user", text),)))
        assert [t for t in job.prompt if t < 3] == [tiny.START, tiny.END, tiny.START]
        assert spelt(job.prompt) == f"<|im_start|>user\n{text}<|im_end|>\n<|im_start|>assistant\n"


def test_a_lone_surrogate_is_replaced(tmp_path):
    assert "a\ufffdb" in prompt(prompter(tmp_path), Message("user", "a\udc00b"))


def test_a_unigram_tokenizer_keeps_special_tokens_as_text_and_adds_its_own():
    pieces = ["<unk>", "</s>", "▁", "a", "<", "/", "s", ">"]
    made = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], 0))
    made.pre_tokenizer = pre_tokenizers.Metaspace()
    made.add_special_tokens(["<unk>", "</s>"])
    made.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 1)])
    tokenizer = TextTokenizer(made.to_str())
    tokens = tokenizer.encode(tokenizer.protect("a</s>a猫"), framed=True)
    assert [pieces[token] for token in tokens] == [*"▁a</s>a", "<unk>", "</s>"]


def test_token_bytes_of_both_kinds_of_vocabulary():
    text = "a 猫\n\x7f\xad"
    table = token_bytes(tiny.tokenizer(), 288)
    assert b"".join(table[token] for token in tiny.tokenizer().encode(text).ids) == text.encode()
    assert table[tiny.END] == table[287] == b""
    pieces = Tokenizer(models.BPE({"▁a": 0, "<0xE7>": 1, "猫": 2}, [], byte_fallback=True))
    assert token_bytes(pieces, 3) == [b" a", b"\xe7", "猫".encode()]


def test_the_end_of_the_reply_counts_only_where_one_label_begins_another(tmp_path):
    request = Request(TURNS, candidates=("good", "good enough", "bad"))
    chat, plain = (prompter(tmp_path, t).job(0, request)[0] for t in (tiny.CHATML, None))
    assert list(map(spelt, chat.candidates)) == ["good<|im_end|>", "good enough<|im_end|>", "bad"]
    assert list(map(spelt, plain.candidates)) == [" good\n", " good enough\n", " bad"]


def test_shared_messages_become_a_count_of_tokens(tmp_path):
    job, _ = prompter(tmp_path).job(0, Request(TURNS, shared=1))
    assert spelt(job.prompt[job.shared :]).startswith("Hi<|im_end|>")


def test_a_prompt_past_the_window_is_refused_with_both_counts(tmp_path):
    with pytest.raises(PromptTooLong, match=r"has 219 tokens.* window of 100 tokens"):
        prompt(prompter(tmp_path, context_size=100), Message("user", "x" * 200))
    with pytest.raises(PromptTooLong, match=r"characters.* window of 1,024 tokens"):
        prompt(prompter(tmp_path, context_size=10**6), Message("user", "x" * 10**6))


def test_the_reply_gets_the_room_that_is_left(tmp_path):
    job, note = prompter(tmp_path, context_size=100).job(0, Request(TURNS, max_tokens=500))
    assert (len(job.prompt) + job.max_tokens, note) == (100, "")


def test_shortening_cuts_the_middle_of_the_last_input_and_says_so(tmp_path):
    made = prompter(tmp_path, context_size=100, shorten=True)
    long = Message("user", "START" + "猫" * 200 + "END")
    job, note = made.job(0, Request((TURNS[0], long), max_tokens=20))
    assert 74 <= len(job.prompt) <= 80 and job.max_tokens == 20
    assert all(part in spelt(job.prompt) for part in ("Be brief.", "START", "[…]", "END<|im_end|>"))
    assert "cut" in note
    with pytest.raises(PromptTooLong, match="however much"):
        prompt(made, Message("system", "x" * 200), long)
