"""The mixture's draws: valid intervals, legal values, and chains that know when they disagree."""

import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.exceptions import ConvergenceWarning

import discretemc as dmc
from benchmarks import validity
from benchmarks.designs import DESIGNS, health
from benchmarks.imputations import energy_distance
from discretemc.completers.mixture.draws_regression import LinearFit, LogisticFit
from discretemc.core.convergence import split_rhat


def draws_of(table, n_draws=10, **options):
    return dmc.complete_multiple(table, n_draws, random_state=0, **options)


def hide(table, share=0.3):
    return table.mask(np.random.default_rng(1).random(table.shape) < share)


def ring(n_rows=800):
    """Columns that no regression describes, one with a pile at zero and one in words."""
    rng = np.random.default_rng(0)
    angle = rng.uniform(0, 2 * np.pi, n_rows)
    waves = {"a": np.cos(angle), "b": np.sin(angle), "c": np.cos(3 * angle), "d": np.sin(3 * angle)}
    table = pd.DataFrame(waves) + 0.05 * rng.standard_normal((n_rows, 4))
    return table.assign(paid=table["a"].clip(0), side=np.where(angle < np.pi, "north", "south"))


def shop(n_rows=1000):
    """Mostly zeros, and a rule: only those who order pay, and only they can return anything."""
    rng = np.random.default_rng(0)
    orders = rng.poisson(3, n_rows) * (rng.random(n_rows) < 0.4)
    columns = {
        "orders": orders,
        "paid": orders * rng.lognormal(3, 0.5, n_rows),
        "returns": rng.binomial(orders, 0.3),
        "age": rng.normal(40, 10, n_rows),
        "town": rng.integers(0, 70, n_rows).astype(str).astype(object) + "th",
    }
    return pd.DataFrame(columns)


@pytest.mark.parametrize("name", ["three", "nominal", "income", "products", "yes-no", "category"])
def test_intervals_cover(name):
    figures = validity.summary(validity.study(DESIGNS[name], 25, n_draws=8))
    # Limits for 25 repetitions: a valid method fails each less than once in a hundred seeds.
    assert (figures["coverage"] >= 0.8).all()
    assert (figures["bias"].abs() < 0.6).all()


def test_many_idle_predictors_do_not_inflate_a_columns_variance():
    rng, ratios = np.random.default_rng(0), []
    for _ in range(10):
        truth = rng.standard_normal((300, 31))
        table = truth.copy()
        table[200:, 0] = np.nan
        ratios.append(np.array(draws_of(table, 4))[:, 200:, 0].var() / truth[:200, 0].var())
    assert np.mean(ratios) == pytest.approx(1, abs=0.1)


def test_tree_donors_keep_the_slope_of_a_column_that_is_mostly_zero():
    rng, ratios = np.random.default_rng(0), []
    for _ in range(4):  # one table's ratio has a standard deviation of 0.025
        truth = health(rng, 4000)
        truth["y"] = 0.3 * truth["visits"] + rng.standard_normal(4000)
        draws = draws_of(truth.mask(rng.random(truth.shape) < 0.3), 4)
        assert draws[0]["y"].isin(truth["y"]).all()  # so these are no regressions
        whole, *slopes = (np.polyfit(own["visits"], own["y"], 1)[0] for own in (truth, *draws))
        ratios.append(np.mean(slopes) / whole)
    assert np.mean(ratios) == pytest.approx(1, abs=0.035)


def test_only_a_sure_relation_is_followed_far_past_the_values_seen():
    def farthest_draw(noise):
        rng = np.random.default_rng(0)
        x = np.append(np.geomspace(40, 10, 10), rng.standard_normal(60))
        y = np.where(x < 9, x + noise * rng.standard_normal(70), np.nan)
        return np.mean([draw["y"][0] for draw in draws_of(pd.DataFrame({"x": x, "y": y}))])

    assert farthest_draw(noise=0.01) == pytest.approx(40, rel=0.05)
    assert farthest_draw(noise=2) < 10


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_columns_that_decide_each_other_do_not_drift_off_together():
    dates = pd.date_range("2015-01-01", "2015-12-31")
    table = pd.DataFrame({"month": dates.month, "day": dates.day, "elapsed": dates.day_of_year})
    assert pd.concat(draws_of(hide(table, 0.2)))["day"].max() < 36


def test_draws_pass_the_largest_value_in_a_long_tail_but_hardly_at_a_limit():
    rng = np.random.default_rng(0)
    x, noise = rng.standard_normal((2, 300))
    values = x + 0.5 * noise
    for y, least, most in (np.exp(values), 1.01, 2), (norm.cdf(values), 0.99, 1.05):
        table = hide(pd.DataFrame({"x": x, "y": y}))
        assert least < pd.concat(draws_of(table, 400))["y"].max() / table["y"].max() < most


