"""What reports say of a search: its size, what the change costs, and its candidates."""

from msgspec.structs import asdict

from kurabe.analysis.summary import Cost, Summary
from kurabe.core.search import SearchLog
from kurabe.core.table import ReportRow, ReportTable, RowName
from kurabe.core.text import counted
from kurabe.report import formatting as fmt


def search_sentences(summary: Summary) -> list[str]:
    """How far the search went, and what a case costs before and after."""
    if (log := summary.search) is None:
        return []
    accepted = sum(trial.accepted for trial in log.candidates)
    used = [f"{counted(log.calls, 'call')} to the model"]
    used += [f"{log.judge_calls:,} to the judge"] if log.judge_calls else []
    used += [counted(log.proposals, "proposal")] if log.proposer else []
    sentences = [
        f"It tried {counted(len(log.candidates), 'candidate')} on"
        f" {counted(log.search_cases, 'search case')}, and accepted {accepted:,}. {log.ended}",
        f"With the check it took {', '.join(used)}." if log.kept is not None else "",
    ]
    start, best = (arm.spend_per_case for arm in summary.arms)
    if start and best and log.best:
        sentences.append(
            f"A case takes {_each(start)} at the start, and {_each(best)} at the best."
        )
    return [sentence.strip() for sentence in sentences if sentence]


def candidates_table(log: SearchLog | None) -> ReportTable:
    """Each candidate, with its parent, its race and what became of it."""
    rows = [
        ReportRow(
            [RowName(str(trial.number))],
            [
                str(trial.parent or "start"),
                trial.changed,
                *(
                    f"{n:,}" if trial.cases else "-"
                    for n in (trial.cases, trial.wins, trial.losses)
                ),
                "accepted" if trial.accepted else "dropped",
            ],
            asdict(trial) | {"edit": "\n".join(trial.edit)},
            note=trial.why,
        )
        for trial in (log.candidates if log else ())
    ]
    headers = ["parent", "changed", "cases", "won", "lost", "result"]
    note = "Cases won and lost against the parent. They made the choice, so they show no gain."
    return ReportTable("Candidates", "candidate", headers, rows, note)


def _each(cost: Cost) -> str:
    known = [f"{cost.calls:.3g} call{'s' * (cost.calls != 1)}"]
    known += [f"{fmt.tokens(cost)} tokens"] if fmt.tokens(cost) != "?" else []
    known += [fmt.dollars(cost.dollars)] if cost.dollars is not None else []
    return f"{', '.join(known)} and {fmt.duration(cost.seconds)}"
