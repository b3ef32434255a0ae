"""A task with its own format, scorer and metric. Load it with --plugin."""

import re
from typing import ClassVar

import kurabe


class MicroF1(kurabe.Metric):
    """F1 over all the cities of all the cases."""

    name = "city_f1"

    def value(self, totals):
        return 2 * totals["right"] / (totals["given"] + totals["wanted"])


class Overlap(kurabe.Scorer):
    """The share of the cities, given or wanted, that are both."""

    name = "overlap"

    async def __call__(self, answer, case, context):
        given, wanted = set(answer or ()), {city.casefold() for city in case.expected}
        right = len(given & wanted)
        counts = {"right": right, "given": len(given), "wanted": len(wanted)}
        return kurabe.Score(right / len(given | wanted) if given | wanted else 1, counts)

    def metrics(self):
        return [*super().metrics(), MicroF1()]


class Cities(kurabe.Task, frozen=True):
    """List the cities that a text names."""

    name: ClassVar[str] = "cities"

    def instruction(self):
        return "Which cities does the text name?"

    def reply_format(self, style):
        first = "Reason step by step. " if style.thinking == "visible" else ""
        return f"{first}End your reply with a list in brackets, such as [Lima, Oslo], or []."

    def show_answer(self, case, style):
        return f"[{', '.join(case.expected)}]"

    def read(self, reply):
        if not (lists := re.findall(r"\[([^\[\]]*)\]", reply.text)):
            return None
        names = {name.strip(" \"'").casefold() for name in lists[-1].split(",")}
        return kurabe.Reading(sorted(names - {""}))

    def scorers(self):
        return [Overlap()]