def test_an_exact_line_is_followed_out_in_a_row_with_other_gaps():
    rng = np.random.default_rng(0)
    celsius = rng.uniform(0, 40, 200)
    columns = {"C": celsius, "F": 1.8 * celsius + 32, "wind": rng.normal(10, 2, 200)}
    table = hide(pd.DataFrame(columns), 0.1)
    table.loc[0] = 70, np.nan, np.nan
    assert [draw["F"][0] for draw in draws_of(table)] == pytest.approx([158] * 10, abs=3)


@pytest.mark.filterwarnings("error")
def test_blanks_that_grow_commoner_along_a_scale_are_no_skipped_group():
    level = np.repeat(np.arange(6), [200, 150, 80, 40, 20, 12])
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"level": level, "x": rng.standard_normal(len(level))})
    is_blank = rng.random(len(level)) < np.take([0.05, 0.1, 0.4, 0.7, 0.85, 1], level)
    draws_of(table.assign(x=table["x"].mask(is_blank)), 2)
    with pytest.warns(UserWarning, match="blank for a whole group"):
        draws_of(table.assign(x=table["x"].mask(level >= 4)), 2)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R with mice")
def test_the_benchmark_runs_beside_mice(capsys):
    validity.main(["nominal", "--repeats", "2"])
    ratio = float(capsys.readouterr().out.splitlines()[-1].split("|")[7])
    assert 0.6 < ratio < 1.6


@pytest.mark.parametrize("fit", [LinearFit, LogisticFit])
def test_coefficients_vary_as_much_as_their_standard_errors_say(fit):
    sm, rng = pytest.importorskip("statsmodels.api"), np.random.default_rng(0)
    design = np.vstack([np.ones(1000), rng.standard_normal((2, 1000))]).astype(np.float32)
    outcome = 0.5 * design[1] + rng.logistic(size=1000)
    outcome = (outcome if fit is LinearFit else outcome > 0).astype(np.float32)
    family = sm.families.Gaussian() if fit is LinearFit else sm.families.Binomial()
    peer = sm.GLM(outcome, design.T.astype(float), family).fit()
    weights = rng.standard_exponential((500, 1000), np.float32)
    drawn = fit(np.tile(design, (500, 1, 1)), outcome).draw(weights, rng)
    coefficients = drawn[0] if fit is LinearFit else drawn
    assert coefficients.mean(axis=0) == pytest.approx(peer.params, abs=0.015)
    assert coefficients.std(axis=0) == pytest.approx(peer.bse, rel=0.15)


def test_a_ring_stays_a_ring_and_zeros_stay_zeros():
    truth = ring()
    table = hide(truth)
    for draw in draws_of(table, 2):
        radius = np.hypot(draw["a"], draw["b"])[table[["a", "b"]].isna().any(axis=1)]
        assert np.median(np.abs(radius - 1)) < 0.1
        assert (draw["paid"] == 0).mean() == pytest.approx((truth["paid"] == 0).mean(), abs=0.04)
        assert (draw["side"] == truth["side"])[table["side"].isna()].mean() > 0.8
        assert energy_distance(truth, draw) < 0.1 * energy_distance(
            truth, table.fillna(truth[:1].squeeze())
        )


@pytest.mark.parametrize(
    "table", [hide(ring(1500)), hide(shop()), DESIGNS["several"].draw(np.random.default_rng(0))]
)
def test_threads_change_no_draw(table):
    n_draws = 140_000 // table.size  # enough for two batches of chains
    for one, three in zip(*(draws_of(table, n_draws, n_jobs=n) for n in (1, 3)), strict=True):
        assert one.equals(three)


@pytest.mark.filterwarnings("ignore:blank for a whole group")
def test_a_source_that_never_measured_gets_no_effect_of_its_own():
    rng = np.random.default_rng(0)
    source = np.repeat(["clinic", "survey"], 300)
    reported = rng.standard_normal(600) + (source == "survey")
    measured = reported + 0.3 * rng.standard_normal(600)
    table = pd.DataFrame({"source": source, "reported": reported, "measured": measured})
    table.loc[300:, "measured"] = np.nan
    means = [draw["measured"][300:].mean() for draw in draws_of(table)]
    assert np.abs(means - measured[300:].mean()).max() < 0.15


