"""Any completer as a scikit-learn transformer."""

from collections.abc import Iterable
from decimal import Decimal
from functools import partial
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from discretemc import registry
from discretemc._utils.arrays import LARGEST_EXACT_FLOAT, Bools, Codes, Floats
from discretemc._utils.params import DEFAULT_METHOD
from discretemc._utils.seeds import RandomState
from discretemc._utils.threads import thread_count
from discretemc.completers.indicators import Indicators, fit_with_categories
from discretemc.core.protocol import Completer, offers
from discretemc.data.observations import Observations
from discretemc.data.values import TableLevels, is_ordered
from discretemc.filling.answers import (
    answers_by_loss,
    column_losses,
    legal,
    needing_probabilities,
    new_row_answers,
    refuse_ranker,
)
from discretemc.filling.derived import Derived
from discretemc.filling.notices import report_unfilled
from discretemc.filling.row_space import RowSpace
from discretemc.filling.structure import Structure
from discretemc.tables.frames import as_frame, is_foreign
from discretemc.tables.repeated import Groups
from discretemc.tables.schema import Reading, Schema, read_table


def _fits_in_floats(column: pd.Series) -> bool:
    """Whether the column holds only numbers that a float keeps exactly."""
    present = column.dropna()
    if not len(present) or column.dtype.kind in "bf":
        return True
    if not (is_ordered(column) or pd.api.types.infer_dtype(present) == "decimal"):
        return False
    if column.dtype.kind in "iu":
        return max(-int(present.min()), int(present.max())) <= LARGEST_EXACT_FLOAT
    return all(x == (Decimal(repr(float(x))) if type(x) is Decimal else float(x)) for x in present)


def _as_array(frame: pd.DataFrame) -> Any:
    """Floats if they keep every value, and objects otherwise."""
    if all(isinstance(dtype, np.dtype) and dtype.kind == "f" for dtype in frame.dtypes):
        return np.require(frame.to_numpy(), requirements="W")
    cells = np.empty(frame.shape, order="F")
    for position, (_, column) in enumerate(frame.items()):
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.astype(object)
        if not _fits_in_floats(column):
            return frame.astype(object).to_numpy(copy=True)
        cells[:, position] = column.to_numpy(float, na_value=np.nan)
    return cells


