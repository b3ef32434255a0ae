import json

import pytest
from msgspec.structs import replace
from support.questions import replies_of

from kurabe.reading.labels import LabelReader, LabelReading

POS, NEU, NEG = THREE = ("positive", "neutral", "negative")
TWO = (NEG, POS)
JA = ("ポジティブ", "中立", "ネガティブ")
FEVER = ("SUPPORTS", "REFUTES", "NOT ENOUGH INFO")
STARS = ("1", "2", "3", "4", "5")
INTENTS = ("card_arrival", "card_not_working", "top_up", "top_up_failed", "reverted_card_payment?")
STEAM = ("Recommended", "Not Recommended")
NEWS = ("World", "Sports", "Business", "Sci/Tech")
YES_NO = ("yes", "no")


def label(reply, labels=THREE, **how):
    reading = LabelReader(labels).read(reply, **how)
    return reading and reading.label


@pytest.mark.parametrize("reasoned", [False, True])
@pytest.mark.parametrize("row", replies_of("classify"), ids=lambda row: row["why"])
def test_the_collected_replies(row, reasoned):
    assert label(row["reply"], row["labels"], reasoned=reasoned) == row["expect"]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ('{"sentiment": "negative"}', NEG),
        ('{"result": {"label": "negative", "confidence": 0.4}}', NEG),
        ('[{"label": "neutral"}]', NEU),
        ('{"label": ["neutral"]}', NEU),
        ('{"label": ["neutral", "positive"]}', None),
        ("{label: positive, reason: nothing negative}", POS),
        ("{“label”: “negative”, “reason”: “not positive”}", NEG),
        ('{"reason": "he calls it "positive", sort of", "label": "negative"}', NEG),
        ('{"label": "negative" "confidence": 0.9}', NEG),
        ('{"label": "negative}', NEG),
        ('"label": "negative", "confidence": 0.9, "reason": "no positive side"}', NEG),
        ('{"label": "Very Positive"}', POS),
        ('{"label": "not positive"}', None),
        ('{"label": "mixed", "reason": "The sentiment is positive at first."}', None),
        ('{"label": null, "reason": "positive"}', None),
        ('{"label": "positive or negative"}', None),
        ('{"text": "positive", "label": "negative"}', NEG),
        ('{"positive": 0.2, "neutral": 0.1, "negative": 0.7}', NEG),
        ('{"ラベル": "negative", "理由": "positiveな点がない"}', NEG),
        ('{"label": "ポジティブ"}', POS),
        ('{"label": "positive", "reason": "it shows a </think> tag"}', POS),
        ('{"label": "positive"}\n\nReview: Dull.\n{"label": "negative"}', POS),
        ('{"label": "positive"}\nWait, that is sarcasm.\n{"label": "negative"}', NEG),
        ('Review: A positive waste of time.\n{"label": "negative"}', NEG),
        ("I cannot tell.\n\nReview: Lovely.\nLabel: positive", None),
        ("Positive.", POS),
        ("**Negative**", NEG),
        ("neg", NEG),
        ("Negative. The one positive is the music.", NEG),
        ("Negative, although the start is positive.", NEG),
        ("negative\n\nThe reviewer is positive about nothing.", NEG),
        ("Positive or negative?", None),
        ("positive/negative", None),
        ("positive\nneutral\nnegative", None),
        ("Label: positive | neutral | negative", None),
        ("The labels are positive, neutral and negative.", None),
        ("Out of positive, neutral and negative, I choose neutral.", NEU),
        ("The sentiment of this review is positive. The reviewer says nothing negative.", POS),
        ("The sentiment is negative. Words such as 'great' are positive, but sarcastic.", NEG),
        ("The reviewer expresses a negative opinion of the film.", NEG),
        ("This is a positive review, with a few negative remarks.", POS),
        ("The acting is positive, but the plot is negative. Overall, it is negative.", NEG),
        ("The acting is positive. The plot is negative.", None),
        ("The review has both positive and negative aspects.", None),
        ("The review is neither positive nor negative, so it is neutral.", NEU),
        ("The review is neither positive nor negative.", None),
        ("The review is more negative than positive.", NEG),
        ("It is negative rather than positive.", NEG),
        ("Although the opening is positive, the review is negative.", NEG),
        ("Despite some positive words, I would classify this as negative.", NEG),
        ("I would not call this positive.", None),
        ("I wouldn't say it's negative, more neutral.", NEU),
        ("There is no doubt that it is positive.", POS),
        ("It is not only positive, it is glowing.", POS),
        ("Is it positive? No. It is negative.", NEG),
        ("I am not sure whether it is positive.", None),
        ("It could be positive, or it could be negative.", None),
        ("The review is mixed, with some positive remarks.", None),
        ("I'm sorry, I can't classify this as positive without more context.", None),
        ("Sentiment: **Negative**\nReason: one positive line", NEG),
        ("**Sentiment:**\nNegative", NEG),
        ("Label: not positive", None),
        ("<answer>neutral</answer>", NEU),
        ("\\boxed{\\text{negative}}", NEG),
        ("Sentiment: negative\nPositive words: none", NEG),
        ("Positive: the cast.\nNegative: the plot.\nVerdict: neutral", NEU),
        ("Positive: the cast.\nNegative: the plot.", None),
        ("Sentiment: positive\n\nText: Awful.\nSentiment: negative", POS),
        ("A non-negative review.", None),
        ("She does not like it and gives a negative review.", "negative"),
        ("The review could not be more positive.", "positive"),
        ("If I had to choose I'd say neutral.", "neutral"),
        ("Label: Mixed\nThe acting is positive.", None),
        ("He positively hated it.", None),
    ],
)
@pytest.mark.parametrize("reasoned", [False, True])
def test_what_a_careful_person_would_read(reply, expected, reasoned):
    assert label(reply, reasoned=reasoned) == expected


