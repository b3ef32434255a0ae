import tracemalloc
from collections import Counter
from pathlib import Path

import pytest
from support.datafiles import cases_of, hub_parquet, pairs, write

from kurabe.core.errors import KurabeError
from kurabe.data.cases import open_cases, overlap_warning, pool_source
from kurabe.data.source import Source

EXAMPLES = Path(__file__).parents[2] / "examples" / "sentiment"
CHECKS = """\
- id: kettle-cord
  note: once invented a length
  doc: The kettle holds 1.2 litres.
  question: How long is the power cord?
  must_include: [not stated, no, 007]
  max_chars: 160
  draft: false
  tags: {topic: dimensions, year: 2024}
- id: old
  question: Gone?
  retired: {reason: obsolete, date: 2024-03-01}
- {question: Not ready, draft: true, logged: yesterday}
- question: ""
  must_inclde: [typo]
"""


def labelled(*texts, label="a"):
    return [{"text": text, "label": label} for text in texts]


def only(folder, row, **options):
    [case] = cases_of(write(folder, "a.jsonl", [row]), **options)
    return case


def test_every_column_finds_its_part(tmp_path):
    row = {"_id": 7.0, "Options": ["x", "y"], "Question": "Which?", "passage": "Some text."}
    row |= {"answer": 0, "rationale": "Because.", "note": "n", "tags": ["k=v", "hard"], "level": 3}
    case = only(tmp_path, row, tags=("level",))
    assert list(case.fields.items()) == [
        ("passage", "Some text."),
        ("question", "Which?"),
        ("choices", ["x", "y"]),
    ]
    assert (case.id, case.expected, case.solution, case.note) == ("7", 0, "Because.", "n")
    assert case.tags == {"k": "v", "hard": "yes", "level": "3"}
    assert case.extra == {"level": 3}


def test_a_context_that_is_not_text_is_not_input(tmp_path):
    case = only(tmp_path, {"question": "Q", "answer": "A", "context": [["Title", ["S."]]]})
    assert (list(case.fields), list(case.extra)) == (["question"], ["context"])


def test_nested_columns_and_pairs(tmp_path):
    row = {"premise": "P", "hypothesis": "H", "meta": {"gold": [False]}}
    case = only(tmp_path, row, expected="meta.gold.0")
    assert (case.fields, case.expected) == ({"premise": "P", "hypothesis": "H"}, False)
    assert case.extra == {}


def test_lists_and_tags_in_spreadsheet_cells(tmp_path):
    content = (
        "question,choices,answers,tags,tags.level\n"
        'Q1,"[""x"", ""y""]","[\'x\', \'X.\']",topic=a; lang: ja,1\n'
        'Q2,,z,"{""topic"": ""b""}",\n'
    )
    first, second = cases_of(write(tmp_path, "a.csv", content))
    assert (first.fields["choices"], first.expected) == (["x", "y"], ["x", "X."])
    assert first.tags == {"topic": "a", "lang": "ja", "level": "1"}
    assert (second.fields, second.tags) == ({"question": "Q2"}, {"topic": "b"})


def test_options_in_a_column_each_are_input(tmp_path):
    [case] = cases_of(write(tmp_path, "a.csv", "question,A,B,C,answer\nQ,x,y,,B\n"))
    assert case.fields == {"question": "Q", "A": "x", "B": "y"}


def test_rival_answer_columns_are_reported(tmp_path):
    cases = cases_of(write(tmp_path, "a.jsonl", [{"question": "Q", "answer": "1", "gold": "2"}]))
    assert pairs(cases) == [("Q", "2")]
    assert "taken from 'gold', not 'answer'" in cases.warnings[0]


def test_mistyped_columns_get_a_suggestion(tmp_path):
    path = write(tmp_path, "a.jsonl", [{"text": "x", "lable": "a"}])
    with pytest.raises(KurabeError, match="--expected lable"):
        cases_of(path)
    with pytest.raises(KurabeError, match=r"no column 'txt'\. Did you mean 'text'"):
        cases_of(path, input=("txt",))


def test_a_missing_answer_is_allowed_only_when_unlabelled(tmp_path):
    path = write(tmp_path, "a.jsonl", [*labelled("x"), {"text": "y"}, {"text": " "}])
    with pytest.raises(KurabeError, match=r"line 2: the expected answer \('label'\) is missing"):
        cases_of(path)
    assert pairs(cases_of(path, labelled=False)) == [("x", "a"), ("y", None), ("", None)]


def test_answers_alone_are_enough_to_score_against(tmp_path):
    path = write(tmp_path, "a.jsonl", [{"gold": 1}, {"gold": 2}])
    cases = open_cases([Source(path)], needs_input=False)
    assert len({case.id for case in cases}) == 2
    assert cases.warnings == []


