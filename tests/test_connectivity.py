"""Columns that the entries do not connect are found and named."""

import numpy as np
import pandas as pd
import pytest

import discretemc as dmc
from discretemc.data.connectivity import (
    UnconnectedColumnsWarning,
    unconnected_blocks,
    warn_if_unconnected,
)
from discretemc.datasets import make_ratings


def two_forms(n_both=0, columns="abcd"):
    """Half of the rows lack a and b, and the others c and d, but for a few that have all."""
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(400, len(columns))))
    table.iloc[n_both:200, :2] = table.iloc[200:, 2:4] = np.nan
    return dmc.Observations.from_table(table.set_axis(list(columns), axis=1))


@pytest.mark.parametrize("entries", [two_forms(), two_forms(n_both=4), two_forms(columns="abcde")])
def test_columns_that_are_not_seen_together_are_named(entries):
    with pytest.warns(UnconnectedColumnsWarning, match=r"columns \['a', 'b'\] with \['c', 'd'\]\."):
        warn_if_unconnected(entries)


def test_enough_rows_in_common_connect_columns():
    assert unconnected_blocks(two_forms(n_both=40)) is None


@pytest.mark.parametrize(("correlation", "share_connected"), [(0.0, 0.05), (0.95, 0.95)])
def test_a_few_rows_in_common_connect_columns_only_if_they_show_a_relation(
    correlation, share_connected
):
    rng, is_connected = np.random.default_rng(0), []
    for _ in range(100):
        traits = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], 2000)
        table = traits.repeat(3, axis=1) + 0.5 * rng.normal(size=(2000, 6))
        table[25:1000, :3] = table[1000:, 3:] = np.nan
        is_connected.append(unconnected_blocks(dmc.Observations.from_table(table)) is None)
    assert np.mean(is_connected) == pytest.approx(share_connected, abs=0.07)


@pytest.mark.parametrize("density", [0.01, 0.06, 0.1, 0.3, 0.9])
@pytest.mark.parametrize("shape", [(60, 40), (300, 200), (3000, 30)])
def test_gaps_at_random_leave_nothing_apart(shape, density):
    rng = np.random.default_rng(0)
    table = np.where(rng.random(shape) < density, rng.normal(size=shape), np.nan)
    assert unconnected_blocks(dmc.Observations.from_table(table)) is None


def test_a_sparse_matrix_has_blocks_only_if_they_are_large():
    ratings = make_ratings(600, 400, density=0.03, random_state=0).train
    rows, cols, values = ratings.rows, ratings.cols, ratings.values
    island = dmc.Observations([900, 901], [900, 900], [1, 2])
    assert unconnected_blocks(ratings.extend(island)) is None
    twice = ratings.extend(dmc.Observations(rows + 1000, cols + 1000, values)).extend(island)
    blocks = unconnected_blocks(twice)
    first, second, small = blocks.of_column[twice.col_axis.encode([cols[0], cols[0] + 1000, 900])]
    assert blocks.is_apart[first, second]
    assert not blocks.is_apart[small].any()
