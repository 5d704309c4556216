"""How the fitted state in a file of format 1 becomes today's.

A new field of a record that has a default needs no step, nor does a new parameter of a model.
Any other change needs one here. A step takes the saved fields as a dict, in which the inner
records are already today's, and returns today's fields::

    @record_step("units")
    def _rename_spread(fields: Fields) -> Fields:
        fields["scale"] = fields.pop("spread")
        return fields

If the record's class is gone, its step returns what takes its place: a finished object, or a
``SimpleNamespace(**fields)`` for the step of its owner to take apart. A step that uses up an
array checks it with ``check_shapes``, since the check of the whole model comes only afterwards.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from discretemc.persistence.checking import check_shapes
lazy from discretemc.data.features import SideFeatures
lazy from discretemc.tables.schema import Column, Schema, kind_of

Fields = dict[str, Any]
Step = Callable[[Fields], Any]

_RECORD_STEPS: list[tuple[str, int, Step]] = []
_MODEL_STEPS: list[tuple[str, int, Step]] = []


def _adding_to(steps: list[tuple[str, int, Step]], name: str, until: int) -> Callable[[Step], Step]:
    def add(step: Step) -> Step:
        steps.append((name, until, step))
        return step

    return add


def record_step(name: str, until: int = 1) -> Callable[[Step], Step]:
    """Apply the function to each record of this name in a file of format ``until`` or earlier."""
    return _adding_to(_RECORD_STEPS, name, until)


def model_step(class_name: str, until: int = 1) -> Callable[[Step], Step]:
    """The same for the attributes of the library's class of this name, and of its subclasses."""
    return _adding_to(_MODEL_STEPS, class_name, until)


def _apply(steps: list[tuple[str, int, Step]], names: set[str], fields: Any, version: int) -> Any:
    for name, until, step in steps:
        if name in names and version <= until:
            fields = step(fields)
    return fields


def upgraded_record(name: str, fields: Fields, version: int) -> Any:
    return _apply(_RECORD_STEPS, {name}, fields, version)


def upgraded_model(cls: type, attributes: Fields, version: int) -> Fields:
    names = {base.__name__ for base in cls.__mro__ if base.__module__.startswith("discretemc.")}
    return _apply(_MODEL_STEPS, names, attributes, version)


# The steps, which run in the order in which they stand. What they need is imported lazily, so
# that loading a model imports no other method.


@record_step("scales")
def _close_scales(fields: Fields) -> Fields:
    """Whatever the file does not say of a scale, it is closed, unbounded and ordered."""
    none = np.zeros(len(fields["declared"]), bool)
    defaults = dict.fromkeys(["is_open", "has_declared_bounds", "nominal"], none)
    return defaults | {"bounds": np.tile([-np.inf, np.inf], (len(none), 1))} | fields


@model_step("ColdStartCompleter")
def _keep_own_answers_for_new_labels(attributes: Fields) -> Fields:
    attributes["uses_effects_"] = False
    if "n_fitted_entries_" in attributes:
        attributes["n_fitted_"] = attributes.pop("n_fitted_entries_")
    return attributes


@model_step("OnlineCompleter")
def _count_entries_at_fit(attributes: Fields) -> Fields:
    if "observations_" in attributes:
        attributes.setdefault("n_fitted_", len(attributes["observations_"]))
    return attributes


@record_step("rlmc.state")
def _rename_least_weights(fields: Fields) -> Fields:
    fields["min_weights"] = fields.pop("floors")
    del fields["n_entries_at_fit"]
    return fields


@record_step("rlmc.calibration")
def _rename_least_error(fields: Fields) -> Fields:
    fields["min_error"] = fields.pop("least_doubt")
    return fields


@model_step("Imputer")
def _give_imputer_a_schema(attributes: Fields) -> Fields:
    """Columns that it filled are read as before, and all others pass through."""
    if "scales_" not in attributes:
        return attributes
    shapes = {
        "n_features_in_": "features",
        "columns_in_?": "[features]",
        "scales_.of_column": "int32[cols] >= 0",
        "filled_features_": "int[cols] < features",
    }
    check_shapes(SimpleNamespace(**attributes), shapes, "Imputer")
    scales, names = attributes.pop("scales_"), attributes["columns_in_"]
    names = range(attributes["n_features_in_"]) if names is None else names
    columns = [Column(name, "ignored", "not used in training") for name in names]
    for position, own in zip(attributes.pop("filled_features_"), scales.of_column, strict=True):
        scale = scales[own]
        reason, name = "as in training", columns[position].name
        columns[position] = Column(name, "filled", reason, *kind_of(scale), scale.names)
    attributes["schema_"] = Schema(tuple(columns), scales)
    attributes["features_with_gaps_"] = np.arange(len(columns))
    attributes["folds_in_"] = False  # it goes on giving the level nearest the mean
    attributes["quantiles_"] = None
    return attributes


@record_step("ordinal.attributes")
def _read_as_side_features(fields: Fields) -> Any:
    return SideFeatures(**fields)


@model_step("BayesianOrdinal")
def _put_features_on_observations(attributes: Fields) -> Fields:
    if "posterior_" in attributes:
        posterior = attributes["posterior_"]
        attributes["observations_"] = attributes["observations_"].with_features(
            row_features=posterior.rows.features.attributes,
            col_features=posterior.cols.features.attributes,
        )
    return attributes
