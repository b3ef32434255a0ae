from pathlib import Path
from random import Random

import numpy as np
import pytest
from scipy import stats
from support.cli import kurabe, read_jsonl, write_jsonl

import kurabe as library
from kurabe.tasks.rating import Rating

STARS = [1, 2, 3, 4, 5] * 8
NEAR = [star + 1 if star < 5 else 4 for star in STARS]
REVERSED = [6 - star for star in STARS]


def score(expected, *flags, **arms):
    rows = [{"text": f"review {n}", "rating": x} for n, x in enumerate(expected)]
    write_jsonl("cases.jsonl", [row | {"tags": {"half": n % 2}} for n, row in enumerate(rows)])
    for name, replies in arms.items():
        write_jsonl(f"{name}.jsonl", [{"output": reply} for reply in replies])
    return kurabe("score", "cases.jsonl", *(f"--pred={name}.jsonl" for name in arms), *flags)


def values(arm):
    return {name: found["value"] for name, found in arm["metrics"].items()}


def test_a_near_miss_beats_the_reverse_everywhere(here):
    summary = score(STARS, "--json", far=REVERSED, near=NEAR).json
    assert (summary["task"], summary["metric"], summary["winner"]) == ("rating", "mae", 1)
    assert [values(arm)["mae"] for arm in summary["arms"]] == pytest.approx([2.4, 1])
    (pair,) = summary["comparisons"]
    assert pair["low"] < pair["difference"] == pytest.approx(-1.4) and pair["high"] < 0
    assert (pair["verdict"], pair["a_wins"], pair["b_wins"]) == ("better", 8, 32)
    assert summary["arms"][0]["against_baseline"]["verdict"] == "worse"
    assert summary["sections"]["ratings"]["arms"][0]["mean_given"] == [5, 4, 3, 2, 1]
    shown = " ".join(kurabe("show", "last").out.split())
    assert "near.jsonl is really ahead of far.jsonl, by 1.4 in mae" in shown
    assert "Lower is better for mae" in shown and "2.400" in shown and "240" not in shown
    row = next(
        line for line in kurabe("table", "last", "--format", "md").out.split("\n") if "**" in line
    )
    assert "near" in row and "1.000" in row
    assert kurabe("report", "last", "-o", "r.html").code == 0
    assert "a negative one is better" in Path("r.html").read_text()


def test_the_metrics_are_scipys(here):
    rng = np.random.default_rng(0)
    gold = rng.uniform(0, 5, 60).round(1)
    given = (gold + rng.normal(0, 1, 60)).clip(0, 5).round()
    flags = ("--scale", "0,5", "--metric", "spearman", "--json")
    summary = score(
        gold.tolist(), *flags, a=given.tolist(), b=(5 - given).tolist(), c=[3] * 60
    ).json
    found = values(summary["arms"][0])
    assert found["mae"] == pytest.approx(np.abs(gold - given).mean())
    assert found["pearson"] == pytest.approx(stats.pearsonr(gold, given)[0])
    assert found["spearman"] == pytest.approx(stats.spearmanr(gold, given)[0])
    others = [values(arm)["spearman"] for arm in summary["arms"][1:]]
    assert others == pytest.approx([-found["spearman"], 0]) and summary["winner"] == 0


def test_declining_the_hard_cases_gains_nothing(here):
    given = [1 if n % 5 == 3 else star for n, star in enumerate(STARS)]
    declined = ["no idea" if n % 5 == 3 else star for n, star in enumerate(STARS)]
    tried, dodged = map(values, score(STARS, "--json", a=given, b=declined).json["arms"])
    assert (tried["mae"], dodged["mae"]) == pytest.approx((3 / 5, 4 / 5))
    assert dodged["spearman"] == pytest.approx(tried["spearman"])


@pytest.mark.parametrize("metric", ["mae", "pearson"])
def test_errors_that_could_reverse_the_lead_leave_no_winner(here, metric):
    crashed = [None if n < 15 else star for n, star in enumerate(STARS)]
    summary = score(STARS, "--metric", metric, "--json", a=crashed, b=NEAR).json
    low, high = summary["arms"][0]["error_range"]
    assert low < values(summary["arms"][1])[metric] < high
    assert summary["winner"] is None and not summary["recommendation"]["decided"]


@pytest.mark.parametrize("metric", ["mae", "spearman"])
@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_gates_know_which_way_is_better(here, metric, suffix):
    for name, replies in (("good", NEAR), ("bad", REVERSED)):
        score(STARS, "--metric", metric, "-o", f"{name}.{suffix}", replies=replies)
    files, rule = [f"good.{suffix}", f"bad.{suffix}"], ("--gate", "significant")
    worse = kurabe("diff", *files, *rule)
    assert worse.code == 1 and kurabe("diff", *reversed(files), *rule).code == 0
    assert {"mae": "mae rose by 1.4", "spearman": "spearman fell by 1.8"}[metric] in worse.out


