import io
import random

import pytest
from rich.cells import cell_len
from rich.console import Console
from support.runs import LABELLED, labelled, record, scored, summary_of, task_with

from kurabe.analysis.wording import percent
from kurabe.core.race import Drop, RaceLog
from kurabe.core.record import Part, Spend
from kurabe.core.run import ArmInfo
from kurabe.report.formatting import p_value
from kurabe.report.terminal.summary import print_summary
from kurabe.scoring.base import Mean

LONG = 'fallback(vote(cot, n=21, temperature=0.7), using("openai:a-large-model", react), below=0.5)'


def shown(summary, *, details=True, width=80):
    console = Console(file=io.StringIO(), width=width)
    print_summary(summary, console, details=details)
    text = console.file.getvalue()
    assert max(map(cell_len, text.splitlines())) <= width
    return text


def words(text):
    return " ".join(text.split())


def test_the_table_has_a_line_for_each_arm_and_the_baseline():
    gold, spend = list("ab" * 50), Spend(1, 900, 100, 0.5, unpriced=1)
    records = labelled(0, gold, gold[:60] + [None] * 40, spend=spend, formatted=True)
    records += labelled(1, gold, gold, spend=spend, formatted=True)
    floor = ("always a", labelled(0, gold, ["a"] * 100))
    text = shown(summary_of(records, ["zero", "vote(cot, n=5)"], LABELLED, floor), details=False)
    lines = [words(line) for line in text.splitlines()]
    assert "1 vote(cot, n=5) 100.0 96.3-100 100.0 100.0 100.0 100.0 0 100k 50s" in lines
    assert "baseline 50.0 40.4-59.6 25.0 50.0 33.3" in lines
    assert "40 unreadable" in lines
    assert "vote(cot, n=5) is really ahead of zero, by 40 points" in words(text)
    assert "$" not in text


@pytest.mark.parametrize("width", [50, 80, 160])
def test_long_and_japanese_names_are_whole_and_fit(width):
    names = [LONG, LONG.replace("0.5)", "0.6)"), "日本語のとても長いプロンプトの名前" * 4]
    task = task_with(*(Mean(f"a_long_metric_{n}") for n in range(7)))
    records = scored([0.5] * 9, [1] * 9, [0] * 9, tags={"話題": "寸法と重さ"}, spend=Spend(1))
    text = "".join(shown(summary_of(records, names, task), width=width).split())
    for index, name in enumerate(names):
        assert f"{index}{name.replace(' ', '')}" in text


def test_users_text_is_shown_and_not_obeyed():
    hostile = "[red]x[/] :smile: \x1b[2J\r\n\u202e"
    fields = {"tags": {hostile: hostile}, "cause": hostile}
    records = labelled(0, [hostile, "b"], [hostile, None], **fields)
    text = shown(summary_of(records, [hostile], LABELLED, notes=[hostile]))
    assert "[red]x[/] :smile: \\x1b[2J" in text
    assert not {"\x1b", "\r", "\u202e"} & set(text)


def test_an_unknown_price_is_not_zero_and_the_judge_is_apart():
    spends = [Spend(1, dollars=0.00004), Spend(1, unpriced=1, uncounted=1)]
    records = [
        record(0, arm, 1, spend=spend, judge_spend=Spend(2, 5, 5, dollars=0.5))
        for arm, spend in enumerate(spends)
    ]
    text = words(shown(summary_of(records), details=False))
    assert "$0.000040 1 B 100.0 20.7-100 0 ? <1ms ?" in text
    assert "Judging A took 2 calls, 10 tokens, $0.50" in text


def test_fifty_labels_keep_every_confusion():
    rng, names = random.Random(0), [f"intent_number_{n}" for n in range(50)]
    answers = [rng.choice(names) for _ in names]
    text = words(shown(summary_of(labelled(0, names, answers), task=LABELLED)))
    wrong = [answer for name, answer in zip(names, answers, strict=True) if name != answer]
    assert text.count("1 as intent_number_") == len(wrong)


def test_a_race_is_labelled():
    race = RaceLog(0.02, 20, (Drop(0, 1, 20),), "winner")
    text = words(shown(summary_of(scored([0] * 20, [1] * 20), race=race, cases=500)))
    assert "dropped after 20 cases" in text and "anytime-valid" in text
    assert "40 of the full grid's 1,000" in text


def test_each_analysis_that_applies_is_shown():
    sample = Part("cot", "answered", "a", 1.0)
    parts = (
        Part("act", "unfinished", score=0.0),
        Part("vote(cot)", "answered", "a", 1.0, parts=(sample,)),
    )
    arms = ["few(1)", "few(2)", "few(2, draw=1)", "fallback(act, vote(cot))"]
    records = [
        record(
            n,
            arm,
            (n + repeat) % 2,
            repeat=repeat,
            tags={"topic": str(n)},
            parts=parts * (arm == 3),
            confidence=n / 20,
            confidence_source="vote",
            reason="why",
            spend=Spend(1),
        )
        for n in range(20)
        for arm in range(5)
        for repeat in range(2)
    ]
    noisy = ArmInfo("openai:m", "few(1)", noise="typos")
    summary = summary_of(records, [*arms, noisy], target_error=0.1, repeats=2)
    verdict, details = words(shown(summary, details=False)), words(shown(summary))
    for said in (
        "under noise",
        "/ vote(cot) 100.0 83.9-100 100.0% 100.0% 0.0",
        "2 draws",
        "8 more tags",
        "case-0",
        "14 more",
    ):
        assert said in verdict
    for said in (
        "Paired",
        "case-19",
        "topic: 9",
        "AUROC",
        "coverage",
        "samples",
        "few(k)",
        "frontier",
    ):
        assert said in details and said not in verdict


def test_a_run_with_nothing_scored_is_shown():
    assert "no verdict" in shown(summary_of(scored([None], [None]), task=LABELLED))
    assert "no verdict" in shown(summary_of([], ["zero"]))


def test_rounding_never_changes_the_meaning():
    assert (percent(0.99999), percent(1)) == ("99.9%", "100.0%")
    assert p_value(0.0499) == "0.049"
