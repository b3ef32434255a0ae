import shutil
from pathlib import Path

import pytest


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    """A working folder with the files that the golden values were made from."""
    shutil.copytree(Path(__file__).parent / "inputs", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KURABE_CACHE", str(tmp_path / "cache"))
    return tmp_path
