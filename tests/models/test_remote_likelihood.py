"""Scoring labels from a server's likeliest tokens."""

import math
from random import Random

import pytest
from support.remote import asking, reply_to, scripted
from support.server import chat, error, last_prompt, likely

from kurabe.core.request import Usage
from kurabe.models.base import Adapted, SourceError
from kurabe.models.remote import likelihood


def chances(*positions):
    return likely(*({token: math.log(p) for token, p in each.items()} for each in positions))


def probabilities(reply):
    return pytest.approx([math.exp(value) for value in reply.logprobs])


@pytest.mark.parametrize(
    ("labels", "positions", "expected"),
    [
        (("positive", "negative", "mixed"), [{"pos": 0.6, "negative": 0.3}], [0.6, 0.3, 0]),
        (("yes", "no"), [{"Yes": 0.4, " yes": 0.2, "no.": 0.1, "note": 0.1}], [0.6, 0.1]),
        (("idle", "busy"), [{"I": 0.9, "{": 0.1}], [0, 0]),
        (("A", "B"), [{'"': 0.5, "B": 0.25}, {"A": 0.8, "B": 0.2}], [0.4, 0.35]),
        (("neutral", "negative"), [{"ne": 0.8, "neg": 0.1}, {"ut": 0.75, "g": 0.25}], [0.6, 0.3]),
        (("1", "10", "2"), [{"1": 0.8, "2": 0.2}, {"<|end|>": 0.75, "0": 0.25}], [0.6, 0.2, 0.2]),
        (("1", "10"), [{"1": 0.8}], [0.8, 0]),
        (("spam", "spam report"), [{"spam": 1}, {" rep": 0.5, ".": 0.3, " is": 0.1}], [0.4, 0.5]),
        (("*", "**"), [{"**": 0.7, "The": 0.3}], [0, 0.7]),
        (("肯定的", "否定的"), [{"肯定": 0.7, "否": 0.2}], [0.7, 0.2]),
    ],
)
async def test_a_label_gets_the_tokens_that_can_begin_only_it(labels, positions, expected):
    assert expected == probabilities(await reply_to(chances(*positions), asking(candidates=labels)))


async def test_a_token_may_be_part_of_a_character():
    top = [
        {"token": "\ufffd", "bytes": list(label.encode()[:2]), "logprob": value}
        for label, value in (("肯定", -1), ("否定", -2))
    ]
    body = chat("", logprobs={"content": [top[0] | {"top_logprobs": top}]})
    reply = await reply_to(body, asking(candidates=("否定", "肯定")))
    assert reply.logprobs == pytest.approx((-2, -1))


LABELS = ("very good", "very bad", "so-so")
FIRST = chances({"so": 0.4, "very": 0.35, " very": 0.25})


@pytest.mark.parametrize(
    ("sign", "fields"), [("timings", {}), ("prompt_logprobs", {"continue_final_message": True})]
)
async def test_a_shared_beginning_is_followed_where_the_server_can_continue(sign, fields):
    def script(body):
        begun = "very" in last_prompt(body)
        return chances({" good": 0.9, " bad": 0.1}) if begun else FIRST | {sign: None}

    async with scripted(script) as (model, server):
        reply = await model.complete(asking(candidates=LABELS))
    assert probabilities(reply) == [0.54, 0.06, 0.4]
    assert (reply.usage, reply.note) == (Usage(30, 15), "")
    assert server.requests[1]["messages"][-1] == {"role": "assistant", "content": "very"}
    assert fields.items() <= server.requests[1].items()


async def test_elsewhere_it_is_left_out_and_the_user_is_told():
    async with scripted(FIRST) as (model, server):
        reply = await model.complete(asking(candidates=LABELS))
    assert probabilities(reply) == [0, 0, 0.4]
    assert "could not be told apart" in reply.note
    assert len(server.requests) == 1


async def test_the_older_form_of_plain_completions():
    logprobs = {"tokens": [" a"], "token_logprobs": [-1], "top_logprobs": [{" a": -1, " b": -3}]}
    body = {"choices": [{"text": " a", "logprobs": logprobs}]}
    reply = await reply_to(body, asking(candidates=("a", "b")), raw=True)
    assert reply.logprobs == pytest.approx((-1, -3))


async def test_a_server_without_logprobs_stops_the_run():
    with pytest.raises(SourceError, match="no log-probabilities"):
        await reply_to("yes", asking(candidates=("yes", "no")))


async def test_fewer_alternatives_are_asked_for_where_twenty_are_refused():
    too_many = error(400, "top_logprobs must be less than or equal to 5.", param="top_logprobs")
    async with scripted(too_many) as (model, server):
        for raised in (Adapted, SourceError):
            with pytest.raises(raised):
                await model.complete(asking(candidates=("yes", "no")))
    assert [body["top_logprobs"] for body in server.requests] == [20, 5]


@pytest.mark.parametrize("seed", range(20))
async def test_a_model_that_only_says_labels_is_recovered_exactly(seed):
    """Its tokens are letters, and its replies follow a known distribution over the labels."""
    rng = Random(seed)
    labels = sorted({"".join(rng.choices("ab", k=rng.randint(1, 3))) for _ in range(6)})
    weights = [rng.uniform(1, 5) for _ in labels]
    truth = {label + "\n": w / sum(weights) for label, w in zip(labels, weights, strict=True)}

    def mass(text):
        return sum(p for reply, p in truth.items() if reply.startswith(text))

    async def generate(text):
        tokens = []
        while len(tokens) < likelihood.depth(labels) and not text.endswith("\n"):
            options = {c: mass(text + c) / mass(text) for c in "ab\n" if mass(text + c)}
            top = [likelihood.Token(c, math.log(p)) for c, p in options.items()]
            best = max(top, key=lambda token: token.logprob)
            tokens.append(likelihood.Token(best.token, best.logprob, None, top))
            text += best.token
        return likelihood.Generation(tokens, ended=text.endswith("\n"))

    scores, doubt = await likelihood.score(labels, await generate(""), generate)
    assert [math.exp(value) for value in scores] == pytest.approx(list(truth.values()))
    assert not doubt
