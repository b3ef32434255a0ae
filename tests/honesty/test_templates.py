"""A template sends what its writer meant, or is refused before any call."""

import pytest
from support.asking import refusal, run, said

CHOICES = [{"question": "Grass?", "choices": ["red", "green"], "answer": "B"}]
COLUMNS = [{"question": "Grass?", "A": "red", "B": "green", "answer": "B"}]
PASSAGE = [{"context": "Grass is green.", "question": "Grass?", "answer": "green"}]


def prompted(here, template, rows=PASSAGE):
    (here / "p.txt").write_text(template)
    return run(rows, "--prompt", "p.txt")


@pytest.mark.parametrize(
    ("rows", "template"),
    [(CHOICES, "{{ question }}"), (CHOICES, "{question} {labels}"), (COLUMNS, "{question} {A}")],
)
def test_the_options_may_not_be_left_out(here, rows, template):
    ran, sent = prompted(here, template, rows)
    assert "leaves out the options" in refusal(ran) and sent == "[]"


@pytest.mark.parametrize(
    "template",
    [
        "{{ input }}",
        "Be brief.",
        "{{ question }} (A) red (B) green",
        "{{ question }}{% for c in choices %} {{ loop.revindex }} {{ c }}{% endfor %}",
    ],
)
def test_every_way_to_show_the_options(here, template):
    ran, sent = prompted(here, template, CHOICES)
    assert ran.code == 0 and "green" in sent and "leaves out" not in said(ran)


@pytest.mark.parametrize(
    "template",
    [
        "{{ context }}\n{question}",
        "{% if true %}\n{ question }{% endif %}",
        "{context}\n{question!r}",
        "Answer:\n{ question }",
    ],
)
def test_a_placeholder_is_not_sent_as_it_is_written(here, template):
    message = refusal(prompted(here, template)[0])
    assert "p.txt, line 2" in message and "{{ question }}" in message


def test_other_braces_are_text(here):
    template = '{{ input }} {"question": 1} \\boxed{answer} {% raw %}{question}{% endraw %}'
    assert 'boxed{answer} {question}"' in prompted(here, template)[1]


@pytest.mark.parametrize(
    "runaway",
    [
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{% set r = range(9999)|list %}{% for a in r %}{% for b in r if b < 0 %}{% endfor %}"
        "{% endfor %}",
        "{{ 'x' * 3000000000 }}",
        "{{ 9 ** (9 ** 9) }}",
        "{{ 'x'|center(3000000000) }}",
        "{{ 'x'|indent(width=3000000000) }}",
        "{% macro m(n) %}{% if n %}{{ m(n - 1) ~ m(n - 1) }}{% endif %}{% endmacro %}{{ m(40) }}",
        "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
        "{% set n = namespace(s='x') %}{% for a in range(40) %}{% set n.s = n.s ~ n.s %}"
        "{% endfor %}",
        "{% set s %}{% for a in range(50000) %}" + "x" * 9999 + "{% endfor %}{% endset %}",
    ],
    ids=range(10),
)
def test_a_runaway_template_is_refused(here, runaway):
    ran, sent = prompted(here, "{{ input }}" + runaway)
    assert "p.txt" in refusal(ran) and "limit" in said(ran) and sent == "[]"


def test_the_limits_leave_jinja_as_it_is(here):
    template = (
        "{% macro box() %}[{{ caller() }}]{% endmacro %}{% call box() %}{{ question }}{% endcall %}"
        "{% filter upper|trim %} {{ context }}{% endfilter %}"
        "{% set t | upper %}t{% endset %}{{ t }}"
        "{% for w in [[1], 2] recursive %}{{ loop(w) if w is iterable else w * 2 ** 3 }}"
        "{% endfor %}{% for w in [] %}{% else %}{{ '-' * 3 }}{% endfor %}{{ ['a'] }}"
        "{{ '%d' % 30000000 }}{{ '{}'.format(40000000) }}"
    )
    assert '[Grass?]GRASS IS GREEN.T816---[\\"a\\"]3000000040000000' in prompted(here, template)[1]


def test_another_input_that_is_left_out_is_pointed_out(here):
    ran, _ = prompted(here, "{{ question }}")
    assert ran.code == 0 and "p.txt leaves out the input context" in said(ran)
    assert "leaves out" not in said(prompted(here, "{context} {question}")[0])


def test_latex_and_types_are_not_placeholders(here):
    ran, sent = prompted(here, "{{ input }} \\text{input} {question:string}")
    assert ran.code == 0 and "text{input} {question:string}" in sent
