import re
import sys
from pathlib import Path

import pytest
from aiohttp.test_utils import TestClient, TestServer
from sklearn.metrics import cohen_kappa_score
from support.cli import kurabe as cli
from support.cli import read_jsonl, write_jsonl
from support.judges import judging, number, questions

import kurabe
from kurabe.viewer.pages import Pages
from kurabe.viewer.server import application

pytestmark = pytest.mark.usefixtures("here")
CASES = 48


def terse(question):
    return f"{'bad' if number(question) % 4 == 0 else 'good'} answer to {question}"


def wordy(question):
    return f"{'good' if number(question) % 4 == 1 else 'bad'} and long answer to {question}"


def fond_of_length(shown):
    return {"reason": "So I find.", "pass": "long" in shown["reply"] or "good" in shown["reply"]}


def run(models=(terse, wordy), decide=fond_of_length, cases=CASES, **options):
    options.setdefault("checks", {"rubric": "Is right"})
    return kurabe.run(questions(cases), models=list(models), judge=judging(decide), **options)


def truth(numbers, arms=(terse, wordy)):
    return [
        {"id": f"q{n}", "arm": arm.__name__, "score": int("good" in arm(f"question {n}"))}
        for n in numbers
        for arm in arms
    ]


def test_labels_overturn_a_judge_that_likes_long_replies():
    judged = run()
    assert (judged.summary.winner, judged.summary.judge) == (1, None)
    labels = truth(range(28))
    result = run(human_labels=labels)
    summary, judge = result.summary, result.to_dict()["judge"]
    assert [arm.metrics["corrected"].value for arm in summary.arms] == pytest.approx([0.75, 0.25])
    said = [row["arm"] == "wordy" or row["score"] for row in labels]
    assert (judge["labels"], judge["agreement"]) == (56, 35 / 56)
    assert judge["kappa"] == pytest.approx(
        cohen_kappa_score(said, [row["score"] for row in labels])
    )
    assert {(each["arm"], each["judge"], each["human"]) for each in judge["disputed"]} == {
        (1, 1, 0)
    }
    assert (summary.winner, summary.recommendation.arm) == (0, 0)
    assert summary.verdict[0].startswith("Corrected by 56 human labels, terse is really ahead of")
    assert "judge's opinion" in repr(judged)
    assert "judge's opinion" not in repr(result)
    assert kurabe.load(result.id).summary == summary
    assert "Cases in dispute" in repr(result)


def test_no_gate_seems_to_go_by_the_corrected_score():
    options = {"cases": 2, "human_labels": truth(range(2)), "metric": "corrected"}
    assert run(**options).summary.judge.labels == 4
    with pytest.raises(kurabe.KurabeError, match="not by --metric corrected"):
        run(min_score=0.5, **options)


def test_a_few_labels_decide_nothing():
    summary = run(human_labels=truth(range(4))).summary
    assert (summary.winner, summary.judge.differences[0].verdict) == (1, "undecided")
    assert "still the judge's opinion" in summary.warnings[-1]


def test_labels_of_only_the_failures_are_no_sample():
    summary = run([terse], human_labels=truth(range(0, CASES, 4), [terse])).summary
    assert "do not look like a random sample" in summary.warnings[-1]
    assert not summary.verdict[0].startswith("Corrected")


def test_labels_on_a_rubric_cannot_crown_an_arm_that_fails_another_check():
    checks = [{"rubric": "Is right"}, {"must_include": "long"}]
    summary = run(checks=checks, human_labels=truth(range(28))).summary
    assert (summary.leader, summary.winner, summary.recommendation.decided) == (1, None, False)


def test_labels_leave_a_win_that_did_not_come_from_the_judge():
    checks = [{"rubric": "Is right"}, {"must_include": "long"}]
    labels = [row | {"score": 1} for row in truth(range(12))]
    assert (
        run(
            decide=lambda _: {"pass": True}, cases=20, checks=checks, human_labels=labels
        ).summary.winner
        == 1
    )


def test_a_check_function_may_be_the_judge():
    options = {"checks": lambda reply: 0.9 if "good" in reply else 0.3, "models": terse}
    result = kurabe.run(questions(CASES), human_labels=truth(range(20), [terse]), **options)
    assert result.summary.arms[0].metrics["corrected"].value == pytest.approx(0.75)


def graded(labels):
    checks, decide = {"rubric": "Is right", "scale": 5}, lambda _: {"score": 3}
    return run([terse], decide, 2, checks=checks, human_labels=labels).summary


@pytest.mark.parametrize(
    ("column", "scores", "mean"),
    [
        ("score", [1, 5], 0.5),
        ("score", [1, 0.5], 0.75),
        ("grade", [1, 1], 0),
        ("score", ["pass", "2"], 0.625),
    ],
)
def test_labels_of_a_graded_rubric_are_grades_or_fractions(column, scores, mean):
    summary = graded([{"id": f"q{n}", column: score} for n, score in enumerate(scores)])
    assert summary.arms[0].metrics["corrected"].value == mean


