"""The metrics of ratings, texts, sets, records and repeats keep their promises on 30 cases."""

import pytest
from support.metric_simulation import WORLDS, coverage, winners

TRIALS = 200
SLACK = 2 * (0.05 / TRIALS) ** 0.5


@pytest.mark.slow
@pytest.mark.parametrize("world", WORLDS, ids=lambda world: world.__name__)
def test_intervals_cover_and_equal_arms_have_no_winner(world):
    for metric in WORLDS[world]:
        assert coverage(world, metric, 0.6, 30, TRIALS) >= 0.95 - SLACK, metric.name
        assert winners(world, metric, (0.6,), 30, TRIALS) <= 0.05 + SLACK, metric.name
