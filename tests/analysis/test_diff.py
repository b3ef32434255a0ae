import random

import pytest
from scipy.stats import binomtest
from support.evalsets import results, row

from kurabe.analysis.diff import diff
from kurabe.analysis.gate import decide
from kurabe.core.errors import KurabeError
from kurabe.report.diff_text import gate_sentence


def test_real_changes_are_kept_apart_from_the_rest():
    old = results(row("edit", 1, case_hash="a"), same=1, fix=0, brk=1, gone=1, now=1, was=None)
    new = results(row("edit", 0, case_hash="b"), same=1, fix=1, brk=0, new=0, now=None, was=1)
    found = diff(old, new)
    assert (found.fixed, found.broken, found.edited) == (["fix"], ["brk"], ["edit"])
    assert (found.added, found.removed, found.errors) == (["new"], ["gone"], ["now", "was"])
    assert found.comparison.cases == 3
    first = found.changes[0]
    assert (first.id, first.old.output, first.new.output) == ("brk", "said 1", "said 0")
    gate = decide(old, new)
    assert (gate.passed, gate.exit_code) == (False, 3)


def test_a_gate_says_when_every_case_was_edited():
    new = results(row("a", 0, case_hash="new"))
    gate = decide(results(row("a", 1, case_hash="old")), new)
    assert (gate.exit_code, gate.passed) == (3, False)
    assert "none was compared" in gate_sentence(gate)


def test_a_case_counts_once_however_many_repeats():
    def repeated(**cases):
        return results(*(row(i, s, repeat=n) for i in cases for n, s in enumerate(cases[i])))

    found = diff(
        repeated(a=[1, 1, 1], b=[1, 0, 1], c=[0, 1, 0]),
        repeated(a=[1, 0, 1], b=[0, 0, 0], c=[0, 0, 1]),
    )
    assert (found.broken, found.worse, found.comparison.cases) == (["a"], ["b"], 3)
    assert found.changes[0].new.output == "said 0"


def test_graded_scores():
    found = diff(results(a=1, b=0.8, c=0.2, d=0.5), results(a=0.9, b=0.3, c=0.4, d=0.5))
    assert (found.broken, found.worse, found.better) == (["a"], ["b"], ["c"])
    assert found.comparison.difference == pytest.approx(-0.1)
    assert found.comparison.low < -0.1 < found.comparison.high


def test_the_comparison_is_mcnemars():
    rng = random.Random(0)
    old, new = ({f"c{i}": int(rng.random() < rate) for i in range(80)} for rate in (0.8, 0.6))
    found = diff(results(**old), results(**new))
    changed = len(found.broken) + len(found.fixed)
    assert found.comparison.p == pytest.approx(binomtest(len(found.fixed), changed).pvalue)


def tagged(**groups):
    rows = (row(f"{g}{n}", s, tags={"topic": g}) for g in groups for n, s in enumerate(groups[g]))
    return results(*rows)


def test_a_collapse_outranks_a_lone_case_and_fails_the_significance_gate():
    new = tagged(lone=[0], price=[0] * 9, rest=[1] * 20)
    old = tagged(lone=[1], price=[1] * 9, rest=[0] * 20)
    found = diff(old, new)
    assert found.comparison.difference > 0
    assert [group.value for group in found.groups] == ["price", "lone", "rest"]
    assert decide(old, new, "significant").reasons[0].startswith("topic=price fell")


@pytest.mark.parametrize(("broken", "passes"), [(5, True), (6, False)])
def test_six_broken_cases_are_the_fewest_that_are_significant(broken, passes):
    new = tagged(all=[0] * broken + [1] * (30 - broken))
    assert decide(tagged(all=[1] * 30), new, "significant").passed is passes


def test_the_significance_gate_seldom_fails_by_chance():
    rng = random.Random(1)

    def draw():
        return tagged(**{g: [int(rng.random() < 0.5) for _ in range(20)] for g in "abc"})

    pairs = [(draw(), draw()) for _ in range(300)]
    failed = sum(not decide(a, b, "significant").passed for a, b in pairs)
    assert failed / len(pairs) <= 0.05


def test_other_gates():
    new = results(a=0, b=1, c=1, d=1)
    old = results(a=1, b=1)
    assert decide(old, new, "none", None).exit_code == 0
    assert decide(old, new, "none", 0.75).exit_code == 0
    assert decide(None, new, min_score=0.76).exit_code == 1
    assert decide(results(z=1), new).exit_code == 3


def arms(model, **scores):
    rows = (row("c", scores[s], arm=n, model=model, strategy=s) for n, s in enumerate(scores))
    return results(*rows)


def test_arms_pair_by_what_tells_them_apart():
    old, new = arms("small", zero=1, cot=0, plan=1), arms("big", cot=1, zero=0)
    found = diff(old, new)
    assert [(arm.old_name, arm.new_name) for arm in found.arms] == [
        ("small cot", "big cot"),
        ("small zero", "big zero"),
    ]
    assert (found.comparison.a, found.comparison.b) == (0, 1)
    assert "small plan" in found.notes[0]
    assert diff(old, new, ["cot"]).broken == []
    assert diff(old, new, ["2", "zero"]).broken == ["c"]
    assert diff(old, arms("big", act=1), ["1"]).fixed == ["c"]
    with pytest.raises(KurabeError, match="--arm"):
        diff(old, arms("big", act=1))
    with pytest.raises(KurabeError, match="no arm '7'"):
        diff(old, new, ["7"])


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([], "no results"),
        ([row("a", 1, version=99)], "Upgrade"),
        ([{"id": "a", "text": "hello"}], "not a row of results"),
        ([row("a", 7)], "not a row of results"),
        ([row("a", None, status="answered")], "no score"),
        ([row("a", 1), row("a", 0)], "row 2.*one run"),
    ],
)
def test_bad_rows_are_refused(rows, cause):
    with pytest.raises(KurabeError, match=cause):
        results(*rows)
