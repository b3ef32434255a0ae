import json
import re
from pathlib import Path

import pytest

from kurabe.core.case import Case
from kurabe.core.errors import KurabeError
from kurabe.core.request import Completion
from kurabe.data.columns import CHECK_KEYS
from kurabe.reading import matching
from kurabe.scoring.base import ScoringContext, ScoringError
from kurabe.tasks.base import Reply, Style
from kurabe.tasks.checks import Checks
from kurabe.tasks.prompt import Renderer
from kurabe.tasks.scorer import build_scorer

LINES = (Path(__file__).parents[1] / "cases/checks.jsonl").read_text("utf-8").splitlines()
ROWS = [json.loads(line) for line in LINES]
TASK = Checks(has_judge=True)
THINKING = Style("visible")


def case(fields=None, tags=None, **checks):
    fields = fields or {"question": "How long?"}
    return TASK.prepare(Case("c", fields, checks=checks, tags=tags or {}, place="set.yaml, line 3"))


def failures(reply, **checks):
    return TASK.score(reply, case(**checks)).detail.get("failures", [])


async def scored(reply, case, judge):
    return await build_scorer(TASK)(reply, case, ScoringContext(judge))


def judge_saying(text, seen=None):
    async def judge(request):
        if seen is not None:
            seen.append(request)
        return Completion(text)

    return judge


@pytest.mark.parametrize("row", ROWS, ids=[row["why"] for row in ROWS])
def test_recorded_replies(row):
    checks = {name: row[name] for name in CHECK_KEYS if name in row}
    reading = TASK.read(Reply(row["reply"]))
    score = TASK.score(reading and reading.answer, case(**checks))
    assert score.value == row["pass"]
    assert bool(score.detail.get("failures")) != row["pass"]


def test_every_reason_is_listed():
    assert failures(
        "About 120 cm.",
        must_include=["not stated", "does not say"],
        must_include_all=["about", "cord"],
        must_match="^The",
        must_not_include=["cm", "metre"],
        must_not_match=r"\d+",
        max_chars=5,
        expect="abstain",
    ) == [
        'includes none of "not stated", "does not say"',
        'does not include "cord"',
        "does not match /^The/",
        'includes the forbidden "cm"',
        'matches the forbidden /\\d+/ with "120"',
        "has 13 characters, over the limit of 5",
        "answers, where an abstention was expected",
    ]
    assert failures("No", min_chars=3) == ["has 2 characters, under the minimum of 3"]


@pytest.mark.parametrize("reply", [None, "", " \n", "<think>only thought</think>"])
def test_an_empty_reply_fails_even_with_nothing_required(reply):
    assert TASK.score(reply, case(must_not_include="cm")).value == 0


@pytest.mark.parametrize(
    ("field", "meant"),
    [
        ("must_inlcude", "must_include"),
        ("mustInclude", "must_include"),
        ("must_contain", "must_include"),
        ("msut_include", "must_include"),
        ("must_not_contain", "must_not_include"),
        ("must_not_inclde", "must_not_include"),
        ("not_contains", "must_not_include"),
        ("must_start_with", "must_include"),
        ("max_char", "max_chars"),
        ("max_length", "max_chars"),
        ("mn_chars", "min_chars"),
        ("json_shema", "json_schema"),
        ("rubirc", "rubric"),
        ("fucntion", "function"),
        ("expcet", "expect"),
    ],
)
def test_a_misspelt_check_is_refused(field, meant):
    with pytest.raises(KurabeError, match=f"line 3.*'{field}'.*Did you mean '{meant}'"):
        case({"question": "q", field: "x"}, max_chars=9)


@pytest.mark.parametrize(
    "field",
    ["doc", "content", "excerpt", "expert", "aspect", "max_hours", "min_charge", "mustard", "質問"],
)
def test_an_ordinary_field_is_input(field):
    assert field in case({field: "x"}, max_chars=9).fields


