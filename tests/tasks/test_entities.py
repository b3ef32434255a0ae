import json
from random import Random

import pytest
from seqeval.metrics.sequence_labeling import get_entities, precision_recall_fscore_support
from support.asking import refusal, run, said, score
from support.cli import kurabe
from support.structured import figures, read, scored_set, solved

from kurabe.reading.entities import chunks
from kurabe.tasks.entities import Entities

TEXT = "Ann Lee left New York ."
TAGS = ["B-PER", "I-PER", "O", "B-LOC", "I-LOC", "O"]
REPLY = '{"entities": [{"text": "Ann Lee", "type": "PER"}, {"text": "New York", "type": "LOC"}]}'
FORMS = [
    [[0, 7, "PER"], [13, 21, "LOC"]],
    [[0, 2, "PER"], [3, 5, "LOC"]],
    [["PER", 0, 2, "Ann Lee"], ["LOC", 3, 5, "New York"]],
    [{"start": 0, "end": 7, "label": "PER"}, {"start": 13, "end": 21, "label": "LOC"}],
    TAGS,
]


def line(tags):
    return "|".join(f"w{n}_{tag}" for n, tag in enumerate(tags))


def sentences(gold):
    return [
        {"id": n, "text": " ".join(f"w{i}" for i in range(len(tags))), "expected": line(tags)}
        for n, tags in enumerate(gold)
    ]


def random_tags(rng, prefixes):
    return [rng.choice(["O", f"{rng.choice(prefixes)}-{rng.choice('XY')}"]) for _ in range(8)]


@pytest.mark.parametrize("prefixes", ["BI", "BIES"])
def test_chunks_are_seqevals(prefixes):
    rng = Random(0)
    for _ in range(300):
        tags = random_tags(rng, prefixes)
        assert [(kind, a, b - 1) for kind, a, b in chunks(tags)] == get_entities(tags)


@pytest.mark.parametrize("task", ["tag", "entities"])
def test_the_metrics_are_seqevals(here, task):
    rng = Random(1)
    gold = [random_tags(rng, "BI") for _ in range(30)]
    given = [[tag if rng.random() < 0.8 else "I-X" for tag in tags] for tags in gold]
    ran = score(sentences(gold), map(line, given), "--task", task)
    found = [figures(ran)[f"{name}_entity"] for name in ("precision", "recall", "f1")]
    assert found == pytest.approx(precision_recall_fscore_support(gold, given, average="micro")[:3])
    by_type = [row["f1"] for row in ran.json["sections"]["entities"]]
    assert by_type == pytest.approx(precision_recall_fscore_support(gold, given)[2])
    assert "Scores by entity type" in kurabe("show", "last").out


def test_a_tagger_that_marks_nothing_scores_nothing(here):
    arguments = sentences([["B-PER", *"OOOOOOOOO"]]), [line("O" * 10)]
    ran = score(*arguments)
    assert ran.json["metric"] == "f1_entity"
    assert (figures(ran)["f1_entity"], figures(ran)["f1"]) == (0, 0.9)
    assert score(*arguments, "--min-score", "0.5").code == 1


def test_how_an_entity_is_split_into_words_does_not_matter(here):
    rows = [{"text": "東京都に行く", "expected": "東京_B-LOC|都_I-LOC|に_O|行く_O"}]
    assert figures(score(rows, ["東京都_B-LOC|に_O|行く_O"]))["f1_entity"] == 1
    assert figures(score(rows, ["東京_B-LOC|都に_O|行く_O"]))["f1_entity"] == 0


@pytest.mark.parametrize("gold", FORMS, ids=str)
def test_the_forms_of_spans(here, gold):
    rows = [{"id": n, "text": TEXT, "expected": gold} for n in range(2)]
    assert figures(score(rows, [REPLY, {"output": gold}]))["f1_entity"] == 1


def test_tokens_with_numbered_tags(here):
    rows = [{"tokens": TEXT.split(), "ner_tags": [1, 2, 0, 3, 4, 0]}]
    flags = ["--task", "tag", "--input", "tokens", "--expected", "ner_tags"]
    assert "--labels" in refusal(score(rows, [REPLY], *flags))
    flags += ["--labels", "O,B-PER,I-PER,B-LOC,I-LOC"]
    assert figures(score(rows, [{"output": [1, 2, 0, 3, 0, 0]}], *flags))["f1_entity"] == 0.5


def test_offsets_decide_between_two_mentions_and_a_bare_text_counts_once(here):
    rows = [{"text": "Paris met Paris", "expected": [[0, 5, "PER"]]}]
    assert figures(score(rows, ['[[10, 15, "PER"]]']))["f1_entity"] == 0
    twice = json.dumps([{"text": "Paris", "type": "PER"}] * 2)
    assert figures(score(rows, [twice]))["precision_entity"] == 0.5


@pytest.mark.parametrize(
    ("reply", "found"),
    [
        ('{"per": ["Ann Lee"], "LOC": []}', [("Ann Lee", "PER")]),
        ('[["Ann Lee", "PER"], ["LOC", "New York"]]', [("Ann Lee", "PER"), ("New York", "LOC")]),
        ('[{"text": "Ann Lee", "type": "PER", "start": 1, "end": 5}]', [("Ann Lee", "PER")]),
        ('{"entities": [{"text": "Bo", "type": "ORG"}]}', [("Bo", "ORG")]),
        ('{"entities": []}', []),
        ("No entities.", []),
        ('{"entities": [{"text": "...", "type": "..."}]}', None),
        ('{"entities": ["Ann Lee"]}', None),
        ("Ann left.", None),
    ],
)
def test_reading(reply, found):
    answer = read(Entities(types=("LOC", "PER")), reply, fields={"text": TEXT})
    assert (answer and [(each["text"], each["type"]) for each in answer]) == found


def test_a_vote_goes_entity_by_entity():
    ann, bo, cy = ({"text": name, "type": "PER"} for name in ("Ann", "Bo", "Cy"))
    votes = [[ann, bo], [ann | {"start": 0, "end": 3}, cy], [bo]]
    assert Entities(types=("PER",)).merge(votes, Random(0)) == ([ann, bo], 2)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ([[0, 99, "PER"]], "do not fit"),
        ([{"start": 0, "end": 6, "type": "PER", "text": "Ann Lee"}], "do not fit"),
        ([{"type": "PER", "text": "Bo"}], "not in the text"),
        (["B-PER", "O"], "2 tags for 6 tokens"),
        ([[1]], "not a list of entities"),
    ],
)
def test_bad_gold_is_named_before_any_call(here, bad, cause):
    ran, sent = run([{"text": TEXT, "expected": each} for each in (FORMS[0], bad)], "--task", "tag")
    assert "line 2" in refusal(ran) and cause in said(ran) and sent == "[]"


@pytest.mark.parametrize("language", ["en", "ja"])
def test_every_strategy_then_save_and_predict(here, language):
    rows = [{"text": f"{TEXT} {n}", "expected": FORMS[0]} for n in range(4)]
    assert solved(rows, REPLY, language) == json.loads(REPLY)["entities"]


def test_wnut(here):
    found = scored_set("wnut17", "uh_ritual", "spinningbytes")
    names = [f"{name}_entity" for name in ("precision", "recall", "f1")]
    assert [arm[name] for arm in found for name in names] == pytest.approx(
        [0.5754, 0.3290, 0.4186, 0.4709, 0.3596, 0.4078], abs=1e-4
    )
