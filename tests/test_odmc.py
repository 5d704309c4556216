import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import discretemc as dmc
from benchmarks.designs import DESIGNS
from discretemc.completers.odmc import blocks, training
from discretemc.completers.odmc.intervals import to_estimates, to_values
from discretemc.datasets import make_low_rank, make_ratings, make_survey


def rmse(estimates, truth):
    return np.sqrt(np.mean((estimates - np.asarray(truth)) ** 2))


def error(model, test):
    return rmse(model.predict_continuous(test.rows, test.cols), test.values)


def bits(model):
    parts = model.row_factors_, model.col_factors_, model.row_biases_, model.thresholds_
    return [part.tobytes() for part in (*parts, model.loss_history_)]


@pytest.fixture(scope="module")
def ratings():
    return make_ratings(1500, 700, density=0.35, skew=0.5, random_state=0)


@pytest.mark.parametrize(("name", "target"), [("ml-100k", 0.960), ("ml-1m", 0.900)])
def test_movielens_and_the_gain_of_learned_thresholds(real_split, name, target):
    train, test = real_split(name)
    model = dmc.ODMC(random_state=0).fit(train)
    learned = rmse(model.predict(test.row, test.col), test.value)
    assert learned <= target
    assert learned < rmse(np.rint(model.predict_continuous(test.row, test.col)), test.value)


@pytest.mark.parametrize("name", ["lastfm-2k", "bitcoin-otc", "senate-109"])
def test_awkward_scales_are_legal_and_beat_the_best_constant(real_split, name):
    train, test = real_split(name)
    predictions = dmc.ODMC(random_state=0).fit(train).predict(test.row, test.col)
    # Play counts may be any whole number, seen or not.
    legal = np.arange(train.levels[-1] + 1) if name == "lastfm-2k" else train.levels
    assert np.isin(predictions, legal).all()
    assert rmse(predictions, test.value) < test.value.std()


@pytest.mark.parametrize("fractions", [[0.25, 0.75, 0.75, 0.25], [0.7, 0.2, 0.8, 0.6]])
def test_planted_uneven_thresholds_are_recovered(fractions):
    planted = make_ratings(400, 300, thresholds=fractions, noise=0.05, random_state=1)
    model, test = dmc.ODMC(random_state=0).fit(planted.train), planted.test
    # Scores are known only up to a shift and a unit, so carry the planted cuts into the model's.
    scores = model.predict_continuous(test.rows, test.cols)
    inside = (scores > 1) & (scores < 5)
    line = np.polyfit(planted.truth(test)[inside], scores[inside], 1)
    cuts = np.polyval(line, np.arange(1, 5) + np.array(fractions))
    assert np.abs(model.thresholds_ - cuts).max() < 0.1 < np.abs(np.arange(1.5, 5) - cuts).max()
    wrong = np.mean(model.predict(test.rows, test.cols) != test.values)
    assert wrong < 0.7 * np.mean(np.rint(scores) != test.values)


@pytest.mark.parametrize("make", [dmc.ODMC, dmc.ODMC.paper])
def test_one_seed_gives_the_same_bits_for_any_threads(ratings, make, monkeypatch):
    def fit(n_jobs, seed=0):
        return bits(make(n_epochs=3, random_state=seed, n_jobs=n_jobs).fit(ratings.train))

    monkeypatch.setattr(blocks, "_FEWEST_ENTRIES_A_THREAD", 1)
    assert fit(1) == fit(2) == fit(3) == fit(8) != fit(1, seed=1)
    whole = fit(2)
    monkeypatch.setattr(training, "_WORK_PER_CALL", 1)
    assert fit(2) == whole


def test_the_papers_form_has_exact_rank_and_projected_thresholds():
    planted = make_ratings(random_state=0)
    model = dmc.ODMC.paper(rank=6, threshold_regularization=0, random_state=0).fit(planted.train)
    rows, cols = np.divmod(np.arange(300 * 200, dtype=np.int32), 200)
    scores = model.estimate_codes(rows, cols).reshape(300, 200)
    assert np.linalg.matrix_rank(scores, tol=1e-3) == 6
    assert {model.threshold_fractions_.min(), model.threshold_fractions_.max()} & {0, 1}
    assert np.abs(model.threshold_fractions_ - 0.5).max() <= 0.5
    assert len(model.loss_history_) == 40
    assert model.loss_history_[-1] < model.loss_history_[0] / 5
    assert error(model, planted.test) < 0.85 * planted.test.values.std()


