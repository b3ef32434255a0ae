from random import Random

from support.treebanks import words

from kurabe.core.case import Case
from kurabe.core.record import Record
from kurabe.core.run import ArmInfo, RunInfo
from kurabe.tasks.tag import Tag
from kurabe.tasks.tag.alignment import place_in_gold
from kurabe.tasks.tag.display import ArmTagging, segments_of

GOLD = words("猫/NOUN が/ADP 庭先/NOUN で/ADP 寝る/VERB 。/PUNCT")


def analyse(answer, status="answered", cause=""):
    info = RunInfo(
        id="r",
        created="",
        task="tag",
        task_settings={"tags": Tag().tags},
        arms=[ArmInfo("m", "zero")],
        data=[],
        data_hash="",
        cases=1,
    )
    answer = answer and words(answer)
    record = Record("1", "", 0, 0, status, answer=answer, expected=GOLD, cause=cause)
    return ArmTagging(**Tag.display.sections(info, iter([record]))["tagging"]["arms"][0])


def aligned(gold, answer, cause=""):
    record = Record("1", "", 0, 0, "answered", answer=answer, expected=gold, cause=cause)
    return list(segments_of(record))


def fates(*arguments):
    return {fate: count for fate, count in analyse(*arguments).fates.items() if count}


def test_each_gold_word_has_one_category():
    answer = "犬/NOUN が/AUX 庭/NOUN 先で/ADP 寝る/VERB"
    assert fates(answer) == {"altered": 2, "wrong_tag": 1, "segmentation": 2, "right": 1}
    assert analyse(answer).invented == 1


def test_only_what_a_cut_reply_did_not_reach_is_cut_off():
    found = fates("犬/NOUN が/ADP 庭/NOUN", "answered", "the reply reached its token limit")
    assert found == {"altered": 1, "right": 1, "cut_off": 4}


def test_records_without_an_answer():
    assert fates(None, "truncated") == {"cut_off": 6}
    assert fates(None, "unreadable") == {"unanswered": 6}
    assert analyse(None, "error").words == 0


def test_the_confusion_matrix_counts_rightly_split_words():
    arm = analyse("猫/NOUN が/AUX 庭先/名詞 で寝る。/VERB")
    assert arm.tags == ["ADP", "AUX", "NOUN"]
    assert arm.confusion == [[0, 1, 0, 0], [0, 0, 0, 0], [0, 0, 1, 1]]


def test_words_side_by_side():
    segments = aligned(GOLD[:4], words("犬/X が/ADP あ/X 庭/NOUN 先/NOUN で/ADP よ/X"))
    assert [(s.category, len(s.gold), len(s.predicted)) for s in segments] == [
        ("altered", 1, 1),
        ("right", 1, 1),
        ("altered", 0, 1),
        ("segmentation", 1, 2),
        ("right", 1, 1),
        ("altered", 0, 1),
    ]


def test_segments_hold_every_word_once_and_agree_with_the_score():
    rng = Random(0)

    def analysis():
        forms = ["".join(rng.choices("abc", k=rng.randint(1, 3))) for _ in range(rng.randint(1, 8))]
        return [[form, rng.choice("XY")] for form in forms]

    for _ in range(1000):
        gold, answer = analysis(), analysis()
        segments = aligned(gold, answer, rng.choice(["", "cut"]))
        assert [word for s in segments for word in s.gold] == gold
        assert [word for s in segments for word in s.predicted] == answer
        assert sum(s.invented for s in segments) == place_in_gold(answer, gold).count(None)
        right = Tag().score(answer, Case("1", {}, gold)).counts["right"]
        assert sum(s.category == "right" for s in segments) == right
