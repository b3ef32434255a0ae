"""`logprob(score=text)`: which texts are scored after which prompt, and which one is picked."""

import json

import pytest
from support import cli

import kurabe
from kurabe.models.base import Capabilities

LONG = "a rather long answer"
CLOZE = (
    "{% for e in examples %}Question: {{ e.question }}\nAnswer: {{ e.answer }}\n\n{% endfor %}"
    "Question: {{ question }}\nAnswer:"
)


class Scorer(kurabe.Model):
    """Gives "no" the higher likelihood, and `LONG` the higher one per character."""

    capabilities = Capabilities(logprobs=True, continuations=True, plain=True, prefill=True)

    def __init__(self):
        self.requests = []

    async def complete(self, request):
        self.requests.append(request)
        # Were the space before it counted, "no" would win per character too.
        known = {"no": -3.0, LONG: -25.0}
        scores = (known.get(text.strip(), -99.0) for text in request.candidates)
        return kurabe.Completion("", logprobs=tuple(scores))


@pytest.fixture
def run(tmp_path):
    def case(question):
        return {"question": question, "choices": ["no", LONG, "yes"], "answer": "B"}

    def running(*strategies, text=None):
        options = {"train": cli.write_jsonl(tmp_path / "train.jsonl", [case("How?")])}
        if text:
            (prompt := tmp_path / "cloze.prompt.yaml").write_text(f"text: {json.dumps(text)}")
            options["prompts"] = [str(prompt)]
        model, cases = Scorer(), cli.write_jsonl(tmp_path / "cases.jsonl", [case("Why?")])
        out = tmp_path / "rows.jsonl"
        kurabe.run(cases, models=[model], strategies=strategies, store=tmp_path, out=out, **options)
        return [json.loads(row)["answer"] for row in out.read_text().splitlines()], model.requests

    return running


def test_plain_and_normalised_scores_share_one_call(run):
    arms = ("logprob(score=text)", "logprob(score=text, normalise=length)")
    answers, [request] = run(*arms, text="Question: {{ question }}\nAnswer:")
    assert answers == ["A", "B"]
    assert (request.candidates, request.verbatim) == ((" no", f" {LONG}", " yes"), True)
    assert [turn.content for turn in request.messages] == ["Question: Why?\nAnswer:"]


def test_examples_in_an_exact_prompt_answer_with_their_text(run):
    _, [request] = run('logprob(score=text, shots=1, delimiter="")', text=CLOZE)
    shown = f"Question: How?\nAnswer: {LONG}\n\nQuestion: Why?\nAnswer:"
    assert (request.messages[0].content, request.candidates[0]) == (shown, "no")


def test_the_built_in_prompt_asks_for_text_and_shows_it(run):
    _, [request] = run("logprob(score=text, shots=1)")
    assert "the text of the right option" in request.messages[0].content
    assert (request.messages[2].content, request.candidates[0]) == (LONG, "no")


@pytest.mark.parametrize(
    ("strategy", "reason"),
    [
        ("logprob(normalise=length)", "go with score=text"),
        ("logprob(score=text, calibrate=batch)", "same texts in every case"),
    ],
)
def test_arguments_that_cannot_work_are_refused(run, strategy, reason):
    with pytest.raises(kurabe.KurabeError, match=reason):
        run(strategy)


def test_labels_are_scored_as_texts_but_not_over_http(tmp_path):
    rows = [{"text": "Good.", "label": "no"}, {"text": "Bad.", "label": LONG}]
    cases, model = cli.write_jsonl(tmp_path / "cases.jsonl", rows), Scorer()
    options = {"task": "classify", "strategies": ["logprob(score=text)"], "store": tmp_path}
    kurabe.run(cases, models=[model], **options)
    assert set(model.requests[0].candidates) == {"no", LONG}
    with pytest.raises(kurabe.KurabeError, match="only its likeliest tokens"):
        kurabe.run(cases, models=["openai:m@http://127.0.0.1:9"], **options)
