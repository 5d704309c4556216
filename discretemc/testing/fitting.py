"""Checks of the optional ways to fit a completer, and of what a fit leaves on it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from discretemc.core.protocol import continuous_estimates, offers
from discretemc.core.shards import LocalEntries
from discretemc.data.observations import Observations
from discretemc.testing.support import LEVELS, alike, fitted, fresh, planted, require, rms


def _gain_from_features(completer: Any, side: str) -> float:
    """The share of the error on lines with no entries that a telling feature of theirs removes."""
    rng = np.random.default_rng(0)
    is_high = np.arange(80) % 2
    lines, others = np.nonzero(rng.random((80, 30)) < 0.7)
    values = np.take(LEVELS, 3 * is_high[lines] + rng.integers(0, 2, len(lines)))
    rows, cols = (lines, others) if side == "row_features" else (others, lines)
    entries = Observations(rows, cols, values, levels=LEVELS)
    train, test = entries.take(lines < 70), entries.take(lines >= 70)
    informed = train.with_features(**{side: pd.DataFrame({"is_high": is_high})})
    plain_error, informed_error = (
        rms(continuous_estimates(fitted(completer, data), test.rows, test.cols) - test.values)
        for data in (train, informed)
    )
    return 1 - informed_error / plain_error


def check_features(completer: Any) -> None:
    """Side information improves the estimates for rows, or for columns, that have no entries."""
    require(
        any(
            _gain_from_features(completer, side) > 0.1 for side in ("row_features", "col_features")
        ),
        "uses_features is set, but a feature that tells high values from low does not help",
    )


@dataclass(frozen=True)
class _RemoteEntries:
    """Entries that, as on a cluster, can be reached only through their shards."""

    local: LocalEntries

    @property
    def outline(self) -> Observations:
        whole = self.local.outline
        none = np.empty(0, np.int32)
        axes = whole.row_axis, whole.col_axis
        return Observations.from_codes(
            axes, none, none, np.empty(0), whole.scales, n_remote=len(whole)
        )

    def __getattr__(self, name: str) -> Any:
        return getattr(self.local, name)


def check_cluster_fit(completer: Any) -> None:
    """``fit_entries`` learns from shards what ``fit`` learns from ``Observations``."""
    train, test = planted()
    expected = continuous_estimates(fitted(completer, train), test.rows, test.cols)
    model, entries = fresh(completer), _RemoteEntries(LocalEntries(train))
    with model.drafting(entries.outline) as draft:
        draft.fit_entries(entries)
    # A row's own entries stay on the cluster, and a method may need them to answer for it.
    if offers(model, "new rows"):
        found = model.predict_new_rows(train, test.rows, test.cols)
    else:
        found = continuous_estimates(model, test.rows, test.cols)
    require(alike(expected, found), "fit_entries gives another model than fit")


def _require_own_entries(model: Any, train: Observations) -> None:
    kept = model.observations_
    require(
        isinstance(kept, Observations) and kept.to_frame().equals(train.to_frame()),
        "observations_ must be the Observations that fit was given",
    )


def _require_true_thresholds(model: Any, test: Observations) -> None:
    thresholds = np.asarray(model.thresholds_, np.float64)
    require(
        thresholds.shape == (len(LEVELS) - 1,) and (thresholds[1:] >= thresholds[:-1]).all(),
        f"thresholds_ must be {len(LEVELS) - 1} rising boundaries, not {thresholds}",
    )
    estimates = continuous_estimates(model, test.rows, test.cols)
    levels = np.take(LEVELS, np.searchsorted(thresholds, estimates))
    require(
        np.array_equal(model.predict(test.rows, test.cols), levels),
        "predict does not cut the estimates at thresholds_",
    )


def check_fitted_attributes(completer: Any) -> None:
    """``observations_``, ``thresholds_``, factors and ``best_params_``, if any, are true."""
    train, test = planted()
    model = fitted(completer, train)
    if offers(model, "entries"):
        _require_own_entries(model, train)
    if offers(model, "thresholds"):
        _require_true_thresholds(model, test)
    if offers(model, "named factors"):
        widths = {np.shape(model.row_factors_)[1], np.shape(model.col_factors_)[1]}
        sizes = len(model.row_factors_), len(model.col_factors_)
        require(
            sizes == train.shape and len(widths) == 1,
            "row_factors_ and col_factors_ must have a line for each label, and one width",
        )
    if offers(model, "tuning"):
        require(isinstance(model.best_params_, Mapping), "best_params_ must be a dict")
