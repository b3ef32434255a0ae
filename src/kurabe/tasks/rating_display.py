"""Where ratings go wrong: the given rating against the expected one."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from math import floor, log10
from typing import Any

from kurabe.core.record import Record
from kurabe.core.run import RunInfo
from kurabe.core.table import ConfusionMatrix, ReportRow, ReportTable, RowName
from kurabe.tasks.display import Display, Sections

_MOST_STEPS = 10


class RatingDisplay(Display, frozen=True):
    """Adds each arm's mean rating by the expected one, and a matrix of the two."""

    def sections(self, info: RunInfo, records: Iterable[Record]) -> Sections:
        settings = info.task_settings
        steps = _steps(settings["low"], settings["high"], whole=settings["whole"])
        cells: dict[int, Counter[tuple[int, int]]] = defaultdict(Counter)
        given: dict[int, list[float]] = defaultdict(lambda: [0.0] * len(steps))
        for record in (each for each in records if each.status != "error"):
            row, column = _nearest(steps, record.expected), len(steps)
            if record.status == "answered":
                column = _nearest(steps, record.answer)
                given[record.arm][row] += float(record.answer)
            cells[record.arm][row, column] += 1
        arms = []
        for arm, found in sorted(cells.items()):
            counts = [[found[y, x] for x in range(len(steps) + 1)] for y in range(len(steps))]
            answers = [sum(row[:-1]) for row in counts]
            means = [total / n if n else None for total, n in zip(given[arm], answers, strict=True)]
            arms.append({"arm": arm, "confusion": counts, "mean_given": means})
        return {"ratings": {"steps": steps, "arms": arms}}

    def tables(self, sections: Sections, arms: Sequence[str]) -> dict[str, ReportTable]:
        if not (found := sections.get("ratings")):
            return {}
        labels, rows = _labels(found), []
        for each in found["arms"]:
            name, means = RowName(arms[each["arm"]], each["arm"]), each["mean_given"]
            values = {f"expected_{label}": x for label, x in zip(labels, means, strict=True)}
            cells = ["-" if mean is None else f"{mean:z.2f}" for mean in means]
            rows.append(ReportRow([name], cells, {"arm": name.arm, "name": name.text, **values}))
        title = "Mean rating given, by the nearest expected rating"
        note = (
            "In mae, no answer counts as the scale's whole width; in correlations, as the end that "
            "is farther from the expected rating."
        )
        unanswered = any(row[-1] for each in found["arms"] for row in each["confusion"])
        return {"ratings": ReportTable(title, "arm", labels, rows, note * unanswered)}

    def matrices(self, sections: Sections, arms: Sequence[str]) -> list[ConfusionMatrix]:
        found = sections.get("ratings", {"arms": []})
        titles = ("no answer", "expected", "given", "Each rating is counted at the nearest step.")
        return [
            ConfusionMatrix(
                RowName(arms[x["arm"]], x["arm"]), _labels(found), x["confusion"], *titles
            )
            for x in found["arms"]
        ]

    def confusions(
        self, record: Record, labels: Container[str]
    ) -> Iterator[tuple[str, str | None]]:
        assert isinstance(labels, Iterable)
        steps = sorted(map(float, labels))

        def label(rating: Any) -> str:
            return f"{steps[_nearest(steps, rating)]:g}"

        yield label(record.expected), label(record.answer) if record.status == "answered" else None


def _steps(low: float, high: float, *, whole: bool) -> list[float]:
    """A few round ratings that span a scale."""
    size = 10.0 ** floor(log10((high - low) / _MOST_STEPS))
    sizes = (size * times for times in (1, 2, 5, 10))
    step = next(each for each in sizes if (high - low) / each <= _MOST_STEPS + 1e-9)
    step = max(step, 1) if whole or high - low >= 3 else step
    return [round(n * step, 12) for n in range(round(low / step), round(high / step) + 1)]


def _nearest(steps: Sequence[float], rating: Any) -> int:
    index = floor((float(rating) - steps[0]) / (steps[1] - steps[0]) + 0.5)
    return min(max(index, 0), len(steps) - 1)


def _labels(section: dict[str, Any]) -> list[str]:
    return [f"{step:g}" for step in section["steps"]]
