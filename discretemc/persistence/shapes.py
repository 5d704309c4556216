"""The dtype and shape of every array in the library's saved models, which ``load`` checks.

    "left_": "float32[rows + 1, rank]"           sizes of one name agree within a declaration
    "labels": "[rows]"                           anything with that shape or length
    "rank_": "rank"                              a whole number that is a size
    "codes": "int32[entries] < rows"             positions; also ">= 0" and "offsets to entries"
    "space_?.mean": "float64[cols]"              a part of a part; "?" marks what may be None
    "sums": function                             any other rule: true of the owner, if all is well
    "sums": ("[rank]", function)                 several rules for one part

A record's declaration covers what it can tell alone. Its owner ties it to the rest.
"""

from functools import cache
from math import comb
from typing import Any

import numpy as np

from discretemc._utils.records import RECORDS
from discretemc.persistence.checking import Shapes


def _names_fit_levels(scales: Any) -> bool:
    return all(
        0 <= scale < len(scales) and np.array_equal(scales[scale].levels, range(len(names)))
        for scale, names in scales.names.items()
    )


def _unknown_label_has_no_entries(owner: Any) -> bool:
    """The last count stands for code -1. A zero there keeps that code away from the kernels."""
    return bool(owner.counts[-1] == 0)


def _no_link_is_empty(links: Any) -> bool:
    return bool((np.diff(links.offsets) >= 2).all())


def _has_room_for_biases(posterior: Any) -> bool:
    return bool(posterior.rows.factors.shape[1] >= posterior.rank + 2)


def _names_its_own_copies(restricted: Any) -> bool:
    lines = restricted.line_of
    return bool(((lines >= -1) & (lines < len(restricted.margin.factors))).all())


def _columns_fit_labels(features: Any) -> bool:
    return all(
        column.shape == (len(features.labels),) and column.dtype in (np.float64, object)
        for column in features.columns
    )


def _has_every_feature(features: Any) -> bool:
    return len(features.center) == len(features.groups)


def _counts_no_more_than_seen(side: Any, observations: Any) -> bool:
    """A cell that stayed on a cluster may be given again, so a count may exceed the other axis."""
    most = max(side.counts.max(initial=0), side.settled.max(initial=0))
    return bool(most <= len(observations) + observations.n_remote)


def _has_a_fraction_for_each_threshold(model: Any) -> bool:
    scales = model.observations_.scales
    return bool(len(model.state_.fractions) == len(scales.levels) + np.count_nonzero(scales.sizes))


