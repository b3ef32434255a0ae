"""The former home of these names."""

from kurabe.report.terminal.summary import print_summary as print_verdict

__all__ = ["print_verdict"]
