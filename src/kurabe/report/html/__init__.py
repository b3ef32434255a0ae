"""Pages that need no server: a run's report, a diff, and a fragment for notebooks."""

from kurabe.report.html.diff_page import write_diff_page
from kurabe.report.html.run_page import notebook_html

__all__ = ["notebook_html", "write_diff_page"]
