import csv
import io
import random

import pytest
from support.datafiles import cases_of, pairs, write

from kurabe.core.errors import KurabeError
from kurabe.data.tables import open_table

CLEAN = [("Café was good, really", "NA"), ("It doesn’t work", "007")]
BODY = '"Café was good, really",NA\nIt doesn’t work,007\n'
JAPANESE = [("とても良い商品でした", "肯定"), ("すぐに壊れました", "否定")]


@pytest.mark.parametrize(
    "content",
    [
        "text,label\n" + BODY,
        ("text,label\n" + BODY).replace("\n", "\r\n"),
        ("text,label\n" + BODY).replace("\n", "\r"),
        " Text , LABEL \n" + BODY,
        "ｔｅｘｔ,ｌａｂｅｌ\n" + BODY,
        "Survey results, March\n\ntext,label\n" + BODY,
        "Sentiment,\nExported:,today\n,\ntext,label\n" + BODY,
        "\n\ntext,label\n,\n" + BODY + "\n,\n\x1a",
        "text;label\nCafé was good, really;NA\nIt doesn’t work;007\n",
        "sep=|\ntext|label\nCafé was good, really|NA\nIt doesn’t work|007\n",
        "text\tlabel\nCafé was good, really\t NA \nIt doesn’t work\t007",
        'label, text\nNA, "Café was good, really"\n007, It doesn’t work\n',
        ',text,label,,\n0,"Café was good, really",NA,,\n1,It doesn’t work,007,,\n',
        'text,label\n"Café was good, really",NA\ntext,label\nIt doesn’t work,007\n',
        'text,label\n"Café was good, really" ,"NA" \nIt doesn’t work,007\n',
        "```csv\ntext,label\n" + BODY + "```\n",
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, content):
    cases = list(cases_of(write(tmp_path, "a.csv", content)))
    assert pairs(cases) == CLEAN
    assert list(cases[0].fields) == ["text"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_western_encodings(tmp_path, encoding):
    cases = cases_of(write(tmp_path, "a.csv", "text,label\n" + BODY, encoding))
    assert pairs(cases) == CLEAN
    assert bool(cases.warnings) == (encoding in ("cp1252", "utf-16-be"))  # Neither has a mark.


@pytest.mark.parametrize("encoding", ["cp932", "euc_jp", "utf-16", "utf-16-le"])
def test_japanese_encodings_and_headers(tmp_path, encoding):
    content = "本文,ラベル\r\n" + "".join(f"{text},{label}\r\n" for text, label in JAPANESE)
    cases = cases_of(write(tmp_path, "a.csv", content, encoding))
    assert pairs(cases) == JAPANESE
    assert cases.profile.language == "ja"


@pytest.mark.parametrize("text", ["最高", "ｻｲｺｰﾃﾞｽ", "①番の表ソフト～"])
def test_shift_jis_with_little_japanese(tmp_path, text):
    path = write(tmp_path, "a.csv", f"text,label\n{text},a\nfine,b\n", "cp932")
    assert pairs(cases_of(path))[0] == (text, "a")


@pytest.mark.parametrize(
    "text", ["It’s fine", "I’m happy", "Only £3.50", "25°C and ½ cup", "a – b"]
)
def test_windows_1252_with_one_mark_is_not_taken_for_shift_jis(tmp_path, text):
    path = write(tmp_path, "a.csv", f"text,label\n{text},a\nfine,b\nbad,b\n", "cp1252")
    assert pairs(cases_of(path))[0] == (text, "a")


@pytest.mark.parametrize("encoding", ["cp932", "euc_jp"])
def test_short_japanese_among_english_keys_is_not_taken_for_windows_1252(tmp_path, encoding):
    texts = ["美味しい", "ありがとう", "東京"]
    content = "".join(f'{{"text": "{text}", "label": "pos"}}\n' for text in texts)
    table = open_table(write(tmp_path, "a.jsonl", content, encoding))
    assert [row.values["text"] for row in table] == texts


def test_shift_jis_that_starts_late(tmp_path):
    content = "text,label\n" + f"{'x' * 2000},a\n" * 600 + "とても良い,b\n"
    assert pairs(cases_of(write(tmp_path, "a.csv", content, "cp932")))[-1] == ("とても良い", "b")


@pytest.mark.parametrize(
    "content",
    [
        "text,label\nとても良い,a\n".encode() + b"bad \xff byte,b\n",
        "text,label\nIt’s “fine”,a\n".encode() + b"caf\xe9 au lait,b\n",
        "text,label\nok,a\n".encode("utf-8-sig") + b"caf\xe9 au lait,b\n",
        ("text,label\nok,a\n" + "Очень хороший товар,b\nСломался,a\n" * 9).encode("cp1251"),
    ],
)
def test_an_encoding_that_cannot_be_told_is_refused(tmp_path, content):
    with pytest.raises(KurabeError, match=r"a\.csv, line 3: .*Save it as UTF-8.*--encoding"):
        cases_of(write(tmp_path, "a.csv", content))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("这个产品非常好用", "gbk"),
        ("Очень хороший товар", "cp1251"),
        ("I’m happy, it’s fine", "windows-1252"),
        ("ｻｲｺｰﾃﾞｽ", "EUC-JP"),
        ("とても良い", "iso-2022-jp"),
    ],
)
def test_a_wrong_guess_is_never_silent_and_can_be_settled(tmp_path, text, encoding):
    path = write(tmp_path, "a.tsv", f"text\tlabel\n{text}\ta\n", encoding)
    table = open_table(path, encoding=encoding)
    assert ([row.values["text"] for row in table], table.notes) == ([text], ())
    if "2022" not in encoding:
        try:
            said = open_table(path).notes[0]
        except KurabeError as error:
            said = str(error)
        assert "--encoding" in said