def test_hundreds_of_categories_keep_their_shares():
    rng = np.random.default_rng(0)
    codes = np.where(rng.random(3000) < 0.5, 0, rng.integers(1, 200, 3000))
    table = pd.DataFrame({"town": [f"town {code}" for code in codes], "x": rng.random(3000)})
    table.loc[:999, "town"] = None
    towns = draws_of(table, 1, levels={"town": "nominal"})[0]["town"][:1000]
    assert (towns == "town 0").mean() == pytest.approx(0.5, abs=0.06)
    assert towns.nunique() > 150


def chains_of(table):
    model = dmc.BayesianMixture(1, random_state=0).fit(table)
    return model.sample_chains(*np.nonzero(np.isnan(table)), 20)


def test_chains_run_longer_while_they_disagree_and_then_say_so():
    def n_steps(noise):
        """Two measures of one thing, which are seen only where a third column is very low."""
        rng = np.random.default_rng(0)
        third = np.sort(rng.standard_normal(600))
        pair = third[:, None] + rng.standard_normal((600, 1))
        table = np.column_stack([pair + noise * rng.standard_normal((600, 2)), third])
        table[60:, :2] = table[:10, 0] = table[10:20, 1] = np.nan
        return chains_of(table).traces.shape[1]

    easy = hide(pd.DataFrame(np.random.default_rng(0).standard_normal((300, 3))), 0.1)
    assert chains_of(easy.to_numpy()).traces.shape[1] == 8
    with pytest.warns(ConvergenceWarning, match="still disagree"):
        assert n_steps(noise=0.01) == 32


@pytest.mark.filterwarnings("error")
def test_near_copies_that_are_missing_together_follow_the_rest_of_their_row():
    rng = np.random.default_rng(0)
    third = np.sort(rng.standard_normal(300))
    pair = third[:, None] + 0.5 * rng.standard_normal((300, 1))
    truth = np.column_stack([pair + 0.01 * rng.standard_normal((300, 2)), third])
    table = truth.copy()
    table[270:, :2] = table[:20, 0] = table[20:40, 1] = table[40:240:2, 2] = np.nan
    rows = np.nonzero(np.isnan(table))[0]
    drawn = chains_of(table).draws[:, rows >= 270]
    assert drawn.mean() == pytest.approx(truth[270:, :2].mean(), abs=0.25)


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("n_rows", [200, 1000])
def test_an_exact_total_is_no_cause_for_a_warning(n_rows):
    items = pd.DataFrame(np.random.default_rng(0).normal(50, 10, (n_rows, 3)), columns=[*"abc"])
    for draw in draws_of(hide(items.assign(total=items.sum(axis=1)), 0.2), 20):
        assert (draw[[*"abc"]].sum(axis=1) - draw["total"]).abs().mean() < 0.5


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_piles_of_zeros_keep_their_rule():
    truth = shop()
    table = hide(truth)
    draws = pd.concat(draws_of(table))
    assert ((draws["orders"] == 0) != (draws["paid"] == 0)).mean() < 0.02
    assert (draws["paid"] == 0).mean() == pytest.approx((truth["paid"] == 0).mean(), abs=0.03)
    assert draws["paid"].isin(table["paid"]).all()


def test_the_model_behind_the_draws_answers_like_a_fitted_one():
    table = hide(ring(200))
    model = draws_of(table, 2, method="mixture").model
    assert "_fitted" not in vars(model)
    fitted = dmc.BayesianMixture(random_state=0).fit(model.observations_)
    rows, col = model.observations_.row_labels[:5], model.observations_.col_labels[0]
    np.testing.assert_array_equal(model.predict(rows, col), fitted.predict(rows, col))
    np.testing.assert_array_equal(*(own.predict_interval(rows, col) for own in (model, fitted)))
    other = ring(100).drop(columns="side")
    expected = fitted.fit(other).predict([0], "a")
    np.testing.assert_array_equal(model.fit(other).predict([0], "a"), expected)


def test_split_rhat_sees_a_drift_that_all_chains_share():
    traces = np.random.default_rng(0).standard_normal((8, 200, 4))
    traces[:, 100:, 1] += 2
    traces[..., 2], traces[..., 3] = np.nan, 5
    expected = [1, np.sqrt(1 + 16 / 15), np.nan, 1]
    assert split_rhat(traces) == pytest.approx(expected, abs=0.04, nan_ok=True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("n_rows", [3, 8, 30])
def test_tiny_tables_get_legal_draws(n_rows):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        values = np.column_stack([rng.integers(1, 6, (n_rows, 3)), rng.lognormal(size=n_rows)])
        values = np.column_stack([values, values[:, 3]])
        values[1:][rng.random(values[1:].shape) < 0.4] = np.nan
        draws = np.array(draws_of(values, 3, method="mixture"))
        assert (draws >= 0).all()
        assert draws.max() < 100 * np.nanmax(values)
        assert (draws[..., :3] % 1 == 0).all()
