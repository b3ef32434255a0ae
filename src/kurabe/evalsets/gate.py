"""Loading results, checking them against a gate, and writing the gate's JUnit and Markdown."""

import json
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from kurabe.analysis.diff import UnpairedArmsError
from kurabe.analysis.gate import GateResult, Rule, chosen_arms, decide
from kurabe.analysis.results import Results, gather
from kurabe.analysis.rows import row_of
from kurabe.core.errors import KurabeError
from kurabe.core.files import write_text
from kurabe.core.judgement import Judging
from kurabe.core.run import RunInfo
from kurabe.data.formats.base import Table
from kurabe.data.output import read_rows
from kurabe.store.store import Store


class Gate(Struct, frozen=True):
    """What a run must achieve, and where to write how it did."""

    baseline: str | Table | None = None
    """Anything that `load_results` takes."""
    gate: Rule = "broken"
    min_score: float | None = None
    junit: str | None = None
    markdown: str | None = None
    max_score: float | None = None
    max_p95: float | None = None
    min_passes: int | None = None

    def __post_init__(self) -> None:
        if self.min_score is not None and not 0 <= self.min_score <= 1:
            raise KurabeError(
                f"--min-score is a fraction from 0 to 1, such as 0.9, not {self.min_score:g}."
            )


def load_baseline(store: Store, gate: Gate) -> Results | None:
    """Read the baseline. Call it before the run, which would become `last` or overwrite it."""
    if gate.baseline is None and gate.gate == "significant":
        raise KurabeError("--gate significant needs a --baseline to compare with.")
    return None if gate.baseline is None else load_results(gate.baseline, store)


def check_run(
    store: Store, run_id: str, gate: Gate, baseline: Results | None, gaps: Sequence[str] = ()
) -> GateResult:
    """Check a stored run as `check` does."""
    if not any(store.count_records(run_id)):
        return check(None, Results(run_id, []), gate, gaps=[f"Run {run_id} has no results.", *gaps])
    new = load_results(run_id, store)
    replayed = baseline and baseline.name == new.name and gate.baseline == "last"
    if baseline and replayed and (baseline.rejected or baseline.gap or baseline.errors):
        # As its own baseline, a run that failed its gate would pass when run again.
        earlier = next((info for info in store.runs() if info.id != run_id), None)
        if not (baseline := _stored(store, earlier) if earlier else None):
            gaps = [f"The baseline is this very run, {run_id}, and no run came before it.", *gaps]
    try:
        return check(baseline, new, gate, gaps=gaps)
    except UnpairedArmsError as error:  # The run is paid for, so its results are still shown.
        return check(None, new, gate, gaps=[str(error), *gaps])


def check(
    old: Results | None,
    new: Results,
    gate: Gate,
    arms: Sequence[str] = (),
    gaps: Sequence[str] = (),
) -> GateResult:
    """Check some results against a gate, as `decide` does, and write the files that it names."""
    limits = gate.max_score, gate.max_p95, gate.min_passes
    result = decide(old, new, gate.gate, gate.min_score, arms, gaps, *limits)
    if gate.junit or gate.markdown:
        from kurabe.report.ci import junit_xml, pull_request_markdown

        for path, render in ((gate.junit, junit_xml), (gate.markdown, pull_request_markdown)):
            if path:
                write_text(Path(path), render(chosen_arms(new, result.diff, arms), result))
    return result


def load_results(reference: str | Table, store: Store | str | Path | None = None) -> Results:
    """The results of a run's id, `last`, `previous`, a rows file, or rows given in memory.

    `store` may be a folder, which is opened only if it is needed: in CI there may be none.
    """
    if isinstance(reference, Table):
        return gather(reference.name, (row.values for row in reference))
    if not reference:
        raise KurabeError("A run's name is empty. Give its id, `last`, or a rows file.")
    path = Path(reference)
    if path.suffix or len(path.parts) > 1:
        return gather(reference, read_rows(path))
    if not isinstance(store, Store):
        with Store(store, create=False) as opened:
            return load_results(reference, opened)
    return _stored(store, store.run(reference))


def _older_judging(info: RunInfo) -> Judging | None:
    """The judge of a run of the first release, which kept only its name."""
    name = str(info.experiment.get("judge", "")).partition("@")[0]
    is_model = ":" in name and not name.startswith("python:")
    return Judging(name) if is_model and not info.judging else None


def _stored(store: Store, info: RunInfo) -> Results:
    if not (made := sum(store.count_records(info.id))):
        raise KurabeError(f"Run {info.id} has no results to compare. Name another run.")
    results = gather(f"run {info.id}", (row_of(info, each) for each in store.records(info.id)))
    planned = info.cases * len(info.arms) * info.repeats
    stopped = info.state != "complete" and (bool(info.stopped) or made < planned)
    gap = f"Run {info.id} did not finish: it has {made:,} of its {planned:,} results."
    rejected = not json.loads(store.gate(info.id) or "{}").get("passed", True)
    return replace(
        results,
        raced=bool(info.race),
        largest_group=info.race.largest_group if info.race else 1,
        drawn=info.cases,
        gap=gap if stopped else "",
        rejected=rejected,
        resumed=info.resumed,
        judging=results.judging or _older_judging(info),
    )
