"""Percentiles of the time that attempts took."""

from collections.abc import Sequence

import numpy as np

from kurabe.analysis.summary import Latency


def latency_of(seconds: Sequence[float]) -> Latency | None:
    """None if there is no time, or if any is unknown, which NaN stands for."""
    if not len(seconds) or np.isnan(seconds).any():
        return None
    return Latency(*(round(float(each), 6) for each in np.percentile(seconds, (50, 95))))
