"""Local models whose chat formats mark their reasoning."""

import pytest
from support import tiny_models as tiny

from kurabe.core.request import Message, Request
from kurabe.models.base import ModelSettings, SourceError
from kurabe.models.local.checkpoint import Checkpoint
from kurabe.models.local.prompts import Prompter
from kurabe.models.local.worker import Result

SPECIAL = ["<|start|>", "<|channel|>", "<|message|>", "<|end|>", "<|return|>"]
SPECIAL += ["<|channel>", "<channel|>", "<think>", "</think>"]
TURNS = "{% for m in messages %}<|im_start|>{{ m.role }} {{ m.content }}<|im_end|>{% endfor %}"
HARMONY = (
    "{% for m in messages %}<|start|>{{ m.role }}"
    "{{ '<|channel|>final' if m.role == 'assistant' }}<|message|>{{ m.content }}<|end|>"
    "{% endfor %}<|start|>assistant"
)
GEMMA = TURNS + "model {{ '' if enable_thinking else '<|channel>thought\n<channel|>' }}"
OPENED = TURNS + "assistant <think>\n\n"
SWITCHED = TURNS + "assistant {{ '<think></think>' if enable_thinking is false }}"
ASK = (Message("user", "Hi"),)
SCORE = Request(ASK, candidates=("yes", "no"), thinks=True)
WORDS = tiny.tokenizer(SPECIAL)


def prompter(folder, template, **variables):
    tiny.without_weights(folder, template)
    WORDS.save(str(folder / "tokenizer.json"))
    settings = ModelSettings(options={"chat_template_kwargs": variables})
    return Prompter(Checkpoint(str(folder)), settings)


def replied(made, written, **fields):
    """The completion of an engine that writes this until it meets one of the end tokens."""
    request = Request(ASK, max_tokens=len(tokens := WORDS.encode(written).ids), **fields)
    job, _ = made.job(0, request)
    assert not job.stop
    ends = [index + 1 for index, token in enumerate(tokens) if token in made.end_tokens]
    return made.reply(request, job, Result(0, tokens[: min(ends, default=None)]), "")


def prompt(made, request):
    return WORDS.decode(made.job(0, request)[0].prompt, skip_special_tokens=False)


def test_a_harmony_reply_goes_on_past_its_reasoning_channel(tmp_path):
    thought = "<|channel|>analysis<|message|>Maybe no.\nHm.<|end|><|start|>assistant"
    made = prompter(tmp_path, HARMONY)
    reply = replied(made, f"{thought}<|channel|>final<|message|>yes\nmore<|return|>x", stop=("\n",))
    assert (reply.text, reply.finish) == ("yes", "stop")
    assert "Maybe no." in reply.reasoning
    cut = replied(made, thought)
    assert (cut.text, cut.finish) == ("", "length")


def test_gemmas_reasoning_is_told_from_its_answer_before_the_marks_are_dropped(tmp_path):
    made = prompter(tmp_path, GEMMA, enable_thinking=True)
    reply = replied(made, "<|channel>thought\nIt is no?<channel|>yes<|im_end|>")
    assert reply.text == "yes" and "It is no?" in reply.reasoning
    assert replied(made, "yes<|im_end|>").text == "yes"


def test_a_reply_that_never_closes_the_block_that_the_template_opened_has_no_answer(tmp_path):
    made = prompter(tmp_path, OPENED)
    assert replied(made, "Perhaps yes").text == ""
    assert replied(made, "Perhaps yes</think>\n\nno<|im_end|>").text == "no"


@pytest.mark.parametrize(
    ("template", "ending"),
    [
        (HARMONY, "assistant<|channel|>final<|message|>"),
        (GEMMA, "<|channel>thought\n<channel|>"),
        (OPENED, "<think>\n\n</think>\n\n"),
        (SWITCHED, "assistant <think></think>"),
    ],
)
def test_labels_are_scored_after_the_reasoning_is_closed(tmp_path, template, ending):
    made = prompter(tmp_path, template, enable_thinking=True)
    assert prompt(made, SCORE).endswith(ending)
    assert not prompt(made, Request(ASK)).endswith(ending)
    job, _ = made.job(0, SCORE)
    assert "turned off" in made.reply(SCORE, job, Result(0, logprobs=(-1, -2)), "").note


def test_scoring_is_refused_if_the_model_would_still_rather_think(tmp_path):
    made = prompter(tmp_path, TURNS + "assistant {# <think> #}")
    job, _ = made.job(0, SCORE)
    assert job.candidates[-1] == [WORDS.token_to_id("<think>")]
    assert made.reply(SCORE, job, Result(0, logprobs=(-1, -2, -9)), "").logprobs == (-1, -2)
    with pytest.raises(SourceError, match="would think"):
        made.reply(SCORE, job, Result(0, logprobs=(-9, -8, -0.1)), "")


def test_a_template_may_test_whether_tools_is_none(tmp_path):
    made = prompter(tmp_path, "{{ tools | tojson if tools is not none }}" + TURNS)
    assert prompt(made, Request(ASK)) == "<|im_start|>user Hi<|im_end|>"
