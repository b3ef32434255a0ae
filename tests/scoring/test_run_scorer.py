"""A run's checks, beside its task's own scorer."""

import json
import re
from functools import partial

import numpy as np
import pytest
from support.runs import record, summary_of

from kurabe.core.case import Case
from kurabe.core.errors import KurabeError
from kurabe.core.request import Completion
from kurabe.scoring.base import Metric, Score, Scorer, ScoringContext, ScoringError
from kurabe.tasks.checks import Checks
from kurabe.tasks.qa import QA
from kurabe.tasks.scorer import build_scorer
from kurabe.tasks.tag import Tag

CASE = Case("c", {"Source Text": "Paris is big."}, "Paris", place="set.csv, row 2")
FINAL = ScoringContext()


def short(reply, limit=6):
    return len(reply) < limit or "too long"


async def half(reply):
    return np.float32(0.5)


def same_start(reply, expected):
    return reply[0] == expected[0]


class Share(Metric):
    name = "share"

    def value(self, totals):
        return totals["f1"] / totals["all"]


class Letters(Scorer):
    name = "letters"

    def __call__(self, answer, case, context):
        right = len(set(answer or "") & set(case.expected))
        return Score(right / 5, {"f1": right, "all": 5})

    def metrics(self):
        return [*super().metrics(), Share()]


async def means(checks, answers, metric=None):
    scorer = build_scorer(QA(), checks, metric)
    scores = [await scorer(answer, CASE, FINAL) for answer in answers]
    records = [record(n, 0, each.value, counts=each.counts) for n, each in enumerate(scores)]
    summary = summary_of(records, task=QA(), metrics=scorer.metrics())
    return {name: round(each.value, 3) for name, each in summary.arms[0].metrics.items()}


async def test_a_case_scores_the_lowest_and_each_check_is_a_metric():
    found = await means(
        [short, half, {"must_not_include": "Rome"}], ["Paris", "Rome", None, "Paris"]
    )
    assert [*found.items()] == [
        ("mean_score", 0.25),
        ("accuracy", 0.5),
        ("f1", 0.5),
        ("short", 0.75),
        ("half", 0.375),
        ("must_not_include", 0.5),
    ]


async def test_a_check_that_is_given_expected_stands_in_for_the_tasks_comparison():
    found = await means([same_start], ["Paris", "Prague", "Rome", "Porto"])
    assert (found["mean_score"], found["same_start"], found["accuracy"]) == (0.75, 0.75, 0.25)


async def test_a_scorers_counts_are_kept_apart_from_the_tasks():
    found = await means([Letters], ["Paris", "Pa"], metric="share")
    assert next(iter(found.items())) == ("share", 0.7)
    assert (found["letters"], found["f1"], found["mean_score"]) == (0.7, 0.5, 0.5)


async def test_a_function_gets_the_answer_and_text_checks_the_whole_reply():
    seen = []

    def note(reply, output, source_text):
        return seen.append((reply, output, source_text)) or True

    scorer = build_scorer(QA(), [note, {"name": "sure", "must_not_include": "perhaps"}])
    score = await scorer("Paris", CASE, ScoringContext(output="Perhaps Paris"))
    assert seen == [("Paris", "Perhaps Paris", "Paris is big.")]
    assert (score.value, score.detail["failures"]) == (0, ['includes the forbidden "perhaps"'])


@pytest.mark.parametrize(
    ("check", "own", "reply", "score"),
    [
        (short, {}, "Rome", 0),
        (short, {}, "Paris", 1),
        (same_start, {}, "Porto", 1),
        (same_start, {"must_include": "Paris"}, "Porto", 0),
        (same_start, {"max_chars": 5}, "Porto", 1),
        (same_start, {"max_chars": 5}, "Prague", 0),
    ],
)
async def test_a_cases_own_checks_always_count(check, own, reply, score):
    task = Checks(has_checks=True)
    case = task.prepare(Case("c", {"q": "?"}, "Paris", checks=own))
    assert (await build_scorer(task, [check])(reply, case, FINAL)).value == score