def _is_table_of_sums(table: Any, rank: int, state: Any) -> bool:
    """A line for each set of columns: a count and a triangle, padded to a multiple of four."""
    n_members = rank + 1 + state.budget.is_centered
    width = -(-(1 + comb(n_members + 1, 2)) // 4) * 4
    n_sets = comb(len(state.columns.counts) - 1, rank + 1)
    return bool(table.dtype == np.float64 and table.shape == (n_sets, width))


def _sums_fit_ranks(state: Any) -> bool:
    tables = enumerate(state.sums, 1)
    return all(table is None or _is_table_of_sums(table, rank, state) for rank, table in tables)


def _repeated_sums_fit_top_rank(state: Any) -> bool:
    return _is_table_of_sums(state.sums_after_repeats, len(state.sums), state)


def _has_a_threshold_between_levels(model: Any) -> bool:
    n_between = np.maximum(model.observations_.scales.sizes - 1, 0).sum()
    return bool(model.thresholds_.dtype == np.float64 and model.thresholds_.shape == (n_between,))


def _indicators_fit_columns(model: Any) -> bool:
    scales, n_cols = model.observations_.scales, len(model.coding_.col_axis)
    return all(
        own.codes.max() < n_cols and len(own.shares) == scales.sizes[scales.of_column[own.col]]
        for own in model.coding_.columns
    )


def _counts_fit_levels(model: Any) -> bool:
    scales, n_entries = model.observations_.scales, len(model.observations_)
    return all(
        counts.dtype == np.int64
        and counts.shape == (scales.sizes[scales.of_column[col]],)
        and 0 <= counts.min() <= counts.max() <= n_entries
        for col, counts in model.level_counts_.items()
    )


def _categories_are_levels(model: Any) -> bool:
    return all(
        kept.dtype == np.int64 and 0 <= kept.min() <= kept.max() < len(model.level_counts_[col])
        for col, kept in model.posterior_.categories.items()
    )


def _row_space_fits_columns(imputer: Any) -> bool:
    coding = getattr(imputer.completer_, "coding_", None)
    return len(imputer.row_space_.mean) == len(coding.col_axis if coding else imputer.col_labels_)


def _blocks_fit_sizes(mixtures: Any) -> bool:
    d, offsets = mixtures.n_latent, mixtures.category_offsets
    shape = -(-mixtures.n_components // 8), 1 + d + d * d + int(offsets[-1]), 8
    has_shares = offsets[0] == 0 and (np.diff(offsets) > 0).all()
    return bool(mixtures.blocks.size and mixtures.blocks.shape[1:] == shape and has_shares)


def _weighs_each_predictor(regression: Any) -> bool:
    """An undirected network has the fewer predictors."""
    return len(regression.weights) in (2, 20)


def _indicators_name_categories(posterior: Any) -> bool:
    return all(
        category < len(posterior.categories[col])
        for member in posterior.members
        for col, category in member.view.indicators.tolist()
    )


def _mixtures_fit_view(member: Any) -> bool:
    width = len(member.view.numeric) + len(member.view.indicators)
    return bool(member.mixtures.n_latent == max(width, 1))


def _members_fit_columns(posterior: Any) -> bool:
    first, nominal = posterior.members[0].view, list(posterior.categories)
    sizes = [len(kept) for kept in posterior.categories.values()]
    return max([*first.numeric, *nominal]) < posterior.weights.shape[1] and all(
        np.array_equal(member.view.numeric, first.numeric)
        and np.array_equal(member.view.nominal, nominal)
        and np.array_equal(np.diff(member.mixtures.category_offsets), sizes)
        for member in posterior.members
    )


def _splits_name_inputs(forest: Any) -> bool:
    return bool(forest.splits.size and forest.splits.max() < 2 * len(forest.inputs))


def _forests_fit_columns(last_pass: Any) -> bool:
    n_cols, forests = len(last_pass.centers), last_pass.forests.items()
    return all(0 <= col < n_cols and forest.inputs.max() < 2 * n_cols for col, forest in forests)


def _weighs_columns_and_features(model: Any) -> bool:
    n_features = 0 if model.feature_axes_ is None else model.feature_axes_.shape[1]
    return bool(model.posterior_.weights.shape[1] == model.observations_.shape[1] + n_features)


# By the name given to ``@record``.
RECORD_SHAPES: dict[str, Shapes] = {
    "labels": {"index": "[labels]"},
    "observations": {
        "row_axis.index": "[rows]",
        "col_axis.index": "[cols]",
        "values": "float64[entries]",
        "row_codes": "int32[entries] < rows",
        "col_codes": "int32[entries] < cols",
        "scales.of_column": "[cols]",
    },
    "scales": {
        "levels": "float64[levels]",
        "declared": "bool[scales]",
        "offsets": "int64[scales + 1] offsets to levels",
        "of_column": "int32[cols] < scales",
        "is_open": "bool[scales]",
        "bounds": "float64[scales, 2]",
        "has_declared_bounds": "bool[scales]",
        "nominal": "bool[scales]",
        "names": _names_fit_levels,
    },
    "log_scale": {"cofactors": "float64[cols + 1]", "knees": "float64[cols + 1]"},
    "units": {
        "center": "float64[cols + 1]",
        "spread": "float64[cols + 1]",
        "logs?.cofactors": "[cols + 1]",
    },
    "schema": {"used": "[cols]", "scales.of_column": "[cols]"},
    "indicators.column": {
        "codes": "int32[indicators] >= 0",
        "indicator_of": "int[categories] < indicators",
        "shares": "float64[categories]",
    },
    "row_space": {
        "mean": "float64[cols]",
        "loadings": "float32[cols, rank]",
        "units.center": "[cols + 1]",
    },
    "side_features": {
        "labels.index": "[labels]",
        "values": "float32[labels, attributes]",
        "groups": "int[attributes] < attributes",
        "columns?": _columns_fit_labels,
        "center?": "float64[attributes]",
    },
    "ordinal.features": {
        "basis": "float32[partners, patterns]",
        "spread": "float32[features]",
        "center": "float32[features]",
        "groups": _has_every_feature,
        "newcomers?.mean": "[patterns + 1]",
        "newcomers?.slopes": "[attributes, patterns + 1]",
        "attributes?.groups": "[attributes]",
    },
    "ordinal.newcomers": {
        "mean": "float64[pattern]",
        "slopes": "float64[attributes, pattern]",
        "covariance": "float64[pattern, pattern]",
    },
    "column_blocks": {"is_apart": "bool[blocks, blocks]", "of_column": "int32[cols + 1] < blocks"},
    "ordinal.restricted_rows": {
        "blocks.is_apart": "[blocks, blocks]",
        "margin.factors": "[copies + 1, width]",
        "shifts": "float32[blocks, width]",
        "line_of": "int32[rows + 1, blocks]",
        "margin": _names_its_own_copies,
    },
    "ordinal.prior": {"coefficients": "float64[features, width]", "root": "float64[free, free]"},
    "ordinal.margin": {
        "factors": "float32[lines, width]",
        "noise": "float32[lines]",
        "draws": "float32[lines, draws, width]",
        "precision_draws": "float32[lines, draws]",
        "counts": ("int64[lines] >= 0", _unknown_label_has_no_entries),
        "prior.coefficients": "[features, width]",
        "features.center": "[features]",
        "is_newcomer?": "bool[lines]",
        "selection?": "float32[lines]",
    },
    "ordinal.links": {
        "lows": "float64[slots]",
        "highs": "float64[slots]",
        "counts": "float64[slots]",
        "cuts": "float64[slots]",
        "offsets": ("int64[links + 1] offsets to slots", _no_link_is_empty),
        "of_column": "int32[cols + 1] < links",
        "is_fixed?": "bool[links]",
        "ends?": "float64[links, 2]",
        "fences?": "float64[links, 2]",
    },
    "ordinal.posterior": {
        "rank": "rank",
        "rows.draws": "[rows + 1, draws, width]",
        "cols.draws": "[cols + 1, draws, width]",
        "rows.counts": "[rows + 1] < cols + 1",
        "cols.counts": "[cols + 1] < rows + 1",
        "rows.factors": _has_room_for_biases,
        "rows.prior.root": "[rank + 1, rank + 1]",
        "cols.prior.root": "[rank + 1, rank + 1]",
        "rows.features.basis": "[cols, row_patterns]",
        "cols.features.basis": "[rows, col_patterns]",
        "links.of_column": "[cols + 1]",
        "links.cuts": "[slots]",
        "cut_draws": "float64[draws, slots]",
        "restricted?.blocks.of_column": "[cols + 1]",
        "restricted?.line_of": "[rows + 1, blocks]",
        "restricted?.margin.draws": "[copies + 1, draws, width]",
    },
    "mixture.mixtures": {
        "n_components": "components",
        "n_latent": "latent",
        "category_offsets": "int64[nominal + 1] >= 0",
        "blocks": ("float32[chains, blocks, items, 8]", _blocks_fit_sizes),
    },
    "mixture.view": {
        "numeric": "int[numeric] >= 0",
        "nominal": "int[nominal] >= 0",
        "links.of_column": "[numeric + 1]",
        "indicators": "int[indicators, 2] >= 0",
        "frequencies": "float64[indicators]",
    },
    "mixture.member": {
        "view.nominal": "[nominal]",
        "mixtures.category_offsets": "[nominal + 1]",
        "mixtures": _mixtures_fit_view,
    },
    "mixture.posterior": {
        "weights": "float64[members, columns]",
        "members": ("[members]", _members_fit_columns, _indicators_name_categories),
        "fallback.of_column": "[2]",
        "last_pass?.centers": "[columns]",
    },
    "mixture.forest": {
        "inputs": "int[inputs] >= 0",
        "values": "float32[trees, nodes + 1]",
        "children": "uint16[trees, nodes + 1] < nodes",
        "splits": ("uint8[trees, nodes + 1]", _splits_name_inputs),
        "span": "float64[2]",
    },
    "mixture.donors": {"pool": "float32[columns, rows]", "trust": "float64[columns, 6]"},
    "mixture.last_pass": {
        "centers": "float64[columns]",
        "spreads": "float64[columns]",
        "donors?.pool": "[columns, rows]",
        "forests": _forests_fit_columns,
    },
    "ties.regression": {
        "weights": ("float64[predictors]", _weighs_each_predictor),
        "widths": "float64[2]",
    },
    "odmc.side": {
        "vectors": "float32[lines + 1, rank]",
        "biases": "float32[lines + 1]",
        "counts": "int64[lines] >= 0",
        "settled": "int64[lines] >= 0",
    },
    "odmc.state": {"fractions": "float64[thresholds]"},
    "rlmc.columns": {
        "counts": ("int64[cols + 1] >= 0", _unknown_label_has_no_entries),
        "mean": "float64[cols + 1]",
        "spread": "float64[cols + 1]",
        "size": "float64[cols + 1]",
        "low": "float64[cols + 1]",
        "high": "float64[cols + 1]",
        "logs?.cofactors": "[cols + 1]",
    },
    "rlmc.calibration": {"ratios": "float64[cells]", "ranks": "int[cells] >= 0"},
    "rlmc.state": {
        "columns.counts": "[cols + 1]",
        "units.center": "[cols + 1]",
        "min_weights": "[rank]",
        "sums": ("[rank]", _sums_fit_ranks),
        "sums_after_repeats?": _repeated_sums_fit_top_rank,
        "calibration?.ranks": "[cells] < rank + 1",
    },
}

# By the name of a class of the library. Its subclasses are checked too.
MODEL_SHAPES: dict[str, Shapes] = {
    "BayesianOrdinal": {
        "observations_": "[rows, cols]",
        "posterior_.rows.noise": "[rows + 1]",
        "posterior_.cols.noise": "[cols + 1]",
    },
    "BayesianMixture": {
        "observations_": "[rows, cols]",
        "feature_axes_?": "float32[attributes, features]",
        "posterior_": _weighs_columns_and_features,
        "level_counts_": (_counts_fit_levels, _categories_are_levels),
        "posterior_.blocks?.of_column": "[cols + 1]",
    },
    "ODMC": {
        "observations_": "[rows, cols]",
        "observations_.scales.levels": "[levels]",
        "settings_.rank": "rank",
        "rows_.vectors": "[rows + 1, rank]",
        "cols_.vectors": "[cols + 1, rank]",
        "rows_": lambda model: _counts_no_more_than_seen(model.rows_, model.observations_),
        "cols_": lambda model: _counts_no_more_than_seen(model.cols_, model.observations_),
        "units_.center": "[cols + 1]",
        "boundaries_": "float64[levels]",
        "state_.fractions": _has_a_fraction_for_each_threshold,
    },
    "RLMC": {"observations_": "[rows, cols]", "state_.columns.counts": "[cols + 1] < rows + 1"},
    "EASE": {"observations_": "[rows, cols]", "weights_": "float32[cols, cols]"},
    "FactorModel": {
        "observations_": "[rows, cols]",
        "rank_": "rank",
        "left_": "float32[rows + 1, rank]",
        "right_": "float32[cols + 1, rank]",
        "row_effects_": "float64[rows + 1]",
        "col_effects_": "float64[cols + 1]",
        "units_.center": "[cols + 1]",
        "row_ridge_?": "float64[rank + 1, rank + 1]",
    },
    "ThresholdStrategy": {"thresholds_": _has_a_threshold_between_levels},
    "Indicators": {"coding_": _indicators_fit_columns},
    "Imputer": {
        "n_features_in_": "features",
        "feature_names_in_?": "object[features]",
        "columns_in_?": "[features]",
        "col_labels_": "[cols]",
        "quantiles_?": "float64[quantiles, cols]",
        "features_with_gaps_": "int[gapped] < features",
        "schema_.columns": "[features]",
        "schema_.used": "[cols]",
        "row_space_?": _row_space_fits_columns,
        "completer_.observations_?": "[rows, cols]",
    },
}


@cache
def shapes_of(kind: type) -> list[Shapes]:
    """The declarations that hold for a class: the library's, and any ``saved_shapes``."""
    found = [RECORD_SHAPES.get(name) for name, cls in RECORDS.items() if kind is cls]
    for cls in reversed(kind.__mro__):
        if cls.__module__.startswith("discretemc."):
            found.append(MODEL_SHAPES.get(cls.__name__))
        found.append(vars(cls).get("saved_shapes"))
    return [shapes for shapes in found if shapes]
