"""What a search finds, what it recommends, and what it spends."""

import json
import re
import signal
from itertools import count
from random import Random

import pytest
from support.cli import kurabe as command
from support.cli import write_jsonl
from support.searching import OPTIONS, START, optimize, reply_to, rule_for, tickets
from support.server import ScriptedServer, Status, chat

import kurabe

pytestmark = pytest.mark.usefixtures("here")
TICKET = re.compile(r"ticket <\d+> on \w+")


def served(body):
    prompt = "\n".join(message["content"] for message in body["messages"])
    if body["model"] == "model":
        return reply_to(prompt, TICKET.findall(prompt)[-1])
    instruction = re.search("<instruction>\n(.*?)\n</instruction>", prompt, re.DOTALL)[1]
    case = dict(re.findall(r"^(input|expected): (.*)", prompt, re.MULTILINE))
    return f"Sure.\n<instruction>{rule_for(instruction, [case])}</instruction>\nThat should do."


def on_server(server, *more):
    write_jsonl("tickets.jsonl", tickets())
    return command(
        *("optimize", "tickets.jsonl", "--task", "classify", "-s", "zero", "--instruction", START),
        *("-m", "openai:model", "--proposer", "openai:proposer", "--base-url", server.url, *more),
    )


def test_the_command_finds_a_gain_saves_it_and_replays_for_nothing(here):
    with ScriptedServer(served) as server:
        ran = on_server(server, "--max-calls", 200, "--stop", "Sure", "-o", "best.json")
        assert ran.code == 0, ran.err
        assert re.search(r"^  \+ \w+ is a (fruit|tree)\.$", ran.out, re.MULTILINE)
        assert "Use the best found" in ran.out and "A case takes 1 call, 15 tokens" in ran.out
        assert "Candidate 1 (instruction) is the best so far" in ran.err
        models = [body["model"] for body in server.requests]
        again = on_server(server, "--max-calls", 200, "--stop", "Sure", "--json").json
        assert len(server.requests) == len(models) and "earlier" not in str(again["warnings"])
        search = again["search"]
        assert (search["calls"], search["proposals"]) == tuple(
            map(models.count, ("model", "proposer"))
        )
        assert search["kept"] is True and search["calls"] <= 200
        assert [arm["name"] for arm in again["arms"]] == ["start", "best"]
        ruled = search["instruction"].splitlines()[1].split()
        (row,) = kurabe.predict([{"text": f"ticket <999> on {ruled[0]}"}], using="best.json")
        assert row["answer"] == ruled[-1].rstrip(".")
        assert server.requests[-1]["messages"][0]["content"].startswith(search["instruction"])
        other = on_server(server, "--max-calls", 190, "--json").json
        assert "1 earlier search has used 40 of these 40 held-out" in other["warnings"][-1]


def test_the_settings_under_test_do_not_reach_the_proposer():
    with ScriptedServer(served) as server:
        options = ("--model-option", "top_p=0.1", "--proposer-option", "top_p=0.9")
        on_server(server, "--max-calls", 100, "--max-tokens", 9, *options)
    limits = ("max_tokens", "max_completion_tokens")
    sent = {(b["model"], b["top_p"], 9 in map(b.get, limits)) for b in server.requests}
    assert sent == {("model", 0.1, True), ("proposer", 0.9, False)}


