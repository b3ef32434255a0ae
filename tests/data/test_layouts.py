"""Files as they are published, read with no flags."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.cli import kurabe, read_jsonl, write_jsonl

from kurabe.core.errors import KurabeError
from kurabe.data import hub
from kurabe.data.cases import open_cases
from kurabe.data.source import Source
from kurabe.tasks.options import options_of

FILES = Path(__file__).parents[1] / "cases" / "files"
MODEL = """
import json
def f(messages):
    with open("seen.jsonl", "a") as seen:
        print(json.dumps(messages), file=seen)
    return "Answer: B"
"""


@pytest.fixture(autouse=True)
def files(here):
    shutil.copytree(FILES, ".", dirs_exist_ok=True)


def write(name, text):
    Path(name).write_text(text, encoding="utf-8")
    return name


def cases(path, **settings):
    return list(open_cases([Source(path, **settings)]))


def refusal(path, **settings):
    with pytest.raises(KurabeError) as caught:
        cases(path, **settings)
    return str(caught.value)


def run(path, *flags):
    """The task's name, the rows, and the messages that the model got."""
    write("model.py", MODEL)
    model = ("-m", "python:model.py:f", "-s", "zero")
    ran = kurabe("run", path, *model, "--json", "--out", "rows.jsonl", *flags)
    assert ran.code == 0, ran.err
    return json.loads(ran.out)["task"], read_jsonl("rows.jsonl"), read_jsonl("seen.jsonl")


def score(gold, pred, *flags):
    ran = kurabe("score", gold, "--pred", pred, "--out", "rows.jsonl", *flags)
    assert ran.code in (0, 3), ran.err
    return read_jsonl("rows.jsonl")


def column(rows, name):
    return [row[name] for row in rows]


@pytest.mark.parametrize(
    "command",
    [
        "keyed_gold.jsonl keyed_pred.jsonl",
        "batch_gold.jsonl batch_output.jsonl",
        "rounded_gold.jsonl rounded_pred.jsonl --tolerance 1e-6",
        "gold_with_unit.jsonl gold_with_unit_pred.jsonl",
        "two_right_options.jsonl two_right_pred.jsonl",
    ],
)
def test_right_replies_score_in_full(command):
    assert set(column(score(*command.split()), "score")) == {1}


@pytest.mark.parametrize(
    ("name", "task", "expected", "shown"),
    [
        ("exam_no_header.csv", "choice", "BCAD", "gas?\nA. wax\nB. salt\nC. neon\nD. oak"),
        ("numbered_choices_ja.jsonl", "choice", "BEA", "D. 鋏\nE. 消しゴム"),
        ("body_and_question.jsonl", "number", ["7", "36"], "melons.\nQuestion: How many"),
        ("nested_squad.json", "qa", ["1810", "barley"], "barley.\nQuestion: What did it grind?"),
        ("chat_input.jsonl", "number", ["42", "17", "26"], "What is 9 plus 8?"),
        ("chat_messages.jsonl", "number", ["42", "17", "26"], "What is 9 plus 8?"),
        ("multi.tsv", "classify", "pnpn", "a\tb\nc\td"),
        ("rowname.tsv", "classify", "pnn", "Text: b <<n>>"),
        ("sjis-few.csv", "classify", "良悪良悪良悪", "<<悪>>"),
        ("euc-few.csv", "classify", ["肯定", "否定"] * 3, "<<否定>>"),
        ("cp1252d.csv", "classify", "pnpnpnpn", "Größe"),
        ("pm1b.csv", "classify", ["-1", "1", "1"] * 3, "item 0 2"),
        ("commafloat.csv", "classify", "010101", "item 0 1"),
    ],
)
def test_a_file_is_read_as_published(name, task, expected, shown):
    found, rows, seen = run(name)
    assert (found, sorted(column(rows, "expected"))) == (task, sorted(expected))
    assert any(shown in messages[-1]["content"] for messages in seen)


