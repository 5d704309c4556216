"""Every built-in passes the kit, and each check catches a completer that is broken its way."""

import subprocess
import sys
from importlib.metadata import distribution

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri, softmax

import discretemc as dmc
from discretemc import registry
from discretemc.core.protocol import ABILITIES
from discretemc.testing import (
    CHECK_OF_ABILITY,
    check_completer,
    checks_for,
    fitting,
    optional,
    required,
)

BUILT_INS = [
    point.name
    for point in distribution("discretemc").entry_points
    if point.group in registry.GROUPS.values()
]


@dmc.testing.parametrize_with_checks(BUILT_INS)
def test_built_ins_conform(completer, check):
    check(completer)


class ColumnMean:
    """The least that a plugin can be: no base class, and nothing optional."""

    def fit(self, observations):
        self.means = pd.Series(observations.values).groupby(observations.cols).mean()
        return self

    def predict(self, rows, cols):
        return self.means.reindex(cols).fillna(self.means.mean()).to_numpy()


class RowMean(ColumnMean):
    def fit(self, observations):
        self.means = pd.Series(observations.values).groupby(observations.rows).mean()
        return self

    def predict(self, rows, cols):
        return super().predict(cols, rows)


class Able(ColumnMean):
    """Offers everything optional."""

    discrete = True

    def fit(self, observations):
        self.seen, self.levels_ = observations, observations.levels
        return super().fit(observations)

    def predict_continuous(self, rows, cols):
        return ColumnMean.predict(self, rows, cols)

    def predict(self, rows, cols):
        codes = self.seen.encode(rows, cols)[1]
        return self.seen.scales.snap(self.predict_continuous(rows, cols), codes)

    def predict_proba(self, rows, cols):
        return softmax(-((self.predict_continuous(rows, cols)[:, None] - self.levels_) ** 2), 1)

    def predict_interval(self, rows, cols, coverage=0.9):
        middle = self.predict_continuous(rows, cols)
        reach = ndtri((1 + coverage) / 2) * self.seen.values.std()
        return middle - reach, middle + reach

    def partial_fit(self, observations):
        return self.fit(self.seen.extend(observations))

    def predict_new_rows(self, observations, rows, cols):
        return self.predict_continuous(rows, cols)

    def sample(self, rows, cols, n_draws):
        return np.random.default_rng(0).choice(self.levels_, (n_draws, len(rows)))


def broken(base=Able, /, **methods):
    return type("Broken", (base,), methods)


def spoiled(name, spoil, base=Able):
    """A completer whose method of that name answers spoil(answer, rows)."""

    def method(self, rows, *args, **kwargs):
        return spoil(getattr(base, name)(self, rows, *args, **kwargs), np.asarray(rows))

    return broken(base, **{name: method})


def spoiled_predict(spoil):
    return spoiled("predict", spoil, ColumnMean)


class FloatIds(ColumnMean):
    def fit(self, observations):
        self.means = pd.Series(observations.values).groupby(observations.cols * 1.0).mean()
        return self

    def predict(self, rows, cols):
        return super().predict(rows, np.asarray(cols) * 1.0)


class WrapsAround(ColumnMean):
    def fit(self, observations):
        self.seen = observations
        return super().fit(observations)

    def predict(self, rows, cols):
        return super().predict(rows, self.seen.col_labels[self.seen.encode(rows, cols)[1]])


class Unseeded(ColumnMean):
    def __init__(self, random_state=None):
        self.random_state = random_state

    def fit(self, observations):
        super().fit(observations).means += np.random.default_rng().normal(0, 1e-3)
        return self


class FitsOnce(ColumnMean):
    def fit(self, observations):
        return self if hasattr(self, "means") else super().fit(observations)


class CentresInPlace(ColumnMean):
    def fit(self, observations):
        super().fit(observations)
        observations.values.flags.writeable = True
        observations.values[:] -= observations.values.mean()
        return self


class OneScale(Able):
    def predict(self, rows, cols):
        lifted = self.predict_continuous(rows, cols) + (np.asarray(rows) == 0)
        return self.levels_[np.abs(lifted[:, None] - self.levels_).argmin(axis=1)]


class LearnsFromNewRows(Able):
    def predict_new_rows(self, observations, rows, cols):
        answer = ColumnMean().fit(self.seen).predict(rows, cols)
        self.means += 0.1
        return answer


class Additive(dmc.BaseCompleter):
    """Column means plus a slope on the first row feature, with every shortcut for ranking."""

    handles_unknown = uses_features = True

    def fit_codes(self, observations):
        self.learn(observations)

    def fit_entries(self, entries):
        self.learn(entries.split("row").map(lambda shard: shard.observations)[0])

    def learn(self, seen):
        sums = np.bincount(seen.col_codes, seen.values - seen.values.mean(), seen.shape[1])
        self.means_ = seen.values.mean() + np.append(sums / np.maximum(seen.col_counts, 1), 0)
        self.shifts_ = np.zeros(seen.shape[0] + 1)
        if seen.row_features is not None:
            feature = seen.row_features.of(seen.row_labels)[:, 0]
            self.shifts_[:-1] = feature * np.polyfit(feature[seen.row_codes], seen.values, 1)[0]

    def estimate_codes(self, rows, cols):
        return self.means_[cols] + self.shifts_[rows]

    def low_rank(self):
        return np.ones((len(self.shifts_) - 1, 1)), self.means_[:-1, None].copy()

    def screening(self):
        return *Additive.low_rank(self), lambda rows, products: products


