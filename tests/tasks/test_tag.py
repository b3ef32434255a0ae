import re
from itertools import pairwise
from random import Random

import msgspec
import pytest
from support.treebanks import sentence, words

from kurabe.core.case import Case, Profile
from kurabe.core.errors import KurabeError
from kurabe.core.request import Request
from kurabe.core.text import as_text
from kurabe.data.tables import open_table
from kurabe.models.base import ModelSettings
from kurabe.models.registry import build_model
from kurabe.reading.tagged import write_tagged
from kurabe.tasks.base import Reply, Style, TaskOptions
from kurabe.tasks.prompt import Renderer
from kurabe.tasks.registry import restore_task
from kurabe.tasks.tag import Tag
from kurabe.tasks.tag.display import UPOS

TASK = Tag()
CASE = sentence("この/DET 本/NOUN の/ADP 表紙/NOUN は/ADP 青い/ADJ 。/PUNCT")
CONSTRAINED = Style(constrained=True)


def task_for(*cases, **options):
    values = {as_text(case.expected): 1 for case in cases}
    profile = Profile(len(cases), ("text",), "upos", values, cases[:1])
    return Tag.from_data(profile, TaskOptions(**options))


def counts(answer, case=CASE):
    found = TASK.score(words(answer), case).counts
    return found["right"], found["system"], found["gold"]


@pytest.mark.parametrize("column", ["upos", "xpos"])
@pytest.mark.parametrize(
    "file", ["ud_japanese_gsd/ja_gsd-ud-test.conllu", "ud_english_ewt/en_ewt-ud-test.conllu"]
)
def test_gold_tags_score_one_on_the_treebanks(shared_data, file, column):
    rows = [row.values for row in open_table(str(shared_data / file))]
    cases = [Case(row["id"], {"text": row["text"]}, row[column]) for row in rows]
    task = task_for(*cases)
    assert (task.tags == UPOS) == (column == "upos")
    for case in map(task.prepare, cases):
        reading = task.read(Reply(task.show_answer(case, Style()), case.fields))
        assert reading.answer == case.expected
        assert reading.formatted
        assert set(task.score(reading.answer, case).counts.values()) == {len(case.expected)}


def test_a_word_needs_its_span_and_its_tag():
    assert counts("この/DET 本/VERB の/ADP 表/NOUN 紙/NOUN は/ADP 青い。/ADJ") == (3, 7, 7)


def test_dropped_altered_and_added_words_do_not_shift_the_rest():
    assert counts("本/NOUN の/ADP 表紙/NOUN は/ADP 青い/ADJ 。/PUNCT") == (6, 6, 7)
    assert counts("この/DET 雑誌/NOUN の/ADP 表紙/NOUN は/ADP 赤い/ADJ 。/PUNCT") == (5, 7, 7)
    assert counts("この/DET 本/NOUN の/ADP の/ADP の/ADP 表紙/NOUN だ/AUX") == (4, 7, 7)


def test_a_word_is_not_credited_at_a_later_place():
    assert counts("こ/X の/ADP") == (0, 2, 7)
    assert counts("あ/X こ/X の/ADP 本/NOUN") == (1, 4, 7)


def test_case_and_width_are_folded():
    assert counts("the/DET ＰＣ/NOUN", sentence("The/DET PC/NOUN", " ")) == (2, 2, 2)


def test_no_answer_still_counts_the_gold_words():
    score = TASK.score(None, CASE)
    assert (score.value, score.counts["gold"], score.counts["system"]) == (0, 7, 0)


def test_counts_are_those_of_plain_span_sets_when_the_text_is_kept():
    rng = Random(0)

    def analysis(text):
        cuts = [0, *sorted(rng.sample(range(1, 12), rng.randint(0, 9))), 12]
        spans = [(a, b, rng.choice("XY")) for a, b in pairwise(cuts)]
        return set(spans), [[text[a:b], tag] for a, b, tag in spans]

    for _ in range(300):
        text = "".join(rng.choices("あい", k=12))
        (gold_spans, gold), (spans, answer) = analysis(text), analysis(text)
        score = TASK.score(answer, Case("1", {"text": text}, gold))
        assert score.counts["right"] == len(gold_spans & spans)
        assert score.value == 2 * len(gold_spans & spans) / (len(gold) + len(answer))


def test_the_aligned_measure_needs_exactly_one_equal_partner():
    gold = sentence("cat/NOUN sat/VERB", " ")
    assert TASK.score(words("cat/NOUN sat/ADJ"), gold).counts["right_aligned"] == 1
    assert TASK.score(words("Cat/NOUN sat/VERB"), gold).counts["right_aligned"] == 1
    assert TASK.score(words("catsat/VERB"), gold).counts["right_aligned"] == 0


def test_f1_comes_first():
    assert [metric.name for metric in TASK.metrics()] == [
        *("f1", "precision", "recall", "f1_aligned", "precision_aligned", "recall_aligned")
    ]


@pytest.mark.parametrize(
    "expected", ["a b_NOUN|c_x", [["a b", "noun"], ["c", "X"]], ["a b_NOUN", "c_X"]]
)
def test_expected_answers_in_each_form(expected):
    case = Case("1", {"sentence": "a b c"}, expected)
    assert TASK.prepare(case).expected == [["a b", "NOUN"], ["c", "X"]]


