from random import Random

import pytest

from kurabe.tasks.base import Reply, Style
from kurabe.tasks.rating import Rating

STARS = Rating(low=1, high=5, whole=True)


def read(text, task=STARS, *, cut=False):
    found = task.read(Reply(text, {}, Style(thinking="visible"), cut))
    return found and found.answer


@pytest.mark.parametrize(
    ("text", "rating"),
    [
        *[
            (text, 4)
            for text in ("4", "4.0", "４", "4.", "**4**", "four", "[[4]]", "★★★★☆", "星4つ")
        ],
        *[(text, 4) for text in ("4/5", "4 / 5", "4 out of 5", "4 stars", "Four out of five.")],
        ("Answer: 4", 4),
        ("Answer: 3.5/5", 3.5),
        ("3,5", 3.5),
        ("three and a half stars", 3.5),
        ('{"reason": "2 of 3 parts broke", "rating": 1}', 1),
        ('{"answer": 2, "confidence": 1}', 2),
        ('{"score": 2, "confidence_score": 1}', 2),
        ("<rating>2</rating>", 2),
        ("<think>maybe 2</think>5", 5),
        ("Rating (1-5): 2", 2),
        ("**Rating:** 2\n\nIt broke after 3 days.", 2),
        ("2\n\nIt broke after 3 days.", 2),
        ("2 - it broke after 3 days.", 2),
        ("It broke after 3 days.\n2", 2),
        ("On a scale of 1 to 5, I would rate this a 2.", 2),
        ("On a scale from 1 (worst) to 5 (best), this is a 2.", 2),
        ("On a 5-point scale, where 5 is best, it deserves a 3.", 3),
        ("I'd give it 2 stars because it broke after 3 days.", 2),
        ("I would not give it 5 stars. I'd give it a 3.", 3),
        ("Plot: 3/5, acting: 5/5. Overall: 4/5", 4),
        ("Plot score: 3\nActing score: 5\nFinal score: 4", 4),
        ("1. The plot is thin.\n2. The acting is fine.\nScore: 3", 3),
        ("Answer: 2\nNo, wait.\nAnswer: 3", 3),
        ("The answer is 4 out of 5, since 2 things work.", 4),
        ("答え：3", 3),
        ("5段階中4です。", 4),
        ("5点満点で2点です。", 2),
        ("1から5の尺度で、評価は3です。", 3),
        ("3日で壊れたので、評価：1", 1),
        ("5.2", 5.2),
    ],
)
def test_a_rating_is_read(text, rating):
    assert read(text) == rating


@pytest.mark.parametrize(
    "text",
    [
        *("", "good", "7", "0", "-1", "6.5", "nan", "1e99", "8/10", "4/10", "10点満点中4点", "4%"),
        *("3-4", "3 or 4", "Rating: 3 to 4 stars", "between 3 and 4", "3か4", "Answer: 2, 3"),
        *("I can rate it from 1 to 5.", "It broke after 3 days.", "2 of them broke.", "1/2"),
        "Plot: 3/5, acting: 5/5",
        "Plot score: 3\nActing score: 5",
        "The reviewer gave 5 stars, but I'd say 3.",
        "1. The plot is thin.\n2. The acting is fine.",
        "I cannot give it a 5.",
    ],
)
def test_no_rating_is_guessed(text):
    assert read(text) is None


def test_a_cut_reply_counts_only_with_a_finished_rating():
    assert read("Rating: 4\nBecause it", cut=True) == 4
    assert read("Rating: 4", cut=True) is None
    assert read("The first part is 4 stars, but", cut=True) is None


def test_the_datas_scale_may_lack_its_ends():
    assert read("5", Rating(low=2, high=4, stated=False)) == 5
    assert read("5/5", Rating(low=2, high=4, stated=False)) == 5
    assert read("5", Rating(low=2, high=4)) is None
    assert read("Rating: -2", Rating(low=-3, high=3)) == -2


def test_any_text_gives_a_rating_on_the_scale_or_none():
    rng = Random(0)
    pieces = [*"0123459./-:,%★☆[]\n 点", "Answer: ", "Rating", " out of ", " stars", "five", "e"]
    texts = ["".join(rng.choices(pieces, k=rng.randrange(12))) for _ in range(1500)]
    texts += [piece * 20_000 for piece in ("1 ", "★", "Rating: ", "one ", "9")]
    assert all((found := read(text)) is None or 0.6 <= found <= 5.4 for text in texts)
