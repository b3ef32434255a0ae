"""A search of examples and strategies, and one on each kind of prompt, scorer and metric."""

import json
import re

import numpy as np
import pytest
from support.searching import TOPICS, optimize, tickets

import kurabe
from kurabe.core.case import Case
from kurabe.search.dry_run import DISAGREEMENT, smallest_gain
from kurabe.search.split import split_cases
from kurabe.stats.exact import mcnemar

pytestmark = pytest.mark.usefixtures("here")
SENT = []


async def learns_from_examples(messages, text):
    SENT.append(messages)
    topic = text.split()[-1]
    return TOPICS[topic] if any(topic in turn["content"] for turn in messages[:-1]) else "unsure"


def test_without_a_proposer_it_finds_examples_and_predict_sends_the_same_prompt():
    options = {"task": "classify", "model": learns_from_examples, "max_calls": 400}
    result = kurabe.optimize(tickets(100), out="best.json", **options)
    search, best = result.summary.search, result.summary.arms[1]
    assert search.kept and not search.proposals and best.metrics["accuracy"].value == 1
    assert any(line.startswith("+ example: ticket <") for line in search.diff)
    measured = max(SENT[-20:], key=len)
    text = re.search(r"ticket <\d+> on \w+", measured[-1]["content"])[0]
    list(kurabe.predict([{"text": text}], using="best.json", store="empty"))
    assert SENT[-1] == measured
    assert {"strategy", "examples"} == {trial.changed for trial in search.candidates}


def test_worked_examples_are_the_models_own_right_answers_and_the_start_is_unchanged():
    rows = [{"question": f"What is {n} and 1?", "answer": n + 1} for n in range(120)]
    plain = []

    async def model(messages, question):
        n, shown = int(question.split()[2]), " ".join(turn["content"] for turn in messages[:-1])
        if "I add one" not in shown:
            plain.append((question, shown))
        right = n % 3 == 0 or "I add one" in shown
        return f"I add one.\nAnswer: {n + 1}" if right else "I guess.\nAnswer: 0"

    options = {"task": "number", "model": model, "strategy": "cot(shots=2)", "train": rows[100:]}
    result = kurabe.optimize(rows[:100], max_calls=600, **options)
    assert result.summary.search.kept
    assert "I add one" in str(result.summary.search.diff)
    assert "I guess" not in str(result.summary.search.diff)
    in_check = plain[-1]
    plain.clear()
    kurabe.run(rows[:100], **options)
    assert in_check in plain


def test_among_equals_it_takes_fewer_examples():
    def model(prompt, text):
        return TOPICS[text.split()[-1]]

    options = {"strategy": ["few(8)", "few(2)"], "train": tickets(120)[100:], "proposer": None}
    result, _ = optimize(model=model, **options)
    assert result.summary.search.candidates[0].why == "It did as well, and costs less."


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (
            'Sort {text} as {"label": ...}',
            r'(\w+ is a \w+\.\n)+\nSort ticket .* as \{"label": ...}',
        ),
        ("Sort {{ text }}. {{ instruction }}", r"(?s)Sort ticket .*\. Classify.* is a \w+\."),
        ("You sort tickets.", r"(?s)You sort tickets\.\n\n\w+ is a \w+\..*"),
    ],
)
def test_the_users_template_stays_whole(template, expected):
    result, sent = optimize(prompt=kurabe.Prompt(template=template), instruction=None)
    assert result.summary.search.kept
    assert any(re.fullmatch(expected, prompt.strip()) for prompt in sent[-20:])


