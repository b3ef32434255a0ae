import json

import pytest
from support.cli import kurabe as cli
from support.cli import read_jsonl, write_jsonl
from support.judges import judging, questions, replies
from support.server import ScriptedServer, chat

import kurabe

pytestmark = pytest.mark.usefixtures("here")
YES, NO = '{"reason": "Kind.", "pass": true}', '{"reason": "Rude.", "pass": false}'


def limit(body):
    return body.get("max_tokens") or body["max_completion_tokens"]


def is_judging(body):
    return "rubric" in body["messages"][0]["content"]


@pytest.fixture
def server():
    def script(body):
        return (NO if body["model"] == "harsh" else YES) if is_judging(body) else "Hello."

    write_jsonl("cases.jsonl", questions(3, rubric="Is kind"))
    with ScriptedServer(script) as server:
        yield server


def run(server, judge, *more):
    at = ("--base-url", server.url)
    return cli("run", "cases.jsonl", "-m", "openai:app", "--judge", f"openai:{judge}", *at, *more)


@pytest.mark.parametrize("judge", ["other", "app"])
def test_the_model_and_the_judge_each_have_their_own_options(server, judge):
    run(server, judge, "--model-option", "top_p=0.5", "--judge-option", "top_k=3")
    sent = {(is_judging(b), b.get("top_p"), b.get("top_k")) for b in server.requests}
    assert sent == {(False, 0.5, None), (True, None, 3)}


def test_the_judge_chats_though_the_model_is_raw(server):
    server.script = lambda body: YES if "messages" in body else {"choices": [{"text": "Hi."}]}
    assert run(server, "other", "--raw", "--json").json["arms"][0]["metrics"]["accuracy"]["value"]


def thinking(tokens):
    def script(body):
        if not is_judging(body):
            return "Hello."
        draft = 'It may be {"pass": false}, but'
        return YES if limit(body) > tokens else chat(draft * (tokens < 4000), finish="length")

    return script


@pytest.mark.parametrize(
    ("judge", "tokens", "limits"),
    [("o3", 5000, [8704]), ("own", 3000, [512, 4096]), ("own", 5000, [512, 4096, 16384])],
)
def test_a_judge_that_reasons_is_given_room(server, judge, tokens, limits):
    server.script = thinking(tokens)
    ran = run(server, judge, "--json")
    assert (ran.code, ran.json["arms"][0]["metrics"]["accuracy"]["value"]) == (0, 1)
    assert sorted(map(limit, filter(is_judging, server.requests))) == sorted(limits * 3)
    assert ("asked about those again" in ran.err) == (len(limits) > 1)
    sent = len(server.requests)
    assert (run(server, judge).code, len(server.requests)) == (0, sent)


def test_a_verdict_that_was_paid_for_with_no_room_to_reason_is_kept(server, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("kurabe.models.remote.model.thinking_tokens", lambda *_: 0)
        run(server, "o3")
    sent = len(server.requests)
    assert (run(server, "o3").code, len(server.requests)) == (0, sent)


def test_a_judge_that_never_ends_is_an_error(server):
    server.script = thinking(10**6)
    ran = run(server, "own")
    assert ran.code == 3
    assert "cut off before its verdict" in " ".join(ran.out.split())


@pytest.mark.parametrize("baseline", ["base.jsonl", "base.csv", "last"])
def test_a_change_of_judge_is_no_regression(server, baseline):
    run(server, "mild", *(("-o", baseline) if "." in baseline else ()))
    assert run(server, "mild", "--baseline", baseline).code == 0
    ran = run(server, "harsh", "--baseline", baseline, "--json")
    gate = ran.json["gate"]
    assert (ran.code, gate["reasons"]) == (3, [])
    assert "judged by openai:mild, and these results by openai:harsh" in gate["gaps"][0]
    assert cli("diff", "previous", "last").code == 3


def test_other_options_or_rubrics_are_another_judge():
    def gate(rubric, **options):
        judge = judging(lambda _: json.loads(YES))
        app = lambda question: "Hi."  # noqa: E731
        return kurabe.run(
            questions(2), models=app, judge=judge, checks={"rubric": rubric}, **options
        )

    old = gate("Is kind")
    assert gate("Is kind", baseline=old).passed
    assert "rubrics" in gate("Is brief", baseline=old).gate.gaps[0]


def test_score_takes_the_judges_server_and_a_budget(server):
    replies("replies.jsonl", ["a", "b", "c"])
    judged = ("--judge", "openai:mild", "--base-url", server.url, "--max-calls", 2)
    ran = cli("score", "cases.jsonl", "--pred", "replies.jsonl", *judged, "-o", "rows.jsonl")
    assert (ran.code, len(server.requests)) == (3, 2)
    assert {row["judge"] for row in read_jsonl("rows.jsonl")} == {"openai:mild"}


def test_a_stored_run_is_scored_again_by_its_own_checks_and_another_judge(server):
    write_jsonl("cases.jsonl", questions(3))
    run(server, "mild", "--check", "answers_question")
    sent = len(server.requests)

    def again(*more):
        return cli("score", "last", "--json", *more).json["arms"][0]["metrics"]["answers_question"]

    assert (again()["value"], len(server.requests)) == (1, sent)
    assert again("--judge", "openai:harsh")["value"] == 0


def test_a_function_that_judges_gets_its_request_though_the_cases_have_a_prompt():
    def judge(prompt):
        return {"pass": "Is kind" in prompt}

    cases = [{"prompt": "Say hello.", "rubric": "Is kind"}]
    (row,) = kurabe.run(cases, models=lambda prompt: "Hello.", judge=judge).rows()
    assert row["score"] == 1


def test_a_context_that_no_arm_can_give_is_refused_before_any_call(server):
    ran = run(server, "mild", "--check", "faithful_to_context")
    assert (ran.code, "column `context`" in ran.err, server.requests) == (2, True, [])
