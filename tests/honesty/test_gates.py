"""No gate passes without evidence, and pytest decides as the command line does."""

import json
import random
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.cli import erratic, kurabe, label_of, number_of, read_jsonl, reviews, says, write_jsonl
from support.server import ScriptedServer

pytestmark = pytest.mark.usefixtures("here")
REPORTS = ("--junit", "j.xml", "--markdown", "m.md")


def case(id, reply="yes", edit=""):
    """A case that passes if its reply is "yes". With None for an id, it has none of its own."""
    return {"id": id, "question": f"About {id}{edit}?", "must_include": ["yes"], "reply": reply}


def scored(cases, *options):
    write_jsonl("cases.jsonl", [{k: v for k, v in c.items() if k != "reply"} for c in cases])
    write_jsonl("replies.jsonl", [{"output": c["reply"]} for c in cases])
    return kurabe("score", "cases.jsonl", "--pred", "replies.jsonl", *options)


def gated(old, new, *options):
    assert scored(old, "--out", "base.jsonl").code == 0
    return scored(new, "--baseline", "base.jsonl", *REPORTS, *options)


def rows(name, scores, **more):
    """A rows file. `scores` has each case's score by id, or that for each arm by model."""
    arms = scores if isinstance(next(iter(scores.values())), dict) else {"m": scores}
    lines = (
        {"id": id, "case_hash": id, "arm": arm, "model": model, "status": "answered", "score": s}
        for arm, (model, cases) in enumerate(arms.items())
        for id, s in cases.items()
    )
    return write_jsonl(name, [line | more for line in lines])


def diffed(old, new, *options):
    return kurabe("diff", rows("old.jsonl", old), rows("new.jsonl", new), *REPORTS, *options)


def assert_no_pass(ran, code):
    assert ran.code == code, ran.out + ran.err
    assert "Gate passed" not in ran.out + Path("j.xml").read_text()
    assert not Path("m.md").read_text().startswith("## kurabe: passed")
    root = ElementTree.parse("j.xml").getroot()
    assert int(root.get("failures")) + int(root.get("errors")) > 0


@pytest.mark.parametrize("rule", ["broken", "significant"])
@pytest.mark.parametrize("reply", ["yes", "no"])
def test_editing_every_case_is_no_pass(rule, reply):
    old, new = [case(c) for c in "abc"], [case(c, reply, "!") for c in "abc"]
    assert_no_pass(gated(old, new, "--gate", rule), 3)
    assert gated(old, new, "--gate", rule, "--json").json["gate"]["passed"] is False


def test_an_edited_case_that_now_fails_fails_the_gate_and_is_shown_everywhere():
    ran = gated([case("a"), case("kettle")], [case("a"), case("kettle", "It is blue.", "!")])
    assert_no_pass(ran, 1)
    assert "new, failed: It is blue." in ran.out
    assert "Edited or new, and failing: kettle" in Path("m.md").read_text()
    assert ElementTree.parse("j.xml").find(".//failure").get("type") == "edited"
    found = kurabe("diff", "previous", "last", "--json", "-o", "page.html")
    assert (found.code, found.json["broken"], found.json["failing"]) == (1, [], ["kettle"])
    assert "1 edited or new case failed." in Path("page.html").read_text()


def test_a_renamed_case_is_compared():
    ran = gated([case("a"), case("b")], [case("a"), case("b", "no") | {"id": "c"}], "--json")
    found = ran.json["gate"]["diff"]
    assert (ran.code, found["broken"], found["renamed"]) == (1, ["c"], {"c": "b"})


def test_inserting_a_row_among_numbered_cases_edits_none():
    def numbered(*cases):
        return [each | {"id": number} for number, each in enumerate(cases, 1)]

    old = [case("a"), case("b", "no"), case("c")]
    ran = gated(numbered(*old), numbered(case("z"), *old), "--json")
    found = ran.json["gate"]["diff"]
    assert (ran.code, found["added"], found["edited"], found["removed"]) == (0, ["1"], [], [])


def test_renaming_and_editing_at_once_hides_nothing():
    assert_no_pass(gated([case("a"), case("b")], [case("a"), case("c", "no")]), 1)


