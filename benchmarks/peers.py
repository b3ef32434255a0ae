"""Installing other evaluation tools, each in its own environment, and keeping them offline."""

import subprocess
import sys
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from benchmarks.measure import say

FOLDER = Path(__file__).resolve().parent.parent / ".peers"
CLIENTS = Path(__file__).resolve().parent / "clients"
LM_EVAL = "0.4.13"
INSPECT = "0.3.298"
GEPA = "0.1.4"
DSPY = "3.5.1"
OFFLINE = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "HF_DATASETS_OFFLINE": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "WANDB_MODE": "disabled",
}


def lm_eval() -> Path:
    """lm-evaluation-harness's Python, with the torch and transformers that kurabe has here."""
    same = [_as_installed(package) for package in ("torch", "transformers")]
    return _environment("lm-eval", [*same, f"lm-eval[api,hf]=={LM_EVAL}"])


def inspect() -> Path:
    """Inspect's Python."""
    return _environment("inspect", [f"inspect-ai=={INSPECT}", "openai"])


def optimisers() -> Path:
    """The Python of gepa and DSPy."""
    return _environment("optimisers", [f"gepa=={GEPA}", f"dspy=={DSPY}"])


def _as_installed(package: str) -> str:
    # With its local version, such as +cpu, pip fails sooner than fetch gigabytes of CUDA.
    try:
        return f"{package}=={version(package)}"
    except PackageNotFoundError:
        sys.exit(
            f"lm-evaluation-harness takes the {package} beside kurabe: install the torch extra."
        )


def _environment(name: str, requirements: list[str]) -> Path:
    python, installed = FOLDER / name / "bin" / "python", FOLDER / name / "installed.txt"
    wanted = " ".join(requirements)
    if not installed.exists() or installed.read_text() != wanted:
        say(f"Installing {wanted} into {FOLDER / name}")
        subprocess.run([sys.executable, "-m", "venv", FOLDER / name], check=True)
        if subprocess.run(["nice", python, "-m", "pip", "install", "-q", *requirements]).returncode:
            sys.exit(f"pip could not install {wanted}. PIP_EXTRA_INDEX_URL adds torch's own index.")
        installed.write_text(wanted)
    return python
