"""How much memory an engine may take."""

from pathlib import Path

import psutil


def free_memory() -> int:
    """In a container, the host's free memory may be far more than we are allowed."""
    free = int(psutil.virtual_memory().available)
    for file in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        try:
            return min(free, int(Path(file).read_text()))
        except (OSError, ValueError):
            continue
    return free