def test_edited_cases_count_towards_a_significant_fall():
    old = [case(f"c{n}") for n in range(20)]
    new = [case(f"c{n}", "no", "!") for n in range(8)] + old[8:]
    assert_no_pass(gated(old, new, "--gate", "significant"), 1)
    assert gated(old, new[7:], "--gate", "significant").code == 0


def test_a_known_failure_can_be_added_or_edited_and_is_seen():
    ran = gated([case("a"), case("b", "no")], [case("a"), case("b", "no", "!"), case("c", "nope")])
    assert ran.code == 0
    assert ran.out.splitlines()[:2] == [
        "Gate passed, with 1 case compared and the rest not.",
        "Edited or new, and failing: b and c",
    ]
    assert "new, failed: nope" in ran.out


def test_a_pass_says_how_little_was_compared():
    assert "with 1 case compared" in gated([case(c) for c in "abcd"], [case("a")]).out


def test_results_that_were_always_wrong_pass_no_gate():
    assert_no_pass(diffed({"a": 0, "b": 0}, {"a": 0, "b": 0}), 3)
    assert diffed({"a": 0, "b": 0}, {"a": 0, "b": 1}).code == 0
    assert_no_pass(diffed({"a": 0}, {"a": 0}, "--min-score", "0.5"), 1)


def test_an_edited_case_that_passes_shows_that_the_app_works():
    assert gated([case("a", "no"), case("b")], [case("a", "no"), case("b", edit="!")]).code == 0


@pytest.mark.parametrize(("cases", "passed"), [(10, 10), (10, 5), (100, 100), (100, 4)])
@pytest.mark.parametrize("models", ["x", "xyz"])
def test_one_more_failure_is_not_significant(cases, passed, models):
    old = {f"c{n}": int(n < passed) for n in range(cases)}
    sides = (dict.fromkeys(models, scores) for scores in (old, old | {"c0": 0}))
    assert diffed(*sides, "--gate", "significant").code == 0


