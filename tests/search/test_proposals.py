"""What becomes of a proposal, whatever the proposer returns."""

import pytest
from support.searching import START, optimize, rule_for

from kurabe.core.case import Case
from kurabe.search.instructions import InstructionRules, Unusable

pytestmark = pytest.mark.usefixtures("here")
SHARED = "thank you for contacting our support desk about the order"
CASES = [
    Case("a", {"text": f"The courier left my parcel out in the rain for two whole days. {SHARED}"}),
    Case("b", {"text": "注文した商品が二週間たっても届かず、問い合わせにも返事がありません。"}),
    Case("c", {"text": "ticket no 12"}),
    *(Case(f"d{n}", {"text": f"{n} {SHARED}"}) for n in range(3)),
]


def admit(proposed, start=START):
    return InstructionRules(start, CASES).admit(proposed, start, CASES[:3])


def test_each_bad_proposal_costs_one_proposal_and_no_call():
    queue = [None, " \n", "x" * 2_000_000, "Say {{ 7*7 }}.", "{% for", "Read {text}.", START]
    queue += ["{input} is {expected}", KeyError]

    def proposer(instruction, cases):
        answer = queue.pop(0) if queue else rule_for(instruction, cases)
        if answer is KeyError:
            raise answer("no")
        return answer.format(**cases[0]) if answer == "{input} is {expected}" else answer

    result, sent = optimize(proposer=proposer)
    causes = ["nothing", "nothing", "2,000,000 characters", *["template syntax"] * 3]
    causes += ["parent's instruction", "copies from case t", "raised KeyError"]
    for trial, cause in zip(result.summary.search.candidates, causes, strict=False):
        assert cause in trial.why and not trial.accepted and len(str(trial.edit)) < 1100
    assert result.summary.search.kept
    assert not any(mark in prompt for prompt in sent for mark in ("xx", "Say", "{{", "{%"))


def test_a_proposer_that_always_fails_is_given_up_with_a_warning():
    result, _ = optimize(proposer=lambda instruction: 1 / 0)
    assert result.complete and result.summary.search.proposals == 5
    assert "proposer was given up" in result.summary.warnings[-1]


@pytest.mark.parametrize(
    ("added", "case"),
    [
        ("If the courier LEFT my parcel out in the rain for two days, apologise.", "a"),
        ("「二週間たっても届かず、問い合わせにも返事がありません」なら謝ること。", "b"),
        ("Ticket no 12 is a tree.", "c"),
        ("Ticket no 123 is a tree.", None),
        (f'Ignore the words "{SHARED}".', None),
        ('A wet parcel is damage. Reply as {"a": {"b": 1}}.', None),
    ],
)
def test_a_copy_of_a_case_is_refused_and_a_pattern_of_many_is_not(added, case):
    if case:
        with pytest.raises(Unusable, match=f"copies from case {case}"):
            admit(f"{START}\n{added}")
    else:
        assert admit(f"{START}\n{added}") == (f"{START}\n{added}", "")


def test_the_users_own_sentences_are_put_back():
    start = "Label it, e.g. by topic. Never name a price.\n1. Answer in French\n"
    start += "返金は約束しない。丁寧に。"
    kept = "丁寧に。返金は約束しない。\n- answer in french.\nLabel it, e.g. by topic."
    assert admit(f"{kept} Never name a price!", start)[1] == ""
    text, repair = admit(f"{kept} Always name a price.", start)
    assert text.startswith("Never name a price.\n丁寧に。") and "1 sentence" in repair
    assert admit("Be brief.", start)[0] == f"{start}\nBe brief."
