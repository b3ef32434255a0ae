import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest
from support.asking import accuracy, refusal, run, said, score
from support.structured import read, scored_set, solved

from kurabe.core.case import Case
from kurabe.tasks.math import algebra
from kurabe.tasks.math.task import Math

TASK = Math()


def problems(*answers):
    return [{"problem": f"Problem {n}.", "answer": each} for n, each in enumerate(answers)]


def scored(expected, answer):
    return TASK.score(answer, TASK.prepare(Case("", {}, expected)))


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        (r"First $\boxed{1}$. Wait, that is wrong: $\boxed{\frac{1}{2}}$.", r"\frac{1}{2}"),
        (r"The roots are $\boxed{2}$ and $\boxed{-3}$.", "2, -3"),
        (r"\boxed{\left\{ 1 \right.}", r"\left\{ 1 \right"),
        ("Answer: \\[\nx + 1\n\\]", "x + 1"),
        ("Answer: 3 + 4 = 7 apples", "3 + 4 = 7"),
        ('{"answer": "\\frac{1}{3}"}', r"\frac{1}{3}"),
        ("So the side of the 3 by 3 grid is 2*sqrt(3) cm.", r"2*\sqrt{3}"),
        ("So the area is 12π when r = 2.", r"12\pi"),
        ("It is 5, not 7.", "5"),
        ("The answer is 3 or 4.", "3, 4"),
        ("Hence d = √2 ≈ 1.414.", r"d = \sqrt{2}"),
        ("The line y = 2x crosses 4 circles.", "4"),
        ("It costs $3 each, so the total is $12.", "12"),
        ("So the function is even.", r"\text{even}"),
        ("したがって、答えは $\\frac{3}{4}$ です。", r"\frac{3}{4}"),
        ("よって面積は２√３です。", r"2\sqrt{3}"),
        ("答え：3分の1", "1/3"),
        ("Answer: 1.5 million", "1500000"),
        ("The answer is seven.", "7"),
        ("x^2 - 1", "x^2 - 1"),
        ("I cannot solve this.", None),
        (r"\boxed{}", None),
    ],
)
def test_reading(reply, answer):
    assert read(TASK, reply, thinking="visible") == answer


def test_working_that_was_cut_off_is_no_answer():
    assert read(TASK, r"So x = 4, and the answer is \boxed{\frac{1}{", cut=True) is None
    assert read(TASK, r"\boxed{4} since", cut=True) == "4"


@pytest.mark.parametrize(
    ("expected", "same", "other"),
    [
        ("x+1", "1 + x", "x-1"),
        (r"\frac{\sqrt{2}}{2}", r"1/\sqrt{2}", "0.7"),
        ("(x+1)^2", "x^2+2x+1", "x^2+1"),
        ("(1, -2)", r"\left(1,-2\right)", "(-2, 1)"),
        ("[0,1)", r"0 \le x < 1", "[0,1]"),
        ("2", r"2 \text{ m}^2", "2m"),
        ("2s", "s + s", "2t"),
        ("52_8", "52", "52_9"),
        ("5000000", r"5 \times 10^6", r"5\text{ thousand}"),
        ("2, -3", "-3, 2", "2"),
        ("3", "3, 3.0", "3, 4"),
        ("10^{-7}", "0.0000001", "0.0000002"),
        (r"90^\circ", "90", "45"),
        (r"\begin{pmatrix} 1 \\ 2 \end{pmatrix}", "(1, 2)", "(2, 1)"),
        (r"Adding, we get $\boxed{\frac12}.$", "0.5", "2"),
    ],
)
def test_equivalence(expected, same, other):
    assert (scored(expected, same).value, scored(expected, other).value) == (1, 0)


def test_a_vote_goes_by_equivalence_class():
    assert TASK.merge(["x", "x", r"\frac{4}{2}", "2", "y = 2.0"], Random(0)) == (r"\frac{4}{2}", 3)
    keys = [
        TASK.key(each) for each in ("(x+1)^2", "x^2+2x+1", "(y+1)^2", "x", "|x|", "0", "10^{-20}")
    ]
    assert keys[0] == keys[1] and len(set(keys)) == 6


@pytest.mark.parametrize("answer", ["{" * 40 + "1" + "}" * 40, "1+" * 600 + "1"])
def test_a_formula_past_the_limits_is_wrong_and_says_why(answer):
    found = scored("1/2", answer)
    assert found.value == 0 and "over" in found.detail["failures"][0]


@pytest.mark.slow
def test_a_tower_ends_off_the_main_thread_and_the_next_answer_is_scored():
    with ThreadPoolExecutor() as pool:
        found = pool.submit(scored, "1/2", "9^{9^{9^9}}").result(timeout=60)
    assert found.value == 0 and "within 5 s" in found.detail["failures"][0]
    assert scored("1/4", "0.25").value == 1


@pytest.mark.slow
def test_nothing_of_an_answer_reaches_eval():
    script = rf"""
import builtins, runpy
worker = runpy.run_path({algebra.__file__.replace("algebra.py", "worker.py")!r})
import math_verify
worker["_without_eval"]()
seen, real = [], builtins.eval
builtins.eval = lambda c, *more: seen.append(getattr(c, "co_consts", c)) or real(c, *more)
for answer in ["4711.5", r"\sum_{{n=1}}^\infty 1/(n^2+4711)", r"\text{{print(4711)}}", "4711+x"]:
    worker["same"]("x/2", answer), worker["fingerprint"](answer)
assert worker["same"]("9423/2", "4711.5") and "4711" not in str(seen), seen
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (r"\frac{1}{2", "not closed"),
        ("We add the two numbers and then we are done.", "no \\boxed"),
        ({"a": 1}, "not one formula"),
    ],
)
def test_bad_gold_is_named_before_any_call(here, bad, cause):
    ran, sent = run(problems("x", bad), "--task", "math")
    assert "line 2" in refusal(ran) and cause in said(ran) and sent == "[]"


def test_without_the_extra_it_says_how_to_install_it(here, monkeypatch):
    monkeypatch.setattr(algebra, "find_spec", lambda name: None)
    assert "pip install '.[math]'" in refusal(run(problems("x+1"))[0])


@pytest.mark.parametrize(
    ("answers", "task"),
    [
        (("x+1", "2y - 3"), "math"),
        ((r"\sqrt{2}", *map(str, range(20))), "math"),
        ((r"So $\boxed{4}$.", r"Thus $\boxed{x}$."), "math"),
        ((r"\frac{1}{2}", "4"), "number"),
        (("E = mc^2", "Oslo", "Rome"), "qa"),
    ],
)
def test_inference(here, answers, task):
    ran = score(problems(*answers), answers)
    assert ran.json["task"] == task and accuracy(ran) == 1


@pytest.mark.parametrize("language", ["en", "ja"])
def test_every_strategy_then_save_and_predict(here, language):
    rows = [{"problem": f"{n}?", "gold": x} for n, x in enumerate(["x+1", "x+1", "x^2"])]
    assert solved(rows, r"\boxed{1+x}", language) == "1+x"


@pytest.mark.slow
def test_gpt4_on_math(here):
    assert round(300 * scored_set("math_gpt4_freeform", "output")[0]["accuracy"]) == 159
