from collections import Counter

import pytest

import kurabe
from kurabe.core.case import Case
from kurabe.strategies.base import Pool, Problem
from kurabe.tasks.classify import Classify
from kurabe.tasks.prompt import Renderer

TASK = Classify(labels=("a", "b", "c"))
LOPSIDED = [Case(str(n), {"text": f"Text {n}"}, "abc"[(n > 40) + (n > 45)]) for n in range(50)]


def draw(k, pick, text="new", *, cases=LOPSIDED, seed=0, position=0):
    pool = Pool(TASK, cases, seed)
    problem = Problem(TASK, Renderer(TASK), pool, {"text": text}, position=position)
    return pool.draw(k, pick, 0, problem)


def test_examples_are_balanced_over_labels_and_drawn_by_seed():
    assert Counter(case.expected for case in draw(6, "balanced")) == dict.fromkeys("abc", 2)
    assert sorted(Counter(case.expected for case in draw(5, "balanced")).values()) == [1, 2, 2]
    assert draw(6, "balanced") == draw(6, "balanced", "other") != draw(6, "balanced", seed=1)
    assert len(draw(30, "balanced")) == 30


@pytest.mark.parametrize("pick", ["balanced", "random", "rotate", "nearest"])
def test_a_case_is_never_its_own_example(pick):
    for example in draw(6, pick):
        disguised = f"  ＴＥＸＴ\n{example.id} "
        shown = draw(6, pick, disguised)
        assert len(shown) == 6
        assert example not in shown


def test_a_case_with_its_columns_in_another_order_is_not_its_own_example():
    pool = Pool(TASK, [Case(str(n), {"x": f"x{n}", "y": f"y{n}"}, "a") for n in range(3)])
    problem = Problem(TASK, Renderer(TASK), pool, {"y": "y1", "x": "x1"})
    assert {case.id for case in pool.draw(3, "random", 0, problem)} == {"0", "2"}


def test_leaving_a_case_out_keeps_the_balance():
    for example in draw(3, "balanced"):
        assert {case.expected for case in draw(3, "balanced", example.fields["text"])} == set("abc")


def test_rotation_follows_the_position_and_wraps():
    assert [case.id for case in draw(4, "rotate", position=2)] == ["8", "9", "10", "11"]
    assert [case.id for case in draw(4, "rotate", position=12)] == ["48", "49", "0", "1"]


def test_nearest_needs_no_spaces_and_puts_the_closest_last():
    texts = [
        "明日は雨が降るでしょう",
        "売上高は前年より増加した",
        "猫が庭で寝ている",
        "利益は増加した",
        "",
    ]
    cases = [Case(str(n), {"text": text}, "a") for n, text in enumerate(texts)]
    assert [c.id for c in draw(2, "nearest", "当期の売上高は増加した", cases=cases)] == ["3", "1"]


def test_rows_name_the_examples_and_their_order(here):
    train = [{"text": f"example {n}", "label": "ab"[n % 2]} for n in range(1, 7)]
    cases = [{"text": "new", "label": "a"}, train[1] | {"text": "EXAMPLE 2"}]
    shown = {}

    def model(messages, text):
        shown[text] = [m["content"].split()[2] for m in messages[1:-1] if m["role"] == "user"]
        return "a"

    options = {"task": "classify", "train": train, "model": model}
    kurabe.run(cases, strategy='few(3, rows="5,2,4")', **options)
    assert shown == {"new": ["5", "2", "4"], "EXAMPLE 2": ["5", "4"]}
    for rows, cause in (('"5,2"', "must name 3"), ('"1,2,7"', "no row 7"), ('"0,1,2"', "rows=")):
        with pytest.raises(kurabe.KurabeError, match=cause):
            kurabe.run(cases, strategy=f"few(3, rows={rows})", **options)