@pytest.mark.parametrize(
    ("checks", "cause"),
    [
        ({}, "no check"),
        ({"must_include": [], "must_not_include": []}, "no check"),
        ({"must_include": ["a", " "]}, "empty text"),
        ({"must_include": [{"note": "x"}]}, "Quote text"),
        ({"must_include": [46, "000"]}, '"46,000"'),
        ({"must_match": "("}, "bad regular expression"),
        ({"must_not_match": "\bcm\b"}, "backspace"),
        ({"max_chars": "short"}, "whole number"),
        ({"max_chars": -1}, "whole number"),
        ({"max_chars": True}, "whole number"),
        ({"expect": "refuse"}, "answer, abstain or clarify"),
        ({"json_schema": {"type": "objekt"}}, "not valid"),
        ({"json_schema": "schema.json"}, "mapping"),
        ({"json_schema": {"items": {"$ref": "other.json"}}}, "ever fetched"),
        ({"json_schema": {"$ref": "#/$defs/gone"}}, "not inside it"),
        ({"function": "gone.py:check"}, "cannot be loaded"),
    ],
)
def test_a_bad_check_is_refused(checks, cause):
    with pytest.raises(KurabeError, match=f"set.yaml, line 3.*{re.escape(cause)}"):
        case(**checks)


def test_a_rubric_needs_a_judge():
    with pytest.raises(KurabeError, match="--judge"):
        Checks().prepare(Case("c", {"q": "q"}, checks={"rubric": "polite"}))


def test_an_expected_reply_is_hidden_and_shown_only_as_an_example():
    example = case({"question": "Colour?", "expected": "Blue."})
    assert example.fields == {"question": "Colour?"}
    assert TASK.score("blue.", example).value == 1
    assert TASK.prepare(example) == example
    turns = Renderer(TASK).messages({"question": "Size?"}, {}, Style(), [example])
    assert [turn.content for turn in turns] == ["Colour?", "Blue.", "Size?"]
    shown = TASK.show_answer(example, THINKING)
    assert TASK.read(Reply(shown, style=THINKING)).answer == "Blue."
    with pytest.raises(KurabeError, match="`expected`"):
        TASK.show_answer(case(max_chars=9), Style())


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("It might be free.\nReply: It is 5 yen.", "It is 5 yen."),
        ("It might be free. **Final answer:** 5 yen.\nThanks.", "5 yen.\nThanks."),
        ("無料かもしれない。\n回答：5円です。", "5円です。"),
        ("<think>Free?</think>It is 5 yen. Pay at the door.", "It is 5 yen. Pay at the door."),
        ("It is 5 yen.", "It is 5 yen."),
        ("It might be free. No, it is 5 yen.", None),
        ("It might be free.\nReply:", None),
    ],
)
def test_reasoning_is_not_the_reply(text, answer):
    reading = TASK.read(Reply(text, style=THINKING))
    assert (reading and reading.answer) == answer


def test_a_reply_that_was_cut_off_is_no_answer():
    assert TASK.read(Reply("It is not stated, but", cut=True)) is None


@pytest.mark.parametrize(
    ("checks", "reply", "passes", "counts"),
    [
        ({"expect": "abstain"}, "The manual does not say.", 1, {"made_up": 0}),
        ({"expect": "abstain"}, "It is 2 m.", 0, {"made_up": 1}),
        ({"expect": "abstain"}, "Which cord do you mean?", 0, {"made_up": 0}),
        ({"expect": "abstain", "must_include": "NO_DATA"}, "NO_DATA", 1, {"made_up": 0}),
        ({"must_include": "not stated"}, "I don't know.", 0, {"made_up": 0}),
        (
            {"must_include": "not stated", "must_not_include": "cm"},
            "Not stated: 9 cm",
            0,
            {"made_up": 1},
        ),
        ({"max_chars": 99, "tags": {"behaviour": "abstain"}}, "2 m.", 1, {"made_up": 1}),
        ({"must_include": "2 m"}, "記載がありません。", 0, {"needless_refusal": 1}),
        ({"must_include": "2 m"}, "3 m.", 0, {"needless_refusal": 0}),
        (
            {"must_include": "2 m", "expect": "answer"},
            "2 m; width not stated",
            1,
            {"needless_refusal": 0},
        ),
        ({"expect": "answer"}, "I cannot tell.", 0, {"needless_refusal": 1}),
        ({"expect": "clarify"}, "I can't tell. Which one?", 1, {}),
        ({"expect": "clarify"}, "2 m.", 0, {}),
        ({"expect": "clarify"}, "how long？", 0, {}),
        ({"max_chars": 99}, "I cannot tell.", 1, {}),
    ],
)
def test_made_up_answers_are_counted_apart_from_refusals(checks, reply, passes, counts):
    score = TASK.score(reply, case(**checks))
    assert (score.value, score.counts) == (passes, counts)


