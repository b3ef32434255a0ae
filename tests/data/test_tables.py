import datetime
import gzip
import json
import os
import random
import threading
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.datafiles import cases_of, hub_parquet, pairs, write

from kurabe.core.errors import KurabeError
from kurabe.data import limits
from kurabe.data.encoding import read_text
from kurabe.data.tables import open_table

ROWS = [{"text": "good", "label": "a"}, {"text": "bad", "label": "b"}]
PAIRS = [("good", "a"), ("bad", "b")]
ONE, TWO = map(json.dumps, ROWS)
TREEBANK = """\
# sent_id = s1
# text = I don't, del 1 000
1	I	_	PRON	PRP	_	_	_	_	_
2-3	don't	_	_	_	_	_	_	_	SpaceAfter=No
2	do	_	AUX	VBP	_	_	_	_	_
3	n't	_	PART	RB	_	_	_	_	_
3.1	go	_	VERB	VB	_	_	_	_	_
4	,	_	PUNCT	,	_	_	_	_	_
5-6	del	_	_	_	_	_	_	_	_
5	de	_	ADP	IN	_	_	_	_	_
6	el	_	DET	DT	_	_	_	_	_
7	1 000	_	NUM	CD	_	_	_	_	_

1	猫	_	NOUN	名詞	_	_	_	_	SpaceAfter=No
2	だ	_	AUX	助動詞	_	_	_	_	_"""


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "A.JSONL"])
@pytest.mark.parametrize(
    "content",
    [
        f"{ONE}\n{TWO}",
        f"\ufeff{ONE}\r\n\r\n// a remark\r\n\ufeff{TWO[:-1]},}},\r\n",
        json.dumps(ROWS),
        json.dumps(ROWS, indent=2),
        f"// a remark\n[\n{ONE},\n{TWO},\n]",
        f"```json\n{json.dumps(ROWS)}\n```",
        "\n".join(json.dumps(row, indent=1) for row in ROWS),
        f'{ONE}\n{{"Text": "bad", " LABEL": " b "}}',
        '["good", "a"]\n["bad", "b"]',
    ],
)
def test_json_under_either_suffix(tmp_path, name, content):
    assert pairs(cases_of(write(tmp_path, name, content))) == PAIRS


@pytest.mark.parametrize(
    "document",
    [
        {"version": 1, "data": ROWS},
        {"reviews": ROWS},
        {"text": ["good", "bad"], "label": ["a", "b"]},
        {"text": {"0": "good", "1": "bad"}, "label": {"0": "a", "1": "b"}},
        {"columns": ["text", "label"], "data": [["good", "a"], ["bad", "b"]]},
        {"x": ROWS[0], "y": ROWS[1]},
    ],
)
def test_rows_inside_an_object(tmp_path, document):
    assert pairs(cases_of(write(tmp_path, "a.json", json.dumps(document)))) == PAIRS


def test_each_row_of_an_array_has_its_line(tmp_path):
    rows = [{"text": f'é😀"{n}\n', "n": [n, -1.5e-7, None, True]} for n in range(30)]
    path = write(tmp_path, "a.json", "// a remark\n" + json.dumps(rows, indent=1))
    found = list(open_table(path))
    assert [row.values for row in found] == rows
    assert found[1].place == f"{path}, line 12, row 2"


@pytest.mark.parametrize("shape", ["{}", "[{}]"])
def test_what_python_writes_but_json_forbids(tmp_path, shape):
    path = write(tmp_path, "a.jsonl", shape.format('{"text": "cut \\ud83d", "n": NaN}'))
    assert [row.values for row in open_table(path)] == [{"text": "cut \ufffd", "n": None}]