def test_a_limit_is_in_the_metrics_own_units_and_direction(here):
    assert [score(STARS, "--max-score", x, a=NEAR).code for x in (1.5, 1, 0.9, 0)] == [0, 0, 1, 1]
    assert "--max-score" in score(STARS, "--min-score", 0.5, a=NEAR).err
    assert "--max-score" in kurabe("diff", "last", "last", "--min-score", 0.5).err
    ranked = ("--metric", "spearman")
    assert [score(STARS, *ranked, "--min-score", x, a=NEAR).code for x in (0.7, 0.9)] == [0, 1]
    assert score(STARS, *ranked, "--min-score", 0, a=REVERSED).code == 1
    assert "--min-score" in score(STARS, *ranked, "--max-score", 0.5, a=NEAR).err


def test_a_wider_scale_cannot_hide_a_rise_in_the_error(here):
    score(STARS, "-o", "old.jsonl", a=NEAR)
    ran = score(
        STARS, "--scale", "0,10", "--baseline", "old.jsonl", "--gate", "significant", a=REVERSED
    )
    assert ran.code == 3 and "same --scale" in " ".join(ran.out.split())


@pytest.mark.parametrize(
    ("expected", "flags", "message"),
    [
        (
            [1, 2, 7],
            ("--scale", "1,5"),
            "line 3: the expected answer '7' is off the scale of 1 to 5",
        ),
        (
            [1, "good", 3],
            ("--task", "rating"),
            "line 2: the expected answer 'good' is not a rating",
        ),
        ([*STARS, 44], (), "line 41: the expected answer '44' is far from the other ratings"),
        ([3, 3], ("--task", "rating"), "--scale"),
        ([1, 2], ("--scale", "5,1"), "the lowest and the highest"),
        ([1, 2], ("--scale", "1,5", "--task", "classify"), "--scale is for --task rating"),
        (STARS, ("--metric", "spearmen"), "Did you mean 'spearman'"),
        (STARS, ("--margin", "5"), "spans 4"),
    ],
)
def test_bad_input_is_refused(here, expected, flags, message):
    ran = score(expected, *flags, a=[3] * len(expected))
    assert ran.code == 2 and message in " ".join(ran.err.split())


def near(text):
    return NEAR[int(text)]


def far(text):
    return REVERSED[int(text)]


def test_a_race_goes_by_the_error_and_its_winner_can_be_saved(here):
    rows = [{"text": str(n % 40), "rating": STARS[n % 40]} for n in range(200)]
    result = library.run(rows, models=[far, near], strategies=["zero"], race=True)
    assert result.summary.winner == 1 and result.summary.arms[0].eliminated
    mae = result.summary.arms[1].metrics["mae"]
    assert mae.low < mae.value == pytest.approx(1) and mae.high > 1
    assert "mae 1.000 on" in kurabe("save", "last", "-o", "arm.json").out
    write_jsonl("new.jsonl", [{"text": "0"}])
    assert kurabe("predict", "new.jsonl", "--using", "arm.json", "-o", "out.jsonl").code == 0
    assert read_jsonl("out.jsonl")[0]["answer"] == 2
    with pytest.raises(library.KurabeError, match="--race goes by each case's own score"):
        library.run(rows, models=[far, near], race=True, metric="spearman")


@pytest.mark.parametrize(
    ("language", "words"), [("en", "from 1 (the lowest) to 5"), ("ja", "1（最低）から5")]
)
def test_every_strategy_asks_and_reads(here, language, words):
    asked = []

    def model(prompt):
        asked.append(prompt)
        return "Good on 2 counts.\nAnswer: 4"

    rows = [{"text": f"review {n}", "rating": star} for n, star in enumerate(STARS[:10])]
    strategies = ["zero", "few(2)", "cot", "vote(cot, n=3)"]
    result = library.run(
        rows[:5], train=rows[5:], models=[model], strategies=strategies, language=language
    )
    assert {row["answer"] for row in result.rows()} == {4} and all(words in x for x in asked)


def test_a_vote_takes_the_median():
    merge = Rating(low=1, high=5).merge
    assert merge([1, 1, 3, 4, 5], Random(0)) == (3, 1)
    assert merge([2, 2, 3, 5], Random(0)) == (2.5, 2)


def test_the_reference_figures(here, shared_data):
    file = shared_data / "scored/jsts.jsonl"
    summary = kurabe("score", file, "--pred", f"{file}:bigram_dice", "--json").json
    found = values(summary["arms"][0])
    assert (found["pearson"], found["spearman"]) == pytest.approx((0.6116, 0.6509), abs=1e-4)
