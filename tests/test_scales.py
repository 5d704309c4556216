import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from discretemc import Observations, Units, _kernels
from discretemc.data.lines import group_sorted
from discretemc.data.scales import Scale, Scales


def long_form(values):
    return Observations(np.arange(len(values)), np.zeros(len(values), int), values)


@pytest.mark.parametrize(
    "levels",
    [np.arange(1, 11) / 2, [-10, -1, 1, 10], [0, 1], [0.1, 0.25, 0.9], np.arange(3000) ** 2],
)
def test_levels_are_the_values_seen(levels):
    assert long_form(np.tile(levels, 8)).levels.tolist() == list(levels)


@pytest.mark.parametrize("n", [2, 5, 50, 5000])
def test_measurements_have_no_levels(n):
    values = np.random.default_rng(n).normal(size=n)
    assert long_form(values).levels is None
    assert Observations.from_table(values[:, None]).levels is None


@pytest.mark.parametrize("n_rows", [15, 60, 600])
@pytest.mark.parametrize("yes_no", [(0, 1), (1, 2)])
def test_each_kind_of_column_gets_its_own_scale(n_rows, yes_no):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({f"q{k}": rng.integers(1, 8, n_rows) for k in range(5)}).assign(
        smoker=rng.choice(yes_no, n_rows),
        age=rng.integers(18, 80, n_rows),
        height=rng.normal(1.7, 0.1, n_rows),
    )
    observations = Observations.from_table(table.mask(rng.random(table.shape) < 0.1))
    assert observations.levels_of("q0").tolist() == list(range(1, 8))
    assert observations.levels_of("smoker").tolist() == list(yes_no)
    assert observations.levels_of("age").min() >= 18
    assert observations.levels_of("height") is None


@pytest.mark.parametrize("unit", [1, 0.5, 0.2])
@pytest.mark.parametrize(("n_rows", "density"), [(8, 0.7), (200, 0.1), (300, 0.8)])
def test_a_film_seen_only_with_high_ratings_keeps_the_whole_scale(unit, n_rows, density):
    rng = np.random.default_rng(1)
    table = rng.integers(1, 6, (n_rows, 30)).astype(float)
    table[:, 0] = rng.integers(4, 6, n_rows)
    table[rng.random(table.shape) > density] = np.nan
    levels = Observations.from_table(table * unit).levels_of(0)
    np.testing.assert_allclose(levels, unit * np.arange(1, 6))


def test_a_poor_film_with_many_ratings_keeps_the_top_level():
    table = np.random.default_rng(1).integers(1, 6, (200, 30))
    table[:, 0] = np.repeat([1, 2, 3, 4], [20, 80, 85, 15])
    assert Observations.from_table(table).levels_of(0).tolist() == [1, 2, 3, 4, 5]


def test_shorter_scales_and_scales_from_zero_stay_apart():
    rng = np.random.default_rng(2)
    columns = {f"q{k}": rng.integers(1, 8, 300) for k in range(4)}
    table = pd.DataFrame(columns).assign(five=rng.integers(1, 6, 300), days=rng.integers(0, 8, 300))
    observations = Observations.from_table(table)
    ranges = [observations.levels_of(col)[[0, -1]].tolist() for col in ("q0", "five", "days")]
    assert ranges == [[1, 7], [1, 5], [0, 7]]


def test_levels_can_be_declared_for_some_columns():
    table = pd.DataFrame({"a": [1, 2], "b": [1, 2], "c": ["no", "yes"]})
    levels = {"a": range(5), "b": "continuous", "c": ["no", "yes"]}
    observations = Observations.from_table(table, levels=levels)
    assert observations.levels_of("a").tolist() == [0, 1, 2, 3, 4]
    assert observations.levels_of("b") is None
    assert observations.levels_of("c").tolist() == ["no", "yes"]
    with pytest.warns(UserWarning, match="left out: 'c' .text"):
        Observations.from_table(table.assign(c=["oak", "elm"]))
    with pytest.raises(ValueError, match="'d', which is not a column"):
        Observations.from_table(table, levels={"d": [1]})


level_sets = st.lists(st.integers(-99, 99), unique=True, max_size=40).map(sorted)


@given(st.lists(level_sets, min_size=1, max_size=3), st.integers(0, 99))
def test_snap_finds_the_nearest_level(level_sets, seed):
    scales = Scales.pack(
        [Scale(np.array(levels, float)) for levels in level_sets],
        np.arange(len(level_sets), dtype=np.int32),
    )
    rng = np.random.default_rng(seed)
    values, cols = rng.uniform(-120, 120, 600), rng.integers(len(scales), size=600, dtype=np.int32)
    expected = [
        min(level_sets[col], key=lambda level: abs(level - value), default=value)
        for value, col in zip(values, cols, strict=True)
    ]
    assert scales.snap(values, cols).tolist() == expected


@pytest.mark.parametrize(("unit", "shift"), [(1, 0), (1e-200, 0), (1e200, 0), (1, 1e9)])
def test_units_hold_at_any_magnitude(unit, shift):
    values = np.random.default_rng(3).normal(size=100)
    units = Units.of(long_form(values * unit + shift))
    np.testing.assert_allclose(units.center, values.mean() * unit + shift, rtol=1e-6)
    np.testing.assert_allclose(units.spread, values.std() * unit, rtol=1e-6)


@pytest.mark.parametrize("shape", [(40, 30), (10**5, 30), (40, 10**5)])
def test_entries_are_grouped_by_line_and_sorted_within_it(shape):
    cells = np.random.default_rng(0).choice(shape[0] * shape[1], 500, replace=False)
    rows, cols = np.array(np.divmod(cells, shape[1]), np.int32)
    offsets, order = group_sorted(rows, cols, *shape)
    assert order.tolist() == np.argsort(cells).tolist()
    assert np.diff(offsets).tolist() == np.bincount(rows, minlength=shape[0]).tolist()


def test_indexing_kernels_agree_with_numpy(build):
    indexing, rng = _kernels.load("indexing", build), np.random.default_rng(4)
    codes = rng.integers(50, size=1000, dtype=np.int32)
    offsets, order = indexing.group(codes, 60)
    assert order.tolist() == np.argsort(codes, kind="stable").tolist()
    assert np.diff(offsets).tolist() == np.bincount(codes, minlength=60).tolist()
    for shape in (50, 50), (10**6, 10**5), (3, 2**30):
        cells = np.divmod(rng.choice(shape[0] * shape[1], 1000, replace=False), shape[1])
        rows, cols = (part.astype(np.int32) for part in cells)
        assert not indexing.has_repeated_cell(rows, cols, *shape)
        rows[-1], cols[-1] = rows[500], cols[500]
        assert indexing.has_repeated_cell(rows, cols, *shape)
    left, right = rng.normal(size=(2, 50, 11))
    sampled = _kernels.load("products", build).sample(left, right, codes, codes[::-1].copy())
    np.testing.assert_allclose(sampled, (left @ right.T)[codes, codes[::-1]])