def test_made_ids_depend_on_the_input_alone(tmp_path):
    cases = cases_of(write(tmp_path, "a.jsonl", labelled("x", "y", "x", "x")))
    ids = [case.id for case in cases]
    assert ids[2:] == [f"{ids[0]}-2", f"{ids[0]}-3"]
    assert [case.id for case in cases.profile.sample] == ids
    assert not cases.ids_given
    other = cases_of(write(tmp_path, "b.csv", "review,label\ny,b\nx,b\n"))
    assert [case.id for case in other] == [ids[1], ids[0]]


def test_a_duplicate_id_is_refused_with_both_places(tmp_path):
    rows = [{"id": id, "text": "x", "label": "a"} for id in (1, 2, "1", 2)]
    with pytest.raises(KurabeError, match=r"line 3: duplicate id '1', first used at .*line 1\."):
        cases_of(write(tmp_path, "a.jsonl", rows))


def test_duplicates_and_conflicts_are_counted(tmp_path):
    rows = labelled("One two", "other", "ONE  ｔｗｏ", "other") + labelled("other", label="b")
    duplicates, conflicts = cases_of(write(tmp_path, "a.jsonl", rows)).warnings
    assert duplicates.startswith("Duplicates: 2 cases") and "line 3 (as" in duplicates
    assert conflicts.startswith("Conflicting labels: 1 case ") and "line 5 (as" in conflicts


def test_label_map_is_matched_after_folding(tmp_path):
    rows = [{"text": "x", "label": label} for label in (" ＧＯＯＤ", 0, "0.0", "other")]
    cases = cases_of(write(tmp_path, "a.jsonl", rows), label_map={"good": "p", "0": "n"})
    assert cases.profile.values == {"p": 1, "n": 2, "other": 1}


def test_a_mistyped_key_of_the_label_map_is_pointed_out(tmp_path):
    path = write(tmp_path, "a.csv", "text,label\na,Pos\nb,Neg\n")
    label_map = {"poss": "positive", "neg": "negative", "mixed": "neutral"}
    (warning,) = cases_of(path, label_map=label_map).warnings
    assert warning.endswith("'poss' matches no value. Did you mean 'Pos'?")


def test_the_longest_column_is_offered_as_the_input(tmp_path):
    path = write(tmp_path, "a.csv", "Ticket,What they said,label\n1,It broke at once,bad\n")
    with pytest.raises(KurabeError, match="`--input 'What they said'`"):
        cases_of(path)


def test_label_map_may_use_the_files_label_names(tmp_path):
    path = write(tmp_path, "a.parquet", hub_parquet(["x", "y"], [1, 0]))
    cases = cases_of(path, label_map={"pos": "good"})
    assert (pairs(cases), cases.profile.label_names) == ([("x", "good"), ("y", "neg")], ())


def test_several_sources(tmp_path):
    films = write(tmp_path, "films/test.jsonl", [{"id": 1, "text": "x", "label": "p"}])
    games = write(tmp_path, "games/test.csv", "id,review,verdict\n1,y,up\n")
    sources = [Source(films), Source(games, expected="verdict", label_map={"up": "p"})]
    cases = open_cases(sources)
    assert [(c.id, c.position, c.fields, c.expected, c.tags) for c in cases] == [
        ("films/test:1", 0, {"text": "x"}, "p", {"source": "films/test"}),
        ("games/test:1", 1, {"text": "y"}, "p", {"source": "games/test"}),
    ]
    with pytest.raises(KurabeError, match="Two data sources are called"):
        open_cases([Source(films), Source(films)])


def test_sources_whose_integers_differ_in_meaning_are_not_mixed(tmp_path):
    two = write(tmp_path, "two.parquet", hub_parquet(["x"], [1]))
    three = write(tmp_path, "three.parquet", hub_parquet(["y"], [1], ("neg", "neutral", "pos")))
    assert pairs(open_cases([Source(two), Source(three)])) == [("x", "pos"), ("y", "neutral")]


def test_checks(tmp_path):
    path = write(tmp_path, "a.yaml", CHECKS)
    cases = cases_of(path)
    first, last = cases
    assert list(first.fields) == ["doc", "question"]
    assert first.checks == {"must_include": ["not stated", "no", "007"], "max_chars": 160}
    assert first.tags == {"topic": "dimensions", "year": "2024"}
    assert (last.fields, last.position) == ({"question": "", "must_inclde": ["typo"]}, 1)
    assert last.place == f"{path}, line 13"
    assert cases.profile.has_checks
    assert cases.profile.inputs == ("doc", "question", "must_inclde")
    assert cases.warnings == [f"{path}: left out 1 draft case and 1 retired case."]