@pytest.mark.parametrize("make", [dmc.ODMC, dmc.ODMC.paper])
def test_an_absurd_step_still_gives_a_finite_fit(make):
    planted = make_ratings(random_state=0)
    model = make(learning_rate=1e6, random_state=0).fit(planted.train)
    assert np.isfinite(model.row_factors_).all()
    assert np.isfinite(error(model, planted.test))


def test_real_values_and_mixed_tables():
    planted = make_low_rank(noise=0, random_state=0)
    assert error(dmc.ODMC(random_state=0).fit(planted.train), planted.test) < 0.05
    table, full = make_survey(random_state=0)
    model = dmc.ODMC(random_state=0).fit(table)
    for col in ("q1", "smoker", "age", "height"):
        gaps = table.index[table[col].isna()]
        estimates = model.predict_continuous(gaps, col)
        assert rmse(estimates, full.loc[gaps, col]) < 0.9 * full[col].std()


def test_columns_far_apart_on_one_scale_are_as_easy_as_centred_ones():
    planted = make_low_rank(1000, 8, rank=1, density=0.7, noise=0.1, random_state=0)
    train, test, errors = planted.train, planted.test, []
    for shift in (0, 20):
        seen = dmc.Observations(train.rows, train.cols, train.values + shift * train.cols)
        estimates = dmc.ODMC(random_state=0).fit(seen).predict(test.rows, test.cols)
        errors.append(rmse(estimates - shift * test.cols, test.values))
    assert errors[1] < 1.1 * errors[0]


def test_an_update_can_bring_a_column_that_lies_far_from_the_others():
    planted = make_low_rank(1000, 8, rank=1, density=0.7, noise=0.1, random_state=0)
    train, test = planted.train, planted.test.take(planted.test.cols == 0)
    seen = dmc.Observations(train.rows, train.cols, train.values + 20 * train.cols)
    model = dmc.ODMC(random_state=0).fit(as_batch(seen, seen.cols > 0))
    assert error(model.partial_fit(as_batch(seen, seen.cols == 0)), test) < 0.5 * test.values.std()


def test_gaps_that_depend_on_another_column_are_not_overcorrected():
    means = []
    for seed in range(8):
        table = DESIGNS["three"].draw(np.random.default_rng(seed))
        gaps = table.index[table.y.isna()]
        table.loc[gaps, "y"] = dmc.ODMC(random_state=0).fit(table).predict(gaps, "y")
        means.append(table.y.mean())
    assert abs(np.mean(means)) < 0.05  # the truth is 0, and dropping the rows gives -0.13


def as_batch(observations, entries):
    return dmc.Observations.from_frame(observations.take(entries).to_frame())


def test_a_stream_of_batches_comes_close_to_one_fit():
    planted = make_ratings(random_state=2)
    train, model = planted.train, dmc.ODMC(random_state=0)
    # Rows and columns keep arriving, since the stream spreads out from one corner.
    order = np.argsort(np.maximum(train.rows / 300, train.cols / 200), kind="stable")
    for entries in np.array_split(order, 15):
        model.partial_fit(as_batch(train, entries))
    assert model.observations_.shape == train.shape
    whole = dmc.ODMC(random_state=0).fit(train)
    assert error(model, planted.test) < error(whole, planted.test) + 0.04


def test_new_users_fold_in_nearly_as_well_as_a_refit(real_split):
    train, test = real_split("ml-100k")
    is_new, test = train.rows % 5 == 0, test[test.row % 5 == 0]
    refit = dmc.ODMC(random_state=0).fit(train).predict_continuous(test.row, test.col)
    model, new = dmc.ODMC(random_state=0).fit(as_batch(train, ~is_new)), as_batch(train, is_new)
    for estimates in (
        model.predict_new_rows(new, test.row, test.col),
        model.partial_fit(new).predict_continuous(test.row, test.col),
    ):
        assert rmse(estimates, test.value) < rmse(refit, test.value) + 0.02


def test_an_update_can_replace_a_value_and_bring_a_level():
    train = make_ratings(random_state=0).train
    model = dmc.ODMC(random_state=0).fit(as_batch(train, train.values < 5))
    row = train.take(train.rows == 0)
    before = model.predict_continuous(row.rows, row.cols).mean()
    model.partial_fit(dmc.Observations(row.rows, row.cols, np.full(len(row), 5)), duplicates="last")
    assert len(model.thresholds_) == 4
    assert model.predict_continuous(row.rows, row.cols).mean() > before + 1