def test_columns_include_those_that_appear_late(tmp_path):
    path = write(tmp_path, "a.jsonl", [ROWS[0]] * 3000 + [{"late": 1}])
    assert open_table(path).columns == ("text", "label", "late")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", f"{ONE}\n{TWO[:-3]}", "line 2, column .*not valid JSON"),
        ("a.jsonl", f"{ONE}\n42\n", "line 2: a row must have named fields"),
        ("a.json", f"[{ONE},\n{TWO}", "line 2: .*']' is missing"),
        ("a.json", f"[\n{ONE}]\n x", "line 3: .*text follows"),
        ("a.json", f"[{ONE},\n{{'text': 1}}]", "line 2, column 2: this is not valid JSON"),
        ("a.json", json.dumps({"train": ROWS, "test": ROWS}), "several lists"),
        ("a.jsonl", f'{ONE}\n{{"a": {"[" * 70}{"]" * 70}}}', "line 2: .*nested deeper"),
        ("a.jsonl", f'{ONE}\n{{"a": {"[" * 100_000}', "line 2: .*nested deeper"),
        ("a.json", "[" * 100_000, "nested deeper"),
        ("a.xlsx", "text,label", "not a readable .xlsx"),
        ("a.xls", b"\xd0\xcf\x11\xe0....", "old .xls"),
        ("a.parquet", b"PAR1 cut off", "not a readable Parquet"),
        ("a.csv", b"\x89PNG\r\n\x1a\n\0\0\0\0\0\0", "not a text file"),
        ("a.jsonl.gz", gzip.compress(ONE.encode(), mtime=0)[:-9], "cannot read it"),
        ("a.jsonl", "version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("a.conllu", TREEBANK.replace("\t", " "), "line 1: .*not valid CoNLL-U.*tabs"),
        ("a.conllu", TREEBANK.replace("PRP\t", ""), "line 3: .*10 columns"),
        ("a.conllu", TREEBANK.replace("\n\n", "\n"), "line 13: word 8 should come next"),
        ("a.conllu", TREEBANK.replace("= I", "= We"), "line 1: .*do not spell"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_faults_name_file_place_and_cause(tmp_path, name, content, message):
    with pytest.raises(KurabeError, match=f"{name}.*{message}"):
        list(open_table(write(tmp_path, name, content)))


@pytest.mark.parametrize(
    ("name", "shape"),
    [("a.jsonl", '{"a": 1}\n{"a": "%s"}'), ("a.json", '[\n{"a": "%s"}]'), ("a.csv", "text\n%s")],
)
def test_an_overlong_row_is_refused(tmp_path, monkeypatch, name, shape):
    monkeypatch.setattr(limits, "ROW_CHARS", 1000)
    with pytest.raises(KurabeError, match=r"line 2: .*longer than the limit"):
        list(open_table(write(tmp_path, name, shape % ("x" * 1001))))


def test_a_missing_file_suggests_its_neighbour(tmp_path):
    write(tmp_path, "reviews.csv", "")
    with pytest.raises(KurabeError, match=r"no such file\. Did you mean 'reviews\.csv'"):
        open_table(str(tmp_path / "review.csv"))
    with pytest.raises(KurabeError, match="is a folder"):
        open_table(str(tmp_path))


def test_gzip(tmp_path):
    path = write(tmp_path, "a.csv.gz", gzip.compress(b"text,label\ngood,a\nbad,b\n"))
    assert pairs(cases_of(path)) == PAIRS


@pytest.mark.parametrize(
    "content",
    [
        f"{ONE}\n{TWO}\n".encode(),
        b"text,label\ngood,a\nbad,b\n",
        b"good\ta\nbad\tb\n",
        b"# cases\n- text: good\n  label: a\n- {text: bad, label: b}\n",
        hub_parquet(["good", "bad"], ["a", "b"], names=()),
    ],
    ids=["jsonl", "csv", "tsv", "yaml", "parquet"],
)
def test_a_pipe_can_be_read_again(tmp_path, content):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    cases = cases_of(pipe)
    assert pairs(cases) == pairs(cases) == pairs(cases_of(pipe)) == PAIRS


def test_a_file_edited_after_validation_is_not_read(tmp_path):
    cases = cases_of(write(tmp_path, "a.jsonl", ROWS))
    write(tmp_path, "a.jsonl", ROWS * 2)
    with pytest.raises(KurabeError, match="changed while it was being read"):
        list(cases)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp932"])
def test_read_text(tmp_path, caplog, encoding):
    path = write(tmp_path, "a.j2", "次の文を\r\n{{ text }}\r\n", encoding)
    assert read_text(Path(path)) == "次の文を\n{{ text }}\n"
    assert ("read as Shift-JIS" in caplog.text) == (encoding == "cp932")


def test_a_workbook_reads_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["How to use this file"])
    sheet = book.create_sheet("Cases")
    sheet.append(["Spring review"])
    sheet.append([])
    sheet.append([None, "Text", "Label "])
    for label in ["NA", 7, 2.0, 0.1 + 0.2, 0.25, True, datetime.datetime(2024, 3, 1)]:
        sheet.append([None, "two_x000D_\nlines", label, None, "a remark in the margin"])
    sheet["C5"].number_format, sheet["C8"].number_format = "000", "0%"
    book.save(path := tmp_path / "a.xlsx")
    cases = list(cases_of(path))
    assert [c.expected for c in cases] == ["NA", "007", "2", "0.3", "25%", "TRUE", "2024-03-01"]
    assert (cases[0].fields, cases[0].place) == ({"text": "two\nlines"}, f"{path}#Cases, row 4")


def test_a_sheet_can_be_named(tmp_path):
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet("Later")):
        sheet.append(["text", "label"])
        sheet.append([sheet.title, "a"])
    book.save(path := tmp_path / "a.xlsx")
    assert "only the sheet 'Sheet' was read" in cases_of(path).warnings[0]
    assert pairs(cases_of(f"{path}#later")) == [("Later", "a")]
    with pytest.raises(KurabeError, match="Did you mean 'Later'"):
        cases_of(f"{path}#Latr")


