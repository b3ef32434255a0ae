"""Which part of a JSON reply the checks read, and when `expected` is only a model answer."""

import json

import pytest

from kurabe.core.case import Case, Profile
from kurabe.core.text import as_text
from kurabe.scoring.base import ScoringError
from kurabe.tasks.checks import Checks

PASSAGE = "The capital is Paris."
QUESTION = "Is it Paris?"
ENCODINGS = pytest.mark.parametrize("encode", [as_text, json.dumps])


def case_of(expected=None, **checks):
    fields = {"question": QUESTION}
    return Case(id="a", position=0, fields=fields, expected=expected, checks=checks)


def score(reply, **case):
    return Checks().score(reply, Checks().prepare(case_of(**case))).value


@ENCODINGS
@pytest.mark.parametrize("check", ["must_include", "must_match", "expected"])
@pytest.mark.parametrize(
    "shape",
    [
        lambda city: {"text": city, "source_nodes": [PASSAGE]},
        lambda city: {"result": city, "sourceDocuments": [{"title": "Paris"}]},
        lambda city: {"result": city, "source": PASSAGE},
        lambda city: {"message": city, "references": [PASSAGE]},
        lambda city: {"response": {"text": city, "source": PASSAGE}},
        lambda city: {"data": {"answer": city, "notes": [PASSAGE]}, "ok": True},
        lambda city: {"question": QUESTION, "capital": city},
        lambda city: {"text": city, "original_question": QUESTION},
        lambda city: {"capital": city, "context": PASSAGE},
        lambda city: {"結果": city, "出典": PASSAGE},
        # JSON that is meant as the answer.
        lambda city: {"country": "France", "city": city},
        lambda city: {"source": city, "destination": "Nice"},
        lambda city: {"name": "weather", "input": {"city": city}},
        lambda city: {"response": "Booked.", "city": city},
        lambda city: {"title": f"A day out in {city}.", "content": "Go by train."},
        lambda city: {"query": QUESTION, "documents": [f"All about {city}."]},
        lambda city: [{"city": "Nice"}, {"city": city}],
        lambda city: ["Nice", city],
    ],
)
def test_only_the_answer_passes_a_check(shape, check, encode):
    scores = [score(encode(shape(city)), **{check: "Paris"}) for city in ("Paris", "Lyon")]
    assert scores == [1, 0]


@ENCODINGS
@pytest.mark.parametrize(
    "shape",
    [
        lambda city: (city, PASSAGE),
        lambda city: (city, [PASSAGE], 0.9),
        lambda city: {"result": city, "background": PASSAGE},
        lambda city: [{"role": "tool", "content": PASSAGE}, {"role": "assistant", "content": city}],
    ],
)
def test_a_doubtful_part_is_an_error_only_where_it_would_decide(shape, encode):
    assert score(encode(shape("Paris")), must_include="Paris") == 1
    assert score(encode(shape("Lyon")), must_include="Rome") == 0
    with pytest.raises(ScoringError, match="unclear whether"):
        score(encode(shape("Lyon")), must_include="Paris")


def test_an_objects_own_keys_can_be_required_and_its_values_forbidden():
    assert score(as_text({"city": "Nice", "text": "Go."}), must_include_all=["city", "text"]) == 1
    assert score(as_text({"text": "Go.", "context": "x"}), must_include="context") == 0
    assert score(as_text({"name": "pay", "input": {"by": "cash"}}), must_not_include="cash") == 0


@pytest.mark.parametrize(
    ("expected", "checks", "reply", "passes"),
    [
        ("The capital of France is Paris.", {"must_include": "Paris"}, "Paris!", True),
        ("The capital of France is Paris.", {"must_include": "Paris"}, "Lyon", False),
        ("It holds 1.2 litres.", {"must_match": r"1\.2 ?l"}, "1.2 L", True),
        ("首都はパリです。", {"must_include": "パリ"}, "パリ", True),
        ("The manual does not say.", {"expect": "abstain"}, "I don't know.", True),
        ("30 days", {"must_include": "days"}, "14 days", False),
        ("The capital of France is Paris.", {"must_include": "[1]"}, "Lyon [1]", False),
        ("The capital of France is Paris.", {"max_chars": 99}, "Lyon", False),
        ("Recommended for small children.", {}, "Not recommended for small children.", False),
    ],
)
def test_a_model_answer_is_held_only_to_the_checks_drawn_from_it(expected, checks, reply, passes):
    assert score(reply, expected=expected, **checks) == passes


def test_the_run_says_that_expected_is_a_model_answer():
    profile = Profile.of([case_of("The capital is Paris.", must_include="Paris")])
    assert "a model answer" in next(Checks().remarks(profile))