def test_checks_in_a_spreadsheet(tmp_path):
    content = 'question,must_include,must_match,max_chars\nQ,"[""a"", ""b""]",[123],80\nR,c,,\n'
    assert [case.checks for case in cases_of(write(tmp_path, "a.csv", content))] == [
        {"must_include": ["a", "b"], "must_match": "[123]", "max_chars": 80},
        {"must_include": "c"},
    ]


def test_an_ordinary_column_called_function_is_not_a_check(tmp_path):
    case = only(tmp_path, {"text": "x", "label": "a", "function": "sales"})
    assert (case.expected, case.checks, case.extra) == ("a", {}, {"function": "sales"})


def test_parallel_labels_are_found_beside_the_texts(tmp_path):
    texts = write(tmp_path, "val_text.txt", '["a", b\tc \n\nd\x85e\rf\n')
    write(tmp_path, "val_labels.txt", "1\r\n\r\n0\r\n\r\n")
    write(tmp_path, "mapping.txt", "0\tbad\n1\tgood")
    cases = cases_of(texts)
    assert pairs(cases) == [('["a", b\tc', "1"), ("d\x85e\rf", "0")]
    assert cases.profile.label_names == ("bad", "good")


@pytest.mark.parametrize(
    ("labels", "message"),
    [("1\n0\n", "has 3 rows, but .* has 2 labels"), ("1\n\n0\n1\n", "line 2: .*in doubt")],
)
def test_parallel_files_must_line_up(tmp_path, labels, message):
    write(tmp_path, "gold.txt", labels)
    with pytest.raises(KurabeError, match=message):
        cases_of(write(tmp_path, "a.txt", "x\ny\n\nz\n"), expected="gold.txt")


def test_a_pool_is_read_like_the_cases_where_it_can_be(tmp_path):
    source = Source("test.csv", input=("said",), expected="verdict", label_map={"up": "p"})
    same = write(tmp_path, "train.csv", "said,verdict\nx,up\n")
    other = write(tmp_path, "train.jsonl", labelled("x", label="up"))
    for train in (same, other):
        pool = open_cases([pool_source(source, train)], input_name="said")
        assert [(case.fields, case.expected) for case in pool] == [({"said": "x"}, "p")]
    assert pool_source(source, None) is None


def test_a_pools_labels_are_named_like_the_cases(tmp_path):
    source = Source(write(tmp_path, "test.txt", "x"), expected=write(tmp_path, "test.gold", "a"))
    write(tmp_path, "train.gold", "b")
    pool = pool_source(source, write(tmp_path, "train.txt", "y"))
    assert pairs(open_cases([pool])) == [("y", "b")]


def test_cases_come_with_their_rows(tmp_path):
    cases = cases_of(write(tmp_path, "a.csv", "query,retired\nx,yes\ny,\n"), task="checks")
    assert cases.columns == ("query", "retired")
    assert [(case.fields, row) for case, row in cases.with_rows()] == [
        ({"query": "y"}, {"query": "y", "retired": ""})
    ]


def test_overlap_with_the_pool(tmp_path):
    cases = cases_of(write(tmp_path, "a.jsonl", labelled("new", "Seen before")))
    pool = list(cases_of(write(tmp_path, "b.jsonl", labelled("seen  BEFORE", "other"))))
    warning = overlap_warning(cases, pool)
    assert "1 case " in warning and "a.jsonl, line 2" in warning and "b.jsonl, line 1" in warning
    assert overlap_warning(cases, pool[1:]) is None


def test_a_large_file_is_profiled_in_little_memory(tmp_path):
    rows = [{"text": f"{n} {'x' * 200}", "label": n} for n in range(15_000)]
    path = write(tmp_path, "a.jsonl", rows)
    tracemalloc.start()
    cases = cases_of(path)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 500_000
    assert (len(cases.profile.values), len(cases.profile.sample)) == (1000, 200)
    assert cases.profile.sample[0].position < 1000 < 14_000 < cases.profile.sample[-1].position


def test_the_demo_data_is_clean_and_varied():
    cases, pool = (cases_of(EXAMPLES / name) for name in ("reviews.jsonl", "train.jsonl"))
    assert len(cases) >= 150 and len(pool) == 30
    assert set(cases.profile.values) == set(pool.profile.values)
    assert min(Counter(case.tags["kind"] for case in cases).values()) >= 20
    assert cases.warnings == pool.warnings == []
    assert overlap_warning(cases, list(pool)) is None