def test_an_option_that_names_a_column_does_not_make_its_row_a_header():
    write("exam.csv", "What is aimed at?,goal,net,post,bar,A\nWhat is a gas?,wax,neon,oak,tin,B\n")
    assert [case.fields["choices"][0] for case in cases("exam.csv")] == ["goal", "wax"]
    assert cases("exam.csv", input=("1",), expected="6")[0].fields == {"text": "What is aimed at?"}


def test_squad_2_and_mrqa():
    asked = [
        {"id": "a", "question": "When?", "answers": [{"text": "1810"}, {"text": "in 1810"}]},
        {"id": "b", "question": "Who?", "answers": [], "is_impossible": True},
    ]
    paragraph = {"context": "Built in 1810.", "qas": asked}
    write("v2.json", json.dumps({"version": "2", "data": [{"paragraphs": [paragraph]}]}))
    write_jsonl("mrqa.jsonl", [{"header": {"split": "dev"}}, paragraph])
    for name in ("v2.json", "mrqa.jsonl"):
        rows = score(name, write("replies.txt", "in 1810\nnoanswer\n"))
        assert [(row["id"], row["score"]) for row in rows] == [("a", 1), ("b", 1)]


QUESTION = {"role": "user", "content": "6 times 7?"}
ANSWER = {"role": "assistant", "content": "42"}


@pytest.mark.parametrize(
    "row",
    [
        {"messages": [QUESTION, ANSWER]},
        {"messages": [QUESTION, ANSWER], "answer": 42},
        {"messages": json.dumps([QUESTION, ANSWER])},
        {"messages": [QUESTION, {**ANSWER, "content": [{"type": "text", "text": "42"}]}]},
        {
            "conversations": [
                {"from": "human", "value": "6 times 7?"},
                {"from": "gpt", "value": "42"},
            ]
        },
        {"prompt": [QUESTION], "completion": [ANSWER]},
        {"input": [QUESTION], "ideal": "42"},
    ],
)
def test_a_chat_never_shows_its_answer(row):
    (case,) = cases(str(write_jsonl("chat.jsonl", [row])))
    assert (case.fields, str(case.expected)) == ({"messages": [QUESTION]}, "42")
    assert "42" not in str(case.extra)


def test_a_labelled_conversation_keeps_its_last_turn():
    write_jsonl("chat.jsonl", [{"messages": [QUESTION, ANSWER], "label": "safe"}])
    assert cases("chat.jsonl")[0].fields == {"messages": [QUESTION, ANSWER]}


def test_a_chat_with_no_last_answer_is_refused_by_its_line():
    write_jsonl("chat.jsonl", [{"messages": [QUESTION, ANSWER]}, {"messages": [QUESTION]}])
    assert "chat.jsonl, line 2: the expected answer" in refusal("chat.jsonl")


@pytest.mark.parametrize("gold", [["a", "c"], "A,C", "AC", [0, 2], "0,2", ["tin", "zinc"]])
def test_every_right_option_must_be_named(gold):
    replies = ["Answer: C and A", "A. tin\nC. zinc", "tin, zinc", "Answer: A", "A, B, C", "A or C"]
    options = ["tin", "oak", "zinc", "wax"]
    rows = [{"question": f"Metals {n}?", "choices": options, "answer": gold} for n in range(6)]
    write_jsonl("gold.jsonl", rows)
    write_jsonl("pred.jsonl", [{"output": reply} for reply in replies])
    assert column(score("gold.jsonl", "pred.jsonl"), "score") == [1, 1, 1, 0, 0, 0]


def test_the_prompt_says_that_several_options_may_be_right():
    system = run("two_right_options.jsonl")[2][0][0]["content"]
    assert "One or more" in system and "all the right options" in system


def test_an_options_text_may_look_like_a_list():
    row = {"question": "Which?", "choices": ["1,000", "2,000", "3,000"], "answer": "2,000"}
    assert column(run(write_jsonl("gold.jsonl", [row]))[1], "expected") == ["B"]


def test_options_in_endings():
    rows = [
        {"ctx_a": "He", "ctx": f"He lifts cup {n} and", "endings": ["flies.", "sips."], "label": n}
        for n in (0, 1)
    ]
    task, rows, seen = run(write_jsonl("swag.jsonl", rows))
    assert (task, column(rows, "expected")) == ("choice", ["A", "B"])
    assert seen[0][-1]["content"].endswith("and\nA. flies.\nB. sips.")


