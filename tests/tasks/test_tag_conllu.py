import conllu
from support.treebanks import sentence, words

from kurabe.core.case import Case
from kurabe.core.record import Record
from kurabe.data.tables import open_table
from kurabe.tasks.tag.display import write_conllu


def export(tmp_path, *pairs):
    path = tmp_path / "out.conllu"
    records = (
        (case, Record(case.id, "", 0, 0, "answered" if answer else "unreadable", answer=answer))
        for case, answer in pairs
    )
    write_conllu(path, records)
    parsed = conllu.parse(path.read_text(encoding="utf-8"))
    return parsed, [row.values for row in open_table(str(path))]


def test_words_and_spacing_come_back(tmp_path):
    answer = [["#1", "NUM"], ["New York", "PROPN"], ["_", "SYM"], ["|", "SYM"]]
    (parsed,), (row,) = export(tmp_path, (Case("a\nb", {"text": "#1\nNew\tYork _|"}), answer))
    assert [[token["form"], token["upos"]] for token in parsed] == answer
    assert [token["misc"] for token in parsed] == [None, None, {"SpaceAfter": "No"}, None]
    assert (row["id"], row["text"], row["upos"]) == ("a b", "#1 New York _|", answer)


def test_the_words_spell_the_input_whatever_the_reply_did(tmp_path):
    case = sentence("猫/NOUN が/ADP ｶﾞﾗｽ/NOUN を/ADP 割る/VERB")
    answer = words("犬/NOUN が/ADP ガラス/名詞 を/ADP")
    (first, second), rows = export(tmp_path, (case, answer), (case, None))
    assert rows[0]["upos"] == words("猫/_ が/ADP ｶﾞﾗｽ/_ を/ADP 割る/_")
    assert first[2]["xpos"] == "名詞"
    assert ["Missing" in (token["misc"] or {}) for token in first] == [1, 0, 0, 0, 1]
    assert second.metadata["status"] == "unreadable"


def test_a_treebank_survives_the_round_trip(tmp_path, shared_data):
    table = open_table(str(shared_data / "ud_english_ewt/en_ewt-ud-test.conllu"))
    cases = [Case(r.values["id"], {"text": r.values["text"]}, r.values["upos"]) for r in table]
    _, rows = export(tmp_path, *((case, case.expected) for case in cases))
    assert [row["upos"] for row in rows] == [case.expected for case in cases]
