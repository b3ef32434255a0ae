import dataclasses
import datetime
import subprocess
import sys
from collections import namedtuple
from decimal import Decimal

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pydantic
import pytest
from support.datafiles import cases_of, hub_parquet, pairs

from kurabe.core.errors import KurabeError
from kurabe.data.formats.memory import memory_table

ROWS = [{"text": "good", "label": 1}, {"text": "bad", "label": 0}]
COLUMNS = {"text": ["good", "bad"], "label": [1, 0]}
FIELDS = [("text", str), ("label", int)]
RECORD_TYPES = [
    namedtuple("Review", "text label"),
    dataclasses.make_dataclass("Review", FIELDS),
    msgspec.defstruct("Review", FIELDS, array_like=True),
    pydantic.create_model("Review", text=str, label=int),
]


def values(data):
    return [row.values for row in memory_table(data, "data")]


def from_datasets(name, bases=(), **members):
    """A stand-in for a class of the `datasets` package, which is not a dependency."""
    return type(name, bases, {"__module__": "datasets.stand_in", **members})


@pytest.mark.parametrize(
    "data",
    [
        ROWS,
        (row for row in ROWS),
        *([kind(**row) for row in ROWS] for kind in RECORD_TYPES),
        COLUMNS,
        {"text": pd.Series(["good", "bad"], index=[5, 3]), "label": np.array([1, 0])},
        pd.DataFrame(ROWS, index=[7, 3]),
        pd.DataFrame(ROWS).astype({"text": "category", "label": "Int64"}),
        pl.DataFrame(ROWS),
        pl.LazyFrame(ROWS),
        pa.table(COLUMNS),
    ],
    ids=lambda data: type(data).__name__,
)
def test_every_container_gives_the_same_rows_each_time(data):
    table = memory_table(data, "data")
    assert (table.columns, table.notes) == (("text", "label"), ())
    assert [row.values for row in table] == [row.values for row in table] == ROWS
    assert [row.place for row in table] == ["data, row 1", "data, row 2"]


def test_values_read_as_they_did_when_rows_were_written_to_a_file():
    """Prompts hold these spellings, so stored calls depend on them."""
    first = {
        "when": datetime.datetime(2024, 3, 1),
        "price": Decimal("1.10"),
        "vector": np.array([1, 2]),
        "pair": (1, float("inf")),
        "single": np.float32(0.1),
        "cut": "a\ud83d",
        3: b"hi",
    }
    expected = {
        "when": "2024-03-01T00:00:00",
        "price": "1.10",
        "vector": [1, 2],
        "pair": [1, None],
        "single": 0.10000000149011612,
        "cut": "a\ufffd",
        "3": "aGk=",
    }
    one, two = values([first, {"late": 1, "price": 2}])
    assert one == expected | {"late": None}
    assert list(two.items()) == list((dict.fromkeys(expected) | {"price": 2, "late": 1}).items())


def test_what_pandas_holds():
    frame = pd.DataFrame(
        {
            "when": pd.to_datetime(["2024-03-01 09:30", None]),
            "count": pd.array([1, None], "Int64"),
            "score": [0.5, np.nan],
            "took": pd.to_timedelta(["1s", None]),
            0: ["a", None],
        }
    )
    first, second = values(frame)
    assert (first["when"], first["count"], first["0"]) == ("2024-03-01T09:30:00", 1, "a")
    assert second == dict.fromkeys(["when", "count", "score", "took", "0"])
    assert values([{"a": pd.NA, "b": pd.NaT}]) == [{"a": None, "b": None}]
    assert values(pd.DataFrame({("a", "x"): [1], ("b", ""): [2]})) == [{"a_x": 1, "b": 2}]


def test_ids_and_tags_that_a_gap_made_floats_are_whole_numbers():
    frame = pd.DataFrame({"id": [7, None], "text": ["a", "b"], "label": "x", "year": [2024, None]})
    first, _ = cases_of("data", table=memory_table(frame, "data"), tags=("year",))
    assert (first.id, first.tags) == ("7", {"year": "2024"})


def test_a_named_index_is_read_or_reported():
    frame = pd.DataFrame(ROWS, index=["a", "b"])
    cases = cases_of("data", table=memory_table(frame.rename_axis("ID"), "data"))
    assert [case.id for case in cases] == ["a", "b"]
    table = memory_table(frame.rename_axis("batch"), "data")
    assert table.columns == ("text", "label")
    assert "'batch' is not read" in table.notes[0]


def test_later_changes_do_not_reach_the_table():
    rows = [{"text": ["a"]}]
    table = memory_table(rows, "data")
    rows[0]["text"].append("b")
    rows.append({"text": "c"})
    next(iter(table)).values["text"].append("d")
    assert [row.values for row in table] == [{"text": ["a"]}]


def test_class_labels_keep_their_names():
    label = from_datasets("ClassLabel", names=["neg", "pos"])()
    rows = [{"text": "good", "label": 1}, {"text": "new", "label": -1}]
    dataset = from_datasets("Dataset", features={"label": label}, with_format=lambda *_: rows)()
    arrow = pq.read_table(pa.BufferReader(hub_parquet(["good", "new"], [1, -1])))
    for data in (dataset, arrow):
        cases = cases_of("data", table=memory_table(data, "data"), labelled=False)
        assert pairs(cases) == [("good", 1), ("new", None)]
        assert cases.profile.label_names == ("neg", "pos")


LOOP = {}
LOOP["again"] = LOOP


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (7, "type int cannot be read as rows. Give a file's name, a list of dictionaries"),
        ([("good", 1)], "row 1: a row must have named fields, not be an object of type tuple"),
        (pd.Series(["good"]), "row 1: a row must have named fields"),
        ([], "no rows"),
        (iter([]), "only once"),
        (ROWS[0], "'text' is an object of type str. If the dictionary is one row"),
        ({"test": pd.DataFrame(ROWS)}, "'test' is an object of type DataFrame"),
        ({"text": ["a", "b"], "label": [1]}, "'text' has 2, 'label' has 1"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "two columns are named 'a'"),
        ([{1: "a", "1": "b"}], "two columns are named '1'"),
        ([ROWS[0], {"text": object()}], "row 2: it holds an object of type object"),
        ([LOOP], "row 1: .*nested deeper"),
        (from_datasets("DatasetDict", (dict,))(train=0, test=0), r"train, test.*\['test'\]"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_with_what_would_fit(data, message):
    with pytest.raises(KurabeError, match=message):
        memory_table(data, "data")


def test_plain_rows_import_no_data_frame_library():
    script = (
        "import sys; from kurabe.data.formats.memory import memory_table\n"
        "memory_table([{'text': 'a'}], 'data')\n"
        "print(*{'pandas', 'polars', 'pyarrow', 'numpy'} & set(sys.modules), end='')"
    )
    assert subprocess.check_output([sys.executable, "-c", script]) == b""
