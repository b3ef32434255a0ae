"""DSPy's few-shot random search, on a model at 127.0.0.1. It prints its result as JSON.

Its arguments are the model's address, the budget in calls, and two files: the rows to search on,
and the further rows to score on.
"""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Literal
from urllib.request import urlopen

import dspy
from dspy.lm15 import Message, Response, TextPart, Usage

VALIDATION, THREADS, CANDIDATES = 40, 8, 100


class Engine:
    calls = 0

    def complete(self, request):
        Engine.calls += 1
        turns = [[m.role, "".join(part.text for part in m.parts)] for m in request.messages]
        with urlopen(url, json.dumps([["system", request.system], *turns]).encode()) as reply:
            message = Message.assistant([TextPart(reply.read().decode())])
        return Response(
            id=None, model="local", message=message, finish_reason="stop", usage=Usage()
        )


def examples(file):
    rows = map(json.loads, Path(file).read_text("utf-8").splitlines())
    return [dspy.Example(**row).with_inputs("text") for row in rows]


def is_right(example, prediction, trace=None):
    return example.label == prediction.label


url, budget, cases, further = sys.argv[1], int(sys.argv[2]), *map(examples, sys.argv[3:])
labels = Literal[tuple(sorted({case.label for case in cases}))]
fields = {"text": (str, dspy.InputField()), "label": (labels, dspy.OutputField())}
program = dspy.Predict(dspy.Signature(fields, "Classify the text."))
dspy.configure_cache(enable_disk_cache=False)
dspy.configure(lm=dspy.BaseLM("local", engine=Engine()), max_errors=10**6)
with redirect_stdout(sys.stderr):
    search = dspy.BootstrapFewShotWithRandomSearch(
        is_right, num_candidate_programs=CANDIDATES, num_threads=THREADS
    )
    found = []
    # It has no budget of its own, so its candidates are run in its order until the calls are spent.
    for seed in range(-3, CANDIDATES):
        if Engine.calls < budget:
            split = {"trainset": cases[VALIDATION:], "valset": cases[:VALIDATION]}
            found += search.compile(program, **split, restrict=[seed]).candidate_programs
    best, calls = max(found, key=lambda each: each["score"]), Engine.calls
    score = dspy.Evaluate(devset=further, metric=is_right, num_threads=THREADS)(best["program"])
result = {"reported": best["score"] / 100, "further": score.score / 100}
print(json.dumps(result | {"calls": calls, "candidates": len(found)}))
