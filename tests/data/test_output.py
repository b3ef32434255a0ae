import csv
import json

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kurabe.core.errors import KurabeError
from kurabe.data.output import SUFFIXES, check_output_path, read_rows, write_rows

_TEXT = st.text("=+-@'\"[]{} \t\r\n,;1.eé\x85\0", max_size=6) | st.sampled_from(
    ["true", "null", "007", "{}", "[] ", "'[1] ", '{"a":1}', "-5"]
)
_SCALARS = st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | _TEXT
_VALUES = _SCALARS | st.lists(_SCALARS, max_size=2) | st.dictionaries(_TEXT, _SCALARS, max_size=2)


@pytest.mark.parametrize("suffix", SUFFIXES)
@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.fixed_dictionaries({"id": _TEXT, "=a, b": _VALUES}), max_size=4))
def test_rows_come_back_exactly(tmp_path_factory, suffix, rows):
    path = tmp_path_factory.getbasetemp() / f"rows{suffix}"
    assert write_rows(path, iter(rows), ["id", "=a, b"]) == len(rows)
    assert list(read_rows(path)) == rows


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_awkward_values(tmp_path, suffix):
    rows = [{"a": "cut \ud83d", "b": float("nan"), "c": np.float64(0.5)}, {"unlisted": 1}]
    write_rows(path := tmp_path / f"rows{suffix}", rows, ["a", "b", "c"])
    assert list(read_rows(path)) == [{"a": "cut \ufffd", "b": None, "c": 0.5}, dict.fromkeys("abc")]


def test_a_lone_column_keeps_its_nulls(tmp_path):
    rows = [{"a": None}, {"a": ""}, {"a": "1"}, {"a": 1}]
    write_rows(path := tmp_path / "rows.csv", rows, ["a"])
    assert list(read_rows(path)) == rows


def test_csv_is_ordinary_and_holds_no_formula(tmp_path):
    texts = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "＝1"]
    rows = [{"id": "1", "output": text, "answer": "-5", "tags": {"k": "猫"}} for text in texts]
    write_rows(path := tmp_path / "rows.csv", rows, list(rows[0]))
    assert path.read_bytes().startswith(b"\xef\xbb\xbfid,output,answer,tags\r\n")
    with path.open(encoding="utf-8-sig", newline="") as stream:
        found = list(csv.DictReader(stream))
    assert [row["output"] for row in found] == [f"'{text}" for text in texts]
    assert (found[0]["answer"], json.loads(found[0]["tags"])) == ("-5", {"k": "猫"})


def test_a_csv_saved_again_by_another_program_is_still_read(tmp_path):
    (path := tmp_path / "rows.csv").write_text('id;score;output\nx;0.5;"a;b"\n\n')
    assert list(read_rows(path)) == [{"id": "x", "score": 0.5, "output": "a;b"}]
    path.write_text("id,score\nx,1,2\n")
    with pytest.raises(KurabeError, match="line 2: this row has 3 cells"):
        list(read_rows(path))


def test_parquet_columns_have_plain_types_where_they_can(tmp_path):
    rows = [{"n": None, "score": 1, "answer": "a"}, {"n": 2, "score": 0.5, "answer": ["b"]}]
    write_rows(path := tmp_path / "rows.parquet", rows, list(rows[0]))
    assert [str(kind) for kind in pq.read_schema(path).types] == ["int64", "double", "string"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failed_write_leaves_the_old_file(tmp_path, suffix):
    def rows():
        yield {"a": 2}
        raise KeyboardInterrupt

    write_rows(path := tmp_path / f"rows{suffix}", [{"a": 1}], ["a"])
    with pytest.raises(KeyboardInterrupt):
        write_rows(path, rows(), ["a"])
    assert list(read_rows(path)) == [{"a": 1}]
    assert list(tmp_path.iterdir()) == [path]


def test_bad_paths_are_refused_without_making_anything(tmp_path):
    (tmp_path / "file").touch()
    check_output_path(tmp_path / "new" / "rows.CSV")
    for name, message in [
        ("a.xls", "must end in"),
        ("", "a folder"),
        ("file/a.csv", "not a folder"),
    ]:
        with pytest.raises(KurabeError, match=message):
            check_output_path(tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == ["file"]
