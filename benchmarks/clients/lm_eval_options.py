"""Print lm-evaluation-harness's log-likelihood of each option, its scores, and its times."""

import json
import sys
import time
from pathlib import Path

began = time.perf_counter()

import datasets  # noqa: E402 - importing is part of its start-up
from lm_eval.api.task import ConfigurableTask  # noqa: E402
from lm_eval.evaluator import evaluate  # noqa: E402
from lm_eval.models.huggingface import HFLM  # noqa: E402

weights, cases, dtype, batch_size = sys.argv[1], Path(sys.argv[2]), sys.argv[3], int(sys.argv[4])
rows = datasets.Dataset.from_list([json.loads(line) for line in cases.read_text().splitlines()])
config = {
    "task": "options",
    "custom_dataset": lambda **_: {"test": rows},
    "test_split": "test",
    "output_type": "multiple_choice",
    "doc_to_text": "Question: {{question}}\nAnswer:",
    "doc_to_choice": "choices",
    "doc_to_target": lambda row: "ABCD".index(row["answer"]),
    "metric_list": [{"metric": "acc"}, {"metric": "acc_norm"}],
}
model = HFLM(weights, device="cpu", dtype=dtype, batch_size=batch_size)
loaded = time.perf_counter()
done = evaluate(model, {"options": ConfigurableTask(config=config)}, bootstrap_iters=0)
times = {"start_up": loaded - began, "work": time.perf_counter() - loaded}
samples = sorted(done["samples"]["options"], key=lambda sample: sample["doc_id"])
logprobs = [[logprob for logprob, _ in sample["filtered_resps"]] for sample in samples]
scores = [done["results"]["options"][f"{metric},none"] for metric in ("acc", "acc_norm")]
print(json.dumps({"times": times, "logprobs": logprobs, "scores": scores}))