def test_an_eval_set_with_a_judge_gives_its_reasons_and_shares_the_budget():
    rows = [{"text": row["text"], "rubric": ["Is polite.", "Is kind."]} for row in tickets(60)]
    feedback, calls = [], []

    async def judge(prompt):
        calls.append("judge")
        return json.dumps({"reason": "It never says please.", "pass": "please wait" in prompt})

    def proposer(**given):
        feedback.append(given["cases"][0]["feedback"])
        return "Say please."

    def model(prompt, text):
        return "please wait" if "Say please" in prompt else "wait"

    options = {"task": None, "instruction": None, "judge": judge, "max_calls": 300}
    result, sent = optimize(rows, model=model, proposer=proposer, **options)
    search = result.summary.search
    assert result.complete and search.kept and search.instruction == "Say please."
    assert 'misses the rubric "Is polite.": It never says please.' in feedback[0]
    assert (search.calls, search.judge_calls) == (len(sent), len(calls))
    assert len(sent) + len(calls) <= 300


def test_a_corpus_metric_decides_the_races():
    """Naming every ticket a tree is right more often, and has the lower macro recall."""
    rows = [r for n, r in enumerate(tickets(400)) if r["label"] == "tree" or n % 12 == 0]

    def model(prompt, text):
        number = int(re.search(r"\d+", text)[0])
        return "tree" if "All trees" in prompt or number % 12 in (1, 6, 9) else "fruit"

    def proposer(instruction):
        return f"{instruction}\nAll trees."

    for metric, accepted in (("accuracy", True), ("recall_macro", False)):
        options = {"metric": metric, "max_calls": 300, "seed": 1}
        result, _ = optimize(rows, model=model, proposer=proposer, **options)
        assert result.summary.search.candidates[0].accepted is accepted


@pytest.mark.parametrize(
    ("task", "metric", "right", "wrong"),
    [
        ("rating", "mae", lambda n: 1 + n % 5, lambda n: 1 + (n + 2) % 5),
        ("rating", "spearman", lambda n: 1 + n % 5, lambda n: 5 - n % 5),
        ("generate", "chrf", lambda n: f"the cat {n} sat on the mat", lambda n: "a dog sat"),
    ],
)
def test_a_race_knows_which_way_its_metric_runs(task, metric, right, wrong):
    """The first proposal fixes its own failure and harms the rest, and the second helps."""
    rows = [{"text": f"say {n}", "answer": right(n)} for n in range(70)]
    spared = []

    def model(prompt, text):
        n = int(text.split()[1])
        is_right = text in spared if "Hurry" in prompt else n % 2 or "Care" in prompt
        return str(right(n) if is_right else wrong(n))

    def proposer(instruction, cases):
        first = not spared
        spared.extend(case["input"] for case in cases)
        return f"{instruction}\n{'Hurry' if first else 'Care'}."

    result, _ = optimize(rows, model=model, proposer=proposer, task=task, metric=metric)
    harmful, helpful = result.summary.search.candidates
    assert harmful.losses and not harmful.accepted and not helpful.losses
    assert result.summary.search.kept and result.summary.search.instruction.endswith("Care.")


def test_the_split_is_by_seed_and_keeps_chains_of_related_cases_together():
    cases = [
        Case(f"c{n}", {"text": f"Text {(n + 1) // 2}".upper() if n % 2 else f"text {n // 2}"})
        for n in range(300)
    ]
    cases = [
        kurabe.Case(c.id, c.fields, position=n, group=f"g{n // 2}" if n < 40 else f"alone{n}")
        for n, c in enumerate(cases)
    ]
    splits = [split_cases(cases, 100, seed) for seed in range(8)]
    for search, held_out in splits:
        assert sorted(c.position for c in search + held_out) == list(range(300))
        assert 99 <= len(held_out) <= 100
        assert sum(case.position <= 40 for case in held_out) in (0, 41)
    assert split_cases(cases[::-1], 100, 0) == splits[0] != splits[1]


@pytest.mark.parametrize("cases", [20, 100, 500])
def test_the_smallest_gain_of_a_dry_run_is_shown_four_times_in_five(cases):
    gain = smallest_gain(cases)
    differ = max(DISAGREEMENT, gain)
    shares = [(differ + gain) / 2, (differ - gain) / 2, 1 - differ]
    counts = np.random.default_rng(0).multinomial(cases, shares, 2000).tolist()
    assert 0.78 < np.mean([mcnemar(wins, losses) < 0.05 for wins, losses, _ in counts]) < 0.95
