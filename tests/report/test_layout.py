import io

from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len
from rich.console import Console

from kurabe.core.table import ReportRow, ReportTable, RowName
from kurabe.report.terminal.layout import print_table


def printed(table, width):
    console = Console(file=io.StringIO(), width=width)
    print_table(console, table)
    return console.file.getvalue().splitlines()


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    names=st.lists(st.text("ab 日本[/]", min_size=1, max_size=120), min_size=1, max_size=5),
    headers=st.lists(st.text("xy 語", max_size=14), min_size=1, max_size=14),
    blanks=st.sets(st.tuples(st.integers(0, 4), st.integers(0, 13))),
    width=st.integers(40, 140),
)
def test_a_table_fits_and_each_figure_stays_with_its_row(names, headers, blanks, width):
    rows = [
        ReportRow(
            [RowName(f"<{y}>{name}")],
            ["" if (y, x) in blanks else f"{y}.{x}%" for x in range(len(headers))],
        )
        for y, name in enumerate(names)
    ]
    if not any(any(row.cells) for row in rows):
        return
    lines = printed(ReportTable("", "expected \\ answered", headers, rows), width)
    assert max(map(cell_len, lines)) <= width
    text = "".join("".join(lines).split())
    assert "expected\\answered" in text
    for y, row in enumerate(rows):
        assert "".join(row.names[0].text.split()) in text
        for cell in filter(None, row.cells):
            assert text[: text.index(cell)].rpartition("<")[2].startswith(f"{y}>")


def test_arms_go_by_number_only_where_their_names_do_not_fit():
    row = ReportRow([RowName("few(5)", 1), RowName("a long name " * 5, 0)], ["+1.0"])
    table = ReportTable("", "arms", ["difference"], [row], joiner="vs")
    assert printed(table, 120)[-1].startswith("1 few(5) vs 0 a long name")
    assert printed(table, 60)[-1].split() == ["arm", "1", "vs", "arm", "0", "+1.0"]