@pytest.mark.parametrize(
    ("labels", "reply", "expected"),
    [
        (TWO, "This review is not positive.", NEG),
        (TWO, "It has no negative words.", None),
        (TWO, "The review is neutral.", None),
        (TWO, "The review is neutral, not positive.", None),
        (TWO, "It is not positive and it is not negative.", None),
        (TWO, '{"label": "neutral", "reason": "not positive"}', None),
        (TWO, "1", None),
        (("pos", "neg"), "The sentiment is negative.", "neg"),
        (("0", "1"), '{"label": 1, "confidence": 0}', "1"),
        (("0", "1"), '{"label": 0.0}', "0"),
        (("0", "1"), '{"confidence": 1}', None),
        (("0", "1"), "Label: 0\nConfidence: 1", "0"),
        (("0", "1"), "Confidence: 0.9", None),
        (("-1", "0", "1"), "Label: -1", "-1"),
        (("-1", "0", "1"), "The label is 1.", "1"),
        (("007", "7"), "007", "007"),
        (STARS, "I would give it 4 stars, as 2 things broke.", "4"),
        (STARS, "Rating: 4/5", "4"),
        (STARS, "4 out of 5", "4"),
        (STARS, "Rating: 4.5", None),
        (STARS, "Rating: 10", None),
        (STARS, "3 or 4", None),
        (STARS, "1. It is slow.\n2. It is dull.\nLabel: 3", "3"),
        (STARS, "1. It is slow.\n2. It is dull.", None),
        (INTENTS, "Card arrival", "card_arrival"),
        (INTENTS, "The intent is top-up failed.", "top_up_failed"),
        (INTENTS, "The intent is `card_not_working`.", "card_not_working"),
        (INTENTS, '{"label": "reverted_card_payment"}', "reverted_card_payment?"),
        (INTENTS, '{"label": "top_up_limits"}', None),
        (INTENTS, '{"label": "card"}', None),
        (INTENTS, "top\\_up\\_failed", "top_up_failed"),
        (("C", "C++", "C#"), "The language is C++.", "C++"),
        (("C", "C++", "C#"), "Label: c#", "C#"),
        (("A+", "A", "A-"), "Label: A-", "A-"),
        (("A", "B", "C"), "This is a clear case of class B.", "B"),
        (("A", "B", "C"), "A cat is not a label.", None),
        (("A", "B", "C"), "The answer is a tricky one.", None),
        (("A", "B", "C"), "(b)", "B"),
        (("us", "US"), "US", "US"),
        (("(A)", "(B)"), "So the answer is (B).", "(B)"),
        (("👍", "👎"), "I say 👎", "👎"),
        (YES_NO, "No, there is no sign of it.", "no"),
        (YES_NO, "Yes, there is no doubt.", "yes"),
        (YES_NO, "Yes it is plausible.", "yes"),
        (YES_NO, "There is no way to know.", None),
        (YES_NO, "No idea.", None),
        (YES_NO, "He has no ball. So the answer is yes.", "yes"),
        (YES_NO, '{"label": false}', "no"),
        (YES_NO, "はい", "yes"),
        (("True", "False"), '{"label": true}', "True"),
        (
            ("True", "False"),
            "not False is True, and True and False is False. So it is False.",
            "False",
        ),
        (("True", "False"), "The statement is not true.", "False"),
        (("はい", "いいえ"), "いいえ、違います。", "いいえ"),
        (FEVER, "The evidence refutes the claim.", "REFUTES"),
        (FEVER, "The claim is supported by the second sentence.", "SUPPORTS"),
        (FEVER, "The evidence does not support the claim.", None),
        (FEVER, "Nothing supports or refutes it, so NOT ENOUGH INFO.", "NOT ENOUGH INFO"),
        (FEVER, "There is not enough information to verify the claim.", "NOT ENOUGH INFO"),
        (FEVER, "There is not enough information to support the claim.", "NOT ENOUGH INFO"),
        (FEVER, '{"label": "NOT_ENOUGH_INFO"}', "NOT ENOUGH INFO"),
        (FEVER, "NEI", "NOT ENOUGH INFO"),
        (STEAM, "The game is not recommended.", "Not Recommended"),
        (STEAM, "The game is not really recommended.", "Not Recommended"),
        (STEAM, "The game isn't recommended.", "Not Recommended"),
        (STEAM, "Highly recommended!", "Recommended"),
        (NEWS, "This article belongs to Sci/Tech.", "Sci/Tech"),
        (NEWS, "The category is Sports, as it covers the World Cup.", "Sports"),
        (NEWS, "Sport", "Sports"),
        (("toxic", "non-toxic"), "It is non toxic.", "non-toxic"),
        (("billing", "other"), "On the other hand, this is about billing.", "billing"),
        (("négatif", "positif"), "Label: NÉGATIF", "négatif"),
        (JA, "このレビューはネガティブです。ポジティブな表現はありません。", "ネガティブ"),
        (JA, "ポジティブな面もありますが、全体としてはネガティブです。", "ネガティブ"),
        (JA, "ポジティブとは言えません。", None),
        (JA, "ポジティブでもネガティブでもないので、中立と判断します。", "中立"),
        (JA, "ポジティブかネガティブか判断できません。", None),
        (JA, "【判定】中立\n【理由】ポジティブな語がない", "中立"),
        (JA, '{"判定": "ネガ", "確信度": "80%"}', "ネガティブ"),
        (JA, "positive", "ポジティブ"),
        (JA, "判定：中立\n\nレビュー：最高\n判定：ポジティブ", "中立"),
        (("バック", "バッグ"), "ﾊﾞｯｸﾞ", "バッグ"),
        (("適切", "不適切"), "この発言は適切ではありません。", "不適切"),
        (("toxic", "non-toxic"), "Nontoxic.", "non-toxic"),
        (STEAM, '{"label": "not"}', None),
        (STEAM, "NotRecommended", "Not Recommended"),
        (STARS, "I'd rate it 4 out of 5.", "4"),
        (THREE, "Negative<|im_end|>\n<|im_start|>user\npositive", NEG),
    ],
)
def test_labels_of_every_shape(labels, reply, expected):
    assert label(reply, labels) == expected


