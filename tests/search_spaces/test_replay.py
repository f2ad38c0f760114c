"""The replay benchmark, on its table of real runs."""

import numpy as np

from benchmarks.replay.__main__ import replay_once
from benchmarks.replay.table import Table


def test_a_race_falls_less_than_half_as_short_as_a_single_seed_search_of_as_many_rows():
    table = Table.read("fever-small")
    replays = [replay_once(table, number) for number in range(12)]
    race, single = (
        np.mean([outcomes[name].shortfall for outcomes in replays])
        for name in ("`race`", "`single`, as many rows as `race`")
    )
    assert race < single / 2
