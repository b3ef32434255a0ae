from xml.etree import ElementTree

from markdown_it import MarkdownIt
from rich.console import Console
from support.evalsets import results, row

from kurabe.analysis.gate import decide
from kurabe.report.ci import junit_xml, pull_request_markdown
from kurabe.report.terminal.diff import print_gate

AWKWARD = "]]></failure> <b>&amp; `` [link](x) @all a|b a\\|b [red]\x1b[2J\x00\uffff\n# 見出し"


def gated():
    def side(score):
        case = row(AWKWARD, score, output=AWKWARD, failures=[AWKWARD], tags={AWKWARD: AWKWARD})
        return results(case, name=AWKWARD, good=1, bad=0, lost=1 if score else None)

    return side(0), decide(side(1), side(0))


def test_junit_counts_and_keeps_text_as_text():
    root = ElementTree.fromstring(junit_xml(*gated()).encode())
    assert [root.get(name) for name in ("tests", "failures", "errors")] == ["4", "2", "1"]
    broken, old = root.findall(".//failure")
    assert (broken.get("type"), old.get("type")) == ("broken", "failed")
    assert "Old reply (passed): ]]></failure> <b>&amp;" in broken.text


def test_markdown_keeps_text_inside_code_spans():
    tokens = MarkdownIt().enable("table").parse(pull_request_markdown(*gated()))
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text", "code_inline", "html_inline"}
    assert {child.content for child in inline if child.type == "html_inline"} == {"<br>"}
    assert not any("@all" in child.content for child in inline if child.type == "text")
    assert sum("見出し" in child.content for child in inline) >= 6


def test_markdown_fits_in_a_comment():
    def side(score):
        return results(
            *(
                row(f"c{n}", score ^ n % 2, output="x" * 999, failures=["y" * 999] * 9)
                for n in range(200)
            )
        )

    gate = decide(side(1), side(0))
    assert len(pull_request_markdown(side(0), gate)) < 65_536


def test_the_terminal_obeys_nothing():
    console = Console(width=200, color_system=None)
    with console.capture() as shown:
        print_gate(gated()[1], console)
    assert "[red]\\x1b[2J" in shown.get()
    assert "\x1b" not in shown.get()
