"""What docs/architecture.md says of the source, beyond the import layers."""

import ast
import re
from pathlib import Path

import kurabe
from kurabe.tasks.registry import TASKS

SOURCE = Path(kurabe.__file__).parent


def test_no_code_outside_tasks_tests_a_tasks_name():
    names = [name for name in TASKS.names() if TASKS.is_built_in(name)]
    named = re.compile(f"""['"]({"|".join(names)})['"]""")
    found = []
    for file in SOURCE.rglob("*.*"):
        if file.is_relative_to(SOURCE / "tasks") or file.suffix not in (".py", ".html", ".js"):
            continue
        text = file.read_text("utf-8")
        tests = re.findall(r"task\b.{0,12}(?:[=!]=| in ).*", text)
        if file.suffix == ".py":
            nodes = (n for n in ast.walk(ast.parse(text)) if isinstance(n, ast.Compare | ast.Match))
            tests = [code for node in nodes if "task" in (code := ast.unparse(node))]
        found += [f"{file.name}: {test}" for test in tests if named.search(test)]
    assert found == []


def test_the_files_that_it_names_exist():
    page = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text("utf-8")
    named = [
        path
        for path in re.findall(r"`(\w+/[\w/.]*)`", page)
        if not path.startswith(("src", "tests"))
    ]
    assert len(named) > 10
    assert [path for path in named if not (SOURCE / path).exists()] == []