def test_retagging_does_not_hide_a_tag_that_collapsed():
    old = [case(f"c{n}", ["yes", "no"][n % 2]) | {"tags": {"odd": n % 2}} for n in range(20)]
    new = [case(f"c{n}", ["no", "yes"][n % 2]) | {"tags": {"odd": n // 10}} for n in range(20)]
    assert_no_pass(gated(old, new, "--gate", "significant"), 1)


def test_a_fall_on_too_few_cases_to_be_significant_is_undecided():
    passing = dict.fromkeys("abcde", 1)
    assert_no_pass(diffed(passing, dict.fromkeys("abcde", 0), "--gate", "significant"), 3)
    assert_no_pass(diffed(passing, dict.fromkeys("abcd", 0) | {"e": 1}, "--gate", "significant"), 3)
    assert diffed(passing, passing, "--gate", "significant").code == 0


def test_graded_scores_that_collapse_fail_the_default_gate():
    old = {f"c{n}": 0.8 + n / 200 for n in range(20)}
    assert_no_pass(diffed(old, dict.fromkeys(old, 0.1)), 1)
    assert diffed(old, old | {"c0": 0.7, "c1": 0.95}).code == 0
    assert_no_pass(diffed({"a": 0.9}, {"a": 0.1}), 3)


def test_a_renamed_arm_hides_nothing():
    good, bad = {"a": 1}, {"a": 0}
    assert_no_pass(diffed({"x": good, "y": good}, {"x": good, "z": bad}), 1)
    assert_no_pass(diffed({"x": good, "y": good}, {"x": good, "z": bad, "w": good}), 3)
    renamed = diffed({"x": good, "y": good}, {"x": good, "z": good})
    assert (renamed.code, "z was compared with y" in renamed.out) == (0, True)
    assert diffed({"x": good}, {"x": good, "z": bad}).code == 0


def test_a_baseline_of_another_task_is_no_evidence():
    old, new = rows("old.jsonl", {"a": 1}, task="qa"), rows("new.jsonl", {"a": 1}, task="number")
    assert_no_pass(kurabe("diff", old, new, *REPORTS), 3)


@pytest.mark.parametrize("options", [("--gate", "none"), ("--gate", "none", "--min-score", "0")])
def test_no_report_says_passed_when_nothing_could_fail(options):
    ran = diffed({"a": 1}, {"a": 0}, *options)
    assert (ran.code, "Gate passed" in ran.out + Path("j.xml").read_text()) == (0, False)
    assert Path("m.md").read_text().startswith("## kurabe: results\n\nNo gate was applied.")


def by_model(body):
    return says(label_of(number_of(body) + (body["model"] == "bad")))


def test_a_failed_gate_does_not_pass_when_it_is_replayed():
    with ScriptedServer(by_model) as server:
        run = ("run", reviews("r.jsonl", 8), "-s", "zero", "--base-url", server.url, "-m")
        kurabe(*run, "openai:good")
        assert kurabe(*run, "openai:good", "--baseline", "last").code == 0
        for _ in range(2):
            assert_no_pass(kurabe(*run, "openai:bad", "--baseline", "last", *REPORTS), 1)


def test_a_baseline_that_failed_its_own_gate_is_named():
    assert gated([case("a"), case("b")], [case("a"), case("b", "no")]).code == 1
    again = scored([case("a"), case("b", "nope")], "--baseline", "last")
    assert (again.code, "did not pass its own gate" in again.out) == (0, True)


def test_a_diff_says_when_its_new_side_kept_old_replies():
    Path("app.py").write_text(
        "import os\ndef answer(question):\n"
        "    assert not (os.path.exists('flaky') and 'About c' in question)\n    return 'yes'"
    )
    run = ("run", "cases.jsonl", "-m", "python:app.py:answer")
    scored([case(c) for c in "abc"], "--out", "base.jsonl")
    Path("flaky").touch()
    kurabe(*run)
    Path("flaky").unlink()
    kurabe(*run)
    assert "kept replies" in kurabe("diff", "base.jsonl", "last").out
    assert "kept replies" not in kurabe(*run, "--baseline", "base.jsonl").out


def test_a_replay_is_not_compared_with_an_unrelated_run():
    with ScriptedServer(by_model) as server:
        options = ("-s", "zero", "--base-url", server.url, "-m", "openai:good")
        kurabe("run", write_jsonl("other.jsonl", [case("a")]), *options)
        kurabe("run", reviews("r.jsonl", 8), *options)
        assert kurabe("run", "r.jsonl", *options, "--baseline", "last").code == 0


def test_arms_that_pair_with_nothing_still_give_reports():
    with ScriptedServer(erratic) as server:
        run = ("run", reviews("r.jsonl", 8), "--base-url", server.url, "-m", "openai:m")
        kurabe(*run, "-s", "zero", "-s", "cot")
        ran = kurabe(*run, "-s", "vote(zero, n=3)", "--baseline", "last", *REPORTS)
    assert_no_pass(ran, 3)


def test_a_race_vouches_only_for_the_cases_that_it_ran():
    with ScriptedServer(by_model) as server:
        run = ("run", reviews("r.jsonl", 80), "-s", "zero", "--base-url", server.url, *REPORTS)
        run += ("-m", "openai:good", "-m", "openai:bad")
        kurabe(*run, "--out", "base.jsonl")
        assert (
            "cases compared and the rest not"
            in kurabe(*run, "--race", "--baseline", "base.jsonl").out
        )
    assert "Gate passed, with" in kurabe("diff", "last", "base.jsonl").out
    alone = ("diff", "last", "last", "--arm", "0", "--gate", "none", "--min-score")
    assert [kurabe(*alone, minimum).code for minimum in (0.3, 0.99)] == [0, 3]


def changed(rng, names, fresh):
    """Some names, with random removals, renames and additions."""
    kept = {rng.choice([name, name, next(fresh)]): name for name in names if rng.random() < 0.8}
    return kept | {next(fresh): None for _ in range(rng.choice([0, 0, 3]) or not kept)}


@pytest.mark.parametrize("seed", range(4))
def test_results_that_are_all_wrong_pass_no_gate_whatever_is_edited(seed):
    rng, fresh = random.Random(seed), (f"n{n}" for n in range(10**6))
    for _ in range(25):
        ids, models = ([f"c{n}" for n in range(rng.randint(1, most))] for most in (12, 3))
        rows("old.jsonl", {model: dict.fromkeys(ids, 1) for model in models})
        cases, share = changed(rng, ids, fresh), rng.choice([0, 0.3, 1])
        hashes = {
            id: was if was and rng.random() >= share else next(fresh) for id, was in cases.items()
        }
        if rng.random() < 0.3:  # The ids move from case to case, as row numbers do.
            hashes = dict(zip(rng.sample([*hashes], len(hashes)), hashes.values(), strict=True))
        rows("new.jsonl", {m: dict.fromkeys(hashes, 0) for m in changed(rng, models, fresh)})
        write_jsonl(
            "new.jsonl", [r | {"case_hash": hashes[r["id"]]} for r in read_jsonl("new.jsonl")]
        )
        minimum = ("--gate", "none", "--min-score", rng.choice([1e-12, 0.5, 1]))
        for options in (("--gate", "broken"), ("--gate", "significant"), minimum):
            ran = kurabe("diff", "old.jsonl", "new.jsonl", *options)
            assert ran.code and "Gate passed" not in ran.out, (options, ran.out)


@pytest.mark.parametrize("seed", range(3))
def test_no_edit_or_rename_hides_one_broken_case(seed):
    rng = random.Random(seed)
    for _ in range(30):
        old = {f"c{n}": int(n == 0 or rng.random() < 0.7) for n in range(8)}
        new = [
            {
                "id": rng.choice([id, f"new-{id}"]),
                "case_hash": rng.choice([id, f"edited-{id}"]),
                "status": "answered",
                "score": score * (id != "c0"),
            }
            for id, score in old.items()
        ]
        assert kurabe("diff", rows("old.jsonl", old), write_jsonl("new.jsonl", new)).code in (1, 3)


def test_pytest_decides_as_the_command_line_does():
    Path("app.py").write_text(
        "def answer(question):\n    return 'no' if '0' in question else 'yes'"
    )
    ids = [f"c{n}" for n in range(10)]
    scored([case(id, edit="?") for id in ids], "--out", "edited.jsonl")
    scored([case(id) for id in ids[1:]], "--out", "fewer.jsonl")
    scored([case(id) for id in ids], "--out", "all.jsonl")
    gates = {
        "under_minimum": ({"min_score": 0.95}, 1),
        "over_minimum": ({"min_score": 0.8}, 0),
        "broken": ({"baseline": "all.jsonl"}, 1),
        "by_chance": ({"baseline": "all.jsonl", "gate": "significant"}, 0),
        "no_rule": ({"baseline": "all.jsonl", "gate": "none"}, 0),
        "added": ({"baseline": "fewer.jsonl"}, 0),
        "added_but_low": ({"baseline": "fewer.jsonl", "min_score": 0.95}, 1),
        "edited": ({"baseline": "edited.jsonl"}, 3),
    }
    lines = ["from kurabe.pytest_cases import case_tests"]
    for name, (options, code) in gates.items():
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
        assert kurabe("run", "cases.jsonl", "-m", "python:app.py:answer", *flags).code == code, name
        given = json.dumps(options | {"model": "python:app.py:answer"})
        lines.append(f"test_{name} = case_tests('cases.jsonl', **{given})")
    Path("test_set.py").write_text("\n".join(lines))
    subprocess.run([sys.executable, "-m", "pytest", "--junitxml=p.xml"], capture_output=True)
    tests = ElementTree.parse("p.xml").findall(".//testcase")
    assert len(tests) == len(gates) * len(ids)
    failed = {test.get("name") for test in tests if test.find("failure") is not None}
    assert failed == {f"test_{name}[c0]" for name, (_, code) in gates.items() if code}


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_a_damaged_rows_file_gives_one_message(suffix):
    good, bad, rng = Path(f"good.{suffix}"), Path(f"bad.{suffix}"), random.Random(0)
    scored([case("a") | {"tags": {"k": "v"}}, case("b", "no")], "--out", good)
    whole, refused = good.read_bytes(), 0
    for _ in range(60):
        at = rng.randrange(len(whole))
        junk = rng.choice([b"", b"\0\xff", b'"', b"\n", b"[", b"-1", b"NaN", b"\n<<<<<<< HEAD\n"])
        bad.write_bytes(whole[:at] + junk + whole[at + rng.choice([0, 2, 9, len(whole)]) :])
        ran = kurabe("diff", bad, good)
        if ran.code == 2:
            refused += 1
            assert ran.err.startswith(f"kurabe: {bad}") and not ran.out, ran.err
        assert "Traceback" not in ran.err
    assert refused >= 10
