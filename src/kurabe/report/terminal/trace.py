"""The former home of these names."""

from kurabe.report.terminal.cases import print_answer, print_live_step

__all__ = ["print_answer", "print_live_step"]
