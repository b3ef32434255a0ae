import pytest

from kurabe.reading.reasoning import visible, visible_text


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (" plain <b>text</b> [1]\n", "plain <b>text</b> [1]"),
        ("<think>a</think>\n\nb", "b"),
        ("<THINKING>a</THINKING>b", "b"),
        ("<think>a</thinking>b", "b"),
        ("<think>a</think>b<think>c</think>d", "b\nd"),
        ("<think>a <reasoning>b</reasoning> c</think>d", "d"),
        ("<think>a", ""),
        ("b <think>a", "b"),
        ("a</think>b", "b"),
        ("a</think>", ""),
        ("<think>a</think>b</think>", "b"),
        ("<think/>b", "<think/>b"),
        ("[THINK]a[/THINK]b", "b"),
        ("<|channel|>analysis<|message|>a<|end|><|channel|>final<|message|>b", "b"),
    ],
)
def test_reasoning_is_removed(reply, expected):
    assert visible_text(reply) == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("b<|END_RESPONSE|><|END_OF_TURN_TOKEN|>", "b"),
        ("<|START_RESPONSE|>b<|END_RESPONSE|>", "b"),
        ("b<｜end▁of▁sentence｜>", "b"),
        ("b<|end|><|user|>next<|end|><|assistant|><think>x</think>c", "b"),
        ("b\n<|im_start|>user\nnext", "b"),
        ("<|im_start|>assistant\nb<|im_end|>\n", "b"),
        ("<|start_header_id|>assistant<|end_header_id|>\n\nb<|eot_id|>", "b"),
        ("<s> b</s><pad><pad>", "b"),
        ("<pad> b</s>", "b"),
        ("b[|endofturn|]", "b"),
        ("b<end_of_turn>\n<eos>", "b"),
        ("b<|im_e", "b"),
        ("a <|reserved_special_token_7|>b", "a b"),
        ("It is <|begin_of_box|>b<|end_of_box|>.", "It is b."),
        ("<s>[INST] q [/INST] a</s>[INST] r [/INST] b</s>", "b"),
        ("<|im_end|><|im_start|>user\nq<|im_end|><|im_start|>assistant\nc", ""),
        ("a<|end|><|start|>assistant<|channel|>final<|message|>b<|return|>", "b"),
        ("analysisWe need a.assistantfinalb", "b"),
        ("analysis a.assistantanalysisMore.assistantfinalb", "b"),
        ("analysisWe need to add 3 and", ""),
        ("[[ ## reasoning ## ]]\na\n\n[[ ## city ## ]]\nb\n\n[[ ## completed ## ]]", "b"),
        ("[[ ## city ## ]]\nb\n\n[[ ## year ## ]]\n3\n", "city: b\nyear: 3"),
        ("[[ ## reasoning ## ]]\na", ""),
    ],
)
def test_control_tokens_are_removed(reply, expected):
    assert visible_text(reply) == expected


@pytest.mark.parametrize(
    "reply",
    [
        "It was <s>5</s> 4 dollars.",
        "<s>5</s> 4",
        "The token `<|im_end|>` ends a turn.",
        "analysis of variance",
        "analysisResult = 3",
        "a <| b |> c",
        "[[1, 2]]",
    ],
)
def test_a_models_own_words_stay(reply):
    assert visible_text(reply) == reply


def test_a_place_in_the_cleaned_text_leads_back_to_the_reply():
    reply = " <think>Oslo?</think>\n It is <|begin_of_box|>Oslo<|end_of_box|>.<|user|>Oslo"
    shown = visible(reply)
    assert (shown.text, shown.ended) == ("It is Oslo.", True)
    at = reply.index("Oslo<|end")
    assert shown.in_reply(6, 10) == (at, at + 4)
    assert [shown.text[slice(*box)].strip() for box in shown.boxes] == ["Oslo"]
