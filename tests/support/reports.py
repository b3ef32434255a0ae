"""Small stored runs of each kind, and a viewer to serve them."""

import json
from contextlib import contextmanager
from pathlib import Path

from support.cli import kurabe, label_of, number_of, says, start, write_jsonl
from support.server import ScriptedServer, Status, last_prompt

EXAMPLES = Path(__file__).parents[2] / "examples"
HOSTILE = (
    "</script><script>window.broken = 1</script><img src=x onerror='window.broken = 1'>"
    "<!-- **bold** {{ 7 * 7 }} \x1b[31m \u202e"
)
HOSTILE_AS_SHOWN = HOSTILE.replace("\x1b", "\\x1b").replace("\u202e", "\\u202e")


def stored(folder, *arguments):
    """Run a command against the store in `folder`, and give back the run's id."""
    ran = kurabe(*arguments, "--store", folder / "store", "--json")
    assert ran.code in (0, 3), ran.err
    return ran.json["run"]


def asking(server):
    return "-m", "openai:m", "--base-url", server.url, "--retries", "0"


def review_file(folder, count=30):
    rows = [
        {
            "id": f"c{n}",
            "text": f"review #{n} " + {0: HOSTILE, 7: "とても良いＰＣ"}.get(n, ""),
            "label": label_of(n),
            "tags": {"part": "early" if n < 10 else HOSTILE},
        }
        for n in range(count)
    ]
    return write_jsonl(folder / "reviews.jsonl", rows)


def classified(folder):
    """Arm 0 is unreadable on c0, wrong on c1 to c4, and fails on c5. Arm 1 is always right."""

    def reply(body):
        number = number_of(body)
        if body.get("temperature") or number > 5:
            return says(label_of(number), 0.5 + number / 100)
        return {0: HOSTILE, 5: Status(500)}.get(number, says(label_of(number + 1), 0.6))

    with ScriptedServer(reply) as server:
        strategies = ("-s", "zero", "-s", "vote(cot, n=3)")
        return stored(folder, "run", review_file(folder), *strategies, *asking(server))


def acted(folder):
    """An agent that searches once, and then always names Tomas Reve."""

    def reply(body):
        if last_prompt(body).startswith("Observation"):
            return "Thought: The page says so.\nAction: finish[Tomas Reve]"
        return "Thought: I should look it up.\nAction: search[Gull Point Lighthouse]"

    data, corpus = EXAMPLES / "react/questions.jsonl", EXAMPLES / "react/pages.jsonl"
    with ScriptedServer(reply) as server:
        options = ("--task", "qa", "--corpus", corpus, "-s", "react", *asking(server))
        return stored(folder, "run", data, *options)


def tagged(folder):
    """One sentence with a wrong split and a wrong tag, and one that is right."""
    gold = ["東京_PROPN|駅_NOUN|へ_ADP|行く_VERB", "猫_NOUN|だ_AUX"]
    rows = [{"text": "東京駅へ行く", "label": gold[0]}, {"text": "猫だ", "label": gold[1]}]
    replies = [{"output": "東京駅_PROPN|へ_ADP|行く_NOUN"}, {"output": gold[1]}]
    data, pred = write_jsonl(folder / "tags.jsonl", rows), write_jsonl(folder / "t.jsonl", replies)
    return stored(folder, "score", data, "--pred", pred, "--task", "tag")


def judged(folder):
    """Two arms' replies, of which a judge passes those that say please."""

    def verdict(body):
        return json.dumps({"reason": "As it reads.", "pass": "Please" in last_prompt(body)})

    rows = [{"id": n, "question": f"Question {n}?", "rubric": "Polite"} for n in range(4)]
    replies = write_jsonl(folder / "j.jsonl", [{"a": "Wait.", "b": "Please wait."}] * 4)
    with ScriptedServer(verdict) as server:
        options = (f"--pred={replies}:a", f"--pred={replies}:b", f"--judge=openai:j@{server.url}")
        return stored(folder, "score", write_jsonl(folder / "rubrics.jsonl", rows), *options)


def checked(folder, *replies):
    """An eval set's run in which case qN got the Nth reply, and passes if that holds "yes"."""
    rows = [
        {"id": f"q{n}", "question": f"Question {n}?", "must_include": ["yes"], "tags": {"a": "b"}}
        for n in range(len(replies))
    ]
    (folder / "set.json").write_text(json.dumps(rows))
    pred = write_jsonl(folder / "replies.jsonl", [{"output": reply} for reply in replies])
    return stored(folder, "score", folder / "set.json", "--pred", pred)


@contextmanager
def viewer(folder, *arguments):
    """Start `kurabe view`, and yield the address that it prints."""
    with start("view", "--store", folder / "store", "--port", "0", *arguments) as process:
        try:
            address = process.stdout.readline().strip()
            assert address, process.stderr.read()
            yield address.rstrip("/")
        finally:
            process.terminate()
        assert "Traceback" not in process.stderr.read()