def test_parquet_label_names_and_unlabelled_rows(tmp_path):
    path = write(tmp_path, "a.parquet", hub_parquet(["good", "new"], [1, -1]))
    cases = cases_of(path, labelled=False)
    assert pairs(cases) == [("good", 1), ("new", None)]
    assert cases.profile.label_names == ("neg", "pos")
    with pytest.raises(KurabeError, match=r"row 2: .*unlabelled"):
        cases_of(path)


def test_parquet_values_become_plain_data(tmp_path):
    columns = {
        "label": [-1],
        "day": [datetime.date(2024, 3, 1)],
        "price": [Decimal("1.10")],
        "single": pa.array([0.1], pa.float32()),
        "nested": [{"x": [float("nan")]}],
        "kind": pa.array(["a"]).dictionary_encode(),
    }
    pq.write_table(pa.table(columns), path := tmp_path / "a.parquet")
    [row] = open_table(str(path))
    assert list(row.values.values()) == [-1, "2024-03-01", "1.10", 0.1, {"x": [None]}, "a"]


def test_a_treebank_gives_words_that_spell_the_text(tmp_path):
    path = write(tmp_path, "a.conllu", TREEBANK.replace("\n", "\r\n"))
    first, second = cases_of(path)
    assert (first.id, first.fields, first.extra) == ("s1", {"text": "I don't, del 1 000"}, {})
    assert first.expected == [
        ["I", "PRON"],
        ["do", "AUX"],
        ["n't", "PART"],
        [",", "PUNCT"],
        ["del", "ADP+DET"],
        ["1 000", "NUM"],
    ]
    assert (second.fields, second.place) == ({"text": "猫だ"}, f"{path}, line 14")
    assert list(cases_of(path, expected="XPOS"))[1].expected == [["猫", "名詞"], ["だ", "助動詞"]]


SAMPLES = {
    "a.csv": b'id,text,label,tags\n1,"a, b",x,k=v\n2,c,y,"{""k"": 1}"\n',
    "a.tsv": b'a "b\t1\nc\t0\n',
    "a.jsonl": f"{ONE}\n{TWO}\n".encode(),
    "a.json": json.dumps({"data": ROWS}, indent=1).encode(),
    "a.yaml": b"- &a {text: x, must_include: [y], tags: [k]}\n- <<: *a\n  id: 2\n",
    "a.conllu": TREEBANK.encode(),
    "a.parquet": hub_parquet(["good", "bad"], [1, 0]),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_is_read_or_refused_but_never_crashes(tmp_path, name):
    rng = random.Random(name)
    for _ in range(int(os.environ.get("KURABE_FUZZ", 150))):
        content = bytearray(SAMPLES[name])
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(content))
            noise = bytes(rng.choices(b'\0\t\n\r ",-.:[]{}#*!01a\x85\xe9', k=rng.randrange(3)))
            content[at : at + rng.randrange(3)] = noise
        with suppress(KurabeError):
            cases = cases_of(write(tmp_path, name, bytes(content)))
            assert len({case.id for case in cases}) == cases.profile.count
