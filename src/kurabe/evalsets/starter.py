"""Writing the starter eval set."""

from pathlib import Path

from kurabe.core.errors import KurabeError
from kurabe.core.files import write_text

_FOLDER = Path(__file__).with_name("starter_files")
_NAMES = ("experiment.yaml", "cases.yaml", "prompt.txt")


def write_starter(folder: Path) -> list[Path]:
    """Write the starter's files, or none of them if any name is taken."""
    paths = [folder / name for name in _NAMES]
    if taken := [str(path) for path in paths if path.exists() or path.is_symlink()]:
        raise KurabeError(
            f"Nothing was written, so as not to overwrite {', '.join(taken)}. "
            "Name a new folder: kurabe init DIR"
        )
    for path in paths:
        write_text(path, (_FOLDER / path.name).read_text("utf-8"))
    return paths