@pytest.mark.parametrize(
    ("scores", "said"), [([1, 1], "a grade, or full marks"), ([0, 4], "not from 1 to 5")]
)
def test_labels_that_could_mean_two_things_are_refused(scores, said):
    with pytest.raises(kurabe.KurabeError, match=said):
        graded([{"id": f"q{n}", "score": score} for n, score in enumerate(scores)])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("id,arm,score\nq1,0,1\nq77,0,1\nzz,1,0\n", "line 3: the run has no case .* 'q77', 'zz'"),
        ("id,score\nq1,1\n", "needs an `arm`"),
        ("id,arm,score\nq1,third,1\n", "no one arm 'third'"),
        ("id,arm,score\nq1,0,good\n", "line 2: the score 'good'"),
        ("id,arm,score\nq1,0,\n", "no row has a score"),
        ("id,arm,verdict\nq1,0,1\n", "need the columns"),
    ],
)
def test_bad_labels_are_refused_before_any_call(text, said):
    Path("labels.csv").write_text(text)
    with pytest.raises(kurabe.KurabeError, match=said):
        run(decide=lambda _: pytest.fail("called"), cases=3, human_labels="labels.csv")


class Person:
    """Answers at the terminal by the reply on the screen, until the answers run out."""

    def __init__(self, monkeypatch, answers):
        self.answers = iter(answers)
        monkeypatch.setattr("builtins.input", self.answer)

    def answer(self, prompt):
        sys.stdout.flush()
        screen = sys.stdout.buffer.getvalue().decode().rpartition(" of ")[2]
        if (answer := next(self.answers, None)) is None:
            raise EOFError
        return answer(screen) if callable(answer) else answer


def honest(screen):
    return "y" if "good" in screen else "n"


def asked(ran):
    return re.findall(r"\w+(?: and long)? answer to question \d+", ran.out)


def test_labelling_is_blind_and_goes_on_where_it_stopped(monkeypatch):
    result = run()
    Person(monkeypatch, [honest] * 5)
    first = cli("label", result.id)
    assert not re.search("terse|wordy|So I find|pass", first.out + first.err)
    Person(monkeypatch, [honest] * 100)
    second = cli("label", "-n", 60)
    assert asked(second)[0] == asked(first)[5]
    assert len({*asked(first), *asked(second)}) == 60
    assert {"long" in reply for reply in asked(second)[1::2]} == {True, False}
    assert sorted(map(number, asked(second)))[-1] > 40
    summary = cli("show", "--json").json
    assert (summary["judge"]["labels"], summary["winner"]) == (60, 0)


def test_a_label_can_be_skipped_or_taken_back(monkeypatch):
    run([terse])
    Person(monkeypatch, ["what?", "s", "y", "u", "n", "q"])
    cli("label")
    with Path(".kurabe/labels.jsonl").open("a") as file:
        file.write('\n{"key": "half wri')
    cli("label", "-o", "labels.jsonl")
    assert [row["score"] for row in read_jsonl("labels.jsonl")] == [0]
    assert kurabe.load().summary.judge.skipped == 1


def test_labels_follow_the_replies_and_never_stand_for_others(monkeypatch):
    def changed(question):
        return terse(question) + "!" * (number(question) % 2)

    run([terse])
    Person(monkeypatch, [honest] * 30)
    cli("label")
    cli("label", "-o", "labels.csv")
    assert run([terse], lambda _: {"pass": False}).summary.judge.labels == 30
    judge = run([changed]).summary.judge
    assert judge is None or judge.labels < 10
    Path(".kurabe/labels.jsonl").unlink()
    summary = run([changed], human_labels="labels.csv").summary
    assert (summary.judge, "is not this run's reply" in summary.warnings[-1]) == (None, True)
    earlier = run([terse])
    run([changed])
    assert (
        cli("label", earlier.id, "--human-labels", "labels.csv", "--json").json["judge"]["labels"]
        == 30
    )
    assert kurabe.load().id != earlier.id


def test_pairs_are_labelled_in_either_order(monkeypatch):
    judge = judging(lambda m: {"winner": "AB"["long" in m["reply_b"]]})
    kurabe.run(questions(24), models=[terse, wordy], judge=judge, pairwise="Is better")

    def prefers_short(screen):
        return "ab"["long" in screen.partition("reply B")[0]]

    Person(monkeypatch, [prefers_short] * 20)
    assert {"long" in reply for reply in asked(cli("label"))[::2]} == {True, False}
    summary = kurabe.load().summary
    assert (summary.arms[1].metrics["corrected"].value, summary.winner) == (0, 0)


def test_a_run_with_no_judge_has_nothing_to_label():
    write_jsonl("cases.jsonl", questions(2, must_include="answer"))
    kurabe.run("cases.jsonl", models=terse)
    ran = cli("label")
    assert (ran.code, "no judge" in ran.err) == (2, True)


async def test_the_viewer_collects_labels_blind():
    options = {"checks": {"rubric": "Is <right>"}, "judge": judging(fond_of_length)}
    result = await kurabe.arun(questions(12), models=[terse, wordy], **options)
    async with TestClient(TestServer(application(Pages(None)), host="127.0.0.1")) as client:
        address, origin = f"/runs/{result.id}", {"Origin": f"http://127.0.0.1:{client.port}"}
        before = await (await client.get(f"{address}/revision")).json()
        page = await (await client.get(f"{address}/label?most=3")).text()
        for _ in range(3):
            assert not re.search("terse|wordy|So I find|<right>", page)
            action = re.search(r'formaction="([^"]+choice=y)"', page)[1].replace("&amp;", "&")
            assert (await client.post(action)).status == 403
            page = await (await client.post(action, headers=origin)).text()
        assert "The sample has 3 labels" in page
        assert (
            await client.post(action.replace("choice=y", "choice=7"), headers=origin)
        ).status == 400
        assert await (await client.get(f"{address}/revision")).json() != before
    assert kurabe.load().summary.judge.labels == 3