SENTENCES = {
    "cp932": ["配送が早くて助かりました。", "三日で壊れた", "①番のソフトは少し高い", "普通です"],
    "euc_jp": ["配送が早くて助かりました。", "三日で壊れた", "説明と違う商品が届いた", "普通です"],
    "cp1252": ["Très bon produit", "It doesn’t work", "Größe passt nicht", "“Great” – for £20"],
}


@pytest.mark.parametrize("encoding", SENTENCES)
def test_a_few_foreign_rows_anywhere_are_enough_to_detect_the_encoding(tmp_path, encoding):
    rng = random.Random(encoding)
    for _ in range(20):
        texts = ["Arrived on time."] * rng.choice([0, 5, 500]) + rng.sample(SENTENCES[encoding], 3)
        rng.shuffle(texts)
        content = "text,label\r\n" + "".join(f"{text},a\r\n" for text in texts)
        table = open_table(write(tmp_path, "a.csv", content, encoding))
        assert [row.values["text"] for row in table] == texts


def test_the_note_shows_what_the_guess_gives(tmp_path):
    [note] = open_table(write(tmp_path, "a.csv", "text\nok\nとても良い\n", "cp932")).notes
    assert "read as Shift-JIS, which gives 'とても良い'" in note


@pytest.mark.parametrize("encoding", ["cp932", "utf-8", "utf-8-sig", "utf-16"])
def test_one_named_encoding_serves_for_unicode_files_too(tmp_path, encoding):
    [row] = open_table(write(tmp_path, "a.csv", "text\n①番\n", encoding), encoding="Shift-JIS")
    assert row.values == {"text": "①番"}


@pytest.mark.parametrize(
    ("encoding", "message"),
    [("klingon", "no encoding 'klingon'"), ("hex", "no encoding"), ("euc-jp", "line 2: .*EUC-JP")],
)
def test_a_wrong_name_of_an_encoding_is_refused(tmp_path, encoding, message):
    with pytest.raises(KurabeError, match=message):
        open_table(write(tmp_path, "a.csv", "text\nとても良い\n", "cp932"), encoding=encoding)


@pytest.mark.parametrize("text", ["€15 well spent", "a\0b " + "stray zero", "½ ² ™ → ★"])
def test_valid_utf8_is_never_taken_for_another_encoding(tmp_path, text):
    table = open_table(write(tmp_path, "a.tsv", f"text\tlabel\n{text}\tpos\n"))
    assert ([row.values["text"] for row in table], table.notes) == ([text], ())


def test_unicode_line_breaks_are_text(tmp_path):
    path = write(tmp_path, "a.tsv", "one\x85two\u2028three\t1\nfour\t0\n")
    assert pairs(cases_of(path)) == [("one\x85two\u2028three", "1"), ("four", "0")]


@pytest.mark.parametrize(
    "texts",
    [
        ['"Never closed', "plain", "also plain"],
        ['"Opens here', "in between", 'closes here"'],
        ['"Great" they said', 'a 5" screen', '""'],
    ],
)
@pytest.mark.parametrize("header", ["", "text\tlabel\n"])
def test_stray_quotes_lose_no_rows(tmp_path, texts, header):
    path = write(tmp_path, "a.tsv", header + "".join(f"{text}\t1\n" for text in texts))
    assert pairs(cases_of(path)) == [(text, "1") for text in texts]


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_whatever_a_csv_writer_quotes_is_read_back(tmp_path, separator):
    rng = random.Random(0)
    for _ in range(60):
        texts = ["x" + "".join(rng.choices('ab ,;"\n|é', k=12)) + "x" for _ in range(5)]
        rows = [(text, rng.choice("pq")) for text in texts]
        stream = io.StringIO()
        csv.writer(stream, delimiter=separator).writerows([("text", "label"), *rows])
        assert pairs(cases_of(write(tmp_path, "a.csv", stream.getvalue()))) == rows