async def test_a_case_needs_no_check_of_its_own():
    task = Checks(has_checks=True)
    score = await build_scorer(task, [short])("Hello", task.prepare(Case("c", {"q": "?"})), FINAL)
    assert (score.value, score.counts) == (1, {"score:short": 1})


async def test_a_rubric_is_judged_on_final_replies_alone():
    async def judge(request):
        assert json.loads(request.messages[-1].content)["reference"] == "Paris"
        return Completion('{"pass": true}')

    scorer = build_scorer(QA(), [{"rubric": "Names the city"}])
    assert (await scorer("Lutetia", CASE, ScoringContext(judge))).value == 1
    with pytest.raises(ScoringError):
        await scorer("Lutetia", CASE, ScoringContext(final=False))


@pytest.mark.parametrize("returned", [2, -0.1, float("nan"), None, "", (True, "fine")])
async def test_a_functions_unusable_result_is_an_error(returned):
    with pytest.raises(ScoringError, match="from 0 to 1"):
        await build_scorer(QA(), [lambda reply: returned])("Paris", CASE, FINAL)


def test_checks_are_named(tmp_path):
    (tmp_path / "own.py").write_text("def polite(reply): return True")
    checks = [lambda r: 1, short, partial(short, limit=9), f"{tmp_path}/own.py:polite"]
    checks += [{"name": "own", "function": half}, {"max_chars": 9, "min_chars": 2}]
    names = [metric.name for metric in build_scorer(QA(), checks).metrics()]
    assert names[3:] == ["check_1", "short", "check_3", "polite", "own", "check_6"]


@pytest.mark.parametrize(
    ("check", "cause"),
    [
        (42, "A check is a function"),
        ([short], "A check is a function"),
        (lambda: True, "first parameter"),
        ("polite", "neither FILE.py:NAME"),
        ({"name": "empty"}, "checks nothing"),
        ({"must_inlcude": "x"}, "Did you mean 'must_include'"),
        ({"must_match": "x*"}, "matches every reply"),
        ({"rubric": "Polite"}, "--judge"),
        ({"name": "accuracy", "max_chars": 9}, "named 'accuracy'"),
        (Scorer, "needs a `name`"),
    ],
)
def test_a_bad_check_is_refused(check, cause):
    with pytest.raises(KurabeError, match=re.escape(cause)):
        build_scorer(QA(), [check], has_judge=False)


def test_parameters_that_match_no_field_are_refused_with_what_would_fit():
    with pytest.raises(KurabeError, match=r"row 2.*'doc'.*Source Text, output, expected"):
        build_scorer(QA(), [lambda reply, doc: True]).validate(CASE)
    with pytest.raises(KurabeError, match="takes 'expected'"):
        build_scorer(Checks(), [same_start]).validate(Case("c", {"q": "?"}))
    build_scorer(QA(), [lambda reply, doc=None: True]).validate(CASE)


def test_the_identity_follows_a_checks_code_and_settings():
    def identity(check):
        return json.dumps(build_scorer(QA(), [check]).identity)

    assert identity(short) == identity(short) != identity(partial(short, limit=9))
    assert identity({"max_chars": 9}) != identity({"max_chars": 8})
    assert build_scorer(QA(), [{"max_chars": 9}]).reusable
    assert not build_scorer(QA(), [short]).reusable


def test_choosing_the_metric():
    scorer = build_scorer(QA(), metric="f1")
    assert [metric.name for metric in scorer.metrics()] == ["f1", "accuracy"]
    with pytest.raises(KurabeError, match=r"--race.*accuracy.*f1"):
        scorer.require_mean_score("--race")
    build_scorer(QA(), metric="accuracy").require_mean_score("--race")
    build_scorer(Tag(tags=("N",))).require_mean_score("--race")
    with pytest.raises(KurabeError, match="Did you mean 'accuracy'"):
        build_scorer(QA(), metric="acuracy")
    assert not build_scorer(Checks(), metric="made_up_rate").metrics()[0].higher_is_better
