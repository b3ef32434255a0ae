import json
from pathlib import Path
from random import Random

import pytest
from sklearn.metrics import accuracy_score, f1_score
from sklearn.preprocessing import MultiLabelBinarizer
from support.asking import refusal, run, said, score
from support.cli import kurabe, write_jsonl
from support.structured import figures, read, scored_set, solved

from kurabe.tasks.multilabel import Multilabel

TASK = Multilabel(labels=("joy", "love", "anger", "billing, refunds", "配送", "品質"))
SETS = [["joy"], ["joy", "love"], ["anger", "fear"], ["fear", "joy"], ["love"], []]


def rows(sets, column="labels"):
    return [{"text": f"Some words {n}.", column: each} for n, each in enumerate(sets)]


@pytest.mark.parametrize(
    ("reply", "labels"),
    [
        ('{"labels": ["love", "Joy"]}', ["joy", "love"]),
        ('Sure!\n```json\n["anger"]\n```', ["anger"]),
        ("{'labels': ['joy',]}", ["joy"]),
        ('{"labels": []}', []),
        ("None.", []),
        ('{"joy": true, "love": false}', ["joy"]),
        ('[{"label": "joy", "confidence": 0.9}]', ["joy"]),
        ('{"labels": ["joy", "bliss"], "reason": "no anger"}', ["joy", "bliss"]),
        ("joy, love and anger", ["joy", "love", "anger"]),
        ("billing, refunds, joy", ["joy", "billing, refunds"]),
        ("There is no anger here.\nLabels: joy; love", ["joy", "love"]),
        ("Labels:\n- joy: she smiles\n- love (for her cat)\n- anger: no", ["joy", "love"]),
        ("The text shows joy and love, but not anger.", ["joy", "love"]),
        ("配送、品質です。", ["配送", "品質"]),
        ('["joy"]\n\nText: Go away!\n["anger"]', ["joy"]),
        ("It could be joy or love.", None),
        ('{"labels": ["...", "..."]}', None),
        ("I cannot tell.", None),
        ("", None),
    ],
)
def test_reading(reply, labels):
    assert read(TASK, reply) == labels


@pytest.mark.parametrize("reply", ['{"labels": ["joy", "love"', "joy, love"])
def test_a_list_that_was_cut_off_is_no_answer(reply):
    assert read(TASK, reply) == ["joy", "love"]
    assert read(TASK, reply, cut=True) is None


def test_the_metrics_are_scikit_learns(here):
    rng = Random(0)
    gold = [rng.sample("abcde", rng.randint(1, 3)) for _ in range(40)]
    given = [rng.sample("abcdef", rng.randint(0, 3)) for _ in gold]
    found = figures(score(rows(gold), [{"output": each} for each in given]))
    truth, answers = map(MultiLabelBinarizer().fit(gold + given).transform, (gold, given))
    for average in ("micro", "macro", "samples"):
        assert found[f"f1_{average}"] == pytest.approx(f1_score(truth, answers, average=average))
    assert found["accuracy"] == pytest.approx(accuracy_score(truth, answers))


def test_no_answer_is_not_the_empty_set(here):
    assert figures(score(rows(SETS), [*map(json.dumps, SETS[:5]), "?"]))["accuracy"] == 5 / 6
    assert figures(score(rows(SETS), map(json.dumps, SETS)))["f1_samples"] == 1


def test_an_invented_label_is_wrong_but_has_no_f1_of_its_own(here):
    found = figures(
        run(rows([["a"], ["a"]]), "--task", "multilabel", "--labels", "a,b", reply='["a", "z"]')[0]
    )
    assert (found["precision_micro"], found["f1_macro"]) == (0.5, 1)


def test_a_vote_goes_label_by_label():
    answers = [["joy", "love"], ["joy", "anger"], ["love"]]
    assert TASK.merge(answers, Random(0)) == (["joy", "love"], 2)


def test_a_file_may_hold_samples_to_vote_on(here):
    samples = [{"output": [each, each, ["anger"]]} for each in SETS]
    assert figures(score(rows(SETS), samples))["accuracy"] == 1


@pytest.mark.parametrize(
    ("cells", "flags"),
    [
        (["a|b", "b", ""], ()),
        (["['a' 'b']", "['b']", "[]"], ()),
        (["0;1", "1", ""], ("--labels", "a,b,c")),
        (["[1, 1, 0]", "[0, 1, 0]", "[0, 0, 0]"], ("--labels", "a,b,c")),
        (["x, y", "y", ""], ("--label-map", "x=a,y=b")),
    ],
)
def test_the_ways_that_a_cell_lists_labels(here, cells, flags):
    Path("a.csv").write_text("text,label\n" + "".join(f't{n},"{c}"\n' for n, c in enumerate(cells)))
    flags = ("--task", "multilabel", *flags)
    for replies in (["b, a", "b", "none"], cells):
        assert figures(score("a.csv", replies, *flags))["accuracy"] == 1


def test_it_is_inferred_only_without_doubt(here):
    assert score(rows(SETS, "expected"), "abcdef").json["task"] == "multilabel"
    assert "--task multilabel" in refusal(score(rows(SETS, "answer"), "abcdef"))
    assert "line 2" in refusal(score(rows(["a", []], "label"), "ab", "--task", "qa"))


@pytest.mark.parametrize(
    ("bad", "cause"),
    [(["jyo"], "Did you mean 'joy'"), ([["joy"]], "not a list of labels"), ([0, 0, 1], "in order")],
)
def test_bad_gold_is_named_before_any_call(here, bad, cause):
    ran, sent = run(rows([["joy"], bad]), "--task", "multilabel", "--labels", "joy,love")
    assert "line 2" in refusal(ran) and cause in said(ran) and sent == "[]"


def test_a_rare_label_far_down_is_offered(here):
    sets = [[f"a{n % 40}", f"b{n // 40}"] for n in range(1100)] + [["rare"]]
    assert "rare" in run(rows(sets), "-n", "1")[1]


@pytest.mark.parametrize("language", ["en", "ja"])
def test_every_strategy_then_save_and_predict(here, language):
    assert solved(rows(SETS[1:2] * 3 + SETS), '["love", "joy"]', language) == ["joy", "love"]


def test_reports_go_by_label(here):
    ran = score(rows(SETS), ['["joy"]'] * 6)
    joy = next(row for row in ran.json["sections"]["labels"] if row["kind"] == "joy")
    assert (joy["right"], joy["missed"], joy["extra"]) == (3, 0, 3) and joy["low"] < 2 / 3
    assert "Scores by label" in kurabe("show", "last").out
    write_jsonl("one.jsonl", [{"id": "c", "text": "t", "labels": ["joy", "love"]}])
    score("one.jsonl", ["joy"])
    assert "missed love" in kurabe("show", "last", "c").out


def test_the_verdict_lists_only_the_labels_with_most_mistakes(here):
    score(rows([[f"l{n}", "common"] for n in range(30)]), ["none"] * 30)
    brief = kurabe("score", "cases.jsonl", "--pred", "replies.jsonl").out
    assert "common" in brief and "13 more labels" in " ".join(brief.split())
    assert kurabe("show", "last").out.count("l29 /") == 1


def test_goemotions(here):
    found = scored_set("goemotions", "tfidf_t50", "tfidf_t20")
    names = ("f1_micro", "f1_macro", "f1_samples", "accuracy")
    assert [arm[name] for arm in found for name in names] == pytest.approx(
        [0.4566, 0.2932, 0.3710, 0.320, 0.5335, 0.4096, 0.5376, 0.355], abs=1e-4
    )
