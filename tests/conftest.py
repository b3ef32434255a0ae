import os
import signal
import sys
from pathlib import Path

import pytest

sys.modules["openvino_telemetry"] = None  # `import openvino` would otherwise send an event.
# A shell starts background jobs with Ctrl-C ignored, which commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared_data():
    folder = os.environ.get("KURABE_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set KURABE_TEST_DATA to the folder of public data sets")
    return Path(folder).resolve()


@pytest.fixture(autouse=True)
def _no_ambient_settings(monkeypatch):
    """A developer's own keys and endpoints must never be used by a test."""
    for name in list(os.environ):
        if name == "KURABE_STORE" or name.startswith(
            ("OPENAI_", "ANTHROPIC_", "AZURE_", "OLLAMA_", "LANGFUSE_", "OTEL_", "SERPAPI_")
        ):
            monkeypatch.delenv(name)


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working folder, in which retries hardly wait."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("kurabe.calls.sender.FIRST_WAIT", 0.002)
    return tmp_path
