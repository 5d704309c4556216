"""Measurements go beyond the values seen, within their bounds."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri
from toys import built_in_estimators

import discretemc as dmc
from discretemc.completers.latent.links import Links
from discretemc.completers.latent.segmenting import segment
from discretemc.completers.latent.shapes import Shape
from discretemc.data.scales import Scale, Scales

CASES = Path(__file__).parent / "cases"
RNG = np.random.default_rng(0)
CELSIUS = {
    "whole": np.arange(101.0),
    "repeated": RNG.integers(0, 101, 2000).astype(float),
    "real": RNG.uniform(0, 100, 200),
    "skewed": RNG.exponential(15, 200),
}


def ordinal():
    return dmc.BayesianOrdinal(random_state=0, n_jobs=1, progress=False)


def auto():
    return dmc.Auto(random_state=0, n_jobs=1, progress=False)


def kind_of(values):
    scale = dmc.Observations.from_table(np.array(values, float)[:, None]).scales[0]
    return "open" if scale.is_open else "closed" if len(scale.levels) else "real"


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([4, 2, 5], "closed"),
        (np.tile(range(1, 8), 5), "closed"),
        (np.tile(range(-10, 11), 5), "closed"),
        (np.tile([0, 25, 50, 75, 100], 5), "closed"),
        (np.tile([12, 24, 52], 5), "closed"),
        ([1, 2, 3, 5, 6], "open"),
        (np.tile(range(18, 30), 5), "open"),
        (np.repeat(range(15), range(15, 0, -1)), "open"),
        (32 + 1.8 * np.arange(11), "real"),
    ],
)
def test_ratings_are_closed_and_measurements_are_not(values, kind):
    assert kind_of(values) == kind


def test_snap_gives_legal_values_within_bounds():
    levels = np.array([10.0, 20, 30])
    kinds = [Scale(levels), Scale(levels, is_open=True), Scale(), Scale(levels + 0.5, is_open=True)]
    scales = Scales.pack(kinds, np.arange(4, dtype=np.int32))
    values, cols = np.tile([-3.2, 14.4, 41.3], 4), np.repeat(np.arange(4, dtype=np.int32), 3)
    free = [[10, 10, 30], [-3, 14, 41], [-3.2, 14.4, 41.3], [-3.2, 10.5, 41.3]]
    assert scales.snap(values, cols).reshape(4, 3).tolist() == free
    bounded = scales.with_bounds(dict.fromkeys(range(4), (0.5, 25.5)))
    held = [[10, 10, 20], [1, 14, 25], [0.5, 14.4, 25.5], [0.5, 10.5, 25.5]]
    assert bounded.snap(values, cols).reshape(4, 3).tolist() == held


@pytest.mark.parametrize("kind", CELSIUS)
def test_150_celsius_is_302_fahrenheit(kind):
    table = pd.DataFrame({"c": CELSIUS[kind], "f": 1.8 * CELSIUS[kind] + 32})
    new = pd.DataFrame({"c": [150.0, 30.0], "f": np.nan}, index=[-1, -2])
    imputer = dmc.Imputer(ordinal()).fit(table)
    assert np.asarray(imputer.transform(new))[:, 1] == pytest.approx([302, 86], abs=2)
    model = ordinal().fit(table)
    assert model.predict_new_rows(new, new.index, "f") == pytest.approx([302, 86], abs=2)
    model.partial_fit(new)
    assert model.predict(new.index, "f") == pytest.approx([302, 86], abs=2)
    low, high = model.predict_interval(new.index, "f")
    assert low[0] < 302 < high[0]
    assert high[0] - low[0] > 3 * (high[1] - low[1])


def test_a_whole_number_trend_goes_on():
    table = pd.DataFrame({"x": np.arange(300), "y": np.arange(300.0)})
    table.loc[251:, "y"] = np.nan
    model = ordinal().fit(table)
    assert model.predict([299], "y") == pytest.approx([299], abs=1)
    assert model.predict([299], "y", loss="zero_one") == pytest.approx([299], abs=1)
    assert model.observations_.levels_of("y").tolist() == list(range(251))
    assert model.predict_proba([10, 299], "y").sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("method", [ordinal, auto])
@pytest.mark.parametrize("distribution", ["uniform", "exponential", "lognormal"])
def test_a_straight_relation_stays_straight_where_gaps_depend_on_a_column(distribution, method):
    rng = np.random.default_rng(0)
    x = getattr(rng, distribution)(size=1000)
    y = 5 + 2 * x / x.std() + rng.normal(size=1000)
    gaps = np.flatnonzero(rng.random(1000) < np.where(x > np.median(x), 0.8, 0.1))
    table = pd.DataFrame({"x": x, "y": y})
    table.loc[gaps, "y"] = np.nan
    line = np.polyfit(np.delete(x, gaps), np.delete(y, gaps), 1)
    fills = method().fit(table).predict(gaps, "y")
    assert fills.mean() == pytest.approx(np.polyval(line, x[gaps]).mean(), abs=0.08)


@pytest.mark.parametrize("method", [ordinal, auto])
def test_one_stray_age_hardly_moves_the_other_fills(method):
    table = pd.read_csv(CASES / "one-stray-age.csv")
    gaps = table.index[table["age"].isna()]
    kept, dropped = (
        method().fit(t).predict(gaps, "age").mean() for t in (table, table.mask(table == 999))
    )
    assert abs(kept - dropped) < 1


def test_values_that_span_decades_are_filled_within_twofold():
    table = pd.read_csv(CASES / "intensities.csv")
    ratios = dmc.complete(table, random_state=0).div(table.mean(axis=1), axis=0).to_numpy()
    assert np.abs(np.log2(ratios[table.isna()])).max() < 1


@pytest.mark.parametrize("method", built_in_estimators())
def test_no_fill_is_negative_or_out_of_bounds(method):
    table = pd.read_csv(CASES / "percentages.csv")
    filled = dmc.complete(table, method, bounds={"pct0": (1, 100)}, random_state=0)
    assert (filled >= 0).all(axis=None)
    assert filled["pct0"].between(1, 100).all()


@pytest.mark.parametrize("levels", [None, "continuous"])
def test_no_interval_or_draw_is_negative(levels):
    table = pd.read_csv(CASES / "percentages.csv")
    rows, cols = np.nonzero(table.isna())
    model = ordinal().fit(dmc.Observations.from_table(table, levels=levels))
    assert model.predict_interval(rows, table.columns[cols], 0.9999)[0].min() >= 0
    assert model.sample(rows, table.columns[cols], 20).min() >= 0


def test_an_inferred_bound_gives_way_to_a_negative_value():
    seen = dmc.Observations([0, 1, 2], [0, 0, 0], [0.31, 7.4, 2.93])
    grown = seen.extend(dmc.Observations([3], [0], [-1.5]))
    below, col = np.array([-4.0]), np.zeros(1, np.int32)
    assert seen.scales.clip(below, col).tolist() == [0]
    assert grown.scales.clip(below, col).tolist() == [-4]


def test_probabilities_on_one_columns_own_levels():
    rng, words = np.random.default_rng(0), ["low", "middling", "high"]
    table = pd.DataFrame(
        {
            "item": rng.integers(1, 6, 300),
            "income": rng.integers(10_000, 90_000, 300),
            "mood": pd.Categorical(rng.choice(words, 300), words, ordered=True),
        }
    )
    model = ordinal().fit(table)
    for col, numbers in ("item", [1, 2, 3, 4, 5]), ("mood", [0, 1, 2]):
        own = model.predict_proba(table.index, col, levels=model.observations_.levels_of(col))
        every = model.predict_proba(table.index, col)
        assert every.shape[1] == len(model.levels_) > 290
        np.testing.assert_array_equal(own, every[:, np.searchsorted(model.levels_, numbers)])
        np.testing.assert_allclose(own.sum(axis=1), 1)
    with pytest.raises(ValueError, match="column 'item' has none of the levels"):
        model.predict_proba([0], "item", levels=words)


def test_the_tail_of_a_logarithmic_link_does_not_swamp_the_mean():
    rng = np.random.default_rng(0)
    body = rng.normal(0, 4, 30)
    table = np.exp(pd.DataFrame({"body": body, "brain": body / 2 + rng.normal(0, 1.5, 30)}))
    table.loc[:7, "body"] = np.nan
    assert ordinal().fit(table).predict(range(8), "body").max() < table["body"].max()


def test_hours_and_pay_take_whole_numbers_never_seen():
    filled = dmc.complete(pd.read_csv(CASES / "hours-and-pay.csv"), ordinal())
    assert (filled.loc[3, "hours"], filled.loc[1, "pay"]) == (4, 30)


@pytest.mark.parametrize("shape", [Shape.LOGARITHMIC, Shape.LEARNED])
def test_a_curved_link_leaves_the_range_only_as_far_as_is_nearly_sure(shape):
    values = np.random.default_rng(0).lognormal(size=500)
    own = segment(values, Scale(), len(values), shape)
    offsets, lines = np.array([0, len(own.cuts)]), (np.array([part]) for part in own[4:])
    links = Links(np.zeros(2, np.int32), offsets, *own[:4], *lines)
    normals, cols = ndtri((np.arange(20_000) + 0.5) / 20_000), np.zeros(20_000, np.int32)
    for mean, deviation in (0.0, 0.5), (2.5, 3.0), (4.0, 1.5), (5.0, 0.1):
        within = links.decode(mean + deviation * normals, cols).clip(*own.ends).mean()
        sure = links.decode(np.array([mean - 2 * deviation]), cols[:1])
        found = links.expect(np.array([mean]), np.array([deviation]), cols[:1], 1)
        assert found == pytest.approx(within + np.maximum(sure - values.max(), 0), rel=0.01)


@pytest.mark.parametrize("method", [ordinal, auto])
def test_a_loose_relation_does_not_carry_a_logarithm_out_of_range(method):
    rng = np.random.default_rng(0)
    cause = rng.normal(size=400)
    effect = np.exp(1.5 * np.tanh(cause) + 0.4 * rng.normal(size=400))
    table = pd.DataFrame({"cause": cause, "effect": np.where(cause < 1, effect, np.nan)})
    fills = method().fit(table).predict(np.flatnonzero(cause >= 1), "effect")
    assert fills.max() < 1.2 * effect.max()


def test_a_mean_enters_the_thin_top_of_a_link_only_with_the_median():
    values = np.random.default_rng(0).lognormal(0, 1.5, 100_000)
    own = segment(values, Scale(), len(values))
    offsets, lines = np.array([0, len(own.cuts)]), (np.array([part]) for part in own[4:])
    links = Links(np.zeros(2, np.int32), offsets, *own[:4], *lines)
    sure, vague = links.expect(np.array([3.7, 0]), np.array([0.3, 3]), np.zeros(2, np.int32), 1)
    assert sure == pytest.approx(np.exp(1.5 * 3.7), rel=0.15)
    spread = np.exp(4.5 * ndtri(np.arange(0.5, 1000) / 1000))
    low, high = (spread.clip(max=top).mean() for top in np.quantile(values, [0.999, 0.9999]))
    assert low < vague < high < 0.7 * spread.clip(max=values.max()).mean()