def test_no_held_out_text_reaches_the_proposer_or_any_other_prompt():
    rows = [row | {"thread": n // 2} for n, row in enumerate(tickets(100))]
    rows += [r | {"id": f"copy{n}", "thread": 100 + n} for n, r in enumerate(rows[:30:3])]
    proposer_saw = []

    def proposer(prompt, instruction, cases):
        proposer_saw.append(f"{prompt} {instruction} {cases}")
        return rule_for(instruction, cases)

    train = [{"text": row["text"], "label": row["label"]} for row in rows[:60]]
    options = {"strategy": None, "group": "thread", "train": train, "max_calls": 500}
    result, sent = optimize(rows, proposer=proposer, **options)
    checked = {row["id"] for row in result.rows()}
    threads = {row["thread"] for row in rows if row["id"] in checked}
    held_out = {row["text"] for row in rows if row["thread"] in threads}
    assert checked == {row["id"] for row in rows if row["text"] in held_out}
    assert len(proposer_saw) > 2 and not held_out & set(TICKET.findall(" ".join(proposer_saw)))
    examples_and_cases = list(map(TICKET.findall, sent))
    assert any(len(texts) > 1 for texts in examples_and_cases)
    assert not held_out & {text for texts in examples_and_cases for text in texts[:-1]}
    # Nor did they reach the choice: the first of them was asked after the last search case.
    is_held_out = [texts[-1] in held_out for texts in examples_and_cases]
    assert is_held_out == sorted(is_held_out)


def test_a_gain_that_was_only_luck_is_not_recommended():
    numbers = count()

    def coin(prompt, text):
        return Random(prompt).choice(["fruit", "tree"])

    result, _ = optimize(
        model=coin,
        proposer=lambda instruction: f"{instruction}\nMind {next(numbers)}.",
        max_calls=400,
    )
    search = result.summary.search
    assert search.best and search.kept is False and search.instruction == START
    assert "Keep the start: the held-out cases do not show a gain." in str(result)
    assert result.summary.recommendation.arm == 0


def test_copies_of_two_held_out_cases_do_not_make_a_gain():
    rows = [row | {"id": f"{row['id']}.{n}"} for row in tickets(40) for n in range(6)]
    held_out = {row["input"]["text"] for row in optimize(rows, max_calls=300)[0].rows()}
    helped = {row["text"] for row in rows} - set(sorted(held_out)[2:])

    def model(prompt, text):
        return reply_to(prompt.replace("Mind", str(rules)) if text in helped else "", text)

    rules = [rule_for("", [{"input": r["text"], "expected": r["label"]}]) for r in tickets(4)]
    summary = optimize(rows, model=model, proposer=lambda: "Mind.", max_calls=300)[0].summary
    assert summary.comparisons[0].b_wins == 12 and summary.search.kept is False


def test_with_nothing_to_fix_it_stops_and_keeps_the_start():
    rules = [rule_for("", [{"input": r["text"], "expected": r["label"]}]) for r in tickets(4)]
    result, sent = optimize(model=lambda prompt, text: reply_to(str(rules), text), max_calls=900)
    assert result.summary.verdict == ["The search found nothing better than the start."]
    assert len(sent) == 80 and result.summary.search.kept is False and result.complete


def test_retries_count_and_the_check_still_fits_and_replays():
    def flaky(body):
        number = len(server.requests)
        if body["model"] == "model" and number % 7 == 0:
            return Status(400 if number == 21 else 500)
        return served(body)

    with ScriptedServer(flaky) as server:
        first = on_server(server, "--max-calls", 160, "--json")
        calls = [body["model"] for body in server.requests].count("model")
        assert first.code == 0 and first.json["search"]["calls"] == calls <= 160
        before = len(server.requests)
        again = on_server(server, "--max-calls", 160, "--json").json
        assert len(server.requests) == before
        assert again["search"]["candidates"] == first.json["search"]["candidates"]


def test_the_dollar_budget_covers_the_proposer_and_leaves_enough_for_the_check():
    def costly(body):
        return chat(served(body), usage=(80, 10 if body["model"] == "model" else 400))

    with ScriptedServer(costly) as server:
        flags = ("--max-cost", 0.02, "--price", "1,1", "--max-tokens", 20, "--json")
        ran = on_server(server, *flags)
        dollars = sum(90 if body["model"] == "model" else 480 for body in server.requests) / 1e6
        assert ran.code == 0 and 0.012 < dollars <= 0.02
        assert "budget" in ran.json["search"]["ended"]
        before = len(server.requests)
        assert on_server(server, *flags).code == 0 and len(server.requests) == before


@pytest.mark.parametrize("at", [60, 130])
def test_an_interrupt_gives_the_best_so_far_and_the_same_call_resumes(here, at):
    (here / "app.py").write_text(
        "import os, signal\n"
        "from support.searching import reply_to\n"
        "async def answer(prompt, text):\n"
        "    with open('calls', 'a') as file:\n"
        "        file.write('.')\n"
        "    if os.path.getsize('calls') == int(os.environ.get('AT', 0)):\n"
        "        signal.raise_signal(signal.SIGINT)\n"
        "    return reply_to(prompt, text)\n"
    )
    options = OPTIONS | {"model": "python:app.py:answer", "proposer": rule_for, "max_calls": 170}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AT", str(at))
        stopped = kurabe.optimize(tickets(), out="best.json", **options)
    assert not stopped.complete and stopped.summary.search.kept is None
    assert "Unchecked: candidate" in str(kurabe.load())
    saved = json.loads((here / "best.json").read_text())
    assert saved["measured"]["checked"] is False and saved["instruction"].startswith(START + "\n")
    resumed = kurabe.optimize(tickets(), **options)
    assert resumed.id == stopped.id and resumed.summary.search.kept
    # Calls in flight at the interrupt had no reply to keep.
    assert 0 <= (here / "calls").stat().st_size - resumed.summary.search.calls <= 8
    whole = kurabe.optimize(tickets(), store="other", **options)
    assert whole.summary.search.candidates == resumed.summary.search.candidates
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_dry_run_shows_the_split_and_sends_nothing(here):
    with ScriptedServer(served) as server:
        ran = on_server(server, "--dry-run", "--held-out", 30, "--price", "1,2")
    assert "50 cases to search on, and 30 held out" in ran.out and START in ran.out
    assert re.search(r"Cost: about \$.*would show a gain of \d\d points", ran.out, re.DOTALL)
    assert not server.requests and not (here / ".kurabe").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"limit": 39}, "at least 40 distinct cases.* has 39 cases"),
        ({"group": "kind"}, "in 15 groups.* in 2 groups"),
        ({"max_calls": 50}, "Give at least 60"),
        ({"held_out": 70}, "must leave 20 cases on each side"),
        ({"model": lambda text: ""}, "`prompt` or `messages` parameter"),
        ({"model": [reply_to, reply_to]}, "one model and prompt"),
        ({"proposer": lambda old: ""}, "may name the parameters `instruction` and `cases`"),
        ({"prompt": kurabe.Prompt(template="Label {{ text }}")}, "never shows the instruction"),
        ({"prompt": kurabe.Prompt(text="{{ text }}"), "instruction": None}, "never shows the"),
        (
            {"prompt": kurabe.Prompt(text="{{ text }}"), "instruction": None, "proposer": None},
            "nothing to search",
        ),
        ({"model": lambda prompt: "", "out": "best.json"}, "could not be imported again"),
        ({"model": lambda prompt: 1 / 0}, "attempts all failed.*ZeroDivisionError"),
    ],
)
def test_what_cannot_work_is_refused(options, cause):
    rows = [row | {"kind": row["label"]} for row in tickets()]
    options = OPTIONS | {"model": reply_to, "proposer": rule_for} | options
    with pytest.raises(kurabe.KurabeError, match=cause):
        kurabe.optimize(rows, **options)


def test_the_report_shows_each_candidate_and_its_text_stays_text(here):
    def proposer(instruction, cases):
        return f"{rule_for(instruction, cases)} <script>\x1b[2J"

    result, _ = optimize(proposer=proposer)
    result.report("report.html")
    page, shown = (here / "report.html").read_text(), command("show", "last").out
    for trial in result.summary.search.candidates:
        assert trial.why in page and trial.why in " ".join(shown.split())
    assert "&lt;script&gt;\\x1b[2J</ins>" in page and "<script>\\x1b[2J" in shown
    assert "\x1b" not in page + shown
