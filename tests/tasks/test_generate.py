from random import Random

import pytest
import sacrebleu
from rouge_score.rouge_scorer import RougeScorer
from support.cli import kurabe, write_jsonl

import kurabe as library
from kurabe.core.case import Case
from kurabe.report.word_diff import word_diff
from kurabe.tasks.generate import Generate

WORDS = "The cat, a dog's bowl (3.5 kg) sat on it. Answer: then-we ran home!".split()  # noqa: SIM905


def sentences(seed, count=30):
    rng = Random(seed)
    return [" ".join(rng.choices(WORDS, k=rng.randint(1, 25))) for _ in range(count)]


def score(references, *flags, **arms):
    rows = [{"id": n, "text": f"input {n}", "reference": x} for n, x in enumerate(references)]
    write_jsonl("cases.jsonl", rows)
    for name, replies in arms.items():
        write_jsonl(f"{name}.jsonl", [{"output": reply} for reply in replies])
    return kurabe("score", "cases.jsonl", *(f"--pred={name}.jsonl" for name in arms), *flags)


def values(arm):
    return {name: found["value"] for name, found in arm["metrics"].items()}


@pytest.mark.parametrize("count", [2, 30])
def test_the_scores_are_those_of_sacrebleu_and_rouge_score(here, count):
    streams, given = [sentences(1, count), sentences(2, count)], ["", *sentences(3, count - 1)]
    references = list(map(list, zip(*streams, strict=True)))
    summary = score(references, "--task", "generate", "--json", a=given).json
    found, bleu = values(summary["arms"][0]), sacrebleu.BLEU()
    assert found["bleu"] == pytest.approx(bleu.corpus_score(given, streams).score / 100)
    assert found["chrf"] == pytest.approx(sacrebleu.corpus_chrf(given, streams).score / 100)
    assert summary["sections"]["generate"]["signatures"]["bleu"] == str(bleu.get_signature())
    scorer = RougeScorer(names := ["rouge1", "rouge2", "rougeL"])
    each = [scorer.score_multi(*pair) for pair in zip(references, given, strict=True)]
    for name in names:
        assert found[name] == pytest.approx(sum(x[name].fmeasure for x in each) / count)


def test_japanese_is_not_split_on_spaces(here):
    wanted = [f"{n}番目の猫が庭で昼寝をしています。" for n in range(8)]
    given = [text.replace("猫", "犬") for text in wanted]
    summary = score(wanted, "--json", a=given).json
    found, bleu = (
        values(summary["arms"][0]),
        sacrebleu.corpus_bleu(given, [wanted], tokenize="char"),
    )
    assert found["bleu"] == pytest.approx(bleu.score / 100) and found["rougeL"] == 15 / 16
    assert "tok:char" in "".join(kurabe("show", "last").out.split())
    shown = kurabe("show", "last", "1").out
    assert "の[-猫-]が" in shown and "の{+犬+}が" in shown


def test_other_alphabets_keep_their_words():
    counts = Generate().score("Кошка спит дома", Case("", {}, "кошка ест дома")).counts
    assert counts["rouge1"] == pytest.approx(2 / 3)


def test_a_gate_goes_by_the_corpus_score_and_a_race_says_why_it_cannot(here):
    wanted = ["Yes, of course it is."] * 9 + [" ".join(sentences(1, 5))]
    given, task = [*wanted[:9], "no"], ("--task", "generate")
    chrf = values(score(wanted, *task, "--json", a=given).json["arms"][0])["chrf"]
    assert chrf < 0.6  # The mean of the sentences' own is 0.9.
    codes = [score(wanted, *task, "--min-score", chrf + by, a=given).code for by in (-0.01, 0.01)]
    assert codes == [0, 1]
    (here / "app.py").write_text("def answer(text):\n    return text\n")
    ran = kurabe("run", "cases.jsonl", *task, "-m", "python:app.py:answer", "--race")
    assert ran.code == 2 and "--metric mean_score" in " ".join(ran.err.split())


@pytest.mark.parametrize("metric", ["chrf", "bleu", "rougeL"])
def test_a_real_gap_is_found(here, metric):
    wanted = sentences(1)
    flags = ("--task", "generate", "--metric", metric, "--json")
    assert score(wanted, *flags, a=sentences(2), b=wanted).json["winner"] == 1


@pytest.mark.parametrize("reference", ["", [], {"a": 1}])
def test_a_case_needs_a_reference(here, reference):
    ran = score(["A whole sentence.", reference], "--task", "generate", a=["x", "y"])
    assert ran.code == 2 and "line 2" in ran.err


def test_every_strategy_asks_and_reads(here):
    asked = []

    def model(prompt):
        asked.append(prompt)
        return (
            "It is a greeting.\nReply: 今日は晴れです。"
            if '"Reply:"' in prompt
            else "今日は晴れです。"
        )

    rows = [
        {"text": f"It is fine on day {n}.", "expected": f"{n}日目は晴れています。"}
        for n in range(8)
    ]
    strategies = ["zero", "few(2)", "cot", "vote(cot, n=3)"]
    result = library.run(rows[:4], train=rows[4:], models=[model], strategies=strategies)
    assert {row["answer"] for row in result.rows()} == {"今日は晴れです。"}
    assert all("Translate the text into Japanese." in prompt for prompt in asked)
    assert result.summary.baseline.metrics["chrf"].value < 0.1


def test_a_vote_takes_the_most_central_text():
    texts = ["a red fox ran", "no idea", "a red fox ran off", "the red fox ran off home"]
    assert Generate().merge(texts, Random(0))[0] == "a red fox ran off"


def test_a_word_diff_marks_only_what_differs():
    old, new = word_diff("the cat sat", "the dog sat down")
    assert [[text.strip() for text, marked in side if marked] for side in (old, new)] == [
        ["cat"],
        ["dog", "down"],
    ]


@pytest.mark.parametrize(
    ("name", "column", "figures"),
    [
        ("flores_en_ja", "zero", {"bleu": 0.4535, "chrf": 0.3973}),
        ("scitldr", "baseline_ao", {"rouge1": 0.3211, "rouge2": 0.1474, "rougeL": 0.2754}),
        ("scitldr", "tldr_gen_ao", {"rouge1": 0.3570, "rouge2": 0.1526, "rougeL": 0.2827}),
    ],
)
def test_the_reference_figures(here, shared_data, name, column, figures):
    file = shared_data / f"scored/{name}.jsonl"
    source, expected = ("abstract", "references") if name == "scitldr" else ("source", "expected")
    flags = ("--input", source, "--expected", expected, "--json")
    found = values(kurabe("score", file, "--pred", f"{file}:{column}", *flags).json["arms"][0])
    assert {name: found[name] for name in figures} == pytest.approx(figures, abs=1e-4)
