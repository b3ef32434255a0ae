import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

import pytest

from kurabe.core.errors import KurabeError
from kurabe.data.yamlfile import load_yaml
from kurabe.evalsets.casefile import CaseFile
from kurabe.evalsets.feedback import log_feedback
from kurabe.evalsets.importing import import_cases
from kurabe.evalsets.upkeep import add_case, add_twins, new_row, read_cases, retire

WRITTEN = """\
# 大事なメモ
- id: 007   # keep the zeros
  question: &q 'Price?'
  must_include: [1.10,   "x"]

# about b
- {id: b, question: Colour?, max_chars: 9}
# the end
"""
LAYOUTS = {
    "plain.yaml": WRITTEN.encode(),
    "windows.yaml": WRITTEN.replace("\n", "\r\n").encode("utf-8-sig"),
    "wide.yaml": WRITTEN.encode("utf-16"),
    "legacy.yaml": WRITTEN.encode("cp932"),
    "unended.yaml": WRITTEN.removesuffix("\n# the end\n").encode(),
    "indented.yml": (
        "---\n" + "".join(f"  {s}\n" for s in WRITTEN.splitlines()) + "...\n"
    ).encode(),
    "list.json": b'[{"id": "007", "q": "a", "max_chars": 9},\n {"id":"b","q":"b","max_chars":9}]',
    "lines.jsonl": b'{"id":"007","q":"a","max_chars":9}\n\n{"id":"b","q":"b","max_chars":9}',
}


def ids(path):
    return [case.id for case in read_cases(path)[0]]


@pytest.mark.parametrize("name", LAYOUTS)
def test_edits_only_add_to_what_the_user_wrote(tmp_path, name):
    path = tmp_path / name
    path.write_bytes(LAYOUTS[name])
    add_case(path, new_row({"question": "新しい: 質問"}, {"must_include": ["46,000"]}, id="c"))
    assert ids(path) == ["007", "b", "c"]
    retire(path, ["007", "b"], "gone: for good")
    assert ids(path) == ["c"]
    mark = {"reason": "gone: for good", "date": date.today().isoformat()}
    assert [row.get("retired") for row in CaseFile(path).rows] == [mark, mark, None]
    after = iter(path.read_bytes())
    assert all(byte in after for byte in LAYOUTS[name])
    assert [file.name for file in tmp_path.iterdir()] == [name]
    assert not name.endswith(".json") or len(json.loads(path.read_bytes())) == 3


@pytest.mark.parametrize("start", [None, "", "# none yet", "[]\n", "# none yet\n[]  # really\n"])
def test_a_first_case(tmp_path, start):
    path = tmp_path / "cases.yaml"
    if start is not None:
        path.write_text(start)
    add_case(path, new_row({"q": "a"}, {"max_chars": 9}, id="a"))
    assert ids(path) == ["a"]
    assert path.read_text().count("#") == (start or "").count("#")


@pytest.mark.parametrize("name", ["cases.yaml", "cases.jsonl", "cases.json"])
def test_any_text_reads_back(tmp_path, name):
    rng = random.Random(0)
    pieces = [
        *"\n\n\r\t \x85\u2028\ufeff\x00\x1b'\"#:-|>{[&*!%あ😀",
        "no",
        "1e+20",
        "007",
        "null",
        "1.10",
    ]
    for number in range(40):
        text = "".join(rng.choices(pieces, k=rng.randint(1, 4)))
        fields = {"n": number, "q": text, "nested": [{"k": text}, text]}
        add_case(tmp_path / name, new_row(fields, {"max_chars": 9}))
        assert CaseFile(tmp_path / name).rows[-1].items() >= fields.items()


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda p: add_case(p, new_row({"question": " ＰＲＩＣＥ? "})), "already has this input"),
        (lambda p: add_case(p, new_row({"question": "new"}, id="b")), "already has a case"),
        (lambda p: add_case(p, new_row({"question": "new"}, {"must_match": "("})), "regular"),
        (lambda p: retire(p, ["b"], " "), "needs a reason"),
        (lambda p: retire(p, ["b", "008"], "why"), "no case '008'"),
    ],
)
def test_a_refused_edit_changes_nothing(tmp_path, edit, cause):
    path = tmp_path / "cases.yaml"
    path.write_text(WRITTEN)
    with pytest.raises(KurabeError, match=cause):
        edit(path)
    assert path.read_text() == WRITTEN


def test_an_edit_that_would_reach_another_case_is_refused(tmp_path):
    path, text = tmp_path / "cases.yaml", "- &a {id: a, q: a, max_chars: 9}\n- {<<: *a, id: b}\n"
    path.write_text(text)
    with pytest.raises(KurabeError, match="by hand"):
        retire(path, ["a"], "old")
    assert path.read_text() == text


def test_a_case_without_an_id_is_retired_by_the_one_a_run_shows(tmp_path):
    path = tmp_path / "cases.yaml"
    path.write_text("- q: a\n  max_chars: 9\n- q: b\n  retired: false\n  max_chars: 9\n")
    first, second = ids(path)
    retire(path, [second], "old")
    assert ids(path) == [first]