@pytest.mark.parametrize(
    "fields",
    [
        {"question": "Claim (A): x. Reason (R): y.\n(A) Both hold\n(B) (A) is false\n(C) Neither"},
        {"question": "Is (A) or (B) so?\nA. Both hold\nB. (A) is false\nC. Neither"},
        {"question": "Pick.\nA. Both hold\nB. (A) is false\nC. Neither"},
        {"question": "Is (A) or (B) so?", "A": "Both hold", "B": "(A) is false", "C": "Neither"},
        {"question": "Is (A) or (B) so?", "choices": ["Both hold", "(A) is false", "Neither"]},
    ],
)
def test_a_question_that_itself_holds_a_letter(fields):
    assert options_of(fields) == {"A": "Both hold", "B": "(A) is false", "C": "Neither"}


def test_batch_output_of_each_service_with_failed_and_cut_requests():
    said = [{"type": "output_text", "text": "Answer: 17"}]
    cut = {"message": {"content": "Answer: 2"}, "finish_reason": "length"}
    rows = [
        {"custom_id": "q2", "response": {"body": {"choices": [cut]}}},
        {
            "custom_id": "q1",
            "response": {"body": {"output": [{"type": "message", "content": said}]}},
        },
        {"custom_id": "q0", "response": None, "error": {"code": "batch_expired"}},
    ]
    read = score("batch_gold.jsonl", write_jsonl("out.jsonl", rows))
    assert column(read, "status") == ["error", "answered", "truncated"]
    message = {"content": [{"type": "thinking"}, {"type": "text", "text": "Answer: 42"}]}
    rows = [{"custom_id": f"q{n}", "result": {"type": "x", "message": message}} for n in (2, 0, 1)]
    assert column(score("batch_gold.jsonl", write_jsonl("out.jsonl", rows)), "score") == [1, 0, 0]


def test_batch_output_is_never_joined_by_position():
    ran = kurabe("score", "keyed_gold.jsonl", "--pred", "batch_output.jsonl")
    assert ran.code == 2 and "--id" in ran.err


@pytest.mark.parametrize(
    "text",
    [
        '"text" "label"\n"1" "say \\"hi\\", Al" "p"\n"2" "C:\\dir" "n"\n',
        '"text" "label"\n"say \\"hi\\", Al" "p"\n"C:\\dir" "n"\n',
        '"text"\t"label"\n"Al"\t"say \\"hi\\", Al"\t"p"\n"Bo"\t"C:\\dir"\t"n"\n',
        'text\tlabel\n1\tsay "hi", Al\tp\n2\tC:\\dir\tn\n',
        '"","text","label"\n"1","say ""hi"", Al","p"\n"2","C:\\dir","n"\n',
    ],
)
def test_tables_written_by_r(text):
    found = [(case.fields["text"], case.expected) for case in cases(write("table.txt", text))]
    assert found == [('say "hi", Al', "p"), ("C:\\dir", "n")]


def test_a_failed_formula_is_no_label():
    write("sheet.csv", "text,label\ngood,p\nbad,#N/A\n")
    assert "sheet.csv, line 3: the expected answer is the spreadsheet error" in refusal("sheet.csv")
    assert cases("sheet.csv", label_map={"#N/A": "#N/A"})[1].expected == "#N/A"


@pytest.mark.parametrize("foot", ["Total,,12", ",合計,12", "Total,2,\nAverage,,6.0"])
def test_totals_at_the_foot_are_left_out_aloud(foot):
    write("sheet.csv", f"id,question,answer\na,Total,5\nTotal,3+4?,7\n{foot}\n")
    found = open_cases([Source("sheet.csv")])
    assert [case.expected for case in found] == ["5", "7"]
    assert "sheet.csv, line 4 was left out, as a row of totals." in found.warnings


