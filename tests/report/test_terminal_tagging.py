from io import StringIO

import msgspec
from rich.console import Console
from support.runs import scored, summary_of

from kurabe.report.terminal.summary import print_summary
from kurabe.tasks.tag.display import CATEGORIES, ArmTagging


def shown(tags, *, details):
    confusion = [[0] * (len(tags) + 1) for _ in tags]
    confusion[0][:2] = 5, 2
    fates = dict(zip(CATEGORIES, (5, 2, 1, 1, 1, 0), strict=True))
    summary = summary_of(scored([1]), ["zero"])
    summary.task = "tag"
    arm = ArmTagging(0, 10, fates, 0, tags, confusion)
    summary.sections["tagging"] = {"arms": [msgspec.to_builtins(arm)]}
    print_summary(summary, Console(file=(out := StringIO()), width=80), details=details)
    return " ".join(out.getvalue().split())


def test_shares_of_the_gold_words():
    text = shown(["ADP", "NOUN"], details=False)
    assert "0 zero 10 50.0 20.0 10.0 10.0 10.0 0.0 In %" in text
    assert "NOUN" not in text


def test_the_matrix_shows_tags_as_text():
    assert r"[bold] \x1b[2J other [bold] 5 2 0" in shown(["[bold]", "\x1b[2J"], details=True)


def test_a_large_tag_set_is_listed_instead():
    assert "T0, of 7: 2 as T1" in shown([f"T{n}" for n in range(40)], details=True)