def test_the_last_answer_counts_only_after_reasoning():
    reply = '{"label": "positive"}\nThe plot drags, though.\n{"label": "negative"}'
    assert label(reply) == POS
    assert label(reply, reasoned=True) == NEG


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ('Step 1: it sounds positive.\nSentence: "so bad"\nIt is not.\n{"label": "negative"}', NEG),
        ("The first line's sentiment is positive. The rest is negative. Label: negative", NEG),
        ('{"label": "positive"}\nOn reflection it is sarcasm.\nFinal answer: negative', NEG),
        ('It is dull.\n{"label": "negative"}\n\nReview: Fun.\nIt is fun.\n{"label": "pos"}', NEG),
        ("Step 1. Positive words: great.\nStep 2. Negative words: none.\n\n**Positive**", POS),
        ("The tone is positive at first. However, the overall sentiment is negative.", NEG),
    ],
)
def test_an_answer_after_reasoning(reply, expected):
    assert label(reply, reasoned=True) == expected


@pytest.mark.parametrize(
    ("labels", "reply", "reasoned", "expected"),
    [
        (THREE, '{"label": "neg', False, None),
        (THREE, '{"label": "negativ', False, None),
        (THREE, '{"label": "negative', False, NEG),
        (THREE, '{"label": "negative", "confid', False, NEG),
        (THREE, "Label: pos", False, None),
        (THREE, "Label: positive", False, POS),
        (THREE, "The review uses positive words, but", False, None),
        (THREE, "The sentiment is positive. The reviewer enjoyed the", False, POS),
        (THREE, "The sentiment is positive in the first half but", False, None),
        (THREE, "The sentiment is positive. But then the reviewer", True, None),
        (THREE, "So far, it is positive. Next we look at the", True, None),
        (THREE, 'Therefore, the review is negative.\n{"lab', True, NEG),
        (THREE, 'It is dull.\n{"label": "negative", "reason": "th', True, NEG),
        (THREE, "<think>Label: positive", True, None),
        (INTENTS, '{"label": "top_up', False, None),
        (INTENTS, "Label: top_up", False, None),
        (INTENTS, "Label: top_up_fa", False, None),
        (INTENTS, '{"label": "top_up", "c', False, "top_up"),
        (("1", "2", "12"), '{"label": 1', False, None),
    ],
)
def test_a_reply_that_hit_the_token_limit(labels, reply, reasoned, expected):
    assert label(reply, labels, cut=True, reasoned=reasoned) == expected


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("0.85", 0.85),
        ('"85%"', 0.85),
        ('"0.85"', 0.85),
        ('"８５％"', 0.85),
        ("1.7", 1.0),
        ("-2", 0.0),
        ("0", 0.0),
        ("null", None),
        ("true", None),
        ('"high"', None),
        ("NaN", None),
        ("Infinity", None),
        ("1e999", None),
        ("[0.5]", None),
        ("9" * 400, 1.0),
    ],
)
def test_confidence(written, expected):
    reading = LabelReader(THREE).read(f'{{"label": "neutral", "confidence": {written}}}')
    assert (reading.label, reading.confidence) == (NEU, expected)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ('{"label": "neutral"}', LabelReading(NEU, None, "", "json")),
        (
            '{"label":"neutral","reason":"flat","confidence":1}',
            LabelReading(NEU, 1, "flat", "json"),
        ),
        ('<think>Hm.</think> {"label": "neutral"}', LabelReading(NEU, None, "", "json")),
        ('Sure: {"label": "neutral"}', LabelReading(NEU, None, "", "prose")),
        ("{'label': 'neutral'}", LabelReading(NEU, None, "", "prose")),
        ('{"label": "neu"}', LabelReading(NEU, None, "", "prose")),
        (" Neutral.\n", LabelReading(NEU, None, "", "bare")),
        ("Label: neutral", LabelReading(NEU, None, "", "prose")),
        ("Label: neutral\nConfidence: 70%\nReason: flat", LabelReading(NEU, 0.7, "flat", "prose")),
        (
            '{"判定": "neutral", "確信度": 0.5, "理由": "平板"}',
            LabelReading(NEU, 0.5, "平板", "prose"),
        ),
    ],
)
def test_the_whole_reading(reply, expected):
    assert replace(LabelReader(THREE).read(reply), rule="", span=None) == expected


def test_reasoning_may_precede_the_json_only_when_asked_for():
    read = LabelReader(THREE).read
    reply = 'It is flat.\n{"label": "neutral"}'
    assert read(reply, reasoned=True) == LabelReading(
        NEU, None, "It is flat.", "json", "JSON field", (23, 30)
    )
    assert read(reply).form == "prose"
    assert read(reply + " Done.", reasoned=True).form == "prose"


def test_each_of_hundreds_of_overlapping_labels_is_read_as_itself():
    labels = [f"topic_{n}" for n in range(300)] + [f"topic_{n}_refund" for n in range(100)]
    reader = LabelReader(labels)
    for each in labels:
        for reply in (json.dumps({"label": each}), each.upper(), f"The label is {each}."):
            assert reader.read(reply).label == each
