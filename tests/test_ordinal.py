"""BayesianOrdinal as users call it."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import discretemc as dmc
from discretemc.completers.ordinal.chain import Sampler
from discretemc.core.shards import LocalEntries, Shard, balanced_cuts
from discretemc.datasets import make_counts, make_low_rank, make_ratings, make_survey


def ordinal(**params):
    defaults = {"n_sweeps": 60, "random_state": 0, "n_jobs": 1, "progress": False}
    return dmc.BayesianOrdinal(**defaults | params)


def rmse(estimates, truth):
    return np.sqrt(np.mean((estimates - truth) ** 2))


def error(model, test):
    return rmse(model.predict_continuous(test.rows, test.cols), test.values)


def relabelled(entries, keep=slice(None), values=None):
    values = entries.values if values is None else values
    return dmc.Observations(entries.rows[keep], entries.cols[keep], values[keep])


def calibration_error(probabilities, levels, truth):
    said, happened = probabilities.ravel(), (truth[:, None] == levels).ravel()
    return np.abs(np.bincount((said * 10).astype(int), said - happened)).sum() / len(said)


@pytest.fixture(scope="module")
def ratings():
    return make_ratings(thresholds=[0.2, 0.7, 0.3, 0.8], random_state=0)


@pytest.fixture(scope="module")
def rated(ratings):
    return ordinal().fit(ratings.train)


@pytest.fixture(scope="module")
def survey():
    table, full = make_survey(800, random_state=0)
    rows, cols = np.nonzero(table.isna().to_numpy())
    return ordinal().fit(table), table, rows, table.columns[cols], full.to_numpy()[rows, cols]


def test_probabilities_are_calibrated_and_agree_with_every_loss(ratings, rated):
    cells, levels = (ratings.test.rows, ratings.test.cols), rated.levels_
    probabilities = rated.predict_proba(*cells)
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert calibration_error(probabilities, levels, ratings.test.values) < 0.015
    assert probabilities @ levels == pytest.approx(rated.predict_continuous(*cells), abs=1e-4)
    gaps = np.abs(levels[:, None] - levels)
    for loss, costs in {"squared": gaps**2, "absolute": gaps, "zero_one": gaps > 0}.items():
        best = levels[(probabilities @ costs).argmin(axis=1)]
        assert np.mean(rated.predict(*cells, loss=loss) == best) > 0.999


def test_uneven_thresholds_are_learned(rated):
    gaps = np.diff(rated.posterior_.links.cuts[1:-1])
    assert gaps / gaps.sum() == pytest.approx(np.array([1.5, 0.6, 1.5]) / 3.6, abs=0.02)


def test_draws_follow_the_probabilities(ratings, rated):
    cells = ratings.test.rows[:40], ratings.test.cols[:40]
    repeated = [np.tile(labels, 50) for labels in cells]
    draws = rated.sample(*repeated, 30, random_state=1)
    shares = (draws.reshape(-1, 40, 1) == rated.levels_).mean(axis=0)
    assert np.abs(shares - rated.predict_proba(*cells)).mean() < 0.015
    assert np.array_equal(draws[:3], rated.sample(*repeated, 3, random_state=1))


def test_no_two_draws_share_their_parameters(tmp_path):
    table = np.random.default_rng(0).standard_normal((12, 2))
    table[0, 0] = np.nan
    dmc.save(ordinal().fit(table), tmp_path / "model.dmc")
    model = dmc.load(tmp_path / "model.dmc")
    # Over many copies of one cell the noise averages out, and leaves the draw's parameters.
    means = model.sample(np.zeros(20_000, int), 0, 72, random_state=0).mean(axis=1)
    for later in means[24:48], means[48:]:
        assert np.abs(np.sort(later) - np.sort(means[:24])).mean() > 0.03


def test_identical_added_rows_are_drawn_independently():
    rng = np.random.default_rng(0)
    table = rng.standard_normal((300, 1)) + 0.3 * rng.standard_normal((300, 5))
    table[:, 0] = rng.standard_normal(300)
    added = pd.DataFrame({0: np.full(100, 0.5)}, index=range(300, 400))
    model = ordinal().fit(table).partial_fit(added)
    draws = model.sample(added.index, 1, 20)
    assert draws.mean(axis=1).std() < 0.25 * draws.std()


@pytest.mark.parametrize(("rank", "shape"), [(2, (400, 300)), (10, (1500, 24)), (20, (200, 200))])
def test_the_rank_follows_the_data(rank, shape):
    planted = make_low_rank(*shape, rank=rank, density=0.7, random_state=1)
    model = ordinal(n_sweeps=100).fit(planted.train)
    assert rank <= model.rank_ <= rank + 12
    assert error(model, planted.test) < 0.3


@pytest.mark.parametrize("rank", [3, 7, 10])
def test_factors_that_fit_only_noise_are_dropped(rank):
    planted = make_ratings(600, 500, rank=rank, density=0.5, random_state=2)
    assert rank <= ordinal().fit(planted.train).rank_ <= 2 * rank


def test_nearly_exact_data_are_recovered():
    planted = make_low_rank(noise=0.01, random_state=2)
    assert error(ordinal(n_sweeps=150).fit(planted.train), planted.test) < 0.013


def test_a_mixed_table_gets_legal_values_and_honest_intervals(survey):
    model, table, rows, cols, truth = survey
    low, high = model.predict_interval(rows, cols, coverage=0.8)
    estimates, draws = model.predict(rows, cols), model.sample(rows, cols, 3)
    means = model.predict_continuous(rows, cols)
    for name in table:
        cells = cols == name
        assert rmse(means[cells], truth[cells]) < 0.95 * truth[cells].std()
        assert rmse(estimates[cells], truth[cells]) < rmse(
            truth[cells].mean().round(), truth[cells]
        )
        if name != "height":
            found = np.concatenate([estimates[cells], low[cells], draws[:, cells].ravel()])
            if name in ("age", "visits"):  # any whole number is legal, seen or not
                assert np.array_equal(found, np.rint(found).clip(0))
            else:
                assert np.isin(found, model.observations_.levels_of(name)).all()
    is_covered = (low <= truth) & (truth <= high)
    assert is_covered[cols.isin(["height", "age"])].mean() == pytest.approx(0.8, abs=0.07)


def test_probabilities_keep_to_each_columns_levels(survey):
    model = survey[0]
    smoker, age = model.predict_proba([0, 0], ["smoker", "age"])
    assert model.levels_[smoker > 0].tolist() == [0, 1]
    assert age @ model.levels_ == pytest.approx(model.predict_continuous(0, "age")[0], abs=0.2)
    with pytest.raises(ValueError, match="'height' is real-valued"):
        model.predict_proba([0], ["height"])


def test_expectations_match_numerical_integration(survey):
    links = survey[0].posterior_.links
    grid = np.linspace(-7, 7, 40001)
    for col in range(12, 16):
        values = links.decode(0.4 + 0.7 * grid, np.full(len(grid), col, np.int32))
        found = links.expect(np.array([0.4]), np.array([0.7]), np.array([col], np.int32), 1)
        assert found == pytest.approx(np.average(values, weights=np.exp(-(grid**2) / 2)), 1e-3)


def test_a_declared_level_that_is_never_seen_is_possible_but_unlikely(ratings):
    train = ratings.train
    declared = dmc.Observations(
        train.rows, train.cols, train.values, levels=[0, 1, 2, 2.5, 3, 4, 5]
    )
    probabilities = ordinal().fit(declared).predict_proba(ratings.test.rows, ratings.test.cols)
    assert probabilities.min() > 0
    assert probabilities[:, [0, 3]].mean(axis=0).max() < 0.002


def test_whole_numbers_are_treated_like_fractions():
    planted = make_low_rank(100, 60, density=0.5, random_state=3)
    whole = np.rint(1000 * planted.train.values)
    cells = planted.train.rows, planted.train.cols
    as_whole, as_fractions = (
        ordinal().fit(relabelled(planted.train, values=whole / unit)).predict_continuous(*cells)
        for unit in (1, 1024)
    )
    assert as_whole == pytest.approx(1024 * as_fractions)


def test_long_form_columns_may_differ_in_location_and_spread():
    planted = make_low_rank(600, 10, rank=2, density=0.9, noise=0.2, random_state=4)
    unit, origin = 10.0 ** np.arange(10), 1e3 * np.arange(10) ** 4
    train, test = planted.train, planted.test
    model = ordinal().fit(
        relabelled(train, values=train.values * unit[train.cols] + origin[train.cols])
    )
    estimates = model.predict_continuous(test.rows, test.cols)
    assert rmse((estimates - origin[test.cols]) / unit[test.cols], test.values) < 0.33


@pytest.mark.parametrize("stray", [1e9, -1e9])
def test_one_stray_value_spoils_no_other_cell(stray):
    rng = np.random.default_rng(8)
    table = rng.normal(size=(600, 1)) + 0.3 * rng.normal(size=(600, 4))
    truth, table[:200, 0], table[300, 0] = table[:200, 0].copy(), np.nan, stray
    assert rmse(ordinal().fit(table).predict(range(200), 0), truth) < 0.42


def test_heavy_tailed_counts_beat_their_mean():
    planted = make_counts(random_state=5)
    assert error(ordinal().fit(planted.train), planted.test) < 0.8 * planted.test.values.std()


def test_imputations_cover_a_columns_mean_by_rubins_rules():
    rng, n, errors = np.random.default_rng(6), 150, []
    for _ in range(40):
        table = rng.normal(size=(n, 1)) + 0.8 * rng.normal(size=(n, 4))
        gaps = np.flatnonzero(rng.random(n) < np.where(table[:, 1] > 0, 0.7, 0.2))
        table[gaps, 0] = np.nan
        columns = np.tile(table[:, 0], (20, 1))
        columns[:, gaps] = ordinal().fit(table).sample(gaps, 0, 20, random_state=rng)
        means = columns.mean(axis=1)
        variance = columns.var(axis=1, ddof=1).mean() / n + 1.05 * means.var(ddof=1)
        errors.append(means.mean() / np.sqrt(variance))
    assert abs(np.mean(errors)) < 0.5
    assert 0.75 < np.std(errors) < 1.35


def test_side_information_serves_labels_with_no_entries():
    planted = make_ratings(random_state=7)
    tastes = pd.DataFrame(planted.left[:, :3]).add_prefix("taste")
    tastes["mood"] = pd.qcut(planted.left[:, 3], 4, labels=list("abcd"))
    tastes = tastes.mask(np.random.default_rng(0).random(tastes.shape) < 0.05)
    train, cold = relabelled(planted.train, planted.train.rows >= 50), planted.test
    cold = cold.take(cold.rows < 50)
    informed = ordinal().fit(train, row_features=tastes.sample(frac=1, random_state=0))
    assert error(informed, cold) < 0.75 * error(ordinal().fit(train), cold)
    assert np.array_equal(
        informed.predict(cold.rows, cold.cols),
        ordinal().fit(train, row_features=tastes).predict(cold.rows, cold.cols),
    )


@pytest.mark.parametrize("seed", range(3))
def test_side_information_is_found_in_a_small_table(seed):
    kind = pd.Series(np.arange(60) % 2)
    table = pd.DataFrame(dict.fromkeys("abc", 1.0 + 4 * kind)).mask(
        kind.index.to_series() < 2, axis=0
    )
    model = ordinal(random_state=seed).fit(table, row_features=kind)
    assert model.predict_continuous([0, 1], "a") == pytest.approx([1, 5], abs=0.5)


@pytest.mark.parametrize(
    ("features", "kind", "message"),
    [
        (np.ones((200, 2)), TypeError, "must be a DataFrame"),
        (pd.DataFrame({"x": [1, 2]}, [3, 3]), ValueError, "list 3 more than once"),
        (pd.DataFrame({"x": [1, np.inf]}), ValueError, "'x' of column 1 is infinite"),
        (pd.DataFrame({"x": [[1], [2]]}), TypeError, "'x' is not numbers or categories"),
        (pd.DataFrame({"x": [1]}, [999]), ValueError, "none of the column labels"),
        (pd.DataFrame({"x": [1]}, ["a"]), TypeError, "wrong kind"),
    ],
)
def test_bad_side_information_is_refused(ratings, features, kind, message):
    with pytest.raises(kind, match=message):
        ordinal().fit(ratings.train, col_features=features)


@pytest.mark.parametrize("axis", ["rows", "cols"])
def test_folded_in_lines_are_nearly_as_good_as_a_refit(ratings, rated, axis):
    is_new, test = getattr(ratings.train, axis) % 5 == 0, ratings.test
    model = ordinal().fit(relabelled(ratings.train, ~is_new))
    n_fitted = model.n_fitted_
    model.partial_fit(relabelled(ratings.train, is_new))
    test = test.take(getattr(test, axis) % 5 == 0)
    assert model.n_fitted_ == n_fitted
    assert error(model, test) < error(rated, test) + 0.02


def test_a_new_level_or_twice_the_data_bring_a_full_fit(ratings):
    model = ordinal().fit(relabelled(ratings.train, slice(2000)))
    model.partial_fit(relabelled(ratings.train, slice(2000, None)))
    assert model.n_fitted_ == len(ratings.train)
    model.partial_fit(dmc.Observations([900] * 30, range(30), [6] * 30))
    assert model.predict([900], [50]) == 6


def test_updates_use_side_information_and_survive_saving(ratings, tmp_path):
    people = pd.DataFrame({"mood": ratings.left[:, 3]})
    model = ordinal().fit(relabelled(ratings.train, ratings.train.rows > 0), row_features=people)
    dmc.save(model, tmp_path / "model")
    more, cells = dmc.Observations([0, 700], [700, 0], [5, 1]), ([0, 700, 5], [3, 0, 700])
    before = model.predict_continuous(*cells)
    after = model.partial_fit(more).predict_continuous(*cells)
    assert after[1] < before[1]
    assert np.array_equal(
        after, dmc.load(tmp_path / "model").partial_fit(more).predict_continuous(*cells)
    )


def test_recommendations_are_the_best_estimates(ratings, rated):
    estimates = rated.predict_continuous(*np.indices((300, 200)).reshape(2, -1)).reshape(300, 200)
    estimates[ratings.train.rows, ratings.train.cols] = -np.inf
    best = -np.sort(-estimates, axis=1)[:, :3]
    assert np.array_equal(rated.recommend(n=3, by="value")["score"], best.ravel())


def test_a_new_row_depends_on_its_own_entries_alone(survey, monkeypatch):
    model, table, rows, cols, truth = survey
    together = model.predict_new_rows(table, rows, cols)
    spread = table.std()[cols].to_numpy()
    fitted = model.predict_continuous(rows, cols)
    assert rmse(together / spread, truth / spread) < 1.02 * rmse(fitted / spread, truth / spread)
    monkeypatch.setattr("discretemc.completers.ordinal.folding._ROWS_AT_ONCE", 7)
    few = rows % 40 == 3
    apart = model.predict_new_rows(table[3::40][::-1], rows[few], cols[few])
    assert np.array_equal(apart, together[few])


def test_an_empty_row_is_an_unknown_one():
    model = ordinal().fit([[1, 2, 3], [3, 2, 2], [np.nan] * 3])
    assert model.predict_continuous(2, 0) == model.predict_continuous(99, 0)


def test_the_ceiling_bounds_every_estimate(rated):
    left, right, ceiling = rated.screening()
    rows, cols = (codes.ravel().astype(np.int32) for codes in np.indices((40, 200)))
    estimates = rated.estimate_any(rows, cols)
    slack = ceiling(rows, (left[rows] * right[cols]).sum(axis=1)) - estimates
    assert slack.min() >= 0
    assert slack[estimates > 4].mean() < 0.05


@dataclass
class SplitShards:
    held: list
    spans: list

    def map(self, step, *shared, each=None):
        own = [()] * len(self.held) if each is None else [(item,) for item in each]
        return [step(held, *item, *shared) for held, item in zip(self.held, own, strict=True)]

    def prepare(self, build, *shared):
        return SplitShards(self.map(build, *shared), self.spans)


class SplitEntries(LocalEntries):
    def split(self, axis, cuts=None):
        entries, is_row = self.outline, axis == "row"
        codes = entries.row_codes if is_row else entries.col_codes
        bounds = balanced_cuts(entries.row_counts if is_row else entries.col_counts, 3)
        spans = [slice(*pair) for pair in pairwise(bounds)]
        held = [Shard(entries.take((codes >= s.start) & (codes < s.stop)), s) for s in spans]
        return SplitShards(held, spans)


def test_threads_shards_and_entry_order_do_not_change_a_bit(ratings, rated, survey):
    shuffled = ratings.train.take(np.random.default_rng(0).permutation(len(ratings.train)))
    for entries, model in (shuffled, rated), (survey[0].observations_, survey[0]):
        other = ordinal(n_jobs=2)
        with other.drafting(entries) as draft:
            draft.fit_entries(SplitEntries(entries))
        assert np.array_equal(other.posterior_.rows.draws, model.posterior_.rows.draws)


@pytest.mark.parametrize("last_sweep", [9, 40])
def test_a_resumed_fit_gives_the_same_bits(ratings, rated, tmp_path, monkeypatch, last_sweep):
    sweep, done = Sampler.sweep, []

    def interrupted(self, chain, index, **settings):
        done.append(index)
        if len(done) == last_sweep + 1:
            raise KeyboardInterrupt
        return sweep(self, chain, index, **settings)

    monkeypatch.setattr("discretemc.checkpoint.SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(Sampler, "sweep", interrupted)
    model = ordinal(checkpoint=tmp_path / "fit")
    with pytest.raises(KeyboardInterrupt):
        model.fit(ratings.train)
    model.fit(ratings.train)
    assert len(done) == 61
    assert np.array_equal(model.posterior_.cols.factors, rated.posterior_.cols.factors)
    assert np.array_equal(model.posterior_.rows.draws, rated.posterior_.rows.draws)


@pytest.mark.parametrize("params", [{}, {"rank": 0}, {"rank": 40}, {"n_sweeps": 1}])
@pytest.mark.parametrize(
    "table",
    [
        [[1.5]],
        np.full((5, 4), 0.37),
        [[1, np.nan, np.nan], [np.nan] * 3, [np.nan] * 3],
        np.random.default_rng(0).normal(size=(3, 30)) * 1e-200,
        np.random.default_rng(0).standard_cauchy(size=(200, 2)) ** 5,
        np.arange(300.5)[:, None] * [0.1, 0.2, -0.3],
    ],
)
def test_degenerate_tables_give_finite_answers(table, params):
    model, cells = ordinal(**params).fit(table), ([0, 0, 999], [0, 999, 0])
    answers = model.predict(*cells), *model.predict_interval(*cells), *model.sample(*cells, 2)
    assert np.isfinite(answers).all()


@pytest.mark.parametrize("params", [{"rank": -1}, {"rank": 600}, {"n_sweeps": 0}])
def test_bad_parameters_are_named(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        ordinal(**params).fit([[1, 2], [2, 1]])


@pytest.mark.parametrize(
    ("name", "most_rmse", "most_log_loss"),
    [("ml-100k", 0.878, 1.19), ("bfi", 1.168, 1.39), ("senate-109", 0.245, 0.195)],
)
def test_defaults_on_real_data(real_split, name, most_rmse, most_log_loss):
    train, test = real_split(name)
    model, truth = ordinal(n_sweeps=None).fit(train), test["value"].to_numpy()
    probabilities = model.predict_proba(test["row"], test["col"])
    assert rmse(model.predict_continuous(test["row"], test["col"]), truth) < most_rmse
    assert -np.log(probabilities[truth[:, None] == model.levels_]).mean() < most_log_loss
    assert calibration_error(probabilities, model.levels_, truth) < 0.015


def test_a_large_fit_ends_early_only_if_its_rank_is_clear(monkeypatch):
    monkeypatch.setattr("discretemc.completers.ordinal.fitting._ENTRIES_TO_END_EARLY", 0)
    planted = make_ratings(1500, 200, rank=3, density=0.4, noise=0.3, random_state=0)
    short, long = (ordinal(n_sweeps=n).fit(planted.train) for n in (None, 100))
    assert (short.n_sweeps_, short.rank_) == (32, 6)
    assert error(short, planted.test) < 1.01 * error(long, planted.test)

    rng = np.random.default_rng(0)
    fading = (rng.normal(size=(300, 30)) / np.arange(1, 31)) @ rng.normal(size=(30, 60))
    assert ordinal(n_sweeps=None).fit(fading + rng.normal(size=fading.shape)).n_sweeps_ > 100
