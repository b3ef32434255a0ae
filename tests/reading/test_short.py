import pytest
from support.questions import replies_of

from kurabe.reading.short import find_short_answer
from kurabe.reading.statements import scan


def answer(reply, cut=False, reasoned=False):
    found = find_short_answer(scan(reply, cut=cut), reasoned=reasoned)
    return found and found.answer


@pytest.mark.parametrize("row", replies_of("qa"), ids=lambda row: row["why"])
def test_the_collected_replies(row):
    assert answer(row["reply"]) == row["expect"]


@pytest.mark.parametrize("frame", ["{}", "Answer: {}", "Finish[{}]", "\\boxed{{{}}}"])
@pytest.mark.parametrize(
    "text",
    [
        "Washington, D.C.",
        "J. R. R. Tolkien",
        "Mr. Smith Goes to Washington",
        "Martin Luther King Jr.",
        "Panic! at the Disco",
        "Who's Afraid of Virginia Woolf?",
        "Star Wars: A New Hope",
        '"Weird Al" Yankovic',
        "Mercury (planet)",
        "M*A*S*H",
        "3.14",
        "$5",
        "C++",
        "No",
        "not enough info",
        "ＮＨＫ",
    ],
)
def test_an_answer_is_kept_as_written(frame, text):
    assert answer(frame.format(text)) == text


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("So the answer is Paris.", "Paris"),
        ("The answer is 'aank'.", "aank"),
        ("The answer is Paris. It lies on the Seine.", "Paris"),
        ("The answer is **Paris**, the capital.", "Paris"),
        ("**Answer: Paris**", "Paris"),
        ("**Answer**: Paris", "Paris"),
        ("Answer:\n\nParis\n\nIt lies on the Seine.", "Paris"),
        ("Answer: Paris\r\nExplanation: it is the capital.", "Paris"),
        ("The answer is Paris, because it is the capital.", "Paris"),
        ("The answer is Lyon. Wait, the answer is Paris.", "Paris"),
        ("Answer: The answer is Paris.", "Paris"),
        (
            "Answer: Let's think step by step.\nFrance has a capital.\nSo the answer is Paris.",
            "Paris",
        ),
        ("Answer: Paris\nI hope this answer is helpful.", "Paris"),
        ("Answer: Paris\nQ: And of Spain?\nA: Madrid", "Paris"),
        ("Paris\n\nQuestion: And of Spain?\nAnswer: Madrid", "Paris"),
        ("Paris\nQuestion: And of Spain?\nAnswer: Madrid", "Paris"),
        ("Question: The capital of France?\nAnswer: Paris", "Paris"),
        ("A: Paris", "Paris"),
        ("Paris. It lies on the Seine.", "Paris"),
        ("Paris\n\nIt lies on the Seine.", "Paris"),
        ("The capital of France is **Paris**.", "Paris"),
        ("The capital of France is Paris.", "The capital of France is Paris"),
        ("```\nParis\n```", "Paris"),
        ('{"answer": 1932}', "1932"),
        ('{"answer": "The answer is no"}', "The answer is no"),
        ("$\\boxed{\\text{Paris}}$", "Paris"),
        ("答えは琵琶湖です。", "琵琶湖"),
        ("答えは「吾輩は猫である」です。", "吾輩は猫である"),
        ("答え：吾輩は猫である", "吾輩は猫である"),
        ("琵琶湖です。滋賀県にあります。", "琵琶湖"),
        ("答え：琵琶湖\n\n質問：一番高い山は？\n答え：富士山", "琵琶湖"),
        ("", None),
        ("Answer: yes\n\nExplanation: the answer is based on the text.", "yes"),
        ("Answer:\n- Paris", "Paris"),
        ("Paris<|im_end|>", "Paris"),
        ("The answer is World War I. It ended in 1918.", "World War I"),
        ("Rear Adm. J. Edward Snyder", "Rear Adm. J. Edward Snyder"),
        ("I Don't Know How She Does It", "I Don't Know How She Does It"),
        ("Answer: Paris\nSo the answer is not Lyon.", "Paris"),
        ("...", None),
        ("Answer:", None),
        ("Answer: <short answer>", None),
        ('{"answer": ""}', None),
        ('{"answer": null}', None),
        ("I don't know.", None),
        ("わかりません。", None),
        ("<think>It is Paris", None),
    ],
)
def test_where_the_answer_is(reply, expected):
    assert answer(reply) == expected


def test_unmarked_reasoning_ends_with_its_answer_or_has_none():
    assert answer("France is in Europe.\nParis", reasoned=True) == "Paris"
    assert answer("France is in Europe. It has many cities.", reasoned=True) is None


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Answer: Mount Ken", None),
        ("Mount Ken", None),
        ('{"answer": "Mount Ken', None),
        ("First we find the mountain. Then we", None),
        ("Answer: Mount Kenya\nIt is the", "Mount Kenya"),
        ("The answer is Mount Kenya. It is the highest", "Mount Kenya"),
        ('{"answer": "Mount Kenya"', "Mount Kenya"),
        ("Mount Kenya\n\nIt is the", "Mount Kenya"),
    ],
)
def test_a_reply_that_hit_the_token_limit(reply, expected):
    assert answer(reply, cut=True) == expected