@pytest.mark.parametrize(
    ("text", "expected", "cause"),
    [
        ("a b", "positive", "must be word_TAG"),
        ("a b", "a|b_X", "must be word_TAG"),
        ("a b", 3, "must be word_TAG"),
        ("a b", [["a", "X", "Y"]], "must be word_TAG"),
        ("a b", "a_X|c_X", "do not spell"),
        ("a" * 5001, "a_X", "Split it"),
    ],
)
def test_bad_expected_answers_are_refused(text, expected, cause):
    with pytest.raises(KurabeError, match=f"a.csv, row 2: .*{cause}"):
        TASK.prepare(Case("1", {"text": text}, expected, place="a.csv, row 2"))


def test_the_tag_set_is_upos_or_the_datas_or_the_users():
    assert task_for(CASE).tags == UPOS
    assert task_for(sentence("au/ADP+DET")).joined == ("ADP+DET",)
    strings = [
        Case("1", {"text": "猫"}, "猫_名詞"),
        Case("2", {"text": "猫だ"}, "猫_名詞|だ_助動詞"),
    ]
    assert task_for(*strings).tags == ("助動詞", "名詞")
    named = task_for(CASE, labels={"NOUN": "a thing", "DET": ""})
    assert "NOUN (a thing), DET" in named.instruction()
    assert restore_task("tag", msgspec.to_builtins(named)) == named
    with pytest.raises(KurabeError, match="'ADP' is not in --labels"):
        named.prepare(CASE)


@pytest.mark.parametrize("language", ["en", "ja"])
@pytest.mark.parametrize("thinking", ["none", "silent", "visible"])
def test_each_styles_example_reads_back_as_well_formed(language, thinking):
    task, style = Tag(language=language), Style(thinking)
    shown = Renderer(task).messages(CASE.fields, {}, style, [CASE])[2].content
    reading = task.read(Reply(shown, CASE.fields, style))
    assert (reading.answer, reading.formatted) == (CASE.expected, True)


@pytest.mark.parametrize("reply", ["この_DET 本_NOUN", "この_連体詞|本_NOUN", "OK: この_DET"])
def test_a_lenient_reading_is_not_well_formed(reply):
    assert TASK.read(Reply(reply, CASE.fields)).formatted is False


def test_the_pattern_allows_every_analysis_of_the_input_and_nothing_else():
    task, fields = Tag(tags=("NN", "NNS", "-LRB-", "PRP$")), {"text": "a|(  猫_."}
    allows = re.compile(task.constraint(fields, CONSTRAINED).pattern).fullmatch
    longest = "|".join(f"{char}_-LRB-" for char in "a|(猫_.")
    assert allows(longest) and allows("a|( 猫_._NNS") and allows(" a|_NN|(_PRP$|猫_._NN")
    assert len(longest.encode()) < task.max_tokens(fields, CONSTRAINED)
    for reply in ("a|(_NN", "a|( 猫_._VB", "a|(猫_._NN", "a|( 猫_x_NN", "a|( 猫_._NN|", "a|( 猫_."):
        assert not allows(reply)
    assert task.constraint(fields, Style("visible", constrained=True)) is None


def test_a_vote_builds_an_answer_that_no_sample_gave():
    samples = ["ab/X c/Y d/Y e/X", "a/Y b/Y c/Y d/Y e/Y", "ab/X c/X d/X e/Y", "ab/X cd/X zzz/X"]
    merged, votes = TASK.merge(list(map(words, samples)), Random(0))
    assert merged == words("ab/X c/Y d/Y e/Y")
    assert votes == pytest.approx((3 + 2 + 2 + 2) / 4)


def test_a_majority_of_equal_answers_always_wins():
    rng = Random(0)

    def analysis():
        size = rng.randint(1, 5)
        return [
            ["".join(rng.choices("ab", k=rng.randint(1, 3))), rng.choice("XY")] for _ in range(size)
        ]

    for _ in range(300):
        leader, others = analysis(), [analysis() for _ in range(3)]
        assert TASK.merge([*others, *[leader] * 4], rng)[0] == leader
        assert TASK.merge(others, rng)[0]


def test_the_baseline_takes_the_longest_known_word():
    pool = [CASE, sentence("表/NOUN の/ADP の/PART 紙/NOUN the/DET the/DET")]
    tag = TASK.baseline(None, pool).answer
    assert tag({"text": "表紙のノート theme the"}) == words(
        "表紙/NOUN の/ADP ノート/NOUN theme/NOUN the/DET"
    )
    assert TASK.baseline(None, []) is None


@pytest.mark.slow
async def test_the_embedded_engine_keeps_to_the_pattern():
    fields = {"text": 'a(b) [c]{d} ^$.*+?|\\ -/"q"_ 猫😀é'}
    request = Request(
        Renderer(TASK).messages(fields, {}, CONSTRAINED, [CASE]),
        pattern=TASK.constraint(fields, CONSTRAINED).pattern,
        max_tokens=TASK.max_tokens(fields, CONSTRAINED),
    )
    model = build_model("hf:HuggingFaceTB/SmolLM2-135M-Instruct", ModelSettings())
    try:
        completion = await model.complete(request)
    finally:
        await model.close()
    answer = TASK.read(Reply(completion.text, fields)).answer
    assert completion.finish == "stop"
    assert write_tagged(answer) == completion.text.strip()
    assert "".join(word for word, _ in answer).replace(" ", "") == fields["text"].replace(" ", "")
