import json

import pytest
from support.agents import Scripted, attempt, environments, observe

from kurabe.core.errors import KurabeError
from kurabe.environments.pages import Search, split_sentences

CANAL = "It is long. It has locks. Barges used it. It froze. Boats use it. Its locks are oak."
PAGES = [
    {"title": "Ash Canal", "text": CANAL},
    {"title": "Red Dwarf", "text": "A comedy."},
    {"title": "Red dwarf", "text": "A star."},
    {"title": "富士山", "text": "富士山は日本の山である。標高は3776メートル。猫はいない。"},
    {"title": "Salt &amp; Oil", "text": "A shop."},
    {"title": "バッグ", "text": "物を入れる。"},
    *({"title": f"Lock {n}", "text": "A lock on a canal."} for n in range(7)),
]


@pytest.fixture
def corpus(tmp_path):
    file = tmp_path / "pages.jsonl"
    file.write_text("\n".join(map(json.dumps, PAGES)))
    return file


async def seen(corpus, *actions):
    return await observe(environments(corpus=corpus), *actions)


async def test_search_gives_five_sentences_whatever_the_case_width_or_quotes(corpus):
    found = await seen(corpus, "search[ash canal]", "Search[ＡＳＨ_Canal]", 'search["Ash Canal"]')
    assert found == [CANAL.removesuffix(" Its locks are oak.")] * 3
    assert await seen(corpus, "search[Red dwarf]", "search: Red Dwarf") == ["A star.", "A comedy."]
    assert await seen(corpus, "search[Salt & Oil]") == ["A shop."]


async def test_a_miss_gives_five_similar_titles(corpus):
    (found,) = await seen(corpus, "search[the Ash canals]")
    assert found.startswith("Could not find [the Ash canals]. Similar: [Ash Canal], [")
    assert found.count("[") == 6


@pytest.mark.parametrize("query", ['zq" OR "', "zq NEAR(zr)", "zq* -zr ^zs:", "*", "'; zq --"])
async def test_a_query_is_only_words(corpus, query):
    assert "or anything similar" in (await seen(corpus, f"search[{query}]"))[0]


async def test_japanese_is_found_inside_text(corpus):
    found = await seen(corpus, "検索[富士山]", "lookup[標高]", "search[日本で高い山]", "search[猫]")
    assert found[:2] == [PAGES[3]["text"], "(Result 1 / 1) 標高は3776メートル。"]
    assert all(text.endswith("Similar: [富士山]") for text in found[2:])
    assert await seen(corpus, "search[ﾊﾞｯｸﾞ]") == ["物を入れる。"]
    assert "Could not find" in (await seen(corpus, "search[バック]"))[0]


async def test_lookup_walks_the_last_page_found(corpus):
    actions = ["lookup[locks]", "search[Ash Canal]", "lookup[LOCKS]", "search[nowhere]"]
    found = await seen(corpus, *actions, *["lookup[locks]"] * 2, *actions[1:3])
    assert found[0].startswith("No page")
    assert found[2] == found[7] == "(Result 1 / 2) It has locks."
    assert found[4:6] == ["(Result 2 / 2) Its locks are oak.", "No more results."]


async def test_lookup_knows_its_page_when_the_search_came_from_the_store(
    corpus, tmp_path, monkeypatch
):
    steps = ["Action: search[Ash Canal]", "Action: lookup[locks]"]
    await attempt("react(steps=2)", Scripted(*steps), tmp_path, environments(corpus=corpus))
    monkeypatch.delattr(Search, "run")  # A real search would now fail.
    model = Scripted(steps[1])
    tried = await attempt("react(steps=3)", model, tmp_path, environments(corpus=corpus))
    assert [step.cached for step in tried.steps("tool")] == [True, True, False]
    assert tried.steps("tool")[2].output == "(Result 2 / 2) Its locks are oak."


async def test_it_is_indexed_once_and_again_after_an_edit(corpus, tmp_path):
    before = environments(corpus=corpus).identity
    await seen(corpus)
    (index,) = (tmp_path / "cache" / "corpora").iterdir()
    made = index.stat().st_mtime_ns
    await seen(corpus)
    assert index.stat().st_mtime_ns == made
    corpus.write_text(corpus.read_text().replace("A star.", "A moon."))
    assert environments(corpus=corpus).identity != before
    assert await seen(corpus, "search[Red dwarf]") == ["A moon."]


async def test_a_folder_of_text_and_markdown(tmp_path):
    folder = tmp_path / "notes"
    (folder / "deep").mkdir(parents=True)
    (folder / ".git").mkdir()
    (folder / ".git" / "secret.txt").write_text("Hidden.")
    (folder / "photo.png").write_bytes(b"\x89PNG\0\0")
    (folder / "empty.txt").touch()
    (folder / "Old_Mill.txt").write_bytes("\ufeffIt grinds\r\ncorn. It is old.\r\n".encode())
    (folder / "川.txt").write_bytes("この川はとても\n長いです。".encode("cp932"))
    (folder / "deep" / "b.md").write_text(
        "---\ntags: x\n---\n# The Bridge\n\n"
        "It is **red**. See [the map](m.png).\n\n## Parts\n- a\n- b"
    )
    actions = [
        "search[old mill]",
        "search[川]",
        "search[The Bridge]",
        "search[b]",
        "search[secret]",
    ]
    found = await seen(folder, *actions)
    assert found[:2] == ["It grinds corn. It is old.", "この川はとても長いです。"]
    assert found[2] == found[3] == "It is red. See the map. - a - b"
    assert "Could not find" in found[4]


@pytest.mark.parametrize(
    "context",
    [[["A", ["One. Two.", " Three."]]], {"title": ["A"], "sentences": [["One. Two.", " Three."]]}],
)
async def test_hotpotqa_paragraphs_keep_their_sentences_and_come_once(tmp_path, context):
    file = tmp_path / "dev.json"
    file.write_text(json.dumps([{"question": "?", "answer": "secret", "context": context}] * 2))
    found = await seen(file, "search[A]", "lookup[two]", "search[secret]")
    assert found[:2] == ["One. Two. Three.", "(Result 1 / 1) One. Two."]
    assert "anything similar" in found[2]


async def test_every_gold_page_of_hotpotqa_is_found(shared_data):
    file = shared_data / "hotpotqa" / "hotpot_dev_distractor_200.json"
    titles = {title for row in json.loads(file.read_text()) for title, _ in row["supporting_facts"]}
    found = await seen(file, *(f"search[{title}]" for title in titles))
    assert len(found) > 390
    assert not [text for text in found if text.startswith("Could not find")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "no such file or folder"),
        ('{"question": "a"}', "needs the columns title and text"),
        ('{"title": "a", "text": ""}', "no text"),
        ('{"title": "a", "text": "b"}\n{"title": ', "line 2"),
        ('{"context": [1, 2]}', "line 1: context must list"),
    ],
)
def test_a_bad_corpus_is_refused_before_any_call(tmp_path, content, message):
    file = tmp_path / "pages.jsonl"
    if content:
        file.write_text(content)
    with pytest.raises(KurabeError, match=message):
        environments(corpus=file)


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. J. R. Lee joined the U.S. Navy in St. Ives.", "It cost 3.5 m.", '"Why?"', "No!"],
        ["It is a rock.[2]", "It is big, e.g. in area."],
        ["彼は「行く。待て。」と言った。", "本当か？", "そうだ"],
    ],
)
def test_sentences(sentences):
    assert split_sentences(" ".join(sentences)) == sentences
