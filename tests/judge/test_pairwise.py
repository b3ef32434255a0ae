import pytest
from scipy.stats import binomtest
from support.cli import kurabe as cli
from support.cli import read_jsonl, write_jsonl
from support.judges import judging, material, number, questions, replies
from support.server import ScriptedServer, Status

import kurabe

pytestmark = pytest.mark.usefixtures("here")


def old(question):
    return f"old on {question}"


def new(question):
    return f"new on {question}"


def prefer(shown):
    """The new arm wins 12 of 20 and loses 2. It ties 2, and on 4 the first shown wins."""
    n, new_first = number(shown["reply_a"]), shown["reply_a"].startswith("new")
    winner = "BA"[new_first] if n < 12 else "AB"[new_first] if n < 14 else "tie" if n < 16 else "A"
    return {"reason": "It reads better.", "winner": winner}


def test_each_pair_is_judged_in_both_orders_and_tested():
    seen = []
    result = kurabe.run(
        questions(20), models=[old, new], judge=judging(prefer, seen), pairwise="Clear"
    )
    assert sorted(each["reply_a"][:3] for each in seen) == ["new"] * 20 + ["old"] * 20
    summary = result.summary
    (found,) = summary.pairwise
    assert (found.wins, found.ties, found.losses, found.order_changed) == (12, 6, 2, 0.2)
    assert found.comparison.p == pytest.approx(binomtest(12, 14).pvalue)
    assert (summary.metric, summary.winner, summary.comparisons) == (
        "win_rate",
        1,
        [found.comparison],
    )
    assert summary.arms[1].metrics["win_rate"].value == pytest.approx(0.75)
    assert "12 wins, 6 ties and 2 losses" in summary.verdict[1]
    rows = {row["id"]: row for row in result.rows(arm=1)}
    assert rows["q12"]["failures"] == ["loses to the first arm: It reads better."]
    assert repr(result).count("judge's opinion") == 1


def test_a_judge_that_always_picks_the_first_decides_nothing():
    judge = judging(lambda _: {"winner": "A"})
    summary = kurabe.run(questions(30), models=[old, new], judge=judge, pairwise="Clear").summary
    assert (summary.winner, summary.pairwise[0].ties, summary.pairwise[0].order_changed) == (
        None,
        30,
        1,
    )


def test_the_same_reply_ties_and_no_reply_loses_with_no_call():
    replies("a.jsonl", ["same", "", "only a"]), replies("b.jsonl", ["same", "only b", ""])
    judge = judging(lambda _: pytest.fail("called"))
    result = kurabe.score(questions(3), pred=["a.jsonl", "b.jsonl"], judge=judge, pairwise="Clear")
    assert [row["score"] for row in result.rows(arm=1)] == [0.5, 1, 0]


def test_arms_that_never_met_are_not_ranked():
    def newer(question):
        return f"newer on {question}"

    judge = judging(lambda m: {"winner": "AB"[m["reply_a"].startswith("old")]})
    summary = kurabe.run(
        questions(20), models=[old, new, newer], judge=judge, pairwise="Clear"
    ).summary
    assert summary.winner is None
    assert summary.verdict == ["new is really ahead of old, but was not compared with newer."]


def test_other_checks_keep_the_verdict():
    cases = questions(20, must_include="old")
    summary = kurabe.run(cases, models=[old, new], judge=judging(prefer), pairwise="Clear").summary
    assert (summary.metric, summary.winner) == ("accuracy", 0)
    assert summary.verdict[-1].startswith("On the pairwise criterion alone, new is really ahead")


def test_a_judges_fault_is_an_error_that_the_same_command_mends():
    def script(body):
        if body["model"] != "judge":
            return f"{body['model']} on {body['messages'][-1]['content']}"
        if broken and number(material(body["messages"])["reply_a"]) < 6:
            return Status(400)
        return "BA"[material(body["messages"])["reply_a"].startswith("new")]

    write_jsonl("cases.jsonl", questions(12))
    arms = (
        "-m",
        "openai:old",
        "-m",
        "openai:new",
        "--judge",
        "openai:judge",
        "--pairwise",
        "Clear",
    )
    with ScriptedServer(script) as server:
        command, broken = ("run", "cases.jsonl", *arms, "--base-url", server.url, "--json"), True
        ran = cli(*command, "--max-calls", 26, "--concurrency", 1, "-o", "rows.jsonl")
        assert ran.code == 3
        assert {row["score"] for row in read_jsonl("rows.jsonl") if row["arm"]} <= {None, 1}
        ran = cli(*command)
        assert (ran.code, ran.json["arms"][1]["counts"]["error"], ran.json["winner"]) == (
            3,
            6,
            None,
        )
        sent, broken = len(server.requests), False
        ran = cli(*command)
        assert (ran.code, ran.json["winner"], len(server.requests)) == (0, 1, sent + 12)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"judge": None}, "--judge"),
        ({"models": old}, "two arms"),
        ({"race": True}, "--race"),
        ({"pairwise": " "}, "criterion"),
        ({"pairwise": "Like {{ expected }}"}, "needs an expected answer"),
    ],
)
def test_what_cannot_be_compared_is_refused(options, said):
    usual = {"models": [old, new], "judge": judging(prefer), "pairwise": "Clear"}
    with pytest.raises(kurabe.KurabeError, match=said):
        kurabe.run(questions(2), **usual | options)


def test_recorded_llmbar_verdicts_give_the_published_consistency(shared_data):
    rows = [r for r in read_jsonl(shared_data / "scored/llmbar.jsonl") if r["subset"] == "Natural"]
    by_input = {
        (r["input"], r["output_1"].strip(), r["output_2"].strip()): r["GPT-4"] for r in rows
    }

    def recorded(shown):
        text, a, b = shown["input"]["input"], shown["reply_a"], shown["reply_b"]
        if (text, a, b) in by_input:
            return {"winner": by_input[text, a, b][0]}
        return {"winner": {"1": "B", "2": "A"}[by_input[text, b, a][1]]}

    summary = kurabe.score(
        [{"id": r["id"], "input": r["input"]} for r in rows],
        pred=[[{"id": r["id"], "output": r[f"output_{n}"]} for r in rows] for n in (1, 2)],
        judge=judging(recorded),
        pairwise="Follows the instruction",
        human_labels=[{"id": r["id"], "score": r["label"] - 1} for r in rows],
    ).summary
    assert summary.pairwise[0].order_changed == 0.05
    # The published accuracy counts a verdict that changed with the order as half right.
    assert summary.judge.agreement + 0.05 / 2 == pytest.approx(0.955)