class HeedsLoss(Able):
    def predict(self, rows, cols, loss="squared"):
        if loss not in ("squared", "absolute", "zero_one"):
            raise ValueError(loss)
        return super().predict(rows, cols)


class IgnoresLoss(Able):
    def predict(self, rows, cols, loss="squared"):
        return super().predict(rows, cols)


class MisreadsLoss(HeedsLoss):
    def predict(self, rows, cols, loss="squared"):
        return super().predict(rows, cols, loss) * (loss != "zero_one")


def with_result(name, spoil):
    """An Additive whose method of that name answers spoil(answer)."""
    return broken(
        Additive, **{name: lambda self, *args: spoil(getattr(Additive, name)(self, *args))}
    )


def misplaces_empty_column(factors):
    factors[1][0] = 99
    return factors


def learns_a_constant(self, entries):
    Additive.fit_entries(self, entries)
    self.means_ = 0 * self.means_


FAULTS = [
    (
        "estimates",
        broken(
            predict_continuous=lambda self, rows, cols: np.zeros(len(rows)),
            predict=ColumnMean.predict,
        ),
        "own scale",
    ),
    ("losses", IgnoresLoss, "must raise a ValueError"),
    ("losses", MisreadsLoss, "less zero_one loss"),
    ("features", broken(uses_features=True), "does not help"),
    ("cluster_fit", broken(Additive, fit_entries=learns_a_constant), "another model"),
    ("low_rank", with_result("low_rank", lambda f: (-f[0], f[1])), "otherwise than its estimates"),
    ("low_rank", with_result("low_rank", lambda f: (0 * f[0], f[1])), "otherwise than"),
    ("low_rank", with_result("low_rank", lambda f: (f[0], f[1].T)), "do not multiply"),
    ("low_rank", with_result("low_rank", misplaces_empty_column), "otherwise than"),
    ("screening", with_result("screening", lambda s: (-s[0], *s[1:])), "above the ceiling"),
    ("screening", with_result("screening", lambda s: (*s[:2], lambda _, p: p - 0.1)), "ceiling"),
    ("ranking", spoiled("estimate_codes", lambda s, _: -s, dmc.EASE), "were picked later"),
    ("liking", spoiled("liking_factors", lambda f, _: (-f[0], f[1]), dmc.ODMC), "not positive"),
    ("recommendations", with_result("recommend", lambda p: p[:-1]), "3 lines for each row"),
    ("recommendations", with_result("recommend", lambda p: p.assign(col=0)), "twice"),
    ("recommendations", with_result("recommend", lambda p: p.assign(col=p.index % 3)), "has seen"),
    ("recommendations", with_result("recommend", lambda p: p.assign(score=-p.score)), "first"),
    ("fitted_attributes", broken(observations_=pd.DataFrame()), "observations_ must be"),
    ("fitted_attributes", broken(thresholds_=[4, 3, 2, 1]), "rising boundaries"),
    ("fitted_attributes", broken(thresholds_=[0.1, 0.2, 0.3, 0.4]), "does not cut"),
    ("fitted_attributes", broken(best_params_=3), "must be a dict"),
    ("fit_returns_self", broken(fit=lambda self, observations: None), "must return self"),
    ("shapes", spoiled_predict(lambda answer, _: answer[:, None]), "gave shape"),
    ("shapes", spoiled_predict(lambda answer, _: answer.squeeze()), r"shape \(\), not \(1,\)"),
    ("shapes", spoiled("predict_continuous", lambda answer, _: answer * np.nan), "NaN"),
    ("empty_query", spoiled_predict(lambda a, rows: a if len(rows) else None), "gave shape"),
    ("cells_are_independent", spoiled_predict(lambda a, _: np.sort(a)), "another order"),
    ("labels", FloatIds, "renaming"),
    ("unknown_ids", spoiled_predict(lambda a, rows: np.where(rows > 99, np.nan, a)), "NaN"),
    ("unknown_ids", WrapsAround, "unknown column got the last column's"),
    ("seeding", Unseeded, "two fits differ"),
    ("refit_forgets", FitsOnce, "earlier fit"),
    ("input_unchanged", CentresInPlace, "observations were changed"),
    ("input_unchanged", spoiled_predict(lambda a, rows: rows.fill(0) or a), "ids given"),
    ("beats_constant", spoiled_predict(lambda a, _: np.full_like(a, 2.5)), "a constant's is"),
    ("legal_levels", spoiled("predict", lambda a, _: np.rint(a)), r"gave \[2.0\]"),
    ("legal_levels", spoiled("predict", lambda a, _: np.full_like(a, 2.5)), "no nearer"),
    ("legal_levels", OneScale, "column of 0 and 1"),
    ("probabilities", spoiled("predict_proba", lambda p, _: 0.99 * p), "sum to one"),
    ("probabilities", spoiled("predict_proba", lambda p, _: 2 * p - 0.2), "negative"),
    ("probabilities", spoiled("predict_proba", lambda p, _: p[:, 1:]), "gave shape"),
    ("probabilities", spoiled("predict_proba", lambda p, _: np.roll(p, 2, 1)), "order of levels_"),
    ("intervals", spoiled("predict_interval", lambda ends, _: ends[::-1]), "above its high end"),
    ("intervals", spoiled("predict_interval", lambda ends, _: np.add(ends, 3)), "intervals hold"),
    ("intervals", spoiled("predict_interval", lambda e, _: np.sign(e) * 0), "no effect"),
    ("updates", broken(partial_fit=lambda self, more: self), "learned nothing"),
    ("updates", broken(partial_fit=Able.fit), "a constant's is"),
    (
        "new_rows",
        broken(predict_new_rows=lambda self, known, rows, _: np.full(len(rows), len(known))),
        "rows sent with it",
    ),
    ("new_rows", LearnsFromNewRows, "changed the model"),
    (
        "fold_in",
        broken(
            for_new_rows=lambda self, known: ColumnMean().fit(known),
            predict_new_rows=lambda self, known, rows, _: np.zeros(len(rows)),
        ),
        "disagree",
    ),
    ("categories", broken(ColumnMean, takes_nominal=True), "not the number of a category"),
    (
        "categories",
        broken(
            dmc.BayesianOrdinal,
            takes_nominal=True,
            estimate_codes=lambda self, rows, _: np.ones(len(rows)),
        ),
        "as ordered",
    ),
    ("draws", spoiled("sample", lambda draws, _: draws.T), "gave shape"),
    ("draws", spoiled("sample", lambda draws, _: 0 * draws), "the same"),
    (
        "chains",
        broken(sample=lambda *_, **__: 1, sample_chains=lambda *_, **__: (0, 0)),
        "different draws",
    ),
]


