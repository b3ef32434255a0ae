"""A model that reasons, although nothing in its name or options says so."""

import pytest
from support.cli import kurabe, number_of, reviews, truthful, write_jsonl
from support.server import ScriptedServer, chat, last_prompt

CUT_OFF = {
    "apart": lambda: chat("", finish="length", reasoning_content="Let me see"),
    "in the text": lambda: chat("<think>Let me see", finish="length"),
    "hidden": lambda: chat(None, finish="length"),
    "counted": lambda: (
        chat('{"lab', finish="length")
        | {"usage": {"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 89}}
    ),
}


def thinker(cut_off="apart", needs=lambda body: 600):
    def script(body):
        if body["max_tokens"] < needs(body):
            return CUT_OFF[cut_off]()
        return chat(truthful(body), reasoning_content="Let me see. Yes.")

    return script


def run(server, *more, data="r.jsonl"):
    return kurabe(
        "run", data, "-m", "openai:mine", "--base-url", server.url, "-s", "zero", "--json", *more
    )


def accuracy(ran):
    return ran.json["arms"][0]["metrics"]["accuracy"]["value"]


@pytest.mark.parametrize("cut_off", CUT_OFF)
def test_it_is_given_room_and_a_later_run_pays_for_nothing(here, cut_off):
    reviews("r.jsonl", 20)
    with ScriptedServer(thinker(cut_off)) as server:
        ran = run(server, "--concurrency", 1)
        assert accuracy(ran) == 1 and "thinks before it answers" in ran.err
        assert ran.json["arms"][0]["spend"]["calls"] == 20
        assert (sent := len(server.requests)) <= 22
        assert accuracy(run(server, "-n", 10)) == 1
        assert len(server.requests) == sent


def test_whole_replies_from_before_it_was_known_keep_their_keys(here, monkeypatch):
    reviews("r.jsonl", 10)
    with ScriptedServer(thinker(needs=lambda body: 600 * (number_of(body) < 3))) as server:
        with monkeypatch.context() as released:
            released.setattr("kurabe.calls.thinking.shows_thinking", lambda *_: False)
            assert accuracy(run(server)) == 0.7
        assert accuracy(run(server, "--seed", 1)) == 1
    assert sorted(map(number_of, server.requests[10:])) == [0, 1, 2]


def test_the_users_own_limit_is_kept(here):
    reviews("r.jsonl", 4)
    with ScriptedServer(thinker()) as server:
        assert accuracy(run(server, "--max-tokens", 50)) == 0
    assert [body["max_tokens"] for body in server.requests] == [50] * 4


def test_a_stop_string_does_not_end_its_thoughts(here):
    def script(body):
        if "stop" in body:
            return chat("", reasoning_content="First")
        return chat(truthful(body) + "\nmore", reasoning_content="First\nSecond")

    reviews("r.jsonl", 4)
    with ScriptedServer(script) as server:
        assert accuracy(run(server, "--stop", r"\n", "--max-tokens", 900)) == 1
    assert {body["max_tokens"] for body in server.requests} == {900}


def test_a_long_answer_or_a_tag_that_the_prompt_asked_for_is_not_thinking(here):
    questions = ["Write <think> first", "Ramble"]
    write_jsonl("q.jsonl", [{"question": text, "answer": "Paris"} for text in questions])

    def script(body):
        return chat("<think>So" if "<think>" in last_prompt(body) else "Well", finish="length")

    with ScriptedServer(script) as server:
        assert "thinks" not in run(server, "--task", "qa", data="q.jsonl").err
    assert len(server.requests) == 2


def test_logprob_refuses_to_score_its_thoughts(here):
    reviews("r.jsonl", 4)
    with ScriptedServer(CUT_OFF["apart"]()) as server:
        ran = kurabe("run", "r.jsonl", "-m", f"openai:mine@{server.url}", "-s", "logprob")
    assert ran.code == 2 and "turn thinking off" in ran.err
