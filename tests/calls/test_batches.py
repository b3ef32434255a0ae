"""--batch, against scripted services of both providers."""

from collections import Counter

import pytest
from support.cli import kurabe, number_of, read_jsonl, reviews, start, truthful, write_jsonl
from support.hosted import Anthropic, OpenAI
from support.server import Hang, Reset, ScriptedServer, error, last_prompt

from kurabe.models.remote.batch import AnthropicBatches, OpenAIBatches


@pytest.fixture(params=[OpenAI, Anthropic])
def service(request, here, monkeypatch):
    monkeypatch.setattr("kurabe.calls.batches.FIRST_POLL", 0.001)
    reviews("r.jsonl", 20)
    with request.param() as server:
        yield server


def command(server, *more, strategy="zero", data="r.jsonl"):
    return "run", data, *server.options, "-s", strategy, "--price", "10,100", "--json", *more


def run(server, *more, **how):
    return kurabe(*command(server, "--batch", *more, **how))


def arm(ran):
    return ran.json["arms"][0]


def accuracy(ran):
    return arm(ran)["metrics"]["accuracy"]["value"]


def kill_at(server, stage, arguments, *, time=1):
    """Run a command in its own process, and kill it when the service reaches a stage."""
    seen = Counter()

    def kill():
        seen[stage] += 1
        if seen[stage] == time:
            process.kill()
            return Hang()
        return None

    server.at[stage] = kill
    process = start(*arguments)
    _, said = process.communicate(timeout=100)
    assert process.returncode == -9, said
    server.at.clear()


def test_calls_go_in_one_batch_at_half_price_and_their_time_is_unknown(service):
    ran = run(service, "-o", "rows.jsonl")
    assert (ran.code, accuracy(ran), len(service.direct), service.sizes) == (0, 1, 1, [19])
    assert arm(ran)["spend"]["dollars"] == pytest.approx(20 * 0.001)
    assert ran.json["spent"]["dollars"] == pytest.approx(0.002 + 19 * 0.001)
    assert arm(ran)["spend"]["seconds"] is None and arm(ran)["latency"] is None
    assert Counter(row["seconds"] for row in read_jsonl("rows.jsonl"))[None] == 19
    assert "Submitted batch batch_0 (19 calls" in ran.err


def test_batched_and_direct_calls_share_stored_replies(service):
    kurabe(*command(service, "-n", 5))
    run(service, "-n", 12)
    ran = kurabe(*command(service))
    assert (accuracy(ran), len(service.direct), service.sizes) == (1, 5 + 1 + 8, [6])


@pytest.mark.parametrize("stage", ["create", "created", "status", "results"])
def test_a_batch_of_500_is_submitted_once_wherever_the_command_is_killed(service, stage):
    reviews("r.jsonl", 501)
    kill_at(service, stage, command(service, "--batch"))
    ran = run(service)
    assert (ran.code, accuracy(ran), len(service.batches)) == (0, 1, 1)
    assert len(service.direct) + sum(service.sizes) == 501


def test_each_round_of_a_vote_is_submitted_once(service):
    def answer(body):
        asked[number_of(body)] += 1
        return "positive" if asked[number_of(body)] == 1 else truthful(body)

    service.answer, asked, how = answer, Counter(), {"strategy": "vote(zero, n=5, stop=decided)"}
    kill_at(service, "created", command(service, "--batch", **how), time=2)
    ran = run(service, **how)
    assert (accuracy(ran), service.sizes) == (1, [59, 10])
    assert sum(asked.values()) == arm(ran)["spend"]["calls"] == 70


def test_each_step_of_an_agent_is_submitted_once(service):
    def answer(body):
        seen = last_prompt(body).rpartition("Observation:")[2].strip()
        if seen.isdigit():
            return f"Thought: Done.\nAction: finish[{seen}]"
        return f"Thought: Add.\nAction: calculator[{number_of(body)} + 1]"

    write_jsonl("q.jsonl", ({"question": f"After #{n}?", "answer": n + 1} for n in range(8)))
    service.answer, how = answer, {"strategy": "react", "data": "q.jsonl"}
    tools = "--tool", "calculator", "--task", "number"
    kill_at(service, "created", command(service, "--batch", *tools, **how), time=2)
    ran = run(service, *tools, **how)
    assert (accuracy(ran), len(service.direct), service.sizes) == (1, 1, [8, 7])


def test_a_lost_reply_to_a_submission_makes_no_second_batch(service):
    service.at["created"] = lambda: service.at.pop("created") and Reset()
    assert (accuracy(run(service)), service.sizes) == (1, [19])


