"""gepa with its defaults in a scripted world. It prints a line of JSON for each seed.

Its arguments are the world's name, the budget in calls, and the number of seeds.
"""

import json
import sys

import gepa
from scripted_world import START, World

VALIDATION = 150


class Adapter:
    def __init__(self, world):
        self.world = world

    def evaluate(self, batch, candidate, capture_traces=False):
        replies = [self.world.answer(candidate["instruction"], row["text"]) for row in batch]
        scores = [float(reply == row["label"]) for reply, row in zip(replies, batch, strict=True)]
        return gepa.EvaluationBatch(replies, scores, list(batch) if capture_traces else None)

    def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
        pairs = zip(eval_batch.trajectories, eval_batch.scores, strict=True)
        return {"instruction": [row for row, score in pairs if not score]}

    def propose_new_texts(self, candidate, reflective_dataset, components_to_update):
        failures = [row["text"] for row in reflective_dataset["instruction"]]
        return {"instruction": self.world.edit(candidate["instruction"], failures)}


class Silent:
    def log(self, message):
        pass


name, calls, seeds = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
for seed in range(seeds):
    world = World(name, seed)
    result = gepa.optimize(
        {"instruction": START},
        trainset=world.rows[VALIDATION:],
        valset=world.rows[:VALIDATION],
        adapter=Adapter(world),
        max_metric_calls=calls,
        logger=Silent(),
        seed=seed,
    )
    found = {
        "start": world.accuracy(START),
        "true": world.accuracy(result.best_candidate["instruction"]),
        "reported": result.val_aggregate_scores[result.best_idx],
        "calls": world.calls,
        "proposals": world.proposals,
    }
    print(json.dumps(found))
