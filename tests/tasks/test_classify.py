import json

import pytest

from kurabe.core.case import Case, Profile
from kurabe.core.errors import KurabeError
from kurabe.tasks.base import Reply, Style, TaskOptions
from kurabe.tasks.classify import Classify
from kurabe.tasks.prompt import Renderer, TemplateRenderer

TASK = Classify(labels=("negative", "positive"))


def from_values(values, **options):
    profile = Profile(1, ("text",), "label", values, ())
    return Classify.from_data(profile, TaskOptions(**options))


def expected(task, value):
    return task.prepare(Case("1", {"text": "x"}, value, place="f.csv, row 2")).expected


def test_labels_come_from_the_data_in_their_commonest_spelling():
    assert from_values({"Spam": 1, "spam": 5, "ham": 2}).labels == ("ham", "spam")
    assert from_values({"10": 1, "2": 1, "1.0": 1, "007": 1}).labels == ("1", "2", "10", "007")


def test_integer_labels_take_names_in_order_unless_the_names_are_numbers():
    assert [expected(TASK, v) for v in (0, "1", 1.0, " POSITIVE")] == [
        "negative",
        *["positive"] * 3,
    ]
    assert expected(Classify(labels=("1", "2", "3")), 1) == "1"
    for task, value in ((TASK, 2), (TASK, -1), (Classify(labels=("1", "2")), 0)):
        with pytest.raises(KurabeError, match=r"f\.csv, row 2"):
            expected(task, value)


def test_examples_are_shortened_and_show_only_what_the_pool_has():
    plain = Case("1", {"text": "long " * 100}, "positive")
    reasoned = Case("2", {"text": "short"}, "negative", solution="It is dull.")
    messages = Renderer(TASK).messages({"text": "word " * 100}, {}, Style(), [plain, reasoned])
    assert 40 < messages[1].content.count("long") <= 48
    assert json.loads(messages[2].content) == {"label": "positive"}
    assert json.loads(messages[4].content) == {"label": "negative", "reason": "It is dull."}
    assert messages[5].content.count("word") == 100


@pytest.mark.parametrize("language", ["en", "ja"])
def test_each_style_has_its_own_prompt_and_reads_its_own_examples(language):
    task = Classify(labels=("否定", "肯定"), language=language)
    case = Case("1", {"text": "x"}, "肯定", solution="否定の語がない。")
    styles = [Style(), Style("visible"), Style("silent"), Style(bare=True)]
    styles.append(Style("visible", constrained=True))
    assert len({task.reply_format(style) for style in styles}) == len(styles)
    for style in styles:
        reading = task.read(Reply(task.show_answer(case, style), style=style))
        assert (reading.answer, reading.formatted) == ("肯定", True)


def test_prose_is_read_but_does_not_count_as_the_format():
    reading = TASK.read(Reply("It is positive."))
    assert (reading.answer, reading.formatted, reading.confidence) == ("positive", False, None)


def own(source, style=None, examples=()):
    prompt = TemplateRenderer(TASK, "p.txt", source, ["text"], ["title"])
    style = prompt.style(style or Style())
    return prompt.messages({"text": "<b>&"}, {"title": "T"}, style, examples)


def test_a_template_is_the_whole_prompt():
    assert [(m.role, m.content) for m in own("{{ title }}: {{ text }}\n")] == [("user", "T: <b>&")]
    assert own('Give {{"label": 1}} for {text}')[0].content == 'Give {"label": 1} for <b>&'
    assert [m.role for m in own("Be brief.")] == ["system", "user"]


def test_examples_follow_a_template_that_asks_for_no_json():
    example = Case("1", {"text": "fine"}, "positive")
    assert own("One word for {text}", examples=[example])[1].content == "positive"
    assert own("JSON for {text}", examples=[example])[1].content == '{"label": "positive"}'


def test_chain_of_thought_adds_its_request_to_a_template():
    assert "step by step" in own("Sort {text}", Style("visible"))[0].content


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("One\n{{ txet }}", "p.txt, line 2: the cases have no input 'txet'. Did you mean 'text'?"),
        ("{txet}", "Did you mean 'text'?"),
        ("{labels}: {txet}", "Did you mean 'text'?"),
        ("Sort reviews of {title}.", "not the input"),
        ("{{ label }}", "no input 'label'"),
        ("{% if %}", "p.txt, line 1"),
        ("{{ text.__class__.__mro__ }}", "unsafe"),
        (" ", "1 to"),
    ],
)
def test_a_bad_template_is_explained(source, message):
    with pytest.raises(KurabeError) as raised:
        own(source)
    assert message in str(raised.value)