def test_expired_and_failed_calls_are_sent_again_and_a_refused_one_is_an_error(service):
    def answer(body):
        faults = {3: "expired", 4: error(500, "oops"), 5: error(400, "I do not like it")}
        asked[n := number_of(body)] += 1
        return faults.get(n, truthful(body)) if asked[n] == 1 else truthful(body)

    service.answer, asked = answer, Counter()
    ran = run(service)
    assert (ran.code, service.sizes, arm(ran)["counts"]["error"]) == (3, [19, 2], 1)
    assert "I do not like it" in str(arm(ran)["causes"])
    assert (run(service).code, sum(asked.values())) == (0, 23)


def test_a_call_that_always_expires_ends_as_an_error(service):
    service.answer = lambda body: "expired" if number_of(body) == 3 else truthful(body)
    ran = run(service, "--retries", 1)
    assert (ran.code, service.sizes) == (3, [19, 1]) and "expired" in str(arm(ran)["causes"])


@pytest.mark.parametrize(("limit", "value"), [("most_calls", 8), ("most_bytes", 4000)])
def test_calls_are_split_at_the_size_limits(service, monkeypatch, limit, value):
    for kind in (OpenAIBatches, AnthropicBatches):
        monkeypatch.setattr(kind, limit, value)
    assert accuracy(run(service)) == 1
    assert sum(service.sizes) == 19 and max(service.sizes) <= 8 < len(service.sizes) * 8
    sent = [file for name, file in service.files.items() if name.startswith("file")]
    assert limit == "most_calls" or all(len(file) <= value for file in sent)


def test_a_waiting_batch_is_not_paid_for_again_directly_and_can_be_cancelled(service):
    kill_at(service, "status", command(service, "--batch"))
    assert "Submitted batch batch_0" in str(kurabe("show", "last", "--json").json["warnings"])
    assert "Add --batch" in (ran := kurabe(*command(service))).err + ran.out
    ran = kurabe(*command(service, "--cancel-batch"))
    assert (ran.code, len(service.direct), service.sizes) == (3, 1, [19])
    assert arm(ran)["cases"] == 10 and "Cancelled" in str(ran.json["warnings"])
    assert (accuracy(run(service)), len(service.direct) + service.sizes[1]) == (1, 11)


def test_a_budget_reserves_the_whole_batch(service):
    ran = run(service, "--max-calls", 12)
    assert (ran.code, service.sizes) == (3, [11])
    ran = run(service, "--max-cost", 0.02, "--fresh")
    assert ran.code == 3 and ran.json["spent"]["dollars"] <= 0.02
    assert max(service.sizes[1:]) < 8


def test_a_judge_and_a_saved_arm_take_batches_too(service):
    assert run(service).code == kurabe("save", "last", "-o", "arm.json").code == 0
    reviews("new.jsonl", 6, first=100)
    ran = kurabe("predict", "new.jsonl", "--using", "arm.json", "--batch", "-o", "out.jsonl")
    assert ran.code == 0 and service.sizes == [19, 5]
    assert all(row["answer"] == row["label"] for row in read_jsonl("out.jsonl"))
    write_jsonl("j.jsonl", ({"q": f"q{n}", "rubric": "Kind", "a": "x", "b": "y"} for n in range(4)))
    service.answer = lambda body: '{"reason": "kind", "pass": true}'
    replies = "--input", "q", "--pred", "j.jsonl:a", "--pred", "j.jsonl:b"
    ran = kurabe("score", "j.jsonl", *replies, "--judge", *service.options[1:], "--batch")
    assert (ran.code, service.sizes[2:]) == (0, [7]), ran.err + ran.out


def test_a_batch_that_is_refused_whole_says_why(here):
    reviews("r.jsonl", 5)
    with OpenAI() as service:
        service.refusing = "Enqueued token limit reached"
        ran = run(service)
    assert ran.code == 3 and "Enqueued token limit" in str(ran.json["warnings"])
    assert service.sizes == [4]


def test_the_dry_run_shows_both_prices(service):
    found = run(service, "--dry-run").json
    assert found["batch_dollars"] == pytest.approx([each / 2 for each in found["dollars"]])
    assert "With --batch" in kurabe(*command(service)[:-1], "--dry-run").out
    assert not service.received


def test_what_cannot_go_in_batches_is_refused(here):
    reviews("r.jsonl", 5)
    with ScriptedServer(error(404, "Not found")) as server:
        server.options = "-m", "openai:m", "--base-url", server.url
        assert "Leave out --batch" in (ran := run(server)).err and ran.code == 2
        assert [request.method for request in server.received] == ["GET"]
        assert "--race" in run(server, "--race").err
