import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.datafiles import write

from kurabe.core.errors import KurabeError
from kurabe.data import limits
from kurabe.data.yamlfile import load_yaml

BOMB = "a0: &a0 [x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)
TOWER = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 99))


def load(folder, content):
    return load_yaml(Path(write(folder, "a.yaml", content)))


@pytest.mark.parametrize(
    "written",
    ["NA", "007", "no", "Yes", "1.10", "2024-03-01", "12:30", "1e3", "0x1F", "1_000", "True", "+1"],
)
def test_a_case_value_stays_as_written(tmp_path, written):
    assert load(tmp_path, f"- label: {written}\n") == [{"label": written}]


def test_settings_are_numbers_but_labels_keep_their_spelling(tmp_path):
    content = "margin: 0.020\nrace: True\nn: 5\nlabels: [no, 1.10]\nlabel_map: {0: 007}\nx:\n"
    assert load(tmp_path, content) == {
        "margin": 0.02,
        "race": True,
        "n": 5,
        "labels": ["no", "1.10"],
        "label_map": {"0": "007"},
        "x": None,
    }


def test_a_schema_inside_a_case_has_numbers(tmp_path):
    [case] = load(tmp_path, "- {max_chars: 160, json_schema: {minimum: 0.50}, id: '5'}")
    assert case == {"max_chars": 160, "json_schema": {"minimum": 0.5}, "id": "5"}


def test_anchors_and_merges(tmp_path):
    content = "- &base {doc: &d long, q: one}\n- q: two\n  <<: *base\n- doc: *d\n"
    assert load(tmp_path, content)[1:] == [{"doc": "long", "q": "two"}, {"doc": "long"}]


def test_unicode_line_breaks_are_text(tmp_path):
    assert load(tmp_path, "- a\x85b\u2028c\r\n") == ["a\x85b\u2028c"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BOMB, "aliases expand past the limit"),
        (f"- &a\n  ? {'k' * 10**6}\n" + "- *a\n" * 101, "aliases expand past the limit"),
        (TOWER, "nested deeper"),
        ("[" * 5000, "line 1: .*nested deeper"),
        ("&a [*a]", "line 1: .*nested deeper"),
        ("- a\n- *b", "line 2: .*undefined alias"),
        ("a: 1\nb: 2\na: 3\n", "line 3: the key 'a' was already given on line 1"),
        ("- ok\n- !!python/name:os.getcwd ''\n", "line 2: the tag"),
        ("- a: b\n- q: Note: this\n", "line 2: this is not valid YAML"),
        ("- ok\n- bell \x07\n", "line 2: .*control characters"),
        ("- a\n---\n- b\n", "line 3: a second document"),
        ("prompt: {{ text }}\n", "line 1: a key must be plain text"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_faults_name_their_line(tmp_path, content, message):
    with pytest.raises(KurabeError, match=message):
        load(tmp_path, content)


def test_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "YAML_BYTES", 10)
    with pytest.raises(KurabeError, match="larger than the limit"):
        load(tmp_path, "- more than ten bytes")


_TEXT = st.text("ab :#-[]\"'\né<", max_size=6)


@settings(derandomize=True, max_examples=80, deadline=None, database=None)
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers(-(10**9), 10**9) | _TEXT,
        lambda inner: st.lists(inner) | st.dictionaries(_TEXT, inner),
        max_leaves=10,
    )
)
def test_json_is_read_as_itself(tmp_path_factory, data):
    assert load(tmp_path_factory.getbasetemp(), json.dumps([data])) == [data]
