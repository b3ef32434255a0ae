"""A record as the flat row that `--out` and `export` write and `diff` reads."""

from typing import Any

from kurabe.core.case import Fields
from kurabe.core.record import Record
from kurabe.core.run import RunInfo

ROWS_VERSION = 1
ROW_COLUMNS = (
    *("id", "case_hash", "tags", "repeat", "arm", "model", "prompt", "strategy", "noise"),
    *("status", "answer", "expected", "score", "confidence", "output"),
    *("confidence_source", "reason", "cause", "failures", "counts", "task", "version"),
    *("input", "seconds", "input_tokens", "output_tokens", "dollars"),
)


def row_of(info: RunInfo, record: Record, fields: Fields | None = None) -> dict[str, Any]:
    """One row. Only `seconds` can differ between two runs with the same results."""
    arm = info.arms[record.arm]
    row = {name: getattr(record, name, None) for name in ROW_COLUMNS}
    row.update(id=record.case_id, failures=record.detail.get("failures", []))
    row.update(model=arm.model, prompt=arm.prompt, strategy=arm.strategy, noise=arm.noise)
    row.update(task=info.task, version=ROWS_VERSION, input=fields)
    if spend := record.spend:
        row.update(seconds=row["seconds"] and round(row["seconds"], 6), dollars=spend.cost)
        if not spend.uncounted:
            row.update(input_tokens=spend.input_tokens, output_tokens=spend.output_tokens)
    if judging := info.judging:
        judged = record.judge_spend is not None
        row["judge"], row["rubrics"] = (judging.judge, judging.rubrics) if judged else (None, None)
    if info.metric:
        row["metric"] = info.metric
    return row | {"group": record.group} if record.group else row