LONG_FIT = """
import sys, discretemc as dmc, discretemc.checkpoint, discretemc._utils.progress as progress
discretemc.checkpoint.SECONDS_BETWEEN_SAVES = progress.QUIET_SECONDS = 0
train = dmc.datasets.make_ratings(random_state=0).train
dmc.ODMC(n_epochs=int(sys.argv[2]), momentum=0.3, checkpoint=sys.argv[1], random_state=0).fit(train)
"""


def start_long_fit(path, n_epochs):
    command = [sys.executable, "-c", LONG_FIT, path, str(n_epochs)]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    while not path.exists():
        assert process.poll() is None
        time.sleep(0.005)
    return process


def test_a_killed_fit_resumes_to_the_same_model(tmp_path):
    with start_long_fit(path := tmp_path / "fit.checkpoint", 1000) as process:
        process.kill()
    assert path.exists()
    train, params = make_ratings(random_state=0).train, {"n_epochs": 1000, "momentum": 0.3}
    resumed = dmc.ODMC(checkpoint=path, random_state=0, **params).fit(train)
    assert bits(resumed) == bits(dmc.ODMC(random_state=0, **params).fit(train))
    assert not path.exists()


def test_a_long_fit_shows_progress_and_stops_on_ctrl_c(tmp_path):
    with start_long_fit(tmp_path / "fit.checkpoint", 10**6) as process:
        while "ODMC:" not in process.stderr.readline():
            assert process.poll() is None
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate(timeout=120)[1]


@pytest.mark.parametrize(
    "params",
    [{"rank": 0}, {"rank": 2.5}, {"momentum": 1}, {"step_rule": "x"}, {"regularization": -1}],
)
def test_bad_parameters_are_named(ratings, params):
    with pytest.raises(ValueError, match=next(iter(params))):
        dmc.ODMC(**params).fit(ratings.train)


def test_an_absurd_rank_is_refused_with_its_size(ratings):
    with pytest.raises(MemoryError, match=r"rank 1,000,000,000 would need [\d,.]+ GB"):
        dmc.ODMC(rank=10**9).fit(ratings.train)


def test_counts_pass_the_highest_seen_only_as_far_as_a_straight_line_goes():
    counts = np.append(np.arange(2000) % 40, 400)
    seen = dmc.Observations(np.arange(len(counts)), 0 * counts, counts)
    units, cols = dmc.Units.of(seen), np.zeros(3, np.int32)
    scores = np.array([10.0, 20.0, 30.0])
    assert to_values(scores, cols, units)[1] > 10_000
    expected = [to_values(scores, cols, units)[0], 400, counts.mean() + 30 * counts.std()]
    np.testing.assert_allclose(to_estimates(scores, cols, units, seen.scales), expected)


def test_few_epochs_suffice_on_a_tall_matrix_of_ratings():
    planted = make_ratings(3000, 300, rank=6, density=0.1, noise=0.7, skew=0.5, random_state=3)
    short, long = (dmc.ODMC(n_epochs=n, random_state=0).fit(planted.train) for n in (None, 40))
    assert len(short.loss_history_) == 16
    assert error(short, planted.test) < error(long, planted.test) + 0.002


@pytest.mark.parametrize("model", [dmc.ODMC.paper(), dmc.ODMC(8, learning_rate=0.01)])
def test_a_fit_whose_steps_cannot_grow_is_not_cut_short(model):
    rng = np.random.default_rng(0)
    rows, cols = np.divmod(rng.choice(4000 * 2000, 400_000, replace=False), 2000)
    model.fit(dmc.Observations(rows, cols, rng.integers(1, 6, len(rows))))
    assert len(model.loss_history_) == 24


def test_a_short_fit_goes_on_if_the_ratings_have_little_noise():
    planted = make_ratings(1000, 600, rank=10, density=0.12, noise=0.2, random_state=3)
    default, short = (dmc.ODMC(n_epochs=n, random_state=0).fit(planted.train) for n in (None, 16))
    assert (len(default.loss_history_), len(short.loss_history_)) == (32, 16)
    assert error(default, planted.test) < error(short, planted.test)
