"""Rows in memory serve as cases, as the pool of examples and as replies."""

from kurabe.data.cases import open_cases, pool_source
from kurabe.data.formats.memory import memory_table
from kurabe.data.predictions import read_predictions
from kurabe.data.source import Source

ROWS = [{"id": "a", "said": "good", "mood": "p"}, {"id": "b", "said": "bad", "mood": "n"}]


def in_memory(name, rows, **options):
    return Source(name, table=memory_table(rows, name), **options)


def test_a_pool_in_memory_is_read_with_the_columns_and_map_of_the_cases():
    main = in_memory("data", ROWS, input=("said",), expected="mood", label_map={"p": "positive"})
    pool = open_cases([pool_source(main, in_memory("train", ROWS))])
    assert [(case.fields, case.expected) for case in pool] == [
        ({"said": "good"}, "positive"),
        ({"said": "bad"}, "n"),
    ]
    assert pool_source(main, None) is None


def test_a_pool_in_a_file_serves_cases_in_memory(tmp_path):
    (train := tmp_path / "train.csv").write_text("said,mood\nfine,p\n")
    main = in_memory("data", ROWS, input=("said",), expected="mood")
    assert [case.expected for case in open_cases([pool_source(main, str(train))])] == ["p"]


def test_replies_in_memory_join_by_id():
    cases = open_cases([in_memory("data", ROWS, input=("said",), expected="mood")])
    replies = memory_table([{"id": "b", "output": "n"}, {"id": "a", "output": "p"}], "replies")
    assert read_predictions(replies, cases) == {0: "p", 1: "n"}