@pytest.mark.parametrize("completer", [ColumnMean(), RowMean, Able(), Additive, HeedsLoss])
def test_sound_completers_pass_and_are_left_unfitted(completer):
    check_completer(completer)
    assert not hasattr(completer, "means")


@pytest.mark.parametrize(("name", "completer", "message"), FAULTS)
def test_each_check_catches_its_fault(name, completer, message):
    (check,) = [check for check in checks_for(completer) if check.__name__ == f"check_{name}"]
    with pytest.raises(AssertionError, match=message):
        check(completer)


def test_no_check_lacks_a_fault():
    checks = [*checks_for(ColumnMean), *CHECK_OF_ABILITY.values()]
    assert {check.__name__ for check in checks} == {f"check_{f[0]}" for f in FAULTS}


def test_no_ability_lacks_a_check():
    in_other_checks = {"entries", "thresholds", "tuning", "empty lines", "named factors"}
    assert set(CHECK_OF_ABILITY) | in_other_checks == set(ABILITIES)


@pytest.mark.parametrize("wrapped", [Able(), Additive()])
def test_wrappers_conform_in_all_that_they_forward(wrapped):
    check_completer(dmc.RoundThresholds(wrapped))
    check_completer(dmc.GridSearch(wrapped, {}, cv=2))


def test_state_that_saving_loses_is_caught(monkeypatch):
    class Forgetful(dmc.BaseCompleter):
        def fit_codes(self, observations):
            self.original_ = id(observations)

        def estimate_codes(self, rows, cols):
            return np.full(len(rows), float(id(self.observations_) == self.original_))

    assert optional.check_saving not in checks_for(Forgetful)
    monkeypatch.setattr(registry, "_REGISTERED", {})
    dmc.register("forgetful", Forgetful)
    with pytest.raises(AssertionError, match="check_saving: AssertionError: the loaded model"):
        check_completer("forgetful")


def test_a_strategy_around_an_unregistered_completer_passes():
    check_completer(dmc.create("round", completer=ColumnMean()))


def test_checks_are_chosen_by_ability():
    assert checks_for(ColumnMean) == [*required.CHECKS, fitting.check_fitted_attributes]
    assert checks_for(broken(ColumnMean, discrete=True))[-1] is optional.check_legal_levels


def test_every_failure_is_reported_at_once():
    with pytest.raises(AssertionError, match=r"(?s)check_shapes: Zero.*check_labels: Zero"):
        check_completer(broken(ColumnMean, predict=lambda self, rows, cols: 1 / 0))


def test_the_kit_needs_no_pytest():
    code = "import sys, discretemc as dmc; sys.modules['pytest'] = None; help(dmc.testing); "
    subprocess.run(
        [sys.executable, "-c", code + "dmc.testing.check_completer('doublemean')"], check=True
    )
