"""`--subject`: examples from the case's own subject, and the mean over subjects."""

import pytest

import kurabe

SUBJECTS = ("law", "biology", "logic")


def rows(count, kind="question", subjects=SUBJECTS):
    return [
        {"text": f"{subject} {kind} {n}", "label": "yes" if n % 2 else "no", "field": subject}
        for n in range(count)
        for subject in subjects
    ]


shown = {}


def recorder(messages):
    *examples, asked = (m["content"] for m in messages if m["role"] == "user")
    shown[asked] = examples
    return "yes"


def run(train, strategy="few(3, pick=subject)", **options):
    shown.clear()
    options = {"subject": "field", "train": train, "strategies": [strategy]} | options
    return kurabe.run(rows(4), models=[recorder], **options)


def topics(texts):
    return {subject for subject in SUBJECTS for text in texts if subject in text}


@pytest.mark.parametrize("strategy", ["few(3, pick=subject)", "cot(shots=3, pick=subject)"])
def test_a_subject_with_just_enough_examples_keeps_their_order(strategy):
    run(rows(3, "example"), strategy)
    assert len(shown) == 12
    for asked, examples in shown.items():
        (subject,) = topics([asked])
        assert len(examples) == 3
        assert all(f"{subject} example {n}" in text for n, text in enumerate(examples))


def test_a_larger_subject_gives_all_its_cases_one_draw():
    run(rows(9, "example"))
    assert all(topics(examples) == topics([asked]) for asked, examples in shown.items())
    assert sorted(map(len, {tuple(examples) for examples in shown.values()})) == [3, 3, 3]


def test_a_case_is_not_its_own_example():
    run(rows(3))
    assert all(asked not in examples for asked, examples in shown.items())
    assert sorted(map(len, shown.values())) == [2] * 9 + [3] * 3


@pytest.mark.parametrize(
    ("train", "options", "message"),
    [
        (rows(3, "example")[:-1], {}, "needs 3 examples of each subject.* 2 of 'logic'"),
        (rows(3, "example", SUBJECTS[:2]), {}, "none of 'logic'"),
        (rows(3, "example"), {"subject": None}, "--subject COL"),
        ([{"text": r["text"], "label": r["label"]} for r in rows(3, "e")], {}, "--train file too"),
    ],
)
def test_too_few_examples_are_refused_before_any_call(train, options, message):
    with pytest.raises(kurabe.KurabeError, match=message):
        run(train, **options)
    assert not shown


def test_a_saved_arm_shows_the_same_examples_and_needs_the_column(tmp_path):
    run(rows(9, "example")).save(arm := tmp_path / "arm.json")
    measured = dict(shown)
    shown.clear()
    kurabe.predict([{"text": r["text"], "field": r["field"]} for r in rows(4)], using=arm)
    assert shown == measured
    shown.clear()
    with pytest.raises(kurabe.KurabeError, match="no column 'field'"):
        kurabe.predict([{"text": "law question 0"}], using=arm)
    with pytest.raises(kurabe.KurabeError, match="none of 'art'"):
        kurabe.predict([{"text": "a", "field": "law"}, {"text": "b", "field": "art"}], using=arm)
    assert not shown
    with kurabe.Predictor(arm) as predict:
        predict(text="logic question 1", field="Logic")
    assert shown.items() < measured.items()
    assert len(shown) == 1


def test_the_cases_of_a_subject_share_their_prefix():
    prefixes = set()

    class Watching(kurabe.Model):
        name = "watching"

        async def complete(self, request):
            prefixes.add(request.messages[: request.shared])
            assert request.shared == len(request.messages) - 1
            return kurabe.Completion("yes")

    options = {"train": rows(9, "example"), "strategies": ["few(3, pick=subject)"]}
    result = kurabe.run(rows(4), models=[Watching()], subject="field", **options)
    assert result.summary.arms[0].counts["answered"] == 12
    assert len(prefixes) == 3
    assert "3 subjects" in " ".join(result.summary.notes)