@pytest.mark.parametrize("key", ["id", "question_id"])
def test_whole_numbers_are_the_same_id_however_they_were_saved(key):
    write("gold.csv", f"{key},question,answer\n1.0,2+2?,4\n2.0,3+3?,6\n")
    write_jsonl("pred.jsonl", [{key: 2, "output": "6"}, {key: 1, "output": "4"}])
    assert column(score("gold.csv", "pred.jsonl"), "score") == [1, 1]


def test_ids_that_differ_only_as_numbers_do_stay_apart():
    write("gold.csv", "id,question,answer\n1,2+2?,4\n1.0,3+3?,6\n")
    write("pred.csv", "id,output\n1.0,6\n1,4\n")
    assert column(score("gold.csv", "pred.csv"), "score") == [1, 1]


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("id,eng,deu\n1,Hi there,Guten Tag allerseits\n", "--input COLUMN"),
        ("src,ideal\nHi there,Guten Tag allerseits\n", "--input src"),
        ("stem,o1,o2,label\nWhy?,because it is so,for no reason at all,1\n", "--input stem"),
        ("question,answerA,answerB,key\nWhy?,so,no,1\n", "--expected COLUMN"),
        ("What is it?,cat,dog,cow,2\nWho is it?,Al,Bo,Cy,1\n", "--input N --expected N"),
    ],
)
def test_no_hint_proposes_the_gold_as_input_or_an_option_as_the_gold(text, hint):
    assert f"`{hint}`" in refusal(write("odd.csv", text))


def test_an_answer_under_an_unrelated_name_is_pointed_out():
    rows = [{"question": f"Capital {n}?", "city": n, "must_include": [n]} for n in ("Oslo", "Rome")]
    (warning,) = open_cases([Source(str(write_jsonl("set.jsonl", rows)))]).warnings
    assert "shown 'city'" in warning and "`--input question`" in warning


def write_split(path, labels, feature=None):
    table = pa.table({"text": [f"{path} {n}" for n in range(len(labels))], "label": labels})
    info = {"info": {"features": {"label": feature or {}}}}
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps(info)}), path)


NAMES = {"_type": "ClassLabel", "names": ["joy", "fear", "anger"]}


@pytest.mark.parametrize(
    ("hidden", "feature"), [([-1, -1], NAMES), ([-1, -1], None), (["", ""], None)]
)
def test_a_test_split_whose_labels_are_hidden(hidden, feature):
    write_split("set/test.parquet", hidden, feature)
    write_split("set/validation.parquet", [0, 1, 2], feature)
    found = open_cases([Source("hf:./set")])
    assert len(found) == 3
    assert "hf:./set:test has its labels hidden, so hf:./set:validation was read." in found.warnings
    assert "hf:./set:validation has them" in refusal("hf:./set:test")
    assert len(open_cases([Source("hf:./set")], labelled=False)) == 2


@pytest.mark.parametrize("feature", [{"_type": "Sequence", "feature": NAMES}, [NAMES]])
def test_lists_of_class_labels(feature):
    write_split("set/test.parquet", [[0, 2], [1], [0]], feature)
    pred = write("replies.txt", "joy, anger\nfear\nfear\n")
    assert column(score("hf:./set", pred, "--task", "multilabel"), "score") == [1, 1, 0]


def test_a_partial_conversion_is_a_split_and_says_so(monkeypatch):
    files = ["default/partial-train/0000.parquet", "default/test/0000.parquet"]
    for file in files:
        write_split(file, [0, 1])
    listed = {"main": ["set.py"], "refs/convert/parquet": files}
    monkeypatch.setattr(hub, "_hub_files", lambda name, revision: (listed[revision], Path))
    assert hub.training_split("hf:some/set") == "hf:some/set:train"
    assert "only the first part" in open_cases([Source("hf:some/set:train")]).warnings[0]


def test_tokens_and_ner_tags():
    rows = [{"tokens": ["In", city], "ner_tags": ["O", "B-LOC"]} for city in ("Oslo", "Rome")]
    replies = write_jsonl("out.jsonl", [{"output": ["O", "B-LOC"]}, {"output": ["O", "O"]}])
    read = score(write_jsonl("ner.jsonl", rows), replies)
    assert (column(read, "task"), column(read, "score")) == (["entities"] * 2, [1, 0])
