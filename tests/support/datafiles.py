"""Small data files for tests, and the cases read from them."""

import json

import pyarrow as pa
import pyarrow.parquet as pq

from kurabe.data.cases import open_cases
from kurabe.data.source import Source
from kurabe.tasks.registry import TASKS


def write(folder, name, content, encoding="utf-8"):
    """Save text, bytes, or a list of rows as JSON Lines, and return the path as a string."""
    if isinstance(content, list):
        content = "".join(json.dumps(row) + "\n" for row in content)
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
    return str(path)


def cases_of(path, *, task=None, labelled=True, **options):
    return open_cases(
        [Source(str(path), **options)], task=task and TASKS[task].column_kinds, labelled=labelled
    )


def pairs(cases):
    """Each case's last input field and its expected answer."""
    return [([*case.fields.values()][-1], case.expected) for case in cases]


def hub_parquet(texts, labels, names=("neg", "pos")):
    """The bytes of a Parquet file with label names stored as the Hub stores them."""
    features = {"label": {"_type": "ClassLabel", "names": list(names)}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})} if names else None
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({"text": texts, "label": labels}, metadata=metadata), sink)
    return sink.getvalue().to_pybytes()