class Imputer(registry.CarriesRegistrations, OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fill the gaps of new rows from a table seen before, as a step of a ``Pipeline``.

    ``transform`` never refits, and fills each row from its own cells alone. It treats training
    rows as any others, so ``fit_transform`` is ``fit`` and then ``transform``. Observed cells are
    untouched and filled ones are legal. Ids and free text pass through, and so does a category
    that training never saw, which tells nothing. The answer is an array; with
    ``set_output(transform="pandas")`` or ``"polars"`` it is a DataFrame with the input's dtypes.

    Parameters
    ----------
    method : str or Completer
        A registered name, or a completer, of which a copy is fitted. By default ``"auto"``.
    levels, missing, ignore, bounds, derived
        As for ``complete``.
    loss : str or dict, optional
        As for ``complete``, with a method that has probabilities for new rows.
    groups, time : column name, optional
        With these, the rows of a group that are transformed together also learn from each other.
        They are never looked for.
    add_indicator : bool
        Add a column that marks the gaps of each column that had some in training.
    keep_empty_features : bool, optional
        What becomes of a column that was empty in training: True fills its gaps with 0, and False
        drops it. By default it passes through.
    random_state : int or Generator, optional
    n_jobs : int, optional
        Threads; by default all cores.

    Attributes
    ----------
    schema_ : Schema
        How the training table was read, and so how all others are.
    completer_ : Completer
        The fitted method.
    filled_features_ : array of int
        The positions of the columns that get filled.
    features_with_gaps_ : array of int
        The positions of the columns that had gaps in training.
    quantiles_ : array or None
        The usual values of the used columns, if some are derived from others.
    columns_in_ : Index or None
        The columns of a training DataFrame, which a DataFrame to transform must have too.
    n_features_in_, feature_names_in_
        As everywhere in scikit-learn.

    Examples
    --------
    >>> train = [[1, 1], [5, 5], [1, 1], [5, 5], [1, 1], [5, None]]
    >>> Imputer(add_indicator=True, random_state=0).fit(train).transform([[1, None]])
    array([[1., 1., 1.]])
    """

    def __init__(
        self,
        method: str | Completer = DEFAULT_METHOD,
        *,
        levels: TableLevels = None,
        missing: Any = None,
        ignore: Iterable[Any] | None = None,
        bounds: Any = None,
        loss: Any = None,
        groups: Any = None,
        time: Any = None,
        derived: Any = None,
        add_indicator: bool = False,
        keep_empty_features: bool | None = None,
        random_state: RandomState = None,
        n_jobs: int | None = None,
    ) -> None:
        self.method = method
        self.levels = levels
        self.missing = missing
        self.ignore = ignore
        self.bounds = bounds
        self.loss = loss
        self.groups = groups
        self.time = time
        self.derived = derived
        self.add_indicator = add_indicator
        self.keep_empty_features = keep_empty_features
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "completer_")

    def _positions(self, role: str) -> Any:
        return np.flatnonzero([column.role == role for column in self.schema_.columns])

    @property
    def filled_features_(self) -> Any:
        return self._positions("filled")

    @property
    def _marked_features(self) -> Any:
        return self.features_with_gaps_ if self.add_indicator else self.features_with_gaps_[:0]

    def _frame(self, X: Any) -> pd.DataFrame:
        if not _has_names(X):
            check_array(X, dtype=None, ensure_all_finite=False, estimator=self)
        return as_frame(X)

    def fit(
        self, X: Any, y: Any = None, *, row_features: Any = None, col_features: Any = None
    ) -> Self:
        """Fit the method on a table with gaps, and any side information. ``y`` is ignored."""
        model = registry.resolve(self.method, random_state=self.random_state, n_jobs=self.n_jobs)
        refuse_ranker(model)
        frame = self._frame(X)
        read = read_table(
            frame,
            levels=self.levels,
            missing=self.missing,
            ignore=self.ignore,
            bounds=self.bounds,
            groups=False if self.groups is None else self.groups,
            time=False if self.time is None else self.time,
        )
        derived = Derived.of(read, self.derived)
        seen = read.observations(row_features, col_features).without_names()
        if not len(seen):
            raise ValueError("there is too little data to fit: no number or level is observed")
        has_gap = read.is_gap.any(axis=0)
        self._report(read, has_gap | read.schema.has_stray_word)
        model = fit_with_categories(model, seen)
        self._losses(read.schema, model)
        row_space = None
        if isinstance(model, Indicators) and not offers(model, "new rows"):
            row_space = RowSpace.of(model.completer_, model.for_wrapped(seen))
        elif not offers(model, "new rows"):
            row_space = RowSpace.of(model, seen)
        validate_data(self, X, skip_check_array=True)
        self.schema_, self.completer_, self.row_space_ = read.schema, model, row_space
        self.col_labels_ = seen.col_labels
        self.folds_in_ = _folds_in(model)
        self.quantiles_ = derived.quantiles if derived else None
        self.features_with_gaps_ = np.flatnonzero(has_gap)
        self.columns_in_ = frame.columns if _has_names(X) else None
        return self

    def fit_transform(
        self, X: Any, y: Any = None, *, row_features: Any = None, col_features: Any = None
    ) -> Any:
        """``fit`` and then ``transform``."""
        self.fit(X, row_features=row_features, col_features=col_features)
        return self.transform(X, row_features=row_features)

    def transform(self, X: Any, *, row_features: Any = None) -> Any:
        """A filled copy of a table that has the columns of the training table."""
        check_is_fitted(self)
        frame = self._frame(X)
        self._check_columns(X, frame)
        read = self.schema_.read_by_position(X if is_foreign(X) else frame, frame)
        has_new_gap = read.is_gap.sum(axis=0) > 0
        has_new_gap[self.features_with_gaps_] = False  # those were named by fit
        self._report(read, has_new_gap)
        rows, cols = read.gaps(read.is_gap)
        losses = self._losses(self.schema_, self.completer_)
        estimates = self._estimates(read, row_features, rows, cols, losses)
        values = legal(estimates, self.completer_, self.schema_.scales, cols)
        if len(rows):
            derived = None
            if self.quantiles_ is not None:
                derived = Derived.of(read, self.derived, self.quantiles_)
            structure = Structure(read, rows, cols, Groups.of(read), derived)
            values = structure.consistent(structure.best_guesses(values, losses == "zero_one"))
        return self._output(read.filled(rows, cols, values), read)

    def _losses(self, schema: Schema, model: Any) -> Any:
        names = pd.Index([column.name for column in schema.columns], tupleize_cols=False)
        losses = column_losses(self.loss, names, schema.used)
        name = needing_probabilities(losses)
        if name and not (_folds_in(model) and answers_by_loss(model)):
            raise TypeError(
                f"{type(model).__name__} cannot honour loss={name!r}, since it has no "
                f"probabilities for new rows; use one of {registry.methods_with('losses')}"
            )
        return losses

    def _report(self, read: Reading, has_gap: Bools) -> None:
        if self.keep_empty_features:
            has_gap = has_gap & [column.role != "empty" for column in read.schema.columns]
        report_unfilled(read, has_gap)

    def _check_columns(self, X: Any, frame: pd.DataFrame) -> None:
        """scikit-learn compares only names that are text, but ids such as a film's matter too."""
        validate_data(self, X, reset=False, skip_check_array=True)
        if self.columns_in_ is None or not _has_names(X):
            return
        if not frame.columns.astype(object).equals(self.columns_in_.astype(object)):
            raise ValueError(
                "the columns are not those seen in fit, in their order; "
                "use X.reindex(columns=imputer.columns_in_)"
            )

    def _estimates(
        self, read: Reading, row_features: Any, rows: Codes, cols: Codes, losses: Any
    ) -> Any:
        if not len(rows):
            return []
        known = read.observations(row_features, names=self.col_labels_).without_names()
        if self.row_space_ is not None:
            return self._from_row_space(known, rows, cols)
        if self.folds_in_:
            known = known.on_columns_of(self.completer_.observations_)
            return new_row_answers(self.completer_, known, rows, cols, losses)
        # Rows with no gap need no work. Labelling rows by position spares encoding them.
        has_gap = known.row_counts < known.shape[1]
        known = known.take(has_gap[known.row_codes]).with_empty_row()
        return self.completer_.predict_new_rows(known, rows, self.col_labels_.to_numpy()[cols])

    def _from_row_space(self, known: Observations, rows: Codes, cols: Codes) -> Floats:
        assert self.row_space_ is not None
        estimate = partial(self.row_space_.estimate, n_threads=thread_count(self.n_jobs))
        if not isinstance(self.completer_, Indicators):
            return estimate(known, rows, cols)
        coding = self.completer_.coding_
        return coding.answers(rows, cols, partial(estimate, coding.encode(known)))

    def _kept_features(self) -> Any:
        every = np.arange(self.n_features_in_)
        is_dropping = self.keep_empty_features is not None and not self.keep_empty_features
        return np.delete(every, self._positions("empty")) if is_dropping else every

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """The names of the columns that ``transform`` gives."""
        names = super().get_feature_names_out(input_features)
        marks = [f"missingindicator_{name}" for name in names[self._marked_features]]
        return np.array([*names[self._kept_features()], *marks], object)

    def _output(self, filled: Any, read: Reading) -> Any:
        """The filled table with its empty columns settled and its indicators, as was asked."""
        chosen = getattr(self, "_sklearn_output_config", {})
        library = chosen.get("transform", get_config()["transform_output"])
        zeroed = self._positions("empty") if self.keep_empty_features else []
        zeroed_columns = {k: _with_zeros(read, k) for k in zeroed if read.is_gap[:, k].any()}
        marks = read.is_gap[:, self._marked_features]
        if library == "polars":
            return self._as_polars(filled, zeroed_columns, marks)
        frame = as_frame(filled)
        for position, column in zeroed_columns.items():
            frame.isetitem(position, column)
        if len(self._kept_features()) < frame.shape[1]:
            frame = frame.iloc[:, self._kept_features()]
        if library != "pandas":
            return np.hstack([_as_array(frame), marks]) if marks.shape[1] else _as_array(frame)
        if marks.shape[1]:
            frame = pd.concat([frame, pd.DataFrame(marks, frame.index)], axis=1)
        return frame

    def _as_polars(self, filled: Any, zeroed: dict[int, pd.Series], marks: Any) -> Any:
        if isinstance(filled, pd.DataFrame):
            filled = filled.set_axis(list(map(str, range(filled.shape[1]))), axis=1)
        table = nw.from_native(filled, eager_only=True).to_polars()
        series = nw.get_native_namespace(nw.from_native(table)).Series
        columns = table.get_columns()
        for position, column in zeroed.items():
            columns[position] = series(column.tolist(), strict=False)
        columns = [*(columns[k] for k in self._kept_features()), *map(series, marks.T)]
        return type(table)(dict(zip(self.get_feature_names_out(), columns, strict=True)))


def _folds_in(model: Any) -> bool:
    return offers(model, "fold-in") and offers(model, "entries")


def _has_names(X: Any) -> bool:
    return isinstance(X, pd.DataFrame) or is_foreign(X)


def _with_zeros(read: Reading, position: int) -> pd.Series:
    column = read.frame.iloc[:, position]
    if column.dtype.kind in "iuf":
        return column.mask(read.is_gap[:, position], 0)
    return column.astype(object).mask(read.is_gap[:, position], 0).infer_objects()