def test_editors_take_turns(tmp_path):
    path = tmp_path / "cases.yaml"
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: add_case(path, new_row({"q": n}, {"max_chars": 9})), range(12)))
    assert len(ids(path)) == 12


def test_twins(tmp_path):
    path = tmp_path / "cases.yaml"
    path.write_text(
        """
- id: en
  doc: It holds 1.2 litres. Dr. Lee paid 11.2 dollars. It is red.
  question: How much does it hold?
  must_include: ["1.2"]
  tags: {behaviour: answer}
- {id: ja, doc: ４６，０００円です。水曜は休みです。, question: 年会費は？, must_include: "46000"}
- {id: whole, doc: It is red., question: Colour?, must_include: red}
"""
    )
    assert add_twins(path).drafts == ["en-unanswerable", "ja-unanswerable"]
    english, japanese = load_yaml(path)[3:]
    assert english["doc"] == "Dr. Lee paid 11.2 dollars. It is red."
    assert (english["expect"], english["tags"]) == ("abstain", {"behaviour": "abstain"})
    assert (japanese["doc"], japanese["must_not_include"]) == ("水曜は休みです。", ["46000"])
    assert ids(path) == ["en", "ja", "whole"]
    assert add_twins(path).drafts == []
    with pytest.raises(KurabeError, match="no twin"):
        add_twins(path, ["whole"])


def test_a_log_becomes_drafts_once(tmp_path):
    path, log = tmp_path / "cases.yaml", tmp_path / "logs/feedback.jsonl"
    path.write_text(WRITTEN)
    log_feedback(log, {"question": "Size?"}, "Huge", correction="Not stated", tags={"by": "chat"})
    log_feedback(log, "size?", "Vast", "retried")
    log_feedback(log, {"question": "colour?"}, "Blue")
    with log.open("a") as stream:
        stream.write('{"user_id": 7, "question": "Age?", "answer": "9"}\n{"input": {"que')
    added = import_cases(path, log)
    assert (len(added.drafts), len(added.duplicates)) == (2, 2)
    assert "line 5" in added.notes[0]
    size, age = load_yaml(path)[2:]
    assert size["note"] == "corrected; the reply was: Huge; corrected to: Not stated"
    assert age.keys() == {"id", "draft", "note", "question"}
    assert ids(path) == ["007", "b"]
    assert import_cases(path, log).drafts == []


def test_a_log_is_not_taken_for_the_set(tmp_path):
    path, log = tmp_path / "cases.yaml", tmp_path / "feedback.jsonl"
    path.write_text(WRITTEN)
    log_feedback(log, "Size?", "Huge")
    with pytest.raises(KurabeError, match="not an eval set"):
        import_cases(log, path)


def test_processes_share_a_log(tmp_path):
    log = tmp_path / "log.jsonl"
    script = (
        "import kurabe, sys\nfor n in range(50): kurabe.log_feedback(sys.argv[1], 'q', 'あ' * 9000)"
    )
    writers = [subprocess.Popen([sys.executable, "-c", script, log]) for _ in range(3)]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert [len(json.loads(line)["reply"]) for line in log.open("rb")] == [9000] * 150


PROMPTFOO = """
prompts: ['{{q}}']
defaultTest:
  assert: [{type: not-icontains, value: as an AI}]
assertionTemplates:
  polite: {type: llm-rubric, value: Is polite}
tests:
  - description: Capital city
    vars: {q: Capital of France?, city: Paris}
    metadata: {topic: geography}
    assert:
      - {type: contains, value: '{{ city }}'}
      - {type: contains-any, value: [is, was]}
      - {type: contains-any, value: [a.b, c]}
      - $ref: '#/assertionTemplates/polite'
      - {type: javascript, value: output.length < 9}
      - {type: latency, threshold: 500}
  - vars: {q: [one, two]}
    threshold: 0.5
    assert: [{type: is-json}]
  - file://more.csv
  - file://generate.js
"""


def test_promptfoo(tmp_path):
    path, config = tmp_path / "cases.yaml", tmp_path / "promptfooconfig.yaml"
    config.write_text(PROMPTFOO)
    (tmp_path / "more.csv").write_text("q,__expected1,__expected2\n2+2?,4,similar(0.8): four\n")
    added = import_cases(path, config)
    capital, one, two, sum_ = load_yaml(path)
    assert capital.pop("note").endswith("javascript (output.length < 9), latency (500)")
    assert capital == {
        "id": "capital-city",
        "q": "Capital of France?",
        "city": "Paris",
        "must_not_include": ["as an AI"],
        "must_include_all": ["Paris"],
        "must_include": ["is", "was"],
        "must_match": [r"a\.b|c"],
        "rubric": ["Is polite"],
        "tags": {"topic": "geography"},
    }
    assert [(row["q"], row["draft"]) for row in (one, two)] == [("one", True), ("two", True)]
    assert sum_["must_match"] == [r"(?-i:\A4\Z)"]
    for lost in ("javascript", "latency", "threshold", "similar", "generate.js"):
        assert lost in " ".join(added.notes)
    assert len(import_cases(path, config).duplicates) == 4