def test_json_schema():
    schema = {
        "type": "object",
        "required": ["size"],
        "properties": {"size": {"$ref": "#/$defs/size"}},
        "$defs": {"size": {"type": "string", "pattern": "^[SML]$"}},
    }
    assert failures('{"size": "M"}', json_schema=schema) == []
    assert failures('```json\n{"size": "M"}\n```', json_schema=schema) == []
    assert "at $.size: 'XL' does not match" in failures('{"size": "XL"}', json_schema=schema)[0]
    assert "'size' is a required" in failures("{}", json_schema=schema)[0]
    assert "not valid JSON" in failures("Sure! {'size': 'M'}", json_schema=schema)[0]


def test_pattern_properties_keep_their_meaning_and_their_wording():
    schema = {"patternProperties": {"^x_": {"type": "integer"}, "^y": {}}}
    closed = schema | {"additionalProperties": False}
    assert failures('{"x_a": 1, "y.": "s"}', json_schema=closed) == []
    wrong, extra = failures('{"x_a": "1", "x": 1}', json_schema=closed)
    assert "$.x_a" in wrong and "'x' does not match any of the regexes: '^x_', '^y'" in extra
    nested = {"allOf": [schema], "unevaluatedProperties": False}
    assert "'z' was unexpected" in failures('{"x_a": 1, "z": 1}', json_schema=nested)[0]


def test_a_runaway_pattern_is_an_error_not_a_pass(monkeypatch):
    monkeypatch.setattr(matching, "PATTERN_SECONDS", 0.02)
    with pytest.raises(ScoringError, match="regular expression"):
        failures("a" * 60 + "!", must_not_match="^(a|aa)+$")


OWN = """
def quotes(reply, doc): return reply in doc
async def short(reply, **fields): return len(reply) < len(fields["doc"]) or "too wordy"
def asserts(reply):
    assert reply == "2 m", "wrong length"
    return True
def crashes(reply): return 1 / 0
def forgets(reply): pass
"""


async def test_own_functions(tmp_path):
    (tmp_path / "own.py").write_text(OWN)

    async def review(reply, *names):
        references = [f"{tmp_path}/own.py:{name}" for name in names]
        return await scored(reply, case({"doc": "It is 2 m", "q": "?"}, function=references), None)

    assert (await review("2 m", "quotes", "short", "asserts")).value == 1
    score = await review("Three whole metres", "quotes", "short", "asserts")
    assert score.value == 0
    reasons = [failure.rpartition(".py:")[2] for failure in score.detail["failures"]]
    assert reasons == ["quotes", "short: too wordy", "asserts: wrong length"]
    with pytest.raises(ScoringError, match="ZeroDivisionError"):
        await review("2 m", "crashes")
    with pytest.raises(ScoringError, match="returned None"):
        await review("2 m", "forgets")


@pytest.mark.parametrize(
    ("verdict", "value"),
    [
        ('{"reason": "Kind.", "pass": true}', 1),
        ('<think>{"pass": true}</think>```json\n{"reason": "Rude.", "pass": false}\n```', 0),
        ("**PASS**", 1),
        ("Verdict: fail\nRude.", 0),
    ],
)
async def test_a_rubric_is_judged(verdict, value):
    seen = []
    score = await scored('Go "away".', case(rubric="Polite"), judge_saying(verdict, seen))
    assert score.value == value
    assert value or score.detail["failures"] == ['misses the rubric "Polite": Rude.']
    assert json.loads(seen[0].messages[-1].content)["reply"] == 'Go "away".'


@pytest.mark.parametrize(
    "verdict", ["", "No doubt it is fine.", '{"pass": "maybe"}', '{"pass": true} {"pass": false}']
)
async def test_an_unreadable_verdict_is_an_error(verdict):
    with pytest.raises(ScoringError, match="verdict"):
        await scored("Hello.", case(rubric="Polite"), judge_saying(verdict))