def test_random_stray_quotes_never_change_the_count(tmp_path):
    rng = random.Random(1)
    for _ in range(200):
        texts = ["".join(rng.choices(['"', "a", " b", ","], k=4)) for _ in range(6)]
        path = write(tmp_path, "a.tsv", "".join(f"{text}\t{rng.randrange(2)}\n" for text in texts))
        assert len(list(open_table(path))) == 6


def test_places_count_the_lines_inside_a_cell(tmp_path):
    path = write(tmp_path, "a.csv", 'text,label\n"one\r\ntwo",a\n\nthree,b\n')
    assert [(row.values["text"], row.place) for row in open_table(path)] == [
        ("one\ntwo", f"{path}, line 2"),
        ("three", f"{path}, line 5"),
    ]


def test_a_label_that_is_a_usual_column_name_is_not_a_header(tmp_path):
    content = "Is it far?\tquestion\nIt is.\tanswer\nHow far?\tquestion\n"
    assert len(cases_of(write(tmp_path, "a.tsv", content))) == 3


def test_an_unusual_header_is_known_by_the_names_asked_for(tmp_path):
    content = "Q3 survey\nWhat did you think?,Verdict\nGood,yes\nBad,no\n"
    path = write(tmp_path, "a.csv", content)
    cases = cases_of(path, input=("what did you think?",), expected="Verdict")
    assert pairs(cases) == [("Good", "yes"), ("Bad", "no")]
    assert cases.warnings == []


def test_a_doubtful_first_row_is_reported_and_can_be_settled(tmp_path):
    path = write(tmp_path, "a.csv", "Who wrote it?,Austen\nWhere is it set?,Bath\n")
    assert "line 1 was read as a case" in cases_of(path).warnings[0]
    assert cases_of(path, header=False).warnings == []
    assert open_table(path, header=True).columns == ("Who wrote it?", "Austen")


@pytest.mark.parametrize("title", ["", "My reviews\n\n", "# exported today\n"])
@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.txt"])
def test_with_no_header_text_comes_before_label(tmp_path, name, title):
    cases = cases_of(write(tmp_path, name, f"{title}Good, very\t1\t\nBad, very\t0\t\nOK\t1\t\n"))
    assert pairs(cases) == [("Good, very", "1"), ("Bad, very", "0"), ("OK", "1")]
    assert cases.warnings == []


def test_labels_that_plainly_come_first_are_read_so_and_reported(tmp_path):
    content = "ham\tSee you at noon.\nspam\tYou have won!\nham\tRunning late.\n"
    cases = cases_of(write(tmp_path, "a.tsv", content))
    assert pairs(cases)[1] == ("You have won!", "spam")
    assert "label, then text" in cases.warnings[0]


@pytest.mark.parametrize(("separator", "comma"), [(";", ", "), (",", "; "), (";", ",")])
def test_punctuation_on_every_line_is_not_the_separator(tmp_path, separator, comma):
    rows = [(f"Good{comma}very", "1"), (f"Bad{comma}very", "0")]
    content = "\n".join(map(separator.join, rows))
    assert pairs(cases_of(write(tmp_path, "a.csv", content))) == rows


def test_a_lone_column_is_the_input(tmp_path):
    path = write(tmp_path, "a.csv", "Feedback\nIt was fine.\n")
    assert [case.fields for case in cases_of(path, labelled=False)] == [
        {"Feedback": "It was fine."}
    ]


def test_headerless_columns_are_chosen_by_number(tmp_path):
    path = write(tmp_path, "a.tsv", "7\tpos\tGood one.\n8\tneg\tBad one.\n")
    assert open_table(path).columns == ("1", "2", "3")
    with pytest.raises(KurabeError, match="--input N --expected N"):
        cases_of(path)
    first = next(iter(cases_of(path, input=("3",), expected="2")))
    assert (first.fields, first.expected) == ({"text": "Good one."}, "pos")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label\nfine,a\ngood, really,b\n", "line 3: this row has 3 cells"),
        ('text,label\nfine,a\n"open,b\nmore,a\n', "line 3: a cell that opens with a quote"),
        ("text,label,Label\nfine,a,b\n", "line 1: two columns are named 'Label'"),
        ("text,label\nfine,a\nlonely\n", r"line 3: the expected answer \('label'\) is empty"),
        ("text,label\n,a\n", r"line 2: the input \('text'\) is empty"),
        ("No label here.\t\nGood one.\t1\nBad one.\t0\n", "line 1: the expected answer"),
        ('"text"\t"label"\n"5" wide"\t"a"\n', "line 2: a cell that opens with a quote"),
        ("text,label\n", "holds no cases"),
        ("", "holds no cases"),
    ],
)
def test_faults_name_their_place(tmp_path, content, message):
    with pytest.raises(KurabeError, match=message):
        cases_of(write(tmp_path, "a.csv", content))