def test_a_promptfoo_variable_that_becomes_the_expected_answer_is_named(tmp_path):
    source = tmp_path / "tests.yaml"
    source.write_text("- {vars: {q: a, expected: b}, assert: [{type: regex, value: c}]}\n")
    assert "`expected` is now" in import_cases(tmp_path / "cases.yaml", source).notes[0]


def test_a_bare_list_of_promptfoo_tests(tmp_path):
    source = tmp_path / "tests.yaml"
    source.write_text("- vars: {q: a}\n  assert: [{type: is-refusal}]\n- vars: {q: b}\n")
    added = import_cases(tmp_path / "cases.jsonl", source)
    assert (len(added.cases), len(added.drafts)) == (1, 1)


def test_a_promptfoo_test_left_with_nothing_to_require_is_a_draft(tmp_path):
    source = tmp_path / "tests.yaml"
    forbid, similar = "{type: not-contains, value: AI}", "{type: similar, value: four}"
    source.write_text(
        f"- {{description: lost, vars: {{q: a}}, assert: [{forbid}, {similar}]}}\n"
        f"- {{description: whole, vars: {{q: b}}, assert: [{forbid}]}}\n"
    )
    added = import_cases(tmp_path / "cases.jsonl", source)
    assert (added.cases, added.drafts) == (["whole"], ["lost"])


def imported(tmp_path, *assertions):
    source, path = tmp_path / "tests.json", tmp_path / "cases.yaml"
    source.write_text(json.dumps([{"vars": {"q": "a", "order": "12"}, "assert": assertions}]))
    notes = import_cases(path, source).notes
    return load_yaml(path)[0], " ".join(notes)


def test_promptfoo_assertions_on_tools_are_met_by_the_same_calls(tmp_path):
    refund = {"name": "refund", "args": {"id": "{{ order }}"}, "mode": "partial"}
    row, notes = imported(
        tmp_path,
        {"type": "trajectory:tool-used", "value": "refund"},
        {"type": "trajectory:tool-args-match", "value": refund},
        {"type": "trajectory:tool-sequence", "value": {"steps": ["find", "refund"]}},
        {"type": "not-trajectory:tool-used", "value": ["delete"]},
        {"type": "trajectory:tool-used", "value": "email"},
        {"type": "trajectory:tool-used", "value": {"pattern": "f*", "min": 2}},
    )
    assert row["must_call"] == [{"name": "find"}, {"name": "refund", "args": {"id": "12"}}]
    assert row["calls_in_order"] and row["must_not_call"] == [{"name": "delete"}]
    assert "email" in notes and "pattern" in notes and "refund" not in notes


def test_promptfoo_assertions_by_a_judge_become_rubrics(tmp_path):
    row, notes = imported(
        tmp_path,
        {"type": "context-faithfulness", "threshold": 0.9},
        {"type": "answer-relevance"},
        {"type": "factuality", "value": "It opens at 9."},
        {"type": "equals", "value": {"open": 9}},
        {"type": "context-recall", "value": "x"},
        {"type": "latency", "threshold": 500},
    )
    assert row["rubric"][:2] == ["faithful_to_context", "answers_question"]
    assert row["rubric"][2].endswith("It opens at 9.") and json.loads(row["equals"]) == {"open": 9}
    assert all(x in notes for x in ("threshold of context-f", "context-recall", "--max-p95"))


def test_a_quoted_comma_in_a_promptfoo_list_stays_in_its_item(tmp_path):
    source = Path(__file__).parents[1] / "cases/files/promptfoo_commas.csv"
    import_cases(tmp_path / "cases.yaml", source)
    lamp, flag = load_yaml(tmp_path / "cases.yaml")
    assert lamp["must_include_all"] == ["2,400", "yen"]
    assert flag["must_include"] == ["red, white", "blue"]


def test_what_promptfoo_means_otherwise_is_not_taken_as_it_looks(tmp_path):
    nested = {"name": "find", "args": {"filter": {"open": True}}}
    row, notes = imported(tmp_path, {"type": "not-trajectory:tool-args-match", "value": nested})
    assert row["draft"] and "not carried over" in notes
    (tmp_path / "t.csv").write_text("q,__expected\nb,finish-reason:stop\n")
    assert import_cases(tmp_path / "a.yaml", tmp_path / "t.csv").drafts
    test = {"vars": {"q": ["x", "y"]}, "options": {"disableVarExpansion": True}}
    (tmp_path / "t.json").write_text(json.dumps([test]))
    import_cases(tmp_path / "b.yaml", tmp_path / "t.json")
    assert [row["q"] for row in load_yaml(tmp_path / "b.yaml")] == [["x", "y"]]
