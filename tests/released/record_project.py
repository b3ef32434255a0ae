"""Write a user's folder as the installed release leaves it: `python record_project.py FOLDER`.

Run it once for a release that changes a stored format, and keep the folder in tests/fixtures.
"""

import json
import os
import shlex
import shutil
import signal
import sys
import threading
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.cli import kurabe, label_of, number_of, reviews, start, write_jsonl
from support.released import ORIGIN, fixed_address, query, service
from support.server import Hang, Status

AT = f"--base-url {ORIGIN}/v1"
COMMANDS = {
    "several": f"run reviews.jsonl -n 4 -m openai:small -m openai:large@{ORIGIN}/large/v1 {AT}"
    " --prompt jinja.txt --prompt braces.txt -s zero -s 'few(2)' --train pool.jsonl --price 1,2",
    "fitted": f"run reviews.jsonl -n 6 -m openai:small {AT} -s 'logprob(calibrate=batch)'"
    " -s 'fallback(vote(zero, n=2), using(\"openai:large\", cot), below=1)' --target-error 0.3",
    "noisy": f"run reviews.jsonl -n 2 -m openai:large {AT} -s zero --noise emoji --repeats 2"
    " --temperature 0.5 --seed 1",
    "raced": f"run reviews.jsonl -m openai:large -m openai:wrong {AT} -s zero --race --seed 2",
    "agent": f"run number.en.jsonl --task number -m openai:agent {AT} -s react --tool calculator",
    "tagged": f"run tag.en.conllu -m openai:tagger {AT} -s zero",
    "judged": f"run checks.jsonl -m openai:shop --judge openai:judge {AT}",
    "scored": "score pool.jsonl --pred first.jsonl --pred second.jsonl",
    "incomplete": f"run reviews.jsonl -n 6 -m openai:flaky {AT} -s zero --retries 0",
    "limited": f"run reviews.jsonl -n 6 -m openai:costly {AT} -s zero --max-calls 4",
    "interrupted": f"run reviews.jsonl -n 8 -m openai:slow {AT} -s zero --concurrency 1",
}


def write_inputs():
    for name in ("jinja.txt", "braces.txt", "number.en.jsonl", "tag.en.conllu"):
        shutil.copy(Path(__file__).parent / "inputs" / name, name)
    reviews("reviews.jsonl", 40)
    reviews("pool.jsonl", 4, first=100)
    for name, every in (("first", 2), ("second", 4)):
        labels = {n: label_of(n + (n % every == 0)) for n in range(100, 104)}
        write_jsonl(f"{name}.jsonl", [{"id": f"c{n}", "output": x} for n, x in labels.items()])
    checks = {"must_include": ["card"], "rubric": "It is polite."}
    write_jsonl("checks.jsonl", [{"input": f"Can I pay for #{n}?", **checks} for n in range(2)])


def interrupt(server, arguments):
    before, reached = len(server.received), threading.Event()

    def script(body):
        return service(body) if len(server.received) - before <= 5 else reached.set() or Hang()

    server.script = script
    process = start(*arguments)
    reached.wait()
    process.send_signal(signal.SIGINT)
    process.communicate()


def record(name, server):
    arguments = [*shlex.split(COMMANDS[name]), "--store", "store"]
    server.script = service
    if name == "incomplete":
        server.script = lambda body: Status(500) if number_of(body) % 2 else service(body)
    if name == "interrupted":
        interrupt(server, arguments)
    else:
        kurabe(*arguments)
    summary = kurabe("show", "last", "--json", "--store", "store").json
    Path(f"{name}.summary.json").write_text(json.dumps(summary, ensure_ascii=False) + "\n")
    suffixes = ("jsonl", "csv", "tsv", "parquet") if name == "fitted" else ("jsonl",)
    for suffix in suffixes:
        kurabe("export", "last", "-o", f"{name}.rows.{suffix}", "--store", "store")
    for arm in range(len(summary["arms"])):
        kurabe("save", "last", "--arm", arm, "-o", f"{name}.arm{arm}.json", "--store", "store")
    return {"command": COMMANDS[name], "run": summary["run"]}


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    write_inputs()
    with fixed_address(service) as server:
        runs = {name: record(name, server) for name in COMMANDS}
    Path("runs.json").write_text(json.dumps(runs, indent=2) + "\n")
    query("store", "VACUUM")
