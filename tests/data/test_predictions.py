import pytest
from support.datafiles import cases_of, write

from kurabe.core.errors import KurabeError
from kurabe.data.output import write_rows
from kurabe.data.predictions import read_predictions


@pytest.fixture
def named(tmp_path):
    return cases_of(write(tmp_path, "named.csv", "id,text,label\n1,x,a\n2,y,b\n"))


@pytest.fixture
def unnamed(tmp_path):
    return cases_of(write(tmp_path, "unnamed.csv", "text,label\nx,a\ny,b\n"))


def replies(*ids):
    return [{"id": id, "output": f"to {id}"} for id in ids]


def test_ids_are_used_only_when_both_sides_have_them(tmp_path, named, unnamed):
    path = write(tmp_path, "p.jsonl", replies(2, 1))
    assert read_predictions(path, named) == {0: "to 1", 1: "to 2"}
    with pytest.raises(KurabeError, match="another order"):
        read_predictions(path, unnamed)
    path = write(tmp_path, "p.jsonl", replies("y", "x"))
    assert read_predictions(path, unnamed) == {0: "to y", 1: "to x"}
    path = write(tmp_path, "p.jsonl", [{"Completion": 3}, {"completion": None}])
    assert read_predictions(path, named) == {0: "3", 1: None}


def test_the_columns_of_ids_may_be_named(tmp_path):
    cases = cases_of(write(tmp_path, "a.csv", "id,code,text,label\n1,p,x,a\n2,q,y,b\n"), id="code")
    assert [(case.id, case.extra) for case in cases] == [("p", {}), ("q", {})]
    rows = [{"id": 1, "for": "q", "said": "b"}, {"id": 2, "for": "p", "said": "a"}]
    assert read_predictions(write(tmp_path, "p.jsonl", rows), cases, "for") == {0: "a", 1: "b"}


def test_exported_rows_join_on_the_ids_that_were_made(tmp_path, unnamed):
    rows = [{"id": case.id, "output": f"={case.fields['text']}"} for case in unnamed]
    write_rows(path := tmp_path / "rows.csv", rows[::-1], ["id", "output"])
    assert read_predictions(str(path), unnamed) == {0: "=x", 1: "=y"}


def test_a_nested_column_and_samples(tmp_path, unnamed):
    rows = [{"m:1": {"says": ["p", None]}}, {"m:1": {"says": {"label": "b"}}}]
    path = write(tmp_path, "12:00.jsonl", rows)
    assert read_predictions(f"{path}:m:1.says", unnamed) == {0: ["p", None], 1: '{"label":"b"}'}


@pytest.mark.parametrize(
    ("content", "wanted"),
    [
        ("a\r\nb\r\n\r\n", ["a", "b"]),
        ("\nb\n", ["", "b"]),
        ("a\n\nb\n", ["a", "b"]),
        ('{"label": "a"}\nb\tc\n', ['{"label": "a"}', "b\tc"]),
        ('{"output": "a"}\n{"output": "b"}\n', ["a", "b"]),
    ],
)
def test_a_file_of_lines(tmp_path, unnamed, content, wanted):
    assert list(read_predictions(write(tmp_path, "p.txt", content), unnamed).values()) == wanted


@pytest.mark.parametrize(("name", "head"), [("p.txt", ""), ("p.csv", "output\n")])
def test_a_guessed_encoding_is_mentioned(tmp_path, unnamed, name, head):
    path = write(tmp_path, name, f"{head}とても良い映画でした\n退屈な映画でした\n", "cp932")
    assert read_predictions(path, unnamed)[0] == "とても良い映画でした"
    assert "--encoding" in unnamed.warnings[0]


def test_an_object_from_id_to_reply(tmp_path, named):
    path = write(tmp_path, "p.json", '{"2": "b", "1": "a"}')
    assert read_predictions(path, named) == {0: "a", 1: "b"}


def test_tagged_words_are_one_reply(tmp_path):
    words = "1\t猫\t_\tNOUN\tN\t_\t_\t_\t_\t_\n2\tだ\t_\tAUX\tA\t_\t_\t_\t_\t_\n"
    gold = write(tmp_path, "a.conllu", words)
    assert read_predictions(gold, cases_of(gold)) == {0: "猫_NOUN|だ_AUX"}
    assert read_predictions(gold, cases_of(gold, expected="xpos")) == {0: "猫_N|だ_A"}
    listed = write(tmp_path, "p.jsonl", [{"output": [["猫だ", "X"]]}])
    assert read_predictions(listed, cases_of(gold)) == {0: "猫だ_X"}


def test_a_reply_to_a_retired_case_is_ignored(tmp_path):
    rows = [{"id": 1, "q": "x", "max_chars": 9}, {"id": 2, "q": "y", "retired": True}]
    cases = cases_of(write(tmp_path, "a.jsonl", rows))
    assert read_predictions(write(tmp_path, "p.jsonl", replies(1, 2)), cases) == {0: "to 1"}


@pytest.mark.parametrize(
    ("rows", "column", "message"),
    [
        (replies(1), "", r"no reply for 1 of the cases' ids \('2'\)"),
        (replies(1, 2, 3), "", r"1 id\(s\) that no case has \('3'; see .*line 3"),
        (replies(1, 2, 1), "", "line 3: duplicate id '1', first used at .*line 1"),
        (replies(1, None), "", "line 2: this reply has no id"),
        ([{"output": "a"}], "", "has 1 replies, but there are 2 cases"),
        ([{"output": "a"}, {"other": "b"}], "", "line 2: it has no 'output'"),
        ([{"direct": "a", "cot": "b"}], "", "It has 'direct', 'cot'"),
        (replies(1, 2), ":outptu", "Did you mean 'output'"),
        ([], "", "has 0 replies"),
    ],
)
def test_faults(tmp_path, named, rows, column, message):
    with pytest.raises(KurabeError, match=message):
        read_predictions(write(tmp_path, "p.jsonl", rows) + column, named)
